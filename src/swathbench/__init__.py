"""swathbench: benchmarks for remote-sensing models.

This module is the Python interface and all that a plugin needs. Each name is imported on first use, so that a command
pays only for the libraries that it needs.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from swathbench.api.authoring import check as check
    from swathbench.api.authoring import list_names as list_names
    from swathbench.api.authoring import new as new
    from swathbench.api.authoring import schema as schema
    from swathbench.api.authoring import show as show
    from swathbench.api.datasets import fetch as fetch
    from swathbench.api.datasets import inspect as inspect
    from swathbench.api.images import corrupt as corrupt
    from swathbench.api.images import score as score
    from swathbench.api.predicting import predict as predict
    from swathbench.api.reporting import board as board
    from swathbench.api.reporting import export as export
    from swathbench.api.reporting import register as register
    from swathbench.api.reporting import report as report
    from swathbench.api.reporting import results as results
    from swathbench.api.reporting import status as status
    from swathbench.api.reporting import winners as winners
    from swathbench.api.studies import dry_run as dry_run
    from swathbench.api.studies import run as run
    from swathbench.models.spiking import LIF as LIF
    from swathbench.models.spiking import SURROGATES as SURROGATES
    from swathbench.models.spiking import Gate as Gate
    from swathbench.models.spiking import Neuron as Neuron
    from swathbench.models.spiking import SideBySide as SideBySide
    from swathbench.models.spiking import Stage as Stage
    from swathbench.models.spiking import mean_over_time as mean_over_time
    from swathbench.platform.classification.scene import Scene as Scene
    from swathbench.platform.errors import InputError as InputError
    from swathbench.platform.plugins import Download as Download
    from swathbench.platform.plugins import adapter as adapter
    from swathbench.platform.plugins import dataset as dataset
    from swathbench.platform.plugins import model as model
    from swathbench.platform.saliency.adaptation import Adapter as Adapter
    from swathbench.platform.saliency.image_set import ImageSet as ImageSet
    from swathbench.platform.saliency.loss import saliency_loss as saliency_loss

_NAMES = {
    "api.authoring": "check list_names new schema show",
    "api.datasets": "fetch inspect",
    "api.images": "corrupt score",
    "api.predicting": "predict",
    "api.reporting": "board export register report results status winners",
    "api.studies": "dry_run run",
    "models.spiking": "LIF SURROGATES Gate Neuron SideBySide Stage mean_over_time",
    "platform.classification.scene": "Scene",
    "platform.errors": "InputError",
    "platform.plugins": "Download adapter dataset model",
    "platform.saliency.adaptation": "Adapter",
    "platform.saliency.image_set": "ImageSet",
    "platform.saliency.loss": "saliency_loss",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'swathbench' has no attribute '{name}'")
    return getattr(importlib.import_module(f"swathbench.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_MODULES)
