"""ResNet-34 with ImageNet's layout and a scene's bands as its input, trained from scratch.

He et al., CVPR 2016, as used in suvojit-0x55aa/A2S2K-ResNet and the FRM-SNN tables. Patches [B, bands, P, P] in, logits
out. On a small patch its strides reach 1×1 maps, so most of its weights only ever meet padding; they are kept.
"""

from torch import Tensor, nn

from swathbench.models._shared import CNN_SPACE, ROY_RECIPE, start_he_normal
from swathbench.platform.plugins import model


@model("resnet34", version=1, recipe=ROY_RECIPE, space=CNN_SPACE)
def resnet34(bands: int, classes: int) -> nn.Module:
    """ResNet-34 (He et al. 2016), untrained."""
    return nn.Sequential(*trunk(bands), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, classes))


def trunk(bands: int) -> nn.Sequential:
    """The stem, and the four stages of 64, 128, 256 and 512 channels."""
    stages = nn.Sequential(nn.Sequential(*_normalised(bands, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)))
    for inputs, outputs, blocks in ((64, 64, 3), (64, 128, 4), (128, 256, 6), (256, 512, 3)):
        stages.append(nn.Sequential(_Block(inputs, outputs), *(_Block(outputs, outputs) for _ in range(blocks - 1))))
    start_he_normal(stages)
    return stages


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.layers = nn.Sequential(
            *_normalised(inputs, outputs, 3, stride), nn.ReLU(), *_normalised(outputs, outputs, 3, 1)
        )
        self.shortcut = nn.Sequential(*_normalised(inputs, outputs, 1, stride)) if stride > 1 else nn.Identity()

    def forward(self, inputs: Tensor) -> Tensor:
        return (self.layers(inputs) + self.shortcut(inputs)).relu()


def _normalised(inputs: int, outputs: int, kernel: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs)]
