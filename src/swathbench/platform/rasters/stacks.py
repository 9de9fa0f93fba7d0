"""Makes one raster of several: the files of a folder, the pages of a TIFF, or the arrays of a file."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import accumulate

import numpy as np

from swathbench.platform.errors import InputError, suggest
from swathbench.platform.rasters.bands import Bands
from swathbench.platform.rasters.gdal import gdal_settings
from swathbench.platform.rasters.raster import Raster, Window

Keys = str | Sequence[str]

# Sentinel-2 has a band 8A.
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)(a(?![a-z]))?")


def most_kept_open() -> int:
    """How many parts of a stack may stay open, which leaves half of the system's limit to everything else."""
    return os.sysconf("SC_OPEN_MAX") // 2 if hasattr(os, "sysconf") else sys.maxsize


def stacked(name: str, format: str, parts: Sequence[Raster]) -> Raster:
    """Joins the bands of rasters that are on one grid."""
    first = parts[0]
    for part in parts:
        if part.shape[:2] != first.shape[:2]:
            sizes = [f"{raster.shape[0]}×{raster.shape[1]}" for raster in (first, part)]
            raise InputError(f"{first.name} is {sizes[0]}, but {part.name} is {sizes[1]}. Resample them to one grid.")
        if first.georeference and part.georeference and not part.georeference.same_grid(first.georeference, part.shape):
            raise InputError(f"{first.name} and {part.name} lie in different places. Resample them to one grid.")
    counts = [part.shape[2] for part in parts]
    starts = [0, *accumulate(counts)]
    same_nodata = len({str(part.nodata) for part in parts}) == 1

    def fetch(window: Window) -> np.ndarray:
        low, high, _ = window[2].indices(starts[-1])
        pieces = []
        with gdal_settings():
            for part, start, count in zip(parts, starts, counts, strict=False):
                if (own := slice(max(low - start, 0), min(high - start, count))).start < own.stop:
                    piece = part.fetch((*window[:2], own)) if same_nodata else part.window(*window[:2])[..., own]
                    pieces.append(np.moveaxis(piece, -1, 0))
        return np.moveaxis(np.concatenate(pieces), 0, -1)

    return replace(
        first,
        name=name,
        format=format,
        shape=(*first.shape[:2], starts[-1]),
        fetch=fetch,
        nodata=first.nodata if same_nodata else (),
        bands=Bands.joined([part.bands for part in parts], counts),
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
    )


def named(keys: Keys, names: Collection[str], where: object, what: str) -> list[str]:
    """Finds what some keys name, in their order. A key may have wildcards, whose matches are in numerical order."""
    found = []
    for key in [keys] if isinstance(keys, str) else keys:
        matches = [key] if key in names else in_numerical_order([name for name in names if fnmatchcase(name, key)])
        if not matches:
            raise InputError(f"{where} has no {what} called '{key}'. {suggest(key, names)}")
        found += matches
    return found


def in_numerical_order(names: Collection[str]) -> list[str]:
    """Sorts B2 before B10."""
    return sorted(names, key=lambda name: (_numbers_in(name), name))


def numbered_series(names: Collection[str]) -> list[list[str]]:
    """Finds the groups of names that differ by one number alone."""
    groups = defaultdict(list)
    for name in names:
        groups[_NUMBER.sub("#", name.casefold())].append(name)
    series = []
    for group in groups.values():
        varying = [len(set(column)) > 1 for column in zip(*map(_numbers_in, group), strict=True)]
        if sum(varying) == 1:
            series.append(in_numerical_order(group))
    return series


def _numbers_in(name: str) -> list[tuple[float, str]]:
    return [(float(number), letter) for number, letter in _NUMBER.findall(name.casefold())]
