import time

import pytest
import torch
from torch import nn

from swathbench import LIF, Neuron
from swathbench.models.frm_snn import FrmSnn
from swathbench.platform.cost.counting import count_operations
from swathbench.platform.cost.energy import estimates
from swathbench.platform.cost.joules import measure_joules, meter_of
from swathbench.platform.cost.memory import peak_memory
from swathbench.platform.training.device import Device
from swathbench.platform.training.recipe import Recipe
from swathbench.platform.training.stepper import Stepper

CPU = torch.device("cpu")


def count(model, *samples):
    with torch.no_grad():
        return count_operations(model.eval(), model, samples)


def image(value, row=0, column=0):
    pixels = torch.zeros(1, 1, 4, 4)
    pixels[0, 0, row, column] = value
    return pixels


@pytest.mark.parametrize(
    ("samples", "centre", "acs", "macs"),
    [
        ([image(1)], 0.5, 4, 0),
        ([image(1, 1, 1)], 0.5, 9, 0),
        ([image(1, 1, 1)], 0, 8, 0),
        ([image(2)], 0.5, 0, 4),
        ([image(0.25)], 0.5, 0, 4),
        ([image(-1)], 0.5, 4, 0),
        ([torch.ones(1, 1, 4, 4)], 0.5, 100, 0),
        ([torch.full((1, 1, 4, 4), 0.5)], 0.5, 0, 100),
        ([image(1), image(2)], 0.5, 2, 2),  # NeuroBench judges the batch as a whole, and has 0 and 4
    ],
)
def test_counts_equal_neurobenchs(samples, centre, acs, macs):
    convolution = nn.Conv2d(1, 1, 3, padding=1, bias=False)
    nn.init.constant_(convolution.weight, 0.5).data[0, 0, 1, 1] = centre
    metrics = count(convolution, *samples).metrics
    assert [metrics[name] for name in ("ops/acs", "ops/macs", "ops/connections", "cost/macs")] == [acs, macs, 100, 144]


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Conv2d(4, 6, 3, 2, 2, dilation=2, groups=2, bias=False), (1, 4, 7, 6)),
        (nn.Conv3d(2, 3, (3, 1, 2), padding=1, bias=False), (1, 2, 4, 3, 3)),
        (nn.ConvTranspose2d(4, 6, 3, 2, 1, groups=2, bias=False), (1, 4, 3, 3)),
        (nn.Linear(5, 3, bias=False), (1, 2, 5)),
    ],
    ids=lambda it: type(it).__name__,
)
def test_events_are_what_a_layer_of_ones_adds_up(layer, shape):
    torch.manual_seed(0)
    layer.weight.data.bernoulli_(0.7)
    spikes = torch.rand(shape).round()
    assert count(layer, spikes).metrics["ops/acs"] == layer(spikes).sum().item()


class Summed(nn.Module):
    """A graded input, two layers of neurons that always fire, and their sum."""

    def __init__(self, neurons):
        super().__init__()
        self.first, self.second, self.third = (nn.Linear(4, 4, bias=False) for _ in range(3))
        self.one, self.two = neurons(), neurons()
        for weight in self.parameters():
            nn.init.ones_(weight)

    def forward(self, inputs):
        spikes = self.one(self.first(inputs).repeat(2, 1))
        return self.third(spikes + self.two(self.second(spikes))).tanh()


class ForeignNeuron(nn.Module):
    def forward(self, current):
        return (current > 1).float()


