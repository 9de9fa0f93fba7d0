"""Turns a finished run into the record that MLflow keeps."""

import math
import uuid
from collections.abc import Mapping
from typing import Any

from swathbench.platform.jobs import Result
from swathbench.platform.options import spell
from swathbench.platform.results.records import CURVE_PREFIX, OWN_SPLIT, Record, Tag, now
from swathbench.platform.results.run_files import sizes_tag
from swathbench.platform.study.plan import PROTOCOL, Plan, Row, Run, identity
from swathbench.platform.tasks import task_named

_LONGEST_ERROR = 500


def row_params(row: Row, options: Mapping[str, Any]) -> dict[str, str]:
    """The parameters that say what was run, and on what."""
    condition, kind = row.setting.condition, task_named(row.model.plugin.task).CONDITION
    named = {"model": row.model.name, "label": row.label, "dataset": row.setting.dataset.label, "split": OWN_SPLIT}
    named |= {kind: condition.name, **{f"{kind}.{name}": value for name, value in condition.options.items()}}
    named |= {"adapter": row.adaptation.method.name} if row.adaptation else {}
    return {name: spell(value) for name, value in {**named, **options}.items()}


def row_tags(row: Row, plan: Plan) -> dict[str, str]:
    """The tags by which a row's runs are found, and later seen to be stale."""
    tags = {
        Tag.ROW: row.digest,
        Tag.CODE: row.model.code.identity,
        Tag.DATA: row.setting.dataset.data.digest,
        Tag.DATASET_ENTRY: row.setting.dataset.entry,
        Tag.PROTOCOL: str(PROTOCOL),
        Tag.VARIANT: plan.variant,
    }
    return tags | ({Tag.ADAPTER_CODE: row.adaptation.method.code.identity} if row.adaptation else {})


def run_record(
    run: Run, plan: Plan, result: Result, name: str, start: int, end: int
) -> tuple[Record, dict[str, bytes]]:
    """Returns the record and its artifacts."""
    options = run.options | ({"precision": result.precision} if result.precision else {})
    record = Record(
        id=uuid.uuid4().hex,
        kind="trial" if run.is_trial else "run",
        name=name,
        status="FAILED" if result.error else "FINISHED",
        start=start,
        end=end,
        params=row_params(run.row, {**options, "seed": run.seed, "split_seed": run.split_seed}),
        tags={**result.tags, **row_tags(run.row, plan), Tag.KEY: run.key},
        metrics=result.metrics,
    )
    if result.epochs:
        score = task_named(run.row.model.plugin.task).SCORE.replace("/", "_")
        record.curves[f"{CURVE_PREFIX}loss"] = [epoch.loss for epoch in result.epochs]
        record.curves[f"{CURVE_PREFIX}{score}"] = [epoch.score for epoch in result.epochs]
    if result.error:
        record.tags[Tag.ERROR] = error_line(result.error)
        return record, {"traceback.txt": result.error.encode(errors="replace"), **result.artifacts}
    record.tags[Tag.IDENTITY] = identity(run.key, result.precision)
    record.tags[Tag.FILES] = sizes_tag(result.artifacts)
    return record, result.artifacts


def timing_record(run_ids: list[str], result: Result, retimed: bool) -> Record:
    """Gives every run of a configuration its one measurement."""
    withdrawn = {"cost/measured_uj": math.nan} if retimed else {}
    tags = {Tag.TIMED_ON: ", ".join(filter(None, (result.tags["hardware"], result.precision)))}
    return amendment("a timing", dict.fromkeys(run_ids, tags), withdrawn | result.metrics)


def completion_record(run_ids: list[str], result: Result, name: str) -> tuple[Record, dict[str, bytes]]:
    """Gives a run the rest of its map, or its new counts, and returns their files too."""
    tags, added = {}, dict[str, bytes]()
    for tag, start in ((Tag.MAP_FILES, "map."), (Tag.COUNT_FILES, "operations.")):
        if files := {file: content for file, content in result.artifacts.items() if file.startswith(start)}:
            tags[tag] = sizes_tag(files)
            added |= files
    return amendment(name, dict.fromkeys(run_ids, tags), result.metrics), added


def amendment(name: str, tags: dict[str, dict[str, str]], metrics: dict[str, float] | None = None) -> Record:
    """Adds to stored runs. `tags` has those of each run, by its id."""
    return Record("", "run", name, "FINISHED", now(), now(), metrics=metrics or {}, amends=tags)


def error_line(traceback: str) -> str:
    """Picks the exception's own line out of a traceback."""
    last = traceback.rpartition("Traceback (most recent call last):")[2]
    return next((line for line in last.splitlines() if line[:1].strip()), "failed")[:_LONGEST_ERROR]
