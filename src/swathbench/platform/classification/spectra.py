"""What a model's spectra were like, and whether another scene's can be of the same bands in the same units.

Another date or flight changes spectra too, and that is what a test scene is for. So a scene is refused only where it
is far outside what such changes do.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from swathbench.platform.classification.preprocessing import Projection
from swathbench.platform.classification.scene import Imagery

SAMPLED_PIXELS = 4096
_REFERENCES = 64
# How many times darker than the darkest pixels, or brighter than the brightest, a scene may be.
_BRIGHTNESS_MARGIN = 4
_MARGIN_WITHOUT_REFERENCES = 30
# The sine of the angle between two spectra, less their means, past which they have another shape.
_OTHER_SHAPE, _TIMES_USUAL = 0.3, 3
# With four bands a change of light turns a spectrum further, and with fewer any shape is usual.
_OTHER_SHAPE_OF_FOUR = 0.6
# In standard deviations: a band's statistics are its own if they are within the first, and not if past the second.
_SAME_BAND, _OTHER_BAND, _TIMES_NEARER = 0.15, 0.4, 5
_TINY = 1e-30


def sampled(imagery: Imagery, area: np.ndarray | None = None) -> np.ndarray:
    """Returns some valid pixels [pixels, bands] of an area, always the same."""
    index = np.flatnonzero(imagery.valid if area is None else imagery.valid & area)
    if len(index) > SAMPLED_PIXELS:
        index = index[np.random.RandomState(0).randint(len(index), size=SAMPLED_PIXELS)]
    return imagery.values.reshape(imagery.valid.size, -1)[index]


@dataclass(frozen=True)
class Spectra:
    """Statistics of the bands that are not dead.

    Attributes:
        low: Each band's lowest value.
        high: Its highest.
        mean: Its mean.
        deviation: Its standard deviation.
        brightness: The least and the most that the root mean square of a scene's typical pixel may be.
        shapes: Typical and unusual spectra [references, bands], with a mean of 0 and a length of 1.
        usual_mismatch: How unlike the nearest of those a typical pixel is.
    """

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    brightness: np.ndarray
    shapes: np.ndarray
    usual_mismatch: np.ndarray

    @classmethod
    def of(cls, imagery: Imagery, area: np.ndarray | None) -> Self:
        """Measures a sample of an area's pixels."""
        pixels = np.delete(sampled(imagery, area), imagery.dead_bands, axis=1).astype(np.float64)
        darkest, brightest = np.percentile(_brightness(pixels), (1, 99))
        shapes = _shapes(pixels)
        chosen = np.linspace(0, len(shapes) - 1, _REFERENCES // 2).astype(int).tolist()
        likeness = (shapes @ shapes[chosen].T).max(axis=1)
        usual = np.median(_mismatch(shapes, shapes[chosen]))
        while len(chosen) < _REFERENCES:  # a rare material is the spectrum least like those so far
            chosen.append(int(np.where(shapes.any(axis=1), likeness, 1).argmin()))
            likeness = np.maximum(likeness, shapes @ shapes[chosen[-1]])
        return cls(
            pixels.min(axis=0),
            pixels.max(axis=0),
            pixels.mean(axis=0),
            pixels.std(axis=0),
            np.array([darkest / _BRIGHTNESS_MARGIN, brightest * _BRIGHTNESS_MARGIN]),
            shapes[chosen].astype(np.float16),
            np.array([usual]),
        )

    @classmethod
    def from_projection(cls, projection: Projection, dead: list[int]) -> Self:
        """For a model of format 1, which kept only its preprocessing: that has the means and most of the variance."""
        mean = np.delete(projection.mean, dead)
        deviation = np.delete(np.linalg.norm(np.linalg.pinv(projection.matrix), axis=0), dead)
        typical = np.sqrt(np.mean(mean**2 + deviation**2))
        brightness = np.array([typical / _MARGIN_WITHOUT_REFERENCES, typical * _MARGIN_WITHOUT_REFERENCES])
        usual = np.linalg.norm(deviation) / max(float(np.linalg.norm(mean - mean.mean())), _TINY)
        low, high = mean - 4 * deviation, mean + 4 * deviation
        return cls(low, high, mean, deviation, brightness, _shapes(mean[None]), np.array([usual]))

    def has_the_units_of(self, pixels: np.ndarray) -> bool:
        """Whether pixels [pixels, bands] are about as bright as the model's."""
        return bool(self.brightness[0] <= np.median(_brightness(pixels)) <= self.brightness[1])

    def share_outside(self, pixels: np.ndarray) -> float:
        """The share of some pixels' values that are outside their bands' ranges."""
        return float(np.mean((pixels < self.low) | (pixels > self.high)))

    def objection(self, pixels: np.ndarray) -> str | None:
        """Words why a sample of a scene's pixels [pixels, bands] cannot be what the model was trained on."""
        pixels = pixels.astype(np.float64)
        if not self.has_the_units_of(pixels):
            ours = np.sqrt(np.mean(self.mean**2 + self.deviation**2))
            ratio = max(float(np.sqrt(np.mean(pixels**2))), _TINY) / ours
            times = f"{float(f'{max(ratio, 1 / ratio):.2g}'):,.0f} times {'larger' if ratio > 1 else 'smaller'}"
            return (
                f"its values, from {pixels.min():.4g} to {pixels.max():.4g}, are about {times} than the training "
                f"values, from {self.low.min():.4g} to {self.high.max():.4g}. Set scale if they are in other units"
            )
        order = self._order_by_statistics(pixels)
        other_shape = self._has_other_shape(pixels)
        reverses = order is not None and (order == np.arange(len(order))[::-1]).all()
        if reverses or (other_shape and not self._has_other_shape(pixels[:, ::-1])):
            return "its bands seem to be in reverse order. Reorder them, or give both scenes wavelengths"
        if order is not None:
            return "its bands seem to be the model's in another order. Reorder them, or give both scenes wavelengths"
        if other_shape:
            return (
                "its spectra have another shape than any that the model was trained on, so it has other bands, "
                "another order of bands, or another calibration, such as radiance for reflectance"
            )
        return None

    def _has_other_shape(self, pixels: np.ndarray) -> bool:
        """Even the most familiar quarter of the pixels must be strange."""
        if pixels.shape[1] < 4:
            return False
        mismatch = np.percentile(_mismatch(_shapes(pixels), self.shapes), 25)
        least = _OTHER_SHAPE_OF_FOUR if pixels.shape[1] == 4 else _OTHER_SHAPE
        return bool(mismatch > max(least, _TIMES_USUAL * self.usual_mismatch[0]))

    def _order_by_statistics(self, pixels: np.ndarray) -> np.ndarray | None:
        """Finds an order of the bands in which their means and deviations are the model's, if they now are not."""
        means, deviations = pixels.mean(axis=0), pixels.std(axis=0)
        scale = np.maximum(self.deviation, self.deviation.mean() / 10 + _TINY)[:, None]
        costs = ((means - self.mean[:, None]) ** 2 + (deviations - self.deviation[:, None]) ** 2) / scale**2
        as_given = np.diag(costs)
        if as_given.max() < _OTHER_BAND**2 or costs.min(axis=1).mean() > _SAME_BAND**2:
            return None
        from scipy.optimize import linear_sum_assignment

        rows, order = linear_sum_assignment(costs)
        best = costs[rows, order].mean()
        return order if best < _SAME_BAND**2 and best * _TIMES_NEARER**2 < as_given.mean() else None


def _brightness(pixels: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(np.square(pixels, dtype=np.float64), axis=1))


def _shapes(pixels: np.ndarray) -> np.ndarray:
    centred = pixels - pixels.mean(axis=1, keepdims=True)
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), _TINY)


def _mismatch(shapes: np.ndarray, references: np.ndarray) -> np.ndarray:
    correlation = (shapes @ references.T.astype(np.float64)).max(axis=1).clip(0, 1)
    return np.sqrt(1 - correlation**2)
