"""Loading a scene of HanChuan's size, predicting on it and on ten times its pixels, and loading polygons.

The scenes are generated. Each measurement is a process of its own. The files take 5 GiB of temporary space.
Arguments choose formats by a part of their names, or `load` or `polygons`.
"""

import gzip
import shutil
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pyogrio
import rasterio
import scipy.io
import shapely
from PIL import Image
from rasterio.warp import transform
from watching import in_new_folder, watch

SHAPE = (1217, 303, 274)
CRS, GRID = "EPSG:32633", rasterio.Affine(2, 0, 500_000, 0, -2, 5_000_000)
POLYGONS, POLYGON_SCENE = 100_000, 2000
LOAD = """
import sys
from pathlib import Path
from swathbench.datasets.files import files
from swathbench.platform.classification.preprocessing import preprocess
from swathbench.platform.classification.splits import BlockSplit, RandomSplit
scene = files(Path(sys.argv[1]), Path("labels.npy"))
scene.digest
for split in (RandomSplit(scene).draw(0), BlockSplit(scene).draw(0)):
    preprocess(scene.imagery, split.fit, 30)
"""
PLUGIN = """
import swathbench
from torch import nn
@swathbench.model("linear", recipe={"patch": 5, "epochs": 1, "batch_size": 256, "map": "labelled"})
def linear(bands: int, classes: int, patch: int) -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(bands * patch * patch, classes))
"""


def write_with_gdal(path: Path, cube: np.ndarray, driver: str = "GTiff", **options: object) -> None:
    rows, columns, bands = cube.shape
    with rasterio.open(path, "w", driver, columns, rows, bands, CRS, GRID, cube.dtype, **options) as file:
        for top in range(0, rows, 256):
            file.write(np.moveaxis(cube[top : top + 256], -1, 0), window=((top, min(top + 256, rows)), (0, columns)))


def write_compressed_envi(path: Path, cube: np.ndarray) -> None:
    write_with_gdal(path, cube, "ENVI", interleave="bil")
    with path.rename(raw := path.with_name("raw")).open("rb") as source, gzip.open(path, "wb", 1) as packed:
        shutil.copyfileobj(source, packed)
    raw.unlink()
    with path.with_suffix(".hdr").open("a") as header:
        header.write("file compression = 1\n")


def write_hdf5(path: Path, cube: np.ndarray, **options: object) -> None:
    with h5py.File(path, "w") as file:
        file.create_dataset("cube", data=cube, **options)


def write_netcdf(path: Path, cube: np.ndarray) -> None:
    with scipy.io.netcdf_file(path, "w", version=2) as file:
        for name, length in zip(("y", "x", "band"), cube.shape, strict=True):
            file.createDimension(name, length)
        file.createVariable("cube", "h", ("band", "y", "x"))[:] = np.moveaxis(cube, -1, 0)


def write_pages(path: Path, cube: np.ndarray) -> None:
    first, *others = (Image.fromarray(band.astype(np.uint16)) for band in np.moveaxis(cube, -1, 0))
    first.save(path, save_all=True, append_images=others)


def write_bands(path: Path, cube: np.ndarray) -> None:
    path.mkdir()
    for band in range(cube.shape[2]):
        write_with_gdal(path / f"B{band + 1}.tif", cube[..., band : band + 1])


FORMATS: dict[str, tuple[str, Callable[[Path, np.ndarray], None]]] = {
    "GeoTIFF": ("a.tif", write_with_gdal),
    "GeoTIFF, tiled and compressed": ("a.tif", partial(write_with_gdal, tiled=True, compress="zstd", zstd_level=1)),
    "TIFF, a page for each band": ("a.tif", write_pages),
    "A file for each band": ("bands", write_bands),
    "ENVI, BSQ": ("a.img", partial(write_with_gdal, driver="ENVI")),
    "ENVI, BIL and compressed": ("a.img", write_compressed_envi),
    "HDF5, chunked": ("a.h5", partial(write_hdf5, chunks=(64, 64, 16))),
    "NetCDF, classic": ("a.nc", write_netcdf),
    "MATLAB v7.3": ("a.mat", lambda path, cube: write_hdf5(path, cube.T)),
    "NumPy": ("a.npy", np.save),
    "NumPy, by column": ("a.npy", lambda path, cube: np.save(path, np.asfortranarray(cube))),
}


