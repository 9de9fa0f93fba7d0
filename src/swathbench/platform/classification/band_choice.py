"""Which of a file's bands are used: those that a study names, and those that match a model's."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from swathbench.platform.classification.scene import Source
from swathbench.platform.errors import InputError
from swathbench.platform.layout import number_list
from swathbench.platform.rasters import Bands

BandList = int | str | list[int | str]

_NUMBER, _UNIT = r"\s*(\d+(?:\.\d+)?)\s*", r"(nm|[uµμ]m)"
_BY_NUMBER = re.compile(r"\s*(\d+)\s*(?:[-–]\s*(\d+)\s*)?")
_BY_WAVELENGTH = re.compile(rf"{_NUMBER}(?:{_UNIT}?\s*[-–]{_NUMBER})?{_UNIT}\s*", re.IGNORECASE)
# Two sensors of one design differ by up to this: 5 nm, or 1% in the short-wave infrared.
_NEAR_NM, _NEAR_SHARE = 5.0, 0.01

WATER_BANDS = {
    (145, 145, 220): ("Indian Pines", "104-108, 150-163, 220"),
    (512, 217, 224): ("Salinas", "108-112, 154-167, 224"),
    (83, 86, 224): ("Salinas-A", "108-112, 154-167, 224"),
}
"""The uncorrected benchmark scenes by their shape, with the bands that the corrected ones lack."""


def chosen_bands(keep: BandList | None, drop: BandList | None, bands: Bands, count: int) -> tuple[int, ...] | None:
    """Resolves `bands` and `drop_bands`; None is all. A band that the file marks bad is kept only if it is numbered."""
    if keep is None:
        kept = [band for band in range(count) if band not in bands.bad]
    else:
        kept = _listed_bands(keep, bands, count, "bands")
    dropped = _listed_bands(drop, bands, count, "drop_bands") if drop is not None else []
    chosen = [band for band in kept if band not in dropped]
    if not chosen:
        marked = f" The file marks {len(bands.bad)} as bad; bands: 1-{count} keeps those too." if bands.bad else ""
        raise InputError(f"bands and drop_bands leave no band.{marked}")
    return None if chosen == list(range(count)) else tuple(chosen)


def without_water_bands(shape: tuple[int, int, int]) -> tuple[int, ...] | None:
    """The bands of the corrected scene, if a shape is that of an uncorrected benchmark."""
    return chosen_bands(None, WATER_BANDS[shape][1], Bands(), shape[2]) if shape in WATER_BANDS else None


def wavelength_range(wavelengths: Sequence[float]) -> str:
    """Words the span of some wavelengths."""
    known = [wavelength for wavelength in wavelengths if wavelength > 0] or [0]
    return f"{min(known):g} to {max(known):g} nm"


def matching_bands(
    source: Source, dead: Collection[int], bands: Bands, shape: tuple[int, int, int], name: str
) -> tuple[int, ...]:
    """Finds a scene's band for each of a model's: by wavelength where both have them, and otherwise by position."""
    count = shape[2]
    if source.wavelengths and bands.wavelengths:
        return _by_wavelength(source, dead, np.array(bands.wavelengths), name)
    if count == source.count:
        return source.chosen
    good = tuple(band for band in range(count) if band not in bands.bad)
    for candidate in (tuple(range(count)), good, without_water_bands(shape)):
        if candidate and len(candidate) == len(source.chosen):
            return candidate
    chosen = f", or the {len(source.bands)} chosen from them" if source.bands else ""
    hint = ""
    if source.count in shape[:2]:
        hint = f" If its bands are along axis {shape.index(source.count) + 1}, set band_axis to that."
        hint = " If its bands come first, set bands_first." if shape[0] == source.count else hint
    raise InputError(f"{name} has {count} bands, but the model was trained on {source.count}{chosen}.{hint}")


def _by_wavelength(source: Source, dead: Collection[int], offered: np.ndarray, name: str) -> tuple[int, ...]:
    wanted = np.array(source.wavelengths)
    if len(offered) == source.count and np.array_equal(offered[list(source.chosen)], wanted):
        return source.chosen
    from scipy.optimize import linear_sum_assignment

    live = np.array([band for band in range(len(wanted)) if band not in dead])
    distances = np.abs(wanted[live, None] - offered)
    near = distances <= _tolerance(wanted)[live, None]
    rows, columns = linear_sum_assignment(np.where(near, distances, distances.size * distances.max() + 1))
    found = {live[row]: column for row, column in zip(rows, columns, strict=True) if near[row, column]}
    if lacking := [wanted[band] for band in live if band not in found]:
        others = f", nor for {len(lacking) - 1} more of the model's {len(live)}" if len(lacking) > 1 else ""
        raise InputError(
            f"{name} has no band at the wavelength {lacking[0]:g} nm{others}. Its {len(offered)} bands are from "
            f"{wavelength_range(offered.tolist())}, and the model's from {wavelength_range(source.wavelengths)}. "
            "Resample its spectra, or train on the bands that both have."
        )
    return tuple(int(found.get(band, 0)) for band in range(len(wanted)))


def _tolerance(wavelengths: np.ndarray) -> np.ndarray:
    """How far from each wavelength a band may be: never as far as the next band."""
    steps = np.diff(np.unique(wavelengths))
    half_step = np.median(steps) / 2 if len(steps) else np.inf
    return np.minimum(half_step, np.maximum(_NEAR_NM, _NEAR_SHARE * wavelengths))


def _listed_bands(written: BandList, bands: Bands, count: int, option: str) -> list[int]:
    numbers: list[int] = []
    for part in ",".join(map(str, written if isinstance(written, list) else [written])).split(","):
        if match := _BY_WAVELENGTH.fullmatch(part):
            found = _at_wavelengths(match, bands, option)
            numbers += [band for band in found if option != "bands" or band not in bands.bad]
            continue
        match = _BY_NUMBER.fullmatch(part)
        if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]) <= count:
            raise InputError(
                f"{option} cannot hold '{part.strip()}': use numbers from 1 to {count}, ranges such as 1-{count}, "
                "or wavelengths such as 450-900nm."
            )
        numbers += range(int(match[1]) - 1, int(match[2] or match[1]))
    return list(dict.fromkeys(numbers))


def _at_wavelengths(match: re.Match[str], bands: Bands, option: str) -> list[int]:
    """A range gives the bands within it, and one wavelength the nearest band."""
    if not bands.wavelengths:
        raise InputError(f"{option} has '{match[0].strip()}', but the file gives no wavelengths. Set wavelengths.")
    wavelengths = np.array(bands.wavelengths)

    def nanometres(number: str, unit: str) -> float:
        return round(float(number) * (1 if unit.casefold() == "nm" else 1000), 3)

    low = nanometres(match[1], match[2] or match[4])
    if match[3]:
        found = np.flatnonzero((wavelengths >= low) & (wavelengths <= nanometres(match[3], match[4]))).tolist()
    else:
        nearest, steps = int(np.abs(wavelengths - low).argmin()), np.diff(np.unique(wavelengths))
        found = [nearest] if abs(wavelengths[nearest] - low) <= max([_NEAR_NM, *np.median(steps[None], 1)]) else []
    if not found and (option == "bands" or not match[3]):
        raise InputError(
            f"{option} has '{match[0].strip()}', but no band is there. "
            f"They are from {wavelength_range(bands.wavelengths)}."
        )
    return found


def band_notes(bands: Bands, chosen: Sequence[int] | None) -> list[str]:
    """Words what became of the bands that a file marks bad."""
    kept = [band for band in bands.bad if chosen is None or band in chosen]
    parts = {"left out": [band for band in bands.bad if band not in kept], "kept because `bands` numbers them": kept}
    return [
        f"Bands that the file marks as bad, {fate}: {number_list(band + 1 for band in some)}."
        for fate, some in parts.items()
        if some
    ]
