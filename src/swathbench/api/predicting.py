"""Applying a trained run to new data."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import Progress

from swathbench.api import PathLike
from swathbench.api.datasets import is_path, named_images, named_raster
from swathbench.api.outputs import outputs_of
from swathbench.platform.errors import InputError
from swathbench.platform.home import Home
from swathbench.platform.io.inputs import collecting_inputs
from swathbench.platform.pictures import files_in
from swathbench.platform.rasters import open_raster
from swathbench.platform.results.class_names import current_names, renamed
from swathbench.platform.results.store import Store
from swathbench.platform.stored_model import Description, restored
from swathbench.platform.study.entries import as_list


def predict(
    run_id: str,
    source: PathLike,
    output: PathLike,
    *,
    adapter: str | None = None,
    key: str | None = None,
    bands_first: bool = False,
    plugin: Any = None,
    overwrite: bool = False,
    quiet: bool = False,
    data: PathLike | None = None,
    home: PathLike | None = None,
    tracking_uri: str | None = None,
) -> Path:
    """Applies a run's own preprocessing and model: a scene gives a GeoTIFF of class codes, and images a PNG map each.

    Args:
        run_id: A finished run.
        source: A scene's file, a folder of images or one image, or a dataset's name.
        output: The GeoTIFF, or the folder for the maps.
        adapter: Adapt with this method instead of the run's own; `none` does not adapt.
        key: Which array of a .mat file.
        bands_first: The array is bands × rows × columns.
        plugin: The run's plugin file if it has moved, or its class if it came from a script; or a list of them.
            A dataset's plugin is named here too.
        overwrite: Replace a file that `predict` did not write, or maps in the folder.
        quiet: Show no progress.
        data: Where datasets are.
        home: The results folder.
        tracking_uri: Another MLflow store.
    """
    output, path = Path(output).expanduser(), Path(source).expanduser()
    store = Store(Home.choose(home, tracking_uri))
    run, files = store.run(run_id), store.model(run_id)
    plugins = [it if callable(it) else Path(it).expanduser() for it in as_list(plugin or [])]
    if Description.read(files).task == "saliency":
        from swathbench.platform.saliency.prediction import write_maps

        if path.is_file():
            images = [path]
        elif is_path(source):
            images = list(files_in(path, "images").values())
        else:
            images = named_images(str(source), data, plugins)
        with (
            outputs_of("predict", overwrite, store.home, images) as outputs,
            restored(files, plugins, adapter, store.home.project, run.codes) as model,
            _progress(len(images), quiet) as advance,
        ):
            write_maps(model, images, output, outputs, advance)
        return output

    from swathbench.platform.classification.prediction import Prediction

    if output.suffix.lower() not in (".tif", ".tiff") or output.is_dir():
        raise InputError(f"the map is a GeoTIFF file, so {output} should be a name that ends in .tif.")
    if output.exists() and path.exists() and output.samefile(path):
        raise InputError(f"{output} is the scene itself. Choose another name for the map.")
    with collecting_inputs() as inputs:
        raster = open_raster(path, 3, key, "--key") if is_path(source) else named_raster(str(source), data, plugins)
    raster = raster.transposed((1, 2, 0) if bands_first else (0, 1, 2))
    files = renamed(files, current_names(store, run))
    with outputs_of("predict", overwrite, store.home, inputs) as outputs:
        outputs.check(output)
        with (
            restored(files, plugins, adapter, store.home.project, run.codes) as model,
            _progress(raster.shape[0], quiet) as advance,
        ):
            outputs.write(output, Prediction(model, raster).geotiff(advance))
    return output


@contextmanager
def _progress(total: int, quiet: bool) -> Iterator[Callable[[int], None]]:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=quiet or not console.is_interactive) as bar:
        work = bar.add_task("Predicting", total=total)
        yield lambda done: bar.advance(work, done)
