"""The files that a classification run leaves: its map, confusion matrix and masks."""

import colorsys
import math
from collections.abc import Iterable, Mapping

import numpy as np

from swathbench.platform.classification.metrics import Confusion
from swathbench.platform.classification.pixels import Split
from swathbench.platform.classification.scene import UNLABELLED, Imagery
from swathbench.platform.io.arrays import array_file
from swathbench.platform.pictures import png
from swathbench.platform.text import csv_text

_MAP_SIDE = 600
_FALSE_COLOUR_SIDE = 1000
_FALSE_COLOUR_BANDS = (0.6, 0.25, 0.1)
_GOLDEN_TURN = 0.381966


def map_files(predicted: np.ndarray, names: Mapping[int, str]) -> dict[str, bytes]:
    """Writes class codes [H, W], −1 where nothing was predicted, as an array and a picture."""
    palette = np.array([(0, 0, 0), *colours(names).values()], np.uint8)
    codes = np.array([UNLABELLED, *names], predicted.dtype)
    picture = np.stack([palette[codes.searchsorted(row)] for row in predicted])
    return {**array_file("map.npy", predicted), "map.png": _zoomed(picture)}


def legend_file(names: Mapping[int, str]) -> dict[str, bytes]:
    """Writes each class's code, name and colour."""
    legend = [(code, names[code], f"#{bytes(colour).hex()}") for code, colour in colours(names).items()]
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
    step = math.ceil(max(split.shape) / _FALSE_COLOUR_SIDE)
    bands = (imagery.values.shape[2] * np.array(_FALSE_COLOUR_BANDS)).astype(int)
    values, valid = imagery.values[::step, ::step, bands], imagery.valid[::step, ::step]
    low, high = np.percentile(values[valid] if valid.any() else values[0], (2, 98), axis=0)
    stretched = ((values - low) / np.where(high > low, high - low, 1)).clip(0, 1) * valid[..., None]
    truth = np.full(split.shape, UNLABELLED, np.int32)
    for pixels in split.parts.values():
        truth.flat[pixels.index] = pixels.codes
    return {"scene.png": _zoomed((255 * stretched).astype(np.uint8)), **array_file("split/labels.npy", truth)}


def colours(codes: Iterable[int]) -> dict[int, tuple[int, int, int]]:
    """Gives each class of a scene a colour that is far from those of the classes next to it in order."""
    found = {}
    for position, code in enumerate(codes):
        saturation, value = [(0.85, 0.95), (0.45, 1.0), (0.9, 0.6)][position % 3]
        red, green, blue = colorsys.hsv_to_rgb(position * _GOLDEN_TURN % 1, saturation, value)
        found[code] = round(255 * red), round(255 * green), round(255 * blue)
    return found


def _zoomed(pixels: np.ndarray) -> bytes:
    zoom = max(1, _MAP_SIDE // max(pixels.shape[:2]))
    return png(pixels.repeat(zoom, axis=0).repeat(zoom, axis=1) if zoom > 1 else pixels)
