"""A model of either task with a few easy samples, behind what the checks need."""

import time
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from swathbench.platform.classification.classifiers import Network, PatchProblem, Setting
from swathbench.platform.classification.pixels import Pixels
from swathbench.platform.classification.preprocessing import positions
from swathbench.platform.jobs import Blueprint, Job
from swathbench.platform.saliency.detector import Detector, MaskProblem
from swathbench.platform.saliency.loss import finest, resized
from swathbench.platform.training.checkpoints import to_safetensors
from swathbench.platform.training.device import Device
from swathbench.platform.training.recipe import Recipe
from swathbench.platform.training.stepper import Stepper

ENOUGH = 0.95
_SIDE, _CLASSES, _BANDS = 32, 4, 24
_MOST_STEPS, _MOST_SECONDS, _RATE = 400, 10, 0.003


class Subject(Protocol):
    """An untrained model. `module` is None for an estimator."""

    module: nn.Module | None

    def inputs(self, samples: list[int]) -> Tensor:
        """Some of its samples, as a network takes them."""

    def outputs(self, samples: list[int]) -> np.ndarray:
        """What it makes of them."""

    def overfit(self) -> float:
        """Trains on its samples for a few seconds, and returns the share that it then gets right."""

    def files(self) -> Mapping[str, bytes]:
        """What a run would store."""

    def restore(self, files: Mapping[str, bytes]) -> None:
        """Reads that back."""


class ClassifierSubject:
    """A scene of four fields."""

    def __init__(self, model: Blueprint, options: Mapping[str, Any], seed: int, device: Device) -> None:
        rng, (rows, columns) = np.random.RandomState(0), np.indices((_SIDE, _SIDE)) // (_SIDE // 2)
        fields, bands = 2 * rows + columns, options.get("components")
        spectra = rng.standard_normal((_CLASSES, bands if isinstance(bands, int) else _BANDS))[fields]
        features = (spectra + 0.3 * rng.standard_normal(spectra.shape)).astype(np.float32)
        inner = (np.abs(np.indices(fields.shape) % (_SIDE // 2) - _SIDE // 4) < 4).all(axis=0)
        chosen = [
            rng.choice(np.flatnonzero(inner & (fields == code)), 2 if model.network else 20, False)
            for code in range(_CLASSES)
        ]
        index = np.stack(chosen, axis=1).ravel()
        self._pixels, self._job = Pixels(index, fields.flat[index]), Job("", model, options, seed, None, None)
        setting = Setting(model, options, seed, device, np.arange(_CLASSES))
        self._classifier = setting.classifier(features if "components" in options else positions(fields.shape))
        self.module: nn.Module | None = getattr(self._classifier, "module", None)
        self.files, self.restore = self._classifier.files, self._classifier.restore

    def inputs(self, samples: list[int]) -> Tensor:
        """See `Subject`."""
        return self._classifier.patches.cut(torch.from_numpy(self._pixels.index[samples]))

    def outputs(self, samples: list[int]) -> np.ndarray:
        """See `Subject`."""
        if self.module is None:
            return self._classifier.predict(self._pixels.index[samples])
        with torch.no_grad():
            return self.module(self.inputs(samples)).numpy()

    def overfit(self) -> float:
        """See `Subject`."""
        pixels, classifier = self._pixels, self._classifier
        if not isinstance(classifier, Network):
            list(classifier.fit(pixels, pixels, self._job))
            return float(np.mean(classifier.predict(pixels.index) == pixels.codes))
        problem = PatchProblem(classifier, pixels, pixels)
        return _overfit(
            classifier.module,
            problem,
            classifier.setting.device,
            lambda out, codes: (out.argmax(1) == codes).float().mean(),
        )


class DetectorSubject:
    """Images of a bright square on a dark ground."""

    def __init__(
        self, model: Blueprint, options: Mapping[str, Any], seed: int, device: Device, training: Blueprint | None = None
    ) -> None:
        self.detector, side = Detector(model, training, options, seed, device), options["size"]
        self.detector.check_output()
        self.module: nn.Module | None = self.detector.module
        masks = np.zeros((4, side, side, 1), np.uint8)
        for at, mask in enumerate(masks):
            mask[at // 2 * side // 2 :, at % 2 * side // 2 :][: side // 2, : side // 2] = 255
        images = masks // 2 + np.random.RandomState(0).randint(100, size=(4, side, side, 3), dtype=np.uint8)
        pairs = torch.from_numpy(np.concatenate([images, masks], axis=3))
        self.images, self.restore = pairs[..., :3], self.detector.restore
        self.problem = MaskProblem(self.detector, pairs[:2], None)

    def inputs(self, samples: list[int]) -> Tensor:
        """See `Subject`."""
        return self.detector.inputs(self.images[samples])

    def outputs(self, samples: list[int]) -> np.ndarray:
        """See `Subject`."""
        with torch.no_grad():
            return finest(self.detector.module(self.inputs(samples))).numpy()

    def overfit(self) -> float:
        """See `Subject`."""

        def right(outputs: Any, masks: Tensor) -> Tensor:
            return ((resized(finest(outputs), masks) > 0) == (masks > 0.5)).float().mean()

        return _overfit(self.detector.module, self.problem, self.detector.device, right)

    def files(self) -> Mapping[str, bytes]:
        """See `Subject`."""
        return {"weights.safetensors": to_safetensors(self.detector.module.state_dict())}


def _overfit(module: nn.Module, problem: PatchProblem | MaskProblem, device: Device, right: Any) -> float:
    """Judged in training mode, since a few steps leave the stored normalisation statistics far behind."""
    samples, deadline = torch.from_numpy(problem.samples(np.random.RandomState(0))), time.monotonic() + _MOST_SECONDS
    stepper = Stepper(module, problem, samples, Recipe(optimizer="adam", weight_decay=0), device)
    (inputs, targets), share = problem.batch(samples), 0.0
    try:
        for _ in range(0, _MOST_STEPS, 4):
            stepper.epoch(samples.expand(4, -1, -1), [_RATE] * 4)
            with torch.no_grad():
                share = float(right(module(inputs), targets))
            if share >= ENOUGH or time.monotonic() > deadline:
                break
    finally:
        module.eval()
    return share
