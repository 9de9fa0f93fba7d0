"""Wall-clock timing of work that may be queued on a GPU."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

_LATENCY_CALLS = 9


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


def latency_ms(call: Callable[[], object], device: torch.device) -> float:
    """The median time of a call, after one that warms it up."""
    call()
    clocks = [Stopwatch(device) for _ in range(_LATENCY_CALLS)]
    for clock in clocks:
        with clock.running():
            call()
    return 1000 * statistics.median(clock.seconds for clock in clocks)
