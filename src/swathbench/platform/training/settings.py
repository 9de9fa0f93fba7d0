"""The global state that a run depends on. A program that calls swathbench gets its own back afterwards."""

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np


@contextmanager
def keeping_generators() -> Iterator[None]:
    """Puts back the state of Python's, NumPy's and PyTorch's global generators."""
    import torch

    python, numpy = random.getstate(), np.random.get_state(legacy=False)
    # Asking for a GPU's generator would start CUDA on it. Until then, a generator's state is just its seed.
    gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else None
    cpu, seed = torch.get_rng_state(), torch.initial_seed()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        if gpus is None:
            torch.cuda.manual_seed_all(seed)
        else:
            torch.cuda.set_rng_state_all(gpus)
        torch.set_rng_state(cpu)


@contextmanager
def standard_settings() -> Iterator[None]:
    """Gives PyTorch, NumPy and scikit-learn the settings of a new process, except that fp32 is never TF32."""
    import torch

    backends = torch.backends
    with ExitStack() as stack:
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        for backend, name, value in (
            (backends.cudnn, "enabled", True),
            (backends.cudnn, "benchmark", False),
            (backends.cudnn, "deterministic", False),
            (backends.mkldnn, "enabled", True),
            (backends.mkldnn, "deterministic", False),
        ):
            stack.callback(setattr, backend, name, getattr(backend, name))
            setattr(backend, name, value)
        if torch.are_deterministic_algorithms_enabled():
            warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
            stack.callback(torch.use_deterministic_algorithms, True, warn_only=warn_only)
            torch.use_deterministic_algorithms(False)
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        stack.enter_context(_full_fp32())
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.autograd.set_detect_anomaly(False))
        for device_type in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device_type):
                stack.enter_context(torch.autocast(device_type, enabled=False))
        stack.enter_context(np.errstate(all="warn", under="ignore"))
        if sklearn := sys.modules.get("sklearn"):
            stack.enter_context(sklearn.config_context(transform_output="default", enable_metadata_routing=False))
        yield


@contextmanager
def _full_fp32() -> Iterator[None]:
    """PyTorch has an older and a newer set of switches, and refuses to read the older where they disagree."""
    import torch

    backends: Any = torch.backends
    convolutions = [backends.cudnn.conv, backends.cudnn.rnn]
    switches = [backends, backends.cudnn, *convolutions, backends.cuda.matmul]
    switches += [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
    before = []
    for switch in switches:  # parents first, since one that is not set reads as its parent
        before.append(switch.fp32_precision)
        switch.fp32_precision = "none"
    matmul = torch.get_float32_matmul_precision()
    try:
        convolutions_allowed = backends.cudnn.allow_tf32
    except RuntimeError:  # it disagrees with the newer switches, which are now off
        convolutions_allowed = True

    def set_all(allow_tf32: bool, matmul_precision: str, precisions: list[str]) -> None:
        backends.cudnn.allow_tf32 = allow_tf32
        torch.set_float32_matmul_precision(matmul_precision)
        for switch, precision in zip(switches, precisions, strict=True):
            switch.fp32_precision = precision

    set_all(False, "highest", ["none"] * len(switches))
    try:
        yield
    finally:
        set_all(convolutions_allowed, matmul, before)
