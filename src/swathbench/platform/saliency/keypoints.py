"""Upright, scale-invariant keypoints of a grey image, and a search among their descriptors."""

from functools import cache

import numpy as np
from PIL import Image

_PATCH, _FREQUENCIES = 10, 6
DESCRIPTOR_LENGTH = _FREQUENCIES**2 - 1
# Descriptors are int8 vectors of this norm. Their products are exact in float32, so they are the same on any BLAS.
NORM = 127

_LEVELS_PER_OCTAVE = 3
_SIGMAS = 1.1 * 2 ** (np.arange(_LEVELS_PER_OCTAVE + 3) / _LEVELS_PER_OCTAVE)
_ADDED_SIGMAS = np.sqrt(np.diff(_SIGMAS**2))
_SMALLEST_OCTAVE = 24
_LEAST_CONTRAST = 0.1
_MOST_ELONGATION = 12
_MARGIN_IN_SIGMAS = 2.5
_PATCH_STEPS = 1.1 * (np.arange(_PATCH) - (_PATCH - 1) / 2)
_PROBES = 3
_MOST_PRODUCTS = 2**21


def find_keypoints(grey: Image.Image, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Finds the strongest extrema of the difference of Gaussians, as SIFT does.

    Args:
        grey: The image.
        most: How many keypoints to keep.

    Returns:
        Frames [N, 4] of x, y and the scales along them, as shares of the image's sides, and int8 descriptors.
    """
    from scipy.ndimage import map_coordinates

    width, height = grey.size
    if min(width, height) < _SMALLEST_OCTAVE:
        return np.empty((0, 4)), np.empty((0, DESCRIPTOR_LENGTH), np.int8)
    base = blur(np.asarray(grey, np.float32), _SIGMAS[0])
    frames, strengths, patches, step = [], [], [], 1
    while min(base.shape) >= _SMALLEST_OCTAVE:
        levels = np.empty((len(_SIGMAS), *base.shape), np.float32)
        levels[0] = base
        for below, added in enumerate(_ADDED_SIGMAS):
            levels[below + 1] = blur(levels[below], added)
        level, y, x, sigma, contrast = _extrema(np.diff(levels, axis=0), most)
        offsets = sigma[:, None] * _PATCH_STEPS
        # The levels are sampled as one tall image, since trilinear interpolation takes twice as long.
        rows = np.clip(y[:, None] + offsets, 0, len(base) - 1) + len(base) * level[:, None]
        grid = np.broadcast_arrays(rows[:, :, None], (x[:, None] + offsets)[:, None, :])
        patches.append(map_coordinates(levels.reshape(-1, base.shape[1]), grid, order=1, mode="nearest"))
        frames.append(np.column_stack([x * step + 0.5, y * step + 0.5, sigma * step, sigma * step]))
        # Large keypoints are favoured, because they survive shrinking.
        strengths.append(contrast * np.sqrt(sigma * step))
        base, step = levels[_LEVELS_PER_OCTAVE, ::2, ::2], 2 * step
    kept = np.argsort(-np.concatenate(strengths), kind="stable")[:most]
    return np.concatenate(frames)[kept] / (width, height, width, height), describe(np.concatenate(patches)[kept])


def blur(values: np.ndarray, sigma: float) -> np.ndarray:
    """Applies a Gaussian filter. SciPy's `gaussian_filter` rebuilds its kernel, which is slow for small images."""
    from scipy.ndimage import correlate1d

    return correlate1d(correlate1d(values, _gaussian(sigma), axis=-1), _gaussian(sigma), axis=-2)


def describe(patches: np.ndarray) -> np.ndarray:
    """Describes square patches by their lowest cosine frequencies, whatever their brightness and contrast."""
    side, frequencies = patches.shape[-1], np.arange(_FREQUENCIES)
    cosines = np.cos(np.pi * np.outer(frequencies, np.arange(side) + 0.5) / side)
    # A photograph's amplitudes fall with frequency. Unweighted, the lowest few would decide every match.
    spectra = cosines @ patches @ cosines.T * np.hypot(frequencies[:, None], frequencies)
    vectors = spectra.reshape(-1, _FREQUENCIES**2)[:, 1:]
    return np.rint(NORM * vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1)).astype(np.int8)


