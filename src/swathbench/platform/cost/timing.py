"""Wall-clock timing of work that may be queued on a GPU."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch

from swathbench.platform.cost.contention import Contention

_ROUND_S, _MOST_CALLS = 0.03, 25
_ROUNDS, _AGREEMENT = 3, 1.2
_PAUSES_S = (0.0, 0.1, 0.3)
"""Before each attempt."""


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


class Timing(NamedTuple):
    """The time of a call, and whether it was measured undisturbed."""

    seconds: float
    steady: bool


def time_call(call: Callable[[], object], device: torch.device) -> Timing:
    """Times a call in three rounds, after one that warms it up, and repeats them while they are disturbed.

    Rounds are disturbed if they disagree with each other or with a faster one before, or had to wait for a core.
    A disturbance only ever adds time, so without steady rounds the fastest attempt is the best guess.
    """
    fastest, attempts = _round(call, device), []
    for pause in _PAUSES_S:
        time.sleep(pause)
        contention = Contention()
        rounds = [_round(call, device) for _ in range(_ROUNDS)]
        fastest = min(fastest, *rounds)
        attempts.append(statistics.median(rounds))
        if max(rounds) <= _AGREEMENT * fastest and not contention.is_high:
            return Timing(attempts[-1], True)
    return Timing(min(attempts), False)


def latency_ms(call: Callable[[], object], device: torch.device) -> float:
    """The time of a call in milliseconds."""
    return 1000 * time_call(call, device).seconds


def _round(call: Callable[[], object], device: torch.device) -> float:
    times: list[float] = []
    while len(times) < _MOST_CALLS and sum(times) < _ROUND_S:
        clock = Stopwatch(device)
        with clock.running():
            call()
        times.append(clock.seconds)
    return statistics.median(times)
