"""Writes the files that a user asks for: all of them whole or none, and never over what should be kept."""

import hashlib
import shutil
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from platformdirs import user_state_path

from swathbench.platform.errors import InputError
from swathbench.platform.hashing import digest
from swathbench.platform.io.durable import draft_name, sync

_WAIT_S = 10


class Outputs:
    """The files of one command. They get their names when the `with` block ends without an error.

    Args:
        writer: The command. It may replace what it wrote earlier, if that has not been changed since.
        overwrite: It may replace any other file too, unless that is protected.
        protection: Says why a file must never be replaced, or gives None.
    """

    def __init__(self, writer: str, overwrite: bool, protection: Callable[[Path], str | None]) -> None:
        self._writer, self.overwrite, self._protection = writer, overwrite, protection
        self._drafts: dict[Path, Path] = {}
        self._removals: list[Path] = []
        self._new_folders: list[Path] = []
        self._marks: list[str] = []
        self._sidecars: set[Path] = set()

    def __enter__(self) -> "Outputs":
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        try:
            if error is None:
                self._commit()
        finally:
            for draft in self._drafts.values():
                with suppress(OSError):
                    draft.unlink()
            for folder in reversed(self._new_folders):
                with suppress(OSError):  # it is not empty
                    folder.rmdir()
            self._drafts, self._removals, self._new_folders, self._marks = {}, [], [], []

    def check(self, path: Path) -> None:
        """Refuses a file that may not be replaced. Call it before long work; `write` checks too."""
        with _writing(path):
            if path.is_dir():
                raise InputError(f"{path} is a folder. Name a file.")
            if not path.is_file():
                return
            if reason := self._protection(path):
                raise InputError(f"{path} is {reason}, which is never replaced. Choose another name.")
            if not self.overwrite and path not in self._sidecars and not self.wrote(path):
                raise InputError(
                    f"{path} already exists, and is not as `swathbench {self._writer}` left it. "
                    "Choose another name, or add --overwrite."
                )

    def check_with_sidecars(self, path: Path, sidecars: Sequence[Path]) -> None:
        """Checks a file and those that describe it. If it is there and may be replaced, so may they."""
        self.check(path)
        if path.is_file():
            self._sidecars.update(sidecars)
        for sidecar in sidecars:
            self.check(sidecar)

    def wrote(self, path: Path) -> bool:
        """Whether this command wrote a file, which has not been changed since."""
        with suppress(OSError, sqlite3.Error), _ledger() as ledger, path.open("rb") as file:
            mark = self._mark(path, hashlib.file_digest(file, "sha256").hexdigest())
            return bool(ledger.execute("SELECT 1 FROM written WHERE mark = ?", [mark]).fetchall())
        return False

    def write(self, path: Path, content: bytes) -> None:
        """Writes a file."""
        with _writing(path):
            if path.exists() and not path.is_file() and not path.is_dir():  # such as /dev/stdout
                path.write_bytes(content)
                return
            if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
                self._marks.append(self._mark(path, hashlib.sha256(content).hexdigest()))
                return
        with self.drafting(path) as draft, _writing(path):
            draft.write_bytes(content)

    @contextmanager
    def drafting(self, path: Path) -> Iterator[Path]:
        """Yields where to write a file that is too large to be made in memory."""
        self.check(path)
        with _writing(path):
            target = path.resolve()
            self._new_folders += [folder for folder in reversed(target.parents) if not folder.exists()]
            target.parent.mkdir(parents=True, exist_ok=True)
            draft = self._drafts.setdefault(target, draft_name(target))
            draft.touch()
        yield draft
        with _writing(path):
            with draft.open("rb") as file:
                self._marks.append(self._mark(path, hashlib.file_digest(file, "sha256").hexdigest()))
            if target.exists():
                shutil.copymode(target, draft)
            sync(draft)

    def remove(self, paths: Iterable[Path]) -> None:
        """Deletes files, under the rules for replacing them."""
        for path in paths:
            self.check(path)
            self._removals.append(path)

    def _commit(self) -> None:
        for path in self._removals:
            with _writing(path):
                path.unlink(missing_ok=True)
        for target, draft in self._drafts.items():
            with _writing(target):
                draft.replace(target)
        if self._marks:
            with suppress(OSError, sqlite3.Error), _ledger() as ledger:  # replacing them will then take --overwrite
                ledger.executemany("INSERT OR IGNORE INTO written VALUES (?)", zip(self._marks))

    def _mark(self, path: Path, content_hash: str) -> str:
        """The folder is left out, so that a project can be moved."""
        return digest([self._writer, path.name, content_hash])


@contextmanager
def _ledger() -> Iterator[sqlite3.Connection]:
    """Hashes of what this user's commands wrote. They are not in the results folder, which may be read-only."""
    file = user_state_path("swathbench", ensure_exists=True) / "written.db"
    with closing(sqlite3.connect(file, timeout=_WAIT_S)) as ledger, ledger:
        ledger.execute("CREATE TABLE IF NOT EXISTS written (mark TEXT PRIMARY KEY) WITHOUT ROWID")
        yield ledger


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.") from None
