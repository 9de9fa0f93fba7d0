"""Predicts turned and mirrored views of each image as one batch, and averages their logits."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

ViewCount = Literal[1, 2, 4, 8]

_VIEWS = (((), 0), ((3,), 1), ((), 2), ((3,), 3), ((), 1), ((3,), 0), ((), 3), ((3,), 2))
"""The axes to mirror, and the quarter turns that follow."""


def mean_over_views(predict: Callable[[Tensor], Tensor], images: Tensor, count: int) -> Tensor:
    """Returns logits in the images' own orientation."""
    views = [images.flip(mirror).rot90(quarters, (2, 3)) for mirror, quarters in _VIEWS[:count]]
    logits = predict(torch.cat(views).contiguous(memory_format=torch.channels_last)).chunk(count)
    upright = [
        view.rot90(-quarters, (2, 3)).flip(mirror) for view, (mirror, quarters) in zip(logits, _VIEWS, strict=False)
    ]
    return torch.stack(upright).mean(0)
