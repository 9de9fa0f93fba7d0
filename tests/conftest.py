import os

# Before anything can import Ray or MLflow.
os.environ.update(
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_DISABLE_AGENT_HINT="1",
    MLFLOW_MODEL_CATALOG_URI="",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
)
for name in ("MLFLOW_TRACKING_URI", "SWATHBENCH_HOME", "RAY_ADDRESS"):
    os.environ.pop(name, None)

import math
import shutil
import sys
import uuid
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import settings

from swathbench.platform.cost import contention, timing
from swathbench.platform.identity.modules import place_of

from support import FIELD, PLUGINS, small_scene, write_photos

if "PYTEST_XDIST_WORKER" in os.environ:  # two workers with two spinning threads each would crawl on two cores
    torch.set_num_threads(1)
    os.environ.update(LOKY_MAX_CPU_COUNT="1", OMP_NUM_THREADS="1")

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_ledger(tmp_path_factory, monkeypatch):
    """Keeps the record of which files the commands wrote out of the developer's home, and apart for each test."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state" / uuid.uuid4().hex))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(autouse=True)
def steady_machine(request, monkeypatch):
    """Tests share their cores, so every timing would be repeated and then done again by the next `run`."""
    if "real_clock" not in request.fixturenames:
        monkeypatch.setattr(timing, "_ROUND_S", 1e-9)
        monkeypatch.setattr(timing, "_AGREEMENT", math.inf)
        monkeypatch.setattr(contention, "_seconds_waited", dict)


@pytest.fixture
def real_clock():
    """Leaves the checks on timings as users have them."""


@pytest.fixture(scope="session")
def indian_pines(tmp_path_factory):
    from swathbench.datasets.indian_pines import indian_pines

    return indian_pines(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("SWATHBENCH_DATA", "")).resolve()
    if not (folder / "scenes").is_dir():
        pytest.skip("SWATHBENCH_DATA does not hold the benchmark files")
    return folder


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    from swathbench.platform.home import Home
    from swathbench.platform.results.store import Store

    folder = tmp_path_factory.mktemp("empty")
    Store(Home(folder), create=True)
    return folder / "mlflow.db"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A user's folder, made current, with a small scene and the test plugins in it."""
    image, labels = small_scene()
    np.save(tmp_path / "image.npy", image)
    np.save(tmp_path / "labels.npy", labels)
    shutil.copytree(PLUGINS, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def site(project, monkeypatch):
    """A folder on the import path. What a test imports from its project is forgotten afterwards."""
    (project / "site").mkdir()
    monkeypatch.syspath_prepend(project / "site")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield project / "site"
    for name, module in list(sys.modules.items()):
        if str(project) in str(place_of(getattr(module, "__dict__", {}))):
            del sys.modules[name]


@pytest.fixture
def trainings(monkeypatch):
    """Lists the jobs that train a model in this process."""
    from swathbench.tune import in_process

    jobs, run_steps = [], in_process.run_steps

    def watched(job, *settings):
        if not job.source:
            jobs.append(job.model.name)
        return run_steps(job, *settings)

    monkeypatch.setattr(in_process, "run_steps", watched)
    return jobs


@pytest.fixture
def photos(project):
    """Adds a small saliency dataset to the project."""
    write_photos(project / "photos")
    return project / "photos"


@pytest.fixture
def home(project, empty_database):
    """The default home, with a copy of an empty store to spare each test MLflow's migrations."""
    (project / "swathbench-runs").mkdir()
    shutil.copy(empty_database, project / "swathbench-runs")
    return project / "swathbench-runs"


@pytest.fixture
def any_dataset(photos, monkeypatch):
    """Stands small generated data in for every benchmark, under the benchmark's name."""
    from swathbench.platform.study import planning
    from swathbench.platform.study.datasets import Dataset

    load = planning.load_dataset

    def stand_in(entry, registry, folder, data_folder):
        images = "ors" in entry.name or "root" in entry.options
        written = {"name": "photos", "root": photos} if images else FIELD
        return Dataset(
            entry.name, entry.name, load(type(entry).parse(written, ""), registry, photos.parent, data_folder).data
        )

    monkeypatch.setattr(planning, "load_dataset", stand_in)


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    """An empty current folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
