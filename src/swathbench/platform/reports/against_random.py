"""What a model loses when the papers' random split is replaced by another."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from swathbench.platform.layout import assignments
from swathbench.platform.reports import columns, facts
from swathbench.platform.reports.measures import SCORES
from swathbench.platform.reports.selection import Report
from swathbench.platform.results.study_results import RowResults

_OA = SCORES["classification"][0]
_AS_BLOCKS = {"per_class": 200}
"""The random split that draws as many pixels of a class as `blocks` does at most."""


class AgainstRandom(NamedTuple):
    """A column of differences, and what a table says of it."""

    heading: str
    cells: list[str]
    notes: list[str]


def against_random(rows: Sequence[RowResults], report: Report) -> AgainstRandom:
    """Compares each row with the same row on the random split that is nearest in training size."""
    table, size = rows[0].table, facts.training_size(rows)
    splits: dict[str, list[RowResults]] = {}
    for row in report.everything:
        if row.table.split == "random" != table.split and row.table.data == table.data and row.finished:
            splits.setdefault(assignments(row.table.split_options), []).append(row)
    sizes = {name: found for name, others in splits.items() if (found := facts.training_size(others))}
    if not sizes or not size:
        return AgainstRandom("", [], [])
    name = min(sizes, key=lambda name: abs(math.log(sizes[name] / size)))
    if table.split == "blocks" and assignments(_AS_BLOCKS) in sizes:
        name = assignments(_AS_BLOCKS)
    cells, patches = [], []
    for row in rows:
        other = _same_row(row, splits[name])
        cells.append(columns.signed(_difference(row, other), _OA) if other else "")
        if other and other.options.get("patch") != row.options.get("patch") and "patch" in other.options:
            patches.append(f"{row.name} has a patch of {other.options['patch']} there")
    note = f"OA vs random: less the OA on the random split ({name}), which trains on {sizes[name]:,.0f} pixels"
    return AgainstRandom(f"OA vs random ({name})", cells, ["; ".join([f"{note}, on shared seeds", *patches]) + "."])


def _same_row(row: RowResults, others: Sequence[RowResults]) -> RowResults | None:
    """It is the same entry of the same study, or else the same code with the same options."""
    planned = row.planned
    for other in others:
        is_own = other.manifest is row.manifest and other.table.dataset == row.table.dataset
        if is_own and (other.planned.label, other.planned.model) == (planned.label, planned.model):
            return other
    same_code = [other for other in others if (other.row.model, other.row.code) == (planned.model, planned.code)]
    return next((other for other in same_code if other.options == row.options), None)


def _difference(row: RowResults, other: RowResults) -> float | None:
    here, there = ({run.params["seed"]: run.metrics[_OA.metric] for run in each.finished} for each in (row, other))
    shared = here.keys() & there.keys()
    return fmean(here[seed] - there[seed] for seed in shared) if shared else None
