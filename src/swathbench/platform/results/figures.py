"""Reads a run's metrics so that each name stands for one rule, whichever release measured them."""

from swathbench.platform.cost.energy import repriced
from swathbench.platform.results.records import StoredRun

MEMORY_FORMAT_1 = "cost/memory_format_1_mib"
"""Training memory as format 1 measured it, with a second copy of the weights."""


def is_outdated(run: StoredRun) -> bool:
    """Whether a classifier's run has the counts and leakage of format 1, which its stored model could replace."""
    return "test/pixels" in run.metrics and "train/pixels" not in run.metrics


def current_metrics(run: StoredRun) -> dict[str, float]:
    """Renames what was measured under an earlier rule, and leaves out what was assumed rather than measured."""
    metrics = repriced(run.metrics)
    if run.is_format_1 and "cost/memory_mib" in metrics:
        metrics[MEMORY_FORMAT_1] = metrics.pop("cost/memory_mib")
    if "timing/samples" in metrics:  # format 1 timed one batch
        metrics.setdefault("timing/batch", metrics["timing/samples"])
    if is_outdated(run) and "split.test_scene" in run.params:
        metrics.pop("split/overlap", None)
        metrics.pop("split/same_field", None)
    return metrics
