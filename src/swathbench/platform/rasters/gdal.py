"""Opens what GDAL reads, such as GeoTIFF, ENVI and PNG."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from swathbench.platform.errors import InputError
from swathbench.platform.io.inputs import note_input
from swathbench.platform.rasters.bands import Bands
from swathbench.platform.rasters.envi import EnviHeader, TidyCopy
from swathbench.platform.rasters.georeference import ControlPoints, Georeference
from swathbench.platform.rasters.legends import read_legend
from swathbench.platform.rasters.raster import Raster, Window
from swathbench.platform.rasters.sizes import check_envi_size, check_raw_size

_SETTINGS = {
    "GDAL_CACHEMAX": 128 << 20,
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,  # which reads a PNG that is cut short without an error
    "RAW_CHECK_FILE_SIZE": False,  # our own check names the sizes
}
_ALPHA_SAMPLE_ROWS = 512
# The share of a band's non-zero pixels that are opaque: above the first it is alpha, and below the second it is not.
_SURELY_ALPHA, _SURELY_DATA = 0.75, 0.25

Opener = Callable[..., AbstractContextManager[Any]]


@contextmanager
def gdal_settings(**settings: Any) -> Iterator[None]:
    """Bounds GDAL's cache, and makes it raise errors where it would return zeros."""
    import rasterio

    with warnings.catch_warnings(), rasterio.Env(**_SETTINGS, **settings):
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        warnings.simplefilter("ignore", rasterio.errors.NodataShadowWarning)
        yield


@contextmanager
def opened(name: Path | str, direct: bool = False, **options: Any) -> Iterator[Any]:
    """Opens a file, or one of GDAL's names for a part of one. Raw files are read by lines, so that their end shows."""
    import rasterio

    with gdal_settings(GDAL_ONE_BIG_READ=False, GTIFF_DIRECT_IO=direct), rasterio.open(name, **options) as file:
        yield file


def _kept_open(name: Path | str) -> Opener:
    """Opens a file until the result is dropped. Call it, and read from the file, within `gdal_settings`."""
    import rasterio

    file = rasterio.open(name)
    return lambda **_: nullcontext(file)


def open_with_gdal(path: Path, alpha: bool | None, part: str | None = None, keep_open: bool = False) -> Raster:
    """Reads a file's header, or that of a part which GDAL names.

    `keep_open` is for the parts of a stack, which take longer to open again than to read a window of.
    """
    name = part or path.absolute()
    open_file = _kept_open(name) if keep_open else partial(opened, name)
    with open_file() as file:
        for sidecar in file.files:
            note_input(Path(sidecar))
        if not file.count:
            parts = ", ".join(name.rpartition(":")[2] for name in file.subdatasets[:20])
            raise InputError(f"{path} has no bands of its own, only the parts {parts}. Save one as GeoTIFF.")
        check_raw_size(file)
        return _raster(str(path), file, open_file, alpha)


def open_envi(data: Path, header: EnviHeader, alpha: bool | None) -> Raster:
    """Reads the header of raw data, or of a TIFF file that it adds to."""
    note_input(header.path)
    if header.describes_tiff:
        raster = open_with_gdal(data, alpha)
        ignored = header.number("data ignore value")
        raster = replace(raster, nodata=raster.nodata or (() if ignored is None else (ignored,)))
        if names := dict(enumerate(header.listed("class names"))):
            own = raster.legend()
            raster = replace(raster, legend=lambda: replace(own, names=names))
        bands = header.bands(raster.shape[2])
        return raster if bands == Bands() else replace(raster, bands=bands)
    header.check_layout()
    copy = TidyCopy(data, header)

    @contextmanager
    def open_file(**_: Any) -> Iterator[Any]:
        import rasterio

        with gdal_settings(), rasterio.open(copy.path, driver="ENVI") as file:
            yield file

    with open_file() as file:
        raster = _raster(str(data), file, open_file, alpha)
        check_envi_size(data, header, file)
        if raster.control and not raster.control.crs:  # ENVI's `geo points` are latitudes and longitudes
            raster = replace(raster, control=raster.control._replace(crs=_wgs84()))
        bands = header.bands(file.count)
    return replace(raster, bands=bands.take(range(raster.shape[2])))


def _wgs84() -> Any:
    from rasterio.crs import CRS

    return CRS.from_epsg(4326)


