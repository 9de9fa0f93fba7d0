"""Hands out a study's work and records what comes back. Ray Tune and `--in-process` both drive this."""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field, replace

from swathbench.platform.jobs import CheckpointFile, Epoch, Job, Result
from swathbench.platform.layout import assignments
from swathbench.platform.recent import Recent
from swathbench.platform.results.manifest import Manifest
from swathbench.platform.results.outbox import Outbox
from swathbench.platform.results.recording import error_line, run_record, timing_record
from swathbench.platform.results.records import Tag, now
from swathbench.platform.results.store import Store
from swathbench.platform.storage import Folder
from swathbench.platform.study.plan import Run, identity
from swathbench.platform.tasks import task_named
from swathbench.tune.backlog import Backlog, Finished
from swathbench.tune.progress import Progress
from swathbench.tune.search import Search
from swathbench.tune.search_record import concluded_record, search_record
from swathbench.tune.trial import Trial

_MOST_LOSSES = 3
_KEPT_MODEL_BYTES = 256 << 20


@dataclass(eq=False)
class Ticket:
    """A final run, a search trial, or the timing of some finished runs, that has been handed out."""

    run: Run
    title: str
    search: Search | None = None
    trial: Trial | None = None
    timed: list[Finished] | None = None
    start: int | None = None
    epochs: list[Epoch] = field(default_factory=list)
    losses: int = 0
    """How often its process died."""

    @property
    def network(self) -> bool:
        """Whether it trains a network."""
        return self.run.row.model.plugin.network

    @property
    def pauses(self) -> frozenset[int]:
        """The epochs that must be reported at once, because it may be stopped after them."""
        return self.search.pauses(self.run.options.get("epochs", 0)) if self.search else frozenset()


