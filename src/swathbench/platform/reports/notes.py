"""What is said below a table: what is missing, and where its rows are not on equal terms."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from swathbench.platform.layout import assignments, number_list
from swathbench.platform.reports.measures import IN_PATCHES, SCORES
from swathbench.platform.reports.published import counterpart, departures, paper_hardware, provenance
from swathbench.platform.reports.ranking import grid_winners
from swathbench.platform.reports.selection import Report
from swathbench.platform.reports.summary import conditions, hardware, sees_test_pixels
from swathbench.platform.results.figures import is_outdated
from swathbench.platform.results.manifest import ExpectedSearch, Manifest
from swathbench.platform.results.records import OWN_SPLIT, StoredRun, Tag
from swathbench.platform.results.study_results import RowResults
from swathbench.platform.text import class_name


def table_notes(rows: Sequence[RowResults], report: Report, published: bool) -> list[str]:
    """What a reader must know about some rows, which for an adaptation table are those of several corruptions."""
    by_split = defaultdict(list)
    for row in rows:
        by_split[row.table.split, str(row.table.split_options)].append(row)
    several = len(by_split) > 1
    notes = [*rows[0].table.notes, *_class_notes(rows), *_leakage_notes(rows)]
    for table in by_split.values():
        notes += _grid_notes(table, report, several)
    notes += [note for row in rows for note in _row_notes(row, several)]
    notes += [*_condition_notes(rows), *_by_meaning(rows, published)]
    if published:
        notes += _published_notes(rows)
    return list(dict.fromkeys(notes))


def _leakage_notes(rows: Sequence[RowResults]) -> Iterator[str]:
    runs = [(row, run) for row in rows for run in row.finished if "test/pixels" in run.metrics]
    if not runs:
        return
    table = rows[0].table
    # What format 1 did not measure follows from the kind of split.
    assumed = table.split != "blocks" and "test_scene" not in table.split_options
    fitted = [
        row for row, run in runs if run.metrics.get("split/fitted_on_test", assumed and "components" in run.params)
    ]
    if fitted:
        yield "Preprocessing (PCA or scaling) was fitted on test pixels' spectra too, without their labels."
    if any(map(sees_test_pixels, rows)):
        yield (
            f"{IN_PATCHES.heading}: percent of test pixels whose spectra lie in a row's training patches. "
            "A row above 0 is transductive."
        )
    if table.split == OWN_SPLIT and any(is_outdated(run) for _, run in runs):
        yield "For runs of swathbench 0.1, what patches or a second scene give away is measured by `run --retime`."
    elif not any("split/overlap" in run.metrics for _, run in runs):
        yield "No repeated content was found, but without a georeference for both, the scenes may cover one field."


def _grid_notes(rows: Sequence[RowResults], report: Report, with_place: bool) -> Iterator[str]:
    candidates = [row for row in rows if not row.row.is_control]
    winners = dict.fromkeys(grid_winners(candidates, report.options.swept).values())
    if winners:
        place = f" under {rows[0].table.split_label}" if with_place else ""
        yield (
            f"Chosen from a grid on validation {SCORES[report.task][0].heading}{place}: "
            f"{', '.join(row.name for row in winners)}. No other row of a grid is marked as the best on test scores."
        )


def _condition_notes(rows: Sequence[RowResults]) -> Iterator[str]:
    """Says where seeds, or else whole rows, differ in precision, protocol or a library's major version."""
    mixed = set()
    for row in rows:
        for what, by_value in conditions(row.finished).items():
            mixed.add(what)
            seeds = {value: number_list(int(run.params["seed"]) for run in runs) for value, runs in by_value.items()}
            listed = "; ".join(f"{value} for seed {numbers}" for value, numbers in seeds.items())
            yield f"{row.name}: its mean pools seeds that differ in {what}: {listed}."
    names = {run.run_id: row.row.label for row in rows for run in row.finished}
    for what, by_value in conditions([run for row in rows for run in row.finished]).items():
        if what not in mixed:
            labels = {
                value: ", ".join(dict.fromkeys(names[run.run_id] for run in runs)) for value, runs in by_value.items()
            }
            yield f"The rows differ in {what}: {'; '.join(f'{value} for {who}' for value, who in labels.items())}."


def _by_meaning(rows: Sequence[RowResults], published: bool) -> Iterator[str]:
    """Says once, for all the rows that it holds for, how a built-in's defaults came about."""
    named: dict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        for name, note in provenance(row, published and counterpart(row) is not None):
            named[note][name] = None
    for note, names in named.items():
        yield f"{', '.join(names)}: {note}"


def _published_notes(rows: Sequence[RowResults]) -> Iterator[str]:
    cited = {row: paper for row in rows if (paper := counterpart(row))}
    if not cited:
        return
    yield f"Published: {'; '.join(dict.fromkeys(paper.source for paper in cited.values()))}."
    ours = "; ".join(dict.fromkeys(description for row in cited for description in hardware(row)))
    for theirs in dict.fromkeys(filter(None, map(paper_hardware, cited.values()))):
        if ours:
            yield f"The paper's hardware is {theirs}, with no word of mixed precision. Ours is {ours}."
    changed = defaultdict(list)
    for row in cited:
        if how := assignments(departures(row)):
            changed[how].append(row.name)
    for how, names in changed.items():
        yield f"Not the published recipe ({how}): {'all' if len(names) == len(rows) else ', '.join(names)}."
    for row, paper in cited.items():
        yield from (f"{row.name}, (sic): probably a misprint, since {why}." for why in paper.misprints.values())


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
    adapter = row.planned.adapter
    for search in [] if adapter and adapter.automatic else row.row.searches:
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
    if 0 < len(row.finished) < len(row.seeds):
        done = number_list(seed.expected.seed for seed in row.having("finished"))
        yield f"{label}: its mean is of seed {done} alone. Marks and differences compare other rows with it on those."
    if len(hardware(row)) > 1:
        yield f"{label}: times are left out, since its seeds ran on different hardware."
    if row.options.get("refit_epochs"):
        yield (
            f"{row.row.label}: trained on the validation pixels too, for {row.options['refit_epochs']} last epochs, "
            "so it has had more labels than a row without refit_epochs."
        )
    if row.options.get("adapter.views", 1) != 1 and not row.row.is_control:
        yield f"{row.method}: predicts {row.options['adapter.views']} views of each image, and averages them."
    yield from (f"{row.row.label}: {note}" for note in row.row.notes)
    if row.row.from_run and not row.row.notes:
        yield f"{row.row.label}: the model of run {row.row.from_run}. Run the study again to check its training images."


def _search_note(search: ExpectedSearch, manifest: Manifest) -> str:
    if not (outcome := search.outcome):
        return "the search has not ended."
    others = ", ".join(f"{count} {state}" for state, count in outcome.states.items() if state != "complete")
    trials = f"{sum(outcome.states.values())} trials" + (f" ({others})" if others else "")
    within = f" with {' and '.join(manifest.constraints)}" if manifest.constraints else ""
    if not outcome.winner:
        return f"no winner: none of {trials} finished{within}."
    return f"{assignments(outcome.winner.chosen)}, the best of {trials} on {manifest.objectives[0]}{within}."
