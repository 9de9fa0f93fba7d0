"""The folder that holds the store, and each study's unfinished work."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote

from filelock import FileLock, Timeout

from swathbench.platform.errors import InputError
from swathbench.platform.hashing import digest

# Long enough that `status`, which takes the lock for an instant, never turns a run away.
_LOCK_WAIT_S = 1


@dataclass(frozen=True)
class Home:
    """Where results go: a folder, and an MLflow store other than the one in it, if the user named one."""

    folder: Path
    other_store: str | None = None

    @classmethod
    def choose(cls, folder: str | Path | None = None, tracking_uri: str | None = None) -> Self:
        """Takes what is not given from `SWATHBENCH_HOME` and `MLFLOW_TRACKING_URI`."""
        path = Path(folder or os.environ.get("SWATHBENCH_HOME") or "swathbench-runs").expanduser().resolve()
        return cls(path, tracking_uri or os.environ.get("MLFLOW_TRACKING_URI") or None)

    @property
    def tracking_uri(self) -> str:
        """The MLflow store."""
        return self.other_store or f"sqlite:///{quote((self.folder / 'mlflow.db').as_posix(), safe='/: ')}"

    def create(self) -> None:
        """Makes the folder."""
        try:
            (self.folder / "work").mkdir(parents=True, exist_ok=True)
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
        """Keeps a second driver from repeating this one's runs. The lock dies with the process."""
        for folder in (self.outbox, self.open_trials):
            folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / "lock", timeout=_LOCK_WAIT_S)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"the study '{self.study}' is already running. Follow it with: swathbench status"
            ) from None
        try:
            self.announce([])
            yield
        finally:
            lock.release()

    def announce(self, running: list[str]) -> None:
        """Tells `status` the keys of the runs and searches that are under way."""
        write_whole(self.folder / "running.json", json.dumps(running))

    def running(self) -> list[str] | None:
        """What a live driver announced, or None if there is no driver."""
        if not (announcement := self.folder / "running.json").exists():
            return None
        try:
            with FileLock(self.folder / "lock", timeout=0):
                return None
        except Timeout:
            return json.loads(announcement.read_bytes())


def data_folder(given: str | Path | None = None) -> Path:
    """Where datasets are looked for and downloaded to."""
    return Path(given or os.environ.get("SWATHBENCH_DATA") or "~/.cache/swathbench").expanduser().resolve()


def write_whole(path: Path, text: str) -> None:
    """Writes a file so that no reader, and no crash, sees part of it."""
    draft = path.with_name(f"{path.name}.part")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Writes files by their paths below a folder."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
