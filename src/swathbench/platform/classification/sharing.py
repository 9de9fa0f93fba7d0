"""Does once the work that neighbouring patches share.

A network's first layers often keep the size and look only R pixels away. Their value at a position of a patch then
depends only on where that is in the scene, and on how near it is to each of the patch's edges. So they are run on a
whole tile, on its strips of 2R rows or columns, whose ends are the edge cases, and on its squares of 2R, which are the
corners. That is (2R + 1)² positions for each pixel instead of the patch's P², and every patch is then gathered from
them.
"""

import math
from collections.abc import Iterator
from typing import Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor, nn

from swathbench.platform.classification.patches import Patches

_TABLE_BYTES = 320 << 20
_POSITIONS_AT_ONCE = 2048
_WORTHWHILE = 0.7
_VERIFIED = 5


@runtime_checkable
class StartsLocally(Protocol):
    """A model whose `forward(patches)` is `rest(avg_pool2d(local(patches), 2))` in evaluation mode."""

    local_radius: int

    def __call__(self, patches: Tensor) -> Tensor:
        """Gives the logits the plain way."""

    def local(self, patches: Tensor) -> Tensor:
        """Turns [B, bands, H, W] of any size into [T·B, C, H, W], looking at most `local_radius` away."""

    def rest(self, pooled: Tensor) -> Tensor:
        """Gives the logits."""


class Sharing:
    """Classifies the pixels that lie close together. Call it without gradients."""

    def __init__(self, model: StartsLocally, patches: Patches, batch: int) -> None:
        self._model, self._patches, self._batch, self._strip = model, patches, batch, 2 * model.local_radius
        probe = model.local(patches.padded[None, :1, :1].permute(0, 3, 1, 2))
        self._steps, self._channels, self._dtype = len(probe), probe.shape[1], probe.dtype
        self._tile = math.isqrt(_TABLE_BYTES // probe.nbytes) // (self._strip + 1) - patches.side + 1

    def logits(self, index: np.ndarray) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Yields places in `index` and their logits. It passes over the tiles that have too few pixels to gain."""
        side, width = self._patches.side, self._patches.padded.shape[1] - self._patches.side + 1
        if self._tile < 1 or not 0 < self._strip < side:
            return
        rows, columns = np.divmod(index, width)
        tiles = self._even_tiles(rows) * width + self._even_tiles(columns)
        order, verified = tiles.argsort(kind="stable"), False
        for places in np.split(order, np.flatnonzero(np.diff(tiles[order])) + 1):
            ys, xs = rows[places], columns[places]
            window = self._patches.padded[ys.min() : ys.max() + side, xs.min() : xs.max() + side]
            if window[..., 0].numel() * (self._strip + 1) ** 2 < _WORTHWHILE * len(places) * side**2:
                table = self._table(window)
                down, across = self._entries(ys - ys.min(), len(window)), self._entries(xs - xs.min(), window.shape[1])
                for start in range(0, len(places), self._batch):
                    batch = slice(start, start + self._batch)
                    logits = self._model.rest(self._pooled(table, down[batch], across[batch]))
                    if not (verified := verified or self._agrees(index[places[batch]], logits)):
                        return
                    yield places[batch], logits

    def _agrees(self, index: np.ndarray, logits: Tensor) -> bool:
        """A subclass may have its own `forward`, or a radius may be wrong. Rounding alone seldom flips a spike."""
        plain = self._model(self._patches.cut(torch.from_numpy(index[:_VERIFIED])))
        return bool(torch.isclose(plain, logits[:_VERIFIED], rtol=1e-3, atol=1e-4).all(dim=1).float().mean() > 0.5)

    def _even_tiles(self, coordinates: np.ndarray) -> np.ndarray:
        extent = np.ptp(coordinates) + 1
        return (coordinates - coordinates.min()) * math.ceil(extent / self._tile) // extent

    def _table(self, window: Tensor) -> Tensor:
        """Returns [T, U, V, C]. Along each axis come the whole window's positions, and then each strip's."""
        strip, (height, width) = self._strip, window.shape[:2]
        sizes = (whole + (whole - strip + 1) * strip for whole in (height, width))
        table = window.new_empty(self._steps, *sizes, self._channels, dtype=self._dtype)
        for rows, tall in ((slice(height), height), (slice(height, None), strip)):
            for columns, wide in ((slice(width), width), (slice(width, None), strip)):
                crops = window.unfold(0, tall, 1).unfold(1, wide, 1)
                into = table[:, rows, columns].unflatten(2, (-1, wide)).unflatten(1, (-1, tall))
                together = max(1, _POSITIONS_AT_ONCE // crops[0, :, 0].numel())
                for some, place in zip(crops.split(together), into.split(together, dim=1), strict=True):
                    values = self._model.local(some.flatten(0, 1)).unflatten(0, (self._steps, *some.shape[:2]))
                    place.copy_(values.permute(0, 1, 4, 2, 5, 3))
        return table

    def _entries(self, starts: np.ndarray, whole: int) -> Tensor:
        """Where along one axis of the table each patch finds its positions, in the pairs that are pooled."""
        side, strip = self._patches.side, self._strip
        first, within = torch.from_numpy(starts)[:, None], torch.arange(side // 2 * 2)
        near, far = whole + first * strip + within, whole + (first + side - strip) * strip + within - (side - strip)
        entries = torch.where(within < strip // 2, near, torch.where(within >= side - strip // 2, far, first + within))
        return entries.unflatten(1, (-1, 2))

    def _pooled(self, table: Tensor, down: Tensor, across: Tensor) -> Tensor:
        steps, height, width, channels = table.shape
        windows = down[:, :, None, :, None] * width + across[:, None, :, None, :]
        bags = (torch.arange(steps)[:, None] * height * width + windows.flatten()).view(-1, 4)
        pooled = nn.functional.embedding_bag(bags, table.view(-1, channels), mode="sum").mul_(0.25)
        return pooled.view(-1, *windows.shape[1:3], channels).permute(0, 3, 1, 2)
