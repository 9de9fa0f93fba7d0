"""The state of one search. It is rebuilt from the recorded trials, so a search that was cut off goes on."""

import json
import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from swathbench.platform.hashing import digest
from swathbench.platform.io.durable import write_whole
from swathbench.platform.jobs import Epoch
from swathbench.platform.results.manifest import Candidate, SearchOutcome
from swathbench.platform.study.plan import SearchSpec
from swathbench.platform.study.searching import higher_is_better
from swathbench.tune.halving import rung_epochs, survives
from swathbench.tune.trial import Trial

if TYPE_CHECKING:
    from swathbench.tune.sampler import Sampler


class Search:
    """Hands out trials, stops the weak ones and picks the winner.

    Args:
        spec: What to search.
        recorded: Its trials in the store, oldest first.
        folder: Holds the values of open trials, so that after a crash they resume from their checkpoints.
    """

    def __init__(self, spec: SearchSpec, recorded: Iterable[Trial], folder: Path) -> None:
        self.spec, self._folder = spec, folder
        self.source = spec.trial({}).source
        distinct = math.prod(distribution.size for distribution in spec.row.configuration.space.values())
        self.budget = int(min(spec.settings.trials, distinct))
        self.trials = {it.number: it for it in recorded if it.number < self.budget and self._is_sound(it)}
        self.longest_silence: float | None = None
        """The longest that a trial which ended well, in this process, went without ending an epoch."""
        self._open: set[int] = set()
        self._interrupted: deque[Trial] = deque()
        states = {trial.state for trial in self.trials.values()}
        if states and "complete" not in states and states != {"stopped"}:
            # Failures tell about their values only beside a success. Alone they may be the machine's fault, so the
            # search begins again. Its seed gives it the same values in the same order.
            self.trials = {}
            return
        for trial in sorted(self._open_trials(), key=lambda trial: trial.number):
            if trial.number < self.budget and trial.number not in self.trials:
                self.trials[trial.number] = trial
                self._open.add(trial.number)
                self._interrupted.append(trial)

    def _open_trials(self) -> Iterator[Trial]:
        """One whose file is damaged is drawn again."""
        for file in self._folder.glob(f"{self.spec.key}-*.json"):
            with suppress(OSError, ValueError, TypeError):
                if self._is_sound(trial := Trial(**json.loads(file.read_bytes()))):
                    yield trial

    def _is_sound(self, trial: Trial) -> bool:
        has_scores = trial.state != "complete" or trial.metrics.keys() >= set(self.spec.settings.metrics)
        return has_scores and set(trial.chosen) == set(self.spec.row.configuration.space)

    @property
    def can_ask(self) -> bool:
        """Whether there is a trial to start."""
        has_room = len(self._open) < self.spec.settings.parallel
        return bool(self._interrupted) or (len(self.trials) < self.budget and has_room)

    @property
    def remaining(self) -> int:
        """How many trials have yet to end."""
        return max(0, self.budget - len(self.trials)) + len(self._open)

    @cached_property
    def sampler(self) -> "Sampler":
        """Made on first use, since a search that has ended needs no Optuna."""
        from swathbench.tune.sampler import Sampler

        sampler = Sampler(self.spec)
        for _, trial in sorted(self.trials.items()):
            sampler.add(trial)
        return sampler

    def ask(self) -> Trial:
        """Returns an interrupted trial, or opens a new one."""
        if self._interrupted:
            return self._interrupted.popleft()
        number = next(free for free in count() if free not in self.trials)
        trial = Trial(number, self.sampler.ask(number, {digest(other.chosen) for other in self.trials.values()}))
        write_whole(self._file(trial), json.dumps({"number": number, "chosen": trial.chosen}).encode())
        self.trials[number] = trial
        self._open.add(number)
        return trial

    def pauses(self, epochs: int) -> frozenset[int]:
        """The epochs after which a trial of this length must be judged before it goes on."""
        return frozenset(rung_epochs(epochs) if self.spec.settings.early_stopping else ())

    def may_go_on(self, trial: Trial, epochs: Sequence[Epoch]) -> bool:
        """Judges a trial by its epochs so far."""
        if (latest := epochs[-1]).number not in self.pauses(latest.total):
            return True
        rung = rung_epochs(latest.total)[latest.number]
        rivals = [other.rungs[rung] for other in self.trials.values() if rung in other.rungs and other is not trial]
        trial.rungs[rung] = max(epoch.score for epoch in epochs)
        return survives(trial.rungs[rung], rivals)

    def close(self, trial: Trial, state: str, metrics: dict[str, float]) -> None:
        """Ends a trial."""
        sampler = self.sampler
        usable = state != "complete" or all(name in metrics for name in self.spec.settings.metrics)
        trial.state = state if usable else "failed"
        trial.metrics = {name: metrics[name] for name in self.spec.settings.metrics if name in metrics}
        self._open.remove(trial.number)
        sampler.tell(trial)

    def forget_open(self, trial: Trial) -> None:
        """Removes a trial's file, once its record is safe."""
        self._file(trial).unlink(missing_ok=True)

    def ranked(self) -> list[Trial]:
        """The complete trials within the constraints, best first. Later objectives, then order, break ties."""
        constraints = self.spec.settings.constraints
        complete = [trial for trial in self.trials.values() if trial.state == "complete"]
        feasible = [trial for trial in complete if all(bound.excess(trial.metrics) <= 0 for bound in constraints)]
        return sorted(feasible, key=lambda trial: (self.costs(trial), trial.number))

    def costs(self, trial: Trial) -> list[float]:
        """A complete trial's objectives, each turned so that lower is better."""
        return [trial.metrics[name] * (-1 if higher_is_better(name) else 1) for name in self.spec.settings.objectives]

    def outcome(self) -> SearchOutcome:
        """The winner and the Pareto front."""
        front: list[Trial] = []
        for trial in self.ranked():  # in this order, only an earlier trial can dominate a later one
            if not any(all(a <= b for a, b in zip(self.costs(kept), self.costs(trial), strict=True)) for kept in front):
                front.append(trial)
        names = self.spec.settings.metrics
        candidates = [
            Candidate(number=trial.number, chosen=trial.chosen, metrics={name: trial.metrics[name] for name in names})
            for trial in front
        ]
        states = dict(sorted(Counter(trial.state for trial in self.trials.values()).items()))
        return SearchOutcome(states=states, winner=candidates[0] if candidates else None, front=candidates)

    def _file(self, trial: Trial) -> Path:
        return self._folder / f"{self.spec.key}-{trial.number}.json"


def seconds_spent(searches: Iterable[Search], now: int) -> float:
    """The wall-clock time during which any trial was running, in this run of the study and earlier ones."""
    spans = sorted((it.start, it.end or now) for search in searches for it in search.trials.values() if it.start)
    spent = reached = 0
    for start, end in spans:
        spent += max(0, end - max(start, reached))
        reached = max(reached, end)
    return spent / 1000
