from contextlib import contextmanager

import pytest
import torch
from hypothesis import strategies as st

from swathbench.models.spiking import SURROGATES, Neuron, layers

GPU = "cuda" if torch.cuda.is_available() else "cpu"  # without a GPU, Triton's interpreter runs the kernels

neurons = st.builds(
    lambda reset, **rest: Neuron(**rest, reset=reset[0], reset_gradient=reset[1]),
    decay=st.sampled_from([0.7, 0.5, 1.0]),
    gain=st.sampled_from([0.3, 0.5, 1.0]),
    threshold=st.sampled_from([1.0, 0.6]),
    fire_at_threshold=st.booleans(),
    reset=st.sampled_from([("subtract", False), ("subtract", True), ("rest", False)]),
    surrogate=st.sampled_from([*SURROGATES.values(), lambda u: 1 / (1 + u * u)]),
)


@contextmanager
def triton_everywhere():
    """Sends CPU tensors to the GPU kernels too."""
    pytest.importorskip("triton")
    from swathbench.models.spiking import gpu

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layers, "_gpu_module", lambda device: gpu)
        yield
