import gzip
from pathlib import Path

import numpy as np
import pytest
import rasterio

import swathbench
from swathbench import InputError

from scene_files import (
    CROPS,
    LABELS,
    add_to_header,
    counts,
    load,
    stripe_boxes,
    striped_cube,
    write_envi,
    write_geotiff,
    write_shapes,
)
from support import edit

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

HEADER, DATA = Path("image.hdr"), Path("image.img")
UTM = ["UTM", 1, 1, 500_000, 4_000_000, 20, 20, 16, "North", "WGS-84", "units=Meters"]
NANOMETRES = [450.0, 500.0, 550.0, 600.0, 660.0, 750.0, 850.0, 950.0]


@pytest.fixture(autouse=True)
def envi(empty_folder):
    write_envi(DATA, striped_cube())


def compress():
    add_to_header(HEADER, file_compression=1)
    DATA.write_bytes(gzip.compress(DATA.read_bytes()))


def add_stray_files():
    for name in ("image.log", "image.bmp", "image.csv", "image.png"):
        Path(name).write_text("0 dropped frames\n")
    Path("image.lock").touch()


def describe_a_tiff():
    DATA.unlink()
    write_geotiff("image.tif", striped_cube())
    add_to_header(HEADER, file_type="TIFF")


@pytest.mark.parametrize(
    "change",
    [
        compress,
        add_stray_files,
        describe_a_tiff,
        lambda: HEADER.write_bytes(b"\xef\xbb\xbf" + HEADER.read_bytes()),
        lambda: HEADER.write_bytes(HEADER.read_bytes().replace(b"\r\n", b"\r")),
        lambda: HEADER.write_bytes(HEADER.read_bytes() + b"description = {caf\xe9,\n bands = 3}\n; bands = {4\n"),
        lambda: HEADER.write_text("\n" + HEADER.read_text().upper().replace("\n", " \n\t")),
        lambda: edit(HEADER, "ENVI\n", "ENVI\ndescription = {" + "x" * 30_000 + "}\n"),
    ],
)
def test_envi_as_it_is_really_saved(change):
    change()
    add_to_header(HEADER, wavelength=NANOMETRES)
    before = set(Path().iterdir())
    for name in (HEADER, DATA if DATA.exists() else "image.tif"):
        scene = load(name)
        assert scene.digest == load().digest
        assert scene.imagery.source.wavelengths == tuple(NANOMETRES)
    assert set(Path().iterdir()) - before == {Path("image.npy"), Path("labels.npy")}


def test_keys_after_a_long_line_still_count():
    cube = striped_cube(60)
    cube[:, 20:] = -5
    write_envi(DATA, cube)
    add_to_header(HEADER, fwhm=["5." + "0" * 200] * 60, data_ignore_value=-5, map_info=UTM)
    described = swathbench.inspect(HEADER)
    assert "CRS EPSG:32616" in described
    assert "without data: 120 (value -5)" in described


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: edit(HEADER, "data type = 4", "data type = 2"), "the file is longer"),
        (lambda: edit(HEADER, "header offset = 16", "header offset = 0"), "16,656 bytes, but its header describes"),
        (lambda: edit(HEADER, "bands = 8", "bands = 9"), "cut short, or the header's size or data type is wrong"),
        (lambda: (edit(HEADER, "lines = 20", "lines = 19"), compress()), "the file is longer"),
        (lambda: (compress(), DATA.write_bytes(DATA.read_bytes()[:-99])), "cut short"),
        (lambda: edit(HEADER, "bsq", "band"), "'interleave' is 'band'"),
        (lambda: edit(HEADER, "samples", "columns"), "does not give 'samples'"),
        (lambda: edit(HEADER, "ENVI", "ENVI\nfwhm = {1, 2"), "no closing brace"),
        (lambda: HEADER.write_text(HEADER.read_text(), "utf-16"), "UTF-16"),
        (lambda: Path("image.dat").write_bytes(DATA.read_bytes()), "could describe image.dat or image.img"),
        (DATA.unlink, "has no data file"),
    ],
)
def test_a_header_that_does_not_fit_is_refused(change, message):
    change()
    with pytest.raises(InputError, match=message):
        load(HEADER)


@pytest.mark.parametrize(
    ("driver", "suffix"),
    [("EHdr", "bil"), ("ERS", "ers"), ("PAux", "raw"), ("RRASTER", "grd"), ("ISCE", "slc"), ("LAN", "lan")],
)
def test_the_size_is_checked_whatever_the_kind_of_header(driver, suffix):
    Path("raw").mkdir()
    with rasterio.open(name := f"raw/scene.{suffix}", "w", driver, 26, 20, 8, dtype="int16") as file:
        file.write(np.moveaxis(striped_cube(), -1, 0))
    assert load(name).digest == load().digest
    assert driver != "EHdr" or load("raw/scene.hdr").digest == load().digest
    data = max(Path("raw").iterdir(), key=lambda file: file.stat().st_size)
    whole = data.read_bytes()
    for content, message in ((whole[:-60], "cut short"), (whole * 2, "longer")):
        data.write_bytes(content)
        with pytest.raises(InputError, match=message):
            load(name)


