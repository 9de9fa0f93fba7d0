"""Saliency detection as a `Task`. Planning a study needs this much of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from swathbench.platform.errors import InputError
from swathbench.platform.jobs import Job, Result, Steps
from swathbench.platform.options import Options, options_of
from swathbench.platform.plugins import ModelPlugin
from swathbench.platform.saliency.corruptions import CLEAN, Corruption
from swathbench.platform.saliency.image_set import ImageSet
from swathbench.platform.saliency.samples import Corrupted
from swathbench.platform.study.schema import Study
from swathbench.platform.tasks import NETWORK_COSTS, Condition, distinct_conditions
from swathbench.platform.training.recipe import Recipe

if TYPE_CHECKING:
    from swathbench.platform.training.device import Device

SCORE = "val/s"
CONDITION = "corruption"
SUPPLIED = ("size", "seed")
_SCORES = ("s", "f_max", "f_mean", "f_adaptive", "e_max", "e_mean", "e_adaptive", "mae", "f_weighted", "clean_s")


@dataclass(frozen=True)
class _Declared:
    size: Annotated[int, Field(ge=32, le=2048, description="side of the square that images are resized to")] = 160
    turns: Annotated[bool, Field(description="turn and mirror training images at random")] = True


def trial_metrics(plugin: ModelPlugin) -> list[str]:
    """See `Task`."""
    return [*(f"val/{name}" for name in _SCORES), "cost/train_s", "cost/latency_ms", *NETWORK_COSTS]


def platform_options(plugin: ModelPlugin) -> Options:
    """See `Task`."""
    if not plugin.network:
        raise InputError(
            f"model {plugin.name}: a saliency model is an nn.Module, or a function annotated to return one."
        )
    options = options_of(_Declared) | options_of(Recipe)
    return options | {"batch_size": replace(options["batch_size"], default=8)}


def conditions(study: Study, data: Any, load: Callable[[Any], Any]) -> list[tuple[str, Condition]]:
    """See `Task`. Clean images always come first: models are trained there, and every loss is measured from there."""
    if not isinstance(data, ImageSet):
        raise InputError(f"a saliency model needs images and masks (an ImageSet), but got a {type(data).__name__}.")
    if study.splits:
        raise InputError("a saliency dataset has its own test set. Remove splits; adapters and corruptions replace it.")
    named = [(entry, Corruption.parse(entry.name, given)) for entry in study.corruptions for given in entry.grid()]
    labelled = [(CLEAN, Corruption()), *((entry.label or it.name, it) for entry, it in named if it.name != CLEAN)]
    studied = tuple(dict.fromkeys(corruption for _, corruption in labelled))
    return distinct_conditions((label, Corrupted(data, corruption, studied)) for label, corruption in labelled)


def run(job: Job, device: "Device") -> Steps[Result]:
    """See `Task`."""
    from swathbench.platform.saliency.evaluation import detect

    return detect(job, device)


def time(job: Job, device: "Device") -> dict[str, float]:
    """See `Task`."""
    from swathbench.platform.saliency.evaluation import time_detector

    return time_detector(job, device)
