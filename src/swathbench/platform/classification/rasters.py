"""Reads images, labels and masks. Each format's library is imported only when a file needs it."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from swathbench.platform.errors import InputError, existing_file, suggest

_GRID_TOLERANCE_PIXELS = 0.1


@dataclass(frozen=True)
class Raster:
    """An array [H, W] or [H, W, bands], NaN where the file declares no data, and its (CRS, transform) if it has one."""

    values: np.ndarray
    georeference: Any = None

    def on_grid(self, georeference: Any, what: str) -> np.ndarray:
        """Returns the values, unless they are georeferenced to another place than the image."""
        if self.georeference and georeference:
            (crs, transform), (image_crs, image_transform) = self.georeference, georeference
            in_image_pixels = np.linalg.solve(np.reshape(image_transform, (3, 3)), np.reshape(transform, (3, 3)))
            corner = np.array([self.values.shape[1], self.values.shape[0], 1])
            if crs != image_crs or (np.abs(in_image_pixels - np.eye(3)) @ corner).max() > _GRID_TOLERANCE_PIXELS:
                raise InputError(f"{what} and the image differ in CRS or grid. Resample it onto the image's grid.")
        return self.values


def read_raster(path: Path, dimensions: int, key: str | None, key_option: str) -> Raster:
    """Reads .npy, MATLAB .mat, or anything that GDAL reads, such as GeoTIFF.

    Args:
        path: The file.
        dimensions: 3 for an image, 2 for labels or a mask.
        key: Which of a .mat file's arrays to read, where several would fit.
        key_option: The option that sets `key`, for messages.
    """
    existing_file(path, "file")
    try:
        if path.suffix.lower() == ".npy":
            raster = Raster(np.load(path, allow_pickle=False))
        elif path.suffix.lower() == ".mat":
            raster = Raster(_choose(_matlab_arrays(path), dimensions, key, key_option, path))
        else:
            raster = _read_with_gdal(path)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"cannot read {path}: {error}") from None
    values = raster.values[..., 0] if dimensions == 2 and raster.values.shape[2:] == (1,) else raster.values
    if values.ndim != dimensions or values.dtype.kind not in "biuf":
        expected = "rows × columns × bands" if dimensions == 3 else "rows × columns"
        raise InputError(f"{path} holds {values.dtype} of shape {values.shape}; it should be numbers, {expected}.")
    return Raster(values, raster.georeference)


def _matlab_arrays(path: Path) -> dict[str, np.ndarray]:
    import h5py
    import scipy.io

    if not h5py.is_hdf5(path):
        return {name: value for name, value in scipy.io.loadmat(path).items() if isinstance(value, np.ndarray)}
    with h5py.File(path) as file:  # version 7.3, whose axes HDF5 shows in reverse
        return {name: value[()].T for name, value in file.items() if isinstance(value, h5py.Dataset)}


def _choose(arrays: dict[str, np.ndarray], dimensions: int, key: str | None, key_option: str, path: Path) -> np.ndarray:
    if key is not None:
        if key not in arrays:
            raise InputError(f"{path} has no array '{key}'. {suggest(key, arrays)}")
        return arrays[key]
    # MATLAB stores scalars and vectors as matrices.
    fitting = [name for name, array in arrays.items() if array.ndim == dimensions and min(array.shape[:2]) > 1]
    if len(fitting) != 1:
        listed = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError(
            f"{path} holds {len(fitting)} {dimensions}-D arrays among: {listed}. Name one with {key_option}."
        )
    return arrays[fitting[0]]


def _read_with_gdal(path: Path) -> Raster:
    import rasterio

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.open(path) as file:
            values = np.moveaxis(file.read(), 0, -1)
            if file.nodata is not None:
                # A real pixel can equal the no-data value in one band, 0 above all; a missing one does in every band.
                values = np.where((values == file.nodata).all(axis=2, keepdims=True), np.float32("nan"), values)
            return Raster(values, (file.crs, tuple(file.transform)) if file.crs else None)
