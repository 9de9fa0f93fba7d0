from torch import nn

import swathbench


def block(inputs, outputs, stride=1):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.BatchNorm2d(outputs), nn.ReLU())


@swathbench.model(
    "my-name",
    task="saliency",
    recipe={"size": 96, "epochs": 10},  # defaults for the platform's options; `swathbench show` lists them
    space={"lr": {"loguniform": [1e-4, 1e-2]}, "width": {"choice": [16, 32]}},  # what `search: true` tries
)
class MyName(nn.Module):
    """A small detector: images [batch, 3, size, size] in, logits [batch, 1, any height, any width] out."""

    def __init__(self, width: int = 16):  # typed arguments are options for studies
        super().__init__()
        # Adapters look for a module called `encoder`; `ttt` also needs a `reconstructor` of its output.
        self.encoder = nn.Sequential(block(3, width, 2), block(width, 2 * width, 2), block(2 * width, 2 * width))
        self.decoder = nn.Sequential(block(2 * width, width), nn.Conv2d(width, 1, 1))

    def forward(self, images):
        return self.decoder(self.encoder(images))
