"""Means and deviations over seeds."""

import statistics
from dataclasses import dataclass

from swathbench.platform.results.study_results import RowResults


@dataclass(frozen=True)
class Spread:
    """A mean, and the sample standard deviation if there are two values or more."""

    mean: float
    deviation: float | None


def spread(row: RowResults, metric: str) -> Spread | None:
    """Summarises a metric over a row's finished runs. Times from different hardware are never averaged."""
    values = [run.metrics[metric] for run in row.finished if metric in run.metrics]
    if not values or (metric.endswith(("_s", "_ms")) and len(hardware(row)) > 1):
        return None
    return Spread(statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None)


def hardware(row: RowResults) -> list[str]:
    """What a row's runs ran on, each with its precision."""
    described = (", ".join(filter(None, (run.tags["hardware"], run.params.get("precision")))) for run in row.finished)
    return list(dict.fromkeys(described))
