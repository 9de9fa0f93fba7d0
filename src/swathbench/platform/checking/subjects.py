"""A model of either task with a few easy samples, behind what the checks need."""

import time
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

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
_SETTLING_PASSES = 100


class Subject(Protocol):
    """An untrained model. `module` is None for an estimator."""

    module: nn.Module | None

    def inputs(self, samples: list[int]) -> Tensor:
        """Some of its samples, as a network takes them."""

    def outputs(self, samples: list[int]) -> np.ndarray:
        """What it makes of them."""

    def overfit(self) -> float:
        """Trains on its samples for a few seconds, and returns the share that it then gets right."""

    def take_a_step(self) -> None:
        """Trains as briefly as can be."""

    def skills(self) -> tuple[float, float]:
        """How far above chance a network is on its samples, from 0 to 1, in training mode and in evaluation mode."""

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
        self._device = device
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
        return _overfit(classifier.module, PatchProblem(classifier, pixels, pixels), self._device, _right_classes)

    def take_a_step(self) -> None:
        """See `Subject`."""
        if isinstance(self._classifier, Network):
            _stepper(self._classifier.module, PatchProblem(self._classifier, self._pixels, self._pixels), self._device)
            self._classifier.module.eval()
        else:
            self.overfit()

    def skills(self) -> tuple[float, float]:
        """See `Subject`."""
        assert isinstance(self._classifier, Network)

        def skill(logits: Tensor, classes: Tensor) -> Tensor:
            return (_CLASSES * _right_classes(logits, classes) - 1) / (_CLASSES - 1)

        return _skills(self._classifier.module, PatchProblem(self._classifier, self._pixels, self._pixels), skill)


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
        self.images, self.masks, self.restore = pairs[..., :3], pairs[..., 3] > 0, self.detector.restore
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

    def take_a_step(self) -> None:
        """See `Subject`."""
        _stepper(self.detector.module, self.problem, self.detector.device)
        self.detector.module.eval()

    def skills(self) -> tuple[float, float]:
        """See `Subject`."""

        def skill(outputs: Any, masks: Tensor) -> Tensor:
            salient = (resized(finest(outputs), masks) > 0).float()
            return salient[masks > 0.5].mean() - salient[masks <= 0.5].mean()

        return _skills(self.detector.module, self.problem, skill)

    def files(self) -> Mapping[str, bytes]:
        """See `Subject`."""
        return {"weights.safetensors": to_safetensors(self.detector.module.state_dict())}


Score = Callable[[Any, Tensor], Tensor]


def _right_classes(logits: Tensor, classes: Tensor) -> Tensor:
    return (logits.argmax(1) == classes).float().mean()


def _samples(problem: PatchProblem | MaskProblem) -> Tensor:
    return torch.from_numpy(problem.samples(np.random.RandomState(0)))


def _stepper(module: nn.Module, problem: PatchProblem | MaskProblem, device: Device) -> Stepper:
    """Making one takes a whole training step, and undoes it."""
    return Stepper(module, problem, _samples(problem), Recipe(optimizer="adam", lr=_RATE, weight_decay=0), device)


def _skills(module: nn.Module, problem: PatchProblem | MaskProblem, skill: Score) -> tuple[float, float]:
    """The stored statistics lag behind a few steps of training, so they are first let catch up."""
    (inputs, targets), deadline = problem.batch(_samples(problem)), time.monotonic() + _MOST_SECONDS
    for norm in module.modules():
        if isinstance(norm, _BatchNorm):
            norm.momentum = 0.9
    with torch.no_grad():
        for _ in range(_SETTLING_PASSES):
            trained = float(skill(module.train()(inputs), targets))
            evaluated = float(skill(module.eval()(inputs), targets))
            if evaluated >= trained / 2 or time.monotonic() > deadline:
                break
    return trained, evaluated


def _overfit(module: nn.Module, problem: PatchProblem | MaskProblem, device: Device, right: Score) -> float:
    """Judged in training mode, since a few steps leave the stored normalisation statistics far behind."""
    samples, deadline = _samples(problem), time.monotonic() + _MOST_SECONDS
    stepper = _stepper(module, problem, device)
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
