"""Spiking layers. Time is folded into the batch, step by step: row t·B + b is sample b at step t."""

import importlib.util
import os
import shutil
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from swathbench.models.spiking.dynamics import Neuron, plain_spikes

# The GPU kernels index one step's neurons with 32 bits.
_MOST_NEURONS = 2**31 - 2**16


class LIF(nn.Module):
    """Leaky integrate-and-fire neurons: currents [T·B, ...] in, spikes [T·B, ...] out. No state survives a call.

    All steps run in one kernel, on a GPU or a CPU.

    Args:
        steps: T.
        neuron: The dynamics and the surrogate gradient.
        constant: The input is [B, ...] and is fed at every step, as in a network's first layer.
    """

    spiking = True

    def __init__(self, steps: int, neuron: Neuron | None = None, *, constant: bool = False) -> None:
        super().__init__()
        self.steps, self.neuron, self.constant = steps, neuron or Neuron(), constant

    def forward(self, current: Tensor) -> Tensor:
        """Fires, keeping the input's memory layout."""
        channels_last = _is_channels_last(current)
        ordered = current.permute(0, 2, 3, 1) if channels_last else current
        spikes = self._fire(ordered.reshape(self.input_steps(current), -1)).view(-1, *ordered.shape[1:])
        return spikes.permute(0, 3, 1, 2) if channels_last else spikes

    def input_steps(self, current: Tensor) -> int:
        """How many steps an input holds."""
        if not self.constant and len(current) % self.steps:
            raise ValueError(
                f"{len(current)} rows are not {self.steps} steps of a batch. A first layer needs constant=True."
            )
        return 1 if self.constant else self.steps

    def _fire(self, current: Tensor) -> Tensor:
        if gpu := gpu_kernels(current, current.shape[1]):
            return gpu.fire(current[:, None], gpu.Fusion(self.neuron, self.steps)).squeeze(1)
        if current.device.type == "cpu":
            from swathbench.models.spiking import cpu

            if current.dtype in cpu.DTYPES:
                return cpu.fire(current, self.neuron, self.steps)
        return plain_spikes(current.expand(self.steps, -1), self.neuron)


class StepNorm(nn.BatchNorm2d):
    """Batch normalisation with statistics for each time step, and one running average that all steps share."""

    def __init__(self, channels: int, steps: int) -> None:
        super().__init__(channels)
        self.steps = steps

    def forward(self, current: Tensor) -> Tensor:
        """Normalises [T·B, C, H, W]."""
        normalise = super().forward
        if not self.training:
            return normalise(current)
        return torch.cat([normalise(step) for step in current.chunk(self.steps)])


def mean_over_time(values: Tensor, steps: int) -> Tensor:
    """Averages [T·B, ...] to [B, ...]."""
    if _is_channels_last(values):
        return values.permute(0, 2, 3, 1).unflatten(0, (steps, -1)).mean(0).permute(0, 3, 1, 2)
    return values.unflatten(0, (steps, -1)).mean(0)


def gpu_kernels(tensor: Tensor, neurons: int) -> Any:
    """The `gpu` module if it can take this tensor and so many neurons, or else None."""
    gpu = _gpu_module(tensor.device)
    return gpu if gpu and tensor.dtype in gpu.DTYPES and neurons < _MOST_NEURONS else None


@cache
def _gpu_module(device: torch.device) -> Any:
    # Triton needs compute capability 8.0, and a C compiler to build its launchers.
    if (
        device.type != "cuda"
        or not importlib.util.find_spec("triton")
        or torch.cuda.get_device_capability(device) < (8, 0)
    ):
        return None
    if not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        return None
    from swathbench.models.spiking import gpu

    return gpu


def _is_channels_last(tensor: Tensor) -> bool:
    return tensor.dim() == 4 and tensor.is_contiguous(memory_format=torch.channels_last)
