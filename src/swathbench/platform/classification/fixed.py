"""The `fixed` split: the benchmark's or the user's own masks, or a second scene as the test set."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from swathbench.platform.classification.inputs import LARGEST_PATCH
from swathbench.platform.classification.leakage import Places
from swathbench.platform.classification.locating import locate
from swathbench.platform.classification.other_files import Mask, OtherFiles
from swathbench.platform.classification.pixels import SecondScene, Split
from swathbench.platform.classification.scene import UNLABELLED, Imagery, Scene
from swathbench.platform.classification.splits import SplitRule, validation_quarter
from swathbench.platform.errors import InputError
from swathbench.platform.hashing import digest, digest_arrays
from swathbench.platform.rasters import Legend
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
        self._imagery, self._files = self.scene.imagery, OtherFiles(self.scene)
        self._fit: np.ndarray | None = None
        self._unlocated: Scene | None = None
        self._second_scene: SecondScene | None = None
        masks = self._given_masks()
        if self.test_scene:
            if "test" in masks:
                raise InputError("give test or test_scene, not both.")
            self._use_masks(masks)
            self._masks.setdefault("train", (self._labels >= 0) & ~self._masks.get("val", np.False_))
            self._append(self.load(self.test_scene))
        elif {"train", "test"} <= masks.keys():
            self._use_masks(masks)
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
        return self._files.legend.names

    @property
    def class_colours(self) -> Mapping[int, Colour]:
        """Likewise."""
        return self._files.legend.colours

    @property
    def notes(self) -> list[str]:
        """What was inferred or left out in the masks and the test scene."""
        return self._files.notes

    def _draw(self, rng: np.random.RandomState) -> Split:
        if self._unlocated:  # not before it is needed, since large scenes take seconds
            places, self._unlocated = locate(self.scene, self._unlocated), None
            self._second_scene = SecondScene(None if places is None else Places(places))
        masks = dict(self._masks)
        if "val" not in masks:
            masks["val"] = validation_quarter(masks["train"], self._labels, rng)
            masks["train"] = masks["train"] & ~masks["val"]
        return Split.of(self._labels, masks, self._fit, self.class_names, self._second_scene)

    def _given_masks(self) -> dict[str, Mask]:
        own = {} if self.train or self.test or self.test_scene else self.scene.masks()
        masks = {part: Mask.of_raster(values) for part, values in own.items()}
        for part in _PARTS:
            if path := getattr(self, part):
                masks[part] = self._files.mask(path, part, getattr(self, f"{part}_key"))
        return masks

    def _use_masks(self, given: dict[str, Mask]) -> None:
        self._labels = self.scene.labels.copy()
        self._masks: dict[str, np.ndarray] = {}
        selecting, relabelling = [], []
        # A scene of polygons has no background, but a raster mask for it does.
        background = self.scene.background or (() if 0 in self.scene.codes else (0,))
        for part, (values, selects) in given.items():
            if selects:
                selected = self.scene.class_codes(values, f"the {part} mask", background=[0]) >= 0
                self._masks[part] = selected & (self.scene.labels >= 0)
                selecting.append(part)
                continue
            codes = self.scene.class_codes(values, f"the {part} mask", background)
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
            self._files.legend = Legend()

    def _append(self, other: Scene) -> None:
        """Stacks the test scene below, past a seam of no data that no patch can cross."""
        if not isinstance(other, Scene):
            raise InputError("test_scene should be a scene with labels.")
        other = self._files.test_scene(other, bool(self.force))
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
