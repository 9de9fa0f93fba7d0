"""Finds the raster that a path holds, and which of its axes has the bands."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from swathbench.platform.errors import InputError, existing_file
from swathbench.platform.io.inputs import note_input
from swathbench.platform.rasters import products, variables
from swathbench.platform.rasters.arrays import ArrayFile, open_array_file
from swathbench.platform.rasters.envi import EnviHeader
from swathbench.platform.rasters.failures import explaining_failure, leading_bytes, unknown_format
from swathbench.platform.rasters.gdal import gdal_settings, open_envi, open_with_gdal, opened
from swathbench.platform.rasters.raster import Raster
from swathbench.platform.rasters.sizes import check_tiff_pages
from swathbench.platform.rasters.stacks import Keys, most_kept_open, named, numbered_series, stacked

Shape = tuple[int, int, int]

_TIFF = re.compile(rb"II[*+]\0|MM\0[*+]")
_SHAPES = re.compile(rb"\0\0\x27\x0a|SQLite format 3|\W*\{")
_WITH_OWN_HEADER = (
    ".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".vrt", ".npy", ".npz", ".mat", ".h5", ".he5", ".hdf5", ".nc",
    ".nc4",
)  # fmt: skip
_BESIDE_DATA = (
    ".hdr", ".xml", ".sta", ".stx", ".enp", ".ovr", ".msk", ".txt", ".prj", ".json", ".geojson", ".yaml", ".yml",
)  # fmt: skip
_MOST_LISTED = 30


@dataclass(frozen=True)
class RasterOptions:
    """What settles a file that could be read in several ways.

    Attributes:
        key: Which of a file's arrays or pages, or of a folder's files. Several are stacked.
        key_option: The option that sets `key`, for messages.
        band_axis: The stored axis that has the bands, counted from 0.
        alpha: Whether a band that is tagged alpha is the mask.
        fits: Whether rows, columns and bands are as expected. It settles the axes where the file does not.
        keep_open: The file is one of a stack's many.
    """

    key: Keys | None = None
    key_option: str = "image_key"
    band_axis: int | None = None
    alpha: bool | None = None
    fits: Callable[[Shape], bool] | None = None
    keep_open: bool = False


def open_raster(path: Path, dimensions: int | None, options: RasterOptions | None = None) -> Raster:
    """Reads the header of a file, or of a folder with a file for each band.

    Args:
        path: For ENVI, the header or the data.
        dimensions: Among several arrays, 3 finds an image and 2 finds labels. None finds either.
        options: See `RasterOptions`.
    """
    options = options or RasterOptions()
    if path.is_dir():
        return _open_folder(path, options)
    note_input(existing_file(path, "file"))
    with explaining_failure(path):
        start = leading_bytes(path)
        if file := open_array_file(path, start, dimensions):
            return _open_arrays(file, _chosen_arrays(file, dimensions, options), options)
        if _TIFF.match(start):
            return _open_tiff(path, options)
        if options.key is not None:
            raise InputError(f"{path} holds one raster, so {options.key_option} has nothing to choose. Leave it out.")
        raster = _open_header(path, options.alpha) if path.suffix.lower() == ".hdr" else _open_data(path, options.alpha)
        return _with_axes_as_given(raster, options)


def rasters_in(path: Path, options: RasterOptions) -> dict[str, Raster]:
    """Opens each array of a file by its key, or else the file's one raster. A product's image comes first."""
    file = None
    if path.is_file() and options.key is None:
        note_input(path)
        with explaining_failure(path):
            file = open_array_file(path, leading_bytes(path), None)
    if not file or not file.grids:
        return {"": open_raster(path, None, options)}
    with explaining_failure(path):
        main = _image_arrays(file)
        groups = [main] if main else []
        groups += [[name] for name in file.grids if name not in main]
        return {" + ".join(names): _open_arrays(file, names, options) for names in groups}


def raster_files(folder: Path) -> list[Path]:
    """Lists the files of a folder that look like rasters. Raw data is listed once, by its header."""
    files = [file for file in sorted(folder.iterdir()) if file.is_file() and not file.name.startswith(".")]
    own = [file for file in files if file.suffix.lower() in _WITH_OWN_HEADER]
    tiffs = {name for file in own if file.suffix.lower().startswith(".tif") for name in (file.name, file.stem)}
    headers = [file for file in files if file.suffix.lower() in (".hdr", ".ers") and file.stem not in tiffs]
    described = {header.stem for header in headers}
    erdas = [file for file in files if file.suffix.lower() == ".img" and not described & {file.name, file.stem}]
    return sorted([*own, *headers, *erdas])


def _chosen_arrays(file: ArrayFile, dimensions: int | None, options: RasterOptions) -> list[str]:
    grids = file.grids
    if list(grids) == [""]:
        return [""]
    if options.key is not None:
        keys = [options.key] if isinstance(options.key, str) else options.key
        separator = "." if file.format.startswith("MATLAB") else "/"
        return named([key.strip("/").replace("/", separator) for key in keys], grids, file.path, "image or labels")
    if dimensions != 2 and (main := _image_arrays(file)):
        return main
    fitting = [name for name, array in grids.items() if dimensions in (None, len(array.shape))]
    if len(fitting) == 1 or (len(grids) == 1 and not file.bands_last):
        return fitting or list(grids)
    arrays = {name: file.arrays[name] for name in (*fitting, *grids, *file.arrays)}
    listed = (
        _listed([f"{name or array.dtype} {array.shape}" for name, array in arrays.items()]) or "no arrays of numbers"
    )
    if fitting:
        raise InputError(f"{file.path} holds {listed}. Name one with {options.key_option}.")
    way_out = f"None has {dimensions or '2 or 3'} dimensions of numbers."
    if dimensions == 3 and grids:
        way_out += f" {options.key_option} can list arrays of one band each."
        way_out += " An array of bands × pixels needs nRow and nCol beside it." if file.bands_last else ""
    raise InputError(f"{file.path} holds {listed}. {way_out}")


def _image_arrays(file: ArrayFile) -> list[str]:
    """Those of a known product, or the variables `Band1`, `Band2` and so on that GDAL writes."""
    numbered = [name for name, array in file.grids.items() if re.fullmatch(r"Band\d+", name) and len(array.shape) == 2]
    return products.main_arrays(file) or (named("Band*", numbered, file.path, "band") if len(numbered) > 1 else [])


def _open_arrays(file: ArrayFile, names: Sequence[str], options: RasterOptions) -> Raster:
    parts = []
    for name in names:
        raster, axis = variables.stored_raster(file, name), 2
        if len(file.arrays[name].shape) == 3:
            known = (options.band_axis, products.band_axis(name), variables.band_axis(file, name))
            stated = [candidate for candidate in known if candidate is not None]
            shortest = min((2, 0, 1), key=raster.shape.__getitem__)
            raster, axis = (raster, stated[0]) if stated else _infer_band_axis(raster, options, shortest)
        parts.append(
            products.described(file, name, variables.described(file, name, raster.with_bands_along(axis), axis))
        )
    if len(parts) == 1:
        return parts[0]
    raster = stacked(str(file.path), file.format, parts)
    return raster.noting(f"The bands are those of {_listed(names)}, in that order.")


def _infer_band_axis(raster: Raster, options: RasterOptions, usual: int) -> tuple[Raster, int]:
    """Where nothing fits, the `usual` axis is taken, so that the misfit is refused by whatever knows its cause."""
    unsaid = f"does not say which axis of {'×'.join(map(str, raster.shape))} has the bands"
    fitting = [axis for axis in range(3) if options.fits and options.fits(raster.with_bands_along(axis).shape)]
    if len(fitting) > 1:
        raise InputError(f"{raster.name} {unsaid}, and more than one choice fits. Set band_axis to 1, 2 or 3.")
    if not fitting:
        return raster.noting(f"The file {unsaid}; the labels, or band_axis, will settle it."), usual
    return raster.noting(f"The file {unsaid}; only axis {fitting[0] + 1} fits."), fitting[0]


def _with_axes_as_given(raster: Raster, options: RasterOptions) -> Raster:
    return raster if options.band_axis is None else raster.with_bands_along(options.band_axis)


def _open_tiff(path: Path, options: RasterOptions) -> Raster:
    check_tiff_pages(path)
    with opened(path.absolute()) as file:
        names = sorted(file.subdatasets, key=lambda name: int(name.split(":")[1]))  # rasterio sorts them as text
    if not names:
        header = EnviHeader.beside(path)
        raster = open_envi(path, header, options.alpha) if header and header.describes_tiff else None
        return _with_axes_as_given(raster or open_with_gdal(path, options.alpha, None, options.keep_open), options)
    pages = {}
    with gdal_settings():
        for number, name in enumerate(names[1:], 2):
            page = open_with_gdal(path, options.alpha, name, keep_open=number < most_kept_open())
            pages[str(number)] = replace(page, name=f"page {number} of {path}")
    # Sidecars, such as a world file, belong to the file rather than to its first page.
    first = open_with_gdal(path, options.alpha)
    pages = {"1": first, **pages}
    if options.key is not None:
        chosen = [pages[number] for number in named(options.key, pages, path, "page")]
        return _with_axes_as_given(stacked(str(path), first.format, chosen), options)
    full = [page for page in pages.values() if page.shape[0] >= first.shape[0] or page.shape[1] >= first.shape[1]]
    notes = [f"Smaller pages, left out as previews: {len(pages) - len(full)}."] if len(full) < len(pages) else []
    if len(full) == 1:
        return _with_axes_as_given(first.noting(*notes), options)
    if any(page.shape != (*first.shape[:2], 1) for page in full):
        listed = _listed([f"{number} {page.shape}" for number, page in pages.items()])
        raise InputError(f"{path} has {len(pages)} pages: {listed}. Name one or several with {options.key_option}.")
    raster = stacked(str(path), f"TIFF of {len(full)} pages", full).noting(*notes)
    if options.band_axis in (None, 0) and (first.georeference or not options.fits):
        return raster.noting(f"Each of the {len(full)} pages is a band.")
    # Some programs save rows × columns × bands as a page for each row.
    stored = raster.transposed((2, 0, 1))
    stored, axis = _infer_band_axis(stored, options, 0) if options.band_axis is None else (stored, options.band_axis)
    return raster.noting(f"Each of the {len(full)} pages is a band.") if axis == 0 else stored.with_bands_along(axis)


def _open_data(path: Path, alpha: bool | None) -> Raster:
    from rasterio.errors import RasterioIOError

    header = None if path.suffix.lower() in _WITH_OWN_HEADER else EnviHeader.beside(path)
    if header and not header.describes_tiff and not leading_bytes(path).startswith(b"EHFA_HEADER"):
        return open_envi(path, header, alpha)
    try:
        return open_with_gdal(path, alpha)
    except RasterioIOError as error:
        if not re.search("not recognized as|Ungridded dataset", str(error)):
            raise
    start = leading_bytes(path)
    headers = [file.name for file in (path.with_suffix(".hdr"), Path(f"{path}.hdr")) if file.is_file()]
    if start.startswith(b"PK"):
        cause = "it is an archive with no whole shapefile at its top level. Unpack it."
    elif _SHAPES.match(start):
        cause = "it holds no raster. Shapes can only be labels, which come after the image."
    elif path.suffix.lower() in (*_WITH_OWN_HEADER, ".bmp", ".gif", ".gpkg"):
        cause = f"it is not a valid {path.suffix} file."
    elif headers:
        cause = f"it is in no format that GDAL knows, and {headers[0]} does not start with ENVI."
    else:
        cause = f"it is in no format that GDAL knows. Raw data needs its header, {path.stem}.hdr, beside it."
    raise unknown_format(path, cause)


def _open_header(path: Path, alpha: bool | None) -> Raster:
    """Finds the data, `x` or `x.anything`, beside `x.hdr`. A stray file of that name does not have its size."""
    header = EnviHeader.read(path)
    stem = path.stem.casefold()
    beside = [file for file in sorted(path.parent.iterdir()) if stem in (file.name.casefold(), file.stem.casefold())]
    if header and header.describes_tiff:
        candidates = [file for file in beside if file.suffix.lower() in (".tif", ".tiff")]
    else:
        candidates = [file for file in beside if file.suffix.lower() not in (*_WITH_OWN_HEADER, *_BESIDE_DATA)]
    candidates = sorted(filter(Path.is_file, candidates), key=lambda file: -file.stat().st_size)
    found, errors = {}, []
    for data in candidates:
        try:
            with explaining_failure(data):
                found[data] = open_envi(data, header, alpha) if header else _open_data(data, alpha)
        except InputError as error:
            errors.append(error)
    fitting = [data for data in found if data.name == path.stem] or list(found)
    if len(fitting) > 1:
        raise InputError(f"{path} could describe {' or '.join(data.name for data in fitting)}. Name the data file.")
    if not fitting:
        raise errors[0] if errors else InputError(f"{path} has no data file of the same name beside it.")
    note_input(fitting[0])
    return found[fitting[0]]


def _open_folder(folder: Path, options: RasterOptions) -> Raster:
    files = {file.name: file for file in raster_files(folder)}
    if not files:
        raise InputError(f"{folder} is a folder that holds no raster. Name the file, or the folder of its bands.")
    if options.key is not None:
        names = named(options.key, files, folder, "raster")
    elif len(series := numbered_series(files)) == 1:
        names = series[0]
    else:
        raise InputError(
            f"{folder} holds {_listed(list(files))}, which are not one numbered series of bands. "
            f"List the bands' files in order with {options.key_option}, which takes wildcards, or name one file."
        )
    with gdal_settings():
        parts = [
            open_raster(files[name], None, RasterOptions(alpha=options.alpha, keep_open=position < most_kept_open()))
            for position, name in enumerate(names)
        ]
    if options.key is None and (several := [part for part in parts if part.shape[2] > 1]):
        raise InputError(
            f"{several[0].name} has {several[0].shape[2]} bands, so {folder} holds scenes, not a file for each band. "
            f"Name one scene, or list the files to stack with {options.key_option}."
        )
    raster = stacked(str(folder), f"{len(parts)} files of {parts[0].format}", parts)
    if not raster.bands.wavelengths and raster.shape[2] == len(names):
        raster = replace(raster, bands=raster.bands.with_wavelengths_in(names))
    others = [name for name in files if name not in names]
    notes = [f"The bands are {_listed(names)}, in that order."]
    return raster.noting(*notes, *([f"Files left out: {_listed(others)}."] if others else []))


def _listed(items: Sequence[str]) -> str:
    more = f" and {len(items) - _MOST_LISTED:,} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(items[:_MOST_LISTED]) + more
