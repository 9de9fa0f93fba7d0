"""Fetching, inspecting and classifying scenes."""

import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from swathbench.platform import fetching
from swathbench.platform.classification.inspection import describe_file, describe_scene
from swathbench.platform.classification.scene import Scene
from swathbench.platform.errors import InputError
from swathbench.platform.home import Home, data_folder
from swathbench.platform.plugins import DatasetPlugin
from swathbench.platform.rasters import Raster, open_raster
from swathbench.platform.registry import Registry
from swathbench.platform.results.layout import plain_table
from swathbench.platform.results.store import Store
from swathbench.platform.study.datasets import OWN_FILES, load_dataset
from swathbench.platform.study.entries import Entry
from swathbench.tune.resources import this_machine

PathLike = str | Path


def fetch(
    name: str, *, mirrors: Sequence[str] = (), data: PathLike | None = None, plugins: Iterable[PathLike] = ()
) -> list[Path]:
    """Downloads a benchmark into the data folder, and returns its files. `mirrors` replace its own addresses."""
    plugin = Registry(map(Path, plugins)).get(DatasetPlugin, name)
    return fetching.fetch(plugin, data_folder(data), mirrors, lambda message: print(message, file=sys.stderr))


def inspect(
    target: PathLike,
    labels: PathLike | None = None,
    options: Mapping[str, Any] | None = None,
    *,
    data: PathLike | None = None,
    plugins: Iterable[PathLike] = (),
) -> str:
    """Describes a file, a dataset, or an image and its labels with a dataset entry's `options`."""
    if labels:
        entry = Entry(OWN_FILES, str(target), {"image": target, "labels": labels, **(options or {})})
    elif _is_path(target):
        if options:
            raise InputError("options apply to a scene. Give the labels after the image.")
        return "\n\n".join(map(plain_table, describe_file(Path(target).expanduser()))) + "\n"
    else:
        entry = Entry(str(target), None, options or {})
    return plain_table(describe_scene(str(target), _scene(entry, data, plugins))) + "\n"


def predict(
    run_id: str,
    scene: PathLike,
    output: PathLike,
    *,
    key: str | None = None,
    bands_first: bool = False,
    plugin: PathLike | None = None,
    quiet: bool = False,
    data: PathLike | None = None,
    home: PathLike | None = None,
    tracking_uri: str | None = None,
) -> Path:
    """Classifies a scene with a run's own preprocessing and model, and writes a GeoTIFF of class codes.

    Args:
        run_id: A finished run.
        scene: An image file, or a dataset's name.
        output: The GeoTIFF.
        key: Which array of a .mat file.
        bands_first: The array is bands × rows × columns.
        plugin: The model's plugin file, if it has moved.
        quiet: Show no progress.
        data: Where datasets are.
        home: The results folder.
        tracking_uri: Another MLflow store.
    """
    from rich.console import Console
    from rich.progress import Progress

    from swathbench.platform.classification.prediction import Prediction
    from swathbench.platform.classification.stored_model import read_description, stored_setting

    output, path = Path(output).expanduser(), Path(scene).expanduser()
    if output.suffix.lower() not in (".tif", ".tiff") or output.is_dir():
        raise InputError(f"the map is a GeoTIFF file, so {output} should be a name that ends in .tif.")
    if output.exists() and path.exists() and output.samefile(path):
        raise InputError(f"{output} is the scene itself. Choose another name for the map.")
    raster = (
        open_raster(path, 3, key, "--key")
        if _is_path(scene)
        else _as_raster(str(scene), _scene(Entry(str(scene)), data))
    )
    machine = this_machine()
    with tempfile.TemporaryDirectory() as folder:
        stored = Store(Home.choose(home, tracking_uri)).model(run_id, Path(folder))
        description, projection = read_description(stored)
        prediction = Prediction(
            description, projection, raster := raster.transposed((1, 2, 0) if bands_first else (0, 1, 2))
        )
        console = Console(stderr=True)
        with (
            stored_setting(description, Path(plugin) if plugin else None, bool(machine.gpus), machine.cpus) as setting,
            Progress(console=console, transient=True, disable=quiet or not console.is_interactive) as bar,
        ):
            rows = bar.add_task("Classifying", total=raster.shape[0])
            prediction.write(setting, stored, output, lambda done: bar.advance(rows, done))
    return output


def _is_path(target: PathLike) -> bool:
    path = Path(target).expanduser()
    return bool(path.suffix) or len(path.parts) > 1 or path.is_file()


def _scene(entry: Entry, data: PathLike | None, plugins: Iterable[PathLike] = ()) -> Scene:
    scene = load_dataset(entry, Registry(map(Path, plugins)), Path.cwd(), data_folder(data)).data
    if not isinstance(scene, Scene):
        raise InputError(f"{entry.name} is not a scene.")
    return scene


def _as_raster(name: str, scene: Scene) -> Raster:
    values, valid = scene.imagery.values, scene.imagery.valid[..., None]
    raster = Raster.of_array(
        name, "dataset", values.shape, values.dtype, lambda at: np.where(valid[at], values[at], np.nan)
    )
    return replace(raster, georeference=scene.georeference)
