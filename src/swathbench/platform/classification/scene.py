"""A scene and its labels, in the one form that the rest of the task relies on."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from swathbench.platform.classification.partial_bands import PartialBands, live_bands
from swathbench.platform.errors import InputError
from swathbench.platform.hashing import digest, digest_arrays
from swathbench.platform.labels import LabelOptions
from swathbench.platform.layout import number_list
from swathbench.platform.rasters import Georeference, Grid, Legend
from swathbench.platform.rasters.raster import Colour
from swathbench.platform.text import class_name

UNLABELLED = -1
MOST_CLASSES = 1000


@dataclass(frozen=True)
class Source:
    """How imagery was taken from a file, so that `predict` can do the same with another file.

    Attributes:
        count: The file's number of bands.
        bands: Those that were chosen, counted from 0. None is all.
        nodata: The no-data value that the study gave.
        keeps_fills: The study said that no value stands for no data.
        wavelengths: Of the chosen bands, in nanometres, if they are known.
        scale: What the chosen bands' stored numbers were multiplied by, if anything.
        offset: What was then added.
        units: Of the values, if the file said.
    """

    count: int = 0
    bands: tuple[int, ...] | None = None
    nodata: float | None = None
    keeps_fills: bool = False
    wavelengths: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()
    offset: tuple[float, ...] = ()
    units: str = ""

    @property
    def chosen(self) -> tuple[int, ...]:
        """The file's band behind each of the imagery's."""
        return self.bands or tuple(range(self.count))

    def numbers(self, positions: Collection[int]) -> str:
        """Lists some of the imagery's bands as the file numbers them."""
        return number_list(self.chosen[position] + 1 for position in positions)


@dataclass(frozen=True)
class Imagery:
    """All that a trial sees of a scene: finite float32 `values` [H, W, bands], and which pixels are `valid` [H, W]."""

    values: np.ndarray
    valid: np.ndarray
    dead_bands: tuple[int, ...] = ()
    source: Source = Source()

    @cached_property
    def digest(self) -> str:
        """A hash of the content."""
        return digest([digest_arrays(self.values, self.valid), self.source.bands])


