"""A grid of numbers that is read a window at a time, whatever its format."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import psutil

from swathbench.platform.errors import InputError

_WINDOW_BYTES = 32 << 20
# Loading holds up to this many float32 copies of a scene, and a run's workers need their share too.
_COPIES_IN_MEMORY = 3
_GRID_TOLERANCE_PIXELS = 0.1
# Values that a real pixel can have in some band. As a no-data value they count only when every band has them.
_ALSO_REAL = (0, 255)


class Georeference(NamedTuple):
    """A rasterio CRS, or None, and the affine transform from pixels to it."""

    crs: Any
    transform: Any

    @property
    def matrix(self) -> np.ndarray:
        """The transform as a 3×3 array, for points [column, row, 1]."""
        return np.reshape(tuple(self.transform), (3, 3))

    def same_grid(self, other: "Georeference", shape: Sequence[int]) -> bool:
        """Whether a raster of this shape lies within a tenth of a pixel of the other's grid."""
        in_pixels = np.linalg.solve(other.matrix, self.matrix)
        drift = np.abs(in_pixels - np.eye(3)) @ [shape[1], shape[0], 1]
        return (not self.crs or not other.crs or self.crs == other.crs) and drift.max() <= _GRID_TOLERANCE_PIXELS


@dataclass(frozen=True)
class Raster:
    """Rows × columns × bands.

    Attributes:
        name: For messages.
        format: For `data inspect`.
        shape: Rows, columns and bands.
        dtype: As stored.
        fetch: Reads some rows and columns as stored.
        georeference: Where it lies, if the file says.
        nodata: The value that stands for no data.
        block: The rows and columns that are cheapest to read together.
    """

    name: str
    format: str
    shape: tuple[int, int, int]
    dtype: str
    fetch: Callable[[slice, slice], np.ndarray]
    georeference: Georeference | None = None
    nodata: float | None = None
    block: tuple[int, int] = (1, 1)

    @classmethod
    def of_array(cls, name: str, format: str, shape: Sequence[int], dtype: Any, get: Callable[[Any], Any]) -> Self:
        """Wraps something that is indexed like a 2-D or 3-D array."""
        rows, columns, bands = (*shape, 1)[:3]
        return cls(name, format, (rows, columns, bands), str(dtype), lambda *window: np.atleast_3d(get(window)))

    def transposed(self, order: Sequence[int]) -> Self:
        """Reorders the axes of an array that was saved in another order."""
        if list(order) == [0, 1, 2]:
            return self
        rows, columns, bands = (self.shape[axis] for axis in order)

        def fetch(*window: slice) -> np.ndarray:
            stored = [(*window, slice(None))[list(order).index(axis)] for axis in range(3)]
            return self.fetch(stored[0], stored[1])[..., stored[2]].transpose(order)

        return replace(self, shape=(rows, columns, bands), fetch=fetch, georeference=None, block=(1, 1))

    @property
    def strip_rows(self) -> int:
        """How many rows to read at once."""
        fitting = _WINDOW_BYTES // (4 * self.shape[1] * self.shape[2])
        return min(self.shape[0], max(1, fitting // self.block[0]) * self.block[0])

    def windows(
        self, top: int, bottom: int, bands: Sequence[int] | None = None, dtype: Any = np.float32
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Reads some rows from left to right in pieces of bounded size, with NaN for no data."""
        fitting = _WINDOW_BYTES // (4 * (bottom - top) * self.shape[2])
        step = max(1, fitting // self.block[1]) * self.block[1]
        for left in range(0, self.shape[1], step):
            columns = slice(left, min(left + step, self.shape[1]))
            try:
                stored = self.fetch(slice(top, bottom), columns)
            except Exception as error:
                raise InputError(
                    f"cannot read {self.name}, which may be cut short or damaged: {error.__cause__ or error}"
                ) from None
            stored = stored if bands is None else stored[..., bands]
            values = np.array(stored, dtype, order="C")
            if self.nodata is not None:
                missing = stored == (stored.dtype.type(self.nodata) if stored.dtype.kind == "f" else self.nodata)
                values[missing.all(axis=2) if self.nodata in _ALSO_REAL else missing] = np.nan
            yield columns, values

    def read(self, bands: Sequence[int] | None = None, dtype: Any = np.float32) -> np.ndarray:
        """Reads it all, unless the header shows that it cannot fit."""
        shape = (*self.shape[:2], self.shape[2] if bands is None else len(bands))
        needed, memory = 4 * _COPIES_IN_MEMORY * math.prod(shape), psutil.virtual_memory().total
        if needed > memory:
            raise InputError(
                f"{self.name} is {'×'.join(map(str, shape))}, which takes {needed / 2**30:,.1f} GiB to train on; this "
                f"machine has {memory / 2**30:,.1f}. Train on a crop or on fewer bands; `predict` takes any size."
            )
        whole = np.empty(shape, dtype)
        for place, values in self.all_windows(bands, dtype):
            whole[place] = values
        return whole

    def all_windows(self, bands: Sequence[int] | None, dtype: Any) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
        """Yields the rows, columns and values of every window, strip by strip."""
        for top in range(0, self.shape[0], self.strip_rows):
            bottom = min(top + self.strip_rows, self.shape[0])
            for columns, values in self.windows(top, bottom, bands, dtype):
                yield (slice(top, bottom), columns), values

    def read_labels(self, grid: Georeference | None = None, way_out: str = "") -> np.ndarray:
        """Reads the one band exactly, unless it is georeferenced to another grid than the given one."""
        if self.georeference and grid and not self.georeference.same_grid(grid, self.shape):
            cause = "CRS" if self.georeference.crs != grid.crs else "origin or pixel size"
            raise InputError(f"{self.name} and the image differ in {cause}. {way_out}")
        return self.read(dtype=np.float64)[..., 0]
