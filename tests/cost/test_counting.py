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
    operations = count(Summed(neurons), torch.tensor([[3.0, 0, 2, 0]]))
    picojoules = {name: 1e6 * value for name, value in operations.metrics.items()}
    assert picojoules["cost/energy_uj"] == pytest.approx(0.9 * 32 + 4.6 * (8 + 32 + 16))
    assert picojoules["cost/energy_paper_uj"] == pytest.approx(0.9 * 64 + 4.6 * 8)
    assert picojoules["cost/energy_dense_uj"] == pytest.approx(0.9 * 32 + 4.6 * (16 + 32))
    accesses = (72 * (16 + 2 * 4) + 16 * 2 * 4) * 4 * 10 / 8192
    assert picojoules["cost/energy_memory_uj"] == pytest.approx(picojoules["cost/energy_uj"] + accesses)
    assert 1e6 * estimates(operations.metrics, "int32")["cost/energy_uj"] == pytest.approx(0.1 * 32 + 3.2 * 56)
    assert (operations.metrics["ops/firing_rate"], set(operations.uncounted)) == (1, {"add", "tanh"})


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
