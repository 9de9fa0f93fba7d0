"""Keeps a long training's state, so that it goes on after a crash instead of starting again."""

import time
from collections.abc import Callable, Mapping

import safetensors.torch
import torch
from torch import Tensor

from swathbench.platform.jobs import CheckpointFile, Epoch
from swathbench.platform.storage import Folder
from swathbench.platform.training.device import Device

FORMAT = 1

State = Mapping[str, Mapping[str, Tensor]]


class Checkpoints:
    """Saves and restores named groups of tensors, with the epochs so far."""

    def __init__(self, file: CheckpointFile | None, state: Callable[[], State], device: Device) -> None:
        self._file, self._state, self._team = file, state, device.team
        self._header = [FORMAT, device.precision == "bf16"]
        self._saved_at = time.monotonic()
        self._folder = Folder(file.folder) if file and device.team.leads else None
        if file and self._folder and not self._folder.exists():
            if not file.optional:
                raise FileNotFoundError(f"this node cannot see {file.folder}. --storage must be shared by all nodes.")
            self._folder = None

    def restore(self) -> tuple[list[Epoch], float]:
        """Fills the state from the checkpoint, if there is one, and returns its epochs and training time."""
        content = self._team.from_leader(
            lambda: self._folder.read(self._file.name) if self._folder and self._file else None
        )
        try:
            saved = safetensors.torch.load(content or b"")
        except safetensors.SafetensorError:  # none, or one that a power cut left incomplete
            return [], 0.0
        if saved["header"].tolist() != self._header:
            return [], 0.0
        for name, tensor in self._tensors().items():
            tensor.copy_(saved[name])
        epochs = [
            Epoch(int(number), int(total), loss, score) for number, total, loss, score in saved["epochs"].tolist()
        ]
        return epochs, saved["seconds"].item()

    def save_if_due(self, epochs: list[Epoch], seconds: float) -> None:
        """Writes the checkpoint if enough time has passed since the last."""
        if not self._folder or not self._file or time.monotonic() - self._saved_at < self._file.every_s:
            return
        progress = {
            "header": self._header,
            "seconds": seconds,
            "epochs": [list(vars(epoch).values()) for epoch in epochs],
        }
        exact = {name: torch.tensor(values, dtype=torch.float64) for name, values in progress.items()}
        self._folder.write(self._file.name, to_safetensors(self._tensors() | exact))
        self._saved_at = time.monotonic()

    def _tensors(self) -> dict[str, Tensor]:
        return {f"{group}/{name}": tensor for group, named in self._state().items() for name, tensor in named.items()}


def to_safetensors(tensors: Mapping[str, Tensor]) -> bytes:
    """Serialises tensors from any device and layout, tied ones included."""
    layout = torch.contiguous_format
    return safetensors.torch.save({name: it.to("cpu", memory_format=layout, copy=True) for name, it in tensors.items()})
