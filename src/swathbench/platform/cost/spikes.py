"""Reads a layer's input as numbers of spikes."""

import torch
from torch import Tensor

from swathbench.platform.cost.energy import MOST_SPIKES

_MOST_LEVELS = 4096
_ROUNDING = 1e-4


def is_binary(values: Tensor, signed: bool = False) -> bool:
    """Whether every value is 0 or 1, or with `signed` also −1."""
    values = values.detach().float()
    return torch.equal(values, values.sign() if signed else values.sign().clamp(min=0))


def is_whole(values: Tensor) -> bool:
    """Whether every value is a whole number."""
    return torch.equal(values, values.round())


def events_by_spikes(inputs: Tensor, fan_out: Tensor, made_of_spikes: bool) -> dict[int, float]:
    """Counts the events whose input is 1, 2, ... spikes. `fan_out` is how many weights each input meets.

    A whole number is that many spikes. An input that is `made_of_spikes`, such as their pool, may have a smaller unit,
    which a chip would fold into the weights.
    """
    sizes = inputs.detach().float().abs()
    unit = _unit(sizes) if made_of_spikes and not is_whole(sizes) else None
    if unit is None:
        spikes = sizes.round()
        counted = spikes == sizes
    else:
        spikes = (sizes / unit).round()
        counted = torch.ones_like(spikes, dtype=torch.bool)
    counted &= (spikes > 0) & (spikes <= MOST_SPIKES)
    events = torch.bincount(spikes[counted].long(), fan_out.expand_as(sizes)[counted].double())
    return {number: count for number, count in enumerate(events.tolist()) if count}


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
