"""Networks and estimators behind one interface: fit on labelled pixels, predict for any, and save."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from swathbench.platform.classification.patches import FLIPS, Patches
from swathbench.platform.classification.pixels import Pixels
from swathbench.platform.cost.timing import Stopwatch
from swathbench.platform.jobs import Blueprint, CheckpointFile, Result, Steps
from swathbench.platform.training.checkpoints import to_safetensors
from swathbench.platform.training.device import Device
from swathbench.platform.training.graphs import Replayed
from swathbench.platform.training.loop import train
from swathbench.platform.training.recipe import Recipe

_ESTIMATOR_CHUNK = 4096
# Inference keeps no activations, so a batch this many times the training one still fits in a GPU's memory.
_GPU_INFERENCE_BATCHES = 8


@dataclass(frozen=True)
class Setting:
    """All that a classifier is given. No test pixel is in it, so not even the number of classes depends on one."""

    model: Blueprint
    options: Mapping[str, Any]
    seed: int
    device: Device
    shape: tuple[int, int]
    train: Pixels
    val: Pixels

    @cached_property
    def classes(self) -> np.ndarray:
        """The class code behind each of the model's outputs."""
        return np.unique(self.train.codes)

    @cached_property
    def targets(self) -> np.ndarray:
        """The output that each training pixel should get."""
        return np.searchsorted(self.classes, self.train.codes)

    def build(self, bands: int) -> Any:
        """Builds the untrained model."""
        patch = self.options.get("patch", 1)
        return self.model.build(self.options, bands=bands, classes=len(self.classes), patch=patch, seed=self.seed)


class Classifier(Protocol):
    """A model on one scene."""

    def fit(self, checkpoint: CheckpointFile | None) -> Steps[Result]:
        """Trains, and returns the cost and the epochs."""

    def warm_up(self, index: np.ndarray) -> None:
        """Does the one-off work that predicting these pixels needs, so that it is not timed."""

    def predict(self, index: np.ndarray) -> np.ndarray:
        """Gives a class code for each flat pixel position."""

    def files(self) -> dict[str, bytes]:
        """The fitted model, by file name."""


