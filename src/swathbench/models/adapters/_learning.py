"""What adapters that take gradient steps share."""

from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

Rate = Annotated[float, Field(gt=0)]
StepCount = Annotated[int, Field(ge=0, le=1000)]
OptimizerName = Literal["adam", "sgd"]


class Learner:
    """Moves some of a model's parameters, and freezes the rest."""

    def __init__(self, model: nn.Module, moved: Iterable[nn.Parameter], optimizer: OptimizerName, lr: float) -> None:
        model.requires_grad_(False)
        parameters = [parameter.requires_grad_() for parameter in moved]
        self._optimizer = (torch.optim.Adam if optimizer == "adam" else torch.optim.SGD)(parameters, lr, fused=True)

    def descend(self, loss: Callable[[], Tensor], steps: int = 1) -> None:
        """Takes so many steps."""
        for _ in range(steps):
            loss().backward()
            self._optimizer.step()
            self._optimizer.zero_grad()


def lacks_encoder(model: nn.Module) -> str | None:
    """See `Adapter.lacks`."""
    has_one = isinstance(getattr(model, "encoder", None), nn.Module)
    return None if has_one else "an `encoder` module that returns features, or a list of them with the coarsest last"


def features(model: nn.Module, images: Tensor, from_end: int = 1) -> Tensor:
    """One of the encoder's last levels."""
    levels: Tensor | Sequence[Tensor] = model.get_submodule("encoder")(images)
    return levels if isinstance(levels, Tensor) else levels[-min(from_end, len(levels))]


def feature_channels(model: nn.Module, from_end: int = 1) -> int:
    """How wide that level is."""
    with torch.no_grad():
        return features(model, torch.zeros(1, 3, 64, 64), from_end).shape[1]


def four_turns(images: Tensor) -> tuple[Tensor, Tensor]:
    """Each image in each quarter turn, and the number of the turn."""
    turns = torch.arange(4 * len(images), device=images.device) // len(images)
    turned = torch.cat([images.rot90(quarters, (2, 3)) for quarters in range(4)])
    return turned.contiguous(memory_format=torch.channels_last), turns
