"""Laying one image over another, and judging whether they show the same."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from swathbench.platform.saliency.keypoints import NORM, blur

LEAST_COSINE = 0.75
_SEED_MATCHES, _LEAST_INLIERS = 20, 3
_MOST_ERROR_IN_SIGMAS, _MOST_SCALE_ERROR = 0.8, 1.4
_ALIGNMENT_STEPS, _DAMPING = 8, 0.01
_LEAST_SIDE = 12
_FINE_SIGMA, _COARSE_SIGMA, _CONTRAST_SIGMA = 0.6, 1.2, 1.5
# In grey levels: fainter detail is mostly compression noise, and fainter shading is rounding.
_DETAIL_NOISE, _SHADING_NOISE = 1.2, 0.3
_CALM_WINDOW, _BLANK_WINDOW = 5, 13
_CALM_PERCENTILE, _EDGE_SHARE = 30, 0.5
_LEAST_DETAIL_AGREEMENT, _LEAST_GROUND_AGREEMENT = 0.75, 0.6
# One place on two dates agrees nearly as well as a poor copy does, but differs in brightness.
_SURE_DETAIL_AGREEMENT, _MOST_BRIGHTNESS_SHIFT = 0.93, 1.5
_LEAST_WHOLE_AGREEMENT = 0.85
# What resizing and compression may change in any one place: grey levels, plus a share of the image's range.
_WHOLE_TOLERANCE, _WHOLE_TOLERANCE_SHARE = 4, 0.05


class Fingerprint(NamedTuple):
    """One image's size, grey thumbnail and keypoints."""

    size: np.ndarray
    thumbnail: np.ndarray
    frames: np.ndarray
    descriptors: np.ndarray


def align(original: Fingerprint, image: Fingerprint) -> tuple[np.ndarray, np.ndarray] | None:
    """Maps one image onto the other by their keypoints, and returns what each shows of the overlap, if there is one."""
    cosines = image.descriptors.astype(np.float32) @ original.descriptors.T.astype(np.float32) / NORM**2
    nearest, best = cosines.argmax(axis=1), cosines.max(axis=1)
    mutual = np.flatnonzero((best > LEAST_COSINE) & (best == cosines.max(axis=0)[nearest]))
    if len(mutual) < _LEAST_INLIERS:
        return None
    matched = mutual[np.argsort(-best[mutual], kind="stable")]
    source, target = image.frames[matched].astype(float), original.frames[nearest[matched]].astype(float)
    inliers = _consensus(source, target)
    if inliers.sum() < _LEAST_INLIERS:
        return None
    scale, shift = _fit(source[inliers], target[inliers])
    if scale.min() <= 0:
        return None
    one, other = overlap(original, image, scale, shift)
    return (one, _refined(one, other)) if min(one.shape) >= _LEAST_SIDE else None


def overlap(original: Fingerprint, image: Fingerprint, scale: np.ndarray, shift: np.ndarray) -> list[np.ndarray]:
    """Cuts from both thumbnails the part that they share under a mapping, at the resolution of the coarser."""
    side = len(original.thumbnail)
    corners = np.clip([shift, shift + scale], 0, 1)
    resolution = np.minimum(np.minimum(original.size, side), np.minimum(image.size, side) / scale)
    width, height = np.maximum((corners[1] - corners[0]) * resolution, 1).astype(int).tolist()
    parts = []
    for thumbnail, box in ((original.thumbnail, corners), (image.thumbnail, np.clip((corners - shift) / scale, 0, 1))):
        grey = Image.fromarray(thumbnail.astype(np.float32))
        parts.append(np.asarray(grey.resize((width, height), Image.Resampling.LANCZOS, tuple(box.ravel() * side))))
    return parts


