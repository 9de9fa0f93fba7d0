"""What a worker's process needs before it runs a plugin: its output kept within bounds, and no way to wait for ever."""

import os
import pdb
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import NoReturn

LONGEST_OUTPUT = 1 << 20
NO_DEBUGGER = "a debugger cannot be used on Ray. Run the study with --in-process."

_STANDARD_STREAMS = (1, 2)
_TRIM_EVERY_S = 0.05


def prepare_process() -> None:
    """Replaces Ray's handling of SIGTERM and of `breakpoint()`."""
    # Ray's handler raises SystemExit inside the model, which would be recorded as the model's error.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    sys.breakpointhook = pdb.set_trace = _refuse_debugger


def _refuse_debugger(*_: object, **__: object) -> NoReturn:
    raise RuntimeError(NO_DEBUGGER)


class Output:
    """Keeps the end of what a job prints, from Python, a compiled library or a child process."""

    def __init__(self) -> None:
        # A file rather than a pipe, which would block a writer that holds the interpreter's lock.
        self._file = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self._stream = open(1, "w", buffering=1, encoding="utf-8", errors="replace", closefd=False)  # noqa: SIM115
        self._kept = b""

    @contextmanager
    def captured(self) -> Iterator[None]:
        """Takes the process's standard output and error for a while."""
        originals, ended = list(map(os.dup, _STANDARD_STREAMS)), threading.Event()

        def keep_trimming() -> None:
            while not ended.wait(_TRIM_EVERY_S):
                if os.fstat(self._file.fileno()).st_size > LONGEST_OUTPUT:
                    self._drain()

        (trimmer := threading.Thread(target=keep_trimming, daemon=True)).start()
        try:
            for descriptor in _STANDARD_STREAMS:
                os.dup2(self._file.fileno(), descriptor)
            with redirect_stdout(self._stream), redirect_stderr(self._stream):
                yield
        finally:
            self._stream.flush()
            ended.set()
            trimmer.join()
            for descriptor, original in zip(_STANDARD_STREAMS, originals, strict=True):
                os.dup2(original, descriptor)
                os.close(original)

    def take(self) -> bytes:
        """Returns what has been kept, and forgets it."""
        self._drain()
        kept, self._kept = self._kept, b""
        return kept

    def _drain(self) -> None:
        self._file.seek(max(0, os.fstat(self._file.fileno()).st_size - LONGEST_OUTPUT))
        self._kept = (self._kept + self._file.read(LONGEST_OUTPUT))[-LONGEST_OUTPUT:]
        self._file.truncate(0)
