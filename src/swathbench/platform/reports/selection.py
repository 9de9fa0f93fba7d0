"""Gathers the rows of one or several studies, and keeps those that the user chose."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from swathbench.platform.cost.energy import repriced
from swathbench.platform.errors import InputError, unknown
from swathbench.platform.hashing import digest
from swathbench.platform.reports.measures import Measure, measure_named
from swathbench.platform.reports.options import ReportOptions
from swathbench.platform.results.study_results import RowResults, StudyResults

_CAVEATS = (" [reconstruction]", " [transductive]")


@dataclass(frozen=True)
class Report:
    """The rows to show, grouped by dataset and split or corruption.

    Attributes:
        name: Of the studies.
        task: Theirs.
        tables: The rows of each table.
        options: How they are laid out.
        measure: The metric that the user chose, or else the task's main score.
        against: The row that the user chose to test the others against, by the `id` of each study's table.
        everything: All rows of all the studies, whether they are shown or not.
    """

    name: str
    task: str
    tables: list[list[RowResults]]
    options: ReportOptions
    measure: Measure
    against: dict[int, RowResults]
    everything: list[RowResults]

    @classmethod
    def of(cls, studies: Sequence[StudyResults], given: Mapping[str, Any] | None = None) -> Self:
        """Lays the given options over the first study's own."""
        first = studies[0].manifest
        if other := next((it.manifest for it in studies if it.manifest.task != first.task), None):
            raise InputError(f"{first.name} is a {first.task} study and {other.name} is not. Report them apart.")
        options = ReportOptions.parse({**(first.written.get("report") or {}), **(given or {})})
        tables, everything = _merged(studies), [row for study in studies for row in study.rows]
        runs = [run for row in everything for run in row.finished]
        for run in runs:
            run.metrics.update(repriced(run.metrics, options.prices))
        recorded = {name for run in runs for name in run.metrics}
        measure = measure_named(first.task, options.metric, recorded)
        if runs and "/class/" in measure.metric and measure.metric not in recorded:
            raise unknown("metric", measure.metric, [name for name in recorded if "/class/" in name])
        against = _references(tables, options.against) if options.against else {}
        if options.rows:
            wanted = _wanted(options.rows, {name for rows in tables for row in rows for name in _names(row)})
            tables = [chosen for rows in tables if (chosen := list(_chosen(rows, wanted)))]
        name = ", ".join(dict.fromkeys(study.manifest.name for study in studies))
        return cls(name, first.task, tables, options, measure, against, everything)

    def beside(self, row: RowResults) -> list[RowResults]:
        """The rows of a row's own table in its own study, whether they are shown or not."""
        return [other for other in self.everything if other.table is row.table]

    def reference(self, rows: Sequence[RowResults]) -> RowResults | None:
        """The row that the user chose to test a table's rows against, if it has that."""
        chosen = self.against.get(id(rows[0].table))
        return chosen and next((row for row in rows if row.planned is chosen.planned), chosen)

    @property
    def rows(self) -> list[RowResults]:
        """The rows of all tables."""
        return [row for table in self.tables for row in table]

    @property
    def by_dataset(self) -> list[list[list[RowResults]]]:
        """The tables of each dataset."""
        is_one_study = len({id(row.manifest) for row in self.everything}) == 1
        keys = [(rows[0].table.data, rows[0].table.dataset if is_one_study else "") for rows in self.tables]
        return [[rows for rows, it in zip(self.tables, keys, strict=True) if it == key] for key in dict.fromkeys(keys)]


def _merged(studies: Sequence[StudyResults]) -> list[list[RowResults]]:
    """Rows meet in a table when their data and samples are the same. Runs of different rows are never pooled."""
    tables: dict[str, dict[str, RowResults]] = {}
    draws = _draws(studies)
    for study, draw in zip(studies, draws, strict=True):
        for row in study.rows:
            table = row.table
            label = (table.dataset, table.split_label) if len(studies) == 1 else None
            drawn_with = draw if study.manifest.task == "classification" and table.split != "fixed" else None
            rows = tables.setdefault(digest([_samples(row), drawn_with, label]), {})
            run_ids = [run.run_id for run in row.finished]
            if row.name in rows and run_ids == [run.run_id for run in rows[row.name].finished]:
                continue
            while row.name in rows:
                row = row.renamed(label=f"{row.row.label} ({study.manifest.name})")
            rows[row.name] = row
    return [list(rows.values()) for rows in tables.values()]


def _draws(studies: Sequence[StudyResults]) -> list[int | None]:
    """The seed that draws each study's one split, or None where each seed draws its own.

    A study whose only seed draws its own split is of both kinds, and goes with the kind that the others are of.
    """
    pairs = [{(run.seed, run.split_seed) for row in study.manifest.rows for run in row.runs} for study in studies]
    draws = [next((split_seed for seed, split_seed in runs if seed != split_seed), None) for runs in pairs]
    for at, runs in enumerate(pairs):
        if len(runs) == 1 and draws[at] is None and min(runs)[0] in draws:
            draws[at] = min(runs)[0]
    return draws


def _samples(row: RowResults) -> tuple[str, ...]:
    """What decides a table's samples, by content. Format 1 knew a `fixed` split by its files' names alone."""
    table = row.table
    if table.samples:
        return table.data, table.samples
    if row.manifest.task == "classification" and table.split == "fixed":
        return table.data, *sorted({expected.digest for expected in table.rows})
    return table.data, digest([table.split, table.split_options])


def _references(tables: Sequence[Sequence[RowResults]], name: str) -> dict[int, RowResults]:
    found: dict[int, RowResults] = {}
    for rows in tables:
        matching = list(_chosen(rows, {name: None}))
        if len(matching) > 1:
            names = ", ".join(f"'{row.name}'" for row in matching)
            raise InputError(f"against: '{name}' could be any of {names}. Name one in full.")
        found |= {id(row.table): reference for reference in matching for row in rows}
    if not found:
        raise unknown("row", name, {name for rows in tables for row in rows for name in _names(row)}, "against")
    return found


def _plain(label: str) -> str:
    return label.removesuffix(_CAVEATS[0]).removesuffix(_CAVEATS[1])


def _names(row: RowResults) -> set[str]:
    labels = {row.name, row.row.label, row.method}
    return {*labels, *map(_plain, labels), *map(row.flagged, labels), row.row.model} - {"", row.flagged("")}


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
        return row.renamed(adapter=adapter)
    return row.renamed(label=with_caveat(row.row.label))
