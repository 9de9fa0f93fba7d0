"""The skeleton of SSRN and A2S2K-ResNet: 3-D convolutions along the spectrum, then across the patch.

Volumes are [B, channels, H, W, spectrum].
"""

from collections.abc import Sequence

from torch import Tensor, nn

from swathbench.models._shared import AtLeast

WIDTH = 24
SPECTRAL, SPATIAL = (1, 1, 7), (3, 3, 1)


def same_size(kernel: tuple[int, int, int]) -> nn.Module:
    """A convolution within a block."""
    return nn.Conv3d(WIDTH, WIDTH, kernel, padding="same")


def entry(side: int) -> nn.Module:
    """A first layer, which halves the spectrum."""
    return _activated(nn.Conv3d(1, WIDTH, (side, side, 7), (1, 1, 2), (side // 2, side // 2, 0)))


class SpectralSpatial(nn.Module):
    """Patches [B, bands, P, P] in, logits out."""

    def __init__(
        self,
        bands: int,
        classes: int,
        patch: int,
        spectral: Sequence[nn.Module],
        spatial: Sequence[nn.Module],
        dropout: float,
    ) -> None:
        super().__init__()
        self.pad = AtLeast(bands, patch, least_bands=7, least_side=3)
        depth = (self.pad.bands - 5) // 2
        self.spectral = nn.Sequential(*spectral, _activated(nn.Conv3d(WIDTH, 128, (1, 1, depth))))
        self.spatial = nn.Sequential(_activated(nn.Conv3d(1, WIDTH, (3, 3, 128))), *spatial)
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(WIDTH, classes))
        # The public code's 5×5 pool sees only the top left of a larger map, and fails outside these sizes.
        self._pooled = 5 if 7 <= patch <= 11 else None

    def forward(self, patches: Tensor) -> Tensor:
        """Classifies patches."""
        volume = self.spectral(self.pad(patches).permute(0, 2, 3, 1)[:, None])
        volume = self.spatial(volume.transpose(1, 4))  # the channels become the spectral axis
        return self.head(volume[:, :, : self._pooled, : self._pooled].mean((2, 3, 4)))


def _activated(convolution: nn.Conv3d) -> nn.Module:
    return nn.Sequential(convolution, nn.BatchNorm3d(convolution.out_channels, eps=1e-3), nn.ReLU())
