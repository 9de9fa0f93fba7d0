"""Models and adapters with their options worked out, and a study's entries turned into checked configurations."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field

from swathbench.platform.errors import InputError, existing_file
from swathbench.platform.identity import format_1
from swathbench.platform.identity.code import Code, code_of, import_root
from swathbench.platform.identity.importing import importing_from
from swathbench.platform.jobs import Blueprint
from swathbench.platform.options import REQUIRED, Option, Options, options_of, plain, refuse_unknown, resolve
from swathbench.platform.plugins import AdapterPlugin, ModelPlugin
from swathbench.platform.registry import is_from_file
from swathbench.platform.study.spaces import Distribution, distribution_in
from swathbench.platform.tasks import Ceiling, task_named

T = TypeVar("T")

ENTRY_KEYS = ("name", "label", "search", "per_dataset", "only", "from_run")
# A run's MLflow parameters hold these beside its options.
_RECORD_KEYS = ("model", "dataset", "split", "split_seed", "trial", "adapter", "corruption")


@dataclass(frozen=True)
class Configuration:
    """The options that have a value, and those that a search is to choose."""

    options: Mapping[str, Any]
    space: Mapping[str, Distribution]

    @property
    def shown(self) -> dict[str, Any]:
        """Both, as a study file has them."""
        return plain({**self.options, **{name: space.written for name, space in self.space.items()}})

    @property
    def example(self) -> dict[str, Any]:
        """A value for every option."""
        return {**self.options, **{name: space.extremes[0] for name, space in self.space.items()}}


class Component:
    """A plugin's options: the platform's, with the plugin's defaults, and then its own."""

    plugin: ModelPlugin | AdapterPlugin
    prefix = ""

    def __init__(
        self, plugin: ModelPlugin | AdapterPlugin, shared: Options, supplied: Collection[str], reserved: Collection[str]
    ) -> None:
        self.plugin, self.name, self.where = plugin, plugin.name, f"{plugin.kind} {plugin.name}"
        self._fills_in = supplied
        declared = self._declared()
        self.own = {name: option for name, option in declared.items() if name not in supplied}
        self._supplied = {name: option for name, option in declared.items() if name in supplied}
        for name, option in declared.items():
            if name in (*reserved, *ENTRY_KEYS) and (name in self.own or option.default is not REQUIRED):
                raise InputError(
                    f"{self.where}: '{name}' belongs to the platform. Set its default with "
                    f"@{plugin.kind}(recipe={{...}}), or rename the argument."
                )
        options = {**shared, **self.own}
        refuse_unknown(options, plugin.defaults, f"{self.where}, recipe")
        refuse_unknown(options, plugin.space, f"{self.where}, space")
        self.options = {
            name: replace(option, default=plugin.defaults.get(name, option.default)) for name, option in options.items()
        }

    def _factories(self) -> list[Callable[..., Any]]:
        return [self.plugin.factory]

    def _declared(self) -> dict[str, Option]:
        try:
            return {name: option for factory in self._factories() for name, option in options_of(factory).items()}
        except NameError as error:
            raise InputError(f"{self.where}: an argument's type is not imported: {error}.") from None

    @property
    def _file(self) -> Path | None:
        return self.plugin.file if is_from_file(self.plugin) else None

    @cached_property
    def code(self) -> Code:
        """The plugin's code."""
        with importing_from(self._file and self._file.parent):
            return code_of(self.plugin, self._factories())

    @cached_property
    def former_code(self) -> str | None:
        """The hash under which format 1 stored this code."""
        return format_1.former_code(self.plugin, self._factories())

    @cached_property
    def blueprint(self) -> Blueprint:
        """How a worker builds it."""
        return self._blueprint(self.plugin.factory, self.prefix)

    def _blueprint(self, factory: Callable[..., Any], prefix: str) -> Blueprint:
        own = tuple(options_of(factory, skip=self._fills_in))
        supplied = tuple(name for name in options_of(factory) if name in self._fills_in)
        network = getattr(self.plugin, "network", True)
        code = replace(self.code, definitions=()) if network else self.code
        return Blueprint(self.name, factory, own, supplied, network, code, self._file, import_root(self.plugin), prefix)

    def configure(self, given: Mapping[str, Any], ceilings: Mapping[str, Ceiling], folder: Path) -> Configuration:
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


class Model(Component):
    """A model plugin."""

    plugin: ModelPlugin

    def __init__(self, plugin: ModelPlugin) -> None:
        task = task_named(plugin.task)
        reserved = (*task.platform_options(replace(plugin, network=True)), *_RECORD_KEYS)
        super().__init__(plugin, task.platform_options(plugin), task.SUPPLIED, reserved)

    def sample(self, options: Mapping[str, Any]) -> Any:
        """Builds an untrained saliency model, for an adapter to look at."""
        try:
            with importing_from(self._file and self._file.parent):
                return self.blueprint.build(options, size=options["size"], seed=0)
        except Exception as error:
            raise InputError(f"{self.where} cannot be built: {type(error).__name__}: {error}") from None


@dataclass(frozen=True)
class _Protocol:
    mode: Annotated[
        Literal["episodic", "online", "whole-set"],
        Field(description="afresh for each image, carrying on through a shuffled stream, or all images first"),
    ] = "online"
    batch_size: Annotated[int, Field(ge=1, le=10_000, description="images at a time; an episode has one")] = 8


class Method(Component):
    """An adapter plugin. `trained` are the options of its part in training, if it has one."""

    plugin: AdapterPlugin
    prefix = "adapter."

    def __init__(self, plugin: AdapterPlugin) -> None:
        super().__init__(plugin, options_of(_Protocol), ("model", "seed"), options_of(_Protocol))
        self.training = self._blueprint(plugin.training, "training.") if plugin.training else None
        self.trained = {name: self.options[name] for name in self.training.own} if self.training else {}

    def _factories(self) -> list[Callable[..., Any]]:
        return [self.plugin.factory, *filter(None, [self.plugin.training])]

    def prefixed(self, values: Mapping[str, T], training: bool = False) -> dict[str, T]:
        """Names the values that act at test time, or else those that act in training, as a run's options."""
        prefix = "training." if training else self.prefix
        return {prefix + name: value for name, value in values.items() if (name in self.trained) == training}

    def lacks(self, model: Any) -> str | None:
        """See `Adapter`."""
        return self.plugin.factory.lacks(model)  # type: ignore[attr-defined]

    def refuse_unsuitable(self, label: str, model: Any) -> None:
        """Refuses a model that lacks what the method needs."""
        if needed := self.lacks(model):
            raise InputError(
                f"{self.where} cannot adapt {label}: it needs {needed}. "
                "In a study, name the adapter's models with only: {model: [...]}."
            )
