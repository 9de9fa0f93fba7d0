"""All that training changes in a network, as tensors and JSON: weights, but also counters and generators."""

import random
from collections import deque
from collections.abc import Iterator
from enum import Enum
from logging import Logger
from pathlib import PurePath
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_SEQUENCES = {"list": list, "tuple": tuple, "set": set, "Size": torch.Size}
_CONSTANTS = (
    type, tuple, frozenset, bytes, range, slice, PurePath, Enum, ModuleType, Logger, np.dtype, torch.memory_format,
)  # fmt: skip
_FUNCTION_PACKAGES = ("builtins", "functools", "numpy", "numba", "triton", "torch")
_OF_EVERY_MODULE = frozenset(vars(nn.Module())) - {"_parameters", "_buffers"}


class Snapshots:
    """Saves and restores some objects. Make it before training, in the process that saves as in the one that restores.

    What was there from the start is restored in place, as the optimiser and a CUDA graph need. What training has added
    or replaced is made anew, if it is a number, an array, a generator or a container of those.
    """

    def __init__(self, roots: dict[str, Any]) -> None:
        self._roots = roots
        self._initial: list[Any] = []
        self._numbers: dict[int, int] = {}
        self._number(roots)

    def save(self) -> tuple[Any, dict[str, Tensor]]:
        """Returns JSON data, and the tensors that it names. Raises `TypeError` for what cannot be restored."""
        self._tensors: dict[str, Tensor] = {}
        self._saved: dict[int, int] = {}
        self._held: list[Any] = []
        try:
            return self._encode(self._roots), self._tensors
        finally:
            del self._tensors, self._held

    def restore(self, tree: Any, tensors: dict[str, Tensor]) -> None:
        """Takes what `save` returned."""
        self._tensors, self._made = tensors, dict[int, Any]()
        try:
            self._decode(tree)
        finally:
            del self._tensors, self._made

    @property
    def outline(self) -> list[str]:
        """Describes the objects that were there from the start. A snapshot fits only where this is the same."""
        return [type(value).__name__ for value in self._initial]

    def _number(self, value: Any) -> None:
        if _is_plain(value) or id(value) in self._numbers:
            return
        self._numbers[id(value)] = len(self._initial)
        self._initial.append(value)
        for _, part in _parts(value):
            self._number(part)

    def _encode(self, value: Any) -> Any:
        if _is_plain(value):
            return value
        if isinstance(value, torch.dtype | torch.device):
            return {type(value).__name__: str(value).removeprefix("torch.")}
        if id(value) in self._saved:
            return {"same": self._saved[id(value)]}
        self._saved[id(value)] = len(self._saved)
        self._held.append(value)  # so that its id is not used again
        node: dict[str, Any] = {"id": self._saved[id(value)], "initial": self._numbers.get(id(value))}
        is_new = node["initial"] is None
        if (
            isinstance(value, Tensor)
            and value.layout == torch.strided
            and not (is_new and value.is_leaf and value.requires_grad)
        ):
            self._tensors[str(node["id"])] = value.detach()
            node |= {"kind": "tensor", "on_gpu": value.is_cuda, "requires_grad": value.is_leaf and value.requires_grad}
        elif isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            self._tensors[str(node["id"])] = torch.from_numpy(np.frombuffer(value.tobytes() + b"0", np.uint8).copy())
            node |= {"kind": "array", "type": value.dtype.str, "shape": value.shape, "scalar": np.isscalar(value)}
        elif (state := _generator_state(value)) is not None and not is_new:
            node |= {"kind": "generator", "state": self._encode(state)}
        elif type(value) in _SEQUENCES.values() or (isinstance(value, list | deque) and not is_new):
            node |= {"kind": type(value).__name__ if is_new or type(value) in _SEQUENCES.values() else "list"}
            node["items"] = [self._encode(item) for item in value]
        elif type(value) is dict or (isinstance(value, dict) and not is_new):
            node |= {"kind": "dict", "items": [[self._encode(key), self._encode(item)] for key, item in value.items()]}
        elif is_new or not (_is_constant(value) or hasattr(value, "__dict__")):
            raise TypeError(f"it holds a {type(value).__name__} whose state cannot be saved")
        else:
            node |= {"kind": "object", "items": [[name, self._encode(part)] for name, part in _parts(value)]}
        return node

    def _decode(self, node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if "dtype" in node:
            return getattr(torch, node["dtype"])
        if "device" in node:
            return torch.device(node["device"])
        if "same" in node:
            return self._made[node["same"]]
        initial = None if node["initial"] is None else self._initial[node["initial"]]
        self._made[node["id"]] = initial
        self._made[node["id"]] = value = self._filled(node, initial)
        return value

    def _filled(self, node: dict[str, Any], initial: Any) -> Any:
        kind = node["kind"]
        if kind == "tensor":
            saved = self._tensors[str(node["id"])]
            if initial is None:
                return saved.to("cuda" if node["on_gpu"] else "cpu", copy=True)
            if (initial.shape, initial.dtype) != (saved.shape, saved.dtype):
                initial.data = saved.to(initial.device, copy=True)
            elif not torch.equal(initial, saved.to(initial.device)):
                initial.detach().copy_(saved)
            return initial.requires_grad_(node["requires_grad"]) if initial.is_leaf else initial
        if kind == "array":
            content = self._tensors[str(node["id"])].numpy()[:-1].tobytes()
            array = np.frombuffer(content, node["type"]).reshape(node["shape"]).copy()
            if initial is None or node["scalar"]:
                return array[()] if node["scalar"] else array
            if initial.flags.writeable:
                initial[...] = array
            return initial
        if kind == "generator":
            _set_generator_state(initial, self._decode(node["state"]))
            return initial
        if kind in ("dict", "object"):
            items = {self._decode(key): self._decode(item) for key, item in node["items"]}
            if initial is None:
                return items
            if kind == "dict":
                initial.clear()
                initial.update(items)
            elif not _is_constant(initial):
                for name in dict(_parts(initial)).keys() - items.keys():
                    del vars(initial)[name]
                vars(initial).update(items)
            return initial
        members = [self._decode(item) for item in node["items"]]
        if initial is None or isinstance(initial, tuple):
            return _SEQUENCES[kind](members)
        initial.clear()
        (initial.update if isinstance(initial, set) else initial.extend)(members)
        return initial


def _is_plain(value: Any) -> bool:
    return value is None or type(value) in (bool, int, float, str)


def _is_constant(value: Any) -> bool:
    if isinstance(value, _CONSTANTS):
        return True
    return (
        callable(value) and not isinstance(value, nn.Module) and type(value).__module__.startswith(_FUNCTION_PACKAGES)
    )


def _parts(value: Any) -> Iterator[tuple[Any, Any]]:
    """What an object holds, by name or key."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from ((None, key), (key, item))
    elif type(value) is tuple or isinstance(value, list | deque):
        yield from enumerate(value)
    elif isinstance(value, nn.Module):
        yield from ((name, part) for name, part in vars(value).items() if name not in _OF_EVERY_MODULE)
        yield "_modules", value._modules
    elif not isinstance(value, Tensor) and not _is_constant(value) and _generator_state(value) is None:
        yield from getattr(value, "__dict__", {}).items()


def _generator_state(value: Any) -> Any:
    if isinstance(value, torch.Generator):
        return value.get_state()
    if isinstance(value, random.Random):
        return value.getstate()
    if isinstance(value, np.random.RandomState):
        return value.get_state(legacy=False)
    return value.bit_generator.state if isinstance(value, np.random.Generator) else None


def _set_generator_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        generator.set_state(state)
