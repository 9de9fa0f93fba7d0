"""Energy that a GPU really used, from NVML's running total."""

import time
from collections.abc import Callable

import torch

from swathbench.platform.cost.timing import Stopwatch

# The total moves about ten times a second, so this window is good to a few percent.
WINDOW_S = 5.0

Meter = Callable[[], float]
"""Reads the joules that a device has used so far."""


def meter_of(device: torch.device) -> Meter | None:
    """None for a CPU, a card older than Volta or a MIG slice."""
    if device.type != "cuda":
        return None
    import pynvml

    try:
        pynvml.nvmlInit()
        # By UUID, because CUDA_VISIBLE_DEVICES renumbers the cards for PyTorch but not for NVML.
        handle = pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{torch.cuda.get_device_properties(device).uuid}")
        pynvml.nvmlDeviceGetTotalEnergyConsumption(handle)
    except pynvml.NVMLError:
        return None
    return lambda: pynvml.nvmlDeviceGetTotalEnergyConsumption(handle) / 1000


def measure_joules(
    call: Callable[[], object], samples: int, meter: Meter, device: torch.device, window_s: float = WINDOW_S
) -> dict[str, float]:
    """Repeats a call of so many samples for a window. The figure is the whole card's, idle power included."""
    start, rest = meter(), window_s / 5
    time.sleep(rest)
    rested, clock, calls = meter(), Stopwatch(device), 0
    while clock.seconds < window_s:
        with clock.running():
            call()
        calls += 1
    if (used := meter() - rested) <= 0:
        return {}
    return {
        "cost/measured_uj": 1e6 * used / (calls * samples),
        "timing/window_s": clock.seconds,
        "timing/idle_w": (rested - start) / rest,
    }
