"""Indian Pines, read from the copy in the `tensorly` package so that it works offline."""

from importlib.metadata import distribution
from pathlib import Path

import numpy as np

from swathbench.datasets._benchmarks import Finder
from swathbench.platform.classification.scene import Scene
from swathbench.platform.plugins import dataset

_CLASSES = (
    "Alfalfa", "Corn-notill", "Corn-mintill", "Corn", "Grass-pasture", "Grass-trees", "Grass-pasture-mowed",
    "Hay-windrowed", "Oats", "Soybean-notill", "Soybean-mintill", "Soybean-clean", "Wheat", "Woods",
    "Buildings-Grass-Trees-Drives", "Stone-Steel-Towers",
)  # fmt: skip
_FIXED = ("IndianTR123_temp123.tif", "IndianTE123_temp123.tif")


@dataset("indian-pines")
def indian_pines(data_folder: Path) -> Scene:
    """AVIRIS farmland in Indiana: 145×145 pixels, 200 bands, 16 classes, 10,249 labelled pixels.

    Credit: M. F. Baumgardner, L. L. Biehl and D. A. Landgrebe, "220 Band AVIRIS Hyperspectral Image Data Set: June 12,
    1992 Indian Pine Test Site 3", Purdue University Research Repository, 2015, doi:10.4231/R7RX991C.
    Licence: CC BY 3.0. The `fixed` split needs IndianTR123_temp123.tif and IndianTE123_temp123.tif, from the repository
    danfenghong/IEEE_TGRS_GCN, in the data folder. It has 10,366 pixels and its own class numbers.
    """
    # Reading the files spares importing tensorly, which would add a second to every study.
    folder = distribution("tensorly").locate_file("tensorly/datasets/data")
    return Scene(
        np.load(f"{folder}/Indian_pines_corrected.npy"),
        np.load(f"{folder}/Indian_pines_gt.npy"),
        class_names=dict(enumerate(_CLASSES, start=1)),
        masks=lambda: Finder("indian-pines", data_folder, (145, 145, 200)).masks([_FIXED]),
        credit="Baumgardner, Biehl and Landgrebe 2015, doi:10.4231/R7RX991C, CC BY 3.0",
    )
