"""Writing, checking and looking up plugins."""

import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from swathbench.api import PathLike
from swathbench.platform import listing
from swathbench.platform.scaffolding import scaffold

if TYPE_CHECKING:
    from swathbench.platform.checking.findings import Finding


def list_names(kind: str, *, plugins: Iterable[PathLike] = ()) -> dict[str, str]:
    """Maps the names of the `models`, `datasets`, `adapters`, `splits`, `corruptions` or `studies` to a line each."""
    return listing.summaries(kind, map(Path, plugins))[0]


def show(name: str, *, plugins: Iterable[PathLike] = ()) -> str:
    """Gives the options, defaults and source of anything that `list_names` names."""
    from swathbench.platform.catalogue import describe

    return describe(name, map(Path, plugins))


def new(kind: str, name: str, flavour: str | None = None, *, folder: PathLike = ".") -> Path:
    """Writes a working `model`, `dataset` or `adapter`. The flavours are `spiking`, `sklearn` and `saliency`."""
    return scaffold(kind, name, flavour, Path(folder).expanduser())


def check(
    plugin: PathLike | Callable[..., Any], options: Mapping[str, Any] | None = None, *, data: PathLike | None = None
) -> "list[Finding]":
    """Runs the contract tests on a file, a registered name or a decorated class, with `options` in place of defaults.

    A failure raises nothing; see each finding's `passed`.
    """
    from swathbench.platform.checking.suite import check_plugins
    from swathbench.platform.home import data_folder
    from swathbench.platform.training.settings import keeping_generators

    with keeping_generators():
        return list(check_plugins(plugin, data_folder(data), options or {}))


def schema(*, plugins: Iterable[PathLike] = ()) -> str:
    """Returns the JSON Schema of study files."""
    from swathbench.platform.registry import Registry
    from swathbench.platform.study.json_schema import study_schema

    return json.dumps(study_schema(Registry(map(Path, plugins))), ensure_ascii=False) + "\n"
