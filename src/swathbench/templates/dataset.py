from importlib.resources import files
from pathlib import Path

import numpy as np

import swathbench


# Typed arguments are options for studies. A path in a study is relative to the study file.
@swathbench.dataset("my-name")
def my_name(image: Path | None = None, labels: Path | None = None) -> swathbench.Scene:
    """A scene from two arrays. Until you point it at your own, it reads the Indian Pines that is installed."""
    example = files("tensorly") / "datasets" / "data"
    return swathbench.Scene(
        np.load(image or example / "Indian_pines_corrected.npy"),  # rows × columns × bands; NaN is no data
        np.load(labels or example / "Indian_pines_gt.npy"),  # rows × columns of class codes; 0 is unlabelled
        class_names={},  # such as {1: "wheat"}
    )
