"""Opens an MLflow store: with telemetry off, and safely when it is new, shared or has been moved."""

import logging
import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote, urlsplit

from filelock import FileLock

from swathbench.platform.errors import InputError
from swathbench.platform.home import Home

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from sqlalchemy import Engine

_SETTINGS = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": "", "MLFLOW_ENABLE_ASYNC_LOGGING": "false"}
_DEFAULTS = {
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # MLflow's own retries would hide a wrong address for minutes. The outbox does the waiting instead.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
}
_SQLITE = "sqlite:///"


def connect(home: Home, create: bool) -> "MlflowClient":
    """Returns a client that has been seen to work. Without `create`, a missing SQLite file is refused."""
    uri, database = home.tracking_uri, _database(home)
    if is_missing(home) and not create:
        raise InputError(f"there are no results in {database}. Run a study first, or name the folder with --home.")
    _configure_mlflow()
    from mlflow import MlflowClient
    from mlflow.telemetry import set_telemetry_client

    set_telemetry_client()  # drops the sender of an MLflow that was imported before the settings were made
    for noisy in ("mlflow", "alembic", "urllib3"):
        logging.getLogger(noisy).setLevel(logging.ERROR)
    try:
        if database and not database.exists():
            _create(database.absolute())
        client = MlflowClient(uri, uri)
        client.search_experiments(max_results=1)
        if database and not home.other_store:
            _follow_move(database, artifact_root(home))
    except Exception as error:
        reason = "it does not answer" if "Max retries" in str(error) else str(error).splitlines()[0]
        message = f"cannot open the MLflow store {shown_uri(uri)}: {reason}".replace(uri, shown_uri(uri))
        raise InputError(f"{message}. Check --tracking-uri and MLFLOW_TRACKING_URI.") from None
    return client


def connect_directly(home: Home) -> "Engine | None":
    """Opens a results folder's own store without MLflow, whose import is most of a report's time.

    None for any other store, or one that does not open; `connect` then says what is wrong.
    """
    from sqlalchemy import create_engine

    _configure_mlflow()  # for whatever imports it later, and for a server that this process starts
    if home.other_store or not (database := _database(home)) or not database.exists():
        return None
    try:
        _follow_move(database, artifact_root(home))
    except sqlite3.Error:
        return None
    return create_engine(home.tracking_uri)


def is_missing(home: Home) -> bool:
    """Whether the store is an SQLite file that does not exist yet."""
    return (database := _database(home)) is not None and not database.exists()


def artifact_root(home: Home) -> str:
    """Where a database's artifacts go. A server has its own place."""
    return (home.folder / "artifacts").as_uri()


def shown_uri(uri: str) -> str:
    """Hides the password in a URI."""
    password = urlsplit(uri).password
    return uri.replace(f":{password}@", ":***@") if password else uri


def _configure_mlflow() -> None:
    os.environ.update(_DEFAULTS | dict(os.environ) | _SETTINGS)


def _database(home: Home) -> Path | None:
    uri = home.tracking_uri
    return Path(unquote(uri.removeprefix(_SQLITE).partition("?")[0])) if uri.startswith(_SQLITE) else None


def _create(database: Path) -> None:
    """MLflow's first migration leaves a broken file if two processes run it, or one is killed in it."""
    from mlflow.store.db.utils import _initialize_tables
    from sqlalchemy import create_engine

    database.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{database}.lock"):
        if not database.exists():
            draft = database.with_name(f"{database.name}.part")
            draft.unlink(missing_ok=True)
            engine = create_engine(f"{_SQLITE}{quote(draft.as_posix())}")
            _initialize_tables(engine)
            engine.dispose()
            draft.replace(database)


def _follow_move(database: Path, root: str) -> None:
    """MLflow stores absolute artifact paths, so a home that was moved or copied would still use the old folder."""
    with closing(sqlite3.connect(database, timeout=20)) as connection, connection:
        ours = """
            SELECT experiment_id, artifact_location FROM experiments JOIN experiment_tags USING (experiment_id)
            WHERE key = 'swathbench.in_home' AND artifact_location != ?"""
        for experiment, old_root in connection.execute(ours, [root]).fetchall():
            connection.execute(
                "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", [root, experiment]
            )
            connection.execute(
                "UPDATE runs SET artifact_uri = ? || substr(artifact_uri, ?) WHERE experiment_id = ?",
                [root, len(old_root) + 1, experiment],
            )
