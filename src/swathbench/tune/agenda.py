"""Hands out a study's work and records what comes back. Ray Tune and `--in-process` both drive this."""

from collections import deque
from contextlib import suppress
from dataclasses import replace

from swathbench.platform.errors import InputError, warn
from swathbench.platform.jobs import CheckpointFile, Epoch, Job, Result
from swathbench.platform.layout import assignments
from swathbench.platform.recent import Recent
from swathbench.platform.results.manifest import Manifest
from swathbench.platform.results.outbox import Outbox
from swathbench.platform.results.recording import amendment, completion_record, error_line, run_record, timing_record
from swathbench.platform.results.records import Tag, now
from swathbench.platform.results.run_files import DamagedError
from swathbench.platform.results.store import Store
from swathbench.platform.results.training_images import fingerprint_files
from swathbench.platform.storage import Folder
from swathbench.platform.study.plan import Run, identity
from swathbench.platform.tasks import task_named
from swathbench.tune.backlog import Backlog, Finished
from swathbench.tune.deadlines import Clock, Overdue, patience
from swathbench.tune.progress import Progress
from swathbench.tune.search import Search
from swathbench.tune.search_record import concluded_record, search_record
from swathbench.tune.ticket import Ticket

_MOST_LOSSES = 3
_KEPT_MODEL_BYTES = 256 << 20


