"""Finds a benchmark's files anywhere under the data folder, by their usual names and by their shape."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from pathlib import Path
from typing import NoReturn

import numpy as np

from swathbench.platform.classification.band_choice import WATER_BANDS, without_water_bands
from swathbench.platform.classification.scene import Scene
from swathbench.platform.errors import InputError
from swathbench.platform.labels.regions import Regions
from swathbench.platform.plugins import Download
from swathbench.platform.rasters import Raster, RasterOptions, rasters_in

_DEEPEST = 5


def from_ehu(path: str, sha256: str, mirror: str | None = None) -> Download:
    """A file of the University of the Basque Country's collection, and its copy in a Hugging Face dataset."""
    name = path.rpartition("/")[2]
    mirrors = [f"https://huggingface.co/datasets/{mirror}/resolve/main/{name}"] if mirror else []
    return Download(name, sha256, (f"https://www.ehu.eus/ccwintco/uploads/{path}", *mirrors))


@dataclass(frozen=True)
class Finder:
    """One benchmark in a data folder. A file is given as `NAME`, or `NAME:KEY` for an array of a .mat file.

    Re-packs share names such as `gt.mat` and store their axes in any order, so the shape decides.
    """

    name: str
    folder: Path
    shape: tuple[int, int, int]

    def scene(
        self,
        images: Sequence[str],
        labels: Sequence[str],
        classes: Sequence[str] | dict[int, str],
        credit: str,
        splits: Sequence[tuple[str, str]] = (),
    ) -> Scene:
        """Loads the first of the `images` and `labels` that is there. `splits` are pairs of training and test files."""
        image, bands = self._first(images, self.shape), None
        for shape in WATER_BANDS:
            if not image and shape[:2] == self.shape[:2]:
                image, bands = self._first(images, shape), without_water_bands(shape)
        image = image or self._missing(images)
        if found := self._first(labels, (*self.shape[:2], 1)):
            codes = found.read_codes()
        else:
            codes = np.fmax(*(self.masks(splits) or self._missing(labels)).values())
        names = classes if isinstance(classes, dict) else dict(enumerate(classes, 1))
        values, grid, wavelengths = image.read(bands), image.grid, image.bands.take(bands).wavelengths
        del image  # a MATLAB v5 array is still held there
        scene = Scene(
            values, codes, class_names=names, wavelengths=wavelengths, credit=credit, masks=lambda: self.masks(splits)
        )
        scene.grid = replace(grid, shape=self.shape)
        if bands:
            water = WATER_BANDS[grid.shape][1]
            scene.reading_notes.append(f"{grid.name} is the uncorrected scene, so its bands {water} are dropped.")
        return scene

    def masks(self, splits: Sequence[tuple[str, str]]) -> dict[str, np.ndarray]:
        """Reads the first pair of training and test files that is there, if any."""
        for pair in splits:
            train, test = (self._first([name], (*self.shape[:2], 1)) for name in pair)
            if train and test:
                return {"train": train.read_codes(), "test": test.read_codes()}
        return {}

    @cached_property
    def _files(self) -> dict[str, list[Path]]:
        files = defaultdict(list)
        for folder, below, names in os.walk(self.folder, followlinks=True):
            shallow = len(Path(folder).relative_to(self.folder).parts) < _DEEPEST
            below[:] = sorted(name for name in below if shallow and not name.startswith((".", "__MACOSX")))
            for name in names:
                files[name.casefold()].append(Path(folder, name))
        return files

    def _first(self, wanted: Sequence[str], shape: tuple[int, int, int]) -> Raster | None:
        for name, _, key in (it.partition(":") for it in wanted):
            for path in self._files.get(name.casefold(), []):
                for raster in _rasters_in(path, key, shape):
                    return raster.transposed(
                        next(it for it in permutations(range(3)) if tuple(raster.shape[axis] for axis in it) == shape)
                    )
        return None

    def _missing(self, wanted: Sequence[str]) -> NoReturn:
        names = list(dict.fromkeys(name.partition(":")[0] for name in wanted))
        present = [str(path) for name in names for path in self._files.get(name.casefold(), [])]
        misfits = (
            f" {', '.join(present)}: not {'×'.join(map(str, self.shape))}, or several arrays are." if present else ""
        )
        raise InputError(
            f"found none of {', '.join(names)} under {self.folder}.{misfits} "
            f"Run `swathbench data fetch {self.name}`, or name the folder with --data or SWATHBENCH_DATA."
        )


def _rasters_in(path: Path, key: str, shape: tuple[int, int, int]) -> list[Raster]:
    if path.suffix.lower() in (".txt", ".zip"):
        return [_numbered_regions(path, shape)]
    rasters = rasters_in(path, RasterOptions())
    fitting = [name for name, raster in rasters.items() if sorted(raster.shape) == sorted(shape)]
    chosen = [name for name in fitting if name == key] if key else fitting
    return [rasters[chosen[0]]] if len(chosen) == 1 else []


def _numbered_regions(path: Path, shape: tuple[int, int, int]) -> Raster:
    """A benchmark's regions are its classes, in order from 1."""
    regions = Regions.read(path)
    regions.check_within(shape)
    labels = np.zeros(shape[:2], np.uint8)
    labels[tuple(regions.points.T)] = regions.members + 1
    return Raster.of_array(str(path), "ENVI regions", labels.shape, labels.dtype, labels.__getitem__)
