"""Hashes live functions and classes with all that they use: other definitions, modules and values.

It follows what is in memory, since that is what runs, however it was imported and whatever its file says now.
"""

import ast
import copyreg
import dataclasses
import enum
import functools
import hashlib
import io
import logging
import os
import random
import sys
import threading
from collections.abc import Collection, Iterable
from importlib.machinery import SourceFileLoader
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from swathbench.platform.hashing import digest, digest_arrays
from swathbench.platform.identity.functions import Source, bytecode, global_reads, imported_names, nested_code
from swathbench.platform.identity.modules import (
    FILE_LOADERS,
    IMPORT_FUNCTIONS,
    Imports,
    Role,
    library_of,
    place_of,
    role_of,
)
from swathbench.platform.identity.syntax import function_syntax, normalised, source_digest
from swathbench.platform.plugins import plugins_of

_WITHOUT_EFFECT = (logging.Logger, type(threading.Lock()), type(threading.RLock()))
_CODE_LOADERS = {"exec", *IMPORT_FUNCTIONS, *FILE_LOADERS}
_READERS_OF_GLOBALS = {("globals",), ("eval",), ("sys", "modules")}
_WRAPPERS = ("functools", "numba", "triton")
_NO_SIDE_EFFECTS = ("swathbench", "sys", "logging", "warnings")
_CLASS_BOOKKEEPING = ("_abc_impl", "_is_protocol")


class _UnhashableError(Exception):
    """A value whose content cannot be read."""


