"""Writes a study's results as text, Markdown, CSV or JSON."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from rich.cells import cell_len

from swathbench.platform.errors import unknown
from swathbench.platform.results.layout import aligned, plain_table
from swathbench.platform.results.study_results import StudyResults
from swathbench.platform.results.summary import hardware, spread
from swathbench.platform.results.tables import comparison
from swathbench.platform.results.text import csv_text, markdown_text, one_line

_CSV_METRICS = (
    "test/oa", "test/aa", "test/kappa", "test/pixels", "val/oa", "split/overlap", "split/same_field",
    "cost/parameters", "cost/train_s", "cost/test_s", "cost/latency_ms",
)  # fmt: skip


def _text(results: StudyResults) -> str:
    tables, notes = comparison(results)
    return "\n\n".join([*map(plain_table, tables), "\n".join(map(one_line, notes))]) + "\n"


def _markdown(results: StudyResults) -> str:
    def bullets(lines: Iterable[str]) -> str:
        return "\n".join(f"- {markdown_text(line)}" for line in lines)

    tables, notes = comparison(results)
    blocks = [f"# {markdown_text(results.manifest.name)}"]
    for table in tables:
        header, *rows = aligned([table.header, *table.rows], table.text_columns, markdown_text)
        rule = [
            "-" * max(2, cell_len(cell) - 1) + ("-" if at < table.text_columns else ":")
            for at, cell in enumerate(header)
        ]
        grid = "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows))
        blocks += [f"## {markdown_text(table.title)}", markdown_text(" ".join(table.facts)), grid, bullets(table.notes)]
    return "\n\n".join(filter(None, [*blocks, "## Notes", bullets(notes)])) + "\n"


def _csv(results: StudyResults) -> str:
    header = ["dataset", "split", "label", "model", "patch", "seeds", "failed", "missing", "hardware"]
    lines: list[list[Any]] = [header + [f"{metric}_{figure}" for metric in _CSV_METRICS for figure in ("mean", "std")]]
    for row in results.rows:
        patches = {seed.options.get("patch") for seed in row.seeds}
        line: list[Any] = [row.table.dataset, row.table.split_label, row.row.label, row.row.model]
        line += [patches.pop() if len(patches) == 1 else None]
        line += [*(len(row.having(status)) for status in ("finished", "failed", "missing")), "; ".join(hardware(row))]
        for metric in _CSV_METRICS:
            line += [figure.mean, figure.deviation] if (figure := spread(row, metric)) else [None, None]
        lines.append(line)
    return csv_text(lines)


def _json(results: StudyResults) -> str:
    finished = [run for run in results.runs() if run.pop("status") == "finished" and not run.pop("error")]
    return json.dumps(finished, indent=2, ensure_ascii=False) + "\n"


FORMATS: dict[str, Callable[[StudyResults], str]] = {"text": _text, "markdown": _markdown, "csv": _csv, "json": _json}
SUFFIXES = {".md": "markdown", ".csv": "csv", ".json": "json"}


def writer(format_name: str) -> Callable[[StudyResults], str]:
    """Finds the function that writes a format."""
    if format_name.casefold() not in FORMATS:
        raise unknown("format", format_name, FORMATS)
    return FORMATS[format_name.casefold()]
