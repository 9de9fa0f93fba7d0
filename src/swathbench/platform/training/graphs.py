"""Replays a training step as one CUDA graph, which removes the cost of launching its hundreds of kernels."""

import pickle
import random
import warnings
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import nn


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
    numbers = [value for part in model.modules() for value in vars(part).values() if isinstance(value, int | float)]
    return pickle.dumps((numbers, random.getstate(), np.random.get_state(), torch.get_rng_state().tolist()))
