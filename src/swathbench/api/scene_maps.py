"""`predict` for a classifier: one scene, or a folder of them."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from swathbench.platform.classification.image_file import ImageFile
from swathbench.platform.classification.maps import write_maps
from swathbench.platform.classification.prediction import Prediction
from swathbench.platform.classification.stored_model import ClassifierDescription
from swathbench.platform.errors import InputError, warn
from swathbench.platform.io.outputs import Outputs
from swathbench.platform.layout import Table
from swathbench.platform.rasters import Raster, raster_files
from swathbench.platform.rasters.formats import Shape
from swathbench.platform.rasters.writing import check_geotiff
from swathbench.platform.stored_model import Restored

_GEOTIFF = (".tif", ".tiff")
_MOST_NAMED = 5

Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]


@dataclass(frozen=True)
class Target:
    """A scene's file, or a dataset's name, and the files to write for it."""

    source: Path
    map: Path
    confidence: Path | None

    def check(self, outputs: Outputs) -> None:
        """Refuses the files that cannot be written, before any work."""
        for path in filter(None, (self.map, self.confidence)):
            if path.suffix.lower() not in _GEOTIFF or path.is_dir():
                raise InputError(f"the map is a GeoTIFF file, so {path} should be a name that ends in .tif.")
            if path.exists() and self.source.exists() and path.samefile(self.source):
                raise InputError(f"{path} is the scene itself. Choose another name for the map.")
            check_geotiff(path, outputs)
        if self.confidence and self.confidence.resolve() == self.map.resolve():
            raise InputError(f"{self.map} cannot be both the map and the confidence. Choose another name for one.")


def is_batch(source: Path, output: Path) -> bool:
    """A folder holds scenes if the maps go to a folder, and one scene's bands if they go to a file."""
    return source.is_dir() and (output.is_dir() or output.suffix.lower() not in _GEOTIFF)


def batch_targets(folder: Path, output: Path, confidence: Path | None) -> list[Target]:
    """A scene is a raster file, or a folder of bands, directly in the folder."""
    if confidence and confidence.suffix.lower() in _GEOTIFF:
        raise InputError(f"for a folder of scenes the confidence goes to a folder too, not to {confidence}.")
    own = {path.resolve() for path in (output, confidence) if path}
    if folder.resolve() in own:
        raise InputError(f"{folder} holds the scenes, and maps there would be taken for scenes. Choose another folder.")
    below = [path for path in sorted(folder.iterdir()) if path.is_dir() and not path.name.startswith(".")]
    scenes = raster_files(folder) + [path for path in below if path.resolve() not in own and raster_files(path)]
    if not scenes:
        raise InputError(f"{folder} holds no scene.")
    names = [f"{scene.name if scene.is_dir() else scene.stem}.tif" for scene in scenes]
    uses = Counter(name.casefold() for name in names)
    if twins := [scene.name for scene, name in zip(scenes, names, strict=True) if uses[name.casefold()] > 1]:
        raise InputError(f"{twins[0]} and {twins[1]} in {folder} would give maps of one name. Rename or move one.")
    ending = "-confidence.tif" if confidence and confidence.resolve() == output.resolve() else ".tif"
    return [
        Target(scene, output / name, confidence and confidence / f"{name.removesuffix('.tif')}{ending}")
        for scene, name in zip(scenes, names, strict=True)
    ]


def open_scene(path: Path, file: ImageFile, description: ClassifierDescription) -> Raster:
    """Opens a scene. The model's number of bands settles what the file leaves open."""
    counts = (description.source.count, len(description.source.chosen))

    def fits(shape: Shape) -> bool:
        return shape[2] in counts

    raster = file.open(path, fits)
    if description.format > 1 or fits(raster.shape):
        return raster
    # A model of format 1 knew an alpha band by its tag alone, and was trained on a TIFF's first page.
    if file.alpha is None and raster.alpha is not None:
        return replace(file, alpha=not raster.alpha).open(path, fits)
    if file.image_key is None and raster.format.endswith(" pages") and description.source.count == 1:
        return replace(file, image_key="1").open(path, fits)
    return raster


@dataclass(frozen=True)
class Mapper:
    """A restored model and how it is applied. `nodata_is_settled` and `force` are as in `SceneReader`."""

    model: Restored
    threshold: float | None
    nodata_is_settled: bool
    force: bool
    progress: Progress

    def write(self, raster: Raster, target: Target, outputs: Outputs, title: str = "Predicting") -> Table:
        """Writes one scene's maps, and returns its summary."""
        prediction = Prediction(self.model, raster, self.nodata_is_settled, self.force)
        with outputs, self.progress(title, raster.shape[0]) as advance:
            return write_maps(prediction, target.map, target.confidence, self.threshold, outputs, advance)

    def write_each(self, targets: list[Target], file: ImageFile, outputs: Outputs) -> Iterator[Table]:
        """A scene that is refused does not stop the others. The error comes once they are written."""
        description, refused = ClassifierDescription.read(self.model.files), []
        for number, target in enumerate(targets, 1):
            try:
                raster = open_scene(target.source, file, description)
                yield self.write(raster, target, outputs, f"{target.source.name} ({number} of {len(targets)})")
            except InputError as error:
                warn(f"no map of {target.source.name}: {error}")
                refused.append((target.source.name, error))
        if refused:
            names = ", ".join(name for name, _ in refused[:_MOST_NAMED]) + (" …" if len(refused) > _MOST_NAMED else "")
            raise InputError(f"{len(refused)} of {len(targets)} scenes have no map ({names}). First: {refused[0][1]}")
