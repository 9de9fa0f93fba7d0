"""A reconstruction of TTT-SOD. Its results neither confirm nor refute the published ones.

Huang, Fang and Tian, "Learning to Adapt Using Test-Time Images for Salient Object Detection in Optical Remote Sensing
Images", IEEE TGRS 2024, doi:10.1109/TGRS.2024.3504845. Only a summary without formulas was available. Images
[B, 3, H, W] in; logits of five levels out, finest first.

The summary gives the VGG-16 encoder, the two decoders, an ASPP block and a modulation module at each level, the losses,
and 81.26 M parameters. Ours are the widths, two convolutions in a decoder step, the ASPP's branches and rates, the
sigmoid on the modulation's weights, fusion by addition, normalisation in the encoder, γ, the input size and the recipe.
They come to 81.53 M.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from swathbench.models._encoders import ResNet18, Vgg16, Weights, conv_norm_relu
from swathbench.platform.plugins import model
from swathbench.platform.saliency.loss import resized, saliency_loss

Modulation = Literal["sequential", "parallel", "spatial", "channel", "none"]
_LIGHT_WIDTHS = (16, 16, 32, 48, 64)


@model(
    "ttt-sod",
    version=1,
    task="saliency",
    recipe={"size": 288, "optimizer": "adam", "lr": 2e-4, "weight_decay": 0, "epochs": 100, "batch_size": 8},
    space={"lr": {"loguniform": [5e-5, 2e-3]}, "gamma": {"choice": [0.1, 0.5, 1]}},
    variants={"ttt-sod-lite": {"backbone": "resnet18", "size": 160, "lr": 1e-3, "epochs": 7}},
    reconstruction=True,
)
class TttSod(nn.Module):
    """Saliency and reconstruction decoders on one encoder (after Huang et al. 2024).

    Args:
        backbone: VGG-16 with decoders as wide as it is, or ResNet-18 with narrow ones.
        weights: The encoder's start: ImageNet's from the model hub, random, or a local .safetensors file.
        aspp: Atrous spatial pyramid pooling at each level.
        auxiliary: The reconstruction decoder. Without it there is no modulation.
        modulation: How saliency features reshape the reconstruction's before the two are added.
        gamma: The weight of the reconstruction loss.
    """

    def __init__(
        self,
        backbone: Literal["vgg16", "resnet18"] = "vgg16",
        weights: Weights = "imagenet",
        aspp: bool = True,
        auxiliary: bool = True,
        modulation: Modulation = "sequential",
        gamma: Annotated[float, Field(ge=0)] = 1.0,
    ) -> None:
        super().__init__()
        self.weights, self.gamma = weights, gamma
        self.encoder = Vgg16() if backbone == "vgg16" else ResNet18()
        widths = self.encoder.widths if backbone == "vgg16" else _LIGHT_WIDTHS
        self.decoder = _Steps(self.encoder.widths, widths)
        self.pyramids = nn.ModuleList(_Pyramid(width) if aspp else nn.Identity() for width in widths)
        self.heads = nn.ModuleList(nn.Conv2d(width, 1, 3, padding=1) for width in widths)
        self.reconstructor = _Reconstructor(self.encoder.widths, widths) if auxiliary else None
        modulated = widths if auxiliary and modulation != "none" else ()
        self.modulators = nn.ModuleList(_Modulator(width, modulation) for width in modulated)

    def initialise(self) -> None:
        """Loads the encoder's pretrained weights."""
        self.encoder.load(self.weights)

    def forward(self, images: Tensor) -> list[Tensor]:
        """Detects."""
        levels = self.encoder(images)
        return self._detect(levels, self.reconstructor.decode(levels) if self.reconstructor and self.modulators else [])

    def training_loss(self, images: Tensor, masks: Tensor) -> Tensor:
        """Supervises all five levels, and the reconstruction."""
        if not self.reconstructor:
            return saliency_loss(self(images), masks)
        decoded = self.reconstructor.decode(levels := self.encoder(images))
        error = nn.functional.l1_loss(resized(self.reconstructor.head(decoded[0]), images), images)
        return saliency_loss(self._detect(levels, decoded), masks) + self.gamma * error

    def _detect(self, levels: Sequence[Tensor], decoded: Sequence[Tensor]) -> list[Tensor]:
        features, logits = None, list[Tensor]()
        for at in reversed(range(len(levels))):
            features = self.pyramids[at](self.decoder(at, levels[at], features))
            if self.modulators:
                features = features + self.modulators[at](decoded[at], features)
            logits.insert(0, self.heads[at](features))
        return logits


class _Steps(nn.Module):
    """A U-shaped decoder's steps. One that is narrower than the encoder takes each skip through a 1×1 layer."""

    def __init__(self, skips: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__()
        self.narrow = nn.ModuleList(
            nn.Identity() if skip == width else conv_norm_relu(skip, width, 1)
            for skip, width in zip(skips, widths, strict=True)
        )
        self.blocks = nn.ModuleList(
            nn.Sequential(conv_norm_relu(coarser + width, width), conv_norm_relu(width, width))
            for width, coarser in pairwise(widths)
        )

    def forward(self, level: int, skip: Tensor, coarser: Tensor | None) -> Tensor:
        skip = self.narrow[level](skip)
        return skip if coarser is None else self.blocks[level](torch.cat([resized(coarser, skip), skip], dim=1))


class _Reconstructor(nn.Module):
    def __init__(self, skips: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__()
        self.steps, self.head = _Steps(skips, widths), nn.Conv2d(widths[0], 3, 3, padding=1)

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        return self.head(self.decode(levels)[0])

    def decode(self, levels: Sequence[Tensor]) -> list[Tensor]:
        decoded: list[Tensor] = []
        for at in reversed(range(len(levels))):
            decoded.insert(0, self.steps(at, levels[at], decoded[0] if decoded else None))
        return decoded


class _Pyramid(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        dilated = (conv_norm_relu(width, width, dilation=rate) for rate in (6, 12, 18))
        self.branches = nn.ModuleList([conv_norm_relu(width, width, 1), *dilated])
        # No normalisation here: one image would give it one value a channel.
        self.pooled = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(width, width, 1), nn.ReLU())
        self.fuse = conv_norm_relu(5 * width, width)

    def forward(self, features: Tensor) -> Tensor:
        overall = self.pooled(features).expand_as(features).contiguous(memory_format=torch.channels_last)
        return self.fuse(torch.cat([*(branch(features) for branch in self.branches), overall], dim=1))


class _Modulator(nn.Module):
    """Each convolution's first half of channels is the weight, and its second half the bias."""

    def __init__(self, width: int, form: Modulation) -> None:
        super().__init__()
        self.parallel, self.parts = form == "parallel", nn.ModuleList()
        if form != "channel":
            self.parts.append(nn.Conv2d(width, 2, 3, padding=1))
        if form != "spatial":
            self.parts.append(nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(width, 2 * width, 1)))

    def forward(self, decoded: Tensor, guide: Tensor) -> Tensor:
        results: list[Tensor] = []
        for part in self.parts:
            weight, bias = part(guide).chunk(2, dim=1)
            results.append(
                torch.addcmul(bias, results[-1] if results and not self.parallel else decoded, weight.sigmoid())
            )
        return results[0] + results[1] if self.parallel else results[-1]
