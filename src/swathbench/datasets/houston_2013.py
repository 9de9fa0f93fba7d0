"""Houston 2013, as the contest gave it out and in the usual re-packs."""

from pathlib import Path

from swathbench.datasets._benchmarks import Finder
from swathbench.platform.classification.scene import Scene
from swathbench.platform.plugins import dataset

_CLASSES = (
    "Healthy grass", "Stressed grass", "Synthetic grass", "Trees", "Soil", "Water", "Residential", "Commercial", "Road",
    "Highway", "Railway", "Parking Lot 1", "Parking Lot 2", "Tennis Court", "Running Track",
)  # fmt: skip
_CONTEST = "2013_IEEE_GRSS_DF_Contest"
_SPLITS = (
    (f"{_CONTEST}_Samples_TR.txt", f"{_CONTEST}_Samples_VA.txt"),
    (f"{_CONTEST}_Samples_TR.txt", f"{_CONTEST}_Samples_VA.zip"),
    ("houston_contest_split.mat:houston_gt_tr", "houston_contest_split.mat:houston_gt_te"),
    ("Houston.mat:TR", "Houston.mat:TE"),
    ("TRLabel.mat", "TSLabel.mat"),
    ("TR.mat", "TE.mat"),
)


@dataset(
    "houston-2013",
    obtain=f"Register at https://machinelearning.ee.uh.edu/?page_id=459 for {_CONTEST}_CASI.tif and its samples",
)
def houston_2013(data_folder: Path) -> Scene:
    """A campus in Houston: 349×1905 pixels, 144 bands, 15 classes, 15,029 labelled pixels.

    Credit: the 2013 IEEE GRSS Data Fusion Contest and the University of Houston. The `fixed` split is the contest's:
    2,832 training and 12,197 test pixels.
    """
    return Finder("houston-2013", data_folder, (349, 1905, 144)).scene(
        [f"{_CONTEST}_CASI.tif", "Houston.mat", "Houstondata.mat", "HSI.mat"],
        ["Houston_gt.mat", "Houstonlabel.mat", "gt.mat"],
        _CLASSES,
        "2013 IEEE GRSS Data Fusion Contest, University of Houston",
        _SPLITS,
    )
