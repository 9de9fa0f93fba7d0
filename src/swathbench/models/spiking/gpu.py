"""A spiking stage on a GPU: everything between two spatial convolutions that one kernel can do, with its gradient."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from triton import cdiv, next_power_of_2

from swathbench.models.spiking import triton_kernels as kernels
from swathbench.models.spiking.dynamics import Neuron, Readout, constants
from swathbench.models.spiking.surrogates import Gate

DTYPES = (torch.float32, torch.bfloat16, torch.float16)
MOST_INPUT_BYTES = 512
"""Of a row of a fused 1×1 convolution. With more, its tiles pass the 99 KiB of shared memory that most cards have."""

_TILE = 1024
_PRODUCT_TILE = (64, 64)
_PRODUCT_WARPS = 8
_MOMENT_PARTS = 512


@dataclass(frozen=True)
class Fusion:
    """What one call does, apart from its tensors.

    Attributes:
        neuron: The dynamics.
        steps: T.
        norm: Applied to the currents.
        branches: Equal groups of channels whose spikes are added together.
        readout: What is returned.
        size: The height and width that the rows cover, for pooling.
    """

    neuron: Neuron
    steps: int
    norm: nn.BatchNorm2d | None = None
    branches: int = 1
    readout: Readout = "spikes"
    size: tuple[int, int] = (1, 1)


def fire(source: Tensor, fusion: Fusion, weight: Tensor | None = None, shortcut: Tensor | None = None) -> Tensor:
    """Runs a stage.

    Args:
        source: Currents [T, rows, channels], or [1, rows, channels] to be fed at every step. With `weight`, its inputs.
        fusion: The rest of the stage.
        weight: A 1×1 convolution [channels, inputs of a branch], grouped by branch.
        shortcut: Added to the output.
    """
    scale, shift = (fusion.norm.weight, fusion.norm.bias) if fusion.norm else (None, None)
    weight, shortcut = (None if it is None else it.to(source.dtype).contiguous() for it in (weight, shortcut))
    return _Stage.apply(source.contiguous(), weight, scale, shift, shortcut, fusion, torch.is_grad_enabled())


class _Stage(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        source: Tensor,
        weight: Any,
        scale: Any,
        shift: Any,
        shortcut: Any,
        fusion: Fusion,
        recording: bool,
    ) -> Tensor:
        steps, rows, (height, width) = fusion.steps, source.shape[1], fusion.size
        total = source.shape[2] if weight is None else len(weight)
        channels, inputs = total // fusion.branches, source.shape[2] // fusion.branches
        bits = excess = None
        if recording and any(context.needs_input_grad):
            bits = source.new_empty(cdiv(steps, 16), rows, total, dtype=torch.int32)
            if not isinstance(fusion.neuron.surrogate, Gate):
                excess = source.new_empty(steps, rows, total, dtype=torch.float32)
        mean, variance = _statistics(source, fusion.norm) if fusion.norm else (None, None)

        out_rows = rows // (height * width) * (height // 2) * (width // 2) if fusion.readout == "pooled" else rows
        out = source.new_empty(1 if fusion.readout == "rate" else steps, out_rows, channels)
        tile_rows, columns = _tile(channels, fusion) if weight is None else _PRODUCT_TILE
        tiles = cdiv(out_rows * (4 if fusion.readout == "pooled" else 1), tile_rows) * cdiv(channels, columns)
        padded_inputs = 0 if weight is None else max(16, next_power_of_2(inputs))
        # Each stage of the pipeline keeps a tile of inputs in shared memory.
        stages = 3 if padded_inputs * source.element_size() < MOST_INPUT_BYTES else 2
        for branch in range(fusion.branches):
            own = [
                it if it is None else it[..., branch * channels :]
                for it in (mean, variance, scale, shift, bits, excess)
            ]
            # Without fused multiply-adds the potentials, and so the spikes, equal the plain neuron's to the last bit.
            kernels.fire[(tiles,)](
                source[..., branch * inputs :], weight if weight is None else weight[branch * channels :], *own[:4],
                out if branch else shortcut, out, *own[4:],
                rows, channels, inputs, source.shape[2], total, height, width, steps,
                fusion.norm.eps if fusion.norm else 0.0, *constants(fusion.neuron, np.float32)[:6],
                CONSTANT=len(source) < steps, TO_REST=fusion.neuron.reset == "rest", READOUT=fusion.readout,
                ROWS=tile_rows, COLUMNS=columns, INPUTS=padded_inputs, num_stages=stages,
                num_warps=4 if weight is None else _PRODUCT_WARPS, enable_fp_fusion=False,
            )  # fmt: skip
        kept_source = source if weight is not None or fusion.norm else None
        context.save_for_backward(kept_source, weight, mean, variance, scale, bits, excess)
        context.call = (fusion, len(source), bool(fusion.norm and fusion.norm.training))
        return out

    @staticmethod
    @once_differentiable
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        fusion, source_steps, batch_statistics = context.call
        source, weight, mean, variance, scale, bits, excess = context.saved_tensors
        upstream, (_, rows, total), channels = upstream.contiguous(), bits.shape, upstream.shape[2]
        slopes = None if excess is None else fusion.neuron.surrogate(excess).float().contiguous()
        gradient = upstream.new_empty(source_steps, rows, total)
        known, (tile_rows, columns) = constants(fusion.neuron, np.float32), _tile(channels, fusion)

        def launch(partial_sums: Tensor | None, sums: Tensor | None) -> None:
            kernels.fire_backward[(cdiv(rows, tile_rows) * cdiv(channels, columns), fusion.branches)](
                upstream, bits, slopes, source if fusion.norm else None, mean, variance, scale, partial_sums, sums,
                gradient, rows, channels, total, *fusion.size, fusion.steps,
                fusion.norm.eps if fusion.norm else 0.0, batch_statistics / (fusion.steps * rows),
                known.decay, known.gain, known.gate_height, known.reset_slope,
                CONSTANT=source_steps < fusion.steps, TO_REST=fusion.neuron.reset == "rest", READOUT=fusion.readout,
                ROWS=tile_rows, COLUMNS=columns,
            )  # fmt: skip

        sums = weight_gradient = None
        if fusion.norm:
            launch(partial_sums := mean.new_empty(cdiv(rows, tile_rows), 2, total), None)
            sums = partial_sums.sum(0)
        launch(None, sums)
        if weight is not None:
            gradient, weight_gradient = _product_gradients(gradient, source, weight, fusion.branches)
        shift_gradient, scale_gradient = (None, None) if sums is None else sums
        shortcut_gradient = upstream if context.needs_input_grad[4] else None
        return gradient, weight_gradient, scale_gradient, shift_gradient, shortcut_gradient, None, None


def _tile(channels: int, fusion: Fusion) -> tuple[int, int]:
    """A lone neuron layer is one long row. A normalisation gets tall tiles, which leave fewer partial sums."""
    columns = min(next_power_of_2(channels), _TILE if fusion.size == (1, 1) and not fusion.norm else 64)
    return _TILE // columns, columns


def _statistics(source: Tensor, norm: Any) -> tuple[Tensor, Tensor]:
    if not norm.training:
        return norm.running_mean, norm.running_var
    count, channels = source.shape[0] * source.shape[1], source.shape[2]
    columns = min(next_power_of_2(channels), 128)
    tile_rows = 4 * _TILE // columns
    parts = min(cdiv(count, tile_rows), max(1, _MOMENT_PARTS // cdiv(channels, columns)))
    partial_sums = source.new_empty(parts, 2, channels, dtype=torch.float32)
    kernels.partial_moments[(parts * cdiv(channels, columns),)](
        source, partial_sums, count, channels, parts, tile_rows, columns
    )
    moments = partial_sums.sum(0)
    running = norm.running_mean, norm.running_var, norm.num_batches_tracked
    kernels.finish_moments[(cdiv(channels, 128),)](
        source, moments, *running, channels, float(count), norm.momentum, 128
    )
    return moments[0], moments[1]


def _product_gradients(gradient: Tensor, source: Tensor, weight: Tensor, branches: int) -> tuple[Tensor, Tensor]:
    source_gradient, weight_gradient = torch.empty_like(source), torch.empty_like(weight)
    by_channel = (it.flatten(0, 1).chunk(branches, dim=1) for it in (gradient, source, source_gradient))
    for above, below, into_source, matrix, into_weight in zip(
        *by_channel, weight.chunk(branches), weight_gradient.chunk(branches), strict=True
    ):
        torch.mm(above, matrix, out=into_source)
        torch.mm(above.T, below, out=into_weight)
    return source_gradient, weight_gradient
