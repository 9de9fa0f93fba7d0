"""The worker's side of a trial: a Tune actor that runs one job after another."""

import importlib
import os
import time
import traceback
from bdb import BdbQuit
from contextlib import ExitStack, closing
from typing import Any

import ray
from ray import tune

from swathbench.platform.jobs import Result, Steps
from swathbench.tune.parcel import Parcel, Report, has_gpu
from swathbench.tune.worker_process import NO_DEBUGGER, Output, prepare_process

_REPORT_EVERY_S = 1


class Worker(tune.Trainable):
    """Runs its job for about a second at each step, so that short epochs do not wait for the driver."""

    _steps: Steps[Result] | None = None
    _gpu_failed = False

    def setup(self, config: dict[str, Any]) -> None:
        """Gets the process ready, and takes its first job."""
        prepare_process()
        importlib.import_module("swathbench.tune.teams")  # with PyTorch, before the job's time starts to count
        self._output = Output()
        self._take(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """Takes the next job in the same process, which has its imports and kernels ready."""
        if self._gpu_failed:  # a CUDA fault lasts as long as the process; the driver hands this job out again
            os._exit(1)
        self.cleanup()
        self._output.take()
        self._take(new_config)
        return True

    def cleanup(self) -> None:
        """Frees what a stopped job holds."""
        if self._steps:
            self._steps.close()

    def step(self) -> dict[str, Any]:
        """Trains until a report is due."""
        assert self._steps
        report, due = Report(), time.monotonic() + _REPORT_EVERY_S
        try:
            with self._output.captured():
                while True:
                    report.epochs.append(epoch := next(self._steps))
                    if epoch.number in self._parcel.pauses or time.monotonic() > due:
                        break
        except StopIteration as end:
            report.result = end.value
            if printed := self._output.take():
                end.value.artifacts["output.txt"] = printed
        except BdbQuit:
            report.result = Result(error=f"RuntimeError: {NO_DEBUGGER}")
        return {"report": report}

    def _take(self, config: dict[str, Any]) -> None:
        self._parcel: Parcel = config["parcel"]
        self._steps = self._run(self._parcel)

    def _run(self, parcel: Parcel) -> Steps[Result]:
        from swathbench.platform.runner import run_steps
        from swathbench.tune.teams import led_team

        with ExitStack() as stack:
            try:
                job = stack.enter_context(parcel.opened())
            except ray.exceptions.RayError:
                raise
            except Exception:
                return Result(error=traceback.format_exc())
            team, explain = stack.enter_context(led_team(parcel))
            steps = run_steps(job, parcel.request.cpus, has_gpu(), team, parcel.shared)
            result = yield from stack.enter_context(closing(steps))
            if result.error:
                result.error = explain(result.error)
                self._gpu_failed = has_gpu() and not _gpu_works()
        return result


def _gpu_works() -> bool:
    import torch

    try:
        torch.cuda.empty_cache()
        return bool(torch.rand(1, device="cuda") < 2)
    except RuntimeError:
        return False
