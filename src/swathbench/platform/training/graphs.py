"""Replays a step as one CUDA graph, which removes the cost of launching its hundreds of kernels."""

import pickle
import random
import warnings
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn


def capture(step: Callable[[], None], model: nn.Module) -> Callable[[], None]:
    """Returns a replay of `step`, or `step` itself where a replay would compute something else.

    A graph holds GPU work only. A step that reads a tensor's value on the host, draws random numbers there or counts
    in Python would be frozen in one state, so it is watched for those first. `step` is called in the process.
    """
    stream = _side_stream(torch.cuda.current_device())
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
        before = _host_state(model)
        capturable = not _synchronises(step) and _host_state(model) == before
    torch.cuda.current_stream().wait_stream(stream)
    if not capturable:
        return step
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        step()
    return graph.replay


class Replayed:
    """A function of one tensor of fixed shape, replayed for as long as the model that it reads is unchanged in Python.

    Updating weights in place is no such change. Rebinding a buffer, or setting a number in `eval()`, is.
    """

    def __init__(self, function: Callable[[Tensor], Tensor], model: nn.Module) -> None:
        self._function, self._model = function, model
        self._captured_with: list[float] | None = None

    def over(self, batches: Tensor) -> list[Tensor]:
        """Applies the function to each batch."""
        if _python_state(self._model) != self._captured_with:
            self._input = batches[0].clone()
            self._replay = capture(self._call, self._model)
            self._captured_with = _python_state(self._model)
        outputs = []
        for batch in batches:
            self._input.copy_(batch)
            self._replay()
            outputs.append(self._output.clone())
        return outputs

    def _call(self) -> None:
        self._output = self._function(self._input)


@cache
def _side_stream(device: int) -> torch.cuda.Stream:
    # cuBLAS keeps a workspace for every stream that it has seen, so a worker's trials share one.
    return torch.cuda.Stream(device)


def _synchronises(step: Callable[[], None]) -> bool:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        caught.clear()
        try:
            step()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return any("synchronizing" in str(warning.message) for warning in caught)


def _host_state(model: nn.Module) -> bytes:
    return pickle.dumps(
        (_python_state(model), random.getstate(), np.random.get_state(), torch.get_rng_state().tolist())
    )


def _python_state(model: nn.Module) -> list[float]:
    """What a graph would bake in: the model's numbers, and the addresses of its tensors."""
    held = [
        *model.parameters(),
        *model.buffers(),
        *(value for part in model.modules() for value in vars(part).values()),
    ]
    return [it.data_ptr() if isinstance(it, Tensor) else it for it in held if isinstance(it, Tensor | int | float)]
