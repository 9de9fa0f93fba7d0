from pathlib import Path

import swathbench


# The platform fills in `data_folder`. Every other typed argument is an option for studies.
@swathbench.dataset("my-name", task="saliency")
def my_name(data_folder: Path, folder: str = "ORSSD") -> swathbench.ImageSet:
    """Pairs of image and mask files. Until you point it at your own, it reads ORSSD's from the data folder."""

    def pairs(part):
        images = sorted((data_folder / folder / f"{part}-images").glob("*.jpg"))
        return [(image, data_folder / folder / f"{part}-labels" / f"{image.stem}.png") for image in images]

    return swathbench.ImageSet(pairs("train"), pairs("test"))
