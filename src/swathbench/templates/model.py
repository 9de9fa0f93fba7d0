from torch import nn

import swathbench


@swathbench.model(
    "my-name",
    recipe={"patch": 9, "epochs": 18},  # defaults for the platform's options; `swathbench show` lists them
    space={"lr": {"loguniform": [1e-4, 1e-1]}, "width": {"choice": [16, 32, 64]}},  # what `search: true` tries
)
class MyName(nn.Sequential):
    """A small CNN: patches [batch, bands, patch, patch] in, logits [batch, classes] out."""

    # The platform fills in `bands` and `classes`. Every other typed argument is an option for studies.
    def __init__(self, bands: int, classes: int, width: int = 32):
        first = [nn.Conv2d(bands, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()]
        second = [nn.Conv2d(width, width, 3, padding=1), nn.ReLU()]
        super().__init__(*first, *second, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes))
