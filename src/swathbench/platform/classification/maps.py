"""Writes a prediction as a map of classes and one of confidence, and sums up each class's pixels and area."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from swathbench.platform.classification.prediction import Prediction
from swathbench.platform.classification.scene import UNLABELLED
from swathbench.platform.io.outputs import Outputs
from swathbench.platform.layout import Table
from swathbench.platform.rasters import Legend
from swathbench.platform.rasters.georeference import pixel_areas
from swathbench.platform.rasters.writing import writing_geotiff

_DOUBTFUL = -2
_HECTARES_FROM_M2 = 1e6


def write_maps(
    prediction: Prediction,
    path: Path,
    confidence_path: Path | None,
    threshold: float | None,
    outputs: Outputs,
    advance: Callable[[int], None],
) -> Table:
    """A pixel whose probability is below the threshold is left unclassified. `advance` is told of each row done."""
    classes, grid = prediction.description.classes, prediction.reader.raster.grid
    legend = Legend({it.code: it.name for it in classes}, {it.code: it.colour for it in classes})
    dtype = next(name for name in ("uint8", "uint16", "uint32") if max(legend.names) < np.iinfo(name).max)
    nodata = np.iinfo(dtype).max if 0 in legend.names else 0
    kinds = np.array([_DOUBTFUL, UNLABELLED, *legend.names])
    row_areas = pixel_areas(grid)
    pixels, areas = np.zeros(len(kinds), np.int64), np.zeros(len(kinds))
    with ExitStack() as stack:
        write = stack.enter_context(writing_geotiff(path, grid, dtype, nodata, outputs, legend))
        if confidence_path:
            write_confidence = stack.enter_context(writing_geotiff(confidence_path, grid, "float32", np.nan, outputs))
        for top, codes, confidence in prediction.strips(bool(confidence_path) or threshold is not None):
            if confidence is not None and confidence_path:
                write_confidence(confidence)
            if confidence is not None and threshold is not None:
                codes[confidence < threshold] = _DOUBTFUL
            write(np.where(codes < 0, np.int64(nodata), codes))
            positions = kinds.searchsorted(codes).ravel()
            pixels += np.bincount(positions, minlength=len(kinds))
            if row_areas is not None:
                areas += np.bincount(positions, row_areas[top : top + len(codes)].repeat(codes.shape[1]), len(kinds))
            advance(len(codes))
    labels = [(str(code), name) for code, name in legend.names.items()]
    labels += [("", f"below the threshold of {threshold}"), ("", "no data")]
    figures = np.roll(pixels, -2), None if row_areas is None else np.roll(areas, -2)
    return _summary(str(path), labels, *figures, prediction.notes)


def _summary(
    title: str, labels: list[tuple[str, str]], pixels: np.ndarray, areas: np.ndarray | None, notes: list[str]
) -> Table:
    header = ["Code", "Class", "Pixels", "Share"]
    rows = [[*label, f"{count:,}", f"{count / pixels.sum():.1%}"] for label, count in zip(labels, pixels, strict=True)]
    if areas is not None:
        in_hectares = areas.sum() >= _HECTARES_FROM_M2
        header.append("Area (ha)" if in_hectares else "Area (m²)")
        digits = 2 if in_hectares or areas.sum() < 1000 else 0
        for row, area in zip(rows, areas, strict=True):
            row.append(f"{area / 1e4 if in_hectares else area:,.{digits}f}")
    shown = [row for row, count in zip(rows, pixels, strict=True) if row[0] or count]
    return Table(title, header, shown, notes=notes, text_columns=2)
