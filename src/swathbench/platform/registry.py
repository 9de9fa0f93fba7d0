"""Finds plugins: in the `swathbench.plugins` entry-point group, built-in ones included, and in a study's files."""

import importlib
import os
import pkgutil
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from swathbench.platform.errors import InputError, existing_file, unknown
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
        for entry_point in entry_points(group=ENTRY_POINT_GROUP):
            self._add_installed(entry_point.module, with_submodules=True)
        for source in dict.fromkeys(it.expanduser().resolve() if isinstance(it, Path) else it for it in sources):
            if isinstance(source, Path):
                self._add_file(source)
            elif not self._add([source]):
                raise InputError(f"{source.__name__} is not a plugin. Decorate it with @swathbench.model('name').")

    def all(self, kind: type[P]) -> list[P]:
        """Lists the plugins of a kind by name."""
        return sorted((plugin for plugin in self._plugins.values() if isinstance(plugin, kind)), key=lambda p: p.name)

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

    def _add_file(self, file: Path) -> None:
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
        if not self._add(vars(module).values()):
            raise InputError(f"plugin file {file} registers nothing. Decorate a class with @swathbench.model('name').")

    def _add(self, values: Iterable[object]) -> list[Plugin]:
        found = [plugin for value in values for plugin in plugins_of(value)]
        for plugin in found:
            first = self._plugins.setdefault((plugin.kind, plugin.name.casefold()), plugin)
            if (first.file, first.factory.__qualname__) != (plugin.file, plugin.factory.__qualname__):
                places = " and ".join(str(it.file or it.factory.__qualname__) for it in (first, plugin))
                raise InputError(f"two {plugin.kind}s are named '{plugin.name}', in {places}. Rename one.")
        return found


def is_from_file(plugin: Plugin) -> bool:
    """Whether a plugin came from a study's file rather than from an installed package."""
    return plugin.factory.__module__.startswith(_FILE_MODULE_PREFIX)


@contextmanager
def importing_from(folder: Path | None) -> Iterator[None]:
    """Lets a plugin file import the modules beside it, and forgets them afterwards.

    Forgetting means that an edit is seen by the next load, that two plugins can each have a `layers.py`, and that the
    code travels to workers by value, so that they need no copy of the files.
    """
    if folder is None:
        yield
        return
    # One that the program imported earlier would hide an edit, and would travel by name.
    beside = {name for name in list(sys.modules) if "." not in name and _lives_in(name, folder)}
    hidden = {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in beside}
    before, writes_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.path.append(str(folder))
    sys.dont_write_bytecode = True  # cached bytecode misses an edit of equal length made within a second
    importlib.invalidate_caches()
    try:
        yield
    finally:
        local = [name for name in set(sys.modules) - before if _lives_in(name, folder)]
        for name in local:
            del sys.modules[name]
        sys.modules.update(hidden)
        sys.dont_write_bytecode = writes_bytecode
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(str(folder))]


def _lives_in(name: str, folder: Path) -> bool:
    top = name.partition(".")[0]
    attributes = getattr(sys.modules.get(top), "__dict__", {})
    places = [attributes.get("__file__"), *attributes.get("__path__", [])]
    ours = top in ("swathbench", "__main__", "__mp_main__")
    return not ours and any(isinstance(place, str) and os.path.dirname(place) == str(folder) for place in places)  # noqa: PTH120
