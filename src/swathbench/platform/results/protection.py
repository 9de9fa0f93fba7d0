"""Knows the files that no command may replace: the inputs of the store's studies, and the store's own."""

from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from swathbench.platform.errors import InputError
from swathbench.platform.home import DATABASE_NAME, Home
from swathbench.platform.identity.options import named_paths
from swathbench.platform.io.inputs import relocated
from swathbench.platform.pictures import SUFFIXES
from swathbench.platform.results.connection import is_missing
from swathbench.platform.results.manifest import Manifest
from swathbench.platform.results.store import Store


class Protection:
    """Says why an existing file must be kept, or gives None. `reads` are the running command's own inputs."""

    def __init__(self, home: Home, reads: Collection[Path] = ()) -> None:
        self._home, self._reads = home, reads

    def __call__(self, path: Path) -> str | None:
        """Knows a file by any of its names and links."""
        home, path = self._home, path.resolve()
        own = (home.database, home.folder / DATABASE_NAME, home.artifacts, home.folder / "work")
        if any(place and path.is_relative_to(place.resolve()) for place in own):
            return "a part of the results store"
        # A folder among the inputs stands for the images in it.
        places = [path, *path.parents] if path.suffix.lower() in SUFFIXES else [path]
        if set(map(_file_id, places[:2])) & set(map(_file_id, self._reads)):
            return "an input of this command"
        for level, place in enumerate(places):
            study, is_tree = self._inputs.get(_file_id(place), (None, False))
            if study and (level <= 1 or is_tree):
                return f"an input of the study '{study}'"
        return None

    @cached_property
    def _inputs(self) -> dict[tuple[int, int] | None, tuple[str, bool]]:
        """The study of each input, and whether the folders below it count too."""
        found = {}
        if not is_missing(self._home):
            store = Store(self._home)
            for study, experiment in store.studies().items():
                with suppress(InputError):  # a damaged plan hides only its own study's inputs
                    for manifest in Manifest.of_each_variant(store, experiment).values():
                        for path in self._inputs_of(manifest):
                            found[_file_id(path)] = study, manifest.format == 1
        found.pop(None, None)
        return found

    def _inputs_of(self, manifest: Manifest) -> list[Path]:
        project = self._home.project
        if manifest.format == 1:  # which did not list them, so they are whatever its study file names
            folders = [Path(manifest.folder), relocated(Path(manifest.folder), project), project]
            return list(named_paths(manifest.written, folders))
        # A copy of a project has its own inputs, beside those of the original.
        return [Path(path) for path in manifest.inputs] + [self._home.folder / path for path in manifest.near_inputs]


def _file_id(path: Path) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None
