"""Principal components or raw bands, each scaled to zero mean and unit variance."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from swathbench.platform.classification.scene import Imagery
from swathbench.platform.hashing import digest_arrays
from swathbench.platform.recent import Recent

_CHUNK = 8192
_KEPT_BYTES = 256 << 20
_NOISE = 1e-12


@dataclass(frozen=True)
class Projection:
    """features = (bands − mean) @ matrix."""

    mean: np.ndarray
    matrix: np.ndarray

    @classmethod
    def fit(cls, imagery: Imagery, area: np.ndarray | None, components: int | str) -> Self:
        """Fits on the valid pixels of an area. There are never more components than the bands' rank."""
        chosen = imagery.valid if area is None else imagery.valid & area
        mean = sum(chunk.sum(axis=0) for chunk in _chunks(imagery, chosen)) / chosen.sum()
        centred = (chunk - mean for chunk in _chunks(imagery, chosen))
        covariance: np.ndarray = sum(chunk.T @ chunk for chunk in centred) / chosen.sum()
        if components == "raw":
            variance = np.diag(covariance)
            varies = variance > (_NOISE * mean) ** 2
            return cls(mean, np.diag(varies / np.sqrt(np.where(varies, variance, 1))))
        variance, axes = np.linalg.eigh(covariance)
        kept = np.flatnonzero(variance > _NOISE * variance[-1])[::-1][
            : components if isinstance(components, int) else None
        ]
        if not len(kept):
            raise ValueError("every band of the scene is constant")
        axes = axes[:, kept]
        # An eigenvector's sign is arbitrary and differs between libraries.
        signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(kept))])
        return cls(mean, axes * signs / np.sqrt(variance[kept]))

    def apply(self, imagery: Imagery) -> np.ndarray:
        """Returns float32 [H, W, features]. Pixels without data are 0, like the padding around the scene."""
        pixels = imagery.values.reshape(-1, len(self.mean))
        features = np.empty((len(pixels), self.matrix.shape[1]), np.float32)
        for start in range(0, len(pixels), _CHUNK):
            features[start : start + _CHUNK] = (pixels[start : start + _CHUNK] - self.mean) @ self.matrix
        features[~imagery.valid.ravel()] = 0
        return features.reshape(*imagery.valid.shape, -1)

    def apply_at(self, imagery: Imagery, only: np.ndarray) -> np.ndarray:
        """Returns float32 [pixels, features] for the pixels that a mask marks."""
        return self.apply(Imagery(imagery.values[only][None], imagery.valid[only][None]))[0]


_recent_features = Recent[np.ndarray](_KEPT_BYTES, lambda features: features.nbytes)
_recent_projections = Recent[Projection](_KEPT_BYTES, lambda projection: projection.matrix.nbytes)


def fitted(imagery: Imagery, area: np.ndarray | None, components: int | str) -> Projection:
    """Fits a projection. Recent ones are kept, since a worker's next trials mostly need the same."""
    return _recent_projections.get(_key(imagery, area, components), lambda: Projection.fit(imagery, area, components))


def preprocess(imagery: Imagery, area: np.ndarray | None, components: int | str) -> tuple[Projection, np.ndarray]:
    """Fits a projection and applies it to the whole scene. Recent features are kept too."""
    projection = fitted(imagery, area, components)
    return projection, _recent_features.get(_key(imagery, area, components), lambda: projection.apply(imagery))


def positions(shape: tuple[int, ...]) -> np.ndarray:
    """Features [H, W, 2] for a model that sees only each pixel's row and column."""
    return np.moveaxis(np.indices(shape, np.float32), 0, -1)


def _key(imagery: Imagery, area: np.ndarray | None, components: int | str) -> tuple[str, str, int | str]:
    return imagery.digest, "" if area is None else digest_arrays(area), components


def _chunks(imagery: Imagery, chosen: np.ndarray) -> Iterator[np.ndarray]:
    pixels, index = imagery.values.reshape(chosen.size, -1), np.flatnonzero(chosen)
    for start in range(0, len(index), _CHUNK):
        yield pixels[index[start : start + _CHUNK]].astype(np.float64)
