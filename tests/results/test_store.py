import shutil
from pathlib import Path

import pytest

import swathbench
from swathbench import InputError
from swathbench.platform.home import Home
from swathbench.platform.results.cleaning import find_leftovers, remove
from swathbench.platform.results.lease import only_driver
from swathbench.platform.results.outbox import Outbox
from swathbench.platform.results.records import FORMAT, Record
from swathbench.platform.results.store import Store

from support import client_of, mlflow_runs, run_here, study


def test_a_run_records_all_that_is_needed_to_trust_it(home):
    results = run_here(study("tiny", "position"))
    run, other = mlflow_runs()
    assert run.info.status == "FINISHED"
    assert {
        "model": "tiny",
        "dataset": "field",
        "split": "random",
        "seed": "0",
        "width": "8",
    }.items() <= run.data.params.items()
    assert run.data.params["precision"] in ("bf16", "fp32")
    assert {"hardware", "version.torch", "swathbench.data", "swathbench.format"} <= run.data.tags.keys()
    assert run.data.tags["split.hash"] == other.data.tags["split.hash"]
    assert run.data.metrics["test/oa"] == results["test/oa"][0]
    assert {name[4:] for name in run.data.metrics if name.startswith("val/")} == {
        name[5:] for name in run.data.metrics if name.startswith("test/")
    }
    assert [point.step for point in client_of(home).get_metric_history(run.info.run_id, "epoch/loss")] == [1, 2, 3]
    files = {file.path for file in client_of(home).list_artifacts(run.info.run_id)}
    assert files == {
        "classes.csv",
        "confusion.csv",
        "map.npy",
        "map.png",
        "model",
        "operations.json",
        "scene.png",
        "split",
    }


def test_only_what_is_missing_runs_in_this_study_or_another(home):
    first = run_here(study("tiny", "position"))
    assert "0 runs to do; 2 already done" in swathbench.dry_run(study("position", "tiny"))
    assert set(run_here(study("position", "tiny"))["run_id"]) == set(first["run_id"])
    more = run_here(study({"name": "tiny", "label": "Ours"}, name="other", seeds=2))
    assert more["run_id"][0] == first["run_id"][0]
    assert len(mlflow_runs()) == 3
    assert "Ours" in swathbench.report("other")


def test_precision_is_part_of_the_identity_and_auto_accepts_either(home):
    ids = [run_here(study({"name": "tiny", "precision": it}))["run_id"][0] for it in ("bf16", "auto", "fp32")]
    assert ids[0] == ids[1] != ids[2]


def test_a_failure_is_recorded_and_retried_and_stops_nothing(home, monkeypatch):
    written = study({"name": "tiny", "fault": "unless-fixed"}, "position")
    assert run_here(written)["status"].tolist() == ["failed", "finished"]
    assert "seed 0 failed: RuntimeError: this model is broken" in swathbench.report("s")
    assert "tiny.py" in (swathbench.export("s", "out")[0] / "traceback.txt").read_text()
    monkeypatch.setenv("FIXED", "1")
    assert run_here(written)["status"].tolist() == ["finished", "finished"]
    assert [run.info.status for run in mlflow_runs()] == ["FAILED", "FINISHED", "FINISHED"]


@pytest.mark.parametrize("name", ["moved", "a b/é 100%41 #1?"])
def test_a_home_can_be_moved(home, name):
    run_here(study("position"))
    expected = swathbench.report("s")
    Path(name).parent.mkdir(exist_ok=True)
    shutil.move(home, name)
    assert swathbench.report("s", home=name) == expected
    run_here(study("position", seeds=2), home=name)
    assert all((folder / "map.png").exists() for folder in swathbench.export("s", "out", home=name))
    assert not home.exists()


def test_reading_creates_nothing(project):
    with pytest.raises(InputError, match="no results"):
        swathbench.report("s")
    assert "1 runs to do" in swathbench.dry_run(study("position"))
    assert not Path("swathbench-runs").exists()


def test_the_environment_chooses_the_home_and_the_store(project, monkeypatch):
    monkeypatch.setenv("SWATHBENCH_HOME", "elsewhere")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{project}/other.db")
    run_here(study("position"))
    (run,) = mlflow_runs(uri=uri)
    assert "elsewhere/artifacts" in run.info.artifact_uri
    with pytest.raises(InputError, match="Did you mean 's'"):
        swathbench.report("ss")


def test_a_study_deleted_in_mlflow_starts_afresh(home):
    first = run_here(study("position"))
    client_of(home).delete_experiment(client_of(home).get_experiment_by_name("s").experiment_id)
    assert run_here(study("position"))["run_id"][0] != first["run_id"][0]


def test_a_newer_format_is_refused(home):
    client_of(home).set_tag(run_here(study("position"))["run_id"][0], "swathbench.format", FORMAT + 1)
    with pytest.raises(InputError, match="newer swathbench"):
        swathbench.report("s")


def test_a_second_driver_of_one_study_is_turned_away(home):
    with Home(home).workspace("s").locked(), pytest.raises(InputError, match="already running"):
        run_here(study("position"))


def test_an_upload_cut_off_by_a_crash_is_completed_not_duplicated(home, tmp_path):
    store = Store(Home(home))
    experiment, folder = store.open_experiment("s"), tmp_path / "outbox"
    folder.mkdir()
    record = Record("abc", "run", "name", "FINISHED", 1, 2, params={"a": "1"}, metrics={"m": 3})
    store.write(experiment, Record("abc", "run", "name", "RUNNING", 1, 2, params={"a": "1"}), folder / "none", False)
    crashed = Outbox(store, experiment, folder, print)
    crashed.close()
    crashed.post(record, {"file.txt": b"kept"})

    restarted = Outbox(store, experiment, folder, print)
    restarted.flush()
    restarted.close()

    (run,) = mlflow_runs()
    assert (run.info.status, run.data.metrics) == ("FINISHED", {"m": 3})
    assert Path(client_of(home).download_artifacts(run.info.run_id, "file.txt")).read_bytes() == b"kept"
    assert not list(folder.iterdir())


def test_clean_takes_stale_runs_and_checkpoints_and_nothing_else(home):
    before = run_here(study("tiny", "position", seeds=2))
    Path("tiny.py").write_text(Path("tiny.py").read_text().replace("nn.Tanh()", "nn.ReLU()"))
    after = run_here(study("tiny", "position"))
    assert set(before["run_id"]) & set(after["run_id"]) == {before["run_id"][2]}
    checkpoint = Path(Home(home).workspace("s").checkpoint_place(None), "half.safetensors")
    checkpoint.write_bytes(b"0")

    store = Store(Home(home))
    with only_driver(store, store.experiment("s"), "s"):
        assert not find_leftovers(store, None, None)
    (leftovers,) = find_leftovers(store, None, None)
    remove(store, leftovers)

    assert {run.info.run_id for run in mlflow_runs()} == {*before["run_id"][2:], *after["run_id"]}
    assert not checkpoint.exists()
    assert len(list(home.glob("artifacts/*/artifacts/map.png"))) == 3
