"""pResNet: a pyramidal residual network, whose width grows a little at every unit.

Paoletti et al., IEEE TGRS 2019, after the authors' code (mhaut/pResNet-HSI) and its default widths; their README uses
`width: 32, growth: 100`. Patches [B, bands, P, P] in, logits out. Departures: the best epoch is chosen on validation
pixels, where the code uses the test set, and a patch under 5 is padded with zeros.
"""

from typing import Annotated

from pydantic import Field
from torch import Tensor, nn

from swathbench.models._shared import AtLeast, start_he_normal
from swathbench.platform.plugins import model

_UNITS = 9


@model(
    "presnet",
    version=1,
    recipe={
        **{"patch": 11, "components": "raw", "batch_size": 100, "epochs": 200},
        **{"optimizer": "sgd", "lr": 0.1, "schedule": "step", "lr_every": 150},
    },
    space={
        "lr": {"loguniform": [0.01, 0.3]},
        "patch": {"choice": [7, 9, 11, 13, 15, 17]},
        "growth": {"choice": [24, 48, 100]},
    },
)
def presnet(
    bands: int,
    classes: int,
    patch: int,
    width: Annotated[int, Field(ge=1)] = 16,
    growth: Annotated[int, Field(ge=0)] = 48,
) -> nn.Module:
    """Deep pyramidal residual network (Paoletti et al. 2019).

    Args:
        width: Channels of the first layer.
        growth: What the units' bottlenecks gain, from the first to the last.
    """
    network = nn.Sequential(AtLeast(bands, patch, least_side=5), nn.Conv2d(bands, width, 3, padding=1, bias=False))
    network.append(nn.BatchNorm2d(channels := width))
    for unit in range(1, _UNITS + 1):
        bottleneck = round(width + unit * growth / _UNITS)
        network.append(_Unit(channels, bottleneck, halves=unit in (4, 7)))
        channels = 4 * bottleneck
    network.extend(
        [nn.BatchNorm2d(channels), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes)]
    )
    start_he_normal(network)
    return network


class _Unit(nn.Module):
    def __init__(self, inputs: int, bottleneck: int, halves: bool) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(
                nn.BatchNorm2d(inputs),
                nn.Conv2d(inputs, bottleneck, 1, bias=False),
                nn.BatchNorm2d(bottleneck),
                nn.ReLU(),
            ),
            nn.Conv2d(bottleneck, bottleneck, 8 if halves else 7, 2 if halves else 1, 3, bias=False),
            *(nn.BatchNorm2d(bottleneck), nn.ReLU(), nn.Conv2d(bottleneck, 4 * bottleneck, 1, bias=False)),
            nn.BatchNorm2d(4 * bottleneck),
        )
        self.shortcut = nn.AvgPool2d(2) if halves else nn.Identity()
        self._new_channels = 4 * bottleneck - inputs

    def forward(self, inputs: Tensor) -> Tensor:
        return self.layers(inputs) + nn.functional.pad(self.shortcut(inputs), [0, 0, 0, 0, 0, self._new_channels])
