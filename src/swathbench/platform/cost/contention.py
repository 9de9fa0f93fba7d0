"""Tells whether other programs kept this process waiting for a core."""

import time
from contextlib import suppress
from pathlib import Path

_MOST_WAITING = 0.1


class Contention:
    """Watches from the moment that it is made. Only Linux keeps this account; elsewhere nothing is seen."""

    def __init__(self) -> None:
        self._waited, self._start = _seconds_waited(), time.perf_counter()

    @property
    def is_high(self) -> bool:
        """Whether any thread has waited for over a tenth of the time since."""
        elapsed = time.perf_counter() - self._start
        waits = (seconds - self._waited.get(thread, 0) for thread, seconds in _seconds_waited().items())
        return max(waits, default=0) > _MOST_WAITING * elapsed


def _seconds_waited() -> dict[str, float]:
    waited = {}
    for file in Path("/proc/self/task").glob("*/schedstat"):
        with suppress(OSError, IndexError):  # the thread has just ended
            waited[file.parent.name] = int(file.read_bytes().split()[1]) / 1e9
    return waited