class Scene:
    """An image with a class code for some of its pixels. A dataset plugin returns one.

    Args:
        image: [rows, columns, bands]. NaN is no data. A band that most pixels lack is ignored, and so is one whose gaps
            would cost many labels; a pixel that lacks any other band is left out of preprocessing, training and scores.
        labels: [rows, columns] of whole numbers. `background`, NaN and negative values are unlabelled.
        class_names: A name for each code.
        class_colours: Red, green and blue from 0 to 255, for each code.
        background: The label, or labels, that mean unlabelled.
        wavelengths: Of each band, in nanometres.
        partial_bands: `keep` or `drop` every band that some labelled pixels lack, whatever that costs.
        credit: Whom the tables credit for the data.
        masks: Reads the benchmark's own split, for `fixed`: rasters named `train`, `test` and optionally `val`.
        georeference: The image's CRS and transform, against which mask files are checked.
        source: Which of a file's bands the image holds.

    Attributes:
        lost: How many labels of each class lie on pixels without data.
        reading_notes: What had to be inferred while its files were read.
    """

    def __init__(
        self,
        image: np.ndarray,
        labels: np.ndarray,
        *,
        class_names: Mapping[int, str] | None = None,
        class_colours: Mapping[int, Colour] | None = None,
        background: int | Collection[int] = 0,
        wavelengths: Collection[float] = (),
        partial_bands: PartialBands | None = None,
        credit: str = "",
        masks: Callable[[], Mapping[str, np.ndarray]] = dict,
        georeference: Georeference | None = None,
        source: Source | None = None,
    ) -> None:
        if image.ndim != 3 or not image.size:
            raise InputError(f"the image has shape {image.shape}; it should be rows × columns × bands.")
        if len(wavelengths) not in (0, image.shape[2]):
            raise InputError(f"there are {len(wavelengths)} wavelengths for {image.shape[2]} bands.")
        source = source or Source(image.shape[2], wavelengths=tuple(map(float, wavelengths)))
        self.grid = Grid("the image", (image.shape[0], image.shape[1], image.shape[2]), georeference)
        self.label_options = LabelOptions()
        self.background = tuple(np.ravel(background).tolist())  # type: ignore[arg-type]
        self.class_names, self.class_colours = dict(class_names or {}), dict(class_colours or {})
        self.class_words: Mapping[int, str] = {}
        self.credit, self.masks = credit, masks
        self.reading_notes: list[str] = []
        self.labels = self._codes(labels, "the labels", self.background)
        self.imagery = _imagery(image, source, self.labels, partial_bands)
        codes, counts = np.unique(self.labels[(self.labels >= 0) & ~self.imagery.valid], return_counts=True)
        self.lost: dict[int, int] = dict(zip(codes.tolist(), counts.tolist(), strict=True))
        self.labels[~self.imagery.valid] = UNLABELLED

    @cached_property
    def digest(self) -> str:
        """A hash of the image and labels, whatever format they came in."""
        return digest([self.imagery.digest, self.truth])

    @cached_property
    def truth(self) -> str:
        """A hash of the labels."""
        return digest_arrays(self.labels)

    @property
    def georeference(self) -> Georeference | None:
        """The image's CRS and transform."""
        return self.grid.georeference

    @property
    def codes(self) -> list[int]:
        """Those of the classes that have pixels."""
        return np.unique(self.labels[self.labels >= 0]).tolist()

    @property
    def legend(self) -> Legend:
        """The classes' names, colours and words."""
        return Legend(self.class_names, self.class_colours, self.class_words)

    @property
    def losses(self) -> list[str]:
        """Words the bands and labels that no data has cost."""
        losses = []
        if dead := self.imagery.dead_bands:
            losses.append(f"Bands left out because many pixels lack them: {self.imagery.source.numbers(dead)}.")
        if self.lost:
            counts = [
                f"{class_name(code, self.class_names)}: {lost:,} of {lost + np.count_nonzero(self.labels == code):,}"
                for code, lost in self.lost.items()
            ]
            losses.append(f"Labels lost on pixels without data: {sum(self.lost.values()):,} ({'; '.join(counts)}).")
        return losses

    @property
    def notes(self) -> list[str]:
        """What tables say of how it was read."""
        return [*self.reading_notes, *self.losses]

    def class_codes(self, raster: np.ndarray, what: str, background: Collection[int] | None = None) -> np.ndarray:
        """Turns a label raster on this scene's grid into int32 codes, `UNLABELLED` where there is no label or data."""
        codes = self._codes(raster, what, self.background if background is None else background)
        codes[~self.imagery.valid] = UNLABELLED
        return codes

    def _codes(self, raster: np.ndarray, what: str, background: Collection[int]) -> np.ndarray:
        shape = self.grid.shape[:2]
        if raster.shape != shape:
            hint = "One of them is transposed." if raster.shape == shape[::-1] else "They must be on the same grid."
            raise InputError(f"the shape of {what} is {raster.shape}, but the image's is {shape}. {hint}")
        labelled = (raster >= 0) & ~np.isin(raster, list(background))
        values = raster[labelled].astype(np.float64)
        if len(odd := values[(values != np.round(values)) | (values > np.iinfo(np.int32).max)]):
            raise InputError(f"{odd[0]:g} in {what} is no class code. Codes are whole numbers below 2³¹.")
        if (count := len(np.unique(values))) > MOST_CLASSES:
            raise InputError(f"there are {count:,} class codes in {what}; the limit is {MOST_CLASSES:,}.")
        codes = np.full(shape, UNLABELLED, np.int32)
        codes[labelled] = values
        return codes


def _imagery(image: np.ndarray, source: Source, labels: np.ndarray, partial_bands: PartialBands | None) -> Imagery:
    values = np.ascontiguousarray(image, dtype=np.float32)
    if (finite := np.isfinite(values)).all():
        return Imagery(values, np.ones(values.shape[:2], bool), (), source)
    live = live_bands(finite, labels, partial_bands, source.numbers)
    valid: np.ndarray = np.asarray(finite.all(axis=2, where=live)) & live.any()
    finite &= valid[..., None]
    finite &= live
    return Imagery(np.where(finite, values, np.float32(0)), valid, tuple(np.flatnonzero(~live).tolist()), source)
