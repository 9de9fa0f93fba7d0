"""The contract between the platform and a task. The planner, runner and store know tasks only through it."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from swathbench.platform.errors import unknown
from swathbench.platform.jobs import Job, Result, Steps
from swathbench.platform.options import Options
from swathbench.platform.plugins import ModelPlugin

if TYPE_CHECKING:
    from swathbench.platform.study.schema import Study
    from swathbench.platform.training.device import Device

_MODULES = {"classification": "swathbench.platform.classification.task"}


class Data(Protocol):
    """A loaded dataset."""

    @property
    def digest(self) -> str:
        """A hash of the content."""

    @property
    def credit(self) -> str:
        """Whom tables credit."""


class Samples(Protocol):
    """Which samples train, validate and test."""

    def without_test(self) -> "Samples":
        """What a search trial gets."""


class Condition(Protocol):
    """One way of evaluating on one dataset: for classification, a kind of split with its options."""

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
        """What trials need of the dataset. It is shared between them and holds no labels."""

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

    def trial_metrics(self, plugin: ModelPlugin) -> list[str]:
        """The metrics that a search can aim at."""

    def platform_options(self, plugin: ModelPlugin) -> Options:
        """The options that the platform offers a model."""

    def conditions(self, study: "Study", data: Any, load: Callable[[Any], Any]) -> list[tuple[str, Condition]]:
        """The labelled conditions that a study asks for on a dataset. `load` loads another dataset entry."""

    def run(self, job: Job, device: "Device") -> Steps[Result]:
        """Trains and evaluates."""


def task_named(name: str) -> Task:
    """Imports a task."""
    if name not in _MODULES:
        raise unknown("task", name, _MODULES)
    task: Any = importlib.import_module(_MODULES[name])
    return task
