"""Layers for spiking networks that run layer by layer, with time folded into the batch."""

from swathbench.models.spiking.dynamics import Neuron
from swathbench.models.spiking.layers import LIF, StepNorm, mean_over_time
from swathbench.models.spiking.stages import SideBySide, Stage
from swathbench.models.spiking.surrogates import SURROGATES, Gate, SurrogateName

__all__ = ["LIF", "SURROGATES", "Gate", "Neuron", "SideBySide", "Stage", "StepNorm", "SurrogateName", "mean_over_time"]
