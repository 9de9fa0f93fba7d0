"""A grid of numbers that is read a window at a time, whatever its format."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, Self

import numpy as np
import psutil

from swathbench.platform.errors import InputError
from swathbench.platform.rasters.bands import Bands
from swathbench.platform.rasters.failures import explaining_failure
from swathbench.platform.rasters.georeference import ControlPoints, Georeference, Grid
from swathbench.platform.rasters.nodata import declared_missing, edge_fills

_WINDOW_BYTES = 32 << 20
# A block that is larger than this many windows is read in parts, though each part may decompress all of it.
_WINDOWS_IN_A_BLOCK = 4
# Loading holds up to this many float32 copies of a scene, and a run's workers need their share too.
_COPIES_IN_MEMORY = 3
_CORNER = 6
_AXES = ("rows", "columns", "bands")

Colour = tuple[int, int, int]
Window = tuple[slice, slice, slice]


@dataclass(frozen=True)
class Legend:
    """What classes are called and how they are drawn. `words` has those whose file gave a word, but no code."""

    names: Mapping[int, str] = field(default_factory=dict)
    colours: Mapping[int, Colour] = field(default_factory=dict)
    words: Mapping[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Raster:
    """Rows × columns × bands.

    Attributes:
        name: For messages.
        format: For `data inspect`.
        shape: Rows, columns and bands.
        dtype: As stored.
        fetch: Reads some rows, columns and bands as stored, with NaN where a mask says that there is no data.
        georeference: Where it lies, if the file says.
        control: Its control points, if it has any.
        nodata: The stored numbers that stand for no data.
        block: The rows, columns and bands that are cheapest to read together.
        bands: What the file says of them.
        legend: Reads the names and colours of a label raster's codes.
        alpha: Whether a band that is tagged alpha was taken as the mask. None if there is none.
        flipped: The file has the southernmost row first, and it was turned north up.
        notes: What had to be inferred or left out.
    """

    name: str
    format: str
    shape: tuple[int, int, int]
    dtype: str
    fetch: Callable[[Window], np.ndarray]
    georeference: Georeference | None = None
    control: ControlPoints | None = None
    nodata: tuple[float, ...] = ()
    block: tuple[int, ...] = (1, 1, 1)
    bands: Bands = field(default_factory=Bands)
    legend: Callable[[], Legend] = Legend
    alpha: bool | None = None
    flipped: bool = False
    notes: tuple[str, ...] = ()

    @classmethod
    def of_array(cls, name: str, format: str, shape: Sequence[int], dtype: Any, get: Callable[[Any], Any]) -> Self:
        """Wraps something that is indexed like a 2-D or 3-D array."""
        rows, columns, bands = (*shape, 1)[:3]

        def fetch(window: Window) -> np.ndarray:
            return np.atleast_3d(get(window[: len(shape)]))

        return cls(name, format, (rows, columns, bands), str(dtype), fetch)

    @property
    def grid(self) -> Grid:
        """All that its labels need of it."""
        return Grid(self.name, self.shape, self.georeference, self.control, self.flipped)

    def noting(self, *notes: str) -> Self:
        """Adds notes."""
        return replace(self, notes=(*self.notes, *notes))

    def transposed(self, order: Sequence[int]) -> Self:
        """Reorders the axes of an array that was saved in another order. What described the old axes is dropped."""
        if list(order) == [0, 1, 2]:
            return self
        rows, columns, bands = (self.shape[axis] for axis in order)

        def fetch(window: Window) -> np.ndarray:
            first, second, third = (window[list(order).index(axis)] for axis in range(3))
            return self.fetch((first, second, third)).transpose(order)

        return replace(
            self,
            shape=(rows, columns, bands),
            fetch=fetch,
            georeference=None,
            control=None,
            block=tuple(self.block[axis] for axis in order),
            bands=self.bands if order[2] == 2 else Bands(),
        )

    def with_bands_along(self, axis: int) -> Self:
        """Moves an axis to the end, as the bands, and notes that."""
        if axis == 2:
            return self
        order = [*(other for other in range(3) if other != axis), axis]
        stored_as = " × ".join(_AXES[order.index(stored)] for stored in range(3))
        return self.transposed(order).noting(f"The array is read as {stored_as}.")

    def upside_down(self) -> Self:
        """Reverses the rows, and keeps each where it lies on the ground."""
        height = self.shape[0]

        def fetch(window: Window) -> np.ndarray:
            top, bottom, _ = window[0].indices(height)
            return self.fetch((slice(height - bottom, height - top), window[1], window[2]))[::-1]

        place = self.georeference
        if place:
            place = Georeference(place.crs, place.transform @ type(place.transform)(1, 0, 0, 0, -1, height))
        return replace(self, fetch=fetch, georeference=place)

    @property
    def strip_rows(self) -> int:
        """How many rows to read at once."""
        fitting, block_rows = _WINDOW_BYTES // (4 * self.shape[1] * self.shape[2]), self._block_rows
        return min(self.shape[0], max(1, fitting // block_rows) * block_rows)

    def window(
        self, rows: slice, columns: slice, bands: Sequence[int] | None = None, dtype: Any = np.float32
    ) -> np.ndarray:
        """Reads the stored numbers into a new array, with NaN for no data."""
        shape = rows.stop - rows.start, columns.stop - columns.start, self.shape[2] if bands is None else len(bands)
        return self._read_into(np.empty(shape, dtype), rows, columns, bands)

    def windows(
        self, top: int, bottom: int, bands: Sequence[int] | None = None, dtype: Any = np.float32
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Reads some rows from left to right in pieces of bounded size."""
        for columns in self._columns_at_once(bottom - top):
            yield columns, self.window(slice(top, bottom), columns, bands, dtype)

    def places(self) -> Iterator[tuple[slice, slice]]:
        """Yields the rows and columns of every window, strip by strip."""
        for top in range(0, self.shape[0], self.strip_rows):
            bottom = min(top + self.strip_rows, self.shape[0])
            yield from ((slice(top, bottom), columns) for columns in self._columns_at_once(bottom - top))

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
        for rows, columns in self.places():
            self._read_into(whole[rows, columns], rows, columns, bands)
        return whole

    def read_codes(self) -> np.ndarray:
        """Reads the one band of a label raster exactly."""
        return self.read(dtype=np.float64)[..., 0]

    def fills_in_corners(self, bands: Sequence[int] | None = None) -> set[float]:
        """The values that run along an edge from one of its corners, in every band."""
        rows, columns = ({0: slice(0, min(_CORNER, n)), -1: slice(max(0, n - _CORNER), n)} for n in self.shape[:2])
        edges = []
        for row, column in product((0, -1), repeat=2):
            corner = self.window(rows[row], columns[column], bands)
            edges += [edge for edge in (corner[row], corner[:, column]) if len(edge) == _CORNER]
        return edge_fills(edges)

    def _read_into(self, values: np.ndarray, rows: slice, columns: slice, bands: Sequence[int] | None) -> np.ndarray:
        with explaining_failure(self.name):
            stored = self.fetch((rows, columns, slice(0, self.shape[2])))
        stored = stored if bands is None else stored[..., list(bands)]
        with np.errstate(over="ignore"):  # float64's lowest value becomes -inf, which is no data too
            values[...] = stored
        for nodata in self.nodata:
            values[declared_missing(stored, nodata)] = np.nan
        return values

    def _columns_at_once(self, rows: int) -> list[slice]:
        fitting = _WINDOW_BYTES // (4 * rows * self.shape[2])
        step = max(1, fitting // self.block[1]) * self.block[1]
        return [slice(left, min(left + step, self.shape[1])) for left in range(0, self.shape[1], step)]

    @property
    def _block_rows(self) -> int:
        fitting = _WINDOWS_IN_A_BLOCK * _WINDOW_BYTES // (4 * self.block[1] * self.shape[2])
        return max(1, min(self.block[0], fitting))
