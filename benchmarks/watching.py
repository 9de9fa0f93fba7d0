"""Runs Python in a process of its own, and watches its time and memory."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress

import psutil


def watch(*words: str, with_children: bool = False, every_s: float = 0.2) -> tuple[float, list[float]]:
    """Returns the seconds from start to exit, and the resident memory in MiB along the way."""
    start, memory = time.perf_counter(), []
    process = psutil.Popen([sys.executable, *words], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.returncode is None:
        with suppress(psutil.Error):
            family = [process, *(process.children(recursive=True) if with_children else [])]
            memory.append(sum(member.memory_info().rss for member in family) / 2**20)
        with suppress(psutil.TimeoutExpired):
            process.wait(every_s)
    if process.returncode:
        raise RuntimeError(f"python {' '.join(words)} ended with {process.returncode}")
    return time.perf_counter() - start, memory


@contextmanager
def in_new_folder() -> Iterator[None]:
    """Works in a temporary folder, with a results folder of its own."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ.update(SWATHBENCH_HOME=f"{folder}/home", MLFLOW_TRACKING_URI="")
        yield
