"""The checks on an adapter."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from swathbench.platform.checking.findings import BrokenContractError, Finding, NotRunError, findings
from swathbench.platform.checking.models import are_probabilities, configurations, counted, naming, same, variations
from swathbench.platform.checking.subjects import DetectorSubject
from swathbench.platform.cost.counting import count_operations
from swathbench.platform.identity.code import Code
from swathbench.platform.jobs import Blueprint
from swathbench.platform.plugins import AdapterPlugin
from swathbench.platform.saliency.adaptation import step
from swathbench.platform.saliency.loss import resized
from swathbench.platform.study.components import Method
from swathbench.platform.training.device import Device
from swathbench.platform.training.loop import seed_everything
from swathbench.platform.training.recipe import Recipe

_MODES = ("online", "whole-set", "episodic")


class _Detector(nn.Module):
    """Has all that the built-in adapters ask for."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU())
        self.reconstructor, self.head = nn.Conv2d(8, 3, 1), nn.Conv2d(8, 1, 1)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.encoder(images))


class AdapterChecks:
    """Each method is one check, on a small trained detector."""

    def __init__(self, plugin: AdapterPlugin, device: Device, given: Mapping[str, Any]) -> None:
        self._plugin, self._device, self._given = plugin, device, given

    def run(self) -> Iterator[Finding]:
        """Makes the checks."""
        checks = {
            "options and search space are valid": self._options,
            "shapes are right in every mode": self._shapes,
            "each image gets its own logits": self._own_logits,
            "episodes do not depend on order": self._episodes,
            "operations can be counted": self._countable,
        }
        return findings(self._plugin.name, self._plugin.file, checks, vital=2)

    def _options(self) -> None:
        self._method = method = Method(self._plugin)
        defaults, searched = configurations(method, self._given)
        self._values = asdict(Recipe()) | {"size": 32, "turns": True}
        self._values |= method.prefixed(defaults.options) | method.prefixed(defaults.options, training=True)
        self._space = {name: distribution.extremes for name, distribution in searched.space.items()}

    def _shapes(self) -> None:
        if needed := self._method.lacks(_Detector()):
            raise NotRunError(f"the checks' small model does not have {needed}. Try the adapter in a study.")
        model = Blueprint("", _Detector, (), (), True, Code(""), None, None)
        seed_everything(0)
        self._subject = subject = DetectorSubject(model, self._values, 0, self._device, self._method.training)
        subject.problem.targets = subject.images if self._plugin.transductive else None
        subject.overfit()
        subject.skills()  # which also brings the stored statistics up to date
        for mode in _MODES:
            self._logits([0, 1, 2], {"mode": mode})
            self._logits([0, 1, 2], {"mode": mode, "batch_size": 2})  # a second batch, of another size
        for changes in variations(self._space):
            # A range may well end at a rate that makes the logits overflow.
            with naming(changes), suppress(FloatingPointError):
                self._logits([0, 1], changes)

    def _own_logits(self) -> None:
        """The four images have their objects in four corners."""
        for mode in _MODES:
            logits = self._logits([0, 1, 2, 3], {"mode": mode})
            if are_probabilities(logits, "saliency"):
                raise BrokenContractError("it returns probabilities. Leave out the sigmoid: the platform applies it.")
            maps = resized(torch.from_numpy(logits)[:, None], self._subject.masks[:, None])[:, 0]
            strongest = torch.einsum("ihw,jhw->ij", maps, self._subject.masks.float()).argmax(dim=1)
            if strongest.tolist() != [0, 1, 2, 3]:
                raise BrokenContractError(
                    f"in {mode} mode the maps do not show their own images' objects. Return them in the order of the "
                    "batch, and undo any turn or mirroring."
                )

    def _episodes(self) -> None:
        if not same(
            self._logits([0, 1, 2, 3], {"mode": "episodic"}), self._logits([3, 2, 1, 0], {"mode": "episodic"})[::-1]
        ):
            raise BrokenContractError(
                "one episode changed the next. Keep state on self, not in the class or the module."
            )

    def _countable(self) -> str:
        adapter = self._subject.detector.stream(self._method.blueprint).fresh()
        return counted(count_operations(adapter.model, lambda image: step(adapter, image), [self._subject.inputs([0])]))

    def _logits(self, samples: list[int], changes: Mapping[str, Any]) -> np.ndarray:
        detector, images = self._subject.detector, self._subject.inputs(samples)
        detector.options = self._values | self._method.prefixed(changes)
        try:
            batches = detector.stream(self._method.blueprint).over(
                len(samples), lambda at: images[torch.from_numpy(at)]
            )
            positions, logits = map(np.concatenate, zip(*batches, strict=True))
        finally:
            detector.options = self._values
        return logits[positions.argsort()]
