"""What is done, running, failed and missing in a study."""

from swathbench.platform.results.layout import Table
from swathbench.platform.results.records import Tag
from swathbench.platform.results.store import Store
from swathbench.platform.results.study_results import RowResults, StudyResults


def runs_table(store: Store, name: str) -> Table:
    """Lists the finished runs. The validation score is there because a model to use should be chosen by it."""
    rows = [
        [run["run_id"], run["label"], run["dataset"], run["split_label"], str(run["seed"])]
        + [f"{run['metrics'][metric]:.2f}" for metric in ("val/oa", "test/oa")]
        for run in StudyResults.load(store, name).runs()
        if run["status"] == "finished"
    ]
    return Table("", ["Run", "Model", "Dataset", "Split", "Seed", "val/oa", "test/oa"], rows, text_columns=4)


def status_table(store: Store, name: str) -> Table:
    """Counts each row's runs, and the trials of its searches."""
    results = StudyResults.load(store, name)
    workspace = store.home.workspace(name)
    running = workspace.running()
    experiments = list(store.studies().values())

    def trials(row: RowResults) -> str:
        done = planned = 0
        for search in row.row.searches:
            if search.outcome:
                recorded = budget = sum(search.outcome.states.values())
            else:
                numbers = {run.params["trial"] for run in store.find(experiments, "trial", {Tag.SEARCH: search.key})}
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
        cells.append([row.row.label, row.table.dataset, row.table.split_label, *counts, trials(row)])
        if failed := [seed.stored for seed in row.having("failed") if seed.stored]:
            notes.append(
                f"{row.row.label}, {row.table.split_label}: {failed[-1].tags[Tag.ERROR]} (run {failed[-1].run_id})"
            )
    if running is None and (waiting := len(list(workspace.outbox.glob("*[0-9]")))):
        notes.append(f"{waiting} results are on disk but not in MLflow yet.")
    state = (
        "is running" if running is not None else "is complete" if results.complete else "is incomplete: run it again"
    )
    header = ["Model", "Dataset", "Split", "Done", "Running", "Failed", "Missing", "Trials"]
    columns = len(header) - (not any(row.row.searches for row in results.rows))
    return Table(f"{name} {state}.", header[:columns], [row[:columns] for row in cells], notes=notes, text_columns=3)
