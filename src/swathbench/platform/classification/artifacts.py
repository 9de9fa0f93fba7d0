"""The files that a classification run leaves: its map, confusion matrix, masks and model."""

import colorsys
import io
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from PIL import Image

from swathbench.platform.classification.metrics import Confusion
from swathbench.platform.classification.pixels import Split
from swathbench.platform.classification.preprocessing import Projection
from swathbench.platform.options import plain
from swathbench.platform.results.text import csv_text

MODEL_FORMAT = 1

_MAP_SIDE = 600
_GOLDEN_TURN = 0.381966


def map_files(predicted: np.ndarray, names: Mapping[int, str]) -> dict[str, bytes]:
    """Writes class codes [H, W], −1 where nothing was predicted, as an array, a picture and a legend."""
    colours = np.array([(0, 0, 0), *map(_colour, range(len(names)))], np.uint8)
    picture = Image.fromarray(colours[np.searchsorted([-1, *names], predicted)])
    zoom = max(1, _MAP_SIDE // max(picture.size))
    png = io.BytesIO()
    picture.resize((picture.width * zoom, picture.height * zoom), Image.Resampling.NEAREST).save(png, "PNG")
    legend = [
        (code, name, f"#{bytes(colour).hex()}") for (code, name), colour in zip(names.items(), colours[1:], strict=True)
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


def model_files(
    fitted: Mapping[str, bytes],
    projection: Projection | None,
    name: str,
    options: Mapping[str, Any],
    classes: Mapping[int, str],
) -> dict[str, bytes]:
    """Puts with a fitted model all that is needed to apply it. `classes` is in the order of its outputs."""
    description = {
        "format": MODEL_FORMAT,
        "task": "classification",
        "model": name,
        "options": plain(options),
        "classes": [{"code": code, "name": label} for code, label in classes.items()],
    }
    files = {**fitted, "model.json": json.dumps(description, indent=2).encode()}
    if projection:
        arrays = {"mean": projection.mean, "matrix": np.ascontiguousarray(projection.matrix)}
        files["preprocessing.safetensors"] = safetensors.numpy.save(arrays)
    return {f"model/{file}": content for file, content in files.items()}


def _colour(position: int) -> tuple[int, ...]:
    saturation, value = [(0.85, 0.95), (0.45, 1.0), (0.9, 0.6)][position % 3]
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(position * _GOLDEN_TURN % 1, saturation, value))


def _npy(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()
