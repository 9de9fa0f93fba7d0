"""Finds the runs and trials of format 1 whose results still stand, and gives them the tags of today's format.

Format 1 hashed whole source files, counted `map`, and took an option that is text for what it says. A run stands if the
study still has the code that it had, and format 1 saw all that decides the result.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from swathbench.platform.hashing import digest
from swathbench.platform.identity.format_1 import covered_all
from swathbench.platform.options import plain
from swathbench.platform.results.lookup import Lookup
from swathbench.platform.results.recording import row_tags
from swathbench.platform.results.records import StoredRun, Tag, former
from swathbench.platform.results.store import Store
from swathbench.platform.study.components import Model
from swathbench.platform.study.plan import PROTOCOL, Plan, Row, Run, SearchSpec, identity


class Format1:
    """What a store holds of a plan in format 1."""

    def __init__(self, store: Store, plan: Plan) -> None:
        self._store, self._plan = store, plan
        self._experiments = list(store.studies().values())
        has_any = any(store.experiment_tags(it).get(Tag.FORMAT) == "1" for it in self._experiments)
        self._digests = {row: found for row in plan.rows if has_any and (found := _row_digest(row))}
        self._lookup = Lookup(store, self._digests.values())

    def candidates(self, run: Run, source: StoredRun | None) -> list[StoredRun]:
        """The finished runs that answer a request."""
        if not self._lookup or run.row not in self._digests:
            return []
        options = {name: value for name, value in run.options.items() if name != "precision"}
        found = []
        for hashed in _with_either_map(run.row, options):
            key = digest([self._digests[run.row], hashed, run.seed, run.split_seed, run.is_trial])
            found += self._lookup.candidates(key, run.options.get("precision"), source)
        return found

    def run_tags(self, run: Run, stored: StoredRun) -> dict[str, str]:
        """The tags that migrate one of them. Its former ones are kept, for studies that have not been run since."""
        tags = {Tag.KEY: run.key, Tag.IDENTITY: identity(run.key, stored.params.get("precision"))}
        kept = {former(name): stored.tags[name] for name in (Tag.ROW, Tag.IDENTITY)}
        return row_tags(run.row, self._plan) | tags | kept

    def search_runs(self, spec: SearchSpec) -> list[StoredRun]:
        """A search's trials, and its own run."""
        if spec.row not in self._digests:
            return []
        row, space = spec.row, spec.row.configuration.space
        if any(_hashed(row, {name: value}) is None for name, it in space.items() for value in it.extremes):
            return []
        written = {name: distribution.written for name, distribution in space.items()}
        for hashed in _with_either_map(row, row.configuration.options):
            tags = {Tag.SEARCH: spec.key_with(self._digests[row], hashed, written)}
            if trials := self._store.find(self._experiments, "trial", tags):
                return [*trials, *self._store.find(self._experiments, "search", tags)]
        return []

    def search_tags(self, spec: SearchSpec, stored: StoredRun) -> dict[str, str]:
        """The tags that migrate one of those."""
        tags = row_tags(spec.row, self._plan) | {Tag.SEARCH: spec.key, former(Tag.ROW): stored.tags[Tag.ROW]}
        return tags | ({Tag.RECORD: spec.key} if stored.tags[Tag.KIND] == "search" else {})


def _row_digest(row: Row) -> str | None:
    for component in row.components:
        if component and not (component.former_code and covered_all(component.plugin, component.code)):
            return None
    if _takes_its_own_steps(row.model):
        return None
    code = [it and [it.name, it.former_code] for it in row.components]
    return digest([PROTOCOL, code, row.setting.digest, row.from_run])


def _takes_its_own_steps(model: Model) -> bool:
    """Format 1 overwrote any rate that such a model set, and warmed it up without undoing what it counted."""
    has_source = any(b"training_step" in source.text for source in model.code.modules.values())
    return has_source or hasattr(model.plugin.factory, "training_step")


def _with_either_map(row: Row, options: Mapping[str, Any]) -> list[dict[str, Any]]:
    if (hashed := _hashed(row, options)) is None:
        return []
    if "map" not in hashed:
        return [hashed]
    return [hashed | {"map": extent} for extent in dict.fromkeys([hashed["map"], "scene", "labelled"])]


def _hashed(row: Row, options: Mapping[str, Any]) -> dict[str, Any] | None:
    """The options as format 1 counted them, or None if that missed what a file or an object holds."""
    hashed = row.hashed(options)
    for name, value in options.items():
        if not isinstance(value, Path) and hashed[name] != plain(value):
            if value is not row.options[name].default or isinstance(value, str | list | tuple | dict):
                return None
            hashed[name] = plain(value)  # a default, such as a class, is part of the code
    return hashed