@pytest.mark.parametrize(("driver", "suffix"), [("PDS4", "xml"), ("VICAR", "vic")])
def test_other_raw_formats_are_never_padded_with_zeros(driver, suffix):
    Path("raw").mkdir()
    with rasterio.open(name := f"raw/scene.{suffix}", "w", driver, 26, 20, 8, dtype="int16") as file:
        file.write(np.moveaxis(striped_cube(), -1, 0))
    data = max(Path("raw").iterdir(), key=lambda file: file.stat().st_size)
    data.write_bytes(data.read_bytes()[:-200])
    with pytest.raises(InputError, match="cut short"):
        load(name)


def test_bad_bands_are_left_out_unless_they_are_numbered():
    add_to_header(HEADER, bbl=[0, 1, 1, 1, 1, "0.0", 0, 1], wavelength=NANOMETRES)
    assert load(HEADER).digest == load(drop_bands=[1, 6, 7]).digest
    assert "marks as bad, left out: 1, 6, 7" in swathbench.inspect(HEADER, "labels.npy")
    assert load(HEADER, bands="1-8").digest == load().digest
    assert load(HEADER, bands="400-800nm").imagery.source.bands == (1, 2, 3, 4)


@pytest.mark.parametrize(
    ("factor", "unit"),
    [(1, "Nanometers"), (1e-3, "Micrometers"), (1e-3, "µm"), (1e-3, "Unknown"), (1e-3, "nm"), (1, ""), (1e-9, "m")],
)
def test_bands_are_chosen_by_wavelength_in_any_unit(factor, unit):
    add_to_header(HEADER, wavelength=factor * np.array(NANOMETRES), wavelength_units=unit)
    for options in ({"bands": "500-750nm"}, {"bands": ["0.5 - 0.6 µm", "655nm", 6]}, {"drop_bands": "1, 0.8-3um"}):
        assert load(HEADER, **options).imagery.source.wavelengths == tuple(NANOMETRES[1:6])
    with pytest.raises(InputError, match=r"no band is there. They are from 450 to 950 nm"):
        load(HEADER, bands="1600nm")


def test_wavelengths_that_are_missing_or_do_not_fit_are_not_used():
    add_to_header(HEADER, wavelength=NANOMETRES[:5])
    assert "wavelengths are ignored" in load(HEADER).notes[0]
    with pytest.raises(InputError, match=r"gives no wavelengths. Set wavelengths"):
        load(HEADER, bands="500-600nm")
    assert load(HEADER, bands="500-600nm", wavelengths=NANOMETRES).imagery.source.bands == (1, 2, 3)


@pytest.mark.parametrize(
    "describe",
    [
        lambda file, band, nm: file.update_tags(band, wavelength=nm / 1000, wavelength_units="Micrometers"),
        lambda file, band, nm: file.update_tags(band, ns="IMAGERY", CENTRAL_WAVELENGTH_UM=nm / 1000),
        lambda file, band, nm: file.set_band_description(band, f"Band {band} ({nm} Nanometers)"),
    ],
)
def test_a_geotiffs_wavelengths(describe):
    def describe_all(file):
        for band, nanometres in enumerate(NANOMETRES, 1):
            describe(file, band, nanometres)

    write_geotiff("scene.tif", striped_cube(), edit=describe_all)
    assert "Wavelengths: 450, 500, 550, 600, 660, 750, 850, 950 nm" in swathbench.inspect("scene.tif")


def test_scale_and_offset_give_the_same_scene_as_the_values_themselves():
    gains = 2.0 ** -np.arange(8)
    np.save("image.npy", (striped_cube() * gains + 4) / 4)
    add_to_header(HEADER, data_gain_values=gains, data_offset_values=[4] * 8, reflectance_scale_factor=4)

    def tag(file):
        file.scales, file.offsets = gains / 4, [1] * 8

    write_geotiff("scene.tif", striped_cube(), edit=tag)
    assert load(HEADER).digest == load("scene.tif").digest == load().digest
    assert np.array_equal(load("scene.tif", scale=1).imagery.values, striped_cube())


def test_polygons_on_a_rotated_scene():
    add_to_header(HEADER, map_info=[*UTM, "rotation=-66"])
    with rasterio.open(DATA) as file:
        write_shapes("fields.gpkg", stripe_boxes(file.transform), crop=CROPS)
    assert load(HEADER, "fields.gpkg").digest == load().digest
    assert "pixels of 20 × 20, turned by 66 degrees clockwise" in swathbench.inspect(HEADER)


def test_a_classification_files_names_and_colours():
    write_envi(Path("labels.dat"), LABELS)
    edit("labels.hdr", "data type = 4", "data type = 1")
    Path("labels.dat").write_bytes(b"\0" * 16 + LABELS.tobytes())
    names = ["Unclassified", "maïs [Red] 80 points", "soy", "wheat"]
    add_to_header("labels.hdr", classes=4, class_names=names, class_lookup=[0, 0, 0, 255, 0, 0, 0, 255, 0, 1, 2, 3])
    scene = load(labels="labels.hdr", class_names={2: "soya"})
    assert counts(scene) == {"maïs": 80, "soya": 120, "wheat": 200}
    assert scene.class_colours[3] == (1, 2, 3)
