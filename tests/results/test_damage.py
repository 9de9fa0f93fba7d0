"""One bad record blocks nothing, and what is damaged is rebuilt."""

import errno
import json
import os
from pathlib import Path

import pytest

import swathbench
from swathbench import InputError
from swathbench.platform.errors import StoreUnavailableError
from swathbench.platform.home import Home
from swathbench.platform.results import outbox
from swathbench.platform.results.outbox import Outbox
from swathbench.platform.results.records import Record
from swathbench.platform.results.store import Store
from swathbench.tune import agenda

from support import client_of, mlflow_runs, run_here, saliency_study, study


def left_over(home, *names):
    """Records that a driver posted before it was killed."""
    store, folder = Store(Home(home)), Home(home).workspace("s").outbox
    folder.mkdir(parents=True)
    killed = Outbox(store, store.open_experiment("s"), folder, print)
    killed.close()
    for name in names:
        killed.post(Record(name, "outside", name, "FAILED", 1, 2, metrics={"m": 1}), {"file.txt": b"whole"})
    return folder


def rewrite(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


DAMAGE = {
    "empty": lambda it: (it / "record.json").write_bytes(b""),
    "zeros": lambda it: (it / "record.json").write_bytes(bytes(50)),
    "no record": lambda it: (it / "record.json").unlink(),
    "other JSON": lambda it: (it / "record.json").write_text("[]"),
    "a short file": lambda it: (it / "artifacts/file.txt").write_bytes(b"wh"),
    "a name that MLflow refuses": lambda it: rewrite(it / "record.json", metrics={"acc(%)": 1}),
    "a value that it refuses": lambda it: rewrite(it / "record.json", metrics={"m": "text"}),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_bad_record_is_set_aside_and_named_and_the_rest_goes_on(home, capsys, damage):
    folder = left_over(home, "bad", "good")
    damage(folder / "000000001")
    (folder / ".DS_Store").touch()
    assert list(run_here(study("position"))["status"]) == ["finished"]
    (aside,) = folder.parent.glob("set-aside/*")
    assert f"set aside in {aside}" in capsys.readouterr().err
    assert [run.info.run_name for run in mlflow_runs("outside") if run.info.status == "FAILED"] == ["good"]


def test_a_record_that_keeps_failing_holds_up_no_later_run(home, monkeypatch, capsys):
    folder, write = left_over(home, "bad"), Store.write

    def failing(store, experiment, record, *rest):
        if record.name == "bad":
            raise RuntimeError("error 500")
        return write(store, experiment, record, *rest)

    monkeypatch.setattr(Store, "write", failing)
    monkeypatch.setattr(outbox, "_RETRY_S", 0.01)
    assert list(run_here(study("position"))["status"]) == ["finished"]
    assert "bad still cannot be stored (error 500)" in capsys.readouterr().err
    assert (folder / "000000001/record.json").exists()


def test_a_run_that_mlflow_refuses_is_done_again_with_what_needs_it(home, photos, monkeypatch):
    run_record, written = agenda.run_record, saliency_study("tent", seeds=2)

    def spoilt(run, *rest):
        record, files = run_record(run, *rest)
        record.metrics |= {"bad(name)": 1} if (run.seed, run.source) == (0, None) else {}
        return record, files

    with monkeypatch.context() as patch:
        patch.setattr(agenda, "run_record", spoilt)
        frame = run_here(written)
    assert list(frame.loc[frame["status"] == "finished", "seed"]) == [1, 1, 1]
    assert set(run_here(written)["status"]) == {"finished"}


def test_a_run_deleted_while_the_study_runs_is_done_again(home, monkeypatch, capsys):
    timing_record = agenda.timing_record

    def deleting(run_ids, *rest):
        client_of(home).delete_run(run_ids[0])
        return timing_record(run_ids, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(agenda, "timing_record", deleting)
        frame = run_here(study("position", seeds=2))
    assert (list(frame["status"]), frame["cost/latency_ms"][1] > 0) == (["missing", "finished"], True)
    assert "was deleted meanwhile" in capsys.readouterr().err
    assert set(run_here(study("position", seeds=2))["status"]) == {"finished"}


@pytest.mark.parametrize("file", ["model/weights.safetensors", "map.npy"])
def test_a_run_with_a_damaged_file_is_done_again(home, trainings, capsys, file):
    first = run_here(study("tiny", "position"))["run_id"]
    os.truncate(Home(home).run_folder(first[0]) / file, 100)
    if file.startswith("model"):
        with pytest.raises(InputError, match=r"cut short\. Run its study again"):
            swathbench.predict(first[0], "image.npy", "map.tif")
    assert "<img" in swathbench.report("s", "html")
    assert [folder.parent.name for folder in swathbench.export("s", "out")] == ["position"]

    second = run_here(study("tiny", "position"))["run_id"]
    assert (second[0] != first[0], second[1], trainings) == (True, first[1], ["tiny", "position", "tiny"])
    assert f"run {first[0]} is set aside" in capsys.readouterr().err


def test_a_damaged_plan_and_workspace_are_rebuilt(home, trainings):
    written = study({"name": "svm", "search": True}, search={"trials": 2})
    first = run_here(written)
    (search,), workspace = mlflow_runs("search"), Home(home).workspace("s")
    open_trial = workspace.open_trials / f"{search.data.tags['swathbench.search']}-2.json"
    for file in (*home.glob("artifacts/*/artifacts/plans/*"), workspace.folder / "running.json", open_trial):
        file.write_text('{"cut sho')
    with pytest.raises(InputError, match="Run the study again"):
        swathbench.report("s")
    assert run_here(written)["run_id"].equals(first["run_id"])
    assert len(trainings) == 3

    client_of(home).delete_tag(mlflow_runs("trial")[0].info.run_id, "swathbench.chosen")
    assert list(run_here(written, {"search.trials": 3})["status"]) == ["finished"]


def test_an_empty_database_is_made_again(project):
    Path("swathbench-runs").mkdir()
    Path("swathbench-runs/mlflow.db").touch()
    assert list(run_here(study("position"))["status"]) == ["finished"]


def test_a_runs_files_are_on_disk_before_it_counts_as_finished(home, monkeypatch):
    from mlflow import MlflowClient

    synced, fsync, terminate, checked = set(), os.fsync, MlflowClient.set_terminated, []

    def checking(client, run_id, *rest):
        folder = Home(home).run_folder(run_id)
        checked.append([path.stat().st_ino in synced for path in (folder.parent, folder, *folder.rglob("*"))])
        terminate(client, run_id, *rest)
        synced.clear()  # a later file may get the number of one that has been removed

    monkeypatch.setattr(os, "fsync", lambda file: synced.add(os.fstat(file).st_ino) or fsync(file))
    monkeypatch.setattr(MlflowClient, "set_terminated", checking)
    run_here(study("position"))
    assert len(checked[-1]) > 10
    assert all(map(all, checked))


def test_a_full_disk_ends_a_run_with_a_message_and_loses_nothing(home, monkeypatch):
    write_bytes, maps = Path.write_bytes, []

    def filling(path, content):
        maps.extend([path] * content.startswith(b"code,class"))
        if len(maps) > 1:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write_bytes(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", filling)
        with pytest.raises(StoreUnavailableError, match="No space left"):
            run_here(study("position", seeds=2))
    assert not list(home.rglob("*.part"))
    assert "1 runs to do; 1 already done" in swathbench.dry_run(study("position", seeds=2))


@pytest.mark.parametrize("file", ["test-masks/03.png", "test-images/03.png"])
def test_a_damaged_test_file_is_found_before_training(home, photos, trainings, file):
    os.truncate(photos / file, (photos / file).stat().st_size // 2)
    with pytest.raises(InputError, match=f"{file}.*cut short"):
        run_here(saliency_study())
    assert not trainings
