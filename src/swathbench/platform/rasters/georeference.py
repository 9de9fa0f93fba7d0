"""Where a raster's pixels lie on the ground."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

_GRID_TOLERANCE_PIXELS = 0.1
_EQUAL_AREA = "EPSG:6933"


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


class ControlPoints(NamedTuple):
    """What places a scene that has not been rectified: rasterio's ground control points with their CRS, and RPCs."""

    points: Sequence[Any] = ()
    crs: Any = None
    rpcs: Any = None


@dataclass(frozen=True)
class Grid:
    """An image as its labels see it.

    Attributes:
        name: For messages.
        shape: Rows, columns and bands.
        georeference: Its CRS and transform, if it has them.
        control: Its control points, if it has any.
        flipped: Its file has the southernmost row first, and it was turned north up.
    """

    name: str
    shape: tuple[int, int, int]
    georeference: Georeference | None = None
    control: ControlPoints | None = None
    flipped: bool = False


def pixel_areas(grid: Grid) -> np.ndarray | None:
    """The area of a pixel in each row, in square metres. None without a CRS and a transform."""
    if not grid.georeference or not grid.georeference.crs:
        return None
    from rasterio import warp

    crs, transform = grid.georeference
    height, width, _ = grid.shape
    if crs.is_projected and crs.to_dict().get("proj") != "merc":
        return np.full(height, abs(transform.determinant) * crs.linear_units_factor[1] ** 2)
    if not crs.is_projected and not crs.is_geographic:
        return None
    # Degrees and Mercator's metres shrink towards the poles, so a pixel's sides are measured in an equal-area CRS.
    rows, column = np.arange(height, dtype=float), np.full(height, float(width // 2))
    origin, right, below = (
        np.array(warp.transform(crs, _EQUAL_AREA, *(transform @ (column + across, rows + down))))
        for across, down in ((0, 0), (1, 0), (0, 1))
    )
    return np.abs((right - origin)[0] * (below - origin)[1] - (right - origin)[1] * (below - origin)[0])
