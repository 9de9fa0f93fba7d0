"""Checks a study against its plugins and data, and expands it. All bad input is refused here, before any trial."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from swathbench.platform.errors import InputError, unknown
from swathbench.platform.hashing import digest
from swathbench.platform.options import plain, refuse_unknown
from swathbench.platform.plugins import DatasetPlugin, ModelPlugin
from swathbench.platform.registry import Registry
from swathbench.platform.study.datasets import load_dataset
from swathbench.platform.study.entries import Entry, distinct_labels, refuse_too_many
from swathbench.platform.study.models import Configuration, Model, Only, entry_for_dataset
from swathbench.platform.study.plan import Plan, Row, SearchSpec, Setting
from swathbench.platform.study.schema import KEYS, Study
from swathbench.platform.study.searching import SearchSettings
from swathbench.platform.tasks import Task, task_named


def plan_study(study: Study) -> Plan:
    """Lists a study's rows and searches."""
    registry = Registry(study.plugins)
    plugins = [registry.get(ModelPlugin, entry.name) for entry in study.models]
    models = {plugin.name: Model(plugin) for plugin in plugins}
    entries = [(entry, models[plugin.name]) for entry, plugin in zip(study.models, plugins, strict=True)]
    refuse_unknown([*KEYS, *(name for model in models.values() for name in model.options)], study.forced, "--set")
    task = task_named(plugins[0].task)
    search = SearchSettings.parse(study.search, task.SCORE)

    settings = _settings(study, registry, task)
    known_datasets = [setting.dataset.label for setting in settings] + [
        plugin.name for plugin in registry.all(DatasetPlugin)
    ]
    tables = {
        setting: [
            (entry_for_dataset(entry, model, setting.dataset.label, known_datasets, study.forced), model, seeds)
            for entry, model in entries
            if (seeds := _seeds_in(setting, Only.of(entry, model.where), study.seeds, settings))
        ]
        for setting in settings
    }
    final_runs = sum(entry.grid_size * len(seeds) for table in tables.values() for entry, _, seeds in table)
    refuse_too_many(final_runs)
    drafts = {setting: list(_configure(setting, table, study)) for setting, table in tables.items()}

    split_seed = _split_seed(study, search, any(draft[2].space for table in drafts.values() for draft in table))
    rows = [row for setting, table in drafts.items() for row in _rows(setting, table, split_seed)]
    if not rows:
        raise InputError("the study has no run: every model's `only` leaves it out.")
    searches = [
        SearchSpec(row, drawn_with, search)
        for row in rows
        if row.configuration.space
        for drawn_with in dict.fromkeys(row.split_seeds.values())
    ]
    refuse_too_many(final_runs + len(searches) * search.trials)
    for model in {spec.row.model for spec in searches}:
        _check_metrics(search, task.trial_metrics(model.plugin), model)
    return Plan(study, rows, searches, search)


def _settings(study: Study, registry: Registry, task: Task) -> list[Setting]:
    def load(written: Any) -> Any:
        return load_dataset(Entry.parse(written, "test_scene"), registry, study.folder, study.data_folder).data

    datasets = [load_dataset(entry, registry, study.folder, study.data_folder) for entry in study.datasets]
    for label, uses in Counter(dataset.label for dataset in datasets).items():
        if uses > 1:
            raise InputError(f"two datasets are called '{label}'. Remove one, or give it a label.")
    return [
        Setting(dataset, label, condition)
        for dataset in datasets
        for label, condition in task.conditions(study, dataset.data, load)
    ]


def _seeds_in(setting: Setting, only: Only, seeds: list[int], settings: list[Setting]) -> list[int]:
    for what, wanted, here, known in (
        ("dataset", only.dataset, setting.dataset.label, {other.dataset.label for other in settings}),
        ("split", only.split, setting.label, {other.label for other in settings}),
    ):
        if misnamed := set(wanted or ()) - known:
            raise unknown(what, min(misnamed), known, "only")
        if wanted and here not in wanted:
            return []
    return [seed for seed in seeds if only.seed is None or seed in only.seed]


_Draft = tuple[Entry, Model, Configuration, list[int]]


def _configure(setting: Setting, table: list[tuple[Entry, Model, list[int]]], study: Study) -> Iterator[_Draft]:
    seen = set()
    for entry, model, seeds in table:
        for given in entry.grid():
            configuration = model.configure(given, setting.condition.ceilings(), study.folder)
            if (mark := digest([entry.label, model.name, _shown(configuration), seeds])) not in seen:
                seen.add(mark)
                yield entry, model, configuration, seeds


def _split_seed(study: Study, search: SearchSettings, searches: bool) -> int | None:
    """A winner must not be tested on pixels that its search saw, so a study that searches draws its split once."""
    if search.per_split and study.split_seed is not None:
        raise InputError("split_seed draws one split, and search's per_split one for each seed. Remove one of them.")
    return 0 if searches and not search.per_split and study.split_seed is None else study.split_seed


def _rows(setting: Setting, drafts: list[_Draft], split_seed: int | None) -> Iterator[Row]:
    labels = distinct_labels(
        [(entry.label or model.name, _shown(configuration), entry.grids) for entry, model, configuration, _ in drafts]
    )
    for label, (_, model, configuration, seeds) in zip(labels, drafts, strict=True):
        label += " [reconstruction]" * (model.plugin.reconstruction and "[reconstruction]" not in label)
        yield Row(
            setting, label, model, configuration, {seed: seed if split_seed is None else split_seed for seed in seeds}
        )


def _shown(configuration: Configuration) -> Mapping[str, Any]:
    return plain({**configuration.options, **{name: space.written for name, space in configuration.space.items()}})


def _check_metrics(search: SearchSettings, available: list[str], model: Model) -> None:
    for metric in search.metrics:
        if metric.startswith("test/"):
            raise InputError(f"search: {metric} would choose on the test set. Use val/{metric.removeprefix('test/')}.")
        if metric not in available:
            raise InputError(
                f"search: {model.name}'s trials have no metric '{metric}'. They have {', '.join(available)}."
            )
