from pathlib import Path

import numpy as np
import pytest
import rasterio
from rasterio.enums import ColorInterp

import swathbench
from swathbench import InputError, Scene

from scene_files import LABELS, STRIPES, add_to_header, counts, load, striped_cube, write_envi, write_geotiff

pytestmark = [pytest.mark.usefixtures("empty_folder"), pytest.mark.filterwarnings("ignore:Dataset has no geotransform")]

WHOLE = {1: 80, 2: 120, 3: 200}
MARGIN = LABELS == 0


def tag_last_band_alpha(file):
    file.colorinterp = [*[ColorInterp.undefined] * (file.count - 1), ColorInterp.alpha]


@pytest.mark.parametrize(
    ("fill", "tag"), [(np.finfo("f4").min, -3.4e38), (-3.40282e38, -3.402823e38), (-0.1, -0.10000001), (1e30, 1e30)]
)
@pytest.mark.parametrize("name", ["image.tif", "image.img"])
def test_no_data_is_what_gdals_mask_says(name, fill, tag):
    cube = striped_cube().astype(np.float32)
    cube[MARGIN], cube[0, 0, 2] = fill, fill
    write_geotiff("image.tif", cube, nodata=tag)
    write_envi(Path("image.img"), cube)
    add_to_header("image.hdr", data_ignore_value=tag)
    with rasterio.open(name) as file:
        expected = file.read_masks().all(axis=0)
    scene = load(name)
    assert expected.sum() == 399
    assert np.array_equal(scene.imagery.valid, expected)
    assert "Undeclared" not in " ".join(scene.notes)


@pytest.mark.parametrize("internal", [True, False])
def test_a_mask_band(internal):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal):
        write_geotiff("image.tif", striped_cube(), edit=lambda file: file.write_mask(~MARGIN))
    assert np.array_equal(load("image.tif").imagery.valid, ~MARGIN)


@pytest.mark.parametrize("bands", [1, 2, 3, 5, 8])
@pytest.mark.parametrize(("dtype", "opaque"), [("uint8", 255), ("uint16", 65535), ("float32", 255)])
def test_a_real_alpha_band_after_any_number_of_bands(bands, dtype, opaque):
    alpha = np.where(MARGIN, 0, opaque)
    alpha[:, 19] = opaque // 3  # a feathered edge
    write_geotiff("image.tif", np.dstack([striped_cube(bands) // 24, alpha]).astype(dtype), edit=tag_last_band_alpha)
    imagery = load("image.tif").imagery
    assert imagery.values.shape[2] == bands
    assert np.array_equal(imagery.valid, ~MARGIN)


def test_near_infrared_that_is_tagged_alpha_is_a_band():
    cube = (striped_cube(4) // 24).astype(np.uint8)
    cube[:4, :, 3] = 0
    write_geotiff("image.tif", cube)
    np.save("image.npy", cube)
    assert load("image.tif").digest == load().digest
    assert counts(load("image.tif")) == WHOLE
    cube[10:, :, 3] = 255
    write_geotiff("image.tif", cube)
    with pytest.raises(InputError, match=r"alpha: true .* alpha: false"):
        load("image.tif")
    assert [load("image.tif", alpha=it).imagery.values.shape[2] for it in (True, False)] == [3, 4]


@pytest.mark.parametrize("fill", [-9999, 0, -1, 255, 65535, -32768, -3.4e38, 9.97e36])
@pytest.mark.parametrize("bands", [3, 8, 20])
def test_an_undeclared_collar_is_no_data(fill, bands):
    cube = striped_cube(bands).astype(np.float32)
    cube[MARGIN] = fill
    np.save("image.npy", cube)
    scene = load()
    assert np.array_equal(scene.imagery.valid, ~MARGIN)
    assert scene.digest == load(nodata=fill).digest
    assert "nodata" in scene.notes[0]
    assert load(nodata="none").imagery.valid.all()


def test_an_undeclared_fill_inside_the_scene_or_in_one_band():
    cube = striped_cube()
    cube[5:7, 5:7], cube[12, 3:6, 4] = 0, -9999
    np.save("image.npy", cube)
    assert load().lost == {2: 4, 3: 3}


def test_black_white_and_very_low_pixels_that_are_real_are_kept():
    photo = (striped_cube(3) // 24).astype(np.uint8)
    photo[:3, :3], photo[12:15, 5:8] = 0, 255
    components = np.random.RandomState(0).randint(-9998, 9998, (*LABELS.shape, 6))
    components[3, 3, 3] = -9999
    for image in (photo, components, STRIPES[..., None].repeat(20, axis=2), np.zeros_like(photo)):
        np.save("image.npy", image)
        assert load().imagery.valid.all()


def test_a_fill_that_is_a_whole_class_is_not_guessed():
    cube = striped_cube()
    cube[:4] = 0
    np.save("image.npy", cube)
    with pytest.raises(InputError, match=r"class 1 are 0.*nodata: 0 .*nodata: none"):
        load()
    assert counts(load(nodata="none")) == WHOLE
    assert load(nodata=0).lost == {1: 80}


@pytest.mark.parametrize("gap", [np.s_[:4], np.s_[:4, :8], np.s_[:, :4]], ids=["a class", "much of one", "a fifth"])
def test_a_band_whose_gaps_would_cost_many_labels_is_left_out(gap):
    cube = striped_cube().astype(np.float32)
    cube[..., 2][gap], cube[15, 15, 6] = np.nan, np.nan
    np.save("image.npy", cube)
    scene = load(drop_bands=1)
    assert counts(scene) == {1: 80, 2: 120, 3: 199}
    assert scene.losses == [
        "Bands left out because many pixels lack them: 3.",
        "Labels lost on pixels without data: 1 (class 3: 1 of 200).",
    ]
    assert Scene(cube, LABELS).imagery.dead_bands == (2,)
    assert sum(load(partial_bands="keep").lost.values()) == np.isnan(cube).any(axis=2)[~MARGIN].sum()


def test_many_bands_with_one_gap_are_not_guessed():
    cube = striped_cube().astype(np.float32)
    cube[:4, :, 4:] = np.nan
    np.save("image.npy", cube)
    with pytest.raises(InputError, match=r"80 of the 400 .* bands 5–8.*partial_bands: drop.*partial_bands: keep"):
        load()
    assert counts(load(partial_bands="drop")) == WHOLE
    assert counts(load(partial_bands="keep")) == {2: 120, 3: 200}


def test_inspect_and_run_name_the_labels_that_each_class_loses(home, capsys):
    cube = striped_cube()
    cube[:4], cube[10] = -9999, -9999
    write_geotiff("image.tif", cube, nodata=-9999)
    np.save("labels.npy", LABELS)
    options = {"class_names": ["maize", "soy", "wheat"]}
    losses = "Labels lost on pixels without data: 100 (maize: 80 of 80; wheat: 20 of 200)."
    assert losses in swathbench.inspect("image.tif", "labels.npy", options)
    dataset = {"name": "own", "image": "image.tif", "labels": "labels.npy", **options}
    swathbench.run({"name": "s", "datasets": [dataset], "splits": ["random"], "models": ["svm"]}, in_process=True)
    assert f"dataset own: {losses}" in capsys.readouterr().err
    assert losses in swathbench.report("s")
