"""Which row of a table is the best, and how each other row stands to it."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from swathbench.platform.layout import Mark
from swathbench.platform.reports.comparison import Comparison, runs_by_seed
from swathbench.platform.reports.measures import SCORES
from swathbench.platform.reports.significance import LEVEL, holm, holm_against_best, leaders
from swathbench.platform.results.study_results import RowResults
from swathbench.platform.study.entries import Entry
from swathbench.platform.study.searching import higher_is_better


@dataclass(frozen=True)
class Standing:
    """How a row stands to the reference. A row that is significantly worse has no mark."""

    mark: Mark | None
    comparison: Comparison | None = None
    adjusted_p: float | None = None


@dataclass(frozen=True)
class Ranking:
    """The best row, or one that the user chose, and the standing of every row that has the metric."""

    reference: RowResults | None
    standings: dict[RowResults, Standing]


def rank(
    rows: Sequence[RowResults],
    metric: str,
    against: RowResults | None = None,
    swept: bool = False,
    exact: bool = False,
) -> Ranking:
    """Tests each row against the best. Controls are never that, nor are a grid's rows that lost on validation.

    Args:
        rows: Those of one table.
        metric: A score.
        against: A row to test against instead.
        swept: All the rows of one model and adapter count as a grid.
        exact: Work out even the p-values that are known to be above the level.
    """
    scored = [row for row in rows if runs_by_seed(row, metric)]
    candidates = _candidates(scored, metric, swept)
    if len(scored) < 2 or not (candidates or against):
        return Ranking(None, {})
    best = [against] if against else _best(candidates, metric)
    if not best:
        return Ranking(None, dict.fromkeys(scored, Standing("untested")))
    comparisons = {row: Comparison([(row, best[0])], metric) for row in scored if row is not best[0]}
    p_values = {row: p for row, comparison in comparisons.items() if (p := comparison.verdict_p) is not None}
    if exact:
        p_values = {row: test.p for row in p_values if (test := comparisons[row].test)}
    tested = list(p_values.values())
    adjusted = holm(tested) if against else holm_against_best(tested, len(comparisons) - len(tested))
    adjusted_of, sign = dict(zip(p_values, adjusted, strict=True)), 1 if higher_is_better(metric) else -1
    standings = {best[0]: Standing("best" if any(other.seeds for other in comparisons.values()) else "untested")}
    for row, comparison in comparisons.items():
        p = adjusted_of.get(row)
        mark: Mark | None = None
        if row in best:
            mark = "best"
        elif p is None:
            mark = "untested"
        elif p >= LEVEL:
            mark = "tied"
        elif sign * (comparison.mean or 0) > 0:
            mark = "better"
        standings[row] = Standing(mark, comparison, p)
    return Ranking(best[0], standings)


def best_row(rows: Sequence[RowResults], metric: str) -> RowResults | None:
    """The best of a table's rows, without testing the others."""
    candidates = _candidates(rows, metric, swept=False)
    return next(iter(_best(candidates, metric)), None) if candidates else None


def grid_winners(rows: Sequence[RowResults], swept: bool = False) -> dict[RowResults, RowResults]:
    """Maps each row of a grid to the one with the grid's best validation score."""
    if not rows:
        return {}
    score = SCORES[rows[0].manifest.task][0].on_validation.metric
    grids = defaultdict(list)
    for row in rows:
        if runs_by_seed(row, score):
            grids[_grid_of(row, swept)].append(row)
    winners: dict[RowResults, RowResults] = {}
    for members in grids.values():
        if len(members) > 1:
            winners |= dict.fromkeys(members, (_best(members, score) or members)[0])
    return winners


def _candidates(rows: Sequence[RowResults], metric: str, swept: bool) -> list[RowResults]:
    candidates = [row for row in rows if runs_by_seed(row, metric) and not row.row.is_control]
    winners = grid_winners(candidates, swept) if metric.startswith("test/") else {}
    return [row for row in candidates if winners.get(row, row) is row]


def _grid_of(row: RowResults, swept: bool) -> Hashable:
    expected, adapter = row.planned, row.planned.adapter
    if swept:
        return expected.model, adapter and adapter.name
    model: Hashable = expected.label if expected.grid is None else expected.grid
    method: Hashable = adapter and (adapter.label if adapter.grid is None else adapter.grid)
    if row.manifest.format == 1:  # it did not record which entry a row came from
        model = expected.model if _has_a_grid(row, "models", expected.model) else model
        method = adapter.name if adapter and _has_a_grid(row, "adapters", adapter.name) else method
    return id(row.manifest), model, method


def _has_a_grid(row: RowResults, key: str, name: str) -> bool:
    entries = [Entry.parse(written, key) for written in row.manifest.written.get(key) or []]
    return any(entry.name.casefold() == name.casefold() and entry.grid_size > 1 for entry in entries)


def _best(rows: Sequence[RowResults], metric: str) -> list[RowResults]:
    by_row = [runs_by_seed(row, metric) for row in rows]
    columns = {seed: at for at, seed in enumerate(dict.fromkeys(seed for runs in by_row for seed in runs))}
    scores = np.full((len(rows), len(columns)), np.nan)
    for line, row, runs in zip(scores, rows, by_row, strict=True):
        for seed, run in runs.items():
            line[columns[seed] if row.row.model else slice(None)] = run.metrics[metric]
    return [rows[at] for at in leaders(scores if higher_is_better(metric) else -scores)]
