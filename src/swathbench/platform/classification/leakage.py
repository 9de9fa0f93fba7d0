"""How much a split's training and validation pixels give away about its test pixels, in percent of those."""

from dataclasses import dataclass

import numpy as np

OVERLAP_RADIUS = 8
METRICS = ("split/overlap", "split/same_field", "split/in_patches", "split/fitted_on_test")


def within(mask: np.ndarray, radius: int) -> np.ndarray:
    """Marks the pixels at most `radius` rows and `radius` columns from a marked one."""
    from scipy import ndimage

    return ndimage.maximum_filter(mask, size=2 * radius + 1, mode="constant")


@dataclass(frozen=True)
class Places:
    """Where the test pixels lie in the scene that is trained on: int32 [pixels, 2], which may be beyond its edges."""

    places: np.ndarray

    def near(self, mask: np.ndarray, radius: int) -> float:
        """The share that is at most so many rows and columns from a marked pixel."""
        return float(100 * self._read(within(np.pad(mask, radius), radius), radius).mean())

    def same_field(self, labels: np.ndarray, train: np.ndarray) -> float:
        """The share that is in a connected region of one class which holds a training pixel."""
        from scipy import ndimage

        trained_fields = np.zeros_like(train)
        for code in np.unique(labels[train]):
            fields, count = ndimage.label(labels == code)
            is_trained = np.bincount(fields[train], minlength=count + 1) > 0
            is_trained[0] = False
            trained_fields |= is_trained[fields]
        return float(100 * self._read(trained_fields).mean())

    def _read(self, mask: np.ndarray, margin: int = 0) -> np.ndarray:
        places = self.places + margin
        inside = ((places >= 0) & (places < mask.shape)).all(axis=1)
        return inside & mask[tuple(places.clip(0, np.subtract(mask.shape, 1)).T)]
