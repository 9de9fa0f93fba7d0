"""The processes that train one model together with DistributedDataParallel. Usually there is one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn

T = TypeVar("T")

_PLAIN_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


@dataclass(frozen=True)
class Team:
    """This process's place in the default process group. Rank 0 leads: it validates, tests and keeps checkpoints."""

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Whether this is rank 0."""
        return self.rank == 0

    def wrap(self, model: nn.Module, device: torch.device) -> nn.Module:
        """Returns the module to train through. On GPUs, batch normalisation then sees the whole batch."""
        if self.size == 1:
            return model
        if device.type == "cuda":
            for parent in list(model.modules()):
                for name, child in parent.named_children():
                    if type(child) in _PLAIN_NORMS:  # converting a subclass would drop its own behaviour
                        setattr(parent, name, nn.SyncBatchNorm.convert_sync_batchnorm(child))
        return nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)

    def share_of(self, batch: Tensor) -> Tensor:
        """This process's part of a batch."""
        return batch[self.rank :: self.size]

    def average_gradients(self, model: nn.Module, weight: float) -> None:
        """Does what the wrapper would, for a model that takes its own steps."""
        for parameter in model.parameters():
            if parameter.grad is not None:
                parameter.grad = self.mean(parameter.grad * weight)

    def mean(self, value: Tensor) -> Tensor:
        """Averages a tensor over the processes."""
        if self.size == 1:
            return value
        total = value.clone()
        distributed.all_reduce(total)
        return total / self.size

    def from_leader(self, compute: Callable[[], T]) -> T:
        """Computes a value on rank 0 and gives it to all, so that all make the same decision."""
        box: list[Any] = [compute() if self.leads else None]
        if self.size > 1:
            distributed.broadcast_object_list(box)
        return box[0]


ALONE = Team()
