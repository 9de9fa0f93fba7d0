from torch import nn

import swathbench


@swathbench.model("spectral-mlp", recipe={"patch": 1, "epochs": 20}, space={"width": {"choice": [32, 128]}})
class SpectralMlp(nn.Sequential):
    """One hidden layer on each pixel's spectrum."""

    def __init__(self, bands: int, classes: int, patch: int, width: int = 128):
        super().__init__(nn.Flatten(), nn.Linear(bands * patch**2, width), nn.ReLU(), nn.Linear(width, classes))
