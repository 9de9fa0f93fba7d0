"""What a file says of its bands."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

_OPTICAL_NM = (200, 20_000)
_NANOMETRES_IN = {r"nm|nanomet.*": 1.0, r"[uµμ]m|micro.*": 1e3, r"mm|millimet.*": 1e6, r"m|met(er|re)s?": 1e9}
_WAVELENGTH_IN_TEXT = re.compile(r"(\d+(?:\.\d+)?)[\s_]*(nm|nanomet\w*|[uµμ]m|micro[mn]\w*)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class Bands:
    """Each tuple but `bad` has a value for every band, or is empty if the file does not say.

    Attributes:
        wavelengths: In nanometres. A band that holds nothing may have 0.
        bad: The bands that the file marks as unusable, counted from 0.
        scale: A value is the stored number times this, plus the offset.
        offset: See `scale`.
        units: Of the values.
        notes: What had to be inferred or ignored.
    """

    wavelengths: tuple[float, ...] = ()
    bad: tuple[int, ...] = ()
    scale: tuple[float, ...] = ()
    offset: tuple[float, ...] = ()
    units: str = ""
    notes: tuple[str, ...] = ()

    def with_wavelengths(self, values: Iterable[Any], unit: str, count: int) -> Self:
        """Adds wavelengths in any unit. Where that is missing or cannot be right, their size tells µm from nm."""
        numbers = _numbers(values)
        if numbers is None or len(numbers) != count:
            return self._noting(f"The file's wavelengths are ignored: they are not {count} numbers, one for each band.")
        unit, known = unit.strip().casefold(), numbers[numbers > 0]
        counts_bands = numbers[0] in (0, 1) and np.array_equal(numbers, numbers[0] + np.arange(count))
        if unit == "index" or counts_bands or not len(known):
            return self
        if re.fullmatch(r"wavenumber|cm.?-1|1/cm", unit):
            return replace(self, wavelengths=_rounded(1e7 / np.where(numbers > 0, numbers, np.inf)))
        stated = [factor for pattern, factor in _NANOMETRES_IN.items() if re.fullmatch(pattern, unit)]
        for factor in (*stated, 1.0, 1e3):
            if _OPTICAL_NM[0] <= factor * known.min() and factor * known.max() <= _OPTICAL_NM[1]:
                found = replace(self, wavelengths=_rounded(factor * numbers.clip(0)))
                inferred = f"The wavelengths are taken to be in {'nm' if factor == 1 else 'µm'}, from their size."
                return found if factor in stated else found._noting(inferred)
        return self._noting("The file's wavelengths are ignored: they are not those of light in nm or µm.")

    def with_wavelengths_in(self, texts: Sequence[str | None]) -> Self:
        """Adds wavelengths if each band's name has one, such as `red (665 nm)`."""
        matches = [match for text in texts if (match := _WAVELENGTH_IN_TEXT.search(text or ""))]
        if not texts or len(matches) != len(texts):
            return self
        return self.with_wavelengths([match[1] for match in matches], matches[0][2], len(texts))

    def with_good_flags(self, flags: Iterable[Any], count: int) -> Self:
        """Adds a bad-band list, in which 0 marks a bad band."""
        numbers = _numbers(flags)
        if numbers is None or len(numbers) != count:
            return self._noting(f"The file's bad-band list is ignored: it is not {count} numbers, one for each band.")
        return replace(self, bad=tuple(np.flatnonzero(numbers == 0).tolist()))

    def with_scaling(self, scale: Any, offset: Any, count: int) -> Self:
        """Replaces the scale and offset. Each is one number, or one for each band."""
        if not {np.size(scale), np.size(offset)} <= {1, count}:
            raise ValueError(f"its scale or offset is neither one number nor one for each of its {count} bands")
        scales, offsets = (np.broadcast_to(np.asarray(values, float), count) for values in (scale, offset))
        if (scales == 1).all() and not offsets.any():
            return replace(self, scale=(), offset=())
        return replace(self, scale=tuple(scales.tolist()), offset=tuple(offsets.tolist()))

    def take(self, chosen: Sequence[int] | None) -> Self:
        """Those of some of the bands. None is all."""
        if chosen is None:
            return self

        def taken(values: tuple[float, ...]) -> tuple[float, ...]:
            return tuple(values[band] for band in chosen) if values else ()

        bad = tuple(position for position, band in enumerate(chosen) if band in self.bad)
        wavelengths, scale, offset = taken(self.wavelengths), taken(self.scale), taken(self.offset)
        return replace(self, wavelengths=wavelengths, bad=bad, scale=scale, offset=offset)

    def apply_scaling(self, values: np.ndarray) -> None:
        """Turns stored numbers [..., bands] into values, in place."""
        if self.scale:
            values *= np.array(self.scale, values.dtype)
            values += np.array(self.offset, values.dtype)

    @classmethod
    def joined(cls, parts: Sequence[Self], counts: Sequence[int]) -> Self:
        """Those of rasters that are stacked."""
        bad: list[int] = []
        scale: list[float] = []
        offset: list[float] = []
        for part, count in zip(parts, counts, strict=True):
            bad += [len(scale) + band for band in part.bad]
            scale += part.scale or [1.0] * count
            offset += part.offset or [0.0] * count
        wavelengths = tuple(wavelength for part in parts for wavelength in part.wavelengths)
        notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
        joined = cls(wavelengths if len(wavelengths) == len(scale) else (), tuple(bad), units=parts[0].units)
        return replace(joined, notes=notes).with_scaling(scale, offset, len(scale))

    def _noting(self, note: str) -> Self:
        return replace(self, notes=(*self.notes, note))


def _numbers(values: Iterable[Any]) -> np.ndarray | None:
    try:
        return np.nan_to_num([float(value) for value in values])
    except (TypeError, ValueError):
        return None


def _rounded(nanometres: np.ndarray) -> tuple[float, ...]:
    return tuple(nanometres.round(3).tolist())
