"""Optuna's part in a search: choosing the next values from the trials so far."""

import json
import warnings
from collections.abc import Collection, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from swathbench.platform.hashing import digest
from swathbench.platform.study.plan import SearchSpec
from swathbench.platform.study.searching import higher_is_better
from swathbench.platform.study.spaces import Choice, Distribution
from swathbench.tune.trial import Trial

_GUIDED_DRAWS = 5
_MOST_DRAWS = 10_000


class Sampler:
    """An Optuna study in memory. It is the same whether its trials are live or recorded, so it needs no storage."""

    def __init__(self, spec: SearchSpec) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._settings, self._space = spec.settings, spec.row.configuration.space
        self._distributions = {name: _for_optuna(distribution) for name, distribution in self._space.items()}
        directions: Any = ["maximize" if higher_is_better(name) else "minimize" for name in self._settings.objectives]
        self._study = optuna.create_study(directions=directions)
        self._under_way: dict[int, optuna.Trial] = {}

    def ask(self, number: int, tried: Collection[str]) -> dict[str, Any]:
        """Chooses values, as JSON data, whose digest is not among those tried."""
        for draw in range(_MOST_DRAWS):
            # Seeding by the trial's number keeps a resumed search from drawing its first values again.
            seed = int(digest([self._settings.seed, number, draw])[:8], 16)
            guided = self._settings.sampler == "tpe" and draw < _GUIDED_DRAWS
            self._study.sampler = (optuna.samplers.TPESampler if guided else optuna.samplers.RandomSampler)(seed=seed)
            asked = self._study.ask(self._distributions)
            chosen = {name: json.loads(it) if isinstance(it, str) else it for name, it in asked.params.items()}
            if digest(chosen) not in tried:
                self._under_way[number] = asked
                break
            self._study.tell(asked, state=TrialState.FAIL)
        return chosen

    def add(self, trial: Trial) -> None:
        """Adds a trial that an earlier process began, as `ask` and `tell` would have. Add them in their order."""
        if self._settings.sampler != "tpe":
            return
        self._study.sampler = optuna.samplers.RandomSampler()
        self._study.enqueue_trial({name: _as_param(it, self._space[name]) for name, it in trial.chosen.items()})
        self._under_way[trial.number] = self._study.ask(self._distributions)
        if trial.state != "open":
            self.tell(trial)

    def tell(self, trial: Trial) -> None:
        """Ends a trial. A failed one counts as the worst, so that its region is avoided."""
        if not (asked := self._under_way.pop(trial.number, None)):
            return
        complete, objectives = trial.state == "complete", self._settings.objectives
        for constraint in self._settings.constraints:
            asked.set_constraint(str(constraint), constraint.excess(trial.metrics) if complete else float("inf"))
        if complete:
            self._study.tell(asked, [trial.metrics[name] for name in objectives])
            return
        if trial.state == "stopped" and len(objectives) == 1 and higher_is_better(objectives[0]):
            for rung, score in trial.rungs.items():
                asked.report(score, rung)
        self._study.tell(asked, state=TrialState.PRUNED)

    def importances(self, best_first: Sequence[Trial]) -> dict[str, float]:
        """Shares out how much each option decides a trial's rank, by Optuna's default analysis of variance."""
        study = optuna.create_study(direction="minimize")
        for rank, trial in enumerate(best_first):
            params = {name: _as_param(value, self._space[name]) for name, value in trial.chosen.items()}
            study.add_trial(optuna.trial.create_trial(value=rank, params=params, distributions=self._distributions))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return optuna.importance.get_param_importances(study)


def _for_optuna(distribution: Distribution) -> BaseDistribution:
    if isinstance(distribution, Choice):
        return CategoricalDistribution([_as_param(value, distribution) for value in distribution.written["choice"]])
    if distribution.step:
        return IntDistribution(int(distribution.low), int(distribution.high), distribution.log, distribution.step)
    return FloatDistribution(distribution.low, distribution.high, distribution.log)


def _as_param(value: Any, distribution: Distribution) -> Any:
    """Choices go to Optuna as JSON text, since it takes no lists."""
    return json.dumps(value, sort_keys=True) if isinstance(distribution, Choice) else value
