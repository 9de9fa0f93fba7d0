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
        padded = np.pad(features, ((radius, radius), (radius, radius), (0, 0)))
        self._pixels = torch.from_numpy(padded).flatten(0, 1).to(device)
        window = torch.arange(side)[:, None] * self._padded_width + torch.arange(side)
        self._windows = torch.stack([window, window.flip(1), window.flip(0), window.flip(0, 1)]).to(device)

    def cut(self, index: Tensor, flip: Tensor | None = None) -> Tensor:
        """Returns contiguous patches [B, C, P, P] around flat pixel positions, each flipped as `flip` numbers it."""
        corner = index // self._width * self._padded_width + index % self._width
        windows = self._windows[:1] if flip is None else self._windows[flip]
        return self._pixels[corner[:, None, None] + windows].permute(0, 3, 1, 2).contiguous()
