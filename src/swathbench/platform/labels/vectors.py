"""Reads shapes and their classes from whatever pyogrio opens, such as Shapefile, GeoPackage and GeoJSON."""

import json
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from swathbench.platform.errors import InputError, suggest
from swathbench.platform.io.inputs import note_input
from swathbench.platform.rasters.failures import explaining_failure, unknown_format

_SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg")
_UNKNOWN = "not recognized as"
_GEOJSON = (".geojson", ".json")
_VECTORS = (".shp", ".kml", ".kmz", ".gml", ".fgb", ".gdb", ".tab", ".mif")
_RASTERS = (".npy", ".npz", ".mat", ".tif", ".tiff", ".png", ".bmp", ".jpg", ".hdr", ".h5", ".he5", ".hdf5", ".nc")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    from pyogrio.errors import DataSourceError

    with explaining_failure(path), warnings.catch_warnings(action="ignore"):
        try:
            yield
        except DataSourceError as error:
            if _UNKNOWN not in str(error) and "Failed to read GeoJSON data" not in str(error):
                raise
            is_json = path.suffix.lower() in _GEOJSON
            raise unknown_format(
                path, _geojson_fault(path) if is_json else f"it is not a valid {path.suffix} file."
            ) from None


def _geojson_fault(path: Path) -> str:
    try:
        json.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        return "it is not UTF-8, as GeoJSON must be."
    except json.JSONDecodeError as error:
        if error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated"):
            return "it is cut short."
        return f"it is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}."
    return 'it is not GeoJSON, which has "type": "FeatureCollection" and "type": "Feature".'


def vector_layers(path: Path) -> list[str]:
    """Lists the layers that have shapes. A file that may be a raster instead gives none."""
    suffix = path.suffix.lower()
    if suffix in _GEOJSON:  # GDAL would parse it all to name its one layer
        return [path.stem]
    if suffix in _RASTERS or (path.with_suffix(".hdr").exists() and suffix not in (*_VECTORS, ".gpkg", ".zip")):
        return []
    import pyogrio

    if suffix == ".shp":
        _check_shapefile(path)
    with _reading(path):
        try:
            layers = [name for name, geometry in pyogrio.list_layers(path.absolute()) if geometry]
        except pyogrio.errors.DataSourceError as error:
            if suffix in _VECTORS or _UNKNOWN not in str(error):
                raise
            return []
    if not layers and suffix in _VECTORS:
        raise InputError(f"{path} holds no shapes.")
    return layers


def _check_shapefile(path: Path) -> None:
    parts = {file.suffix.lower(): file for file in path.parent.iterdir() if file.stem == path.stem}
    for suffix in _SHAPEFILE_PARTS:
        if suffix in parts:
            note_input(parts[suffix])
        elif suffix in (".shx", ".dbf"):
            raise InputError(f"{path} lacks {path.stem}{suffix}. A shapefile is several files; copy them all.")
    with _reading(path), path.open("rb") as file:
        header = file.read(28)
    # GDAL gives the shapes past the end no geometry, without an error. The header counts 16-bit words.
    if header.startswith(b"\0\0\x27\x0a") and path.stat().st_size < 2 * int.from_bytes(header[24:]):
        raise InputError(f"{path} is cut short.")


def _refuse_skipped_features(path: Path, read: int) -> None:
    """GDAL passes over a GeoJSON feature that is not valid, without an error."""
    written = len(re.findall(rb'"geometry"\s*:\s*\{', path.read_bytes()))
    if written > read:
        raise InputError(
            f"{written - read:,} of the {written:,} features of {path} are not valid GeoJSON. "
            'Each needs "type": "Feature", and a geometry whose coordinates are numbers.'
        )


@dataclass(frozen=True)
class Features:
    """One layer: shapely geometries, each one's number in the file from 1, and the fields that have any value."""

    name: str
    crs: str | None
    shapes: np.ndarray
    numbers: np.ndarray
    fields: dict[str, np.ndarray]
    without_shape: int

    @classmethod
    def read(cls, path: Path, layers: list[str], layer: str | None, layer_option: str) -> Self:
        """Reads the named layer, or the only one."""
        import pyogrio
        import shapely

        if layer is not None and layer not in layers:
            raise InputError(f"{path} has no layer '{layer}'. {suggest(layer, layers)}")
        if layer is None and len(layers) > 1:
            raise InputError(f"{path} has the layers {', '.join(layers)}. Name one with {layer_option}.")
        note_input(path)
        chosen = None if path.suffix.lower() in _GEOJSON else layer or layers[0]
        with _reading(path):
            meta, _, geometries, columns = pyogrio.raw.read(
                path.absolute(), layer=chosen, force_2d=True, datetime_as_string=True
            )
            shapes = shapely.from_wkb(geometries, on_invalid="fix")
        if path.suffix.lower() in _GEOJSON:
            _refuse_skipped_features(path, int((~shapely.is_missing(shapes)).sum()))
        if not np.isfinite(shapely.get_coordinates(shapes)).all():
            raise InputError(f"{path} has a coordinate that is not a finite number.")
        kept = ~shapely.is_missing(shapes) & ~shapely.is_empty(shapes)
        if not kept.any():
            raise InputError(f"{path} holds no shapes.")
        fields = {name: column[kept] for name, column in zip(meta["fields"], columns, strict=True)}
        fields = {name: column for name, column in fields.items() if name != "WKT" and any(map(as_text, column))}
        name = f"{path} ({layer})" if len(layers) > 1 else str(path)
        return cls(name, meta["crs"], shapes[kept], np.flatnonzero(kept) + 1, fields, int((~kept).sum()))

    def class_field(self, given: str | None) -> str:
        """Finds the named field, or else the one called `class`, or the only one."""
        if given is not None:
            if not (field := self.field_like(given)):
                raise InputError(f"{self.name} has no field '{given}' with values. {suggest(given, self.fields)}")
            return field
        # GDAL lists the names of GeoJSON's features as a field.
        own = [name for name, column in self.fields.items() if name != "id" or column.dtype.kind != "O"]
        likely = [field] if (field := self.field_like("class")) else own or list(self.fields)
        if len(likely) != 1:
            listed = ", ".join(sorted(self.fields)) or "(none)"
            raise InputError(f"{self.name} has the fields {listed}. Name the classes' with class_field.")
        return likely[0]

    def field_like(self, name: str) -> str | None:
        """Finds a field in any letter case, which shapefiles do not keep."""
        alike = [field for field in self.fields if field.casefold() == name.casefold()]
        return name if name in alike else next(iter(alike), None)

    def classes(self, field: str) -> list[str]:
        """Each shape's class as text."""
        column = self.fields[field]
        texts = [as_text(value) for value in column.tolist()]
        if "" in texts:
            number = self.numbers[texts.index("")]
            raise InputError(f"polygon {number} of {self.name} has no {field}. Give it one, or remove it.")
        if column.dtype.kind == "f" and len(odd := column[column != column.round()]):
            raise InputError(f"{odd[0]:g} in the field {field} of {self.name} is no class code. Set class_field.")
        return texts


def as_text(value: Any) -> str:
    """A field's value, or nothing for a missing one."""
    return "" if value is None or (isinstance(value, float) and math.isnan(value)) else str(value).strip()
