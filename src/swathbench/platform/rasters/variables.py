"""Makes a raster of one array, by the CF conventions and the usual names for wavelengths and no data."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from swathbench.platform.rasters.arrays import ArrayFile
from swathbench.platform.rasters.bands import Bands
from swathbench.platform.rasters.coordinates import geolocation, georeference, is_spatial, last_name
from swathbench.platform.rasters.raster import Raster, Window

_WAVELENGTHS = re.compile(r"(band|cent(er|re|ral))?_?(wavelengths?|waves?|wa?vls?|wls?|lambda)(_?(nm|um))?")
_BAND_AXIS = re.compile(r"(n|num|number_of)?_?(bands?|channels?|spectral|wavelength_3d)|" + _WAVELENGTHS.pattern)
_GOOD_FLAGS = re.compile(r"good_wavelengths|good_bands|bbl")
_NODATA = ("_fillvalue", "missing_value", "data_ignore_value", "nodata", "nodata_value", "fill_value")


def stored_raster(file: ArrayFile, name: str) -> Raster:
    """An array with its axes as they are stored, and its no-data values."""
    array = file.arrays[name]
    attributes = _lowered(array.attributes)
    title = f"{file.path} ({name})" if name else str(file.path)
    raster = Raster.of_array(title, file.format, array.shape, array.dtype.name, array.get)
    declared = [attributes[key] for key in _NODATA if key in attributes]
    nodata = [number for value in declared for number in _numbers(value)]
    if str(attributes.get("_unsigned")).casefold() == "true" and array.dtype.kind == "i":
        unsigned, get = array.dtype.str.replace("i", "u"), raster.fetch
        raster = replace(raster, dtype=np.dtype(unsigned).name, fetch=lambda window: get(window).view(unsigned))
        nodata = [number % 256**array.dtype.itemsize for number in nodata]
    notes = (attributes["swathbench_note"],) if "swathbench_note" in attributes else ()
    raster = replace(raster, nodata=tuple(dict.fromkeys(nodata)), block=(*array.block, 1, 1, 1)[:3], notes=notes)
    limits = _numbers(attributes.get("valid_range", [attributes.get("valid_min"), attributes.get("valid_max")]))
    # As in GDAL, a range that is not in the stored type, and so describes the scaled values, is ignored.
    in_stored_units = array.dtype.kind == "f" or not attributes.keys() & {"scale_factor", "add_offset"}
    in_stored_units |= np.asarray(attributes.get("valid_range", attributes.get("valid_min"))).dtype.kind in "iu"
    return _limited(raster, *limits) if len(limits) == 2 and limits[0] < limits[1] and in_stored_units else raster


def band_axis(file: ArrayFile, name: str) -> int | None:
    """The axis that the file shows to be the bands: by its dimensions' names, its wavelengths or its other arrays."""
    array = file.arrays[name]
    if len(array.shape) == 2 or file.bands_last:
        return 2
    lengths = {len(values) for values, _ in _vectors(file, name, _WAVELENGTHS)}
    planes = {other.shape for other in file.grids.values()}
    for fitting in (
        [axis for axis, title in enumerate(array.axes) if _BAND_AXIS.fullmatch(last_name(title))],
        [axis for axis, title in enumerate(array.axes) if not is_spatial(file, title)],
        [axis for axis, length in enumerate(array.shape) if length in lengths],
        [axis for axis in range(3) if array.shape[:axis] + array.shape[axis + 1 :] in planes],
    ):
        if len(fitting) == 1:
            return fitting[0]
    return None


def described(file: ArrayFile, name: str, raster: Raster, axis: int) -> Raster:
    """Adds the bands' metadata and the georeference, once the bands have been moved from `axis` to the end."""
    array, count = file.arrays[name], raster.shape[2]
    attributes = _lowered(array.attributes)
    bands = Bands(units=str(attributes.get("units", "")))
    wavelengths = [found for found in _vectors(file, name, _WAVELENGTHS) if len(found[0]) == count]
    coordinate = file.arrays.get(array.axes[axis]) if len(array.axes) == 3 else None
    if coordinate and coordinate.shape == (count,) and "units" in coordinate.attributes:
        unit = str(coordinate.attributes["units"])
        wavelengths += [(coordinate.values(), unit)] if re.fullmatch(r"[nuµμ]m|(nano|micro)[mn]\w+", unit) else []
    if wavelengths:
        bands = bands.with_wavelengths(*wavelengths[0], count)
    for flags, _ in _vectors(file, name, _GOOD_FLAGS):
        if len(flags) == count:
            bands = bands.with_good_flags(flags, count)
            break
    scale, offset = _numbers(array.attributes.get("scale_factor")), _numbers(array.attributes.get("add_offset"))
    raster = replace(raster, bands=bands.with_scaling(scale or 1, offset or 0, count))
    spatial = [title for other, title in enumerate(array.axes) if other != axis]
    place = georeference(file, name, spatial)
    raster = replace(raster, georeference=place, control=None if place else geolocation(file, name, raster.shape[:2]))
    # GDAL writes NetCDF from the bottom row up, with or without coordinates.
    if place.transform.e > 0 if place else "GDAL" in file.groups.get("", {}):
        note = "The file has the southernmost row first. It is read north up."
        return replace(raster.upside_down(), flipped=True).noting(note)
    return raster


def _limited(raster: Raster, lowest: float, highest: float) -> Raster:
    def fetch(window: Window) -> np.ndarray:
        values = raster.fetch(window)
        outside = (values < lowest) | (values > highest)
        return np.where(outside, np.float32(np.nan), values) if outside.any() else values

    return replace(raster, fetch=fetch)


def _vectors(file: ArrayFile, name: str, pattern: re.Pattern[str]) -> Iterator[tuple[np.ndarray, str]]:
    """Yields the values and units of the attributes and vectors whose names fit, the nearest to an array first."""
    own = _lowered(file.arrays[name].attributes)
    common = _lowered(file.groups.get("", {})) | _lowered(file.groups.get(name.rpartition("/")[0], {}))
    unit = str((common | own).get("wavelength_units", ""))
    yield from ((np.array(_numbers(value)), unit) for key, value in own.items() if pattern.fullmatch(key))
    for other in file.nearest_first(name):
        vector = file.arrays[other]
        if len(vector.shape) == 1 and vector.dtype.kind in "biuf" and pattern.fullmatch(last_name(other)):
            yield vector.values(), str(_lowered(vector.attributes).get("units", unit))
    yield from ((np.array(_numbers(value)), unit) for key, value in common.items() if pattern.fullmatch(key))


def _lowered(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name.casefold(): value for name, value in attributes.items()}


def _numbers(value: Any) -> list[float]:
    try:
        return [float(number) for number in np.ravel(value)]
    except (TypeError, ValueError):
        return []
