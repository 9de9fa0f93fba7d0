"""Runs a layer's gradients at the same time on a GPU.

A weight gradient is a small matrix summed over very many rows, so it keeps only a third of a large GPU busy.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

T = TypeVar("T")

_WEIGHT_PARTS = 3


def at_once(calls: Sequence[Callable[[], T]], device: torch.device) -> list[T]:
    """Makes each call on a stream of its own, and waits for all. Only in a CUDA graph does that gain."""
    if device.type != "cuda" or not torch.cuda.is_current_stream_capturing():
        return [call() for call in calls]
    main, results = torch.cuda.current_stream(device), []
    streams = [_stream(device, number) for number in range(len(calls) - 1)]
    for stream, call in zip(streams, calls, strict=False):
        stream.wait_stream(main)
        with torch.cuda.stream(stream):
            results.append(call())
    results.append(calls[-1]())
    for stream in streams:
        main.wait_stream(stream)
    return results


class Convolution(torch.autograd.Function):
    """A convolution that keeps the size, whose weight gradient is taken in parts of the batch."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor) -> Tensor:
        """Convolves."""
        context.save_for_backward(inputs, weight)
        return torch.nn.functional.conv2d(inputs, weight, padding=weight.shape[-1] // 2)

    @staticmethod
    @once_differentiable
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the gradients of the inputs and the weight."""
        inputs, weight = context.saved_tensors

        def gradient(which: int, above: Tensor, below: Tensor) -> Tensor:
            shape = [1, 1], [weight.shape[-1] // 2] * 2, [1, 1], False, [0, 0], 1
            return torch.ops.aten.convolution_backward(
                above, below, weight, None, *shape, [which == 0, which == 1, False]
            )[which]

        parts = zip(upstream.chunk(_WEIGHT_PARTS), inputs.chunk(_WEIGHT_PARTS), strict=True)
        calls = [*(partial(gradient, 1, *part) for part in parts), partial(gradient, 0, upstream, inputs)]
        first, *others, inputs_gradient = at_once(calls, inputs.device)
        return inputs_gradient, sum(others, first)


@cache
def _stream(device: torch.device, number: int) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
