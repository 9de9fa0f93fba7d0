"""Options count by what they hold, and what decides no result follows the study without training again."""

import csv
import os
from pathlib import Path

import numpy as np
import pytest
import rasterio
from torch import nn

import swathbench
from swathbench.platform.identity import options

from support import FIELD, client_of, edit, plan, run_here, saliency_study, study, write

PLUGIN = """
from pathlib import Path
from typing import Any, Literal
import swathbench
from sklearn.linear_model import RidgeClassifier

@swathbench.model("mine")
def mine(
    text: str = "", path: Path | None = None, paths: list[Path] = (), anything: Any = None,
    word: Literal["alpha"] = "alpha", log: str = "",
):
    if log:
        open(log, "a").write("built")
    return RidgeClassifier()
"""


def mine(**values):
    write({"mine.py": PLUGIN})
    return study({"name": "mine", **values}, plugins=["mine.py"])


def key(written):
    planned = plan(written)
    return (planned.searches or planned.runs)[0].key


@pytest.mark.parametrize(
    "values",
    [
        {"text": "files/a.txt"},
        {"text": "files"},
        {"text": "~/files/a.txt"},
        {"text": {"choice": ["files/a.txt", "other"]}},
        {"path": "files/a.txt"},
        {"paths": ["image.npy", "files/a.txt"]},
        {"anything": {"deep": [{"down": "files/a.txt"}], "n": 1}},
        {"anything": {"files/a.txt": 0.5, "image.npy": 0.5}},
    ],
    ids=str,
)
def test_a_file_counts_by_its_content_whatever_the_options_type(project, monkeypatch, values):
    monkeypatch.setenv("HOME", str(project))
    write({"files/a.txt": "1"})
    before, status = key(mine(**values)), Path("files/a.txt").stat()
    write({"files/a.txt": "1"})
    assert key(mine(**values)) == before
    write({"files/a.txt": "2"})
    os.utime("files/a.txt", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert key(mine(**values)) != before


def test_a_word_is_not_taken_for_a_file(project):
    before = key(mine(text="x" * 5000 + "\0"))
    write({"alpha": "a file that has the name of a choice"})
    assert key(mine(text="x" * 5000 + "\0")) == before


def test_a_folder_past_the_limit_is_never_reused(project, monkeypatch):
    monkeypatch.setattr(options, "MOST_FILES", 1)
    write({"files/a": "", "files/b": ""})
    assert key(mine(text="files")) != key(mine(text="files"))
    assert "too much to hash" in plan(mine(text="files")).warnings[0]


def test_an_object_given_as_an_option_counts_by_its_code_and_state(project):
    values = [lambda: 1, lambda: 2, nn.LeakyReLU, nn.ReLU, nn.LeakyReLU(0.1), nn.LeakyReLU(0.2)]
    assert len({key(mine(anything=value)) for value in values}) == len(values)
    assert len(plan(mine(anything={"grid": values[:2]})).rows) == 2


def test_a_run_whose_file_changed_meanwhile_is_shown_but_not_reused(home, trainings, capsys):
    for _ in range(2):
        write({"log.txt": ""})
        frame = run_here(mine(log="log.txt"))
        assert frame["status"][0] == "finished"
    assert trainings == ["mine"] * 2
    assert "log.txt changed while the study ran" in capsys.readouterr().err


def test_adapted_runs_and_trials_are_redone_on_other_weights(home, photos):
    written = saliency_study({"name": "tent", "search": True}, search={"trials": 2})
    before = run_here(written)
    client_of(home).delete_run(before["run_id"][0])
    assert set(swathbench.results("s")["status"]) == {"missing"}
    assert "3 runs and 2 trials to do" in swathbench.dry_run(written)
    after = run_here(written)
    assert set(after["status"]) == {"finished"}
    assert set(after["run_id"]).isdisjoint(before["run_id"])
    assert "0 runs and 0 trials to do" in swathbench.dry_run(written)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_class_names_and_labels_follow_the_study(home, trainings):
    left = np.indices((40, 40))[1] < 20
    np.save("train.npy", left)
    np.save("test.npy", ~left & (np.load("labels.npy") != 7))
    splits = [{"name": "fixed", "train": "train.npy", "test": "test.npy"}]
    run_here(study("svm", datasets=[FIELD | {"class_names": ["same", "same", "rye"]}], splits=splits))
    named = FIELD | {"class_names": {3: "=wheat", 7: "maize"}, "label": "farm"}
    run_id = run_here(study({"name": "svm", "label": "Ours"}, datasets=[named], splits=splits))["run_id"][0]

    assert trainings == ["svm"]
    report = swathbench.report("s", layout="per-class")
    assert all(text in report for text in ("=wheat", "class 11", "Ours", "farm"))
    assert "rye" not in report
    (folder,) = swathbench.export("s", "out")
    legend, confusion = (
        list(csv.reader((folder / it).read_text().splitlines())) for it in ("classes.csv", "confusion.csv")
    )
    assert [row[1] for row in legend[1:]] == confusion[0][1:] == ["'=wheat", "maize", "class 11"]
    assert "maize" in (folder / "model/model.json").read_text()
    with rasterio.open(swathbench.predict(run_id, "image.npy", "map.tif")) as file:
        assert file.tags(1) == {"class_3": "=wheat", "class_7": "maize", "class_11": "class 11"}
    assert "Not tested, so not in AA: maize." in report


@pytest.mark.parametrize("model", ["tiny", "svm"])
def test_the_map_is_extended_from_the_stored_model(home, trainings, model):
    first = run_here(study({"name": model, "map": "labelled"}))
    assert (np.load(swathbench.export("s", "out")[0] / "map.npy") < 0).any()
    assert "0 runs and 1 maps to do" in swathbench.dry_run(study(model))
    assert run_here(study(model))["run_id"][0] == first["run_id"][0]
    assert "0 runs to do" in swathbench.dry_run(study(model))
    assert trainings == [model]

    run_here(study(model), home="afresh")
    extended, afresh = (swathbench.export("s", f"out{at}", home=it)[0] for at, it in enumerate((home, "afresh")))
    for file in ("map.npy", "map.png"):
        assert (extended / file).read_bytes() == (afresh / file).read_bytes()


def test_another_space_in_the_plugin_leaves_unsearched_runs_alone(project):
    before = key(study("tiny"))
    edit("tiny.py", "[4, 8, 16]", "[4, 8]")
    assert key(study("tiny")) == before
