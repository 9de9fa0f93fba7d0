"""The leaky integrate-and-fire neuron: its constants, and the plain PyTorch form that defines its behaviour."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from swathbench.models.spiking.surrogates import SURROGATES, Gate, Surrogate

Readout = Literal["spikes", "pooled", "rate"]
"""What a stage returns: its spikes, their 2×2 average pool, or their mean over time."""


@dataclass(frozen=True)
class Neuron:
    """From v = 0, each step takes v to decay·v + gain·input; the neuron spikes when v passes the threshold.

    Attributes:
        decay: The share of the potential that survives a step.
        gain: The share of the input that enters it.
        threshold: The potential to pass.
        fire_at_threshold: Whether reaching the threshold is enough.
        reset: A spike subtracts the threshold, or returns the potential to rest.
        reset_gradient: Whether a subtraction carries a gradient. A neuron without a leak needs it over many steps.
        surrogate: Stands in for the spike's derivative.
    """

    decay: float = 0.7
    gain: float = 0.3
    threshold: float = 1.0
    fire_at_threshold: bool = False
    reset: Literal["subtract", "rest"] = "subtract"
    surrogate: Surrogate = SURROGATES["aad"]
    reset_gradient: bool = False

    def __post_init__(self) -> None:
        if self.reset_gradient and self.reset == "rest":
            raise ValueError("only a reset that subtracts can carry a gradient")


def plain_spikes(currents: Tensor, neuron: Neuron) -> Tensor:
    """Turns currents [T, ...] into spikes [T, ...] one step at a time. The fused kernels are tested against this."""
    state_type = torch.promote_types(currents.dtype, torch.float32)
    potential = torch.zeros_like(currents[0], dtype=state_type)
    spikes = []
    for current in currents:
        potential = neuron.decay * potential + neuron.gain * current.to(state_type)
        excess = potential.detach() - neuron.threshold
        fired = (excess >= 0 if neuron.fire_at_threshold else excess > 0).to(state_type)
        # The second term is zero, and its derivative is the surrogate.
        spikes.append(fired + (potential - potential.detach()) * neuron.surrogate(excess))
        fired = spikes[-1] if neuron.reset_gradient else fired
        potential = potential * (1 - fired) if neuron.reset == "rest" else potential - neuron.threshold * fired
    return torch.stack(spikes).to(currents.dtype)


class Constants(NamedTuple):
    """A neuron as the kernels take it. They fire when v > `fire_above`, and open the gate when low < |u| <= high."""

    decay: float
    gain: float
    threshold: float
    fire_above: float
    gate_low: float
    gate_high: float
    gate_height: float
    reset_slope: float
    """How much of a spike's derivative the reset takes from the potential's."""


@lru_cache(maxsize=256)
def constants(neuron: Neuron, state_type: type[np.floating]) -> Constants:
    """Moves a bound by one floating-point step where that turns its comparison into the one the kernels make."""

    def just_below(bound: float) -> float:
        return float(np.nextafter(state_type(bound), state_type(-np.inf)))

    gate = neuron.surrogate if isinstance(neuron.surrogate, Gate) else Gate(0.0, 1.0)
    fire_above = just_below(neuron.threshold) if neuron.fire_at_threshold else neuron.threshold
    high = gate.high if gate.closed else just_below(gate.high)
    reset_slope = neuron.threshold * neuron.reset_gradient
    return Constants(neuron.decay, neuron.gain, neuron.threshold, fire_above, gate.low, high, gate.height, reset_slope)
