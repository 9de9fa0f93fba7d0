"""The Python values that a step can read. A CUDA graph would freeze them as they were when it was captured."""

import itertools
import sys
from collections import deque
from collections.abc import Iterable
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from torch import Tensor, nn

_LIBRARIES = frozenset({"torch", "numpy", "triton", "numba", "swathbench", *sys.stdlib_module_names})
_MOST_HOST_VALUES = 1024


def python_state(*roots: object) -> list[object]:
    """Lists the numbers, text and tensors' addresses that some objects reach, to be compared with a later list.

    It follows attributes, containers, classes, closures and the globals that their functions name.
    """
    found: list[object] = []
    waiting, seen = deque(roots), dict[int, object]()
    while waiting:
        value = waiting.popleft()
        if value is None or isinstance(value, bool | int | float | str | np.number | itertools.count):
            found.append(repr(value))
        elif isinstance(value, Tensor | np.ndarray):
            found.append(_array_state(value))
        elif id(value) not in seen:
            seen[id(value)] = value
            parts = list(_parts(value))
            found.append(len(parts))
            waiting.extend(parts)
    return found


def _array_state(array: Tensor | np.ndarray) -> object:
    """A graph reads a GPU's tensor afresh from its address, and holds a copy of a small value from the host."""
    if isinstance(array, np.ndarray):
        return array.tobytes() if array.size <= _MOST_HOST_VALUES else id(array)
    if array.is_sparse:
        return id(array)
    is_host_number = array.is_cpu and array.dim() == 0 and not isinstance(array, nn.Parameter)
    return repr(array.item()) if is_host_number else array.data_ptr()


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, list | tuple | set | frozenset | deque):
        return value
    if isinstance(value, MethodType):
        return value.__self__, value.__func__
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, FunctionType):
        return () if _is_of_a_library(value) else _read_by(value)
    if isinstance(value, type):
        if _is_of_a_library(value):
            return ()
        own = [member for name, member in vars(value).items() if not name.startswith("__") or callable(member)]
        return [*own, *value.__bases__]
    if isinstance(value, ModuleType):
        return ()
    is_plain_holder = type(value).__name__ in ("SimpleNamespace", "Namespace")
    if isinstance(value, nn.Module) or is_plain_holder or not _is_of_a_library(type(value)):
        return [*getattr(value, "__dict__", {}).values(), type(value)]
    return ()


def _read_by(function: FunctionType) -> list[Any]:
    names = _names(function.__code__)
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    for module in [value for value in values if isinstance(value, ModuleType)]:
        if module.__name__.partition(".")[0] not in _LIBRARIES:
            values += [vars(module)[name] for name in names if name in vars(module)]
    for cell in function.__closure__ or ():
        try:
            values.append(cell.cell_contents)
        except ValueError:  # the variable has no value yet
            values.append(None)
    return [*values, function.__defaults__, vars(function)]


def _names(code: CodeType) -> list[str]:
    inner = [name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant)]
    return [*code.co_names, *inner]


def _is_of_a_library(definition: type | FunctionType) -> bool:
    return str(definition.__module__).partition(".")[0] in _LIBRARIES
