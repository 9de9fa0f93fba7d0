"""Finds the runs that answer a request, in any study of the store."""

from collections import defaultdict
from collections.abc import Iterable

from swathbench.platform.results.records import StoredRun, Tag
from swathbench.platform.results.store import Store
from swathbench.platform.study.plan import acceptable_identities


class Lookup:
    """The final runs that were made with some code and data."""

    def __init__(self, store: Store, row_digests: Iterable[str]) -> None:
        experiments = list(store.studies().values())
        self._finished: dict[str, StoredRun] = {}
        self._failed: dict[str, list[StoredRun]] = defaultdict(list)
        for run in store.find(experiments, "run", {Tag.ROW: list(set(row_digests))}):
            if run.status == "FINISHED":
                self._finished.setdefault(run.tags[Tag.IDENTITY], run)
            elif run.status == "FAILED":
                self._failed[run.tags[Tag.KEY]].append(run)

    def finished(self, key: str, precision: str | None) -> StoredRun | None:
        """The earliest finished run, so that a later one never changes a table."""
        found = [self._finished[name] for name in acceptable_identities(key, precision) if name in self._finished]
        return min(found, key=lambda run: run.start, default=None)

    def failure(self, key: str) -> StoredRun | None:
        """The latest failed attempt."""
        return self._failed[key][-1] if key in self._failed else None
