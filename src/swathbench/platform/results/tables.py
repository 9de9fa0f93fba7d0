"""The comparison tables, as cells of text that each format lays out in its own way."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator

from swathbench.platform.results.layout import Table, assignments, number_list
from swathbench.platform.results.manifest import ExpectedSearch, Manifest
from swathbench.platform.results.records import Tag
from swathbench.platform.results.study_results import RowResults, StudyResults
from swathbench.platform.results.summary import hardware, spread

_SCORES = {"OA": "test/oa", "AA": "test/aa", "Kappa": "test/kappa"}
_TIMES = {"Train s": "cost/train_s", "Test s": "cost/test_s"}
_LEGEND = (
    "Measured on test pixels, in percent{spread}.",
    "Overlap: test pixels within 8 pixels of a training or validation pixel.",
    "Same field: test pixels in a field that is trained on.",
)


def comparison(results: StudyResults) -> tuple[list[Table], list[str]]:
    """Returns a table for each dataset and split, any Pareto fronts, and the notes that hold for all."""
    tables = []
    for rows in results.tables:
        randoms = [
            it for it in results.tables if (it[0].table.dataset, it[0].table.split) == (rows[0].table.dataset, "random")
        ]
        baseline = randoms[0] if randoms and rows[0].table.split != "random" else []
        tables.append(_table(rows, baseline, results.manifest))
        tables += [front for row in rows for front in _fronts(row, results.manifest)]
    several = any(len(row.finished) > 1 for row in results.rows)
    notes = [
        line.format(spread="; mean ± standard deviation over seeds" if several else "; one seed, so no deviation")
        for line in _LEGEND
    ]
    credits = {table.dataset: table.credit for table in results.manifest.tables if table.credit}
    return tables, [*notes, *_hardware_notes(results.rows), *(f"{name}: {credit}." for name, credit in credits.items())]


def _table(rows: list[RowResults], baseline: list[RowResults], manifest: Manifest) -> Table:
    table = rows[0].table
    against = {row.row.label: row for row in baseline}
    cells = [
        {
            "Model": row.row.label,
            "Patch": "/".join(
                sorted({str(seed.options["patch"]) for seed in row.seeds if "patch" in seed.options}, key=int)
            ),
            "Seeds": str(done) if (done := len(row.finished)) == len(row.seeds) else f"{done} of {len(row.seeds)}",
            **{name: _cell(row, metric, ".2f") for name, metric in _SCORES.items()},
            **({"OA vs random": _difference(row, against.get(row.row.label))} if baseline else {}),
            "Params": f"{size.mean:,.0f}" if (size := spread(row, "cost/parameters")) else "",
            **{name: _cell(row, metric, ".2f") for name, metric in _TIMES.items()},
        }
        for row in rows
    ]
    options = f" ({assignments(table.split_options)})" if table.split_options else ""
    split = table.split_label.partition(" (")[0]
    title = f"{table.dataset}, {table.split} split{options}" + (f": {split}" if split != table.split else "")
    notes = [*_class_notes(rows), *(note for row in rows for note in _row_notes(row, manifest))]
    return Table(title, list(cells[0]), [list(row.values()) for row in cells], list(_facts(rows)), notes)


def _cell(row: RowResults, metric: str, style: str) -> str:
    if (figure := spread(row, metric)) is None:
        return ""
    mean = "<0.01" if metric.endswith("_s") and figure.mean < 0.005 else format(figure.mean, style)
    return mean if figure.deviation is None or mean == "<0.01" else f"{mean} ± {figure.deviation:{style}}"


def _difference(row: RowResults, other: RowResults | None) -> str:
    here, there = spread(row, "test/oa"), other and spread(other, "test/oa")
    return f"{here.mean - there.mean:+.2f}" if here and there else ""


def _facts(rows: list[RowResults]) -> Iterator[str]:
    expected = [seed.expected for row in rows for seed in row.seeds]
    seeds, split_seeds = {run.seed for run in expected}, {run.split_seed for run in expected}
    searched = any(row.row.searches for row in rows)
    if len(split_seeds) > 1:
        protocol = ", each with its own split" + " and search" * searched
    elif seeds != split_seeds or searched:
        protocol = f", on one split drawn with seed {min(split_seeds)}"
    else:
        protocol = ""
    yield f"Seed{'s' * (len(seeds) > 1)} {number_list(seeds)}{protocol}."
    by_split = {run.params["split_seed"]: run.metrics for row in rows for run in row.finished}
    if by_split:
        pixels, overlap, same_field = (
            sum(metrics[name] for metrics in by_split.values()) / len(by_split)
            for name in ("test/pixels", "split/overlap", "split/same_field")
        )
        mean = " on average" * (len({metrics["test/pixels"] for metrics in by_split.values()}) > 1)
        yield f"{pixels:,.0f} test pixels{mean}. Leakage: overlap {overlap:.1f}%, same field {same_field:.1f}%."


def _class_notes(rows: list[RowResults]) -> Iterator[str]:
    by_split = {run.params["split_seed"]: run.tags for row in rows for run in row.finished}
    for tag, meaning in (
        ("split.untested", "Not tested, so not in AA"),
        ("split.untrained", "Tested but never trained on"),
    ):
        counts = Counter(name for tags in by_split.values() for name in json.loads(tags[tag]))
        if counts:
            names = (
                name if count == len(by_split) else f"{name} ({count} of {len(by_split)} splits)"
                for name, count in counts.items()
            )
            yield f"{meaning}: {', '.join(names)}."


def _row_notes(row: RowResults, manifest: Manifest) -> Iterator[str]:
    label = row.row.label
    for search in row.row.searches:
        which = f", split {search.split_seed}" if len(row.row.searches) > 1 else ""
        yield f"{label}{which}: {_search_note(search, manifest)}"
    failures = defaultdict(list)
    for seed in row.having("failed"):
        failures[seed.stored.tags[Tag.ERROR] if seed.stored else ""].append(seed.expected.seed)
    for error, seeds in failures.items():
        yield f"{label}: seed {number_list(seeds)} failed: {error}"
    if missing := row.having("missing"):
        yield f"{label}: seed {number_list(seed.expected.seed for seed in missing)} not run."
    if len(hardware(row)) > 1:
        yield f"{label}: times are left out, since its seeds ran on different hardware."


def _search_note(search: ExpectedSearch, manifest: Manifest) -> str:
    if not (outcome := search.outcome):
        return "the search has not ended."
    others = ", ".join(f"{count} {state}" for state, count in outcome.states.items() if state != "complete")
    trials = f"{sum(outcome.states.values())} trials" + (f" ({others})" if others else "")
    within = f" with {' and '.join(manifest.constraints)}" if manifest.constraints else ""
    if not outcome.winner:
        return f"no winner: none of {trials} finished{within}."
    return f"{assignments(outcome.winner.chosen)}, the best of {trials} on {manifest.objectives[0]}{within}."


def _fronts(row: RowResults, manifest: Manifest) -> Iterator[Table]:
    for search in row.row.searches:
        if len(manifest.objectives) > 1 and search.outcome and search.outcome.front:
            cells = [
                [str(it.number), assignments(it.chosen), *(_figure(it.metrics[name]) for name in manifest.objectives)]
                for it in search.outcome.front
            ]
            split = f"{row.table.split_label} split, seed {search.split_seed}"
            title = f"Pareto front of {row.row.label} on {row.table.dataset}, {split}"
            yield Table(title, ["Trial", "Options", *manifest.objectives], cells, text_columns=2)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _hardware_notes(rows: list[RowResults]) -> Iterator[str]:
    labels: dict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        for description in hardware(row):
            labels[description][row.row.label] = None
    for description, names in labels.items():
        yield f"Hardware: {description}" + (f" ({', '.join(names)})." if len(labels) > 1 else ".")