class Walk:
    """Hashes objects, and notes what it met on the way.

    Args:
        own_packages: Their modules are helpers even if they are installed.
        folder: Paths below and above it are hashed relative to it, so that a project can be moved.

    Attributes:
        used: The helpers that hold what was met, with all that they import.
        deferred: The helpers and libraries that a function imports when it is called. These count whole.
        met_libraries: The libraries whose definitions were met.
        definitions: The classes and functions of helpers and notebooks that were met.
        unhashable: Why the hash does not cover all that may run.
        edited: The files that no longer hold the code that was imported from them.
        reads_globals: Some code looks its globals up by name, so it cannot be taken out of its module.
        met_instances: Some value is more than numbers, text, arrays and containers of them.
    """

    def __init__(self, own_packages: Collection[str] = (), folder: Path | None = None) -> None:
        self._own_packages, self._folder = own_packages, folder
        self.used, self.deferred = Imports(own_packages), Imports(own_packages)
        self.met_libraries: dict[str, Path] = {}
        self.definitions: list[Any] = []
        self.unhashable: list[str] = []
        self.edited: set[str] = set()
        self.reads_globals = self.met_instances = False
        self._source = functools.cache(Source)
        self._done: dict[int, tuple[Any, str]] = {}
        self._under_way: dict[int, int] = {}
        self._side_effects: dict[int, Any] = {}

    def digest(self, values: Iterable[Any]) -> str:
        """Hashes some objects."""
        described = [self._guarded(value, "an option", {}) for value in values]
        self.unhashable += [f"{place} loads code by a computed name" for place in self.deferred.computed]
        deferred = sorted(source_digest(file.text) for file in self.deferred.helpers.values())
        return digest([described, deferred, [effects for effects in self._side_effects.values() if effects]])

    def _guarded(self, value: Any, name: str, namespace: dict[str, Any]) -> Any:
        """A value that cannot be read counts by the source that made it, if it has one."""
        try:
            return self._describe(value)
        except (_UnhashableError, RecursionError):
            module, place = namespace.get("__name__", "__main__"), place_of(namespace)
            if module != "__main__" and place:
                self.deferred.add_file(module, Path(place))
            else:
                self.unhashable.append(f"{name} holds a {type(value).__name__}, whose content cannot be read")
            return type(value).__name__

    def _describe(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, float, complex):
            return ascii(value)
        if type(value) is str or isinstance(value, PurePath):
            return ["text", self._portable(str(value))]
        if id(value) in self._done:
            return self._done[id(value)][1]
        if id(value) in self._under_way:
            return ["cycle", len(self._under_way) - self._under_way[id(value)]]
        self._under_way[id(value)] = len(self._under_way)
        try:
            hashed = digest(self._content(value))
        finally:
            del self._under_way[id(value)]
        self._done[id(value)] = value, hashed  # the value is kept, so that its id is not used again
        return hashed

    def _content(self, value: Any) -> Any:
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, ModuleType):
            return self._module(value)
        if type(value) in (list, tuple):
            return [type(value).__name__, *map(self._describe, value)]
        if type(value) in (dict, MappingProxyType):
            return ["dict", *([self._describe(key), self._describe(item)] for key, item in value.items())]
        if isinstance(value, set | frozenset):
            return ["set", *sorted(digest(self._describe(item)) for item in value)]
        if isinstance(value, bytes | bytearray):
            return hashlib.sha256(value).hexdigest()
        if isinstance(value, np.ndarray | np.generic) and not np.ma.isMaskedArray(value):
            return self._array(np.asarray(value))
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            return self._tensor(value)
        if any(value is generator for generator in _global_generators()):  # as in `from random import random`
            return "seeded by the platform"
        if isinstance(value, MethodType | staticmethod | classmethod):
            return self._describe([value.__func__, getattr(value, "__self__", None)])
        if isinstance(value, property):
            return self._describe([value.fget, value.fset])
        if isinstance(value, functools.cached_property):
            return self._describe(value.func)
        if isinstance(value, _WITHOUT_EFFECT) or (isinstance(value, io.IOBase) and not value.readable()):
            return "no effect"
        return self._instance(value)

    def _array(self, array: np.ndarray) -> Any:
        if array.dtype.names:  # the padding between fields holds any bytes
            return [self._array(array[name]) for name in array.dtype.names]
        if array.dtype.kind in "biufc":
            return digest_arrays(array)
        return [array.shape, self._describe(array.ravel().tolist())]

    def _tensor(self, tensor: Any) -> Any:
        try:
            values = tensor.detach().cpu().to_dense().contiguous().view(-1).view(sys.modules["torch"].uint8).numpy()
        except (RuntimeError, TypeError, ValueError) as error:
            raise _UnhashableError from error
        return [str(tensor.dtype), tensor.shape, tensor.requires_grad, digest_arrays(values)]

    def _instance(self, value: Any) -> Any:
        """Takes an object apart as `pickle` does."""
        attributes = getattr(value, "__dict__", {})
        # A cache or a compiler around a function has a state of its own, which changes as it is used.
        wrapped = attributes.get("__wrapped__") or attributes.get("fn")
        if wrapped and type(value).__module__.startswith(_WRAPPERS):
            return self._describe([type(value), wrapped])
        if isinstance(value, enum.Enum):
            return self._describe([type(value), value.name, value.value])
        self.met_instances = True
        try:
            reducer = copyreg.dispatch_table.get(type(value))
            parts = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception as error:
            raise _UnhashableError from error
        if isinstance(parts, str):  # a global, by its name
            return self._named(getattr(value, "__module__", None) or type(value).__module__, parts)
        make, arguments, state, items, pairs = (*parts, None, None, None)[:5]
        if state and isinstance(state, dict) and all(isinstance(name, str) for name in state):
            state = dict(sorted(state.items()))
        return self._describe([make, arguments, state, list(items or ()), list(pairs or ())])

    def _function(self, function: FunctionType) -> Any:
        namespace, code = function.__globals__, function.__code__
        cells = {}
        for name, cell in sorted(zip(code.co_freevars, function.__closure__ or (), strict=True), key=lambda it: it[0]):
            try:
                cells[name] = cell.cell_contents
            except ValueError:  # a variable that has no value yet
                continue
        if self._role(namespace.get("__name__", ""), namespace) is not Role.HELPER:
            module = function.__module__ or ""
            is_exported = getattr(sys.modules.get(module), function.__name__, None) is function
            if is_exported and self._role(module) is not Role.HELPER:
                return [self._named(module, function.__name__), _declared_versions(function)]
            # What a library's decorator returns holds the function that it wraps, and its settings.
            held = [self._guarded(value, name, {}) for name, value in cells.items()]
            name = "a wrapper" if hasattr(function, "__wrapped__") else code.co_qualname
            return [self._named(namespace["__name__"], name), held]
        self.definitions.append(function)
        attributes = {name: value for name, value in vars(function).items() if not _is_special(name)}
        values = {"a default": [function.__defaults__, function.__kwdefaults__], **cells, **attributes}
        own = [self._guarded(value, name, {}) for name, value in values.items()]
        return [self._code(code, namespace), own, self._globals(code, namespace)]

    def _code(self, code: CodeType, namespace: dict[str, Any]) -> Any:
        source, package = self._source(code.co_filename), namespace.get("__package__") or ""
        if node := source.node_of(code):
            self.deferred.add_imported_in(node, package, code.co_filename)
            self._note_side_effects(source.tree, namespace)
            return function_syntax(node)
        # Another loader, such as pytest's, may rewrite what it compiles, and a lambda may not be found on its line.
        is_plain = type(namespace.get("__loader__")) is SourceFileLoader and code.co_name != "<lambda>"
        if is_plain and source.tree.body and namespace.get("__name__") != "__main__":
            self.edited.add(code.co_filename)
        for name in imported_names(code):
            self.deferred.add_relative(name, package)
        if any(_CODE_LOADERS.intersection(inner.co_names) for inner in nested_code(code)):
            self.deferred.computed.append(code.co_qualname)
        return bytecode(code)

    def _globals(self, code: CodeType, namespace: dict[str, Any]) -> Any:
        reads = global_reads(code)
        if any(read[:1] in _READERS_OF_GLOBALS or read[:2] in _READERS_OF_GLOBALS for read in reads):
            self.reads_globals = True
            return self._namespace(namespace)
        described = {}
        for name, *attributes in reads:
            if name not in namespace or _is_special(name):
                continue
            owner, path = namespace, [name]
            # Of a helper module, only the attributes that are used count.
            for attribute in attributes:
                module = owner[path[-1]]
                if not isinstance(module, ModuleType) or attribute not in vars(module) or _is_special(attribute):
                    break
                if self._role(module.__name__, vars(module)) is not Role.HELPER:
                    break
                owner, path = vars(module), [*path, attribute]
            described[".".join(path)] = self._guarded(owner[path[-1]], path[-1], owner)
        return described

    def _namespace(self, namespace: dict[str, Any]) -> Any:
        names = sorted(name for name in namespace if not _is_special(name) or name == "__getattr__")
        return {name: self._guarded(namespace[name], name, namespace) for name in names}

    def _module(self, module: ModuleType) -> Any:
        if self._role(module.__name__, vars(module)) is not Role.HELPER:
            return module.__name__
        return self._namespace(vars(module))

    def _class(self, kind: type) -> Any:
        if self._role(kind.__module__) is not Role.HELPER:
            return [self._named(kind.__module__, kind.__qualname__), _declared_versions(kind)]
        self.definitions.append(kind)
        members = {name: value for name, value in sorted(vars(kind).items()) if self._is_written(kind, name, value)}
        if dataclasses.is_dataclass(kind):
            members["fields"] = [[field.name, *_defaults(field)] for field in dataclasses.fields(kind)]
        if issubclass(kind, enum.Enum):
            members["members"] = {name: member.value for name, member in kind.__members__.items()}
        if "__pydantic_fields__" in vars(kind):
            members["fields"] = [[name, *_defaults(field)] for name, field in vars(kind)["__pydantic_fields__"].items()]
        # Its module may no longer be imported, but its methods know it. A function's own class has no fixed source.
        methods = [
            value for value in members.values() if isinstance(value, FunctionType) and "<" not in kind.__qualname__
        ]
        namespace = next((it.__globals__ for it in methods if it.__globals__.get("__name__") == kind.__module__), {})
        described = {name: self._guarded(it, f"{kind.__name__}.{name}", namespace) for name, it in members.items()}
        return [kind.__name__, self._describe(kind.__bases__), described]

    def _is_written(self, kind: type, name: str, value: Any) -> bool:
        """Leaves out the members that Python or a base class adds, which differ between versions."""
        function = getattr(value, "__func__", value)
        while isinstance(getattr(function, "__wrapped__", None), FunctionType):
            function = function.__wrapped__
        if isinstance(function, FunctionType):
            module = function.__globals__.get("__name__", "")
            if "__create_fn__" in function.__code__.co_qualname or module.startswith("namedtuple_"):
                return False
            may_be_added = name.startswith("_") and (name.endswith("_") or issubclass(kind, tuple))
            return not may_be_added or self._role(module, function.__globals__) is Role.HELPER
        if name in _CLASS_BOOKKEEPING or type(value).__module__.startswith("sklearn.utils"):
            return False
        if issubclass(kind, enum.Enum):
            return isinstance(value, property)
        return not _is_special(name) and type(value).__name__ not in ("_tuplegetter", "member_descriptor")

    def _note_side_effects(self, tree: ast.Module, namespace: dict[str, Any]) -> None:
        """Keeps a module's statements that change a library, such as `nn.Linear.forward = faster`."""
        if id(namespace) in self._side_effects or namespace.get("__name__") == "__main__":
            return
        self._side_effects[id(namespace)] = effects = list[Any]()
        for statement in tree.body:
            target = _changed_by(statement)
            owner = namespace.get(target) if target else None
            if isinstance(owner, ModuleType | type):
                module = owner.__name__ if isinstance(owner, ModuleType) else owner.__module__
                if module.partition(".")[0] not in _NO_SIDE_EFFECTS and self._role(module) is not Role.HELPER:
                    names = [node.id for node in ast.walk(statement) if isinstance(node, ast.Name)]
                    used = [self._guarded(namespace[name], name, namespace) for name in names if name in namespace]
                    effects.append([normalised(statement), used])

    def _role(self, name: str | None, namespace: dict[str, Any] | None = None) -> Role:
        """Judges a module, and notes that it is used. One that is no longer imported came from a plugin's folder."""
        name = name or ""
        if namespace is None:
            namespace = getattr(sys.modules.get(name), "__dict__", {})
        place = place_of(namespace)
        role = role_of(name, place, self._own_packages)
        if place and role is Role.LIBRARY:
            self.met_libraries.update([library_of(name, Path(place))])
        elif place and role is Role.HELPER and name != "__main__":
            self.used.add_file(name, Path(place))
        return role

    def _named(self, module: str, name: str) -> list[str]:
        """Leaves out private modules and all of ours, between which definitions move from release to release."""
        self._role(module)
        return ["swathbench" if module.startswith("swathbench.") else module.lstrip("_").partition("._")[0], name]

    def _portable(self, text: str) -> str:
        if self._folder and text.startswith(self._folder.anchor) and text != self._folder.anchor:
            path = Path(os.path.normpath(text))
            if path.is_relative_to(self._folder) or path in self._folder.parents:
                return os.path.relpath(path, self._folder)
        return text


def _global_generators() -> list[Any]:
    torch = sys.modules.get("torch")
    return [random._inst, np.random.mtrand._rand, *([torch.default_generator] if torch else [])]


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _declared_versions(definition: Any) -> list[int | None]:
    """What builds on a built-in model or adapter changes with it."""
    return [plugin.version for plugin in plugins_of(definition)[:1]]


def _defaults(field: Any) -> list[Any]:
    missing = type(dataclasses.MISSING)
    return [None if isinstance(value, missing) else value for value in (field.default, field.default_factory)]


def _changed_by(statement: ast.stmt) -> str | None:
    """The `a` of `a.b(...)` or `a.b = ...`."""
    node: ast.AST | None = None
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        node = statement.value.func
    elif isinstance(statement, ast.Assign):
        node = statement.targets[0]
    if not isinstance(node, ast.Attribute):
        return None
    while isinstance(node, ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None
