"""The training options that every network shares."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, Self

from pydantic import Field

_WARMUP_SHARE = 0.1
_PLATEAU_EPOCHS = 3
_PLATEAU_MARGIN = 1e-4


@dataclass(frozen=True)
class Recipe:
    """How a network is trained."""

    optimizer: Annotated[Literal["sgd", "adam", "adamw"], Field(description="sgd has Nesterov momentum")] = "adamw"
    lr: Annotated[float, Field(gt=0, description="the highest learning rate")] = 0.003
    momentum: Annotated[float, Field(ge=0, lt=1, description="of sgd")] = 0.9
    weight_decay: Annotated[float, Field(ge=0, description="applied to every parameter")] = 1e-4
    schedule: Annotated[
        Literal["constant", "step", "cosine", "plateau"], Field(description="cosine warms up over the first tenth")
    ] = "cosine"
    lr_every: Annotated[int, Field(ge=1, description="epochs between the drops of the step schedule")] = 25
    lr_factor: Annotated[float, Field(gt=0, le=1, description="each drop of the step and plateau schedules")] = 0.1
    epochs: Annotated[int, Field(ge=1, le=100_000, description="the best one on validation is kept")] = 30
    patience: Annotated[int | None, Field(ge=1, description="stop after this many epochs with no new best")] = None
    batch_size: Annotated[int, Field(ge=1, le=1_000_000, description="samples in a training step")] = 64
    precision: Annotated[
        Literal["auto", "bf16", "fp32"], Field(description="auto is bf16 where the hardware has it")
    ] = "auto"
    cuda_graph: Annotated[bool, Field(description="replay steps as CUDA graphs where that is safe")] = True

    @classmethod
    def among(cls, options: Mapping[str, Any]) -> Self:
        """Picks the recipe out of a run's resolved options."""
        return cls(**{option.name: options[option.name] for option in fields(cls)})

    def rates(self, past_losses: Sequence[float], steps: int) -> list[float]:
        """Gives the learning rate of each step of the next epoch, from the training losses of the earlier ones."""
        epoch = len(past_losses)
        if self.schedule == "cosine":
            return [self.lr * _cosine(epoch * steps + step, self.epochs * steps) for step in range(steps)]
        drops = {"constant": 0, "step": epoch // self.lr_every, "plateau": _plateaus(past_losses)}[self.schedule]
        return [self.lr * self.lr_factor**drops] * steps


def _cosine(step: int, total: int) -> float:
    warmup = int(total * _WARMUP_SHARE)
    if step < warmup:
        return (step + 1) / warmup
    return (1 + math.cos(math.pi * (step - warmup) / (total - warmup))) / 2


def _plateaus(losses: Sequence[float]) -> int:
    best, stalled, count = math.inf, 0, 0
    for loss in losses:
        best, stalled = (loss, 0) if loss < best * (1 - _PLATEAU_MARGIN) else (best, stalled + 1)
        if stalled > _PLATEAU_EPOCHS:
            stalled, count = 0, count + 1
    return count
