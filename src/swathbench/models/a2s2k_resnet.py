"""A2S2K-ResNet: SSRN's skeleton with two first kernels and channel gates.

Roy, Manna, Song and Bruzzone, IEEE TGRS 2021, after the authors' code (suvojit-0x55aa/A2S2K-ResNet). Departures:
- The paper selects between its two first kernels adaptively. The code scores both with one layer, so their weights are
  always a half. This takes their mean, and leaves out the parameters that cannot affect the output.
- Outside patches of 7 to 11 the pool is global, and fewer than 7 bands are padded with zeros.
"""

from torch import Tensor, nn

from swathbench.models._shared import CNN_SPACE, ROY_RECIPE, Residual
from swathbench.models._spectral_spatial import SPATIAL, SPECTRAL, WIDTH, SpectralSpatial, entry, same_size
from swathbench.platform.plugins import model


@model("a2s2k-resnet", version=1, recipe=ROY_RECIPE, space=CNN_SPACE)
def a2s2k_resnet(bands: int, classes: int, patch: int) -> nn.Module:
    """Attention-based adaptive spectral-spatial kernel ResNet (Roy et al. 2021)."""
    start = Residual(*_pair(SPECTRAL), nn.BatchNorm3d(WIDTH), _Gate())
    spatial = [_middle(SPATIAL), _middle(SPATIAL), nn.BatchNorm3d(WIDTH), nn.ReLU()]
    return SpectralSpatial(
        bands, classes, patch, [_Mean([entry(1), entry(3)]), start, _middle(SPECTRAL)], spatial, dropout=0
    )


def _pair(kernel: tuple[int, int, int]) -> list[nn.Module]:
    return [same_size(kernel), nn.ReLU(), nn.BatchNorm3d(WIDTH), nn.ReLU(), same_size(kernel)]


def _middle(kernel: tuple[int, int, int]) -> nn.Module:
    return Residual(nn.BatchNorm3d(WIDTH), nn.ReLU(), *_pair(kernel), _Gate())


class _Mean(nn.ModuleList):
    def forward(self, volume: Tensor) -> Tensor:
        return (self[0](volume) + self[1](volume)) / 2


class _Gate(nn.Module):
    """Scales each channel by its own and its two neighbours' means."""

    def __init__(self) -> None:
        super().__init__()
        self.taps = nn.Conv1d(1, 1, 3, padding=1, bias=False)
        nn.init.uniform_(self.taps.weight, -1 / 3, 1 / 3)  # the code keeps them in a 3×3 kernel

    def forward(self, volume: Tensor) -> Tensor:
        return volume * self.taps(volume.mean((2, 3, 4))[:, None]).sigmoid().view(len(volume), -1, 1, 1, 1)
