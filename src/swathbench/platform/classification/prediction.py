"""Applies a stored model to a scene of any size, a strip of rows at a time, and writes a GeoTIFF."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from swathbench.platform.classification.classifiers import Setting
from swathbench.platform.classification.preprocessing import positions
from swathbench.platform.classification.scene import Imagery
from swathbench.platform.classification.stored_model import ClassifierDescription, stored_projection
from swathbench.platform.errors import InputError
from swathbench.platform.rasters import Raster
from swathbench.platform.stored_model import Restored

_STRIP_BYTES = 128 << 20


class Prediction:
    """One model on one scene."""

    def __init__(self, model: Restored, raster: Raster) -> None:
        self._model, description, projection = (
            model,
            ClassifierDescription.read(model.files),
            stored_projection(model.files),
        )
        source, count = description.source, raster.shape[2]
        if count not in (source.count, len(source.bands or ())):
            chosen = f", or the {len(source.bands)} chosen from them" if source.bands else ""
            hint = " If its bands come first, add --bands-first." if raster.shape[0] == source.count else ""
            raise InputError(
                f"{raster.name} has {count} bands, but the model was trained on {source.count}{chosen}.{hint}"
            )
        if projection is None and raster.shape[:2] != description.shape:
            raise InputError(
                f"{description.model.name} knows only the positions of its own scene, which is {description.shape}."
            )
        self._description, self._projection = description, projection
        self._raster = raster if source.nodata is None else replace(raster, nodata=source.nodata)
        self._bands = source.bands if count == source.count else None
        self._channels = 2 if projection is None else projection.matrix.shape[1]

    def geotiff(self, advance: Callable[[int], None]) -> bytes:
        """Makes the map. `advance` is told of each row that is done.

        It is compressed in memory, because GDAL does not report a full disk.
        """
        from rasterio.errors import NotGeoreferencedWarning
        from rasterio.io import MemoryFile

        classes = self._description.classes
        codes = [it.code for it in classes]
        dtype = next(it for it in ("uint8", "uint16", "uint32") if max(codes) < np.iinfo(it).max)
        grid = self._raster.georeference._asdict() if self._raster.georeference else {}
        size = {"height": self._raster.shape[0], "width": self._raster.shape[1], "count": 1, "dtype": dtype}
        nodata = np.iinfo(dtype).max if 0 in codes else 0
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning), MemoryFile() as memory:
            with memory.open("GTiff", nodata=nodata, compress="deflate", bigtiff="if_safer", **size, **grid) as file:
                if dtype != "uint32":  # which GeoTIFF has no colour table for
                    file.write_colormap(1, {it.code: (*it.colour, 255) for it in classes})
                file.update_tags(1, **{f"class_{it.code}": it.name for it in classes})
                for top, strip in self.strips(nodata, dtype):
                    file.write(strip, 1, window=((top, top + len(strip)), (0, strip.shape[1])))
                    advance(len(strip))
            return memory.read()

    def strips(self, nodata: int, dtype: str) -> Iterator[tuple[int, np.ndarray]]:
        """Classifies every pixel that has data, and yields the first row and the class codes of each strip."""
        model = self._model
        (height, width, _), radius = self._raster.shape, model.options.get("patch", 1) // 2
        rows = min(self._raster.strip_rows, max(1, _STRIP_BYTES // (4 * width * self._channels)))
        # The strip, between the rows that its patches reach. It rolls down the scene, so no row is read twice.
        features = np.zeros((radius + rows + radius, width, self._channels), np.float32)
        valid = np.zeros(features.shape[:2], bool)
        classes = np.array([it.code for it in self._description.classes])
        classifier = Setting(model.model, model.options, self._description.seed, model.device, classes).classifier(
            features
        )
        classifier.restore(model.files)
        classified = 0
        for read_from in range(0, height + radius, rows):
            features[: 2 * radius], valid[: 2 * radius] = features[rows:].copy(), valid[rows:].copy()
            self._read(read_from, features[2 * radius :], valid[2 * radius :])
            codes = np.full((rows, width), nodata, dtype)
            if len(index := np.flatnonzero(valid[radius : radius + rows])):
                classifier.patches.refill(features)
                codes.flat[index] = classifier.predict(index + radius * width)
                classified += len(index)
            first = read_from - radius
            if (top := max(first, 0)) < (bottom := min(first + rows, height)):
                yield top, codes[top - first : bottom - first]
        if not classified:
            raise InputError(f"no pixel of {self._raster.name} has data in every band that the model uses.")

    def _read(self, top: int, features: np.ndarray, valid: np.ndarray) -> None:
        features[:], valid[:] = 0, False
        if (rows := min(len(features), self._raster.shape[0] - top)) <= 0:
            return
        for columns, values in self._raster.windows(top, top + rows, self._bands):
            values[..., self._description.dead_bands] = 0
            valid[:rows, columns] = has_data = np.isfinite(values).all(axis=2)
            if self._projection:
                values[~has_data] = 0
                features[:rows, columns] = self._projection.apply(Imagery(values, has_data))
        if not self._projection:
            features[:rows] = positions(valid[:rows].shape) + np.array([top, 0])
