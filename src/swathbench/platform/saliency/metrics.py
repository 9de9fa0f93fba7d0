"""S-measure, F-measure, E-measure, MAE and weighted F, by the rules of the field's MATLAB evaluator.

A map has 256 values, so all but weighted F follow from how often each occurs on and off the mask in each quadrant.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from swathbench.platform.saliency import kernels

_EPSILON = np.finfo(float).eps
_BETA_SQUARED = 0.3
_VALUES = np.arange(256)


@dataclass(frozen=True)
class Scores:
    """One map's figures, and its `curves`: precision, recall, F and E at each of the 256 thresholds."""

    figures: dict[str, float]
    curves: np.ndarray
    empty: bool


def score_map(values: np.ndarray, mask: np.ndarray, weighted: bool = True) -> Scores:
    """Scores a uint8 map against a boolean mask of its shape. The map is first stretched to the whole range."""
    values, mask = np.ascontiguousarray(values), np.ascontiguousarray(mask)
    area, rows, columns = kernels.moments(mask)
    # The centroid counts from 1, and a half rounds up.
    top, left = ((2 * total + 3 * area) // (2 * area) if area else 0 for total in (rows, columns))
    quadrants = kernels.histograms(values, mask, top, left)
    counts = quadrants.sum(axis=0)
    low, high = np.flatnonzero(counts.sum(axis=0))[[0, -1]]
    steps, span = ((_VALUES - low).clip(0, high - low), high - low) if high > low else (_VALUES, 255)
    levels = steps / span
    mean = counts.sum(axis=0) @ levels / mask.size

    # F binarises with ≥ and E with >. Whole numbers keep a value that equals a threshold from rounding to either side.
    # The last threshold is the adaptive one.
    at_least = np.append((255 * steps).searchsorted(span * _VALUES), levels.searchsorted(min(2 * mean, 1)))
    above = np.append((255 * steps).searchsorted(span * _VALUES, "right"), levels.searchsorted(2 * mean, "right"))
    from_here_up = np.pad(counts[:, ::-1].cumsum(axis=1)[:, ::-1], ((0, 0), (0, 1)))
    precision, recall, f = _f_measure(from_here_up[:, at_least], area)
    e = _e_measure(from_here_up[:, above], area, mask.size)
    figures = {
        "s": _s_measure(quadrants, levels) if 0 < area < mask.size else mean if area else 1 - mean,
        "f_adaptive": f[-1],
        "e_adaptive": e[-1],
        "mae": (counts[0] @ levels + counts[1] @ (1 - levels)) / mask.size,
    }
    if weighted:
        figures["f_weighted"] = _weighted_f(values, mask, levels, area) if area else 0.0
    return Scores(
        {name: float(value) for name, value in figures.items()}, np.stack([precision, recall, f, e])[:, :-1], not area
    )


def mean_curves(scores: Sequence[Scores]) -> np.ndarray:
    """Precision, recall, F and E [4, 256], each averaged over the maps."""
    return np.mean([it.curves for it in scores], axis=0)


def image_figures(scores: Sequence[Scores]) -> list[dict[str, float]]:
    """Each map's part in a set's figures, which are their means. Max F and E are at the set's best threshold."""
    best_f, best_e = mean_curves(scores)[2:].argmax(axis=1)
    figures = []
    for score in scores:
        f, e = score.curves[2:].tolist()
        curves = {"f_max": f[best_f], "f_mean": fmean(f), "e_max": e[best_e], "e_mean": fmean(e)}
        figures.append(score.figures | curves)
    return figures


def summarise(scores: Sequence[Scores], part: str) -> dict[str, float]:
    """Names a set's figures for `val` or `test`. Curves are averaged over the maps before their maximum is taken."""
    _, _, f, e = mean_curves(scores)
    means = {name: np.mean([it.figures[name] for it in scores]) for name in scores[0].figures}
    means |= {"f_max": f.max(), "f_mean": f.mean(), "e_max": e.max(), "e_mean": e.mean()}
    order = ("s", "f_max", "f_mean", "f_adaptive", "e_max", "e_mean", "e_adaptive", "mae", "f_weighted")
    figures = {f"{part}/{name}": float(means[name]) for name in order if name in means}
    # An empty mask scores an F of 0. Some published tables keep those images, as we do, and others drop them.
    share = np.mean([not it.empty for it in scores])
    return figures | {f"{part}_nonempty/{name}": float(means[name] / share) for name in order[1:4] if share}


def _f_measure(passing: np.ndarray, area: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    false, true = passing
    precision, recall = true / np.maximum(true + false, 1), true / max(area, 1)
    balance = np.where(true, _BETA_SQUARED * precision + recall, 1)
    return precision, recall, (1 + _BETA_SQUARED) * precision * recall / balance


def _e_measure(passing: np.ndarray, area: int, size: int) -> np.ndarray:
    false, true = passing
    marked = true + false
    if area in (0, size):
        agreement = marked if area else size - marked
    else:
        agreement = np.zeros(len(marked))
        for in_map, in_mask, count in ((1, 1, true), (1, 0, false), (0, 1, area - true), (0, 0, size - area - false)):
            a, b = in_map - marked / size, in_mask - area / size
            agreement += count * (1 + 2 * a * b / (a * a + b * b + _EPSILON)) ** 2 / 4
    return agreement / max(size - 1, 1)


def _s_measure(quadrants: np.ndarray, levels: np.ndarray) -> float:
    counts, size = quadrants.sum(axis=0), quadrants.sum()
    objects = 0.0
    for side, belief in zip(counts, (1 - levels, levels), strict=True):
        mean, variance = _moments(side, belief)
        objects += side.sum() / size * 2 * mean / (mean**2 + 1 + variance**0.5 + _EPSILON)
    regions = sum(part.sum() / size * _similarity(part, levels) for part in quadrants if part.any())
    return max(0.0, (objects + regions) / 2)


def _similarity(counts: np.ndarray, levels: np.ndarray) -> float:
    x, x_variance = _moments(counts.sum(axis=0), levels)
    y, y_variance = _moments(counts.sum(axis=1), np.arange(2))
    covariance = (counts[1] * (1 - y) - counts[0] * y) @ (levels - x) / (counts.sum() - 1 + _EPSILON)
    alpha, beta = 4 * x * y * covariance, (x * x + y * y) * (x_variance + y_variance)
    return alpha / (beta + _EPSILON) if alpha else float(not beta)


def _moments(counts: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    """The mean and sample variance. Those of a constant are exact, since S asks whether they are zero."""
    mean = (counts / counts.sum()) @ values
    return mean, counts @ (values - mean) ** 2 / (counts.sum() - 1 + _EPSILON)


def _weighted_f(values: np.ndarray, mask: np.ndarray, levels: np.ndarray, area: int) -> float:
    missed, false = kernels.weighted_errors(values, mask, levels)
    precision, recall = (area - missed) / (area - missed + false + _EPSILON), 1 - missed / area
    return 2 * precision * recall / (precision + recall + _EPSILON)
