"""Describes a file or a scene as the platform reads it."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from swathbench.platform.classification.band_choice import band_notes, wavelength_range
from swathbench.platform.classification.image_file import ImageFile, fill_note
from swathbench.platform.classification.scene import MOST_CLASSES, Scene
from swathbench.platform.errors import existing_file
from swathbench.platform.labels.regions import Regions, is_region_list
from swathbench.platform.labels.vectors import Features, as_text, vector_layers
from swathbench.platform.layout import Table, number_list
from swathbench.platform.rasters import Grid, Raster
from swathbench.platform.rasters.failures import leading_bytes
from swathbench.platform.rasters.nodata import blank_fills

_WAVELENGTHS_LISTED, _VALUES_LISTED = 16, 12


def describe_scene(name: str, scene: Scene) -> Table:
    """Tells what a study would get."""
    imagery, source, (height, width, bands) = scene.imagery, scene.imagery.source, scene.imagery.values.shape
    where = imagery.valid[..., None]
    low = imagery.values.min((0, 1), where=where, initial=np.inf)
    high = imagery.values.max((0, 1), where=where, initial=-np.inf)
    dead = np.isin(np.arange(bands), imagery.dead_bands)
    size = f"{height:,} rows × {width:,} columns × {bands} bands"
    facts = [
        f"{size} of {source.count}" if source.bands else size,
        *_place(scene.grid),
        *_band_metadata(source.wavelengths, source.scale, source.offset, source.units),
        *_band_facts(np.array(source.chosen) + 1, low, high, dead),
        f"Pixels without data: {(~imagery.valid).sum():,}",
    ]
    if masks := scene.masks():
        facts.append("Fixed split: " + ", ".join(f"{(mask > 0).sum():,} {part}" for part, mask in masks.items()))
    codes, counts = np.unique(scene.labels[scene.labels >= 0], return_counts=True)
    pixels = dict(zip(codes.tolist(), counts.tolist(), strict=True))
    header, rows = ["Code", "Class", "Pixels", *(["Lost"] if scene.lost else [])], []
    for code in sorted({*pixels, *scene.lost}):
        row = [str(code), scene.class_names.get(code, ""), f"{pixels.get(code, 0):,}", f"{scene.lost.get(code, 0):,}"]
        rows.append(row[: len(header)])
    notes = [f"{counts.sum():,} labelled pixels in {len(codes)} classes.", *scene.notes]
    if scene.credit:
        notes.append(f"Credit: {scene.credit}.")
    return Table(name, header, rows, facts, notes, text_columns=2)


def describe_file(path: Path, options: ImageFile) -> list[Table]:
    """Tells what each raster or layer of a file holds. Rasters are read a window at a time."""
    if not path.is_dir() and is_region_list(leading_bytes(existing_file(path, "file"))):
        return [_describe_regions(Regions.read(path))]
    if (path.is_file() or path.suffix == ".gdb") and (layers := vector_layers(path)):
        return [_describe_features(Features.read(path, layers, layer, "layer")) for layer in layers]
    return [_describe_raster(raster, options.nodata is None) for raster in options.open_all(path)]


def _describe_regions(regions: Regions) -> Table:
    counts = np.bincount(regions.members, minlength=len(regions.names))
    rows = [[name, f"{count:,}"] for name, count in zip(regions.names, counts, strict=True)]
    drawn_on = f", drawn on {regions.shape[0]:,} rows × {regions.shape[1]:,} columns" if regions.shape else ""
    return Table(str(regions.path), ["Region", "Pixels"], rows, [f"ENVI regions{drawn_on}"])


def _describe_features(features: Features) -> Table:
    rows = []
    for field, column in features.fields.items():
        counts = Counter(as_text(value) or "(empty)" for value in column.tolist())
        listed = ", ".join(f"{text[:30]} ({count:,})" for text, count in counts.most_common(_VALUES_LISTED))
        rows.append([field, listed if len(counts) <= _VALUES_LISTED else f"{len(counts):,} different values"])
    facts = [f"{len(features.shapes):,} shapes; CRS {(features.crs or 'none')[:60]}"]
    return Table(features.name, ["Field", "Values"] if rows else [], rows, facts, text_columns=2)


def _describe_raster(raster: Raster, looks_for_fills: bool) -> Table:
    (height, width, count), bands = raster.shape, raster.bands
    # One band is most often labels, whose 0 is no fill.
    in_corners = raster.fills_in_corners() if looks_for_fills and count > 1 else None
    low, high, empty, counts, fills = np.full(count, np.inf), np.full(count, -np.inf), 0, Counter[float](), set()
    for rows_and_columns in raster.places():
        values = raster.window(*rows_and_columns, dtype=np.float64 if count == 1 else np.float32)
        if in_corners is not None:
            fills |= blank_fills(values, in_corners, spare_flat_image=values.shape == raster.shape)
        bands.apply_scaling(values)
        finite = np.isfinite(values)
        low = np.minimum(low, values.min((0, 1), where=finite, initial=np.inf))
        high = np.maximum(high, values.max((0, 1), where=finite, initial=-np.inf))
        empty += (~finite.any(axis=2)).sum()
        if count == 1 and len(counts) <= MOST_CLASSES:
            counts.update(dict(zip(*np.unique(values[finite], return_counts=True), strict=True)))
    declared = f" (value {', '.join(f'{value:g}' for value in raster.nodata)})" if raster.nodata else ""
    size = f"{height:,} rows × {width:,} columns × {count} band{'s' if count > 1 else ''}"
    facts = [
        f"{raster.format}, {raster.dtype}: {size}",
        *_place(raster.grid),
        *_band_metadata(bands.wavelengths, bands.scale, bands.offset, bands.units),
        *_band_facts(np.arange(count) + 1, low, high, low > high),
        f"Pixels without data: {empty:,}{declared}",
    ]
    good = [band for band in range(count) if band not in bands.bad]
    notes = [*raster.notes, *bands.notes, *band_notes(bands, good), *fill_note(fills)]
    if not 0 < len(counts) <= MOST_CLASSES:
        return Table(raster.name, [], [], facts, notes)
    names = raster.legend().names
    header = ["Value", "Class", "Pixels"] if names else ["Value", "Pixels"]
    rows = [
        [f"{value:.10g}", *([names.get(int(value), "")] if names else []), f"{pixels:,}"]
        for value, pixels in sorted(counts.items())
    ]
    return Table(raster.name, header, rows, facts, notes, text_columns=len(header) - 1)


def _place(grid: Grid) -> Iterator[str]:
    def named(crs: object) -> str:
        return ":".join(crs.to_authority() or ["custom"]) if crs else "none"  # type: ignore[attr-defined]

    if grid.georeference:
        crs, transform = grid.georeference
        size = f"{math.hypot(transform.a, transform.d):.6g} × {math.hypot(transform.b, transform.e):.6g}"
        angle = math.degrees(math.atan2(transform.d, transform.a))
        turned = f", turned by {abs(angle):.4g} degrees {'anticlockwise' if angle > 0 else 'clockwise'},"
        yield (
            f"CRS {named(crs)}; pixels of {size}{turned if abs(angle) > 1e-6 else ''} "
            f"from ({transform.c:.10g}, {transform.f:.10g})"
        )
    if grid.control and grid.control.points:
        yield f"{len(grid.control.points):,} ground control points in CRS {named(grid.control.crs)}"
    if grid.control and grid.control.rpcs:
        yield "Rational polynomial coefficients (RPCs)"
    if not grid.georeference and not grid.control:
        yield "Not georeferenced"


def _band_metadata(
    wavelengths: Sequence[float], scale: Sequence[float], offset: Sequence[float], units: str
) -> Iterator[str]:
    if len(wavelengths) > _WAVELENGTHS_LISTED:
        step = np.median(np.diff(np.sort(wavelengths)))
        yield f"Wavelengths from {wavelength_range(wavelengths)}, about {step:.3g} nm apart"
    elif wavelengths:
        yield f"Wavelengths: {', '.join(f'{wavelength:g}' for wavelength in wavelengths)} nm"
    if scale:
        spans = [" to ".join(dict.fromkeys(f"{end(values):.6g}" for end in (min, max))) for values in (scale, offset)]
        yield f"Scale {spans[0]} and offset {spans[1]}, applied"
    if units:
        yield f"Units: {units}"


def _band_facts(numbers: np.ndarray, low: np.ndarray, high: np.ndarray, dead: np.ndarray) -> Iterator[str]:
    if not dead.all():
        yield f"Values from {low[~dead].min():.6g} to {high[~dead].max():.6g}"
    for what, which in (("Dead bands, ignored", dead), ("Constant bands", (low == high) & ~dead)):
        if which.any():
            yield f"{what}: {number_list(numbers[which].tolist())}"
