"""The folder that holds the store, and each study's unfinished work."""

import json
import os
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from swathbench.platform.errors import InputError
from swathbench.platform.hashing import digest
from swathbench.platform.io.durable import draft_name, make_folder, share

DATABASE_NAME = "mlflow.db"
IN_HOME = "swathbench.in_home"
"""The tag of an experiment whose files are in the folder of its database."""

_BUSY_WAIT_S = 20
_LOCK_WAIT_S = 1


@dataclass(frozen=True)
class Home:
    """Where results go: a folder, and an MLflow store other than the one in it, if the user named one."""

    folder: Path
    other_store: str | None = None

    @classmethod
    def choose(cls, folder: str | Path | None = None, tracking_uri: str | None = None) -> Self:
        """Takes what is not given from `SWATHBENCH_HOME` and `MLFLOW_TRACKING_URI`.

        A URI that names a results folder's database means that folder.
        """
        path = Path(folder or os.environ.get("SWATHBENCH_HOME") or "swathbench-runs").expanduser().resolve()
        home = cls(path, tracking_uri or os.environ.get("MLFLOW_TRACKING_URI") or None)
        if home.other_store and home.database:
            if home.database == (path / DATABASE_NAME).resolve():
                return cls(path)
            if _is_a_results_folders(home.database):
                return cls(home.database.parent)
        return home

    @cached_property
    def database(self) -> Path | None:
        """The store's file, if it is SQLite."""
        return sqlite_file(self.other_store) if self.other_store else self.folder / DATABASE_NAME

    @cached_property
    def tracking_uri(self) -> str:
        """The MLflow store."""
        return sqlite_uri(self.database) if self.database else str(self.other_store)

    @property
    def artifacts(self) -> Path:
        """Holds the runs' files, unless the store has its own place for them."""
        return self.folder / "artifacts"

    @property
    def project(self) -> Path:
        """Where the study files and plugins are likely to be, if they were moved along with the results."""
        return self.folder.parent

    def run_folder(self, run_id: str) -> Path:
        """Where this folder keeps a run's files."""
        return self.artifacts / run_id / "artifacts"

    def create(self) -> None:
        """Makes the folder."""
        try:
            make_folder(self.folder / "work")
        except OSError as error:
            raise InputError(
                f"cannot keep results in {self.folder}: {error.strerror}. Choose another --home."
            ) from None

    def workspace(self, study: str) -> "Workspace":
        """A study's unfinished work for this store."""
        return Workspace(self.folder / "work" / digest([self.other_store, study]), study)


@dataclass(frozen=True)
class Workspace:
    """What outlives a crash until it is in MLflow: results to upload, trials under way, and checkpoints."""

    folder: Path
    study: str

    @property
    def outbox(self) -> Path:
        """Results that MLflow does not have yet."""
        return self.folder / "outbox"

    @property
    def open_trials(self) -> Path:
        """The values of search trials that have started."""
        return self.folder / "trials"

    @property
    def own_checkpoints(self) -> str:
        """Half-trained models, unless the user names a storage."""
        return str(self.folder / "checkpoints")

    def checkpoint_place(self, storage: str | None) -> str:
        """The folder of half-trained models. It is absolute, since a trial runs in another directory."""
        if not (storage := storage or os.environ.get("SWATHBENCH_STORAGE")):
            return self.own_checkpoints
        root = storage.rstrip("/") if "://" in storage else Path(storage).expanduser().resolve()
        return f"{root}/{self.folder.name}"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps a second driver out of this folder. The lock dies with the process."""
        for folder in (self.outbox, self.open_trials):
            make_folder(folder)
        try:
            lock = shared_lock(self.folder / "lock").acquire(_LOCK_WAIT_S)
        except Timeout:
            raise InputError(
                f"the study '{self.study}' is already running. Follow it with: swathbench status"
            ) from None
        with lock:
            self.announce([])
            yield

    def announce(self, running: list[str]) -> None:
        """Tells `status` the keys of the runs and searches that are under way. Nothing depends on it."""
        draft = draft_name(file := self.folder / "running.json")
        with suppress(OSError):
            draft.write_text(json.dumps(running))
            share(draft)
            draft.replace(file)
        draft.unlink(missing_ok=True)

    def announced(self) -> list[str]:
        """What the latest driver announced."""
        with suppress(OSError, ValueError):
            return json.loads((self.folder / "running.json").read_bytes())
        return []


def data_folder(given: str | Path | None = None) -> Path:
    """Where datasets are looked for and downloaded to."""
    return Path(given or os.environ.get("SWATHBENCH_DATA") or "~/.cache/swathbench").expanduser().resolve()


def shared_lock(path: Path) -> FileLock:
    """A lock that every user of its folder can take."""
    if not path.exists():
        path.touch()
        share(path)
    return FileLock(path, mode=stat.S_IMODE(path.stat().st_mode))


def open_sqlite(database: Path) -> sqlite3.Connection:
    """Opens a file that exists. One that cannot be written to is opened for reading."""
    return sqlite3.connect(f"{database.as_uri()}?mode=rw", _BUSY_WAIT_S, uri=True)


def sqlite_file(uri: str) -> Path | None:
    """The file that a URI names, if it is SQLite's."""
    if not uri.startswith("sqlite"):
        return None
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    with suppress(ArgumentError):
        if (url := make_url(uri)).database and not url.query:
            return Path(url.database).resolve()
    return None


def sqlite_uri(database: Path) -> str:
    """The URI of a file, escaped as SQLAlchemy will read it."""
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(database)).render_as_string()


def _is_a_results_folders(database: Path) -> bool:
    if database.name == DATABASE_NAME:
        with suppress(sqlite3.Error), closing(open_sqlite(database)) as connection:
            return bool(connection.execute("SELECT 1 FROM experiment_tags WHERE key = ?", [IN_HOME]).fetchall())
    return False
