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
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio

import swathbench
from swathbench import InputError
from swathbench.platform.home import Home

from support import cli, edit, load_registered, mlflow_runs, run_here, write, write_photos

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

STORED = Path(__file__).parent / "stored"


def unpack(name):
    shutil.unpack_archive(STORED / f"{name}.zip")
    if not Path("photos").exists():
        write_photos(Path("photos"))
    return json.loads(Path("expected.json").read_bytes())


def assert_reports(expected):
    for name, runs in expected.items():
        now = json.loads(swathbench.report(name, "json"))
        assert [{key: run[key] for key in then} for run, then in zip(now, runs, strict=True)] == runs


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
