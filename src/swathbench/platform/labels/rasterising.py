"""Puts shapes on an image's grid: a pixel takes the class of the shape that holds its centre.

A polygon that holds no pixel's centre takes the pixel that it lies in.
"""

import warnings
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from swathbench.platform.errors import InputError
from swathbench.platform.labels.vectors import Features
from swathbench.platform.rasters import Georeference, Grid
from swathbench.platform.rasters.gdal import gdal_settings

_MOST_CENTRES_TRIED = 1_000_000
_CONTROL_TOLERANCE_PIXELS = 0.5


@dataclass(frozen=True)
class Claims:
    """The lowest and the highest class that claim each pixel, as ranks from 1, and 0 where none does."""

    lowest: np.ndarray
    highest: np.ndarray
    small_shapes: int = 0
    shapes_outside: int = 0


def claims_of_points(points: np.ndarray, ranks: np.ndarray, shape: tuple[int, ...]) -> Claims:
    """The claims of rows and columns [points, 2]."""
    lowest, highest = np.full(shape[:2], np.iinfo(np.int32).max), np.zeros(shape[:2], np.int32)
    np.minimum.at(lowest, tuple(points.T), ranks)
    np.maximum.at(highest, tuple(points.T), ranks)
    return Claims(np.minimum(lowest, highest), highest)


def claims_of_shapes(features: Features, ranks: np.ndarray, grid: Grid, crs: str | None) -> Claims:
    """The claims of a layer's shapes. `crs` replaces the layer's own."""
    import shapely

    with gdal_settings():
        shapes, place = _placed(features, grid, crs)
        to_pixels = np.linalg.inv(place.matrix)[:2]
        in_pixels = shapely.transform(shapes, lambda points: points @ to_pixels[:, :2].T + to_pixels[:, 2])
        left, top, right, bottom = shapely.bounds(in_pixels).T
        near = (right >= 0) & (bottom >= 0) & (left <= grid.shape[1]) & (top <= grid.shape[0])
        near &= np.isfinite(right - left + bottom - top)
        shapes, in_pixels, ranks = shapes[near], in_pixels[near], ranks[near]
        lowest, highest = _burnt(shapes, ranks, grid, place)
    small, points = _holding_no_centre(in_pixels)
    inside = ((points >= 0) & (points < grid.shape[:2])).all(axis=1)
    own = claims_of_points(points[inside], ranks[small][inside], grid.shape)
    replaced = (own.highest > 0) & (lowest == highest)
    lowest[replaced], highest[replaced] = own.lowest[replaced], own.highest[replaced]
    if not highest.any():
        raise InputError(f"no shape of {features.name} covers a pixel of the image. {_way_out(crs or features.crs)}")
    return Claims(lowest, highest, int(inside.sum()), int((~near).sum() + (~inside).sum()))


def _way_out(crs: str | None) -> str:
    return f"Its coordinates were read as {(crs or 'those of the image')[:60]}; if they are not, set labels_crs."


def _placed(features: Features, grid: Grid, crs: str | None) -> tuple[np.ndarray, Georeference]:
    """Returns the shapes in the image's CRS, or in its pixels if it has only control points, and that grid."""
    import shapely
    from rasterio import Affine, warp
    from rasterio.crs import CRS

    control = grid.control if not grid.georeference and grid.control and grid.control.points else None
    target = control.crs if control else grid.georeference.crs if grid.georeference else None
    source, shapes = crs or features.crs, features.shapes
    if not target and (source or not grid.georeference):
        raise InputError(
            f"{grid.name} has no CRS, so the shapes of {features.name} cannot be placed on it. Give labels as a raster."
        )
    if target and not source:
        raise InputError(f"{features.name} names no CRS; a shapefile has it in its .prj file. Set labels_crs.")

    def reproject(points: np.ndarray) -> np.ndarray:
        return np.column_stack(warp.transform(source, target, points[:, 0], points[:, 1]))

    try:
        if target and CRS.from_user_input(source) != target:
            shapes = shapely.transform(shapes, reproject)
    except Exception as error:
        raise InputError(f"cannot place the shapes of {features.name} ({error}). {_way_out(source)}") from None
    if control:
        return _in_pixels(shapes, control.points, grid.name), Georeference(None, Affine.identity())
    assert grid.georeference
    return shapes, grid.georeference


