"""Tables whose rows are told apart by their options: sweeps and ablations."""

from collections.abc import Sequence
from typing import Any

from swathbench.platform.errors import InputError, unknown
from swathbench.platform.layout import Table
from swathbench.platform.options import spell
from swathbench.platform.reports import columns, facts, notes
from swathbench.platform.reports.columns import column, published_column, table_of
from swathbench.platform.reports.comparison import Comparison
from swathbench.platform.reports.measures import IN_PATCHES, SCORES, TIMES, Measure
from swathbench.platform.reports.ranking import grid_winners
from swathbench.platform.reports.selection import Report
from swathbench.platform.reports.summary import sees_test_pixels, spread
from swathbench.platform.results.study_results import RowResults

_YES, _NO = "✓", "–"


def sweep_table(rows: list[RowResults], report: Report) -> Table:
    """One option down the rows. A second goes across the columns, which then hold one metric."""
    over = _swept(rows, report)
    if len(over) > 2:
        raise InputError(f"{', '.join(over)} all vary, and a sweep shows two. Choose with --over, or use ablation.")
    keys = [tuple(_model_key(row, over).values()) + tuple(_value(row, name) for name in over[:1]) for row in rows]
    headings = [*_model_key(rows[0], over), *over[:1]]
    published, title = report.options.published, f"{facts.title(rows, report)}, by {' and '.join(over) or 'model'}"
    if len(over) < 2:
        lines, figures = keys, _scores(rows, report)
    else:
        measure, lines = report.measure, list(dict.fromkeys(keys))
        at = {(key, _value(row, over[1])): row for key, row in zip(keys, rows, strict=True)}
        cells = dict(zip(at, column(list(at.values()), measure, swept=True), strict=True))
        figures, title = [], f"{title}: {measure.heading}"
        for value in dict.fromkeys(value for _, value in at):
            figures.append((f"{over[1]}={value}", [cells.get((key, value), "") for key in lines]))
            if published:
                figures.append(("Published", published_column([at.get((key, value)) for key in lines], measure)))
        if IN_PATCHES in further_measures(rows, report, [measure]):
            reaches = [[row for (line, _), row in at.items() if line == key] for key in lines]
            figures.append((f"{IN_PATCHES.heading}, at most", [_most(line, IN_PATCHES) for line in reaches]))
    names = {heading: [key[place] for key in lines] for place, heading in enumerate(headings)}
    remarks = notes.table_notes(rows, report, published)
    return table_of(title, names, figures, facts.facts(rows), remarks)


def ablation_table(rows: list[RowResults], report: Report) -> Table:
    """A column for each part that some rows have and others lack, as in the FRM-SNN paper's table 15."""
    over = _swept(rows, report)
    names: dict[str, list[str]] = {key: [] for key in _model_key(rows[0], over)}
    for row in rows:
        for key, text in _model_key(row, over).items():
            names[key].append(text)
    for name in over:
        values = [row.options.get(name) for row in rows]
        if all(isinstance(value, list) for value in values):
            for part in sorted({spell(part) for value in values for part in value or ()}):
                names[f"{name} {part}"] = [_YES if part in map(spell, value or ()) else _NO for value in values]
        else:
            names[name] = [
                _YES if it is True else _NO if it is False else _value(row, name)
                for it, row in zip(values, rows, strict=True)
            ]
    main = SCORES[report.task][0]
    changes = [columns.signed(Comparison([(row, rows[-1])], main.metric).mean, main) for row in rows[:-1]]
    figures = [*_scores(rows, report), (f"{main.heading} vs last", [*changes, ""])]
    remarks = notes.table_notes(rows, report, report.options.published)
    return table_of(f"Ablation on {facts.title(rows, report)}", names, figures, facts.facts(rows), remarks)


def further_measures(rows: Sequence[RowResults], report: Report, shown: Sequence[Measure]) -> list[Measure]:
    """What a table adds to its usual columns: a grid's validation score, patches' leakage, and the user's metric."""
    measures = []
    if grid_winners(rows, report.options.swept):
        measures.append(SCORES[report.task][0].on_validation)
    if any(map(sees_test_pixels, rows)):
        measures.append(IN_PATCHES)
    if report.measure.metric not in [measure.metric for measure in (*shown, *measures)]:
        measures.append(report.measure)
    return measures


def _scores(rows: Sequence[RowResults], report: Report) -> list[tuple[str, Sequence[str]]]:
    scores, costs = SCORES[report.task], [*columns.energy_measures(rows), *TIMES]
    figures: list[tuple[str, Sequence[str]]] = [("Seeds", columns.seeds_column(rows))]
    figures += [(measure.heading, column(rows, measure, swept=True)) for measure in scores]
    if report.options.published:
        figures += [(f"Published {measure.heading}", published_column(rows, measure)) for measure in scores]
    for measure in [*further_measures(rows, report, [*scores, *costs]), *costs]:
        figures.append((measure.heading, column(rows, measure, deviation=measure.is_score, swept=True)))
    return figures


def _most(rows: Sequence[RowResults], measure: Measure) -> str:
    figures = [figure for row in rows if (figure := spread(row, measure.metric))]
    return columns.written(max(figures, key=lambda figure: figure.mean, default=None), measure, deviation=False)


def _swept(rows: Sequence[RowResults], report: Report) -> list[str]:
    known = dict.fromkeys(name for row in rows for name in row.options)
    if misnamed := [name for name in report.options.over if name not in known]:
        raise unknown("option", misnamed[0], known, "report, over")
    values: dict[tuple[str, str, str], set[str]] = {}
    for row in rows:
        for name in row.options:
            values.setdefault((row.row.model, row.method, name), set()).add(_value(row, name))
    varying = {name for (*_, name), found in values.items() if len(found) > 1}
    # The order in which the study wrote its grids is the order of rows, then columns.
    entries = rows[0].manifest.written["models"]
    written = [name for entry in entries if isinstance(entry, dict) for name in entry]
    return list(report.options.over) or [name for name in dict.fromkeys([*written, *known]) if name in varying]


def _model_key(row: RowResults, over: Sequence[str]) -> dict[str, str]:
    """The label without the swept options, and the adapter."""
    label: Any = row.row.label
    for name in over:
        setting = f"{name}={_value(row, name)}"
        label = label.replace(f" ({setting})", "").replace(f"{setting}, ", "").replace(f", {setting})", ")")
    if row.manifest.written.get("adapters"):
        return {"Model": label, "Adapter": row.flagged(row.method)}
    return {"Model": row.flagged(label)}


def _value(row: RowResults, name: str) -> str:
    return spell(row.options[name]) if name in row.options else ""
