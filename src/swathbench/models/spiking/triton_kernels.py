# mypy: disable-error-code="no-untyped-def"
"""The fused neuron on a GPU. Each neuron's potential stays in an fp32 register through all its steps.

The step count and the tensor's size are run-time arguments, so a new trial shape compiles nothing. For the backward
pass a neuron keeps two bits a step, spike and gate, packed sixteen steps to a word.
"""

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from swathbench.models.spiking.dynamics import Neuron, constants

DTYPES = (torch.float32, torch.bfloat16, torch.float16)

_BLOCK = 1024


@triton.jit(do_not_specialize=["steps"])
def _forward(
    current, spikes, bits, excess, size, steps, decay, gain, threshold, fire_above, gate_low, gate_high,
    CONSTANT: tl.constexpr, TO_REST: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = index < size
    potential = tl.zeros([BLOCK], tl.float32)
    word = tl.zeros([BLOCK], tl.int32)
    drive = tl.load(current + index, inside)
    at, word_at = index, index
    for step in range(steps):
        potential = decay * potential + gain * (drive if CONSTANT else tl.load(current + at, inside)).to(tl.float32)
        fired = potential > fire_above
        tl.store(spikes + at, fired.to(tl.float32), inside)
        if excess is not None:
            tl.store(excess + at, potential - threshold, inside)
        if bits is not None:
            distance = tl.abs(potential - threshold)
            gate = (distance > gate_low) & (distance <= gate_high)
            word |= (gate.to(tl.int32) | (fired.to(tl.int32) << 1)) << (2 * (step % 16))
            if (step % 16 == 15) | (step == steps - 1):
                tl.store(bits + word_at, word, inside)
                word = tl.zeros([BLOCK], tl.int32)
                word_at += size
        potential = tl.where(fired, 0.0 if TO_REST else potential - threshold, potential)
        at += size


@triton.jit(do_not_specialize=["steps"])
def _backward(
    upstream, bits, slopes, gradient, size, steps, decay, gain, gate_height,
    CONSTANT: tl.constexpr, TO_REST: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = index < size
    carried = tl.zeros([BLOCK], tl.float32)
    total = tl.zeros([BLOCK], tl.float32)
    word = tl.zeros([BLOCK], tl.int32)
    for back in range(steps):
        step = steps - 1 - back
        at = index + step.to(tl.int64) * size
        if (step % 16 == 15) | (back == 0):
            word = tl.load(bits + index + (step // 16).to(tl.int64) * size, inside)
        pair = word >> (2 * (step % 16))
        slope = tl.where((pair & 1) != 0, gate_height, 0.0) if slopes is None else tl.load(slopes + at, inside)
        if TO_REST:
            carried = tl.where((pair & 2) != 0, 0.0, carried)
        carried = decay * carried + slope * tl.load(upstream + at, inside).to(tl.float32)
        if CONSTANT:
            total += gain * carried
        else:
            tl.store(gradient + at, gain * carried, inside)
    if CONSTANT:
        tl.store(gradient + index, total, inside)


def forward(current: Tensor, spikes: Tensor, excess: Tensor | None, neuron: Neuron, keep: bool) -> Tensor | None:
    """See `fused.Kernels`."""
    steps, size = spikes.shape
    bits = spikes.new_empty(triton.cdiv(steps, 16), size, dtype=torch.int32) if keep else None
    # Without fused multiply-adds the potentials, and so the spikes, equal the plain neuron's to the last bit.
    _forward[(triton.cdiv(size, _BLOCK),)](
        current, spikes, bits, excess, size, steps, *constants(neuron, np.float32)[:6],
        CONSTANT=len(current) == 1, TO_REST=neuron.reset == "rest", BLOCK=_BLOCK, enable_fp_fusion=False,
    )  # fmt: skip
    return bits


def backward(upstream: Tensor, bits: Tensor, slopes: Tensor | None, gradient: Tensor, neuron: Neuron) -> None:
    """See `fused.Kernels`."""
    steps, size = upstream.shape
    known = constants(neuron, np.float32)
    _backward[(triton.cdiv(size, _BLOCK),)](
        upstream, bits, slopes, gradient, size, steps, known.decay, known.gain, known.gate_height,
        CONSTANT=len(gradient) == 1, TO_REST=neuron.reset == "rest", BLOCK=_BLOCK,
    )  # fmt: skip
