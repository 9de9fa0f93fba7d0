"""Expands a saliency study: each model under each adapter and corruption, sharing the trainings that can be shared."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from swathbench.platform.errors import InputError
from swathbench.platform.layout import assignments
from swathbench.platform.plugins import AdapterPlugin
from swathbench.platform.registry import Registry
from swathbench.platform.study.components import Configuration, Method
from swathbench.platform.study.controls import CONTROL, CONTROL_WITH_VIEWS, protocol_of
from swathbench.platform.study.entries import distinct_labels, refuse_too_many
from swathbench.platform.study.placing import Names, Only, entry_for_dataset, unmatched
from swathbench.platform.study.plan import Adaptation, Row, Setting
from swathbench.platform.study.schema import Study

UNADAPTED = "none"


@dataclass(frozen=True)
class _Choice:
    """One grid point of the adapter entry at a position of the study."""

    label: str
    method: Method
    configuration: Configuration
    seeds: list[int]
    position: int
    is_of_a_grid: bool


def adapted_rows(
    trained: Sequence[Row],
    settings: Sequence[Setting],
    study: Study,
    registry: Registry,
    datasets: Names,
    left_out: list[str],
) -> list[Row]:
    """Takes each model's row on clean images, and returns the rows of every table. It adds to `left_out`."""
    method = cache(lambda name: Method(registry.get(AdapterPlugin, name)))
    models = Names({row.label: _names(row) for row in trained}, study.names_before.get("models", ()))
    rows: list[Row] = []
    used = set()
    for row in trained:
        here = [setting for setting in settings if setting.dataset is row.setting.dataset]
        refuse_too_many(len(rows) + len(here) * sum(entry.grid_size for entry in study.adapters))
        choices = _choices(row, study, method, {"dataset": datasets, "model": models})
        if not row.setting.condition.counts["train"]:
            _refuse_without_training_images(row, choices)
        used |= {choice.position for choice in choices}
        rows += _Expansion(row, here, method).rows(choices)
        refuse_too_many(len(rows) * len(study.seeds))
    for position, entry in enumerate(study.adapters):
        if position not in used and method(entry.name).name != UNADAPTED:
            left_out.append(unmatched(entry, method(entry.name).where, study))
    return sorted(rows, key=lambda row: settings.index(row.setting))


def _names(row: Row) -> set[str]:
    label = row.label.removesuffix(" [reconstruction]")
    return {row.model.name, label, label.partition(" (")[0]}


def _choices(row: Row, study: Study, method: Callable[[str], Method], known: Mapping[str, Names]) -> list[_Choice]:
    dataset, choices, grids = row.setting.dataset, list[_Choice](), []
    for position, entry in enumerate(study.adapters):
        adapter = method(entry.name)
        if adapter.name == UNADAPTED:
            if entry.options:
                raise InputError(f"adapter {UNADAPTED} is always run, and takes no options.")
            continue
        only = Only.of(entry, adapter.where, known)
        entry = entry_for_dataset(entry, adapter, dataset, known["dataset"], {})
        if seeds := only.seeds(row.split_seeds, dataset=dataset.label, model=row.label):
            for given in entry.grid():
                configuration = adapter.configure(given, {}, study.folder)
                label = entry.label or adapter.name
                choices.append(_Choice(label, adapter, configuration, seeds, position, entry.grid_size > 1))
                grids.append(entry.grids)
    shown = [(choice.label, choice.configuration.shown, grid) for choice, grid in zip(choices, grids, strict=True)]
    return [replace(choice, label=label) for choice, label in zip(choices, distinct_labels(shown), strict=True)]


