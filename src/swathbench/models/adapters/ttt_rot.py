"""TTT-Rot: Sun et al., "Test-Time Training with Self-Supervision", ICML 2020, arXiv:1909.13231.

Ported to dense prediction: a small head on the encoder's last level but one tells the four quarter turns apart. The
test batch is an image's four turns, not 32 random crops, and the stored normalisation statistics are kept.

Overhead images have no natural "up". The head is trained on their stored orientation, and `val/rotation_accuracy` shows
how far it is above the 0.25 of chance.
"""

from typing import Annotated

from pydantic import Field
from torch import Tensor, nn

from swathbench.models.adapters._learning import (
    Learner,
    OptimizerName,
    Rate,
    StepCount,
    feature_channels,
    features,
    four_turns,
    lacks_encoder,
)
from swathbench.platform.plugins import adapter
from swathbench.platform.saliency.adaptation import Adapter

_SHARED_UP_TO = 2


class RotationHead(nn.Module):
    """Predicts how an image was turned."""

    def __init__(self, model: nn.Module, rotation_weight: Annotated[float, Field(gt=0)] = 1.0) -> None:
        super().__init__()
        self.weight = rotation_weight
        stage = nn.Conv2d(feature_channels(model, _SHARED_UP_TO), 128, 3, padding=1), nn.GroupNorm(8, 128), nn.ReLU()
        self.layers = nn.Sequential(*stage, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 4))

    def forward(self, model: nn.Module, images: Tensor) -> Tensor:
        """The weighted cross-entropy."""
        return self.weight * nn.functional.cross_entropy(*self._guess(model, images))

    def validate(self, model: nn.Module, images: Tensor) -> dict[str, float]:
        """See `Adapter`."""
        logits, turns = self._guess(model, images)
        return {"rotation_accuracy": (logits.argmax(1) == turns).float().mean().item()}

    def _guess(self, model: nn.Module, images: Tensor) -> tuple[Tensor, Tensor]:
        turned, turns = four_turns(images)
        return self.layers(features(model, turned, _SHARED_UP_TO)), turns


@adapter(
    "ttt-rot", version=1, recipe={"batch_size": 1}, space={"lr": {"loguniform": [1e-5, 1e-2]}}, training=RotationHead
)
class RotationTraining(Adapter):
    """Trains the encoder to tell how the test image was turned (Sun et al. 2020). It needs its own source model.

    Args:
        lr: The learning rate.
        steps: For each batch; the paper's episodes have 10.
        optimizer: SGD has no momentum.
        rotation_weight: Of the rotation loss, in training and here.
    """

    lacks = staticmethod(lacks_encoder)

    def __init__(
        self, model: nn.Module, lr: Rate = 1e-3, steps: StepCount = 1, optimizer: OptimizerName = "sgd"
    ) -> None:
        super().__init__(model)
        self._head, self._steps = model.get_submodule("auxiliary"), steps
        moved = [*model.get_submodule("encoder").parameters(), *self._head.parameters()]
        self._learner = Learner(model, moved, optimizer, lr)

    def update(self, images: Tensor) -> None:
        """See `Adapter`."""
        self._learner.descend(lambda: self._head(self.model, images), self._steps)
