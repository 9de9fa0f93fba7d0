"""Names the software that produced a result."""

import platform
from functools import cache
from importlib.metadata import version


@cache
def _versions() -> dict[str, str]:
    packages = ("swathbench", "torch", "numpy", "scikit-learn")
    return {"version.python": platform.python_version()} | {f"version.{name}": version(name) for name in packages}


def versions() -> dict[str, str]:
    """The versions of Python and of the libraries that compute results, as tags."""
    return dict(_versions())
