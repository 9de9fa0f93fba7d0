"""Reads and writes runs. Filters hold only our own hashes and words, never a user's text."""

import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property, wraps
from pathlib import Path
from threading import current_thread, main_thread
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from swathbench.platform.errors import InputError, StoreUnavailableError, brief, unknown
from swathbench.platform.home import IN_HOME, Home
from swathbench.platform.io.durable import write_files
from swathbench.platform.results.connection import configure_mlflow, connect, is_missing, shown_uri
from swathbench.platform.results.database import Database
from swathbench.platform.results.records import FORMAT, Kind, Record, StoredRun, Tag, now
from swathbench.platform.results.run_files import RunFiles
from swathbench.platform.results.upkeep import gather_files, model_uri

if TYPE_CHECKING:
    from mlflow import MlflowClient

P = ParamSpec("P")
T = TypeVar("T")

_PAGE = 1000
_LONGEST_NAME = 250


def _uninterrupted(method: Callable[P, T]) -> Callable[P, T]:
    """Keeps Ctrl-C out of MLflow's client, where it could leave a cursor that locks the database. It comes after.

    A command's own thread also gets MLflow's errors in words. The outbox's thread needs them as they are.
    """

    @wraps(method)
    def on_a_thread(*arguments: P.args, **keywords: P.kwargs) -> T:
        if current_thread() is not main_thread():
            return method(*arguments, **keywords)
        with ThreadPoolExecutor(1) as pool:
            try:
                return pool.submit(method, *arguments, **keywords).result()
            except Exception as error:
                if not type(error).__module__.startswith(("mlflow", "sqlite3")):
                    raise
                raise StoreUnavailableError(f"MLflow did not take a change ({brief(error)}).") from error

    return on_a_thread


