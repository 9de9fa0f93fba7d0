"""Reads runs straight from MLflow's tables. Its client builds an object for every value, which is slow."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Engine, column, select, table

from swathbench.platform.results.records import StoredRun, Tag

_RUNS = table(
    "runs", *map(column, ("run_uuid", "experiment_id", "status", "start_time", "end_time", "lifecycle_stage"))
)
_TAGS, _PARAMS = (table(name, *map(column, ("run_uuid", "key", "value"))) for name in ("tags", "params"))
_METRICS = table("latest_metrics", *map(column, ("run_uuid", "key", "value", "is_nan")))
_IDS_AT_ONCE = 500


def read_studies(engine: Engine) -> dict[str, str]:
    """The id of each active experiment that is a study, by name."""
    experiments = table("experiments", *map(column, ("experiment_id", "name", "lifecycle_stage")))
    tags = table("experiment_tags", column("experiment_id"), column("key"))
    ours = experiments.c.experiment_id.in_(select(tags.c.experiment_id).where(tags.c.key == Tag.FORMAT))
    with engine.connect() as connection:
        found = connection.execute(select(experiments).where(ours, experiments.c.lifecycle_stage == "active"))
        return {name: str(number) for number, name, _ in found}


def read_runs(engine: Engine, experiments: Sequence[str], tags: Mapping[str, Sequence[str]]) -> list[StoredRun]:
    """Lists the active runs that have, for each tag, one of its values."""
    with engine.connect() as connection:

        def among(query: Any, field: Any, values: Sequence[str]) -> Iterator[Any]:
            for start in range(0, len(values), _IDS_AT_ONCE):
                yield from connection.execute(query.where(field.in_(values[start : start + _IDS_AT_ONCE]))).all()

        tagged = select(_TAGS.c.run_uuid)
        matches = [{it for (it,) in among(tagged.where(_TAGS.c.key == key), _TAGS.c.value, tags[key])} for key in tags]
        active = select(_RUNS).where(_RUNS.c.lifecycle_stage == "active")
        runs = [
            it
            for it in among(active, _RUNS.c.run_uuid, sorted(set.intersection(*matches)))
            if str(it[1]) in experiments
        ]
        found: list[dict[str, dict[str, Any]]] = []
        for values in (_PARAMS, _TAGS, _METRICS):
            query = select(values.c.run_uuid, values.c.key, values.c.value)
            query = query.where(~values.c.is_nan) if values is _METRICS else query
            found.append(defaultdict(dict))
            for run_id, key, value in among(query, values.c.run_uuid, [run[0] for run in runs]):
                found[-1][run_id][key] = value
    return [
        StoredRun.of(run_id, str(experiment), status, start, end, *(values[run_id] for values in found))
        for run_id, experiment, status, start, end, _ in runs
    ]