def neighbours(stored: np.ndarray, queries: np.ndarray, per_cell: int) -> tuple[np.ndarray, np.ndarray]:
    """Searches each query's nearest cells of an inverted file, and returns the positions and cosines of their best."""
    centres = stored[:: int(np.sqrt(len(stored))) + 1]
    homes = _nearest(centres, stored, 1)[0].ravel()
    probes = _nearest(centres, queries, _PROBES)[0].ravel()
    positions = np.zeros((len(probes), per_cell), np.int32)
    cosines = np.zeros(positions.shape, np.float32)
    for members, asking in zip(_groups(homes, len(centres)), _groups(probes, len(centres)), strict=True):
        if len(members):
            nearest, cosines[asking] = _nearest(stored[members], queries[asking // _PROBES], per_cell)
            positions[asking] = members[nearest]
    return positions.reshape(len(queries), -1), cosines.reshape(len(queries), -1)


@cache
def _gaussian(sigma: float) -> np.ndarray:
    radius = round(3 * sigma)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return weights / weights.sum()


def _extrema(differences: np.ndarray, most: int) -> tuple[np.ndarray, ...]:
    """The level, row, column, sigma and contrast of an octave's strongest blobs."""
    _, height, width = differences.shape
    values, strides = differences.ravel(), np.array([[height * width], [width], [1]])
    # Flat slices are faster than a maximum filter. They wrap round at the borders, which the margin leaves out.
    peaks = magnitudes = np.abs(values)
    for stride in strides.ravel():
        wider = np.maximum(peaks[: -2 * stride], peaks[2 * stride :])
        peaks = np.maximum(wider, peaks[stride:-stride], out=wider)
    first = strides.sum()
    at = first + np.flatnonzero((magnitudes[first:-first] == peaks) & (peaks > _LEAST_CONTRAST))
    points = np.array(np.unravel_index(at, differences.shape))
    before, after = values[at - strides], values[at + strides]
    curvatures = before + after - 2 * values[at]
    twist = (values[at + width + 1] + values[at - width - 1] - values[at + width - 1] - values[at - width + 1]) / 4
    level, y, x = points + (before - after) / (2 * np.where(curvatures == 0, np.inf, curvatures))
    sigma, contrast = _SIGMAS[0] * 2 ** (level / _LEVELS_PER_OCTAVE), np.abs(values[at])
    # A point on an edge could be anywhere along it.
    compact = (curvatures[1] + curvatures[2]) ** 2 < _MOST_ELONGATION * (curvatures[1] * curvatures[2] - twist**2)
    inside = np.minimum.reduce([x, y, width - 1 - x, height - 1 - y]) > _MARGIN_IN_SIGMAS * sigma
    usable = np.flatnonzero(compact & inside)
    kept = usable[np.argsort(-contrast[usable], kind="stable")[:most]]
    return points[0, kept], y[kept], x[kept], sigma[kept], contrast[kept]


def _nearest(stored: np.ndarray, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Searches exhaustively, in chunks. Ranks beyond the number stored have a cosine of -1."""
    positions, cosines = np.empty((len(queries), count), np.int32), np.empty((len(queries), count), np.float32)
    columns, chunk = stored.T.astype(np.float32), max(1, _MOST_PRODUCTS // len(stored))
    for start in range(0, len(queries), chunk):
        products = queries[start : start + chunk].astype(np.float32) @ columns
        rows = np.arange(len(products))
        for rank in range(count):
            best = products.argmax(axis=1)
            positions[start + rows, rank], cosines[start + rows, rank] = best, products[rows, best] / NORM**2
            products[rows, best] = -(NORM**2)
    return positions, cosines


def _groups(labels: np.ndarray, count: int) -> list[np.ndarray]:
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels, minlength=count))[:-1])
