"""A small saliency model."""

from torch import nn

import swathbench


@swathbench.model("spot", task="saliency", recipe={"size": 32, "epochs": 3, "batch_size": 6, "lr": 0.03})
class Spot(nn.Module):
    """One convolution each way."""

    def __init__(self, width: int = 6, norm: bool = True, broken: bool = False):
        super().__init__()
        self.encoder = nn.Sequential(nn.Conv2d(3, width, 3, 2, 1), nn.BatchNorm2d(width) if norm else nn.Identity())
        self.reconstructor, self.head, self.broken = nn.Conv2d(width, 3, 1), nn.Conv2d(width, 1, 1), broken

    def forward(self, images):
        if self.broken and self.training:
            raise RuntimeError("this model is broken")
        return self.head(self.encoder(images).relu())