def measure(label: str, *words: str) -> None:
    try:
        seconds, memory = watch(*words, every_s=0.02)
        print(f"{label:56} {seconds:6.1f} s {max(memory):7,.0f} MiB", flush=True)
    except RuntimeError:
        print(f"{label:56} failed", flush=True)


def wanted(name: str) -> bool:
    return not sys.argv[1:] or any(word.casefold() in name.casefold() for word in sys.argv[1:])


def measure_polygons(rng: np.random.Generator) -> None:
    """Fields of 17 corners and 20 classes, in degrees, of which about one in ten holds no pixel's centre."""
    write_with_gdal(Path("fields.tif"), rng.integers(1, 5000, (POLYGON_SCENE, POLYGON_SCENE, 4), np.int16))
    rows, columns = np.divmod(np.arange(POLYGONS), 320) + rng.uniform(0.45, 0.55, (2, POLYGONS))
    shapes = shapely.buffer(shapely.points(*(GRID @ (6 * columns, 6 * rows))), rng.uniform(0.5, 5, POLYGONS), 4)
    shapes = shapely.transform(shapes, lambda points: np.column_stack(transform(CRS, "EPSG:4326", *points.T)))
    crops = np.array([f"crop {number}" for number in rng.integers(20, size=POLYGONS)], object)
    for name in ("fields.gpkg", "fields.shp", "fields.geojson"):
        pyogrio.raw.write(name, shapely.to_wkb(shapes), [crops], ["crop"], geometry_type="Polygon", crs="EPSG:4326")
        measure(
            f"data inspect, {POLYGONS:,} polygons: {name}", "-m", "swathbench", "data", "inspect", "fields.tif", name
        )


def main() -> None:
    import swathbench

    rng = np.random.default_rng(0)
    cube = 1000 * rng.random(SHAPE, np.float32)
    np.save("labels.npy", np.kron(rng.integers(17, size=(31, 8)), np.ones((40, 40), np.uint8))[: SHAPE[0], : SHAPE[1]])
    write_with_gdal(Path("cube.tif"), cube)
    if wanted("load"):
        scipy.io.savemat("cube.mat", {"cube": cube})
        write_with_gdal(Path("cube.img"), cube, "ENVI")
        for file in ("cube.tif", "cube.img", "cube.mat"):
            measure(f"load, two splits and their PCAs: {file}", "-c", LOAD, file)
    if wanted("polygons"):
        measure_polygons(rng)

    Path("linear.py").write_text(PLUGIN)
    dataset = {"name": "large", "image": "cube.tif", "labels": "labels.npy"}
    study = {"name": "s", "plugins": ["linear.py"], "datasets": [dataset], "splits": ["random"], "models": ["linear"]}
    run_id = swathbench.run(study, in_process=True, quiet=True)["run_id"][0]
    for name in filter(wanted, FORMATS):
        file, write = FORMATS[name]
        for down, across in ((1, 1), (5, 2)):
            Path("scene").mkdir()
            write(Path("scene", file), np.tile(cube.astype(np.int16), (down, across, 1)))
            words = ("-m", "swathbench", "predict", run_id, f"scene/{file}", "-o", "map.tif", "--overwrite")
            measure(f"predict, {down * across}× the pixels: {name}", *words)
            if name == "GeoTIFF":
                measure("  with --confidence", *words, "--confidence", "confidence.tif")
            shutil.rmtree("scene")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with in_new_folder():
        main()
