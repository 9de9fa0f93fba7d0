"""The fused neuron on a CPU. Neurons are taken in runs short enough for their potentials to stay in the first cache.

numba has no bf16, so those tensors arrive as 16-bit integers and are widened in the kernel.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import overload
from torch import Tensor
from torch.autograd.function import once_differentiable

from swathbench.models.spiking.dynamics import Neuron, constants
from swathbench.models.spiking.surrogates import Gate

DTYPES = (torch.float32, torch.float64, torch.bfloat16)

_RUN = 2048
_GATE, _FIRED = 1, 2
_STEPS_IN_A_BYTE = 4


def _widen(stored: Any) -> Any:
    raise TypeError("only compiled code calls this")


def _narrow(value: Any, like: Any) -> Any:
    raise TypeError("only compiled code calls this")


@overload(_widen, strict=False)
def _compile_widen(stored: Any) -> Callable[..., Any]:
    if stored == numba.uint16:
        return lambda stored: np.uint32(np.uint32(stored) << 16).view(np.float32)
    return lambda stored: stored


@overload(_narrow, strict=False)
def _compile_narrow(value: Any, like: Any) -> Callable[..., Any]:
    def round_to_nearest_even(value: Any, like: Any) -> Any:
        word = np.float32(value).view(np.uint32)
        return np.uint16(np.uint32(word + np.uint32(0x7FFF) + ((word >> 16) & np.uint32(1))) >> 16)

    return round_to_nearest_even if like.dtype == numba.uint16 else lambda value, like: value


@numba.njit(parallel=True, cache=True)
def _forward(current: Any, spikes: Any, bits: Any, excess: Any, known: Any, to_rest: bool) -> None:
    steps, size = spikes.shape
    for run in numba.prange((size + _RUN - 1) // _RUN):
        _forward_run(current, spikes, bits, excess, known, to_rest, steps, run * _RUN, min(size, (run + 1) * _RUN))


@numba.njit(cache=True)
def _forward_run(
    current: Any, spikes: Any, bits: Any, excess: Any, known: Any, to_rest: bool, steps: int, start: int, end: int
) -> None:
    decay, gain, threshold, fire_above, low, high = known[:6]
    zero, one = known.dtype.type(0), known.dtype.type(1)
    before_reset = np.empty(end - start, known.dtype)
    potential = np.zeros(end - start, known.dtype)
    for step in range(steps):
        drive, out = current[step % len(current), start:end], spikes[step, start:end]
        for i in range(end - start):
            charged = decay * potential[i] + gain * _widen(drive[i])
            fired = charged > fire_above
            out[i] = _narrow(one if fired else zero, out)
            potential[i] = (zero if to_rest else charged - threshold) if fired else charged
            before_reset[i] = charged
        if len(bits):
            kept, place = bits[step // _STEPS_IN_A_BYTE, start:end], np.uint8(4 ** (step % _STEPS_IN_A_BYTE))
            earlier, gate, spike = np.uint8(place - 1), np.uint8(_GATE * place), np.uint8(_FIRED * place)
            for i in range(end - start):
                distance = abs(before_reset[i] - threshold)
                pair = gate * ((distance > low) & (distance <= high)) + spike * (before_reset[i] > fire_above)
                kept[i] = (kept[i] & earlier) | pair
        if len(excess):
            saved = excess[step, start:end]
            for i in range(end - start):
                saved[i] = before_reset[i] - threshold


@numba.njit(parallel=True, cache=True)
def _backward(upstream: Any, bits: Any, slopes: Any, gradient: Any, known: Any, to_rest: bool) -> None:
    steps, size = upstream.shape
    for run in numba.prange((size + _RUN - 1) // _RUN):
        _backward_run(upstream, bits, slopes, gradient, known, to_rest, steps, run * _RUN, min(size, (run + 1) * _RUN))


@numba.njit(cache=True)
def _backward_run(
    upstream: Any, bits: Any, slopes: Any, gradient: Any, known: Any, to_rest: bool, steps: int, start: int, end: int
) -> None:
    decay, gain, height, reset_slope = known[0], known[1], known[6], known[7]
    zero, one = known.dtype.type(0), known.dtype.type(1)
    carried = np.zeros(end - start, known.dtype)
    total = np.zeros(end - start, known.dtype)
    gated = np.empty(end - start, known.dtype)
    for step in range(steps - 1, -1, -1):
        above, kept = upstream[step, start:end], bits[step // _STEPS_IN_A_BYTE, start:end]
        place = 4 ** (step % _STEPS_IN_A_BYTE)
        gate, cut = np.uint8(_GATE * place), np.uint8(_FIRED * place if to_rest else 0)
        if len(slopes):
            slope = slopes[step, start:end]
        else:
            slope = gated
            for i in range(end - start):
                gated[i] = height if kept[i] & gate else zero
        for i in range(end - start):
            survives = decay * carried[i] * (one - reset_slope * slope[i])
            carried[i] = (zero if kept[i] & cut else survives) + slope[i] * _widen(above[i])
            total[i] += carried[i]
        if step < len(gradient):
            out, source = gradient[step, start:end], total if len(gradient) == 1 else carried
            for i in range(end - start):
                out[i] = _narrow(gain * source[i], out)


def fire(current: Tensor, neuron: Neuron, steps: int) -> Tensor:
    """Turns currents [T, N], or one row [1, N] that is fed at every step, into spikes [T, N]."""
    return _Neurons.apply(current.contiguous(), neuron, steps, current.requires_grad and torch.is_grad_enabled())


class _Neurons(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, current: Tensor, neuron: Neuron, steps: int, keep: bool) -> Tensor:
        spikes = current.new_empty(steps, current.shape[1])
        packed = (math.ceil(steps / _STEPS_IN_A_BYTE), current.shape[1]) if keep else (0, 0)
        bits, excess = torch.empty(packed, dtype=torch.uint8), None
        if keep and not isinstance(neuron.surrogate, Gate):
            excess = torch.empty_like(spikes, dtype=torch.promote_types(current.dtype, torch.float32))
        _launch(_forward, neuron, current, spikes, bits, excess)
        context.save_for_backward(bits, excess)
        context.call = (neuron, current.shape)
        return spikes

    @staticmethod
    @once_differentiable
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        (neuron, shape), (bits, excess) = context.call, context.saved_tensors
        slopes = None if excess is None else neuron.surrogate(excess).to(excess.dtype).contiguous()
        _launch(_backward, neuron, upstream.contiguous(), bits, slopes, gradient := upstream.new_empty(shape))
        return gradient, None, None, None


def _launch(kernel: Any, neuron: Neuron, first: Tensor, *others: Tensor | None) -> None:
    state_type = np.float64 if first.dtype == torch.float64 else np.float32
    arrays = [np.empty((0, 0), state_type) if tensor is None else _array(tensor) for tensor in (first, *others)]
    with on_torch_threads():
        kernel(*arrays, np.array(constants(neuron, state_type), state_type), neuron.reset == "rest")


@contextmanager
def on_torch_threads() -> Iterator[None]:
    """Gives numba's kernels as many threads as PyTorch has."""
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    yield
    if torch.get_num_threads() != threads:  # numba shares PyTorch's OpenMP pool, and resizes it when it starts
        torch.set_num_threads(threads)


def _array(tensor: Tensor) -> np.ndarray:
    tensor = tensor.detach()
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()
