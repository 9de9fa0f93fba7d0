"""`predict` and `test_scene` on scenes that are not the model's own."""

import json
import resource
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC

import swathbench
from swathbench import InputError
from swathbench.platform.classification.scene import Imagery
from swathbench.platform.classification.spectra import Spectra, sampled
from swathbench.platform.rasters import raster

from scene_files import GRID, LABELS, STRIPES, add_to_header, striped_cube, write_envi, write_geotiff
from support import COMMAND, FIELD, cli, plan, run_here, study

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

CUBE = striped_cube()
NANOMETRES = np.array([450, 500, 550, 600, 660, 750, 850, 950])
NAMES = ["maize", "<soy> & co", "blé"]
OWN = {"name": "own", "image": "own.hdr", "labels": "labels.npy", "class_names": NAMES}


def write_scene(name, cube, **fields):
    write_envi(Path(f"{name}.img"), cube)
    add_to_header(f"{name}.hdr", **fields)
    return f"{name}.hdr"


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """An SVM on a scene with wavelengths and a scale, and one on the bare numbers."""
    with chdir(folder := tmp_path_factory.mktemp("stored")):
        write_scene("own", CUBE, wavelength=NANOMETRES, reflectance_scale_factor=10_000)
        np.save("bare.npy", CUBE)
        np.save("labels.npy", LABELS)
        datasets = [OWN, {"name": "bare", "image": "bare.npy", "labels": "labels.npy"}]
        written = {"name": "s", "datasets": datasets, "splits": ["random"], "models": ["svm"]}
        runs = run_here(written, home=folder / "runs")
    return folder / "runs", dict(zip(runs["dataset"], runs["run_id"], strict=True))


@pytest.fixture
def predict(stored, empty_folder):
    def mapped(source, model="own", output="map.tif", **options):
        swathbench.predict(stored[1][model], source, output, home=stored[0], **options)
        return read(output) if Path(output).is_file() else None

    return mapped


def read(path):
    with rasterio.open(path) as file:
        return file.read(1)


def test_bands_are_matched_by_wavelength_and_scaled(predict):
    order = [7, 3, 0, 1, 2, 6, 5, 4]
    more = np.dstack([CUBE[..., order] * 2 - 100, striped_cube(2, seed=5)])
    fields = {"data_gain_values": [5e-5] * 10, "data_offset_values": [0.005] * 10}
    scene = write_scene("new", more, wavelength=np.r_[NANOMETRES[order] + 2, 1600, 2200] / 1000, **fields)
    assert np.array_equal(predict(scene), STRIPES)
    np.save("reflectance.npy", CUBE / 10_000)
    assert np.array_equal(predict("reflectance.npy"), STRIPES)
    with pytest.raises(InputError, match=r"no band at the wavelength 450 nm, nor for 7 more.*1450 to 1950 nm"):
        predict(write_scene("other", CUBE / 10_000, wavelength=NANOMETRES + 1000))


def test_a_scale_that_the_training_file_lacked_is_applied_only_if_that_fits(predict, capsys):
    assert np.array_equal(predict(write_scene("tagged", CUBE, reflectance_scale_factor=10_000), "bare"), STRIPES)
    assert "scale and offset are not applied" in capsys.readouterr().err
    assert np.array_equal(predict(write_scene("packed", CUBE / 100, data_gain_values=[100] * 8), "bare"), STRIPES)


UNLIKE = {
    "10,000 times smaller": CUBE / 10_000,
    "100 times larger": CUBE * 100.0,
    "reverse order": CUBE[..., ::-1],
    "another order": CUBE[..., [1, 0, 2, 3, 4, 5, 6, 7]],
    "another shape": striped_cube(seed=1),
}


