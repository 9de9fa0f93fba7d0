"""What a study still has to do, given what the store already holds."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass

from swathbench.platform.home import Workspace
from swathbench.platform.results.figures import is_outdated
from swathbench.platform.results.manifest import SearchOutcome
from swathbench.platform.results.records import Tag, now
from swathbench.platform.results.store import Store
from swathbench.platform.study.plan import Plan, Row, Run
from swathbench.tune.reuse import Reuse
from swathbench.tune.search import Search, seconds_spent


@dataclass(frozen=True)
class Finished:
    """A final run that has a result: in the store under a run id, or on its way there under a record id.

    It is `timed` once it has a steady timing, and `outdated` if its counts and leakage are those of format 1.
    """

    run: Run
    id: str
    stored: bool
    has_whole_map: bool
    timed: bool = False
    outdated: bool = False


class Backlog:
    """The final runs that are missing and the searches that have not ended. Without a store, that is everything."""

    def __init__(self, plan: Plan, store: Store | None, workspace: Workspace, retime: bool = False) -> None:
        self.plan, self.retime = plan, retime
        self.reuse = Reuse(plan, store) if store else None
        self._seen: set[tuple[str, str | None]] = set()
        self.runs: dict[bool, deque[Run]] = {True: deque(), False: deque()}
        """Waiting to start, networks apart from estimators since they may need other resources."""
        self._blocked: dict[tuple[str, str | None], list[Run]] = defaultdict(list)
        self._failed: set[tuple[str, str | None]] = set()
        self.finished: dict[tuple[str, str | None], Finished] = {}
        self._whole_maps: set[tuple[str, str | None]] = set()
        self.reused = 0
        self.outcomes: dict[str, SearchOutcome] = {}
        self.searches: dict[str, Search] = {}
        self._runs_after = Counter[str]()
        for spec in plan.searches:
            self._runs_after[spec.key] += list(spec.owner.split_seeds.values()).count(spec.split_seed)
            if spec.key in self.searches:
                continue
            recorded = self.reuse.trials(spec) if self.reuse else []
            self.searches[spec.key] = Search(spec, recorded, workspace.open_trials)
        # Runs on one drawn split go together, so that a worker preprocesses it once.
        position = {row.setting: at for at, row in enumerate(plan.rows)}
        self._add(sorted(plan.runs, key=lambda run: (position[run.row.setting], run.split_seed)))
        self.ended_earlier = self.conclude_searches()

    @property
    def unfinished_searches(self) -> list[Search]:
        """Those without an outcome, but for any whose source model failed."""
        searches = [search for key, search in self.searches.items() if key not in self.outcomes]
        return [it for it in searches if not (it.source and it.source.request in self._failed)]

    @property
    def waiting(self) -> list[Run]:
        """The final runs that have yet to start."""
        return [run for runs in (*self.runs.values(), *self._blocked.values()) for run in runs]

    def untimed(self) -> list[list[Finished]]:
        """The finished runs of each configuration that has some without a steady latency and throughput."""
        groups: dict[tuple[Row, str], list[Finished]] = defaultdict(list)
        for finished in self.finished.values():
            groups[finished.run.row.twin, repr(finished.run.chosen)].append(finished)
        return [group for group in groups.values() if self.retime or not all(it.timed for it in group)]

    def incomplete(self) -> list[Finished]:
        """The finished runs that lack something which their stored models can give."""
        return [finished for finished in self.finished.values() if self.lacks(finished)]

    def lacks(self, finished: Finished) -> tuple[str, ...]:
        """`map` for a run that is to map the whole scene and mapped less, and `cost/` for one to be counted again."""
        lacking = {
            "map": finished.run.request in self._whole_maps and not finished.has_whole_map,
            "cost/": self.retime and finished.outdated,
        }
        return tuple(name for name, is_lacking in lacking.items() if is_lacking)

    @property
    def is_out_of_time(self) -> bool:
        """Whether the searches have spent their time budget."""
        budget = self.plan.search_settings.time_budget
        return budget is not None and seconds_spent(self.searches.values(), now()) >= budget

    def ended(self, run: Run, record_id: str | None) -> list[Run]:
        """Notes a result, or a failure without a record id. Returns the runs that can now never start."""
        dependents = self._blocked.pop(run.request, [])
        if not record_id:
            self._failed.add(run.request)
            return dependents
        self.finished[run.request] = Finished(run, record_id, False, run.options.get("map") == "scene")
        self.runs[True].extend(dependents)
        return []

    @property
    def size(self) -> int:
        """How many runs have yet to start, and trials to end, if every search finds a winner."""
        searches = self.unfinished_searches
        after = sum(self._runs_after[search.spec.key] for search in searches)
        waiting = sum(map(len, (*self.runs.values(), *self._blocked.values())))
        return waiting + sum(search.remaining for search in searches) + after

    def conclude_searches(self) -> list[Search]:
        """Ends the searches that have nothing left to try, and adds their winners' runs.

        When the time budget is spent, no search goes beyond the one that is furthest on, and the others catch up with
        it, so that every model has had as many trials. One whose trial hung does not, since its next may hang too.
        """
        if self.is_out_of_time:
            level = max(len(search.trials) for search in self.searches.values())
            for search in self.searches.values():
                has_hung = any(trial.state == "timed-out" for trial in search.trials.values())
                search.budget = min(search.budget, len(search.trials) if has_hung else level)
        ended = [search for search in self.unfinished_searches if not search.remaining]
        for search in ended:
            self.outcomes[search.spec.key] = outcome = search.outcome()
            for spec in self.plan.searches:
                if spec.key == search.spec.key and outcome.winner:
                    self._add(spec.owner.runs(outcome.winner.chosen, spec.split_seed))
        return ended

    def _add(self, runs: Iterable[Run]) -> None:
        for run in runs:
            if run.options.get("map") == "scene":
                self._whole_maps.add(run.request)
            if run.request in self._seen:
                continue
            self._seen.add(run.request)
            if stored := self.reuse and self.reuse.run(run):
                mapped = stored.params.get("map") == "scene" or Tag.MAP_FILES in stored.tags
                timed = Tag.TIMED_ON in stored.tags and not stored.metrics.get("timing/unsteady")
                self.finished[run.request] = Finished(run, stored.run_id, True, mapped, timed, is_outdated(stored))
                self.reused += 1
            elif not run.source or run.source.request in self.finished:
                self.runs[run.row.model.plugin.network].append(run)
            elif run.source.request not in self._failed:
                self._blocked[run.source.request].append(run)
