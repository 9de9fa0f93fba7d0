"""What a stored classifier holds beside its weights: its classes, its bands, their spectra and its preprocessing."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import BaseModel

from swathbench.platform.classification.preprocessing import Projection
from swathbench.platform.classification.scene import Imagery, Source
from swathbench.platform.classification.spectra import Spectra
from swathbench.platform.jobs import Job
from swathbench.platform.stored_model import Description, describe, model_files
from swathbench.platform.training.device import Device

_PREPROCESSING, _SPECTRA = "preprocessing.safetensors", "spectra.safetensors"


class StoredClass(BaseModel):
    """One output of a model."""

    code: int
    name: str
    colour: tuple[int, int, int]


class ClassifierDescription(Description):
    """A classifier's `model.json`."""

    classes: list[StoredClass]
    shape: tuple[int, int]
    source: Source
    dead_bands: list[int]


def classifier_files(
    job: Job, device: Device, fitted: Mapping[str, bytes], projection: Projection | None, classes: Sequence[StoredClass]
) -> dict[str, bytes]:
    """Puts with a fitted model all that is needed to apply it."""
    imagery: Imagery = job.data
    description = ClassifierDescription(
        **describe(job, device),
        classes=list(classes),
        shape=imagery.valid.shape,
        source=imagery.source,
        dead_bands=list(imagery.dead_bands),
    )
    if projection:
        spectra = Spectra.of(imagery, job.split.fit)
        fitted = {**fitted, _PREPROCESSING: _saved(projection), _SPECTRA: _saved(spectra)}
    return model_files(job, description.model_dump(), fitted)


def stored_projection(files: Mapping[str, bytes]) -> Projection | None:
    """None for a model that sees only positions."""
    return Projection(**safetensors.numpy.load(files[_PREPROCESSING])) if _PREPROCESSING in files else None


def stored_spectra(files: Mapping[str, bytes]) -> Spectra | None:
    """None for a model that sees only positions."""
    if _SPECTRA in files:
        return Spectra(**safetensors.numpy.load(files[_SPECTRA]))
    projection = stored_projection(files)
    return Spectra.from_projection(projection, ClassifierDescription.read(files).dead_bands) if projection else None


def following_study(files: Mapping[str, bytes], metadata: Mapping[str, Any]) -> dict[str, bytes]:
    """Gives a model the wavelengths and class colours that its study's files now have. They decide no result."""
    description = json.loads(files["model.json"])
    if wavelengths := metadata.get("wavelengths"):
        description["source"]["wavelengths"] = wavelengths
    for output in description["classes"]:
        output["colour"] = metadata.get("class_colours", {}).get(str(output["code"]), output["colour"])
    return {**files, "model.json": json.dumps(description).encode()}


def _saved(arrays: Projection | Spectra) -> bytes:
    return safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in asdict(arrays).items()})
