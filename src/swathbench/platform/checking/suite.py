"""Finds the plugins that a user means, and checks each."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from swathbench.platform.checking.adapters import AdapterChecks
from swathbench.platform.checking.datasets import DatasetChecks
from swathbench.platform.checking.findings import Finding
from swathbench.platform.checking.models import ModelChecks
from swathbench.platform.errors import unknown
from swathbench.platform.identity.importing import importing_from
from swathbench.platform.plugins import AdapterPlugin, DatasetPlugin, ModelPlugin, Plugin, plugins_of
from swathbench.platform.registry import Registry
from swathbench.platform.training.device import Device


def check_plugins(target: str | Path | Callable[..., Any], data_folder: Path) -> Iterator[Finding]:
    """Takes a plugin file, a registered name, or a decorated class or function."""
    file = None
    if callable(target):
        registry, plugins = Registry([target]), plugins_of(target)
    elif (path := Path(target)).suffix == ".py" or len(path.parts) > 1:
        registry = Registry([file := path.expanduser().resolve()])
        plugins = [plugin for plugin in registry.all(Plugin) if plugin.file == file]
    else:
        beside = Path(f"{path.name.replace('-', '_')}.py")
        registry = Registry()
        if not (plugins := [it for it in registry.all(Plugin) if it.name.casefold() == path.name.casefold()]):
            if beside.is_file():  # as `new` wrote it
                yield from check_plugins(beside, data_folder)
                return
            raise unknown("plugin", target, [plugin.name for plugin in registry.all(Plugin)])
    device = Device.here(network=False, trained_in="fp32")
    with importing_from(file and file.parent), device.configured():
        for plugin in plugins:
            if isinstance(plugin, ModelPlugin):
                yield from ModelChecks(plugin, device).run()
            elif isinstance(plugin, AdapterPlugin):
                yield from AdapterChecks(plugin, device).run()
            elif isinstance(plugin, DatasetPlugin):
                yield from DatasetChecks(plugin, registry, data_folder).run()
