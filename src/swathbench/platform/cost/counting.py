"""Counts a network's operations on real inputs, by watching PyTorch's operators. A plugin need do nothing for it.

Samples go through one at a time, so no count depends on a batch. Every module is hooked, which makes fused layers take
their plain form, so no count depends on a kernel.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, fields
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from swathbench.platform.cost.energy import estimates
from swathbench.platform.cost.synapses import Synapses, synapses_of

FORMAT = 1
# Picojoules for a 32-bit access to a buffer of so many bytes (Lemaire et al. 2022).
_BUFFER_BYTES, _ACCESS_PJ = (0, 8 << 10, 32 << 10, 1 << 20), (0, 10, 20, 100)
_NO_ARITHMETIC = (
    "empty", "zero", "ones", "new_", "full", "fill", "clone", "copy", "_to_copy", "cat", "stack", "index", "flip",
    "rot90", "repeat", "arange", "constant_pad", "_unsafe_view", "unsafe_", "_local_scalar", "transpose_", "squeeze_",
)  # fmt: skip


@dataclass
class Layer:
    """One module's counts, for one sample once they are averaged. See `Synapses` for the first two.

    Attributes:
        acs: Events whose input is all −1, 0 or 1.
        macs: The other events.
        spike_fed_macs: Those of `macs` whose input was made of spikes alone, such as their sum or pool.
        graded_dense_macs: `dense_macs` of the calls that gave `macs`.
        neuron_updates: Spiking neurons times time steps.
        spikes: How many of those fired.
        memory_pj: Reading weights, and reading and writing potentials.
    """

    dense_macs: float = 0
    connections: float = 0
    acs: float = 0
    macs: float = 0
    spike_fed_macs: float = 0
    graded_dense_macs: float = 0
    neuron_updates: float = 0
    spikes: float = 0
    memory_pj: float = 0


@dataclass(frozen=True)
class Operations:
    """A network's counts by layer, and how many values each operator that is not counted gave, for one sample."""

    layers: dict[str, Layer]
    uncounted: dict[str, float]
    samples: int

    @property
    def metrics(self) -> dict[str, float]:
        """The totals, and the energy that follows from them."""
        totals = {f"ops/{it.name}": sum(getattr(one, it.name) for one in self.layers.values()) for it in fields(Layer)}
        totals["cost/macs"], spikes = totals.pop("ops/dense_macs"), totals.pop("ops/spikes")
        if totals["ops/neuron_updates"]:
            totals["ops/firing_rate"] = spikes / totals["ops/neuron_updates"]
        return totals | estimates(totals)

    @property
    def files(self) -> dict[str, bytes]:
        """The counts as an artifact."""
        return {"operations.json": json.dumps({"format": FORMAT, **asdict(self)}, indent=1).encode()}


def count_operations(model: nn.Module, call: Callable[[Tensor], object], samples: Iterable[Tensor]) -> Operations:
    """Averages over `call(sample)`, which runs the model in fp32 on a batch of one."""
    watcher, count = _Watcher(), 0
    with ExitStack() as stack:
        for name, module in model.named_modules():
            stack.enter_context(module.register_forward_pre_hook(partial(watcher.enter, name or "model")))
            stack.enter_context(module.register_forward_hook(watcher.leave, always_call=True))
        stack.enter_context(_unfused())
        for sample in samples:
            with watcher:
                call(sample)
            count += 1
    layers = {
        name: Layer(**{key: value / count for key, value in asdict(layer).items()})
        for name, layer in watcher.finished().items()
    }
    return Operations(layers, {name: values / count for name, values in watcher.uncounted().items()}, count)


@contextmanager
def _unfused() -> Iterator[None]:
    """Makes attention and recurrent layers show their matrix products."""
    before = torch.backends.mha.get_fastpath_enabled(), torch.backends.mkldnn.enabled, torch.backends.cudnn.enabled

    def switch(fastpath: bool, mkldnn: Any, cudnn: bool) -> None:
        torch.backends.mha.set_fastpath_enabled(fastpath)
        torch.backends.mkldnn.enabled, torch.backends.cudnn.enabled = mkldnn, cudnn

    switch(False, False, False)
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        switch(*before)


