"""Applying a trained run to new data."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Literal

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

from swathbench.api import PathLike
from swathbench.api.datasets import image_file, is_path, named_images, named_raster
from swathbench.api.outputs import outputs_of
from swathbench.platform.errors import InputError, warn
from swathbench.platform.home import Home
from swathbench.platform.io.inputs import collecting_inputs
from swathbench.platform.layout import Table, plain_table
from swathbench.platform.pictures import files_in
from swathbench.platform.results.class_names import current_table, renamed
from swathbench.platform.results.store import Store
from swathbench.platform.stored_model import Description, restored
from swathbench.platform.study.entries import as_list

_LINES_OF_PROGRESS, _QUIET_FOR_S = 10, 10


def predict(
    run_id: str,
    source: PathLike,
    output: PathLike,
    *,
    confidence: PathLike | None = None,
    threshold: float | None = None,
    adapter: str | None = None,
    key: str | Sequence[str] | None = None,
    bands_first: bool = False,
    band_axis: int | None = None,
    scale: float | None = None,
    offset: float | None = None,
    nodata: float | Literal["none"] | None = None,
    alpha: bool | None = None,
    force: bool = False,
    plugin: Any = None,
    overwrite: bool = False,
    quiet: bool = False,
    summary: Callable[[str], None] | None = None,
    data: PathLike | None = None,
    home: PathLike | None = None,
    tracking_uri: str | None = None,
) -> Path:
    """Applies a run's own preprocessing and model: a scene gives a GeoTIFF of class codes, and images a PNG map each.

    Args:
        run_id: A finished run.
        source: A scene's file or its folder of bands, a folder of scenes or of images, one image, or a dataset's name.
        output: The GeoTIFF, or the folder for the maps.
        confidence: Also write the probability of each pixel's class to this GeoTIFF, or folder.
        threshold: Leave unclassified the pixels whose probability is below this.
        adapter: Adapt with this method instead of the run's own; `none` does not adapt.
        key: Which array or page of the file, or which files of a folder of bands.
        bands_first: The array is bands × rows × columns.
        band_axis: Or the axis that has the bands, from 1 to 3.
        scale: What the scene's stored numbers are multiplied by, in place of the file's own scale.
        offset: What is then added.
        nodata: The scene's no-data value; `none` keeps every value.
        alpha: Whether a band that is tagged alpha marks the pixels without data.
        force: Map a scene even if its values do not look like those that the model was trained on.
        plugin: The run's plugin file if it has moved, or its class if it came from a script; or a list of them.
            A dataset's plugin is named here too.
        overwrite: Replace a file that `predict` did not write, or maps in the folder.
        quiet: Show no progress.
        summary: Is given each scene's table of pixels and areas as text, as `print` can be.
        data: Where datasets are.
        home: The results folder.
        tracking_uri: Another MLflow store.
    """
    output, path = Path(output).expanduser(), Path(source).expanduser()
    store = Store(Home.choose(home, tracking_uri))
    run, files = store.run(run_id), store.model(run_id)
    plugins = [it if callable(it) else Path(it).expanduser() for it in as_list(plugin or [])]
    restore = partial(restored, plugins=plugins, adapter=adapter, project=store.home.project, known_codes=run.codes)
    progress = partial(_progress, quiet=quiet)
    if Description.read(files).task == "saliency":
        from swathbench.platform.saliency.prediction import write_maps

        if confidence is not None or threshold is not None:
            raise InputError("confidence and threshold are for classifiers. A saliency map is a probability already.")
        if path.is_file():
            images = [path]
        elif is_path(source):
            images = list(files_in(path, "images").values())
        else:
            images = named_images(str(source), data, plugins)
        with (
            outputs_of("predict", overwrite, store.home, images) as outputs,
            restore(files) as model,
            progress("Predicting", len(images)) as advance,
        ):
            write_maps(model, images, output, outputs, advance)
        return output

    from swathbench.api import scene_maps
    from swathbench.platform.classification.stored_model import ClassifierDescription, following_study

    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"threshold is a probability from 0 to 1, not {threshold:g}.")
    given = {"image_key": key, "bands_first": bands_first, "band_axis": band_axis, "scale": scale, "offset": offset}
    file = image_file(given | {"nodata": nodata, "alpha": alpha}, "predict", "--key")
    confidence_path = None if confidence is None else Path(confidence).expanduser()
    if table := current_table(store, run):
        files = following_study(renamed(files, table.class_names), table.metadata)
    if scene_maps.is_batch(path, output):
        targets, raster = scene_maps.batch_targets(path, output, confidence_path), None
        inputs = {target.source for target in targets}
    else:
        targets = [scene_maps.Target(path, output, confidence_path)]
        with collecting_inputs() as inputs:
            if is_path(source):
                raster = scene_maps.open_scene(path, file, ClassifierDescription.read(files))
            else:
                raster = file.applied_to(named_raster(str(source), data, plugins))
    outputs = outputs_of("predict", overwrite, store.home, inputs)
    for target in targets:
        target.check(outputs)
    with restore(files) as model:
        mapper = scene_maps.Mapper(model, threshold, nodata is not None or not is_path(source), force, progress)
        for made in (
            [mapper.write(raster, targets[0], outputs)] if raster else mapper.write_each(targets, file, outputs)
        ):
            _report(made, summary)
    return output


def _report(table: Table, summary: Callable[[str], None] | None) -> None:
    if summary:
        summary(plain_table(table) + "\n")
    else:
        for note in table.notes:
            warn(f"{table.title}: {note}")


@contextmanager
def _progress(title: str, total: int, quiet: bool) -> Iterator[Callable[[int], None]]:
    """A bar in a terminal. In a log, a line for each tenth of work that takes long."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=quiet or not console.is_interactive) as bar:
        work, logged = bar.add_task(escape(title), total=total), 0

        def advance(done: int) -> None:
            nonlocal logged
            bar.advance(work, done)
            task = bar.tasks[0]
            parts = int(task.completed * _LINES_OF_PROGRESS / total)
            if not quiet and not console.is_interactive and parts > logged and (task.elapsed or 0) > _QUIET_FOR_S:
                logged = parts
                console.print(f"{title}: {task.percentage:.0f}%", markup=False, highlight=False)

        yield advance
