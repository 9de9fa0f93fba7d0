"""Counts a network's operations on real inputs, by watching PyTorch's operators. A plugin need do nothing for it.

Samples go through one at a time, so no count depends on a batch. Every module is hooked, which makes fused layers take
their plain form, so no count depends on a kernel.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from swathbench.platform.cost.operations import Layer, Operations, is_arithmetic
from swathbench.platform.cost.spikes import SpikeTracker, is_binary, is_whole
from swathbench.platform.cost.synapses import Synapses, summed_product, synapses_of

# Picojoules for a 32-bit access to a buffer of so many bytes (Lemaire et al. 2022).
_BUFFER_BYTES, _ACCESS_PJ = (0, 8 << 10, 32 << 10, 1 << 20), (0, 10, 20, 100)
_THRESHOLDS = {"gt", "ge", "lt", "le", "heaviside", "sign", "sgn", "round", "floor", "ceil", "bernoulli"}
_POOLS = {"mean", "avg_pool2d", "avg_pool3d", "adaptive_avg_pool2d", "adaptive_avg_pool3d"}
_SUMS_OF_SPIKES = {"add", "sum", "div", *_POOLS}
_BATCH_NORMS = {"native_batch_norm", "cudnn_batch_norm"}


def count_operations(model: nn.Module, call: Callable[[Tensor], object], samples: Iterable[Tensor]) -> Operations:
    """Averages over `call(sample)`, which runs the model in fp32 on a batch of one."""
    watcher, count = _Watcher(model), 0
    with ExitStack() as stack:
        for name, module in model.named_modules():
            stack.enter_context(module.register_forward_pre_hook(partial(watcher.enter, name or "model")))
            stack.enter_context(module.register_forward_hook(watcher.leave, always_call=True))
        stack.enter_context(_unfused())
        for sample in samples:
            watcher.has_fired = False
            with watcher:
                call(sample)
            count += 1
    layers = {name: layer.per_sample(count) for name, layer in watcher.finished(count).items()}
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
    """Neurons are the modules that say `spiking`, and the innermost that threshold graded values to 0 and 1."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.has_fired = False
        self._weights = {_address(tensor) for tensor in chain(model.parameters(), model.buffers())}
        self._layers: dict[str, Layer] = defaultdict(Layer)
        self._neurons: dict[str, Layer] = defaultdict(Layer)
        self._others: dict[str, Counter[str]] = defaultdict(Counter)
        self._graded: set[str] = set()
        self._declared: set[str] = set()
        self._thresholding: set[str] = set()
        self._steps_run, self._events_before_spikes = Counter[str](), Counter[str]()
        self._of_spikes, self._factors = SpikeTracker(), WeakIdKeyDictionary()
        self._path, self._paused = ["outside the model"], False

    def enter(self, name: str, module: nn.Module, inputs: Any) -> None:
        self._path.append(name)

    def leave(self, module: nn.Module, inputs: Any, outputs: Any) -> None:
        name, self._paused = self._path.pop(), True
        source, output = (next(iter(_tensors(values)), None) for values in (inputs, outputs))
        if getattr(module, "spiking", False):
            self._declared.add(name)
        if output is not None:
            # There is one sample, so the first axis holds time steps.
            self._steps_run[name] += len(torch.atleast_1d(output))
        if output is not None and name not in self._graded:
            if name in self._declared or (self._may_fire(name, source) and is_binary(output)):
                layer, size = self._neurons[name], output.numel()
                layer.neuron_updates += size
                layer.spikes += int(output.count_nonzero())
                layer.memory_pj += 2 * size * _access_pj(size // len(output) if output.dim() > 1 else size)
                self._of_spikes.add(output)
                self.has_fired = True
            else:
                self._graded.add(name)
        self._paused = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self._paused:
            return func(*args, **(kwargs or {}))
        operator, here = func.overloadpacket.__name__.strip("_"), self._path[-1]
        numbers = self._of_spikes.numbers_after(func, operator, args)  # first, since it may work in place
        with _fastest():
            result = func(*args, **(kwargs or {}))
            products = list(synapses_of(operator, args, result))
        if operator in ("sum", "mean") and args[0] in self._factors:
            *factors, multiplied_in = self._factors.pop(args[0])
            self._others[multiplied_in]["mul"] -= args[0].numel()
            products = [summed_product(factors[0], factors[1], result)]
        for readings in products:
            self._add(here, readings)
        if not products:
            self._follow(func, operator, args, result, numbers)
        return result

    def finished(self, samples: int) -> dict[str, Layer]:
        """Synapses, then neurons, each in the order in which they ran."""
        firing = self._firing()
        steps = min((self._steps_run[name] for name in firing), default=samples)
        for name, events in self._events_before_spikes.items():
            repeats = steps / (self._steps_run[name] or samples)
            self._layers[name].paper_acs += events * max(0, repeats - 1)
        for name, neurons in firing.items():
            layer = self._layers[name]
            layer.neuron_updates, layer.spikes = neurons.neuron_updates, neurons.spikes
            layer.memory_pj += neurons.memory_pj
        return self._layers

    def uncounted(self) -> Counter[str]:
        """Leaves out what neurons do inside, which their updates stand for."""
        firing = self._firing()
        inside = tuple(f"{name}." for name in firing)
        outside = (counts for name, counts in self._others.items() if not f"{name}.".startswith(inside))
        return sum(outside, Counter())

    def _firing(self) -> dict[str, Layer]:
        steady = {name: layer for name, layer in self._neurons.items() if name not in self._graded}
        return {name: layer for name, layer in steady.items() if layer.spikes or name in self._declared}

    def _may_fire(self, name: str, source: Tensor | None) -> bool:
        """A saturated sigmoid or a clamp also gives 0 and 1, but compares nothing with a threshold."""
        if name not in self._thresholding or name == "model" or source is None or source in self._of_spikes:
            return False
        return not any(inner.startswith(f"{name}.") for inner in self._neurons.keys() - self._graded)

    def _follow(self, func: Any, operator: str, args: Any, result: Any, numbers: Tensor | None) -> None:
        """Notes what an operator without weights makes of spikes and products, and what is left uncounted."""
        here, outputs = self._path[-1], _tensors(result)
        if operator in _THRESHOLDS:
            self._thresholding.update(self._path)
        sources = [tensor for tensor in _tensors(args) if tensor.is_floating_point() and tensor.dim()]
        of_spikes = bool(sources) and all(source in self._of_spikes for source in sources)
        of_spikes = of_spikes or (operator in _POOLS and is_whole(args[0]))
        is_view = func.is_view or operator == "unsafe_view"
        for output in [] if is_view else outputs:
            if of_spikes:
                self._of_spikes.add(output, numbers)
            else:
                self._of_spikes.discard(output)
        if operator == "mul" and len(sources) == 2 and result is not args[0]:
            self._factors[result] = (*sources, here)
        elif is_view and len(outputs) == 1 and args[0] in self._factors and outputs[0].numel() == args[0].numel():
            self._factors[outputs[0]] = self._factors[args[0]]
        elif outputs:
            self._factors.pop(outputs[0], None)
        # Stored statistics fold into the weights, and sums of spikes are priced where they meet weights.
        is_folded = operator.endswith("legit_no_training") or (operator in _BATCH_NORMS and not args[5])
        is_priced = is_folded or (of_spikes and operator in _SUMS_OF_SPIKES)
        if outputs and outputs[0].is_floating_point() and not is_view and not is_priced and is_arithmetic(operator):
            self._others[here][operator] += outputs[0].numel()

    def _add(self, name: str, readings: list[Synapses]) -> None:
        """Of two operands, the input is the one that is not the model's own, or else the one that is more spikes."""
        readings = [call for call in readings if _address(call.inputs) not in self._weights] or readings
        counted = [(call, self._spike_events(call)) for call in readings]
        call, spike_events = max(counted, key=lambda pair: sum(events / k for k, events in pair[1].items()))
        layer, events = self._layers[name], call.events
        layer.dense_macs += call.dense
        layer.connections += call.connections
        layer.paper_acs += events
        layer.memory_pj += events * (_access_pj(call.weights) + 2 * _access_pj(call.outputs))
        for spikes, count in spike_events.items():
            layer.spike_events[spikes] = layer.spike_events.get(spikes, 0) + count
        if not self.has_fired:
            self._events_before_spikes[name] += events
        if is_binary(call.inputs, signed=True):
            layer.acs += events
        else:
            layer.macs += events
            layer.graded_dense_macs += call.dense
            layer.spike_fed_macs += events if call.inputs in self._of_spikes else 0

    def _spike_events(self, call: Synapses) -> dict[int, float]:
        return {} if call.fan_out is None else self._of_spikes.events(call.inputs, call.fan_out)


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


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided else id(tensor)


def _access_pj(values: int) -> float:
    return float(np.interp(4 * values, _BUFFER_BYTES, _ACCESS_PJ))
