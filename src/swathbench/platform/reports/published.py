"""Figures from papers, and which of them a measured row may stand beside."""

import csv
import json
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any

from swathbench.platform.options import spell
from swathbench.platform.reports.summary import Spread
from swathbench.platform.results.manifest import ExpectedTable
from swathbench.platform.results.study_results import RowResults
from swathbench.platform.training.recipe import Recipe

_FOLDER = Path(__file__).parents[2] / "published"
_PROTOCOLS = {"classification": ("random", {"per_class": 200}), "saliency": ("clean", {})}
_NO_EFFECT = ("precision", "cuda_graph", "map")
_RECIPE = tuple(option.name for option in fields(Recipe))


@dataclass(frozen=True)
class Published:
    """One row of a paper's table."""

    source: str
    dataset: str
    model: str
    options: dict[str, str]
    figures: dict[str, Spread]


def published_for(task: str, table: ExpectedTable) -> list[Published]:
    """The rows that were obtained on a table's dataset under its protocol."""
    same_protocol = (table.split, table.split_options) == _PROTOCOLS[task]
    return [row for row in _read(task) if row.dataset == table.benchmark and same_protocol]


def counterpart(row: RowResults) -> Published | None:
    """The published row of the same network. The training may differ; see `departures`."""
    for candidate in published_for(row.manifest.task, row.table):
        expected = {name: _text(value) for name, value in row.row.defaults.items()} | candidate.options
        compared = expected.keys() - {*_RECIPE, *_NO_EFFECT}
        if candidate.model == row.row.model and all(_text(row.options.get(it)) == expected[it] for it in compared):
            return candidate
    return None


def departures(row: RowResults) -> dict[str, Any]:
    """Where a row's training is not its model's published recipe."""
    options = {name: value for name, value in row.options.items() if name in _RECIPE and name not in _NO_EFFECT}
    return {name: value for name, value in options.items() if value != row.row.defaults.get(name)}


def _text(value: Any) -> str:
    return json.dumps(sorted(value), separators=(",", ":")) if isinstance(value, list) else spell(value)


@cache
def _read(task: str) -> list[Published]:
    with (_FOLDER / f"{task}.csv").open(encoding="utf-8") as file:
        return list(map(_parse, csv.DictReader(file)))


def _parse(cells: dict[str, str]) -> Published:
    figures = {
        name: Spread(float(text), float(cells[f"{name}_std"]) if f"{name}_std" in cells else None)
        for name, text in cells.items()
        if "/" in name and text and not name.endswith("_std")
    }
    classes = enumerate(cells.get("classes", "").split(), 1)
    figures |= {f"test/class/{code}": Spread(float(text), None) for code, text in classes}
    options = dict(pair.split("=") for pair in cells["options"].split())
    return Published(cells["source"], cells["dataset"], cells["model"], options, figures)
