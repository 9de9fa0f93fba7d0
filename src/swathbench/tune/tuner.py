"""The driver's side of Ray Tune: an experiment whose trials are whatever the agenda hands out.

Tune schedules, reuses actors and notices their deaths. What to run, when to stop and what to keep stay with the agenda,
whose state is in MLflow, so Tune's own snapshots and loggers are off.
"""

import gc
import logging
import math
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self, TypeVar

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.search import Searcher

from swathbench.platform.errors import StoreUnavailableError
from swathbench.platform.jobs import Result
from swathbench.tune.agenda import Agenda
from swathbench.tune.cluster import environment, scratch_folder
from swathbench.tune.deadlines import Overdue
from swathbench.tune.parcel import Parcel, Report, pickled
from swathbench.tune.resources import Node, Request
from swathbench.tune.ticket import Ticket
from swathbench.tune.worker import Worker

T = TypeVar("T")

_MOST_PENDING = 200
_LEAST_ROUND, _ROUND_PER_SLOT = 1000, 100
_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),
    "TUNE_MAX_PENDING_TRIALS_PG": str(2 * _MOST_PENDING),
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints a banner even when it is told to be silent
}


def run_on_ray(agenda: Agenda, requests: dict[bool, Request], nodes: Sequence[Node]) -> None:
    """Works through the agenda on the Ray that this process is connected to."""
    dispatcher = _Dispatcher(agenda, requests, nodes)
    for name in ("ray", "ray.tune"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    while not agenda.finished:
        dispatcher.begin_round()
        _run_round(dispatcher)
        if dispatcher.error:
            raise dispatcher.error


def _run_round(dispatcher: "_Dispatcher") -> None:
    with scratch_folder() as folder, environment(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="ray")
        tune.Tuner(
            tune.with_resources(Worker, _placement),
            tune_config=tune.TuneConfig(
                search_alg=_Source(dispatcher),
                num_samples=sys.maxsize,
                reuse_actors=True,
                trial_name_creator=_trial_name,
                trial_dirname_creator=_trial_name,
            ),
            run_config=tune.RunConfig(
                name="study",
                storage_path=folder,
                stop=_Judge(dispatcher),
                callbacks=[_Watcher(dispatcher)],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        ).fit()


class _Dispatcher:
    """Connects Tune's trials with the agenda's tickets."""

    def __init__(self, agenda: Agenda, requests: dict[bool, Request], nodes: Sequence[Node]) -> None:
        self._agenda, self._requests = agenda, requests
        self._slots = {request: request.slots(nodes) for request in requests.values()}
        self._out: dict[str, tuple[Ticket, Parcel]] = {}
        self._pending: set[str] = set()
        self._left_in_round = 0
        self._crowded = {request for request in self._slots if request.shares_a_device(nodes)}
        self._source: tuple[str | None, Any] = None, None
        self._shared: dict[str, ray.ObjectRef[Any]] = {}
        self._actors: dict[str, Any] = {}
        self._killed: dict[str, Overdue] = {}
        self.error: Exception | None = None
        """What ends the study, such as a full disk."""

    def begin_round(self) -> None:
        """Tune keeps some 40 kB of each trial until its experiment ends, so a long study takes several experiments."""
        gc.collect()
        self._left_in_round = max(_LEAST_ROUND, _ROUND_PER_SLOT * max(self._slots.values()))

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        if not self._left_in_round:
            return Searcher.FINISHED
        room = {network: self._has_room(request) for network, request in self._requests.items()}
        while ticket := self._agenda.take(room.get(True, False), room.get(False, False)):
            try:
                parcel = self._pack(ticket, self._requests[ticket.network])
            except StoreUnavailableError:
                raise
            except Exception:  # such as a plugin that cannot be pickled
                self._agenda.ended(ticket, Result(error=traceback.format_exc()))
                continue
            self._out[trial_id] = ticket, parcel
            self._pending.add(trial_id)
            self._left_in_round -= 1
            return {"parcel": parcel}
        return Searcher.FINISHED if self._agenda.finished else None

    def started(self, trial_id: str, actor: Any) -> None:
        self._pending.discard(trial_id)
        self._actors[trial_id] = actor
        self._agenda.started(self._out[trial_id][0])

    def kill_overdue(self) -> None:
        """A worker that hangs cannot be asked to stop. Tune reports its death, and starts another."""
        for trial_id, actor in self._actors.items():
            if trial_id not in self._killed and (overdue := self._agenda.overdue(self._out[trial_id][0])):
                self._killed[trial_id] = overdue
                ray.kill(actor)

    def reported(self, trial_id: str, report: Report) -> bool:
        """Returns whether the trial is over."""
        ticket = self._out[trial_id][0]
        goes_on = all(self._agenda.advanced(ticket, epoch) for epoch in report.epochs)
        if goes_on and report.result:
            self._agenda.ended(ticket, report.result)
        if over := not goes_on or report.result is not None:
            self._release(trial_id)
        return over

    def lost(self, trial_id: str, reason: str) -> None:
        if overdue := self._killed.get(trial_id):
            self._agenda.timed_out(self._release(trial_id), overdue)
        elif trial_id in self._out:
            self._agenda.lost(self._release(trial_id), reason)

    def _has_room(self, request: Request) -> bool:
        """Fills the slots, and keeps one trial waiting so that Tune holds on to each actor that comes free.

        No more wait, because a search chooses better the later it is asked.
        """
        alike = [trial_id for trial_id, (it, _) in self._out.items() if self._requests[it.network] == request]
        pending = len(self._pending.intersection(alike))
        return not pending or (len(alike) < self._slots[request] and pending < _MOST_PENDING)

    def _pack(self, ticket: Ticket, request: Request) -> Parcel:
        job = self._agenda.job(ticket)
        if job.data.digest not in self._shared:
            self._shared[job.data.digest] = ray.put(job.data)
        if (source := self._agenda.source_id(ticket)) != self._source[0]:
            self._source = source, job.source and ray.put(job.source)
        shared = request in self._crowded and not job.timing
        request = Request(1, request.cpus, math.ceil(request.gpus)) if job.timing else request
        packed, ticket.unverified = pickled(replace(job, data=None, source=None))
        return Parcel(
            packed, job.modules, self._shared[job.data.digest], self._source[1], request, shared, ticket.pauses
        )

    def _release(self, trial_id: str) -> Ticket:
        ticket, parcel = self._out.pop(trial_id)
        self._pending.discard(trial_id)
        self._actors.pop(trial_id, None)
        self._killed.pop(trial_id, None)
        parcel.job, parcel.modules, parcel.source = b"", {}, None
        return ticket


class _Hook:
    """Tune copies and pickles the objects that it is given. The dispatcher must stay the one that it is."""

    def __init__(self, dispatcher: _Dispatcher) -> None:
        super().__init__()
        self.dispatcher = dispatcher

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def call(self, method: Callable[..., T], *arguments: Any) -> T | None:
        """Keeps an error from Tune, which would take it for a trial's or bury it in its own."""
        if not self.dispatcher.error:
            try:
                return method(*arguments)
            except Exception as error:
                self.dispatcher.error = error
        return None


class _Source(_Hook, Searcher):
    def suggest(self, trial_id: str) -> Any:
        return self.call(self.dispatcher.suggest, trial_id)

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        """The judge and the watcher have told the agenda."""

    def save(self, checkpoint_path: str) -> None:
        raise NotImplementedError  # which is how a searcher tells Tune that it has nothing to save


class _Judge(_Hook, tune.Stopper):
    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return bool(self.call(self.dispatcher.reported, trial_id, result.pop("report")))

    def stop_all(self) -> bool:
        return self.dispatcher.error is not None


class _Watcher(_Hook, tune.Callback):
    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self.call(self.dispatcher.started, trial.trial_id, trial.temporary_state.ray_actor)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self.call(self.dispatcher.lost, trial.trial_id, str(trial.get_error()))

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self.call(self.dispatcher.kill_overdue)


def _placement(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    request: Request = config["parcel"].request
    return tune.PlacementGroupFactory([{"CPU": request.cpus, "GPU": request.gpus}] * request.processes)


def _trial_name(trial: Trial) -> str:
    return trial.trial_id
