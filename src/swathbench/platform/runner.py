"""Trains and evaluates one job. This needs neither Ray nor MLflow, so it can be debugged in one process."""

import tempfile
import traceback
from bdb import BdbQuit
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from swathbench.platform.jobs import Job, Result, Steps
from swathbench.platform.registry import importing_from
from swathbench.platform.tasks import task_named
from swathbench.platform.training.device import Device
from swathbench.platform.training.loop import seed_everything
from swathbench.platform.training.team import ALONE, Team
from swathbench.platform.versions import versions


def run_steps(job: Job, threads: int, gpu: bool, team: Team = ALONE) -> Steps[Result]:
    """Runs a job an epoch at a time. A failure comes back as a result that holds its traceback."""
    try:
        with ExitStack() as stack:
            if job.model.modules:
                stack.enter_context(_importable(job.model.modules))
            device = Device.choose(gpu and job.model.network, job.options.get("precision"), threads, team)
            stack.enter_context(device.configured())
            seed_everything(job.seed)
            result = yield from task_named(job.task).run(job, device)
    except BdbQuit:
        raise KeyboardInterrupt from None
    except (Exception, SystemExit):
        return Result(error=traceback.format_exc(), tags=versions())
    result.precision = device.precision
    result.tags |= {"hardware": device.description, **versions()}
    return result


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
        for name, source in modules.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(source)
        with importing_from(Path(folder)):
            yield
