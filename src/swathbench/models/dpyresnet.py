"""The "DPyResNet" of the FRM-SNN tables: ResNet-34 with a head after each of its last three stages.

It comes from suvojit-0x55aa/A2S2K-ResNet, and is not the pyramidal network of Paoletti et al. that those tables cite;
that one is `presnet`. Patches [B, bands, P, P] in, logits out.
"""

from torch import Tensor, nn

from swathbench.models._shared import CNN_SPACE, ROY_RECIPE
from swathbench.models.resnet34 import trunk
from swathbench.platform.plugins import model


@model("dpyresnet", version=1, recipe=ROY_RECIPE, space=CNN_SPACE)
class DPyResNet(nn.Module):
    """ResNet-34 with three heads, as in the FRM-SNN tables. Paoletti's network is presnet."""

    def __init__(self, bands: int, classes: int) -> None:
        super().__init__()
        stem, first, *others = trunk(bands)
        self.start, self.stages = nn.Sequential(stem, first), nn.ModuleList(others)
        self.heads = nn.ModuleList(
            nn.Sequential(nn.Linear(channels, 512, bias=False), nn.BatchNorm1d(512), nn.ReLU(), nn.Linear(512, classes))
            for channels in (128, 256, 512)
        )

    def forward(self, patches: Tensor) -> Tensor:
        """Adds the three heads' logits."""
        features, logits = self.start(patches), []
        for stage, head in zip(self.stages, self.heads, strict=True):
            features = stage(features)
            logits.append(head(features.amax((2, 3))))
        return logits[0] + logits[1] + logits[2]
