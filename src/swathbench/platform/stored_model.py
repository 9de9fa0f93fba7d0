"""A trained model as files: what a run stores, and how its plugins are found again."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel

from swathbench.platform.errors import InputError
from swathbench.platform.fingerprint import file_fingerprint
from swathbench.platform.jobs import Blueprint, Job
from swathbench.platform.options import Options, plain
from swathbench.platform.plugins import AdapterPlugin, ModelPlugin
from swathbench.platform.registry import Registry, importing_from
from swathbench.platform.study.components import Method, Model

if TYPE_CHECKING:
    from swathbench.platform.training.device import Device

FORMAT = 1

MLFLOW_FILES = {
    "MLmodel": b"flavors:\n  python_function:\n    loader_module: swathbench.pyfunc\n",
}
"""What lets `mlflow.pyfunc` load a model's folder."""

PluginSource = Path | Callable[..., Any]


class Origin(BaseModel):
    """A plugin. `file` is None for one from an installed package, a script or a notebook."""

    name: str
    code: str
    file: str | None


class Description(BaseModel):
    """What every task keeps in `model.json`."""

    format: int = FORMAT
    task: str
    model: Origin
    adapter: Origin | None = None
    training: Origin | None = None
    options: dict[str, Any]
    seed: int
    white: int | None = None

    @classmethod
    def read(cls, files: Mapping[str, bytes]) -> Self:
        """Reads it from a model's files."""
        content = json.loads(files["model.json"])
        if content["format"] > FORMAT:
            raise InputError("this model was stored by a newer swathbench. Upgrade to use it.")
        return cls.model_validate(content)

    def values(self, options: Options, prefix: str = "") -> dict[str, Any]:
        """Gives the stored options their types back. One that has since been added takes its default."""
        values = {}
        for name, option in options.items():
            stored = self.options.get(prefix + name, default := plain(option.default))
            values[name] = option.default if stored == default else option.check(stored, f"model {self.model.name}")
        return values


def describe(job: Job, device: "Device") -> dict[str, Any]:
    """The common part of `model.json`."""
    plugins = {"model": job.model, "adapter": job.adapter, "training": job.training}
    origins = {
        role: Origin(name=it.name, code=it.code, file=str(it.file) if it.file else None)
        for role, it in plugins.items()
        if it
    }
    options = plain({**job.options, **({"precision": device.precision} if device.precision else {})})
    return Description(task=job.task, options=options, seed=job.seed, **origins).model_dump()  # type: ignore[arg-type]


def model_files(job: Job, description: Mapping[str, Any], fitted: Mapping[str, bytes]) -> dict[str, bytes]:
    """Puts a fitted model, its description and a copy of its plugin files under `model/`."""
    files = {**fitted, "model.json": json.dumps(plain(description), indent=2).encode()}
    files |= MLFLOW_FILES if fitted else {}
    files |= {f"plugin/{name}": source for it in job.blueprints for name, source in it.modules.items()}
    return {f"model/{file}": content for file, content in files.items()}


@dataclass(frozen=True)
class Restored:
    """A stored model with its plugins found and a device chosen."""

    files: Mapping[str, bytes]
    description: Description
    model: Blueprint
    adapter: Blueprint | None
    training: Blueprint | None
    options: Mapping[str, Any]
    device: "Device"


@contextmanager
def restored(
    files: Mapping[str, bytes], plugins: Iterable[PluginSource] = (), adapter: str | None = None
) -> Iterator[Restored]:
    """Finds a model's plugins on this machine, or among `plugins`. `adapter` replaces the run's, at its defaults."""
    from swathbench.platform.training.device import Device

    description, given = Description.read(files), list(plugins)
    origins = [description.model, description.training, None if adapter else description.adapter]
    sources = [*given, *(_file_of(origin, given) for origin in origins if origin and origin.file)]
    registry = Registry(sources)
    model = Model(registry.get(ModelPlugin, description.model.name))
    if not model.plugin.file and model.code != description.model.code:
        raise InputError(f"the class given for {model.name} is not the code that trained this model.")
    options, training, method = description.values(model.options), None, None
    if description.training:
        training = Method(registry.get(AdapterPlugin, description.training.name))
        options |= training.prefixed(description.values(training.trained, "training."), training=True)
    if name := adapter or (description.adapter and description.adapter.name):
        method = Method(registry.get(AdapterPlugin, name))
        if description.task != "saliency":
            raise InputError(f"adapters are for saliency models, and {model.name} is not one.")
        if method.plugin.training and not (training and training.name == method.name):
            raise InputError(f"{method.name} needs a model that was trained for it. Use one of its own runs.")
        method.refuse_unsuitable(model.name, model.sample(options))
        options |= method.prefixed(description.values(method.options, "no stored option" if adapter else "adapter."))
    device = Device.here(model.plugin.network, options.get("precision"))
    with ExitStack() as stack:
        for folder in {source.parent for source in sources if isinstance(source, Path)}:
            stack.enter_context(importing_from(folder.resolve()))
        stack.enter_context(device.configured())
        parts = (method.blueprint if method else None, training.training if training else None)
        yield Restored(files, description, model.blueprint, *parts, options, device)


def _file_of(origin: Origin, given: list[PluginSource]) -> Path:
    """Code is never run from the store, which others may write to."""
    named, recorded = [source for source in given if isinstance(source, Path)], Path(origin.file or "")
    for file in (*named, recorded):
        if file.is_file() and file_fingerprint(file) == origin.code:
            return file
    file = named[0] if named else recorded
    problem = (
        f"the code in {file} is not the code that trained this model" if file.is_file() else f"{file} does not exist"
    )
    raise InputError(
        f"{origin.name} came from {recorded}, and {problem}. "
        "Give --plugin the file as it was; `swathbench export` puts the run's copy in model/plugin."
    )
