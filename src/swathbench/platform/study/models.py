"""Turns a study's model entries into checked options and search spaces."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from swathbench.platform.errors import InputError, existing_file, unknown
from swathbench.platform.fingerprint import fingerprint, source_files
from swathbench.platform.jobs import Blueprint
from swathbench.platform.options import REQUIRED, Option, options_of, refuse_unknown, resolve
from swathbench.platform.plugins import ModelPlugin
from swathbench.platform.registry import is_from_file
from swathbench.platform.study.entries import Entry, Seed, as_list
from swathbench.platform.study.spaces import Distribution, distribution_in
from swathbench.platform.tasks import Ceiling, task_named

_SUPPLIED = ("bands", "classes", "patch", "seed")
ENTRY_KEYS = ("name", "label", "search", "per_dataset", "only")
# A run's MLflow parameters hold these beside its options.
_RECORD_KEYS = ("model", "dataset", "split", "split_seed", "trial")


class Model:
    """A model plugin with its options worked out: the platform's, with the plugin's defaults, and then its own."""

    def __init__(self, plugin: ModelPlugin) -> None:
        self.plugin, self.name, self.where = plugin, plugin.name, f"model {plugin.name}"
        task = task_named(plugin.task)
        try:
            declared = options_of(plugin.factory)
        except NameError as error:
            raise InputError(f"{self.where}: an argument's type is not imported: {error}.") from None
        self.own = {name: option for name, option in declared.items() if name not in _SUPPLIED}
        self._supplied = {name: option for name, option in declared.items() if name in _SUPPLIED}
        reserved = {*task.platform_options(replace(plugin, network=True)), *ENTRY_KEYS, *_RECORD_KEYS}
        for name, option in declared.items():
            if name in reserved and (name in self.own or option.default is not REQUIRED):
                raise InputError(
                    f"{self.where}: '{name}' belongs to the platform. Set its default with @model(recipe={{...}}), "
                    "or rename the argument."
                )
        options = {**task.platform_options(plugin), **self.own}
        refuse_unknown(options, plugin.defaults, f"{self.where}, recipe")
        refuse_unknown(options, plugin.space, f"{self.where}, space")
        self.options = {
            name: replace(option, default=plugin.defaults.get(name, option.default)) for name, option in options.items()
        }

    @cached_property
    def _sources(self) -> dict[Path, bytes]:
        return source_files(self.plugin.file, self.plugin.factory.__module__)

    @cached_property
    def code(self) -> str:
        """A hash of the plugin's code."""
        return fingerprint(self._sources.values())

    @cached_property
    def blueprint(self) -> Blueprint:
        """How a worker builds the model."""
        plugin, file = self.plugin, self.plugin.file if is_from_file(self.plugin) else None
        modules = {it.relative_to(file.parent).as_posix(): text for it, text in self._sources.items()} if file else {}
        arguments = tuple(self.own), tuple(self._supplied)
        return Blueprint(self.name, plugin.factory, *arguments, plugin.network, self.code, file, modules)

    def configure(self, given: Mapping[str, Any], ceilings: Mapping[str, Ceiling], folder: Path) -> "Configuration":
        """Resolves one grid point. The plugin's values are fitted under the ceilings; the user's must fit."""
        refuse_unknown([*self.options, *ENTRY_KEYS], given, self.where)
        written = {name: value for name, value in given.items() if name in self.options}
        if Option("search", bool, False).check(given.get("search", False), self.where):
            if not self.plugin.space:
                raise InputError(f"{self.where} declares no search space. Give an option a distribution instead.")
            written = {**self.plugin.space, **written}
        found = {name: distribution_in(value, self.options[name], self.where) for name, value in written.items()}
        space = {name: distribution for name, distribution in found.items() if distribution}
        pinned = {name: option for name, option in self.options.items() if name not in space}
        options = resolve(pinned, {name: written[name] for name in written.keys() - space.keys()}, self.where, folder)

        for name, ceiling in ceilings.items():
            largest = max(space[name].extremes) if name in space else options.get(name, ceiling.most)
            if largest > ceiling.most and name in given:
                raise InputError(f"{self.where}: {name} cannot be {largest}: {ceiling.way_out(largest)}")
            if name in space:
                space[name] = space[name].up_to(ceiling.most)
            elif name in options:
                options[name] = min(largest, ceiling.most)
        for name in self._supplied.keys() & self.options.keys():
            for value in space[name].extremes if name in space else [options[name]]:
                self._supplied[name].check(value, self.where)
        for name, value in options.items():
            if isinstance(value, Path):
                existing_file(value, f"{self.where}: {name}")
        return Configuration(options, space)


@dataclass(frozen=True)
class Configuration:
    """The options that have a value, and those that a search is to choose."""

    options: Mapping[str, Any]
    space: Mapping[str, Distribution]


def entry_for_dataset(
    entry: Entry, model: Model, dataset: str, datasets: list[str], forced: Mapping[str, Any]
) -> Entry:
    """Lays the entry's `per_dataset` options, and then those from the command line, over its own."""
    per_dataset = Option("per_dataset", dict[str, dict[str, Any]], {}).check(
        entry.options.get("per_dataset", {}), model.where
    )
    special: dict[str, Any] = {}
    for name, options in per_dataset.items():
        if name.casefold() not in map(str.casefold, datasets):
            raise unknown("dataset", name, datasets, f"{model.where}, per_dataset")
        refuse_unknown([*model.options, "search"], options, f"{model.where}, per_dataset {name}")
        special |= options if name.casefold() == dataset.casefold() else {}
    applicable = {name: value for name, value in forced.items() if name in model.options}
    return replace(entry, options={**entry.options, **special, **applicable})


@dataclass(frozen=True)
class Only:
    """Where an entry applies: the labels of datasets and splits, and seeds. None is everywhere."""

    dataset: list[str] | None = None
    split: list[str] | None = None
    seed: list[Seed] | None = None

    @classmethod
    def of(cls, entry: Entry, where: str) -> "Only":
        """Reads an entry's `only`."""
        written = Option("only", dict[str, Any], {}).check(entry.options.get("only", {}), where)
        return cls(
            **resolve(options_of(cls), {key: as_list(value) for key, value in written.items()}, f"{where}, only")
        )
