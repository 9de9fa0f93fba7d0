"""ImageNet encoders that return five levels of features, finest first."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import safetensors.torch
from torch import Tensor, nn

from swathbench.platform.errors import InputError

Weights = Literal["imagenet", "random"] | Path


def conv_norm_relu(inputs: int, outputs: int, kernel: int = 3, dilation: int = 1) -> nn.Sequential:
    """Keeps the size."""
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2 * dilation, dilation=dilation)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Encoder(nn.ModuleList):
    """Stages in a row, and where their ImageNet weights are."""

    widths: tuple[int, ...]
    repository: str
    revision: str

    def forward(self, images: Tensor) -> list[Tensor]:
        """Returns each stage's output."""
        levels = [images]
        for stage in self:
            levels.append(stage(levels[-1]))
        return levels[1:]

    def pretrained_layers(self) -> Mapping[str, nn.Module]:
        """The layers to fill, by their names in the file."""
        raise NotImplementedError

    def load(self, weights: Weights) -> None:
        """Reads the hub's file, or a local copy of it."""
        if weights == "random":
            return
        file = weights if isinstance(weights, Path) else self._download()
        try:
            with safetensors.safe_open(file, "pt") as stored:
                for prefix, layer in self.pretrained_layers().items():
                    layer.load_state_dict({name: stored.get_tensor(f"{prefix}.{name}") for name in layer.state_dict()})
        except (safetensors.SafetensorError, RuntimeError) as error:
            raise InputError(f"{file} is not model.safetensors of {self.repository}: {error}") from None

    def _download(self) -> Path:
        from huggingface_hub import constants, hf_hub_download

        constants.HF_HUB_DISABLE_TELEMETRY = True
        try:
            return Path(hf_hub_download(self.repository, "model.safetensors", revision=self.revision))
        except Exception as error:
            raise InputError(
                f"cannot download {self.repository} from Hugging Face ({type(error).__name__}). "
                "Set the model's `weights` to a copy of its model.safetensors."
            ) from error


class Vgg16(Encoder):
    """VGG-16's thirteen convolutions, each followed by a fresh batch normalisation."""

    widths = (64, 128, 256, 512, 512)
    repository, revision = "timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"

    def __init__(self) -> None:
        super().__init__()
        for inputs, width, depth in zip((3, *self.widths), self.widths, (2, 2, 3, 3, 3), strict=False):
            layers = [conv_norm_relu(width if at else inputs, width) for at in range(depth)]
            self.append(nn.Sequential(nn.MaxPool2d(2) if len(self) else nn.Identity(), *layers))

    def pretrained_layers(self) -> Mapping[str, nn.Module]:
        """See `Encoder`."""
        places = (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)
        convolutions = (part for part in self.modules() if isinstance(part, nn.Conv2d))
        return {f"features.{at}": layer for at, layer in zip(places, convolutions, strict=True)}


class ResNet18(Encoder):
    """ResNet-18. Its first level has half the image's resolution."""

    widths = (64, 64, 128, 256, 512)
    repository, revision = "timm/resnet18.tv_in1k", "bbd144b3e5565108aad885f145491d11bc6ce807"

    def __init__(self) -> None:
        stem = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        layers = [
            nn.Sequential(_Block(inputs, width), _Block(width, width))
            for inputs, width in zip(self.widths, self.widths[1:], strict=False)
        ]
        first = nn.Sequential(nn.MaxPool2d(3, 2, 1), layers[0])
        super().__init__([nn.Sequential(*stem, nn.ReLU(inplace=True)), first, *layers[1:]])
        self._named = {"conv1": stem[0], "bn1": stem[1]} | {f"layer{at}": it for at, it in enumerate(layers, 1)}

    def pretrained_layers(self) -> Mapping[str, nn.Module]:
        """See `Encoder`."""
        return self._named


class _Block(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        stride = width // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            self.downsample = nn.Sequential(nn.Conv2d(inputs, width, 1, stride, bias=False), nn.BatchNorm2d(width))

    def forward(self, inputs: Tensor) -> Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(inputs)).relu_())) + self.downsample(inputs)).relu_()
