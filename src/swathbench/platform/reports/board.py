"""The leaderboard in MLflow's own UI: a summary run over each row's seeds, and a view that ranks those."""

import json

from swathbench.platform.hashing import digest
from swathbench.platform.reports import columns
from swathbench.platform.reports.summary import hardware, spread
from swathbench.platform.results.records import Record, Tag
from swathbench.platform.results.store import Store
from swathbench.platform.results.study_results import RowResults, StudyResults

_VIEW = "board"
_PARENT = "mlflow.parentRunId"
_SHOWN_COSTS = ("train_s", "latency_ms", "energy_uj")


def refresh_board(store: Store, name: str) -> str:
    """Brings a study's board up to date, writing only what has changed. Returns its place in the UI."""
    experiment, results = store.experiment(name), StudyResults.load(store, name)
    summaries = {run.tags[Tag.RECORD]: run for run in store.find([experiment], "summary") if run.status == "FINISHED"}
    listed = {run.run_id for run in store.tagged(experiment, Tag.BOARD, "seed")}
    placed: set[str] = set()
    for row in results.rows:
        if row.finished:
            record = _summary(row)
            known = summaries.pop(record.id, None)
            parent = known.run_id if known else store.write(experiment, record, None, maybe_begun=True)
            for run in (it.stored for it in row.seeds if it.stored and it.stored.experiment_id == experiment):
                if run.run_id not in placed and (run.tags.get(_PARENT), run.tags.get(Tag.BOARD)) != (parent, "seed"):
                    store.amend(run.run_id, {}, {_PARENT: parent, Tag.BOARD: "seed"})
                placed.add(run.run_id)
    for run_id in listed - placed:
        store.amend(run_id, {}, {Tag.BOARD: "stale"})
    for outdated in summaries.values():
        store.delete(outdated.run_id)
    store.tag_experiment(experiment, f"mlflow.sharedViewState.{_VIEW}", json.dumps(_view(results.manifest.task)))
    return f"/#/experiments/{experiment}/runs?workflowType=machine_learning&viewStateShareKey={_VIEW}"


def _summary(row: RowResults) -> Record:
    """Its figures have their own names, so that nothing that averages `test/` metrics counts them."""
    metrics = {}
    for measure in (*columns.SCORES[row.manifest.task], *columns.TIMES, *columns.COSTS, columns.IMAGE_TIME):
        if figure := spread(row, measure.metric):
            short = measure.metric.partition("/")[2]
            metrics[f"mean/{short}"] = figure.mean
            metrics |= {} if figure.deviation is None else {f"std/{short}": figure.deviation}
    shared = {
        name: it
        for name, it in row.finished[0].params.items()
        if all(run.params.get(name) == it for run in row.finished)
    }
    params = {name: value for name, value in shared.items() if name not in ("seed", "split_seed")}
    params |= {"label": row.row.label, "dataset": row.table.dataset, "seeds": columns.seeds_column([row])[0]}
    # A run that another study made stays in that study's experiment, where it cannot be nested here.
    run_ids = [run.run_id for run in row.finished]
    tags = {Tag.BOARD: "summary", "hardware": "; ".join(hardware(row)), "runs": " ".join(run_ids[:200])}
    name = f"{row.name} · {row.table.dataset} · {row.table.split_label}"
    start, end = min(run.start for run in row.finished), max(run.end for run in row.finished)
    return Record(
        digest([name, run_ids, params, metrics]), "summary", name, "FINISHED", start, end, None, params, tags, metrics
    )


def _view(task: str) -> dict[str, object]:
    """The UI's own format for a shared view."""
    score = columns.SCORES[task][0].metric
    short = score.partition("/")[2]
    metrics = [f"mean/{short}", f"std/{short}", *(f"mean/{name}" for name in _SHOWN_COSTS), score]
    params = ["dataset", "split" if task == "classification" else "corruption", "seeds"]
    return {
        "orderByKey": f"metrics.`mean/{short}`",
        "orderByAsc": False,
        "searchFilter": f"tags.`{Tag.BOARD}` != 'stale'",
        "selectedColumns": [*(f"metrics.`{name}`" for name in metrics), *(f"params.`{name}`" for name in params)],
    }
