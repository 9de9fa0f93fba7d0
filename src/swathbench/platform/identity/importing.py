"""Makes a plugin's helper modules importable: from the folder of its file, or from the sources that were hashed."""

import importlib
import os
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import cache_from_source, spec_from_file_location
from pathlib import Path
from types import ModuleType

from swathbench.platform.identity.modules import Role, SourceFile, place_of, role_of

_imported_helpers: dict[str, tuple[ModuleType, SourceFile]] = {}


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
        sys.path[:] = dict.fromkeys(sys.path)  # a plugin that adds a folder does so at every load


@contextmanager
def importing_sources(modules: Mapping[str, SourceFile], afresh: bool = False) -> Iterator[None]:
    """Imports some modules from given sources, whatever their files hold by now and whether this machine has them.

    With `afresh`, that holds even for those that are already imported, which are put back afterwards.
    """
    if not modules:
        yield
        return
    hidden = {name: sys.modules.pop(name) for name in modules if afresh and name in sys.modules}
    if any(_has_other_source(sys.modules.get(name), file) for name, file in modules.items()):
        _forget(modules)
    sys.meta_path.insert(0, finder := _Finder(modules))
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        if afresh:
            _forget(modules)
            sys.modules.update(hidden)


@contextmanager
def noting_other_imports(known: Collection[str], roots: Collection[Path]) -> Iterator[list[str]]:
    """Lists, at the end, the further helpers that were imported from some folders.

    They are forgotten, so that the next job that needs them is seen to import them too.
    """
    before, found = set(sys.modules) if roots else set(), list[str]()
    own_packages = {name.partition(".")[0] for name in known}
    try:
        yield found
    finally:
        for name in sorted(set(sys.modules) - before - set(known)) if roots else ():
            file, package = getattr(sys.modules[name], "__dict__", {}).get("__file__"), name.partition(".")[0]
            if isinstance(file, str) and role_of(name, file, own_packages) is Role.HELPER:
                places = [root / place for root in roots for place in (package, f"{package}.py")]
                if package in own_packages or any(map(Path(file).is_relative_to, places)):
                    found.append(name)
                    del sys.modules[name]


@contextmanager
def reloading_edited_helpers(own_packages: Collection[str]) -> Iterator[None]:
    """Has the helpers that earlier such blocks imported be imported again, if the file of any has changed.

    A program that runs a study twice then sees an edit to a plugin package, as a second command would.
    """
    if any(_read(file.path) != file.text for _, file in _imported_helpers.values()):
        for name, (module, file) in _imported_helpers.items():
            if sys.modules.get(name) is module:
                del sys.modules[name]
            if file.path.suffix == ".py" and _read(file.path) != file.text:
                with suppress(OSError):  # cached bytecode misses an edit of equal length made within a second
                    Path(cache_from_source(str(file.path))).unlink()
        _imported_helpers.clear()
        importlib.invalidate_caches()
    before = set(sys.modules)
    try:
        yield
    finally:
        for name in set(sys.modules) - before:
            place = place_of(getattr(module := sys.modules[name], "__dict__", {}))
            if place and role_of(name, place, own_packages) is Role.HELPER:
                _imported_helpers[name] = module, SourceFile(Path(place), _read(Path(place)))


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


class _Loader(SourceLoader):
    def __init__(self, path: str, text: bytes) -> None:
        self.path, self.text = path, text

    def get_filename(self, fullname: str | None = None) -> str:
        return self.path

    def get_data(self, path: str) -> bytes:
        return self.text if path == self.path else Path(path).read_bytes()


class _Finder(MetaPathFinder):
    def __init__(self, modules: Mapping[str, SourceFile]) -> None:
        self._modules = modules

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if file := self._modules.get(name):
            origin = str(file.path)
            # Data files beside the module are looked for where this machine keeps the package.
            if not file.path.exists() and (own := PathFinder.find_spec(name, path)) and own.origin:
                origin = own.origin
            return spec_from_file_location(name, origin, loader=_Loader(origin, file.text))
        is_folder = any(other.startswith(f"{name}.") for other in self._modules)
        if is_folder and not PathFinder.find_spec(name, path):  # a package without `__init__.py`
            return ModuleSpec(name, None, is_package=True)
        return None


def _has_other_source(module: ModuleType | None, file: SourceFile) -> bool:
    """A reused worker may have a module of the same name from another plugin."""
    loader = getattr(module, "__loader__", None)
    return isinstance(loader, _Loader) and loader.text != file.text


def _forget(modules: Mapping[str, SourceFile]) -> None:
    for name in modules:
        sys.modules.pop(name, None)


def _lives_in(name: str, folder: Path) -> bool:
    top = name.partition(".")[0]
    if top in ("swathbench", "__main__", "__mp_main__"):
        return False
    attributes = getattr(sys.modules.get(top), "__dict__", {})
    places = [attributes.get("__file__"), *attributes.get("__path__", [])]
    return any(isinstance(place, str) and os.path.dirname(place) == str(folder) for place in places)  # noqa: PTH120
