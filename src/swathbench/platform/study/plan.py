"""A study as rows of a table, and each row as runs with an identity."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from swathbench.platform.errors import InputError
from swathbench.platform.hashing import digest
from swathbench.platform.jobs import CheckpointFile, Job
from swathbench.platform.options import plain
from swathbench.platform.study.datasets import Dataset
from swathbench.platform.study.models import Configuration, Model
from swathbench.platform.study.schema import Study
from swathbench.platform.study.searching import SearchSettings
from swathbench.platform.tasks import Condition, Samples

PROTOCOL = 1
"""Raise this whenever a change to the platform changes results: runs made under another version are not reused."""


@dataclass(frozen=True, eq=False)
class Setting:
    """A dataset under one condition: what the rows of one table share."""

    dataset: Dataset
    label: str
    condition: Condition

    @cached_property
    def digest(self) -> str:
        """A hash of all that decides the samples, apart from the seed."""
        return digest([self.dataset.data.digest, self.condition.digest])


@lru_cache(maxsize=256)
def draw(setting: Setting, seed: int) -> Samples:
    """Draws a split once for all the models that share it."""
    try:
        return setting.condition.draw(seed)
    except InputError as error:
        raise InputError(f"dataset {setting.dataset.label}, split {setting.label}: {error}") from None


@dataclass(frozen=True, eq=False)
class Row:
    """One model configuration in one table. `split_seeds` maps each seed to the seed that draws its split."""

    setting: Setting
    label: str
    model: Model
    configuration: Configuration
    split_seeds: Mapping[int, int]

    @property
    def title(self) -> str:
        """Names the row in progress lines and in MLflow."""
        return f"{self.label} · {self.setting.dataset.label} · {self.setting.label}"

    @cached_property
    def digest(self) -> str:
        """A hash of the code and data."""
        return digest([PROTOCOL, self.model.name, self.model.code, self.setting.digest])

    def checked(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        """Gives values that were stored as JSON their options' types back."""
        return {name: self.model.options[name].check(value, self.model.where) for name, value in chosen.items()}

    def runs(self, chosen: Mapping[str, Any] | None = None, split_seed: int | None = None) -> list["Run"]:
        """The final runs: all of them, or those on one split with the values that its search chose."""
        return [
            Run(self, seed, drawn_with, self.checked(chosen or {}))
            for seed, drawn_with in self.split_seeds.items()
            if split_seed in (None, drawn_with)
        ]


@dataclass(frozen=True)
class Run:
    """One training. A search trial is one that gets no test samples."""

    row: Row
    seed: int
    split_seed: int
    chosen: Mapping[str, Any] = field(default_factory=dict)
    is_trial: bool = False

    @cached_property
    def options(self) -> dict[str, Any]:
        """Every option's value."""
        values = {**self.row.configuration.options, **self.chosen}
        return {name: values[name] for name in self.row.model.options}

    @cached_property
    def key(self) -> str:
        """A hash of all that decides the result except precision, which `auto` leaves to the worker's hardware."""
        options = {name: value for name, value in self.options.items() if name != "precision"}
        return digest([self.row.digest, _by_content(options), self.seed, self.split_seed, self.is_trial])

    def job(self, checkpoint: CheckpointFile | None = None) -> Job:
        """What a worker needs to do this run."""
        setting, model = self.row.setting, self.row.model
        samples = draw(setting, self.split_seed)
        samples = samples.without_test() if self.is_trial else samples
        return Job(
            model.plugin.task, model.blueprint, self.options, self.seed, setting.condition.data, samples, checkpoint
        )


@dataclass(frozen=True, eq=False)
class SearchSpec:
    """The search of one row on one drawn split."""

    row: Row
    split_seed: int
    settings: SearchSettings

    @property
    def title(self) -> str:
        """Names the search in progress lines and in MLflow."""
        return self.row.title + (f" · split {self.split_seed}" if self.settings.per_split else "")

    @cached_property
    def key(self) -> str:
        """A hash of all that decides the trials. The budgets are left out, so raising one continues the search."""
        method = {name: value for name, value in asdict(self.settings).items() if name not in _NOT_THE_METHOD}
        configuration = self.row.configuration
        space = {name: distribution.written for name, distribution in configuration.space.items()}
        return digest([self.row.digest, _by_content(configuration.options), space, self.split_seed, method])

    def trial(self, chosen: Mapping[str, Any]) -> Run:
        """The run that tries some values."""
        return Run(self.row, self.settings.seed, self.split_seed, self.row.checked(chosen), is_trial=True)


_NOT_THE_METHOD = ("trials", "time_budget", "parallel", "per_split")


@dataclass(frozen=True)
class Plan:
    """Everything that a study asks for."""

    study: Study
    rows: list[Row]
    searches: list[SearchSpec]
    search_settings: SearchSettings

    @property
    def runs(self) -> list[Run]:
        """The final runs that wait for no search."""
        return [run for row in self.rows if not row.configuration.space for run in row.runs()]


def identity(key: str, precision: str | None) -> str:
    """A finished run's identity: its key and the precision that it ran in."""
    return f"{key}-{precision}" if precision else key


def acceptable_identities(key: str, precision: str | None) -> list[str]:
    """The identities that answer a request. `auto` is answered by either precision."""
    return [identity(key, actual) for actual in (("bf16", "fp32") if precision == "auto" else (precision,))]


def _by_content(options: Mapping[str, Any]) -> Any:
    """A file counts by what it holds, wherever it is."""
    return plain({name: _file_digest(value) if isinstance(value, Path) else value for name, value in options.items()})


def _file_digest(path: Path) -> str:
    status = path.stat()
    return _cached_file_digest(path, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=256)
def _cached_file_digest(path: Path, modified: int, size: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
