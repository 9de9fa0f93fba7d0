"""The `fixed` split: the benchmark's or the user's own masks, or a second scene as the test set."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from swathbench.platform.classification.band_choice import matching_bands
from swathbench.platform.classification.inputs import LARGEST_PATCH
from swathbench.platform.classification.leakage import Places
from swathbench.platform.classification.locating import locate
from swathbench.platform.classification.pixels import SecondScene, Split
from swathbench.platform.classification.scene import UNLABELLED, Imagery, Scene
from swathbench.platform.classification.spectra import Spectra, sampled
from swathbench.platform.classification.splits import SplitRule, validation_quarter
from swathbench.platform.errors import InputError
from swathbench.platform.hashing import digest, digest_arrays
from swathbench.platform.labels import read_labels
from swathbench.platform.labels.background import unlabelled_codes
from swathbench.platform.labels.classes import match_classes, recoded
from swathbench.platform.rasters import Bands, Legend
from swathbench.platform.rasters.raster import Colour

_PARTS = ("train", "val", "test")
_SEAM = LARGEST_PATCH // 2


@dataclass
class FixedSplit(SplitRule):
    """Given masks. One with a single value selects the scene's labels; one with several holds the labels itself."""

    load: Callable[[Any], Scene] = field(repr=False)
    train: Annotated[Path | None, Field(description="the training mask; by default the benchmark's")] = None
    test: Annotated[Path | None, Field(description="the test mask")] = None
    val: Annotated[Path | None, Field(description="the validation mask; by default a quarter of train")] = None
    train_key: Annotated[str | None, Field(description="which array or layer of the file")] = None
    test_key: Annotated[str | None, Field(description="likewise")] = None
    val_key: Annotated[str | None, Field(description="likewise")] = None
    test_scene: Annotated[str | dict[str, Any] | None, Field(description="a dataset entry to test on instead")] = None
    force: Annotated[bool | None, Field(description="take a test scene whose values look unlike the scene's")] = None
    name = "fixed"
    way_out = "Check that the masks cover labelled pixels."

    def __post_init__(self) -> None:
        self._imagery, self._legend = self.scene.imagery, self.scene.legend
        self._notes: list[str] = []
        self._drawn: list[str] = []
        self._fit: np.ndarray | None = None
        self._unlocated: Scene | None = None
        self._second_scene: SecondScene | None = None
        rasters = self._rasters()
        if self.test_scene:
            if "test" in rasters:
                raise InputError("give test or test_scene, not both.")
            self._use_masks(rasters)
            self._masks.setdefault("train", (self._labels >= 0) & ~self._masks.get("val", np.False_))
            self._append(self.load(self.test_scene))
        elif {"train", "test"} <= rasters.keys():
            self._use_masks(rasters)
        else:
            raise InputError(
                "this dataset has no masks of its own here (see swathbench show): "
                "name the masks with train and test, or a second dataset with test_scene."
            )

    @property
    def options(self) -> dict[str, Any]:
        """The options, with files by their names alone."""
        shown = {name: value for name, value in super().options.items() if name != "load"}
        return {name: value.name if isinstance(value, Path) else value for name, value in shown.items()}

    @property
    def digest(self) -> str:
        """A hash of the masks' content, wherever their files are."""
        masks = {part: digest_arrays(mask) for part, mask in self._masks.items()}
        return digest([self.name, masks, digest_arrays(self._labels), self._imagery.digest])

    @property
    def data(self) -> Imagery:
        """The scene, with the test scene below it if there is one."""
        return self._imagery

    @property
    def class_names(self) -> Mapping[int, str]:
        """Those of both scenes, unless the masks have their own numbering."""
        return self._legend.names

    @property
    def class_colours(self) -> Mapping[int, Colour]:
        """Likewise."""
        return self._legend.colours

    @property
    def notes(self) -> list[str]:
        """What was inferred or left out in the masks and the test scene."""
        return self._notes

    def _draw(self, rng: np.random.RandomState) -> Split:
        if self._unlocated:  # not before it is needed, since large scenes take seconds
            places, self._unlocated = locate(self.scene, self._unlocated), None
            self._second_scene = SecondScene(None if places is None else Places(places))
        masks = dict(self._masks)
        if "val" not in masks:
            masks["val"] = validation_quarter(masks["train"], self._labels, rng)
            masks["train"] = masks["train"] & ~masks["val"]
        return Split.of(self._labels, masks, self._fit, self.class_names, self._second_scene)

    def _rasters(self) -> dict[str, np.ndarray]:
        rasters = {} if self.train or self.test or self.test_scene else dict(self.scene.masks())
        for part in _PARTS:
            if path := getattr(self, part):
                rasters[part] = self._read_mask(path, part)
        return rasters

    def _read_mask(self, path: Path, part: str) -> np.ndarray:
        """Reads a mask as the scene's labels were read. If it names its classes, they get the scene's codes."""
        key = f"{part}_key"
        options = replace(self.scene.label_options, key=getattr(self, key), key_option=key, layer=None, is_mask=True)
        mask = read_labels(path, self.scene.grid, replace(options, transpose=False, align=False))
        self._notes += [f"The {part} mask: {note}" for note in mask.notes]
        self._drawn += [part] if mask.is_drawn and 0 not in self.scene.background else []
        present = np.unique(mask.codes[mask.codes > 0]).astype(int).tolist()
        if len(present) > 1 and not options.has_background and not mask.is_drawn:
            # Its 0 is what the scene's is, but a 255 may still mean 'ignore'.
            unlabelled_codes(replace(mask, codes=np.array(present)), None, {**self._legend.names, **mask.legend.names})
        if part in self._drawn and (mask.codes == 0).any():
            present.insert(0, 0)
        is_area = len(present) == 1 and not mask.is_drawn
        if is_area or not mask.legend.names.keys() & present:
            return mask.codes
        return self._with_our_codes(mask.codes, mask.legend, present, f"the {part} mask")

    def _with_our_codes(self, codes: np.ndarray, theirs: Legend, present: list[int], what: str) -> np.ndarray:
        """Recodes another file's classes to match the scene's, and adds those that the scene lacks to the legend."""
        ours = self._legend
        matched = match_classes(ours, self.scene.codes, theirs, present, what)
        if theirs.words and self.scene.codes and not set(matched.values()) & {*self.scene.codes, *ours.names}:
            names = [", ".join(list(legend.names.values())[:5]) for legend in (theirs, ours)]
            raise InputError(
                f"{what} has the classes {names[0]}, and the scene {names[1]}. Match them with class_names."
            )

        def joined(own: Mapping[int, Any], others: Mapping[int, Any]) -> dict[int, Any]:
            return {matched[code]: others[code] for code in matched if code in others} | dict(own)

        self._legend = Legend(
            joined(ours.names, theirs.names), joined(ours.colours, theirs.colours), joined(ours.words, theirs.words)
        )
        return recoded(codes, matched)

    def _use_masks(self, rasters: dict[str, np.ndarray]) -> None:
        self._labels = self.scene.labels.copy()
        self._masks: dict[str, np.ndarray] = {}
        selecting, relabelling = [], []
        for part, raster in rasters.items():
            if len(np.unique(raster[raster > 0])) <= 1 and not (part in self._drawn and (raster == 0).any()):
                selected = self.scene.class_codes(raster, f"the {part} mask", background=[0]) >= 0
                self._masks[part] = selected & (self.scene.labels >= 0)
                selecting.append(part)
                continue
            codes = self.scene.class_codes(raster, f"the {part} mask")
            self._masks[part] = mask = codes >= 0
            self._labels[mask] = codes[mask]
            if (mask & (self.scene.labels >= 0) & (codes != self.scene.labels)).any():
                relabelling.append(part)
        for first, second in combinations(self._masks, 2):
            if shared := (self._masks[first] & self._masks[second]).sum():
                raise InputError(f"the {first} and {second} masks share {shared:,} pixels. Keep each pixel in one.")
        if relabelling and (selecting or self.test_scene):
            raise InputError(
                f"the {relabelling[0]} mask's class codes differ from the scene's labels, which another part uses. "
                "Give every mask its codes, or none."
            )
        if relabelling:  # the scene's names belong to another numbering
            self._labels[~np.any(list(self._masks.values()), axis=0)] = UNLABELLED
            self._legend = Legend()

    def _append(self, other: Scene) -> None:
        """Stacks the test scene below, past a seam of no data that no patch can cross."""
        if not isinstance(other, Scene):
            raise InputError("test_scene should be a scene with labels.")
        self._notes += [f"The test scene: {note}" for note in other.notes]
        other = copy(other)
        other.imagery = self._with_our_bands(other.imagery)
        other.labels = self._with_our_codes(other.labels, other.legend, other.codes, "the test scene")
        first, second = self._imagery, other.imagery
        self._unlocated = other
        width = max(first.valid.shape[1], second.valid.shape[1])

        def stack(top: np.ndarray, bottom: np.ndarray, fill: int = 0) -> np.ndarray:
            stacked = np.full((len(top) + _SEAM + len(bottom), width, *top.shape[2:]), fill, top.dtype)
            stacked[: len(top), : top.shape[1]] = top
            stacked[len(top) + _SEAM :, : bottom.shape[1]] = bottom
            return stacked

        self._masks = {part: stack(mask, np.zeros_like(second.valid)) for part, mask in self._masks.items()}
        self._masks["test"] = stack(np.zeros_like(first.valid), other.labels >= 0)
        self._fit = stack(first.valid, np.zeros_like(second.valid))
        self._labels = stack(self._labels, other.labels, UNLABELLED)
        self._imagery = replace(
            first, values=stack(first.values, second.values), valid=stack(first.valid, second.valid)
        )

    def _with_our_bands(self, second: Imagery) -> Imagery:
        """Finds the scene's bands in the test scene, and refuses one that cannot have them, as `predict` does."""
        first = self._imagery
        bands = tuple(range(first.values.shape[2]))
        if (first.source.wavelengths and second.source.wavelengths) or second.values.shape[2] != len(bands):
            offered, shape = Bands(second.source.wavelengths), (*second.valid.shape[:2], second.values.shape[2])
            matched = matching_bands(first.source, first.dead_bands, offered, shape, "the test scene")
            if matched != bands or second.values.shape[2] != len(bands):
                dead = tuple(band for band, theirs in enumerate(matched) if theirs in second.dead_bands)
                second = Imagery(second.values.take(matched, axis=2), second.valid, dead, first.source)
        if lacking := set(second.dead_bands) - set(first.dead_bands):
            numbers = first.source.numbers(lacking)
            raise InputError(f"the test scene lacks band {numbers}. Leave it out of both with drop_bands.")
        if first.valid.any() and second.valid.any():
            pixels = np.delete(sampled(second), first.dead_bands, axis=1)
            if objection := Spectra.of(first, None).objection(pixels):
                problem = f"the test scene cannot be what a model of the scene is trained on: {objection}."
                if not self.force:
                    raise InputError(f"{problem} Set force: true to test on it as it is.")
                self._notes.append(problem.capitalize())
        return second
