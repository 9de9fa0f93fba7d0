"""Runs a study's work in this process, one job at a time, so that a debugger can follow it."""

import signal
import threading
import time
import traceback
from bdb import BdbQuit
from collections.abc import Iterator
from contextlib import closing, contextmanager

from swathbench.platform.errors import InputError
from swathbench.platform.jobs import Result
from swathbench.platform.runner import run_steps
from swathbench.tune.agenda import Agenda
from swathbench.tune.deadlines import Overdue
from swathbench.tune.resources import Request
from swathbench.tune.ticket import Ticket

_LOOK_EVERY_S, _CLEAN_UP_S = 0.2, 5


class _OverdueError(BaseException):
    """Not an `Exception`, so that it passes a model's own handlers."""

    def __init__(self, overdue: Overdue) -> None:
        self.overdue = overdue


def run_in_process(agenda: Agenda, requests: dict[bool, Request]) -> None:
    """Works through the agenda."""
    if any(request.processes > 1 for request in requests.values()):
        raise InputError("--in-process trains on one GPU at most. Add --set resources.gpus=1, or leave the flag out.")
    while ticket := agenda.take():
        try:
            job = agenda.job(ticket)
        except InputError:  # such as a source model whose files are gone
            agenda.ended(ticket, Result(error=traceback.format_exc()))
            continue
        request = requests[ticket.network]
        agenda.started(ticket)
        with closing(run_steps(job, request.cpus, bool(request.gpus))) as steps:
            try:
                while True:
                    with _watched(agenda, ticket):
                        epoch = next(steps)
                    if not agenda.advanced(ticket, epoch):
                        break
            except StopIteration as end:
                agenda.ended(ticket, end.value)
            except _OverdueError as error:
                agenda.timed_out(ticket, error.overdue)
            except BdbQuit:
                raise KeyboardInterrupt from None


@contextmanager
def _watched(agenda: Agenda, ticket: Ticket) -> Iterator[None]:
    """Interrupts overdue work with a timer's signal, which only the main thread can have."""

    def look(*_: object) -> None:
        if overdue := agenda.overdue(ticket):
            signal.setitimer(signal.ITIMER_REAL, _CLEAN_UP_S, _CLEAN_UP_S)
            raise _OverdueError(overdue)

    if overdue := agenda.overdue(ticket):
        raise _OverdueError(overdue)
    can_signal = hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()
    if not can_signal or not agenda.has_deadlines:
        yield
        return
    handler, start = signal.signal(signal.SIGALRM, look), time.monotonic()
    delay, interval = signal.setitimer(signal.ITIMER_REAL, _LOOK_EVERY_S, _LOOK_EVERY_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler or signal.SIG_DFL)
        if delay:  # the calling program's own timer
            signal.setitimer(signal.ITIMER_REAL, max(delay - (time.monotonic() - start), 1e-3), interval)
