"""Corruption by adapter: what each method gains over its own unadapted model, and over the control."""

from collections.abc import Sequence
from statistics import fmean

from swathbench.platform.layout import Cell, Table
from swathbench.platform.reports import columns, notes
from swathbench.platform.reports.selection import Report
from swathbench.platform.reports.summary import Spread, spread
from swathbench.platform.reports.sweeps import chosen_measure
from swathbench.platform.results.study_results import RowResults
from swathbench.platform.saliency.corruptions import CLEAN

_LEGEND = (
    "In brackets and under Gain: the change from the same model unadapted. Corrupted: the mean over the corruptions. "
    "vs control: that mean less the statistics-only control's. Won back: Gain as a share of what corruption costs."
)


def adaptation_table(tables: Sequence[Sequence[RowResults]], report: Report) -> Table:
    """Takes one dataset's rows, by corruption."""
    measure, decimals = chosen_measure(report), chosen_measure(report).decimals or 2
    lines = list({row.name: row for rows in tables for row in rows}.values())
    found = [{row.name: row for row in rows} for rows in tables]
    corrupted = [at for at, rows in enumerate(tables) if rows[0].table.split != CLEAN]
    clean = [at for at in range(len(tables)) if at not in corrupted]

    def mean(row: RowResults | None, places: Sequence[int]) -> float | None:
        figures = [row and row.name in found[at] and spread(found[at][row.name], measure.metric) for at in places]
        return fmean(it.mean for it in figures if it) if figures and all(figures) else None

    def change(row: RowResults, other: RowResults | None, places: Sequence[int]) -> float | None:
        here, there = mean(row, places), mean(other, places)
        return None if here is None or there is None or row is other else here - there

    def signed(value: float | None) -> str:
        return "" if value is None else f"{value:+.{decimals}f}"

    def sibling(row: RowResults, label: str | None = None, name: str | None = None) -> RowResults | None:
        alike = (it for it in lines if it.row.label == row.row.label and it.row.adapter)
        return next(
            (it for it in alike if it.row.adapter and (it.method == label or it.row.adapter.name == name)), None
        )

    baselines = [sibling(row, label=row.row.adapter.baseline) if row.row.adapter else None for row in lines]
    figures = [("Seeds", columns.seeds_column(lines))]
    for at, rows in enumerate(tables):
        cells = columns.column([found[at].get(row.name) for row in lines], measure)
        changes = [signed(change(row, baseline, [at])) for row, baseline in zip(lines, baselines, strict=True)]
        marked = [
            Cell(cell, getattr(cell, "mark", None), it and f"({it})") for cell, it in zip(cells, changes, strict=True)
        ]
        severity = rows[0].table.split_options.get("severity", "")
        figures.append((f"{rows[0].table.split_label.partition(' (')[0]} {severity}".strip(), list(marked)))

    means, gains, over_control, won_back = [], [], [], []
    for row, baseline in zip(lines, baselines, strict=True):
        average, gain = mean(row, corrupted), change(row, baseline, corrupted)
        before, after = mean(baseline, clean), mean(baseline, corrupted)
        means.append(columns.written(None if average is None else Spread(average, None), measure))
        gains.append(signed(gain))
        over_control.append("" if row is baseline else signed(change(row, sibling(row, name="bn-stats"), corrupted)))
        won_back.append(
            f"{gain / (before - after):.0%}" if gain is not None and before and after and before != after else ""
        )
    figures += [("Corrupted", means), ("Gain", gains), ("vs control", over_control), ("Won back", won_back)]
    figures.append((columns.IMAGE_TIME.heading, columns.column(lines, columns.IMAGE_TIME, deviation=False)))
    every = [row for rows in tables for row in rows]
    title = f"{every[0].table.dataset}: {measure.heading} by adapter and corruption"
    names = columns.name_columns(lines)
    remarks = [_LEGEND] * ("Adapter" in names) + notes.table_notes(every, published=False)
    return columns.table_of(title, names, figures, notes.facts(every), remarks)
