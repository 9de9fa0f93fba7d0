"""One classification run: preprocess, fit, score, and map."""

import io
import json
import math

import numpy as np

from swathbench.platform.classification import artifacts, leakage
from swathbench.platform.classification.classifiers import Classifier, Network, Setting
from swathbench.platform.classification.metrics import Confusion
from swathbench.platform.classification.patches import Features, SparseFeatures
from swathbench.platform.classification.pixels import Split
from swathbench.platform.classification.preprocessing import Projection, fitted, positions, preprocess
from swathbench.platform.classification.scene import UNLABELLED, Imagery
from swathbench.platform.classification.stored_model import StoredClass, classifier_files
from swathbench.platform.cost.inference import time_inference
from swathbench.platform.cost.timing import Stopwatch, latency_ms
from swathbench.platform.jobs import Job, Result, Steps
from swathbench.platform.training.device import Device

_COUNTED_PIXELS = 32
_TIMED_BATCHES = {"cpu": (4, 64), "cuda": (8, 512)}
"""How many batches of how many pixels every model is timed on."""
_LARGE_SCENE_BYTES = 64 << 20
_SPARSE_SHARE = 0.25


def classify(job: Job, device: Device) -> Steps[Result]:
    """Runs a job. One without test pixels stops after validation and keeps no files."""
    imagery: Imagery = job.data
    split: Split = job.split
    setting, projection, classifier = _prepare(job, device)
    if job.source:
        return _complete(job, classifier)
    result = yield from classifier.fit(split.train, split.val, job)
    # Validation is scored before any refitting, after which it would mean nothing.
    validated = device.team.from_leader(lambda: classifier.predict(split.val.index))
    result.metrics |= Confusion.of(split.val.codes, validated).metrics("val")
    if refitted := job.options.get("refit_epochs") and split.test:
        assert isinstance(classifier, Network)
        result.metrics["cost/train_s"] += classifier.refit(split.train, split.val)
    if not device.team.leads:
        return result

    predicted = np.full(split.shape, UNLABELLED, np.int32)
    predicted.flat[split.val.index] = classifier.predict(split.val.index) if refitted else validated
    counted = _counted_pixels(split)
    operations = classifier.operations(counted) if job.wants("cost/energy", "cost/macs") else None
    result.metrics |= operations.metrics if operations else {}
    if split.test is None:
        if job.wants("cost/latency"):
            result.metrics["cost/latency_ms"] = latency_ms(lambda: classifier.predict(counted[:1]), device.torch_device)
        return result

    clock = Stopwatch(device.torch_device)
    with clock.running():
        predicted.flat[split.test.index] = classifier.predict(split.test.index)
    confusion = Confusion.of(split.test.codes, predicted.flat[split.test.index])
    result.metrics |= {**confusion.metrics("test"), **split.figures(job.options), "cost/test_s": clock.seconds}

    mapped = imagery.valid if job.options["map"] == "scene" else split.mask("train")
    _fill(predicted, mapped, classifier)

    classifier.calibrate(split.val)
    names = split.class_names
    colours, trained = artifacts.colours(names, split.class_colours), setting.classes.tolist()
    outputs = [StoredClass(code=code, name=names[code], colour=colours[code]) for code in trained]
    result.artifacts = {
        **artifacts.map_files(predicted, colours),
        **artifacts.legend_file(names, colours),
        **artifacts.confusion_file(confusion, names),
        **artifacts.mask_files(split),
        **artifacts.scene_files(imagery, split),
        **(operations.files if operations else {}),
        **classifier_files(job, device, classifier.files(), projection, outputs),
    }
    tested = set(split.test.codes.tolist())
    result.tags = {
        "split.hash": split.digest,
        "split.untested": json.dumps([name for code, name in names.items() if code not in tested]),
        "split.untrained": json.dumps([name for code, name in names.items() if code in tested.difference(trained)]),
    }
    return result


def time_classifier(job: Job, device: Device) -> dict[str, float]:
    """Times a stored model on validation pixels, cutting their patches included."""
    assert job.source
    *_, classifier = _prepare(job, device)
    classifier.restore(job.source)
    batches, size = _TIMED_BATCHES[device.torch_device.type]
    index = np.resize(job.split.val.index, batches * size)
    calls = (lambda: classifier.predict(index[:1])), (lambda: classifier.predict_in_batches(index, size))
    return time_inference(*calls, len(index), size, device.torch_device)


def _complete(job: Job, classifier: Classifier) -> Result:
    """Adds what a stored run lacks: the rest of the scene's map, or today's counts and leakage. No score changes."""
    assert job.source
    classifier.restore(job.source)
    result = Result()
    if job.wants("map"):
        predicted = np.load(io.BytesIO(job.source["map.npy"]))
        _fill(predicted, job.data.valid, classifier)
        colours = artifacts.colours(job.split.class_names, job.split.class_colours)
        result.artifacts |= artifacts.map_files(predicted, colours)
    if job.wants("cost/"):
        result.metrics = dict.fromkeys(leakage.METRICS, math.nan) | job.split.figures(job.options)
        if operations := classifier.operations(_counted_pixels(job.split)):
            result.metrics |= operations.metrics
            result.artifacts |= operations.files
    return result


def _counted_pixels(split: Split) -> np.ndarray:
    return split.val.index[:: math.ceil(len(split.val) / _COUNTED_PIXELS)]


def _fill(predicted: np.ndarray, wanted: np.ndarray, classifier: Classifier) -> None:
    if len(rest := np.flatnonzero(wanted & (predicted == UNLABELLED))):
        predicted.flat[rest] = classifier.predict(rest)


def _prepare(job: Job, device: Device) -> tuple[Setting, Projection | None, Classifier]:
    setting = Setting(job.model, job.options, job.seed, device, np.unique(job.split.train.codes))
    features: Features
    if "components" not in job.options:
        projection, features = None, positions(job.split.shape)
    elif (needed := _needed_pixels(job)) is None:
        projection, features = preprocess(job.data, job.split.fit, job.options["components"])
    else:
        projection = fitted(job.data, job.split.fit, job.options["components"])
        features = SparseFeatures(needed, projection.apply_at(job.data, needed))
    return setting, projection, setting.classifier(features)


def _needed_pixels(job: Job) -> np.ndarray | None:
    """Marks the pixels that a job's patches reach, where those are a small part of a large scene."""
    split: Split = job.split
    maps_scene = (
        split.test is not None
        and not job.timing
        and (job.wants("map") if job.source else job.options["map"] == "scene")
    )
    if maps_scene or job.data.values.size * np.float32().itemsize < _LARGE_SCENE_BYTES:
        return None
    centres = np.logical_or.reduce([split.mask(part) for part in split.parts])
    needed = leakage.within(centres, job.options.get("patch", 1) // 2)
    return needed if needed.mean() < _SPARSE_SHARE else None
