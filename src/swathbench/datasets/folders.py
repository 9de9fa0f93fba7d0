"""A user's own images and masks."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from swathbench.datasets._layouts import image_set
from swathbench.platform.errors import InputError
from swathbench.platform.plugins import dataset
from swathbench.platform.saliency.image_set import ImageSet


@dataset("folders", task="saliency")
def folders(
    root: Path | None = None,
    train_images: Path | None = None,
    train_masks: Path | None = None,
    test_images: Path | None = None,
    test_masks: Path | None = None,
    white: Annotated[int | None, Field(ge=1, le=65535)] = None,
) -> ImageSet:
    """Your own images and masks: an entry with `root` or the four folders, under any name.

    Args:
        root: Holds folders such as train-images and train-masks, or train/Image and train/GT, and their test twins.
            Without training folders, only a model that is already trained can be tested.
        train_images: Or name the folders. An image and its mask have the same name but for the extension
            and a suffix such as _mask.
        train_masks: Likewise.
        test_images: Likewise.
        test_masks: Likewise.
        white: The value that means white in 16-bit images, if it is not 65535.
    """
    named = {
        ("train", "images"): train_images,
        ("train", "masks"): train_masks,
        ("test", "images"): test_images,
        ("test", "masks"): test_masks,
    }
    given = {key: folder for key, folder in named.items() if folder}
    parts = {"test", *(part for part, _ in given)}
    if not root and (missing := ["_".join(key) for key in named if key[0] in parts and key not in given]):
        raise InputError(f"give root, or {', '.join(missing)} too.")
    if root and not root.is_dir():
        raise InputError(f"root {root} is not a folder. Check the path.")
    return image_set(root, given, white)
