"""A results folder works wherever it is, for whoever may use it, and under whichever MLflow."""

import os
import random
import shutil
import signal
import sqlite3
import stat
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import swathbench
from swathbench import InputError
from swathbench.platform.home import Home
from swathbench.platform.results import lease
from swathbench.platform.results.store import Store

from support import cli, client_of, contents, load_registered, run_here, save, study, write

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

WITH_A_FILE = """
from pathlib import Path
import swathbench
from sklearn.tree import DecisionTreeClassifier
@swathbench.model("mine")
def mine(settings: Path, depth: int = 2):
    return DecisionTreeClassifier(max_depth=depth, random_state=int(settings.read_text()))
"""


def test_a_project_can_be_moved_with_its_search_and_its_registered_model(home, project, monkeypatch):
    write({"mine.py": WITH_A_FILE, "settings.txt": "1"})
    model = {"name": "mine", "settings": "settings.txt", "depth": {"uniform": [1, 9]}}
    (run_id,) = run_here(save(study(model, plugins=["mine.py"], search={"trials": 2})))["run_id"]
    swathbench.predict(run_id, "image.npy", "before.tif")
    monkeypatch.chdir(shutil.move(project, project.with_name(f"{project.name} moved")))

    assert swathbench.predict(run_id, "image.npy", "after.tif").read_bytes() == Path("before.tif").read_bytes()
    assert "1 trials to do" in swathbench.dry_run("study.yaml", {"search.trials": 3})
    assert list(run_here("study.yaml", {"search.trials": 3})["status"]) == ["finished"]
    assert not project.exists()


@pytest.mark.parametrize("name", ["field model", "é #1 100% a.b+c", "7"])
def test_a_registered_model_loads_from_a_moved_folder_with_no_command_between(home, name):
    uri = swathbench.register(run_here(study("tiny"))["run_id"][0], name)
    expected = np.load(swathbench.export("s", "out")[0] / "map.npy")
    moved = shutil.move(home, "My Results")
    before = contents(f"{moved}/artifacts")
    assert np.array_equal(load_registered(uri, moved).predict(np.load("image.npy")), expected)
    assert contents(f"{moved}/artifacts") == before


def test_reading_a_copy_writes_nothing_and_needs_no_original(home):
    file = save(study({"name": "tiny", "search": True}, search={"trials": 2}))
    (run_id,) = run_here(file)["run_id"]
    copy = Path(shutil.move(home, "copy"))

    def state():
        return contents(copy), {path: path.stat().st_mtime_ns for path in (copy, *copy.rglob("*"))}

    before = state()
    for words in (
        *((command, "s") for command in ("report", "status", "runs", "winners")),
        ("report", "s", "-o", "page.html"),
        ("export", "s", "-o", "out"),
        ("predict", run_id, "image.npy", "-o", "map.tif"),
        ("run", file, "--dry-run"),
        ("clean",),
    ):
        assert not cli(*words, "--home", copy)
        assert state() == before, words


def test_all_that_is_written_in_a_group_writable_folder_is_the_groups(project):
    (shared := Path("shared")).mkdir()
    shared.chmod(0o770)
    umask = os.umask(0o077)
    try:
        run_here(study({"name": "tiny", "search": True}, search={"trials": 1}), home=shared)
    finally:
        os.umask(umask)
    modes = {path: stat.S_IMODE(path.stat().st_mode) for path in shared.rglob("*")}
    assert modes == {path: 0o770 if path.is_dir() else 0o660 for path in modes}


def test_a_study_named_default_keeps_its_files_in_the_folder(home):
    (run_id,) = run_here(study("position", name="Default"))["run_id"]
    assert (Home(home).run_folder(run_id) / "map.png").exists()
    assert not Path("mlruns").exists()


def test_a_folder_can_be_deleted_and_begun_again_in_one_program(home):
    first = run_here(study("position"))
    shutil.copy(home / "mlflow.db", "earlier.db")
    run_here(study("svm"))
    (home / "mlflow.db").unlink()
    shutil.copy("earlier.db", home / "mlflow.db")
    frame = run_here(study("position", "svm"))
    assert (list(frame["status"]), frame["run_id"][0]) == (["finished"] * 2, first["run_id"][0])


def revision(database):
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute("SELECT * FROM alembic_version").fetchall()[0][0]


def test_a_folder_from_an_older_mlflow_is_read_as_it_is_and_backed_up_before_it_is_written(home, capsys):
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config

    (run_id,) = run_here(study("position"))["run_id"]
    report, latest, database = swathbench.report("s"), revision(home / "mlflow.db"), home / "mlflow.db"
    command.downgrade(_get_alembic_config(Home(home).tracking_uri), "-3")
    older = revision(database)
    assert swathbench.report("s") == report
    swathbench.predict(run_id, "image.npy", "map.tif")
    assert revision(database) == older != latest

    assert run_here(study("position", seeds=2))["run_id"][0] == run_id
    (backup,) = home.glob("*.backup")
    assert (revision(database), revision(backup)) == (latest, older)
    assert backup.name in capsys.readouterr().err

    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'future'")
    assert len(swathbench.results("s")) == 2
    with pytest.raises(InputError, match="newer MLflow"):
        run_here(study("position"))


def test_a_study_has_one_driver_however_its_store_is_named(project):
    uri = f"sqlite:///{project}/other.db"
    store = Store(Home.choose("first", uri), create=True)
    Path("link.db").symlink_to("other.db")
    with lease.only_driver(store, store.open_experiment("s"), "s"):
        for other in ("sqlite:///other.db", "sqlite:///link.db", f"{uri}?timeout=30"):
            with pytest.raises(InputError, match=f"already running, as process {os.getpid()}"):
                run_here(study("position"), home="second", tracking_uri=other)
        shutil.copy("other.db", "copy.db")
        assert len(run_here(study("position"), home="second", tracking_uri="sqlite:///copy.db")) == 1
    assert len(run_here(study("position"), home="second", tracking_uri=uri)) == 1


def test_a_driver_on_another_machine_counts_until_its_claim_expires(home):
    run_here(study("position"))
    experiment = Store(Home(home)).experiment("s")

    def claim(age):
        fields = f'"host": "elsewhere", "pid": 1, "started": 0, "database": null, "renewed": {time.time() - age}'
        client_of(home).set_experiment_tag(experiment, "swathbench.driver.x", f"{{{fields}}}")

    claim(age=10)
    assert "is running" in swathbench.status("s")
    with pytest.raises(InputError, match="on elsewhere"):
        run_here(study("position"))
    claim(age=200)
    run_here(study("position"))
    assert not [tag for tag in client_of(home).get_experiment(experiment).tags if "driver" in tag]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupted_read_leaves_no_lock(home):
    run_here(study("position", seeds=4))
    start, kept, rng = time.monotonic(), [], random.Random(0)
    swathbench.status("s")
    length, handler = time.monotonic() - start, signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for _ in range(100):
            try:
                signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-4, length))
                try:
                    swathbench.status("s")
                finally:
                    signal.setitimer(signal.ITIMER_REAL, 0)
            except BaseException:
                kept.append(sys.exception())  # as a notebook does
            with closing(sqlite3.connect(home / "mlflow.db", timeout=0)) as probe:
                probe.execute("BEGIN EXCLUSIVE")
    finally:
        signal.signal(signal.SIGALRM, handler)
    assert kept