@pytest.mark.parametrize("neurons", [lambda: LIF(2, Neuron(gain=1)), ForeignNeuron])
def test_the_cost_models_by_hand(neurons):
    operations = count(Summed(neurons), torch.tensor([[2.5, 0, 2, 0]]))
    picojoules = {name: 1e6 * value for name, value in operations.metrics.items()}
    # The inputs 2.5 and 2 meet four weights each; then come 32 events of one spike and 32 of two, and 16 updates.
    assert picojoules["cost/energy_uj"] == pytest.approx(4 * 4.6 + 4 * 1.8 + 32 * 0.9 + 32 * 1.8 + 16 * 4.6)
    assert picojoules["cost/energy_neurobench_uj"] == pytest.approx(0.9 * 32 + 4.6 * (8 + 32 + 16))
    assert picojoules["cost/energy_paper_uj"] == pytest.approx(0.9 * (2 * 8 + 64))
    assert picojoules["cost/energy_dense_uj"] == pytest.approx(0.9 * 32 + 4.6 * (16 + 32))
    accesses = (72 * (16 + 2 * 4) + 16 * 2 * 4) * 4 * 10 / 8192
    assert picojoules["cost/energy_memory_uj"] == pytest.approx(picojoules["cost/energy_uj"] + accesses)
    assert 1e6 * estimates(operations.metrics, "int32")["cost/energy_uj"] == pytest.approx(0.1 * 104 + 3.2 * 20)
    assert (operations.metrics["ops/firing_rate"], set(operations.uncounted)) == (1, {"tanh"})


def energy(model, sample, prices="fp32"):
    return 1e6 * estimates(count(model, sample).metrics, prices)["cost/energy_uj"]


@pytest.mark.parametrize("value", [2, 0.37, 1000, -1])
def test_one_changed_input_hardly_moves_a_layers_energy(value):
    torch.manual_seed(0)
    layer, spikes = nn.Conv2d(16, 16, 3, padding=1), (torch.rand(4, 16, 15, 15) < 0.1).float()
    spikes[0, 0, 7, 7] = 1
    changed = spikes.clone()
    changed[0, 0, 7, 7] = value
    assert energy(layer, changed) == pytest.approx(energy(layer, spikes), rel=0.005)


@pytest.mark.parametrize(("spikes", "fp32", "int32"), [(1, 0.9, 0.1), (5, 4.5, 0.5), (6, 4.6, 0.6), (40, 4.6, 3.2)])
def test_some_spikes_cost_as_many_additions_or_one_multiplication(spikes, fp32, int32):
    layer, inputs = nn.Linear(1, 1), torch.tensor([[float(spikes)]])
    assert (energy(layer, inputs), energy(layer, inputs, "int32")) == pytest.approx((fp32, int32))


def test_a_pools_quarter_folds_into_the_weights_but_a_graded_quarter_does_not():
    spikes = torch.tensor([[[[1.0, 1, 1, 1], [0, 0, 1, 0]]]])
    pooled = nn.Sequential(nn.AvgPool2d(2), nn.Flatten(), nn.Linear(2, 1))
    assert energy(pooled, spikes) == pytest.approx((2 + 3) * 0.9)
    assert energy(nn.Linear(2, 1), torch.tensor([[0.5, 0.75]])) == pytest.approx(2 * 4.6)


class Shortcut(nn.Linear):
    def forward(self, spikes):
        pooled = nn.functional.avg_pool2d(spikes, 2)
        total = torch.cat([pooled + nn.functional.adaptive_avg_pool2d(spikes[..., :1, :2], (1, 2))] * 2)
        return super().forward(total.flatten(1)[1:])


def test_a_spike_that_is_added_to_a_pool_is_still_one_spike():
    assert energy(Shortcut(2, 1), torch.tensor([[[[1.0, 0, 1, 1], [0, 0, 1, 1]]]])) == pytest.approx((2 + 4) * 0.9)


class Written(nn.Module):
    def __init__(self, formula):
        super().__init__()
        self.weight, self.formula = nn.Parameter(torch.rand(6, 8) + 0.5), formula

    def forward(self, spikes):
        return self.formula(self.weight, spikes)


@pytest.mark.parametrize(
    "formula",
    [
        lambda w, s: s @ w.T,
        lambda w, s: w @ s.T,
        lambda w, s: w @ s[0],
        lambda w, s: w.softmax(1) @ s.T,
        lambda w, s: torch.einsum("oi,bi->bo", w, s),
        lambda w, s: (s[:, None] * w).sum(2),
        lambda w, s: (w * s[:, None]).flatten(0, 1).mean(1),
    ],
)
def test_a_layer_costs_the_same_however_it_is_written(formula):
    assert energy(Written(formula), torch.tensor([[1.0, 0, 0, 1, 1, 0, 0, 0]])) == pytest.approx(3 * 6 * 0.9)


