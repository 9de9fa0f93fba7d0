"""Writes files that survive a power cut whole, and that all who share their folder can use."""

import os
import shutil
import stat
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

DRAFT_SUFFIX = ".part"


def make_folder(path: Path) -> None:
    """Makes a folder and its parents."""
    if path.is_dir():
        return
    make_folder(path.parent)
    path.mkdir(exist_ok=True)
    share(path)
    sync(path.parent)


def write_whole(path: Path, content: bytes) -> None:
    """Writes a file so that no reader, and no crash, sees part of it."""
    with drafting(path) as draft:
        draft.write_bytes(content)


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Writes files by their paths below a folder."""
    for name, content in files.items():
        make_folder((folder / name).parent)
        write_whole(folder / name, content)


def files_below(folder: Path) -> dict[str, bytes]:
    """Reads what `write_files` wrote."""
    files = (file for file in sorted(folder.rglob("*")) if file.is_file() and file.suffix != DRAFT_SUFFIX)
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def copy_files(source: Path, folder: Path) -> None:
    """Copies all that is below one folder into another."""
    for file in sorted(source.rglob("*")):
        if file.is_file():
            target = folder / file.relative_to(source)
            make_folder(target.parent)
            with drafting(target) as draft:
                shutil.copyfile(file, draft)


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Yields a name to write to. The file takes the place of `path` once it is on disk, and is removed on failure."""
    draft = draft_name(path)
    try:
        yield draft
        share(draft)
        sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync(path.parent)


def draft_name(path: Path) -> Path:
    """A hidden name beside a file, which no other writer has."""
    return path.with_name(f".{uuid.uuid4().hex}{DRAFT_SUFFIX}")


def sync(path: Path) -> None:
    """Waits until a file's content, or a folder's list of names, is on disk."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def share(path: Path) -> None:
    """Lets those who may write to a folder write to something new in it, whatever its maker's umask and group."""
    folder = path.parent.stat()
    if os.name == "nt" or not folder.st_mode & stat.S_IWGRP or folder.st_mode & stat.S_ISVTX:  # sticky, as /tmp is
        return
    rights = folder.st_mode & (0o077 if path.is_dir() else 0o066)
    if not folder.st_mode & stat.S_IWOTH:
        rights &= 0o070
    with suppress(PermissionError):  # another user's file, or a group that this user is not in
        if not folder.st_mode & stat.S_IWOTH:
            os.chown(path, -1, folder.st_gid)
        path.chmod(stat.S_IMODE(path.stat().st_mode) | rights)
