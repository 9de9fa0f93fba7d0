"""One saliency run: train a model or take a trained one, adapt it, and score its maps."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import torch
from torch import nn

from swathbench.platform.cost.counting import count_operations
from swathbench.platform.cost.inference import time_inference
from swathbench.platform.cost.memory import peak_memory
from swathbench.platform.cost.operations import Operations
from swathbench.platform.cost.timing import latency_ms
from swathbench.platform.jobs import Blueprint, Job, Result, Steps
from swathbench.platform.pictures import Picture
from swathbench.platform.results.figures import MEMORY_FORMAT_1
from swathbench.platform.results.records import Tag
from swathbench.platform.saliency import artifacts
from swathbench.platform.saliency.adaptation import step
from swathbench.platform.saliency.corruptions import CLEAN, Corruption
from swathbench.platform.saliency.detector import Detector, MaskProblem, to_map
from swathbench.platform.saliency.image_set import Photos
from swathbench.platform.saliency.masks import foreground
from swathbench.platform.saliency.metrics import Scores, score_map, summarise
from swathbench.platform.saliency.resizing import resized_images, resized_masks
from swathbench.platform.saliency.samples import Selection
from swathbench.platform.stored_model import describe, model_files
from swathbench.platform.threads import on_threads
from swathbench.platform.training.checkpoints import to_safetensors
from swathbench.platform.training.device import Device
from swathbench.platform.training.loop import train
from swathbench.platform.training.recipe import Recipe

_COUNTED_IMAGES, _TIMED_IMAGES = 2, 8
_OF_THE_TRAINING = ("cost/parameters", "cost/train_s", "cost/memory_mib", MEMORY_FORMAT_1)


def detect(job: Job, device: Device) -> Steps[Result]:
    """Runs a job. One without test masks stops after validation and keeps no files."""
    run = _Run(job, device)
    selection, detector = run.selection, run.detector
    if job.source:
        stored = json.loads(job.source["model.json"])
        result, trained_on = Result(stored["training_metrics"]), stored["trained_on"]
        if stored["format"] == 1 and selection.test_masks:
            result.metrics[MEMORY_FORMAT_1] = result.metrics.pop("cost/memory_mib")
    else:
        result = yield from run.fit()
        trained_on = f"{device.description}, {device.precision}"
    if not device.team.leads:
        return result
    operations = run.operations() if job.wants("cost/energy", "cost/macs") else None
    result.metrics |= operations.metrics if operations else {}
    if selection.test_masks is None:
        result.metrics |= run.trial_metrics()
        return result

    if run.val.images:
        result.metrics |= summarise(run.validate(selection.corruption, job.adapter).scores, "val")
    images = run.photos.test
    tested = run.evaluate(images, selection.test_masks, selection.corruption, job.adapter)
    result.metrics |= summarise(tested.scores, "test")
    result.metrics |= {"cost/test_s": tested.seconds, "cost/image_ms": 1000 * tested.seconds / len(images)}
    result.metrics["adapt/foreground"] = float(np.mean(tested.logits > 0))
    trained = {name: result.metrics[name] for name in _OF_THE_TRAINING if name in result.metrics}
    description = describe(job, device) | {
        "white": images[0].white,
        "training_metrics": trained,
        "trained_on": trained_on,
    }
    weights = {} if job.source else {"weights.safetensors": to_safetensors(detector.module.state_dict())}
    result.artifacts = {
        **artifacts.score_files(selection.test_masks, tested.scores),
        **artifacts.scene_files(images, selection.test_masks, selection.corruption),
        **artifacts.example_maps([to_map(tested.logits[at], (artifacts.SIDE,) * 2) for at in artifacts.shown(images)]),
        **(operations.files if operations else {}),
        **model_files(job, description, weights),
    }
    result.tags = {"split.hash": selection.digest, Tag.TRAINED_ON: trained_on}
    return result


def time_detector(job: Job, device: Device) -> dict[str, float]:
    """Times a stored model on validation images, adaptation included."""
    run = _Run(job, device)
    stream = run.detector.stream(job.adapter)
    count = math.ceil(_TIMED_IMAGES / stream.batch_size) * stream.batch_size
    pixels = run.pixels([run.measured_on[at % len(run.measured_on)] for at in range(count)], Corruption())
    batches, adapter = run.detector.inputs(pixels).split(stream.batch_size), stream.fresh()

    def all_batches() -> None:
        for batch in batches:
            step(adapter, batch)

    with device.autocast():
        if device.is_gpu:  # so that no library's workspace is counted
            step(stream.fresh(), batches[0])
        with peak_memory(adapter.model, device.torch_device) as peak:
            step(adapter, batches[0])
        times = time_inference(
            lambda: step(adapter, batches[0][:1]), all_batches, count, stream.batch_size, device.torch_device
        )
    return times | {"cost/test_memory_mib": peak.mib}


@dataclass(frozen=True)
class _Evaluated:
    logits: np.ndarray
    scores: list[Scores]
    seconds: float


class _Run:
    def __init__(self, job: Job, device: Device) -> None:
        self.job, self.device = job, device
        self.photos: Photos = job.data
        self.selection: Selection = job.split
        self.val = self.photos.train.take(self.selection.val)
        # Costs are measured without masks, so the test images serve where a dataset has no others.
        self.measured_on = self.val.images or self.photos.test
        self.detector = Detector(job.model, job.training, job.options, job.seed, device)
        self.detector.check_output()
        if job.source:
            self.detector.restore(job.source)

    def pixels(self, images: Sequence[Picture], corruption: Corruption) -> np.ndarray:
        return resized_images(images, corruption, self.detector.size, self.device.threads)

    def fit(self) -> Steps[Result]:
        job, detector, pairs, place = self.job, self.detector, self.photos.train, self.device.torch_device
        masks = resized_masks(pairs.masks, detector.size, self.device.threads)
        stacked = np.concatenate([self.pixels(pairs.images, Corruption()), masks[..., None]], axis=3)
        targets = None
        if job.transductive:
            targets = torch.from_numpy(self.pixels(self.photos.test, self.selection.corruption)).to(place)
        run = self

        class Problem(MaskProblem):
            def score(self, model: nn.Module) -> float:
                return fmean(it.figures["s"] for it in run.validate(Corruption(), None, weighted=False).scores)

        problem = Problem(detector, torch.from_numpy(stacked[self.selection.train]).to(place), targets)
        recipe, memory = Recipe.among(job.options), job.wants("cost/memory")
        result = yield from train(detector.module, problem, recipe, self.device, job.seed, job.checkpoint, memory)
        if validate := getattr(getattr(detector.module, "auxiliary", None), "validate", None):
            batches = torch.from_numpy(self.pixels(self.val.images, Corruption())).split(recipe.batch_size)
            with torch.no_grad():
                figures = [validate(detector.module, detector.inputs(batch)) for batch in batches]
            sizes = list(map(len, batches))
            result.metrics |= {f"val/{name}": fmean([it[name] for it in figures], sizes) for name in figures[0]}
        return result

    def validate(self, corruption: Corruption, adapter: Blueprint | None, weighted: bool = True) -> _Evaluated:
        return self.evaluate(self.val.images, self.val.masks, corruption, adapter, weighted)

    def evaluate(
        self,
        images: Sequence[Picture],
        masks: Sequence[Picture],
        corruption: Corruption,
        adapter: Blueprint | None,
        weighted: bool = True,
    ) -> _Evaluated:
        pixels, stream = self.pixels(images, corruption), self.detector.stream(adapter)
        batches = stream.over(len(pixels), lambda batch: self.detector.inputs(pixels[batch]))
        positions, outputs = zip(*batches, strict=True)
        logits = np.concatenate(outputs)[np.concatenate(positions).argsort()]

        def score(at: int) -> Scores:
            mask = foreground(masks[at])
            return score_map(to_map(logits[at], mask.shape), mask, weighted)

        return _Evaluated(logits, on_threads(score, range(len(masks)), self.device.threads), stream.clock.seconds)

    def trial_metrics(self) -> dict[str, float]:
        """A model is judged on clean images, and an adapter by its mean over the study's corruptions and clean."""
        job, corruptions = self.job, self.selection.studied if self.job.source else [Corruption()]
        each = {it: summarise(self.validate(it, job.adapter).scores, "val") for it in corruptions}
        clean = next(figures for corruption, figures in each.items() if corruption.name == CLEAN)
        metrics = {name: fmean(figures[name] for figures in each.values()) for name in clean}
        if job.wants("cost/latency"):
            adapter, image = self.detector.stream(job.adapter).fresh(), self._counted()[:1]
            with self.device.autocast():
                metrics["cost/latency_ms"] = latency_ms(lambda: step(adapter, image), self.device.torch_device)
        return metrics | {"val/clean_s": clean["val/s"]}

    def operations(self) -> Operations:
        adapter = self.detector.stream(self.job.adapter).fresh()
        return count_operations(adapter.model, lambda image: step(adapter, image), self._counted().split(1))

    def _counted(self) -> torch.Tensor:
        return self.detector.inputs(self.pixels(self.measured_on[:_COUNTED_IMAGES], self.selection.corruption))
