"""A plugin's code as a run's identity counts it, and what a worker or a stored model needs of it."""

import hashlib
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from swathbench.platform.hashing import digest
from swathbench.platform.identity.modules import SourceFile, library_digest
from swathbench.platform.identity.objects import Walk
from swathbench.platform.plugins import Plugin


@dataclass(frozen=True)
class Code:
    """What was found out about a plugin's code.

    Attributes:
        digest: A hash of the definitions and values that it uses, or its declared version.
        libraries: A hash of each installed library that it uses, apart from swathbench's own, by name.
        modules: The source of its module and of the helpers, by name.
        sources: A hash of those files as they are, which values that depend on the machine do not change. None where
            the files do not hold all of the code.
        definitions: Its own classes and functions, which a stored estimator may hold.
        unhashable: Why its runs can never be reused, if so.
        edited: The files that changed after this process imported them. What was imported is what runs.
        preloaded: The program had imported some of it earlier, so what is in memory may differ from the files.
        reads_globals: It works only within its modules, and cannot be sent to a worker without them.
        met_instances: It uses objects other than numbers, text, arrays and containers of them.
        is_declared: Its version stands for it, so it may import what it likes.
    """

    digest: str
    libraries: Mapping[str, str] = field(default_factory=dict)
    modules: Mapping[str, SourceFile] = field(default_factory=dict)
    sources: str | None = None
    definitions: Sequence[Any] = ()
    unhashable: str | None = None
    edited: Sequence[str] = ()
    preloaded: bool = False
    reads_globals: bool = False
    met_instances: bool = False
    is_declared: bool = False

    @cached_property
    def identity(self) -> str:
        """What goes into the key of a run."""
        if self.unhashable:
            return uuid.uuid4().hex
        return digest([self.digest, self.libraries]) if self.libraries else self.digest


def code_of(plugin: Plugin, definitions: Sequence[Callable[..., Any]]) -> Code:
    """Examines a plugin. The modules beside a plugin file must be importable meanwhile."""
    module = plugin.factory.__module__
    if plugin.is_built_in:
        return Code(f"version {plugin.version}", definitions=definitions, is_declared=True)
    walk = Walk({module.partition(".")[0]}, import_root(plugin))
    if plugin.file:
        walk.used.add_file(module, plugin.file)
    hashed = walk.digest(definitions)
    modules = walk.used.helpers | walk.deferred.helpers
    libraries = walk.met_libraries | walk.deferred.libraries
    edited = sorted(walk.edited)
    is_in_files = plugin.file and not edited and "<" not in plugin.factory.__qualname__
    code = Code(
        hashed,
        {name: library_digest(place) for name, place in sorted(libraries.items())},
        modules,
        digest(sorted(hashlib.sha256(file.text).hexdigest() for file in modules.values())) if is_in_files else None,
        [it for it in walk.definitions if isinstance(it, type) or "." not in it.__qualname__],
        next(iter(walk.unhashable), None),
        edited,
        preloaded=not plugin.preloaded.isdisjoint([module, *modules]),
        reads_globals=walk.reads_globals,
        met_instances=walk.met_instances,
    )
    if plugin.version is None:
        return code
    return replace(
        code, digest=f"version {plugin.version}", libraries={}, sources=None, unhashable=None, is_declared=True
    )


def import_root(plugin: Plugin) -> Path | None:
    """The folder of a plugin's file or, if that is in a package, the folder that holds the package."""
    if plugin.file is None:
        return None
    depth = plugin.factory.__module__.count(".") + (plugin.file.name == "__init__.py")
    return plugin.file.parents[depth]
