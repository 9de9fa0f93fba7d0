"""What a trained model costs to run, measured while it has the device to itself."""

from collections.abc import Callable

import torch

from swathbench.platform.cost.joules import measure_joules, meter_of
from swathbench.platform.cost.timing import latency_ms, median_seconds


def time_inference(
    one: Callable[[], object], many: Callable[[], object], samples: int, device: torch.device
) -> dict[str, float]:
    """Takes a call on one sample, and a call on so many."""
    metrics = {"cost/latency_ms": latency_ms(one, device), "timing/samples": samples}
    metrics["cost/samples_per_s"] = samples / median_seconds(many, device)
    meter = meter_of(device)
    return metrics | (measure_joules(many, samples, meter, device) if meter else {})
