"""Checks a study against its plugins and data, and expands it. All bad input is refused here, before any trial."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from swathbench.platform.errors import InputError
from swathbench.platform.hashing import digest
from swathbench.platform.home import Home
from swathbench.platform.identity.options import OptionContent
from swathbench.platform.io.inputs import collecting_inputs
from swathbench.platform.listing import BUILT_IN_STUDIES
from swathbench.platform.options import refuse_unknown
from swathbench.platform.plugins import DatasetPlugin, ModelPlugin
from swathbench.platform.registry import Registry
from swathbench.platform.reports.measures import measure_named
from swathbench.platform.reports.options import ReportOptions
from swathbench.platform.saliency.corruptions import CLEAN
from swathbench.platform.study.adapting import adapted_rows
from swathbench.platform.study.components import Configuration, Model
from swathbench.platform.study.datasets import Dataset, load_dataset
from swathbench.platform.study.earlier_run import EarlierRun
from swathbench.platform.study.entries import Entry, distinct_labels, refuse_too_many
from swathbench.platform.study.placing import Names, Only, entry_for_dataset, unmatched
from swathbench.platform.study.plan import Plan, Row, SearchSpec, Setting
from swathbench.platform.study.schema import KEYS, Study
from swathbench.platform.study.searching import SearchSettings
from swathbench.platform.tasks import Task, task_named


def plan_study(study: Study, home: Home | None = None) -> Plan:
    """Lists a study's rows and searches. An entry's `from_run` is looked for in `home`."""
    home = home or Home.choose()
    left_out: list[str] = []
    with collecting_inputs() as inputs:
        rows, searches, search = _expand(study, home, left_out)
        for row in rows:  # reads the files that options name, before any run can
            digest([row.hashed_options, row.hashed_space])
    components = {component for row in rows for component in row.components if component}
    inputs |= {file.path for component in components for file in component.code.modules.values()}
    inputs |= {file.resolve() for file in (study.file, *study.plugins) if isinstance(file, Path)}
    return Plan(study, rows, searches, search, frozenset(inputs), home, tuple(dict.fromkeys(left_out)))


def _expand(study: Study, home: Home, left_out: list[str]) -> tuple[list[Row], list[SearchSpec], SearchSettings]:
    registry, content = Registry(study.plugins), OptionContent(study.folder)
    plugins = [registry.get(ModelPlugin, entry.name) for entry in study.models]
    models = {plugin.name: Model(plugin) for plugin in plugins}
    if other := next((plugin for plugin in plugins if plugin.task != plugins[0].task), None):
        raise InputError(
            f"{plugins[0].name} is for {plugins[0].task} and {other.name} for {other.task}. Make two studies."
        )
    entries, earlier_runs = [], dict[str | None, EarlierRun]()
    for entry, plugin in zip(study.models, plugins, strict=True):
        if (run_id := _from_run(entry)) is not None:
            earlier_runs[run_id] = earlier_runs.get(run_id) or EarlierRun(run_id, home, registry, study.data_folder)
            entry = earlier_runs[run_id].entry(entry, models[plugin.name])
        entries.append((entry, models[plugin.name]))
    refuse_unknown([*KEYS, *(name for model in models.values() for name in model.options)], study.forced, "--set")
    task = task_named(plugins[0].task)
    search = SearchSettings.parse(study.search, task.SCORE)

    settings = _settings(study, registry, task)
    adapts = task.CONDITION == "corruption"
    known = _names(study, settings, registry)

    tables: dict[Setting, list[_Placed]] = {}
    final_runs = 0
    for setting in settings:
        if not adapts or setting.label == CLEAN:
            tables[setting] = []
            for position, (entry, model) in enumerate(entries):
                only = Only.of(entry, model.where, known)
                forced = {} if _from_run(entry) else study.forced
                entry = entry_for_dataset(entry, model, setting.dataset, known["dataset"], forced)
                if seeds := only.seeds(study.seeds, dataset=setting.dataset.label, split=setting.label):
                    final_runs += entry.grid_size * len(seeds)
                    refuse_too_many(final_runs)
                    tables[setting].append(_Placed(position, entry, model, seeds))
    used = {placed.position for table in tables.values() for placed in table}
    left_out += [unmatched(entry, model.where, study) for at, (entry, model) in enumerate(entries) if at not in used]
    drafts = {setting: list(_configure(setting, table, study, content)) for setting, table in tables.items()}

    def rows_with(split_seed: int | None) -> list[Row]:
        rows: list[Row] = []
        for setting, table in drafts.items():
            rows += _rows(setting, table, split_seed, earlier_runs, content)
        return adapted_rows(rows, settings, study, registry, known["dataset"], left_out) if adapts else rows

    rows = rows_with(study.split_seed)
    if (split_seed := _split_seed(study, search, any(row.configuration.space for row in rows))) != study.split_seed:
        rows = rows_with(split_seed)
    if not rows:
        raise InputError("the study has no run: every model's `only` leaves it out.")
    searches = [
        SearchSpec(row, drawn_with, search)
        for row in rows
        if row.configuration.space
        for drawn_with in dict.fromkeys(row.split_seeds.values())
    ]
    refuse_too_many(final_runs + len({spec.key for spec in searches}) * search.trials)
    for model in {spec.row.model for spec in searches}:
        _check_metrics(search, task.trial_metrics(model.plugin), model)
    if metric := ReportOptions.parse(study.written.get("report") or {}).metric:
        has_own_figures = any(row.adaptation and row.adaptation.training for row in rows)
        measure_named(plugins[0].task, metric, [metric] if has_own_figures and metric.startswith("val/") else [])
    return rows, searches, search


def _names(study: Study, settings: list[Setting], registry: Registry) -> dict[str, Names]:
    """A built-in study has options for datasets that only `--set` brings in."""
    absent = list(study.names_before.get("datasets", ()))
    if "datasets" in study.overrides or (study.file and study.file.parent == BUILT_IN_STUDIES.resolve()):
        absent += [plugin.name for plugin in registry.all(DatasetPlugin)]
    datasets = {setting.dataset.label: [setting.dataset.name] for setting in settings}
    splits = {setting.label: [setting.condition.name, setting.label.partition(" (")[0]] for setting in settings}
    return {"dataset": Names(datasets, absent), "split": Names(splits, study.names_before.get("splits", ()))}


def _settings(study: Study, registry: Registry, task: Task) -> list[Setting]:
    def load(written: Any) -> Any:
        return load_dataset(Entry.parse(written, "test_scene"), registry, study.folder, study.data_folder).data

    datasets: dict[str, Dataset] = {}
    for entry in study.datasets:
        dataset = load_dataset(entry, registry, study.folder, study.data_folder)
        if datasets.setdefault(dataset.label, dataset) is not dataset:
            raise InputError(f"two datasets are called '{dataset.label}'. Remove one, or give it a label.")
    return [
        Setting(dataset, label, condition)
        for dataset in datasets.values()
        for label, condition in task.conditions(study, dataset.data, load)
    ]


class _Placed(NamedTuple):
    """A model's entry as it applies in one table, and its position in the study."""

    position: int
    entry: Entry
    model: Model
    seeds: list[int]


