"""Brings a fixed split's masks and test scene into line with the scene: its class codes and its bands."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from swathbench.platform.classification.band_choice import matching_bands
from swathbench.platform.classification.scene import Imagery, Scene
from swathbench.platform.classification.spectra import Spectra, sampled
from swathbench.platform.errors import InputError
from swathbench.platform.labels import read_labels
from swathbench.platform.labels.background import refuse_far_code
from swathbench.platform.labels.classes import match_classes, recoded
from swathbench.platform.rasters import Bands, Legend

_MOST_NAMED = 5


class Mask(NamedTuple):
    """One that `selects` only marks pixels, which keep the scene's labels. Any other holds class codes itself."""

    values: np.ndarray
    selects: bool

    @classmethod
    def of_raster(cls, values: np.ndarray) -> Self:
        """A raster with one positive value selects."""
        return cls(values, len(np.unique(values[values > 0])) <= 1)


class OtherFiles:
    """Reads files for one scene. Its `legend` grows by the classes that only they have, and `notes` by theirs."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self.legend = scene, scene.legend
        self.notes: list[str] = []

    def mask(self, path: Path, part: str, key: str | None) -> Mask:
        """Reads a mask as the scene's labels were read. If it names its classes, they get the scene's codes."""
        options = replace(self._scene.label_options, key=key, key_option=f"{part}_key", layer=None, is_mask=True)
        labels = read_labels(path, self._scene.grid, replace(options, transpose=False, align=False))
        self.notes += [f"The {part} mask: {note}" for note in labels.notes]
        present = np.unique(labels.codes[labels.codes >= (0 if labels.is_drawn else 1)]).astype(int).tolist()
        if len(present) <= 1:
            return Mask(np.isin(labels.codes, present), selects=True)
        if not options.has_background and present[-1] not in self._scene.codes:
            refuse_far_code(labels.name, present, labels.legend.names, self._scene.background)
        if labels.legend.names.keys() & present:
            return Mask(self._with_our_codes(labels.codes, labels.legend, present, f"the {part} mask"), selects=False)
        return Mask(labels.codes, selects=False)

    def test_scene(self, other: Scene, force: bool) -> Scene:
        """Refuses a test scene that cannot have the scene's bands, as `predict` does."""
        self.notes += [f"The test scene: {note}" for note in other.notes]
        matched, ours = copy(other), self._scene.imagery
        matched.imagery = theirs = self._with_our_bands(other.imagery, other.grid.shape[:2])
        matched.labels = self._with_our_codes(other.labels, other.legend, other.codes, "the test scene")
        if lacking := set(theirs.dead_bands) - set(ours.dead_bands):
            numbers = ours.source.numbers(lacking)
            raise InputError(f"the test scene lacks band {numbers}. Leave it out of both with drop_bands.")
        if ours.valid.any() and theirs.valid.any():
            objection = Spectra.of(ours, None).objection(np.delete(sampled(theirs), ours.dead_bands, axis=1))
            if objection and not force:
                raise InputError(
                    f"the test scene cannot be what a model of the scene is trained on: {objection}. "
                    "Set force: true to test on it as it is."
                )
            self.notes += [f"The test scene was forced, though {objection}."] if objection else []
        return matched

    def _with_our_bands(self, theirs: Imagery, size: tuple[int, int]) -> Imagery:
        ours, count = self._scene.imagery, theirs.values.shape[2]
        if count == ours.values.shape[2] and not (ours.source.wavelengths and theirs.source.wavelengths):
            return theirs
        offered = Bands(theirs.source.wavelengths)
        matched = matching_bands(ours.source, ours.dead_bands, offered, (*size, count), "the test scene")
        if matched == tuple(range(count)):
            return theirs
        dead = tuple(band for band, their_band in enumerate(matched) if their_band in theirs.dead_bands)
        return Imagery(theirs.values.take(matched, axis=2), theirs.valid, dead, ours.source)

    def _with_our_codes(self, codes: np.ndarray, theirs: Legend, present: list[int], what: str) -> np.ndarray:
        ours, our_codes = self.legend, self._scene.codes
        matched = match_classes(ours, our_codes, theirs, present, what)
        if theirs.words and our_codes and not set(matched.values()) & {*our_codes, *ours.names}:
            names = [", ".join(list(legend.names.values())[:_MOST_NAMED]) for legend in (theirs, ours)]
            raise InputError(
                f"{what} has the classes {names[0]}, and the scene {names[1]}. Match them with class_names."
            )

        def joined(own: Mapping[int, Any], others: Mapping[int, Any]) -> dict[int, Any]:
            return {matched[code]: others[code] for code in matched if code in others} | dict(own)

        self.legend = Legend(
            joined(ours.names, theirs.names), joined(ours.colours, theirs.colours), joined(ours.words, theirs.words)
        )
        return recoded(codes, matched)
