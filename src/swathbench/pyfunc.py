"""What `mlflow.pyfunc.load_model` runs for a stored model."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from swathbench.platform.errors import InputError
from swathbench.platform.identity.importing import importing_sources
from swathbench.platform.identity.modules import SourceFile
from swathbench.platform.io.durable import files_below
from swathbench.platform.rasters import Raster
from swathbench.platform.stored_model import Description, Restored, restored


class StoredModel:
    """A run's model with its preprocessing and adapter."""

    def __init__(self, folder: Path) -> None:
        self._files = files_below(folder)
        self._copies = folder / "plugin"
        self._description = description = Description.read(self._files)
        # Loading any pyfunc model runs code that it names, so here the stored copy of a plugin is trusted.
        origins = filter(None, (description.model, description.adapter, description.training))
        self._plugins = [self._copies / Path(origin.file).name for origin in origins if origin.file]

    def predict(self, model_input: Any, params: Any = None) -> np.ndarray:
        """Turns a scene [H, W, bands] into class codes [H, W], or uint8 images [N, H, W, 3] into maps [N, H, W]."""
        values = np.asarray(model_input)
        with ExitStack() as stack:
            model = self._restored(stack)
            if self._description.task == "classification":
                from swathbench.platform.classification.prediction import Prediction

                if values.ndim != 3:
                    raise InputError(f"give a scene of rows × columns × bands, not an array of shape {values.shape}.")
                raster = Raster.of_array("the scene", "array", values.shape, values.dtype, values.__getitem__)
                return np.concatenate([strip.codes for strip in Prediction(model, raster).strips()])
            from swathbench.platform.saliency.prediction import saliency_maps

            if values.ndim != 4 or values.shape[3] != 3 or values.dtype != np.uint8:
                raise InputError(f"give uint8 images × rows × columns × 3, not {values.dtype} of shape {values.shape}.")
            maps = dict(saliency_maps(model, len(values), values.__getitem__))
            return np.stack([maps[at] for at in range(len(values))])

    def _restored(self, stack: ExitStack) -> Restored:
        """Helpers and plugin packages are taken from this machine unless they have changed, or are missing."""
        try:
            return stack.enter_context(restored(self._files, self._plugins))
        except InputError:
            copies = {}
            for file in self._copies.rglob("*.py"):
                module = ".".join(file.relative_to(self._copies).with_suffix("").parts).removesuffix(".__init__")
                copies[module] = SourceFile(file, file.read_bytes())
            stack.enter_context(importing_sources(copies, afresh=True))
            return stack.enter_context(restored(self._files, self._plugins))


def _load_pyfunc(path: str) -> StoredModel:
    return StoredModel(Path(path))
