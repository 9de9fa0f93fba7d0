"""Reads straight from MLflow's tables. Its client is slow to import, builds an object for every value, and writes."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from swathbench.platform.errors import InputError
from swathbench.platform.home import open_sqlite
from swathbench.platform.results.records import StoredRun, Tag

if TYPE_CHECKING:
    from sqlalchemy import Engine

Query = Callable[[str, Mapping[str, Any]], Sequence[Any]]

_IDS_AT_ONCE = 500
_RUN_FIELDS = "run_uuid, experiment_id, status, start_time, end_time, artifact_uri"


class Database:
    """An SQLite file, of any version of MLflow, or another database that MLflow's client has opened."""

    def __init__(self, place: "Path | Engine") -> None:
        self._place = place

    def studies(self) -> dict[str, str]:
        """The id of each active experiment that is a study, by name."""
        with self._connected() as query:
            found = query(
                """SELECT e.name, e.experiment_id FROM experiments e
                JOIN experiment_tags t ON t.experiment_id = e.experiment_id
                WHERE t.key = :key AND e.lifecycle_stage = 'active' ORDER BY e.experiment_id""",
                {"key": Tag.FORMAT},
            )
        return {name: str(number) for name, number in found}

    def experiment_tags(self, experiment: str) -> dict[str, str]:
        """An experiment's tags."""
        with self._connected() as query:
            sql = "SELECT t.key, t.value FROM experiment_tags t WHERE t.experiment_id = :id"
            return dict(map(tuple, query(sql, {"id": int(experiment)})))

    def model_sources(self) -> list[str]:
        """The run and the source of each version of each registered model."""
        with self._connected() as query:
            found = query("SELECT run_id, source FROM model_versions WHERE current_stage != 'Deleted_Internal'", {})
        return [text for version in found for text in version if text]

    def runs(self, experiments: Sequence[str], tags: Mapping[str, Sequence[str]]) -> list[StoredRun]:
        """Lists the active runs that have, for each tag, one of its values."""
        with self._connected() as query:
            tagged = "SELECT t.run_uuid FROM tags t WHERE t.key = :key AND t.value"
            matches = [{it for (it,) in _among(query, tagged, values, key=key)} for key, values in tags.items()]
            active = f"SELECT {_RUN_FIELDS} FROM runs WHERE lifecycle_stage = 'active' AND run_uuid"
            runs = _among(query, active, sorted(set.intersection(*matches)))
            return _with_values(query, [run for run in runs if str(run[1]) in experiments])

    def run(self, run_id: str) -> StoredRun | None:
        """Finds a run, even a deleted one."""
        with self._connected() as query:
            runs = _among(query, f"SELECT {_RUN_FIELDS} FROM runs WHERE run_uuid", [run_id])
            return next(iter(_with_values(query, runs)), None)

    @contextmanager
    def _connected(self) -> Iterator[Query]:
        if not isinstance(self._place, Path):
            from sqlalchemy import text

            with self._place.connect() as session:
                yield lambda sql, values: session.execute(text(sql), values).all()
            return
        try:
            with closing(open_sqlite(self._place)) as connection:
                connection.execute("PRAGMA query_only = true")
                # A cursor holds a lock until it is read out. It gets no name here, so no traceback can keep it.
                yield lambda sql, values: connection.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise InputError(f"cannot read the MLflow store {self._place}: {error}.") from None


def _among(query: Query, start: str, values: Sequence[str], **others: str) -> list[Any]:
    """Runs a statement that ends with a column, for the rows in which that has one of some values."""
    rows: list[Any] = []
    for first in range(0, len(values), _IDS_AT_ONCE):
        named = {f"v{at}": value for at, value in enumerate(values[first : first + _IDS_AT_ONCE])}
        rows += query(f"{start} IN ({', '.join(f':{name}' for name in named)})", named | others)
    return rows


def _with_values(query: Query, runs: Sequence[Any]) -> list[StoredRun]:
    ids, found = [run[0] for run in runs], []
    for source in ("params t WHERE", "tags t WHERE", "latest_metrics t WHERE t.is_nan = false AND"):
        by_run: dict[str, dict[str, Any]] = defaultdict(dict)
        for run_id, key, value in _among(query, f"SELECT t.run_uuid, t.key, t.value FROM {source} t.run_uuid", ids):
            by_run[run_id][key] = value
        found.append(by_run)
    return [
        StoredRun.of(run_id, str(experiment), status, start, end, uri, *(values[run_id] for values in found))
        for run_id, experiment, status, start, end, uri in runs
    ]
