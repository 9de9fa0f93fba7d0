"""How many inputs meet how many weights in each PyTorch operator that has weights."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

_PRODUCTS = {"mm": 0, "bmm": 0, "mv": 0, "dot": 0, "addmm": 1, "baddbmm": 1, "addbmm": 1, "addmv": 1}


class Synapses(NamedTuple):
    """One operator call, with one of its operands taken as the input.

    Attributes:
        inputs: What meets the weights.
        fan_out: How many non-zero weights each input meets. None for a gradient, which has next to no zeros.
        dense: Every multiplication, zeros and padding included.
        connections: The same without padding.
        weights: How many weights there are.
        outputs: How many values one time step gives.
    """

    inputs: Tensor
    fan_out: Tensor | None
    dense: int
    connections: int
    weights: int
    outputs: int

    @property
    def events(self) -> int:
        """Pairs of a non-zero input and a non-zero weight."""
        if self.fan_out is None:
            return self.dense
        return int(((self.inputs != 0) * self.fan_out).sum(dtype=torch.float64))


def synapses_of(operator: str, arguments: Sequence[Any], result: Any) -> Iterator[list[Synapses]]:
    """Yields the ways to read each product of an operator: in a matrix product, either operand may be the input."""
    if operator == "convolution":
        yield [_convolution(arguments[0], arguments[1], result, *arguments[3:])]
    elif operator in _PRODUCTS:
        left, right = arguments[_PRODUCTS[operator] :][:2]
        left, right = torch.atleast_2d(left), right[:, None] if right.dim() == 1 else right
        yield [_product(left, right), _product(right.mT, left.mT)]
    elif operator == "convolution_backward":
        upstream, inputs, weight = arguments[:3]
        dense = (inputs if arguments[7] else upstream)[:, 0].numel() * weight.numel()
        for gradient in result[:2]:
            if gradient is not None:
                yield [Synapses(upstream, None, dense, dense, weight.numel(), gradient[0].numel())]


def summed_product(first: Tensor, second: Tensor, result: Tensor) -> list[Synapses]:
    """The ways to read a layer that is written as an element-wise product and then a sum."""
    shape = torch.broadcast_shapes(first.shape, second.shape)
    dense, outputs = math.prod(shape), torch.atleast_1d(result)[0].numel()
    readings = []
    for inputs, weights in ((first, second), (second, first)):
        fan_out = (weights != 0).float().expand(shape).sum_to_size(inputs.shape)
        readings.append(Synapses(inputs, fan_out, dense, dense, weights.numel(), outputs))
    return readings


def _convolution(inputs: Tensor, weight: Tensor, result: Tensor, *geometry: Any) -> Synapses:
    transposed, groups = geometry[3], geometry[5]

    def fan_out(weights: Tensor) -> Tensor:
        # With the weights summed over a group's outputs, this is the gradient of a convolution with one output a group.
        merged = weights.sum(1, keepdim=True) if transposed else weights.unflatten(0, (groups, -1)).sum(1)
        ones = torch.ones(1, groups, *result.shape[2:], device=result.device)
        sample = torch.empty(1, *inputs.shape[1:], device=result.device)
        wanted = [True, False, False]
        return torch.ops.aten.convolution_backward(ones, sample, merged.float(), None, *geometry, wanted)[0].round()

    dense = (inputs if transposed else result)[:, 0].numel() * weight.numel()
    reached = fan_out(weight != 0)
    connected = reached if weight.all() else fan_out(torch.ones_like(weight))
    connections = len(inputs) * int(connected.sum(dtype=torch.float64))
    return Synapses(inputs, reached, dense, connections, weight.numel(), result[0].numel())


def _product(inputs: Tensor, weights: Tensor) -> Synapses:
    dense = inputs.numel() * weights.shape[-1]
    return Synapses(inputs, (weights != 0).sum(-1).unsqueeze(-2), dense, dense, weights.numel(), weights.shape[-1])
