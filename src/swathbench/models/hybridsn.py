"""HybridSN: three 3-D convolutions, one 2-D convolution and three linear layers.

Roy, Krishna, Dubey and Chaudhuri, IEEE GRSL 2020, after the authors' code (gokriznastic/HybridSN). Patches
[B, bands, P, P] in, logits out. Departures:
- The best epoch is chosen on validation pixels, not by training accuracy.
- The rate is constant. The code's decay would lower it by under 0.1% on these training sets.
- The default is 30 components on every scene; the paper takes 15 on all but Indian Pines.
- Fewer than 13 bands, or a patch under 9, are padded with zeros.
"""

from torch import nn

from swathbench.models._shared import CNN_SPACE, AtLeast, start_xavier_uniform
from swathbench.platform.plugins import model


@model(
    "hybridsn",
    version=1,
    recipe={
        **{"patch": 25, "components": 30, "batch_size": 256, "epochs": 100},
        **{"optimizer": "adam", "lr": 1e-3, "weight_decay": 0, "schedule": "constant"},
    },
    space={**CNN_SPACE, "patch": {"choice": [11, 13, 17, 21, 25]}},
)
def hybridsn(bands: int, classes: int, patch: int) -> nn.Module:
    """Hybrid 3-D and 2-D CNN (Roy et al. 2020)."""
    pad = AtLeast(bands, patch, least_bands=13, least_side=9)
    network = nn.Sequential(pad, nn.Unflatten(1, (1, pad.bands)))
    for inputs, outputs, depth in ((1, 8, 7), (8, 16, 5), (16, 32, 3)):
        network.extend([nn.Conv3d(inputs, outputs, (depth, 3, 3)), nn.ReLU()])
    network.extend([nn.Flatten(1, 2), nn.Conv2d(32 * (pad.bands - 12), 64, 3), nn.ReLU(), nn.Flatten()])
    for inputs, outputs in ((64 * (pad.side - 8) ** 2, 256), (256, 128)):
        network.extend([nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(0.4)])
    network.append(nn.Linear(128, classes))
    start_xavier_uniform(network)
    return network
