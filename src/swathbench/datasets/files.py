"""A user's own scene, from an image file and a label file."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from swathbench.datasets._polygons import rasterise
from swathbench.platform.classification.scene import UNLABELLED, Scene, Source
from swathbench.platform.errors import InputError
from swathbench.platform.plugins import dataset
from swathbench.platform.rasters import Raster, open_raster

BandList = int | str | list[int | str]


@dataset("files")
def files(
    image: Path,
    labels: Path,
    image_key: str | None = None,
    labels_key: str | None = None,
    bands: BandList | None = None,
    drop_bands: BandList | None = None,
    bands_first: bool = False,
    nodata: float | None = None,
    background: int | None = None,
    class_names: dict[int, str] | list[str] | None = None,
    transpose_labels: bool = False,
    align: bool = False,
    class_field: str | None = None,
    labels_crs: str | None = None,
    skip_overlaps: bool = False,
) -> Scene:
    """Your own scene: an entry with `image` and `labels`, under any name.

    Args:
        image: GeoTIFF, ENVI, MATLAB .mat or .npy.
        labels: A raster of class codes in any of those formats, or GeoJSON polygons.
        image_key: Which array of a .mat file, where several would fit.
        labels_key: Likewise.
        bands: The bands to use, counted from 1, such as [1-103, 109].
        drop_bands: Or those to leave out.
        bands_first: The array is bands × rows × columns.
        nodata: The image's no-data value, if its file declares none or a wrong one.
        background: The label that means unlabelled; by default 0 in a raster, and none for polygons.
        class_names: A name for each class code, or a list in the order of the codes.
        transpose_labels: The labels are columns × rows.
        align: Resample georeferenced labels onto the image's grid, by nearest pixel.
        class_field: The polygons' property that holds the class.
        labels_crs: The polygons' CRS, if their file names none and it is not longitude and latitude.
        skip_overlaps: Leave unlabelled the pixels in polygons of different classes.
    """
    raster = open_raster(image, 3, image_key, "image_key")
    raster = raster.transposed((1, 2, 0)) if bands_first else raster
    raster = raster if nodata is None else replace(raster, nodata=nodata)
    source = Source(raster.shape[2], _chosen_bands(bands, drop_bands, raster.shape[2]), nodata)
    values, georeference = raster.read(source.bands), raster.georeference
    names: dict[int, str] = {}
    if labels.suffix.lower() in (".geojson", ".json"):
        codes, names = rasterise(labels, raster, class_field, labels_crs, skip_overlaps)
        background = UNLABELLED if background is None else background
    else:
        stored = open_raster(labels, 2, labels_key, "labels_key")
        codes = _on_grid(stored.transposed((1, 0, 2)) if transpose_labels else stored, raster, align)
    del raster  # a MATLAB v5 array is still held there
    scene = Scene(values, codes, background=background or 0, georeference=georeference, source=source)
    scene.class_names = names | _named(class_names, np.unique(scene.labels[scene.labels >= 0]).tolist())
    return scene


def _chosen_bands(keep: BandList | None, drop: BandList | None, count: int) -> tuple[int, ...] | None:
    dropped = set(_band_numbers(drop, count, "drop_bands") if drop is not None else ())
    chosen = [
        band for band in (range(count) if keep is None else _band_numbers(keep, count, "bands")) if band not in dropped
    ]
    if not chosen:
        raise InputError("bands and drop_bands leave no band.")
    return None if chosen == list(range(count)) else tuple(chosen)


def _band_numbers(written: BandList, count: int, option: str) -> list[int]:
    numbers: list[int] = []
    for part in ",".join(map(str, written if isinstance(written, list) else [written])).split(","):
        match = re.fullmatch(r"\s*(\d+)\s*(?:[-–]\s*(\d+)\s*)?", part)
        if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]) <= count:
            raise InputError(
                f"{option} cannot hold '{part.strip()}': use numbers from 1 to {count}, or ranges such as 1-{count}."
            )
        numbers += range(int(match[1]) - 1, int(match[2] or match[1]))
    return list(dict.fromkeys(numbers))


def _on_grid(labels: Raster, image: Raster, align: bool) -> np.ndarray:
    if align:
        return _resampled(labels, image)
    way_out = "Set align: true to resample the labels onto the image's grid."
    if labels.shape[:2] != image.shape[:2]:
        if not (labels.georeference and image.georeference):
            way_out = "Crop them to the same grid."
            way_out = "Set transpose_labels: true." if labels.shape[:2] == image.shape[1::-1] else way_out
            way_out = "Set bands_first: true." if labels.shape[:2] == image.shape[1:] else way_out
        raise InputError(f"{labels.name} is {labels.shape[:2]}, but the image is {image.shape}. {way_out}")
    return labels.read_labels(image.georeference, way_out)


def _resampled(labels: Raster, image: Raster) -> np.ndarray:
    from rasterio.warp import reproject

    source, target = labels.georeference, image.georeference
    if not (source and target and source.crs and target.crs):
        raise InputError("align needs a CRS in both the image and the labels.")
    aligned = np.full(image.shape[:2], np.nan)
    grids: dict[str, Any] = {
        "src_crs": source.crs,
        "src_transform": source.transform,
        "dst_crs": target.crs,
        "dst_transform": target.transform,
    }
    reproject(labels.read_labels(), aligned, src_nodata=np.nan, dst_nodata=np.nan, **grids)
    return aligned


def _named(names: dict[int, str] | list[str] | None, codes: list[int]) -> dict[int, str]:
    if not isinstance(names, list):
        return names or {}
    if len(names) != len(codes):
        raise InputError(f"class_names lists {len(names)} names for the codes {codes}. Write {{code: name}} instead.")
    return dict(zip(codes, names, strict=True))
