"""Reads any kind of label file onto an image's grid."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from swathbench.platform.errors import InputError, existing_file
from swathbench.platform.labels.classes import Labels, number_classes
from swathbench.platform.labels.colours import read_colours
from swathbench.platform.labels.rasterising import Claims, claims_of_points, claims_of_shapes
from swathbench.platform.labels.regions import Regions, is_region_list
from swathbench.platform.labels.vectors import Features, vector_layers
from swathbench.platform.rasters import Grid, Legend, Raster, RasterOptions, open_raster
from swathbench.platform.rasters.failures import leading_bytes

# ENVI adds this to a region's name when it makes a class of it.
_ENVI_REGION_DETAILS = re.compile(r"\s*\[\w+\] \d+ points$")


@dataclass(frozen=True)
class LabelOptions:
    """The options of the `files` dataset that concern its labels.

    `key_option` names the option behind `key`, for messages. `is_mask` is for a split's mask, whose shapes need no
    class, and which cannot be transposed or aligned. `has_background` says that the user has named the background.
    """

    key: str | None = None
    key_option: str = "labels_key"
    layer: str | None = None
    class_field: str | None = None
    crs: str | None = None
    skip_overlaps: bool = False
    transpose: bool = False
    flip: bool | None = None
    align: bool = False
    is_mask: bool = False
    has_background: bool = False


def read_labels(path: Path, grid: Grid, options: LabelOptions) -> Labels:
    """Reads a raster of codes or colours, ENVI's regions, or shapes."""
    if _is_regions(path):
        return _from_regions(Regions.read(path), grid, options)
    if layers := vector_layers(path):
        layer_option = options.key_option if options.is_mask else "layer"
        return _from_shapes(Features.read(path, layers, options.layer or options.key, layer_option), grid, options)
    return _from_raster(_open_raster(path, options), grid, options)


def label_shape(path: Path, options: LabelOptions) -> tuple[int, ...] | None:
    """The rows and columns of the image that a file labels, if it shows them."""
    if _is_regions(path):
        return Regions.read(path).shape
    return None if options.align or vector_layers(path) else _open_raster(path, options).shape[:2]


def _is_regions(path: Path) -> bool:
    return not (path.is_dir() and path.suffix) and is_region_list(leading_bytes(existing_file(path, "file")))


def _open_raster(path: Path, options: LabelOptions) -> Raster:
    raster = open_raster(path, 2, RasterOptions(options.key, options.key_option, alpha=True))
    if raster.format == "JPEG":
        raise InputError(f"{path} is a JPEG, whose compression changes labels. Save them as PNG or GeoTIFF.")
    if raster.shape[2] != 1 and raster.shape[2] != 3:
        raise InputError(
            f"{raster.name} has {raster.shape[2]} bands; labels have one of class codes, or three of colours."
        )
    return raster.transposed((1, 0, 2)) if options.transpose else raster


def _from_raster(raster: Raster, grid: Grid, options: LabelOptions) -> Labels:
    if not options.align:
        _refuse_other_grid(raster, grid, options)
    if grid.flipped and not raster.georeference and not raster.flipped and options.flip is None:
        raise InputError(
            f"{grid.name} has the southernmost row first and is read north up, but {raster.name} has no georeference. "
            "Set flip_labels: true if its rows are in the order of the image's file, or false if they are north up."
        )
    if options.flip and not raster.georeference:
        raster = raster.upside_down()
    if raster.shape[2] == 3:
        labels = read_colours(raster, options.has_background)
    else:
        legend = raster.legend()
        names = {code: _ENVI_REGION_DETAILS.sub("", name) for code, name in legend.names.items()}
        # A grey ramp is a way to show numbers, not a choice of colours.
        colours = legend.colours if any(len(set(colour)) > 1 for colour in legend.colours.values()) else {}
        labels = Labels(raster.name, raster.read_codes(), Legend(names, colours), raster.nodata)
    return replace(
        labels, notes=tuple(f"Labels: {note}" for note in raster.notes), resample=_resampler(raster, grid, options)
    )


def _refuse_other_grid(labels: Raster, grid: Grid, options: LabelOptions) -> None:
    way_out = "Set align: true to resample the labels onto the image's grid."
    if options.is_mask:
        way_out = "Put the mask on the image's grid."
    size = labels.shape[:2]
    if size != grid.shape[:2]:
        if options.is_mask:
            raise InputError(f"{labels.name} is {size}, but the image is {grid.shape[:2]}. {way_out}")
        if not (labels.georeference and grid.georeference):
            way_out = _way_to_fit(size, grid.shape)
        raise InputError(f"{labels.name} is {size}, but the image is {grid.shape}. {way_out}")
    if labels.georeference and grid.georeference and not labels.georeference.same_grid(grid.georeference, size):
        cause = "CRS" if labels.georeference.crs != grid.georeference.crs else "origin or pixel size"
        raise InputError(f"{labels.name} and the image differ in {cause}. {way_out}")


