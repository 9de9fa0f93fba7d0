"""Two of the WHU-Hi scenes, in their MATLAB or ENVI form. They are for academic use only."""

from collections.abc import Sequence
from pathlib import Path

from swathbench.datasets._benchmarks import Finder
from swathbench.platform.classification.scene import Scene
from swathbench.platform.plugins import dataset

_OBTAIN = (
    "For academic use, fill in the form at http://rsidea.whu.edu.cn/resource_WHUHi_sharing.htm for its image and labels"
)
_HANCHUAN = (
    "Strawberry", "Cowpea", "Soybean", "Sorghum", "Water spinach", "Watermelon", "Greens", "Trees", "Grass", "Red roof",
    "Gray roof", "Plastic", "Bare soil", "Road", "Bright object", "Water",
)  # fmt: skip
_LONGKOU = (
    "Corn", "Cotton", "Sesame", "Broad-leaf soybean", "Narrow-leaf soybean", "Rice", "Water", "Roads and houses",
    "Mixed weed",
)  # fmt: skip


@dataset("whu-hi-hanchuan", obtain=_OBTAIN)
def hanchuan(data_folder: Path) -> Scene:
    """Crops and buildings in HanChuan: 1217×303 pixels, 274 bands, 16 classes, 257,530 labelled pixels."""
    return _load("HanChuan", data_folder, (1217, 303, 274), _HANCHUAN)


@dataset("whu-hi-longkou", obtain=_OBTAIN)
def longkou(data_folder: Path) -> Scene:
    """Crops in LongKou: 550×400 pixels, 270 bands, 9 classes, 204,542 labelled pixels."""
    return _load("LongKou", data_folder, (550, 400, 270), _LONGKOU)


def _load(place: str, folder: Path, shape: tuple[int, int, int], classes: Sequence[str]) -> Scene:
    def names(part: str) -> list[str]:
        return [f"WHU_Hi_{place}{part}.mat", f"WHU-Hi-{place}{part}.bsq", f"WHU-Hi-{place}{part}.tif"]

    finder = Finder(f"whu-hi-{place.lower()}", folder, shape)
    return finder.scene(names(""), names("_gt"), classes, "WHU-Hi, the RSIDEA group of Wuhan University")
