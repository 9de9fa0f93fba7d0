"""Labels from GeoJSON: a pixel takes the class of the polygon that holds its centre."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from swathbench.platform.classification.scene import UNLABELLED
from swathbench.platform.errors import InputError, existing_file, suggest
from swathbench.platform.rasters import Raster


def rasterise(
    path: Path, image: Raster, field: str | None, crs: str | None, skip_overlaps: bool
) -> tuple[np.ndarray, dict[int, str]]:
    """Returns class codes on the image's grid, and names if the field holds words, which are numbered from 1."""
    from rasterio import features, warp

    if not image.georeference or not image.georeference.crs:
        raise InputError(
            f"{image.name} has no CRS, so the polygons of {path} cannot be placed on it. Give labels as a raster."
        )
    try:
        collection = json.loads(existing_file(path, "file").read_bytes())
        shapes = [(it["geometry"], it.get("properties") or {}) for it in collection["features"] if it.get("geometry")]
        source_crs = crs or (collection.get("crs") or {}).get("properties", {}).get("name", "OGC:CRS84")
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a GeoJSON feature collection, or is cut short: {error}") from None
    field = _class_field({name for _, properties in shapes for name in properties}, field, path)
    codes, names = _codes([properties.get(field) for _, properties in shapes], field, path)

    by_code = defaultdict(list)
    for (geometry, _), code in zip(shapes, codes, strict=True):
        by_code[code].append(geometry)
    labels, claims = np.full(image.shape[:2], UNLABELLED, np.int64), np.zeros(image.shape[:2], np.int32)
    way_out = f"Its coordinates were read as {source_crs}; if they are not, set labels_crs."
    for code, geometries in by_code.items():
        try:
            placed = warp.transform_geom(source_crs, image.georeference.crs, geometries)
            inside = features.geometry_mask(placed, image.shape[:2], image.georeference.transform, invert=True)
        except Exception as error:
            raise InputError(f"cannot place the polygons of {path} ({error}). {way_out}") from None
        labels[inside] = code
        claims += inside
    if not claims.any():
        raise InputError(f"no polygon of {path} covers a pixel of the image. {way_out}")
    if (contested := claims > 1).any() and not skip_overlaps:
        raise InputError(
            f"polygons of different classes in {path} share {contested.sum():,} pixels. "
            "Fix them, or set skip_overlaps: true to leave those unlabelled."
        )
    labels[contested] = UNLABELLED
    return labels, names


def _class_field(fields: set[str], given: str | None, path: Path) -> str:
    if given is not None:
        if given not in fields:
            raise InputError(f"{path} has no field '{given}'. {suggest(given, fields)}")
        return given
    likely = [name for name in fields if name.casefold() == "class"] or list(fields)
    if len(likely) != 1:
        raise InputError(
            f"{path} has the fields {', '.join(sorted(fields)) or '(none)'}. Name the classes' with class_field."
        )
    return likely[0]


def _codes(values: list[Any], field: str, path: Path) -> tuple[list[int], dict[int, str]]:
    words = ["" if value is None else str(value).strip() for value in values]
    if "" in words:
        raise InputError(f"polygon {words.index('') + 1} of {path} has no {field}. Give it one, or remove it.")
    if all(word.removesuffix(".0").isdecimal() for word in words):
        return [int(word.removesuffix(".0")) for word in words], {}
    spellings: dict[str, str] = {}
    for word in words:
        spellings.setdefault(word.casefold(), word)
    numbers = {folded: code for code, folded in enumerate(sorted(spellings), 1)}
    return [numbers[word.casefold()] for word in words], {code: spellings[folded] for folded, code in numbers.items()}