def same_scene(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether two aligned images come from one photograph: both their detail and their ground must agree."""
    if min(one.shape) < _LEAST_SIDE:
        return False
    agreement = _agreement(_detail(one), _detail(other))
    if agreement < _LEAST_DETAIL_AGREEMENT:
        return False
    if agreement < _SURE_DETAIL_AGREEMENT and abs(np.median(one - other)) > _MOST_BRIGHTNESS_SHIFT:
        return False
    return _ground_agreement(one, other) > _LEAST_GROUND_AGREEMENT


def same_throughout(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether two images of one scene differ nowhere, as they would if an object had been added or moved."""
    tolerance = _WHOLE_TOLERANCE + _WHOLE_TOLERANCE_SHARE * np.ptp(one)
    if np.abs(blur(one - other, _COARSE_SIGMA)).max() > tolerance:
        return False
    return _agreement(_detail(one), _detail(other)) > _LEAST_WHOLE_AGREEMENT


def _fit(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least-squares scale and shift along each axis, for frames [..., N, 4]. Their scales count as lengths."""
    source_mean, target_mean = source[..., :2].mean(axis=-2), target[..., :2].mean(axis=-2)
    lengths = np.concatenate([source[..., :2] - source_mean[..., None, :], source[..., 2:]], axis=-2)
    mapped = np.concatenate([target[..., :2] - target_mean[..., None, :], target[..., 2:]], axis=-2)
    scale = (lengths * mapped).sum(axis=-2) / (lengths**2).sum(axis=-2)
    return scale, target_mean - scale * source_mean


def _consensus(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Marks the largest set of matches that agree with the mapping given by two of the first ones."""
    pairs = np.argwhere(np.tri(min(len(source), _SEED_MATCHES), k=-1))
    scale, shift = _fit(source[pairs], target[pairs])
    errors = np.abs(scale[..., None] * source.T[:2] + shift[..., None] - target.T[:2]) / target.T[2:]
    ratios = scale[..., None] * source.T[2:] / target.T[2:]
    inliers = ((errors < _MOST_ERROR_IN_SIGMAS) & (ratios < _MOST_SCALE_ERROR) & (ratios > 1 / _MOST_SCALE_ERROR)).all(
        1
    )
    return inliers[inliers.sum(axis=1).argmax()]


def _refined(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Warps the second image onto the first by a small affine motion, found by the Lucas-Kanade method."""
    from scipy.ndimage import map_coordinates

    fixed, moving = _detail(one), _detail(other)
    grid = np.indices(one.shape).reshape(2, -1)
    basis = np.vstack([grid / max(one.shape), np.ones(one.size)])
    jacobian = (np.reshape(np.gradient(fixed), (2, 1, -1)) * basis).reshape(6, -1)
    solver = np.linalg.inv(jacobian @ jacobian.T + _DAMPING * np.eye(6)) @ jacobian
    motion = np.zeros((2, 3))
    for _ in range(_ALIGNMENT_STEPS):
        warped = map_coordinates(moving, grid + motion @ basis, order=1, mode="nearest")
        motion += (solver @ (fixed.ravel() - warped)).reshape(2, 3)
    return map_coordinates(other, grid + motion @ basis, mode="nearest").reshape(one.shape)


def _detail(pixels: np.ndarray) -> np.ndarray:
    """Band-passes and levels the contrast, so that a bright object counts for no more than its area."""
    smooth = blur(pixels, _FINE_SIGMA)
    detail = smooth - blur(smooth, _COARSE_SIGMA)
    energy = blur(detail**2, _CONTRAST_SIGMA)
    return detail * np.sqrt(energy) / (energy + _DETAIL_NOISE**2)


def _ground_agreement(one: np.ndarray, other: np.ndarray) -> float:
    """How well the calmest parts agree beyond flat regions and a slope, which any two drawings may share."""
    from scipy.ndimage import label, minimum_filter, morphological_gradient

    ranges = morphological_gradient(one + other, _CALM_WINDOW)
    # A blank margin or backdrop proves nothing, and nor does the outline of a shape drawn on it.
    textured = minimum_filter(ranges, _BLANK_WINDOW) > _SHADING_NOISE
    if textured.sum() < _LEAST_SIDE**2:
        return 0
    calm = textured & (ranges <= np.percentile(ranges[textured], _CALM_PERCENTILE))
    regions = label(ranges < _EDGE_SHARE * ranges.max())[0][calm]
    drawing = np.column_stack([regions[:, None] == np.unique(regions), *np.nonzero(calm)])
    values = np.column_stack([blur(one, _FINE_SIGMA)[calm], blur(other, _FINE_SIGMA)[calm]])
    first, second = (values - drawing @ np.linalg.lstsq(drawing, values)[0]).T
    return _agreement(first, second, _SHADING_NOISE)


def _agreement(one: np.ndarray, other: np.ndarray, noise: float = 0.01) -> float:
    """A correlation that also falls if the amplitudes differ, or are no greater than the noise."""
    return float((one * other).mean() / ((one**2 + other**2).mean() / 2 + noise**2))
