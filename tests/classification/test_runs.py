import csv
import io
import json
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import skops.io
import torch
from PIL import Image
from scipy.spatial.distance import cdist
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from swathbench.models.frm_snn import FrmSnn
from swathbench.platform.classification import evaluation
from swathbench.platform.runner import run_job

from support import plan, save, study

SNN = {"name": "frm-snn", "patch": 5, "width": 8, "steps": 3, "epochs": 3, "batch_size": 16, "precision": "fp32"}


def result_of(written):
    job = plan(written).runs[0].job()
    result = run_job(job, threads=1, gpu=False)
    assert not result.error, result.error
    return job, result


def class_map(result):
    return np.load(io.BytesIO(result.artifacts["map.npy"]))


@pytest.mark.parametrize("model", [SNN | {"flips": True, "patience": 1}, "svm", "position"], ids=str)
def test_test_labels_change_neither_the_model_nor_any_choice(project, model):
    labels, rng = np.load("labels.npy"), np.random.RandomState(0)
    test = (np.indices(labels.shape)[1] >= 20) & (labels > 0)
    np.save("train.npy", ~test)
    np.save("test.npy", test)
    written = study(model, splits=[{"name": "fixed", "train": "train.npy", "test": "test.npy"}])
    _, honest = result_of(written)
    labels[test] = rng.choice([1, 3, 7, 11, 99], test.sum())  # with classes that training does not have
    np.save("labels.npy", labels)
    _, scrambled = result_of(written)

    def choices(result):
        return {name: value for name, value in result.metrics.items() if name.startswith(("val/", "train/"))}

    assert scrambled.artifacts.get("model/weights.safetensors") == honest.artifacts.get("model/weights.safetensors")
    assert np.array_equal(class_map(scrambled), class_map(honest))
    assert (scrambled.epochs, choices(scrambled)) == (honest.epochs, choices(honest))
    assert scrambled.metrics["test/oa"] != honest.metrics["test/oa"]
    assert json.loads(scrambled.tags["split.untrained"]) == ["class 1", "class 99"]


@pytest.mark.slow
def test_the_same_seed_gives_the_same_bytes_in_a_new_process_without_ray_or_mlflow(project):
    written = study(SNN | {"flips": True}, splits=[{"name": "blocks", "gap": 2}], seeds=[5])
    script = """
import sys
from swathbench.platform.runner import run_job
from swathbench.platform.study.loading import load_study
from swathbench.platform.study.planning import plan_study
run = plan_study(load_study(sys.argv[1])).runs[0]
weights = run_job(run.job(), threads=1, gpu=False).artifacts["model/weights.safetensors"]
assert not {"ray", "mlflow"} & sys.modules.keys()
sys.stdout.buffer.write(run.key.encode() + weights)
"""
    elsewhere = subprocess.run([sys.executable, "-c", script, save(written)], stdout=subprocess.PIPE, check=True).stdout
    here = result_of(written)[1].artifacts["model/weights.safetensors"]
    assert elsewhere == plan(written).runs[0].key.encode() + here
    assert result_of(written | {"seeds": [6], "split_seed": 5})[1].artifacts["model/weights.safetensors"] != here