def _raster(name: str, file: Any, open_file: Opener, alpha: bool | None) -> Raster:
    from rasterio.enums import ColorInterp, Interleaving

    if any("complex" in dtype for dtype in file.dtypes):
        raise InputError(f"{name} holds complex numbers. Save their amplitude, or their parts as bands.")
    tagged = [band for band, role in zip(file.indexes, file.colorinterp, strict=True) if role == ColorInterp.alpha]
    alpha_band, notes = None, []
    if tagged and file.count > 1:
        alpha = _is_alpha(name, file, tagged[-1]) if alpha is None else alpha
        alpha_band = tagged[-1] if alpha else None
        role = "is alpha, and marks the pixels without data" if alpha else "is tagged alpha, but is read as data"
        notes.append(f"Band {tagged[-1]} {role}.")
    indexes = [band for band in file.indexes if band != alpha_band]
    nodata, masked = _missing_data(file, indexes)
    dtype, by_pixel = np.result_type(*file.dtypes), file.interleaving == Interleaving.pixel
    same_type = len(set(file.dtypes)) == 1
    # Finding the CRS is most of what opening a GeoTIFF again would cost.
    options = {"GEOREF_SOURCES": "PAM", "direct": _can_be_read_directly(file)} if file.driver == "GTiff" else {}

    def fetch(window: Window) -> np.ndarray:
        chosen, area = indexes[window[2]], tuple((part.start, part.stop) for part in window[:2])
        size = [stop - start for start, stop in area]
        values = np.empty((*size, len(chosen)), dtype) if by_pixel else np.empty((len(chosen), *size), dtype)
        by_band = np.moveaxis(values, -1, 0) if by_pixel else values
        with open_file(**options) as source:
            if same_type:
                source.read(chosen, window=area, out=by_band)
            else:
                by_band[:] = [source.read(band, window=area) for band in chosen]
            masks = [source.read(alpha_band, window=area)[None]] if alpha_band else []
            if masked:
                masks.append(source.read_masks(chosen[: 1 if masked == "once" else None], window=area))
        values = np.moveaxis(by_band, 0, -1)
        for mask in masks:
            values = values.astype(np.result_type(dtype, np.float32), copy=False)
            np.copyto(values, np.nan, where=np.moveaxis(mask == 0, 0, -1))
        return values

    points, points_crs = file.gcps
    return Raster(
        name,
        {"GTiff": "GeoTIFF"}.get(file.driver, file.driver),
        (file.height, file.width, len(indexes)),
        str(dtype),
        fetch,
        georeference=_georeference(file),
        control=ControlPoints(points, points_crs, file.rpcs) if points or file.rpcs else None,
        nodata=nodata,
        block=(*file.block_shapes[0], 1),
        bands=_bands(file, indexes),
        legend=partial(read_legend, open_file),
        alpha=alpha if notes else None,
        notes=tuple(notes),
    )


def _can_be_read_directly(file: Any) -> bool:
    """Passing GDAL's cache by is five times as fast for such a TIFF, but would not notice that it is cut short."""
    from rasterio.enums import Interleaving

    if file.compression or file.interleaving != Interleaving.pixel or not file.files:
        return False
    size, (rows, columns) = Path(file.files[0]).stat().st_size, file.block_shapes[0]
    for row, column in np.ndindex(math.ceil(file.height / rows), math.ceil(file.width / columns)):
        start, length = (file.get_tag_item(f"BLOCK_{it}_{column}_{row}", "TIFF", bidx=1) for it in ("OFFSET", "SIZE"))
        if not start or int(start) + int(length) > size:
            return False
    return True


def _georeference(file: Any) -> Georeference | None:
    """A CRS without a transform places nothing. GDAL gives ERDAS files one that they do not have."""
    return (
        None if file.transform.is_identity or file.transform.is_degenerate else Georeference(file.crs, file.transform)
    )


def _missing_data(file: Any, indexes: list[int]) -> tuple[tuple[float, ...], str]:
    """Returns the no-data value, and whether GDAL's masks are needed too: `once` for all bands, or for `each`.

    Comparing with a value that all bands share spares reading them all again for their masks.
    """
    from rasterio.enums import MaskFlags

    values, all_flags = file.nodatavals, file.mask_flag_enums
    shared = len({str(values[band - 1]) for band in indexes}) == 1
    nodata = values[indexes[0] - 1] if shared else None
    flags = [set(all_flags[band - 1]) for band in indexes]
    masked = ""
    if MaskFlags.per_dataset in flags[0] and MaskFlags.alpha not in flags[0]:
        masked = "once"
    elif not shared or not all(flags):  # a band with a mask of its own has no flag
        masked = "each"
    return () if nodata is None else (nodata,), masked


def _is_alpha(name: str, file: Any, band: int) -> bool:
    """GDAL tags the fourth of four 8-bit bands alpha unless it is told not to, so only its values show what it is."""
    sample = file.read(band, out_shape=(min(file.height, _ALPHA_SAMPLE_ROWS), min(file.width, _ALPHA_SAMPLE_ROWS)))
    shown = sample[sample > 0]
    if not len(shown) or shown.min() == shown.max():
        return True
    opaque = np.mean(shown == shown.max()) if shown.max() in (1, 255, 4095, 32767, 65535) else 0
    if _SURELY_DATA < opaque < _SURELY_ALPHA:
        raise InputError(
            f"band {band} of {name} is tagged alpha, but only {opaque:.0%} of its visible pixels are opaque. "
            "Set alpha: true if it marks the pixels without data, or alpha: false if it is data, such as near infrared."
        )
    return bool(opaque >= _SURELY_ALPHA)


def _bands(file: Any, indexes: list[int]) -> Bands:
    def lowered(tags: dict[str, str]) -> dict[str, str]:
        return {name.casefold(): value for name, value in tags.items()}

    count, common = len(indexes), lowered(file.tags())
    tags = [lowered(file.tags(band) | file.tags(band, ns="IMAGERY")) for band in indexes]
    unit = tags[0].get("wavelength_units") or tags[0].get("wavelength_unit") or common.get("wavelength_units", "")
    scales, offsets, descriptions = file.scales, file.offsets, file.descriptions
    bands = Bands(units=file.units[0] or "")
    if all("wavelength" in band for band in tags):
        texts = [band["wavelength"] for band in tags]
        bands = bands.with_wavelengths_in(texts)
        bands = bands if bands.wavelengths else bands.with_wavelengths(texts, unit, count)
    elif all("central_wavelength_um" in band for band in tags):
        bands = bands.with_wavelengths([band["central_wavelength_um"] for band in tags], "µm", count)
    elif listed := common.get("wavelength") or common.get("wavelengths"):
        bands = bands.with_wavelengths(listed.strip("{}[] ").replace(",", " ").split(), unit, count)
    else:
        bands = bands.with_wavelengths_in([descriptions[band - 1] for band in indexes])
    if any("bbl" in band for band in tags):
        bands = bands.with_good_flags([band.get("bbl", 1) for band in tags], count)
    return bands.with_scaling([scales[band - 1] for band in indexes], [offsets[band - 1] for band in indexes], count)
