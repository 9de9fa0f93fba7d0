"""The contract of a test-time method, and the protocol by which it meets a set of images."""

import copy
import gc
import math
import weakref
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from swathbench.platform.cost.timing import Stopwatch
from swathbench.platform.saliency.loss import finest
from swathbench.platform.training.device import Device
from swathbench.platform.training.loop import seed_everything


class Adapter:
    """A test-time method. It is given a copy of the trained model in evaluation mode, and images, never masks.

    A method that needs something trained with the model names an `nn.Module` as its `training`. That is built with
    `model` and its own options, becomes `model.auxiliary`, and is called in each training step with the model, a batch
    of images in their stored orientation and, if transductive, a batch of test images. It returns a loss to add. Its
    optional `validate(model, images)` returns figures to log, by name.
    """

    def __init__(self, model: nn.Module) -> None:
        self.model = model

    @staticmethod
    def lacks(model: nn.Module) -> str | None:
        """What the method needs that this model does not have, if anything. The study is then refused."""
        return None

    def update(self, images: Tensor) -> Tensor | None:
        """Learns from a batch [B, 3, H, W]. Logits that it returns are the prediction, which spares `predict`."""
        return None

    def predict(self, images: Tensor) -> Tensor:
        """Returns logits [B, 1, h, w]."""
        with torch.no_grad():
            return self.logits(images)

    def logits(self, images: Tensor) -> Tensor:
        """The model's finest output."""
        return finest(self.model(images))


def step(adapter: Adapter, images: Tensor) -> Tensor:
    """Learns from a batch and predicts it."""
    logits = adapter.update(images)
    return adapter.predict(images) if logits is None else logits


def checked_logits(logits: object, count: int) -> Tensor:
    """Refuses anything but logits [count, 1, h, w] that are all finite."""
    if not isinstance(logits, Tensor) or logits.dim() != 4 or logits.shape[:2] != (count, 1) or not logits.numel():
        found = tuple(logits.shape) if isinstance(logits, Tensor) else f"a {type(logits).__name__}"
        raise ValueError(f"for {count} images the output is {found}, not logits [{count}, 1, height, width]")
    if not logits.isfinite().all():
        raise FloatingPointError("the logits are not finite. If the adapter has an lr, lower it.")
    return logits.detach()


class Stream:
    """Takes one method through a set of images. `seconds` leaves out reading images and copying the model.

    Args:
        model: The trained model, which is never changed.
        build: Makes the adapter around a copy of it.
        mode: `episodic` starts afresh for each image. `online` carries on from batch to batch, in an order that the
            seed shuffles. `whole-set` learns from all batches before it predicts any.
        batch_size: The most images in a batch.
        seed: Seeds the order and the method's own randomness.
        device: Where the model is.
    """

    def __init__(
        self,
        model: nn.Module,
        build: Callable[[nn.Module], Adapter],
        mode: str,
        batch_size: int,
        seed: int,
        device: Device,
    ) -> None:
        self._model, self._build, self._mode, self._seed, self._device = model, build, mode, seed, device
        self.batch_size = 1 if mode == "episodic" else batch_size
        self.clock = Stopwatch(device.torch_device)

    def fresh(self) -> Adapter:
        """The method as it is before any image."""
        seed_everything(self._seed)
        return self._build(copy.deepcopy(self._model).eval())

    def over(self, count: int, load: Callable[[np.ndarray], Tensor]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields the positions of a batch, whose images `load` gives, and their logits [B, h, w]."""
        # Batches of nearly one size: the statistics of a last batch of one image would be poor.
        order = np.random.RandomState(self._seed).permutation(count)
        batches = np.array_split(order, math.ceil(count / self.batch_size))
        adapter = self.fresh()
        for batch in batches if self._mode == "whole-set" else ():
            self._timed(adapter.update, load(batch))
        for at, batch in enumerate(batches):
            if at and self._mode == "episodic":
                last_copy = weakref.ref(adapter.model)
                del adapter
                if last_copy() is not None:  # held in a cycle, as by a hook that is the adapter's own method
                    gc.collect()
                adapter = self.fresh()
            logits = self._timed(adapter.predict if self._mode == "whole-set" else partial(step, adapter), load(batch))
            maps = checked_logits(logits, len(batch))[:, 0].float().cpu().numpy()
            del logits  # its graph may hold the model
            yield batch, maps

    def _timed(self, call: Callable[[Tensor], Tensor | None], images: Tensor) -> Tensor | None:
        with self.clock.running(), self._device.autocast():
            return call(images)
