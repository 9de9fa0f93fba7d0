"""Checks a study against its plugins and data, and expands it. All bad input is refused here, before any trial."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from swathbench.platform.errors import InputError
from swathbench.platform.hashing import digest
from swathbench.platform.home import Home
from swathbench.platform.identity.options import OptionContent
from swathbench.platform.io.inputs import collecting_inputs
from swathbench.platform.options import refuse_unknown
from swathbench.platform.plugins import DatasetPlugin, ModelPlugin
from swathbench.platform.registry import Registry
from swathbench.platform.saliency.corruptions import CLEAN
from swathbench.platform.study.adapting import adapted_rows
from swathbench.platform.study.components import Configuration, Model
from swathbench.platform.study.datasets import Dataset, load_dataset
from swathbench.platform.study.entries import Entry, distinct_labels, refuse_too_many
from swathbench.platform.study.placing import Only, entry_for_dataset
from swathbench.platform.study.plan import Plan, Row, SearchSpec, Setting
from swathbench.platform.study.schema import KEYS, Study
from swathbench.platform.study.searching import SearchSettings
from swathbench.platform.tasks import Task, task_named


def plan_study(study: Study, home: Home | None = None) -> Plan:
    """Lists a study's rows and searches. An entry's `from_run` is looked for in `home`."""
    home = home or Home.choose()
    with collecting_inputs() as inputs:
        rows, searches, search = _expand(study, home)
        for row in rows:  # reads the files that options name, before any run can
            digest([row.hashed_options, row.hashed_space])
    components = {component for row in rows for component in row.components if component}
    inputs |= {file.path for component in components for file in component.code.modules.values()}
    inputs |= {file.resolve() for file in (study.file, *study.plugins) if isinstance(file, Path)}
    return Plan(study, rows, searches, search, frozenset(inputs), home)


def _expand(study: Study, home: Home) -> tuple[list[Row], list[SearchSpec], SearchSettings]:
    registry, content = Registry(study.plugins), OptionContent(study.folder)
    plugins = [registry.get(ModelPlugin, entry.name) for entry in study.models]
    models = {plugin.name: Model(plugin) for plugin in plugins}
    if other := next((plugin for plugin in plugins if plugin.task != plugins[0].task), None):
        raise InputError(
            f"{plugins[0].name} is for {plugins[0].task} and {other.name} for {other.task}. Make two studies."
        )
    entries, trained_with = [], {}
    for written, plugin in zip(study.models, plugins, strict=True):
        entry, trained_with[_from_run(written)] = _as_stored(written, models[plugin.name], home)
        entries.append((entry, models[plugin.name]))
    refuse_unknown([*KEYS, *(name for model in models.values() for name in model.options)], study.forced, "--set")
    task = task_named(plugins[0].task)
    search = SearchSettings.parse(study.search, task.SCORE)

    settings = _settings(study, registry, task)
    known_datasets = [setting.dataset.label for setting in settings] + [
        plugin.name for plugin in registry.all(DatasetPlugin)
    ]
    adapts = task.CONDITION == "corruption"
    known = {"dataset": set(known_datasets), "split": {setting.label for setting in settings}}

    def placed(setting: Setting) -> Iterator[tuple[Entry, Model, list[int]]]:
        dataset = setting.dataset.label
        for entry, model in entries:
            if seeds := Only.of(entry, model.where, known).seeds(study.seeds, dataset=[dataset], split=[setting.label]):
                forced = {} if _from_run(entry) else study.forced
                yield entry_for_dataset(entry, model, dataset, known_datasets, forced), model, seeds

    tables: dict[Setting, list[tuple[Entry, Model, list[int]]]] = {}
    final_runs = 0
    for setting in settings:
        if not adapts or setting.label == CLEAN:
            tables[setting] = []
            for entry, model, seeds in placed(setting):
                final_runs += entry.grid_size * len(seeds)
                refuse_too_many(final_runs)
                tables[setting].append((entry, model, seeds))
    drafts = {setting: list(_configure(setting, table, study, content)) for setting, table in tables.items()}

    def rows_with(split_seed: int | None) -> list[Row]:
        rows: list[Row] = []
        for setting, table in drafts.items():
            rows += _rows(setting, table, split_seed, trained_with, content)
        return adapted_rows(rows, settings, study, registry) if adapts else rows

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
    return rows, searches, search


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


_Draft = tuple[Entry, Model, Configuration, list[int]]


def _configure(
    setting: Setting, table: list[tuple[Entry, Model, list[int]]], study: Study, content: OptionContent
) -> Iterator[_Draft]:
    seen = set()
    for entry, model, seeds in table:
        for given in entry.grid():
            configuration = model.configure(given, setting.condition.ceilings(), study.folder)
            hashed = {name: content.of(model.options[name], value) for name, value in configuration.options.items()}
            mark = digest([entry.label, model.name, configuration.shown, hashed, seeds, _from_run(entry)])
            if mark not in seen:
                seen.add(mark)
                yield entry, model, configuration, seeds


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
    trained_with: Mapping[str | None, int | None],
    content: OptionContent,
) -> Iterator[Row]:
    labels = distinct_labels(
        [(entry.label or model.name, configuration.shown, entry.grids) for entry, model, configuration, _ in drafts]
    )
    for label, (entry, model, configuration, seeds) in zip(labels, drafts, strict=True):
        label += " [reconstruction]" * (model.plugin.reconstruction and "[reconstruction]" not in label)
        # A stored model keeps its split, so that it is not validated on images that it was trained on.
        drawn_with = trained_with[run_id] if (run_id := _from_run(entry)) else split_seed
        split_seeds = {seed: seed if drawn_with is None else drawn_with for seed in seeds}
        yield Row(setting, label, model, configuration, split_seeds, content, run_id)


def _as_stored(entry: Entry, model: Model, home: Home) -> tuple[Entry, int | None]:
    """Gives an entry with `from_run` that run's options, and returns the seed of the split that it was trained on."""
    if "from_run" not in entry.options:
        return entry, None
    from swathbench.platform.results.store import Store
    from swathbench.platform.stored_model import Description, is_same_code

    run_id, store = str(entry.options["from_run"]), Store(home)
    files, where = store.model(run_id, weights=False), f"{model.where}, from_run"
    stored = Description.read(files)
    if stored.task != "saliency" or stored.training:
        raise InputError(f"{where}: only a saliency model that no adapter helped to train can be adapted.")
    if stored.model.name != model.name or not is_same_code(files, stored.model, model, store.run(run_id).codes):
        raise InputError(f"{where}: run {run_id} trained {stored.model.name}, or other code than {model.name} has now.")
    if changed := entry.options.keys() & {*model.options, "search", "per_dataset"} - {"precision"}:
        raise InputError(f"{where}: {min(changed)} was settled by that run. Leave it out.")
    options = {**stored.values(model.options, project=store.home.project), "precision": "auto", **entry.options}
    return replace(entry, options=options), int(store.run(run_id).params["split_seed"])


def _check_metrics(search: SearchSettings, available: list[str], model: Model) -> None:
    for metric in search.metrics:
        if metric.startswith("test/"):
            raise InputError(f"search: {metric} would choose on the test set. Use val/{metric.removeprefix('test/')}.")
        if metric not in available:
            raise InputError(
                f"search: {model.name}'s trials have no metric '{metric}'. They have {', '.join(available)}."
            )
