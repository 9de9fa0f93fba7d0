"""A study's expected runs, each matched with what the store holds. Every report starts here."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from swathbench.platform.errors import InputError
from swathbench.platform.results.class_names import read_legend
from swathbench.platform.results.figures import current_metrics
from swathbench.platform.results.lookup import Lookup
from swathbench.platform.results.manifest import ExpectedRow, ExpectedRun, ExpectedTable, Manifest
from swathbench.platform.results.records import OWN_SPLIT, StoredRun, Tag
from swathbench.platform.results.store import Store
from swathbench.platform.text import class_name

_OUTSIDE = " [outside]"


@dataclass(frozen=True)
class SeedResult:
    """One expected run. `stored` is the finished run, or else the latest failed attempt."""

    expected: ExpectedRun
    options: dict[str, Any]
    stored: StoredRun | None

    @property
    def status(self) -> Literal["finished", "failed", "missing"]:
        """What became of the run."""
        return "missing" if not self.stored else "finished" if self.stored.status == "FINISHED" else "failed"


@dataclass(frozen=True, eq=False)
class RowResults:
    """One row of one table. A row of maps from outside has no model.

    `original` is the row before a report renamed it. `loaded` keeps what a report has read or worked out for it.
    """

    manifest: Manifest
    table: ExpectedTable
    row: ExpectedRow
    seeds: list[SeedResult]
    store: Store
    original: ExpectedRow | None = None
    loaded: dict[Any, Any] = field(default_factory=dict, repr=False)

    @property
    def planned(self) -> ExpectedRow:
        """The row under the labels that its study gave it, by which the study's other rows refer to it."""
        return self.original or self.row

    def renamed(self, **changes: Any) -> "RowResults":
        """The same with another `label` or `adapter`."""
        return replace(self, row=self.row.model_copy(update=changes), original=self.planned)

    def flagged(self, label: str) -> str:
        """A label of this row as tables and figures show it."""
        return f"{label} [control]" if self.row.is_control else label

    @property
    def method(self) -> str:
        """The adapter's label, if there is one."""
        return self.row.adapter.label if self.row.adapter else ""

    @property
    def name(self) -> str:
        """Tells the row from the others of its table."""
        return " · ".join(filter(None, (self.row.label, self.method)))

    @cached_property
    def finished(self) -> list[StoredRun]:
        """The runs that count."""
        return [seed.stored for seed in self.seeds if seed.stored and seed.status == "finished"]

    @cached_property
    def options(self) -> dict[str, Any]:
        """The options on which all seeds agree."""
        first, *others = (self.row.options | seed.expected.chosen for seed in self.seeds)
        return {name: value for name, value in first.items() if all(it.get(name) == value for it in others)}

    def having(self, status: str) -> list[SeedResult]:
        """The seeds with a status."""
        return [seed for seed in self.seeds if seed.status == status]

    def file(self, artifact: str) -> bytes:
        """Reads a file of the first finished run."""
        (content,) = self.store.files.read(self.finished[0], artifact).values()
        return content

    def array(self, artifact: str, run: StoredRun | None = None) -> np.ndarray:
        """Reads an array of a run, by default the first finished one."""
        (content,) = self.store.files.read(run or self.finished[0], artifact).values()
        return np.load(io.BytesIO(content))

    def classes(self, run: StoredRun) -> dict[int, tuple[str, str]]:
        """The name that the study gives each class of a run, and its colour."""
        legend, names = self.legend(run), self.table.class_names
        if names is None:
            return legend
        return {code: (class_name(code, names), colour) for code, (_, colour) in legend.items()}

    def legend(self, run: StoredRun) -> dict[int, tuple[str, str]]:
        """The same with the names that the run was made with."""
        return read_legend(self.store.files.read(run, "classes.csv")["classes.csv"])

    def runs(self) -> Iterator[dict[str, Any]]:
        """Describes each expected run as JSON data."""
        table, adapter = self.table, self.row.adapter
        place: dict[str, Any] = {
            "split": table.split,
            "split_label": table.split_label,
            "split_options": table.split_options,
        }
        if self.manifest.task == "saliency":
            place = {"split": OWN_SPLIT, "adapter": adapter and adapter.name, "adapter_label": self.method}
            place |= {"corruption": table.split, "severity": table.split_options.get("severity")}
        for seed in self.seeds:
            stored = seed.stored
            tags = stored.tags if stored else {}
            yield {
                "run_id": stored and stored.run_id,
                "status": seed.status,
                "model": self.row.model or self.row.label.removesuffix(_OUTSIDE),
                "label": self.row.label,
                "control": self.row.is_control,
                "dataset": table.dataset,
                **place,
                "split_seed": seed.expected.split_seed,
                "split_hash": tags.get("split.hash"),
                "seed": seed.expected.seed,
                "hardware": tags.get("hardware"),
                "error": tags.get(Tag.ERROR),
                "params": seed.options,
                "metrics": dict(sorted(stored.metrics.items())) if stored else {},
            }


@dataclass(frozen=True)
class StudyResults:
    """The manifest, and the results of all its rows."""

    manifest: Manifest
    rows: list[RowResults]

    @classmethod
    def load(cls, store: Store, name: str) -> Self:
        """Reads a study from MLflow alone."""
        experiment = store.experiment(name)
        if (manifest := Manifest.stored(store, experiment)) is None:
            raise InputError(f"'{name}' has no runs in {store.location} yet. Run the study first.")
        lookup = Lookup(store, (row.digest for row in manifest.rows), manifest.format == 1)
        outside = [run for run in store.find([experiment], "outside") if run.status == "FINISHED"]
        rows = []
        for table in manifest.tables:
            seeds = [(row, [_match(row, run, lookup) for run in row.runs]) for row in table.rows]
            latest = {run.params["label"]: run for run in outside if run.tags[Tag.TRUTH] == table.scored_on}
            seeds += map(_outside_row, latest.values())
            rows += [RowResults(manifest, table, row, matched, store) for row, matched in seeds]
        return cls(manifest, rows)

    @property
    def complete(self) -> bool:
        """Whether every expected run has finished."""
        return all(seed.status == "finished" for row in self.rows for seed in row.seeds)


def _outside_row(stored: StoredRun) -> tuple[ExpectedRow, list[SeedResult]]:
    run = ExpectedRun(seed=0, split_seed=0, key=None, chosen={})
    blank: dict[str, Any] = {
        "model": "",
        "digest": "",
        "code": "",
        "options": {},
        "defaults": {},
        "space": [],
        "searches": [],
    }
    return ExpectedRow(label=stored.params["label"] + _OUTSIDE, runs=[run], **blank), [SeedResult(run, {}, stored)]


def _match(row: ExpectedRow, run: ExpectedRun, lookup: Lookup) -> SeedResult:
    options = row.options | run.chosen
    stored = None
    if run.key:
        stored = lookup.finished(run.key, options.get("precision"), run.source) or lookup.failure(run.key)
    if stored:
        stored = replace(stored, metrics=current_metrics(stored))
    if stored and "precision" in options:
        options["precision"] = stored.params["precision"]
    return SeedResult(run, options, stored)
