"""Places an array of a NetCDF or HDF5 file: by its coordinate variables, or by its latitudes and longitudes."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from swathbench.platform.rasters.arrays import ArrayFile
from swathbench.platform.rasters.gdal import opened
from swathbench.platform.rasters.georeference import ControlPoints, Georeference

_EAST = re.compile(r"x|lon(gitude)?|easting|projection_x_coordinate|degrees?_?e(ast)?")
_NORTH = re.compile(r"y|lat(itude)?|northing|projection_y_coordinate|degrees?_?n(orth)?")
_IN_THE_IMAGE = re.compile(r"rows?|col(umn)?s?|lines?|samples?|height|width|downtrack|crosstrack")
_IRREGULAR_PIXELS = 0.1
_POINTS_ALONG_A_SIDE = 12


def last_name(path: str) -> str:
    """An array's own name, in lower case."""
    return re.split("[/.]", path)[-1].casefold()


def is_spatial(file: ArrayFile, dimension: str) -> bool:
    """Whether a dimension runs across the ground."""
    return bool(_IN_THE_IMAGE.fullmatch(last_name(dimension))) or any(
        _runs(file, dimension, it) for it in (_EAST, _NORTH)
    )


def georeference(file: ArrayFile, name: str, dimensions: Sequence[str]) -> Georeference | None:
    """Reads the transform from evenly spaced coordinates. Those that only number the pixels are none."""
    if len(dimensions) != 2 or not all(dimension in file.arrays for dimension in dimensions):
        return None
    columns_first = _runs(file, dimensions[0], _EAST) and _runs(file, dimensions[1], _NORTH)
    north, east = dimensions[::-1] if columns_first else dimensions
    if not (_runs(file, north, _NORTH) and _runs(file, east, _EAST)):
        return None
    across, down = _edge_and_step(file.arrays[east].values()), _edge_and_step(file.arrays[north].values())
    crs = _crs(file, name, east)
    if not across or not down or (not crs and all(step == 1 and abs(edge) < 1 for edge, step in (across, down))):
        return None
    from rasterio import Affine

    if columns_first:
        return Georeference(crs, Affine(0, across[1], across[0], down[1], 0, down[0]))
    return Georeference(crs, Affine(across[1], 0, across[0], 0, down[1], down[0]))


def geolocation(file: ArrayFile, name: str, shape: Sequence[int]) -> ControlPoints | None:
    """Takes control points from the arrays that give each pixel of a swath its latitude and longitude."""
    planes = [other for other in file.nearest_first(name) if file.arrays[other].shape == tuple(shape)]
    latitudes = [other for other in planes if re.fullmatch(r"lat(itude)?(_vnir)?", last_name(other))]
    longitudes = [other for other in planes if re.fullmatch(r"lon(gitude)?(_vnir)?", last_name(other))]
    if not latitudes or not longitudes:
        return None
    from rasterio.control import GroundControlPoint
    from rasterio.crs import CRS

    rows, columns = (np.unique(np.linspace(0, side - 1, _POINTS_ALONG_A_SIDE).astype(int)).tolist() for side in shape)
    points = []
    for row in rows:
        window = (slice(row, row + 1), slice(None))
        north, east = (file.arrays[found[0]].get(window)[0].tolist() for found in (latitudes, longitudes))
        for column in columns:
            if abs(north[column]) <= 90 and abs(east[column]) <= 360:
                points.append(GroundControlPoint(row + 0.5, column + 0.5, east[column], north[column], 0.0))
    return ControlPoints(points, CRS.from_epsg(4326)) if points else None


def _runs(file: ArrayFile, dimension: str, direction: re.Pattern[str]) -> bool:
    attributes = file.arrays[dimension].attributes if dimension in file.arrays else {}
    signs = [last_name(dimension), *(str(attributes.get(key)).casefold() for key in ("standard_name", "axis", "units"))]
    return any(direction.fullmatch(sign) for sign in signs)


def _edge_and_step(centres: np.ndarray) -> tuple[float, float] | None:
    if centres.dtype.kind not in "iuf":
        return None
    even, step = np.linspace(float(centres[0]), float(centres[-1]), len(centres), retstep=True)
    rounding = float(np.spacing(np.abs(centres).max())) if centres.dtype.kind == "f" else 0
    if not step or np.abs(centres - even).max() > _IRREGULAR_PIXELS * abs(step) + rounding:
        return None
    return float(even[0] - step / 2), float(step)


def _crs(file: ArrayFile, name: str, east: str) -> Any:
    from rasterio.crs import CRS

    mapping = file.arrays[name].attributes.get("grid_mapping")
    holders = [array for other, array in file.arrays.items() if last_name(other) in (mapping, "spatial_ref", "crs")]
    for attributes in (*(holder.attributes for holder in holders), file.arrays[name].attributes, file.groups[""]):
        for key in ("crs_wkt", "spatial_ref", "crs"):
            if isinstance(attributes.get(key), str) and re.match(r"\w+\[|EPSG:|\+", attributes[key], re.IGNORECASE):
                return CRS.from_user_input(attributes[key])
    if mapping:  # given by CF's parameters, which GDAL knows
        with opened(f'netcdf:"{file.path.absolute()}":{name}') as variable:
            return variable.crs
    is_degrees = last_name(east).startswith("lon") or "degree" in str(file.arrays[east].attributes.get("units"))
    return CRS.from_epsg(4326) if is_degrees else None
