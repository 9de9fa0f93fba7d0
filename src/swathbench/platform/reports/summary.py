"""Means and deviations over seeds, and which rows cannot be told from the best."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from swathbench.platform.layout import Mark
from swathbench.platform.results.records import StoredRun, Tag
from swathbench.platform.results.study_results import RowResults
from swathbench.platform.study.searching import higher_is_better

SIGNIFICANCE = 0.05
TIMED_ALONE = ("cost/latency_ms", "cost/samples_per_s", "cost/measured_uj", "cost/test_memory_mib")
_TIMED_IN_THE_RUN = ("cost/train_s", "cost/test_s", "cost/setup_s", "cost/image_ms", "cost/memory_mib")


@dataclass(frozen=True)
class Spread:
    """A mean, and the sample standard deviation if there are two values or more."""

    mean: float
    deviation: float | None


def spread(row: RowResults, metric: str) -> Spread | None:
    """Summarises a metric over a row's finished runs. Times from different hardware are never averaged."""
    runs = [run for run in row.finished if metric in run.metrics]
    if not runs or (metric in _TIMED_IN_THE_RUN and len({_ran_on(run, metric) for run in runs}) > 1):
        return None
    if metric in TIMED_ALONE:  # one measurement, which all of a configuration's runs carry
        return Spread(runs[0].metrics[metric], None)
    return _spread_of([run.metrics[metric] for run in runs])


def hardware(row: RowResults) -> list[str]:
    """What a row's runs ran on, each with its precision."""
    return list(dict.fromkeys(_ran_on(run) for run in row.finished if "hardware" in run.tags))


def was_shared(row: RowResults, metric: str) -> bool:
    """Whether a time was taken while other trials could use the device."""
    return (
        metric.endswith(("_s", "image_ms"))
        and metric not in TIMED_ALONE
        and any(", shared" in _ran_on(run, metric) for run in row.finished)
    )


def marks(rows: Sequence[RowResults | None], metric: str) -> list[Mark | None]:
    """Marks the best mean, and the rows that a paired t-test with Holm's correction cannot tell from it."""
    sign = 1 if higher_is_better(metric) else -1
    values = {at: found for at, row in enumerate(rows) if row and (found := _by_seed(row, metric))}
    result: list[Mark | None] = [None] * len(rows)
    if len(values) < 2:
        return result
    means = {at: sign * math.fsum(found.values()) / len(found) for at, found in values.items()}
    best = max(means, key=means.__getitem__)
    chances = {at: paired_chance(values[best], found) for at, found in values.items() if at != best}
    tested = sorted((chance, at) for at, chance in chances.items() if chance is not None)
    tied = False
    for rank, (chance, at) in enumerate(tested):
        tied = tied or chance * (len(tested) - rank) >= SIGNIFICANCE
        result[at] = "tied" if tied else None
    return ["best" if means.get(at) == means[best] else mark for at, mark in enumerate(result)]


def paired_chance(first: dict[tuple[int, int], float], second: dict[tuple[int, int], float]) -> float | None:
    """The two-sided p-value over the seeds that both have; None for fewer than two."""
    if len(shared := first.keys() & second.keys()) < 2:
        return None
    from scipy.special import stdtr

    difference = _spread_of([first[seed] - second[seed] for seed in shared])
    if not difference.deviation:
        return float(not difference.mean)
    return float(2 * stdtr(len(shared) - 1, -abs(difference.mean) / difference.deviation * len(shared) ** 0.5))


def _spread_of(values: Sequence[float]) -> Spread:
    mean, count = math.fsum(values) / len(values), len(values)
    return Spread(mean, math.sqrt(math.fsum((it - mean) ** 2 for it in values) / (count - 1)) if count > 1 else None)


def _by_seed(row: RowResults, metric: str) -> dict[tuple[int, int], float]:
    seeds = (seed for seed in row.having("finished") if seed.stored and metric in seed.stored.metrics)
    return {(it.expected.seed, it.expected.split_seed): it.stored.metrics[metric] for it in seeds if it.stored}


def _ran_on(run: StoredRun, metric: str = "") -> str:
    if metric in ("cost/train_s", "cost/memory_mib") and Tag.TRAINED_ON in run.tags:
        return run.tags[Tag.TRAINED_ON]
    return ", ".join(filter(None, (run.tags.get("hardware"), run.params.get("precision"))))