class _Expansion:
    """The rows of one model on one dataset."""

    def __init__(self, model_row: Row, settings: Sequence[Setting], method: Callable[[str], Method]) -> None:
        self._model_row, self._settings, self._method = model_row, settings, method
        none = method(UNADAPTED)
        self._defaults = none.prefixed({name: option.default for name, option in none.options.items()})
        self._plain = self._across(model_row, Adaptation(UNADAPTED, none, UNADAPTED), self._defaults)
        self._own_models: dict[str, list[Row]] = {}

    def rows(self, choices: Sequence[_Choice]) -> list[Row]:
        """The model unadapted, the controls, then each adapter."""
        if not choices:
            return self._plain
        sample = self._model_row.model.sample(self._model_row.configuration.example)
        for choice in choices:
            choice.method.refuse_unsuitable(self._model_row.label, sample)
            _refuse_impossible(self._model_row, choice)
        adapted = [row for choice in choices for row in self._rows_of(choice)]
        controls = [] if self._method(CONTROL).lacks(sample) else list(self._controls(adapted))
        return [*self._plain, *controls, *adapted]

    def _across(self, base: Row, adaptation: Adaptation, options: Mapping[str, Any], space: Any = None) -> list[Row]:
        """The rows of one method. The first, on clean images, stands for them all in a search and in timing."""
        configuration = Configuration(
            {**base.configuration.options, **options}, {**base.configuration.space, **(space or {})}
        )
        first = replace(base, configuration=configuration, adaptation=adaptation)
        shared = replace(adaptation, twin=first, searched_by=adaptation.searched_by or first)
        if not adaptation.transductive:
            shared = replace(shared, source=adaptation.source or first)
        return [first, *(replace(first, setting=setting, adaptation=shared) for setting in self._settings[1:])]

    def _rows_of(self, choice: _Choice) -> Iterator[Row]:
        method, options, space = choice.method, choice.configuration.options, choice.configuration.space
        model_row, plain = self._model_row, self._plain[0]
        base = replace(model_row, split_seeds={seed: model_row.split_seeds[seed] for seed in choice.seeds})
        trained = method.prefixed(options, training=True)
        adaptation = Adaptation(
            choice.label,
            method,
            UNADAPTED,
            source=plain,
            searched_by=None if space else plain,
            scope=tuple(sorted(setting.digest for setting in self._settings)) if space else (),
            grid=choice.position if choice.is_of_a_grid else None,
        )
        if method.plugin.transductive:
            adaptation = replace(adaptation, label=f"{choice.label} [transductive]", training=method, source=None)
        elif method.plugin.training:
            if (mark := repr((method.name, trained))) not in self._own_models:
                label = f"{UNADAPTED} ({choice.label}'s model)"
                own = Adaptation(label, self._method(UNADAPTED), label, training=method, searched_by=plain)
                self._own_models[mark] = self._across(model_row, own, self._defaults | trained)
                yield from self._own_models[mark]
            source = self._own_models[mark][0]
            adaptation = replace(adaptation, training=method, source=source, baseline=source.method_label)
        yield from self._across(base, adaptation, method.prefixed(options) | trained, method.prefixed(space))

    def _controls(self, adapted: Sequence[Row]) -> Iterator[Row]:
        """`bn-stats` at its defaults, and for each adapter one with its model, mode, batch size and views."""
        usual = protocol_of(self._method(CONTROL).configure({}, {}, Path()).options)
        wanted: list[tuple[Row, dict[str, Any], Row | None]] = [(self._plain[0], usual, None)]
        present: set[tuple[Row, str, Row | None]] = set()
        labels = {row.method_label for row in adapted}
        for row in adapted:
            adaptation = row.adaptation
            if not adaptation or adaptation.twin or adaptation.method.name == UNADAPTED:
                continue
            source, protocol = adaptation.source or self._plain[0], protocol_of(row.configuration.shown, Method.prefix)
            is_searched = any(Method.prefix + name in row.configuration.space for name in protocol)
            if adaptation.method.name not in (CONTROL, CONTROL_WITH_VIEWS):
                wanted.append((source, protocol, row if is_searched else None))
            elif not is_searched and row.split_seeds == self._model_row.split_seeds:
                present.add((source, repr(protocol), None))
        for source, protocol, leader in wanted:
            if (source, repr(protocol), leader) not in present:
                present.add((source, repr(protocol), leader))
                yield from self._control(source, protocol, leader, usual, labels)

    def _control(
        self, source: Row, protocol: dict[str, Any], leader: Row | None, usual: dict[str, Any], labels: set[str]
    ) -> list[Row]:
        """One whose adapter searches any of the three follows the winner of that `leader`."""
        assert source.adaptation
        method = self._method(CONTROL_WITH_VIEWS if "views" in protocol else CONTROL)
        try:
            configuration = method.configure(protocol, {}, Path())
        except InputError:  # views that the control cannot make; the table says that it has none
            return []
        differences = assignments({name: value for name, value in protocol.items() if value != usual.get(name)})
        details = [f"as {leader.method_label}" if leader else differences]
        if source.adaptation.training:
            details.append(source.method_label.removeprefix(f"{UNADAPTED} (").removesuffix(")"))
        label = f"{CONTROL} ({', '.join(filter(None, details))})" if any(details) else CONTROL
        while label in labels:
            label += " (added)"
        labels.add(label)
        adaptation = Adaptation(
            label,
            method,
            source.method_label,
            training=source.adaptation.training,
            source=source,
            searched_by=leader or self._plain[0],
            automatic=True,
        )
        trained = {name: value for name, value in source.configuration.options.items() if name.startswith("training.")}
        options, space = method.prefixed(configuration.options) | trained, method.prefixed(configuration.space)
        return self._across(self._model_row, adaptation, options, space)


def _refuse_without_training_images(row: Row, choices: Sequence[_Choice]) -> None:
    problem = f"dataset {row.setting.dataset.label} has test images only"
    if not row.from_run:
        raise InputError(
            f"{problem}, so {row.label} cannot be trained on it. Test a trained model with from_run, or name the "
            "training folders with train_images and train_masks."
        )
    for choice in choices:
        if choice.configuration.space or choice.is_of_a_grid:
            raise InputError(
                f"{problem}, so none are left to choose the options of {choice.method.name} on. "
                "Use the search or grid on another dataset, and give its result here."
            )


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
