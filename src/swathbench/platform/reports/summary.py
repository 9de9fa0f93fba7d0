"""Means and deviations over seeds, and what a reader must know to trust them."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from swathbench.platform.cost.operations import is_arithmetic
from swathbench.platform.results.figures import MEMORY_FORMAT_1
from swathbench.platform.results.records import StoredRun, Tag
from swathbench.platform.results.run_files import DamagedError
from swathbench.platform.results.study_results import RowResults

_INFERENCE_TIMES = ("cost/latency_ms", "cost/samples_per_s", "cost/measured_uj")
_TIMED_ALONE = (*_INFERENCE_TIMES, "timing/batch", "cost/test_memory_mib")
_RUN_TIMES = ("cost/train_s", "cost/test_s", "cost/setup_s", "cost/image_ms")
_OF_THE_TRAINING = ("cost/train_s", "cost/memory_mib", MEMORY_FORMAT_1)
_LIBRARIES = {"version.torch": "PyTorch", "version.numpy": "NumPy", "version.scikit-learn": "scikit-learn"}


@dataclass(frozen=True)
class Spread:
    """A mean, and the sample standard deviation if there are two values or more."""

    mean: float
    deviation: float | None


def spread(row: RowResults, metric: str) -> Spread | None:
    """Summarises a metric over a row's finished runs. Times from different hardware are never averaged."""
    runs = [run for run in row.finished if metric in run.metrics]
    depends_on_hardware = metric in _RUN_TIMES or metric in _OF_THE_TRAINING
    if not runs or (depends_on_hardware and len({_ran_on(run, metric) for run in runs}) > 1):
        return None
    if metric in _TIMED_ALONE:  # one measurement, which all of a configuration's runs carry
        return Spread(runs[0].metrics[metric], None)
    values = [run.metrics[metric] for run in runs]
    mean = math.fsum(values) / len(values)
    variance = math.fsum((value - mean) ** 2 for value in values) / max(len(values) - 1, 1)
    return Spread(mean, math.sqrt(variance) if len(values) > 1 else None)


def hardware(row: RowResults) -> list[str]:
    """What a row's runs ran on, each with its precision."""
    return list(dict.fromkeys(_ran_on(run) for run in row.finished if "hardware" in run.tags))


def sees_test_pixels(row: RowResults) -> bool:
    """Whether any test pixel lies in a row's training patches."""
    return any(run.metrics.get("split/in_patches") for run in row.finished)


def was_shared(row: RowResults, metric: str) -> bool:
    """Whether a time was taken while other trials could use the device."""
    return metric in _RUN_TIMES and any(", shared" in _ran_on(run, metric) for run in row.finished)


def is_unsteady(row: RowResults, metric: str) -> bool:
    """Whether a time was disturbed or, as in format 1, never checked."""
    if metric in _INFERENCE_TIMES:
        timed = [run for run in row.finished if metric in run.metrics]
        return bool(timed and timed[0].metrics.get("timing/unsteady", 1))
    if metric not in _RUN_TIMES or was_shared(row, metric):
        return False
    own = [run for run in row.finished if metric != "cost/train_s" or Tag.SOURCE not in run.tags]
    return any(Tag.DISTURBED in run.tags for run in own)


def is_lower_bound(row: RowResults, metric: str) -> bool:
    """Whether an estimate of energy leaves out some of the model's arithmetic."""
    runs = [run for run in row.finished if metric in run.metrics and metric.startswith("cost/energy_")]
    if any(run.metrics.get("ops/uncounted") for run in runs):
        return True
    earlier = [run for run in runs if "ops/uncounted" not in run.metrics]
    if earlier and "uncounted" not in row.loaded:  # format 1 has them in a file only
        try:
            content = row.store.files.read(earlier[0], "operations.json")["operations.json"]
            row.loaded["uncounted"] = any(map(is_arithmetic, json.loads(content)["uncounted"]))
        except (DamagedError, ValueError):
            row.loaded["uncounted"] = True
    return bool(earlier) and row.loaded["uncounted"]


def conditions(runs: Sequence[StoredRun]) -> dict[str, dict[str, list[StoredRun]]]:
    """Sorts runs by precision, protocol and libraries' major versions, for those of these in which they differ."""
    found: dict[str, dict[str, list[StoredRun]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        values = {"precision": run.params.get("precision"), "protocol": run.tags.get(Tag.PROTOCOL)}
        values |= {name: _major(run.tags[tag]) for tag, name in _LIBRARIES.items() if tag in run.tags}
        for what, value in values.items():
            if value is not None:
                found[what][value].append(run)
    return {what: by_value for what, by_value in found.items() if len(by_value) > 1}


def _major(version: str) -> str:
    first, _, rest = version.partition(".")
    return f"0.{rest.partition('.')[0]}" if first == "0" else first


def _ran_on(run: StoredRun, metric: str = "") -> str:
    if metric in _OF_THE_TRAINING and Tag.TRAINED_ON in run.tags:
        return run.tags[Tag.TRAINED_ON]
    return ", ".join(filter(None, (run.tags.get("hardware"), run.params.get("precision"))))
