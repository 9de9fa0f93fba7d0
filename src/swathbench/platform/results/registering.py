"""Puts a run's model in MLflow's model registry."""

from swathbench.platform.errors import InputError
from swathbench.platform.results.store import Store
from swathbench.platform.stored_model import MLFLOW_FILES

_MEANINGFUL_IN_A_URI = "@/:?"


def register_model(store: Store, run_id: str, name: str) -> str:
    """Returns the new version's URI. An adapted run first gets a copy of its weights, so that it loads alone."""
    if not name.strip() or not name.isprintable() or set(name) & set(_MEANINGFUL_IN_A_URI):
        raise InputError(
            f"{name!r} cannot name a model, since MLflow could not load it. Leave out {' '.join(_MEANINGFUL_IN_A_URI)}."
        )
    run = store.run(run_id)
    files = store.model(run.run_id)
    if not store.files.read(run, "model/MLmodel", checked=False):
        store.add_files(run.run_id, {f"model/{file}": content for file, content in (files | MLFLOW_FILES).items()})
    return f"models:/{name}/{store.register(run.run_id, name)}"
