"""A moving average of the test images' normalisation statistics. It needs neither a batch nor a backward pass."""

from typing import Annotated, Any

from pydantic import Field
from torch import Tensor, nn

from swathbench.models.adapters._norms import NormAdapter, encoder_or_all, watch_statistics
from swathbench.platform.plugins import adapter


@adapter("running-stats", version=1, recipe={"batch_size": 1}, space={"momentum": {"loguniform": [0.01, 0.5]}})
class RunningStatistics(NormAdapter):
    """Moves the encoder's normalisation statistics a little towards each image's.

    Args:
        momentum: One image's share in the average.
        encoder_only: Leave the rest of a model that names its `encoder` alone.
    """

    def __init__(
        self, model: nn.Module, momentum: Annotated[float, Field(gt=0, le=1)] = 0.05, encoder_only: bool = True
    ) -> None:
        super().__init__(model)
        self._momentum, self._share = momentum, 0.0
        watch_statistics(encoder_or_all(model) if encoder_only else model, self._move)

    def update(self, images: Tensor) -> Tensor:
        """See `Adapter`. Each layer moves before it normalises, so one pass does both."""
        self._share = 1 - (1 - self._momentum) ** len(images)
        logits = self.predict(images)
        self._share = 0.0
        return logits

    def _move(self, norm: Any, mean: Tensor, variance: Tensor) -> None:
        norm.running_mean.lerp_(mean, self._share)
        norm.running_var.lerp_(variance, self._share)
