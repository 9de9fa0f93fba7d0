"""Scoring saliency maps, and corrupting images."""

from collections.abc import Iterable
from pathlib import Path

from swathbench.api import PathLike
from swathbench.api.outputs import outputs_of
from swathbench.platform.errors import InputError
from swathbench.platform.home import Home
from swathbench.platform.pictures import files_in
from swathbench.platform.saliency import artifacts, folders
from swathbench.platform.saliency.corruptions import CLEAN, Corruption
from swathbench.platform.saliency.image_set import masks_digest
from swathbench.platform.saliency.masks import read_map
from swathbench.platform.saliency.metrics import summarise
from swathbench.platform.threads import usable_threads


def score(
    maps: PathLike,
    masks: PathLike,
    *,
    study: str | None = None,
    label: str | None = None,
    corruption: str = CLEAN,
    severity: int | None = None,
    home: PathLike | None = None,
    tracking_uri: str | None = None,
) -> dict[str, float]:
    """Scores a folder of maps against a folder of masks, and returns the `test/` metrics.

    Args:
        maps: Any method's saliency maps, each named as its mask is, apart from a suffix that they share.
        masks: Every one of them needs a map.
        study: Also log the scores as a row of this study, whose test masks these must be.
        label: What that row is called; by default the maps' folder.
        corruption: What was done to the images that the maps were made from.
        severity: Of that corruption; by default 3.
        home: The results folder.
        tracking_uri: Another MLflow store.
    """
    if label and not study:
        raise InputError("a label is for a row of a study. Name one with --study.")
    applied, folder = _corruption(corruption, severity), Path(maps).expanduser()
    found, truths = folders.read_maps(folder, Path(masks).expanduser())
    scores = folders.score_pictures(found, truths, usable_threads())
    metrics = summarise(scores, "test")
    if study:
        from swathbench.platform.results.outside import log_outside
        from swathbench.platform.results.store import Store

        files = artifacts.score_files(truths, scores)
        files |= artifacts.example_maps([read_map(found[at]) for at in artifacts.shown(found)])
        place = masks_digest(truths), applied.name, applied.options
        log_outside(
            Store(Home.choose(home, tracking_uri)), study, label or folder.resolve().name, place, metrics, files
        )
    return {name: value for name, value in metrics.items() if name.startswith("test/")}


def corrupt(
    images: PathLike,
    output: PathLike,
    corruption: str,
    severity: int | None = None,
    *,
    white: int | None = None,
    overwrite: bool = False,
    data: PathLike | None = None,
    plugins: Iterable[PathLike] = (),
) -> list[Path]:
    """Writes a folder of images, or a dataset's test images, as PNG with the very pixels that a study uses."""
    applied, folder = _corruption(corruption, severity), Path(images).expanduser()
    if folder.is_dir() or len(folder.parts) > 1:
        files = list(files_in(folder, "images").values())
    else:
        from swathbench.api.datasets import named_images

        files = named_images(str(images), data, plugins)
    with outputs_of("data corrupt", overwrite, Home.choose(), {file.parent for file in files}) as outputs:
        return folders.write_corrupted(files, applied, Path(output).expanduser(), white, usable_threads(), outputs)


def _corruption(name: str, severity: int | None) -> Corruption:
    return Corruption.parse(name, {} if severity is None else {"severity": severity})
