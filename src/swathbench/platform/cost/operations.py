"""A network's operation counts, as metrics and as a file."""

import json
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, field, fields

from swathbench.platform.cost.energy import SPIKE_EVENTS, estimates

FORMAT = 2

_NO_ARITHMETIC = (
    "empty", "zero", "ones", "new_", "full", "fill", "clone", "copy", "to_copy", "cat", "stack", "index", "flip",
    "rot90", "repeat", "roll", "arange", "constant_pad", "reflection_pad", "replication_pad", "unsafe_", "local_scalar",
    "transpose", "squeeze", "gather", "pixel_", "upsample_nearest", "scalar_tensor", "lift_",
    # These only choose between values.
    "relu", "threshold", "clamp", "hardtanh", "max", "amax", "adaptive_max", "where", "masked_fill",
)  # fmt: skip


def is_arithmetic(operator: str) -> bool:
    """Whether a PyTorch operator adds or multiplies, rather than moving or choosing values."""
    return not operator.lstrip("_").startswith(_NO_ARITHMETIC)


@dataclass
class Layer:
    """One module's counts, for one sample once they are averaged. See `Synapses` for the first two.

    Attributes:
        acs: Events of the calls whose input is all −1, 0 or 1.
        macs: The other events.
        spike_fed_macs: Those of `macs` whose input was made of spikes alone, such as their sum or pool.
        graded_dense_macs: `dense_macs` of the calls that gave `macs`.
        paper_acs: All events, with those of a layer that runs once for all time steps repeated for each.
        neuron_updates: Spiking neurons times time steps.
        spikes: How many of those fired.
        memory_pj: Reading weights, and reading and writing potentials.
        spike_events: The events whose input is a number of spikes, by that number.
    """

    dense_macs: float = 0
    connections: float = 0
    acs: float = 0
    macs: float = 0
    spike_fed_macs: float = 0
    graded_dense_macs: float = 0
    paper_acs: float = 0
    neuron_updates: float = 0
    spikes: float = 0
    memory_pj: float = 0
    spike_events: dict[int, float] = field(default_factory=dict)

    @property
    def totals(self) -> dict[str, float]:
        """The counts that are single numbers."""
        return {count.name: getattr(self, count.name) for count in fields(self) if count.name != "spike_events"}

    def per_sample(self, samples: int) -> "Layer":
        """Divides every count."""
        spike_events = {spikes: events / samples for spikes, events in sorted(self.spike_events.items())}
        return Layer(**{name: count / samples for name, count in self.totals.items()}, spike_events=spike_events)


@dataclass(frozen=True)
class Operations:
    """A network's counts by layer, and how many values each operator that is not counted gave, for one sample."""

    layers: dict[str, Layer]
    uncounted: dict[str, float]
    samples: int

    @property
    def metrics(self) -> dict[str, float]:
        """The totals, and the energy that follows from them."""
        totals = defaultdict(float, {f"ops/{name}": 0.0 for name in Layer().totals})
        for layer in self.layers.values():
            for name, count in layer.totals.items():
                totals[f"ops/{name}"] += count
            for spikes, events in layer.spike_events.items():
                totals[f"{SPIKE_EVENTS}{spikes}"] += events
        totals["cost/macs"], fired = totals.pop("ops/dense_macs"), totals.pop("ops/spikes")
        if totals["ops/neuron_updates"]:
            totals["ops/firing_rate"] = fired / totals["ops/neuron_updates"]
        totals["ops/uncounted"] = Counter(self.uncounted).total()
        return dict(totals) | estimates(totals)

    @property
    def files(self) -> dict[str, bytes]:
        """The counts as an artifact."""
        return {"operations.json": json.dumps({"format": FORMAT, **asdict(self)}, indent=1).encode()}
