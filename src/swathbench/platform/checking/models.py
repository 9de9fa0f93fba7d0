"""The checks on a model."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from swathbench.platform.checking.findings import BrokenContractError, Finding, NotApplicableError, findings
from swathbench.platform.checking.subjects import ENOUGH, ClassifierSubject, DetectorSubject, Subject
from swathbench.platform.cost.counting import count_operations
from swathbench.platform.cost.operations import Operations
from swathbench.platform.layout import assignments
from swathbench.platform.plugins import ModelPlugin
from swathbench.platform.saliency.loss import finest
from swathbench.platform.study.components import Component, Configuration, Model
from swathbench.platform.training.device import Device
from swathbench.platform.training.loop import seed_everything
from swathbench.platform.training.recipe import Recipe

_SMALL_IMAGE, _LARGE_MODEL = 32, 20_000_000


def configurations(component: Component, given: Mapping[str, Any]) -> tuple[Configuration, Configuration]:
    """A plugin's defaults, and its search space, each under those of the given options that it has."""
    own = {name: value for name, value in given.items() if name in component.options}
    searched = {"search": True} if component.plugin.space else {}
    return component.configure(own, {}, Path()), component.configure(own | searched, {}, Path())


def variations(space: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """Each value of each option by itself, given a space's choices and the ends of its ranges."""
    return [{name: value} for name, values in space.items() for value in values]


@contextmanager
def naming(changes: Mapping[str, Any]) -> Iterator[None]:
    """Adds to an error which values of the search space it came with."""
    try:
        yield
    except Exception as error:
        if changes:
            error.add_note(f"with {assignments(changes)} from its search space")
        raise


def counted(operations: Operations) -> str:
    """Words a count."""
    if not operations.metrics["cost/macs"]:
        raise BrokenContractError(
            "no convolution or matrix product was seen, so its energy would be reported as nothing."
        )
    left_out = f"; not counted: {', '.join(sorted(operations.uncounted))}" if operations.uncounted else ""
    return f"{operations.metrics['cost/macs']:,.0f} MACs for a small sample{left_out}"


def are_probabilities(outputs: np.ndarray, task: str) -> bool:
    """Trained logits have a negative value for the background. Firing rates may serve as a classifier's logits."""
    in_range = bool(((outputs >= 0) & (outputs <= 1)).all())
    return in_range and (task == "saliency" or np.allclose(outputs.sum(axis=1), 1, atol=1e-3))


def same(first: np.ndarray, second: np.ndarray) -> bool:
    """Equal but for rounding."""
    return first.shape == second.shape and np.allclose(first, second, rtol=1e-3, atol=1e-4 * np.abs(first).max())


class ModelChecks:
    """Each method is one check. All but the first two use the smallest sizes in the model's space."""

    def __init__(self, plugin: ModelPlugin, device: Device, given: Mapping[str, Any]) -> None:
        self._plugin, self._device, self._given = plugin, device, given

    def run(self) -> Iterator[Finding]:
        """Makes the checks."""
        checks = {
            "options and search space are valid": self._options,
            "shapes are right": self._shapes,
            "it can overfit a few samples": self._overfits,
            "it returns logits": self._returns_logits,
            "gradients reach every weight": self._trains_throughout,
            "no state is kept between calls": self._stateless,
            "results do not depend on the batch": self._batch_independent,
            "it does as well in evaluation mode": self._evaluates,
            "weights survive saving and loading": self._round_trip,
            "operations can be counted": self._countable,
        }
        return findings(self._plugin.name, self._plugin.file, checks, vital=2)

    def _build(self, options: Mapping[str, Any], seed: int = 0) -> Subject:
        seed_everything(seed)
        kind = DetectorSubject if self._plugin.task == "saliency" else ClassifierSubject
        return kind(self._model.blueprint, options, seed, self._device)

    def _options(self) -> None:
        self._model = Model(self._plugin)
        defaults, searched = configurations(self._model, self._given)
        self._defaults = dict(defaults.options)
        self._space = {name: it.extremes for name, it in searched.space.items() if not hasattr(Recipe, name)}

    def _shapes(self) -> None:
        if self._plugin.task == "saliency":
            self._shrink_images()
        sizes = {name: min(values) for name, values in self._space.items() if all(type(it) is int for it in values)}
        self._small = self._defaults | sizes
        ends = [{name: values[at] for name, values in self._space.items()} for at in (0, -1) if self._space]
        for changes in ({}, *ends):
            with naming(changes):
                self._predicts(self._build(self._defaults | changes))
        for changes in variations(self._space):
            if changes.items() - self._small.items():
                with naming(changes):
                    subject = self._build(self._small | changes)
                    if "size" not in changes:  # at a large size, one step can take a minute
                        subject.take_a_step()
                    self._predicts(subject)
        self._subject = self._build(self._small)
        module: Any = self._subject.module
        if hasattr(module, "initialise") and not self._plugin.is_built_in:  # a built-in's would download weights
            module.initialise()
        weights = module.named_parameters() if module is not None else ()
        self._untrained = {name: weight.detach().clone() for name, weight in weights}

    def _predicts(self, subject: Subject) -> None:
        if subject.module:
            single = subject.outputs([0])
            if len(single) != 1 or single.ndim < 2:
                raise BrokenContractError(f"one sample gave shape {single.shape}. Is there a bare squeeze()?")
            if not np.isfinite(single).all():
                raise BrokenContractError("its outputs in evaluation mode are not finite.")

    def _shrink_images(self) -> None:
        """A large network takes seconds for one image of its own size."""
        with suppress(Exception):  # it may take one size only
            module = self._build(self._defaults | {"size": _SMALL_IMAGE}).module
            if module and sum(parameter.numel() for parameter in module.parameters()) > _LARGE_MODEL:
                self._defaults["size"] = _SMALL_IMAGE
            self._space["size"] = (*self._space.get("size", ()), _SMALL_IMAGE)

    def _overfits(self) -> None:
        if (share := self._subject.overfit()) < ENOUGH:
            raise BrokenContractError(
                f"after training on a few easy samples it gets only {share:.0%} of them right. "
                "Look for a detach(), a layer that never fires, or an input that is ignored."
            )

    def _returns_logits(self) -> None:
        module = self._network()
        with torch.no_grad():
            outputs = [
                self._subject.outputs([0, 1, 2, 3]),
                finest(module.train()(self._subject.inputs([0, 1]))).numpy(),
            ]
        module.eval()
        if any(are_probabilities(values, self._plugin.task) for values in outputs):
            raise BrokenContractError(
                "it returns probabilities. Leave out the last softmax or sigmoid: the platform applies its own."
            )

    def _trains_throughout(self) -> None:
        """A weight that training left as it was is at fault only if the output depends on it."""
        module = self._network()
        weights = dict(module.named_parameters())
        unmoved = {
            name: weight
            for name, weight in weights.items()
            if weight.requires_grad and name in self._untrained and torch.equal(weight, self._untrained[name])
        }
        if not unmoved or not same(before := self._subject.outputs([0, 1]), self._subject.outputs([0, 1])):
            return
        with torch.no_grad():
            for weight in unmoved.values():
                weight.add_(torch.randn_like(weight))
            after = self._subject.outputs([0, 1])
            for name, weight in unmoved.items():
                weight.copy_(self._untrained[name])
        if not same(before, after):
            raise BrokenContractError(
                f"{len(unmoved)} of its {len(weights)} weight tensors, from {next(iter(unmoved))} on, are never "
                "trained. Look for a detach(), a no_grad() or a threshold without a surrogate, or freeze them with "
                "requires_grad_(False)."
            )

    def _evaluates(self) -> None:
        self._network()
        trained, evaluated = self._subject.skills()
        if evaluated < trained / 2:
            raise BrokenContractError(
                "what it gets right in training mode, it gets wrong in evaluation mode, which every score comes from. "
                "Look at whatever depends on self.training."
            )

    def _network(self) -> nn.Module:
        if not self._subject.module:
            raise NotApplicableError("it is an estimator.")
        return self._subject.module

    def _stateless(self) -> None:
        first = self._subject.outputs([0, 1])
        self._subject.outputs([2, 3])
        if not same(first, self._subject.outputs([0, 1])):
            raise BrokenContractError(
                "the same input gave two results in evaluation mode. Reset any state, such as a neuron's potential, "
                "in each call, and make dropout follow self.training."
            )

    def _batch_independent(self) -> None:
        if not same(self._subject.outputs([0, 1, 1])[0], self._subject.outputs([3, 2, 0])[2]):
            raise BrokenContractError(
                "a sample's result changed with the others in its batch. Look for a mean, reshape or attention "
                "across the batch axis, or normalisation without stored statistics."
            )

    def _round_trip(self) -> None:
        (again := self._build(self._small, seed=1)).restore(self._subject.files())
        if not same(self._subject.outputs([0, 1]), again.outputs([0, 1])):
            raise BrokenContractError(
                "a saved and loaded copy gives other results. Keep every tensor in a parameter or a buffer, and "
                "layers in an nn.ModuleList rather than a list."
            )

    def _countable(self) -> str:
        if not (module := self._subject.module):
            raise NotApplicableError("an estimator's arithmetic cannot be seen, so its energy is left blank.")
        with torch.no_grad():
            return counted(count_operations(module, module, [self._subject.inputs([0])]))
