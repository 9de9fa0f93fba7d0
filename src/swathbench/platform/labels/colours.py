"""Labels that are painted: each colour of a picture is a class, and black is unlabelled."""

from itertools import combinations

import numpy as np

from swathbench.platform.errors import InputError
from swathbench.platform.labels.classes import Labels
from swathbench.platform.rasters import Legend, Raster
from swathbench.platform.rasters.raster import Colour

BLACK, WHITE = "#000000", "#ffffff"
_MOST_COLOURS = 256
_OFF_THE_LINE = 3
_WAY_OUT = "Paint them without smoothing and save them as PNG, or save class codes in one band."


def colour_word(colour: Colour) -> str:
    """Writes a colour as `#ff0000`."""
    return "#" + "".join(f"{channel:02x}" for channel in colour)


def read_colours(raster: Raster, allow_blends: bool) -> Labels:
    """Reads three 8-bit bands. If they are all the same, the grey value is the code."""
    values = raster.read()
    has_data = np.isfinite(values).all(axis=2)
    pixels = values[has_data].astype(np.int32)
    if (pixels.clip(0, 255) != values[has_data]).any():
        raise InputError(f"{raster.name} has 3 bands that are not 8-bit colours; labels have one band of class codes.")
    codes = np.full(has_data.shape, np.nan)
    if (pixels == pixels[:, :1]).all():
        codes[has_data] = pixels[:, 0]
        return Labels(raster.name, codes, nodata=raster.nodata)
    packed, positions = np.unique(pixels @ np.array([1 << 16, 1 << 8, 1], np.int32), return_inverse=True)
    if len(packed) > _MOST_COLOURS:
        raise InputError(f"{raster.name} has {len(packed):,} colours, too many for labels. {_WAY_OUT}")
    first = 0 if packed[0] == 0 else 1
    codes[has_data] = positions + first
    colours = {code: (it >> 16, it >> 8 & 255, it & 255) for code, it in enumerate(packed.tolist(), first)}
    if not allow_blends and len(blends := _blends(codes, colours)) > 1:
        raise InputError(
            f"{raster.name} has {len(blends)} colours, such as {colour_word(colours[blends[0]])}, that look like "
            f"blends at the edges of others. {_WAY_OUT} If they are classes, set background: 0."
        )
    words = {code: colour_word(colour) for code, colour in colours.items()}
    return Labels(raster.name, codes, Legend(words, colours, words), raster.nodata)


def _blends(codes: np.ndarray, colours: dict[int, Colour]) -> list[int]:
    """Finds the colours that fill no 3×3 square, and lie between two that do."""
    squares = np.lib.stride_tricks.sliding_window_view(np.pad(codes, 1, "edge"), (3, 3))
    filled = np.logical_and.reduce([squares[..., row, column] == codes for row, column in np.ndindex(3, 3)])
    solid = np.unique(codes[filled]).astype(int).tolist()
    thin = [code for code in colours if code not in solid]
    if not thin:
        return []
    points, between = np.array([colours[code] for code in thin], float), np.zeros(len(thin), bool)
    for start, end in combinations(np.array([colours[code] for code in solid], float), 2):
        share = ((points - start) @ (end - start) / ((end - start) ** 2).sum()).clip(0, 1)
        between |= np.abs(start + share[:, None] * (end - start) - points).max(axis=1) <= _OFF_THE_LINE
    return np.array(thin)[between].tolist()