def test_only_arithmetic_that_is_left_out_makes_a_lower_bound():
    plain = nn.Sequential(
        nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(2, 2)
    )
    assert count(plain, torch.randn(1, 2, 2, 2)).metrics["ops/uncounted"] == 0
    assert count(Written(torch.cdist), torch.rand(1, 8)).metrics["ops/uncounted"] > 0


@pytest.mark.parametrize("activation", [nn.Sigmoid(), nn.Hardtanh(0, 1), nn.Softmax(1)])
def test_a_saturated_activation_is_no_neuron(activation):
    model = nn.Sequential(nn.Linear(4, 8), activation, nn.Linear(8, 2))
    assert "ops/firing_rate" not in count(model, 1e12 * torch.randn(1, 4)).metrics


def test_attention_and_recurrence_are_counted():
    attention = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    assert count(attention, torch.randn(1, 5, 8)).metrics["cost/macs"] == 5 * (4 * 64 + 2 * 8 * 16) + 2 * 5 * 5 * 8
    assert count(nn.LSTM(3, 4, batch_first=True), torch.randn(1, 5, 3)).metrics["cost/macs"] == 5 * 16 * (3 + 4)


def test_frm_snn_costs_what_its_description_says_and_counting_leaves_no_trace():
    torch.manual_seed(0)
    spiking, patch = FrmSnn(30, 9, 17), torch.randn(1, 30, 17, 17)
    metrics = count(spiking, patch).metrics
    assert 2 * metrics["cost/macs"] == pytest.approx(1.66e9, rel=0.01)
    assert metrics["ops/neuron_updates"] == pytest.approx(2.2e6, rel=0.02)
    assert not any(part._forward_hooks for part in spiking.modules())
    assert torch.backends.mkldnn.enabled
    twin = count(FrmSnn(30, 16, 15, activation="relu", steps=1), patch[..., :15, :15]).metrics
    assert twin["cost/energy_dense_uj"] == pytest.approx(310, rel=0.01)
    assert "ops/firing_rate" not in twin


def test_peak_memory_is_the_most_held_at_once():
    with peak_memory(nn.Linear(1024, 256, bias=False), CPU) as peak:
        for _ in range(3):
            torch.zeros(1 << 19).view(2, -1).add_(1).mul(2)
    assert peak.mib == pytest.approx(1 + 2 + 2)


def test_training_memory_is_the_weights_their_gradients_and_the_optimisers_state():
    class Objective:
        def batch(self, samples):
            return torch.ones(2, 1024), None

        def loss(self, model, inputs, targets):
            return model(inputs).sum()

    device = Device.choose(False, "fp32", 1)
    for optimizer, copies in (("adam", 4), ("sgd", 3)):
        stepper = Stepper(
            nn.Linear(1024, 1024, bias=False), Objective(), torch.arange(2), Recipe(optimizer), device, True
        )
        assert stepper.peak_mib == pytest.approx(4 * copies, abs=0.1)


def test_joules_are_shared_out_over_the_samples_and_missing_is_not_zero():
    used = [0.0]

    def work():
        time.sleep(0.002)
        used[0] += 3

    assert measure_joules(work, 6, lambda: used[0], CPU, window_s=0.02)["cost/measured_uj"] == pytest.approx(0.5e6)
    assert measure_joules(work, 6, lambda: 1.0, CPU, window_s=0.02) == {}
    assert meter_of(CPU) is None


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_real_gpu_uses_a_plausible_power():
    matrix, gpu = torch.randn(4096, 4096, device="cuda"), torch.device("cuda", 0)
    assert 1 < measure_joules(lambda: matrix @ matrix, 1, meter_of(gpu), gpu, window_s=2)["timing/idle_w"] < 1000
