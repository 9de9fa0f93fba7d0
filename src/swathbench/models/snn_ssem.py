"""A reconstruction of SNN-SSEM. Its results neither confirm nor refute the published ones.

Liu, Cao, Wang, Tian and Xie, IEEE GRSL 2022. Neither its code nor its text was available. The FRM-SNN paper says that
it has integrate-and-fire neurons, squeeze-and-excitation, T = 100, a patch of 17 and SNN-DP's recipe; every layer here
is our own design around those facts. Patches [B, bands, P, P] in, logits [B, classes] out.

The gradient flows through the reset. Without a leak to damp it, a reset that carries none makes it explode over 100
steps.
"""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from swathbench.models._shared import SNN_RECIPE, AtLeast, interleave
from swathbench.models.spiking import LIF, Gate, Neuron, Stage
from swathbench.models.spiking.dynamics import Readout
from swathbench.platform.plugins import model

_NEURON = Neuron(decay=1.0, gain=1.0, reset_gradient=True, surrogate=Gate(-1.0, 0.5))


@model(
    "snn-ssem",
    version=1,
    recipe={**SNN_RECIPE, "patch": 17},
    space={
        "lr": {"loguniform": [0.002, 0.05]},
        "patch": {"choice": [9, 11, 13, 15, 17]},
        "steps": {"choice": [10, 30, 100]},
    },
    reconstruction=True,
)
class SnnSsem(nn.Module):
    """Spiking network with shuffle squeeze-and-excitation units (after Liu et al. 2022).

    Args:
        steps: Time steps, T.
        gain: Of the Xavier initialisation.
    """

    def __init__(
        self,
        bands: int,
        classes: int,
        patch: int,
        steps: Annotated[int, Field(ge=1, le=10_000)] = 100,
        gain: Annotated[float, Field(gt=0)] = 2.0,
    ) -> None:
        super().__init__()

        def layer(inputs: int, outputs: int, readout: Readout = "spikes", first: bool = False) -> Stage:
            convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
            nn.init.xavier_uniform_(convolution.weight, gain)
            return Stage(convolution, LIF(steps, _NEURON, constant=first), readout=readout)

        def unit(half: int) -> nn.Module:
            return _ShuffleExcite(nn.Sequential(layer(half, half), layer(half, half)), half)

        self.pad = AtLeast(bands, patch, least_side=5)
        self.features = nn.Sequential(
            layer(bands, 64, first=True),
            unit(32),
            layer(64, 128, "pooled"),
            unit(64),
            layer(128, 256, "rate"),
            nn.AvgPool2d(2),
        )
        self.head = nn.Linear(256 * (self.pad.side // 4) ** 2, classes, bias=False)
        nn.init.xavier_uniform_(self.head.weight, gain)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, patches: Tensor) -> Tensor:
        """Classifies patches."""
        return self.head(self.features(self.pad(patches).contiguous(memory_format=torch.channels_last)).flatten(1))


class _ShuffleExcite(nn.Module):
    """Passes half the channels on unchanged, and weights each channel of the other half by a gate for that step."""

    def __init__(self, layers: nn.Module, half: int) -> None:
        super().__init__()
        self.layers = layers
        self.gate = nn.Sequential(
            nn.Linear(half, half // 4, bias=False), nn.ReLU(), nn.Linear(half // 4, half, bias=False), nn.Sigmoid()
        )

    def forward(self, spikes: Tensor) -> Tensor:
        kept, worked = spikes.chunk(2, dim=1)
        worked = self.layers(worked.contiguous(memory_format=torch.channels_last))
        return interleave(torch.cat([kept, worked * self.gate(worked.mean((2, 3)))[..., None, None]], dim=1))
