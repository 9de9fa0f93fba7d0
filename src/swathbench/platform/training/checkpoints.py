"""Keeps a long training's state, so that it goes on after a crash instead of starting again."""

import json
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from swathbench.platform.jobs import CheckpointFile, Epoch
from swathbench.platform.storage import Folder
from swathbench.platform.training.device import Device
from swathbench.platform.training.snapshots import Snapshots

FORMAT = 2


class Checkpoints:
    """Saves and restores some objects, with the epochs so far. Make it before the first epoch.

    A checkpoint only saves time. Where none can be written, or one is damaged, training starts from its first epoch,
    and so ends with the same weights.
    """

    def __init__(self, file: CheckpointFile | None, state: dict[str, Any], device: Device) -> None:
        self._file, self._team = file, device.team
        self._snapshots = Snapshots(state if file else {})
        self._header = [FORMAT, device.precision, device.team.size, self._snapshots.outline]
        self._saved_at = time.monotonic()
        self._folder = Folder(file.folder) if file and device.team.leads else None
        if file and self._folder and not self._folder.exists():
            if not file.optional:
                raise FileNotFoundError(f"this node cannot see {file.folder}. --storage must be shared by all nodes.")
            self._folder = None

    def restore(self) -> tuple[list[Epoch], float]:
        """Fills the state from the checkpoint, if there is one, and returns its epochs and training time."""
        try:
            tensors = safetensors.torch.load(self._team.from_leader(self._read))
            text = tensors.pop("description").numpy().tobytes()
            checksum = tensors.pop("checksum").item()
        except (safetensors.SafetensorError, KeyError):
            return [], 0.0
        if checksum != _checksum(text, tensors) or (saved := json.loads(text))["header"] != self._header:
            return [], 0.0
        try:
            self._snapshots.restore(saved["state"], tensors)
        except Exception:  # the network is now half restored, so this attempt fails and the next starts afresh
            if self._folder and self._file:
                self._folder.remove(self._file.name)
            raise
        return [Epoch(**epoch) for epoch in saved["epochs"]], saved["seconds"]

    def save_if_due(self, epochs: list[Epoch], seconds: float) -> None:
        """Writes the checkpoint if enough time has passed since the last."""
        if not self._folder or not self._file or time.monotonic() - self._saved_at < self._file.every_s:
            return
        try:
            state, tensors = self._snapshots.save()
            saved = {"header": self._header, "seconds": seconds, "epochs": list(map(vars, epochs)), "state": state}
            text, tensors = json.dumps(saved).encode(), _on_the_host(tensors)
            tensors["checksum"] = torch.tensor(_checksum(text, tensors))
            tensors["description"] = torch.frombuffer(bytearray(text), dtype=torch.uint8)
            self._folder.write(self._file.name, safetensors.torch.save(tensors))
        except OSError as error:
            print(f"A checkpoint could not be written: {error}")
        except Exception as error:  # such as a kind of tensor that safetensors does not have
            print(f"This network gets no further checkpoints: {error}")
            self._folder = None
        self._saved_at = time.monotonic()

    def _read(self) -> bytes:
        with suppress(OSError):
            return (self._folder and self._file and self._folder.read(self._file.name)) or b""
        return b""


def to_safetensors(tensors: Mapping[str, Tensor]) -> bytes:
    """Serialises tensors from any device and layout, tied ones included."""
    return safetensors.torch.save(_on_the_host(tensors))


def _on_the_host(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: it.to("cpu", memory_format=torch.contiguous_format, copy=True) for name, it in tensors.items()}


def _checksum(text: bytes, tensors: Mapping[str, Tensor]) -> int:
    checksum = zlib.crc32(text)
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, checksum)
    return checksum
