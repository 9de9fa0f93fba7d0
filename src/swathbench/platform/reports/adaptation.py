"""Corruption by adapter: what each method gains over its own unadapted model, and over its control."""

from collections.abc import Callable, Sequence

from swathbench.platform.layout import Cell, Table
from swathbench.platform.reports import columns, facts, notes
from swathbench.platform.reports.comparison import Comparison, runs_by_seed
from swathbench.platform.reports.measures import IMAGE_TIME, Measure
from swathbench.platform.reports.selection import Report
from swathbench.platform.reports.summary import Spread
from swathbench.platform.results.study_results import RowResults
from swathbench.platform.saliency.corruptions import CLEAN
from swathbench.platform.study.controls import CONTROL, CONTROL_WITH_VIEWS, protocol_of
from swathbench.platform.study.searching import higher_is_better

_LEGEND = (
    "In round brackets and under {gain}: the change from the same model unadapted, on shared seeds. Corrupted: the "
    "mean over the corruptions. vs control: that mean less the statistics-only control's with the same model, mode, "
    "batch size and views. In square brackets: 95% intervals, which from one seed are over the images of that one "
    "trained model. Won back: {gain} as a share of what corruption costs, where it measurably costs something."
)

Relative = Callable[[RowResults, Report], RowResults | None]


def adaptation_table(tables: Sequence[Sequence[RowResults]], report: Report) -> Table:
    """Takes one dataset's rows, by corruption."""
    measure = report.measure
    lines = list({row.name: row for rows in tables for row in rows}.values())
    found = [{row.name: row for row in rows} for rows in tables]
    figures: list[tuple[str, Sequence[str]]] = [("Seeds", columns.seeds_column(lines))]
    for rows, by_name in zip(tables, found, strict=True):
        here = [by_name.get(line.name) for line in lines]
        cells = columns.column(here, measure)
        for cell, row in zip(cells, here, strict=True):
            change = _comparison([row], _baseline, report)
            cell.remark = f"({columns.signed(change.mean, measure)})" if change and change.seeds else ""
        severity = rows[0].table.split_options.get("severity", "")
        figures.append((f"{rows[0].table.split_label.partition(' (')[0]} {severity}".strip(), cells))

    corrupted = [by_name for rows, by_name in zip(tables, found, strict=True) if rows[0].table.split != CLEAN]
    summaries = [_summary([by_name.get(line.name) for by_name in corrupted], report) for line in lines]
    gain = "Gain" if higher_is_better(measure.metric) else "Change"
    for at, heading in enumerate(("Corrupted", gain, "vs control", "Won back")):
        figures.append((heading, [summary[at] for summary in summaries]))
    timed = [[by_name[line.name] for by_name in found if line.name in by_name] for line in lines]
    figures.append((IMAGE_TIME.heading, [columns.cost_cell(rows, IMAGE_TIME) for rows in timed]))

    every, names = [row for rows in tables for row in rows], columns.name_columns(lines)
    remarks = [_LEGEND.format(gain=gain)] if "Adapter" in names else []
    alone = [row.name for row in lines if corrupted and _is_adapted(row) and not _control(row, report)]
    if alone:
        remarks.append(f"No control with the same mode, batch size and views has been run for {', '.join(alone)}.")
    remarks += notes.table_notes(every, report, published=False)
    title = f"{every[0].table.dataset}: {measure.heading} by adapter and corruption"
    return columns.table_of(title, names, figures, facts.facts(every), remarks)


def _summary(rows: Sequence[RowResults | None], report: Report) -> tuple[str, str, str, str]:
    """One method's figures over all corruptions."""
    measure, present = report.measure, [row for row in rows if row]
    if not rows or len(present) < len(rows):
        return "", "", "", ""
    gain = _comparison(present, _baseline, report)
    over_control = _comparison(present, _control, report)
    mean = (
        columns.written(_mean(present, measure), measure) if measure.is_score else columns.cost_cell(present, measure)
    )
    return mean, _with_interval(gain, measure), _with_interval(over_control, measure), _won_back(present, gain, report)


def _mean(rows: Sequence[RowResults], measure: Measure) -> Spread | None:
    """Over the seeds that every corruption has."""
    runs = [runs_by_seed(row, measure.metric) for row in rows]
    seeds = [seed for seed in runs[0] if all(seed in others for others in runs)]
    values = [by_seed[seed].metrics[measure.metric] for by_seed in runs for seed in seeds]
    return Spread(sum(values) / len(values), None) if values else None


def _comparison(rows: Sequence[RowResults | None], relative: Relative, report: Report) -> Comparison | None:
    pairs = []
    for row in rows:
        other = relative(row, report) if row else None
        if not row or not other:
            return None
        pairs.append((row, other))
    return Comparison(pairs, report.measure.metric)


def _with_interval(comparison: Comparison | None, measure: Measure) -> Cell:
    if comparison is None:
        return Cell("")
    bounds = comparison.interval if measure.is_score else None
    return Cell(columns.signed(comparison.mean, measure), remark=columns.interval(bounds, measure))


def _won_back(rows: Sequence[RowResults], gain: Comparison | None, report: Report) -> str:
    """Both the gain and the cost are taken on the seeds that the gain has."""
    baselines = [baseline for row in rows if (baseline := _baseline(row, report))]
    if gain is None or gain.mean is None or not report.measure.is_score:
        return ""
    first, metric = baselines[0], report.measure.metric
    clean = next(
        row
        for row in report.everything
        if row.manifest is first.manifest
        and (row.table.dataset, row.table.split, row.name) == (first.table.dataset, CLEAN, first.name)
    )
    cost = Comparison([(clean, baseline) for baseline in baselines], metric, among=gain.seeds)
    test, sign = cost.over_samples or cost.test, 1 if higher_is_better(metric) else -1
    if cost.mean is None or test is None or sign * cost.mean <= test.margin or cost.seeds != gain.seeds:
        return ""
    return f"{round(100 * gain.mean / cost.mean)}%"


def _is_adapted(row: RowResults) -> bool:
    adapter = row.planned.adapter
    return adapter is not None and adapter.label != adapter.baseline and not row.row.is_control


def _baseline(row: RowResults, report: Report) -> RowResults | None:
    adapter = row.planned.adapter
    if adapter is None or adapter.label == adapter.baseline:
        return None
    return next((other for other in _of_the_model(row, report) if other.method == adapter.baseline), None)


def _control(row: RowResults, report: Report) -> RowResults | None:
    adapter = row.planned.adapter
    if adapter is None or not _is_adapted(row):
        return None
    protocols = {seed.expected.seed: protocol_of(seed.options, "adapter.") for seed in row.seeds}
    matching = []
    for other in _of_the_model(row, report):
        control = other.planned.adapter
        if control and control.name in (CONTROL, CONTROL_WITH_VIEWS) and control.baseline == adapter.baseline:
            own = {seed.expected.seed: protocol_of(seed.options, "adapter.") for seed in other.seeds}
            if all(own[seed] == protocols[seed] for seed in own.keys() & protocols.keys()):
                matching.append(other)
    return max(matching, key=lambda control: len(control.finished), default=None)


def _of_the_model(row: RowResults, report: Report) -> list[RowResults]:
    return [other for other in report.beside(row) if other.planned.label == row.planned.label]
