"""Finds the plugins that a user means, and checks each."""

from collections.abc import Callable, Iterator, Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any

from swathbench.platform.checking.adapters import AdapterChecks
from swathbench.platform.checking.datasets import DatasetChecks
from swathbench.platform.checking.findings import Finding
from swathbench.platform.checking.models import ModelChecks
from swathbench.platform.errors import unknown
from swathbench.platform.identity.importing import importing_from
from swathbench.platform.options import Options, refuse_unknown
from swathbench.platform.plugins import AdapterPlugin, DatasetPlugin, ModelPlugin, Plugin, plugins_of
from swathbench.platform.registry import Registry
from swathbench.platform.study.components import Method, Model
from swathbench.platform.study.datasets import dataset_options
from swathbench.platform.training.device import Device


def check_plugins(
    target: str | Path | Callable[..., Any], data_folder: Path, given: Mapping[str, Any]
) -> Iterator[Finding]:
    """Takes a plugin file, a registered name, or a decorated class or function, and values for any of their options."""
    file = None
    if callable(target):
        registry, plugins = Registry([target]), plugins_of(target)
    elif (path := Path(target)).suffix == ".py" or len(path.parts) > 1:
        # A built-in that the file imports, as a base class for one, is not the file's to answer for.
        built_in = {plugin.name for plugin in Registry().all(Plugin) if plugin.is_built_in}
        registry = Registry([file := path.expanduser().resolve()])
        plugins = [plugin for plugin in registry.registered_by[file] if plugin.name not in built_in]
        plugins = sorted({(plugin.name, plugin.kind): plugin for plugin in plugins}.values(), key=attrgetter("name"))
    else:
        beside = Path(f"{path.name.replace('-', '_')}.py")
        registry = Registry()
        if not (plugins := [it for it in registry.all(Plugin) if it.name.casefold() == path.name.casefold()]):
            if beside.is_file():  # as `new` wrote it
                yield from check_plugins(beside, data_folder, given)
                return
            raise unknown("plugin", target, [plugin.name for plugin in registry.all(Plugin)])
    if not plugins:
        yield Finding(str(target), "it registers a plugin of its own", "FAILED", "there is nothing to check.")
    if given:
        refuse_unknown([name for plugin in plugins for name in _options_of(plugin)], given, "--set")
    device = Device.here(network=False, trained_in="fp32")
    with importing_from(file and file.parent), device.configured():
        for plugin in plugins:
            if isinstance(plugin, ModelPlugin):
                yield from ModelChecks(plugin, device, given).run()
            elif isinstance(plugin, AdapterPlugin):
                yield from AdapterChecks(plugin, device, given).run()
            elif isinstance(plugin, DatasetPlugin):
                yield from DatasetChecks(plugin, registry, data_folder, given).run()


def _options_of(plugin: Plugin) -> Options:
    if isinstance(plugin, ModelPlugin):
        return Model(plugin).options
    if isinstance(plugin, AdapterPlugin):
        return Method(plugin).options
    assert isinstance(plugin, DatasetPlugin)
    return dataset_options(plugin)
