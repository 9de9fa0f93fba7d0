"""The CPU kernels of a convolution that visits only non-zero inputs. `events.py` launches them.

The events of row r, one group of one pixel's channels, are those from `starts[r]` to `starts[r + 1]`: each is a channel
and its value. Weights are [blocks, taps, inputs, lanes], so that one tap of one block of outputs fits the first cache.
"""

from typing import Any

import numba
import numpy as np
from numba import uintp

from swathbench.models.spiking.vectors import add_scaled, count_bits, load, lowest_bit, nonzero_bits, store, zeros

_PIXELS_AT_ONCE = 256
_WIDE, _MIDDLE, _NARROW = ((True,) * lanes for lanes in (64, 32, 16))
LANES = (len(_WIDE), len(_MIDDLE), len(_NARROW))
_WORD = 64


@numba.njit(parallel=True, cache=True)
def count_events(rows: Any, starts: Any) -> None:
    """Fills `starts`. The rows' length is a multiple of the narrowest lanes."""
    starts[0] = 0
    for row in numba.prange(len(rows)):
        found = 0
        for first in range(0, rows.shape[1], _WORD):
            found += count_bits(_word(rows, row, first))
        starts[row + 1] = found
    for row in range(len(rows)):
        starts[row + 1] += starts[row]


@numba.njit(parallel=True, cache=True)
def list_events(rows: Any, starts: Any, channels: Any, values: Any) -> None:
    """Fills the channels and values."""
    for row in numba.prange(len(rows)):
        at = starts[row]
        for first in range(0, rows.shape[1], _WORD):
            bits = _word(rows, row, first)
            while bits:
                channel = first + lowest_bit(bits)
                channels[uintp(at)], values[uintp(at)] = channel, rows[row, uintp(channel)]
                at, bits = at + 1, bits & (bits - 1)


@numba.njit(inline="always")
def _word(rows: Any, row: int, first: int) -> int:
    bits = 0
    for shift in range(0, min(_WORD, rows.shape[1] - first), len(_NARROW)):
        bits |= nonzero_bits(load(rows, row * rows.shape[1] + first + shift, _NARROW)) << shift
    return bits


@numba.njit(parallel=True, cache=True)
def visit_events(
    starts: Any, channels: Any, values: Any, weights: Any, out: Any, place: Any, parts: int, backward: bool
) -> None:
    """Fills some channels of `out` [N, H, W, channels] from `weights[0]`, or adds their gradient to `weights[part]`.

    `place` is the first of those channels, the groups, and the kernel's side. Each part takes a share of the images.
    All widths of vector are compiled together, so that a new shape compiles nothing.
    """
    together = max(1, _PIXELS_AT_ONCE // (out.shape[1] * out.shape[2]))
    for number in numba.prange(parts):
        part = np.int64(number)
        weight, end = weights[part * backward], (part + 1) * len(out) // parts
        for first in range(part * len(out) // parts, end, together):
            images = first, min(end, first + together)
            if weight.shape[3] == len(_WIDE):
                _visit(starts, channels, values, weight, out, place, _WIDE, images, backward)
            elif weight.shape[3] == len(_MIDDLE):
                _visit(starts, channels, values, weight, out, place, _MIDDLE, images, backward)
            else:
                _visit(starts, channels, values, weight, out, place, _NARROW, images, backward)


@numba.njit(cache=True)
def _visit(
    starts: Any, channels: Any, values: Any, weight: Any, out: Any, place: Any, lanes: Any, images: Any, backward: bool
) -> None:
    (_, height, width, total), (offset, groups, side), (blocks, taps, inputs, _) = out.shape, place, weight.shape
    for block in range(blocks):
        group, column = block * groups // blocks, offset + block * len(lanes)
        for turn in range(taps):
            # The centre comes first: it reaches every output, so it can start the sums.
            tap = (turn + taps // 2) % taps
            down, across, slab = (
                tap // side - side // 2,
                tap % side - side // 2,
                (block * taps + tap) * inputs * len(lanes),
            )
            for image in range(images[0], images[1]):
                for y in range(max(0, -down), min(height, height - down)):
                    for x in range(max(0, -across), min(width, width - across)):
                        pixel = (image * height + y) * width + x
                        row, here = uintp((pixel + down * width + across) * groups + group), pixel * total + column
                        events = range(uintp(starts[row]), uintp(starts[row + uintp(1)]))
                        vector = load(out, here, lanes) if backward or turn else zeros(lanes)
                        if backward:
                            for event in events:
                                at = slab + channels[event] * len(lanes)
                                store(weight, at, add_scaled(load(weight, at, lanes), values[event], vector))
                        else:
                            for event in events:
                                at = slab + channels[event] * len(lanes)
                                vector = add_scaled(vector, values[event], load(weight, at, lanes))
                            store(out, here, vector)
