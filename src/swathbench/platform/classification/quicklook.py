"""A picture of a scene under its labels, which shows at a glance whether they lie where they should."""

import io
import math

import numpy as np

from swathbench.platform.classification.artifacts import colours, false_colour, false_colour_bands
from swathbench.platform.classification.scene import Scene
from swathbench.platform.text import class_name, one_line

_SIDE, _DPI, _GAP = 700, 100, 60
_OPACITY = 0.55
_MOST_IN_LEGEND, _LEGEND_ROWS = 90, 30


def quicklook(scene: Scene, title: str) -> bytes:
    """Draws false colour beside the labels, which are tinted and outlined over grey, as a PNG with a legend."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    (height, width), codes = scene.labels.shape, scene.codes
    is_wide = width > 1.5 * height
    side = 2 * _SIDE if is_wide else _SIDE
    step, zoom = math.ceil(max(height, width) / side), max(1, side // max(height, width))
    # Each shown pixel takes a label from anywhere in its square, so that thinning hides no small polygon.
    labels = scene.labels
    for axis in (0, 1):
        labels = np.maximum.reduceat(labels, np.arange(0, labels.shape[axis], step), axis).repeat(zoom, axis)
    picture = false_colour(scene.imagery, step).repeat(zoom, axis=0).repeat(zoom, axis=1) / 255
    palette = {code: np.array(colour) / 255 for code, colour in colours(codes, scene.class_colours).items()}

    source, bands = scene.imagery.source, false_colour_bands(scene.imagery)
    shown = [f"{source.wavelengths[band]:g} nm" if source.wavelengths else source.numbers([band]) for band in bands]
    panels = {
        f"{one_line(title)}\nRed, green and blue: {'' if source.wavelengths else 'bands '}{', '.join(shown)}": picture,
        "Labels": _under_labels(picture, labels, palette),
    }
    rows, columns = labels.shape
    second = (0, -1 - _GAP / rows) if is_wide else (1 + _GAP / columns, 0)
    with rc_context({"text.parse_math": False}):
        figure = Figure((columns / _DPI, rows / _DPI), _DPI)
        for (heading, pixels), (left, bottom) in zip(panels.items(), ((0, 0), second), strict=True):
            axes = figure.add_axes((left, bottom, 1, 1))
            axes.imshow(pixels, extent=(0, width, height, 0), interpolation="nearest", aspect="auto")
            axes.set_title(heading, loc="left", size=10)
        if listed := codes[:_MOST_IN_LEGEND]:
            names = [f"{code}: {one_line(class_name(code, scene.class_names))}" for code in listed]
            handles, across = [Patch(color=palette[code]) for code in listed], math.ceil(len(listed) / _LEGEND_ROWS)
            axes.legend(handles, names, loc="upper left", bbox_to_anchor=(1, 1), ncols=across, frameon=False)
        figure.savefig(buffer := io.BytesIO(), format="png", bbox_inches="tight")
    return buffer.getvalue()


def _under_labels(picture: np.ndarray, labels: np.ndarray, palette: dict[int, np.ndarray]) -> np.ndarray:
    around = np.pad(labels, 2, constant_values=-1)
    neighbours = (around[:-4, 2:-2], around[4:, 2:-2], around[2:-2, :-4], around[2:-2, 4:])
    opacity = np.where(np.any([neighbour != labels for neighbour in neighbours], axis=0), 1, _OPACITY)
    painted, labelled = picture.mean(axis=2, keepdims=True).repeat(3, axis=2), labels >= 0
    if palette:
        paint = np.array(list(palette.values()))[np.searchsorted(list(palette), labels[labelled])]
        painted[labelled] += opacity[labelled, None] * (paint - painted[labelled])
    return painted.clip(0, 1)
