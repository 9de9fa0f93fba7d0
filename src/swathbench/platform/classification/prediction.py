"""Applies a stored model to a scene of any size, a strip of rows at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from swathbench.platform.classification.classifiers import Setting
from swathbench.platform.classification.preprocessing import positions
from swathbench.platform.classification.scene import UNLABELLED, Imagery
from swathbench.platform.classification.scene_reader import SceneReader
from swathbench.platform.classification.stored_model import ClassifierDescription, stored_projection, stored_spectra
from swathbench.platform.errors import InputError
from swathbench.platform.rasters import Raster
from swathbench.platform.stored_model import Restored

_STRIP_BYTES = 128 << 20
_STRIP_PIXELS = 1 << 18


class Strip(NamedTuple):
    """Some rows from `top`: int32 codes, `UNLABELLED` without data, and the probability of each if it was asked for."""

    top: int
    codes: np.ndarray
    confidence: np.ndarray | None


class Prediction:
    """One model on one scene. See `SceneReader` for the last two arguments."""

    def __init__(self, model: Restored, raster: Raster, nodata_is_settled: bool = False, force: bool = False) -> None:
        self._model, self.description = model, ClassifierDescription.read(model.files)
        self._projection = stored_projection(model.files)
        self.reader = SceneReader(raster, self.description, stored_spectra(model.files), nodata_is_settled, force)
        if self._projection is None and raster.shape[:2] != self.description.shape:
            name, shape = self.description.model.name, self.description.shape
            raise InputError(f"{name} knows only the positions of its own scene, which is {shape}.")
        self._notes: list[str] = []

    @property
    def notes(self) -> list[str]:
        """What has been inferred or left out so far."""
        return [*self.reader.notes, *self._notes]

    def strips(self, with_confidence: bool = False) -> Iterator[Strip]:
        """Classifies every pixel that has data."""
        model, raster = self._model, self.reader.raster
        (height, width, _), radius = raster.shape, model.options.get("patch", 1) // 2
        channels = 2 if self._projection is None else self._projection.matrix.shape[1]
        # A strip is as tall as the file's tiles if that fits, since each part of a tile would decompress all of it.
        tile_rows = raster.block[0] if raster.block[0] < height else 1
        pixels = min(_STRIP_BYTES // (4 * channels), max(_STRIP_PIXELS, tile_rows * width))
        rows = min(raster.strip_rows, max(1, pixels // width))
        # The strip, between the rows that its patches reach. It rolls down the scene, so no row is read twice.
        features = np.zeros((radius + rows + radius, width, channels), np.float32)
        valid = np.zeros(features.shape[:2], bool)
        classes = np.array([output.code for output in self.description.classes])
        setting = Setting(model.model, model.options, self.description.seed, model.device, classes)
        classifier = setting.classifier(features)
        classifier.restore(model.files)
        self._notes = classifier.prepare_confidence() if with_confidence else []
        classified = 0
        for read_from in range(0, height + radius, rows):
            features[: 2 * radius], valid[: 2 * radius] = features[rows:].copy(), valid[rows:].copy()
            self._read(read_from, features[2 * radius :], valid[2 * radius :])
            codes = np.full((rows, width), UNLABELLED, np.int32)
            confidence = np.full((rows, width), np.nan, np.float32) if with_confidence else None
            if len(index := np.flatnonzero(valid[radius : radius + rows])):
                classifier.patches.refill(features)
                if confidence is None:
                    codes.flat[index] = classifier.predict(index + radius * width)
                else:
                    codes.flat[index], confidence.flat[index] = classifier.with_confidence(index + radius * width)
                classified += len(index)
            first = read_from - radius
            if (top := max(first, 0)) < (bottom := min(first + rows, height)):
                inside = slice(top - first, bottom - first)
                yield Strip(top, codes[inside], None if confidence is None else confidence[inside])
        if not classified:
            raise InputError(f"no pixel of {raster.name} has data in every band that the model uses.")

    def _read(self, top: int, features: np.ndarray, valid: np.ndarray) -> None:
        features[:], valid[:] = 0, False
        if (rows := min(len(features), self.reader.raster.shape[0] - top)) <= 0:
            return
        for columns, values, has_data in self.reader.windows(top, top + rows):
            valid[:rows, columns] = has_data
            if self._projection:
                features[:rows, columns] = self._projection.apply(Imagery(values, has_data))
        if not self._projection:
            features[:rows] = positions(valid[:rows].shape) + np.array([top, 0])
