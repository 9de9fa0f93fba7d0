"""Whole folders at a time: scoring anyone's maps, and writing corrupted copies of images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from swathbench.platform.errors import InputError, warn
from swathbench.platform.io.outputs import Outputs
from swathbench.platform.pictures import ARRAY_SUFFIX, SUFFIXES, Picture, files_in, png
from swathbench.platform.saliency.corruptions import Corruption
from swathbench.platform.saliency.image_set import faint_masks_note
from swathbench.platform.saliency.masks import read_map, read_mask
from swathbench.platform.saliency.metrics import Scores, score_map
from swathbench.platform.saliency.pairing import paired
from swathbench.platform.threads import on_threads


def read_maps(maps: Path, masks: Path) -> tuple[list[Picture], list[Picture]]:
    """Reads every mask with its map. Maps without a mask are passed over."""
    try:
        map_files = files_in(maps, "maps")
    except InputError:  # arrays count only where there is no picture, since they often lie beside their pictures
        if not any(maps.glob(f"*{ARRAY_SUFFIX}")):
            raise
        map_files = files_in(maps, "maps", (*SUFFIXES, ARRAY_SUFFIX))
    pairs = paired(files_in(masks, "masks"), map_files, "map")
    return [Picture.read(file) for _, file in pairs], [Picture.read(file) for file, _ in pairs]


def score_pictures(maps: Sequence[Picture], masks: Sequence[Picture], threads: int) -> list[Scores]:
    """Scores each map at its mask's size."""

    def score(at: int) -> tuple[Scores, bool]:
        values, mask = read_map(maps[at]), read_mask(masks[at])
        if values.shape != (shape := mask.foreground.shape):
            values = np.asarray(Image.fromarray(values).resize(shape[::-1], Image.Resampling.BILINEAR))
        return score_map(values, mask.foreground), mask.is_faint

    scored = on_threads(score, range(len(masks)), threads)
    for note in faint_masks_note(masks, [at for at, (_, is_faint) in enumerate(scored) if is_faint]):
        warn(note)
    return [scores for scores, _ in scored]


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
