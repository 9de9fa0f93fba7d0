"""The contract between the platform and a task. The planner, runner and store know tasks only through it."""

import importlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from swathbench.platform.cost.energy import METRICS
from swathbench.platform.errors import unknown
from swathbench.platform.jobs import Job, Result, Steps
from swathbench.platform.options import Options
from swathbench.platform.plugins import ModelPlugin
from swathbench.platform.study.entries import distinct_labels

if TYPE_CHECKING:
    from swathbench.platform.study.schema import Study
    from swathbench.platform.training.device import Device

_TASKS = ("classification", "saliency")
NETWORK_COSTS = ("cost/parameters", "cost/memory_mib", "cost/macs", *METRICS.values())
"""What a search can aim at in any network, beside times."""


class Data(Protocol):
    """A loaded dataset."""

    @property
    def digest(self) -> str:
        """A hash of the content."""

    @property
    def credit(self) -> str:
        """Whom tables credit."""

    @property
    def notes(self) -> list[str]:
        """What tables say of how the dataset was read."""

    @property
    def losses(self) -> list[str]:
        """Those of the notes that `run` also prints before it starts: what the data has lost in being read."""

    @property
    def truth(self) -> str:
        """A hash of the labels that results are scored against."""


class Samples(Protocol):
    """Which samples train, validate and test."""

    def without_test(self) -> "Samples":
        """What a search trial gets."""


class Condition(Protocol):
    """One way of evaluating on one dataset: a kind of split or a corruption, with its options."""

    @property
    def name(self) -> str:
        """The kind."""

    @property
    def options(self) -> Mapping[str, Any]:
        """The options, as JSON data for the record."""

    @property
    def digest(self) -> str:
        """A hash of all that decides the samples, apart from the dataset and the seed."""

    @property
    def data(self) -> Any:
        """What trials need of the dataset. It is shared between them and holds no test label."""

    @property
    def class_names(self) -> Mapping[int, str]:
        """The names that classes have been given, by code."""

    @property
    def metadata(self) -> Mapping[str, Any]:
        """What else decides no result, and so reaches `predict` from the study rather than from the run."""

    @property
    def notes(self) -> list[str]:
        """What tables say of how its own files were read."""

    @property
    def counts(self) -> Mapping[str, int]:
        """How many samples `train`, `val` and `test` have, if that is known before a seed is drawn."""

    def ceilings(self) -> Mapping[str, "Ceiling"]:
        """The model options that this condition limits."""

    def draw(self, seed: int) -> "Samples":
        """Chooses the samples for a seed, or raises `InputError` if that cannot be done."""


@dataclass(frozen=True)
class Ceiling:
    """The most that a model option may be. Defaults are lowered to it; a value that the user chose is refused."""

    most: int
    way_out: Callable[[int], str]
    """Words, for a value that is too high, what to change."""


class Task(Protocol):
    """A kind of problem. A module with these members is one."""

    SCORE: str
    """The validation metric that chooses the best epoch."""
    CONDITION: str
    """What the task's conditions are called."""
    SUPPLIED: tuple[str, ...]
    """The arguments of a model that the task fills in."""

    def trial_metrics(self, plugin: ModelPlugin) -> list[str]:
        """The metrics that a search can aim at."""

    def platform_options(self, plugin: ModelPlugin) -> Options:
        """The options that the platform offers a model."""

    def conditions(self, study: "Study", data: Any, load: Callable[[Any], Any]) -> list[tuple[str, Condition]]:
        """The labelled conditions that a study asks for on a dataset. `load` loads another dataset entry."""

    def run(self, job: Job, device: "Device") -> Steps[Result]:
        """Trains, or takes the job's source, and evaluates."""

    def time(self, job: Job, device: "Device") -> dict[str, float]:
        """Measures what the job's source costs to run."""


def distinct_conditions(labelled: Iterable[tuple[str, Condition]]) -> list[tuple[str, Condition]]:
    """Drops repeats, and tells apart conditions that share a label by their options."""
    unique = list({(label, it.digest): (label, it) for label, it in labelled}.values())
    labels = distinct_labels([(label, it.options, ()) for label, it in unique])
    return [(label, it) for label, (_, it) in zip(labels, unique, strict=True)]


def task_named(name: str) -> Task:
    """Imports a task."""
    if name not in _TASKS:
        raise unknown("task", name, _TASKS)
    task: Any = importlib.import_module(f"swathbench.platform.{name}.task")
    return task
