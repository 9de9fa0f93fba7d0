"""Which stored numbers stand for no data: those that a file declares, and the fills that it does not."""

from collections.abc import Collection, Sequence

import numpy as np

# A real pixel can have these in some band. As a no-data value they count only when every band has them.
_ALSO_REAL = (0, 255)
# GDAL's masks allow this much between a float and its tag, which may have been rounded as text.
_RELATIVE_TOLERANCE = 4 * float(np.finfo(np.float32).eps)
_NO_MEASUREMENT = 1e20
_LOW_FILLS = (-999, -9999, -99999, -32767, -32768, -(2**31))
_HIGH_FILLS = (9999, 32767, 65535, 2**31, 2**32)
# With this many bands a real spectrum is never flat, and with the second number it is seldom so.
_NEVER_FLAT, _SELDOM_FLAT = 16, 5
_ROWS_AT_ONCE = 64


def declared_missing(stored: np.ndarray, nodata: float) -> np.ndarray:
    """Marks, in [rows, columns, bands], what a no-data value covers. The mask may lack the last axis."""
    if stored.dtype.kind != "f" or nodata == 0:
        missing = stored == nodata
    elif abs(nodata) >= _NO_MEASUREMENT:  # such as -3.4e38 for the lowest float32
        missing = stored <= -_NO_MEASUREMENT if nodata < 0 else stored >= _NO_MEASUREMENT
    else:
        margin = abs(nodata) * _RELATIVE_TOLERANCE
        missing = (stored >= nodata - margin) & (stored <= nodata + margin)
    return missing.all(axis=2) if nodata in _ALSO_REAL else missing


def edge_fills(edges: Sequence[np.ndarray]) -> set[float]:
    """Finds the values that fill a piece of a scene's edge [pixels, bands] in every band, as a collar does."""
    fills = set()
    for edge in edges:
        values = np.unique(edge[~np.isnan(edge)])
        if len(values) == 1 and (edge.shape[1] >= _SELDOM_FLAT or values[0] in (-1, 0, 255, *_HIGH_FILLS)):
            fills.add(float(values[0]))
    return fills


def blank_fills(values: np.ndarray, in_corners: Collection[float], spare_flat_image: bool = False) -> set[float]:
    """Replaces undeclared fills in float32 [rows, columns, bands] with NaN, and returns those that it found.

    With `spare_flat_image`, an image of several bands that has no spectrum anywhere is left as it is.
    """
    bands, (lowest, highest) = values.shape[2], _extremes(values)
    found: set[float] = set()
    if lowest in _LOW_FILLS or max(-lowest, highest) >= _NO_MEASUREMENT:
        found = _blank_outlying_fills(values, lowest, highest)
        lowest, highest = _extremes(values)
    if bands == 1 and not in_corners:
        return found
    level = _flat_levels(values)
    if spare_flat_image and (lowest == highest or (bands > 1 and not np.isnan(level).any())):
        return found
    fill = np.isin(level, list(in_corners))
    is_8_bit = 2 < highest <= 255
    if bands >= _NEVER_FLAT:
        fill |= ~np.isnan(level)
    elif bands >= _SELDOM_FLAT or (bands > 1 and not is_8_bit):
        fill |= (level <= 0) | np.isin(level, _HIGH_FILLS)
    values[fill] = np.nan
    return found | set(np.unique(level[fill]).tolist())


def _blank_outlying_fills(values: np.ndarray, lowest: float, highest: float) -> set[float]:
    """These count in a single band too: a number too large to be measured, and a usual fill far below all else."""
    found = set()
    if max(-lowest, highest) >= _NO_MEASUREMENT:
        found |= {extreme for extreme in (lowest, highest) if _NO_MEASUREMENT <= abs(extreme) < np.inf}
        values[(values <= -_NO_MEASUREMENT) | (values >= _NO_MEASUREMENT)] = np.nan
        lowest, _ = _extremes(values)
    if lowest in _LOW_FILLS:
        missing = values == lowest
        if np.count_nonzero(values < lowest / 2) == np.count_nonzero(missing):
            values[missing] = np.nan
            found.add(lowest)
    return found


def _extremes(values: np.ndarray) -> tuple[float, float]:
    return float(np.fmin.reduce(values, axis=None)), float(np.fmax.reduce(values, axis=None))


def _flat_levels(values: np.ndarray) -> np.ndarray:
    """Gives each pixel the value that all its bands share, apart from missing ones, or else NaN."""
    levels = np.full(values.shape[:2], np.nan, values.dtype)
    for top in range(0, len(values), _ROWS_AT_ONCE):
        rows = values[top : top + _ROWS_AT_ONCE]
        # Two bands rule out nearly every pixel, at a fraction of the cost of all.
        first, second = rows[..., rows.shape[2] // 4], rows[..., rows.shape[2] * 3 // 4]
        may_be_flat = ~((first < second) | (first > second))
        spectra = rows[may_be_flat]
        low, high = np.fmin.reduce(spectra, axis=1), np.fmax.reduce(spectra, axis=1)
        most_bands = 2 * np.isnan(spectra).sum(axis=1) <= spectra.shape[1]
        levels[top : top + _ROWS_AT_ONCE][may_be_flat] = np.where((low == high) & most_bands, low, np.nan)
    return levels
