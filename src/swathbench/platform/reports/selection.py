"""Gathers the rows of one or several studies, and keeps those that the user chose."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from swathbench.platform.cost.energy import estimates
from swathbench.platform.errors import InputError, unknown
from swathbench.platform.hashing import digest
from swathbench.platform.reports.options import ReportOptions
from swathbench.platform.results.study_results import RowResults, StudyResults

_CAVEATS = (" [reconstruction]", " [transductive]")


@dataclass(frozen=True)
class Report:
    """The rows to show, grouped by dataset and split or corruption."""

    name: str
    task: str
    tables: list[list[RowResults]]
    options: ReportOptions

    @classmethod
    def of(cls, studies: Sequence[StudyResults], given: Mapping[str, Any] | None = None) -> Self:
        """Lays the given options over the first study's own."""
        first = studies[0].manifest
        if other := next((it.manifest for it in studies if it.manifest.task != first.task), None):
            raise InputError(f"{first.name} is a {first.task} study and {other.name} is not. Report them apart.")
        options = ReportOptions.parse({**(first.written.get("report") or {}), **(given or {})})
        tables = _merged(studies)
        for run in (run for rows in tables for row in rows for run in row.finished):
            run.metrics.update(estimates(run.metrics, options.prices))
        if options.rows:
            wanted = _wanted(options.rows, {name for rows in tables for row in rows for name in _names(row)})
            tables = [chosen for rows in tables if (chosen := list(_chosen(rows, wanted)))]
        return cls(", ".join(dict.fromkeys(it.manifest.name for it in studies)), first.task, tables, options)

    @property
    def rows(self) -> list[RowResults]:
        """The rows of all tables."""
        return [row for table in self.tables for row in table]

    @property
    def by_dataset(self) -> list[list[list[RowResults]]]:
        """The tables of each dataset."""
        keys = [(rows[0].table.dataset, rows[0].table.data) for rows in self.tables]
        return [[rows for rows, it in zip(self.tables, keys, strict=True) if it == key] for key in dict.fromkeys(keys)]


def _merged(studies: Sequence[StudyResults]) -> list[list[RowResults]]:
    """Rows meet in a table when their data and protocol are the same. Runs of different rows are never pooled."""
    tables: dict[str, dict[str, RowResults]] = {}
    for study in studies:
        for row in study.rows:
            table = row.table
            label = (table.dataset, table.split_label) if len(studies) == 1 else None
            rows = tables.setdefault(digest([table.data, table.split, table.split_options, label]), {})
            run_ids = [run.run_id for run in row.finished]
            if row.name in rows and run_ids == [run.run_id for run in rows[row.name].finished]:
                continue
            while row.name in rows:
                row = replace(row, row=row.row.model_copy(update={"label": f"{row.row.label} ({study.manifest.name})"}))
            rows[row.name] = row
    return [list(rows.values()) for rows in tables.values()]


def _plain(label: str) -> str:
    return label.removesuffix(_CAVEATS[0]).removesuffix(_CAVEATS[1])


def _names(row: RowResults) -> set[str]:
    return {row.name, row.row.label, _plain(row.row.label), row.row.model, row.method, _plain(row.method)} - {""}


def _wanted(rows: Sequence[str] | Mapping[str, str], known: set[str]) -> dict[str, str | None]:
    """Labels may hold `=` themselves, so a word is split at the `=` that leaves a known one."""
    wanted: dict[str, str | None] = {}
    for word in rows:
        readings = [(word, rows[word] if isinstance(rows, Mapping) else None)]
        readings += [(word[:at], word[at + 1 :]) for at in reversed(range(len(word))) if word[at] == "="]
        if not (found := next((reading for reading in readings if reading[0] in known), None)):
            raise unknown("row", word, known)
        wanted[found[0]] = found[1]
    return wanted


def _chosen(rows: Sequence[RowResults], wanted: Mapping[str, str | None]) -> Iterator[RowResults]:
    left = list(rows)
    for name, label in wanted.items():
        exact = [row for row in left if name in (row.name, _plain(row.row.label), row.method)]
        for row in exact or [row for row in left if name in _names(row)]:
            left.remove(row)
            yield _relabelled(row, name, label) if label else row


def _relabelled(row: RowResults, name: str, label: str) -> RowResults:
    """A new label keeps the old one's caveat."""

    def with_caveat(old: str) -> str:
        return label + "".join(it for it in _CAVEATS if it in old and it not in label)

    if row.row.adapter and name in (row.method, _plain(row.method)):
        adapter = row.row.adapter.model_copy(update={"label": with_caveat(row.method)})
        return replace(row, row=row.row.model_copy(update={"adapter": adapter}))
    return replace(row, row=row.row.model_copy(update={"label": with_caveat(row.row.label)}))
