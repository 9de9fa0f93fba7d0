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
    "neurobench": "cost/energy_neurobench_uj",
    "paper": "cost/energy_paper_uj",
    "dense": "cost/energy_dense_uj",
    "memory": "cost/energy_memory_uj",
}
FORMAT_1_METRICS = {"paper": "cost/energy_paper_format_1_uj", "memory": "cost/energy_memory_format_1_uj"}
"""For a spiking network's counts of format 1: `paper` with the first layer as MACs, and `memory` on `neurobench`."""

SPIKE_EVENTS = "ops/spike_events/"
"""With a number k, the events whose input is k spikes."""
MOST_SPIKES = 32
"""At every price, more spikes than this cost more than a MAC."""


def estimates(counts: Mapping[str, float], prices: str = "fp32") -> dict[str, float]:
    """Gives microjoules a sample under each cost model that a run's `ops/` metrics allow."""
    if "ops/acs" not in counts:
        return {}
    ac, mac = PRICES[prices]
    acs, macs, spike_fed = counts["ops/acs"], counts["ops/macs"], counts["ops/spike_fed_macs"]
    updates, accesses = counts["ops/neuron_updates"], counts["ops/memory_pj"]
    by_layer = ac * acs + mac * (macs + updates)
    first_layer_as_macs = ac * (acs + spike_fed) + mac * (macs - spike_fed)
    picojoules = {METRICS["neurobench"]: by_layer, METRICS["dense"]: ac * acs + mac * counts["ops/graded_dense_macs"]}
    if "ops/paper_acs" in counts:
        by_event = mac * (acs + macs + updates) - _saved_by_spikes(counts, ac, mac)
        paper = ac * counts["ops/paper_acs"] if updates else first_layer_as_macs
        picojoules |= {METRICS["events"]: by_event, METRICS["paper"]: paper, METRICS["memory"]: by_event + accesses}
    elif updates or spike_fed:
        picojoules |= {FORMAT_1_METRICS["paper"]: first_layer_as_macs, FORMAT_1_METRICS["memory"]: by_layer + accesses}
    else:  # without spikes, the counts of format 1 give every rule
        picojoules |= {METRICS["events"]: by_layer, METRICS["paper"]: by_layer, METRICS["memory"]: by_layer + accesses}
    return {metric: energy / 1e6 for metric, energy in picojoules.items()}


def repriced(metrics: Mapping[str, float], prices: str = "fp32") -> dict[str, float]:
    """Replaces a run's stored estimates with those of its counts, so that each name stands for one rule."""
    others = {name: value for name, value in metrics.items() if not name.startswith("cost/energy_")}
    return others | estimates(metrics, prices)


def _saved_by_spikes(counts: Mapping[str, float], ac: float, mac: float) -> float:
    """An input of k spikes costs k additions, where that is less than a multiplication."""
    return sum(
        events * max(0.0, mac - int(name.removeprefix(SPIKE_EVENTS)) * ac)
        for name, events in counts.items()
        if name.startswith(SPIKE_EVENTS)
    )
