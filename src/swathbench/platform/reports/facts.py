"""What is said above a table: its dataset and split, its seeds, how many samples each part has, and its leakage."""

from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean

from swathbench.platform.layout import assignments, number_list
from swathbench.platform.reports.selection import Report
from swathbench.platform.results.records import StoredRun
from swathbench.platform.results.run_files import DamagedError
from swathbench.platform.results.study_results import RowResults

_PARTS = {"train": "training", "val": "validation", "test": "test"}


def title(rows: Sequence[RowResults], report: Report | None = None) -> str:
    """Names the dataset and its split or corruption, and the study if another table of the report has that title."""
    text = _place(rows[0])
    if report and sum(_place(table[0]) == text for table in report.tables) > 1:
        return f"{text}, in {rows[0].manifest.name}"
    return text


def facts(rows: Sequence[RowResults], leakage: bool = True) -> list[str]:
    """The seeds, the counts and, for a classification's scores, the leakage."""
    is_scene = rows[0].manifest.task == "classification"
    if not any(row.table.counts.get("train", True) for row in rows):
        seeds = number_list(seed.expected.seed for row in rows for seed in row.seeds)
        return [f"Seeds: {seeds}.", f"{rows[0].table.counts['test']:,} test images; the dataset has no others."]
    lines = [_seeds(rows, "split" if is_scene else "choice of validation images")]
    runs = _one_run_a_split(rows)
    if not runs:
        return lines
    if is_scene:
        counts = f"{_counts(runs, 'pixels')}."
        return [*lines, f"{counts} {_leakage([run for _, run in runs])}" if leakage else counts]
    return [*lines, f"{_counts(runs, 'images')}, the dataset's own test set."]


def training_size(rows: Sequence[RowResults]) -> float | None:
    """How many pixels a table's models are trained on, on average over its splits."""
    counts = [_count(row, run, "train", "pixels") for row, run in _one_run_a_split(rows)]
    known = [count for count in counts if count is not None]
    return fmean(known) if known else None


def _place(row: RowResults) -> str:
    table = row.table
    kind = " split" if row.manifest.task == "classification" else ""
    options = f" ({assignments(table.split_options)})" if table.split_options else ""
    label = table.split_label.partition(" (")[0]
    return f"{table.dataset}, {table.split}{kind}{options}" + (f": {label}" if label != table.split else "")


def _seeds(rows: Sequence[RowResults], split: str) -> str:
    own = [row for row in rows if row.row.model] or rows
    expected = [seed.expected for row in own for seed in row.seeds]
    seeds, split_seeds = {run.seed for run in expected}, {run.split_seed for run in expected}
    searched = any(row.row.searches for row in rows)
    protocol = ""
    if len(split_seeds) > 1:
        protocol = f", each with its own {split}" + (" and search" if searched else "")
        if any(run.seed != run.split_seed for run in expected):
            protocol = f"; the rows draw the {split} differently"
    elif seeds != split_seeds or searched:
        protocol = f", on one {split} drawn with seed {min(split_seeds)}"
    return f"Seed{'s' if len(seeds) > 1 else ''} {number_list(seeds)}{protocol}."


def _one_run_a_split(rows: Sequence[RowResults]) -> list[tuple[RowResults, StoredRun]]:
    """A run that has its training size is taken before one of format 1, which also measured less leakage."""
    runs = [(row, run) for row in rows if row.row.model for run in row.finished]
    runs.sort(key=lambda pair: "train/pixels" in pair[1].metrics or bool(pair[0].table.counts))
    return list({run.params["split_seed"]: (row, run) for row, run in runs}.values())


def _counts(runs: Sequence[tuple[RowResults, StoredRun]], unit: str) -> str:
    parts, varies = [], False
    for part, name in _PARTS.items():
        counts = [count for row, run in runs if (count := _count(row, run, part, unit)) is not None]
        varies = varies or len(set(counts)) > 1
        parts.append(f"{fmean(counts):,.0f} {name}" if counts else f"an unrecorded number of {name}")
    text = f"{parts[0]}, {parts[1]} and {parts[2]} {unit}" + (" on average" if varies else "")
    return text[0].upper() + text[1:]


def _count(row: RowResults, run: StoredRun, part: str, unit: str) -> float | None:
    """Format 1 has some counts only in the run's files."""
    if part in row.table.counts:
        return row.table.counts[part]
    if f"{part}/{unit}" in run.metrics:
        return run.metrics[f"{part}/{unit}"]
    with suppress(DamagedError, ValueError, EOFError):
        if unit == "pixels":
            return float(row.array(f"split/{part}.npy", run).sum())
        if part == "test":
            return row.store.files.read(run, "images.csv")["images.csv"].count(b"\n") - 1
    return None


def _leakage(runs: Sequence[StoredRun]) -> str:
    measured = [run.metrics for run in runs if "split/overlap" in run.metrics]
    if not measured:
        return "Leakage: not known."
    overlap, same_field = (fmean(run[name] for run in measured) for name in ("split/overlap", "split/same_field"))
    return f"Leakage: overlap {overlap:.1f}%, same field {same_field:.1f}%."
