"""Tells a plugin's helper modules from libraries, and reads the helpers that a module imports."""

import ast
import hashlib
import importlib.util
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from enum import Enum
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder
from pathlib import Path
from typing import NamedTuple

_INSTALLED = {"site-packages", "dist-packages"}
_STANDARD_LIBRARY = Path(os.__file__).parent
# swathbench, and what it installs that a model may compute with. The protocol and the version tags cover these.
_PLATFORM = {
    "swathbench", "torch", "triton", "numpy", "scipy", "sklearn", "numba", "llvmlite", "pandas", "PIL", "joblib",
    "safetensors", "pydantic", "pydantic_core", "annotated_types", "typing_extensions", "huggingface_hub", "tqdm",
    "matplotlib", "rich", "psutil", "rasterio", "h5py", "threadpoolctl", "mlflow", "ray", "optuna",
}  # fmt: skip
IMPORT_FUNCTIONS = ("import_module", "__import__")
FILE_LOADERS = ("spec_from_file_location", "SourceFileLoader", "run_path", "run_module")


class Role(Enum):
    """How a module counts in a run's identity."""

    PLATFORM = "by its name alone"
    LIBRARY = "by the files of its whole package"
    HELPER = "by the functions, classes and values that are used"


class SourceFile(NamedTuple):
    """A helper module as it was read."""

    path: Path
    text: bytes


def role_of(name: str, place: str | None, own_packages: Collection[str]) -> Role:
    """Judges a module by its name and its file or folder. One of a plugin's own package is a helper anywhere."""
    package = name.partition(".")[0]
    if package in _PLATFORM:
        return Role.PLATFORM
    if place is None:
        return Role.PLATFORM if package in sys.stdlib_module_names else Role.HELPER
    if place.endswith(tuple(EXTENSION_SUFFIXES)) and package not in sys.stdlib_module_names:
        return Role.LIBRARY
    if package in (*own_packages, "__main__"):
        return Role.HELPER
    if _INSTALLED.intersection(Path(place).parts):
        return Role.LIBRARY
    return Role.PLATFORM if Path(place).is_relative_to(_STANDARD_LIBRARY) else Role.HELPER


def place_of(namespace: dict[str, object]) -> str | None:
    """The file of a module, given its globals, or the first folder of a package that has no file."""
    places = [namespace.get("__file__"), *namespace.get("__path__", [])]  # type: ignore[misc]
    return next((place for place in places if isinstance(place, str)), None)


class Imports:
    """The helpers and libraries that some modules import, directly or through each other. Nothing is run."""

    def __init__(self, own_packages: Collection[str]) -> None:
        self._own_packages = own_packages
        self.helpers: dict[str, SourceFile] = {}
        self.libraries: dict[str, Path] = {}
        self.computed: list[str] = []
        """The places where code is loaded by a name that is known only as it runs."""
        self._seen: set[str] = set()

    def add_name(self, name: str) -> None:
        """Adds a module and the packages above it. A last part that is no module, or a missing one, is passed over."""
        parent, parts = None, name.split(".")
        for depth in range(1, len(parts) + 1):
            spec = _find(prefix := ".".join(parts[:depth]), parent)
            if spec is None:
                return
            place = spec.origin if spec.has_location else next(iter(spec.submodule_search_locations or ()), None)
            role = role_of(prefix, place, self._own_packages)
            if role is Role.LIBRARY and place:
                self.libraries.update([library_of(prefix, Path(place))])
            if role is not Role.HELPER:
                return
            if place and spec.has_location:
                self.add_file(prefix, Path(place))
            parent = spec

    def add_relative(self, name: str, package: str) -> None:
        """Adds a module whose name may start with dots."""
        with suppress(ImportError):
            self.add_name(importlib.util.resolve_name(name, package))

    def add_file(self, name: str, path: Path) -> None:
        """Adds a helper whose file is known."""
        if name in self._seen or path.suffix != ".py":
            return
        self._seen.add(name)
        try:
            self.helpers[name] = SourceFile(path, path.read_bytes())
            tree = ast.parse(self.helpers[name].text)
        except (OSError, SyntaxError, ValueError):  # importing it will say what is wrong
            return
        self.add_name(name.rpartition(".")[0])
        package = name if path.name == "__init__.py" else name.rpartition(".")[0]
        self.add_imported_in(tree, package, path)

    def add_imported_in(self, tree: ast.AST, package: str, path: Path | str) -> None:
        """Adds what some code imports."""
        for node in ast.walk(tree):
            for name in _imported_names(node):
                self.add_relative(name, package)
            if _loads_computed_code(node):
                self.computed.append(f"{path}, line {getattr(node, 'lineno', '?')}")


def library_of(name: str, place: Path) -> tuple[str, Path]:
    """The whole package that a library's module belongs to. A compiled helper stands by itself."""
    depth = name.count(".") + (place.name == "__init__.py")
    if depth and _INSTALLED.intersection(place.parts):
        return name.partition(".")[0], place.parents[depth - 1]
    return name, place


def _loads_computed_code(node: ast.AST) -> bool:
    """Whether this is a call that runs a module or a file which cannot be told from the source."""
    called = _called_name(node)
    if called in IMPORT_FUNCTIONS:
        return _literal_module(node) is None
    if called in ("exec", "load"):
        return isinstance(node, ast.Call) and ast.unparse(node.func) in ("exec", "torch.hub.load")
    return called in FILE_LOADERS


def library_digest(place: Path) -> str:
    """Hashes a library's Python files, which hold its version too. Compiled files differ between machines."""
    state = hashlib.sha256()
    for file in sorted(place.rglob("*.py")) if place.is_dir() else [place]:
        state.update(file.read_bytes())
    return state.hexdigest()


def _find(name: str, parent: ModuleSpec | None) -> ModuleSpec | None:
    if parent is not None:
        folders = parent.submodule_search_locations
        return _find_in(name, list(folders)) if folders else None
    try:
        return importlib.util.find_spec(name) if name else None
    except (ImportError, ValueError):  # a module that was made by hand has no spec
        return None


def _find_in(name: str, folders: list[str]) -> ModuleSpec | None:
    """By its last part alone, since a namespace package would otherwise look for its parent among the imported."""
    spec = PathFinder.find_spec(name.rpartition(".")[2], folders)
    if spec and not spec.has_location:
        spec.submodule_search_locations = [str(Path(folder, spec.name)) for folder in folders]
    return spec


def _imported_names(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        start = "." * node.level + (f"{node.module}." if node.module else "")
        yield from (start + alias.name for alias in node.names)
    elif _called_name(node) in IMPORT_FUNCTIONS and (literal := _literal_module(node)):
        yield literal


def _called_name(node: ast.AST) -> str | None:
    if not isinstance(node, ast.Call):
        return None
    return getattr(node.func, "attr", None) or getattr(node.func, "id", None)


def _literal_module(call: ast.AST) -> str | None:
    """The name in `import_module("a.b")` or `import_module(".b", __package__)`."""
    assert isinstance(call, ast.Call)
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    if not arguments or not isinstance(arguments[0], ast.Constant) or not isinstance(arguments[0].value, str):
        return None
    name, others = arguments[0].value, [ast.unparse(argument) for argument in arguments[1:]]
    return name if others in ([], ["__package__"]) else None
