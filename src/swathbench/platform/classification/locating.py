"""Finds where the pixels of a second scene lie in the first: on the ground, or by repeating its content."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from swathbench.platform.classification.scene import Imagery, Scene
from swathbench.platform.rasters import Georeference

ELSEWHERE = -(1 << 24)
"""The row and column of a pixel that is nowhere near the first scene."""

_PEAK_DEVIATIONS = 5.5
_WINDOW, _AGREEMENT, _FEWEST_AGREEING = 9, 0.6, 100
_MOST_PIECES = 64
_TIMES_CHANCE = 10


def locate(first: Scene, second: Scene) -> np.ndarray | None:
    """Gives the row and column in the first scene of each labelled pixel of the second, as int32 [pixels, 2].

    It returns None if they share no content and are not both georeferenced, since two flights may cover one field.
    """
    labelled = second.labels >= 0
    repeated = _by_texture(first.imagery, second.imagery)
    _add_equal_spectra(first.imagery, second.imagery, repeated)
    is_repeated = repeated[..., 0] != ELSEWHERE
    if first.georeference and first.georeference.crs and second.georeference and second.georeference.crs:
        on_the_ground = _on_the_ground(first.georeference, second.georeference, np.argwhere(labelled))
        return np.where(is_repeated[labelled][:, None], repeated[labelled], on_the_ground)
    return repeated[labelled] if is_repeated.any() else None


def _on_the_ground(first: Georeference, second: Georeference, pixels: np.ndarray) -> np.ndarray:
    from rasterio import warp

    centres = np.stack([pixels[:, 1] + 0.5, pixels[:, 0] + 0.5, np.ones(len(pixels))])
    ground = second.matrix @ centres
    if first.crs != second.crs:
        ground[:2] = warp.transform(second.crs, first.crs, ground[0], ground[1])
    columns, rows, _ = np.linalg.inv(first.matrix) @ ground
    places = np.nan_to_num(np.floor(np.stack([rows, columns], axis=1)), nan=ELSEWHERE)
    return places.clip(ELSEWHERE, -ELSEWHERE).astype(np.int32)


def _by_texture(first: Imagery, second: Imagery) -> np.ndarray:
    """Returns int32 [H, W, 2]. It finds crops, mosaics, quarter turns and mirror images, in any units."""
    from scipy import fft

    if np.array_equal(first.values, second.values):
        return np.moveaxis(np.indices(first.valid.shape, np.int32), 0, -1)
    places = np.full((*second.valid.shape, 2), ELSEWHERE, np.int32)
    known, unplaced = _texture(first), _texture(second)
    spectrum_at = cache(partial(fft.rfft2, known))  # the eight orientations have two sizes at most
    # These are views, so what is written to them lands in the second scene's own orientation.
    for texture, turned_places in zip(_orientations(unplaced), _orientations(places), strict=True):
        size = tuple(fft.next_fast_len(max(sides), real=True) for sides in zip(known.shape, texture.shape, strict=True))
        spectrum = spectrum_at(size)
        for _ in range(_MOST_PIECES):
            correlation = fft.irfft2(spectrum * fft.rfft2(texture, size).conj(), size)
            if correlation.max() <= _PEAK_DEVIATIONS * 1.5 * np.median(np.abs(correlation[::3, ::3])):
                break
            down, across = map(int, np.unravel_index(correlation.argmax(), correlation.shape))
            # The correlation wraps around, so a peak stands for four shifts.
            shifts = [(rows, columns) for rows in (down, down - size[0]) for columns in (across, across - size[1])]
            if not sum(_place(known, texture, turned_places, shift) for shift in shifts):
                break
    return places


def _add_equal_spectra(first: Imagery, second: Imagery, places: np.ndarray) -> None:
    """Places pixels that have the very values of one in the first scene, as after thinning, enlarging or shuffling.

    With few bands or levels that happens by chance, about as often as within the first scene.
    """
    hashes, first_at, counts = np.unique(_hashes(first), return_index=True, return_counts=True)
    if not len(hashes):
        return
    wanted = _hashes(second)
    order, found = wanted.argsort(), np.empty(len(wanted), int)  # searching in order is several times as fast
    found[order] = np.searchsorted(hashes, wanted[order]).clip(max=len(hashes) - 1)
    is_equal = (hashes[found] == wanted) & (counts[found] == 1)
    by_chance = len(wanted) * (counts[counts > 1].sum() + 1) / counts.sum()
    if is_equal.sum() >= _TIMES_CHANCE * by_chance:
        equal_pixels = np.argwhere(second.valid)[is_equal]
        places[tuple(equal_pixels.T)] = np.argwhere(first.valid)[first_at[found[is_equal]]]


def _hashes(imagery: Imagery) -> np.ndarray:
    """Of each valid pixel's values."""
    factors = np.random.RandomState(0).randint(2**63, size=imagery.values.shape[2], dtype=np.uint64) | np.uint64(1)
    return np.stack([row.view(np.uint32) @ factors for row in imagery.values])[imagery.valid]


def _texture(imagery: Imagery) -> np.ndarray:
    """The sign of the brightness's finest detail. Gains, offsets and a sensor's stripes leave it unchanged."""
    from scipy import ndimage

    detail = imagery.values.mean(axis=2).astype(np.float64)
    for axis in (0, 1):
        detail = ndimage.correlate1d(detail, [1, -2, 1], axis)
    return (np.sign(detail) * ndimage.minimum_filter(imagery.valid, 3, mode="constant")).astype(np.float32)


def _orientations(array: np.ndarray) -> Iterator[np.ndarray]:
    for side in (array, array[::-1]):
        for quarters in range(4):
            yield np.rot90(side, quarters)


def _place(known: np.ndarray, texture: np.ndarray, places: np.ndarray, shift: tuple[int, int]) -> int:
    """Places the areas whose texture agrees at a shift, clears their texture, and counts their pixels."""
    from scipy import ndimage

    starts = np.maximum(0, np.negative(shift))
    stops = np.minimum(texture.shape, np.subtract(known.shape, shift))
    if (stops <= starts).any():
        return 0
    here = tuple(map(slice, starts, stops))
    there = tuple(map(slice, starts + shift, stops + shift))
    agreement = texture[here] * known[there]
    # A flat area neither agrees nor disagrees, and goes with the area around it.
    surplus = ndimage.uniform_filter(agreement - _AGREEMENT * np.abs(agreement), _WINDOW)
    areas, _ = ndimage.label((surplus > -1e-6) & (places[here][..., 0] == ELSEWHERE))
    is_evidence = np.bincount(areas.ravel(), agreement.ravel()) >= _FEWEST_AGREEING
    placed = is_evidence[areas] & (areas > 0)
    places[here][placed] = np.argwhere(placed) + starts + shift
    texture[here][placed] = 0
    return int(placed.sum())
