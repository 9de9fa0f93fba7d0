import math

import frm_snn_vector as vector
import numpy as np
import pytest
import torch

from swathbench.models.frm_snn import FrmSnn
from swathbench.models.spiking import LIF, SURROGATES, StepNorm
from swathbench.platform.plugins import ModelPlugin
from swathbench.platform.registry import Registry
from swathbench.platform.study.components import Model

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


def parameters(model):
    return sum(parameter.numel() for parameter in model.parameters())


@pytest.mark.parametrize(("options", "count"), [({}, 1_144_960), ({"depthwise": True}, 194_304)])
def test_parameter_count(options, count):
    assert parameters(FrmSnn(30, 9, 17, **options)) == count


def layers(model, tensor=lambda weight: weight.data):
    """The weights in the paper's order. The network keeps a module's branches side by side."""
    found = []
    for stage in model.features[:-1]:
        if hasattr(stage, "mixed"):
            found += map(tensor, stage.entry.parameters())
            mixed = [tensor(weight) for weight in stage.mixed.synapses.parameters()]
            for branch, pointwise in enumerate(tensor(stage.pointwise.synapses.weight).chunk(2)):
                found += [*mixed[2 * branch : 2 * branch + 2], pointwise]
        else:
            found.append(tensor(stage.synapses.weight))
    return [*found, tensor(model.head.weight)]


@pytest.mark.parametrize("device", DEVICES)
def test_matches_the_authors_network(device):
    model = FrmSnn(30, 9, 17).double().eval()
    weights = layers(model)
    assert [list(weight.shape) for weight in weights] == vector.WEIGHT_SHAPES
    rng = np.random.RandomState(0)
    for weight, shape in zip(weights, vector.WEIGHT_SHAPES, strict=True):
        bound = 5 * math.sqrt(6 / ((shape[0] + shape[1]) * math.prod(shape[2:])))
        weight.copy_(torch.from_numpy(rng.uniform(-bound, bound, shape)))
    halves = []
    for layer in model.to(device).modules():
        if isinstance(layer, LIF):
            layer.register_forward_hook(
                lambda _, inputs, out: halves.append([it.sum().item() for it in out.chunk(2, 1)])
            )

    logits = model(torch.from_numpy(rng.standard_normal((2, 30, 17, 17))).to(device))
    loss = torch.nn.functional.cross_entropy(logits, torch.tensor([3, 7], device=device))
    loss.backward()

    np.testing.assert_allclose(logits.detach().cpu(), vector.LOGITS, rtol=1e-10)
    assert loss.item() == pytest.approx(vector.LOSS, rel=1e-10)
    norms = [gradient.norm().item() for gradient in layers(model, lambda weight: weight.grad)]
    np.testing.assert_allclose(norms, vector.WEIGHT_GRADIENT_NORMS, rtol=1e-10)
    spikes, counts = [], iter(halves)
    for is_module in (False, True, False, True, False, True, False):
        spikes += np.transpose([next(counts), next(counts)]).ravel().tolist() if is_module else [sum(next(counts))]
    assert spikes == vector.SPIKES_PER_LAYER


def test_weights_start_xavier_uniform_with_gain_five():
    torch.manual_seed(0)
    for weight in layers(FrmSnn(30, 9, 17)):
        bound = 5 * math.sqrt(6 / ((weight.shape[0] + weight.shape[1]) * weight[0, 0].numel()))
        assert 0.98 * bound < weight.abs().max() <= bound


def assert_trains(model):
    logits = model(torch.randn(6, 5, 7, 7) * 3)
    torch.nn.functional.cross_entropy(logits, torch.arange(6) % 3).backward()
    assert logits.shape == (6, 3)
    assert all(it.grad.isfinite().all() and it.grad.any() for it in model.parameters())


@pytest.mark.parametrize(
    "options",
    [
        *({"surrogate": name} for name in SURROGATES if name != "aad"),
        *({"modules": frozenset(kept)} for kept in ([1], [2], [3], [1, 3], [])),
        {"norm": "per-step"},
        {"norm": "none"},
        {"reset": "rest"},
        {"last_kernel": 3},
        {"kernels": "text"},
    ],
    ids=str,
)
def test_each_option_trains_and_changes_the_gradient(options):
    gradients = []
    for chosen in (options, {}):
        torch.manual_seed(0)
        assert_trains(model := FrmSnn(5, 3, 7, steps=6, width=8, **chosen))
        gradients.append(next(model.parameters()).grad)
    assert torch.equal(*gradients) == (options == {"surrogate": "aad-arccos"})


@pytest.mark.parametrize(
    ("name", "kernels"),
    [
        ("frm-snn-13", [1, 3] * 6),
        ("frm-snn-35", [3, 5] * 6),
        ("frm-snn-w1", [1, 3, 1, 3, 3, 5]),
        ("frm-snn-w3", [1, 3] * 3 + [1, 3, 3, 5, 1, 3] + [3, 5] * 3),
        ("frm-snn-text", [1, 3, 1, 3] + [1, 3, 3, 5] * 2),
        ("frm-cnn", [1, 3, 1, 3, 1, 3, 3, 5, 3, 5, 3, 5]),
    ],
)
def test_named_variants(name, kernels, tmp_path):
    torch.manual_seed(0)
    model = Model(Registry().get(ModelPlugin, name))
    options = model.configure({"width": 8}, {}, tmp_path).options
    assert_trains(network := model.blueprint.build(options, bands=5, classes=3, patch=7))
    assert [it.shape[-1] for key, it in network.named_parameters() if "mixed.synapses" in key] == kernels
    assert any(isinstance(layer, LIF) for layer in network.modules()) == (name != "frm-cnn")


def test_a_sample_does_not_depend_on_its_batch_or_on_earlier_calls():
    torch.manual_seed(0)
    model, patches = FrmSnn(5, 3, 7, steps=6, width=8).double().eval(), torch.randn(4, 5, 7, 7).double() * 3
    torch.testing.assert_close(model(patches), torch.cat([model(patch[None]) for patch in patches]))


def test_per_step_normalisation_uses_each_steps_own_statistics():
    current = torch.randn(3, 8, 2, 4, 4) + torch.arange(3.0).view(3, 1, 1, 1, 1) * 10
    means = StepNorm(2, steps=3)(current.flatten(0, 1)).view(3, -1).mean(dim=1)
    torch.testing.assert_close(means, torch.zeros(3), atol=1e-4, rtol=0)
