"""Figures made of pictures: classification maps, a split, and a strip of saliency maps."""

import io
import math
import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from PIL import Image

from swathbench.platform.reports import facts
from swathbench.platform.reports.summary import spread
from swathbench.platform.results.study_results import RowResults

_PANEL_INCHES = 2.3
_PARTS = {"train": ("training", "#0072b2"), "val": ("validation", "#e69f00"), "test": ("test", "#bbbbbb")}


def maps(rows: Sequence[RowResults]) -> Figure:
    """False colour, the truth and each model's map, side by side."""
    classes = rows[0].classes(rows[0].finished[0])
    colours = {code: colour for code, (_, colour) in classes.items()}
    pictures = [("False colour", _picture(rows[0], "scene.png"))]
    pictures.append(("Labels in the split", _painted(rows[0].array("split/labels.npy"), colours)))
    for row in rows:
        run = row.finished[0]
        heading = (
            f"{textwrap.fill(row.flagged(row.name), 30)}\nseed {run.params['seed']}, OA {run.metrics['test/oa']:.2f}"
        )
        pictures.append((heading, _painted(row.array("map.npy"), colours)))
    return _side_by_side(facts.title(rows), pictures, dict(classes.values()) if len(classes) <= 40 else {})


def split(row: RowResults) -> Figure:
    """Which pixels train, validate and test."""
    masks = [row.array(f"split/{part}.npy") for part in _PARTS]
    codes = np.select(masks, range(len(masks)), -1)
    legend = {f"{name} ({mask.sum():,})": colour for (name, colour), mask in zip(_PARTS.values(), masks, strict=True)}
    picture = _painted(codes, dict(enumerate(legend.values())))
    heading = f"drawn with seed {row.finished[0].params['split_seed']}"
    return _side_by_side(facts.title([row]), [(heading, picture)], legend, inches=2 * _PANEL_INCHES)


def strip(rows: Sequence[RowResults]) -> Figure | None:
    """Evenly spaced test images with their masks, and each method's maps beneath."""
    if not (own := next((row for row in rows if row.row.model), None)):
        return None
    lines = [(name, _picture(own, f"examples/{name.lower()}s.png")) for name in ("Image", "Mask")]
    for row in rows:
        figure = spread(row, "test/s")
        label = "\n".join(textwrap.fill(it, 24) for it in (row.row.label, row.flagged(row.method)) if it)
        lines.append((f"{label}\nS {figure.mean:.4f}" if figure else label, _picture(row, "examples/maps.png")))
    count = lines[0][1].shape[1] // lines[0][1].shape[0]
    drawing = Figure(figsize=(1.6 + count, 1.02 * len(lines) + 0.3), layout="constrained")
    drawing.suptitle(facts.title(rows))
    for axes, (name, pixels) in zip(drawing.subplots(len(lines)), lines, strict=True):
        axes.imshow(pixels)
        axes.vlines(np.arange(1, count) * len(pixels) - 0.5, -0.5, len(pixels) - 0.5, color="white", linewidth=1.5)
        axes.set_axis_off()
        axes.text(-0.01, 0.5, name, transform=axes.transAxes, ha="right", va="center", fontsize=8)
    return drawing


def _side_by_side(
    title: str, pictures: Sequence[tuple[str, np.ndarray]], legend: Mapping[str, str], inches: float = _PANEL_INCHES
) -> Figure:
    height, width = pictures[-1][1].shape[:2]
    size = inches * np.sqrt([width / height, height / width])
    across = min(len(pictures), max(1, int(12 / max(size[0], 1.5))))
    down, legend_across = math.ceil(len(pictures) / across), max(3, min(6, int(across * size[0] / 1.9)))
    tall = down * (size[1] + 0.5) + 0.4 + 0.2 * math.ceil(len(legend) / legend_across)
    figure = Figure(figsize=(across * max(size[0], 1.5), tall), layout="compressed")
    figure.suptitle(title)
    for at, (heading, pixels) in enumerate(pictures, 1):
        axes = figure.add_subplot(down, across, at)
        axes.imshow(pixels, interpolation="none")
        axes.set_title(heading, fontsize=8)
        axes.set_axis_off()
    if legend:
        handles = [Patch(color=colour) for colour in legend.values()]
        figure.legend(handles, legend, loc="outside lower center", ncols=legend_across, frameon=False, fontsize=8)
    return figure


def _painted(codes: np.ndarray, colours: Mapping[int, str]) -> np.ndarray:
    palette = np.array([(0, 0, 0), *map(to_rgb, colours.values())]) * 255
    return palette.round().astype(np.uint8)[np.searchsorted([-1, *colours], codes)]


def _picture(row: RowResults, name: str) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(row.file(name))).convert("RGB"))
