"""A user's own scene, from an image file and a label file."""

from pathlib import Path

from swathbench.platform.classification.rasters import read_raster
from swathbench.platform.classification.scene import Scene
from swathbench.platform.plugins import dataset


@dataset("files")
def files(
    image: Path,
    labels: Path,
    image_key: str | None = None,
    labels_key: str | None = None,
    background: int = 0,
    class_names: dict[int, str] | None = None,
) -> Scene:
    """Your own scene: an entry with `image` and `labels`, under any name.

    Args:
        image: GeoTIFF, MATLAB .mat or .npy; in the last two, rows × columns × bands.
        labels: A raster of class codes on the same grid, in any of those formats.
        image_key: Which array of a .mat file, where several would fit.
        labels_key: Likewise.
        background: The label that means unlabelled.
        class_names: A name for each class code.
    """
    raster = read_raster(image, 3, image_key, "image_key")
    codes = read_raster(labels, 2, labels_key, "labels_key").on_grid(raster.georeference, str(labels))
    return Scene(raster.values, codes, class_names=class_names, background=background, georeference=raster.georeference)