_Draft = tuple[_Placed, Configuration]


def _configure(setting: Setting, table: list[_Placed], study: Study, content: OptionContent) -> Iterator[_Draft]:
    seen = set()
    for placed in table:
        _, entry, model, seeds = placed
        for given in entry.grid():
            configuration = model.configure(given, setting.condition.ceilings(), study.folder)
            hashed = {name: content.of(model.options[name], value) for name, value in configuration.options.items()}
            mark = digest([entry.label, model.name, configuration.shown, hashed, seeds, _from_run(entry)])
            if mark not in seen:
                seen.add(mark)
                yield placed, configuration


def _split_seed(study: Study, search: SearchSettings, searches: bool) -> int | None:
    """A winner must not be tested on pixels that its search saw, so a study that searches draws its split once."""
    if search.per_split and study.split_seed is not None:
        raise InputError("split_seed draws one split, and search's per_split one for each seed. Remove one of them.")
    return 0 if searches and not search.per_split and study.split_seed is None else study.split_seed


def _from_run(entry: Entry) -> str | None:
    return str(entry.options["from_run"]).strip() if "from_run" in entry.options else None


def _rows(
    setting: Setting,
    drafts: list[_Draft],
    split_seed: int | None,
    earlier_runs: Mapping[str | None, EarlierRun],
    content: OptionContent,
) -> Iterator[Row]:
    labels = distinct_labels(
        [(placed.entry.label or placed.model.name, options.shown, placed.entry.grids) for placed, options in drafts]
    )
    for label, ((position, entry, model, seeds), configuration) in zip(labels, drafts, strict=True):
        label += " [reconstruction]" * (model.plugin.reconstruction and "[reconstruction]" not in label)
        earlier = earlier_runs.get(_from_run(entry))
        # A stored model keeps its split, so that it is not validated on images that it was trained on.
        drawn_with = earlier.split_seed if earlier else split_seed
        yield Row(
            setting,
            label,
            model,
            configuration,
            {seed: seed if drawn_with is None else drawn_with for seed in seeds},
            content,
            _from_run(entry),
            grid=position if entry.grid_size > 1 else None,
            notes=earlier.notes_on(setting.dataset, model) if earlier else (),
        )


def _check_metrics(search: SearchSettings, available: list[str], model: Model) -> None:
    for metric in search.metrics:
        if metric.startswith("test/"):
            raise InputError(f"search: {metric} would choose on the test set. Use val/{metric.removeprefix('test/')}.")
        if metric not in available:
            raise InputError(
                f"search: {model.name}'s trials have no metric '{metric}'. They have {', '.join(available)}."
            )
