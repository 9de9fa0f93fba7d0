"""Describes a file or a scene as the platform reads it."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from swathbench.platform.classification.scene import MOST_CLASSES, Scene
from swathbench.platform.layout import Table, number_list
from swathbench.platform.rasters import Georeference, Raster, grids_among, open_raster, stored_arrays


def describe_scene(name: str, scene: Scene) -> Table:
    """Tells what a study would get."""
    imagery, (height, width, bands) = scene.imagery, scene.imagery.values.shape
    where = imagery.valid[..., None]
    low, high = (
        imagery.values.min((0, 1), where=where, initial=np.inf),
        imagery.values.max((0, 1), where=where, initial=-np.inf),
    )
    numbers = np.array(imagery.source.bands or range(bands)) + 1
    dead = np.isin(np.arange(bands), imagery.dead_bands)
    facts = [
        f"{height:,} rows × {width:,} columns × {bands} bands"
        + f" of {imagery.source.count}" * bool(imagery.source.bands)
    ]
    facts += [
        _place(scene.georeference),
        *_band_facts(numbers, low, high, dead),
        f"Pixels without data: {(~imagery.valid).sum():,}",
    ]
    if masks := scene.masks():
        facts.append("Fixed split: " + ", ".join(f"{(mask > 0).sum():,} {part}" for part, mask in masks.items()))
    codes, counts = np.unique(scene.labels[scene.labels >= 0], return_counts=True)
    rows = [
        [str(code), scene.class_names.get(code, ""), f"{count:,}"] for code, count in zip(codes, counts, strict=True)
    ]
    notes = [
        f"{counts.sum():,} labelled pixels in {len(codes)} classes.",
        *([f"Credit: {scene.credit}."] if scene.credit else []),
    ]
    return Table(name, ["Code", "Class", "Pixels"], rows, facts, notes, text_columns=2)


def describe_file(path: Path) -> list[Table]:
    """Tells what each raster in a file holds, reading a window at a time."""
    if path.suffix.lower() == ".mat" and (grids := grids_among(stored_arrays(path))):
        return [_describe_raster(open_raster(path, None, key)) for key in grids]
    return [_describe_raster(open_raster(path, None))]


def _describe_raster(raster: Raster) -> Table:
    height, width, bands = raster.shape
    low, high, empty, counts = np.full(bands, np.inf), np.full(bands, -np.inf), 0, Counter[float]()
    for _, values in raster.all_windows(None, np.float64 if bands == 1 else np.float32):
        finite = np.isfinite(values)
        low = np.minimum(low, values.min((0, 1), where=finite, initial=np.inf))
        high = np.maximum(high, values.max((0, 1), where=finite, initial=-np.inf))
        empty += (~finite.any(axis=2)).sum()
        if bands == 1 and len(counts) <= MOST_CLASSES:
            counts.update(dict(zip(*np.unique(values[finite], return_counts=True), strict=True)))
    facts = [f"{raster.format}, {raster.dtype}: {height:,} rows × {width:,} columns × {bands} band{'s' * (bands > 1)}"]
    facts += [_place(raster.georeference), *_band_facts(np.arange(bands) + 1, low, high, low > high)]
    facts.append(
        f"Pixels without data: {empty:,}" + (f" (value {raster.nodata:g})" if raster.nodata is not None else "")
    )
    rows = [[f"{value:.10g}", f"{count:,}"] for value, count in sorted(counts.items())] * (len(counts) <= MOST_CLASSES)
    return Table(raster.name, ["Value", "Pixels"] if rows else [], rows, facts)


def _place(georeference: Georeference | None) -> str:
    if not georeference:
        return "Not georeferenced"
    crs, transform = georeference
    named = ":".join(crs.to_authority() or ["custom"]) if crs else "none"
    size = f"{abs(transform.a):.6g} × {abs(transform.e):.6g}"
    return f"CRS {named}; pixels of {size} from ({transform.c:.10g}, {transform.f:.10g})"


def _band_facts(numbers: np.ndarray, low: np.ndarray, high: np.ndarray, dead: np.ndarray) -> Iterator[str]:
    if not dead.all():
        yield f"Values from {low[~dead].min():.6g} to {high[~dead].max():.6g}"
    for what, which in (("Dead bands, ignored", dead), ("Constant bands", (low == high) & ~dead)):
        if which.any():
            yield f"{what}: {number_list(numbers[which].tolist())}"