class Agenda:
    """The work of one `run`."""

    def __init__(
        self, backlog: Backlog, store: Store, outbox: Outbox, checkpoints: CheckpointFile, progress: Progress
    ) -> None:
        self._backlog, self._store, self._outbox = backlog, store, outbox
        self._workspace = store.home.workspace(backlog.plan.study.name)
        self._models = Recent[dict[str, bytes]](_KEPT_MODEL_BYTES, lambda files: sum(map(len, files.values())))
        self._untimed: deque[list[Finished]] | None = None
        self._incomplete: deque[Finished] = deque()
        self.has_gpus = False
        self._checkpoints, self._progress = checkpoints, progress
        self._out: set[Ticket] = set()
        self._retries: dict[bool, deque[Ticket]] = {True: deque(), False: deque()}
        self._opened: set[str] = set()
        self._warned: set[str] = set()
        self._manifest: Manifest | None = None

    def begin(self, stored: Manifest | None) -> None:
        """Logs what the study expects, unless the store has just that already."""
        self._manifest = stored
        self._publish(self._backlog.ended_earlier)
        self._settle()

    @property
    def finished(self) -> bool:
        """Whether nothing is left to start or under way."""
        return not self._out and not self._backlog.size and not self._to_time() and not self._incomplete

    @property
    def has_deadlines(self) -> bool:
        """Whether any work can be `overdue`."""
        plan = self._backlog.plan
        return bool(plan.study.resources.time_limit or (plan.searches and plan.search_settings.time_budget))

    def take(self, networks: bool = True, estimators: bool = True) -> Ticket | None:
        """Hands out the next work of the kinds that have room.

        Searches go first, since their winners must follow, and in turns, so that a time budget finds them level.
        """
        kinds, untimed = [True] * networks + [False] * estimators, self._to_time()
        if retries := next((self._retries[kind] for kind in kinds if self._retries[kind]), None):
            return retries.popleft()
        searches = self._backlog.unfinished_searches
        searches = [it for it in searches if not it.source or it.source.request in self._backlog.finished]
        if ready := [it for it in searches if it.can_ask and it.spec.row.model.plugin.network in kinds]:
            search = min(ready, key=lambda it: len(it.trials))
            if search.spec.key not in self._opened:
                self._opened.add(search.spec.key)
                self._outbox.post(search_record(search, self._backlog.plan, "RUNNING"))
            trial = search.ask()
            ticket = Ticket(
                search.spec.trial(trial.chosen), f"{search.spec.title} · trial {trial.number}", search, trial
            )
        elif waiting := next((self._backlog.runs[kind] for kind in kinds if self._backlog.runs[kind]), None):
            run = waiting.popleft()
            ticket = Ticket(run, f"{run.row.title} · seed {run.seed}")
        elif self._incomplete:
            if self._incomplete[0].run.row.model.plugin.network not in kinds:
                return None
            completed = self._incomplete.popleft()
            run, what = completed.run, "map" if "map" in self._backlog.lacks(completed) else "counts"
            ticket = Ticket(run, f"{run.row.title} · seed {run.seed} · {what}", completed=completed)
        elif untimed and self._may_time(untimed[0][0].run.row.model.plugin.network, kinds):
            group = untimed.popleft()
            ticket = Ticket(group[0].run, f"{group[0].run.row.title} · timing", timed=group)
        else:
            return None
        self._out.add(ticket)
        return ticket

    def _to_time(self) -> deque[list[Finished]]:
        """Work on stored models comes last: their maps and counts, then timing, when nothing else wants a device."""
        if self._untimed is None and not self._out and not self._backlog.size:
            self._untimed, self._incomplete = deque(self._backlog.untimed()), deque(self._backlog.incomplete())
            if self._incomplete:
                self._progress.say(f"Completing the maps or counts of {len(self._incomplete)} runs, from their models.")
            if self._untimed:
                self._progress.say(f"Timing {len(self._untimed)} trained configurations, each with a device to itself.")
        return self._untimed or deque()

    def _may_time(self, network: bool, kinds: list[bool]) -> bool:
        on_gpus = self.has_gpus and network and all(ticket.network and ticket.timed for ticket in self._out)
        return network in kinds and (on_gpus or not self._out)

    def _run_ids(self, runs: list[Finished]) -> list[str]:
        """Leaves out the runs that MLflow did not take, unless that is all of them."""
        found = []
        for finished in runs:
            try:
                found.append(finished.id if finished.stored else self._outbox.run_id(finished.id))
            except DamagedError:
                if finished is runs[-1] and not found:
                    raise
        return found

    def source_id(self, ticket: Ticket) -> str | None:
        """The stored run whose model the ticket starts from."""
        run = ticket.run
        if run.source:
            return self._run_ids([self._backlog.finished[run.source.request]])[0]
        return run.row.from_run or (self._run_ids(ticket.amended)[0] if ticket.amended else None)

    def job(self, ticket: Ticket) -> Job:
        """What to send to the worker."""
        job = ticket.run.job(replace(self._checkpoints, name=_checkpoint_name(ticket.run)))
        run_id, wanted = self.source_id(ticket), tuple(ticket.search.spec.settings.metrics) if ticket.search else None
        source = self._models.get(run_id, lambda: self._store.model(run_id)) if run_id else None
        if ticket.completed and run_id and source:
            wanted = self._backlog.lacks(ticket.completed)
            source = source | self._store.files.read(self._store.run(run_id), "map.npy")
        return replace(job, source=source, timing=bool(ticket.timed), wanted=wanted)

    def started(self, ticket: Ticket) -> None:
        """Notes that a worker has begun, or begun again."""
        ticket.start, ticket.epochs, ticket.clock = ticket.start or now(), [], Clock()
        if ticket.trial:
            ticket.trial.start = ticket.start
        self._progress.started(ticket, ticket.title)
        self._announce()

    def overdue(self, ticket: Ticket) -> Overdue | None:
        """Whether a ticket's worker is to be ended."""
        plan, clock = self._backlog.plan, ticket.clock
        limit, budget = plan.study.resources.time_limit, plan.search_settings.time_budget
        if clock and limit and clock.elapsed > limit:
            return Overdue(f"it ran past the time_limit of {limit:g} s", "failed")
        if clock and budget and ticket.search and clock.silence > patience(budget, ticket.search.longest_silence):
            reason = f"the time_budget was spent, and it had made no progress for {clock.silence:.0f} s"
            return Overdue(reason, "timed-out") if self._backlog.is_out_of_time else None
        return None

    def timed_out(self, ticket: Ticket, overdue: Overdue) -> None:
        """Records that an overdue ticket was ended."""
        self.ended(ticket, Result(error=f"TimeoutError: {overdue.reason}\n"), overdue.state)

    def advanced(self, ticket: Ticket, epoch: Epoch) -> bool:
        """Notes an epoch, and returns whether to go on. If not, the ticket has been recorded as stopped."""
        ticket.epochs.append(epoch)
        if ticket.clock:
            ticket.clock.tick()
        self._progress.advanced(ticket, ticket.title, epoch)
        if ticket.search and ticket.trial and not ticket.search.may_go_on(ticket.trial, ticket.epochs):
            self._record(ticket, Result(epochs=ticket.epochs), "stopped", f"stopped after epoch {epoch.number}")
            return False
        return True

    def ended(self, ticket: Ticket, result: Result, failure: str = "failed") -> None:
        """Records a result, or a failure under the given state."""
        if ticket.amended:
            self._amend(ticket, result)
            return
        if result.error:
            self._record(ticket, replace(result, epochs=ticket.epochs), failure, f"FAILED: {error_line(result.error)}")
            return
        score = task_named(ticket.run.row.model.plugin.task).SCORE
        score = score if ticket.trial else score.replace("val/", "test/")
        values = f" with {assignments(ticket.trial.chosen)}" if ticket.trial else ""
        self._record(ticket, result, "complete", f"{score} {result.metrics[score]:#.4g}{values}")

    def lost(self, ticket: Ticket, reason: str) -> None:
        """Starts a ticket again after its process or node died, until that looks like the run's own doing."""
        ticket.losses = 1 if len(ticket.epochs) > ticket.furthest else ticket.losses + 1
        ticket.furthest, ticket.clock = max(ticket.furthest, len(ticket.epochs)), None
        if ticket.losses >= _MOST_LOSSES:
            cause = f"its process died {_MOST_LOSSES} times; it may be crashing or running out of memory"
            self.ended(ticket, Result(error=f"{reason}\nTraceback (most recent call last):\nWorkerLost: {cause}\n"))
            return
        self._progress.dropped(ticket)
        self._progress.say(f"{ticket.title}: its worker was lost; starting it again.")
        self._retries[ticket.network].append(ticket)

    def _amend(self, ticket: Ticket, result: Result) -> None:
        if result.error:
            warn(f"{ticket.title}: FAILED: {error_line(result.error)}")
        elif ticket.completed:
            self._outbox.post(*completion_record(self._run_ids(ticket.amended), result, ticket.title))
        else:
            if result.metrics["timing/unsteady"]:
                self._progress.say(f"{ticket.title}: the machine was not steady, so the next `run` times it again.")
            self._outbox.post(timing_record(self._run_ids(ticket.amended), result, self._backlog.retime))
        self._out.remove(ticket)
        self._progress.dropped(ticket)

    def _record(self, ticket: Ticket, result: Result, state: str, outcome: str) -> None:
        record, artifacts = run_record(
            ticket.run, self._backlog.plan, result, ticket.title, ticket.start or now(), now()
        )
        if ticket.search and ticket.trial:
            ticket.trial.end = record.end
            ticket.search.close(ticket.trial, state, result.metrics)
            ticket.trial.mark(record, ticket.search.spec.key)
            if ticket.clock and not result.error:
                ticket.clock.tick()
                ticket.search.longest_silence = max(ticket.search.longest_silence or 0, ticket.clock.longest_silence)
        with suppress(InputError):  # a source that MLflow did not take, which is why this failed
            if source := self.source_id(ticket):
                record.tags[Tag.SOURCE] = source
        if changed := ticket.run.changed_files():
            ticket.unverified = f"{changed[0]} changed while the study ran"
        if result.unhashed:
            ticket.unverified = f"the module {result.unhashed[0]} was imported in a way that cannot be hashed"
        if ticket.unverified:
            record.tags[Tag.UNVERIFIED] = ticket.unverified
            self._warn_once(f"{ticket.unverified}, so the runs that use it will not be reused.")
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
        if (reuse := self._backlog.reuse) and reuse.new_tags:  # before the plan, which finds runs by these tags
            self._outbox.post(amendment("new tags", reuse.new_tags))
            reuse.new_tags = {}
            for damaged in reuse.damaged:
                self._warn_once(damaged)
        known = {it.key: it.outcome for row in self._manifest.rows for it in row.searches} if self._manifest else {}
        for search in ended:
            key = search.spec.key
            if (outcome := self._backlog.outcomes[key]) != known.get(key) or key in self._opened:
                self._outbox.post(*concluded_record(search, self._backlog.plan, outcome))
                verdict = f"the winner is {assignments(outcome.winner.chosen)}" if outcome.winner else "no winner"
                self._progress.say(f"{search.spec.title}: {verdict}.")
        if (manifest := Manifest.of(self._backlog.plan, self._backlog.outcomes)) != self._manifest:
            record, files = manifest.record()
            self._outbox.post(record, files | fingerprint_files(self._backlog.plan, self._manifest))
            self._manifest = manifest

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warn(message)

    def _announce(self) -> None:
        started = (ticket for ticket in self._out if ticket.start and not ticket.amended)
        self._workspace.announce([it.search.spec.key if it.search else it.run.key for it in started])


def _checkpoint_name(run: Run) -> str:
    return f"{identity(run.key, run.options.get('precision'))}.safetensors"
