"""Networks and estimators behind one interface: fit on labelled pixels, predict for any, save and restore."""

import json
import math
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, Protocol

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from swathbench.platform.classification import confidence
from swathbench.platform.classification.patches import FLIPS, Features, Patches
from swathbench.platform.classification.pixels import Pixels
from swathbench.platform.classification.sharing import Sharing, StartsLocally
from swathbench.platform.cost.counting import count_operations
from swathbench.platform.cost.operations import Operations
from swathbench.platform.cost.timing import Stopwatch
from swathbench.platform.errors import InputError
from swathbench.platform.jobs import Blueprint, Job, Result, Steps
from swathbench.platform.training.checkpoints import to_safetensors
from swathbench.platform.training.device import Device
from swathbench.platform.training.graphs import Replayed
from swathbench.platform.training.loop import own_loss, train, train_on
from swathbench.platform.training.recipe import Recipe

_ESTIMATOR_VALUES = 1 << 22
_FEWEST_TO_SHARE = 100
_CALIBRATED_PIXELS, _CALIBRATION = 2000, "calibration.json"
# Inference keeps no activations, so a batch this many times the training one still fits in a GPU's memory.
_GPU_INFERENCE_BATCHES = 8


@dataclass(frozen=True)
class Setting:
    """What a classifier is built from. `classes` has the code of each output, and comes from training pixels alone."""

    model: Blueprint
    options: Mapping[str, Any]
    seed: int
    device: Device
    classes: np.ndarray

    def build(self, bands: int) -> Any:
        """Builds the untrained model."""
        patch = self.options.get("patch", 1)
        return self.model.build(self.options, bands=bands, classes=len(self.classes), patch=patch, seed=self.seed)

    def classifier(self, features: Features) -> "Classifier":
        """Builds the untrained classifier on features [H, W, C]."""
        return (Network if self.model.network else Estimator)(self, features)


