"""The metrics that tables show, with their headings and digits."""

import re
from collections.abc import Collection
from typing import NamedTuple

from swathbench.platform.cost.energy import FORMAT_1_METRICS, METRICS
from swathbench.platform.errors import unknown
from swathbench.platform.results.figures import MEMORY_FORMAT_1


class Measure(NamedTuple):
    """A metric. Without `decimals` it gets three significant digits."""

    heading: str
    metric: str
    decimals: int | None = None
    unit: float = 1

    @property
    def is_score(self) -> bool:
        """Whether rows are ranked and tested by it."""
        return self.metric.startswith(("test/", "val/")) and not self.metric.endswith("/pixels")

    @property
    def on_validation(self) -> "Measure":
        """A test score's counterpart."""
        return self._replace(heading=f"Val {self.heading}", metric=self.metric.replace("test/", "val/"))


SCORES = {
    "classification": [Measure("OA", "test/oa", 2), Measure("AA", "test/aa", 2), Measure("Kappa", "test/kappa", 2)],
    "saliency": [
        Measure("S", "test/s", 4),
        Measure("Max F", "test/f_max", 4),
        Measure("Mean F", "test/f_mean", 4),
        Measure("Adp F", "test/f_adaptive", 4),
        Measure("Max E", "test/e_max", 4),
        Measure("Mean E", "test/e_mean", 4),
        Measure("Adp E", "test/e_adaptive", 4),
        Measure("MAE", "test/mae", 4),
        Measure("Wtd F", "test/f_weighted", 4),
    ],
}
IN_PATCHES = Measure("In patches", "split/in_patches", 1)
ENERGY = Measure("Est. µJ", METRICS["events"])
LAYER_ENERGY = Measure("Est. µJ neurobench", METRICS["neurobench"])
LATENCY = Measure("Latency ms", "cost/latency_ms")
IMAGE_TIME = Measure("ms/image", "cost/image_ms")
TIMES = [Measure("Train s", "cost/train_s", 2), Measure("Test s", "cost/test_s", 2)]
COSTS = [
    Measure("Params", "cost/parameters", 0),
    Measure("M MACs", "cost/macs", unit=1e6),
    Measure("Firing %", "ops/firing_rate", unit=0.01),
    ENERGY._replace(heading="Est. µJ events"),
    LAYER_ENERGY._replace(heading="neurobench"),
    Measure("paper", METRICS["paper"]),
    Measure("paper 0.1", FORMAT_1_METRICS["paper"]),
    Measure("dense", METRICS["dense"]),
    Measure("memory", METRICS["memory"]),
    Measure("memory 0.1", FORMAT_1_METRICS["memory"]),
    Measure("Measured µJ", "cost/measured_uj"),
    LATENCY,
    Measure("Samples/s", "cost/samples_per_s"),
    Measure("at batch", "timing/batch", 0),
    Measure("Train MiB", "cost/memory_mib"),
    Measure("Train MiB 0.1", MEMORY_FORMAT_1),
    Measure("Test MiB", "cost/test_memory_mib"),
]
_OF_A_TASK = {"classification": [IN_PATCHES], "saliency": [IMAGE_TIME]}
_WITHOUT_A_HEADING = {
    "classification": ("split/overlap", "split/same_field", "train/pixels", "val/pixels", "test/pixels"),
    "saliency": ("adapt/foreground",),
}


def measure_named(task: str, name: str | None, recorded: Collection[str] = ()) -> Measure:
    """Finds a metric by its name, or a test score by its short one. By default it is the task's main score.

    `recorded` are the further metrics that some runs have.
    """
    scores = SCORES[task]
    listed = [*scores, *(score.on_validation for score in scores), *COSTS, *TIMES, *_OF_A_TASK[task]]
    others = (*_WITHOUT_A_HEADING[task], "cost/setup_s", "train/epochs", "train/best_epoch", *recorded)
    known = {metric: Measure(metric, metric) for metric in others} | {measure.metric: measure for measure in listed}
    name = (name or scores[0].metric).strip()
    if task == "classification" and re.fullmatch(r"(test|val)/class/\d+", name):
        return Measure(name, name, 2)
    for spelling in (name, name.casefold(), f"test/{name.casefold()}"):
        if spelling in known:
            return known[spelling]
    raise unknown("metric", name, known)
