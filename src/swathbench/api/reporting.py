"""Reading a study's results: as data, tables, figures, files and a leaderboard."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from swathbench.api import PathLike
from swathbench.api.outputs import outputs_of
from swathbench.platform.errors import InputError, warn
from swathbench.platform.home import Home
from swathbench.platform.layout import plain_table
from swathbench.platform.reports import formats
from swathbench.platform.reports.selection import Report
from swathbench.platform.results import exporting
from swathbench.platform.results.manifest import Manifest
from swathbench.platform.results.run_files import DamagedError
from swathbench.platform.results.status import status_table
from swathbench.platform.results.store import Store
from swathbench.platform.results.study_results import StudyResults

if TYPE_CHECKING:
    from pandas import DataFrame

_REFRESH_EVERY_S = 20


def results(name: str, *, home: PathLike | None = None, tracking_uri: str | None = None) -> "DataFrame":
    """Returns a row for each expected run, with a column for each metric and, as `params.NAME`, each option."""
    from pandas import DataFrame

    rows = []
    for row in StudyResults.load(Store(Home.choose(home, tracking_uri)), name).rows:
        for described in row.runs():
            params, metrics = described.pop("params"), described.pop("metrics")
            rows.append(described | metrics | {f"params.{name}": value for name, value in params.items()})
    return DataFrame(rows)


def report(
    name: str | Sequence[str],
    format: str = "text",
    *,
    figures: PathLike | None = None,
    overwrite: bool = False,
    also: Iterable[PathLike] = (),
    home: PathLike | None = None,
    tracking_uri: str | None = None,
    **options: Any,
) -> Any:
    """Writes the tables of one study or several, and returns them as text, or for `parquet` as bytes.

    Args:
        name: A study's name, or a list of them.
        format: `text`, `markdown`, `latex`, `csv`, `parquet`, `html`, or `json` for each finished run.
        figures: A folder in which to save the figures, as PNG and PDF.
        overwrite: Replace files in that folder which `report` did not write.
        also: Further results folders or MLflow addresses in which to look for the studies.
        home: The results folder.
        tracking_uri: Another MLflow store.
        options: The keys of a study's `report` section: `layout`, `over`, `metric`, `against`, `rows`, `prices`,
            `published`.
    """
    write, first = formats.writer(format), Home.choose(home, tracking_uri)
    others = (
        Home.choose(first.folder, str(it)) if "://" in str(it) else Home(Path(it).expanduser().resolve()) for it in also
    )
    stores, studies = [Store(place) for place in (first, *others)], list[StudyResults]()
    for study in [name] if isinstance(name, str) else name:
        having = [store for store in stores if study in store.studies()]
        studies += [StudyResults.load(store, study) for store in having or stores[:1]]
    chosen = Report.of(studies, options)
    written = write(chosen)
    if figures:
        from swathbench.platform.reports.figures import save_figures

        with outputs_of("report", overwrite, first) as outputs:
            save_figures(chosen, Path(figures).expanduser(), outputs)
    return written


def board(
    name: str | None = None,
    port: int | None = None,
    *,
    announce: Callable[[str, str], None] = print,
    home: PathLike | None = None,
    tracking_uri: str | None = None,
) -> None:
    """Serves a study's leaderboard, or every study's, until it is interrupted. `announce` gets each name and link."""
    from swathbench.platform.reports.board import refresh_board
    from swathbench.platform.results.server import served_ui

    store = Store(Home.choose(home, tracking_uri))
    names = [name] if name else [it for it, experiment in store.studies().items() if _has_a_plan(store, experiment)]
    if not names:
        raise InputError(f"there is no study in {store.location} yet. Run one first.")
    places = {study: refresh_board(store, study) for study in names}
    with suppress(KeyboardInterrupt), served_ui(store.home, port) as (address, is_up):
        for study, place in places.items():
            announce(study, address + place)
        while is_up():
            started = time.monotonic()
            for study in names:
                refresh_board(store, study)
            # A large store is looked at less often, so that the board takes little from trials that are running.
            time.sleep(max(_REFRESH_EVERY_S, 50 * (time.monotonic() - started)))


def register(run_id: str, name: str, *, home: PathLike | None = None, tracking_uri: str | None = None) -> str:
    """Adds a run's model to MLflow's model registry, and returns the URI that `mlflow.pyfunc.load_model` takes."""
    from swathbench.platform.results.registering import register_model

    return register_model(Store(Home.choose(home, tracking_uri)), run_id, name)


def status(name: str, *, home: PathLike | None = None, tracking_uri: str | None = None) -> str:
    """Tells what is done, running, failed and missing."""
    return plain_table(status_table(Store(Home.choose(home, tracking_uri)), name)) + "\n"


def export(
    name: str,
    folder: PathLike,
    *,
    overwrite: bool = False,
    home: PathLike | None = None,
    tracking_uri: str | None = None,
) -> list[Path]:
    """Copies each run's files into a folder, and returns the runs' folders.

    They replace an earlier export there. It takes `overwrite` if that was of another study, or has been changed.
    """
    store = Store(Home.choose(home, tracking_uri))
    outputs = outputs_of(f"export {name}", overwrite, store.home)
    return exporting.export_files(store, StudyResults.load(store, name), Path(folder).expanduser(), outputs)


def winners(name: str, *, folder: PathLike = ".", home: PathLike | None = None, tracking_uri: str | None = None) -> str:
    """Writes a searched study with the winners' values pinned, as the text of a study file to be saved in `folder`."""
    manifest = StudyResults.load(Store(Home.choose(home, tracking_uri)), name).manifest
    return exporting.winners_study(manifest, Path(folder))


def _has_a_plan(store: Store, experiment: str) -> bool:
    try:
        return Manifest.stored(store, experiment) is not None
    except DamagedError as error:
        warn(str(error))
        return False
