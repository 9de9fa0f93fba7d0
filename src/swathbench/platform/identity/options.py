"""Option values as a run's identity counts them: a file by what it holds, and an object by its code and state."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from swathbench.platform.errors import InputError
from swathbench.platform.hashing import digest
from swathbench.platform.identity.objects import Walk
from swathbench.platform.io.inputs import note_input
from swathbench.platform.options import Option, plain

MOST_FILES, MOST_BYTES = 10_000, 16 << 30
"""Of a folder that an option names."""

Stamp = list[tuple[Path, int, int, int]]


class OptionContent:
    """Hashes the options of one plugin in one study. Each file is read once, so that keys hold while it runs.

    Args:
        folder: The study's folder. Text may name a file relative to it, or to the current folder.
    """

    def __init__(self, folder: Path) -> None:
        self._folders = list(dict.fromkeys([Path.cwd(), folder]))
        self._contents: dict[Path, str | None] = {}
        self._stamps: dict[Path, Stamp] = {}
        self._objects: dict[int, tuple[Any, str]] = {}
        self.unhashable: list[str] = []
        """Why runs with some of the values can never be reused."""

    def of(self, option: Option, value: Any) -> Any:
        """Gives a value as JSON data."""
        if isinstance(value, str) and value in option.choices:
            return value
        return self._described(value, option.name)

    def changed(self, value: Any) -> list[Path]:
        """The files that a value names which have been written to since they were hashed."""
        if not self._stamps:
            return []
        paths = [path for path in named_paths(value, self._folders) if path in self._stamps]
        return [path for path in paths if _stamp(path) != self._stamps[path]]

    def _described(self, value: Any, name: str) -> Any:
        if value is None or isinstance(value, bool | int | float):
            return plain(value)
        if isinstance(value, str | Path):
            found = [self._content(path) for path in named_paths(value, self._folders)]
            if not (contents := [content for content in found if content]):
                return str(value)
            # Text may be meant as a word, so its last part counts too.
            return contents[0] if isinstance(value, Path) else [Path(value).name, *dict.fromkeys(contents)]
        if type(value) in (list, tuple):
            return [self._described(item, name) for item in value]
        if type(value) in (set, frozenset):
            return sorted((self._described(item, name) for item in value), key=json.dumps)
        if type(value) is dict:
            pairs = [[self._described(key, name), self._described(item, name)] for key, item in value.items()]
            keys_are_words = all(described == key for (described, _), key in zip(pairs, value, strict=True))
            return {str(key): item for key, item in pairs} if keys_are_words else pairs
        if id(value) not in self._objects:
            walk = Walk()
            hashed = walk.digest([value])
            if walk.unhashable:
                self.unhashable.append(f"the content of the option {name} cannot be read")
                hashed = uuid.uuid4().hex
            files = [self._content(path) for path in sorted(named_paths(value, self._folders))]
            self._objects[id(value)] = value, digest([hashed, [content for content in files if content]])
        return self._objects[id(value)][1]

    def _content(self, path: Path) -> str | None:
        if path not in self._contents:
            self._contents[path] = None
            if (stamp := _stamp(path)) is None:
                self.unhashable.append(f"an option names {path}, which holds too much to hash")
                self._contents[path] = uuid.uuid4().hex
            elif stamp:
                self._stamps[path] = stamp
                hashes = {file.relative_to(path).as_posix(): _file_digest(file) for file, *_ in stamp}
                self._contents[path] = digest(hashes) if path.is_dir() else hashes["."]
        return self._contents[path]


def named_paths(value: Any, folders: list[Path]) -> Iterator[Path]:
    """Each path that a value, or a part of it, may mean."""
    if isinstance(value, Path):
        yield value.absolute()
    elif isinstance(value, str):
        if value.strip():
            yield from dict.fromkeys(folder / os.path.expanduser(value) for folder in folders)  # noqa: PTH111
    elif isinstance(value, Mapping):
        yield from named_paths([*value.keys(), *value.values()], folders)
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from named_paths(item, folders)
    elif hasattr(value, "__dataclass_fields__") or hasattr(value, "__pydantic_fields_set__"):
        yield from named_paths(getattr(value, "__dict__", {}), folders)


def _stamp(path: Path) -> Stamp | None:
    """The size and times of a file, or of each in a folder. None past the limits."""
    stamp: Stamp = []
    size = 0
    for file in _files_at(path):
        status = file.stat()
        stamp.append((file, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        size += status.st_size
        if file != path and (len(stamp) > MOST_FILES or size > MOST_BYTES):
            return None
    return stamp


def _files_at(path: Path) -> Iterator[Path]:
    # `os.path` answers False for text that cannot be a path at all, where `Path` raises.
    if os.path.isfile(path):  # noqa: PTH113
        yield path
    elif os.path.isdir(path):  # noqa: PTH112
        for folder, below, names in os.walk(path, followlinks=True):
            below[:] = sorted(name for name in below if not name.startswith((".", "__pycache__")))
            files = (Path(folder, name) for name in sorted(names) if not name.startswith("."))
            yield from (file for file in files if file.is_file())


def _file_digest(path: Path) -> str:
    note_input(path)
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"cannot read {path}, which an option names: {error.strerror}.") from None
