"""Running studies, reading their results, and listing what is registered."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from swathbench.platform import catalogue
from swathbench.platform.home import Home
from swathbench.platform.results import exporting, formats
from swathbench.platform.results.layout import plain_table
from swathbench.platform.results.status import status_table
from swathbench.platform.results.store import Store
from swathbench.platform.results.study_results import StudyResults
from swathbench.platform.study.loading import StudySource, load_study
from swathbench.platform.study.planning import plan_study
from swathbench.tune.preview import preview
from swathbench.tune.progress import Progress
from swathbench.tune.session import Execution, run_plan

if TYPE_CHECKING:
    from pandas import DataFrame

PathLike = str | Path


def run(
    study: StudySource,
    overrides: Mapping[str, Any] | None = None,
    *,
    in_process: bool = False,
    address: str | None = None,
    storage: str | None = None,
    checkpoint_every: float = Execution.checkpoint_every,
    quiet: bool = False,
    data: PathLike | None = None,
    home: PathLike | None = None,
    tracking_uri: str | None = None,
) -> "DataFrame":
    """Runs what a study lacks, and returns its `results`. A failed run raises nothing; see the `status` column.

    Args:
        study: A study file, a built-in study's name, or a mapping with a study file's keys.
        overrides: What `--set` takes, such as `{"seeds": 3}`.
        in_process: Use no Ray, for a debugger.
        address: A Ray cluster to join.
        storage: A folder or bucket that every node sees, for checkpoints.
        checkpoint_every: Seconds of training between checkpoints.
        quiet: Show no progress.
        data: Where datasets are; by default `SWATHBENCH_DATA` or `~/.cache/swathbench`.
        home: The results folder; by default `SWATHBENCH_HOME` or `./swathbench-runs`.
        tracking_uri: Another MLflow store; by default `MLFLOW_TRACKING_URI` or the one in `home`.
    """
    plan = plan_study(load_study(study, overrides, data))
    execution = Execution(address, in_process, storage, checkpoint_every)
    store = run_plan(plan, Home.choose(home, tracking_uri), execution, Progress(quiet))
    return _frame(StudyResults.load(store, plan.study.name))


def dry_run(
    study: StudySource,
    overrides: Mapping[str, Any] | None = None,
    *,
    data: PathLike | None = None,
    home: PathLike | None = None,
    tracking_uri: str | None = None,
) -> str:
    """Checks a study and lists what `run` would do."""
    return plain_table(preview(plan_study(load_study(study, overrides, data)), Home.choose(home, tracking_uri))) + "\n"


def results(name: str, *, home: PathLike | None = None, tracking_uri: str | None = None) -> "DataFrame":
    """Returns a row for each expected run, with a column for each metric and, as `params.NAME`, each option."""
    return _frame(StudyResults.load(Store(Home.choose(home, tracking_uri)), name))


def report(name: str, format: str = "text", *, home: PathLike | None = None, tracking_uri: str | None = None) -> str:
    """Writes a study's tables as `text`, `markdown` or `csv`, or its finished runs as `json`."""
    return formats.writer(format)(StudyResults.load(Store(Home.choose(home, tracking_uri)), name))


def status(name: str, *, home: PathLike | None = None, tracking_uri: str | None = None) -> str:
    """Tells what is done, running, failed and missing."""
    return plain_table(status_table(Store(Home.choose(home, tracking_uri)), name)) + "\n"


def export(name: str, folder: PathLike, *, home: PathLike | None = None, tracking_uri: str | None = None) -> list[Path]:
    """Copies each run's map, masks, confusion matrix and model into a folder, and returns the runs' folders."""
    store = Store(Home.choose(home, tracking_uri))
    return exporting.export_files(store, StudyResults.load(store, name), Path(folder).expanduser())


def winners(name: str, *, folder: PathLike = ".", home: PathLike | None = None, tracking_uri: str | None = None) -> str:
    """Writes a searched study with the winners' values pinned, as the text of a study file to be saved in `folder`."""
    return exporting.winners_study(
        StudyResults.load(Store(Home.choose(home, tracking_uri)), name).manifest, Path(folder)
    )


def list_names(kind: str, *, plugins: Iterable[PathLike] = ()) -> dict[str, str]:
    """Maps the names of the `models`, `datasets`, `splits` or `studies` to a line about each."""
    return catalogue.summaries(kind, map(Path, plugins))[0]


def show(name: str, *, plugins: Iterable[PathLike] = ()) -> str:
    """Gives the options, defaults and source of a model, dataset, split or built-in study."""
    return catalogue.describe(name, map(Path, plugins))


def _frame(study: StudyResults) -> "DataFrame":
    from pandas import DataFrame

    rows = []
    for described in study.runs():
        params, metrics = described.pop("params"), described.pop("metrics")
        rows.append(described | metrics | {f"params.{name}": value for name, value in params.items()})
    return DataFrame(rows)
