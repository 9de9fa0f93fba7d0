"""Figures from papers, and which of them a measured row may stand beside."""

import csv
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from statistics import fmean, median
from typing import Any

from swathbench.platform.options import spell
from swathbench.platform.reports.summary import Spread
from swathbench.platform.results.manifest import ExpectedTable
from swathbench.platform.results.study_results import RowResults
from swathbench.platform.training.recipe import Recipe

_FOLDER = Path(__file__).parents[2] / "published"
_PROTOCOLS = {"classification": ("random", {"per_class": 200}), "saliency": ("clean", {})}
_NO_EFFECT = ("precision", "cuda_graph", "map")
_HARDWARE = {"Li et al. 2025": "an RTX 4060 Ti with a Core i5-12400F"}
# Rounding moves these by a few hundredths, and other seeds move kappa by about a tenth.
_MOST_KAPPA_DRIFT, _MOST_AA_DRIFT = 0.5, 0.03
_RECIPE = tuple(option.name for option in fields(Recipe))


@dataclass(frozen=True)
class Published:
    """One row of a paper's table. `misprints` says, by metric, why a figure cannot be right."""

    source: str
    dataset: str
    model: str
    options: dict[str, str]
    figures: dict[str, Spread]
    misprints: dict[str, str] = field(default_factory=dict)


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


def paper_hardware(cited: Published) -> str | None:
    """What a paper says that it ran on."""
    return _HARDWARE.get(cited.source.partition(",")[0])


def provenance(row: RowResults, beside_published: bool) -> Iterator[tuple[str, str]]:
    """Yields a built-in's name, and what a reader of its results must know about its defaults."""
    names = [row.row.model, row.row.adapter.name if row.row.adapter else ""]
    for entry in _provenance():
        if entry["when"] == "always" or beside_published:
            yield from ((name, entry["note"]) for name in names if name in entry["plugins"].split())


def _text(value: Any) -> str:
    return json.dumps(sorted(value), separators=(",", ":")) if isinstance(value, list) else spell(value)


@cache
def _read(task: str) -> list[Published]:
    with (_FOLDER / f"{task}.csv").open(encoding="utf-8") as file:
        rows = list(map(_parse, csv.DictReader(file)))
    return [replace(row, misprints=_misprints(row, rows)) for row in rows]


def _misprints(row: Published, rows: Sequence[Published]) -> dict[str, str]:
    """On one test set, kappa's shortfall from 100 is nearly a fixed multiple of OA's."""
    if "test/kappa" not in row.figures:
        return {}

    def shortfall(of: Published, score: str) -> float:
        return 100 - of.figures[f"test/{score}"].mean

    alike = [other for other in rows if other.dataset == row.dataset and "test/kappa" in other.figures]
    ratio, found = median(shortfall(other, "kappa") / shortfall(other, "oa") for other in alike), {}
    if shortfall(row, "kappa") < shortfall(row, "oa"):
        found["test/kappa"] = "the published kappa is above its OA, which cannot be"
    elif abs(shortfall(row, "kappa") - ratio * shortfall(row, "oa")) > _MOST_KAPPA_DRIFT:
        found["test/kappa"] = f"the published OA would give a kappa near {100 - ratio * shortfall(row, 'oa'):.1f}"
    classes = [figure.mean for name, figure in row.figures.items() if name.startswith("test/class/")]
    if classes and abs(fmean(classes) - row.figures["test/aa"].mean) > _MOST_AA_DRIFT:
        found["test/aa"] = f"the published classes average {fmean(classes):.2f}, which is not the published AA"
    return found


@cache
def _provenance() -> list[dict[str, str]]:
    with (_FOLDER / "provenance.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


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
