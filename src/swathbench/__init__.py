"""swathbench: benchmarks for remote-sensing models.

This module is the Python interface and all that a plugin needs. Each name is imported on first use, so that a command
pays only for the libraries that it needs.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from swathbench.api import (
        dry_run,
        export,
        fetch,
        inspect,
        list_names,
        predict,
        report,
        results,
        run,
        show,
        status,
        winners,
    )
    from swathbench.models.spiking import LIF, SURROGATES, Gate, Neuron, SideBySide, Stage, mean_over_time
    from swathbench.platform.classification.scene import Scene
    from swathbench.platform.errors import InputError
    from swathbench.platform.plugins import Download, dataset, model

__all__ = [
    "LIF", "SURROGATES", "Download", "Gate", "InputError", "Neuron", "Scene", "SideBySide", "Stage", "dataset",
    "dry_run", "export", "fetch", "inspect", "list_names", "mean_over_time", "model", "predict", "report", "results",
    "run", "show", "status", "winners",
]  # fmt: skip

_OUTSIDE_THE_API = {
    **dict.fromkeys(("LIF", "SURROGATES", "Gate", "Neuron", "SideBySide", "Stage", "mean_over_time"), "models.spiking"),
    **dict.fromkeys(("Download", "dataset", "model"), "platform.plugins"),
    "InputError": "platform.errors",
    "Scene": "platform.classification.scene",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'swathbench' has no attribute '{name}'")
    return getattr(importlib.import_module(f"swathbench.{_OUTSIDE_THE_API.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
