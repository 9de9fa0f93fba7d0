"""Expands a saliency study: each model under each adapter and corruption, sharing the trainings that can be shared."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from swathbench.platform.errors import InputError
from swathbench.platform.plugins import AdapterPlugin
from swathbench.platform.registry import Registry
from swathbench.platform.study.components import Configuration, Method
from swathbench.platform.study.entries import Entry, distinct_labels, refuse_too_many
from swathbench.platform.study.placing import Only, entry_for_dataset
from swathbench.platform.study.plan import Adaptation, Row, Setting
from swathbench.platform.study.schema import Study

UNADAPTED, CONTROL = "none", "bn-stats"


@dataclass(frozen=True)
class _Choice:
    """One grid point of an adapter entry. The study did not ask for one without `only`."""

    label: str
    method: Method
    configuration: Configuration
    only: Only | None


def adapted_rows(trained: Sequence[Row], settings: Sequence[Setting], study: Study, registry: Registry) -> list[Row]:
    """Takes each model's row on clean images, and returns the rows of every table."""
    method = cache(lambda name: Method(registry.get(AdapterPlugin, name)))
    known = {
        "dataset": {setting.dataset.label for setting in settings},
        "model": {name for row in trained for name in _names(row)},
    }
    rows: list[Row] = []
    for row in trained:
        here = [setting for setting in settings if setting.dataset is row.setting.dataset]
        refuse_too_many(len(rows) + len(here) * sum(entry.grid_size for entry in study.adapters))
        rows += _rows_of(row, here, method(UNADAPTED), _choices(row, study, method, known))
        refuse_too_many(len(rows) * len(study.seeds))
    return sorted(rows, key=lambda row: settings.index(row.setting))


def _names(row: Row) -> set[str]:
    label = row.label.removesuffix(" [reconstruction]")
    return {row.model.name, row.label, label, label.partition(" (")[0]}


def _choices(row: Row, study: Study, method: Any, known: dict[str, set[str]]) -> list[_Choice]:
    entries = [(entry, Only.of(entry, method(entry.name).where, known)) for entry in study.adapters]
    drafts: list[tuple[Entry, Configuration, Only | None]] = []
    for entry, only in entries:
        if method(entry.name).name == UNADAPTED:
            if entry.options:
                raise InputError(f"adapter {UNADAPTED} is always run, and takes no options.")
        elif only.seeds(row.split_seeds, dataset=[row.setting.dataset.label], model=_names(row)):
            entry = entry_for_dataset(entry, method(entry.name), row.setting.dataset.label, [*known["dataset"]], {})
            drafts += [(entry, method(entry.name).configure(given, {}, study.folder), only) for given in entry.grid()]
    if not drafts:
        return []
    sample = row.model.sample(row.configuration.example)
    for entry, *_ in drafts:
        method(entry.name).refuse_unsuitable(row.label, sample)
    control = method(CONTROL)
    if all(method(entry.name).name != CONTROL for entry, *_ in drafts) and not control.lacks(sample):
        drafts.insert(0, (Entry(CONTROL), control.configure({}, {}, study.folder), None))
    labels = distinct_labels([(it.label or method(it.name).name, config.shown, it.grids) for it, config, _ in drafts])
    return [
        _Choice(label, method(entry.name), configuration, only)
        for label, (entry, configuration, only) in zip(labels, drafts, strict=True)
    ]


def _rows_of(model_row: Row, settings: Sequence[Setting], none: Method, choices: Sequence[_Choice]) -> Iterator[Row]:
    scope = tuple(sorted(setting.digest for setting in settings))

    def across(base: Row, adaptation: Adaptation, options: dict[str, Any], space: Any = None) -> list[Row]:
        """The rows of one method. The first, on clean images, stands for them all in a search and in timing."""
        configuration = Configuration(
            {**base.configuration.options, **options}, {**base.configuration.space, **(space or {})}
        )
        first = replace(base, configuration=configuration, adaptation=adaptation)
        shared = replace(adaptation, twin=first, searched_by=adaptation.searched_by or first)
        if not adaptation.transductive:
            shared = replace(shared, source=adaptation.source or first)
        return [first, *(replace(first, setting=setting, adaptation=shared) for setting in settings[1:])]

    defaults = none.prefixed({name: option.default for name, option in none.options.items()})
    plain = across(model_row, Adaptation(UNADAPTED, none, UNADAPTED), defaults)
    yield from plain
    own_models: dict[str, list[Row]] = {}
    for choice in choices:
        method, (options, space) = choice.method, (choice.configuration.options, choice.configuration.space)
        _refuse_impossible(model_row, choice)
        seeds = choice.only.seeds(model_row.split_seeds) if choice.only else model_row.split_seeds
        base = replace(model_row, split_seeds={seed: model_row.split_seeds[seed] for seed in seeds})
        trained = method.prefixed(options, training=True)
        adaptation = Adaptation(
            choice.label, method, UNADAPTED, source=plain[0], searched_by=None if space else plain[0]
        )
        if method.plugin.transductive:
            adaptation = replace(adaptation, label=f"{choice.label} [transductive]", training=method, source=None)
        elif method.plugin.training:
            if (mark := repr((method.name, trained))) not in own_models:
                label = f"{UNADAPTED} ({choice.label}'s model)"
                own = Adaptation(label, none, label, training=method, searched_by=plain[0])
                own_models[mark] = across(model_row, own, defaults | trained)
                yield from own_models[mark]
            source = own_models[mark][0]
            adaptation = replace(adaptation, training=method, source=source, baseline=source.method_label)
        adaptation = replace(adaptation, scope=scope if space else ())
        yield from across(base, adaptation, method.prefixed(options) | trained, method.prefixed(space))


def _refuse_impossible(row: Row, choice: _Choice) -> None:
    method, space = choice.method, choice.configuration.space
    if space and row.configuration.space:
        raise InputError(
            f"{row.label} and {choice.label} are both searched. Search the model first, and pin it with: "
            "swathbench winners NAME"
        )
    if fixed := [name for name in space if name in method.trained or method.plugin.transductive]:
        raise InputError(f"{method.where}: each value of {fixed[0]} needs its own training. Compare them with a grid.")
    if row.from_run and method.plugin.training:
        raise InputError(f"{method.where} needs its own training, so it cannot adapt the model of run {row.from_run}.")
