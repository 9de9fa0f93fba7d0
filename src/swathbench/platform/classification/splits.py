"""The `random` and `blocks` splits, and what all kinds of split share.

They draw from `RandomState`, whose stream NumPy never changes, so that a seed means the same pixels in every version.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from swathbench.platform.classification.blocks import assign_blocks
from swathbench.platform.classification.pixels import Split
from swathbench.platform.classification.scene import Imagery, Scene
from swathbench.platform.errors import InputError
from swathbench.platform.hashing import digest
from swathbench.platform.rasters.raster import Colour
from swathbench.platform.tasks import Ceiling

_PAPERS_PER_CLASS = 200


@dataclass
class SplitRule:
    """A kind of split with its options, on one scene: the classification task's `Condition`."""

    scene: Scene = field(repr=False)
    name = ""
    way_out = ""

    @property
    def options(self) -> dict[str, Any]:
        """The options that were set or have a default."""
        return {
            name: value
            for name, value in vars(self).items()
            if name in type(self).__annotations__ and value is not None
        }

    @property
    def digest(self) -> str:
        """A hash of all that decides the pixels, apart from the scene and the seed."""
        return digest([self.name, self.options])

    @property
    def data(self) -> Imagery:
        """The imagery that trials cut their patches from."""
        return self.scene.imagery

    @property
    def class_names(self) -> Mapping[int, str]:
        """The names that the study gives. Other classes go by their codes."""
        return self.scene.class_names

    @property
    def class_colours(self) -> Mapping[int, Colour]:
        """The colours that the label file gives."""
        return self.scene.class_colours

    @property
    def metadata(self) -> Mapping[str, Any]:
        """The bands' wavelengths and the classes' colours, which only some formats of a scene have."""
        used = {code: self.class_colours[code] for code in self.scene.codes if code in self.class_colours}
        return {"wavelengths": self.scene.imagery.source.wavelengths, "class_colours": used}

    @property
    def notes(self) -> list[str]:
        """A drawn split has no files."""
        return []

    @property
    def counts(self) -> Mapping[str, int]:
        """Each run records its own."""
        return {}

    def ceilings(self) -> Mapping[str, Ceiling]:
        """The model options that this split limits."""
        return {}

    def draw(self, seed: int) -> Split:
        """Chooses the pixels for a seed."""
        if not (self.scene.labels >= 0).any() and self.name != "fixed":
            raise InputError("no pixel has both a label and data. Check the labels and their background value.")
        try:
            return replace(self._draw(np.random.RandomState(seed)), class_colours=self.class_colours)
        except InputError as error:
            raise InputError(f"with seed {seed} {error}. {self.way_out}") from None

    def _draw(self, rng: np.random.RandomState) -> Split:
        raise NotImplementedError


@dataclass
class RandomSplit(SplitRule):
    """The papers' protocol: pixels drawn at random from each class, a quarter of them for validation."""

    per_class: Annotated[int | None, Field(ge=2, description="pixels drawn from each class; by default 200")] = None
    fraction: Annotated[float | None, Field(gt=0, lt=1, description="or this share of each class")] = None
    name = "random"
    way_out = "The scene needs more labelled pixels or classes, or another per_class or fraction."

    def __post_init__(self) -> None:
        if self.per_class and self.fraction:
            raise InputError("give per_class or fraction, not both.")
        if not self.fraction:
            self.per_class = self.per_class or _PAPERS_PER_CLASS

    def _draw(self, rng: np.random.RandomState) -> Split:
        labels = self.scene.labels
        drawn = np.zeros(labels.shape, bool)
        for code in np.unique(labels[labels >= 0]):
            pixels = np.flatnonzero(labels == code)
            drawn.flat[rng.permutation(pixels)[: self._count(len(pixels))]] = True
        val = validation_quarter(drawn, labels, rng)
        masks = {"train": drawn & ~val, "val": val, "test": (labels >= 0) & ~drawn}
        return Split.of(labels, masks, None, self.scene.class_names)

    def _count(self, available: int) -> int:
        # Exact fractions, because 0.1 × 30 in floating point would round up to 4.
        wanted = self.per_class or math.ceil(Fraction(str(self.fraction)) * available)
        return wanted if wanted < available else math.ceil(Fraction(4, 5) * available)


@dataclass
class BlockSplit(SplitRule):
    """Whole tiles for training, validation and test, held apart."""

    gap: Annotated[int, Field(ge=0, le=1000, description="pixels of different parts are further apart than this")] = 8
    name = "blocks"
    way_out = "The labelled area is too small for this gap: lower it, or use the random split."

    def ceilings(self) -> Mapping[str, Ceiling]:
        """A patch may not reach across the gap."""
        return {
            "patch": Ceiling(
                2 * self.gap + 1,
                lambda patch: (
                    f"it would reach across the gap of {self.gap}. Use a smaller patch, or gap: {patch // 2}."
                ),
            )
        }

    def _draw(self, rng: np.random.RandomState) -> Split:
        masks, training_tiles = assign_blocks(self.scene.labels, self.gap, rng)
        return Split.of(self.scene.labels, masks, training_tiles, self.scene.class_names)


def validation_quarter(pool: np.ndarray, labels: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """Marks a quarter of each class's pixels in the pool, to the nearest pixel."""
    val = np.zeros_like(pool)
    for code in np.unique(labels[pool]):
        pixels = np.flatnonzero(pool & (labels == code))
        val.flat[rng.permutation(pixels)[: (len(pixels) + 2) // 4]] = True
    return val
