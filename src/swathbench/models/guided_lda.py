"""Our own classifier for areas that were never trained on. It was developed on Indian Pines' `blocks` split.

Where test fields are not training fields, a network that has memorised neighbourhoods has little to go on. This model
takes from a patch only a less noisy spectrum of its centre: the mean of the neighbours that look like it. Likeness is
measured where a first linear discriminant best separates the classes, and a second one classifies the result.
"""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from swathbench.platform.plugins import model


@model(
    "guided-lda",
    version=1,
    recipe={"patch": 17},
    space={"reach": {"loguniform": [0.5, 6]}, "shrinkage": {"loguniform": [1e-5, 1e-2]}},
)
class GuidedLda:
    """Linear discriminants on spectra smoothed within fields. Developed on Indian Pines.

    Args:
        reach: How unlike the centre a neighbour may be, in units of the usual difference between adjacent pixels.
        shrinkage: Of the second discriminant's covariance.
    """

    def __init__(
        self,
        patch: Annotated[int, Field(ge=3)],
        reach: Annotated[float, Field(gt=0)] = 2.6,
        shrinkage: Annotated[float, Field(gt=0, le=1)] = 2e-4,
    ) -> None:
        self.patch, self.reach, self.shrinkage = patch, reach, shrinkage

    def fit(self, flattened: np.ndarray, classes: np.ndarray) -> Self:
        """Fits both discriminants."""
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        patches, centre = self._unflattened(flattened), self.patch**2 // 2
        first = LinearDiscriminantAnalysis(solver="eigen", shrinkage=0.01).fit(
            patches[..., centre].astype(float), classes
        )
        self.guide = first.scalings_[:, : len(first.classes_) - 1].T.astype(np.float32)
        distances = self._distances(patches)
        adjacent = distances[:, [centre - 1, centre + 1, centre - self.patch, centre + self.patch]]
        self.scale = self.reach * max(float(np.median(adjacent)), 1e-12)
        self.second: Any = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=self.shrinkage)
        self.second.fit(self._smoothed(patches, distances), classes)
        return self

    def predict(self, flattened: np.ndarray) -> np.ndarray:
        """Classifies patches."""
        return self.second.predict(self._spectra(flattened))

    def predict_proba(self, flattened: np.ndarray) -> np.ndarray:
        """Gives the second discriminant's probabilities."""
        return self.second.predict_proba(self._spectra(flattened))

    def _spectra(self, flattened: np.ndarray) -> np.ndarray:
        patches = self._unflattened(flattened)
        return self._smoothed(patches, self._distances(patches))

    def _unflattened(self, flattened: np.ndarray) -> np.ndarray:
        return flattened.reshape(len(flattened), -1, self.patch**2)

    def _distances(self, patches: np.ndarray) -> np.ndarray:
        projected = self.guide @ patches
        return ((projected - projected[..., self.patch**2 // 2, None]) ** 2).sum(axis=1)

    def _smoothed(self, patches: np.ndarray, distances: np.ndarray) -> np.ndarray:
        # Weights that would be subnormal numbers make the product many times slower.
        weights = np.exp(-np.minimum(distances / self.scale, 50))
        return (patches @ (weights / weights.sum(axis=1, keepdims=True))[..., None])[..., 0].astype(float)
