"""The list of runs that a study expects. It is stored in MLflow, and tells a report what is missing."""

import json
import os
import socket
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel

from swathbench.platform.errors import InputError
from swathbench.platform.hashing import digest
from swathbench.platform.home import Home
from swathbench.platform.listing import BUILT_IN_STUDIES
from swathbench.platform.options import REQUIRED, plain
from swathbench.platform.results.records import FORMAT, Record, StoredRun, Tag, now
from swathbench.platform.results.run_files import DamagedError
from swathbench.platform.results.store import Store
from swathbench.platform.study.plan import PROTOCOL, Plan, Row, Run, SearchSpec
from swathbench.platform.study.schema import Study


class ExpectedRun(BaseModel):
    """A final run. It has no key until its search has a winner. `source` is the key of the run that it adapts."""

    seed: int
    split_seed: int
    key: str | None
    chosen: dict[str, Any]
    source: str | None = None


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
    """A row's test-time method. `baseline` is the label of the same model unadapted. See `Adaptation` for the rest."""

    name: str
    label: str
    baseline: str
    code: str
    grid: int | None = None
    automatic: bool = False


class ExpectedRow(BaseModel):
    """A row of a table. `defaults` are what its options would be if the study set none.

    `grid` and `notes` are as in `Row`. `control` is None in format 1.
    """

    label: str
    model: str
    digest: str
    code: str
    options: dict[str, Any]
    defaults: dict[str, Any]
    space: list[str]
    adapter: ExpectedAdapter | None = None
    from_run: str | None = None
    control: bool | None = None
    grid: int | None = None
    notes: list[str] = []
    runs: list[ExpectedRun]
    searches: list[ExpectedSearch]

    @property
    def is_control(self) -> bool:
        """Whether its model or its adapter is a control."""
        if self.control is None:
            return self.model == "position" or bool(self.adapter and self.adapter.name == "bn-stats")
        return self.control


class ExpectedTable(BaseModel):
    """One dataset under one split or, for saliency, one corruption.

    `entry` is a hash of how the study asks for the dataset. `samples` is a hash of what decides the pixels or images,
    apart from the seed. In format 1 those two and `class_names` are None, and the runs have the names.
    `counts` has the size of each part, where no seed changes it. `metadata` is the `Condition`'s.
    """

    dataset: str
    benchmark: str
    data: str
    truth: str
    credit: str
    notes: list[str]
    split: str
    split_label: str
    split_options: dict[str, Any]
    entry: str | None = None
    samples: str | None = None
    counts: dict[str, int] = {}
    class_names: dict[int, str] | None = None
    metadata: dict[str, Any] = {}
    rows: list[ExpectedRow]

    @property
    def scored_on(self) -> str:
        """A hash of the test labels and the condition, which is all that maps from outside share with the table."""
        return digest([self.truth, self.split, self.split_options])


class StudyFile(BaseModel):
    """Where a study came from. `from_results` is the path relative to the results folder; a built-in has none."""

    host: str
    path: str
    from_results: str | None
    content: str

    @classmethod
    def of(cls, study: Study, home: Home) -> Self | None:
        """Describes a study's file, if it has one."""
        if not (file := study.file):
            return None
        content = study.content
        if file.parent == BUILT_IN_STUDIES.resolve():
            return cls(host="", path=f"the built-in {file.stem}", from_results=None, content=content)
        relative = os.path.relpath(file, home.folder)
        return cls(host=socket.gethostname(), path=str(file), from_results=relative, content=content)


