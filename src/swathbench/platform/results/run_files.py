"""A run's files: where they are, whether they are whole, and reading, adding and deleting them."""

import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from swathbench.platform.errors import InputError
from swathbench.platform.home import Home
from swathbench.platform.io.arrays import COMPRESSED, expanded
from swathbench.platform.io.durable import copy_files, files_below
from swathbench.platform.results.records import StoredRun, Tag
from swathbench.platform.results.upkeep import local_path


class DamagedError(InputError):
    """Some of what a study stored is missing or cut short. Running the study again rebuilds it."""


class RunFiles:
    """The artifacts of a store's runs. A results folder's own are found in it, whatever path MLflow remembers."""

    def __init__(self, home: Home) -> None:
        self._home = home

    def read(self, run: StoredRun, artifact: str = "", checked: bool = True) -> dict[str, bytes]:
        """Reads a folder of artifacts by their paths below it, or one artifact by its name."""
        sizes = recorded_sizes(run) if checked else {}
        artifact += COMPRESSED if artifact + COMPRESSED in recorded_sizes(run) else ""
        with self._on_disk(run, artifact) as found:
            if found.is_file():
                files, folder = {found.name: found.read_bytes()}, artifact.removesuffix(found.name)
            else:
                files, folder = files_below(found), f"{artifact}/" if artifact else ""
        expected = {name: size for name, size in sizes.items() if name == artifact or name.startswith(f"{artifact}/")}
        wrong = [name for name, size in expected.items() if len(files.get(name.removeprefix(folder), b"")) != size]
        if checked and (wrong or not files):
            raise DamagedError(
                f"{wrong[0] if wrong else artifact} of run {run.run_id} is missing or cut short. "
                "Run its study again to rebuild it."
            )
        return expanded(files) if checked else files

    def damage(self, run: StoredRun) -> str | None:
        """Names a file of a finished run that is missing or cut short. Only a results folder's own are looked at."""
        if self._home.other_store or not (folder := self._folder(run.run_id, run.artifact_uri)):
            return None
        if Tag.FILES not in run.tags:
            return _unreadable_model_file(folder, run) if run.tags.get(Tag.KIND) == "run" else None
        return mismatch(folder, recorded_sizes(run))

    def add(self, artifact_uri: str, source: Path) -> None:
        """Copies a folder's files to a run. On a local disk they are durable when this returns."""
        if folder := local_path(artifact_uri):
            copy_files(source, folder)
        else:
            self._repository(artifact_uri).log_artifacts(str(source))

    def delete(self, run: StoredRun) -> None:
        """Deletes a run's files, unless they are on this machine's disks outside the results folder."""
        folder = self._home.run_folder(run.run_id).parent
        if not local_path(run.artifact_uri):
            self._repository(run.artifact_uri).delete_artifacts()
        elif folder.is_dir() and folder.resolve().is_relative_to(self._home.folder.resolve()):
            shutil.rmtree(folder)

    def _folder(self, run_id: str, artifact_uri: str) -> Path | None:
        own = self._home.run_folder(run_id)
        return own if own.is_dir() else local_path(artifact_uri)

    @contextmanager
    def _on_disk(self, run: StoredRun, artifact: str) -> Iterator[Path]:
        try:
            if folder := self._folder(run.run_id, run.artifact_uri):
                yield folder / artifact
                return
            from mlflow.exceptions import MlflowException

            with tempfile.TemporaryDirectory() as scratch:
                repository, parent = self._repository(run.artifact_uri), artifact.rpartition("/")[0] or None
                try:
                    if not artifact or artifact in [file.path for file in repository.list_artifacts(parent)]:
                        repository.download_artifacts(artifact, scratch)
                except MlflowException as error:
                    raise OSError(error.message) from error
                yield Path(scratch, artifact)
        except OSError as error:
            raise InputError(f"cannot read the files of run {run.run_id}: {error}") from None

    def _repository(self, artifact_uri: str) -> Any:
        """The client's own methods remember a run's folder for the whole process, even in a copy of the store."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        return get_artifact_repository(artifact_uri, self._home.tracking_uri)


def sizes_tag(files: Mapping[str, bytes]) -> str:
    """Lists files for `Tag.FILES`. A plugin's copy is left out, since it can hold more names than a tag does."""
    return json.dumps({name: len(content) for name, content in files.items() if not name.startswith("model/plugin/")})


def recorded_sizes(run: StoredRun) -> dict[str, int]:
    """The size that each of a run's files should have. Format 1 recorded none."""
    sizes: dict[str, int] = {}
    for tag in (Tag.FILES, Tag.MAP_FILES, Tag.COUNT_FILES):
        sizes |= json.loads(run.tags.get(tag, "{}"))
    return sizes


def mismatch(folder: Path, sizes: Mapping[str, int]) -> str | None:
    """Names a file below a folder that is missing or has another size."""
    for name, size in sizes.items():
        try:
            if os.stat(f"{folder}/{name}").st_size != size:  # noqa: PTH116 (`Path` would triple a large study's wait)
                return name
        except (FileNotFoundError, NotADirectoryError):
            return name
    return None


def _unreadable_model_file(folder: Path, run: StoredRun) -> str | None:
    """Without recorded sizes, a model's files show by their own structure whether they were cut short."""
    import safetensors

    file = folder / "model/model.json"
    try:
        json.loads(file.read_bytes())
        fitted = [*folder.glob("model/weights.safetensors"), *folder.glob("model/estimator.skops")]
        if not fitted and Tag.SOURCE not in run.tags:
            return "its model"
        for file in (*fitted, *folder.glob("model/preprocessing.safetensors")):
            with zipfile.ZipFile(file) if file.suffix == ".skops" else safetensors.safe_open(file, "numpy"):
                pass
    except (FileNotFoundError, ValueError, zipfile.BadZipFile, safetensors.SafetensorError):
        return file.relative_to(folder).as_posix()
    return None
