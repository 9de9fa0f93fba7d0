"""One `run` of a study, from the plan to the last upload."""

from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass

from swathbench.platform.errors import InputError, StoreUnavailableError, warn
from swathbench.platform.home import Home
from swathbench.platform.jobs import CheckpointFile
from swathbench.platform.recent import forget_recent
from swathbench.platform.results.lease import only_driver
from swathbench.platform.results.manifest import Manifest
from swathbench.platform.results.naming import stored_manifest
from swathbench.platform.results.outbox import Outbox
from swathbench.platform.results.protocol_changes import protocol_changes
from swathbench.platform.results.store import Store
from swathbench.platform.storage import Folder
from swathbench.platform.study.plan import Plan
from swathbench.tune.agenda import Agenda
from swathbench.tune.backlog import Backlog
from swathbench.tune.cluster import joined_ray, private_ray
from swathbench.tune.nodes import cluster_nodes
from swathbench.tune.progress import Progress
from swathbench.tune.resources import Node, Request, choose_request, this_machine

_INTERRUPTED_PATIENCE_S = 2


@dataclass(frozen=True)
class Execution:
    """Where and how the trials run. None of it changes a result.

    Attributes:
        address: A Ray cluster to join instead of starting a private one.
        in_process: Use no Ray at all.
        storage: A folder or bucket that every node sees, for checkpoints.
        checkpoint_every: Seconds of training between checkpoints.
        retime: Measure latency, throughput and joules again from the stored weights, and recount runs of format 1.
    """

    address: str | None = None
    in_process: bool = False
    storage: str | None = None
    checkpoint_every: float = 60
    retime: bool = False

    def __post_init__(self) -> None:
        if self.address and self.in_process:
            raise InputError("--in-process uses no cluster. Leave out --address or --in-process.")


def run_plan(plan: Plan, home: Home, execution: Execution, progress: Progress) -> Store:
    """Does whatever the store lacks, and returns the store."""
    name = plan.study.name
    home.create()
    store, workspace = Store(home, create=True), home.workspace(name)
    with workspace.locked(), ExitStack() as stack:
        stack.callback(forget_recent)
        experiment = store.open_experiment(name)
        stack.enter_context(only_driver(store, experiment, name))
        outbox = stack.enter_context(closing(Outbox(store, experiment, workspace.outbox, progress.say)))
        outbox.flush()  # what an earlier run finished but could not upload
        stored = stored_manifest(store, plan)
        for warning in (*plan.warnings, *protocol_changes(plan, stored)):
            warn(warning)
        backlog = Backlog(plan, store, workspace, execution.retime)
        place = workspace.checkpoint_place(execution.storage)
        checkpoints = CheckpointFile(place, "", execution.checkpoint_every, optional=place == workspace.own_checkpoints)
        agenda = Agenda(backlog, store, outbox, checkpoints, progress)
        try:
            _work_through(agenda, backlog, stored, execution, checkpoints, progress)
        except BaseException:
            with suppress(StoreUnavailableError):
                outbox.flush(_INTERRUPTED_PATIENCE_S)
                store.close_unfinished(experiment)
            raise
        outbox.flush()
        store.close_unfinished(experiment)
    return store


def draw_splits(backlog: Backlog) -> None:
    """Draws every split that is needed, so that an impossible one is refused before any trial."""
    needed = [(run.row.setting, run.split_seed) for run in backlog.waiting]
    needed += [(search.spec.row.setting, search.spec.split_seed) for search in backlog.unfinished_searches]
    for setting, seed in dict.fromkeys(needed):
        setting.draw(seed)


def _work_through(
    agenda: Agenda,
    backlog: Backlog,
    stored: Manifest | None,
    execution: Execution,
    checkpoints: CheckpointFile,
    progress: Progress,
) -> None:
    plan = backlog.plan
    if not backlog.size:
        progress.say(f"{plan.study.name}: all {backlog.reused} runs are already done.")
        if not backlog.untimed() and not backlog.incomplete():
            agenda.begin(stored)
            return
    draw_splits(backlog)
    try:
        Folder(checkpoints.folder).create()
    except OSError as error:
        raise InputError(f"cannot use {checkpoints.folder} as storage: {error}") from None

    def begin(nodes: list[Node]) -> dict[bool, Request]:
        kinds = sorted({row.model.plugin.network for row in plan.rows}, reverse=True)
        requests = {network: choose_request(plan.study.resources, nodes, network) for network in kinds}
        agenda.has_gpus = any(request.gpus for request in requests.values())
        agenda.begin(stored)
        at_once = 1 if execution.in_process else requests[kinds[0]].slots(nodes)
        work = "runs and trials" if backlog.unfinished_searches else "runs"
        pace = f"{min(at_once, backlog.size)} at a time"
        if backlog.size:
            progress.say(f"{plan.study.name}: {backlog.size} {work} to do, {pace}; {backlog.reused} already done.")
        return requests

    with ExitStack() as stack:
        if execution.address:
            stack.enter_context(joined_ray(execution.address))
            nodes = cluster_nodes(plan.study.resources)
        else:
            nodes = [this_machine()]
        requests = begin(nodes)
        stack.enter_context(progress.showing(plan.study.name))
        if execution.in_process:
            from swathbench.tune.in_process import run_in_process

            run_in_process(agenda, requests)
            return
        if not execution.address:
            stack.enter_context(private_ray(nodes[0]))
        from swathbench.tune.tuner import run_on_ray

        run_on_ray(agenda, requests, nodes)
