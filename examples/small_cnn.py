from torch import nn

import swathbench


@swathbench.model(
    "small-cnn",
    recipe={"patch": 9, "epochs": 18},
    space={"lr": {"loguniform": [1e-4, 1e-1]}, "width": {"choice": [16, 32, 64]}},
)
class SmallCnn(nn.Sequential):
    """Two convolutions and an average."""

    def __init__(self, bands: int, classes: int, width: int = 32):
        layers = [nn.Conv2d(bands, width, 3), nn.BatchNorm2d(width), nn.ReLU(), nn.Conv2d(width, width, 3), nn.ReLU()]
        super().__init__(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes))
