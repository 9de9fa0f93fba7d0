"""The files that a classification run leaves: its map, confusion matrix and masks."""

import colorsys
import io
from collections.abc import Iterable, Mapping

import numpy as np
from PIL import Image

from swathbench.platform.classification.metrics import Confusion
from swathbench.platform.classification.pixels import Split
from swathbench.platform.results.text import csv_text

_MAP_SIDE = 600
_GOLDEN_TURN = 0.381966


def map_files(predicted: np.ndarray, names: Mapping[int, str]) -> dict[str, bytes]:
    """Writes class codes [H, W], −1 where nothing was predicted, as an array, a picture and a legend."""
    palette = np.array([(0, 0, 0), *colours(names).values()], np.uint8)
    picture = Image.fromarray(palette[np.searchsorted([-1, *names], predicted)])
    zoom = max(1, _MAP_SIDE // max(picture.size))
    png = io.BytesIO()
    picture.resize((picture.width * zoom, picture.height * zoom), Image.Resampling.NEAREST).save(png, "PNG")
    legend = [
        (code, name, f"#{bytes(colour).hex()}") for (code, name), colour in zip(names.items(), palette[1:], strict=True)
    ]
    return {
        "map.npy": _npy(predicted),
        "map.png": png.getvalue(),
        "classes.csv": csv_text([("code", "class", "colour"), *legend]).encode(),
    }


def confusion_file(confusion: Confusion, names: Mapping[int, str]) -> dict[str, bytes]:
    """Writes the test pixels' counts: a row for each true class, a column for each predicted one."""
    classes = [names[code] for code in confusion.codes]
    rows = [[name, *counts] for name, counts in zip(classes, confusion.counts.tolist(), strict=True)]
    return {"confusion.csv": csv_text([["true \\ predicted", *classes], *rows]).encode()}


def mask_files(split: Split) -> dict[str, bytes]:
    """Writes boolean masks that a `fixed` split reads back."""
    return {f"split/{part}.npy": _npy(split.mask(part)) for part in split.parts}


def colours(codes: Iterable[int]) -> dict[int, tuple[int, int, int]]:
    """Gives each class of a scene a colour that is far from those of the classes next to it in order."""
    found = {}
    for position, code in enumerate(codes):
        saturation, value = [(0.85, 0.95), (0.45, 1.0), (0.9, 0.6)][position % 3]
        red, green, blue = colorsys.hsv_to_rgb(position * _GOLDEN_TURN % 1, saturation, value)
        found[code] = round(255 * red), round(255 * green), round(255 * blue)
    return found


def _npy(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()
