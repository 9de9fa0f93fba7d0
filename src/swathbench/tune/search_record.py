"""A search's own run in MLflow, under which its trials nest: the winner, every trial in a table, and plots."""

import io
import warnings
from collections.abc import Callable
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from swathbench.platform.options import spell
from swathbench.platform.results.manifest import SearchOutcome
from swathbench.platform.results.recording import row_params, row_tags
from swathbench.platform.results.records import Record, Status, Tag, now
from swathbench.platform.study.plan import Plan
from swathbench.platform.study.searching import higher_is_better
from swathbench.platform.text import csv_text
from swathbench.tune.search import Search
from swathbench.tune.trial import Trial

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FEWEST_FOR_IMPORTANCE = 4
_OUTSIDE: dict[str, Any] = {"facecolors": "none", "edgecolors": "0.5", "label": "breaks a constraint"}


def search_record(search: Search, plan: Plan, status: Status) -> Record:
    """Describes a search. Names that can change under one key are tags, since MLflow's parameters cannot change."""
    spec, settings = search.spec, search.spec.settings
    space = {name: distribution.written for name, distribution in spec.row.configuration.space.items()}
    method = {"search.objectives": settings.objectives, "search.constraints": list(map(str, settings.constraints))}
    params = row_params(spec.row, {**spec.row.configuration.options, **space, **method, "split_seed": spec.split_seed})
    names = {
        name: params.pop(name) for name in list(params) if name in ("label", "dataset") or name.startswith("split.")
    }
    tags = {**row_tags(spec.row, plan), **names, Tag.SEARCH: spec.key}
    return Record(spec.key, "search", f"search: {spec.title}", status, now(), now(), params=params, tags=tags)


def concluded_record(search: Search, plan: Plan, outcome: SearchOutcome) -> tuple[Record, dict[str, bytes]]:
    """Adds the outcome."""
    record = search_record(search, plan, "FINISHED" if outcome.winner else "FAILED")
    counts = {"complete": 0, "stopped": 0, "failed": 0} | outcome.states
    record.metrics = {f"trials/{state}": count for state, count in counts.items()}
    artifacts = {"trials.csv": _trial_table(search, outcome).encode()}
    if outcome.winner:
        record.tags[Tag.CHOSEN] = spell(outcome.winner.chosen)
        record.metrics |= {f"winner/{name}": value for name, value in outcome.winner.metrics.items()}
        plots = {"history.png": _history}
        plots |= {"importance.png": _importance} if len(search.trials) >= _FEWEST_FOR_IMPORTANCE else {}
        plots |= {"front.png": _front} if len(search.spec.settings.objectives) > 1 else {}
        artifacts |= {name: _png(draw, search, outcome) for name, draw in plots.items()}
    return record, artifacts


def _trial_table(search: Search, outcome: SearchOutcome) -> str:
    options, metrics = list(search.spec.row.configuration.space), list(dict.fromkeys(search.spec.settings.metrics))
    front = {candidate.number for candidate in outcome.front}
    rows = (
        [number, trial.state, number in front]
        + [value if isinstance(value := trial.chosen[name], float) else spell(value) for name in options]
        + [trial.metrics.get(name) for name in metrics]
        for number, trial in sorted(search.trials.items())
    )
    return csv_text([["trial", "state", "on_front", *options, *metrics], *rows])


def _png(draw: "Callable[[Axes, Search, SearchOutcome], None]", search: Search, outcome: SearchOutcome) -> bytes:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.set_title(search.spec.title, fontsize=10, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    draw(axes, search, outcome)
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about letters that the font lacks
        figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def _history(axes: "Axes", search: Search, outcome: SearchOutcome) -> None:
    objective = search.spec.settings.objectives[0]
    feasible = sorted(search.ranked(), key=lambda trial: trial.number)
    numbers, values = [trial.number for trial in feasible], [trial.metrics[objective] for trial in feasible]
    best = list(accumulate(values, max if higher_is_better(objective) else min))
    axes.step([*numbers, max(search.trials)], [*best, best[-1]], where="post", color="C1", label="best so far")
    axes.scatter(numbers, values, color="C0", zorder=2, label="complete")
    if outside := _outside(search):
        axes.scatter([it.number for it in outside], [it.metrics[objective] for it in outside], **_OUTSIDE)
    for state, marker, colour in (("stopped", "|", "0.4"), ("failed", "x", "C3"), ("timed-out", "+", "C3")):
        if ended := [number for number, trial in search.trials.items() if trial.state == state]:
            along_the_axis = axes.get_xaxis_transform()
            axes.plot(ended, [0.02] * len(ended), marker, color=colour, transform=along_the_axis, label=state)
    axes.set(xlabel="trial", ylabel=objective)
    axes.margins(y=0.1)
    axes.locator_params(axis="x", integer=True)
    _legend(axes)


def _importance(axes: "Axes", search: Search, outcome: SearchOutcome) -> None:
    trials = search.trials.values()
    complete = sorted((trial for trial in trials if trial.state == "complete"), key=search.costs)
    stopped = sorted((it for it in trials if it.state == "stopped"), key=lambda it: max(it.rungs.items()), reverse=True)
    others = [trial for trial in trials if trial.state not in ("complete", "stopped")]
    shares = search.sampler.importances([*complete, *stopped, *others])
    axes.bar_label(axes.barh(list(shares)[::-1], list(shares.values())[::-1], height=0.6), fmt="%.2f", padding=3)
    axes.set(xlabel=f"importance for {search.spec.settings.objectives[0]}, from {len(trials)} trials", xlim=(0, 1.08))


def _front(axes: "Axes", search: Search, outcome: SearchOutcome) -> None:
    y, x = search.spec.settings.objectives[:2]
    ranked, front = search.ranked(), sorted(outcome.front, key=lambda candidate: candidate.metrics[x])
    axes.scatter([it.metrics[x] for it in ranked], [it.metrics[y] for it in ranked], color="C0", label="complete")
    if outside := _outside(search):
        axes.scatter([it.metrics[x] for it in outside], [it.metrics[y] for it in outside], **_OUTSIDE)
    line = "-" if len(search.spec.settings.objectives) == 2 else ""
    axes.plot(
        [it.metrics[x] for it in front], [it.metrics[y] for it in front], f"o{line}", color="C1", label="Pareto front"
    )
    for candidate in front:
        place = (candidate.metrics[x], candidate.metrics[y])
        axes.annotate(str(candidate.number), place, (-3, 5), textcoords="offset points", fontsize=8, ha="right")
    axes.set(xlabel=x, ylabel=y)
    _legend(axes)


def _outside(search: Search) -> list[Trial]:
    feasible = {trial.number for trial in search.ranked()}
    return [trial for trial in search.trials.values() if trial.state == "complete" and trial.number not in feasible]


def _legend(axes: "Axes") -> None:
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=5, frameon=False, fontsize=8)