def test_the_stored_network_reproduces_the_map_and_the_scores(project):
    job, result = result_of(study(SNN))
    about = json.loads(result.artifacts["model/model.json"])
    projection = safetensors.numpy.load(result.artifacts["model/preprocessing.safetensors"])
    features = torch.from_numpy((np.load("image.npy") - projection["mean"]) @ projection["matrix"]).float()
    patches = torch.nn.functional.unfold(features.permute(2, 0, 1), 5, padding=2).T.reshape(-1, 6, 5, 5)
    model = FrmSnn(6, 3, 5, steps=3, width=8).eval()
    model.load_state_dict(safetensors.torch.load(result.artifacts["model/weights.safetensors"]))
    predicted = np.array([it["code"] for it in about["classes"]])[model(patches).argmax(1)]

    assert about["format"] == 2
    assert (predicted == class_map(result).ravel()).mean() > 0.998  # another batch size may round a spike differently
    for part, pixels in (("test", job.split.test), ("val", job.split.val)):
        correct = class_map(result).flat[pixels.index] == np.load("labels.npy").flat[pixels.index]
        assert result.metrics[f"{part}/oa"] == pytest.approx(100 * correct.mean())
    assert result.metrics["val/oa"] == pytest.approx(max(epoch.score for epoch in result.epochs))
    counts = np.array([row[1:] for row in csv.reader(io.StringIO(result.artifacts["confusion.csv"].decode()))][1:], int)
    assert 100 * np.trace(counts) / counts.sum() == pytest.approx(result.metrics["test/oa"])
    assert len(Image.open(io.BytesIO(result.artifacts["map.png"])).getcolors()) == len(np.unique(class_map(result)))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_graphs_change_nothing(project):
    graphed, eager = (
        run_job(plan(study(SNN | {"cuda_graph": it, "precision": "bf16"})).runs[0].job(), 1, gpu=True)
        for it in (True, False)
    )
    assert graphed.error is eager.error is None
    assert graphed.epochs == eager.epochs
    assert np.array_equal(class_map(graphed), class_map(eager))


def test_svm_equals_scikit_learn_used_directly(project):
    job, result = result_of(study("svm"))
    spectra = StandardScaler().fit_transform(np.load("image.npy").reshape(-1, 6).astype(float)).astype(np.float32)
    expected = SVC(C=100).fit(spectra[job.split.train.index], job.split.train.codes).predict(spectra)
    assert np.array_equal(class_map(result).ravel(), expected)
    stored = skops.io.loads(result.artifacts["model/estimator.skops"])
    assert np.array_equal(np.array([3, 7, 11])[stored.predict(spectra)], expected)


def test_position_gives_a_nearest_training_pixels_label(project):
    job, result = result_of(study("position"))
    distances = cdist(np.argwhere(np.ones((40, 40))), np.argwhere(job.split.mask("train")))
    nearest = distances == distances.min(axis=1, keepdims=True)
    assert (nearest & (class_map(result).reshape(-1, 1) == job.split.train.codes)).any(axis=1).all()


def test_a_map_can_be_limited_to_the_split(project):
    _, result = result_of(study({"name": "position", "map": "labelled"}))
    assert np.array_equal(class_map(result) >= 0, np.load("labels.npy") > 0)


def test_flips_and_raw_bands_reach_the_network(project):
    plain, flipped, raw = (
        result_of(study({"name": "tiny", **options}))[1] for options in ({}, {"flips": True}, {"components": "raw"})
    )
    assert flipped.epochs != plain.epochs
    assert raw.metrics["cost/parameters"] - plain.metrics["cost/parameters"] == (6 - 4) * 3 * 3 * 8


@pytest.mark.parametrize("model", [{"name": "tiny", "patch": 3}, {"name": "svm"}], ids=lambda it: it["name"])
def test_a_sparsely_labelled_scene_is_preprocessed_only_where_patches_reach(project, monkeypatch, model):
    labels = np.load("labels.npy")
    np.save("labels.npy", labels * (np.indices(labels.shape) % 7 == 4).all(axis=0))
    written = study(model | {"map": "labelled"}, splits=[{"name": "random", "per_class": 6}])
    _, whole = result_of(written)
    monkeypatch.setattr(evaluation, "_LARGE_SCENE_BYTES", 0)
    monkeypatch.setattr(evaluation, "preprocess", None)
    _, sparse = result_of(written)
    assert (sparse.epochs, sparse.artifacts["map.npy"]) == (whole.epochs, whole.artifacts["map.npy"])
    assert sparse.artifacts.get("model/weights.safetensors") == whole.artifacts.get("model/weights.safetensors")
