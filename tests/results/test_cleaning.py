import shutil
from pathlib import Path

import numpy as np
import pytest

import swathbench
from swathbench import InputError
from swathbench.platform.home import Home
from swathbench.platform.results.cleaning import find_leftovers, remove
from swathbench.platform.results.store import Store

from support import FIELD, cli, client_of, contents, edit, load_registered, run_here, saliency_study, save, study


def stale(home="swathbench-runs"):
    found = find_leftovers(Store(Home.choose(home)), None, None)
    return {it.run.run_id for leftovers in found for it in leftovers.stale_runs}


def change_the_data():
    np.save("image.npy", np.load("image.npy") + 1)


def test_clean_lists_each_run_and_deletes_no_other(home, capsys):
    first = run_here(file := save(study("position", seeds=2)))
    change_the_data()
    run_here(file)
    store = Store(Home(home))
    (listed,) = find_leftovers(store, None, None)
    assert [row[0] for row in listed.table().rows] == list(first["run_id"])

    change_the_data()
    second = set(swathbench.results("s")["run_id"])
    run_here(file)
    swathbench.register(first["run_id"][0], "kept")
    assert remove(store, listed) == 1
    assert stale() == second
    assert [Home(home).run_folder(it).exists() for it in first["run_id"]] == [True, False]
    assert load_registered("models:/kept/1", home).predict(np.load("image.npy")).shape == (40, 40)


def test_a_model_registered_through_mlflow_is_kept(home):
    run_id = run_here(study("position"))["run_id"][0]
    client_of(home).create_registered_model("theirs")
    client_of(home).create_model_version("theirs", f"runs:/{run_id}/model")
    change_the_data()
    run_here(study("position"))
    assert stale() == set()
    client_of(home).delete_registered_model("theirs")
    assert stale() == {run_id}


def test_a_run_that_another_starts_from_is_kept(home, photos):
    (source,) = run_here(saliency_study())["run_id"]
    run_here(saliency_study(models=[{"name": "spot", "from_run": source}], name="later"))
    run_here(saliency_study(models=[{"name": "spot", "width": 2}], name="later"))
    edit("spot.py", ".relu()", ".tanh()")
    run_here(saliency_study())
    assert stale() == set()


def test_a_narrowed_run_and_the_whole_study_each_keep_their_results(home):
    file = save(study("tiny", "position", seeds=2))
    whole = run_here(file)
    edit("tiny.py", "nn.Tanh()", "nn.ReLU()")
    run_here(file, {"seeds": 1, "models": "tiny"})
    run_here(file, {"seeds": 1, "models": "position", "datasets.field.drop_bands": [1]})
    assert stale() == set()
    run_here(file)
    assert stale() == set(whole["run_id"][:2])


def test_other_options_of_a_dataset_are_not_changed_data(home):
    run_here(save(study("position")))
    run_here(save(study("position", datasets=[FIELD | {"drop_bands": [1]}])))
    assert stale() == set()


def test_cleaning_a_copy_by_its_uri_leaves_the_original(home, monkeypatch):
    run_here(study("position"))
    original = contents(home)
    shutil.copytree(home, "copy")
    change_the_data()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///copy/mlflow.db")
    run_here(study("position"))
    cli("clean", "--yes")
    assert len(list(Path("copy").glob("artifacts/*/artifacts/map.png"))) == 1
    assert contents(home) == original


def test_files_outside_the_results_folder_are_never_deleted(project):
    places = {"tracking_uri": f"sqlite:///{project}/other.db", "home": "first"}
    run_here(study("position"), **places)
    change_the_data()
    run_here(study("position"), **places)
    before = contents("first/artifacts")
    cli("clean", "--yes", "--home", "second", "--tracking-uri", places["tracking_uri"])
    assert not find_leftovers(Store(Home.choose("second", places["tracking_uri"])), None, None)
    assert contents("first/artifacts") == before


@pytest.fixture
def farms(home):
    for number in (1, 2):
        Path(f"farm{number}").mkdir()
        np.save(f"farm{number}/image.npy", np.load("image.npy") + number)
        shutil.copy("labels.npy", f"farm{number}")
        save(study("position", plugins=[]), f"farm{number}/study.yaml")
    return run_here("farm1/study.yaml")


def test_another_study_cannot_take_a_name(farms):
    save(study("svm", plugins=[]), "farm1/other.yaml")
    for other in ("farm2/study.yaml", "farm1/other.yaml", study("position")):
        for attempt in (run_here, swathbench.dry_run):
            with pytest.raises(InputError, match=r"belongs to another study.*farm1/study\.yaml.*name="):
                attempt(other)
    run_here("farm2/study.yaml", {"name": "second"})
    assert swathbench.results("s")["run_id"].equals(farms["run_id"])
    assert stale() == set()


def test_a_study_keeps_its_name_when_it_is_edited_moved_or_copied(farms):
    shutil.copytree("farm1", "copied")
    assert run_here("copied/study.yaml")["run_id"].equals(farms["run_id"])
    edit("copied/study.yaml", '"position"', '"position", "svm"')
    Path("copied/study.yaml").rename("copied/renamed.yaml")
    assert len(run_here("copied/renamed.yaml")) == 2
    shutil.copy("farm2/image.npy", "copied")
    assert set(run_here("copied/renamed.yaml")["status"]) == {"finished"}
