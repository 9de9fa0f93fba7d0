"""Keeps a list of the files that are read for a study or a command, so that no output replaces one."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_inputs: ContextVar[set[Path] | None] = ContextVar("inputs", default=None)


@contextmanager
def collecting_inputs() -> Iterator[set[Path]]:
    """Yields the set to which `note_input` adds."""
    token = _inputs.set(found := set[Path]())
    try:
        yield found
    finally:
        _inputs.reset(token)


def note_input(path: Path) -> None:
    """Notes a file, or a folder of images, that is being read."""
    if (found := _inputs.get()) is not None:
        found.add(path.resolve())


def relocated(path: Path, project: Path | None) -> Path:
    """Finds a file that a record names after its project has moved, by the longest end of its path below `project`."""
    if project is None or path.exists():
        return path
    candidates = (project.joinpath(*path.parts[start:]) for start in range(1, len(path.parts)))
    return next((candidate for candidate in candidates if candidate.exists()), path)