class _Watcher(TorchDispatchMode):
    """Neurons are the modules that say `spiking`, and the innermost that only ever turn graded values into 0 and 1."""

    def __init__(self) -> None:
        super().__init__()
        self._layers: dict[str, Layer] = defaultdict(Layer)
        self._neurons: dict[str, Layer] = defaultdict(Layer)
        self._others: dict[str, Counter[str]] = defaultdict(Counter)
        self._graded: set[str] = set()
        self._declared: set[str] = set()
        self._of_spikes = WeakIdKeyDictionary()
        self._path, self._paused = ["outside the model"], False

    def enter(self, name: str, module: nn.Module, inputs: Any) -> None:
        self._path.append(name)

    def leave(self, module: nn.Module, inputs: Any, outputs: Any) -> None:
        name, self._paused = self._path.pop(), True
        source, output = (next(iter(_tensors(values)), None) for values in (inputs, outputs))
        if getattr(module, "spiking", False):
            self._declared.add(name)
        if output is not None and name not in self._graded:
            if name in self._declared or (self._may_fire(name, source) and _only(output, (0, 1))):
                layer, size = self._neurons[name], output.numel()
                layer.neuron_updates += size
                layer.spikes += int(output.count_nonzero())
                layer.memory_pj += 2 * size * _access_pj(size // len(output) if output.dim() > 1 else size)
                self._of_spikes[output] = True
            else:
                self._graded.add(name)
        self._paused = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with _fastest():
            result = func(*args, **(kwargs or {}))
            if self._paused:
                return result
            operator, here = func.overloadpacket.__name__, self._path[-1]
            calls = list(synapses_of(operator, args, result))
        for synapses in calls:
            self._add(self._layers[here], synapses)
        if not calls:
            sources = [it for it in _tensors(args) if it.is_floating_point() and it.dim()]
            for output in _tensors(result):
                if sources and all(source in self._of_spikes for source in sources):
                    self._of_spikes[output] = True
                else:
                    self._of_spikes.pop(output, None)
            if not func.is_view and not operator.startswith(_NO_ARITHMETIC):
                self._others[here][operator.strip("_")] += sum(it.numel() for it in _tensors(result)[:1])
        return result

    def finished(self) -> dict[str, Layer]:
        """Synapses, then neurons, each in the order in which they ran."""
        for name, neurons in self._firing().items():
            layer = self._layers[name]
            layer.neuron_updates, layer.spikes = neurons.neuron_updates, neurons.spikes
            layer.memory_pj += neurons.memory_pj
        return self._layers

    def uncounted(self) -> Counter[str]:
        """Leaves out what neurons do inside, which their updates stand for."""
        firing = self._firing()
        return sum((counts for name, counts in self._others.items() if name not in firing), Counter())

    def _firing(self) -> dict[str, Layer]:
        steady = {name: layer for name, layer in self._neurons.items() if name not in self._graded}
        return {name: layer for name, layer in steady.items() if layer.spikes or name in self._declared}

    def _may_fire(self, name: str, source: Tensor | None) -> bool:
        holds_neurons = any(inner.startswith(f"{name}.") for inner in self._neurons.keys() - self._graded)
        return source is not None and source not in self._of_spikes and not holds_neurons and name != "model"

    def _add(self, layer: Layer, call: Synapses) -> None:
        layer.dense_macs += call.dense
        layer.connections += call.connections
        layer.memory_pj += call.events * (_access_pj(call.weights) + 2 * _access_pj(call.outputs))
        if _only(call.inputs, (-1, 0, 1)):
            layer.acs += call.events
        else:
            layer.macs += call.events
            layer.graded_dense_macs += call.dense
            layer.spike_fed_macs += call.events * (call.inputs in self._of_spikes)


@contextmanager
def _fastest() -> Iterator[None]:
    """Lets an operator that has been seen run on oneDNN or cuDNN after all."""
    torch.backends.mkldnn.enabled = torch.backends.cudnn.enabled = True  # type: ignore[assignment]
    try:
        yield
    finally:
        torch.backends.mkldnn.enabled = torch.backends.cudnn.enabled = False  # type: ignore[assignment]


def _tensors(values: Any) -> list[Tensor]:
    return [values] if isinstance(values, Tensor) else [it for it in tree_leaves(values) if isinstance(it, Tensor)]


def _only(values: Tensor, allowed: tuple[int, ...]) -> bool:
    values = values.detach().float()
    return torch.equal(values, values.sign().clamp(min=allowed[0]))


def _access_pj(values: int) -> float:
    return float(np.interp(4 * values, _BUFFER_BYTES, _ACCESS_PJ))