class Manifest(BaseModel):
    """A study as its latest `run` understood it.

    `inputs` are the files, and folders of images, that it read. `near_inputs` are the same, relative to the results
    folder.
    """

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
    file: StudyFile | None = None
    variant: str = ""
    inputs: list[str] = []
    near_inputs: list[str] = []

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
                    notes=[*setting.dataset.data.notes, *setting.condition.notes],
                    split=setting.condition.name,
                    split_label=setting.label,
                    split_options=plain(setting.condition.options),
                    entry=setting.dataset.entry,
                    samples=setting.condition.digest,
                    counts=dict(setting.condition.counts),
                    class_names={int(code): str(name) for code, name in setting.condition.class_names.items()},
                    metadata=plain(setting.condition.metadata),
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
            file=StudyFile.of(plan.study, plan.home),
            variant=plan.variant,
            inputs=sorted(map(str, plan.inputs)),
            near_inputs=sorted(os.path.relpath(path, plan.home.folder) for path in plan.inputs),
        )

    @classmethod
    def stored(cls, store: Store, experiment: str) -> Self | None:
        """Reads the latest one from the store."""
        run = _plan_run(store, experiment)
        return cls._read(store, run, run.tags[Tag.PLAN]) if run else None

    @classmethod
    def of_each_variant(cls, store: Store, experiment: str) -> dict[str, Self]:
        """Reads the latest one for each `--set` that the study has been run with, by variant."""
        if not (run := _plan_run(store, experiment)):
            return {}
        versions = {version for name, version in run.tags.items() if name.startswith(Tag.PLAN)}
        manifests = [cls._read(store, run, version) for version in sorted(versions)]
        return {manifest.variant: manifest for manifest in manifests}

    @classmethod
    def _read(cls, store: Store, run: StoredRun, version: str) -> Self:
        try:
            content = json.loads(store.files.read(run, f"plans/{version}.json", checked=False)[f"{version}.json"])
            if content["format"] > FORMAT:
                raise InputError(f"'{content['name']}' was run by a newer swathbench. Upgrade to read it.")
            return cls.model_validate(content)
        except InputError:
            raise
        except (KeyError, ValueError, TypeError):
            name = next((name for name, it in store.studies().items() if it == run.experiment_id), "")
            raise DamagedError(
                f"the plan of '{name}' is missing or cut short. Run the study again: its results are kept."
            ) from None

    @property
    def rows(self) -> list[ExpectedRow]:
        """The rows of all tables."""
        return [row for table in self.tables for row in table.rows]

    def record(self) -> tuple[Record, dict[str, bytes]]:
        """Each version is a file of its own, and a tag that is written after it names the current one."""
        content = self.model_dump(mode="json")
        version = digest(content)
        tags = {Tag.PLAN: version, f"{Tag.PLAN}.{self.variant}": version}
        record = Record("plan", "plan", "study plan", "FINISHED", now(), now(), tags=tags)
        return record, {f"plans/{version}.json": json.dumps(content).encode()}


def _plan_run(store: Store, experiment: str) -> StoredRun | None:
    plans = [run for run in store.find([experiment], "plan") if Tag.PLAN in run.tags]
    return plans[-1] if plans else None


def _expected_row(row: Row, searches: list[SearchSpec], outcomes: Mapping[str, SearchOutcome]) -> ExpectedRow:
    by_split = {spec.split_seed: outcomes.get(spec.key) for spec in searches}
    runs, adapter = [], None
    if it := row.adaptation:
        adapter = ExpectedAdapter(
            name=it.method.name,
            label=it.label,
            baseline=it.baseline,
            code=it.method.code.identity,
            grid=it.grid,
            automatic=it.automatic,
        )
    for seed, split_seed in row.split_seeds.items():
        winner = outcome.winner if (outcome := by_split.get(split_seed)) else None
        chosen = winner.chosen if winner else {}
        chosen = {name: value for name, value in chosen.items() if name in row.configuration.space}
        run = Run(row, seed, split_seed, row.checked(chosen)) if winner or not searches else None
        key, source = run.key if run else None, run.source.key if run and run.source else None
        runs.append(ExpectedRun(seed=seed, split_seed=split_seed, key=key, chosen=chosen, source=source))
    return ExpectedRow(
        label=row.label,
        model=row.model.name,
        digest=row.digest,
        code=row.model.code.identity,
        options=plain(row.configuration.options),
        defaults=plain({name: it.default for name, it in row.options.items() if it.default is not REQUIRED}),
        adapter=adapter,
        space=list(row.configuration.space),
        from_run=row.from_run,
        control=any(component.plugin.control for component in row.components[:2] if component),
        grid=row.grid,
        notes=list(row.notes),
        runs=runs,
        searches=[
            ExpectedSearch(key=it.key, split_seed=it.split_seed, outcome=outcomes.get(it.key)) for it in searches
        ],
    )
