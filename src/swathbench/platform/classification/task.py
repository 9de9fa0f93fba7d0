"""Classification as a `Task`. Planning a study needs this much of it, and no PyTorch."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from swathbench.platform.classification.fixed import FixedSplit
from swathbench.platform.classification.inputs import model_options
from swathbench.platform.classification.scene import Scene
from swathbench.platform.classification.splits import BlockSplit, RandomSplit, SplitRule
from swathbench.platform.errors import InputError, unknown
from swathbench.platform.jobs import Job, Result, Steps
from swathbench.platform.options import Options, options_of, resolve
from swathbench.platform.plugins import ModelPlugin
from swathbench.platform.study.entries import Entry
from swathbench.platform.study.schema import DEFAULT_SPLITS, Study
from swathbench.platform.tasks import NETWORK_COSTS, Condition, distinct_conditions

if TYPE_CHECKING:
    from swathbench.platform.training.device import Device

SCORE = "val/oa"
CONDITION = "split"
SUPPLIED = ("bands", "classes", "patch", "seed")

SPLITS: dict[str, type[SplitRule]] = {rule.name: rule for rule in (RandomSplit, BlockSplit, FixedSplit)}


def trial_metrics(plugin: ModelPlugin) -> list[str]:
    """See `Task`."""
    return [SCORE, "val/aa", "val/kappa", "cost/train_s", "cost/latency_ms", *(NETWORK_COSTS * plugin.network)]


def platform_options(plugin: ModelPlugin) -> Options:
    """See `Task`."""
    return model_options(plugin.network, plugin.inputs)


def split_options(name: str) -> Options:
    """The options of a kind of split."""
    return options_of(SPLITS[name], skip={"scene", "load"})


def conditions(study: Study, data: Any, load: Callable[[Any], Any]) -> list[tuple[str, Condition]]:
    """See `Task`."""
    if not isinstance(data, Scene):
        raise InputError(
            f"a classifier needs a scene with labels (a swathbench.Scene), but got a {type(data).__name__}."
        )
    if study.corruptions or study.adapters:
        raise InputError("adapters and corruptions are for saliency models. A classification study has splits.")
    labelled = [
        (entry.label or entry.name.casefold(), _rule(entry.name, given, data, load, study))
        for entry in study.splits or map(Entry, DEFAULT_SPLITS)
        for given in entry.grid()
    ]
    return distinct_conditions(labelled)


def run(job: Job, device: "Device") -> Steps[Result]:
    """See `Task`."""
    from swathbench.platform.classification.evaluation import classify

    return classify(job, device)


def time(job: Job, device: "Device") -> dict[str, float]:
    """See `Task`."""
    from swathbench.platform.classification.evaluation import time_classifier

    return time_classifier(job, device)


def _rule(name: str, given: dict[str, Any], scene: Scene, load: Callable[[Any], Any], study: Study) -> SplitRule:
    if (kind := name.casefold()) not in SPLITS:
        raise unknown("split", name, SPLITS)
    options = resolve(split_options(kind), given, f"split {kind}", study.folder)
    try:
        return FixedSplit(scene, load, **options) if kind == "fixed" else SPLITS[kind](scene, **options)
    except InputError as error:
        raise InputError(f"split {kind}: {error}") from None
