"""Gets results into MLflow without losing any and without holding up the trials.

A record goes to the local disk first and is removed once the store has it. A thread uploads them in order and keeps
trying while the store is away; what a crash leaves behind is uploaded by the study's next run.
"""

import json
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path

from swathbench.platform.home import write_files
from swathbench.platform.results.records import FORMAT, Record
from swathbench.platform.results.store import Store

_RETRY_S = 1
_PATIENCE_S = 600


class StoreUnavailableError(RuntimeError):
    """The store did not take every result. They are safe on disk."""


class Outbox:
    """The only writer of a study's runs."""

    def __init__(self, store: Store, experiment: str, folder: Path, say: Callable[[str], None]) -> None:
        self._store, self._experiment, self._folder, self._say = store, experiment, folder, say
        for unfinished in folder.glob("*.part"):
            shutil.rmtree(unfinished)
        self._waiting = deque(sorted(folder.glob("[0-9]*")))
        self._left_over = set(self._waiting)
        self._count = int(self._waiting[-1].name) if self._waiting else 0
        self._changed = threading.Condition()
        self._trouble: Exception | None = None
        self._progress_at = time.monotonic()
        self._closed = False
        self._run_ids: dict[str, str] = {}
        self._thread = threading.Thread(target=self._upload_all, daemon=True)
        self._thread.start()

    def post(self, record: Record, artifacts: Mapping[str, bytes] | None = None) -> None:
        """Puts a record on disk and returns."""
        self._count += 1
        draft = self._folder / f"{self._count:09}.part"
        files = {f"artifacts/{name}": content for name, content in (artifacts or {}).items()}
        write_files(draft, {"record.json": json.dumps({"format": FORMAT, **asdict(record)}).encode(), **files})
        with self._changed:
            self._waiting.append(draft.rename(draft.with_suffix("")))
            self._changed.notify_all()

    def flush(self, patience_s: float = _PATIENCE_S) -> None:
        """Waits until the store has everything, or has taken nothing for so long."""
        with self._changed:
            self._progress_at = time.monotonic()
            while self._waiting:
                if self._trouble and (_is_refusal(self._trouble) or time.monotonic() - self._progress_at > patience_s):
                    raise StoreUnavailableError(
                        f"{self._store.location} did not take {len(self._waiting)} results ({_brief(self._trouble)}). "
                        f"They are kept in {self._folder}; the same command uploads them."
                    )
                self._changed.wait(_RETRY_S)

    def run_id(self, record_id: str) -> str:
        """The MLflow run of a record that was posted. This waits for its upload."""
        if record_id not in self._run_ids:
            self.flush()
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
                self._upload(self._waiting[0])
            except Exception as error:
                if not self._trouble:
                    self._say(f"MLflow is not taking results ({_brief(error)}). Keeping them on disk and retrying.")
                self._trouble = error
                time.sleep(_RETRY_S)
                continue
            if self._trouble:
                self._say("MLflow is taking results again.")
            with self._changed:
                self._waiting.popleft()
                self._trouble, self._progress_at = None, time.monotonic()
                self._changed.notify_all()

    def _upload(self, folder: Path) -> None:
        fields = json.loads((folder / "record.json").read_bytes())
        del fields["format"]
        record = Record(**fields)
        maybe_begun = bool(self._trouble) or folder in self._left_over or record.kind in ("plan", "search")
        for run_id in record.amends:
            self._store.amend(run_id, record.metrics, record.tags)
        if not record.amends:
            self._run_ids[record.id] = self._store.write(self._experiment, record, folder / "artifacts", maybe_begun)
        shutil.rmtree(folder.rename(folder.with_suffix(".part")))


def _is_refusal(error: Exception) -> bool:
    """Whether the store answered and said no, so that waiting will not help."""
    return getattr(error, "error_code", None) in ("INVALID_PARAMETER_VALUE", "PERMISSION_DENIED", "UNAUTHENTICATED")


def _brief(error: Exception) -> str:
    return (
        "no connection" if "Connection" in str(error) else (str(error).splitlines() or [type(error).__name__])[0][:200]
    )
