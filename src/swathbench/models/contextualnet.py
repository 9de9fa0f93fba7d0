"""ContextualNet: two kernel sizes over all bands, then 1×1 residual layers.

Lee and Kwon, IEEE TIP 2017, as ported in suvojit-0x55aa/A2S2K-ResNet, which is the form in the FRM-SNN tables. The port
has two first branches, like the 2016 conference version; the journal's network has three. Patches [B, bands, P, P] in,
logits out. Departure: the last kernel is as large as the patch, where the port's is fixed at 9.
"""

import torch
from torch import Tensor, nn

from swathbench.models._shared import CNN_SPACE, ROY_RECIPE, Residual
from swathbench.platform.plugins import model


@model("contextualnet", version=1, recipe=ROY_RECIPE, space=CNN_SPACE)
class ContextualNet(nn.Module):
    """Contextual deep CNN (Lee and Kwon 2017)."""

    def __init__(self, bands: int, classes: int, patch: int) -> None:
        super().__init__()
        self.wide, self.narrow = nn.Conv2d(bands, 128, 3, padding=1), nn.Conv2d(bands, 128, 1)
        for branch in (self.wide, self.narrow):
            nn.init.kaiming_uniform_(branch.weight)
            nn.init.zeros_(branch.get_parameter("bias"))
        self.layers = nn.Sequential(
            _ResponseNorm(256), nn.ReLU(), nn.Conv2d(256, 128, 1), _ResponseNorm(128), nn.ReLU()
        )
        for _ in range(2):
            self.layers.extend([Residual(nn.Conv2d(128, 128, 1), nn.ReLU(), nn.Conv2d(128, 128, 1)), nn.ReLU()])
        for _ in range(2):
            self.layers.extend([nn.Conv2d(128, 128, 1), nn.ReLU(), nn.Dropout(0.5)])
        self.layers.extend([nn.Flatten(), nn.Linear(128 * patch * patch, classes)])

    def forward(self, patches: Tensor) -> Tensor:
        """Classifies patches."""
        return self.layers(torch.cat([self.wide(patches), self.narrow(patches)], dim=1))


class _ResponseNorm(nn.Module):
    """`nn.LocalResponseNorm` with a window as wide as the layer, as one matrix product instead of a long pool."""

    window: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        inside = torch.ones(channels, channels).triu(-(channels // 2)).tril((channels - 1) // 2)
        self.register_buffer("window", inside[..., None, None] / channels, persistent=False)

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs * (1 + 1e-4 * nn.functional.conv2d(inputs.square(), self.window).float()) ** -0.75
