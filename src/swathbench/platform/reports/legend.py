"""The notes that hold for all of a report's tables: what its figures, marks and signs mean, and its hardware."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from swathbench.platform.cost.energy import FORMAT_1_METRICS
from swathbench.platform.layout import MARK_SIGNS, Cell, Mark, Sign, Table
from swathbench.platform.reports.selection import Report
from swathbench.platform.reports.significance import LEVEL
from swathbench.platform.reports.summary import hardware
from swathbench.platform.results.figures import MEMORY_FORMAT_1
from swathbench.platform.results.records import Tag
from swathbench.platform.results.study_results import RowResults

_MEASURED = {
    "classification": "Measured on test pixels, in percent",
    "saliency": "Measured on test images at each mask's size, by the MATLAB evaluator's rules",
}
_LEAKAGE = (
    "Overlap: test pixels within 8 pixels of a training or validation pixel.",
    "Same field: test pixels in a field that is trained on.",
)
_MARKS: dict[Mark, str] = {
    "tied": "cannot be told from the best",
    "better": "significantly better than the best, which a control or a grid's loser on validation cannot be",
    "untested": "not tested, for want of two shared seeds or of independent repeats",
}
_SIGNS = {
    Sign.LOWER_BOUND: "a lower bound, since some of the model's arithmetic is not counted (see operations.json)",
    Sign.UNSTEADY: "timed on a disturbed machine, or by a release that did not check, so it may be too slow",
    Sign.SHARED: "timed on a device that other trials shared",
    Sign.MIXED: "the seeds were not all made alike, as a note says",
}


def general_notes(report: Report, tables: Sequence[Table]) -> list[str]:
    """Explains only what the tables hold."""
    cells = [cell for table in tables for row in table.rows for cell in row if isinstance(cell, Cell) and cell]
    several = any(len(row.finished) > 1 for row in report.rows)
    over = "mean ± standard deviation over seeds" if several else "one seed, so no deviation"
    notes = [f"{_MEASURED[report.task]}; {over}."]
    notes += _LEAKAGE if report.task == "classification" else ()
    notes += _mark_notes(cells, report)
    notes += _cost_notes({cell.metric for cell in cells}, report)
    signs = {sign for cell in cells for sign in cell.signs}
    notes += [f"{sign}: {meaning}." for sign, meaning in _SIGNS.items() if sign in signs]
    credits = {row.table.dataset: row.table.credit for row in report.rows if row.table.credit}
    return [*notes, *_hardware_notes(report.rows), *(f"{name}: {credit}." for name, credit in credits.items())]


def _mark_notes(cells: Sequence[Cell], report: Report) -> Iterator[str]:
    marks = {cell.mark for cell in cells}
    yield from (f"{MARK_SIGNS[mark]}: {meaning}." for mark, meaning in _MARKS.items() if mark in marks)
    if "best" in marks:
        samples = "pixels (McNemar)" if report.task == "classification" else "images"
        yield (
            f"A score without a mark is significantly worse than the best, at {LEVEL:.0%} for its column and allowing "
            f"for the choice of the best. Tests are paired over shared seeds and, on one test set, also over {samples}."
        )


def _cost_notes(metrics: set[str], report: Report) -> Iterator[str]:
    if any(metric.startswith("cost/energy_") for metric in metrics):
        yield (
            f"Est. µJ: estimated for one sample on an event-driven 45 nm chip at {report.options.prices} prices, "
            "from counted operations; the events model unless another is named."
        )
    if metrics & set(FORMAT_1_METRICS.values()):
        yield (
            "Spiking networks stored by swathbench 0.1 have no events figure, and its paper and memory models were "
            "others. `run --retime` counts them again from their weights."
        )
    if MEMORY_FORMAT_1 in metrics:
        yield "Train MiB 0.1: as swathbench 0.1 measured it, with the weights counted twice."


def _hardware_notes(rows: Sequence[RowResults]) -> Iterator[str]:
    labels: dict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        ran_on = hardware(row)
        elsewhere = {Tag.TIMED_ON: "latency and throughput", Tag.TRAINED_ON: "training"}
        for run in row.finished:
            for tag, what in elsewhere.items():
                if run.tags.get(tag, ran_on[0] if ran_on else None) not in (None, *ran_on):
                    labels[f"{run.tags[tag]}, for {what}"][row.row.label] = None
        for description in ran_on:
            labels[description][row.row.label] = None
    for description, names in labels.items():
        yield f"Hardware: {description}" + (f" ({', '.join(names)})." if len(labels) > 1 else ".")
