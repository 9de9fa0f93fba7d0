"""Finds what no study can use any more, and frees its disk space."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from swathbench.platform.errors import warn
from swathbench.platform.io.durable import DRAFT_SUFFIX
from swathbench.platform.layout import Table
from swathbench.platform.results.lease import only_driver, running_driver
from swathbench.platform.results.manifest import Manifest
from swathbench.platform.results.records import Kind, StoredRun, Tag, former
from swathbench.platform.results.run_files import DamagedError
from swathbench.platform.results.store import Store
from swathbench.platform.storage import Folder

_KINDS: tuple[Kind, ...] = ("run", "trial", "search")


@dataclass(frozen=True)
class Checkpoint:
    """A half-trained model."""

    folder: str
    name: str
    size: int


@dataclass(frozen=True)
class StaleRun:
    """A run, a trial or a search, and why it can go."""

    run: StoredRun
    reason: str


@dataclass(frozen=True)
class Leftovers:
    """One study's checkpoints and stale runs."""

    study: str
    checkpoints: list[Checkpoint]
    stale_runs: list[StaleRun]

    def table(self) -> Table:
        """Lists every one."""
        size = sum(checkpoint.size for checkpoint in self.checkpoints) / 2**20
        rows = [[it.run.run_id, it.run.tags.get("mlflow.runName", ""), it.reason] for it in self.stale_runs]
        rows += [["", f"{it.folder}/{it.name}", "a checkpoint"] for it in self.checkpoints]
        counts = f"{len(self.stale_runs)} stale runs, {len(self.checkpoints)} checkpoints ({size:,.1f} MiB)"
        return Table(f"{self.study}: {counts}", ["Run", "What", "Why"], rows, text_columns=3)


def find_leftovers(store: Store, only: str | None, storage: str | None) -> list[Leftovers]:
    """Looks through one study or all, leaving out those that are running."""
    studies = store.studies()
    chosen = {only: store.experiment(only)} if only else studies
    idle = {name: experiment for name, experiment in chosen.items() if not running_driver(store, experiment)}
    stale = _stale_runs(store, idle.values())
    found = [
        Leftovers(name, _checkpoints(store, name, storage), [it for it in stale if it.run.experiment_id == experiment])
        for name, experiment in idle.items()
    ]
    return [leftovers for leftovers in found if leftovers.checkpoints or leftovers.stale_runs]


def remove(store: Store, leftovers: Leftovers) -> int:
    """Deletes what was listed, and returns how many runs were kept after all because they have come into use."""
    experiment = store.experiment(leftovers.study)
    with only_driver(store, experiment, leftovers.study):
        still_stale = {it.run.run_id for it in _stale_runs(store, [experiment])}
        for checkpoint in leftovers.checkpoints:
            Folder(checkpoint.folder).remove(checkpoint.name)
        doomed = [it.run for it in leftovers.stale_runs if it.run.run_id in still_stale]
        for run in doomed:
            store.delete(run)
    return len(leftovers.stale_runs) - len(doomed)


def _checkpoints(store: Store, study: str, storage: str | None) -> list[Checkpoint]:
    workspace = store.home.workspace(study)
    return [
        Checkpoint(place, name, size)
        for place in dict.fromkeys([workspace.own_checkpoints, workspace.checkpoint_place(storage)])
        for name, size in sorted(Folder(place).sizes())
        if name.endswith((".safetensors", DRAFT_SUFFIX))
    ]


def _stale_runs(store: Store, cleaned: Iterable[str]) -> list[StaleRun]:
    """Lists the stale runs of some experiments, apart from those that anything in the store still needs."""
    experiments, cleaned = list(store.studies().values()), set(cleaned)
    runs = [run for kind in _KINDS for run in store.find(experiments, kind)]
    try:
        manifests = {experiment: Manifest.of_each_variant(store, experiment) for experiment in experiments}
    except DamagedError as error:
        warn(f"no run is taken for outdated, since a study's plan cannot be read: {error}")
        manifests = {}
    rows = [row for variants in manifests.values() for manifest in variants.values() for row in manifest.rows]
    expected = {row.digest for row in rows}
    redone = {run.tags.get(Tag.KEY) for run in runs if run.status == "FINISHED" and Tag.DAMAGED not in run.tags}

    stale = {}
    for run in runs:
        if run.experiment_id not in cleaned or Tag.ROW not in run.tags:  # an upload that has not ended has no row
            continue
        is_spoilt = (run.status == "FAILED" or Tag.DAMAGED in run.tags) and run.tags[Tag.KIND] == "run"
        if is_spoilt and run.tags.get(Tag.KEY, "") in redone:
            stale[run.run_id] = StaleRun(run, "it failed or was damaged, and was done again")
        elif expected.isdisjoint([run.tags[Tag.ROW], run.tags.get(former(Tag.ROW))]):
            manifest = manifests.get(run.experiment_id, {}).get(run.tags.get(Tag.VARIANT, ""))
            if manifest and (reason := next(_changes(run, manifest), None)):
                stale[run.run_id] = StaleRun(run, reason)

    # A source is always older than the runs that start from it, so going backwards follows whole chains.
    needed = {run_id for text in store.model_sources() for run_id in re.findall(r"[0-9a-f]{32}", text)}
    needed |= {row.from_run for row in rows if row.from_run}
    for run in sorted(runs, key=lambda run: run.start, reverse=True):
        if (run.run_id in needed or run.run_id not in stale) and Tag.SOURCE in run.tags:
            needed.add(run.tags[Tag.SOURCE])
    return [leftover for run_id, leftover in stale.items() if run_id not in needed]


def _changes(run: StoredRun, manifest: Manifest) -> Iterator[str]:
    """How the study that made a run, with the same `--set`, has since replaced what the run was made with."""
    if run.tags.get(Tag.PROTOCOL) != str(manifest.protocol):
        yield "the platform's protocol has changed"
    for table in manifest.tables:
        if table.entry != run.tags.get(Tag.DATASET_ENTRY):
            continue
        if table.data != run.tags.get(Tag.DATA):
            yield "its data has changed"
        for row in table.rows:
            if row.model == run.params.get("model") and row.code != run.tags.get(Tag.CODE):
                yield "its model's code has changed"
            adapter = row.adapter
            if adapter and adapter.name == run.params.get("adapter") and adapter.code != run.tags.get(Tag.ADAPTER_CODE):
                yield "its adapter's code has changed"
