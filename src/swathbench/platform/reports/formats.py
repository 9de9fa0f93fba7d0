"""Writes a report in each format."""

import io
import json
from collections.abc import Callable, Iterable
from typing import Any

from swathbench.platform.errors import unknown
from swathbench.platform.layout import markdown_grid, plain_table
from swathbench.platform.reports import measures
from swathbench.platform.reports.latex import latex
from swathbench.platform.reports.p_values import ranking_of, verdict
from swathbench.platform.reports.page import html_page
from swathbench.platform.reports.published import counterpart
from swathbench.platform.reports.ranking import Ranking
from swathbench.platform.reports.selection import Report
from swathbench.platform.reports.summary import conditions, hardware, is_lower_bound, is_unsteady, spread
from swathbench.platform.reports.tables import report_tables
from swathbench.platform.results.study_results import RowResults
from swathbench.platform.text import csv_text, markdown_text, one_line

_ALSO = {
    "classification": (
        *("train/pixels", "val/pixels", "test/pixels", "val/oa"),
        *("split/overlap", "split/same_field", "split/in_patches", "split/fitted_on_test"),
    ),
    "saliency": ("val/s", "cost/image_ms"),
}


def _text(report: Report) -> str:
    tables, notes = report_tables(report)
    starred = any(getattr(cell, "mark", None) == "best" for table in tables for row in table.rows for cell in row)
    return "\n\n".join([*map(plain_table, tables), "\n".join(map(one_line, ["*: the best."] * starred + notes))]) + "\n"


def _markdown(report: Report) -> str:
    def bullets(lines: Iterable[str]) -> str:
        return "\n".join(f"- {markdown_text(line)}" for line in lines)

    tables, notes = report_tables(report)
    blocks = [f"# {markdown_text(report.name)}"]
    for table in tables:
        grid = markdown_grid(table)
        blocks += [f"## {markdown_text(table.title)}", markdown_text(" ".join(table.facts)), grid, bullets(table.notes)]
    return "\n\n".join(filter(None, [*blocks, "## Notes", bullets(notes)])) + "\n"


def _records(report: Report) -> list[dict[str, Any]]:
    """A line for each row, whatever the layout."""
    scores = [measure.metric for measure in measures.SCORES[report.task]]
    metrics = [*scores, *_ALSO[report.task], *(measure.metric for measure in (*measures.TIMES, *measures.COSTS))]
    metrics = list(dict.fromkeys([*metrics, report.measure.metric]))
    rankings = {row: ranking for rows in report.tables for ranking in [ranking_of(rows, report)] for row in rows}
    if report.options.layout == "per-class":
        names = {name for row in report.rows for run in row.finished for name in run.metrics}
        metrics += sorted((name for name in names if name.startswith("test/class/")), key=lambda it: (len(it), it))
    records = []
    for row in report.rows:
        record: dict[str, Any] = {"dataset": row.table.dataset}
        if report.task == "classification":
            record |= {"split": row.table.split_label, "label": row.row.label, "model": row.row.model}
            record["patch"] = row.options.get("patch")
        else:
            record |= {"corruption": row.table.split, "severity": row.table.split_options.get("severity")}
            record |= {"label": row.row.label, "model": row.row.model, "adapter": row.method}
        record |= {"seeds": len(row.finished)} | {status: len(row.having(status)) for status in ("failed", "missing")}
        record |= {"hardware": "; ".join(hardware(row)), "options": json.dumps(row.options, ensure_ascii=False)}
        figures = {metric: spread(row, metric) for metric in metrics}
        if report.options.published:
            cited = counterpart(row)
            figures |= {f"published/{metric}": cited.figures.get(metric) if cited else None for metric in scores}
        for name, figure in figures.items():
            record |= {f"{name}_mean": figure and figure.mean, f"{name}_std": figure and figure.deviation}
        records.append(record | _caveats(row, report) | _test_fields(row, rankings[row], report))
    return records


def _caveats(row: RowResults, report: Report) -> dict[str, Any]:
    """What tables say with signs and flags."""
    cited = counterpart(row) if report.options.published else None
    caveats: dict[str, Any] = {
        "control": row.row.is_control,
        "seeds_differ_in": ", ".join(conditions(row.finished)),
        "energy_is_lower_bound": is_lower_bound(row, measures.LAYER_ENERGY.metric),
        "timing_is_unsteady": is_unsteady(row, measures.LATENCY.metric),
    }
    if report.task == "saliency":
        caveats |= {f"{part}/images": row.table.counts.get(part) for part in ("train", "val", "test")}
    if report.options.published:
        caveats["published/misprints"] = " ".join(cited.misprints if cited else ())
    return caveats


def _test_fields(row: RowResults, ranking: Ranking, report: Report) -> dict[str, Any]:
    standing = ranking.standings.get(row)
    comparison = standing.comparison if standing else None
    test, bounds = (comparison.test, comparison.interval) if comparison else (None, None)
    return {
        "compared_on": report.measure.metric,
        "compared_with": ranking.reference.name if ranking.reference else "",
        "shared_seeds": len(comparison.seeds) if comparison else None,
        "difference": comparison.mean if comparison else None,
        "difference_low": bounds[0] if bounds else None,
        "difference_high": bounds[1] if bounds else None,
        "test_unit": test.unit if test else "",
        "p": test.p if test else None,
        "p_adjusted": standing.adjusted_p if standing else None,
        "verdict": verdict(standing) if standing else "",
    }


def _csv(report: Report) -> str:
    records = _records(report)
    return csv_text([list(records[0]), *(record.values() for record in records)])


def _parquet(report: Report) -> bytes:
    import pyarrow
    from pyarrow import parquet

    table = pyarrow.Table.from_pylist(_records(report))
    numbers = [it.with_type(pyarrow.float64()) if pyarrow.types.is_null(it.type) else it for it in table.schema]
    parquet.write_table(table.cast(pyarrow.schema(numbers)), buffer := io.BytesIO())
    return buffer.getvalue()


def _json(report: Report) -> str:
    runs = (run for row in report.rows for run in row.runs())
    finished = [run for run in runs if run.pop("status") == "finished" and not run.pop("error")]
    return json.dumps(finished, indent=2, ensure_ascii=False) + "\n"


FORMATS: dict[str, Callable[[Report], str | bytes]] = {
    "text": _text,
    "markdown": _markdown,
    "latex": latex,
    "csv": _csv,
    "parquet": _parquet,
    "json": _json,
    "html": html_page,
}
SUFFIXES = {".md": "markdown", ".tex": "latex", ".htm": "html"} | {f".{name}": name for name in FORMATS}


def writer(format_name: str) -> Callable[[Report], str | bytes]:
    """Finds the function that writes a format."""
    if format_name.casefold() not in FORMATS:
        raise unknown("format", format_name, FORMATS)
    return FORMATS[format_name.casefold()]
