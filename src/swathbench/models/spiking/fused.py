"""The fused neuron: all time steps in one kernel, forward and backward, on a GPU or a CPU."""

import importlib.util
from functools import cache
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from swathbench.models.spiking.dynamics import Neuron, plain_spikes
from swathbench.models.spiking.surrogates import Gate


class Kernels(Protocol):
    """A back end. Tensors are contiguous [T, N]; a current of one row is fed at every step."""

    DTYPES: tuple[torch.dtype, ...]

    def forward(
        self, current: Tensor, spikes: Tensor, excess: Tensor | None, neuron: Neuron, keep: bool
    ) -> Tensor | None:
        """Fills `spikes`, and `excess` (u) if given. With `keep`, returns the spike and gate bits for `backward`."""

    def backward(self, upstream: Tensor, bits: Tensor, slopes: Tensor | None, gradient: Tensor, neuron: Neuron) -> None:
        """Fills the current's `gradient`. `slopes`, if given, replaces the gate."""


def fire(current: Tensor, neuron: Neuron, steps: int, kernels: Kernels | None = None) -> Tensor:
    """Turns currents [T, N], or one row [1, N] fed at every step, into spikes [T, N]."""
    kernels = kernels or _kernels(current.device.type)
    if kernels is None or current.dtype not in kernels.DTYPES:
        return plain_spikes(current.expand(steps, -1), neuron)
    keep = current.requires_grad and torch.is_grad_enabled()
    return _Fused.apply(current.contiguous(), neuron, steps, kernels, keep)


@cache
def _kernels(device_type: str) -> Any:
    if device_type == "cpu":
        from swathbench.models.spiking import cpu_kernels

        return cpu_kernels
    # Triton needs compute capability 8.0.
    if device_type == "cuda" and importlib.util.find_spec("triton") and torch.cuda.get_device_capability() >= (8, 0):
        from swathbench.models.spiking import triton_kernels

        return triton_kernels
    return None


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, current: Tensor, neuron: Neuron, steps: int, kernels: Kernels, keep: bool) -> Tensor:
        spikes = current.new_empty(steps, current.shape[1])
        excess = None
        if keep and not isinstance(neuron.surrogate, Gate):
            excess = torch.empty_like(spikes, dtype=torch.promote_types(current.dtype, torch.float32))
        context.save_for_backward(kernels.forward(current, spikes, excess, neuron, keep), excess)
        context.call = (neuron, kernels, current.shape)
        return spikes

    @staticmethod
    @once_differentiable
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        neuron, kernels, shape = context.call
        bits, excess = context.saved_tensors
        slopes = None if excess is None else neuron.surrogate(excess).to(excess.dtype).contiguous()
        gradient = upstream.new_empty(shape)
        kernels.backward(upstream.contiguous(), bits, slopes, gradient, neuron)
        return gradient, None, None, None, None
