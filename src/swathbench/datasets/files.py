"""A user's own scene, from an image file and a label file."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from swathbench.platform.classification.band_choice import WATER_BANDS, BandList, band_notes, chosen_bands
from swathbench.platform.classification.image_file import ImageFile, fill_note
from swathbench.platform.classification.partial_bands import PartialBands
from swathbench.platform.classification.scene import Scene, Source
from swathbench.platform.errors import InputError
from swathbench.platform.labels import LabelOptions, label_shape, read_labels
from swathbench.platform.labels.background import unlabelled_codes
from swathbench.platform.plugins import dataset
from swathbench.platform.rasters import Raster
from swathbench.platform.rasters.nodata import blank_fills
from swathbench.platform.text import class_name

_MOST_OF_A_CLASS = 0.9


@dataset("files")
def files(
    image: Path,
    labels: Path,
    image_key: str | list[str] | None = None,
    labels_key: str | None = None,
    bands: BandList | None = None,
    drop_bands: BandList | None = None,
    bands_first: bool = False,
    band_axis: Annotated[int | None, Field(ge=1, le=3)] = None,
    wavelengths: list[float] | None = None,
    scale: float | None = None,
    offset: float | None = None,
    nodata: float | Literal["none"] | None = None,
    alpha: bool | None = None,
    partial_bands: PartialBands | None = None,
    background: int | str | list[int | str] | None = None,
    class_names: dict[int, str] | list[str] | None = None,
    transpose_labels: bool = False,
    flip_labels: bool | None = None,
    align: bool = False,
    layer: str | None = None,
    class_field: str | None = None,
    labels_crs: str | None = None,
    skip_overlaps: bool = False,
) -> Scene:
    """Your own scene: an entry with `image` and `labels`, under any name.

    Args:
        image: GeoTIFF, ENVI, HDF5, NetCDF, MATLAB, NumPy, or a folder with a file for each band.
        labels: A raster of class codes or colours, shapes such as a Shapefile or GeoPackage, or ENVI's regions as text.
        image_key: Which array, page or files, where several would fit. A list or a wildcard stacks them.
        labels_key: Which array or page.
        bands: The bands to use, counted from 1 or by wavelength, such as [1-103, 109] or 450-900nm.
        drop_bands: Or those to leave out.
        bands_first: The array is bands × rows × columns.
        band_axis: Or the axis that has the bands, from 1 to 3.
        wavelengths: Of all the file's bands, in nm or µm, if it gives none or wrong ones.
        scale: What stored numbers are multiplied by, in place of the file's own scale.
        offset: What is then added, in place of the file's own offset.
        nodata: The image's no-data value, if its file declares none or a wrong one; `none` keeps every value.
        alpha: Whether a band that is tagged alpha marks the pixels without data.
        partial_bands: `keep` or `drop` every band that some labelled pixels lack.
        background: The labels that mean unlabelled, as codes, words or colours; by default 0 in a raster.
        class_names: A name for each class code, or a list in the order of the codes.
        transpose_labels: The labels are columns × rows.
        flip_labels: The labels have no georeference, and their bottom row comes first.
        align: Resample georeferenced labels onto the image's grid, by nearest pixel.
        layer: The layer that holds the shapes, where there are several.
        class_field: The shapes' field that holds the class.
        labels_crs: The shapes' CRS, if their file names none or a wrong one.
        skip_overlaps: Leave unlabelled the pixels in shapes of different classes.
    """
    options = LabelOptions(
        key=labels_key,
        layer=layer,
        class_field=class_field,
        crs=labels_crs,
        skip_overlaps=skip_overlaps,
        transpose=transpose_labels,
        flip=flip_labels,
        align=align,
        has_background=background is not None,
    )
    file = ImageFile(image_key, bands_first, band_axis, wavelengths, scale, offset, nodata, alpha)
    raster = file.open(image, lambda shape: label_shape(labels, options) in (None, shape[:2]))
    chosen = chosen_bands(bands, drop_bands, raster.bands, raster.shape[2])
    values, grid, used = raster.read(chosen), raster.grid, raster.bands.take(chosen)
    had_data = np.isfinite(values[..., values.shape[2] // 2])
    fills = blank_fills(values, raster.fills_in_corners(chosen), spare_flat_image=True) if nodata is None else set()
    used.apply_scaling(values)
    notes = [*raster.notes, *raster.bands.notes, *band_notes(raster.bands, chosen), *fill_note(fills)]
    notes += _uncorrected_note(raster) if chosen is None else []
    given_nodata = None if nodata == "none" else nodata
    source = Source(
        raster.shape[2], chosen, given_nodata, nodata == "none", used.wavelengths, used.scale, used.offset, used.units
    )
    del raster  # a MATLAB v5 array is still held there

    found = read_labels(labels, grid, options)
    names = {**found.legend.names, **(class_names if isinstance(class_names, dict) else {})}
    unlabelled = unlabelled_codes(found, background, names)
    codes = found.resample(found.codes)
    scene = Scene(values, codes, background=unlabelled, partial_bands=partial_bands, source=source)
    scene.grid, scene.label_options = grid, replace(options, class_field=found.class_field)
    scene.class_names = {code: name for code, name in names.items() if code not in unlabelled}
    if isinstance(class_names, list):
        scene.class_names |= _in_order(class_names, scene)
    scene.class_colours, scene.class_words = dict(found.legend.colours), found.legend.words
    scene.reading_notes = [*notes, *found.notes]
    if fills:
        _refuse_fill_that_is_a_class(scene, codes, had_data, fills)
    return scene


def _in_order(names: list[str], scene: Scene) -> dict[int, str]:
    """A class that no data has taken whole may be listed or not."""
    for codes in (scene.codes, sorted({*scene.codes, *scene.lost})):
        if len(names) == len(codes):
            return dict(zip(codes, names, strict=True))
    raise InputError(f"class_names lists {len(names)} names for the codes {scene.codes}. Write {{code: name}} instead.")


def _uncorrected_note(raster: Raster) -> list[str]:
    if raster.shape not in WATER_BANDS:
        return []
    name, water = WATER_BANDS[raster.shape]
    return [f"This is the size of the uncorrected {name}. Papers use it with drop_bands: [{water}]."]


def _refuse_fill_that_is_a_class(scene: Scene, codes: np.ndarray, had_data: np.ndarray, fills: set[float]) -> None:
    """A class such as shadow or cloud may really be black or white."""
    for code in scene.lost:
        labelled = (codes == code) & had_data
        if labelled.any() and np.mean(~scene.imagery.valid[labelled]) > _MOST_OF_A_CLASS:
            raise InputError(
                f"the pixels of {class_name(code, scene.class_names)} are {min(fills):g}, which looks like an "
                f"undeclared fill. Set nodata: {min(fills):g} if it is one, or nodata: none if they are real."
            )
