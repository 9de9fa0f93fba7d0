"""What adapters do with batch normalisation."""

from collections.abc import Callable
from weakref import WeakMethod

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from swathbench.platform.saliency.adaptation import Adapter


def batch_norms(model: nn.Module) -> list[_BatchNorm]:
    """The layers that keep statistics."""
    return [part for part in model.modules() if isinstance(part, _BatchNorm) and part.running_mean is not None]


def use_batch_statistics(model: nn.Module) -> None:
    """Makes each layer normalise a batch by its own statistics. One value a channel has none, and keeps the stored."""

    def choose(norm: nn.Module, inputs: tuple[Tensor]) -> None:
        norm.training = inputs[0][:, 0].numel() > 1

    for norm in batch_norms(model):
        norm.track_running_stats = False
        norm.register_forward_pre_hook(choose)


def watch_statistics(model: nn.Module, seen: Callable[[_BatchNorm, Tensor, Tensor], None]) -> None:
    """Before each layer normalises by its stored statistics, gives an adapter's method those of the batch."""
    # A hook that held the adapter would keep each episode's copy of the model alive until the next collection.
    method = WeakMethod(seen)

    def measure(norm: _BatchNorm, inputs: tuple[Tensor]) -> None:
        seen = method()
        if seen and inputs[0][:, 0].numel() > 1:
            # Several times as fast as var_mean on channels-last tensors.
            seen(norm, *torch.batch_norm_update_stats(inputs[0].float(), None, None, 0.0))

    for norm in batch_norms(model):
        norm.register_forward_pre_hook(measure)


class NormAdapter(Adapter):
    """A method that needs batch normalisation."""

    @staticmethod
    def lacks(model: nn.Module) -> str | None:
        """See `Adapter`."""
        return None if batch_norms(model) else "batch normalisation layers"


def encoder_or_all(model: nn.Module) -> nn.Module:
    """The model's `encoder` if it names one that has batch normalisation, or else all of it."""
    encoder = getattr(model, "encoder", None)
    return encoder if isinstance(encoder, nn.Module) and batch_norms(encoder) else model
