"""Reads what two runs made of each test pixel or image, for a test with those as its units."""

import csv
import io

import numpy as np

from swathbench.platform.results.records import StoredRun
from swathbench.platform.results.run_files import DamagedError
from swathbench.platform.results.study_results import RowResults

RunOfRow = tuple[RowResults, StoredRun]


def unit_differences(first: RunOfRow, second: RunOfRow, metric: str) -> np.ndarray | None:
    """Each image's difference in a score, or each pixel's part in it. None if the runs' files cannot give that."""
    if not metric.startswith("test/"):
        return None
    try:
        if first[0].manifest.task == "saliency":
            ours, theirs = (_image_scores(*run).get(metric.removeprefix("test/")) for run in (first, second))
            return None if ours is None or theirs is None else ours - theirs
        truth = _test_pixels(*first)[1]
        return _pixel_parts(truth, _predicted(*first), _predicted(*second), metric.removeprefix("test/"))
    except DamagedError:
        return None


def _pixel_parts(truth: np.ndarray, ours: np.ndarray, theirs: np.ndarray, score: str) -> np.ndarray | None:
    """They add up to the difference in the score."""
    gained = (ours == truth).astype(float) - (theirs == truth)
    if score == "oa":
        return 100 * gained / len(truth)
    if score.startswith("class/"):
        of_class = truth == int(score.removeprefix("class/"))
        return 100 * gained[of_class] / of_class.sum()
    codes, classes, sizes = np.unique(truth, return_inverse=True, return_counts=True)
    if score == "aa":
        return 100 * gained / (len(codes) * sizes[classes])
    if score != "kappa":
        return None

    def by_chance(predicted: np.ndarray) -> np.ndarray:
        at = np.searchsorted(codes, predicted).clip(max=len(codes) - 1)
        return np.where(codes[at] == predicted, sizes[at] / len(truth), 0)

    chances = by_chance(ours), by_chance(theirs)
    room = 1 - np.array([chance.mean() for chance in chances])
    shortfall = np.mean(np.array([(ours != truth).mean(), (theirs != truth).mean()]) / room)
    return 100 * (gained - shortfall * (chances[0] - chances[1])) / (room.mean() * len(truth))


def _test_pixels(row: RowResults, run: StoredRun) -> tuple[np.ndarray, np.ndarray]:
    """Their flat positions and class codes. All of a row's seeds on one split have the same."""
    key = "test pixels", "" if row.table.split == "fixed" else run.params["split_seed"]
    if key not in row.loaded:
        index = np.flatnonzero(row.array("split/test.npy", run))
        row.loaded[key] = index, row.array("split/labels.npy", run).flat[index]
    return row.loaded[key]


def _predicted(row: RowResults, run: StoredRun) -> np.ndarray:
    key = "predicted", run.run_id
    if key not in row.loaded:
        codes = row.array("map.npy", run).flat[_test_pixels(row, run)[0]]
        row.loaded[key] = codes.astype(np.min_scalar_type(codes.max()))
    return row.loaded[key]


def _image_scores(row: RowResults, run: StoredRun) -> dict[str, np.ndarray]:
    key = "images", run.run_id
    if key not in row.loaded:
        text = row.store.files.read(run, "images.csv")["images.csv"].decode()
        _, *scores = zip(*csv.reader(io.StringIO(text, newline="")), strict=True)
        row.loaded[key] = {name: np.array(values, float) for name, *values in scores}
    return row.loaded[key]
