"""Gets results into MLflow without losing any and without holding up the trials.

A record goes to the local disk first and is removed once the store has it. A thread uploads them in order and keeps
trying while the store is away; what a crash leaves behind is uploaded by the study's next run. A record that can never
be uploaded is set aside, so that the store lacks its work and the next run does that again.
"""

import errno
import json
import shutil
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from swathbench.platform.errors import DISK_ERRORS, InputError, StoreUnavailableError, brief, warn
from swathbench.platform.io.durable import DRAFT_SUFFIX, make_folder, sync, write_files
from swathbench.platform.results.records import FORMAT, Record
from swathbench.platform.results.run_files import DamagedError, mismatch
from swathbench.platform.results.store import Store

_RETRY_S = 1
_PATIENCE_S = 600
_TRIES_FOR_A_LEFTOVER = 5
_REFUSALS = ("INVALID_PARAMETER_VALUE", "RESOURCE_DOES_NOT_EXIST", "BAD_REQUEST", "INVALID_STATE")
_TOO_LARGE = 413
_DENIALS = ("PERMISSION_DENIED", "UNAUTHENTICATED")
_SQLITE_DISK_ERRORS = ("disk is full", "readonly database", "disk I/O error", "disk image is malformed")


class Outbox:
    """The only writer of a study's runs."""

    def __init__(self, store: Store, experiment: str, folder: Path, say: Callable[[str], None]) -> None:
        self._store, self._experiment, self._folder, self._say = store, experiment, folder, say
        for unfinished in folder.glob(f"*{DRAFT_SUFFIX}"):
            shutil.rmtree(unfinished, ignore_errors=True)
        self._waiting = deque(waiting_records(folder))
        self._left_over = set(self._waiting)
        self._count = int(self._waiting[-1].name) if self._waiting else 0
        self._changed = threading.Condition()
        self._trouble: Exception | None = None
        self._tries = 0
        self._progress_at = time.monotonic()
        self._closed = False
        self._run_ids: dict[str, str] = {}
        self._thread = threading.Thread(target=self._upload_all, daemon=True)
        self._thread.start()

    def post(self, record: Record, artifacts: Mapping[str, bytes] | None = None) -> None:
        """Returns once a record is durable on disk."""
        self._count += 1
        folder = self._folder / f"{self._count:09}"
        files = {f"artifacts/{name}": content for name, content in (artifacts or {}).items()}
        fields = {"format": FORMAT, "sizes": {name: len(content) for name, content in files.items()}, **asdict(record)}
        draft = folder.with_suffix(DRAFT_SUFFIX)
        try:
            write_files(draft, {"record.json": json.dumps(fields).encode(), **files})
            draft.rename(folder)
            sync(self._folder)
        except OSError as error:
            shutil.rmtree(draft, ignore_errors=True)
            raise StoreUnavailableError(
                f"cannot keep a result in {self._folder}: {error.strerror}. "
                "Earlier results are safe, and the same command goes on from here."
            ) from None
        with self._changed:
            self._waiting.append(folder)
            self._changed.notify_all()

    def flush(self, patience_s: float = _PATIENCE_S) -> None:
        """Waits until the store has everything, or has taken nothing for so long."""
        with self._changed:
            self._progress_at = time.monotonic()
            while self._waiting:
                trouble = self._trouble
                if trouble and (_needs_the_user(trouble) or time.monotonic() - self._progress_at > patience_s):
                    raise StoreUnavailableError(
                        f"{self._store.location} did not take {len(self._waiting)} results ({brief(trouble)}). "
                        f"They are kept in {self._folder}; the same command uploads them."
                    )
                self._changed.wait(_RETRY_S)

    def run_id(self, record_id: str) -> str:
        """The MLflow run of a record that was posted. This waits for its upload."""
        if record_id not in self._run_ids:
            self.flush()
        if record_id not in self._run_ids:
            raise DamagedError("the run that trained its model was set aside. The same command does both again.")
        return self._run_ids[record_id]

    def close(self) -> None:
        """Stops uploading."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join(_RETRY_S)

    def _upload_all(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
                if self._closed:
                    return
            try:
                self._settle(self._waiting[0])
            except Exception as error:
                if not self._trouble:
                    self._say(f"MLflow is not taking results ({brief(error)}). Keeping them on disk and retrying.")
                self._trouble = error
                time.sleep(_RETRY_S)
                continue
            if self._trouble:
                self._say("MLflow is taking results again.")
            with self._changed:
                self._waiting.popleft()
                self._trouble, self._tries, self._progress_at = None, 0, time.monotonic()
                self._changed.notify_all()

    def _settle(self, folder: Path) -> None:
        """Uploads a record, or gets it out of the way. Raises if it is to be tried again."""
        name = f"record {folder.name}"
        try:
            record = _read(folder)
            name = record.name or name
            self._upload(record, folder)
        except Exception as error:
            self._tries += 1
            if _is_the_records_fault(error):
                make_folder(aside := self._folder.with_name("set-aside"))
                kept = folder.rename(aside / f"{folder.name}-{uuid.uuid4().hex[:8]}")
                warn(f"{name} could not be stored ({brief(error)}). It is set aside in {kept}, to be done again.")
            elif folder in self._left_over and self._tries >= _TRIES_FOR_A_LEFTOVER and self._store_answers():
                warn(f"{name} still cannot be stored ({brief(error)}). It stays in {folder}, and is done again.")
            else:
                raise
        else:
            shutil.rmtree(folder.rename(folder.with_suffix(DRAFT_SUFFIX)))

    def _upload(self, record: Record, folder: Path) -> None:
        if record.amends:
            for run_id, tags in record.amends.items():
                if not self._store.amend(run_id, record.metrics, tags, folder / "artifacts"):
                    warn(f"run {run_id} was deleted meanwhile. The same command does it again.")
        else:
            maybe_begun = self._tries > 0 or folder in self._left_over or record.kind in ("plan", "search")
            self._run_ids[record.id] = self._store.write(self._experiment, record, folder / "artifacts", maybe_begun)

    def _store_answers(self) -> bool:
        with suppress(Exception):
            self._store.experiment_tags(self._experiment)
            return not (self._trouble and _needs_the_user(self._trouble))
        return False


def waiting_records(folder: Path) -> list[Path]:
    """The records in an outbox, oldest first."""
    return sorted((path for path in folder.glob("*") if path.name.isdecimal()), key=lambda path: int(path.name))


def _read(folder: Path) -> Record:
    try:
        fields = json.loads((folder / "record.json").read_bytes())
        version, sizes = fields.pop("format"), fields.pop("sizes", {})
        if version > FORMAT:
            raise PermissionError(errno.EACCES, "a newer swathbench left it")
        if version == 1:
            fields["amends"] = dict.fromkeys(fields["amends"], fields["tags"])
        record = Record(**fields)
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, AttributeError):
        raise DamagedError("record.json is missing or cut short") from None
    if damaged := mismatch(folder, sizes):
        raise DamagedError(f"{damaged} is missing or cut short")
    return record


def _is_the_records_fault(error: Exception) -> bool:
    """Whether the record is damaged, or the store looked at it and said no."""
    if _needs_the_user(error) or (isinstance(error, InputError) and not isinstance(error, DamagedError)):
        return False
    if getattr(getattr(error, "response", None), "status_code", None) == _TOO_LARGE:
        return True
    if isinstance(error, ValueError | TypeError | AttributeError) and not isinstance(error, OSError):
        return True
    return getattr(error, "error_code", None) in _REFUSALS


def _needs_the_user(error: Exception) -> bool:
    """Whether waiting will not help, although nothing is wrong with the record."""
    if getattr(error, "error_code", None) in _DENIALS or getattr(error, "errno", None) in DISK_ERRORS:
        return True
    return any(text in str(error) for text in _SQLITE_DISK_ERRORS)
