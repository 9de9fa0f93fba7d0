"""What travels between the driver and a worker."""

import os
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import version
from typing import Any, Self

import ray
from ray import cloudpickle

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
    data: Any
    source: Any
    request: Request
    shared: bool
    pauses: frozenset[int]
    sender: tuple[str, int] = field(default_factory=release)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def open(self) -> Job:
        """Rebuilds the job on a worker."""
        if self.sender != release():
            raise RuntimeError(f"this node has swathbench {release()}, the driver {self.sender}. Install the same one.")
        if USER_HOME in os.environ:  # the user's caches live there
            os.environ["HOME"] = os.environ["USERPROFILE"] = os.environ[USER_HOME]
        return replace(
            cloudpickle.loads(self.job), data=ray.get(self.data), source=self.source and ray.get(self.source)
        )


@dataclass(repr=False)
class Report:
    """The epochs since the last report, and the result if the job has ended."""

    epochs: list[Epoch] = field(default_factory=list)
    result: Result | None = None


def has_gpu() -> bool:
    """Whether Ray gave this process a GPU that PyTorch can use."""
    import torch

    return bool(ray.get_gpu_ids()) and torch.cuda.is_available()
