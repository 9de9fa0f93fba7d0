"""Trains and evaluates one job. This needs neither Ray nor MLflow, so it can be debugged in one process."""

import traceback
from bdb import BdbQuit
from contextlib import ExitStack
from dataclasses import replace

from swathbench.platform.cost.contention import Contention
from swathbench.platform.jobs import Job, Result, Steps, importable
from swathbench.platform.results.records import Tag
from swathbench.platform.tasks import task_named
from swathbench.platform.training.device import Device, LowPrecisionError
from swathbench.platform.training.loop import seed_everything
from swathbench.platform.training.team import ALONE, Team
from swathbench.platform.versions import versions


def run_steps(job: Job, threads: int, gpu: bool, team: Team = ALONE, shared: bool = False) -> Steps[Result]:
    """Runs a job an epoch at a time. A failure comes back as a result that holds its traceback."""
    try:
        with ExitStack() as stack:
            unhashed = stack.enter_context(importable(job.blueprints))
            device = Device.choose(gpu and job.model.network, job.options.get("precision"), threads, team)
            stack.enter_context((device := replace(device, shared=shared)).configured())
            try:
                result = yield from _attempt(job, device)
            except LowPrecisionError:
                if job.options["precision"] != "auto":
                    raise
                result = yield from _attempt(job, device := replace(device, precision="fp32"))
    except BdbQuit:
        raise
    except (Exception, SystemExit):
        return Result(error=traceback.format_exc(), tags=versions())
    result.precision, result.unhashed = device.precision, unhashed
    result.tags |= {"hardware": device.description, **versions()}
    return result


def _attempt(job: Job, device: Device) -> Steps[Result]:
    seed_everything(job.seed)
    task = task_named(job.task)
    if job.timing:
        return Result(task.time(job, device))
    contention = Contention() if job.wanted is None else None
    result = yield from task.run(job, device)
    if contention and contention.is_high:
        result.tags[Tag.DISTURBED] = "true"
    return result


def run_job(job: Job, threads: int, gpu: bool, team: Team = ALONE) -> Result:
    """Runs a job to its end."""
    steps = run_steps(job, threads, gpu, team)
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return end.value