def _in_pixels(shapes: np.ndarray, control_points: Any, name: str) -> np.ndarray:
    import shapely
    from rasterio.transform import GCPTransformer

    ground = np.array([(point.x, point.y) for point in control_points])
    pixels = np.array([(point.col, point.row) for point in control_points])
    way_out = "Rectify the image, or give labels as a raster."
    if np.linalg.matrix_rank(ground - ground[0]) < 2:
        raise InputError(f"the control points of {name} lie on one line, so shapes cannot be placed on it. {way_out}")
    with GCPTransformer(control_points) as transformer:

        def place(points: np.ndarray) -> np.ndarray:
            return np.column_stack(transformer.rowcol(points[:, 0], points[:, 1], op=np.positive)[::-1])

        if (error := np.abs(place(ground) - pixels).max()) > _CONTROL_TOLERANCE_PIXELS:
            raise InputError(f"the control points of {name} place shapes up to {error:.1f} pixels off. {way_out}")
        return shapely.transform(shapes, place)


def _burnt(shapes: np.ndarray, ranks: np.ndarray, grid: Grid, place: Georeference) -> tuple[np.ndarray, np.ndarray]:
    """The shape that is burnt last wins, so two passes in opposite orders find every contested pixel."""
    import shapely
    from rasterio.features import rasterize

    order = ranks.argsort(kind="stable")
    parts, owners = shapely.get_parts(shapes[order], return_index=True)
    ascending = list(zip(_as_mappings(parts), ranks[order][owners].tolist(), strict=True))
    lowest, highest = np.zeros((2, *grid.shape[:2]), np.int32)
    if ascending:
        with warnings.catch_warnings(action="ignore"):  # of a ring with too few points, which has no area
            rasterize(ascending[::-1], out=lowest, transform=place.transform)
            rasterize(ascending, out=highest, transform=place.transform)
    return lowest, highest


def _as_mappings(shapes: np.ndarray) -> list[Any]:
    """Gives polygons the form that rasterio takes, several times as fast as their own `__geo_interface__` does."""
    import shapely

    rings, owners = shapely.get_rings(shapes, return_index=True)
    corners = list(zip(*shapely.get_coordinates(rings).T.tolist(), strict=True))
    ends = pairwise([0, *shapely.get_num_coordinates(rings).cumsum().tolist()])
    outlines: list[list[Any]] = [[] for _ in shapes]
    for owner, (start, stop) in zip(owners.tolist(), ends, strict=True):
        outlines[owner].append(corners[start:stop])
    return [
        {"type": "Polygon", "coordinates": outline} if outline else shape
        for shape, outline in zip(shapes, outlines, strict=True)
    ]


def _holding_no_centre(in_pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the positions of those polygons, and the row and column that each lies in."""
    import shapely

    polygons = np.flatnonzero(shapely.get_dimensions(in_pixels) == 2)
    points = shapely.point_on_surface(in_pixels[polygons])
    polygons, points = polygons[~shapely.is_empty(points)], points[~shapely.is_empty(points)]
    pixels = np.floor(shapely.get_coordinates(points)).astype(int)
    small = ~shapely.intersects_xy(in_pixels[polygons], *(pixels + 0.5).T)
    bounds = shapely.bounds(in_pixels[polygons])
    first, last = np.ceil(bounds[:, :2] - 0.5), np.floor(bounds[:, 2:] - 0.5)
    centres = (last - first + 1).prod(axis=1)
    small &= centres <= _MOST_CENTRES_TRIED
    for position in np.flatnonzero(small & (centres > 0)):
        across, down = (np.arange(first[position, axis], last[position, axis] + 1) + 0.5 for axis in (0, 1))
        small[position] = not shapely.intersects_xy(in_pixels[polygons[position]], across, down[:, None]).any()
    return polygons[small], pixels[small, ::-1]
