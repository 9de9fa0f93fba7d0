"""How many threads a process may use, and mapping over them."""

import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")


def thread_limit() -> int | None:
    """What `OMP_NUM_THREADS` allows, if it is set."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(outermost) or None if outermost.isdecimal() else None


def usable_threads() -> int:
    """The cores that this process may use, within a container's quota and `OMP_NUM_THREADS`."""
    from joblib import cpu_count

    return min(cpu_count(), thread_limit() or sys.maxsize)


def on_threads(function: Callable[[A], B], items: Iterable[A], threads: int) -> list[B]:
    """Maps in order. Decoding, filtering and the metrics' kernels all let go of the interpreter."""
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))
