"""Scoring CorrNet's ORSSD maps on one core: swathbench against PySODMetrics.

Needs `pip install pysodmetrics`. Usage: python benchmarks/saliency.py MAPS MASKS. Both get the same decoded arrays, and
then both also read the files.
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import cv2
import numpy as np
import py_sod_metrics as peer

from swathbench.platform.saliency.folders import read_maps, score_pictures
from swathbench.platform.saliency.masks import read_map
from swathbench.platform.saliency.metrics import score_map, summarise


def theirs(pairs: list[tuple[np.ndarray, np.ndarray]], weighted: bool) -> dict[str, float]:
    s, f, e, mae, weighted_f = peer.Smeasure(), peer.Fmeasure(), peer.Emeasure(), peer.MAE(), peer.WeightedFmeasure()
    for values, mask in pairs:
        for metric in (s, f, e, mae, *[weighted_f] * weighted):
            metric.step(values, mask)
    fm, em = f.get_results()["fm"], e.get_results()["em"]
    found = {"s": s.get_results()["sm"], "mae": mae.get_results()["mae"], "e_max": em["curve"].max()}
    found |= {"f_max": fm["curve"].max(), "f_mean": fm["curve"].mean(), "f_adaptive": fm["adp"]}
    return found | ({"f_weighted": weighted_f.get_results()["wfm"]} if weighted else {})


def ours(pairs: list[tuple[np.ndarray, np.ndarray]], weighted: bool) -> dict[str, float]:
    return summarise([score_map(values, mask > 128, weighted) for values, mask in pairs], "test")


def compare(title: str, count: int, mine: Callable[[], dict], other: Callable[[], dict]) -> None:
    times, results = [], []
    for call in (mine, other):
        start = time.perf_counter()
        results.append(call())
        times.append(1000 * (time.perf_counter() - start) / count)
    gap = max(abs(results[0][f"test/{name}"] - value) for name, value in results[1].items())
    print(f"{title:24} {times[0]:5.2f} against {times[1]:5.2f} ms a map: {times[1] / times[0]:4.1f}×, within {gap:.0e}")


def main() -> None:
    folders = Path(sys.argv[1]), Path(sys.argv[2])
    maps, masks = read_maps(*folders)
    pairs = [(read_map(values), read_map(mask)) for values, mask in zip(maps, masks, strict=True)]
    ours(pairs[:2], True)
    compare("eight metrics", len(pairs), lambda: ours(pairs, False), lambda: theirs(pairs, False))
    compare("with weighted F", len(pairs), lambda: ours(pairs, True), lambda: theirs(pairs, True))

    def from_files() -> dict[str, float]:
        files = zip(maps, masks, strict=True)
        return theirs([tuple(cv2.imread(str(it.path), cv2.IMREAD_GRAYSCALE) for it in pair) for pair in files], True)

    compare(
        "all nine, from files",
        len(pairs),
        lambda: summarise(score_pictures(*read_maps(*folders), 1), "test"),
        from_files,
    )


if __name__ == "__main__":
    main()
