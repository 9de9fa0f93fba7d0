"""The fused forms against the plain ones, which run in float64 on the CPU."""

import copy

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from spiking_support import GPU, neurons, triton_everywhere
from torch import nn

from swathbench.models.frm_snn import FrmSnn
from swathbench.models.spiking import LIF, Neuron, Stage, StepNorm, events
from swathbench.models.spiking.overlap import Convolution
from swathbench.platform.training.device import Device


def compare(module, inputs, dtype=torch.float32, tolerance=1e-3):
    """Weights and inputs are multiples of 1/8, so that both sides form the same currents and fire alike."""
    for weight in module.parameters():
        weight.data = (weight.data * 8).round() / 8
    plain, fused = copy.deepcopy(module).double(), module.to(GPU)
    plain_inputs = [it.double().requires_grad_() for it in inputs]
    fused_inputs = [it.to(GPU, dtype).contiguous(memory_format=torch.channels_last).requires_grad_() for it in inputs]
    expected = plain(*plain_inputs)
    upstream = torch.randn(expected.shape).to(dtype)
    expected.backward(upstream.double())
    device = Device.choose(GPU == "cuda", "bf16" if dtype == torch.bfloat16 else "fp32", 1)
    with triton_everywhere(), device.configured():
        with device.autocast():
            got = fused(*fused_inputs)
        got.backward(upstream.to(GPU))

    pairs = [(got, expected), *zip(fused.buffers(), plain.buffers(), strict=True)]
    leaves = zip([*fused_inputs, *fused.parameters()], [*plain_inputs, *plain.parameters()], strict=True)
    for ours, reference in [*pairs, *((a.grad, b.grad) for a, b in leaves)]:
        assert ours.shape == reference.shape
        assert (ours.cpu().double() - reference).norm() <= tolerance * (reference.double().norm() + 0.01)


def stage_case(neuron, steps, height, width, inputs, channels, start, ending):
    torch.manual_seed(steps * height + channels)
    # A threshold off the grid of eighths keeps fp32 and fp64 potentials from falling on either side of it.
    neuron = Neuron(**vars(neuron) | {"threshold": 0.8137})
    branches = 3 if ending == "branches" else 1
    total, constant = channels * branches, start == "constant"
    kernel = 1 if start in ("pointwise", "constant") else 3
    conv = nn.Conv2d(inputs * branches, total, kernel, padding=kernel // 2, groups=branches, bias=False)
    nn.init.normal_(conv.weight, std=1 / kernel)
    norm = {"norm": nn.BatchNorm2d(total), "frozen": nn.BatchNorm2d(total), "per-step": StepNorm(total, steps)}.get(
        start
    )
    if norm:
        nn.init.uniform_(norm.weight, 1, 3)
        nn.init.normal_(norm.bias, 1)
    readout = ending if ending in ("pooled", "rate") else "spikes"
    stage = Stage(conv, LIF(steps, neuron, constant=constant), norm=norm, branches=branches, readout=readout)
    tensors = [torch.randint(4, (2 if constant else 2 * steps, inputs * branches, height, width)) / 2]
    tensors += [torch.randint(3, (2 * steps, channels, height, width))] * (ending in ("shortcut", "branches"))
    return stage.train(start != "frozen"), [tensor.float() for tensor in tensors]


@given(
    neuron=neurons,
    steps=st.sampled_from([1, 3, 18]),
    height=st.integers(2, 7),
    width=st.integers(2, 7),
    inputs=st.sampled_from([5, 16]),
    channels=st.sampled_from([6, 80]),
    start=st.sampled_from(["pointwise", "constant", "spatial", "norm", "frozen", "per-step"]),
    ending=st.sampled_from(["spikes", "shortcut", "branches", "pooled", "rate"]),
)
@example(neuron=Neuron(), steps=100, height=3, width=2, inputs=5, channels=6, start="norm", ending="branches")
@example(neuron=Neuron(), steps=3, height=7, width=5, inputs=16, channels=80, start="pointwise", ending="pooled")
@example(neuron=Neuron(), steps=3, height=7, width=5, inputs=16, channels=80, start="pointwise", ending="branches")
def test_fused_stage_equals_plain(**case):
    compare(*stage_case(**case))


@pytest.mark.skipif(GPU == "cpu", reason="Triton's interpreter has no bf16 products")
@pytest.mark.parametrize("ending", ["spikes", "branches", "pooled", "rate"])
def test_fused_product_in_bf16(ending):
    compare(*stage_case(Neuron(), 10, 17, 17, 128, 128, "pointwise", ending), torch.bfloat16, tolerance=2e-2)


def test_the_whole_network_fused_equals_plain():
    torch.manual_seed(1)
    compare(FrmSnn(3, 4, 5, steps=4, width=8, threshold=0.8137), [torch.randint(-8, 9, (3, 3, 5, 5)) / 2])


@given(
    seed=st.integers(0, 99),
    kernels=st.lists(st.sampled_from([1, 3, 5]), min_size=1, max_size=3),
    groups=st.sampled_from([1, 2]),
    inputs=st.sampled_from([16, 48, 80]),
    outputs=st.sampled_from([16, 32, 48, 64, 128]),
    shape=st.tuples(st.integers(1, 9), st.integers(1, 9), st.integers(1, 9)),
    density=st.sampled_from([0, 0.2, 1]),
)
def test_convolving_events_equals_convolving(seed, kernels, groups, inputs, outputs, shape, density):
    torch.manual_seed(seed)
    sizes = inputs * groups, outputs * groups
    layers = nn.ModuleList(nn.Conv2d(*sizes, it, padding=it // 2, groups=groups, bias=False) for it in kernels)
    values = torch.randn(shape[0], sizes[0], *shape[1:])
    values = (values * (torch.rand_like(values) < density)).requires_grad_()
    assert events.suits(values, layers)
    got, expected = events.convolve(values, layers), torch.cat([layer(values) for layer in layers], dim=1)
    upstream = torch.randn_like(expected)
    gradients = [torch.autograd.grad(it, [values, *layers.parameters()], upstream) for it in (got, expected)]
    torch.testing.assert_close([got, *gradients[0]], [expected, *gradients[1]], atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "changes",
    [{"bias": True}, {"stride": 2}, {"padding": 0}, {"dilation": 2}, {"padding_mode": "reflect"}, {"groups": 2}],
    ids=str,
)
def test_other_convolutions_are_left_to_pytorch(changes):
    convolution = nn.Conv2d(16, 16, 3, **{"padding": 1, "bias": False} | changes)
    assert not events.suits(torch.zeros(1, 16, 4, 4), [convolution])


def test_the_pools_gradient():
    spikes = torch.randn(2, 3, 5, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(Stage(nn.Identity(), nn.Identity(), readout="pooled"), spikes)


def test_convolution_in_parts_has_the_right_gradients():
    inputs, weight = (
        torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in ((3, 2, 4, 4), (2, 2, 3, 3))
    )
    assert torch.autograd.gradcheck(Convolution.apply, (inputs, weight))


def test_a_hook_sees_the_plain_form():
    stage, (inputs,) = stage_case(Neuron(), 3, 4, 4, 5, 6, "pointwise", "rate")
    seen = []
    stage.neurons.register_forward_hook(lambda module, currents, spikes: seen.append(spikes.shape))
    with triton_everywhere():
        stage.to(GPU)(inputs.to(GPU))
    assert seen == [(6, 6, 4, 4)]