class Agenda:
    """The work of one `run`."""

    def __init__(
        self, backlog: Backlog, store: Store, outbox: Outbox, checkpoints: CheckpointFile, progress: Progress
    ) -> None:
        self._backlog, self._store, self._outbox = backlog, store, outbox
        self._workspace = store.home.workspace(backlog.plan.study.name)
        self._models = Recent[dict[str, bytes]](_KEPT_MODEL_BYTES, lambda files: sum(map(len, files.values())))
        self._untimed: deque[list[Finished]] | None = None
        self.has_gpus = False
        self._checkpoints, self._progress = checkpoints, progress
        self._out: set[Ticket] = set()
        self._retries: dict[bool, deque[Ticket]] = {True: deque(), False: deque()}
        self._opened: set[str] = set()
        self._manifest: Manifest | None = None

    def begin(self, stored: Manifest | None) -> None:
        """Logs what the study expects, unless the store has just that already."""
        self._manifest = stored
        self._publish(self._backlog.ended_earlier)
        self._settle()

    @property
    def finished(self) -> bool:
        """Whether nothing is left to start or under way."""
        return not self._out and not self._backlog.size and not self._to_time()

    def take(self, networks: bool = True, estimators: bool = True) -> Ticket | None:
        """Hands out the next work of the kinds that have room.

        Searches go first, since their winners must follow, and in turns, so that a time budget finds them level.
        """
        kinds = [True] * networks + [False] * estimators
        if retries := next((self._retries[kind] for kind in kinds if self._retries[kind]), None):
            return retries.popleft()
        searches = self._backlog.unfinished_searches
        searches = [it for it in searches if not it.source or it.source.request in self._backlog.finished]
        if ready := [it for it in searches if it.can_ask and it.spec.row.model.plugin.network in kinds]:
            search = min(ready, key=lambda it: len(it.trials))
            if search.spec.key not in self._opened:
                self._opened.add(search.spec.key)
                self._outbox.post(search_record(search, "RUNNING"))
            trial = search.ask()
            ticket = Ticket(
                search.spec.trial(trial.chosen), f"{search.spec.title} · trial {trial.number}", search, trial
            )
        elif waiting := next((self._backlog.runs[kind] for kind in kinds if self._backlog.runs[kind]), None):
            run = waiting.popleft()
            ticket = Ticket(run, f"{run.row.title} · seed {run.seed}")
        elif (untimed := self._to_time()) and self._may_time(untimed[0][0].run.row.model.plugin.network, kinds):
            group = untimed.popleft()
            ticket = Ticket(group[0].run, f"{group[0].run.row.title} · timing", timed=group)
        else:
            return None
        self._out.add(ticket)
        return ticket

    def _to_time(self) -> deque[list[Finished]]:
        """Timing comes last, when nothing else competes for a device."""
        if self._untimed is None and not self._out and not self._backlog.size:
            self._untimed = deque(self._backlog.untimed())
            if self._untimed:
                self._progress.say(f"Timing {len(self._untimed)} trained configurations, each with a device to itself.")
        return self._untimed or deque()

    def _may_time(self, network: bool, kinds: list[bool]) -> bool:
        on_gpus = self.has_gpus and network and all(ticket.network for ticket in self._out)
        return network in kinds and (on_gpus or not self._out)

    def _run_id(self, finished: Finished) -> str:
        return finished.id if finished.stored else self._outbox.run_id(finished.id)

    def source_id(self, ticket: Ticket) -> str | None:
        """The stored run whose model the ticket starts from."""
        run = ticket.run
        if run.source:
            return self._run_id(self._backlog.finished[run.source.request])
        return run.row.from_run or (self._run_id(ticket.timed[0]) if ticket.timed else None)

    def job(self, ticket: Ticket) -> Job:
        """What to send to the worker."""
        job = ticket.run.job(replace(self._checkpoints, name=_checkpoint_name(ticket.run)))
        run_id, wanted = self.source_id(ticket), tuple(ticket.search.spec.settings.metrics) if ticket.search else None
        source = self._models.get(run_id, lambda: self._store.model(run_id)) if run_id else None
        return replace(job, source=source, timing=bool(ticket.timed), wanted=wanted)

    def started(self, ticket: Ticket) -> None:
        """Notes that a worker has begun, or begun again."""
        ticket.start, ticket.epochs = ticket.start or now(), []
        if ticket.trial:
            ticket.trial.start = ticket.start
        self._progress.started(ticket, ticket.title)
        self._announce()

    def advanced(self, ticket: Ticket, epoch: Epoch) -> bool:
        """Notes an epoch, and returns whether to go on. If not, the ticket has been recorded as stopped."""
        ticket.epochs.append(epoch)
        self._progress.advanced(ticket, ticket.title, epoch)
        if ticket.search and ticket.trial and not ticket.search.may_go_on(ticket.trial, ticket.epochs):
            self._record(ticket, Result(epochs=ticket.epochs), "stopped", f"stopped after epoch {epoch.number}")
            return False
        return True

    def ended(self, ticket: Ticket, result: Result) -> None:
        """Records a result or a failure."""
        if ticket.timed:
            if result.error:
                self._progress.say(f"{ticket.title}: FAILED: {error_line(result.error)}")
            else:
                self._outbox.post(timing_record(list(map(self._run_id, ticket.timed)), result, self._backlog.retime))
            self._out.remove(ticket)
            self._progress.dropped(ticket)
            return
        if result.error:
            self._record(ticket, replace(result, epochs=ticket.epochs), "failed", f"FAILED: {error_line(result.error)}")
            return
        score = task_named(ticket.run.row.model.plugin.task).SCORE
        score = score if ticket.trial else score.replace("val/", "test/")
        values = f" with {assignments(ticket.trial.chosen)}" if ticket.trial else ""
        self._record(ticket, result, "complete", f"{score} {result.metrics[score]:#.4g}{values}")

    def lost(self, ticket: Ticket, reason: str) -> None:
        """Starts a ticket again after its process or node died, until that looks like the run's own doing."""
        ticket.losses += 1
        if ticket.losses >= _MOST_LOSSES:
            cause = f"its process died {_MOST_LOSSES} times; it may be crashing or running out of memory"
            self.ended(ticket, Result(error=f"{reason}\nTraceback (most recent call last):\nWorkerLost: {cause}\n"))
            return
        self._progress.dropped(ticket)
        self._progress.say(f"{ticket.title}: its worker was lost; starting it again.")
        self._retries[ticket.network].append(ticket)

    def _record(self, ticket: Ticket, result: Result, state: str, outcome: str) -> None:
        record, artifacts = run_record(ticket.run, result, ticket.title, ticket.start or now(), now())
        if ticket.search and ticket.trial:
            ticket.trial.end = record.end
            ticket.search.close(ticket.trial, state, result.metrics)
            ticket.trial.mark(record, ticket.search.spec.key)
        if not result.error and (source := self.source_id(ticket)):
            record.tags[Tag.SOURCE] = source
        self._outbox.post(record, artifacts)
        stranded = [] if ticket.trial else self._backlog.ended(ticket.run, None if result.error else record.id)
        if ticket.search and ticket.trial:
            ticket.search.forget_open(ticket.trial)
        if ticket.trial or state != "failed":  # the retry of a failed run can still use its checkpoint
            with suppress(OSError):  # `clean` removes what a storage that is away still holds
                Folder(self._checkpoints.folder).remove(_checkpoint_name(ticket.run))
        self._out.remove(ticket)
        self._progress.ended(ticket, ticket.title, outcome)
        if stranded:
            self._progress.say(f"{len(stranded)} runs need that model, and are left undone.")
        self._announce()
        self._settle()

    def _settle(self) -> None:
        if ended := self._backlog.conclude_searches():
            self._publish(ended)
        self._progress.expect(self._backlog.size + sum(not ticket.trial for ticket in self._out))

    def _publish(self, ended: list[Search]) -> None:
        known = {it.key: it.outcome for row in self._manifest.rows for it in row.searches} if self._manifest else {}
        for search in ended:
            key = search.spec.key
            if (outcome := self._backlog.outcomes[key]) != known.get(key) or key in self._opened:
                self._outbox.post(*concluded_record(search, outcome))
                verdict = f"the winner is {assignments(outcome.winner.chosen)}" if outcome.winner else "no winner"
                self._progress.say(f"{search.spec.title}: {verdict}.")
        if (manifest := Manifest.of(self._backlog.plan, self._backlog.outcomes)) != self._manifest:
            self._outbox.post(*manifest.record())
            self._manifest = manifest

    def _announce(self) -> None:
        started = (ticket for ticket in self._out if ticket.start and not ticket.timed)
        self._workspace.announce([it.search.spec.key if it.search else it.run.key for it in started])


def _checkpoint_name(run: Run) -> str:
    return f"{identity(run.key, run.options.get('precision'))}.safetensors"
