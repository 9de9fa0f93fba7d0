"""What is said around a table: its protocol, what is missing, and how its figures were obtained."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from swathbench.platform.layout import Table, assignments, number_list
from swathbench.platform.reports.columns import SHARED
from swathbench.platform.reports.published import counterpart, departures
from swathbench.platform.reports.selection import Report
from swathbench.platform.reports.summary import SIGNIFICANCE, hardware
from swathbench.platform.results.manifest import ExpectedSearch, Manifest
from swathbench.platform.results.records import StoredRun, Tag
from swathbench.platform.results.study_results import RowResults
from swathbench.platform.text import class_name

_MEASURED = {
    "classification": "Measured on test pixels, in percent",
    "saliency": "Measured on test images at each mask's size, by the MATLAB evaluator's rules",
}
_LEAKAGE = (
    "Overlap: test pixels within 8 pixels of a training or validation pixel.",
    "Same field: test pixels in a field that is trained on.",
)


def title(rows: Sequence[RowResults]) -> str:
    """Names the dataset and its split or corruption."""
    table, kind = rows[0].table, " split" * (rows[0].manifest.task == "classification")
    options = f" ({assignments(table.split_options)})" if table.split_options else ""
    label = table.split_label.partition(" (")[0]
    return f"{table.dataset}, {table.split}{kind}{options}" + (f": {label}" if label != table.split else "")


def facts(rows: Sequence[RowResults]) -> list[str]:
    """The seeds, and for a classification the test pixels and the leakage."""
    own = [row for row in rows if row.row.model] or rows
    expected = [seed.expected for row in own for seed in row.seeds]
    seeds, split_seeds = {run.seed for run in expected}, {run.split_seed for run in expected}
    searched, scene = any(row.row.searches for row in rows), rows[0].manifest.task == "classification"
    split = "split" if scene else "choice of validation images"
    protocol = ""
    if len(split_seeds) > 1:
        protocol = f", each with its own {split}" + " and search" * searched
        if any(run.seed != run.split_seed for run in expected):
            protocol = f"; the rows' studies draw the {split} differently"
    elif seeds != split_seeds or searched:
        protocol = f", on one {split} drawn with seed {min(split_seeds)}"
    lines = [f"Seed{'s' * (len(seeds) > 1)} {number_list(seeds)}{protocol}."]
    if scene and (by_split := {run.params["split_seed"]: run.metrics for row in rows for run in row.finished}):
        pixels, overlap, same_field = (
            sum(metrics[name] for metrics in by_split.values()) / len(by_split)
            for name in ("test/pixels", "split/overlap", "split/same_field")
        )
        mean = " on average" * (len({metrics["test/pixels"] for metrics in by_split.values()}) > 1)
        lines += [f"{pixels:,.0f} test pixels{mean}. Leakage: overlap {overlap:.1f}%, same field {same_field:.1f}%."]
    return lines + ([] if scene else ["The dataset's own test set."])


def table_notes(rows: Sequence[RowResults], published: bool) -> list[str]:
    """What a reader must know about some rows."""
    several = len({row.table.split_label for row in rows}) > 1
    notes = [*rows[0].table.notes, *_class_notes(rows), *(note for row in rows for note in _row_notes(row, several))]
    if published and (sources := [it.source for it in map(counterpart, rows) if it]):
        notes.append(f"Published: {'; '.join(dict.fromkeys(sources))}.")
        changed = defaultdict(list)
        for row in filter(counterpart, rows):
            changed[assignments(departures(row))].append(row.name)
        for how, names in changed.items():
            notes += [
                f"Not the published recipe ({how}): {'all' if len(names) == len(rows) else ', '.join(names)}."
            ] * bool(how)
    return list(dict.fromkeys(notes))


def general_notes(report: Report, tables: Sequence[Table]) -> list[str]:
    """What holds for every table."""
    cells = [cell for table in tables for row in (table.header, *table.rows) for cell in row]
    marks = {getattr(cell, "mark", None) for cell in cells}
    several = any(len(row.finished) > 1 for row in report.rows)
    over = "mean ± standard deviation over seeds" if several else "one seed, so no deviation and no test"
    notes = [f"{_MEASURED[report.task]}; {over}.", *_LEAKAGE * (report.task == "classification")]
    if several and "best" in marks:
        notes += [
            f"†: cannot be told from the best by a paired t-test over seeds (Holm's correction, {SIGNIFICANCE:.0%})."
        ]
    if any(cell.startswith("Est. µJ") for cell in cells):
        notes += [
            f"Est. µJ: estimated for one sample on an event-driven 45 nm chip at {report.options.prices} prices, "
            "from counted operations; the events model unless another is named."
        ]
    if any(cell.endswith(SHARED) for cell in cells):
        notes += [f"{SHARED}: timed on a device that other trials shared."]
    credits = {row.table.dataset: row.table.credit for row in report.rows if row.table.credit}
    return [*notes, *_hardware_notes(report.rows), *(f"{name}: {credit}." for name, credit in credits.items())]


def _class_notes(rows: Sequence[RowResults]) -> Iterator[str]:
    by_split = {run.params.get("split_seed"): (row, run) for row in rows for run in row.finished}
    meanings = {"split.untested": "Not tested, so not in AA", "split.untrained": "Tested but never trained on"}
    for tag, meaning in meanings.items():
        if counts := Counter(name for row, run in by_split.values() for name in _classes_in(tag, row, run)):
            names = (
                name if count == len(by_split) else f"{name} ({count} of {len(by_split)} splits)"
                for name, count in counts.items()
            )
            yield f"{meaning}: {', '.join(names)}."


def _classes_in(tag: str, row: RowResults, run: StoredRun) -> list[str]:
    """The classes that a tag of a run names, by the names that they have now."""
    names = json.loads(run.tags.get(tag, "[]"))
    if not names or row.table.class_names is None or row.store.files.damage(run):
        return names
    is_of_tested = tag == "split.untrained"
    return [
        class_name(code, row.table.class_names)
        for code, (name, _) in row.legend(run).items()
        if name in names and (f"test/class/{code}" in run.metrics) == is_of_tested
    ]


def _row_notes(row: RowResults, with_place: bool) -> Iterator[str]:
    label = row.name + f", {row.table.split_label}" * with_place
    for search in row.row.searches:
        which = f", split {search.split_seed}" if len(row.row.searches) > 1 else ""
        searched = row.name if any(name.startswith("adapter.") for name in row.row.space) else row.row.label
        yield f"{searched}{which}: {_search_note(search, row.manifest)}"
    failures = defaultdict(list)
    for seed in row.having("failed"):
        failures[seed.stored.tags[Tag.ERROR] if seed.stored else ""].append(seed.expected.seed)
    for error, seeds in failures.items():
        yield f"{label}: seed {number_list(seeds)} failed: {error}"
    if missing := row.having("missing"):
        yield f"{label}: seed {number_list(seed.expected.seed for seed in missing)} not run."
    if len(hardware(row)) > 1:
        yield f"{label}: times are left out, since its seeds ran on different hardware."
    if row.options.get("refit_epochs"):
        yield f"{row.row.label}: trained on the validation pixels too, for {row.options['refit_epochs']} last epochs."
    if row.row.from_run:
        yield f"{row.row.label}: the model of run {row.row.from_run}, not trained again."


def _search_note(search: ExpectedSearch, manifest: Manifest) -> str:
    if not (outcome := search.outcome):
        return "the search has not ended."
    others = ", ".join(f"{count} {state}" for state, count in outcome.states.items() if state != "complete")
    trials = f"{sum(outcome.states.values())} trials" + (f" ({others})" if others else "")
    within = f" with {' and '.join(manifest.constraints)}" if manifest.constraints else ""
    if not outcome.winner:
        return f"no winner: none of {trials} finished{within}."
    return f"{assignments(outcome.winner.chosen)}, the best of {trials} on {manifest.objectives[0]}{within}."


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
