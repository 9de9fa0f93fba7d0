"""Reads and writes runs. Filters hold only our own hashes and words, never a user's text."""

import json
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from swathbench.platform.errors import InputError, unknown
from swathbench.platform.home import Home, write_files
from swathbench.platform.results.connection import artifact_root, connect, connect_directly, shown_uri
from swathbench.platform.results.database import read_runs, read_studies
from swathbench.platform.results.records import FORMAT, Kind, Record, StoredRun, Tag, now

if TYPE_CHECKING:
    from mlflow import MlflowClient

_PAGE = 1000
_LONGEST_NAME = 250


class Store:
    """An MLflow store. Each study is an experiment."""

    def __init__(self, home: Home, create: bool = False) -> None:
        self.home = home
        self._engine = None if create else connect_directly(home)
        if not self._engine:
            self._client = connect(home, create)
            self._engine = getattr(self._client._tracking_client.store, "engine", None)
        self._parents: dict[tuple[str, str], str | None] = {}

    @cached_property
    def _client(self) -> "MlflowClient":
        return connect(self.home, create=False)

    @property
    def location(self) -> str:
        """Where the results are, for the user."""
        return shown_uri(self.home.other_store) if self.home.other_store else str(self.home.folder)

    def studies(self) -> dict[str, str]:
        """The experiment id of each study, by name."""
        if self._engine:
            return read_studies(self._engine)
        pages = _pages(lambda token: self._client.search_experiments(max_results=_PAGE, page_token=token))
        return {found.name: found.experiment_id for found in pages if Tag.FORMAT in found.tags}

    def experiment(self, study: str) -> str:
        """Finds a study's experiment."""
        studies = self.studies()
        if study not in studies:
            raise unknown("study", study, studies, f"in {self.location}")
        return studies[study]

    def open_experiment(self, study: str) -> str:
        """Finds or creates a study's experiment. One that the user deleted stays deleted, under another name."""
        from mlflow.exceptions import MlflowException

        client, tags = self._client, {Tag.FORMAT: str(FORMAT)}
        if (found := client.get_experiment_by_name(study)) and found.lifecycle_stage == "deleted":
            client.restore_experiment(found.experiment_id)
            client.rename_experiment(found.experiment_id, f"{study} (deleted, {uuid.uuid4().hex[:8]})")
            client.delete_experiment(found.experiment_id)
        elif found:
            if Tag.FORMAT not in found.tags:
                client.set_experiment_tag(found.experiment_id, Tag.FORMAT, FORMAT)
            return found.experiment_id
        served = self.home.tracking_uri.startswith(("http", "databricks"))
        tags |= {} if self.home.other_store else {"swathbench.in_home": "true"}
        try:
            return client.create_experiment(study, None if served else artifact_root(self.home), tags)
        except MlflowException as error:
            raise InputError(f"cannot create the experiment '{study}': {error.message}") from None

    def find(
        self, experiments: Iterable[str], kind: Kind, tags: Mapping[str, str | Sequence[str]] | None = None
    ) -> list[StoredRun]:
        """Lists the runs of a kind that have each tag's value, or one of its values, oldest first."""
        wanted = {name: [it] if isinstance(it, str) else it for name, it in {Tag.KIND: kind, **(tags or {})}.items()}
        return self._having(list(experiments), wanted)

    def tagged(self, experiment: str, name: str, value: str) -> list[StoredRun]:
        """Lists the runs of any kind with a tag's value."""
        return self._having([experiment], {name: [value]})

    def _having(self, experiments: list[str], tags: Mapping[str, Sequence[str]]) -> list[StoredRun]:
        if self._engine:
            return sorted(read_runs(self._engine, experiments, tags), key=lambda run: run.start)
        # A server's filters have no OR, so alternatives are sorted out here.
        condition = " AND ".join(f"tags.`{name}` = '{values[0]}'" for name, values in tags.items() if len(values) == 1)
        allowed = {name: set(values) for name, values in tags.items()}
        runs = self._search(experiments, condition)
        return [run for run in runs if all(run.tags.get(name) in values for name, values in allowed.items())]

    def write_whole(self, experiment: str, record: Record, artifacts: Mapping[str, bytes]) -> None:
        """Writes a new record whose files are in memory."""
        with _as_folder(artifacts) as folder:
            self.write(experiment, record, folder, maybe_begun=False)

    def add_files(self, run_id: str, artifacts: Mapping[str, bytes]) -> None:
        """Adds to a run's artifacts."""
        with _as_folder(artifacts) as folder:
            self._files(run_id).log_artifacts(str(folder))

    def register(self, run_id: str, name: str) -> str:
        """Adds a run's model to the model registry under a name, and returns its version."""
        from mlflow.exceptions import MlflowException

        try:
            try:
                self._client.create_registered_model(name)
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
            source = f"{self._client.get_run(run_id).info.artifact_uri}/model"
            return str(self._client.create_model_version(name, source, run_id).version)
        except MlflowException as error:
            raise InputError(f"cannot register the model '{name}': {error.message}") from None

    def write(self, experiment: str, record: Record, artifacts: Path | None, maybe_begun: bool) -> str:
        """Writes a record and returns its run's id. Its status is set last, so a finished run is whole."""
        from mlflow.entities import Metric, Param, RunTag

        run_id = self._run_id(experiment, record.id) if maybe_begun else None
        if run_id is None:
            tags = {Tag.RECORD: record.id, Tag.KIND: record.kind, Tag.FORMAT: str(FORMAT)}
            if record.parent and (parent := self._parent_id(experiment, record.parent)):
                tags["mlflow.parentRunId"] = parent
            run_id = self._client.create_run(experiment, record.start, tags, record.name[:_LONGEST_NAME]).info.run_id
        if artifacts and artifacts.is_dir():
            self._files(run_id).log_artifacts(str(artifacts))
        points = [(name, value, 0) for name, value in record.metrics.items()]
        points += [
            (name, value, epoch) for name, curve in record.curves.items() for epoch, value in enumerate(curve, 1)
        ]
        self._client.log_batch(
            run_id,
            [Metric(name, value, record.end, step) for name, value, step in points],
            [Param(name, value) for name, value in record.params.items()],
            [RunTag(name, value) for name, value in record.tags.items()],
        )
        self._client.set_terminated(run_id, record.status, record.end)
        return run_id

    def close_unfinished(self, experiment: str) -> None:
        """Marks as killed what an earlier or interrupted driver left running."""
        for run in self._search([experiment], f"attributes.status = 'RUNNING' AND tags.`{Tag.FORMAT}` != ''"):
            self._client.set_terminated(run.run_id, "KILLED")

    def plan(self, experiment: str) -> dict[str, Any] | None:
        """The list of runs that the study's latest `run` expected."""
        plans = [run for run in self.find([experiment], "plan") if Tag.PLAN in run.tags]
        if not plans:
            return None
        name = f"{plans[-1].tags[Tag.PLAN]}.json"
        return json.loads(self.files(plans[-1].run_id, f"plans/{name}")[name])

    def download(self, run_id: str, folder: Path, artifact: str = "") -> Path:
        """Copies a run's artifacts, or one of them, into a folder."""
        from mlflow.exceptions import MlflowException

        try:
            return Path(self._files(run_id).download_artifacts(artifact, str(folder)))
        except (MlflowException, OSError) as error:
            raise InputError(f"cannot read the files of run {run_id} in {self.location}: {error}") from None

    def files(self, run_id: str, artifact: str) -> dict[str, bytes]:
        """Reads an artifact, or a folder of them, by paths below that folder or the file's own."""
        at_home = self.home.folder / "artifacts" / run_id / "artifacts" / artifact
        with tempfile.TemporaryDirectory() as folder:
            found = at_home if at_home.exists() else self.download(run_id, Path(folder), artifact)
            if found.is_file():
                return {found.name: found.read_bytes()}
            return {it.relative_to(found).as_posix(): it.read_bytes() for it in found.rglob("*") if it.is_file()}

    def run(self, run_id: str) -> StoredRun:
        """Finds a finished final run."""
        from mlflow.exceptions import MlflowException

        way_out = "List them with: swathbench runs NAME"
        try:
            run = _stored(self._client.get_run(run_id.strip()))
        except MlflowException:
            raise InputError(f"there is no run '{run_id}' in {self.location}. {way_out}") from None
        if (run.tags.get(Tag.KIND), run.status) != ("run", "FINISHED"):
            raise InputError(f"run {run_id} has no model; only finished final runs do. {way_out}")
        return run

    def model(self, run_id: str, only: str = "") -> dict[str, bytes]:
        """Reads the files of a run's model, or one. An adapted run's weights are with the run that trained them."""
        run = self.run(run_id)
        if only:
            return self.files(run.run_id, f"model/{only}")
        return (self.model(run.tags[Tag.SOURCE]) if Tag.SOURCE in run.tags else {}) | self.files(run.run_id, "model")

    def amend(self, run_id: str, metrics: Mapping[str, float], tags: Mapping[str, str]) -> None:
        """Adds to a run. MLflow cannot remove a metric, so NaN withdraws one."""
        from mlflow.entities import Metric, RunTag

        points = [Metric(name, value, now(), 0) for name, value in metrics.items()]
        self._client.log_batch(run_id, points, tags=[RunTag(*tag) for tag in tags.items()])

    def tag_experiment(self, experiment: str, name: str, value: str) -> None:
        """Sets a tag of a study."""
        self._client.set_experiment_tag(experiment, name, value)

    def delete(self, run_id: str) -> None:
        """Deletes a run's files, and moves the run to MLflow's bin."""
        self._files(run_id).delete_artifacts()
        self._client.delete_run(run_id)

    def _files(self, run_id: str) -> Any:
        """The client's own methods remember a run's folder for the whole process, even in a copy of the store."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        return get_artifact_repository(self._client.get_run(run_id).info.artifact_uri, self.home.tracking_uri)

    def _parent_id(self, experiment: str, record_id: str) -> str | None:
        if not self._parents.get((experiment, record_id)):
            self._parents[experiment, record_id] = self._run_id(experiment, record_id)
        return self._parents[experiment, record_id]

    def _run_id(self, experiment: str, record_id: str) -> str | None:
        found = self.tagged(experiment, Tag.RECORD, record_id)
        return found[0].run_id if found else None

    def _search(self, experiments: list[str], condition: str) -> list[StoredRun]:
        if not experiments:
            return []
        runs = _pages(
            lambda token: self._client.search_runs(experiments, condition, max_results=_PAGE, page_token=token)
        )
        return sorted(map(_stored, runs), key=lambda run: run.start)


@contextmanager
def _as_folder(files: Mapping[str, bytes]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), files)
        yield Path(folder)


def _pages(fetch: Callable[[str | None], Any]) -> Iterator[Any]:
    token = None
    while True:
        page = fetch(token)
        yield from page
        if not (token := page.token):
            return


def _stored(run: Any) -> StoredRun:
    info, data = run.info, run.data
    times = info.start_time, info.end_time
    return StoredRun.of(info.run_id, info.experiment_id, info.status, *times, data.params, data.tags, data.metrics)
