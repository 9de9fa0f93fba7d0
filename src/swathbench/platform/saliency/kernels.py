"""The two passes over pixels that the metrics need. Everything else is done on histograms."""

import math
from typing import Any

import numba
import numpy as np

_RADIUS = 3
_GAUSSIAN = np.exp(-np.add.outer(*[np.arange(-_RADIUS, _RADIUS + 1) ** 2] * 2) / (2 * 5**2))
_GAUSSIAN /= _GAUSSIAN.sum()


@numba.njit(cache=True, nogil=True)
def moments(mask: Any) -> tuple[int, int, int]:
    """The foreground's area, and the sums of its rows and of its columns."""
    area = rows = columns = 0
    for y in range(mask.shape[0]):
        count = 0
        for x in range(mask.shape[1]):
            count += mask[y, x]
            columns += x * mask[y, x]
        area += count
        rows += y * count
    return area, rows, columns


@numba.njit(cache=True, nogil=True)
def histograms(values: Any, mask: Any, top: int, left: int) -> Any:
    """Counts [quadrant, background or foreground, value], cutting after so many rows and columns."""
    # Maps are mostly one value. Four sets of counters keep each increment from waiting for the last.
    counts = np.zeros((4, 4, 512), np.int64)
    for y in range(values.shape[0]):
        for side, (start, end) in enumerate(((0, left), (left, values.shape[1]))):
            part, row, inside = counts[2 * (y >= top) + side], values[y, start:end], mask[y, start:end]
            for x in range(len(row)):
                part[x & 3, np.uint32(row[x]) + np.uint32(256) * np.uint32(inside[x])] += 1
    return counts.sum(axis=1).reshape(4, 2, 256)


@numba.njit(cache=True, nogil=True)
def weighted_errors(values: Any, mask: Any, levels: Any) -> tuple[float, float]:
    """Sums weighted F's error on the foreground and on the background. `levels` gives each value's saliency."""
    height, width = mask.shape
    above_or_below = _nearest_in_column(mask)
    borrowed = np.zeros((height + 2 * _RADIUS, width + 2 * _RADIUS), np.float32)
    nearest, on_background, on_foreground = np.empty(width, np.int64), 0.0, 0.0
    for y in range(height):
        _nearest_in_row(above_or_below[y], y, nearest)
        for x in range(width):
            row, column = above_or_below[y, nearest[x]], nearest[x]
            borrowed[y + _RADIUS, x + _RADIUS] = 1 - levels[values[row, column]]
            if levels[values[y, x]] and not mask[y, x]:
                distance = math.sqrt((row - y) ** 2 + (column - x) ** 2)
                on_background += levels[values[y, x]] * (2 - math.exp(math.log(0.5) / 5 * distance))
    for y in range(height):
        for x in range(width):
            error = 1 - levels[values[y, x]]
            if mask[y, x] and error:
                smoothed = 0.0
                for down in range(2 * _RADIUS + 1):
                    for across in range(2 * _RADIUS + 1):
                        smoothed += _GAUSSIAN[down, across] * borrowed[y + down, x + across]
                on_foreground += min(error, smoothed)
    return on_foreground, on_background


@numba.njit(cache=True, nogil=True)
def _nearest_in_column(mask: Any) -> Any:
    """The row of the nearest foreground pixel in each pixel's column, the upper of two; −1 if there is none."""
    rows = np.empty(mask.shape, np.int32)
    for y in range(mask.shape[0]):
        for x in range(mask.shape[1]):
            rows[y, x] = y if mask[y, x] else rows[y - 1, x] if y else -1
    for y in range(mask.shape[0] - 2, -1, -1):
        for x in range(mask.shape[1]):
            above, below = rows[y, x], rows[y + 1, x]
            rows[y, x] = below if above < 0 or abs(below - y) < y - above else above
    return rows


@numba.njit(cache=True, nogil=True)
def _nearest_in_row(rows: Any, y: int, nearest: Any) -> None:
    """Fills in the column of each pixel's nearest foreground, the left of two: the lower envelope of parabolas."""
    columns, lifts, last = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64), -1
    for x in range(len(rows)):
        if rows[x] >= 0:
            lift = (rows[x] - y) ** 2 + x * x
            while last > 0 and (lifts[last] - lifts[last - 1]) * (x - columns[last]) > (lift - lifts[last]) * (
                columns[last] - columns[last - 1]
            ):
                last -= 1
            last += 1
            columns[last], lifts[last] = x, lift
    at = 0
    for x in range(len(rows)):
        while at < last and lifts[at + 1] - 2 * x * columns[at + 1] < lifts[at] - 2 * x * columns[at]:
            at += 1
        nearest[x] = columns[at]
