"""Files that hold several arrays. The products' files are generated, with the real names, axes and attributes."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import scipy.io
from PIL import Image
from rasterio.warp import transform

import swathbench
from swathbench import InputError

from scene_files import (
    COLUMNS,
    CROPS,
    CRS,
    GRID,
    LABELS,
    NORTH,
    PIXEL,
    ROWS,
    WEST,
    load,
    stripe_boxes,
    striped_cube,
    write_geotiff,
    write_shapes,
)

pytestmark = [pytest.mark.usefixtures("empty_folder"), pytest.mark.filterwarnings("ignore:Dataset has no geotransform")]

CUBE = striped_cube()
NANOMETRES = np.array([450, 550, 660, 850, 1400, 1650, 1900, 2200], np.float32)


def write_hdf5(arrays, attributes=None, name="scene.h5"):
    with h5py.File(name, "w") as file:
        for key, array in arrays.items():
            file[key] = array
        for key, values in (attributes or {}).items():
            file[key].attrs.update(values)


def name_axes(name, key, axes):
    with h5py.File(name, "a") as file:
        for dimension, axis, length in zip(file[key].dims, axes, file[key].shape, strict=True):
            if axis not in file:
                file.create_dataset(axis, (length,), "f4").make_scale(
                    "This is a netCDF dimension but not a netCDF variable."
                )
            dimension.attach_scale(file[axis])


@pytest.mark.parametrize(
    ("axis", "order"), [(1, "bands × rows × columns"), (2, "rows × bands × columns"), (3, "axis 3")]
)
def test_the_labels_settle_the_axes_that_a_file_does_not_name(axis, order):
    write_hdf5({"a/cube": np.moveaxis(CUBE, -1, axis - 1)})
    scene = load("scene.h5")
    assert scene.digest == load().digest == load("scene.h5", band_axis=axis).digest
    assert order in " ".join(scene.notes)


def test_axes_that_nothing_settles_are_refused():
    write_hdf5({"cube": striped_cube(ROWS).transpose(2, 0, 1)})
    with pytest.raises(InputError, match=r"more than one choice fits. Set band_axis"):
        load("scene.h5")
    assert np.array_equal(load("scene.h5", bands_first=True).imagery.values, striped_cube(ROWS))


def test_several_arrays_are_listed_and_can_be_named_or_stacked():
    planes = {f"bands/b{band + 5}": CUBE[..., band] for band in range(8)}
    write_hdf5({"site/rfl": CUBE, "site/error": CUBE + 1, "site/truth": LABELS, "note": "text", **planes})
    with pytest.raises(InputError, match=r"site/error \(20, 26, 8\), site/rfl \(20, 26, 8\).* image_key"):
        load("scene.h5")
    with pytest.raises(InputError, match="Did you mean 'site/rfl'"):
        load("scene.h5", image_key="site/rf")
    for key in ("site/rfl", "/site/rfl", "bands/b*", list(planes)):
        assert load("scene.h5", "scene.h5", image_key=key, labels_key="site/truth").digest == load().digest


def test_emit():
    cube = CUBE.astype(np.float32)
    cube[0, 0], cube[..., [4, 6]] = -9999, -0.01
    rows, columns = np.indices((ROWS, COLUMNS)) + 0.5
    lon, lat = np.reshape(transform(CRS, "EPSG:4326", *(GRID @ (columns.ravel(), rows.ravel()))), (2, ROWS, COLUMNS))
    arrays = {"reflectance": cube, "location/lat": lat, "location/lon": lon, "location/glt_x": np.ones((31, 33), "i4")}
    arrays["sensor_band_parameters/wavelengths"] = NANOMETRES
    arrays["sensor_band_parameters/good_wavelengths"] = np.array([1, 1, 1, 1, 0, 1, 0, 1], "u1")
    attributes = {"reflectance": {"_FillValue": np.float32([-9999])}, "/": {"geotransform": [9, 1, 0, 9, 0, -1]}}
    write_hdf5(arrays, attributes, "emit.nc")
    name_axes("emit.nc", "reflectance", ("downtrack", "crosstrack", "bands"))
    write_shapes("fields.gpkg", stripe_boxes(), crop=CROPS)
    scene = load("emit.nc", "fields.gpkg")
    assert scene.imagery.source.wavelengths == (450, 550, 660, 850, 1650, 2200)
    assert scene.lost == {1: 1}
    assert np.array_equal(scene.labels.clip(0).ravel()[1:], LABELS.ravel()[1:])


def test_neon():
    cube = CUBE.copy()
    cube[:, 20:] = -9999
    system, data = "SJER/Reflectance/Metadata/Coordinate_System", "SJER/Reflectance/Reflectance_Data"
    arrays = {
        data: cube,
        "SJER/Reflectance/Metadata/Ancillary_Imagery/Weather_Quality_Indicator": np.ones((ROWS, COLUMNS, 3), "u1"),
        "SJER/Reflectance/Metadata/Spectral_Data/Wavelength": NANOMETRES,
        f"{system}/EPSG Code": b"32616",
        f"{system}/Map_Info": f"UTM, 1.000, 1.000, {WEST}.00, {NORTH}.0, 2.0e+01, 2.0e+01, 16, North, WGS-84, 0",
    }
    windows = {"Band_Window_1_Nanometers": [1340, 1445], "Band_Window_2_Nanometers": [1790, 1955]}
    write_hdf5(arrays, {data: {"Scale_Factor": 10000.0, "Data_Ignore_Value": -9999.0}, "SJER/Reflectance": windows})
    write_shapes("fields.gpkg", stripe_boxes(), crop=CROPS)
    scene = load("scene.h5", "fields.gpkg")
    assert np.array_equal(scene.labels.clip(0), LABELS)
    assert np.array_equal(scene.imagery.valid, LABELS > 0)
    assert scene.imagery.values[:, :20] == pytest.approx(CUBE[:, :20, [0, 1, 2, 3, 5, 7]] / 10_000)


def test_prisma():
    fields, stored = "HDFEOS/SWATHS/PRS_L2D_HCO/Data Fields", CUBE.astype(np.uint16).transpose(0, 2, 1).copy()
    stored[:, :, 20:] = 0
    arrays = {f"{fields}/VNIR_Cube": stored[:, :4], f"{fields}/SWIR_Cube": stored[:, 4:]}
    arrays[f"{fields}/VNIR_PIXEL_L2_ERR_MATRIX"] = np.zeros_like(stored[:, :4])
    root = {"List_Cw_Vnir": [0, 850, 660, 550], "List_Cw_Swir": [2200, 1650, 1200, 950], "Epsg_Code": np.uint32(32616)}
    root |= {"L2ScaleVnirMin": 0.0, "L2ScaleVnirMax": 1.0, "L2ScaleSwirMin": 0.5, "L2ScaleSwirMax": 2.5}
    for corner, (east, north) in (("UL", GRID @ (0.5, 0.5)), ("LR", GRID @ (COLUMNS - 0.5, ROWS - 0.5))):
        root |= {f"Product_{corner}corner_easting": np.float32(east), f"Product_{corner}corner_northing": north}
    write_hdf5(arrays, {"/": root}, "PRS_L2D.he5")
    write_geotiff("labels.tif", LABELS)
    scene = load("PRS_L2D.he5", "labels.tif")
    assert scene.georeference == (rasterio.CRS.from_string(CRS), GRID)
    assert scene.imagery.source.wavelengths == (850, 660, 550, 2200, 1650, 1200, 950)
    expected = np.dstack([CUBE[..., 1:4] / 65535, 0.5 + 2.0 * CUBE[..., 4:] / 65535])
    assert scene.imagery.values[:, :20] == pytest.approx(expected[:, :20])
    assert np.array_equal(scene.imagery.valid, LABELS > 0)
    assert load("PRS_L2D.he5", image_key=f"{fields}/SWIR_Cube").imagery.values.shape == (ROWS, COLUMNS, 4)


def write_netcdf(northings, axes=("time", "band", "y", "x"), **attributes):
    lengths = {"time": 1, "band": 8, "y": ROWS, "x": COLUMNS}
    cube = CUBE[::-1] if northings[0] < northings[-1] and northings[0] else CUBE
    with scipy.io.netcdf_file("scene.nc", "w") as file:
        for name, length in lengths.items():
            file.createDimension(name, length)
        file.createVariable("y", "d", ("y",))[:] = northings
        file.createVariable("x", "d", ("x",))[:] = (
            (WEST + PIXEL * (np.arange(COLUMNS) + 0.5)) if northings[0] else range(26)
        )
        variable = file.createVariable("rfl", "h", axes)
        variable[:] = cube[None].transpose([("time", "y", "x", "band").index(axis) for axis in axes])
        if northings[0]:
            file.createVariable("crs", "i", ()).crs_wkt = rasterio.CRS.from_string(CRS).to_wkt()
            variable.grid_mapping = "crs"
        for name, value in attributes.items():
            setattr(variable, name, value)


NORTHINGS = NORTH - PIXEL * (np.arange(ROWS) + 0.5)


@pytest.mark.parametrize("axes", [("time", "band", "y", "x"), ("time", "y", "x", "band")])
@pytest.mark.parametrize("northings", [NORTHINGS, NORTHINGS[::-1]], ids=["north up", "south up"])
def test_netcdf_with_coordinates_lies_under_georeferenced_labels(northings, axes):
    write_netcdf(northings, axes)
    write_geotiff("labels.tif", LABELS)
    write_shapes("fields.shp", stripe_boxes(), crop=CROPS)
    assert load("scene.nc", "labels.tif").digest == load("scene.nc", "fields.shp").digest == load().digest


def test_rows_are_never_flipped_without_a_word():
    write_netcdf(np.arange(ROWS))
    assert load("scene.nc").digest == load().digest
    write_netcdf(NORTHINGS[::-1])
    with pytest.raises(InputError, match=r"southernmost row first.*flip_labels"):
        load("scene.nc")
    np.save("stored.npy", LABELS[::-1])
    scene = load("scene.nc", "stored.npy", flip_labels=True)
    assert scene.digest == load("scene.nc", flip_labels=False).digest == load().digest
    assert "It is read north up." in " ".join(scene.notes)


def test_cf_scaling_and_missing_values():
    write_netcdf(NORTHINGS, scale_factor=0.5, add_offset=8.0, missing_value=np.int16(CUBE.min()))
    imagery = load("scene.nc").imagery
    assert np.array_equal(imagery.valid, CUBE.min(axis=2) > CUBE.min())
    assert np.array_equal(imagery.values[imagery.valid], CUBE[imagery.valid] / 2 + 8)


@pytest.mark.parametrize("version", ["NC", "NC4"])
@pytest.mark.parametrize("placed", [{}, {"crs": None, "transform": None}], ids=["placed", "not placed"])
def test_netcdf_that_gdal_wrote(version, placed):
    write_geotiff("image.tif", (CUBE // 24).astype(np.uint8), **placed)
    write_geotiff("labels.tif", LABELS, **placed)
    for name in ("image", "labels"):
        rasterio.shutil.copy(f"{name}.tif", f"{name}.nc", driver="netCDF", FORMAT=version)
    assert load("image.nc", "labels.nc", background=0).digest == load("image.tif").digest


def test_matlab_structs_and_cells():
    content = {"hsi": {"Data": CUBE, "wl": NANOMETRES, "truth": {"labels": LABELS, "name": "text"}}}
    scipy.io.savemat("scene.mat", content)
    with h5py.File("new.mat", "w", userblock_size=512) as file:
        file["hsi/Data"], file["hsi/truth/labels"], file["hsi/wl"] = CUBE.T, LABELS.T, NANOMETRES[:, None]
        file["#refs#/a"], file["names"] = CUBE.T, np.ones((5, 3), "u2")
        file["names"].attrs["MATLAB_class"] = np.bytes_("char")
    for name in ("scene.mat", "new.mat"):
        scene = load(name, name)
        assert scene.digest == load(name, name, image_key="hsi.Data", labels_key="hsi.truth.labels").digest
        assert (scene.digest, scene.imagery.source.wavelengths[0]) == (load().digest, 450)
    cells = np.empty(2, object)
    cells[:] = [CUBE + 1, CUBE]
    scipy.io.savemat("cells.mat", {"dates": cells})
    with pytest.raises(InputError, match=r"dates\{1\} .*dates\{2\}"):
        load("cells.mat")
    assert load("cells.mat", image_key="dates{2}").digest == load().digest


def test_bands_by_pixels():
    table = CUBE.reshape(-1, 8, order="F")
    for stored in (table, table.T):
        scipy.io.savemat("scene.mat", {"Y": stored, "nRow": float(ROWS), "nCol": COLUMNS})
        assert load("scene.mat").digest == load().digest
    scipy.io.savemat("scene.mat", {"Y": table.T})
    with pytest.raises(InputError, match="bands × pixels needs nRow and nCol"):
        load("scene.mat")
    np.save("table.npy", table)
    with pytest.raises(InputError, match="table of pixels and bands"):
        load("table.npy")


def write_pages(arrays):
    first, *others = (Image.fromarray(array.astype(np.uint8 if array.ndim == 3 else np.uint16)) for array in arrays)
    first.save("pages.tif", save_all=True, append_images=others)


def test_a_tiff_that_has_lost_its_last_pages_is_refused():
    write_pages(np.moveaxis(CUBE, -1, 0))
    whole = Path("pages.tif").read_bytes()
    Path("pages.tif").write_bytes(whole[: len(whole) * 5 // 8])
    with pytest.raises(InputError, match="cut short"):
        load("pages.tif")


def test_the_pages_of_a_tiff():
    for pages in (np.moveaxis(CUBE, -1, 0), CUBE, [*np.moveaxis(CUBE, -1, 0), CUBE[::4, ::4, 0]]):
        write_pages(pages)
        assert load("pages.tif").digest == load().digest
    assert "20 rows × 26 columns × 8 bands" in swathbench.inspect("pages.tif")
    write_pages([CUBE[..., :3] // 24, CUBE[..., 3:6] // 24])
    with pytest.raises(InputError, match=r"has 2 pages.*image_key"):
        load("pages.tif")
    assert np.array_equal(load("pages.tif", image_key="2").imagery.values, CUBE[..., 3:6] // 24)


@pytest.mark.parametrize(
    "names",
    [
        [f"LC09_20240501_SR_B{band}.TIF" for band in range(5, 13)],
        [f"T33_{band}.tif" for band in ("B02", "B03", "B04", "B07", "B08", "B8A", "B09", "B11")],
        [f"{nanometres:g}nm.tif" for nanometres in NANOMETRES],
    ],
    ids=lambda names: names[0],
)
def test_a_folder_with_a_file_for_each_band(names):
    Path("bands").mkdir()
    for band, name in enumerate(names):
        write_geotiff(f"bands/{name}", CUBE[..., band], nodata=-band)
    write_geotiff("bands/QA_PIXEL.tif", LABELS)
    Path("bands/MTL.txt").write_text("metadata")
    scene = load("bands")
    assert scene.digest == load().digest
    assert "Files left out: QA_PIXEL.tif." in scene.notes
    assert len(scene.imagery.source.wavelengths) == (8 if "nm" in names[0] else 0)
    assert "× 8 bands" in swathbench.inspect("bands")


def test_a_folder_whose_order_or_grid_is_in_doubt_is_refused():
    Path("bands").mkdir()
    for band, name in enumerate(("red", "green", "blue")):
        write_geotiff(f"bands/{name}.tif", CUBE[..., band])
    with pytest.raises(InputError, match=r"blue.tif, green.tif, red.tif.*in order with image_key"):
        load("bands")
    assert np.array_equal(load("bands", image_key=["r*", "g*", "b*"]).imagery.values, CUBE[..., :3])
    write_geotiff("bands/blue.tif", CUBE[::2, ::2, 0], pixel=40)
    with pytest.raises(InputError, match=r"20×26, but .*blue.tif is 10×13"):
        load("bands", image_key=["r*", "g*", "b*"])


@pytest.mark.parametrize(
    "name", ["a.tif", "a.mat", "a.npy", "a.npz", "a.h5", "a.nc", "a.img", "a.png", "a.gpkg", "a.shp"]
)
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"<!DOCTYPE html><html>Forbidden</html>", "is a web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"just some words\n" * 20, "cannot read"),
    ],
)
def test_a_whole_file_that_is_no_image_is_not_called_cut_short(name, content, cause):
    for file in (name, "a.shx", "a.dbf"):
        Path(file).write_bytes(content)
    for arguments in ((name,), ("image.npy", name)):
        with pytest.raises(InputError, match=cause) as refusal:
            load(*arguments)
        assert "cut short" not in str(refusal.value)