class Network:
    """An `nn.Module` from patches to logits. It is also the training loop's `Problem`."""

    def __init__(self, setting: Setting, features: np.ndarray) -> None:
        self._setting, self._device, options = setting, setting.device, setting.options
        self._recipe = Recipe.among(options)
        self._patches = Patches(features, options["patch"], self._device.torch_device)
        self.module: nn.Module = setting.build(features.shape[2]).to(self._device.torch_device).eval()
        self._check_output()
        self._batch = self._inference_batch()
        self._replayed = Replayed(self._choose, self.module) if self._device.uses_graphs(self._recipe) else None

    def fit(self, checkpoint: CheckpointFile | None) -> Steps[Result]:
        """See `Classifier`."""
        setup = Stopwatch(self._device.torch_device)
        with setup.running():
            self.warm_up(self._setting.val.index)
        training = yield from train(self.module, self, self._recipe, self._device, self._setting.seed, checkpoint)
        metrics = {
            "cost/parameters": sum(parameter.numel() for parameter in self.module.parameters()),
            "cost/setup_s": setup.seconds + training.setup_s,
            "cost/train_s": training.train_s,
            "train/epochs": len(training.epochs),
            "train/best_epoch": training.best.number,
        }
        if training.resumed_after:
            metrics["train/resumed_after"] = training.resumed_after
        return Result(metrics, training.epochs)

    def samples(self, rng: np.random.RandomState) -> np.ndarray:
        """Rows of position, target and flip."""
        count = len(self._setting.targets)
        order = rng.permutation(count)
        flips = rng.randint(FLIPS, size=count) if self._setting.options["flips"] else np.zeros(count, int)
        return np.stack([self._setting.train.index[order], self._setting.targets[order], flips], axis=1)

    def loss(self, model: nn.Module, samples: Tensor) -> Tensor:
        """Cross-entropy."""
        index, targets, flips = samples.unbind(1)
        return nn.functional.cross_entropy(model(self._patches.cut(index, flips)), targets)

    def score(self, model: nn.Module) -> float:
        """Overall accuracy on the validation pixels."""
        return float(100 * np.mean(self.predict(self._setting.val.index) == self._setting.val.codes))

    def warm_up(self, index: np.ndarray) -> None:
        """See `Classifier`."""
        self.predict(index[: self._batch])

    def predict(self, index: np.ndarray) -> np.ndarray:
        """See `Classifier`. Batches have one size, since each new shape costs a search for convolution algorithms."""
        size = 1 if len(index) == 1 else self._batch
        batches = torch.from_numpy(np.resize(index, (-(-len(index) // size), size))).to(self._device.torch_device)
        chosen = self._replayed.over(batches) if self._replayed and size > 1 else list(map(self._choose, batches))
        return self._setting.classes[torch.cat(chosen)[: len(index)].cpu().numpy()]

    def files(self) -> dict[str, bytes]:
        """See `Classifier`."""
        return {"weights.safetensors": to_safetensors(self.module.state_dict())}

    def _inference_batch(self) -> int:
        """Picks a size that divides the validation pixels with little padding, since they are predicted every epoch."""
        most = self._recipe.batch_size * (_GPU_INFERENCE_BATCHES if self._device.is_gpu else 1)
        count = len(self._setting.val)
        return max(math.ceil(count / math.ceil(count / most)), most // 2)

    def _choose(self, index: Tensor) -> Tensor:
        return self._logits(index).argmax(dim=1)

    def _logits(self, index: Tensor) -> Tensor:
        with torch.no_grad(), self._device.autocast():
            return self.module(self._patches.cut(index))

    def _check_output(self) -> None:
        """Also gives lazy modules their weights."""
        logits = self._logits(torch.tensor(self._setting.train.index[:2], device=self._device.torch_device))
        expected = (2, len(self._setting.classes))
        if (shape := getattr(logits, "shape", type(logits).__name__)) != expected:
            raise ValueError(f"for 2 patches the model returned {shape}, not logits of shape {expected}")


class Estimator:
    """A scikit-learn estimator on flattened patches, or on positions if there are no features."""

    def __init__(self, setting: Setting, features: np.ndarray | None) -> None:
        self._setting = setting
        self._patches = None if features is None else Patches(features, setting.options["patch"], torch.device("cpu"))
        self._model = setting.build(2 if features is None else features.shape[2])
        if isinstance(self._model, nn.Module):
            raise TypeError("a function that returns a network must say so: def build(...) -> nn.Module")

    def fit(self, checkpoint: CheckpointFile | None) -> Steps[Result]:
        """See `Classifier`."""
        yield from ()
        clock = Stopwatch(torch.device("cpu"))
        with clock.running():
            self._model.fit(self._inputs(self._setting.train.index), self._setting.targets.copy())
        return Result({"cost/train_s": clock.seconds})

    def warm_up(self, index: np.ndarray) -> None:
        """Has nothing to do."""

    def predict(self, index: np.ndarray) -> np.ndarray:
        """See `Classifier`."""
        chunks = np.array_split(index, -(-len(index) // _ESTIMATOR_CHUNK))
        return self._setting.classes[
            np.concatenate([np.ravel(self._model.predict(self._inputs(chunk))) for chunk in chunks])
        ]

    def files(self) -> dict[str, bytes]:
        """See `Classifier`."""
        import skops.io

        return {"estimator.skops": skops.io.dumps(self._model)}

    def _inputs(self, index: np.ndarray) -> np.ndarray:
        if self._patches is None:
            return np.stack(np.unravel_index(index, self._setting.shape), axis=1)
        return self._patches.cut(torch.from_numpy(index)).flatten(1).numpy()
