"""The checks on an adapter."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
import torch
from torch import Tensor, nn

from swathbench.platform.checking.findings import BrokenContractError, Finding, NotApplicableError, findings
from swathbench.platform.checking.models import configurations, counted, same
from swathbench.platform.checking.subjects import DetectorSubject
from swathbench.platform.cost.counting import count_operations
from swathbench.platform.identity.code import Code
from swathbench.platform.jobs import Blueprint
from swathbench.platform.plugins import AdapterPlugin
from swathbench.platform.saliency.adaptation import step
from swathbench.platform.study.components import Method
from swathbench.platform.training.device import Device
from swathbench.platform.training.recipe import Recipe


class _Detector(nn.Module):
    """Has all that the built-in adapters ask for."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU())
        self.reconstructor, self.head = nn.Conv2d(8, 3, 1), nn.Conv2d(8, 1, 1)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.encoder(images))


class AdapterChecks:
    """Each method is one check, on a small detector."""

    def __init__(self, plugin: AdapterPlugin, device: Device) -> None:
        self._plugin, self._device = plugin, device

    def run(self) -> Iterator[Finding]:
        """Makes the checks."""
        checks = {
            "options and search space are valid": self._options,
            "shapes are right in every mode": self._shapes,
            "episodes do not depend on order": self._episodes,
            "operations can be counted": self._countable,
        }
        return findings(self._plugin.name, self._plugin.file, checks, vital=2)

    def _options(self) -> None:
        self._method = method = Method(self._plugin)
        values = configurations(method)[0].options
        self._values = (
            asdict(Recipe()) | {"size": 32, "turns": True} | method.prefixed(values) | method.prefixed(values, True)
        )

    def _shapes(self) -> None:
        if needed := self._method.lacks(_Detector()):
            raise NotApplicableError(f"the checks' small model does not have {needed}.")
        model = Blueprint("", _Detector, (), (), True, Code(""), None, None)
        self._subject = subject = DetectorSubject(model, self._values, 0, self._device, self._method.training)
        subject.problem.targets = subject.images if self._plugin.transductive else None
        if self._method.training:
            subject.overfit()
        for mode in ("online", "whole-set", "episodic"):
            if (logits := self._logits(mode, [0, 1, 2])).shape[0] != 3 or logits.ndim != 3:
                raise BrokenContractError(f"in {mode} mode it does not return logits [batch, 1, height, width].")

    def _episodes(self) -> None:
        if not same(self._logits("episodic", [0, 1, 2, 3]), self._logits("episodic", [3, 2, 1, 0])[::-1]):
            raise BrokenContractError(
                "one episode changed the next. Keep state on self, not in the class or the module."
            )

    def _countable(self) -> str:
        adapter = self._subject.detector.stream(self._method.blueprint).fresh()
        return counted(count_operations(adapter.model, lambda image: step(adapter, image), [self._subject.inputs([0])]))

    def _logits(self, mode: str, samples: list[int]) -> np.ndarray:
        self._values["adapter.mode"], images = mode, self._subject.inputs(samples)
        batches = self._subject.detector.stream(self._method.blueprint).over(
            len(samples), lambda at: images[torch.from_numpy(at)]
        )
        positions, logits = map(np.concatenate, zip(*batches, strict=True))
        return logits[positions.argsort()] if len(logits) == len(positions) else logits
