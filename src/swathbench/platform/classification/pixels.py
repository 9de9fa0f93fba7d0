"""A drawn split: which pixels train, validate and test, and how much the first two give away about the third."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from swathbench.platform.errors import InputError
from swathbench.platform.hashing import digest_arrays
from swathbench.platform.text import class_name

OVERLAP_RADIUS = 8


@dataclass(frozen=True)
class Pixels:
    """Ascending flat positions in a scene, and the class code of each."""

    index: np.ndarray
    codes: np.ndarray

    def __len__(self) -> int:
        return len(self.index)


@dataclass(frozen=True)
class Split:
    """The pixels of one run.

    Attributes:
        shape: The scene's rows and columns.
        train: What the model is fitted on.
        val: What every choice is made on.
        test: What is scored once, at the end. A search trial has none.
        fit: The pixels that preprocessing is fitted on, labelled or not; None is all of them.
        class_names: A name for every class of the scene.
        leakage: `split/overlap` and `split/same_field`, in percent of test pixels.
    """

    shape: tuple[int, int]
    train: Pixels
    val: Pixels
    test: Pixels | None
    fit: np.ndarray | None
    class_names: Mapping[int, str]
    leakage: Mapping[str, float]

    @classmethod
    def of(
        cls, labels: np.ndarray, masks: Mapping[str, np.ndarray], fit: np.ndarray | None, names: Mapping[int, str]
    ) -> Self:
        """Makes a split from boolean masks named `train`, `val` and `test`, refusing one that cannot be used."""
        train, val, test = (
            Pixels(np.flatnonzero(masks[part]), labels[masks[part]]) for part in ("train", "val", "test")
        )
        for pixels, role in ((train, "training"), (val, "validation"), (test, "test")):
            if not len(pixels):
                raise InputError(f"no {role} pixel is left")
        if len(np.unique(train.codes)) < 2:
            raise InputError("the training pixels are all of one class")
        named = {int(code): class_name(code, names) for code in np.unique(labels[labels >= 0])}
        return cls((labels.shape[0], labels.shape[1]), train, val, test, fit, named, _leakage(labels, masks))

    @property
    def parts(self) -> dict[str, Pixels]:
        """The parts by name."""
        return {"train": self.train, "val": self.val} | ({"test": self.test} if self.test else {})

    @property
    def digest(self) -> str:
        """A hash of the positions."""
        return digest_arrays(*(pixels.index for pixels in self.parts.values()))

    def mask(self, part: str) -> np.ndarray:
        """One part as a boolean raster."""
        mask = np.zeros(self.shape, bool)
        mask.flat[self.parts[part].index] = True
        return mask

    def without_test(self) -> Self:
        """The split that a search trial gets."""
        return replace(self, test=None, leakage={})


def within(mask: np.ndarray, radius: int) -> np.ndarray:
    """Marks the pixels at most `radius` rows and `radius` columns from a marked one."""
    from scipy import ndimage

    return ndimage.maximum_filter(mask, size=2 * radius + 1, mode="constant")


def _leakage(labels: np.ndarray, masks: Mapping[str, np.ndarray]) -> dict[str, float]:
    from scipy import ndimage

    train, test = masks["train"], masks["test"]
    same_field = 0
    for code in np.unique(labels[train]):
        of_class = labels == code
        fields, _ = ndimage.label(of_class)
        same_field += np.isin(fields[test & of_class], fields[train & of_class]).sum()
    return {
        "split/overlap": float(100 * within(train | masks["val"], OVERLAP_RADIUS)[test].mean()),
        "split/same_field": float(100 * same_field / test.sum()),
    }
