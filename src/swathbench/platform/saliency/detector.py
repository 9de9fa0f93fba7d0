"""A saliency network as the platform holds it: built, trained, restored, and turned into maps."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.torch
import torch
from PIL import Image
from scipy.special import expit
from torch import Tensor, nn

from swathbench.platform.jobs import Blueprint
from swathbench.platform.saliency.adaptation import Adapter, Stream
from swathbench.platform.saliency.loss import finest, saliency_loss
from swathbench.platform.training.device import Device
from swathbench.platform.training.loop import own_loss

_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_TURNS = 8


class Detector:
    """A model, with any part that an adapter trains with it, on a device."""

    def __init__(
        self, model: Blueprint, training: Blueprint | None, options: Mapping[str, Any], seed: int, device: Device
    ) -> None:
        self.options, self.seed, self.device, self.size = options, seed, device, options["size"]
        self.module: nn.Module = model.build(options, size=self.size, seed=seed).eval()
        if training:
            self.module.auxiliary = training.build(options, model=self.module, seed=seed).eval()
        self.module.to(device.torch_device)
        for part in self.module.modules():
            if isinstance(part, nn.Conv2d):
                part.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        scale = torch.tensor([_IMAGENET_MEAN, _IMAGENET_DEVIATION], device=device.torch_device)
        self._mean, self._deviation = 255 * scale

    def check_output(self) -> None:
        """Also gives lazy modules their weights."""
        images = self.inputs(np.zeros((2, self.size, self.size, 3), np.uint8))
        logits = finest(self.device.first_pass(lambda: self.module(images)))
        if logits.dim() != 4 or logits.shape[:2] != (2, 1):
            raise ValueError(f"for 2 images the model returned {tuple(logits.shape)}, not logits [2, 1, height, width]")

    def inputs(self, pixels: np.ndarray | Tensor) -> Tensor:
        """Turns uint8 [B, S, S, 3] into normalised images [B, 3, S, S], channels last."""
        on_device = torch.as_tensor(pixels, device=self.device.torch_device)
        return ((on_device - self._mean) / self._deviation).permute(0, 3, 1, 2)

    def restore(self, files: Mapping[str, bytes]) -> None:
        """Takes a stored model's weights."""
        self.module.load_state_dict(safetensors.torch.load(files["weights.safetensors"]))

    def stream(self, adapter: Blueprint | None) -> Stream:
        """The model under a test-time method, or under none."""
        if adapter is None:
            return Stream(self.module, Adapter, "online", self.options["batch_size"], self.seed, self.device)
        return Stream(
            self.module,
            lambda model: adapter.build(self.options, model=model, seed=self.seed),
            self.options["adapter.mode"],
            self.options["adapter.batch_size"],
            self.seed,
            self.device,
        )


def to_map(logits: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Makes a uint8 map as the field does: resizes the logits, applies the sigmoid, and stretches the result."""
    belief = expit(np.asarray(Image.fromarray(logits).resize((shape[1], shape[0]), Image.Resampling.BILINEAR)))
    low, high = belief.min(), belief.max()
    return ((belief - low) * (255 / (high - low + 1e-8)) + 0.5).astype(np.uint8)


@dataclass
class MaskProblem:
    """Saliency as the training loop's `Problem`, but for its `score`.

    Attributes:
        detector: What is trained.
        pairs: uint8 [N, S, S, 4]: each training image with its mask.
        targets: uint8 [M, S, S, 3]: unlabelled test images, for a transductive method.
    """

    detector: Detector
    pairs: Tensor
    targets: Tensor | None

    def __post_init__(self) -> None:
        grid = torch.arange(self.detector.size**2, device=self.pairs.device).view(self.detector.size, -1)
        self._turns = torch.stack([side.rot90(quarters) for side in (grid, grid.flip(1)) for quarters in range(4)])

    def samples(self, rng: np.random.RandomState) -> np.ndarray:
        """Rows of image, one of the eight turns and mirrorings, and test image."""
        count = len(self.pairs)
        turns = rng.randint(_TURNS if self.detector.options["turns"] else 1, size=count)
        order = rng.permutation(count)
        return np.stack([order, turns, rng.randint(1 if self.targets is None else len(self.targets), size=count)], 1)

    def batch(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        """Images and masks."""
        self._samples = samples
        turned = self.pairs.flatten(1, 2)[samples[:, 0, None, None], self._turns[samples[:, 1]]]
        return self.detector.inputs(turned[..., :3]), turned[:, None, ..., 3] / 255

    def loss(self, model: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor:
        """Cross-entropy and IoU loss, and what an adapter adds."""
        loss = own_loss(model, inputs, targets, saliency_loss)
        if not isinstance(auxiliary := getattr(model, "auxiliary", None), nn.Module):
            return loss
        images = [self.pairs[self._samples[:, 0], ..., :3]]
        images += [] if self.targets is None else [self.targets[self._samples[:, 2]]]
        return loss + auxiliary(model, *map(self.detector.inputs, images))
