"""Writes one set of scores."""

import json
from collections.abc import Callable, Mapping

from swathbench.platform.errors import unknown
from swathbench.platform.layout import Table, latex_grid, markdown_grid, plain_table
from swathbench.platform.text import csv_text

Metrics = Mapping[str, float]


def _table(metrics: Metrics) -> Table:
    rows = [[name, f"{value:.4f}"] for name, value in metrics.items()]
    return Table("", ["Metric", "By the MATLAB evaluator's rules"], rows)


_FORMATS: dict[str, Callable[[Metrics], str]] = {
    "text": lambda metrics: plain_table(_table(metrics)) + "\n",
    "markdown": lambda metrics: markdown_grid(_table(metrics)) + "\n",
    "latex": lambda metrics: latex_grid(_table(metrics)) + "\n",
    "csv": lambda metrics: csv_text([metrics, metrics.values()]),
    "json": lambda metrics: json.dumps(metrics, indent=2) + "\n",
}


def score_writer(format_name: str) -> Callable[[Metrics], str]:
    """Finds the function that writes a format."""
    if format_name.casefold() not in _FORMATS:
        raise unknown("format", format_name, _FORMATS)
    return _FORMATS[format_name.casefold()]
