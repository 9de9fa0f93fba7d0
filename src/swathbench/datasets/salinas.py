"""Salinas, and its small crop Salinas-A."""

from pathlib import Path

from swathbench.datasets._benchmarks import Finder, from_ehu
from swathbench.platform.classification.scene import Scene
from swathbench.platform.plugins import dataset

_CLASSES = (
    "Brocoli_green_weeds_1", "Brocoli_green_weeds_2", "Fallow", "Fallow_rough_plow", "Fallow_smooth", "Stubble",
    "Celery", "Grapes_untrained", "Soil_vinyard_develop", "Corn_senesced_green_weeds", "Lettuce_romaine_4wk",
    "Lettuce_romaine_5wk", "Lettuce_romaine_6wk", "Lettuce_romaine_7wk", "Vinyard_untrained",
    "Vinyard_vertical_trellis",
)  # fmt: skip
_CREDIT = "AVIRIS, from the hyperspectral scenes of the University of the Basque Country"
_MIRROR = "danaroth/salinas"
_FILES = (
    from_ehu("a/a3/Salinas_corrected.mat", "5ec1c0d22f56d18ecd336f8e35735863c0f160682e04e0c18ef3f89a3334d87d", _MIRROR),
    from_ehu("f/fa/Salinas_gt.mat", "ecfab4d31ef5553f097943235d8ea502038eb4a2067b2ad10b33e37c949955e2", _MIRROR),
)
_CROP_FILES = (
    from_ehu(
        "1/1a/SalinasA_corrected.mat", "d75684ed3ab71a1024cee0f9db9061f50a3523a92ff5edfbbb1eed976b9f1721", _MIRROR
    ),
    from_ehu("a/aa/SalinasA_gt.mat", "17814c1d3296c0e29b27f320f2c4174d2a68adb87e376abe78f02923e2c2e454", _MIRROR),
)


@dataset("salinas", downloads=_FILES)
def salinas(data_folder: Path) -> Scene:
    """Fields in California: 512×217 pixels, 204 bands, 16 classes, 54,129 labelled pixels."""
    finder = Finder("salinas", data_folder, (512, 217, 204))
    return finder.scene(["Salinas_corrected.mat", "Salinas.mat"], ["Salinas_gt.mat"], _CLASSES, _CREDIT)


@dataset("salinas-a", downloads=_CROP_FILES)
def salinas_a(data_folder: Path) -> Scene:
    """A crop of Salinas: 83×86 pixels, 204 bands, 6 classes, 5,348 labelled pixels."""
    finder = Finder("salinas-a", data_folder, (83, 86, 204))
    return finder.scene(["SalinasA_corrected.mat", "SalinasA.mat"], ["SalinasA_gt.mat"], _CLASSES, _CREDIT)
