"""How many inputs meet how many weights in each PyTorch operator that has weights."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

_PRODUCTS = {"mm": 0, "bmm": 0, "mv": 0, "dot": 0, "addmm": 1, "baddbmm": 1, "addmv": 1}


class Synapses(NamedTuple):
    """One operator call.

    Attributes:
        inputs: What meets the weights.
        dense: Every multiplication, zeros and padding included.
        connections: The same without padding.
        events: Pairs of a non-zero input and a non-zero weight.
        weights: How many weights there are.
        outputs: How many values one time step gives.
    """

    inputs: Tensor
    dense: int
    connections: int
    events: int
    weights: int
    outputs: int


def synapses_of(operator: str, arguments: Sequence[Any], result: Any) -> Iterator[Synapses]:
    """Yields nothing for an operator without weights."""
    if operator == "convolution":
        yield _convolution(arguments[0], arguments[1], result, *arguments[3:])
    elif operator in _PRODUCTS:
        yield _product(*arguments[_PRODUCTS[operator] :][:2])
    elif operator == "convolution_backward":  # a gradient has next to no zeros
        upstream, inputs, weight = arguments[:3]
        dense = (inputs if arguments[7] else upstream)[:, 0].numel() * weight.numel()
        for gradient in result[:2]:
            if gradient is not None:
                yield Synapses(upstream, dense, dense, dense, weight.numel(), gradient[0].numel())


def _convolution(inputs: Tensor, weight: Tensor, result: Tensor, *geometry: Any) -> Synapses:
    transposed, groups = geometry[3], geometry[5]

    def pairs(present: Tensor, weights: Tensor) -> int:
        # Summing the weights over a group's outputs first makes this a convolution with one output a group.
        merged = weights.sum(1, keepdim=True) if transposed else weights.unflatten(0, (groups, -1)).sum(1)
        met = torch.convolution(present.float(), merged.float(), None, *geometry)
        return int(met.round().sum(dtype=torch.float64))

    dense = (inputs if transposed else result)[:, 0].numel() * weight.numel()
    connections = len(inputs) * pairs(torch.ones_like(inputs[:1]), torch.ones_like(weight))
    return Synapses(inputs, dense, connections, pairs(inputs != 0, weight != 0), weight.numel(), result[0].numel())


def _product(left: Tensor, right: Tensor) -> Synapses:
    left, right = torch.atleast_2d(left), right[:, None] if right.dim() == 1 else right
    events = int(((left != 0).sum(-2) * (right != 0).sum(-1)).sum())
    dense = left.numel() * right.shape[-1]
    if left.requires_grad and left._base is not None and left._base.is_leaf and not right.requires_grad:
        left, right = right, left.mT  # the weights came first
    return Synapses(left, dense, dense, events, math.prod(right.shape), right.shape[-1])
