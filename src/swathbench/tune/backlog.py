"""What a study still has to do, given what the store already holds."""

from collections import deque
from collections.abc import Iterable

from swathbench.platform.home import Workspace
from swathbench.platform.results.lookup import Lookup
from swathbench.platform.results.manifest import SearchOutcome
from swathbench.platform.results.records import Tag, now
from swathbench.platform.results.store import Store
from swathbench.platform.study.plan import Plan, Run
from swathbench.tune.search import Search, seconds_spent
from swathbench.tune.trial import Trial


class Backlog:
    """The final runs that are missing and the searches that have not ended. Without a store, that is everything."""

    def __init__(self, plan: Plan, store: Store | None, workspace: Workspace) -> None:
        self.plan = plan
        self._lookup = Lookup(store, (row.digest for row in plan.rows)) if store else None
        self._seen: set[tuple[str, str | None]] = set()
        self.runs: dict[bool, deque[Run]] = {True: deque(), False: deque()}
        """Waiting to start, networks apart from estimators since they may need other resources."""
        self.reused = 0
        self.outcomes: dict[str, SearchOutcome] = {}
        experiments = list(store.studies().values()) if store else []
        self.searches: dict[str, Search] = {}
        for spec in plan.searches:
            stored = store.find(experiments, "trial", {Tag.SEARCH: spec.key}) if store else []
            recorded = [Trial.recorded(run) for run in stored if Tag.STATE in run.tags]
            self.searches.setdefault(spec.key, Search(spec, recorded, workspace.open_trials))
        # Runs on one drawn split go together, so that a worker preprocesses it once.
        position = {row.setting: at for at, row in enumerate(plan.rows)}
        self._add(sorted(plan.runs, key=lambda run: (position[run.row.setting], run.split_seed)))
        self.ended_earlier = self.conclude_searches()

    @property
    def unfinished_searches(self) -> list[Search]:
        """Those without an outcome."""
        return [search for key, search in self.searches.items() if key not in self.outcomes]

    @property
    def size(self) -> int:
        """How many runs have yet to start, and trials to end, if every search finds a winner."""
        searches = self.unfinished_searches
        after = sum(list(it.spec.row.split_seeds.values()).count(it.spec.split_seed) for it in searches)
        return sum(map(len, self.runs.values())) + sum(search.remaining for search in searches) + after

    def conclude_searches(self) -> list[Search]:
        """Ends the searches that have nothing left to try, and adds their winners' runs.

        When the time budget is spent, no search goes beyond the one that is furthest on, and the others catch up with
        it, so that every model has had as many trials.
        """
        budget = self.plan.search_settings.time_budget
        if budget and seconds_spent(self.searches.values(), now()) >= budget:
            level = max(len(search.trials) for search in self.searches.values())
            for search in self.searches.values():
                search.budget = min(search.budget, level)
        ended = [search for search in self.unfinished_searches if not search.remaining]
        for search in ended:
            self.outcomes[search.spec.key] = outcome = search.outcome()
            for spec in self.plan.searches:
                if spec.key == search.spec.key and outcome.winner:
                    self._add(spec.row.runs(outcome.winner.chosen, spec.split_seed))
        return ended

    def _add(self, runs: Iterable[Run]) -> None:
        for run in runs:
            if (request := (run.key, run.options.get("precision"))) not in self._seen:
                self._seen.add(request)
                if self._lookup and self._lookup.finished(*request):
                    self.reused += 1
                else:
                    self.runs[run.row.model.plugin.network].append(run)
