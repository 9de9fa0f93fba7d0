"""A study's expected runs, each matched with what the store holds. Every report starts here."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, Self

from swathbench.platform.errors import InputError
from swathbench.platform.results.lookup import Lookup
from swathbench.platform.results.manifest import ExpectedRow, ExpectedRun, ExpectedTable, Manifest
from swathbench.platform.results.records import StoredRun, Tag
from swathbench.platform.results.store import Store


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


@dataclass(frozen=True)
class RowResults:
    """One row of one table."""

    table: ExpectedTable
    row: ExpectedRow
    seeds: list[SeedResult]

    @property
    def finished(self) -> list[StoredRun]:
        """The runs that count."""
        return [seed.stored for seed in self.seeds if seed.stored and seed.status == "finished"]

    def having(self, status: str) -> list[SeedResult]:
        """The seeds with a status."""
        return [seed for seed in self.seeds if seed.status == status]


@dataclass(frozen=True)
class StudyResults:
    """The manifest, and the results of each of its tables."""

    manifest: Manifest
    tables: list[list[RowResults]]

    @classmethod
    def load(cls, store: Store, name: str) -> Self:
        """Reads a study from MLflow alone."""
        if (manifest := Manifest.stored(store, store.experiment(name))) is None:
            raise InputError(f"'{name}' has no runs in {store.location} yet. Run the study first.")
        lookup = Lookup(store, (row.digest for row in manifest.rows))
        return cls(
            manifest,
            [
                [RowResults(table, row, [_match(row, run, lookup) for run in row.runs]) for row in table.rows]
                for table in manifest.tables
            ],
        )

    @property
    def rows(self) -> list[RowResults]:
        """The rows of all tables."""
        return [row for table in self.tables for row in table]

    @property
    def complete(self) -> bool:
        """Whether every expected run has finished."""
        return all(seed.status == "finished" for row in self.rows for seed in row.seeds)

    def runs(self) -> Iterator[dict[str, Any]]:
        """Describes each expected run as JSON data."""
        for row in self.rows:
            for seed in row.seeds:
                stored = seed.stored
                tags = stored.tags if stored else {}
                yield {
                    "run_id": stored and stored.run_id,
                    "status": seed.status,
                    "model": row.row.model,
                    "label": row.row.label,
                    "dataset": row.table.dataset,
                    "split": row.table.split,
                    "split_label": row.table.split_label,
                    "split_options": row.table.split_options,
                    "split_seed": seed.expected.split_seed,
                    "split_hash": tags.get("split.hash"),
                    "seed": seed.expected.seed,
                    "hardware": tags.get("hardware"),
                    "error": tags.get(Tag.ERROR),
                    "params": seed.options,
                    "metrics": dict(sorted(stored.metrics.items())) if stored else {},
                }


def _match(row: ExpectedRow, run: ExpectedRun, lookup: Lookup) -> SeedResult:
    options = row.options | run.chosen
    stored = (lookup.finished(run.key, options.get("precision")) or lookup.failure(run.key)) if run.key else None
    if stored and "precision" in options:
        options["precision"] = stored.params["precision"]
    return SeedResult(run, options, stored)
