"""Writes arrays [H, W] or [H, W, bands] in the formats that users have."""

import h5py
import numpy as np
import rasterio
import scipy.io

CRS, WEST, NORTH, PIXEL = "EPSG:32616", 500_000, 4_000_000, 20


def write_geotiff(path, array, west=WEST, pixel=PIXEL, crs=CRS, **profile):
    bands = np.moveaxis(np.atleast_3d(array), -1, 0)
    grid = {"crs": crs, "transform": rasterio.Affine(pixel, 0, west, 0, -pixel, NORTH)}
    size = {"count": bands.shape[0], "height": bands.shape[1], "width": bands.shape[2], "dtype": bands.dtype}
    with rasterio.open(path, "w", "GTiff", **size, **grid, **profile) as file:
        file.write(bands)


def write_new_matlab(path, array):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["data"] = array.T


def write_envi(path, array, interleave="bsq", order="<", data=None, header=None):
    """By hand, so that the reader is not tested against its own writer."""
    cube = np.atleast_3d(array).astype(f"{order}f4")
    axes = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}[interleave]
    (path if data is None else path.with_suffix(data)).write_bytes(b"\0" * 16 + cube.transpose(axes).tobytes())
    fields = dict(zip(("lines", "samples", "bands"), cube.shape, strict=True))
    fields |= {"header offset": 16, "data type": 4, "interleave": interleave, "byte order": int(order == ">")}
    text = "ENVI\r\n" + "".join(f"{name} = {value}\r\n" for name, value in fields.items())
    (path.with_suffix(header or ".hdr") if data is None else path).write_text(text)


WRITERS = {
    " é 1.npy": np.save,
    ".TIF": write_geotiff,
    "-tiled.tif": lambda path, array: write_geotiff(path, array, tiled=True, blockxsize=16, blockysize=16),
    "5.MAT": lambda path, array: scipy.io.savemat(path, {"data": array, "bands": np.arange(6)}, appendmat=False),
    "73.mat": write_new_matlab,
    "1.bsq": write_envi,
    "2.IMG": lambda path, array: write_envi(path, array, "bil", ">", header=".HDR"),
    "3.hdr": lambda path, array: write_envi(path, array, "bip", data=""),
    " ü.hdr": lambda path, array: write_envi(path, array, data=".cue"),
}
