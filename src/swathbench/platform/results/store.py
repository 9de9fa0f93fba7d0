"""Reads and writes runs. Filters hold only our own hashes and words, never a user's text."""

import json
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from swathbench.platform.errors import InputError, unknown
from swathbench.platform.home import Home
from swathbench.platform.results.connection import artifact_root, connect, shown_uri
from swathbench.platform.results.records import FORMAT, Kind, Record, StoredRun, Tag

CURVE_PREFIX = "epoch/"

_PAGE = 1000
_LONGEST_NAME = 250


class Store:
    """An MLflow store. Each study is an experiment."""

    def __init__(self, home: Home, create: bool = False) -> None:
        self.home = home
        self._client = connect(home, create)
        self._parents: dict[tuple[str, str], str | None] = {}

    @property
    def location(self) -> str:
        """Where the results are, for the user."""
        return shown_uri(self.home.other_store) if self.home.other_store else str(self.home.folder)

    def studies(self) -> dict[str, str]:
        """The experiment id of each study, by name."""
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

    def find(self, experiments: Iterable[str], kind: Kind, tags: Mapping[str, str] | None = None) -> list[StoredRun]:
        """Lists runs, oldest first, however many pages they take."""
        wanted = {Tag.KIND: kind, **(tags or {})}
        return self._search(
            list(experiments), " AND ".join(f"tags.`{key}` = '{value}'" for key, value in wanted.items())
        )

    def write(self, experiment: str, record: Record, artifacts: Path, maybe_begun: bool) -> None:
        """Writes a record. Its status is set last, so a run that shows as finished is whole."""
        from mlflow.entities import Metric, Param, RunTag

        run_id = self._run_id(experiment, record.id) if maybe_begun else None
        if run_id is None:
            tags = {Tag.RECORD: record.id, Tag.KIND: record.kind, Tag.FORMAT: str(FORMAT)}
            if record.parent and (parent := self._parent_id(experiment, record.parent)):
                tags["mlflow.parentRunId"] = parent
            run_id = self._client.create_run(experiment, record.start, tags, record.name[:_LONGEST_NAME]).info.run_id
        if artifacts.is_dir():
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

    def close_unfinished(self, experiment: str) -> None:
        """Marks as killed what an earlier or interrupted driver left running."""
        for run in self._search([experiment], f"attributes.status = 'RUNNING' AND tags.`{Tag.FORMAT}` != ''"):
            self._client.set_terminated(run.run_id, "KILLED")

    def plan(self, experiment: str) -> dict[str, Any] | None:
        """The list of runs that the study's latest `run` expected."""
        plans = [run for run in self.find([experiment], "plan") if Tag.PLAN in run.tags]
        if not plans:
            return None
        with tempfile.TemporaryDirectory() as folder:
            name = f"plans/{plans[-1].tags[Tag.PLAN]}.json"
            return json.loads(self.download(plans[-1].run_id, Path(folder), name).read_bytes())

    def download(self, run_id: str, folder: Path, artifact: str = "") -> Path:
        """Copies a run's artifacts, or one of them, into a folder."""
        from mlflow.exceptions import MlflowException

        try:
            return Path(self._files(run_id).download_artifacts(artifact, str(folder)))
        except (MlflowException, OSError) as error:
            raise InputError(f"cannot read the files of run {run_id} in {self.location}: {error}") from None

    def model(self, run_id: str, folder: Path) -> Path:
        """Copies a finished run's model into a folder."""
        from mlflow.exceptions import MlflowException

        try:
            run = self._client.get_run(run_id.strip())
        except MlflowException:
            raise InputError(
                f"there is no run '{run_id}' in {self.location}. List them with: swathbench runs NAME"
            ) from None
        if (run.data.tags.get(Tag.KIND), run.info.status) != ("run", "FINISHED"):
            raise InputError(
                f"run {run_id} has no model; only finished final runs do. List them with: swathbench runs NAME"
            )
        return self.download(run.info.run_id, folder, "model")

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
        found = self._search([experiment], f"tags.`{Tag.RECORD}` = '{record_id}'")
        return found[0].run_id if found else None

    def _search(self, experiments: list[str], condition: str) -> list[StoredRun]:
        if not experiments:
            return []
        runs = _pages(
            lambda token: self._client.search_runs(experiments, condition, max_results=_PAGE, page_token=token)
        )
        return sorted(map(_stored, runs), key=lambda run: run.start)


def _pages(fetch: Callable[[str | None], Any]) -> Iterator[Any]:
    token = None
    while True:
        page = fetch(token)
        yield from page
        if not (token := page.token):
            return


def _stored(run: Any) -> StoredRun:
    info, data = run.info, run.data
    if int(data.tags.get(Tag.FORMAT, FORMAT)) > FORMAT:
        raise InputError(f"run {info.run_id} was stored by a newer swathbench. Upgrade to read it.")
    metrics = {name: value for name, value in data.metrics.items() if not name.startswith(CURVE_PREFIX)}
    end = info.end_time or info.start_time
    return StoredRun(
        info.run_id, info.experiment_id, info.status, info.start_time, end, data.params, data.tags, metrics
    )
