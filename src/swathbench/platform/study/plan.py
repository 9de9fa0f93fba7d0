"""A study as rows of a table, and each row as runs with an identity."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from swathbench.platform.cost.energy import METRICS
from swathbench.platform.errors import InputError
from swathbench.platform.hashing import digest
from swathbench.platform.home import Home
from swathbench.platform.identity.options import OptionContent
from swathbench.platform.jobs import CheckpointFile, Job
from swathbench.platform.options import Option, plain
from swathbench.platform.study.components import Component, Configuration, Method, Model
from swathbench.platform.study.datasets import Dataset
from swathbench.platform.study.schema import Study
from swathbench.platform.study.searching import SearchSettings
from swathbench.platform.study.spaces import Choice
from swathbench.platform.tasks import Condition, Samples

PROTOCOL = 1
"""Raise this whenever a change to the platform changes results: runs made under another version are not reused."""

_NOT_IN_THE_KEY = ("precision", "map")
_KEPT_SPLITS = 256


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

    @cached_property
    def _draw(self) -> Callable[[int], Samples]:
        return lru_cache(_KEPT_SPLITS)(self.condition.draw)

    def draw(self, seed: int) -> Samples:
        """Draws a split once for all the models that share it."""
        try:
            return self._draw(seed)
        except InputError as error:
            raise InputError(f"dataset {self.dataset.label}, split {self.label}: {error}") from None


@dataclass(frozen=True)
class Adaptation:
    """A row's test-time method, and the rows that it leans on. None stands for the row itself.

    Attributes:
        label: What tables call the method.
        method: The adapter.
        baseline: The label of the same model unadapted.
        training: The adapter that takes part in training that model.
        source: The row that trains it.
        twin: The same method on clean images.
        searched_by: The row whose trials choose the searched options.
        scope: The settings that an adapter's trials are averaged over.
        grid: The position of the adapter's entry, if that has a grid.
        automatic: It is a control that the study did not name.
    """

    label: str
    method: Method
    baseline: str
    training: Method | None = None
    source: "Row | None" = None
    twin: "Row | None" = None
    searched_by: "Row | None" = None
    scope: tuple[str, ...] = ()
    grid: int | None = None
    automatic: bool = False

    @property
    def transductive(self) -> bool:
        """Whether the training sees the test images."""
        return bool(self.training and self.training.plugin.transductive)


@dataclass(frozen=True, eq=False)
class Row:
    """One model configuration in one table.

    `split_seeds` maps each seed to the seed that draws its split. `from_run` is an earlier run whose model is used.
    `content` hashes the options' values. `grid` is the position of the model's entry, if that has a grid. `notes` are
    what tables say of the row.
    """

    setting: Setting
    label: str
    model: Model
    configuration: Configuration
    split_seeds: Mapping[int, int]
    content: OptionContent
    from_run: str | None = None
    adaptation: Adaptation | None = None
    grid: int | None = None
    notes: tuple[str, ...] = ()

    @property
    def method_label(self) -> str:
        """The adapter's label, if there is one."""
        return self.adaptation.label if self.adaptation else ""

    @property
    def twin(self) -> "Row":
        """The row that is timed for this one."""
        return (self.adaptation and self.adaptation.twin) or self

    @property
    def searched_by(self) -> "Row":
        """The row whose trials choose this one's searched options."""
        return (self.adaptation and self.adaptation.searched_by) or self

    @cached_property
    def options(self) -> dict[str, Option]:
        """The model's options, then the adapter's and its training's under their prefixes."""
        options = dict(self.model.options)
        if adaptation := self.adaptation:
            options |= adaptation.method.prefixed(adaptation.method.options)
            options |= adaptation.training.prefixed(adaptation.training.options, True) if adaptation.training else {}
        return options

    @property
    def title(self) -> str:
        """Names the row in progress lines and in MLflow."""
        return " · ".join(filter(None, (self.label, self.method_label, self.setting.dataset.label, self.setting.label)))

    @property
    def components(self) -> list[Component | None]:
        """The model and, for an adapted row, the adapter and the one that takes part in training, if any."""
        return [self.model, self.adaptation.method, self.adaptation.training] if self.adaptation else [self.model]

    @cached_property
    def digest(self) -> str:
        """A hash of the code and data."""
        code = [it and [it.name, it.code.identity] for it in self.components]
        return digest([PROTOCOL, code, self.setting.digest, self.from_run])

    @cached_property
    def hashed_options(self) -> dict[str, Any]:
        """The options that have a value, as keys count them."""
        return self.hashed(self.configuration.options)

    @cached_property
    def hashed_space(self) -> dict[str, Any]:
        """The searched options, as keys count them."""
        hashed = {}
        for name, space in self.configuration.space.items():
            is_choice = isinstance(space, Choice)
            hashed[name] = [self.hashed({name: it})[name] for it in space.extremes] if is_choice else space.written
        return hashed

    def hashed(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Gives options' values as JSON data, with files by their content."""
        return {name: self.content.of(self.options[name], value) for name, value in values.items()}

    def checked(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        """Gives a winner's values their options' types back. A control takes only those that it shares."""
        own = {name: value for name, value in chosen.items() if name in self.configuration.space}
        return {name: self.options[name].check(value, self.model.where) for name, value in own.items()}

    def runs(self, chosen: Mapping[str, Any] | None = None, split_seed: int | None = None) -> list["Run"]:
        """The final runs: all of them, or those on one split with the values that its search chose."""
        return [
            Run(self, seed, drawn_with, self.checked(chosen or {}))
            for seed, drawn_with in self.split_seeds.items()
            if split_seed in (None, drawn_with)
        ]


@dataclass(frozen=True)
class Run:
    """One training or adaptation. A search trial is one that gets no test samples."""

    row: Row
    seed: int
    split_seed: int
    chosen: Mapping[str, Any] = field(default_factory=dict)
    is_trial: bool = False

    @cached_property
    def options(self) -> dict[str, Any]:
        """Every option's value."""
        values = {**self.row.configuration.options, **self.chosen}
        return {name: values[name] for name in self.row.options}

    @cached_property
    def key(self) -> str:
        """A hash of all that decides the result except precision, which `auto` leaves to the worker's hardware."""
        hashed = self.row.hashed_options | self.row.hashed(self.chosen)
        options = {name: value for name, value in hashed.items() if name not in _NOT_IN_THE_KEY}
        return digest([self.row.digest, options, self.seed, self.split_seed, self.is_trial])

    @property
    def request(self) -> tuple[str, str | None]:
        """What the store is asked for: the key and the precision."""
        return self.key, self.options.get("precision")

    def changed_files(self) -> list[Path]:
        """The files that its options name which have been written to since its key was made."""
        return self.row.content.changed(list(self.options.values()))

    @cached_property
    def source(self) -> "Run | None":
        """The run that trains this one's model. A trial takes that of the first seed on its split."""
        if not (row := self.row.adaptation and self.row.adaptation.source) or self.row.from_run:
            return None
        chosen = {name: value for name, value in self.chosen.items() if name in row.configuration.space}
        return (
            row.runs(split_seed=self.split_seed)[0] if self.is_trial else Run(row, self.seed, self.split_seed, chosen)
        )

    def job(self, checkpoint: CheckpointFile | None = None) -> Job:
        """What a worker needs to do this run, but for the files of its source."""
        setting, model, adaptation = self.row.setting, self.row.model, self.row.adaptation
        samples = setting.draw(self.split_seed)
        samples = samples.without_test() if self.is_trial else samples
        job = Job(
            model.plugin.task, model.blueprint, self.options, self.seed, setting.condition.data, samples, checkpoint
        )
        if not adaptation:
            return job
        training = adaptation.training.training if adaptation.training else None
        return replace(
            job, adapter=adaptation.method.blueprint, training=training, transductive=adaptation.transductive
        )


@dataclass(frozen=True, eq=False)
class SearchSpec:
    """The search that `owner` waits for on one drawn split. Rows that share a search have specs of one key."""

    owner: Row
    split_seed: int
    settings: SearchSettings

    @property
    def row(self) -> Row:
        """The row whose options are tried."""
        return self.owner.searched_by

    @property
    def title(self) -> str:
        """Names the search in progress lines and in MLflow."""
        return self.row.title + (f" · split {self.split_seed}" if self.settings.per_split else "")

    @cached_property
    def key(self) -> str:
        """A hash of all that decides the trials. The budgets are left out, so raising one continues the search."""
        options = {name: value for name, value in self.row.hashed_options.items() if name != "map"}
        return self.key_with(self.row.digest, options, self.row.hashed_space)

    def key_with(self, row_digest: str, options: Mapping[str, Any], space: Mapping[str, Any]) -> str:
        """The key, given the parts that depend on the format of the store."""
        method = {name: value for name, value in asdict(self.settings).items() if name not in _NOT_THE_METHOD}
        if _COSTS_OF_FORMAT_2.intersection(self.settings.metrics):
            method["costs"] = 2
        scope = self.row.adaptation and self.row.adaptation.scope
        return digest([row_digest, options, space, self.split_seed, method, scope])

    def trial(self, chosen: Mapping[str, Any]) -> Run:
        """The run that tries some values."""
        return Run(self.row, self.settings.seed, self.split_seed, self.row.checked(chosen), is_trial=True)


_NOT_THE_METHOD = ("trials", "time_budget", "parallel", "per_split")
_COSTS_OF_FORMAT_2 = {"cost/memory_mib", METRICS["events"], METRICS["paper"], METRICS["memory"]}
"""Trials of format 1 measured these by other rules, so a search that looks at one does not go on from them."""


@dataclass(frozen=True)
class Plan:
    """Everything that a study asks of a store. `inputs` are the files, and folders of images, that it reads.

    `left_out` names the entries that apply nowhere once `--set` has narrowed the study.
    """

    study: Study
    rows: list[Row]
    searches: list[SearchSpec]
    search_settings: SearchSettings
    inputs: frozenset[Path]
    home: Home
    left_out: tuple[str, ...] = ()

    @cached_property
    def variant(self) -> str:
        """Tells the study as its file has it from the same with some `--set`. Each keeps its own results."""
        return digest([self.study.file and self.study.file.name, plain(self.study.overrides)])

    @property
    def warnings(self) -> list[str]:
        """What the user must know about the code, options and data before anything runs."""
        found = [f"{reason}, so its runs are never reused." for reason in self.rows[0].content.unhashable]
        for component in dict.fromkeys(it for row in self.rows for it in row.components if it):
            if reason := component.code.unhashable:
                found.append(f"{component.where}: {reason}, so its runs are never reused.")
            for file in component.code.edited:
                found.append(f"{file} was edited after it was imported. The imported code runs until you reload it.")
        for dataset in {row.setting.dataset.label: row.setting.dataset for row in self.rows}.values():
            found += [f"dataset {dataset.label}: {loss}" for loss in dataset.data.losses]
        return list(dict.fromkeys([*found, *self.left_out]))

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
