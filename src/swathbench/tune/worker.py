"""The worker's side of a trial: a Tune actor that runs one job after another."""

import io
import os
import time
import traceback
from contextlib import ExitStack, closing, redirect_stderr, redirect_stdout
from typing import Any

import ray
from ray import tune

from swathbench.platform.jobs import Result, Steps
from swathbench.tune.parcel import Parcel, Report, has_gpu

_REPORT_EVERY_S = 1
_LONGEST_OUTPUT = 1 << 20


class Worker(tune.Trainable):
    """Runs its job for about a second at each step, so that short epochs do not wait for the driver."""

    _steps: Steps[Result] | None = None
    _gpu_failed = False

    def setup(self, config: dict[str, Any]) -> None:
        """Takes a job."""
        self._parcel: Parcel = config["parcel"]
        self._steps = self._run(self._parcel)
        self._output = io.StringIO()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """Takes the next job in the same process, which has its imports and kernels ready."""
        if self._gpu_failed:  # a CUDA fault lasts as long as the process; the driver hands this job out again
            os._exit(1)
        self.cleanup()
        self.setup(new_config)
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
            with redirect_stdout(self._output), redirect_stderr(self._output):
                while True:
                    report.epochs.append(epoch := next(self._steps))
                    if epoch.number in self._parcel.pauses or time.monotonic() > due:
                        break
        except StopIteration as end:
            report.result = end.value
            if printed := self._output.getvalue()[-_LONGEST_OUTPUT:]:
                end.value.artifacts["output.txt"] = printed.encode(errors="replace")
        return {"report": report}

    def _run(self, parcel: Parcel) -> Steps[Result]:
        from swathbench.platform.runner import run_steps
        from swathbench.tune.teams import led_team

        try:
            job = parcel.open()
        except ray.exceptions.RayError:
            raise
        except Exception:
            return Result(error=traceback.format_exc())
        with ExitStack() as stack:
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
