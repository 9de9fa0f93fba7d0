"""Finds plugins: in the `swathbench.plugins` entry-point group, built-in ones included, and in a study's files."""

import importlib
import pkgutil
import sys
import traceback
from collections.abc import Callable, Iterable
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from swathbench.platform.errors import InputError, existing_file, unknown
from swathbench.platform.identity.importing import importing_from, reloading_edited_helpers
from swathbench.platform.listing import ENTRY_POINT_GROUP
from swathbench.platform.plugins import Plugin, plugins_of

_FILE_MODULE_PREFIX = "swathbench_plugin_"

P = TypeVar("P", bound=Plugin)


class Registry:
    """The plugins that one study or command can see: the installed ones, and those of some files or classes."""

    def __init__(self, sources: Iterable[Path | Callable[..., Any]] = ()) -> None:
        self._plugins: dict[tuple[str, str], Plugin] = {}
        self.broken: dict[str, str] = {}
        """Why each installed module that could not be imported failed."""
        installed = [entry_point.module for entry_point in entry_points(group=ENTRY_POINT_GROUP)]
        sources = dict.fromkeys(it.expanduser().resolve() if isinstance(it, Path) else it for it in sources)
        self.registered_by: dict[Path, list[Plugin]] = {}
        """What each plugin file defines, decorates or imports."""
        self._given = [source for source in sources if not isinstance(source, Path)]
        with reloading_edited_helpers({module.partition(".")[0] for module in installed}):
            self._preloaded = frozenset(sys.modules)
            for definition in self._given:  # first, so that it is this very object that runs
                if not self._add([definition]):
                    raise InputError(
                        f"{definition.__name__} is not a plugin. Decorate it with @swathbench.model('name')."
                    )
            for module in installed:
                self._add_installed(module, with_submodules=True)
            for source in sources:
                if isinstance(source, Path):
                    self.add_file(source)

    def all(self, kind: type[P]) -> list[P]:
        """Lists the plugins of a kind by name."""
        return sorted((plugin for plugin in self._plugins.values() if isinstance(plugin, kind)), key=lambda p: p.name)

    def has(self, kind: type[Plugin], name: str) -> bool:
        """Whether `get` would find a plugin."""
        return (kind.kind, name.casefold()) in self._plugins

    def get(self, kind: type[P], name: str) -> P:
        """Finds a plugin by its name, in any letter case."""
        plugin = self._plugins.get((kind.kind, name.casefold()))
        if isinstance(plugin, kind):
            return plugin
        error = unknown(kind.kind, name, [known.name for known in self.all(kind)])
        failures = "".join(f"\n{module} could not be loaded: {reason}" for module, reason in self.broken.items())
        raise InputError(f"{error}{failures}")

    def _add_installed(self, name: str, with_submodules: bool = False) -> None:
        try:
            module = importlib.import_module(name)
        except (Exception, SystemExit) as error:
            self.broken[name] = f"{type(error).__name__}: {error}"
            return
        self._add(vars(module).values())
        if with_submodules:
            for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
                if not child.ispkg and not child.name.startswith("_"):
                    self._add_installed(f"{name}.{child.name}")

    def add_file(self, file: Path) -> None:
        """Runs a plugin file."""
        existing_file(file, "plugin file")
        module = ModuleType(f"{_FILE_MODULE_PREFIX}{file.stem.replace('.', '_')}")
        module.__file__ = str(file)
        try:
            with importing_from(file.parent):
                sys.modules[module.__name__] = module
                exec(compile(file.read_bytes(), file, "exec"), vars(module))
        except Exception as error:
            lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
            place = f"{file}, line {lines[-1]}" if lines else file
            raise InputError(f"plugin file {place}: {type(error).__name__}: {error}") from None
        self.registered_by[file] = self._add(vars(module).values())
        if not self.registered_by[file]:
            raise InputError(f"plugin file {file} registers nothing. Decorate a class with @swathbench.model('name').")

    def _add(self, values: Iterable[object]) -> list[Plugin]:
        found = [plugin for value in values for plugin in plugins_of(value)]
        for plugin in found:
            key = plugin.kind, plugin.name.casefold()
            first = self._plugins.setdefault(key, replace(plugin, preloaded=self._preloaded))
            if not self._is_same(first, plugin):
                places = " and ".join(str(it.file or it.factory.__qualname__) for it in (first, plugin))
                raise InputError(f"two {plugin.kind}s are named '{plugin.name}', in {places}. Rename one.")
        return found

    def _is_same(self, first: Plugin, second: Plugin) -> bool:
        """One file may be loaded twice. Two objects that one function made, or that were both given, are two."""
        if first.factory is second.factory:
            return True
        name = first.factory.__qualname__
        if first.file is None or "<" in name or second.factory in self._given:
            return False
        return (first.file, name) == (second.file, second.factory.__qualname__)


def is_from_file(plugin: Plugin) -> bool:
    """Whether a plugin came from a study's file rather than from an installed package."""
    return plugin.factory.__module__.startswith(_FILE_MODULE_PREFIX)
