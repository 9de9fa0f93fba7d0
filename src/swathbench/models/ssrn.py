"""SSRN: a spectral-spatial residual network.

Zhong et al., IEEE TGRS 2018, as ported in suvojit-0x55aa/A2S2K-ResNet, which is the form in the FRM-SNN tables. The
authors' own Keras network has one block of each kind where this has two, and takes raw bands. Departures from the port:
- Outside patches of 7 to 11, where it does not run, the pool is global.
- Fewer than 7 bands are padded with zeros.
"""

from torch import nn

from swathbench.models._shared import CNN_SPACE, ROY_RECIPE, Residual
from swathbench.models._spectral_spatial import SPATIAL, SPECTRAL, WIDTH, SpectralSpatial, entry, same_size
from swathbench.platform.plugins import model


@model("ssrn", version=1, recipe=ROY_RECIPE, space=CNN_SPACE)
def ssrn(bands: int, classes: int, patch: int) -> nn.Module:
    """Spectral-spatial residual network (Zhong et al. 2018)."""
    spectral = [entry(1), _block(SPECTRAL), _block(SPECTRAL)]
    return SpectralSpatial(bands, classes, patch, spectral, [_block(SPATIAL), _block(SPATIAL)], dropout=0.5)


def _block(kernel: tuple[int, int, int]) -> nn.Module:
    layers = same_size(kernel), nn.ReLU(), nn.BatchNorm3d(WIDTH), nn.ReLU(), same_size(kernel), nn.BatchNorm3d(WIDTH)
    return nn.Sequential(Residual(*layers), nn.ReLU())
