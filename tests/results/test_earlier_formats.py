"""Results folders as earlier releases wrote them. Never rewrite one: add an archive for each new format version.

Each holds the studies `scene` and `images` on the generated test data, its plugin files, and `expected.json`: the two
studies' JSON reports at the time.

| Archive | `scene` | `images` |
| format-1 | tiny, svm | spot with tent |
| format-1-searches | tiny searched, guided-lda (registered as `lda`), frm-snn with `map: labelled` | tent searched |

The second has its study files too, and its photos, whose bytes differ between versions of Pillow.
"""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio

import swathbench
from swathbench import InputError
from swathbench.platform.home import Home

from scene_files import write_geotiff
from support import cli, edit, load_registered, mlflow_runs, plan, run_here, saliency_study, write, write_photos

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

STORED = Path(__file__).parent / "stored"
RENAMED = {"cost/memory_mib": "cost/memory_format_1_mib"}
RENAMED_IF_SPIKING = {
    "cost/energy_uj": "cost/energy_neurobench_uj",
    "cost/energy_paper_uj": "cost/energy_paper_format_1_uj",
    "cost/energy_memory_uj": "cost/energy_memory_format_1_uj",
}


def unpack(name):
    shutil.unpack_archive(STORED / f"{name}.zip")
    if not Path("photos").exists():
        write_photos(Path("photos"))
    return json.loads(Path("expected.json").read_bytes())


def assert_reports(expected):
    for name, runs in expected.items():
        now = json.loads(swathbench.report(name, "json"))
        for run, then in zip(now, runs, strict=True):
            assert {key: run[key] for key in then if key != "metrics"} == {
                k: v for k, v in then.items() if k != "metrics"
            }
            renamed = RENAMED | (RENAMED_IF_SPIKING if "ops/firing_rate" in then["metrics"] else {})
            assert {renamed.get(metric, metric): value for metric, value in then["metrics"].items()}.items() <= run[
                "metrics"
            ].items()
            assert not renamed.keys() & run["metrics"].keys()


@pytest.mark.parametrize("archive", sorted(file.stem for file in STORED.glob("*.zip")))
def test_results_and_models_still_open(archive, project):
    assert_reports(expected := unpack(archive))
    assert all("<img" in swathbench.report(name, "html") for name in expected)

    for run, folder in zip(expected["scene"], swathbench.export("scene", "out"), strict=True):
        stored = np.load(folder / "map.npy")
        with rasterio.open(swathbench.predict(run["run_id"], "image.npy", "map.tif", plugin="tiny.py")) as file:
            assert (file.read(1) == stored)[stored >= 0].mean() > 0.999
    adapted = expected["images"][-1]
    maps = swathbench.predict(adapted["run_id"], "photos/test-images", "maps", plugin="spot.py")
    assert swathbench.score(maps, "photos/test-masks")["test/s"] == pytest.approx(
        adapted["metrics"]["test/s"], abs=1e-3
    )


def test_a_format_1_model_reads_stored_numbers_and_refuses_other_units(project, capsys):
    run_id = next(run["run_id"] for run in unpack("format-1")["scene"] if run["model"] == "svm")
    image = np.load("image.npy")
    write_geotiff("tagged.tif", image, edit=lambda file: setattr(file, "scales", [0.5] * 6))
    with (
        rasterio.open(swathbench.predict(run_id, "image.npy", "plain.tif")) as plain,
        rasterio.open(swathbench.predict(run_id, "tagged.tif", "map.tif", confidence="sure.tif")) as tagged,
    ):
        assert np.array_equal(plain.read(), tagged.read())
    assert "not calibrated" in capsys.readouterr().err
    np.save("small.npy", image / 10_000)
    with pytest.raises(swathbench.InputError, match="10,000 times smaller"):
        swathbench.predict(run_id, "small.npy", "map.tif")


