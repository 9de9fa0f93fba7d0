"""Figures with axes: accuracy against cost, firing rates, and precision against recall."""

import io
import json
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from swathbench.platform.reports import facts
from swathbench.platform.reports.comparison import runs_by_seed
from swathbench.platform.reports.measures import Measure
from swathbench.platform.reports.summary import is_lower_bound, is_unsteady, spread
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
    """Each row's mean score and its deviation against a cost, on the seeds that all have if there are any."""
    priced = {row: price.mean for row in rows if (price := spread(row, cost.metric)) and price.mean > 0}
    if not priced:
        return None
    runs = {row: runs_by_seed(row, score.metric) for row in priced}
    shared = set.intersection(*map(set, runs.values()))
    figure, axes = _blank(facts.title(rows))
    handles: list[tuple[Any, str]] = []
    contenders = []
    for at, (row, x) in enumerate(priced.items()):
        scores = [run.metrics[score.metric] for seed, run in runs[row].items() if seed in shared or not shared]
        deviation = np.std(scores, ddof=1) if len(scores) > 1 else None
        marker, is_bound = _MARKERS[at // 10 % len(_MARKERS)], is_lower_bound(row, cost.metric)
        point = axes.errorbar(x, np.mean(scores), deviation, fmt=marker, color=f"C{at}", capsize=2)
        caveat = " (lower bound)" if is_bound else " (unsteady)" if is_unsteady(row, cost.metric) else ""
        handles.append((point, row.flagged(row.name) + caveat))
        if not row.row.is_control:
            contenders.append((x, float(np.mean(scores))))
    handles = handles if len(handles) <= _MOST_NAMED else []
    if contenders:
        style: Any = {"color": "0.4", "markersize": 12, "fillstyle": "none", "linewidth": 1, "zorder": 1}
        (line,) = axes.step(*np.array(pareto_front(contenders)).T, "o--", where="post", **style)
        handles.append((line, "Pareto front"))
    remarks = []
    if without := [row.name for row in rows if row not in priced]:
        remarks.append(f"No figure for {', '.join(without)}.")
    if shared and any(len(by_seed) > len(shared) for by_seed in runs.values()):
        remarks.append(f"Scores are those of the {len(shared)} seeds that all rows have.")
    axis = "\n".join([axis, *textwrap.wrap(" ".join(remarks), 80)])
    costs = list(priced.values())
    axes.set(xlabel=axis, ylabel=f"test {score.heading}", xscale="log", xlim=(min(costs) / 2, max(costs) * 2))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if max(costs) < 100 * min(costs) else (1,)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.margins(y=0.12)
    if handles:
        _legend(figure, handles)
    return figure


def firing(rows: Sequence[RowResults]) -> Figure | None:
    """The share of neurons that fire in a time step, for each spiking layer."""
    if not (spiking := [row for row in rows if spread(row, "ops/firing_rate")]):
        return None
    figure = Figure(figsize=(7, 1 + 2 * len(spiking)), layout="constrained")
    figure.suptitle(facts.title(rows))
    for axes, row in zip(figure.subplots(len(spiking), squeeze=False, sharey=True)[:, 0], spiking, strict=True):
        layers = json.loads(row.file("operations.json"))["layers"].values()
        rates = [100 * layer["spikes"] / layer["neuron_updates"] for layer in layers if layer["neuron_updates"]]
        axes.bar_label(axes.bar(list(map(str, range(1, len(rates) + 1))), rates), fmt="%.1f", fontsize=7)
        axes.set(xlabel="spiking layer, in order", ylabel="firing rate, %")
        axes.set_title(f"{row.name}, seed {row.finished[0].params['seed']}", fontsize=9)
    return figure


def precision_recall(rows: Sequence[RowResults]) -> Figure:
    """Each method's curve over the 256 thresholds, averaged over the test images."""
    figure, axes = _blank(facts.title(rows))
    handles = []
    for at, row in enumerate(rows):
        _, precision, recall, *_ = np.loadtxt(io.BytesIO(row.file("curves.csv")), delimiter=",", skiprows=1).T
        handles.append(
            (axes.plot(recall, precision, "-" if at < 10 else "--", linewidth=1.2)[0], row.flagged(row.name))
        )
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
