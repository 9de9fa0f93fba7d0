"""A trained model as files: what a run stores, and what `predict` reads back."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import BaseModel

from swathbench.platform.classification.classifiers import Setting
from swathbench.platform.classification.preprocessing import Projection
from swathbench.platform.classification.scene import Imagery, Source
from swathbench.platform.errors import InputError
from swathbench.platform.options import plain
from swathbench.platform.plugins import ModelPlugin
from swathbench.platform.registry import Registry, file_fingerprint, importing_from
from swathbench.platform.study.models import Model
from swathbench.platform.training.device import Device

FORMAT = 1


class StoredClass(BaseModel):
    """One output of a model."""

    code: int
    name: str
    colour: tuple[int, int, int]


class Description(BaseModel):
    """`model.json`. `plugin_file` is None for a model from an installed package."""

    format: int = FORMAT
    task: str = "classification"
    model: str
    code: str
    plugin_file: str | None
    options: dict[str, Any]
    seed: int
    classes: list[StoredClass]
    shape: tuple[int, int]
    source: Source
    dead_bands: list[int]


def model_files(
    setting: Setting,
    fitted: Mapping[str, bytes],
    projection: Projection | None,
    imagery: Imagery,
    classes: Sequence[StoredClass],
) -> dict[str, bytes]:
    """Puts with a fitted model all that is needed to apply it, and a copy of its plugin file."""
    blueprint, precision = setting.model, setting.device.precision
    description = Description(
        model=blueprint.name,
        code=blueprint.code,
        plugin_file=str(blueprint.file) if blueprint.file else None,
        options=plain({**setting.options, **({"precision": precision} if precision else {})}),
        seed=setting.seed,
        classes=list(classes),
        shape=imagery.valid.shape,
        source=imagery.source,
        dead_bands=list(imagery.dead_bands),
    )
    files = {**fitted, "model.json": description.model_dump_json(indent=2).encode()}
    files |= {f"plugin/{name}": source for name, source in blueprint.modules.items()}
    if projection:
        arrays = {name: np.ascontiguousarray(array) for name, array in asdict(projection).items()}
        files["preprocessing.safetensors"] = safetensors.numpy.save(arrays)
    return {f"model/{file}": content for file, content in files.items()}


def read_description(folder: Path) -> tuple[Description, Projection | None]:
    """Reads all but the fitted model."""
    content = json.loads((folder / "model.json").read_bytes())
    if content["format"] > FORMAT:
        raise InputError("this model was stored by a newer swathbench. Upgrade to use it.")
    file = folder / "preprocessing.safetensors"
    return Description.model_validate(content), Projection(
        **safetensors.numpy.load_file(file)
    ) if file.exists() else None


@contextmanager
def stored_setting(description: Description, plugin_file: Path | None, gpu: bool, threads: int) -> Iterator[Setting]:
    """Finds the model's plugin on this machine. Code is never run from the store, which others may write to."""
    files = []
    if recorded := description.plugin_file:
        way_out = "Give --plugin the file as it was; `swathbench export` puts the run's copy in model/plugin."
        if not (file := plugin_file or Path(recorded)).is_file():
            raise InputError(f"{description.model} came from {recorded}, and {file} does not exist. {way_out}")
        if file_fingerprint(file) != description.code:
            raise InputError(f"the code in {file} is not the code that trained this model. {way_out}")
        files.append(file)
    registry = Registry(files)
    model = Model(registry.get(ModelPlugin, description.model))
    options = {}
    for name, option in model.options.items():
        stored = description.options.get(name, default := plain(option.default))
        options[name] = option.default if stored == default else option.check(stored, model.where)
    precision = "auto" if options.get("precision") == "bf16" else options.get("precision")
    device = Device.choose(gpu and model.plugin.network, precision, threads)
    with ExitStack() as stack:
        if files:
            stack.enter_context(importing_from(model.plugin.file.parent))
            sys.modules.update(registry.file_modules)  # skops finds an estimator's class by its module's name
        stack.enter_context(device.configured())
        yield Setting(
            model.blueprint, options, description.seed, device, np.array([it.code for it in description.classes])
        )
