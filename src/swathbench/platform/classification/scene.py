"""A scene and its labels, in the one form that the rest of the task relies on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from swathbench.platform.errors import InputError
from swathbench.platform.hashing import digest, digest_arrays
from swathbench.platform.rasters import Georeference

UNLABELLED = -1
MOST_CLASSES = 1000


@dataclass(frozen=True)
class Source:
    """How imagery was taken from a file of `count` bands, so that `predict` can do the same with another file."""

    count: int = 0
    bands: tuple[int, ...] | None = None
    nodata: float | None = None


@dataclass(frozen=True)
class Imagery:
    """All that a trial sees of a scene: finite float32 `values` [H, W, bands], and which pixels are `valid` [H, W]."""

    values: np.ndarray
    valid: np.ndarray
    dead_bands: tuple[int, ...] = ()
    source: Source = Source()

    @cached_property
    def digest(self) -> str:
        """A hash of the content."""
        return digest([digest_arrays(self.values, self.valid), self.source.bands])


class Scene:
    """An image with a class code for some of its pixels. A dataset plugin returns one.

    Args:
        image: [rows, columns, bands]. NaN is no data. A band that most pixels lack is ignored; a pixel that lacks any
            other band is left out of preprocessing, training and scores.
        labels: [rows, columns] of whole numbers. `background`, NaN and negative values are unlabelled.
        class_names: A name for each code.
        background: The label that means unlabelled.
        credit: Whom the tables credit for the data.
        masks: Reads the benchmark's own split, for `fixed`: rasters named `train`, `test` and optionally `val`.
        georeference: The image's CRS and transform, against which mask files are checked.
        source: Which of a file's bands the image holds.
    """

    def __init__(
        self,
        image: np.ndarray,
        labels: np.ndarray,
        *,
        class_names: Mapping[int, str] | None = None,
        background: int = 0,
        credit: str = "",
        masks: Callable[[], Mapping[str, np.ndarray]] = dict,
        georeference: Georeference | None = None,
        source: Source | None = None,
    ) -> None:
        if image.ndim != 3 or not image.size:
            raise InputError(f"the image has shape {image.shape}; it should be rows × columns × bands.")
        self.imagery = _imagery(image, source or Source(image.shape[2]))
        self.background = background
        self.labels = self.class_codes(labels, "the labels")
        self.class_names = dict(class_names or {})
        self.credit = credit
        self.notes: list[str] = []
        self.masks = masks
        self.georeference = georeference

    @cached_property
    def digest(self) -> str:
        """A hash of the image and labels, whatever format they came in."""
        return digest([self.imagery.digest, self.truth])

    @cached_property
    def truth(self) -> str:
        """A hash of the labels."""
        return digest_arrays(self.labels)

    def class_codes(self, raster: np.ndarray, what: str, background: int | None = None) -> np.ndarray:
        """Turns a label raster on this scene's grid into int32 codes, `UNLABELLED` where there is no label or data."""
        if raster.shape != (shape := self.imagery.valid.shape):
            hint = "One of them is transposed." if raster.shape == shape[::-1] else "They must be on the same grid."
            raise InputError(f"the shape of {what} is {raster.shape}, but the image's is {shape}. {hint}")
        background = self.background if background is None else background
        labelled = (raster >= 0) & (raster != background) & self.imagery.valid
        values = raster[labelled].astype(np.float64)
        if len(odd := values[(values != np.round(values)) | (values > np.iinfo(np.int32).max)]):
            raise InputError(f"{odd[0]:g} in {what} is no class code. Codes are whole numbers below 2³¹.")
        if (count := len(np.unique(values))) > MOST_CLASSES:
            raise InputError(f"there are {count:,} class codes in {what}; the limit is {MOST_CLASSES:,}.")
        codes = np.full(shape, UNLABELLED, np.int32)
        codes[labelled] = values
        return codes


def _imagery(image: np.ndarray, source: Source) -> Imagery:
    values = np.ascontiguousarray(image, dtype=np.float32)
    if (finite := np.isfinite(values)).all():
        return Imagery(values, np.ones(values.shape[:2], bool), (), source)
    live = 2 * finite.sum(axis=(0, 1)) > finite.any(axis=2).sum()
    valid: np.ndarray = np.asarray(finite.all(axis=2, where=live)) & live.any()
    finite &= valid[..., None]
    finite &= live
    return Imagery(np.where(finite, values, np.float32(0)), valid, tuple(np.flatnonzero(~live).tolist()), source)
