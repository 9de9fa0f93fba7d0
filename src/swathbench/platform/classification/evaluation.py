"""One classification run: preprocess, fit, score, and map."""

import json

import numpy as np

from swathbench.platform.classification import artifacts
from swathbench.platform.classification.classifiers import Setting
from swathbench.platform.classification.metrics import Confusion
from swathbench.platform.classification.pixels import Split
from swathbench.platform.classification.preprocessing import positions, preprocess
from swathbench.platform.classification.scene import UNLABELLED, Imagery
from swathbench.platform.classification.stored_model import StoredClass, model_files
from swathbench.platform.cost.timing import Stopwatch, latency_ms
from swathbench.platform.jobs import Job, Result, Steps
from swathbench.platform.training.device import Device


def classify(job: Job, device: Device) -> Steps[Result]:
    """Runs a job. One without test pixels stops after validation and keeps no files."""
    imagery: Imagery = job.data
    split: Split = job.split
    setting = Setting(job.model, job.options, job.seed, device, np.unique(split.train.codes))
    if "components" in job.options:
        projection, features = preprocess(imagery, split.fit, job.options["components"])
    else:
        projection, features = None, positions(split.shape)
    classifier = setting.classifier(features)
    result = yield from classifier.fit(split.train, split.val, job.checkpoint)
    if not device.team.leads:
        return result

    predicted = np.full(split.shape, UNLABELLED, np.int32)
    predicted.flat[split.val.index] = classifier.predict(split.val.index)
    result.metrics |= Confusion.of(split.val.codes, predicted.flat[split.val.index]).metrics("val")
    one_pixel = split.val.index[:1]
    result.metrics["cost/latency_ms"] = latency_ms(lambda: classifier.predict(one_pixel), device.torch_device)
    if split.test is None:
        return result

    clock = Stopwatch(device.torch_device)
    with clock.running():
        predicted.flat[split.test.index] = classifier.predict(split.test.index)
    confusion = Confusion.of(split.test.codes, predicted.flat[split.test.index])
    result.metrics |= {**confusion.metrics("test"), **split.leakage, "cost/test_s": clock.seconds}

    mapped = imagery.valid if job.options["map"] == "scene" else split.mask("train")
    rest = np.flatnonzero(mapped & (predicted == UNLABELLED))
    predicted.flat[rest] = classifier.predict(rest)

    names = split.class_names
    colours, trained = artifacts.colours(names), setting.classes.tolist()
    outputs = [StoredClass(code=code, name=names[code], colour=colours[code]) for code in trained]
    result.artifacts = {
        **artifacts.map_files(predicted, names),
        **artifacts.confusion_file(confusion, names),
        **artifacts.mask_files(split),
        **model_files(setting, classifier.files(), projection, imagery, outputs),
    }
    tested = set(split.test.codes.tolist())
    result.tags = {
        "split.hash": split.digest,
        "split.untested": json.dumps([name for code, name in names.items() if code not in tested]),
        "split.untrained": json.dumps([name for code, name in names.items() if code in tested.difference(trained)]),
    }
    return result
