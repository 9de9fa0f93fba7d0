"""Where a run computes, and in what precision."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Self, TypeVar

import torch
from threadpoolctl import threadpool_limits

from swathbench.platform.threads import usable_threads
from swathbench.platform.training.allocator import reusing_memory
from swathbench.platform.training.recipe import Recipe
from swathbench.platform.training.settings import keeping_generators, standard_settings
from swathbench.platform.training.team import ALONE, Team

T = TypeVar("T")


class LowPrecisionError(RuntimeError):
    """A model's first forward pass failed in bf16."""


@dataclass(frozen=True)
class Device:
    """A GPU or a number of CPU threads, and the precision of a network on it (none for an estimator)."""

    torch_device: torch.device
    precision: str | None
    threads: int
    team: Team = ALONE
    shared: bool = False
    """Whether other trials may be using it."""

    @classmethod
    def choose(cls, gpu: bool, precision: str | None, threads: int, team: Team = ALONE) -> Self:
        """Settles `auto`. Emulated bf16 is slower than fp32, so only native support counts."""
        if precision == "auto":
            cpu = torch.cpu.get_capabilities()
            on_cpu = cpu.get("avx512_bf16") or cpu.get("amx_bf16")
            precision = (
                "bf16" if (torch.cuda.is_bf16_supported(including_emulation=False) if gpu else on_cpu) else "fp32"
            )
        return cls(
            torch.device("cuda", torch.cuda.current_device()) if gpu else torch.device("cpu"), precision, threads, team
        )

    @classmethod
    def here(cls, network: bool, trained_in: str | None) -> Self:
        """All of this machine, for a stored model. bf16 is kept only where the hardware has it."""
        return cls.choose(
            network and torch.cuda.is_available(), "auto" if trained_in == "bf16" else trained_in, usable_threads()
        )

    @property
    def is_gpu(self) -> bool:
        """Whether this is a CUDA device."""
        return self.torch_device.type == "cuda"

    @property
    def description(self) -> str:
        """The hardware that timings belong to."""
        if self.is_gpu:
            name = torch.cuda.get_device_name(self.torch_device)
        else:
            cpu = torch.cpu.get_capabilities().get("cpu_name") or "CPU"
            name = f"{cpu}, {self.threads} thread{'s' if self.threads > 1 else ''}"
        return (f"{self.team.size} × {name}" if self.team.size > 1 else name) + ", shared" * self.shared

    def uses_graphs(self, recipe: Recipe) -> bool:
        """Whether to try CUDA graphs."""
        return self.is_gpu and recipe.cuda_graph and self.team.size == 1

    def autocast(self) -> torch.autocast:
        """Runs a forward pass in this precision."""
        # Casts cached outside a CUDA graph would not follow the weights that its replays update.
        return torch.autocast(self.torch_device.type, torch.bfloat16, self.precision == "bf16", cache_enabled=False)

    def first_pass(self, forward: Callable[[], T]) -> T:
        """Runs a model for the first time, which shows whether it can in this precision."""
        try:
            with torch.no_grad(), self.autocast():
                return forward()
        except (RuntimeError, TypeError, AssertionError) as error:
            if self.precision != "bf16":
                raise
            raise LowPrecisionError(f"the model fails in bf16 ({error}). Try precision: fp32.") from error

    @contextmanager
    def configured(self) -> Iterator[None]:
        """Sets every library's settings, its thread count and the allocator, and puts them back afterwards."""
        threads = torch.get_num_threads()
        try:
            with (
                keeping_generators(),
                standard_settings(),
                threadpool_limits(self.threads),
                nullcontext() if self.is_gpu else reusing_memory(),
            ):
                torch.set_num_threads(self.threads)
                yield
        finally:
            torch.set_num_threads(threads)
