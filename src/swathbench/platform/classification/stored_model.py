"""What a stored classifier holds beside its weights: its classes, its bands and its preprocessing."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

import numpy as np
import safetensors.numpy
from pydantic import BaseModel

from swathbench.platform.classification.preprocessing import Projection
from swathbench.platform.classification.scene import Imagery, Source
from swathbench.platform.jobs import Job
from swathbench.platform.stored_model import Description, describe, model_files
from swathbench.platform.training.device import Device

_PREPROCESSING = "preprocessing.safetensors"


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
        arrays = {name: np.ascontiguousarray(array) for name, array in asdict(projection).items()}
        fitted = {**fitted, _PREPROCESSING: safetensors.numpy.save(arrays)}
    return model_files(job, description.model_dump(), fitted)


def stored_projection(files: Mapping[str, bytes]) -> Projection | None:
    """None for a model that sees only positions."""
    return Projection(**safetensors.numpy.load(files[_PREPROCESSING])) if _PREPROCESSING in files else None
