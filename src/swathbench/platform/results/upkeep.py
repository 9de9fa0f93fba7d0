"""Gets an SQLite store ready for writing: when it is new, from an older MLflow, or in a folder that has moved."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from swathbench.platform.errors import InputError, warn
from swathbench.platform.home import IN_HOME, Home, open_sqlite, shared_lock, sqlite_uri
from swathbench.platform.io.durable import copy_files, draft_name, drafting, make_folder
from swathbench.platform.results.records import Tag

MODEL_SCHEME = "swathbench"
"""Of a registered model in a results folder. See `model_repository`."""


def prepare_database(home: Home, database: Path) -> None:
    """MLflow's migrations leave a broken file if two processes run them, or one is killed, so they run on a draft."""
    from mlflow.store.db.utils import _get_latest_schema_revision

    make_folder(database.parent)
    if not os.access(database if database.exists() else database.parent, os.W_OK):
        raise InputError(f"cannot write to {database}: it is read-only for this user. It can still be reported from.")
    with shared_lock(database.with_name(f"{database.name}.lock")):
        if not database.exists() or not database.stat().st_size:
            with drafting(database) as draft:
                _migrate(draft)
        elif (revision := _revision(database)) not in (None, _get_latest_schema_revision()):
            _upgrade(database, str(revision))
        if not home.other_store:
            gather_files(home, database)


def gather_files(home: Home, database: Path) -> None:
    """Points a results folder's studies at the folder itself. MLflow stores absolute paths, which a move outdates."""
    root = home.artifacts.as_uri()
    with closing(open_sqlite(database)) as connection, connection:
        astray = """
            SELECT experiment_id, artifact_location FROM experiments JOIN experiment_tags USING (experiment_id)
            WHERE key = ? AND artifact_location != ?"""
        for experiment, location in connection.execute(astray, [Tag.FORMAT, root]).fetchall():
            if local_path(location):
                _gather_runs(connection, home, experiment)
                connection.execute(
                    "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", [root, experiment]
                )
                connection.execute(
                    "INSERT OR IGNORE INTO experiment_tags (key, value, experiment_id) VALUES (?, 'true', ?)",
                    [IN_HOME, experiment],
                )
        # Format 1 registered models by an absolute path.
        by_path = (
            "SELECT DISTINCT source, run_id FROM model_versions WHERE source LIKE '%' || run_id || '/artifacts/model'"
        )
        for source, run_id in connection.execute(by_path).fetchall():
            if (home.run_folder(run_id) / "model/model.json").exists():
                connection.execute(
                    "UPDATE model_versions SET source = ?1, storage_location = ?1 WHERE source = ?2",
                    [model_uri(run_id), source],
                )


def model_uri(run_id: str) -> str:
    """Names a run's model wherever its results folder is."""
    return f"{MODEL_SCHEME}:/{run_id}/model"


def local_path(uri: str) -> Path | None:
    """The folder that an artifact location names, if it is on this machine's disks."""
    parts = urlsplit(uri)
    if parts.scheme == "file":
        return Path(url2pathname(parts.path))
    return Path(uri) if Path(uri).is_absolute() else None


def _gather_runs(connection: sqlite3.Connection, home: Home, experiment: int) -> None:
    """Files that were written outside the folder are copied in. Other programs' runs are left as they are."""
    ours = "SELECT run_uuid, artifact_uri FROM runs JOIN tags USING (run_uuid) WHERE experiment_id = ? AND key = ?"
    for run_id, uri in connection.execute(ours, [experiment, Tag.KIND]).fetchall():
        folder, former = home.run_folder(run_id), local_path(uri)
        if not folder.exists() and former and os.access(former, os.R_OK):
            make_folder(folder.parent)
            make_folder(draft := draft_name(folder))
            copy_files(former, draft)
            draft.rename(folder)
        connection.execute("UPDATE runs SET artifact_uri = ? WHERE run_uuid = ?", [folder.as_uri(), run_id])


def _revision(database: Path) -> str | None:
    with closing(open_sqlite(database)) as connection:
        if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchall():
            return None
        return next((revision for (revision,) in connection.execute("SELECT * FROM alembic_version").fetchall()), None)


def _upgrade(database: Path, revision: str) -> None:
    from alembic.script import ScriptDirectory
    from mlflow.store.db.utils import _get_alembic_config

    if revision not in {it.revision for it in ScriptDirectory.from_config(_get_alembic_config("")).walk_revisions()}:
        raise InputError(f"{database} was written under a newer MLflow. Upgrade MLflow to add to it.")
    backup, upgraded = database.with_name(f"{database.name}.{revision}.backup"), draft_name(database)
    with drafting(backup) as draft:
        _copy_database(database, draft)
    try:
        shutil.copyfile(backup, upgraded)
        _migrate(upgraded)
        _copy_database(upgraded, database)
    finally:
        upgraded.unlink(missing_ok=True)
    warn(f"{database} was upgraded for this version of MLflow. It is kept as it was in {backup.name}.")


def _copy_database(source: Path, target: Path) -> None:
    """In one transaction, so that other readers and writers of either file come to no harm."""
    with closing(open_sqlite(source)) as origin, closing(sqlite3.connect(target)) as copy:
        origin.backup(copy)


def _migrate(database: Path) -> None:
    from mlflow.store.db.utils import _initialize_tables, _upgrade_db
    from sqlalchemy import create_engine

    migrate = _upgrade_db if database.exists() else _initialize_tables
    engine = create_engine(sqlite_uri(database))
    try:
        migrate(engine)
    finally:
        engine.dispose()
