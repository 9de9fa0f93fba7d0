"""Finds what no study can use any more, and frees its disk space."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from swathbench.platform.results.manifest import Manifest
from swathbench.platform.results.records import Kind, StoredRun, Tag
from swathbench.platform.results.store import Store
from swathbench.platform.storage import Folder

_KINDS: tuple[Kind, ...] = ("run", "trial", "search")


@dataclass
class Leftovers:
    """One study's checkpoints and stale runs."""

    study: str
    checkpoints: list[tuple[Folder, str, int]] = field(default_factory=list)
    stale_runs: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        size = sum(size for *_, size in self.checkpoints) / 2**20
        return f"{self.study}: {len(self.stale_runs)} stale runs, {len(self.checkpoints)} checkpoints ({size:,.1f} MiB)"


def find_leftovers(store: Store, only: str | None, storage: str | None) -> list[Leftovers]:
    """Looks through one study or all, leaving out those that are running.

    A run is stale when its model's code, its dataset or the protocol has since changed, or when it failed and a retry
    finished. One that a narrower `run` merely did not ask for is kept, and so is one that any study still expects.
    """
    manifests = {name: Manifest.stored(store, experiment) for name, experiment in store.studies().items()}
    expected = {row.digest for manifest in manifests.values() if manifest for row in manifest.rows}
    expected |= {row.from_run for manifest in manifests.values() if manifest for row in manifest.rows if row.from_run}
    wanted = store.find(store.studies().values(), "run", {Tag.ROW: list(filter(None, expected))})
    expected |= {run.tags[Tag.SOURCE] for run in wanted if Tag.SOURCE in run.tags}  # which hold their weights
    found = []
    for name in [only] if only else manifests:
        experiment, workspace = store.experiment(name), store.home.workspace(name)
        if workspace.running() is None:
            folders = [Folder(place) for place in {workspace.checkpoint_place(storage), workspace.own_checkpoints}]
            runs = [run for kind in _KINDS for run in store.find([experiment], kind)]
            checkpoints = [(folder, *file) for folder in folders for file in folder.sizes()]
            found.append(Leftovers(name, checkpoints, list(_stale(runs, manifests[name], expected))))
    return [leftovers for leftovers in found if leftovers.checkpoints or leftovers.stale_runs]


def remove(store: Store, leftovers: Leftovers) -> None:
    """Deletes them."""
    with store.home.workspace(leftovers.study).locked():
        for folder, name, _ in leftovers.checkpoints:
            folder.remove(name)
        for run_id in leftovers.stale_runs:
            store.delete(run_id)


def _stale(runs: list[StoredRun], manifest: Manifest | None, expected: set[str]) -> Iterator[str]:
    if manifest is None:
        return
    code = {row.model: row.code for row in manifest.rows}
    adapters = {row.adapter.name: row.adapter.code for row in manifest.rows if row.adapter}
    data = {table.dataset: table.data for table in manifest.tables}
    finished = {run.tags.get(Tag.KEY) for run in runs if run.status == "FINISHED"}
    for run in runs:
        if Tag.ROW not in run.tags:  # an upload that has not ended
            continue
        outdated = (
            run.tags[Tag.PROTOCOL] != str(manifest.protocol)
            or code.get(run.params["model"]) not in (None, run.tags[Tag.CODE])
            or adapters.get(run.params.get("adapter", "")) not in (None, run.tags.get(Tag.ADAPTER_CODE))
            or data.get((run.tags | run.params)["dataset"]) not in (None, run.tags[Tag.DATA])
        )
        retried = run.status == "FAILED" and run.tags[Tag.KIND] == "run" and run.tags[Tag.KEY] in finished
        if retried or (outdated and not expected & {run.tags[Tag.ROW], run.run_id}):
            yield run.run_id
