"""Reads masks and saliency maps, however they were saved.

The plain reading of a mask is the field's: foreground is above 128. The other rules here apply only where that would
be wrong.
"""

from typing import NamedTuple

import numpy as np

from swathbench.platform.errors import InputError
from swathbench.platform.pictures import Picture

_THRESHOLD = 128
_BLACK, _FEW_VALUES, _HIGHEST_INDEX = 32, 32, 8
_DIM = 160
_PASCAL_VOID = (224, 224, 192)
_THICKEST_OUTLINE = 8
# Channels of a grey pixel differ by less than this, even in a JPEG.
_COLOURED = 24
_FLOAT_OVERSHOOT = 0.1


class Mask(NamedTuple):
    """The `foreground` as bool [H, W]. One that `is_faint` has values, but none above 128, so it counts as empty."""

    foreground: np.ndarray
    is_plain: bool = True
    is_faint: bool = False


def foreground(picture: Picture) -> np.ndarray:
    """Returns bool [H, W]."""
    return read_mask(picture).foreground


def read_mask(picture: Picture) -> Mask:
    """Reads a mask of grey values, colours or palette indices, or a cut-out."""
    channels = _eight_bits(picture)
    grey = _over_black(channels)
    top = int(grey.max())
    plain = grey > (_THRESHOLD if top > _THRESHOLD else 0)
    if channels.shape[2] == 1 and np.count_nonzero(grey) == np.count_nonzero(grey == top):
        return Mask(plain)
    found: np.ndarray | None
    if _is_cut_out(channels):
        alpha = channels[..., -1]
        found = alpha > (_THRESHOLD if alpha.max() > _DIM else alpha.max() // 2)
    else:
        found = _unusual_foreground(picture, channels, grey)
    if found is not None:
        return Mask(found, np.array_equal(found, plain))
    if top > _THRESHOLD or not top or grey[plain].min() == top:
        return Mask(plain)
    if top <= _HIGHEST_INDEX or (top < _BLACK and len(np.unique(grey)) > top):
        raise InputError(
            f"the mask {picture.path} has several values from 1 to {top}, which may be classes or noise. "
            "Save it as a PNG of 0 and 255."
        )
    return Mask(np.zeros_like(plain), is_faint=True)


def read_map(picture: Picture) -> np.ndarray:
    """Returns uint8 [H, W]: the brightest channel, over black where it is transparent."""
    channels = _eight_bits(picture)
    if channels.shape[2] >= 3:
        pixels = channels[::2, ::2, :3][channels[::2, ::2, 3:].all(axis=2)].astype(np.float32)
        if len(pixels) and (hue := pixels[pixels.sum(axis=1).argmax()]).any():
            off_the_ramp = np.abs(pixels - np.outer(pixels @ hue / (hue @ hue), hue)).max(axis=1)
            if np.mean(off_the_ramp > _COLOURED) > 0.01:
                raise InputError(
                    f"the map {picture.path} is in false colour, as a colour map renders it, so its values cannot be "
                    "read. Save it as a grey image."
                )
    return _over_black(channels)


def _eight_bits(picture: Picture) -> np.ndarray:
    values = picture.channels()
    if values.dtype == np.uint8:
        return values
    if values.dtype == np.uint16:
        return (values >> 8 if values.max() > 255 else values).astype(np.uint8)
    low, high = float(values.min()), float(values.max())
    if values.dtype.kind in "fb" and low >= -_FLOAT_OVERSHOOT and high <= 1 + _FLOAT_OVERSHOOT:
        return np.rint(values.astype(np.float32).clip(0, 1) * 255).astype(np.uint8)
    if low >= 0 and high <= 255 and (high > _THRESHOLD or np.array_equal(values, values.round())):
        return values.round().astype(np.uint8)
    found = "NaN" if np.isnan(low) else f"values from {low:.4g} to {high:.4g}"
    raise InputError(f"{picture.path} has {found}. Save values from 0 to 1, as a sigmoid gives, or from 0 to 255.")


def _brightest(channels: np.ndarray) -> np.ndarray:
    if channels.shape[2] < 3:
        return channels[..., 0]
    return np.maximum(np.maximum(channels[..., 0], channels[..., 1]), channels[..., 2])


def _over_black(channels: np.ndarray) -> np.ndarray:
    grey = _brightest(channels)
    if channels.shape[2] not in (2, 4):
        return grey
    alpha = channels[..., -1]
    if not grey.any() and alpha.min() < alpha.max():
        return alpha
    return (grey.astype(np.uint16) * alpha // 255).astype(np.uint8)


def _is_cut_out(channels: np.ndarray) -> bool:
    """What is opaque is the object, unless that is itself a bright mask on black."""
    if channels.shape[2] not in (2, 4) or channels[..., -1].min() >= channels[..., -1].max() / 2:
        return False
    shown = _brightest(channels)[channels[..., -1] > channels[..., -1].max() / 2]
    black, bright = np.mean(shown < _BLACK), np.mean(shown > max(_BLACK, int(shown.max()) - _BLACK))
    return not (black > 0.05 and bright > 0 and black + bright > 0.9)


def _unusual_foreground(picture: Picture, channels: np.ndarray, grey: np.ndarray) -> np.ndarray | None:
    """Finds the object beside a void label, or one that is dim. None if the mask has neither."""
    is_coloured = channels.shape[2] >= 3 and bool(
        (grey - np.minimum(channels[..., 0], channels[..., 2]) > _COLOURED).any()
    )
    if is_coloured and grey.min() > _THRESHOLD and (channels != channels[0, 0]).any():
        raise InputError(f"the mask {picture.path} has colours, but no dark background. Save it as 0 and 255.")
    if picture.is_lossy:
        level = np.median(grey[grey > grey.max() / 2]) if grey.any() else 0
        return grey > level / 2 if _BLACK <= level < _DIM and grey.min() < _BLACK else None
    if is_coloured and (void := (channels[..., :3] == _PASCAL_VOID).all(axis=2)).any():
        return (grey > 0) & ~void
    values = np.flatnonzero(np.bincount(grey.ravel()))
    if 3 <= len(values) <= _FEW_VALUES and values[0] == 0 and values[-1] > _THRESHOLD:
        top, between = grey == values[-1], (grey > 0) & (grey < values[-1])
        if _outlines(top, between):
            return between
        if values[-2] < _BLACK and not is_coloured and _solid(between).sum() > 0.02 * top.sum():
            raise InputError(
                f"the mask {picture.path} has areas of {values[-2]} and of {values[-1]}, and either could be the "
                "object or void. Save it as 0 and 255."
            )
    if is_coloured and values[0] < _BLACK:
        flat = (grey[1:, 1:] == grey[:-1, :-1]) & (grey[1:, :-1] == grey[:-1, 1:]) & (grey[1:, 1:] == grey[1:, :-1])
        levels = grey[1:, 1:][flat & (grey[1:, 1:] >= _BLACK)]
        if len(levels) and levels.min() < _DIM:
            return grey > levels.min() // 2
    return None


def _outlines(line: np.ndarray, inside: np.ndarray) -> bool:
    """Whether some pixels form a thin line that parts others from the background, as PASCAL VOC's void label does."""
    outside = ~line & ~inside
    inner, outer = _contact(line, inside), _contact(line, outside)
    encloses = 4 * _contact(inside, outside) < inner and outer < 3 * inner
    return encloses and 0 < line.sum() <= _THICKEST_OUTLINE * outer and bool(_solid(inside).any())


def _contact(first: np.ndarray, second: np.ndarray) -> int:
    pairs = (np.s_[1:, :], np.s_[:-1, :]), (np.s_[:, 1:], np.s_[:, :-1])
    touching = [(first[one] & second[other]) | (first[other] & second[one]) for one, other in pairs]
    return sum(int(np.count_nonzero(edges)) for edges in touching)


def _solid(area: np.ndarray) -> np.ndarray:
    """The pixels whose four neighbours are in the area too."""
    return area[1:-1, 1:-1] & area[2:, 1:-1] & area[:-2, 1:-1] & area[1:-1, 2:] & area[1:-1, :-2]
