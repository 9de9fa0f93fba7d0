"""What travels between the driver and a worker."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import version
from typing import Any, Self

import ray
from ray import cloudpickle

from swathbench.platform.identity.importing import importing_sources
from swathbench.platform.identity.modules import SourceFile
from swathbench.platform.jobs import Epoch, Job, Result
from swathbench.platform.study.plan import PROTOCOL
from swathbench.tune.cluster import USER_HOME
from swathbench.tune.resources import Request


@cache
def release() -> tuple[str, int]:
    """What a driver and its workers must agree on."""
    return version("swathbench"), PROTOCOL


@dataclass(repr=False)
class Parcel:
    """A job on its way to a worker. Its data and source model go through Ray's object store, once to a node.

    Tune keeps every trial's configuration and last result until the end. It shares this object rather than copying it,
    so that emptying it frees the memory. It is `shared` if other trials may be using its device.
    """

    job: bytes
    modules: Mapping[str, SourceFile]
    data: Any
    source: Any
    request: Request
    shared: bool
    pauses: frozenset[int]
    sender: tuple[str, int] = field(default_factory=release)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    @contextmanager
    def opened(self) -> Iterator[Job]:
        """Rebuilds the job on a worker. Its plugins' helpers are the driver's, whatever this node has installed."""
        if self.sender != release():
            raise RuntimeError(f"this node has swathbench {release()}, the driver {self.sender}. Install the same one.")
        if USER_HOME in os.environ:  # the user's caches live there
            os.environ["HOME"] = os.environ["USERPROFILE"] = os.environ[USER_HOME]
        with importing_sources(self.modules):
            yield replace(
                cloudpickle.loads(self.job), data=ray.get(self.data), source=self.source and ray.get(self.source)
            )


def pickled(job: Job) -> tuple[bytes, str | None]:
    """Pickles a job, and says why a worker may not run the very code that was hashed, if so.

    A module that the program imported earlier may have been changed in memory or on disk since. What was hashed is
    what is in memory, so that is sent, rather than the module's name.
    """
    codes = [blueprint.code for blueprint in job.blueprints if blueprint.code.preloaded]
    if not (modules := {sys.modules[name] for code in codes for name in code.modules if name in sys.modules}):
        return cloudpickle.dumps(job), None
    if not any(code.reads_globals for code in codes):
        with suppress(Exception), ExitStack() as stack:
            for module in modules:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
            return cloudpickle.dumps(job), None
    return cloudpickle.dumps(job), f"{job.model.name} cannot be sent to a worker as this program has it in memory"


@dataclass(repr=False)
class Report:
    """The epochs since the last report, and the result if the job has ended."""

    epochs: list[Epoch] = field(default_factory=list)
    result: Result | None = None


def has_gpu() -> bool:
    """Whether Ray gave this process a GPU that PyTorch can use."""
    import torch

    return bool(ray.get_gpu_ids()) and torch.cuda.is_available()
