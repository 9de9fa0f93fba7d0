"""The three benchmarks of salient objects in optical remote-sensing images. None states a licence."""

from pathlib import Path

from swathbench.datasets._layouts import folders_below, image_set, layout_of, words
from swathbench.platform.errors import InputError
from swathbench.platform.plugins import Download, dataset
from swathbench.platform.saliency.image_set import ImageSet


def _from_the_authors(repository: str, file: str) -> list[Download]:
    return [Download(file, None, [f"https://github.com/rmcong/{repository}/raw/HEAD/{file.replace(' ', '%20')}"])]


@dataset("orssd", task="saliency", downloads=_from_the_authors("ORSSD-dataset", "ORSSD dataset.zip"))
def orssd(data_folder: Path) -> ImageSet:
    """ORSSD: 600 training and 200 test images.

    Credit: Li, Cong et al., IEEE TGRS 2019. Its images are among EORSSD's, so going from one to the other is no shift.
    """
    return _load("orssd", ["orssd"], data_folder, "Li, Cong et al. 2019")


@dataset("eorssd", task="saliency", downloads=_from_the_authors("EORSSD-dataset", "EORSSD.zip"))
def eorssd(data_folder: Path) -> ImageSet:
    """EORSSD: 1,400 training and 600 test images.

    Credit: Zhang, Cong et al., IEEE TIP 2021.
    """
    return _load("eorssd", ["eorssd"], data_folder, "Zhang, Cong et al. 2021")


@dataset("orsi-4199", task="saliency", obtain="Get the files through the link in github.com/wchao1213/ORSI-SOD")
def orsi_4199(data_folder: Path) -> ImageSet:
    """ORSI-4199: 2,000 training and 2,199 test images.

    Credit: the authors of github.com/wchao1213/ORSI-SOD.
    """
    return _load("orsi-4199", ["orsi4199", "ors4199"], data_folder, "github.com/wchao1213/ORSI-SOD")


def _load(name: str, spellings: list[str], data_folder: Path, credit: str) -> ImageSet:
    for folder in folders_below(data_folder):
        if "".join(words(folder.name)).removesuffix("dataset") in spellings and len(layout_of(folder)) == 4:
            return image_set(folder, {}, credit=credit)
    raise InputError(
        f"found no folder called {name} with training and test images and masks under {data_folder}. "
        f"Run `swathbench data fetch {name}`, or name the folder with --data or SWATHBENCH_DATA."
    )
