"""Spiking layers. Time is folded into the batch, step by step: row t·B + b is sample b at step t."""

import torch
from torch import Tensor, nn

from swathbench.models.spiking.dynamics import Neuron
from swathbench.models.spiking.fused import fire


class LIF(nn.Module):
    """Leaky integrate-and-fire neurons: currents [T·B, ...] in, spikes [T·B, ...] out. No state survives a call.

    Args:
        steps: T.
        neuron: The dynamics and the surrogate gradient.
        constant: The input is [B, ...] and is fed at every step, as in a network's first layer.
    """

    def __init__(self, steps: int, neuron: Neuron | None = None, *, constant: bool = False) -> None:
        super().__init__()
        self.steps, self.neuron, self.constant = steps, neuron or Neuron(), constant

    def forward(self, current: Tensor) -> Tensor:
        """Fires, keeping the input's memory layout."""
        if not self.constant and len(current) % self.steps:
            raise ValueError(f"{len(current)} rows are not {self.steps} steps of a batch. Is this the first layer? "
                             "Then pass constant=True.")  # fmt: skip
        channels_last = current.dim() == 4 and current.is_contiguous(memory_format=torch.channels_last)
        ordered = current.permute(0, 2, 3, 1) if channels_last else current
        spikes = fire(ordered.reshape(1 if self.constant else self.steps, -1), self.neuron, self.steps)
        spikes = spikes.view(-1, *ordered.shape[1:])
        return spikes.permute(0, 3, 1, 2) if channels_last else spikes


class StepNorm(nn.BatchNorm2d):
    """Batch normalisation with statistics for each time step, and one running average that all steps share."""

    def __init__(self, channels: int, steps: int) -> None:
        super().__init__(channels)
        self.steps = steps

    def forward(self, current: Tensor) -> Tensor:
        """Normalises [T·B, C, H, W]."""
        normalise = super().forward
        return (
            torch.cat([normalise(step) for step in current.chunk(self.steps)]) if self.training else normalise(current)
        )


def mean_over_time(values: Tensor, steps: int) -> Tensor:
    """Averages [T·B, ...] to [B, ...]."""
    if values.dim() == 4 and values.is_contiguous(memory_format=torch.channels_last):
        return values.permute(0, 2, 3, 1).unflatten(0, (steps, -1)).mean(0).permute(0, 3, 1, 2)
    return values.unflatten(0, (steps, -1)).mean(0)