@pytest.mark.parametrize("cause", UNLIKE)
def test_a_scene_without_tags_that_cannot_be_the_models_is_refused(predict, cause):
    np.save("new.npy", UNLIKE[cause])
    with pytest.raises(InputError, match=cause):
        predict("new.npy", "bare")
    assert not Path("map.tif").exists()
    assert predict("new.npy", "bare", force=True).all()

    np.save("image.npy", CUBE)
    np.save("labels.npy", LABELS)
    split = {"name": "fixed", "test_scene": FIELD | {"image": "new.npy"}}
    with pytest.raises(InputError, match=f"test scene .*{cause}.*force: true"):
        plan(study("svm", plugins=[], splits=[split]))
    assert plan(study("svm", plugins=[], splits=[split | {"force": True}])).runs


def test_the_refusal_names_the_scale_that_settles_it(predict):
    np.save("numbers.npy", CUBE)
    with pytest.raises(InputError, match=r"10,000 times larger.*had the scale 0\.0001"):
        predict("numbers.npy")
    assert np.array_equal(predict("numbers.npy", scale=1e-4), STRIPES)


def test_a_crop_of_one_class_another_gain_and_a_strange_first_strip_are_mapped(predict, monkeypatch):
    cloud = CUBE.copy()
    cloud[:2] = striped_cube(seed=1)[:2] * 6
    monkeypatch.setattr(raster, "_WINDOW_BYTES", 2000)
    for scene, part, expected in ((CUBE[12:], np.s_[:], 3), (CUBE * 1.1, np.s_[:], STRIPES), (cloud, np.s_[10:], 3)):
        np.save("new.npy", scene)
        assert (predict("new.npy", "bare")[part] == expected).all()


def test_real_spectra_are_told_from_their_disorder_but_not_from_another_day(indian_pines):
    spectra, values = Spectra.of(indian_pines.imagery, None), indian_pines.imagery.values
    rng, tilt = np.random.RandomState(0), np.linspace(0.8, 1.25, 200)

    def objection(cube):
        return spectra.objection(sampled(Imagery(np.ascontiguousarray(cube), np.ones(cube.shape[:2], bool))))

    for part in (values, values[120:, 90:115], values[:8, :8]):
        assert [objection(changed) for changed in (part, part * 1.35, part * 0.6 + 300, part * tilt)] == [None] * 4
        assert "reverse order" in objection(part[..., ::-1])
        assert "order" in objection(part[..., rng.permutation(200)])
        assert "times smaller" in objection(part / 10)


def test_a_test_scenes_bands_are_matched_by_wavelength(empty_folder):
    np.save("labels.npy", LABELS)
    write_scene("own", CUBE, wavelength=NANOMETRES)
    write_scene("other", np.dstack([CUBE[..., ::-1], CUBE[..., 0]]), wavelength=[*NANOMETRES[::-1], 2000])
    split = {"name": "fixed", "test_scene": OWN | {"image": "other.hdr"}}
    job = plan(study("svm", plugins=[], datasets=[OWN], splits=[split])).runs[0].job()
    assert np.array_equal(job.data.values[-len(CUBE) :], CUBE)


@pytest.mark.parametrize("fill", [-9999, 0, 65535])
def test_an_undeclared_fill_is_never_mapped(predict, fill):
    np.save("new.npy", np.where(LABELS[..., None], CUBE, np.int32(fill)))
    assert np.array_equal(predict("new.npy", "bare"), LABELS)


def test_the_map_keeps_rotation_control_points_and_rpcs(predict):
    points = [GroundControlPoint(row, column, *(GRID @ (column, row)), 5) for row in (0, 20) for column in (0, 26)]
    terms = {f"{axis}_{part}_coeff": [1.0] * 20 for axis in ("line", "samp") for part in ("num", "den")}
    limits = {f"{axis}_{part}": 1.0 for axis in ("height", "lat", "long", "line", "samp") for part in ("off", "scale")}
    turned = {"transform": GRID @ rasterio.Affine.rotation(30), "crs": "+proj=eqearth +lon_0=7"}
    for placed in (turned, {"transform": None, "gcps": points, "rpcs": RPC(**terms, **limits)}):
        write_geotiff("new.tif", CUBE, **placed)
        predict("new.tif", "bare", confidence="sure.tif")

        def placement(name):
            with rasterio.open(name) as file:
                return file.crs, file.transform, [it.asdict() for it in file.gcps[0]], file.gcps[1], file.rpcs

        assert placement("map.tif") == placement("sure.tif") == placement("new.tif")


