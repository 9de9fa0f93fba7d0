"""Writes arrays [H, W] or [H, W, bands] in the formats that users have."""

from pathlib import Path

import h5py
import numpy as np
import pyogrio
import rasterio
import scipy.io
import shapely

from swathbench.datasets.files import files

CRS, WEST, NORTH, PIXEL = "EPSG:32616", 500_000, 4_000_000, 20


def write_geotiff(path, array, west=WEST, pixel=PIXEL, crs=CRS, edit=None, **profile):
    bands = np.moveaxis(np.atleast_3d(array), -1, 0)
    grid = {"crs": crs, "transform": rasterio.Affine(pixel, 0, west, 0, -pixel, NORTH)}
    size = {"count": bands.shape[0], "height": bands.shape[1], "width": bands.shape[2], "dtype": bands.dtype}
    with rasterio.open(path, "w", "GTiff", **size, **(grid | profile)) as file:
        if edit:
            edit(file)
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


def write_hdf5(path, array):
    with h5py.File(path, "w") as file:
        file.create_dataset("site/data", data=array, chunks=True, compression="gzip")


def write_netcdf(path, array):
    stored = np.moveaxis(np.atleast_3d(array), -1, 0)
    with scipy.io.netcdf_file(path, "w") as file:
        for name, length in zip(("band", "y", "x"), stored.shape, strict=True):
            file.createDimension(name, length)
        file.createVariable("data", stored.dtype, ("band", "y", "x"))[:] = stored


WRITERS = {
    " é 1.npy": np.save,
    "-by-column.npy": lambda path, array: np.save(path, np.asfortranarray(array)),
    ".npz": lambda path, array: np.savez(path, array),
    ".h5": write_hdf5,
    ".nc": write_netcdf,
    ".TIF": write_geotiff,
    "-tiled.tif": lambda path, array: write_geotiff(path, array, tiled=True, blockxsize=16, blockysize=16),
    "5.MAT": lambda path, array: scipy.io.savemat(path, {"data": array, "bands": np.arange(6)}, appendmat=False),
    "73.mat": write_new_matlab,
    "1.bsq": write_envi,
    "2.IMG": lambda path, array: write_envi(path, array, "bil", ">", header=".HDR"),
    "3.hdr": lambda path, array: write_envi(path, array, "bip", data=""),
    " ü.hdr": lambda path, array: write_envi(path, array, data=".cue"),
}

# Three stripes of the classes 1, 2 and 3, of unequal heights so that a flip shows, with an unlabelled margin.
ROWS, COLUMNS = 20, 26
STRIPES = np.repeat([1, 2, 3], [4, 6, 10])[:, None].repeat(COLUMNS, axis=1).astype(np.uint8)
LABELS = np.where(np.arange(COLUMNS) < 20, STRIPES, 0).astype(np.uint8)
GRID = rasterio.Affine(PIXEL, 0, WEST, 0, -PIXEL, NORTH)
CROPS = ["maize", "soy", "wheat"]


def striped_cube(bands=8, seed=0):
    """int16 spectra that tell the stripes apart without error."""
    rng = np.random.RandomState(seed)
    return (rng.uniform(1000, 5000, (4, bands))[STRIPES] + rng.normal(0, 50, (ROWS, COLUMNS, bands))).astype(np.int16)


def load(image="image.npy", labels="labels.npy", **options):
    """Loads a scene from the current folder. Files of the default names are written if they are not there."""
    for name, array in (("image.npy", striped_cube()), ("labels.npy", LABELS)):
        if not Path(name).exists():
            np.save(name, array)
    return files(Path(image), Path(labels), **options)


def counts(scene):
    """Each class's pixels, by its name if it has one."""
    return {scene.class_names.get(code, code): int((scene.labels == code).sum()) for code in scene.codes}


def add_to_header(path, **fields):
    """Appends ENVI fields, with a list on one line."""
    with Path(path).open("a", encoding="utf-8") as header:
        for name, value in fields.items():
            text = "{" + ", ".join(map(str, value)) + "}" if isinstance(value, list | np.ndarray) else value
            header.write(f"{name.replace('_', ' ')} = {text}\n")


def box(top, left, bottom, right, grid=GRID):
    """A polygon on the ground, from pixel coordinates."""
    return shapely.Polygon([grid @ corner for corner in ((left, top), (right, top), (right, bottom), (left, bottom))])


def stripe_boxes(grid=GRID):
    return [box(top, 0, bottom, 20, grid) for top, bottom in ((0, 4), (4, 10), (10, 20))]


def write_shapes(path, shapes, crs=CRS, layer=None, **fields):
    columns = [np.array(values, object if isinstance(values[0], str) else None) for values in fields.values()]
    kind = "Polygon" if str(path).endswith(".shp") else "Unknown"
    driver = "LIBKML" if str(path).endswith(".kml") else None
    pyogrio.raw.write(
        str(path),
        shapely.to_wkb(shapes),
        columns,
        list(fields),
        layer=layer,
        geometry_type=kind,
        crs=crs,
        driver=driver,
    )
