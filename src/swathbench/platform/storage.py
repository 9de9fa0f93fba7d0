"""Small files in a folder or a bucket."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pyarrow import fs

from swathbench.platform.errors import InputError
from swathbench.platform.io.durable import DRAFT_SUFFIX, make_folder, write_whole


class Folder:
    """An absolute path, or a URI such as `s3://bucket/prefix`."""

    def __init__(self, place: str) -> None:
        self._path: str
        try:
            self._files, self._path = fs.FileSystem.from_uri(place) if "://" in place else (fs.LocalFileSystem(), place)
        except (ValueError, OSError) as error:
            raise InputError(f"cannot use {place} as storage: {error}") from None
        self.place, self._is_local = place, isinstance(self._files, fs.LocalFileSystem)

    def create(self) -> None:
        """Makes the folder and its parents."""
        if self._is_local:
            make_folder(Path(self._path))
        else:
            self._files.create_dir(self._path)

    def exists(self) -> bool:
        """Whether this machine sees the folder."""
        return self._files.get_file_info(self._path).type == fs.FileType.Directory

    def read(self, name: str) -> bytes | None:
        """A file's content, or None if there is no such file."""
        with suppress(FileNotFoundError), self._files.open_input_file(f"{self._path}/{name}") as file:
            return file.read()
        return None

    def write(self, name: str, content: bytes) -> None:
        """Replaces a file, so that a reader finds the old content or the new and never a part."""
        if self._is_local:
            write_whole(Path(self._path, name), content)
            return
        with self._files.open_output_stream(f"{self._path}/{name}{DRAFT_SUFFIX}") as file:
            file.write(content)
        self._files.move(f"{self._path}/{name}{DRAFT_SUFFIX}", f"{self._path}/{name}")

    def remove(self, name: str) -> None:
        """Deletes a file if it is there."""
        with suppress(FileNotFoundError):
            self._files.delete_file(f"{self._path}/{name}")

    def sizes(self) -> Iterator[tuple[str, int]]:
        """The name and size of each file."""
        for entry in self._files.get_file_info(fs.FileSelector(self._path, allow_not_found=True)):
            if entry.is_file:
                yield entry.base_name, entry.size
