"""Convolutions of spikes on a CPU, at a cost that follows the number of spikes.

Most inputs of a spiking layer are zero. The output and the weights' gradient need only the others, and listing them
takes less memory for the backward pass than keeping the input. The inputs' gradient is dense, and is left to PyTorch.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from swathbench.models.spiking import event_kernels as kernels
from swathbench.models.spiking.cpu import on_torch_threads

_MOST_INPUTS = 2**16


def suits(inputs: Tensor, convolutions: Sequence[Any]) -> bool:
    """Whether these are plain fp32 convolutions that keep the size, with channels in multiples of 16."""
    if inputs.dtype != torch.float32 or inputs.dim() != 4 or torch.is_autocast_enabled("cpu"):
        return False
    return all(
        type(it) is nn.Conv2d
        and (it.bias, it.stride, it.dilation, it.padding_mode) == (None, (1, 1), (1, 1), "zeros")
        and it.kernel_size == (2 * (radius := it.kernel_size[0] // 2) + 1,) * 2
        and it.padding == (radius, radius)
        and (it.in_channels, it.groups, it.weight.dtype) == (inputs.shape[1], convolutions[0].groups, inputs.dtype)
        and it.in_channels < _MOST_INPUTS
        and it.in_channels % (kernels.LANES[-1] * it.groups) == it.out_channels % (kernels.LANES[-1] * it.groups) == 0
        for it in convolutions
    )


def convolve(inputs: Tensor, convolutions: Sequence[Any]) -> Tensor:
    """Returns the channels of each convolution in turn, channels last."""
    return _Convolutions.apply(inputs, *(it.weight for it in convolutions))


class _Convolutions(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, *weights: Tensor) -> Tensor:
        (count, channels, height, width), per_group = inputs.shape, weights[0].shape[1]
        rows, groups = inputs.detach().permute(0, 2, 3, 1).contiguous().view(-1, per_group), channels // per_group
        out, offset = inputs.new_empty(count, height, width, sum(map(len, weights))), 0
        with on_torch_threads():
            starts = torch.empty(len(rows) + 1, dtype=torch.int64)
            kernels.count_events(rows.numpy(), starts.numpy())
            listed = starts, torch.empty(int(starts[-1]), dtype=torch.uint16), inputs.new_empty(int(starts[-1]))
            events = [it.numpy() for it in listed]
            kernels.list_events(rows.numpy(), *events)
            for weight in weights:
                lanes = _lanes(len(weight) // groups)
                blocked = weight.detach().unflatten(0, (-1, lanes)).permute(0, 3, 4, 2, 1).flatten(1, 2).contiguous()
                place = offset, groups, weight.shape[-1]
                kernels.visit_events(*events, blocked[None].numpy(), out.numpy(), place, torch.get_num_threads(), False)
                offset += len(weight)
        context.save_for_backward(*listed, *weights)
        context.shape = inputs.shape
        return out.permute(0, 3, 1, 2)

    @staticmethod
    @once_differentiable
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        saved, upstream = context.saved_tensors, upstream.permute(0, 2, 3, 1).contiguous()
        events, weights, offset = [it.numpy() for it in saved[:3]], saved[3:], 0
        groups, below, gradients = context.shape[1] // weights[0].shape[1], None, []
        for weight in weights:
            (outputs, inputs, side, _), lanes = weight.shape, _lanes(len(weight) // groups)
            sums = weight.new_zeros(torch.get_num_threads(), outputs // lanes, side * side, inputs, lanes)
            with on_torch_threads():
                kernels.visit_events(*events, sums.numpy(), upstream.numpy(), (offset, groups, side), len(sums), True)
            gradients.append(sums.sum(0).permute(0, 3, 2, 1).reshape(weight.shape))
            if context.needs_input_grad[0]:
                above = upstream[..., offset : offset + outputs].permute(0, 3, 1, 2)
                part = nn.functional.conv_transpose2d(above, weight, padding=side // 2, groups=groups)
                below = part if below is None else below.add_(part)
            offset += outputs
        return below, *gradients


def _lanes(channels: int) -> int:
    return next(lanes for lanes in kernels.LANES if channels % lanes == 0)
