"""What is done, running, failed and missing in a study."""

from swathbench.platform.layout import Table
from swathbench.platform.results.lease import running_driver
from swathbench.platform.results.outbox import waiting_records
from swathbench.platform.results.records import Tag
from swathbench.platform.results.store import Store
from swathbench.platform.results.study_results import RowResults, StudyResults
from swathbench.platform.tasks import task_named


def runs_table(store: Store, name: str) -> Table:
    """Lists the finished runs. The validation score is there because a model to use should be chosen by it."""
    results = StudyResults.load(store, name)
    task = task_named(results.manifest.task)
    scores = (task.SCORE, task.SCORE.replace("val/", "test/"))
    rows = [
        [run.run_id, row.flagged(row.name), row.table.dataset, row.table.split_label, run.params["seed"]]
        + [f"{run.metrics[metric]:#.4g}" for metric in scores]
        for row in results.rows
        for run in row.finished
        if row.row.model
    ]
    return Table("", ["Run", "Model", "Dataset", task.CONDITION.title(), "Seed", *scores], rows, text_columns=4)


def status_table(store: Store, name: str) -> Table:
    """Counts each row's runs, and the trials of its searches."""
    results = StudyResults.load(store, name)
    workspace = store.home.workspace(name)
    running = workspace.announced() if running_driver(store, store.experiment(name)) else None
    experiments = list(store.studies().values())

    def trials(row: RowResults) -> str:
        done = planned = 0
        for search in row.row.searches:
            if search.outcome:
                recorded = budget = sum(search.outcome.states.values())
            else:
                numbers = {
                    run.params.get("trial") for run in store.find(experiments, "trial", {Tag.SEARCH: search.key})
                }
                recorded, budget = len(numbers), results.manifest.trials
            done, planned = done + min(recorded, budget), planned + budget
        under_way = sum((running or []).count(search.key) for search in row.row.searches)
        return f"{done} of {planned}" + (f", {under_way} running" if under_way else "") if planned else ""

    cells, notes = [], []
    for row in results.rows:
        states = [
            "running" if it.status != "finished" and it.expected.key in (running or ()) else it.status
            for it in row.seeds
        ]
        counts = [str(states.count(state)) for state in ("finished", "running", "failed", "missing")]
        cells.append([row.name, row.table.dataset, row.table.split_label, *counts, trials(row)])
        if failed := [seed.stored for seed in row.having("failed") if seed.stored]:
            notes.append(f"{row.name}, {row.table.split_label}: {failed[-1].tags[Tag.ERROR]} (run {failed[-1].run_id})")
    if running is None and (waiting := len(waiting_records(workspace.outbox))):
        notes.append(f"{waiting} results are on disk but not in MLflow yet.")
    state = (
        "is running" if running is not None else "is complete" if results.complete else "is incomplete: run it again"
    )
    header = [
        "Model",
        "Dataset",
        task_named(results.manifest.task).CONDITION.title(),
        "Done",
        "Running",
        "Failed",
        "Missing",
        "Trials",
    ]
    columns = len(header) - (not any(row.row.searches for row in results.rows))
    return Table(f"{name} {state}.", header[:columns], [row[:columns] for row in cells], notes=notes, text_columns=3)
