"""Cuts patches from a scene that stays on the device, one batch at a time."""

import math
import mmap
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

FLIPS = 4
"""None, left to right, top to bottom, and both."""


@dataclass(frozen=True)
class SparseFeatures:
    """Features [H, W, C] that are zero except at the pixels of a mask [H, W], whose `values` are [pixels, C]."""

    mask: np.ndarray
    values: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        """H, W and C."""
        return (*self.mask.shape, self.values.shape[1])


Features = np.ndarray | SparseFeatures


class Patches:
    """Square windows around pixels of features [H, W, C], with zeros beyond the edge."""

    def __init__(self, features: Features, side: int, device: torch.device) -> None:
        radius, (height, width, channels) = side // 2, features.shape
        self._width: int = width
        self._padded_width = width + 2 * radius
        shape = (height + 2 * radius, self._padded_width, channels)
        lazy = isinstance(features, SparseFeatures) and device.type == "cpu"
        padded = _untouched_zeros(shape) if lazy else torch.zeros(shape, device=device)
        self._pixels, self._inside = padded.flatten(0, 1), padded[radius:, radius:][:height, :width]
        self.padded, self.side = padded, side
        if isinstance(features, SparseFeatures):
            self._inside[torch.from_numpy(features.mask).to(device)] = torch.from_numpy(features.values).to(device)
        else:
            self.refill(features)
        window = torch.arange(side)[:, None] * self._padded_width + torch.arange(side)
        self._windows = torch.stack([window, window.flip(1), window.flip(0), window.flip(0, 1)]).to(device)

    def refill(self, features: np.ndarray) -> None:
        """Replaces the features with others of the same shape, in place, as a CUDA graph needs."""
        self._inside.copy_(torch.from_numpy(features))

    def cut(self, index: Tensor, flip: Tensor | None = None) -> Tensor:
        """Returns contiguous patches [B, C, P, P] around flat pixel positions, each flipped as `flip` numbers it."""
        corner = index // self._width * self._padded_width + index % self._width
        windows = self._windows[:1] if flip is None else self._windows[flip]
        return self._pixels[corner[:, None, None] + windows].permute(0, 3, 1, 2).contiguous()


def _untouched_zeros(shape: tuple[int, ...]) -> Tensor:
    """Zeros whose pages take no memory until they are written to. `torch.zeros` writes to them all."""
    pages = mmap.mmap(-1, math.prod(shape) * torch.float32.itemsize, access=mmap.ACCESS_COPY)
    return torch.frombuffer(pages, dtype=torch.float32).view(shape)
