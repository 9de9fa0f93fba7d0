"""Running studies."""

import gc
import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from swathbench.api import PathLike
from swathbench.api.reporting import results
from swathbench.platform.home import Home
from swathbench.platform.layout import plain_table
from swathbench.platform.study.loading import StudySource, load_study
from swathbench.platform.study.planning import plan_study
from swathbench.platform.training.settings import keeping_generators
from swathbench.tune.preview import preview
from swathbench.tune.progress import Progress
from swathbench.tune.session import Execution, run_plan

if TYPE_CHECKING:
    from pandas import DataFrame


def run(
    study: StudySource,
    overrides: Mapping[str, Any] | None = None,
    *,
    in_process: bool = False,
    address: str | None = None,
    storage: str | None = None,
    checkpoint_every: float = Execution.checkpoint_every,
    retime: bool = False,
    quiet: bool = False,
    data: PathLike | None = None,
    home: PathLike | None = None,
    tracking_uri: str | None = None,
) -> "DataFrame":
    """Runs what a study lacks, and returns its `results`. A failed run raises nothing; see the `status` column.

    Args:
        study: A study file, a built-in study's name, or a mapping with a study file's keys, in which a decorated
            class may stand for its name.
        overrides: What `--set` takes, such as `{"seeds": 3}`.
        in_process: Use no Ray, for a debugger.
        address: A Ray cluster to join.
        storage: A folder or bucket that every node sees, for checkpoints.
        checkpoint_every: Seconds of training between checkpoints.
        retime: Measure latency, throughput and joules again from the stored weights, and recount runs of 0.1.
        quiet: Show no progress.
        data: Where datasets are; by default `SWATHBENCH_DATA` or `~/.cache/swathbench`.
        home: The results folder; by default `SWATHBENCH_HOME` or `./swathbench-runs`.
        tracking_uri: Another MLflow store; by default `MLFLOW_TRACKING_URI` or the one in `home`.
    """
    place = Home.choose(home, tracking_uri)
    execution, loaded = (
        Execution(address, in_process, storage, checkpoint_every, retime),
        load_study(study, overrides, data),
    )
    with keeping_generators():
        plan = plan_study(loaded, place)
        run_plan(plan, place, execution, Progress(quiet))
    datasets = [weakref.ref(row.setting.condition.data) for row in plan.rows]
    del plan
    if any(dataset() for dataset in datasets):  # held in a cycle, until Python next happened to look for those
        gc.collect()
    return results(loaded.name, home=home, tracking_uri=tracking_uri)


def dry_run(
    study: StudySource,
    overrides: Mapping[str, Any] | None = None,
    *,
    data: PathLike | None = None,
    home: PathLike | None = None,
    tracking_uri: str | None = None,
) -> str:
    """Checks a study and lists what `run` would do."""
    place = Home.choose(home, tracking_uri)
    with keeping_generators():
        return plain_table(preview(plan_study(load_study(study, overrides, data), place), place)) + "\n"
