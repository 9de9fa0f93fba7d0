"""The files that a classification run leaves: its map, confusion matrix and masks."""

import colorsys
import math
from collections.abc import Iterable, Mapping

import numpy as np

from swathbench.platform.classification.metrics import Confusion
from swathbench.platform.classification.pixels import Split
from swathbench.platform.classification.scene import UNLABELLED, Imagery
from swathbench.platform.io.arrays import array_file
from swathbench.platform.labels.colours import colour_word
from swathbench.platform.pictures import png
from swathbench.platform.rasters.raster import Colour
from swathbench.platform.text import csv_text

_MAP_SIDE = 600
_FALSE_COLOUR_SIDE = 1000
# Colour infrared, true colour, and one for a sensor of the short-wave infrared alone.
_COMPOSITES_NM, _NEAR_NM = ((850, 660, 550), (650, 550, 470), (2200, 1650, 1050)), 70
_COMPOSITE_BY_POSITION = (0.6, 0.25, 0.1)
_GOLDEN_TURN = 0.381966


def map_files(predicted: np.ndarray, colours: Mapping[int, Colour]) -> dict[str, bytes]:
    """Writes class codes [H, W], −1 where nothing was predicted, as an array and a picture."""
    palette = np.array([(0, 0, 0), *colours.values()], np.uint8)
    codes = np.array([UNLABELLED, *colours], predicted.dtype)
    picture = np.stack([palette[codes.searchsorted(row)] for row in predicted])
    return {**array_file("map.npy", predicted), "map.png": _zoomed(picture)}


def legend_file(names: Mapping[int, str], colours: Mapping[int, Colour]) -> dict[str, bytes]:
    """Writes each class's code, name and colour."""
    legend = [(code, names[code], colour_word(colour)) for code, colour in colours.items()]
    return {"classes.csv": csv_text([("code", "class", "colour"), *legend]).encode()}


def confusion_file(confusion: Confusion, names: Mapping[int, str]) -> dict[str, bytes]:
    """Writes the test pixels' counts: a row for each true class, a column for each predicted one."""
    classes = [names[code] for code in confusion.codes]
    rows = [[name, *counts] for name, counts in zip(classes, confusion.counts.tolist(), strict=True)]
    return {"confusion.csv": csv_text([["true \\ predicted", *classes], *rows]).encode()}


def mask_files(split: Split) -> dict[str, bytes]:
    """Writes boolean masks that a `fixed` split reads back."""
    files: dict[str, bytes] = {}
    for part in split.parts:
        files |= array_file(f"split/{part}.npy", split.mask(part))
    return files


def scene_files(imagery: Imagery, split: Split) -> dict[str, bytes]:
    """Writes what figures show beside a map: three bands as false colour, and the codes of the split's pixels."""
    picture = false_colour(imagery, math.ceil(max(split.shape) / _FALSE_COLOUR_SIDE))
    truth = np.full(split.shape, UNLABELLED, np.int32)
    for pixels in split.parts.values():
        truth.flat[pixels.index] = pixels.codes
    return {"scene.png": _zoomed(picture), **array_file("split/labels.npy", truth)}


def false_colour(imagery: Imagery, step: int) -> np.ndarray:
    """Returns uint8 [H, W, 3] of every so many pixels, each band stretched from its 2nd to its 98th percentile."""
    values, valid = imagery.values[::step, ::step, false_colour_bands(imagery)], imagery.valid[::step, ::step]
    low, high = np.percentile(values[valid] if valid.any() else values[0], (2, 98), axis=0)
    stretched = ((values - low) / np.where(high > low, high - low, 1)).clip(0, 1) * valid[..., None]
    return (255 * stretched).astype(np.uint8)


def false_colour_bands(imagery: Imagery) -> list[int]:
    """The bands for red, green and blue: by wavelength if the scene has them, and otherwise by position."""
    live = (
        np.setdiff1d(np.arange(imagery.values.shape[2]), imagery.dead_bands)
        if imagery.valid.any()
        else np.zeros(1, int)
    )
    if imagery.source.wavelengths:
        wavelengths = np.array(imagery.source.wavelengths)
        for composite in _COMPOSITES_NM:
            distances = np.abs(wavelengths[live] - np.array(composite)[:, None])
            if distances.min(axis=1).max() <= _NEAR_NM:
                return live[distances.argmin(axis=1)].tolist()
        live = live[wavelengths[live].argsort()]
    if len(live) == 3:
        return live[::-1].tolist() if imagery.source.wavelengths else live.tolist()
    return live[(len(live) * np.array(_COMPOSITE_BY_POSITION)).astype(int)].tolist()


def colours(codes: Iterable[int], given: Mapping[int, Colour]) -> dict[int, Colour]:
    """Gives each class its file's colour, or else one that is far from those of the classes next to it in order."""
    found = {}
    for position, code in enumerate(codes):
        saturation, value = [(0.85, 0.95), (0.45, 1.0), (0.9, 0.6)][position % 3]
        red, green, blue = colorsys.hsv_to_rgb(position * _GOLDEN_TURN % 1, saturation, value)
        found[code] = given.get(code, (round(255 * red), round(255 * green), round(255 * blue)))
    return found


def _zoomed(pixels: np.ndarray) -> bytes:
    zoom = max(1, _MAP_SIDE // max(pixels.shape[:2]))
    return png(pixels.repeat(zoom, axis=0).repeat(zoom, axis=1) if zoom > 1 else pixels)
