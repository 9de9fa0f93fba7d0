"""The most memory that a piece of work holds in tensors."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


@dataclass
class Peak:
    """Filled in when the work has ended."""

    mib: float = 0.0


@contextmanager
def peak_memory(model: nn.Module, device: torch.device) -> Iterator[Peak]:
    """Measures the model's own tensors plus the most that the block adds to them."""
    peak, own = Peak(), sum(tensor.nbytes for tensor in chain(model.parameters(), model.buffers()))
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        yield peak
        peak.mib = (own + torch.cuda.max_memory_allocated(device) - before) / 2**20
    else:
        with _Ledger() as ledger:
            yield peak
        peak.mib = (own + ledger.most) / 2**20


class _Ledger(TorchDispatchMode):
    """PyTorch keeps no account of a CPU's tensors, and a process's size depends on what it ran before."""

    def __init__(self) -> None:
        super().__init__()
        self.held = self.most = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if not func.is_view and not func._schema.is_mutable:
            given = [_storage(it) for it in args]
            for storage in map(_storage, tree_leaves(result)):
                if storage is not None and not any(storage is other for other in given):
                    self._change(storage.nbytes())
                    weakref.finalize(storage, self._change, -storage.nbytes())
        return result

    def _change(self, size: int) -> None:
        self.held += size
        self.most = max(self.most, self.held)


def _storage(value: Any) -> torch.UntypedStorage | None:
    return value.untyped_storage() if isinstance(value, Tensor) and value.layout == torch.strided else None
