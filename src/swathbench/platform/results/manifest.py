"""The list of runs that a study expects. It is stored in MLflow, and tells a report what is missing."""

import json
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel

from swathbench.platform.errors import InputError
from swathbench.platform.hashing import digest
from swathbench.platform.options import REQUIRED, plain
from swathbench.platform.results.records import FORMAT, Record, Tag, now
from swathbench.platform.results.store import Store
from swathbench.platform.study.plan import PROTOCOL, Plan, Row, Run, SearchSpec


class ExpectedRun(BaseModel):
    """A final run. It has no key until its search has a winner."""

    seed: int
    split_seed: int
    key: str | None
    chosen: dict[str, Any]


class Candidate(BaseModel):
    """A search trial that ran to its end."""

    number: int
    chosen: dict[str, Any]
    metrics: dict[str, float]


class SearchOutcome(BaseModel):
    """How a search ended. It has no winner if every trial failed or broke a constraint."""

    states: dict[str, int]
    winner: Candidate | None
    front: list[Candidate]


class ExpectedSearch(BaseModel):
    """A search, with its outcome once it has ended."""

    key: str
    split_seed: int
    outcome: SearchOutcome | None


class ExpectedAdapter(BaseModel):
    """A row's test-time method. `baseline` is the label of the same model unadapted."""

    name: str
    label: str
    baseline: str
    code: str


class ExpectedRow(BaseModel):
    """A row of a table. `defaults` are what its options would be if the study set none."""

    label: str
    model: str
    digest: str
    code: str
    options: dict[str, Any]
    defaults: dict[str, Any]
    space: list[str]
    adapter: ExpectedAdapter | None = None
    from_run: str | None = None
    runs: list[ExpectedRun]
    searches: list[ExpectedSearch]


class ExpectedTable(BaseModel):
    """One dataset under one split or, for saliency, one corruption."""

    dataset: str
    benchmark: str
    data: str
    truth: str
    credit: str
    notes: list[str]
    split: str
    split_label: str
    split_options: dict[str, Any]
    rows: list[ExpectedRow]

    @property
    def scored_on(self) -> str:
        """A hash of the test labels and the condition, which is all that maps from outside share with the table."""
        return digest([self.truth, self.split, self.split_options])


class Manifest(BaseModel):
    """A study as its latest `run` understood it."""

    format: int = FORMAT
    protocol: int = PROTOCOL
    name: str
    task: str
    written: dict[str, Any]
    folder: str
    trials: int
    objectives: list[str]
    constraints: list[str]
    tables: list[ExpectedTable]

    @classmethod
    def of(cls, plan: Plan, outcomes: Mapping[str, SearchOutcome]) -> Self:
        """Describes a plan, given the outcomes of the searches that have ended, by key."""
        searches: dict[Row, list[SearchSpec]] = {row: [] for row in plan.rows}
        for spec in plan.searches:
            searches[spec.owner].append(spec)
        tables = {}
        for row in plan.rows:
            if (setting := row.setting) not in tables:
                tables[setting] = ExpectedTable(
                    dataset=setting.dataset.label,
                    benchmark=setting.dataset.plugin,
                    data=setting.dataset.data.digest,
                    truth=setting.dataset.data.truth,
                    credit=setting.dataset.data.credit,
                    notes=setting.dataset.data.notes,
                    split=setting.condition.name,
                    split_label=setting.label,
                    split_options=plain(setting.condition.options),
                    rows=[],
                )
            tables[setting].rows.append(_expected_row(row, searches[row], outcomes))
        return cls(
            name=plan.study.name,
            task=plan.rows[0].model.plugin.task,
            written=plain(plan.study.written),
            folder=str(plan.study.folder.resolve()),
            trials=plan.search_settings.trials,
            objectives=list(plan.search_settings.objectives),
            constraints=list(map(str, plan.search_settings.constraints)),
            tables=list(tables.values()),
        )

    @classmethod
    def stored(cls, store: Store, experiment: str) -> Self | None:
        """Reads the latest one from the store."""
        if (content := store.plan(experiment)) is None:
            return None
        if content["format"] > FORMAT:
            raise InputError(f"'{content['name']}' was run by a newer swathbench. Upgrade to read it.")
        return cls.model_validate(content)

    @property
    def rows(self) -> list[ExpectedRow]:
        """The rows of all tables."""
        return [row for table in self.tables for row in table.rows]

    def record(self) -> tuple[Record, dict[str, bytes]]:
        """Each version is a file of its own, and a tag that is written after it names the current one."""
        content = self.model_dump()
        version = digest(content)
        record = Record("plan", "plan", "study plan", "FINISHED", now(), now(), tags={Tag.PLAN: version})
        return record, {f"plans/{version}.json": json.dumps(content).encode()}


def _expected_row(row: Row, searches: list[SearchSpec], outcomes: Mapping[str, SearchOutcome]) -> ExpectedRow:
    by_split = {spec.split_seed: outcomes.get(spec.key) for spec in searches}
    runs, adapter = [], None
    if it := row.adaptation:
        adapter = ExpectedAdapter(name=it.method.name, label=it.label, baseline=it.baseline, code=it.method.code)
    for seed, split_seed in row.split_seeds.items():
        winner = outcome.winner if (outcome := by_split.get(split_seed)) else None
        chosen = winner.chosen if winner else {}
        key = Run(row, seed, split_seed, row.checked(chosen)).key if winner or not searches else None
        runs.append(ExpectedRun(seed=seed, split_seed=split_seed, key=key, chosen=chosen))
    return ExpectedRow(
        label=row.label,
        model=row.model.name,
        digest=row.digest,
        code=row.model.code,
        options=plain(row.configuration.options),
        defaults=plain({name: it.default for name, it in row.options.items() if it.default is not REQUIRED}),
        adapter=adapter,
        space=list(row.configuration.space),
        from_run=row.from_run,
        runs=runs,
        searches=[
            ExpectedSearch(key=it.key, split_seed=it.split_seed, outcome=outcomes.get(it.key)) for it in searches
        ],
    )
