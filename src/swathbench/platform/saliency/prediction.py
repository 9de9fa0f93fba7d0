"""Applies a stored saliency model to images, a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from swathbench.platform.io.outputs import Outputs
from swathbench.platform.pictures import Picture, png, square
from swathbench.platform.saliency.detector import Detector, to_map
from swathbench.platform.saliency.folders import output_files
from swathbench.platform.stored_model import Restored
from swathbench.platform.threads import on_threads


def saliency_maps(model: Restored, count: int, read: Callable[[int], np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
    """Yields the position and uint8 map of each image, which `read` gives as uint8 [H, W, 3]."""
    detector = Detector(model.model, model.training, model.options, model.description.seed, model.device)
    detector.check_output()
    detector.restore(model.files)
    shapes = {}

    def resized(at: int) -> np.ndarray:
        pixels = read(at)
        shapes[at] = pixels.shape
        return square(pixels, detector.size)

    threads = model.device.threads
    for batch, logits in detector.stream(model.adapter).over(
        count, lambda batch: detector.inputs(np.stack(on_threads(resized, batch, threads)))
    ):
        maps = on_threads(lambda pair: to_map(pair[1], shapes[pair[0]]), zip(batch, logits, strict=True), threads)
        yield from zip(batch.tolist(), maps, strict=True)


def write_maps(
    model: Restored, images: Sequence[Path], folder: Path, outputs: Outputs, advance: Callable[[int], None]
) -> None:
    """Writes each image's map as a PNG of the image's name and size."""
    files, white = output_files(images, folder, outputs), model.description.white
    for at, values in saliency_maps(model, len(images), lambda at: Picture.read(images[at], white).rgb()):
        outputs.write(files[at], png(values))
        advance(1)
