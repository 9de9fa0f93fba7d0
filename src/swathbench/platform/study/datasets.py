"""Loads the datasets that a study names."""

import inspect
import os
from dataclasses import dataclass
from pathlib import Path

from swathbench.platform.errors import InputError
from swathbench.platform.hashing import digest
from swathbench.platform.identity.importing import importing_from
from swathbench.platform.identity.options import named_paths
from swathbench.platform.io.inputs import note_input
from swathbench.platform.options import Options, options_of, plain, resolve
from swathbench.platform.plugins import DatasetPlugin
from swathbench.platform.registry import Registry, is_from_file
from swathbench.platform.study.entries import Entry
from swathbench.platform.tasks import Data

_SUPPLIED = "data_folder"

OWN_FILES, OWN_FOLDERS = "files", "folders"
"""The plugins behind an entry that gives the user's own scene, or images, under a name of their choice."""


@dataclass(frozen=True)
class Dataset:
    """A loaded dataset and what tables call it. `entry` is a hash of how the study asks for it by `name`."""

    label: str
    plugin: str
    data: Data
    entry: str = ""
    name: str = ""


def load_dataset(entry: Entry, registry: Registry, folder: Path, data_folder: Path) -> Dataset:
    """Checks an entry's options and calls its plugin."""
    plugin = _plugin(entry, registry)
    label = entry.label or (entry.name if plugin.name in (OWN_FILES, OWN_FOLDERS) else plugin.name)
    options = resolve(dataset_options(plugin), entry.options, f"dataset {label}", folder)
    for path in named_paths(options, [Path.cwd(), folder]):
        if os.path.isfile(path):  # noqa: PTH113
            note_input(path)
    if _SUPPLIED in inspect.signature(plugin.factory).parameters:
        options[_SUPPLIED] = data_folder
    try:
        with importing_from(plugin.file.parent if plugin.file and is_from_file(plugin) else None):
            data = plugin.factory(**options)
    except (InputError, OSError) as error:
        raise InputError(f"dataset {label}: {error}") from None
    return Dataset(label, plugin.name, data, digest([entry.name, plain(entry.options)]), entry.name)


def dataset_options(plugin: DatasetPlugin) -> Options:
    """The options that a study can set."""
    return options_of(plugin.factory, skip={_SUPPLIED})


def _plugin(entry: Entry, registry: Registry) -> DatasetPlugin:
    own = (registry.get(DatasetPlugin, name) for name in (OWN_FILES, OWN_FOLDERS))
    own_files = next((plugin for plugin in own if entry.options.keys() & dataset_options(plugin).keys()), None)
    try:
        named = registry.get(DatasetPlugin, entry.name)
    except InputError:
        if own_files:
            return own_files
        raise
    return own_files if own_files and not dataset_options(named) else named
