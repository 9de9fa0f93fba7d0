"""Follows spikes through a network, and reads a layer's input as numbers of them."""

from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from swathbench.platform.cost.energy import MOST_SPIKES

_MOST_LEVELS = 4096
_ROUNDING = 1e-4
_COPIES = ("clone", "cat", "stack", "to_copy", "constant_pad_nd", "repeat")


def is_binary(values: Tensor, signed: bool = False) -> bool:
    """Whether every value is 0 or 1, or with `signed` also −1."""
    values = values.detach().float()
    return torch.equal(values, values.sign() if signed else values.sign().clamp(min=0))


def is_whole(values: Tensor) -> bool:
    """Whether every value is a whole number."""
    return torch.equal(values, values.round())


class SpikeTracker:
    """Knows which tensors are made of spikes alone. It goes by their memory, so views need no care.

    A whole number is that many spikes. A tensor that is made of spikes, such as their pool, may have a smaller unit,
    which a chip would fold into the weights. The values of a sum of both do not show how many spikes they hold, so
    those numbers are kept.
    """

    def __init__(self) -> None:
        self._kept = WeakKeyDictionary[torch.UntypedStorage, Tensor | None]()

    def __contains__(self, tensor: Tensor) -> bool:
        return tensor.layout == torch.strided and tensor.untyped_storage() in self._kept

    def add(self, tensor: Tensor, numbers: Tensor | None = None) -> None:
        """Notes that a tensor is made of spikes, and of how many if its values do not show that."""
        kept = None
        if numbers is not None:
            kept = numbers.new_zeros(tensor.untyped_storage().nbytes() // tensor.element_size())
            _laid_out_as(tensor, kept).copy_(numbers)
        self._kept[tensor.untyped_storage()] = kept

    def discard(self, tensor: Tensor) -> None:
        """Notes that it is not."""
        if tensor in self:
            del self._kept[tensor.untyped_storage()]

    def numbers_after(self, func: Any, operator: str, args: Any) -> Tensor | None:
        """How many spikes each value of an operator's result will hold, if its values will not show that."""
        sources = [value for value in tree_leaves(args) if isinstance(value, Tensor)]
        if not sources or not all(source in self for source in sources):
            return None
        is_kept = any(self._kept[source.untyped_storage()] is not None for source in sources)
        if operator in ("add", "sub") and len(sources) == 2 and (is_kept or not all(map(is_whole, sources))):
            return self.numbers(sources[0]) + self.numbers(sources[1])
        return func(*tree_map_only(Tensor, self.numbers, args)) if is_kept and operator in _COPIES else None

    def numbers(self, tensor: Tensor) -> Tensor:
        """How many spikes each value is. One that is graded is infinitely many."""
        kept = self._kept[tensor.untyped_storage()] if tensor in self else None
        if kept is not None:
            return _laid_out_as(tensor, kept)
        sizes = tensor.detach().float().abs()
        unit = _unit(sizes) if tensor in self and not is_whole(sizes) else None
        return (sizes / unit).round() if unit else torch.where(sizes == sizes.round(), sizes, torch.inf)

    def events(self, inputs: Tensor, fan_out: Tensor) -> dict[int, float]:
        """Counts the events whose input is 1, 2, ... spikes. `fan_out` is how many weights each input meets."""
        spikes = self.numbers(inputs)
        counted = (inputs != 0) & (spikes <= MOST_SPIKES)
        events = torch.bincount(spikes[counted].long(), fan_out.expand_as(spikes)[counted].double())
        return {number: count for number, count in enumerate(events.tolist()) if number and count}


def _laid_out_as(tensor: Tensor, flat: Tensor) -> Tensor:
    return flat.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def _unit(sizes: Tensor) -> float | None:
    """The largest value of which all are multiples, if there is one."""
    levels = sizes[sizes > 0].unique().double()
    if not 0 < len(levels) <= _MOST_LEVELS:
        return None
    for parts in range(1, MOST_SPIKES + 1):
        multiples = levels * parts / levels[0]
        if (multiples - multiples.round()).abs().max() < _ROUNDING * parts:
            return float(levels[0]) / parts
    return None