def test_gdal_reads_the_maps_class_names_and_colours(predict):
    write_geotiff("new.tif", CUBE / 10_000)
    predict("new.tif")
    rasterio.shutil.copy("map.tif", "map.vrt", driver="VRT")
    band = ElementTree.parse("map.vrt").find("VRTRasterBand")
    assert [category.text for category in band.iter("Category")] == [None, *NAMES]
    with rasterio.open("map.tif") as file:
        colour = file.colormap(1)[2][:3]
    assert [cell.text for cell in list(band.iter("Row"))[1]] == ["2", NAMES[1], *map(str, colour)]


def test_what_a_gis_left_beside_a_map_goes_with_it(predict):
    np.save("new.npy", CUBE)
    predict("new.npy", "bare")
    Path("map.tif.aux.xml").write_text("<PAMDataset>statistics</PAMDataset>")
    Path("map.tif.ovr").write_text("overviews")
    predict("new.npy", "bare")
    assert "class 1" in Path("map.tif.aux.xml").read_text()
    assert not Path("map.tif.ovr").exists()
    Path("mine.tif.aux.xml").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        predict("new.npy", "bare", "mine.tif")


def test_each_classes_pixels_and_area_are_printed(stored, empty_folder, capsys):
    def summary(**placed):
        write_geotiff("new.tif", np.where(LABELS[..., None], CUBE / 10_000, np.nan), **placed)
        cli("predict", stored[1]["own"], "new.tif", "-o", "map.tif", "--home", stored[0])
        return [line.split() for line in capsys.readouterr().out.splitlines()]

    lines = summary()
    assert ["1", "maize", "80", "15.4%", "32,000"] in lines
    assert ["no", "data", "120", "23.1%", "48,000"] in lines
    # At 60° north on WGS 84, a degree of latitude is 111,412 m and one of longitude 55,800 m.
    lines = summary(crs="EPSG:4326", transform=rasterio.Affine(0.001, 0, 10, 0, -0.001, 60.002))
    assert float(lines[3][-1]) == pytest.approx(80 * 111.412 * 55.8 / 10_000, rel=1e-3)


def test_a_folder_of_scenes_goes_on_past_one_that_is_refused(predict):
    Path("flights/c").mkdir(parents=True)
    write_geotiff("flights/a.tif", CUBE)
    write_scene("flights/b.1", CUBE[5:])
    for band in range(8):
        write_geotiff(f"flights/c/B{band}.tif", CUBE[..., band])
    predict("flights", "bare", "maps", confidence="sure")
    assert sorted(file.name for file in Path("sure").iterdir()) == ["a.tif", "b.1.tif", "c.tif"]
    assert np.array_equal(read("maps/b.1.tif"), STRIPES[5:])
    assert np.array_equal(read("maps/c.tif"), predict("flights/c", "bare"))
    shutil.rmtree("maps")
    np.save("flights/0.npy", LABELS)
    with pytest.raises(InputError, match=r"1 of 4 scenes have no map \(0\.npy\)"):
        predict("flights", "bare", "maps")
    assert len(list(Path("maps").glob("*.tif"))) == 3
    with pytest.raises(InputError, match="holds the scenes"):
        predict("flights", "bare", "flights", overwrite=True)


