"""What a trained model costs to run, measured while it has the device to itself."""

from collections.abc import Callable

import torch

from swathbench.platform.cost.joules import measure_joules, meter_of
from swathbench.platform.cost.timing import time_call


def time_inference(
    one: Callable[[], object], many: Callable[[], object], samples: int, batch: int, device: torch.device
) -> dict[str, float]:
    """Takes a call on one sample, and a call on so many in batches of a size."""
    latency, throughput = time_call(one, device), time_call(many, device)
    metrics = {
        "cost/latency_ms": 1000 * latency.seconds,
        "cost/samples_per_s": samples / throughput.seconds,
        "timing/samples": samples,
        "timing/batch": batch,
        "timing/unsteady": float(not (latency.steady and throughput.steady)),
    }
    meter = meter_of(device)
    return metrics | (measure_joules(many, samples, meter, device) if meter else {})
