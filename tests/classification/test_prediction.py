import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio

import swathbench
from swathbench import InputError
from swathbench.platform.rasters import raster

from scene_files import WRITERS, write_geotiff
from support import FIELD, mlflow_runs, run_here, small_scene, study

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


def trained(model="tiny", dataset=FIELD, **keys):
    run = run_here(study(model, datasets=[dataset], **keys)).iloc[0]
    assert run["status"] == "finished", run["error"]
    return run, swathbench.export("s", "out")[0]


def predicted(run, scene, **options):
    with rasterio.open(swathbench.predict(run["run_id"], scene, "map.tif", **options)) as file:
        return file.read(1, masked=True).astype(int).filled(-1)


@pytest.mark.parametrize(
    "model", [{"name": "tiny", "patch": 7, "precision": "fp32"}, "svm", "random-forest", "position"], ids=str
)
def test_predict_gives_the_runs_own_map_and_accuracy_in_windows_of_any_size(home, monkeypatch, model):
    image = np.load("image.npy")
    image[..., 4], image[10:24], image[-1, -1, 0] = np.nan, np.nan, np.nan
    np.save("image.npy", image)
    run, files = trained(model)
    for window_bytes in (32 << 20, 2000, 300):
        monkeypatch.setattr(raster, "_WINDOW_BYTES", window_bytes)
        codes = predicted(run, "image.npy")
        assert np.array_equal(codes, np.load(files / "map.npy"))
    test = np.load(files / "split/test.npy")
    assert 100 * (codes == np.load("labels.npy"))[test].mean() == pytest.approx(run["test/oa"])
    assert (codes < 0).sum() == 14 * 40 + 1


def test_the_map_keeps_the_grid_the_codes_and_no_data(home):
    labels = np.load("labels.npy")
    np.save("labels.npy", np.select([labels == 0, labels == 3, labels == 7], [9, 0, 300], labels))
    run, files = trained(dataset=FIELD | {"background": 9, "bands": [6, "1-3"], "class_names": {300: "wheat"}})
    other = small_scene(side=23)[0][:, :17]
    other[:2] = -9999
    write_geotiff("other.tif", other, nodata=-9999)
    swathbench.predict(run["run_id"], "other.tif", "new folder/map.tif")
    with rasterio.open("new folder/map.tif") as made, rasterio.open("other.tif") as scene:
        assert (made.crs, made.transform, made.shape) == (scene.crs, scene.transform, scene.shape)
        codes = made.read(1)
        assert (codes[:2] == made.nodata).all()
        assert set(np.unique(codes[2:])) == {0, 11, 300}
        assert f"300,wheat,#{bytes(made.colormap(1)[300][:3]).hex()}" in (files / "classes.csv").read_text()
    np.save("chosen.npy", np.load("image.npy")[..., [5, 0, 1, 2]])
    assert np.array_equal(predicted(run, "chosen.npy"), predicted(run, "image.npy"))


def test_every_format_gives_the_same_map(home, monkeypatch):
    run, _ = trained("svm")
    image = np.load("image.npy")[:33]
    np.save("first.npy", np.moveaxis(image, -1, 0))
    expected = predicted(run, "first.npy", bands_first=True)
    monkeypatch.setattr(raster, "_WINDOW_BYTES", 7000)
    for ending, write in WRITERS.items():
        write(path := Path(f"scene{ending}"), image)
        assert np.array_equal(predicted(run, path), expected), ending


def test_refusals_leave_no_file_and_keep_an_earlier_one(home, monkeypatch):
    run, _ = trained({"name": "tiny", "search": True}, search={"trials": 1})
    image = np.load("image.npy")
    np.save("fewer.npy", image[..., :5])
    np.save("dead.npy", np.where(np.arange(6) == 2, np.nan, image))
    write_geotiff("cut.tif", image)
    Path("cut.tif").write_bytes(Path("cut.tif").read_bytes()[:-9000])
    Path("map.tif").write_text("earlier")
    monkeypatch.setattr(raster, "_WINDOW_BYTES", 2000)
    before = set(Path().iterdir())
    for run_id, scene, output, message in [
        (run["run_id"], "fewer.npy", "map.tif", "has 5 bands, but the model was trained on 6"),
        (run["run_id"], "dead.npy", "map.tif", "has data in every band"),
        (run["run_id"], "cut.tif", "map.tif", "cut short"),
        (run["run_id"], "cut.tif", "cut.tif", "is the scene itself"),
        (run["run_id"], "image.npy", "map.png", r"ends in \.tif"),
        ("nonsense", "image.npy", "map.tif", "there is no run"),
        (mlflow_runs("trial")[0].info.run_id, "image.npy", "map.tif", "has no model"),
    ]:
        with pytest.raises(InputError, match=message):
            swathbench.predict(run_id, scene, output, overwrite=True)
    assert set(Path().iterdir()) == before
    assert Path("map.tif").read_text() == "earlier"


def test_an_edited_plugin_is_refused_and_the_runs_own_copy_works(home):
    run, files = trained()
    expected = predicted(run, "image.npy")
    Path("tiny.py").write_text(Path("tiny.py").read_text().replace("Tanh", "ReLU"))
    with pytest.raises(InputError, match="not the code that trained"):
        predicted(run, "image.npy")
    assert np.array_equal(predicted(run, "image.npy", plugin=files / "model/plugin/tiny.py"), expected)


def test_an_estimator_class_from_a_plugin_file_is_restored(home):
    Path("mine.py").write_text("""
import swathbench
from sklearn.neighbors import NearestCentroid
@swathbench.model("mine")
class Mine(NearestCentroid):
    def __init__(self):
        super().__init__()
""")
    run, files = trained("mine", plugins=["mine.py"])
    assert np.array_equal(predicted(run, "image.npy"), np.load(files / "map.npy"))


def test_real_salinas_a(home, real_data):
    shutil.copytree(real_data / "scenes", "data", copy_function=shutil.copyfile)
    run = run_here(study("svm", datasets=["salinas-a"]), data="data").iloc[0]
    assert run["test/oa"] > 95
    expected = np.load(swathbench.export("s", "out")[0] / "map.npy")
    assert np.array_equal(predicted(run, "data/SalinasA_corrected.mat"), expected)
    assert np.array_equal(predicted(run, "salinas-a", data="data"), expected)
