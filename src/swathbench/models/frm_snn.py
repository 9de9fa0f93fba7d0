"""FRM-SNN: a residual multi-branch spiking network for hyperspectral patches.

Li, Liu, Li et al., "Hyperspectral Image Classification Based on Faster Residual Multi-branch Spiking Neural Network",
Computers & Geosciences 2025, 105864. Patches [B, bands, P, P] in, logits [B, classes] out.

The authors' code departs from their text. The defaults follow the code, and the text's readings are options. Ours:
- Normalisation statistics are pooled over time and batch. The code's statistics for each step (`norm: per-step`) do
  not match the one running average that it tests with, which costs accuracy.
- The rate is the code's 0.0085, where the text has 0.085. It drops every 25 epochs as the text says, by a factor of
  ten, which the text does not give. The code's schedule is `schedule: plateau, lr_factor: 0.2`.
- The paper does not give the kernels of a third branch: branches take the module's two kernel pairs in turn.
- Leaving out module 3 also leaves out the 1×1 layer that only it reads.
- The ReLU twin starts at gain 1, since ReLU, unlike a spike, does not bound what a gain of 5 compounds.
"""

from itertools import cycle, islice
from typing import Annotated, Any, Literal, cast

import torch
from pydantic import Field
from torch import Tensor, nn

from swathbench.models.spiking import LIF, SURROGATES, Neuron, SideBySide, Stage, StepNorm, SurrogateName
from swathbench.platform.plugins import model

_SMALL, _LARGE = (1, 3), (3, 5)
_KERNELS: dict[str, list[tuple[tuple[int, int], ...]]] = {
    "code": [(_SMALL, _SMALL), (_SMALL, _LARGE), (_LARGE, _LARGE)],
    "text": [(_SMALL, _SMALL), (_SMALL, _LARGE), (_SMALL, _LARGE)],
    "small": [(_SMALL,)] * 3,
    "large": [(_LARGE,)] * 3,
}


