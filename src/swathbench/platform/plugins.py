"""The plugin contracts: the `model`, `dataset` and `adapter` decorators, and what they record."""

import inspect
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

from swathbench.platform.errors import InputError
from swathbench.platform.options import evaluate
from swathbench.platform.summaries import summary_line, variant_text

Factory = TypeVar("Factory", bound=Callable[..., Any])

_RECORDS = "__swathbench_plugins__"


@dataclass(frozen=True, kw_only=True)
class Plugin:
    """A named factory whose typed arguments are its options."""

    kind: ClassVar[str]
    name: str
    factory: Callable[..., Any]
    summary: str
    file: Path | None
    """None if it was defined in a script or a notebook."""
    version: int | None = None
    """Stands for its code in a run's identity. Without one, the code is hashed."""
    control: bool = False
    """It shows what can be had without the thing that is tested, so it is never marked as the best."""
    preloaded: frozenset[str] = field(default=frozenset(), repr=False)
    """The modules that the program had imported before the registry looked for this plugin."""

    @property
    def is_built_in(self) -> bool:
        """Whether it is one of swathbench's own."""
        return self.factory.__module__.startswith("swathbench.")

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(r"\w[\w.+-]*", self.name):
            raise InputError(
                f"{self.name!r} cannot name a {self.kind}. Use letters, digits and hyphens: @{self.kind}('my-name')."
            )


@dataclass(frozen=True, kw_only=True)
class ModelPlugin(Plugin):
    """A network or an estimator, with its recipe and search space."""

    kind: ClassVar[str] = "model"
    task: str
    network: bool
    inputs: Literal["spectra", "positions"]
    reconstruction: bool
    defaults: Mapping[str, Any] = field(default_factory=dict)
    space: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class AdapterPlugin(Plugin):
    """A test-time method, with its protocol and search space."""

    kind: ClassVar[str] = "adapter"
    defaults: Mapping[str, Any]
    space: Mapping[str, Any]
    training: Callable[..., Any] | None
    transductive: bool


@dataclass(frozen=True)
class Download:
    """A file of a dataset, its checksum if one is known, and the addresses to try in turn. A .zip is unpacked."""

    name: str
    sha256: str | None
    urls: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class DatasetPlugin(Plugin):
    """A function that loads a dataset."""

    kind: ClassVar[str] = "dataset"
    task: str
    downloads: tuple[Download, ...]
    obtain: str


def model(
    name: str,
    *,
    recipe: Mapping[str, Any] | None = None,
    space: Mapping[str, Any] | None = None,
    variants: Mapping[str, Mapping[str, Any]] | None = None,
    inputs: Literal["spectra", "positions"] = "spectra",
    reconstruction: bool = False,
    control: bool = False,
    task: str = "classification",
    version: int | None = None,
) -> Callable[[Factory], Factory]:
    """Registers an `nn.Module`, a scikit-learn estimator, or a function that returns one.

    The typed arguments are the model's options. Arguments named `bands`, `classes`, `patch` or `seed` are filled in by
    the platform. A function that returns a network says so in its return annotation.

    Args:
        name: What studies call the model.
        recipe: The model's defaults for the platform's options, such as `lr`, `epochs` and `patch`.
        space: What `search: true` searches, written as in a study file.
        variants: Further names, each with the defaults that it changes.
        inputs: What an estimator is given: each pixel's spectrum, or only its row and column.
        reconstruction: The model was rebuilt without its source, which is then said wherever it is shown.
        control: Tables flag it as a control, and never mark it as the best.
        task: `classification` or `saliency`.
        version: Stands in a run's identity in place of a hash of the code. Raise it whenever results would change.
    """

    def register(factory: Factory) -> Factory:
        base = ModelPlugin(
            **_described(name, factory, reconstruction),
            version=version,
            control=control,
            task=task,
            network=_builds_network(factory),
            inputs=inputs,
            reconstruction=reconstruction,
            defaults=dict(recipe or {}),
            space=dict(space or {}),
        )
        _record(base)
        for variant, changes in (variants or {}).items():
            _record(
                replace(
                    base,
                    name=variant,
                    summary=summary_line(variant_text(name, changes), reconstruction),
                    defaults={**base.defaults, **changes},
                    space={key: value for key, value in base.space.items() if key not in changes},
                )
            )
        return factory

    return register


