"""Images and masks at a network's size. Recent sets are kept, since a worker's next runs mostly need the same."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from swathbench.platform.pictures import Picture, square
from swathbench.platform.recent import Recent
from swathbench.platform.saliency.corruptions import Corruption
from swathbench.platform.saliency.image_set import content_digest
from swathbench.platform.saliency.masks import foreground
from swathbench.platform.threads import on_threads

_recent = Recent[np.ndarray](512 << 20, lambda pixels: pixels.nbytes)


def resized_images(images: Sequence[Picture], corruption: Corruption, side: int, threads: int) -> np.ndarray:
    """Returns uint8 [N, side, side, 3]. Each image is corrupted at its own size first."""
    return _stack(images, (corruption, side, images[0].white), lambda it: square(corruption(it.rgb()), side), threads)


def resized_masks(masks: Sequence[Picture], side: int, threads: int) -> np.ndarray:
    """Returns uint8 [N, side, side]: the share of each pixel that is foreground."""
    return _stack(masks, side, lambda it: square(foreground(it) * np.uint8(255), side), threads)


def _stack(
    pictures: Sequence[Picture], how: Hashable, read: Callable[[Picture], np.ndarray], threads: int
) -> np.ndarray:
    return _recent.get((content_digest(pictures), how), lambda: np.stack(on_threads(read, pictures, threads)))
