"""Opens .npy, MATLAB, and whatever GDAL reads, such as GeoTIFF and ENVI."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from swathbench.platform.errors import InputError, existing_file, suggest
from swathbench.platform.io.inputs import note_input
from swathbench.platform.rasters.raster import Georeference, Raster

_GDAL_CACHE_BYTES = 128 << 20
_NOT_ENVI_DATA = {
    ".hdr", ".xml", ".sta", ".enp", ".ovr", ".txt", ".prj", ".png", ".jpg", ".tif", ".tiff", ".mat", ".npy", ".json",
    ".geojson", ".yaml", ".yml",
}  # fmt: skip
_MATLAB_NUMBERS = (
    "double",
    "single",
    "logical",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
)


def open_raster(path: Path, dimensions: int | None, key: str | None = None, key_option: str = "key") -> Raster:
    """Reads a file's header.

    Args:
        path: The file. For ENVI, the header or the data.
        dimensions: 3 for an image, 2 for labels or a mask, None for either.
        key: Which of a .mat file's arrays, where several would fit.
        key_option: The option that sets `key`, for messages.
    """
    with _reading(path):
        if path.suffix.lower() == ".npy":
            raster = _open_npy(path)
        elif path.suffix.lower() == ".mat":
            raster = _open_matlab(path, _choose(stored_arrays(path), dimensions, key, key_option, path))
        else:
            raster = _open_with_gdal(_envi_data(path) if path.suffix.lower() == ".hdr" else path)
    if dimensions == 2 and raster.shape[2] != 1:
        raise InputError(f"{path} has {raster.shape[2]} bands; labels and masks have one, of class codes.")
    return raster


def stored_arrays(path: Path) -> dict[str, tuple[tuple[int, ...], str]]:
    """The shape and type of each numeric array in a .mat file."""
    import h5py
    import scipy.io

    with _reading(path):
        if not h5py.is_hdf5(path):
            return {name: (shape, kind) for name, shape, kind in scipy.io.whosmat(path) if kind in _MATLAB_NUMBERS}
        with h5py.File(path) as file:  # version 7.3, whose axes HDF5 shows in reverse
            arrays = {name: it for name, it in file.items() if isinstance(it, h5py.Dataset) and it.dtype.kind in "biuf"}
            return {name: (it.shape[::-1], str(it.dtype)) for name, it in arrays.items()}


def grids_among(arrays: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    """The shapes of the stored arrays that can be images or labels. MATLAB stores scalars and vectors as matrices."""
    return {name: shape for name, (shape, _) in arrays.items() if len(shape) in (2, 3) and min(shape[:2]) > 1}


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    note_input(existing_file(path, "file"))
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"cannot read {path}, which may be cut short or in another format: {error}") from None


def _open_npy(path: Path) -> Raster:
    def mapped() -> np.ndarray:  # anew for each window, so that the pages of earlier ones are let go
        return np.load(path, mmap_mode="r", allow_pickle=False)

    array = mapped()
    if array.ndim not in (2, 3) or array.dtype.kind not in "biuf" or not array.size:
        raise InputError(f"{path} holds {array.dtype} of shape {array.shape}, not rows × columns (× bands) of numbers.")
    return Raster.of_array(str(path), "NumPy", array.shape, array.dtype, lambda window: mapped()[window])


def _choose(arrays: dict[str, Any], dimensions: int | None, key: str | None, key_option: str, path: Path) -> str:
    grids = grids_among(arrays)
    if key is not None and key not in grids:
        raise InputError(f"{path} has no image or labels called '{key}'. {suggest(key, grids)}")
    fitting = [key] if key else [name for name, shape in grids.items() if dimensions in (None, len(shape))]
    if len(fitting) != 1:
        listed = ", ".join(f"{name} {shape}" for name, (shape, _) in arrays.items()) or "no numbers"
        way_out = f"Name one with {key_option}" if fitting else f"None has {dimensions or '2 or 3'} dimensions"
        raise InputError(f"{path} holds {listed}. {way_out}.")
    return fitting[0]


def _open_matlab(path: Path, key: str) -> Raster:
    import h5py
    import scipy.io

    shape, dtype = stored_arrays(path)[key]
    if not h5py.is_hdf5(path):  # version 5 can only be read whole
        whole = cache(lambda: scipy.io.loadmat(path, variable_names=[key])[key])
        return Raster.of_array(f"{path} ({key})", "MATLAB v5", shape, dtype, lambda window: whole()[window])

    def get(window: tuple[slice, slice]) -> np.ndarray:
        with h5py.File(path) as file:
            return file[key][..., window[1], window[0]].T

    with h5py.File(path) as file:
        chunks = file[key].chunks or (1, shape[0])
    raster = Raster.of_array(f"{path} ({key})", "MATLAB v7.3", shape, dtype, get)
    return replace(raster, block=(chunks[-1], chunks[-2]))


def _envi_data(header: Path) -> Path:
    """Finds `x` or `x.anything` beside `x.hdr`."""
    beside = [it for it in sorted(header.parent.iterdir()) if it.is_file() and it.suffix.lower() not in _NOT_ENVI_DATA]
    found = [it for it in beside if it.name == header.stem] or [it for it in beside if it.stem == header.stem]
    if len(found) != 1:
        cause = f"could describe {' or '.join(it.name for it in found)}" if found else "has no data file beside it"
        raise InputError(f"{header} {cause}. Name the data file instead.")
    return found[0]


@contextmanager
def _gdal(path: Path) -> Iterator[Any]:
    import rasterio

    with warnings.catch_warnings(), rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_BYTES):
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.open(path) as file:
            yield file


def _open_with_gdal(path: Path) -> Raster:
    from rasterio.enums import ColorInterp, MaskFlags

    with _gdal(path) as file:
        for part in file.files:  # such as a header
            note_input(Path(part))
        bands = [band for band, role in enumerate(file.colorinterp, 1) if role != ColorInterp.alpha or file.count > 4]
        shape, dtype, masked = (
            (file.height, file.width, len(bands)),
            file.dtypes[0],
            MaskFlags.per_dataset in file.mask_flag_enums[0],
        )
        if file.driver == "ENVI":  # GDAL would read zeros for what is missing
            expected = math.prod(shape) * np.dtype(dtype).itemsize + int(file.tags(ns="ENVI").get("header_offset", 0))
            if path.stat().st_size < expected:
                raise InputError(f"{path} is cut short: it has {path.stat().st_size:,} bytes of {expected:,}.")
        place = Georeference(file.crs, file.transform) if file.crs or not file.transform.is_identity else None
        format_name, nodata, block = (
            {"GTiff": "GeoTIFF"}.get(file.driver, file.driver),
            file.nodata,
            file.block_shapes[0],
        )

    def fetch(rows: slice, columns: slice) -> np.ndarray:
        with _gdal(path) as file:
            window = ((rows.start, rows.stop), (columns.start, columns.stop))
            values = np.moveaxis(file.read(bands, window=window), 0, -1)
            return np.where(file.read_masks(1, window=window)[..., None], values, np.nan) if masked else values

    return Raster(str(path), format_name, shape, dtype, fetch, place, nodata, block)
