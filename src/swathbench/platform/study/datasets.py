"""Loads the datasets that a study names."""

import inspect
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from swathbench.platform.errors import InputError
from swathbench.platform.options import Options, options_of, resolve
from swathbench.platform.plugins import DatasetPlugin
from swathbench.platform.registry import Registry, importing_from, is_from_file
from swathbench.platform.study.entries import Entry
from swathbench.platform.tasks import Data

_SUPPLIED = "data_folder"

OWN_FILES = "files"
"""The plugin behind an entry that gives the user's own files under a name of their choice."""


@dataclass(frozen=True)
class Dataset:
    """A loaded dataset and what tables call it."""

    label: str
    task: str
    data: Data


def load_dataset(entry: Entry, registry: Registry, folder: Path, data_folder: Path) -> Dataset:
    """Checks an entry's options and calls its plugin."""
    plugin = _plugin(entry, registry)
    label = entry.label or (entry.name if plugin.name == OWN_FILES else plugin.name)
    options = resolve(dataset_options(plugin), entry.options, f"dataset {label}", folder)
    if _SUPPLIED in inspect.signature(plugin.factory).parameters:
        options[_SUPPLIED] = data_folder
    try:
        with importing_from(plugin.file.parent) if is_from_file(plugin) else nullcontext():
            return Dataset(label, plugin.task, plugin.factory(**options))
    except (InputError, OSError) as error:
        raise InputError(f"dataset {label}: {error}") from None


def dataset_options(plugin: DatasetPlugin) -> Options:
    """The options that a study can set."""
    return options_of(plugin.factory, skip={_SUPPLIED})


def _plugin(entry: Entry, registry: Registry) -> DatasetPlugin:
    own_files = registry.get(DatasetPlugin, OWN_FILES)
    file_options = entry.options.keys() & inspect.signature(own_files.factory).parameters.keys()
    try:
        named = registry.get(DatasetPlugin, entry.name)
    except InputError:
        if file_options:
            return own_files
        raise
    return own_files if file_options and not dataset_options(named) else named
