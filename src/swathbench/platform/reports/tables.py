"""Chooses a report's tables, and makes the plain ones: scores, costs, classes and Pareto fronts."""

from collections.abc import Callable, Iterator, Sequence

from swathbench.platform.errors import InputError
from swathbench.platform.layout import Table, assignments
from swathbench.platform.reports import columns, facts, notes
from swathbench.platform.reports.adaptation import adaptation_table
from swathbench.platform.reports.against_random import against_random
from swathbench.platform.reports.columns import column, published_column, table_of
from swathbench.platform.reports.legend import general_notes
from swathbench.platform.reports.measures import COSTS, SCORES, TIMES, Measure
from swathbench.platform.reports.p_values import significance_table
from swathbench.platform.reports.published import published_for
from swathbench.platform.reports.selection import Report
from swathbench.platform.reports.sweeps import ablation_table, further_measures, sweep_table
from swathbench.platform.results.study_results import RowResults


def report_tables(report: Report) -> tuple[list[Table], list[str]]:
    """Returns the tables, and the notes that hold for all."""
    adapts = report.task == "saliency" and any(
        len(tables) > 1 or "Adapter" in columns.name_columns(tables[0]) for tables in report.by_dataset
    )
    layout = report.options.layout or ("adaptation" if adapts else "comparison")
    if {"per-class": "classification", "adaptation": "saliency"}.get(layout, report.task) != report.task:
        raise InputError(f"the {layout} layout is not for {report.task} studies.")
    tables = []
    if layout == "adaptation":
        for of_dataset in report.by_dataset:
            tables += [adaptation_table(of_dataset, report), *_comparison(of_dataset[0], report)]
    elif layout == "comparison":
        tables += [table for rows in report.tables for table in _comparison(rows, report)]
    else:
        single: dict[str, Callable[[list[RowResults], Report], Table]]
        single = {"per-class": _per_class, "sweep": sweep_table, "ablation": ablation_table}
        tables += [single.get(layout, significance_table)(rows, report) for rows in report.tables]
    if report.against and layout != "significance":
        tables += [significance_table(rows, report) for rows in report.tables if report.reference(rows)]
    return tables, general_notes(report, tables)


def _comparison(rows: list[RowResults], report: Report) -> Iterator[Table]:
    names, published, scores = columns.name_columns(rows), report.options.published, SCORES[report.task]
    patches = [sorted({seed.options["patch"] for seed in row.seeds if "patch" in seed.options}) for row in rows]
    title, remarks = facts.title(rows, report), notes.table_notes(rows, report, published)
    figures: list[tuple[str, Sequence[str]]] = [("Patch", ["/".join(map(str, sizes)) for sizes in patches])]
    figures.append(("Seeds", columns.seeds_column(rows)))
    figures += [(measure.heading, column(rows, measure)) for measure in scores]
    if published:
        figures += [(f"Published {measure.heading}", published_column(rows, measure)) for measure in scores]
    costs = list(COSTS)
    if report.task == "classification":
        loss = against_random(rows, report)
        figures.append((loss.heading, loss.cells))
        remarks = [*loss.notes, *remarks] if any(loss.cells) else remarks
        shown = [*columns.energy_measures(rows), *TIMES]
    else:
        costs.append(TIMES[0])
        shown = []
    for measure in [*further_measures(rows, report, [*scores, *shown]), *shown]:
        figures.append((measure.heading, column(rows, measure, deviation=measure.is_score or measure in TIMES)))
    yield table_of(title, names, figures, facts.facts(rows), remarks)
    if published and report.task == "saliency" and (others := published_for(report.task, rows[0].table)):
        cells = [(it.heading, [columns.written(row.figures.get(it.metric), it) for row in others]) for it in scores]
        sources = [f"From {source}." for source in dict.fromkeys(row.source for row in others)]
        yield table_of(f"Published for {title}", {"Model": [row.model for row in others]}, cells, (), sources)
    figures = [(measure.heading, column(rows, measure, deviation=False)) for measure in costs]
    if any(any(texts) for _, texts in figures):
        yield table_of(f"Cost on {title}", names, figures, facts.facts(rows, leakage=False))
    fronts = {search.key: row for row in reversed(rows) for search in row.row.searches}
    yield from (front for row in rows for front in _fronts(row, {key for key, it in fronts.items() if it is row}))


def _per_class(rows: list[RowResults], report: Report) -> Table:
    """A column for each model, as in the FRM-SNN paper's table 4."""
    whole = ((row, run) for row in rows for run in row.finished if not row.store.files.damage(run))
    names = next((row.classes(run) for row, run in whole), {})
    measures = [Measure(name, f"test/class/{code}", 2) for code, (name, _) in names.items()]
    classes, scores, costs = len(measures), [*measures, *SCORES[report.task]], [*TIMES, *columns.energy_measures(rows)]
    measures = [*scores, *further_measures(rows, report, [*scores, *costs]), *costs]
    lines = [column(rows, measure, deviation=at >= classes) for at, measure in enumerate(measures)]
    cited = [published_column(rows, it) if report.options.published else [""] * len(rows) for it in measures]
    figures = []
    for at, (row, seeds) in enumerate(zip(rows, columns.seeds_column(rows), strict=True)):
        figures.append((row.flagged(row.name), [*(line[at] for line in lines), seeds]))
        figures.append((f"{row.row.model}, published", [*(line[at] for line in cited), ""]))
    headings = {"Class": [*(measure.heading for measure in measures), "Seeds"]}
    remarks = notes.table_notes(rows, report, report.options.published)
    return table_of(facts.title(rows, report), headings, figures, facts.facts(rows), remarks)


def _fronts(row: RowResults, keys: set[str]) -> Iterator[Table]:
    objectives = row.manifest.objectives
    for search in row.row.searches:
        if search.key in keys and len(objectives) > 1 and search.outcome and search.outcome.front:
            cells = [
                [str(it.number), assignments(it.chosen), *(_figure(it.metrics[name]) for name in objectives)]
                for it in search.outcome.front
            ]
            title = f"Pareto front of {row.name} on {facts.title([row])}, seed {search.split_seed}"
            earlier = ["Its costs follow the rules of swathbench 0.1."] if row.manifest.format == 1 else []
            yield Table(title, ["Trial", "Options", *objectives], cells, facts.facts([row], False), earlier, 2)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
