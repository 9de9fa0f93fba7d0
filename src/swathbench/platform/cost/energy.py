"""Energy estimates for an event-driven chip, derived from operation counts under named cost models."""

from collections.abc import Mapping
from typing import NamedTuple


class Prices(NamedTuple):
    """Picojoules for an accumulation and for a multiply-accumulate at 45 nm (Horowitz, ISSCC 2014)."""

    ac: float
    mac: float


PRICES = {"fp32": Prices(0.9, 4.6), "fp16": Prices(0.4, 1.5), "int32": Prices(0.1, 3.2), "int8": Prices(0.03, 0.23)}
METRICS = {
    "events": "cost/energy_uj",
    "paper": "cost/energy_paper_uj",
    "dense": "cost/energy_dense_uj",
    "memory": "cost/energy_memory_uj",
}


def estimates(counts: Mapping[str, float], prices: str = "fp32") -> dict[str, float]:
    """Gives microjoules a sample under each cost model, from a run's `ops/` metrics; nothing if it has none."""
    if "ops/acs" not in counts:
        return {}
    (ac, mac), spike_fed = PRICES[prices], counts["ops/spike_fed_macs"]
    events = ac * counts["ops/acs"] + mac * (counts["ops/macs"] + counts["ops/neuron_updates"])
    picojoules = {
        "events": events,
        "paper": ac * (counts["ops/acs"] + spike_fed) + mac * (counts["ops/macs"] - spike_fed),
        "dense": ac * counts["ops/acs"] + mac * counts["ops/graded_dense_macs"],
        "memory": events + counts["ops/memory_pj"],
    }
    return {METRICS[model]: energy / 1e6 for model, energy in picojoules.items()}
