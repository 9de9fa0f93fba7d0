"""A drawn split: which pixels train, validate and test."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from swathbench.platform.classification.leakage import OVERLAP_RADIUS, Places
from swathbench.platform.errors import InputError
from swathbench.platform.hashing import digest_arrays
from swathbench.platform.rasters.raster import Colour
from swathbench.platform.text import class_name


@dataclass(frozen=True)
class Pixels:
    """Ascending flat positions in a scene, and the class code of each."""

    index: np.ndarray
    codes: np.ndarray

    def __len__(self) -> int:
        return len(self.index)


@dataclass(frozen=True)
class SecondScene:
    """Says that the test pixels are another scene's, and where they lie in the first if that is known."""

    places: Places | None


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
        places: Where the test pixels lie among the others. None if that cannot be known.
        leakage: `split/overlap` and `split/same_field`, if they can be known.
        class_colours: Those that the label file gives.
    """

    shape: tuple[int, int]
    train: Pixels
    val: Pixels
    test: Pixels | None
    fit: np.ndarray | None
    class_names: Mapping[int, str]
    places: Places | None
    leakage: Mapping[str, float]
    class_colours: Mapping[int, Colour] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        labels: np.ndarray,
        masks: Mapping[str, np.ndarray],
        fit: np.ndarray | None,
        names: Mapping[int, str],
        second_scene: SecondScene | None = None,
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
        places = second_scene.places if second_scene else Places(np.argwhere(masks["test"]).astype(np.int32))
        leakage = {}
        if places:
            leakage["split/overlap"] = places.near(masks["train"] | masks["val"], OVERLAP_RADIUS)
            leakage["split/same_field"] = places.same_field(labels, masks["train"])
        return cls((labels.shape[0], labels.shape[1]), train, val, test, fit, named, places, leakage)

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

    def figures(self, options: Mapping[str, Any]) -> dict[str, float]:
        """The training size and the leakage, for a model with some options."""
        figures = {"train/pixels": float(len(self.train)), **self.leakage}
        if self.places:
            trained = self.mask("train") | self.mask("val") if options.get("refit_epochs") else self.mask("train")
            figures["split/in_patches"] = self.places.near(trained, options.get("patch", 1) // 2)
            if "components" in options:
                figures["split/fitted_on_test"] = 100.0 if self.fit is None else self.places.near(self.fit, 0)
        return figures

    def without_test(self) -> Self:
        """The split that a search trial gets."""
        return replace(self, test=None, places=None, leakage={})
