"""Helpers that several test files share. The scenes are generated, so no accuracy on them means anything."""

import json
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
from PIL import Image

import swathbench

ROOT = Path(__file__).parents[1]
PLUGINS = Path(__file__).parent / "plugins"
COMMAND = [sys.executable, "-m", "swathbench"]
PIP = [sys.executable, "-m", "pip", "--quiet"]
FIELD = {"name": "field", "image": "image.npy", "labels": "labels.npy"}


def small_scene(seed=0, side=40, bands=6, noise=1.5):
    """Square fields of the classes 3, 7 and 11, with unlabelled strips between them."""
    rng = np.random.RandomState(seed)
    rows, columns = np.indices((side, side))
    kind = (rows // 10 + columns // 10) % 3
    image = rng.normal(size=(3, bands))[kind] + noise * rng.normal(size=(side, side, bands))
    labels = np.where((rows % 10 > 0) & (columns % 10 > 0), np.array([3, 7, 11])[kind], 0)
    return image.astype(np.float32), labels


def photo(rng, height=40, width=48):
    """A bright box on a noisy ground, and its mask."""
    mask = np.zeros((height, width), bool)
    top, left = rng.randint(height - 16), rng.randint(width - 16)
    mask[top : top + 16, left : left + 16] = True
    return (rng.randint(120, size=(height, width, 3)) + 130 * mask[..., None]).astype(np.uint8), mask


def write_photos(root, folders=("train-images", "train-masks", "test-images", "test-masks"), counts=(20, 6)):
    rng = np.random.RandomState(0)
    for images, masks, count in zip(folders[::2], folders[1::2], counts, strict=True):
        for folder in (images, masks):
            (root / folder).mkdir(parents=True)
        for number in range(count):
            pixels, mask = photo(rng, 40 + number % 3)
            Image.fromarray(pixels).save(root / images / f"{number:02}.png")
            Image.fromarray(mask * np.uint8(255)).save(root / masks / f"{number:02}.png")


def saliency_study(*adapters, **keys):
    datasets = [{"name": "photos", "root": "photos"}]
    return {
        "name": "s",
        "plugins": ["spot.py"],
        "datasets": datasets,
        "models": ["spot"],
        "adapters": list(adapters),
        **keys,
    }


def study(*models, **keys):
    splits = [{"name": "random", "per_class": 40}]
    return {"name": "s", "plugins": ["tiny.py"], "datasets": [FIELD], "splits": splits, "models": list(models), **keys}


def save(written, path="study.yaml"):
    Path(path).write_text(json.dumps(written))
    return str(path)


def edit(file, old, new):
    assert old in Path(file).read_text()
    Path(file).write_text(Path(file).read_text().replace(old, new))


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(textwrap.dedent(text))


def client_of(home):
    from mlflow import MlflowClient

    from swathbench.platform.home import Home

    return MlflowClient(*[Home(Path(home).resolve()).tracking_uri] * 2)


def contents(folder):
    """Every file below a folder, with what it holds."""
    return {it.relative_to(folder).as_posix(): it.read_bytes() for it in Path(folder).rglob("*") if it.is_file()}


def cli(*words):
    """Runs a command in this process, where bad input is an `InputError`."""
    from swathbench.cli import app

    return app(list(map(str, words)), standalone_mode=False)


def load_registered(uri, home):
    import mlflow

    mlflow.set_tracking_uri(client_of(home).tracking_uri)
    try:
        return mlflow.pyfunc.load_model(uri)
    finally:
        mlflow.set_tracking_uri(None)


def run_here(written, overrides=None, **settings):
    return swathbench.run(written, overrides, in_process=True, quiet=True, **settings)


def plan(written, overrides=None):
    from swathbench.platform.study.loading import load_study
    from swathbench.platform.study.planning import plan_study

    return plan_study(load_study(written, overrides))


def toy_size(written):
    """The `--set` values that make a study last seconds. An option that tells its rows apart is left to vary."""
    whole = plan(written)
    toy = {"epochs": 1, "refit_epochs": 1, "width": 4, "steps": 1, "patch": 5, "components": 6, "map": "labelled"}
    toy |= {"size": 32, "backbone": "resnet18", "weights": "random"}
    offered = {option for row in whole.rows for option in row.model.options}
    swept = {option for entry in whole.study.models if len(entry.grids) == 1 for option in entry.grids}
    toy = {key: value for key, value in toy.items() if key in offered - swept}
    toy |= {"seeds": 1, "datasets": whole.study.datasets[0].name}
    toy |= {"corruptions": "contrast"} if whole.study.corruptions else {}
    toy |= {} if whole.rows[0].adaptation else {"splits": [{"name": "random", "per_class": 8}]}
    return toy | ({"search.trials": 2, "search.constraints": []} if whole.searches else {})


def command(*words, **settings):
    return subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, timeout=600, **settings)


def mlflow_runs(kind="run", uri=None):
    """Reads the store with MLflow's own client."""
    from mlflow import MlflowClient

    client = MlflowClient(uri or f"sqlite:///{Path('swathbench-runs/mlflow.db').resolve()}")
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    condition = f"tags.`swathbench.kind` = '{kind}'" if kind else ""
    return client.search_runs(experiments, condition, order_by=["attributes.start_time"])


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return found
