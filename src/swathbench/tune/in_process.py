"""Runs a study's work in this process, one job at a time, so that a debugger can follow it."""

import traceback
from contextlib import closing

from swathbench.platform.errors import InputError
from swathbench.platform.jobs import Result
from swathbench.platform.runner import run_steps
from swathbench.tune.agenda import Agenda
from swathbench.tune.resources import Request


def run_in_process(agenda: Agenda, requests: dict[bool, Request]) -> None:
    """Works through the agenda."""
    if any(request.processes > 1 for request in requests.values()):
        raise InputError("--in-process trains on one GPU at most. Add --set resources.gpus=1, or leave the flag out.")
    while ticket := agenda.take():
        request = requests[ticket.network]
        agenda.started(ticket)
        try:
            job = agenda.job(ticket)
        except InputError:  # such as a source model whose files are gone
            agenda.ended(ticket, Result(error=traceback.format_exc()))
            continue
        with closing(run_steps(job, request.cpus, bool(request.gpus))) as steps:
            try:
                while agenda.advanced(ticket, next(steps)):
                    pass
            except StopIteration as end:
                agenda.ended(ticket, end.value)
