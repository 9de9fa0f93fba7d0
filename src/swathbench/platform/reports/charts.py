"""Figures with axes: accuracy against cost, firing rates, and precision against recall."""

import io
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from swathbench.platform.reports import notes
from swathbench.platform.reports.columns import Measure
from swathbench.platform.reports.summary import spread
from swathbench.platform.results.study_results import RowResults

_MARKERS = "os^Dv"
_MOST_NAMED = 30


def pareto_front(points: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """The points (cost, score) that no other beats on both, cheapest first."""
    front: list[tuple[float, float]] = []
    for cost, score in sorted(points, key=lambda point: (point[0], -point[1])):
        if not front or score > front[-1][1]:
            front.append((cost, score))
    return front


def trade_off(rows: Sequence[RowResults], score: Measure, cost: Measure, axis: str) -> Figure | None:
    """Each row's mean score and its deviation against a cost."""
    figures = [(row.name, spread(row, cost.metric), spread(row, score.metric)) for row in rows]
    if not (points := [(name, x.mean, y.mean, y.deviation) for name, x, y in figures if x and y and x.mean > 0]):
        return None
    figure, axes = _blank(notes.title(rows))
    handles: list[tuple[Any, str]] = [
        (axes.errorbar(x, y, deviation, fmt=_MARKERS[at // 10 % len(_MARKERS)], color=f"C{at}", capsize=2), name)
        for at, (name, x, y, deviation) in enumerate(points)
    ]
    front = np.array(pareto_front([(x, y) for _, x, y, _ in points]))
    (line,) = axes.step(
        *front.T, "o--", where="post", color="0.4", markersize=12, fillstyle="none", linewidth=1, zorder=1
    )
    costs = [x for _, x, *_ in points]
    axes.set(xlabel=axis, ylabel=f"test {score.heading}", xscale="log", xlim=(min(costs) / 2, max(costs) * 2))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if max(costs) < 100 * min(costs) else (1,)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.margins(y=0.12)
    _legend(figure, [*handles[: _MOST_NAMED if len(handles) <= _MOST_NAMED else 0], (line, "Pareto front")])
    return figure


def firing(rows: Sequence[RowResults]) -> Figure | None:
    """The share of neurons that fire in a time step, for each spiking layer."""
    if not (spiking := [row for row in rows if spread(row, "ops/firing_rate")]):
        return None
    figure = Figure(figsize=(7, 1 + 2 * len(spiking)), layout="constrained")
    figure.suptitle(notes.title(rows))
    for axes, row in zip(figure.subplots(len(spiking), squeeze=False, sharey=True)[:, 0], spiking, strict=True):
        layers = json.loads(row.file("operations.json"))["layers"].values()
        rates = [100 * layer["spikes"] / layer["neuron_updates"] for layer in layers if layer["neuron_updates"]]
        axes.bar_label(axes.bar(list(map(str, range(1, len(rates) + 1))), rates), fmt="%.1f", fontsize=7)
        axes.set(xlabel="spiking layer, in order", ylabel="firing rate, %")
        axes.set_title(f"{row.name}, seed {row.finished[0].params['seed']}", fontsize=9)
    return figure


def precision_recall(rows: Sequence[RowResults]) -> Figure:
    """Each method's curve over the 256 thresholds, averaged over the test images."""
    figure, axes = _blank(notes.title(rows))
    handles = []
    for at, row in enumerate(rows):
        _, precision, recall, *_ = np.loadtxt(io.BytesIO(row.file("curves.csv")), delimiter=",", skiprows=1).T
        handles.append((axes.plot(recall, precision, "-" if at < 10 else "--", linewidth=1.2)[0], row.name))
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1))
    _legend(figure, handles)
    return figure


def _blank(title: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(7.5, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.set_title(title, fontsize=10)
    axes.grid(color="0.92")
    axes.set_axisbelow(True)
    return figure, axes


def _legend(figure: Figure, handles: Sequence[tuple[Any, str]]) -> None:
    figure.legend(*zip(*handles, strict=True), loc="outside right center", frameon=False, fontsize=8)