def _way_to_fit(size: tuple[int, ...], shape: tuple[int, int, int]) -> str:
    if size == shape[1:]:
        return "Set bands_first: true."
    if size == shape[1::-1]:
        return "Set transpose_labels: true."
    if size == shape[::2]:
        return "Its bands seem to be along the second axis. Set band_axis: 2."
    if size == shape[:0:-1]:
        return "Its axes seem to be in reverse order. Set bands_first: true and transpose_labels: true."
    if shape[2] == 1 and math.prod(size) in shape:
        return "The image seems to be a table of pixels and bands. Reshape it to rows × columns × bands."
    return "Crop them to the same grid."


def _resampler(labels: Raster, grid: Grid, options: LabelOptions) -> Callable[[np.ndarray], np.ndarray]:
    if not options.align:
        return np.asarray
    from rasterio.warp import reproject

    source, target = labels.georeference, grid.georeference
    if not (source and target and source.crs and target.crs):
        raise InputError("align needs a CRS in both the image and the labels.")
    grids: dict[str, Any] = {
        "src_crs": source.crs,
        "src_transform": source.transform,
        "dst_crs": target.crs,
        "dst_transform": target.transform,
    }

    def resample(codes: np.ndarray) -> np.ndarray:
        aligned = np.full(grid.shape[:2], np.nan)
        reproject(codes, aligned, src_nodata=np.nan, dst_nodata=np.nan, **grids)
        return aligned

    return resample


def _from_regions(regions: Regions, grid: Grid, options: LabelOptions) -> Labels:
    regions.check_within(grid.shape)
    codes, words = number_classes(regions.names)
    classes, ranks = np.unique(codes, return_inverse=True)
    claims = claims_of_points(regions.points, ranks[regions.members] + 1, grid.shape)
    colours = dict(zip(codes.astype(int).tolist(), regions.colours, strict=False))
    return _drawn(str(regions.path), claims, classes, Legend(words, colours, words), options)


def _from_shapes(features: Features, grid: Grid, options: LabelOptions) -> Labels:
    if options.is_mask:
        field = features.field_like(options.class_field or "class") or features.field_like("class")
    else:
        field = features.class_field(options.class_field)
    codes, words = number_classes(features.classes(field) if field else ["1"] * len(features.shapes))
    classes, ranks = np.unique(codes, return_inverse=True)
    claims = claims_of_shapes(features, ranks + 1, grid, options.crs)
    labels = _drawn(features.name, claims, classes, Legend(words, words=words), options)
    counts = {
        "Polygons that hold no pixel's centre, and take the pixel that they lie in": claims.small_shapes,
        "Shapes outside the image, left out": claims.shapes_outside,
        "Features without a shape, left out": features.without_shape,
    }
    notes = [f"{what}: {count:,}." for what, count in counts.items() if count]
    return replace(labels, class_field=field, notes=(*notes, *labels.notes))


def _drawn(name: str, claims: Claims, classes: np.ndarray, legend: Legend, options: LabelOptions) -> Labels:
    """Turns claims into codes. `classes` has the code of each rank."""

    def called(ranks: np.ndarray) -> str:
        return ", ".join(legend.names.get(int(code), f"{code:.0f}") for code in classes[np.unique(ranks) - 1][:20])

    contested, notes = claims.lowest != claims.highest, []
    if contested.any():
        rivals = called(np.concatenate([claims.lowest[contested], claims.highest[contested]]))
        if not options.skip_overlaps:
            raise InputError(
                f"shapes of different classes in {name} share {contested.sum():,} pixels ({rivals}). "
                "Fix them, or set skip_overlaps: true to leave those unlabelled."
            )
        notes.append(f"Pixels that different classes claim, left unlabelled: {contested.sum():,} ({rivals}).")
    ranks = np.where(contested, 0, claims.highest)
    if len(absent := np.flatnonzero(np.bincount(ranks.ravel(), minlength=len(classes) + 1)[1:] == 0)):
        notes.append(f"Classes that get no pixel: {called(absent + 1)}.")
    return Labels(name, np.concatenate([[np.nan], classes])[ranks], legend, is_drawn=True, notes=tuple(notes))
