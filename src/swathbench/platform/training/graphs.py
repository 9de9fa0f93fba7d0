"""Replays a step as one CUDA graph, which removes the cost of launching its hundreds of kernels."""

import gc
import pickle
import random
import warnings
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from swathbench.platform.training.python_state import python_state

Step = Callable[[], None]

_COMPARED_STEPS = 3
_NOISE_FACTOR, _ROUNDING = 10, 1e-5

_free_streams: dict[int, list[torch.cuda.Stream]] = defaultdict(list)


class CudaGraph:
    """A graph with a stream to itself.

    When a graph dies, PyTorch frees the cuBLAS workspace of its stream, which any other graph of that stream would go
    on writing to. Streams are used again, since cuBLAS keeps a workspace for each one that it has seen.
    """

    def __init__(self) -> None:
        free = _free_streams[torch.cuda.current_device()]
        self._stream = free.pop() if free else torch.cuda.Stream()
        weakref.finalize(self, free.append, self._stream)

    @contextmanager
    def warming_up(self) -> Iterator[None]:
        """Runs eager steps on the graph's stream."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            yield
        torch.cuda.current_stream().wait_stream(self._stream)

    def synchronises(self, step: Step) -> bool:
        """Takes a step, and tells whether it read a tensor's value on the host."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            caught.clear()
            try:
                step()
            finally:
                torch.cuda.set_sync_debug_mode("default")
        return any("synchronizing" in str(warning.message) for warning in caught)

    def record(self, step: Step) -> None:
        """Captures a step's GPU work."""
        self._graph = torch.cuda.CUDAGraph()
        with _without_collection(), torch.cuda.graph(self._graph, stream=self._stream):
            step()

    def replay(self) -> None:
        """Does that work again."""
        self._graph.replay()


def capture(step: Step, watched: Sequence[object], written: Callable[[], list[Tensor]]) -> Step | None:
    """Returns a replay of `step`, or None where a replay would compute something else. `step` is called meanwhile.

    A graph holds GPU work only. A step that reads a tensor's value on the host, draws random numbers there or counts
    in Python would be frozen in one state. So it is watched for those, and then its replay is compared with it.

    Args:
        step: The work.
        watched: The objects whose Python state it may read.
        written: Gives the tensors that it changes, once it has run.
    """
    graph = CudaGraph()
    with graph.warming_up():
        step()
        before = _host_state(watched)
        if graph.synchronises(step) or _host_state(watched) != before:
            return None
        tensors = [tensor.detach() for tensor in written()]
        start = [tensor.clone() for tensor in tensors]
        eager = _outcome(step, tensors, start)
    graph.record(step)
    first, second = (_outcome(graph.replay, tensors, start) for _ in range(2))
    return graph.replay if _agree(eager, first, second) else None


class Replayed:
    """A model's outputs for batches of one shape, replayed for as long as the model is unchanged in Python.

    Updating weights in place is no such change. Rebinding a buffer, or setting a number in `eval()`, is.
    """

    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self._replay: Step | None = None
        self._captured_with: tuple[list[object], torch.Size] | None = None

    def over(self, function: Callable[[Tensor], Tensor], batches: Tensor) -> Iterator[Tensor]:
        """Yields a function of each batch. It is the same function each time, and each result replaces the last.

        The function is not kept, so that its owner, this and the graph are freed as soon as they are out of use.
        """
        if self._captured_with is None or self._replay is not None:  # a model that was refused once stays eager
            self._capture_if_changed(function, batches[0])
        for batch in batches:
            if self._replay is None:
                yield function(batch)
            else:
                self._input.copy_(batch)
                self._replay()
                yield self._output

    def _capture_if_changed(self, function: Callable[[Tensor], Tensor], example: Tensor) -> None:
        if self._captured_with == (python_state(self._model), example.shape):
            return

        def step() -> None:
            self._output.copy_(function(self._input))

        self._replay, self._input, self._output = None, example.clone(), function(example).clone()
        self._replay = capture(step, [self._model], lambda: [self._output])
        self._captured_with = python_state(self._model), example.shape


def _outcome(step: Step, tensors: Sequence[Tensor], start: Sequence[Tensor]) -> list[Tensor]:
    """What a few steps make of the tensors, from the same values and the same random numbers."""
    for tensor, value in zip(tensors, start, strict=True):
        tensor.copy_(value)
    with torch.random.fork_rng({tensor.device for tensor in tensors if tensor.is_cuda}):
        for _ in range(_COMPARED_STEPS):
            step()
    return [tensor.clone() for tensor in tensors]


def _agree(eager: Sequence[Tensor], first: Sequence[Tensor], second: Sequence[Tensor]) -> bool:
    """A GPU sums in no fixed order. Two replays show how far that alone moves a result."""
    verdicts = []
    for tensors in zip(eager, first, second, strict=True):
        expected, replayed, again = (tensor.float() for tensor in tensors)
        allowed = _NOISE_FACTOR * (replayed - again).norm() + _ROUNDING * replayed.norm()
        verdicts.append(((expected - replayed).norm() <= allowed).to(eager[0].device))
    return bool(torch.stack(verdicts).all())


@contextmanager
def _without_collection() -> Iterator[None]:
    """Freeing a dead graph during a capture invalidates the capture."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _host_state(watched: Sequence[object]) -> tuple[list[object], bytes]:
    generators = random.getstate(), np.random.get_state(), torch.get_rng_state().tolist()
    return python_state(*watched), pickle.dumps(generators)
