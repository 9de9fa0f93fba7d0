"""The most memory that a piece of work holds in tensors."""

import gc
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, chain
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
def peak_memory(
    model: nn.Module, device: torch.device, optimizer: torch.optim.Optimizer | None = None
) -> Iterator[Peak]:
    """Measures the model's own tensors and the optimiser's state, plus the most that the block adds to them.

    On a GPU the same work must have run once before, so that the libraries' workspaces and that state exist.
    """
    peak = Peak()

    def kept() -> list[Tensor]:
        state = tree_leaves(list(optimizer.state.values())) if optimizer else []
        return [value for value in chain(model.parameters(), model.buffers(), state) if isinstance(value, Tensor)]

    if device.type == "cuda":
        gc.collect()  # garbage that was freed during the block would lower its peak
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        yield peak
        added = torch.cuda.max_memory_allocated(device) - before
    else:
        with _Ledger() as ledger:
            yield peak
        added = ledger.most_apart_from(kept())
    peak.mib = (sum(tensor.numel() * tensor.element_size() for tensor in kept()) + added) / 2**20


class _Ledger(TorchDispatchMode):
    """PyTorch keeps no account of a CPU's tensors, and a process's size depends on what it ran before."""

    def __init__(self) -> None:
        super().__init__()
        self._changes: list[int] = []
        self._made_at = weakref.WeakKeyDictionary[torch.UntypedStorage, int]()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if not func.is_view and not func._schema.is_mutable:
            given = [_storage(it) for it in args]
            for storage in map(_storage, tree_leaves(result)):
                if storage is not None and not any(storage is other for other in given):
                    self._made_at[storage] = len(self._changes)
                    self._changes.append(storage.nbytes())
                    weakref.finalize(storage, self._changes.append, -storage.nbytes())
        return result

    def most_apart_from(self, tensors: Iterable[Tensor]) -> int:
        """The most bytes held at once, leaving out some tensors that are still alive."""
        left_out = {self._made_at.get(storage) for storage in map(_storage, tensors) if storage is not None}
        return max(accumulate((size for at, size in enumerate(self._changes) if at not in left_out), initial=0))


def _storage(value: Any) -> torch.UntypedStorage | None:
    return value.untyped_storage() if isinstance(value, Tensor) and value.layout == torch.strided else None
