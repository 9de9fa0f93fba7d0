"""A picture of a scene under its labels, which shows at a glance whether they lie where they should."""

import io
import math

import numpy as np

from swathbench.platform.classification.artifacts import colours, false_colour, false_colour_bands
from swathbench.platform.classification.scene import Scene
from swathbench.platform.text import class_name, one_line

_SIDE, _DPI = 900, 100
_OPACITY = 0.35
_MOST_IN_LEGEND, _LEGEND_ROWS = 80, 40


def quicklook(scene: Scene, title: str) -> bytes:
    """Draws the labels tinted and outlined over false colour, as a PNG with a legend."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    (height, width), codes = scene.labels.shape, scene.codes
    step, zoom = math.ceil(max(height, width) / _SIDE), max(1, _SIDE // max(height, width))
    # Each shown pixel takes a label from anywhere in its square, so that thinning hides no small polygon.
    labels = scene.labels
    for axis in (0, 1):
        labels = np.maximum.reduceat(labels, np.arange(0, labels.shape[axis], step), axis).repeat(zoom, axis)
    picture = false_colour(scene.imagery, step).repeat(zoom, axis=0).repeat(zoom, axis=1) / 255
    palette = {code: np.array(colour) / 255 for code, colour in colours(codes, scene.class_colours).items()}
    around = np.pad(labels, 2, constant_values=-1)
    neighbours = (around[:-4, 2:-2], around[4:, 2:-2], around[2:-2, :-4], around[2:-2, 4:])
    opacity = np.where(np.any([neighbour != labels for neighbour in neighbours], axis=0), 1, _OPACITY)
    if codes:
        labelled = labels >= 0
        paint = np.array(list(palette.values()))[np.searchsorted(codes, labels[labelled])]
        picture[labelled] += opacity[labelled, None] * (paint - picture[labelled])

    source, bands = scene.imagery.source, false_colour_bands(scene.imagery)
    shown = [f"{source.wavelengths[band]:g} nm" if source.wavelengths else source.numbers([band]) for band in bands]
    with rc_context({"text.parse_math": False}):
        figure = Figure((picture.shape[1] / _DPI, picture.shape[0] / _DPI), _DPI)
        axes = figure.add_axes((0, 0, 1, 1))
        axes.imshow(picture, extent=(0, width, height, 0), interpolation="nearest", aspect="auto")
        axes.set_title(f"{one_line(title)}\nRed, green and blue are the bands {', '.join(shown)}", loc="left", size=10)
        listed = codes[:_MOST_IN_LEGEND]
        names = [f"{code}: {one_line(class_name(code, scene.class_names))}" for code in listed]
        if listed:
            handles, columns = [Patch(color=palette[code]) for code in listed], math.ceil(len(listed) / _LEGEND_ROWS)
            axes.legend(handles, names, loc="upper left", bbox_to_anchor=(1, 1), ncols=columns, frameon=False)
        figure.savefig(buffer := io.BytesIO(), format="png", bbox_inches="tight")
    return buffer.getvalue()
