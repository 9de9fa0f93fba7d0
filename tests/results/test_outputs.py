"""No command replaces what it should keep, and none leaves part of a file."""

import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import swathbench
from swathbench import InputError

from scene_files import write_geotiff
from support import FIELD, cli, contents, run_here, saliency_study, save, study

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


@pytest.fixture
def commands(home):
    write_geotiff("labels.tif", np.load("labels.npy").astype(np.int16)[..., None])
    datasets = [FIELD | {"labels": "labels.tif"}]
    frame = run_here(save(study({"name": "svm", "C": {"choice": [1]}}, "position", datasets=datasets)))
    return [
        ("report", "s"),
        ("winners", "s"),
        ("schema",),
        *(("predict", run_id, "image.npy") for run_id in frame["run_id"]),
    ]


def test_a_command_replaces_only_its_own_files_unless_it_is_told_to(commands):
    Path("out.tif").write_text("the user's")
    for words in commands[:4]:
        before = Path("out.tif").read_bytes()
        with pytest.raises(InputError, match="--overwrite"):
            cli(*words, "-o", "out.tif")
        assert Path("out.tif").read_bytes() == before
        cli(*words, "-o", "out.tif", "--overwrite")
        assert Path("out.tif").read_bytes() != before
    cli(*commands[4], "-o", "out.tif")

    cli("report", "s", "-o", "table.txt", "--figures", "figures")
    cli("report", "s", "-o", "table.txt", "--figures", "figures", "--row", "position")
    assert "svm" not in Path("table.txt").read_text()
    for edited in (Path("table.txt"), *Path("figures").glob("*maps.png")):
        edited.write_text("edited")
        with pytest.raises(InputError, match=f"{edited} already exists"):
            cli("report", "s", "-o", "table.txt", "--figures", "figures")


def test_a_studys_inputs_and_the_store_are_never_replaced(commands, project, tmp_path_factory, monkeypatch):
    Path("link.tif").symlink_to("labels.tif")
    os.link("labels.tif", "hard.tif")
    before = contents(project)
    for target in ("labels.tif", "link.tif", "hard.tif", "study.yaml", "tiny.py", "swathbench-runs/mlflow.db"):
        for words in commands[: 4 if target.endswith(".tif") else 2]:
            with pytest.raises(InputError, match="never replaced"):
                cli(*words, "-o", target, "--overwrite")
    assert contents(project) == before

    monkeypatch.chdir(shutil.copytree(project, tmp_path_factory.mktemp("copy") / "project"))
    with pytest.raises(InputError, match="input of the study 's'"):
        cli(*commands[3], "-o", "labels.tif", "--overwrite")


def test_maps_and_corrupted_images_never_replace_a_datasets(home, photos):
    (run_id,) = run_here(saliency_study())["run_id"]
    before = contents(photos)
    for folder in ("test-masks", "test-images"):
        with pytest.raises(InputError, match="never replaced"):
            swathbench.predict(run_id, photos / "test-images", photos / folder, overwrite=True)
        with pytest.raises(InputError, match="never replaced"):
            swathbench.corrupt(photos / "test-images", photos / folder, "contrast", overwrite=True)
    assert contents(photos) == before

    swathbench.corrupt(photos / "test-images", "out", "contrast")
    corrupted = contents("out")
    swathbench.predict(run_id, photos / "test-images", "out", overwrite=True)
    assert contents("out").keys() == corrupted.keys()
    assert contents("out") != corrupted


def test_a_second_export_leaves_nothing_of_the_first(home, monkeypatch):
    written = study({"name": "tiny", "fault": "unless-fixed"}, "svm", seeds=2)
    run_here(written)
    notes = swathbench.export("s", "out")[0] / "notes.txt"
    notes.write_text("the user's")
    monkeypatch.setenv("FIXED", "1")
    run_here(written, {"seeds": 1, "models": "tiny"})
    swathbench.export("s", "out")
    swathbench.export("s", "afresh")
    assert contents("out") == contents("afresh") | {"field/random/tiny/seed-0/notes.txt": b"the user's"}
    assert not Path("out/field/random/svm").exists()

    run_here(study("position", name="other"))
    with pytest.raises(InputError, match="--overwrite"):
        swathbench.export("other", "afresh")
    assert not Path("afresh/field/random/position").exists()
    swathbench.export("other", "afresh", overwrite=True)
    assert [it.name for it in Path("afresh/field/random").iterdir()] == ["position"]


def test_an_export_keeps_the_masks_that_a_study_reads(home):
    run_here(study("position"))
    (folder,) = swathbench.export("s", "out")
    masks = {part: str(folder / f"split/{part}.npy") for part in ("train", "test")}
    run_here(study("position", name="fixed", splits=[{"name": "fixed", **masks}]))
    run_here(study("position", split_seed=5))
    with pytest.raises(InputError, match="input of the study 'fixed'"):
        swathbench.export("s", "out", overwrite=True)


def test_a_disk_that_fills_leaves_no_part_of_a_file(commands, project, monkeypatch):
    cli("report", "s", "-o", "table.txt")
    cli("export", "s", "-o", "earlier")
    run_here("study.yaml", {"split_seed": 3})
    before, write_bytes, room = contents(project), Path.write_bytes, [0]

    def filling(path, content):
        if (left := room.pop()) > 0:
            room.append(left - 1)
            return write_bytes(path, content)
        write_bytes(path, content[:10])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", filling)
    for files, words in [
        (0, ("report", "s", "-o", "table.txt")),
        (1, ("report", "s", "--figures", "new/figures")),
        (0, (*commands[3], "-o", "new/map.tif")),
        (5, ("export", "s", "-o", "earlier")),
    ]:
        room[:] = [files]
        with pytest.raises(InputError, match="No space left"):
            cli(*words)
        assert contents(project) == before
        assert not Path("new").exists()


@pytest.mark.parametrize("name", ["a@b", "a/b", "a:b", "a?b", " ", "a\nb"])
def test_register_refuses_a_name_that_would_not_load(home, name):
    with pytest.raises(InputError, match="cannot name a model"):
        swathbench.register("any", name)
