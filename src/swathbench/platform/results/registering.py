"""Puts a run's model in MLflow's model registry."""

from swathbench.platform.results.store import Store
from swathbench.platform.stored_model import MLFLOW_FILES


def register_model(store: Store, run_id: str, name: str) -> str:
    """Returns the new version's URI. An adapted run first gets a copy of its weights, so that it loads alone."""
    run = store.run(run_id)
    if "MLmodel" not in store.files(run.run_id, "model"):
        whole = store.model(run.run_id) | MLFLOW_FILES
        store.add_files(run.run_id, {f"model/{file}": content for file, content in whole.items()})
    return f"models:/{name}/{store.register(run.run_id, name)}"
