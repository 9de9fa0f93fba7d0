"""Wall-clock timing of work that may be queued on a GPU."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

_FEWEST_CALLS, _MOST_CALLS, _ENOUGH_S = 3, 25, 0.1


class Stopwatch:
    """Adds up the time spent inside its `running` blocks."""

    def __init__(self, device: torch.device, seconds: float = 0.0) -> None:
        self.device = device
        self.seconds = seconds

    @contextmanager
    def running(self) -> Iterator[None]:
        """Times a block, with none of the GPU work queued before it and all that it queues."""
        self._wait()
        start = time.perf_counter()
        yield
        self._wait()
        self.seconds += time.perf_counter() - start

    def _wait(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)


def median_seconds(call: Callable[[], object], device: torch.device) -> float:
    """The median time of a call, after one that warms it up."""
    call()
    times: list[float] = []
    while len(times) < _FEWEST_CALLS or (len(times) < _MOST_CALLS and sum(times) < _ENOUGH_S):
        with (clock := Stopwatch(device)).running():
            call()
        times.append(clock.seconds)
    return statistics.median(times)


def latency_ms(call: Callable[[], object], device: torch.device) -> float:
    """The same in milliseconds."""
    return 1000 * median_seconds(call, device)
