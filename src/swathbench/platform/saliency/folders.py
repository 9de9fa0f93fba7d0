"""Whole folders at a time: scoring anyone's maps, and writing corrupted copies of images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from swathbench.platform.errors import InputError
from swathbench.platform.io.outputs import Outputs
from swathbench.platform.pictures import Picture, files_in, png, refuse_unmatched
from swathbench.platform.saliency.corruptions import Corruption
from swathbench.platform.saliency.metrics import Scores, score_map
from swathbench.platform.threads import on_threads


def read_maps(maps: Path, masks: Path) -> tuple[list[Picture], list[Picture]]:
    """Reads every mask with its map. Maps without a mask are passed over."""
    map_files, mask_files = files_in(maps, "maps"), files_in(masks, "masks")
    refuse_unmatched(mask_files, map_files, "map")
    return [Picture.read(map_files[name]) for name in mask_files], list(map(Picture.read, mask_files.values()))


def score_pictures(maps: Sequence[Picture], masks: Sequence[Picture], threads: int) -> list[Scores]:
    """Scores each map at its mask's size."""

    def score(at: int) -> Scores:
        values, mask = maps[at].grey(), masks[at].mask()
        if values.shape != mask.shape:
            values = np.asarray(Image.fromarray(values).resize(mask.shape[::-1], Image.Resampling.BILINEAR))
        return score_map(values, mask)

    return on_threads(score, range(len(masks)), threads)


def output_files(inputs: Sequence[Path], folder: Path, outputs: Outputs) -> list[Path]:
    """Names a PNG for each input. A file of such a name, with any extension, may be an image or a mask."""
    files = [folder / f"{file.stem}.png" for file in inputs]
    names, replaced = {file.stem.casefold() for file in files}, set(files)
    for taken in (file for file in folder.glob("*") if file.stem.casefold() in names):
        if taken not in replaced:
            raise InputError(f"{taken} already exists, and would be taken for its twin. Choose an empty folder.")
        if not outputs.overwrite:
            raise InputError(f"{taken} already exists. Choose an empty folder, or add --overwrite.")
        outputs.check(taken)
    return files


def write_corrupted(
    images: Sequence[Path], corruption: Corruption, folder: Path, white: int | None, threads: int, outputs: Outputs
) -> list[Path]:
    """Writes, without loss, the pixels that a study's models are given."""
    files = output_files(images, folder, outputs)
    on_threads(
        lambda at: outputs.write(files[at], png(corruption(Picture.read(images[at], white).rgb()))),
        range(len(files)),
        threads,
    )
    return files
