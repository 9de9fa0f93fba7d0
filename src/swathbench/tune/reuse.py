"""Decides which stored runs and trials a study may reuse."""

from swathbench.platform.results.format_1 import Format1
from swathbench.platform.results.lookup import Lookup
from swathbench.platform.results.records import StoredRun, Tag
from swathbench.platform.results.store import Store
from swathbench.platform.study.plan import Plan, Run, SearchSpec
from swathbench.tune.trial import Trial


class Reuse:
    """Reads the store, and writes nothing.

    Attributes:
        new_tags: What the store should be told, by run id: that a run is damaged, or its tags in today's format.
        damaged: Says what is wrong with each run that is not reused for its files.
    """

    def __init__(self, plan: Plan, store: Store) -> None:
        self._store, self._experiments = store, list(store.studies().values())
        self._lookup, self._format_1 = Lookup(store, (row.digest for row in plan.rows)), Format1(store, plan)
        self._found: dict[tuple[str, str | None], StoredRun | None] = {}
        self.new_tags: dict[str, dict[str, str]] = {}
        self.damaged: list[str] = []

    def run(self, run: Run) -> StoredRun | None:
        """The earliest stored run that is whole and answers a request. An adapted one needs its source too."""
        if run.request not in self._found:
            self._found[run.request] = self._find(run)
        return self._found[run.request]

    def trials(self, spec: SearchSpec) -> list[Trial]:
        """A search's recorded trials, oldest first. An adapter's count only on the weights that it will adapt."""
        stored = self._store.find(self._experiments, "trial", {Tag.SEARCH: spec.key})
        source = spec.trial({}).source
        if source and not self.run(source):
            return []
        for earlier in self._format_1.search_runs(spec):
            self.new_tags[earlier.run_id] = self._format_1.search_tags(spec, earlier)
            stored.append(earlier)
        if source and (weights := self.run(source)):
            stored = [run for run in stored if run.tags.get(Tag.SOURCE, weights.run_id) == weights.run_id]
        usable = (run for run in sorted(stored, key=lambda run: run.start) if Tag.UNVERIFIED not in run.tags)
        return [trial for trial in map(Trial.recorded, usable) if trial]

    def _find(self, run: Run) -> StoredRun | None:
        source = self.run(run.source) if run.source else None
        if run.source and not source:
            return None
        for stored in self._lookup.candidates(*run.request, source):
            if Tag.UNVERIFIED not in stored.tags and self._is_whole(stored):
                return stored
        for stored in self._format_1.candidates(run, source):
            if self._is_whole(stored):
                self.new_tags[stored.run_id] = self._format_1.run_tags(run, stored)
                return stored
        return None

    def _is_whole(self, stored: StoredRun) -> bool:
        if file := self._store.files.damage(stored):
            self.new_tags[stored.run_id] = {Tag.DAMAGED: file}
            self.damaged.append(f"run {stored.run_id} is set aside, to be done again: {file} is missing or cut short.")
        return not file
