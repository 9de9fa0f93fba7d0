"""Decides, for a band that only some pixels have, whether the band is left out or the pixels that lack it."""

from collections.abc import Callable, Collection
from typing import Literal

import numpy as np

from swathbench.platform.errors import InputError

PartialBands = Literal["keep", "drop"]

# The most that gaps in bands may cost: of all the labels, and of any one class.
_OF_THE_LABELS, _OF_A_CLASS = 0.1, 0.25
_OF_THE_BANDS = 0.25


def live_bands(
    finite: np.ndarray, labels: np.ndarray, choice: PartialBands | None, numbers: Callable[[Collection[int]], str]
) -> np.ndarray:
    """Marks the bands to keep.

    Args:
        finite: Which values [rows, columns, bands] have data.
        labels: Class codes [rows, columns], negative where there is none.
        choice: The user's, for the bands that most pixels have but some labelled ones lack.
        numbers: Lists bands for a message.
    """
    has_data = finite.any(axis=2)
    live = 2 * finite.sum(axis=(0, 1)) > has_data.sum()
    labelled = (labels >= 0) & has_data
    incomplete = labelled & ~finite.all(axis=2, where=live)
    if choice == "keep" or not incomplete.any():
        return live
    lacking = ~finite[incomplete] & live
    if choice == "drop":
        return live & ~lacking.any(axis=0)
    codes, sizes = np.unique(labels[labelled], return_counts=True)
    classes, dropped = codes.searchsorted(labels[incomplete]), np.zeros_like(live)
    while (too_many := _excess(lacking.any(axis=1), classes, sizes)).any():
        gaps = lacking[too_many].sum(axis=0)
        worst = 2 * gaps > gaps.max()
        dropped |= worst
        lacking[:, worst] = False
    if dropped.sum() > max(1, _OF_THE_BANDS * live.sum()) or (live == dropped).all():
        raise InputError(
            f"{incomplete.sum():,} of the {labelled.sum():,} labelled pixels, in the classes "
            f"{', '.join(map(str, codes[np.unique(classes)]))}, lack some of the bands "
            f"{numbers(np.flatnonzero(dropped))}. Set partial_bands: drop to leave out those bands, "
            "or partial_bands: keep to leave out those pixels."
        )
    return live & ~dropped


def _excess(lost: np.ndarray, classes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Marks the lost pixels of the classes that lose too many, or all of them if they are too many together."""
    if lost.sum() > _OF_THE_LABELS * sizes.sum():
        return lost
    return lost & (np.bincount(classes[lost], minlength=len(sizes)) > _OF_A_CLASS * sizes)[classes]