class Store:
    """An MLflow store. Each study is an experiment. Nothing in it changes until a method that writes is called."""

    def __init__(self, home: Home, create: bool = False) -> None:
        self.home, self.files = home, RunFiles(home)
        configure_mlflow()
        if is_missing(home) and not create:
            raise InputError(
                f"there are no results in {home.database}. Run a study first, or name the folder with --home."
            )
        client = self._client if create or not home.database else None
        place = home.database or getattr(client and client._tracking_client.store, "engine", None)
        self._database = Database(place) if place else None
        self._parents: dict[tuple[str, str], str | None] = {}

    @cached_property
    @_uninterrupted
    def _client(self) -> "MlflowClient":
        return connect(self.home)

    @property
    def location(self) -> str:
        """Where the results are, for the user."""
        return shown_uri(self.home.other_store) if self.home.other_store else str(self.home.folder)

    def studies(self) -> dict[str, str]:
        """The experiment id of each study, by name."""
        if self._database:
            return self._database.studies()
        pages = _pages(lambda token: self._client.search_experiments(max_results=_PAGE, page_token=token))
        return {found.name: found.experiment_id for found in pages if Tag.FORMAT in found.tags}

    def experiment(self, study: str) -> str:
        """Finds a study's experiment."""
        studies = self.studies()
        if study not in studies:
            raise unknown("study", study, studies, f"in {self.location}")
        return studies[study]

    def experiment_tags(self, experiment: str) -> dict[str, str]:
        """A study's tags."""
        if self._database:
            return self._database.experiment_tags(experiment)
        return self._client.get_experiment(experiment).tags

    def find(
        self, experiments: Iterable[str], kind: Kind, tags: Mapping[str, str | Sequence[str]] | None = None
    ) -> list[StoredRun]:
        """Lists the runs of a kind that have each tag's value, or one of its values, oldest first."""
        wanted = {name: [it] if isinstance(it, str) else it for name, it in {Tag.KIND: kind, **(tags or {})}.items()}
        return self._having(list(experiments), wanted)

    def tagged(self, experiment: str, name: str, value: str) -> list[StoredRun]:
        """Lists the runs of any kind with a tag's value."""
        return self._having([experiment], {name: [value]})

    def run(self, run_id: str) -> StoredRun:
        """Finds a finished final run."""
        way_out = "List them with: swathbench runs NAME"
        if not (run := self._run(run_id.strip())):
            raise InputError(f"there is no run '{run_id}' in {self.location}. {way_out}")
        if (run.tags.get(Tag.KIND), run.status) != ("run", "FINISHED"):
            raise InputError(f"run {run_id} has no model; only finished final runs do. {way_out}")
        return run

    def model(self, run_id: str, weights: bool = True) -> dict[str, bytes]:
        """Reads the files of a run's model. An adapted run's weights are with the run that trained them."""
        run = self.run(run_id)
        if not weights:
            copies = self.files.read(run, "model/plugin", checked=False)
            return self.files.read(run, "model/model.json") | {f"plugin/{name}": it for name, it in copies.items()}
        return (self.model(run.tags[Tag.SOURCE]) if Tag.SOURCE in run.tags else {}) | self.files.read(run, "model")

    def model_sources(self) -> list[str]:
        """The run and the source of each version of each registered model."""
        if self._database:
            return self._database.model_sources()
        versions = _pages(lambda token: self._client.search_model_versions(max_results=_PAGE, page_token=token))
        return [text for version in versions for text in (version.run_id, version.source) if text]

    @_uninterrupted
    def open_experiment(self, study: str) -> str:
        """Finds or creates a study's experiment. One that the user deleted stays deleted, under another name."""
        from mlflow.exceptions import MlflowException

        client, home = self._client, self.home
        if (found := client.get_experiment_by_name(study)) and found.lifecycle_stage == "deleted":
            client.restore_experiment(found.experiment_id)
            client.rename_experiment(found.experiment_id, f"{study} (deleted, {uuid.uuid4().hex[:8]})")
            client.delete_experiment(found.experiment_id)
        elif found:
            if Tag.FORMAT not in found.tags:  # such as MLflow's own `Default`
                client.set_experiment_tag(found.experiment_id, Tag.FORMAT, FORMAT)
                if home.database and not home.other_store:
                    gather_files(home, home.database)
            return found.experiment_id
        served = home.tracking_uri.startswith(("http", "databricks"))
        tags = {Tag.FORMAT: str(FORMAT)} | ({} if home.other_store else {IN_HOME: "true"})
        try:
            return client.create_experiment(study, None if served else home.artifacts.as_uri(), tags)
        except MlflowException as error:
            if found := client.get_experiment_by_name(study):  # another driver was just ahead
                return found.experiment_id
            raise InputError(f"cannot create the experiment '{study}': {error.message}") from None

    @_uninterrupted
    def write(self, experiment: str, record: Record, artifacts: Path | None, maybe_begun: bool) -> str:
        """Writes a record and returns its run's id. Its status is set last, so a finished run is whole."""
        from mlflow.entities import Metric, Param, RunTag

        client, params = self._client, record.params  # opening the client may change where the runs' files are
        if begun := self._recorded(experiment, record.id) if maybe_begun else None:
            run_id, artifact_uri = begun.run_id, begun.artifact_uri
            # MLflow refuses to change a parameter, and one that is a path does change when a project is moved.
            params = {name: value for name, value in params.items() if name not in begun.params}
        else:
            tags = {Tag.RECORD: record.id, Tag.KIND: record.kind, Tag.FORMAT: str(FORMAT)}
            if record.parent and (parent := self._parent_id(experiment, record.parent)):
                tags["mlflow.parentRunId"] = parent
            created = client.create_run(experiment, record.start, tags, record.name[:_LONGEST_NAME]).info
            run_id, artifact_uri = created.run_id, created.artifact_uri
        if artifacts and artifacts.is_dir():
            self.files.add(artifact_uri, artifacts)
        points = [(name, value, 0) for name, value in record.metrics.items()]
        points += [
            (name, value, epoch) for name, curve in record.curves.items() for epoch, value in enumerate(curve, 1)
        ]
        client.log_batch(
            run_id,
            [Metric(name, value, record.end, step) for name, value, step in points],
            [Param(name, value) for name, value in params.items()],
            [RunTag(name, value) for name, value in record.tags.items()],
        )
        client.set_terminated(run_id, record.status, record.end)
        return run_id

    def write_whole(self, experiment: str, record: Record, artifacts: Mapping[str, bytes]) -> None:
        """Writes a new record whose files are in memory."""
        with _as_folder(artifacts) as folder:
            self.write(experiment, record, folder, maybe_begun=False)

    @_uninterrupted
    def amend(
        self, run_id: str, metrics: Mapping[str, float], tags: Mapping[str, str], artifacts: Path | None = None
    ) -> bool:
        """Adds to a run, and returns False if that has been deleted. A metric cannot be removed; NaN withdraws it."""
        from mlflow.entities import Metric, RunTag
        from mlflow.exceptions import MlflowException

        try:
            if artifacts and artifacts.is_dir():
                self.files.add(self._client.get_run(run_id).info.artifact_uri, artifacts)
            points = [Metric(name, value, now(), 0) for name, value in metrics.items()]
            self._client.log_batch(run_id, points, tags=[RunTag(*tag) for tag in tags.items()])
        except MlflowException as error:
            is_purged = error.error_code == "RESOURCE_DOES_NOT_EXIST"
            if is_purged or self._client.get_run(run_id).info.lifecycle_stage == "deleted":
                return False
            raise
        return True

    def add_files(self, run_id: str, artifacts: Mapping[str, bytes]) -> None:
        """Adds to a run's artifacts."""
        with _as_folder(artifacts) as folder:
            self.amend(run_id, {}, {}, folder)

    @_uninterrupted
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
            if not self.home.other_store and self.home.run_folder(run_id).is_dir():
                source = model_uri(run_id)
            return str(self._client.create_model_version(name, source, run_id).version)
        except MlflowException as error:
            raise InputError(f"cannot register the model '{name}': {error.message}") from None

    @_uninterrupted
    def close_unfinished(self, experiment: str) -> None:
        """Marks as killed what an earlier or interrupted driver left running."""
        for run in self._search([experiment], f"attributes.status = 'RUNNING' AND tags.`{Tag.FORMAT}` != ''"):
            self._client.set_terminated(run.run_id, "KILLED")

    @_uninterrupted
    def tag_experiment(self, experiment: str, name: str, value: str | None) -> None:
        """Sets a tag of a study, or with None removes it."""
        if value is None:
            self._client.delete_experiment_tag(experiment, name)
        else:
            self._client.set_experiment_tag(experiment, name, value)

    @_uninterrupted
    def delete(self, run: StoredRun) -> None:
        """Moves a run to MLflow's bin, and deletes its files."""
        self._client.delete_run(run.run_id)
        self.files.delete(run)

    def _having(self, experiments: list[str], tags: Mapping[str, Sequence[str]]) -> list[StoredRun]:
        if not all(tags.values()):
            return []
        if self._database:
            return sorted(self._database.runs(experiments, tags), key=lambda run: run.start)
        # A server's filters have no OR, so alternatives are sorted out here.
        condition = " AND ".join(f"tags.`{name}` = '{values[0]}'" for name, values in tags.items() if len(values) == 1)
        allowed = {name: set(values) for name, values in tags.items()}
        runs = self._search(experiments, condition)
        return [run for run in runs if all(run.tags.get(name) in values for name, values in allowed.items())]

    def _run(self, run_id: str) -> StoredRun | None:
        if self._database:
            return self._database.run(run_id)
        from mlflow.exceptions import MlflowException

        try:
            return _stored(self._client.get_run(run_id))
        except MlflowException:
            return None

    def _parent_id(self, experiment: str, record_id: str) -> str | None:
        if not self._parents.get((experiment, record_id)):
            parent = self._recorded(experiment, record_id)
            self._parents[experiment, record_id] = parent.run_id if parent else None
        return self._parents[experiment, record_id]

    def _recorded(self, experiment: str, record_id: str) -> StoredRun | None:
        return next(iter(self.tagged(experiment, Tag.RECORD, record_id)), None)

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
    fields = info.run_id, info.experiment_id, info.status, info.start_time, info.end_time, info.artifact_uri
    return StoredRun.of(*fields, data.params, data.tags, data.metrics)
