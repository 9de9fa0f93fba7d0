"""Trains and evaluates one job. This needs neither Ray nor MLflow, so it can be debugged in one process."""

import tempfile
import traceback
from bdb import BdbQuit
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from swathbench.platform.home import write_files
from swathbench.platform.jobs import Job, Result, Steps
from swathbench.platform.registry import importing_from
from swathbench.platform.tasks import task_named
from swathbench.platform.training.device import Device, LowPrecisionError
from swathbench.platform.training.loop import seed_everything
from swathbench.platform.training.team import ALONE, Team
from swathbench.platform.versions import versions


def run_steps(job: Job, threads: int, gpu: bool, team: Team = ALONE, shared: bool = False) -> Steps[Result]:
    """Runs a job an epoch at a time. A failure comes back as a result that holds its traceback."""
    try:
        with ExitStack() as stack:
            if modules := {name: text for it in job.blueprints for name, text in it.modules.items()}:
                stack.enter_context(_importable(modules))
            device = Device.choose(gpu and job.model.network, job.options.get("precision"), threads, team)
            stack.enter_context((device := replace(device, shared=shared)).configured())
            try:
                result = yield from _attempt(job, device)
            except LowPrecisionError:
                if job.options["precision"] != "auto":
                    raise
                result = yield from _attempt(job, device := replace(device, precision="fp32"))
    except BdbQuit:
        raise KeyboardInterrupt from None
    except (Exception, SystemExit):
        return Result(error=traceback.format_exc(), tags=versions())
    result.precision = device.precision
    result.tags |= {"hardware": device.description, **versions()}
    return result


def _attempt(job: Job, device: Device) -> Steps[Result]:
    seed_everything(job.seed)
    task = task_named(job.task)
    return Result(task.time(job, device)) if job.timing else (yield from task.run(job, device))


def run_job(job: Job, threads: int, gpu: bool, team: Team = ALONE) -> Result:
    """Runs a job to its end."""
    steps = run_steps(job, threads, gpu, team)
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return end.value


@contextmanager
def _importable(modules: Mapping[str, bytes]) -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="swathbench-plugin-") as folder:
        write_files(Path(folder), modules)
        with importing_from(Path(folder)):
            yield
