"""Pavia University."""

from pathlib import Path

from swathbench.datasets._benchmarks import Finder, from_ehu
from swathbench.platform.classification.scene import Scene
from swathbench.platform.plugins import dataset

_CLASSES = (
    "Asphalt", "Meadows", "Gravel", "Trees", "Painted metal sheets", "Bare Soil", "Bitumen", "Self-Blocking Bricks",
    "Shadows",
)  # fmt: skip
_FILES = (
    from_ehu("e/ee/PaviaU.mat", "28447fa87f7a5797845e9a189c0da85e23b1d06a4ba7361e5ff44efbf834d2fb", "danaroth/pavia"),
    from_ehu(
        "5/50/PaviaU_gt.mat", "23f6a426928f9b32984adffe659e29f554f9fb6c93b5a107528d308d5087a829", "danaroth/pavia"
    ),
)


@dataset("pavia-university", downloads=_FILES)
def pavia_university(data_folder: Path) -> Scene:
    """A campus in Pavia: 610×340 pixels, 103 bands, 9 classes, 42,776 labelled pixels.

    Credit: Paolo Gamba, University of Pavia. The `fixed` split needs TRpavia_fixed.mat and TSpavia_fixed.mat, from the
    repository mhaut/HSI-datasets; 1,147 of its 3,921 training pixels are unlabelled in the usual ground truth.
    """
    return Finder("pavia-university", data_folder, (610, 340, 103)).scene(
        ["PaviaU.mat"],
        ["PaviaU_gt.mat"],
        _CLASSES,
        "Paolo Gamba, University of Pavia",
        [("TRpavia_fixed.mat", "TSpavia_fixed.mat")],
    )
