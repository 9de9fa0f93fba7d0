from torch import nn

import swathbench
from swathbench import LIF, SURROGATES, Neuron, Stage


@swathbench.model(
    "my-name",
    recipe={"patch": 9, "epochs": 18, "lr": 0.01},  # defaults for the platform's options
    space={"lr": {"loguniform": [1e-3, 1e-1]}, "steps": {"choice": [2, 4, 8]}},  # what `search: true` tries
)
class MyName(nn.Sequential):
    """A small spiking network: patches [batch, bands, patch, patch] in, logits [batch, classes] out."""

    # The platform fills in `bands` and `classes`. Every other typed argument is an option for studies.
    def __init__(self, bands: int, classes: int, width: int = 32, steps: int = 4):
        neuron = Neuron(decay=0.5, gain=1.0, surrogate=SURROGATES["h1"])
        # A Stage is synapses, a normalisation and neurons, fused. Time is folded into the batch between stages:
        # `constant` feeds the patch at every step, and the `rate` readout averages the steps away again.
        first = Stage(nn.Conv2d(bands, width, 3, padding=1, bias=False), LIF(steps, neuron, constant=True))
        synapses = nn.Conv2d(width, width, 3, padding=1, bias=False)
        second = Stage(synapses, LIF(steps, neuron), norm=nn.BatchNorm2d(width), readout="rate")
        super().__init__(first, second, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes))
