"""A trained model as files: what a run stores, and how its plugins are found again."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel

from swathbench.platform.errors import InputError, warn
from swathbench.platform.identity.modules import SourceFile
from swathbench.platform.identity.syntax import source_digest
from swathbench.platform.io.inputs import relocated
from swathbench.platform.jobs import Blueprint, Job, importable
from swathbench.platform.options import Options, plain
from swathbench.platform.plugins import AdapterPlugin, ModelPlugin
from swathbench.platform.registry import Registry
from swathbench.platform.study.components import Component, Method, Model
from swathbench.platform.training.settings import keeping_generators

if TYPE_CHECKING:
    from swathbench.platform.training.device import Device

FORMAT = 2

MLFLOW_FILES = {
    "MLmodel": b"flavors:\n  python_function:\n    loader_module: swathbench.pyfunc\n",
}
"""What lets `mlflow.pyfunc` load a model's folder."""

_WAY_OUT = "Give --plugin the file as it was; `swathbench export` puts the run's copy in model/plugin."

PluginSource = Path | Callable[..., Any]


class Origin(BaseModel):
    """A plugin. `file` is None for one from an installed package, a script or a notebook. The rest is as in `Code`."""

    name: str
    code: str
    file: str | None
    sources: str | None = None
    libraries: dict[str, str] = {}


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

    def values(self, options: Options, prefix: str = "", project: Path | None = None) -> dict[str, Any]:
        """Gives the stored options their types back. One that has since been added takes its default.

        A file that is no longer where it was is looked for below `project`.
        """
        values = {}
        for name, option in options.items():
            stored = self.options.get(prefix + name, default := plain(option.default))
            values[name] = option.default if stored == default else option.check(stored, f"model {self.model.name}")
            if isinstance(values[name], Path):
                values[name] = relocated(values[name], project)
        return values


def describe(job: Job, device: "Device") -> dict[str, Any]:
    """The common part of `model.json`."""
    plugins = {"model": job.model, "adapter": job.adapter, "training": job.training}
    origins = {role: _origin(blueprint) for role, blueprint in plugins.items() if blueprint}
    options = plain({**job.options, **({"precision": device.precision} if device.precision else {})})
    return Description(task=job.task, options=options, seed=job.seed, **origins).model_dump()  # type: ignore[arg-type]


def model_files(job: Job, description: Mapping[str, Any], fitted: Mapping[str, bytes]) -> dict[str, bytes]:
    """Puts a fitted model, its description and a copy of its plugin files under `model/`."""
    files = {**fitted, "model.json": json.dumps(plain(description), indent=2).encode()}
    files |= MLFLOW_FILES if fitted else {}
    for blueprint in job.blueprints:
        for module, source in blueprint.code.modules.items():
            files[f"plugin/{_stored_name(module, source, blueprint.root)}"] = source.text
    return {f"model/{file}": content for file, content in files.items()}


def _origin(blueprint: Blueprint) -> Origin:
    code, file = blueprint.code, str(blueprint.file) if blueprint.file else None
    return Origin(
        name=blueprint.name, code=code.digest, file=file, sources=code.sources, libraries=dict(code.libraries)
    )


def _stored_name(module: str, source: SourceFile, root: Path | None) -> str:
    """A helper from elsewhere goes where it can be imported by its name."""
    if root and source.path.is_relative_to(root):
        return source.path.relative_to(root).as_posix()
    return module.replace(".", "/") + ("/__init__.py" if source.path.name == "__init__.py" else ".py")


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
    files: Mapping[str, bytes],
    plugins: Iterable[PluginSource] = (),
    adapter: str | None = None,
    project: Path | None = None,
    known_codes: Collection[str] = (),
) -> Iterator[Restored]:
    """Finds a model's plugins, and refuses them unless they are the code that trained it.

    Code is never run from the store, which others may write to.

    Args:
        files: The model's files.
        plugins: Looked in first; then come the installed ones, and the files that the model names.
        adapter: Replaces the run's, at its defaults.
        project: Where files that have moved are looked for.
        known_codes: See `is_same_code`.
    """
    from swathbench.platform.training.device import Device

    description = Description.read(files)

    def found(origin: Origin, kind: type[ModelPlugin] | type[AdapterPlugin]) -> Any:
        if origin.file and not registry.has(kind, origin.name):
            if not (file := relocated(Path(origin.file), project)).is_file():
                raise InputError(f"{origin.name} came from {file}, which does not exist. {_WAY_OUT}")
            registry.add_file(file)
        plugin = registry.get(kind, origin.name)
        component = Model(plugin) if isinstance(plugin, ModelPlugin) else Method(plugin)
        if not is_same_code(files, origin, component, known_codes):
            raise InputError(_changed_code(origin, component))
        return component

    with ExitStack() as stack:
        stack.enter_context(keeping_generators())
        registry = Registry(plugins)
        model = found(description.model, ModelPlugin)
        options, training, method = description.values(model.options, project=project), None, None
        if description.training:
            training = found(description.training, AdapterPlugin)
            options |= training.prefixed(description.values(training.trained, "training.", project), training=True)
        if adapter:
            method = Method(registry.get(AdapterPlugin, adapter))
        elif description.adapter:
            method = found(description.adapter, AdapterPlugin)
        device = Device.here(model.plugin.network, options.get("precision"))
        stack.enter_context(device.configured())
        if method:
            if description.task != "saliency":
                raise InputError(f"adapters are for saliency models, and {model.name} is not one.")
            if method.plugin.training and not (training and training.name == method.name):
                raise InputError(f"{method.name} needs a model that was trained for it. Use one of its own runs.")
            method.refuse_unsuitable(model.name, model.sample(options))
            prefix = "no stored option" if adapter else "adapter."
            options |= method.prefixed(description.values(method.options, prefix, project))
        parts = (model.blueprint, method.blueprint if method else None, training.training if training else None)
        stack.enter_context(importable([blueprint for blueprint in parts if blueprint]))
        yield Restored(files, description, *parts, options, device)


def is_same_code(files: Mapping[str, bytes], origin: Origin, component: Component, known: Collection[str]) -> bool:
    """Whether a plugin is the one that a stored model names. What differs without being its code is warned of.

    `known` has the hashes that the run's record gives for its code. Unlike the model's files, it has been migrated.
    """
    code = component.code
    if Description.read(files).format == 1:
        if code.identity in known or component.former_code == origin.code:
            return True
        # Its hash differed between versions of Python, so the stored copy decides.
        stored = {source_digest(content) for name, content in files.items() if name.startswith("plugin/")}
        return bool(origin.file and code.sources) and {source_digest(it.text) for it in code.modules.values()} <= stored
    if code.digest != origin.code:
        if code.sources is None or code.sources != origin.sources:
            return False
        warn(f"{component.where} has the same source as in training, but a value that it sets on import differs.")
    for library in sorted(code.libraries.keys() | origin.libraries.keys()):
        if code.libraries.get(library) != origin.libraries.get(library):
            warn(f"{component.where} uses {library}, which has changed since training.")
    if code.unhashable:
        warn(f"{component.where}: {code.unhashable}, so a change to it would not be noticed.")
    return True


def _changed_code(origin: Origin, component: Component) -> str:
    plugin = component.plugin
    if plugin.version is not None:
        return f"this model needs {origin.code} of {origin.name}, not {component.code.digest}. Train it again."
    if plugin.file is None:
        return f"the class given for {origin.name} is not the code that trained this model."
    return f"{origin.name}, from {plugin.file} and its helpers, is not the code that trained this model. {_WAY_OUT}"