@model(
    "frm-snn",
    version=1,
    recipe={"patch": 17, "components": 30, "optimizer": "sgd", "lr": 0.0085, "schedule": "step", "epochs": 100},
    space={
        "lr": {"loguniform": [0.002, 0.05]},
        "patch": {"choice": [9, 11, 13, 15, 17]},
        "steps": {"choice": [2, 4, 10, 20]},
        "width": {"choice": [32, 64]},
    },
    variants={
        "frm-snn-13": {"kernels": "small"},
        "frm-snn-35": {"kernels": "large"},
        "frm-snn-w1": {"branches": 1},
        "frm-snn-w3": {"branches": 3},
        "frm-snn-text": {
            "depthwise": True,
            "kernels": "text",
            "last_kernel": 3,
            "reset": "rest",
            "fire_at_threshold": True,
        },
        "frm-cnn": {"activation": "relu", "steps": 1},
    },
)
class FrmSnn(nn.Module):
    """Residual multi-branch spiking network (Li et al. 2025).

    Args:
        steps: Time steps, T.
        width: Channels of the first module. The others have twice as many, and the last layer four times.
        branches: Branches in each module, the paper's width factor.
        modules: Which of the three residual modules to keep.
        kernels: The mixed kernels: as in the authors' code, as in their text, all (1, 3), or all (3, 5).
        depthwise: Mix depthwise over two groups of channels, as the text describes.
        last_kernel: The last convolution's size; the paper's table 1 has 3.
        norm: Statistics pooled over time and batch, for each step, or no normalisation.
        activation: Spiking neurons, or ReLU with no time axis.
        surrogate: The spike's surrogate gradient.
        decay: The share of the potential that survives a step. The rest is the input's share.
        threshold: The potential to pass.
        fire_at_threshold: Fire at v ≥ threshold, as in the text.
        reset: Subtract the threshold, or return to rest as in the text.
        gain: Of the Xavier initialisation; by default 5, or 1 with ReLU.
        head_gain: The same for the last linear layer; by default `gain`.
        smoothing: Label smoothing, which the paper does not use.
    """

    def __init__(
        self,
        bands: int,
        classes: int,
        patch: Annotated[int, Field(ge=5)],
        steps: Annotated[int, Field(ge=1, le=10_000)] = 10,
        width: Annotated[int, Field(ge=2, le=4096, multiple_of=2)] = 64,
        branches: Annotated[int, Field(ge=1, le=16)] = 2,
        modules: frozenset[Literal[1, 2, 3]] = frozenset({1, 2, 3}),
        kernels: Literal["code", "text", "small", "large"] = "code",
        depthwise: bool = False,
        last_kernel: Literal[1, 3] = 1,
        norm: Literal["pooled", "per-step", "none"] = "pooled",
        activation: Literal["lif", "relu"] = "lif",
        surrogate: SurrogateName = "aad",
        decay: Annotated[float, Field(ge=0, lt=1)] = 0.7,
        threshold: Annotated[float, Field(gt=0)] = 1.0,
        fire_at_threshold: bool = False,
        reset: Literal["subtract", "rest"] = "subtract",
        gain: Annotated[float | None, Field(gt=0)] = None,
        head_gain: Annotated[float | None, Field(gt=0)] = None,
        smoothing: Annotated[float, Field(ge=0, lt=1)] = 0.0,
    ) -> None:
        super().__init__()
        self.smoothing = smoothing
        self.local_radius = 1 + (max(map(max, _KERNELS[kernels][0])) // 2 if 1 in modules else 0)
        spiking = activation == "lif"
        neuron = Neuron(decay, 1 - decay, threshold, fire_at_threshold, reset, SURROGATES[surrogate])
        gain = gain or (5.0 if spiking else 1.0)

        def neurons(constant: bool = False) -> nn.Module:
            return LIF(steps, neuron, constant=constant) if spiking else nn.ReLU()

        def convolution(inputs: int, outputs: int, kernel: int = 1, groups: int = 1, layers: int = 1) -> nn.Conv2d:
            """Several `layers` are separate convolutions, stored as the groups of one."""
            made = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, groups=groups * layers, bias=False)
            for weight in made.weight.detach().chunk(layers):
                nn.init.xavier_uniform_(weight, gain)
            return made

        def residual(number: int, channels: int) -> nn.Module:
            if number not in modules:
                return nn.Identity()
            entry = Stage(convolution(channels, channels), neurons()) if number == 3 else nn.Identity()
            sizes = [size for pair in islice(cycle(_KERNELS[kernels][number - 1]), branches) for size in pair]
            half, total = channels // 2, channels * branches
            mixed: nn.Module
            if depthwise:
                mixed = _OnAlternateHalves(convolution(half, half, size, groups=half) for size in sizes)
            else:
                mixed = SideBySide(convolution(channels, half, size) for size in sizes)
            norms = {
                "pooled": nn.BatchNorm2d(total),
                "per-step": StepNorm(total, steps if spiking else 1),
                "none": None,
            }
            pointwise = Stage(convolution(total, total, layers=branches), neurons(), branches=branches)
            return _Residual(entry, Stage(mixed, neurons(), norm=norms[norm]), pointwise)

        self.features = nn.Sequential(
            Stage(convolution(bands, width, 3), neurons(constant=True)),
            residual(1, width),
            Stage(convolution(width, 2 * width), neurons(), readout="pooled"),
            residual(2, 2 * width),
            residual(3, 2 * width),
            # The last pool and the head are linear, so they see the mean rate once instead of every step.
            Stage(convolution(2 * width, 4 * width, last_kernel), neurons(), readout="rate"),
            nn.AvgPool2d(2),
        )
        self.head = nn.Linear(4 * width * (patch // 4) ** 2, classes, bias=False)
        nn.init.xavier_uniform_(self.head.weight, head_gain or gain)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, patches: Tensor) -> Tensor:
        """Classifies patches."""
        return self.head(self.features(patches.contiguous(memory_format=torch.channels_last)).flatten(1))

    def local(self, patches: Tensor) -> Tensor:
        """All that comes before the first pool."""
        stem, module, widening = cast(Any, self.features[:3])
        return widening.unread(module(stem(patches.contiguous(memory_format=torch.channels_last))))

    def rest(self, pooled: Tensor) -> Tensor:
        """All that comes after it."""
        return self.head(self.features[3:](pooled).flatten(1))

    def training_loss(self, patches: Tensor, classes: Tensor) -> Tensor:
        """Cross-entropy."""
        return nn.functional.cross_entropy(self(patches), classes, label_smoothing=self.smoothing)


class _Residual(nn.Module):
    """The input plus each branch. The branches lie side by side in the channels, and read `entry` of the input."""

    def __init__(self, entry: nn.Module, mixed: Stage, pointwise: Stage) -> None:
        super().__init__()
        self.entry, self.mixed, self.pointwise = entry, mixed, pointwise

    def forward(self, spikes: Tensor) -> Tensor:
        return self.pointwise(self.mixed(self.entry(spikes)), shortcut=spikes)


class _OnAlternateHalves(nn.ModuleList):
    """The text's mixed convolution: each branch's first kernel reads the first half of the channels."""

    def forward(self, spikes: Tensor) -> Tensor:
        return torch.cat([layer(half) for layer, half in zip(self, cycle(spikes.chunk(2, dim=1)))], dim=1)
