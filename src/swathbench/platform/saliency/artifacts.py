"""The files that a saliency run leaves: scores, curves, and a few examples for figures."""

from collections.abc import Sequence

import numpy as np

from swathbench.platform.pictures import Picture, png, square
from swathbench.platform.saliency.corruptions import Corruption
from swathbench.platform.saliency.masks import foreground
from swathbench.platform.saliency.metrics import Scores, image_figures, mean_curves
from swathbench.platform.text import csv_text

SIDE = 192
_EXAMPLES = 6


def shown(pictures: Sequence[Picture]) -> list[int]:
    """The positions of the examples: evenly spaced, so that no method's best cases are picked."""
    count = min(_EXAMPLES, len(pictures))
    return [(2 * at + 1) * len(pictures) // (2 * count) for at in range(count)]


def score_files(masks: Sequence[Picture], scores: Sequence[Scores]) -> dict[str, bytes]:
    """Writes each image's figures, and the mean curves."""
    figures = image_figures(scores)
    each = [[mask.path.stem, *values.values()] for mask, values in zip(masks, figures, strict=True)]
    curves = [[threshold, *values] for threshold, values in enumerate(mean_curves(scores).T.tolist())]
    return {
        "images.csv": csv_text([["image", *figures[0]], *each]).encode(),
        "curves.csv": csv_text([["threshold", "precision", "recall", "f", "e"], *curves]).encode(),
    }


def scene_files(images: Sequence[Picture], masks: Sequence[Picture], corruption: Corruption) -> dict[str, bytes]:
    """Writes the example images as the model got them, and their masks."""
    return {
        "examples/images.png": _row([corruption(images[at].rgb()) for at in shown(images)]),
        "examples/masks.png": _row([foreground(masks[at]) * np.uint8(255) for at in shown(masks)]),
    }


def example_maps(maps: Sequence[np.ndarray]) -> dict[str, bytes]:
    """Writes the examples' maps."""
    return {"examples/maps.png": _row(maps)}


def _row(pictures: Sequence[np.ndarray]) -> bytes:
    return png(np.concatenate([square(pixels, SIDE) for pixels in pictures], axis=1))