class Classifier(Protocol):
    """A model, and the features that it currently looks at. It is never given a test label."""

    patches: Patches

    def fit(self, pixels: Pixels, val: Pixels, job: Job) -> Steps[Result]:
        """Trains, and returns the cost and the epochs."""

    def predict(self, index: np.ndarray) -> np.ndarray:
        """Gives a class code for each flat pixel position."""

    def predict_in_batches(self, index: np.ndarray, batch: int) -> np.ndarray:
        """The same, so many at a time and with no work shared between pixels."""

    def calibrate(self, val: Pixels) -> None:
        """Fits whatever its probabilities need."""

    def prepare_confidence(self) -> list[str]:
        """Refuses a model that has no probabilities, and words what limits those that it has."""

    def with_confidence(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gives what `predict` does, and the probability of each."""

    def operations(self, index: np.ndarray) -> Operations | None:
        """Counts the operations on some pixels, where that can be done."""

    def files(self) -> dict[str, bytes]:
        """The fitted model, by file name."""

    def restore(self, files: Mapping[str, bytes]) -> None:
        """Reads what `files` gave."""


class Network:
    """An `nn.Module` from patches to logits."""

    def __init__(self, setting: Setting, features: Features) -> None:
        self.setting, self._device, self._recipe = setting, setting.device, Recipe.among(setting.options)
        self.patches = Patches(features, setting.options["patch"], self._device.torch_device)
        self.module: nn.Module = setting.build(features.shape[2]).to(self._device.torch_device).eval()
        self._check_output()
        self.batch = self._recipe.batch_size * (_GPU_INFERENCE_BATCHES if self._device.is_gpu else 1)
        self._replayed = Replayed(self.module) if self._device.uses_graphs(self._recipe) else None

    def fit(self, pixels: Pixels, val: Pixels, job: Job) -> Steps[Result]:
        """See `Classifier`."""
        # The validation pixels are predicted every epoch, so the batch is sized to divide them with little padding.
        self.batch = max(math.ceil(len(val) / math.ceil(len(val) / self.batch)), self.batch // 2)
        setup = Stopwatch(self._device.torch_device)
        with setup.running():  # an untrained model's outputs need not be finite
            size = self.batch if self._device.is_gpu else min(len(val), self.batch)
            self._one_by_one(val.index[: self.batch], size, self._choose)
        problem = PatchProblem(self, pixels, val)
        memory = job.wants("cost/memory")
        result = yield from train(self.module, problem, self._recipe, self._device, job.seed, job.checkpoint, memory)
        result.metrics["cost/setup_s"] += setup.seconds
        return result

    def refit(self, pixels: Pixels, val: Pixels) -> float:
        """Trains on with the validation pixels too, from a third of the rate down to none. Returns the seconds."""
        both = Pixels(np.concatenate([pixels.index, val.index]), np.concatenate([pixels.codes, val.codes]))
        recipe = replace(
            self._recipe, epochs=self.setting.options["refit_epochs"], lr=self._recipe.lr / 3, schedule="cosine"
        )
        return train_on(self.module, PatchProblem(self, both, val), recipe, self._device, self.setting.seed)

    def operations(self, index: np.ndarray) -> Operations:
        """See `Classifier`."""
        with torch.no_grad():
            patches = self.patches.cut(torch.from_numpy(index).to(self._device.torch_device))
            return count_operations(self.module, self.module, patches.split(1))

    def predict(self, index: np.ndarray) -> np.ndarray:
        """See `Classifier`."""
        return self._codes(self._at_best_speed(index, self._choose))

    def predict_in_batches(self, index: np.ndarray, batch: int) -> np.ndarray:
        """See `Classifier`."""
        return self._codes(self._one_by_one(index, batch, self._choose))

    def calibrate(self, val: Pixels) -> None:
        """A network's probabilities are the softmax of its logits."""

    def prepare_confidence(self) -> list[str]:
        """See `Classifier`."""
        return []

    def with_confidence(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """See `Classifier`."""

        def choose(logits: Tensor, count: int) -> Tensor:
            return torch.stack([self._choose(logits, count).float(), logits.float().softmax(dim=1).amax(dim=1)], dim=1)

        chosen, chances = self._at_best_speed(index, choose).T
        return self._codes(chosen.astype(int)), chances

    def _at_best_speed(self, index: np.ndarray, choose: Callable[[Tensor, int], Tensor]) -> np.ndarray:
        """Returns what `choose` makes of each pixel's logits."""
        done, parts, left = [], [], np.ones(len(index), bool)
        if not self._device.is_gpu and len(index) >= _FEWEST_TO_SHARE and isinstance(self.module, StartsLocally):
            with torch.no_grad(), self._device.autocast():
                for places, logits in Sharing(self.module, self.patches, self.batch).logits(index):
                    done.append(places)
                    parts.append(choose(logits, len(places)).numpy())
                    left[places] = False
        if count := int(left.sum()):
            # On a GPU batches have one size, since each new shape costs a search for convolution algorithms.
            size = self.batch if self._device.is_gpu else math.ceil(count / math.ceil(count / self.batch))
            done.append(np.flatnonzero(left))
            parts.append(self._one_by_one(index[left], size, choose))
        return np.concatenate(parts)[np.concatenate(done).argsort(kind="stable")]

    def _one_by_one(self, index: np.ndarray, size: int, choose: Callable[[Tensor, int], Tensor]) -> np.ndarray:
        size = 1 if len(index) == 1 else size
        batches = torch.from_numpy(np.resize(index, (math.ceil(len(index) / size), size))).to(self._device.torch_device)
        outputs = (
            self._replayed.over(self._logits, batches) if self._replayed and size > 1 else map(self._logits, batches)
        )
        return torch.cat([choose(logits, size) for logits in outputs])[: len(index)].cpu().numpy()

    def files(self) -> dict[str, bytes]:
        """See `Classifier`."""
        return {"weights.safetensors": to_safetensors(self.module.state_dict())}

    def restore(self, files: Mapping[str, bytes]) -> None:
        """See `Classifier`."""
        self.module.load_state_dict(safetensors.torch.load(files["weights.safetensors"]))

    def _choose(self, logits: Tensor, count: int) -> Tensor:
        """Gives −1 where the logits are not finite, since looking at them here would make a GPU wait."""
        self._check_shape(logits, count)
        return torch.where(logits.isfinite().all(dim=1), logits.argmax(dim=1), -1)

    def _codes(self, chosen: np.ndarray) -> np.ndarray:
        if broken := (chosen < 0).sum():
            raise FloatingPointError(f"the logits are not finite for {broken:,} of {len(chosen):,} pixels")
        return self.setting.classes[chosen]

    def _logits(self, index: Tensor) -> Tensor:
        with torch.no_grad(), self._device.autocast():
            return self.module(self.patches.cut(index))

    def _check_output(self) -> None:
        """Also gives lazy modules their weights."""
        index = torch.zeros(2, dtype=torch.long, device=self._device.torch_device)
        self._check_shape(self._device.first_pass(lambda: self._logits(index)), 2)

    def _check_shape(self, logits: object, count: int) -> None:
        shape = tuple(logits.shape) if isinstance(logits, Tensor) else f"a {type(logits).__name__}"
        expected = (count, len(self.setting.classes))
        if shape != expected:
            raise ValueError(f"for {count} patches the model returned {shape}, not logits of shape {expected}")


@dataclass(frozen=True)
class PatchProblem:
    """Classification as the training loop's `Problem`."""

    network: Network
    pixels: Pixels
    val: Pixels

    def samples(self, rng: np.random.RandomState) -> np.ndarray:
        """Rows of position, target and flip."""
        setting, count = self.network.setting, len(self.pixels)
        order = rng.permutation(count)
        flips = rng.randint(FLIPS, size=count) if setting.options["flips"] else np.zeros(count, int)
        return np.stack(
            [self.pixels.index[order], np.searchsorted(setting.classes, self.pixels.codes[order]), flips], axis=1
        )

    def batch(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        """Patches and class numbers."""
        index, targets, flips = samples.unbind(1)
        return self.network.patches.cut(index, flips), targets

    def loss(self, model: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor:
        """Cross-entropy."""
        return own_loss(model, inputs, targets, nn.functional.cross_entropy)

    def score(self, model: nn.Module) -> float:
        """Overall accuracy on the validation pixels."""
        return float(100 * np.mean(self.network.predict(self.val.index) == self.val.codes))


class Estimator:
    """A scikit-learn estimator on flattened patches."""

    def __init__(self, setting: Setting, features: Features) -> None:
        side = setting.options.get("patch", 1)
        self._classes, self.patches = setting.classes, Patches(features, side, torch.device("cpu"))
        self.batch = max(1, _ESTIMATOR_VALUES // (side * side * features.shape[2]))
        self._model = setting.build(features.shape[2])
        if isinstance(self._model, nn.Module):
            raise TypeError("a function that returns a network must say so: def build(...) -> nn.Module")
        self._code, self._name = setting.model.code, setting.model.name
        self._margin_scale: float | None = None

    def fit(self, pixels: Pixels, val: Pixels, job: Job) -> Steps[Result]:
        """See `Classifier`."""
        yield from ()
        clock = Stopwatch(torch.device("cpu"))
        with clock.running():
            self._model.fit(self._inputs(pixels.index), np.searchsorted(self._classes, pixels.codes))
        return Result({"cost/train_s": clock.seconds})

    def predict(self, index: np.ndarray) -> np.ndarray:
        """See `Classifier`."""
        return self.predict_in_batches(index, self.batch)

    def predict_in_batches(self, index: np.ndarray, batch: int) -> np.ndarray:
        """See `Classifier`."""
        return self._classes[np.concatenate([self._class_numbers(inputs) for inputs in self._batches(index, batch)])]

    def calibrate(self, val: Pixels) -> None:
        """Fits the scale of its margins, if it has no probabilities of its own."""
        if not confidence.has_only_margins(self._model):
            return
        step, chosen, margins = math.ceil(len(val) / _CALIBRATED_PIXELS), [], []
        with suppress(ValueError):  # a run is not lost over margins that only --confidence would use
            for inputs in self._batches(val.index[::step], self.batch):
                chosen.append(self._class_numbers(inputs))
                margins.append(confidence.leads(self._model, inputs, chosen[-1], len(self._classes)))
            is_right = self._classes[np.concatenate(chosen)] == val.codes[::step]
            self._margin_scale = confidence.fitted_scale(np.concatenate(margins), is_right)

    def prepare_confidence(self) -> list[str]:
        """See `Classifier`."""
        if hasattr(self._model, "predict_proba"):
            return []
        if not confidence.has_only_margins(self._model):
            raise InputError(f"{self._name} has no probabilities. Give it `predict_proba` or `decision_function`.")
        if self._margin_scale is None:
            return [
                "This run's margins were not calibrated, so its confidence ranks pixels but is no true probability."
            ]
        return []

    def with_confidence(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """See `Classifier`."""
        chosen, chances = [], []
        for inputs in self._batches(index, self.batch):
            chosen.append(numbers := self._class_numbers(inputs))
            if confidence.has_only_margins(self._model):
                margins = confidence.leads(self._model, inputs, numbers, len(self._classes))
                chances.append(confidence.probability(margins, self._margin_scale or confidence.UNFITTED_SCALE))
            else:
                chances.append(np.asarray(self._model.predict_proba(inputs))[np.arange(len(numbers)), numbers])
        return self._classes[np.concatenate(chosen)], np.concatenate(chances)

    def operations(self, index: np.ndarray) -> None:
        """An estimator's arithmetic is out of PyTorch's sight."""

    def files(self) -> dict[str, bytes]:
        """See `Classifier`."""
        import skops.io

        files = {"estimator.skops": skops.io.dumps(self._model)}
        if self._margin_scale is not None:
            files[_CALIBRATION] = json.dumps({"margin_scale": self._margin_scale}).encode()
        return files

    def restore(self, files: Mapping[str, bytes]) -> None:
        """Trusts the types of scikit-learn, of the plugin and of its estimator's package, and no others."""
        import skops.io

        own = {it.__name__: it for it in self._code.definitions}
        own |= {f"{it.__module__}.{it.__name__}": it for it in self._code.definitions}
        libraries = {"sklearn", *self._code.libraries}
        packages = {
            module.partition(".")[0] for module in (*libraries, *self._code.modules, type(self._model).__module__)
        }
        types, found, foreign = skops.io.get_untrusted_types(data=files["estimator.skops"]), {}, []
        for name in types:
            package, last = name.partition(".")[0], name.rpartition(".")[2]
            if package not in libraries and last in own:  # whose module may have been renamed or moved since
                found[name] = own.get(name, own[last])
            elif package not in packages:
                foreign.append(name)
        if foreign:
            raise InputError(
                f"the stored estimator holds types that its plugin does not explain: {', '.join(foreign)}."
            )
        with _found_by_name(found):
            self._model = skops.io.loads(files["estimator.skops"], trusted=types)
        self._margin_scale = json.loads(files.get(_CALIBRATION, b"{}")).get("margin_scale")

    def _batches(self, index: np.ndarray, batch: int) -> Iterator[np.ndarray]:
        return map(self._inputs, np.array_split(index, math.ceil(len(index) / batch)))

    def _class_numbers(self, inputs: np.ndarray) -> np.ndarray:
        predicted = np.asarray(self._model.predict(inputs))
        if predicted.shape not in ((len(inputs),), (len(inputs), 1)):
            raise ValueError(f"for {len(inputs)} pixels `predict` returned shape {predicted.shape}, not a class each")
        wrong = predicted[~np.isin(predicted, np.arange(len(self._classes)))]
        if len(wrong):
            raise ValueError(f"`predict` returned {wrong[0]}, not a class number from 0 to {len(self._classes) - 1}")
        return predicted.ravel().astype(int)

    def _inputs(self, index: np.ndarray) -> np.ndarray:
        return self.patches.cut(torch.from_numpy(index)).flatten(1).numpy()


@contextmanager
def _found_by_name(definitions: Mapping[str, Any]) -> Iterator[None]:
    """Lets skops find classes and functions by their dotted names, though their modules cannot be imported."""
    made: dict[str, ModuleType] = {}
    for name, definition in definitions.items():
        module, _, last = name.rpartition(".")
        if module not in made:
            made[module] = ModuleType(module)
            vars(made[module]).update(getattr(sys.modules.get(module), "__dict__", {}))
        setattr(made[module], last, definition)
    hidden = {module: sys.modules[module] for module in made if module in sys.modules}
    sys.modules.update(made)
    try:
        yield
    finally:
        for module in made:
            del sys.modules[module]
        sys.modules.update(hidden)
