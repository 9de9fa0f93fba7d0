"""Cuts patches from a scene that stays on the device, one batch at a time."""

import numpy as np
import torch
from torch import Tensor

FLIPS = 4
"""None, left to right, top to bottom, and both."""


class Patches:
    """Square windows around pixels of features [H, W, C], with zeros beyond the edge."""

    def __init__(self, features: np.ndarray, side: int, device: torch.device) -> None:
        radius = side // 2
        self._width, self._padded_width = features.shape[1], features.shape[1] + 2 * radius
        padded = torch.zeros(len(features) + 2 * radius, self._padded_width, features.shape[2], device=device)
        self._pixels, self._inside = padded.flatten(0, 1), padded[radius:, radius:][: len(features), : self._width]
        self.padded, self.side = padded, side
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
