"""The study: its keys, their types and their defaults."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field

from swathbench.platform.errors import InputError
from swathbench.platform.options import options_of, resolve
from swathbench.platform.reports.options import ReportOptions
from swathbench.platform.study.durations import Seconds
from swathbench.platform.study.entries import MOST_RUNS, Entry, Seed, as_list, refuse_too_many


def _whole_above_one(gpus: float | None) -> float | None:
    if gpus and gpus > 1 and not gpus.is_integer():
        raise ValueError("should be a share of one GPU or a whole number of them")
    return gpus


@dataclass(frozen=True)
class Resources:
    """What each trial gets. What is left out is chosen from what the machine or cluster has."""

    cpus: Annotated[int | None, Field(ge=1)] = None
    gpus: Annotated[float | None, Field(ge=0), AfterValidator(_whole_above_one)] = None
    time_limit: Seconds = None


@dataclass(frozen=True)
class _Written:
    name: Annotated[str, Field(min_length=1, max_length=200)]
    datasets: Annotated[list[Any], Field(min_length=1)]
    models: Annotated[list[Any], Field(min_length=1)]
    plugins: list[Path | Callable[..., Any]] = ()  # type: ignore[assignment]
    splits: Annotated[list[Any] | None, Field(min_length=1)] = None
    adapters: list[Any] | None = None
    corruptions: list[Any] | None = None
    seeds: Annotated[int, Field(ge=1, le=MOST_RUNS)] | Annotated[list[Seed], Field(min_length=1)] = 1
    split_seed: Seed | None = None
    search: dict[str, Any] | None = None
    resources: dict[str, Any] | None = None
    report: dict[str, Any] | None = None
    folder: Path = Path()


KEYS = options_of(_Written)
ENTRY_LISTS = ("datasets", "splits", "models", "adapters", "corruptions")
DEFAULT_SPLITS = ("random", "blocks")


@dataclass(frozen=True)
class Study:
    """A study whose keys are checked. Its entries are checked against the plugins when it is planned.

    Attributes:
        name: The MLflow experiment.
        folder: What paths are relative to.
        plugins: Plugin files, or decorated classes and functions.
        datasets: Dataset entries.
        splits: Split entries; none means the task's defaults.
        models: Model entries.
        adapters: Adapter entries, for saliency.
        corruptions: Corruption entries, for saliency.
        seeds: Each row is run once with each.
        split_seed: Draws the split once with this seed, so that seeds vary only the training.
        search: The `search` section as written.
        resources: For each trial.
        written: The whole study as written, after `--set`.
        forced: Options from the command line for every model that has them.
        data_folder: Where benchmarks are looked for.
        file: The study file, unless the study was given as a mapping.
        content: A hash of what that file holds.
        overrides: What `--set` changed.
        names_before: The names and labels in each list of entries, before `--set` changed it.
    """

    name: str
    folder: Path
    plugins: list[Path | Callable[..., Any]]
    datasets: list[Entry]
    splits: list[Entry]
    models: list[Entry]
    adapters: list[Entry]
    corruptions: list[Entry]
    seeds: list[int]
    split_seed: int | None
    search: Mapping[str, Any]
    resources: Resources
    written: Mapping[str, Any]
    forced: Mapping[str, Any]
    data_folder: Path
    file: Path | None
    content: str
    overrides: Mapping[str, Any]
    names_before: Mapping[str, list[str]]

    @property
    def is_narrowed(self) -> bool:
        """Whether `--set` has replaced any of the lists that an entry's `only` chooses from."""
        return bool(self.overrides.keys() & {"datasets", "splits", "models", "seeds"})

    @classmethod
    def parse(cls, written: Mapping[str, Any], folder: Path, forced: Mapping[str, Any], data_folder: Path) -> Self:
        """Checks the mapping that a study file holds."""
        given = {key: value for key, value in written.items() if value is not None or key not in KEYS}
        given |= {key: as_list(given[key]) for key in (*ENTRY_LISTS, "plugins") if key in given}
        values = resolve(KEYS, given, "study")
        if not values["name"].strip():
            raise InputError("study: the name is blank. Give it one.")
        ReportOptions.parse(values["report"] or {})
        entries = {key: [Entry.parse(item, key) for item in values[key] or []] for key in ENTRY_LISTS}
        sizes = {key: sum(entry.grid_size for entry in entries[key]) or 1 for key in ENTRY_LISTS}
        refuse_too_many(max(*sizes.values(), sizes["datasets"] * sizes["splits"] * sizes["corruptions"]))
        seeds, folder = values["seeds"], folder / values["folder"].expanduser()
        return cls(
            name=values["name"].strip(),
            folder=folder,
            plugins=[folder / it.expanduser() if isinstance(it, Path) else it for it in values["plugins"]],
            **entries,
            seeds=list(range(seeds) if isinstance(seeds, int) else dict.fromkeys(seeds)),
            split_seed=values["split_seed"],
            search=values["search"] or {},
            resources=Resources(**resolve(options_of(Resources), values["resources"] or {}, "resources")),
            written=given,
            forced=forced,
            data_folder=data_folder,
            file=None,
            content="",
            overrides={},
            names_before={},
        )
