"""Which images train, validate and test, and how they are corrupted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from swathbench.platform.hashing import digest, digest_arrays
from swathbench.platform.pictures import Picture
from swathbench.platform.saliency.corruptions import Corruption
from swathbench.platform.saliency.image_set import ImageSet, Photos
from swathbench.platform.tasks import Ceiling

_VALIDATION_SHARE = 0.1


@dataclass(frozen=True)
class Selection:
    """The images of one run.

    Attributes:
        train: Positions among the dataset's training images.
        val: The rest of them.
        test_masks: None for a search trial.
        corruption: Of the validation and test images. Training, and the choice of an epoch, see clean ones.
        studied: All the corruptions of the study, over which an adapter's trial is averaged.
    """

    train: np.ndarray
    val: np.ndarray
    test_masks: Sequence[Picture] | None
    corruption: Corruption
    studied: Sequence[Corruption]

    @property
    def digest(self) -> str:
        """A hash of the positions."""
        return digest_arrays(self.train, self.val)

    def without_test(self) -> Self:
        """What a search trial gets."""
        return replace(self, test_masks=None)


@dataclass(frozen=True)
class Corrupted:
    """A dataset under one corruption: the saliency task's `Condition`."""

    images: ImageSet
    corruption: Corruption
    studied: Sequence[Corruption]

    @property
    def name(self) -> str:
        """The kind of corruption."""
        return self.corruption.name

    @property
    def options(self) -> dict[str, Any]:
        """Its severity."""
        return self.corruption.options

    @property
    def digest(self) -> str:
        """A hash of both."""
        return digest([self.name, self.options])

    @property
    def data(self) -> Photos:
        """What trials are sent."""
        return self.images.photos

    @property
    def class_names(self) -> Mapping[int, str]:
        """Saliency has no classes."""
        return {}

    @property
    def metadata(self) -> Mapping[str, Any]:
        """A stored detector needs nothing from the study."""
        return {}

    @property
    def notes(self) -> list[str]:
        """A corruption has no files."""
        return []

    @property
    def counts(self) -> Mapping[str, int]:
        """A tenth of the training images validate."""
        pool = len(self.data.train.images)
        held = min(pool, max(1, round(_VALIDATION_SHARE * pool)))
        return {"train": pool - held, "val": held, "test": len(self.data.test)}

    def ceilings(self) -> Mapping[str, Ceiling]:
        """A corruption limits no option."""
        return {}

    def draw(self, seed: int) -> Selection:
        """Holds out a tenth of the training images."""
        self.images.refuse_damaged()
        order = np.random.RandomState(seed).permutation(len(self.data.train.images))
        held = self.counts["val"]
        train, val = np.sort(order[held:]), np.sort(order[:held])
        return Selection(train, val, self.images.test.masks, self.corruption, self.studied)