def test_runs_and_searches_of_format_1_are_reused_and_continued(project, trainings):
    expected = unpack("format-1-searches")
    before = len(mlflow_runs(None))
    for name in expected:
        assert "0 runs and 0 trials to do" in swathbench.dry_run(f"{name}.yaml")
        run_here(f"{name}.yaml")
    assert (trainings, len(mlflow_runs(None))) == ([], before)
    assert_reports(expected)
    cli("clean", "--yes")
    assert len(mlflow_runs(None)) == before
    assert load_registered("models:/lda/1", "swathbench-runs").predict(np.load("image.npy")).shape == (40, 40)

    with Path("tiny.py").open("a") as file:
        file.write("\n@swathbench.model('another')\ndef another(): pass\n")
    swathbench.predict(expected["scene"][0]["run_id"], "image.npy", "map.tif", plugin="tiny.py")
    run_here("scene.yaml", {"search.trials": 4, "models.frm-snn.map": "scene"})
    assert trainings in (["tiny"], ["tiny"] * 2)  # the new trial, and its run if it won
    assert (np.load(swathbench.export("scene", "out")[2] / "map.npy") > 0).all()


def test_earlier_energy_has_a_column_of_its_own_until_it_is_counted_again(project, trainings):
    then = unpack("format-1-searches")["scene"][2]["metrics"]
    text = swathbench.report("scene")
    assert all(words in text for words in ("Est. µJ neurobench", "paper 0.1", "Train MiB 0.1", "run --retime"))
    assert re.search(r"\d+ training, \d+ validation and [\d,]+ test pixels", text)

    now = run_here("scene.yaml", retime=True).iloc[2]
    assert (trainings, now["test/oa"]) == ([], then["test/oa"])
    assert now["cost/energy_neurobench_uj"] == pytest.approx(then["cost/energy_uj"], rel=1e-3)
    assert now["cost/energy_uj"] <= now["cost/energy_neurobench_uj"]
    assert "paper 0.1" not in swathbench.report("scene")
    assert "0 runs and 0 trials to do" in swathbench.dry_run("scene.yaml")


def test_a_format_1_model_is_not_scored_on_its_own_training_images(project):
    run_id = unpack("format-1-searches")["images"][0]["run_id"]
    write_photos(Path("others"), counts=(40, 30))
    swapped = {"name": "swapped", "train_images": "others/test-images", "train_masks": "others/test-masks"}
    swapped |= {"test_images": "photos/train-images", "test_masks": "photos/train-masks"}
    with pytest.raises(InputError, match="was trained on test images of swapped"):
        plan(saliency_study(models=[{"name": "spot", "from_run": run_id}], datasets=[swapped]))


def test_a_study_still_reports_after_another_has_migrated_its_runs(project, trainings):
    expected = unpack("format-1-searches")
    run_here("scene.yaml", {"name": "other"})
    assert trainings == []
    assert_reports(expected)


def test_format_1_is_not_reused_where_its_results_may_not_stand(project):
    expected = unpack("format-1-searches")
    os.truncate(Home.choose().run_folder(expected["scene"][2]["run_id"]) / "model/weights.safetensors", 2000)
    edit("tiny.py", "nn.Tanh()", "nn.ReLU()")
    assert "2 runs and 3 trials to do; 1 already done" in swathbench.dry_run("scene.yaml")
    with pytest.raises(InputError, match="not the code that trained"):
        swathbench.predict(expected["scene"][0]["run_id"], "image.npy", "map.tif", plugin="tiny.py")


def test_the_inputs_of_a_format_1_study_are_protected(project):
    unpack("format-1-searches")
    write({"notes.txt": ""})
    cli("report", "scene", "-o", "notes.txt", "--overwrite")
    for target in ("labels.npy", "tiny.py", "photos/test-masks/00.png"):
        with pytest.raises(InputError, match="never replaced"):
            cli("report", "scene", "-o", target, "--overwrite")
