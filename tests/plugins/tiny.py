"""Small models, some of which misbehave on request."""

import os
import time
from pathlib import Path

import torch
from torch import nn

import swathbench


@swathbench.model(
    "tiny",
    recipe={"patch": 3, "components": 4, "epochs": 3, "batch_size": 16, "lr": 0.02},
    space={"lr": {"loguniform": [1e-4, 0.1]}, "width": {"choice": [4, 8, 16]}, "patch": {"choice": [3, 5, 7]}},
)
class Tiny(nn.Module):
    """Two linear layers.

    Args:
        width: Hidden units.
        dropout: After the hidden layer.
        fault: What goes wrong: `always`, `unless-fixed`, `wide` (out of memory above 8 units) or `crash`.
        diary: With `.txt`, a file that gets the process id at each validation. The option does not name the file
            itself, whose content would then be part of the run's identity.
        pause: Seconds to sleep at each validation.
    """

    def __init__(
        self,
        bands: int,
        classes: int,
        patch: int,
        width: int = 8,
        dropout: float = 0.0,
        fault: str = "",
        diary: str = "",
        pause: float = 0.0,
    ):
        super().__init__()
        if fault == "always" or (fault == "unless-fixed" and not os.environ.get("FIXED")):
            raise RuntimeError("this model is broken")
        if fault == "wide" and width > 8:
            torch.empty(1 << 50)
        if fault == "crash":
            os._exit(3)
        self.diary, self.pause = diary, pause
        hidden = nn.Linear(bands * patch * patch, width)
        self.layers = nn.Sequential(hidden, nn.Tanh(), nn.Dropout(dropout), nn.Linear(width, classes))

    def train(self, mode=True):
        if self.training and not mode and self.layers[0].weight.grad is not None:
            if self.diary:
                with Path(f"{self.diary}.txt").open("a") as diary:
                    diary.write(f"{os.getpid()} {os.environ.get('NODE_NAME', '-')}\n")
            time.sleep(self.pause)
        return super().train(mode)

    def forward(self, patches):
        return self.layers(patches.view(len(patches), -1))
