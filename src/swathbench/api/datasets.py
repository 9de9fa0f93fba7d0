"""Fetching and inspecting datasets."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from swathbench.api import PathLike
from swathbench.api.outputs import outputs_of
from swathbench.platform import fetching
from swathbench.platform.classification.image_file import ImageFile
from swathbench.platform.classification.inspection import describe_file, describe_scene
from swathbench.platform.classification.quicklook import quicklook as draw_quicklook
from swathbench.platform.classification.scene import Scene
from swathbench.platform.errors import InputError
from swathbench.platform.home import Home, data_folder
from swathbench.platform.io.inputs import collecting_inputs
from swathbench.platform.layout import plain_table
from swathbench.platform.options import options_of, resolve
from swathbench.platform.plugins import DatasetPlugin
from swathbench.platform.rasters import Bands, Raster, raster_files
from swathbench.platform.registry import Registry
from swathbench.platform.saliency.image_set import ImageSet, describe_images
from swathbench.platform.study.datasets import OWN_FILES, OWN_FOLDERS, load_dataset
from swathbench.platform.study.entries import Entry
from swathbench.platform.tasks import Data


def fetch(
    name: str,
    *,
    mirrors: Sequence[str] = (),
    overwrite: bool = False,
    data: PathLike | None = None,
    plugins: Iterable[PathLike] = (),
) -> list[Path]:
    """Downloads a benchmark into the data folder, and returns its files. `mirrors` replace its own addresses.

    It takes `overwrite` to replace a file there that has the name of one of the benchmark's, but other content.
    """
    plugin = Registry(map(Path, plugins)).get(DatasetPlugin, name)
    outputs = outputs_of("data fetch", overwrite, Home.choose())
    return fetching.fetch(plugin, data_folder(data), mirrors, outputs, lambda message: print(message, file=sys.stderr))


def inspect(
    target: PathLike,
    labels: PathLike | None = None,
    options: Mapping[str, Any] | None = None,
    *,
    quicklook: PathLike | None = None,
    overwrite: bool = False,
    data: PathLike | None = None,
    plugins: Iterable[PathLike] = (),
) -> str:
    """Describes a file, a dataset, a folder of images and masks, or an image and its labels with `options`.

    `quicklook` names a PNG file in which to draw a scene under its labels.
    """
    path, options = Path(target).expanduser(), dict(options or {})
    picture = None if quicklook is None else Path(quicklook).expanduser()
    if picture and picture.suffix.lower() != ".png":
        raise InputError(f"the quick look is a PNG file, so {picture} should be a name that ends in .png.")
    if labels:
        entry = Entry(OWN_FILES, str(target), {"image": target, "labels": labels, **options})
    elif path.is_dir() and not _holds_one_scene(path):
        entry = Entry(OWN_FOLDERS, str(target), {"root": target, **options})
    elif is_path(target):
        if picture:
            raise InputError("a quick look shows a scene under its labels. Give the labels after the image.")
        return "\n\n".join(map(plain_table, describe_file(path, image_file(options, "a file without labels")))) + "\n"
    else:
        entry = Entry(str(target), None, options)
    with collecting_inputs() as inputs:
        loaded = _load(entry, data, plugins)
    if not isinstance(loaded, Scene):
        if picture:
            raise InputError(f"a quick look shows a scene under its labels, and {target} is a set of images.")
        assert isinstance(loaded, ImageSet)
        return plain_table(describe_images(str(target), loaded)) + "\n"
    if picture:
        with outputs_of("data inspect", overwrite, Home.choose(), inputs) as outputs:
            outputs.write(picture, draw_quicklook(loaded, str(target)))
    return plain_table(describe_scene(str(target), loaded)) + "\n"


def image_file(given: Mapping[str, Any], where: str, key_option: str = "image_key") -> ImageFile:
    """Checks the options for reading an image."""
    return ImageFile(**resolve(options_of(ImageFile, skip={"key_option"}), given, where), key_option=key_option)


def _holds_one_scene(folder: Path) -> bool:
    """A saliency dataset's images are in folders below its root."""
    below = [path for path in folder.iterdir() if path.is_dir() and not path.name.startswith(".")]
    return folder.suffix == ".gdb" or (bool(raster_files(folder)) and len(below) < 2)


def named_raster(name: str, data: PathLike | None, plugins: Iterable[Any] = ()) -> Raster:
    """A registered scene, as if it were a file."""
    scene = _load(Entry(name), data, plugins)
    if not isinstance(scene, Scene):
        raise InputError(f"{name} is not a scene.")
    values, valid = scene.imagery.values, scene.imagery.valid[..., None]
    raster = Raster.of_array(
        name, "dataset", values.shape, values.dtype, lambda at: np.where(valid[at[:2]], values[at], np.nan)
    )
    bands = Bands(scene.imagery.source.wavelengths)
    return replace(raster, georeference=scene.georeference, control=scene.grid.control, bands=bands)


def named_images(name: str, data: PathLike | None, plugins: Iterable[Any] = ()) -> list[Path]:
    """A registered saliency dataset's test images."""
    images = _load(Entry(name), data, plugins)
    if not isinstance(images, ImageSet):
        raise InputError(f"{name} is not a set of images.")
    return [picture.path for picture in images.test.images]


def is_path(target: PathLike) -> bool:
    """Whether a word names a file or folder rather than a dataset."""
    path = Path(target).expanduser()
    return bool(path.suffix) or len(path.parts) > 1 or path.exists()


def _load(entry: Entry, data: PathLike | None, plugins: Iterable[Any]) -> Data:
    return load_dataset(
        entry, Registry(it if callable(it) else Path(it) for it in plugins), Path.cwd(), data_folder(data)
    ).data
