"""The leaderboard in MLflow's own UI: a summary run over each row's seeds, and a view that ranks those."""

import json
from itertools import dropwhile

from swathbench.platform.hashing import digest
from swathbench.platform.reports import columns, measures
from swathbench.platform.reports.comparison import Comparison
from swathbench.platform.reports.ranking import best_row
from swathbench.platform.reports.summary import hardware, spread
from swathbench.platform.results.records import Record, Tag
from swathbench.platform.results.store import Store
from swathbench.platform.results.study_results import RowResults, StudyResults

_VIEW = "board"
_PARENT = "mlflow.parentRunId"
_SCORE_MS = 100_000


def refresh_board(store: Store, name: str) -> str:
    """Brings a study's board up to date, writing only what has changed. Returns its place in the UI."""
    experiment, results = store.experiment(name), StudyResults.load(store, name)
    summaries = {run.tags[Tag.RECORD]: run for run in store.find([experiment], "summary") if run.status == "FINISHED"}
    listed = {run.run_id for run in store.tagged(experiment, Tag.BOARD, "seed")}
    placed: set[str] = set()
    first_start = min((seed.stored.start for row in results.rows for seed in row.seeds if seed.stored), default=0)
    score = measures.SCORES[results.manifest.task][0].metric
    tables = [[row for row in results.rows if row.table is table] for table in results.manifest.tables]
    best = {id(rows[0].table): best_row(rows, score) for rows in tables if rows}
    for row in results.rows:
        if row.finished:
            record = _summary(row, first_start, best[id(row.table)])
            known = summaries.pop(record.id, None)
            parent = known.run_id if known else store.write(experiment, record, None, maybe_begun=True)
            for run in (it.stored for it in row.seeds if it.stored and it.stored.experiment_id == experiment):
                if run.run_id not in placed and (run.tags.get(_PARENT), run.tags.get(Tag.BOARD)) != (parent, "seed"):
                    store.amend(run.run_id, {}, {_PARENT: parent, Tag.BOARD: "seed"})
                placed.add(run.run_id)
    for run_id in listed - placed:
        store.amend(run_id, {}, {Tag.BOARD: "stale"})
    for outdated in summaries.values():
        store.delete(outdated)
    store.tag_experiment(experiment, f"mlflow.sharedViewState.{_VIEW}", json.dumps(_view(results.manifest.task)))
    return f"/#/experiments/{experiment}/runs?workflowType=machine_learning&viewStateShareKey={_VIEW}"


def _summary(row: RowResults, first_start: int, best: RowResults | None) -> Record:
    """Its figures have their own names, so nothing that averages `test/` metrics counts them."""
    metrics, scores = {}, measures.SCORES[row.manifest.task]
    for measure in (*scores, *measures.TIMES, *measures.COSTS, measures.IMAGE_TIME):
        if figure := spread(row, measure.metric):
            name = measure.heading if measure in scores else measure.metric.partition("/")[2]
            metrics[name] = float(f"{figure.mean:.5g}")
            metrics |= {} if figure.deviation is None else {f"{name} std": float(f"{figure.deviation:.3g}")}
    first, run_ids = row.finished[0], [run.run_id for run in row.finished]
    params = {name: it for name, it in first.params.items() if all(run.params.get(name) == it for run in row.finished)}
    params |= {"label": row.row.label, "dataset": row.table.dataset, "seeds": columns.seeds_column([row])[0]}
    # A run that another study made stays in that study's experiment, where it cannot be nested here.
    tags = {Tag.BOARD: "summary", "hardware": "; ".join(hardware(row)), "runs": " ".join(run_ids[:200])}
    name = f"{row.flagged(row.name)} · {row.table.dataset} · {row.table.split_label}"
    # The UI nests runs only when it sorts by start time. So that is made to follow the table, then the score, and to
    # come before every real run, which keeps all summaries on the first page.
    share = _standing(row, best, scores[0].metric) / (100 if row.manifest.task == "classification" else 1)
    tables_after = sum(1 for _ in dropwhile(lambda table: table is not row.table, row.manifest.tables)) - 1
    start = first_start - 1 - round((tables_after * 1.01 + share) * _SCORE_MS)
    record_id = digest([name, run_ids, params, metrics, start])
    return Record(record_id, "summary", name, "FINISHED", start, start, None, params, tags, metrics)


def _standing(row: RowResults, best: RowResults | None, metric: str) -> float:
    """A row's score as it would be on the best row's seeds. Controls come last."""
    difference = Comparison([(row, best)], metric).mean if best else None
    figure = spread(best if best and difference is not None else row, metric)
    return 0 if row.row.is_control or figure is None else max(0, figure.mean + (difference or 0))


def _view(task: str) -> dict[str, object]:
    """The UI's own format for a shared view."""
    score = measures.SCORES[task][0]
    metrics = [score.heading, f"{score.heading} std", "energy_uj", "latency_ms", "train_s", score.metric]
    params = ["dataset", "split" if task == "classification" else "corruption", "seeds"]
    return {
        "orderByKey": "attributes.start_time",
        "orderByAsc": True,
        "searchFilter": f"tags.`{Tag.BOARD}` != 'stale'",
        "selectedColumns": [*(f"metrics.`{name}`" for name in metrics), *(f"params.`{name}`" for name in params)],
    }
