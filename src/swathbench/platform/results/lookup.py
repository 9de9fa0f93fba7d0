"""Finds the runs that answer a request, in any study of the store."""

from collections import defaultdict
from collections.abc import Iterable

from swathbench.platform.results.records import StoredRun, Tag, former
from swathbench.platform.results.store import Store
from swathbench.platform.study.plan import acceptable_identities


class Lookup:
    """The final runs that were made with some code and data.

    Args:
        store: Where they are.
        row_digests: The hashes of that code and data.
        format_1: The hashes are those of format 1, which a run that has been migrated keeps under other tags.
    """

    def __init__(self, store: Store, row_digests: Iterable[str], format_1: bool = False) -> None:
        experiments, digests = list(store.studies().values()), list(set(row_digests))
        self._finished: dict[str, list[StoredRun]] = defaultdict(list)
        self._failed: dict[str, StoredRun] = {}
        for run in store.find(experiments, "run", {Tag.ROW: digests}):
            if run.status == "FAILED":
                self._failed[run.tags.get(Tag.KEY, "")] = run
            self._add(run, Tag.IDENTITY)
        if format_1:
            for run in store.find(experiments, "run", {former(Tag.ROW): digests}):
                self._add(run, former(Tag.IDENTITY))

    def __bool__(self) -> bool:
        return bool(self._finished)

    def candidates(self, key: str, precision: str | None, source: StoredRun | None = None) -> list[StoredRun]:
        """The finished runs, earliest first. With a `source`, only those that adapted its very weights."""
        found = [run for name in acceptable_identities(key, precision) for run in self._finished.get(name, ())]
        if source:
            found = [run for run in found if run.tags.get(Tag.SOURCE) == source.run_id]
        return sorted(found, key=lambda run: run.start)

    def finished(self, key: str, precision: str | None, source_key: str | None = None) -> StoredRun | None:
        """The run that a table shows. It is the earliest, so that a later one never changes a table.

        A run that may not be reused is shown only if there is no other, and then it is the latest.
        """
        source = self.finished(source_key, precision) if source_key else None
        if source_key and not source:
            return None
        found = self.candidates(key, precision, source)
        return next((run for run in found if Tag.UNVERIFIED not in run.tags), found[-1] if found else None)

    def failure(self, key: str) -> StoredRun | None:
        """The latest failed attempt."""
        return self._failed.get(key)

    def _add(self, run: StoredRun, identity_tag: str) -> None:
        if run.status == "FINISHED" and identity_tag in run.tags and Tag.DAMAGED not in run.tags:
            self._finished[run.tags[identity_tag]].append(run)