@pytest.mark.parametrize(
    "model", [{"name": "tiny", "precision": "fp32"}, "svm", "random-forest", "guided-lda"], ids=str
)
def test_confidence_and_a_threshold(home, model):
    image = np.load("image.npy")
    image[0] = np.nan
    np.save("image.npy", image)
    run_id = run_here(study(model))["run_id"][0]
    plain = read(swathbench.predict(run_id, "image.npy", "plain.tif"))
    assert np.array_equal(read(swathbench.predict(run_id, "image.npy", "map.tif", confidence="sure.tif")), plain)
    sure, labels = read("sure.tif"), np.load("labels.npy")
    assert np.array_equal(np.isnan(sure), plain == 0)
    assert 0 < np.nanmin(sure) < np.nanmax(sure) <= 1
    right, wrong = (labels > 0) & (plain == labels), (labels > 0) & (plain != labels) & (plain > 0)
    assert not wrong.any() or sure[right].mean() > sure[wrong].mean()
    threshold = float(np.nanpercentile(sure, 10))
    doubting = read(swathbench.predict(run_id, "image.npy", "map.tif", threshold=threshold))
    assert np.array_equal(doubting, np.where(sure < threshold, 0, plain))
    with pytest.raises(InputError, match="from 0 to 1"):
        swathbench.predict(run_id, "image.npy", "map.tif", threshold=80)


def test_wavelengths_and_colours_follow_the_study_without_training_again(home):
    np.save("labels.npy", LABELS)
    np.save("image.npy", CUBE)
    run_id = run_here(study("svm"))["run_id"][0]
    palette = Image.fromarray(LABELS).convert("P")
    palette.putpalette([0, 0, 0, 9, 8, 7, 6, 5, 4, 3, 2, 1])
    palette.save("labels.png")
    described = FIELD | {"image": write_scene("own", CUBE, wavelength=NANOMETRES), "labels": "labels.png"}
    assert run_here(study("svm", datasets=[described]))["run_id"][0] == run_id
    swathbench.predict(run_id, write_scene("new", CUBE[..., ::-1], wavelength=NANOMETRES[::-1]), "map.tif")
    with rasterio.open("map.tif") as file:
        assert (np.array_equal(file.read(1), STRIPES), file.colormap(1)[1]) == (True, (9, 8, 7, 255))


def test_a_stored_model_knows_its_bands_and_false_colour_uses_them(stored, empty_folder):
    folder = next(path for path in swathbench.export("s", "out", home=stored[0]) if "own" in path.parts)
    source = json.loads((folder / "model/model.json").read_text())["source"]
    assert (source["wavelengths"], source["scale"]) == (NANOMETRES.tolist(), [1e-4] * 8)
    shown = np.asarray(Image.open(folder / "scene.png").resize(CUBE.shape[1::-1], Image.Resampling.NEAREST))
    for channel, band in enumerate((6, 4, 2)):  # 850, 660 and 550 nm
        assert np.corrcoef(shown[..., channel].ravel(), CUBE[..., band].ravel())[0, 1] > 0.99


def test_a_quick_look_shows_each_class_and_replaces_no_input(empty_folder):
    np.save("image.npy", CUBE)
    colours = [(0, 0, 255), (0, 200, 0), (255, 0, 0)]
    Image.fromarray(np.array([(0, 0, 0), *colours], np.uint8)[LABELS]).save("labels.png")
    cli("data", "inspect", "image.npy", "labels.png", "--quicklook", "look.png", "--set", "class_names=[$a$, b, c]")
    picture = np.asarray(Image.open("look.png").convert("RGB"))
    rows = [np.argwhere((picture[:, 760:1400] == colour).all(axis=2))[:, 0].mean() for colour in colours]
    assert rows == sorted(rows)
    with pytest.raises(InputError, match="an input of this command"):
        swathbench.inspect("image.npy", "labels.png", quicklook="labels.png", overwrite=True)


@pytest.mark.slow
def test_a_map_that_cannot_be_written_whole_is_an_error(stored, empty_folder):
    np.save("new.npy", np.tile(CUBE, (20, 20, 1)) + np.random.RandomState(0).normal(0, 300, (400, 520, 8)))
    words = ["predict", stored[1]["bare"], "new.npy", "-o", "map.tif", "--confidence", "sure.tif", "--home", stored[0]]

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    done = subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, preexec_fn=limit)
    assert (done.returncode, "cannot write sure.tif" in done.stderr) == (2, True), done.stderr
    assert [file.name for file in Path().iterdir()] == ["new.npy"]