def dataset(
    name: str, *, downloads: Sequence[Download] = (), obtain: str = "", task: str = "classification"
) -> Callable[[Factory], Factory]:
    """Registers a function that returns a `Scene`, or for saliency an `ImageSet`. Its typed arguments are its options.

    An argument named `data_folder` is given the folder in which datasets are kept.

    Args:
        name: What studies call the dataset.
        downloads: What `data fetch` puts in the data folder, under the dataset's name.
        obtain: Or what it tells the user to do to get the files.
        task: The task that the dataset is for.
    """

    def register(factory: Factory) -> Factory:
        _record(
            DatasetPlugin(
                **_described(name, factory),
                task=task,
                downloads=tuple(downloads),
                obtain=obtain,
            )
        )
        return factory

    return register


def adapter(
    name: str,
    *,
    recipe: Mapping[str, Any] | None = None,
    space: Mapping[str, Any] | None = None,
    training: Callable[..., Any] | None = None,
    transductive: bool = False,
    control: bool = False,
    version: int | None = None,
) -> Callable[[Factory], Factory]:
    """Registers a subclass of `Adapter`. Its typed arguments after `model` are its options.

    Args:
        name: What studies call the adapter.
        recipe: Its defaults for the platform's options, `mode` and `batch_size`.
        space: What `search: true` searches, written as in a study file.
        training: An `nn.Module` that the method needs trained with the model; see `Adapter`. The method then gets a
            source model of its own.
        transductive: That training is given the unlabelled test images, so it is repeated for each test set.
        control: Tables flag it as a control, and never mark it as the best.
        version: Stands in a run's identity in place of a hash of the code. Raise it whenever results would change.
    """

    def register(factory: Factory) -> Factory:
        if not hasattr(factory, "lacks"):
            raise InputError(f"adapter {name} should be a subclass of swathbench.Adapter.")
        _record(
            AdapterPlugin(
                **_described(name, factory),
                version=version,
                control=control,
                defaults=dict(recipe or {}),
                space=dict(space or {}),
                training=training,
                transductive=transductive,
            )
        )
        return factory

    return register


def plugins_of(value: object) -> list[Plugin]:
    """Lists what the decorators recorded on a class or function. A subclass inherits none of it."""
    return vars(value).get(_RECORDS, []) if inspect.isclass(value) or inspect.isfunction(value) else []


def _record(plugin: Plugin) -> None:
    """Decorating again under the same name, as a notebook's cell may, replaces the earlier record."""
    records = {(earlier.kind, earlier.name): earlier for earlier in plugins_of(plugin.factory)}
    setattr(plugin.factory, _RECORDS, list((records | {(plugin.kind, plugin.name): plugin}).values()))


def _described(name: str, factory: Callable[..., Any], reconstruction: bool = False) -> dict[str, Any]:
    """The fields that every kind of plugin has."""
    summary = summary_line(factory.__doc__, reconstruction)
    return {"name": name, "factory": factory, "summary": summary, "file": _file(factory)}


def _file(factory: Callable[..., Any]) -> Path | None:
    file = getattr(sys.modules.get(factory.__module__), "__file__", None)
    return Path(file).resolve() if file and factory.__module__ != "__main__" else None


def _builds_network(factory: Callable[..., Any]) -> bool:
    # A plugin that builds a network has imported PyTorch; asking this way spares the others that import.
    torch = sys.modules.get("torch")
    try:
        built = factory if inspect.isclass(factory) else evaluate(inspect.signature(factory).return_annotation, factory)
    except NameError:  # an annotation for type checkers only
        return False
    return torch is not None and inspect.isclass(built) and issubclass(built, torch.nn.Module)
