from contextlib import nullcontext

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from spiking_support import GPU, neurons, triton_everywhere

from swathbench.models.spiking import LIF, SURROGATES, Neuron, mean_over_time
from swathbench.models.spiking.dynamics import plain_spikes


@pytest.mark.parametrize(
    ("back_end", "device", "dtype"),
    [
        ("numba", "cpu", torch.float32),
        ("numba", "cpu", torch.float64),
        ("numba", "cpu", torch.bfloat16),
        ("triton", GPU, torch.float32),
        ("triton", GPU, torch.bfloat16),
    ],
)
@given(neuron=neurons, steps=st.sampled_from([1, 2, 10, 16, 17]), size=st.integers(1, 2500), constant=st.booleans())
@example(neuron=Neuron(), steps=100, size=300, constant=False)
@example(neuron=Neuron(reset="rest", surrogate=SURROGATES["h2"]), steps=100, size=33, constant=True)
def test_fused_equals_plain(back_end, device, dtype, neuron, steps, size, constant):
    def fire(current):
        with triton_everywhere() if back_end == "triton" else nullcontext():
            return LIF(steps, neuron, constant=constant)(current)

    torch.manual_seed(size)
    current = torch.randn(1 if constant else steps, size) * 3 + 1
    current[:, ::2] = (current[:, ::2] * 2).round() / 2  # so that potentials land exactly on thresholds and gate edges
    current = current.to(device, dtype).requires_grad_()
    upstream = torch.randn(steps, size).to(device, dtype)
    wide = torch.promote_types(dtype, torch.float32)

    fused, plain = fire(current), plain_spikes(current.to(wide).expand(steps, -1), neuron)

    assert torch.equal(fused, plain.to(dtype))
    assert torch.equal(fire(current.detach()), fused)
    (got,), (expected,) = torch.autograd.grad(fused, current, upstream), torch.autograd.grad(plain, current, upstream)
    tolerance = {torch.float64: 1e-10, torch.float32: 1e-4, torch.bfloat16: 1e-2}[dtype]
    torch.testing.assert_close(got, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("neuron", "expected"),
    [
        (Neuron(1, 1), [0, 0, 1, 0, 1, 0]),
        (Neuron(1, 1, fire_at_threshold=True), [0, 1, 0, 1, 0, 1]),
        (Neuron(1, 1, reset="rest"), [0, 0, 1, 0, 0, 1]),
        (Neuron(0.5, 1), [0, 0, 0, 0, 0, 0]),
    ],
)
def test_plain_neuron_by_hand(neuron, expected):
    assert plain_spikes(torch.full((6, 1), 0.5), neuron).flatten().tolist() == expected


def logistic(x):
    return 1 / (1 + np.exp(-x))


PRINTED = {
    "aad": lambda u: np.abs(1 - np.abs(np.arcsin(u))) < 0.7,
    "aad-arccos": lambda u: np.abs(1 - np.abs(np.arccos(u) - np.pi / 2)) < 0.7,
    "sad": lambda u: np.abs(1 - u**2) < 0.7,
    "h1": lambda u: (np.abs(u) < 2.5 / 2) / 2.5,
    "h2": lambda u: (np.sqrt(0.4) / 2 - 0.4 / 4 * np.abs(u)) * (np.abs(u) < 2 / np.sqrt(0.4)),
    "h3": lambda u: np.exp(-u / 1.5) / (1 + np.exp(-u / 1.5)) ** 2 / 1.5,
    "h4": lambda u: np.exp(-(u**2) / (2 * 2.5)) / np.sqrt(2 * np.pi * 2.5),
    "sigmoid": lambda u: logistic(4 * u) * (1 - logistic(4 * u)),
}


@pytest.mark.parametrize("name", SURROGATES)
def test_surrogates_equal_the_papers_equations(name):
    u = np.arange(-1024, 1025) / 256
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(SURROGATES[name](torch.from_numpy(u)), PRINTED[name](u), atol=1e-12)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_layers_fold_time_into_the_batch_in_either_layout(layout):
    torch.manual_seed(0)
    currents = torch.randn(5, 2, 3, 4, 4) * 4
    spikes = LIF(5)(currents.flatten(0, 1).contiguous(memory_format=layout))
    assert spikes.is_contiguous(memory_format=layout)
    assert torch.equal(spikes, plain_spikes(currents, Neuron()).flatten(0, 1))
    torch.testing.assert_close(mean_over_time(spikes, 5), plain_spikes(currents, Neuron()).mean(0))
    repeated = LIF(5, constant=True)(currents[0].contiguous(memory_format=layout))
    assert torch.equal(repeated, plain_spikes(currents[:1].expand_as(currents), Neuron()).flatten(0, 1))
