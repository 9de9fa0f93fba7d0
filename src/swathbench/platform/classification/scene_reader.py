"""Reads a new scene as a stored model needs it: the model's bands, in the model's units."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from swathbench.platform.classification.band_choice import matching_bands
from swathbench.platform.classification.image_file import fill_note
from swathbench.platform.classification.spectra import SAMPLED_PIXELS, Spectra
from swathbench.platform.classification.stored_model import ClassifierDescription
from swathbench.platform.errors import InputError
from swathbench.platform.layout import number_list
from swathbench.platform.rasters import Bands, Raster
from swathbench.platform.rasters.nodata import blank_fills

_SAMPLED_STRIPS, _SAMPLED_ROWS = 32, 8
_MOSTLY = 0.5


class SceneReader:
    """Refuses a scene that cannot be what the model was trained on.

    Args:
        raster: The scene.
        description: The model's.
        spectra: What the model's spectra were like. None for a model that sees only positions.
        nodata_is_settled: The user, or a dataset, has said what no data is, so no fill is looked for.
        force: Read it even if its values do not look like the model's.
    """

    def __init__(
        self,
        raster: Raster,
        description: ClassifierDescription,
        spectra: Spectra | None,
        nodata_is_settled: bool = False,
        force: bool = False,
    ) -> None:
        source, self._dead = description.source, description.dead_bands
        matched = matching_bands(source, self._dead, raster.bands, raster.shape, raster.name)
        if not nodata_is_settled and source.keeps_fills:  # the study overruled a tag that takes real pixels for no data
            raster = replace(raster, nodata=tuple(value for value in raster.nodata if value not in (0, 255)))
        elif not nodata_is_settled and source.nodata is not None:
            raster = replace(raster, nodata=tuple({*raster.nodata, source.nodata}))
        self.raster, self._matched = raster, matched
        self._bands = None if matched == tuple(range(raster.shape[2])) else matched
        self._scaling = raster.bands.take(matched)
        looks_for_fills = not nodata_is_settled and not source.keeps_fills
        self._corner_fills = raster.fills_in_corners(self._bands) if looks_for_fills else None
        self._fills: set[float] = set()
        self._lacking, self._incomplete = np.zeros(len(matched), bool), 0
        self._notes = [*raster.notes, *raster.bands.notes]
        if source.wavelengths and raster.bands.wavelengths and matched != source.chosen:
            self._notes.append(f"The model's {len(matched) - len(self._dead)} bands were found by wavelength.")
        if bad := [matched[band] + 1 for band in self._scaling.bad if band not in self._dead]:
            self._notes.append(f"The model uses bands that the file marks as bad: {number_list(bad)}.")
        if spectra:
            self._check(spectra, description, force)

    @property
    def notes(self) -> list[str]:
        """What has been inferred or left out so far."""
        notes = [*self._notes, *fill_note(self._fills)]
        if self._incomplete:
            bands = number_list(self._matched[band] + 1 for band in np.flatnonzero(self._lacking))
            notes.append(f"Pixels left unclassified because they lack some of the bands {bands}: {self._incomplete:,}.")
        return notes

    def windows(self, top: int, bottom: int) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Yields the columns, the finite values and the pixels with data of some rows, from left to right."""
        for columns, values in self._stored_windows(top, bottom):
            self._scaling.apply_scaling(values)
            values[..., self._dead] = 0
            finite = np.isfinite(values)
            has_data = finite.all(axis=2)
            if not has_data.all():
                gaps = ~finite[~has_data]
                partial = gaps.sum(axis=1) < values.shape[2] - len(self._dead)
                self._incomplete += int(partial.sum())
                self._lacking |= gaps[partial].any(axis=0)
                values[~has_data] = 0
            yield columns, values, has_data

    def _stored_windows(self, top: int, bottom: int) -> Iterator[tuple[slice, np.ndarray]]:
        for columns, values in self.raster.windows(top, bottom, self._bands):
            values[..., self._dead] = np.nan
            if self._corner_fills is not None:
                self._fills |= blank_fills(values, self._corner_fills)
            yield columns, values

    def _check(self, spectra: Spectra, description: ClassifierDescription, force: bool) -> None:
        """The first rows with data clear most scenes. Only one that they put in doubt is sampled throughout."""
        readings = [self._scaling]
        if self._scaling.scale and not description.source.scale:
            # The training file had no scale, so it may have held the same stored numbers. Format 1 ignored scales.
            readings.insert(0 if description.format == 1 else 1, Bands())
        stored = self._first_sample()
        pixels = self._scaled(stored, readings[0])
        if spectra.objection(pixels) or spectra.share_outside(pixels) > _MOSTLY:
            stored = np.concatenate([stored[::_SAMPLED_STRIPS], *self._spread_samples()])
        fitting = [reading for reading in readings if spectra.has_the_units_of(self._scaled(stored, reading))]
        if fitting and self._scaling.scale and not fitting[0].scale:
            self._notes.append("The file's scale and offset are not applied, since the model was trained without them.")
        self._scaling = (fitting or readings)[0]
        pixels = self._scaled(stored, self._scaling)
        if objection := spectra.objection(pixels):
            problem = f"{self.raster.name} cannot be what the model was trained on: {objection}."
            if not fitting and (scale := description.source.scale):
                problem += f" The model's own file had the scale {scale[0]:g}."
            # Format 1 took fills for values, so its statistics are not those of its own scene's real pixels.
            if not force and not (description.format == 1 and self._fills):
                raise InputError(f"{problem} --force maps it as it is.")
            self._notes.append(problem)
        elif (share := spectra.share_outside(pixels)) > _MOSTLY:
            self._notes.append(f"{share:.0%} of its values are outside the ranges that the model was trained on.")

    def _scaled(self, stored: np.ndarray, scaling: Bands) -> np.ndarray:
        pixels = stored.copy()
        scaling.apply_scaling(pixels)
        return np.delete(pixels, self._dead, axis=1)

    def _first_sample(self) -> np.ndarray:
        height, step = self.raster.shape[0], self.raster.strip_rows
        for top in range(0, height, step):
            if len(pixels := self._sample(top, min(top + step, height), SAMPLED_PIXELS)):
                return pixels
        raise InputError(f"no pixel of {self.raster.name} has data in every band that the model uses.")

    def _spread_samples(self) -> Iterator[np.ndarray]:
        height = self.raster.shape[0]
        tops = range(0, height, max(_SAMPLED_ROWS, height // _SAMPLED_STRIPS))
        for top in tops:
            yield self._sample(top, min(top + _SAMPLED_ROWS, height), SAMPLED_PIXELS // len(tops))

    def _sample(self, top: int, bottom: int, most: int) -> np.ndarray:
        rng, parts = np.random.RandomState(0), []
        for columns, values in self._stored_windows(top, bottom):
            pixels = values.reshape(-1, values.shape[2])
            complete = np.flatnonzero(np.isfinite(pixels).sum(axis=1) == pixels.shape[1] - len(self._dead))
            share = max(1, most * (columns.stop - columns.start) // self.raster.shape[1])
            parts.append(pixels[rng.permutation(complete)[:share]])
        return np.concatenate(parts)
