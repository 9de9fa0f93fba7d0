"""SNN-DP: a spiking network of split blocks, one half dense and one half depthwise and pointwise.

Liu, Cao, Li, Zhang and Zhou, IEEE TGRS 2022, after the authors' code (Katherine-Cao/HSI_SNN). Patches
[B, bands, P, P] in, logits [B, classes] out. Departures:
- The readout's width follows the patch; the code's is fixed for 13 and 15.
- The samples are reshuffled every epoch, and the best epoch is chosen on all validation pixels, not on a mean of
  batches.
- The code configures Pavia University only. Its 20 components, patch and T are the defaults for every scene.
"""

from typing import Annotated, Any, cast

import torch
from pydantic import Field
from torch import Tensor, nn

from swathbench.models._shared import SNN_RECIPE, AtLeast, interleave, start_xavier_uniform
from swathbench.models.spiking import LIF, SURROGATES, Neuron, Stage, SurrogateName
from swathbench.models.spiking.dynamics import Readout
from swathbench.platform.plugins import model


@model(
    "snn-dp",
    version=1,
    recipe={**SNN_RECIPE, "patch": 13},
    space={
        "lr": {"loguniform": [0.002, 0.05]},
        "patch": {"choice": [9, 11, 13, 15, 17]},
        "steps": {"choice": [10, 20, 30]},
    },
)
class SnnDp(nn.Module):
    """Spiking network with depthwise and pointwise branches (Liu et al. 2022).

    Args:
        steps: Time steps, T.
        surrogate: The spike's surrogate gradient.
    """

    local_radius = 4

    def __init__(
        self,
        bands: int,
        classes: int,
        patch: int,
        steps: Annotated[int, Field(ge=1, le=10_000)] = 30,
        surrogate: SurrogateName = "sad",
    ) -> None:
        super().__init__()
        neuron = Neuron(surrogate=SURROGATES[surrogate])

        def layer(inputs: int, outputs: int, kernel: int = 3, groups: int = 1, readout: Readout = "spikes") -> Stage:
            convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, groups=groups, bias=False)
            return Stage(convolution, LIF(steps, neuron), readout=readout)

        def split(half: int) -> nn.Module:
            dense = nn.Sequential(layer(half, 2 * half), layer(2 * half, 2 * half))
            return _Split(dense, nn.Sequential(layer(half, half, groups=half), layer(half, half, 1)))

        self.pad = AtLeast(bands, patch, least_side=5)
        self.features = nn.Sequential(
            Stage(nn.Conv2d(bands, 64, 3, padding=1, bias=False), LIF(steps, neuron, constant=True)),
            split(32),
            layer(96, 128, readout="pooled"),
            split(64),
            layer(192, 256, readout="rate"),
            nn.AvgPool2d(2),
        )
        self.head = nn.Linear(256 * (self.pad.side // 4) ** 2, classes, bias=False)
        start_xavier_uniform(self, gain=5)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, patches: Tensor) -> Tensor:
        """Classifies patches."""
        return self.head(self.features(self.pad(patches).contiguous(memory_format=torch.channels_last)).flatten(1))

    def local(self, patches: Tensor) -> Tensor:
        """All that comes before the first pool."""
        stem, module, widening = cast(Any, self.features[:3])
        return widening.unread(module(stem(patches.contiguous(memory_format=torch.channels_last))))

    def rest(self, pooled: Tensor) -> Tensor:
        """All that comes after it."""
        return self.head(self.features[3:](pooled).flatten(1))


class _Split(nn.Module):
    def __init__(self, dense: nn.Module, separable: nn.Module) -> None:
        super().__init__()
        self.dense, self.separable = dense, separable

    def forward(self, spikes: Tensor) -> Tensor:
        first, last = (half.contiguous(memory_format=torch.channels_last) for half in spikes.chunk(2, dim=1))
        return interleave(torch.cat([self.dense(first), self.separable(last)], dim=1))
