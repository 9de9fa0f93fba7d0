import copy
import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from swathbench.platform.jobs import CheckpointFile
from swathbench.platform.training.device import Device
from swathbench.platform.training.loop import train
from swathbench.platform.training.recipe import Recipe

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


class Regression:
    def __init__(self, device, scores=None):
        self.x = torch.randn(50, 4, generator=torch.Generator().manual_seed(0)).to(device)
        self.scores, self.calls = scores, 0

    def samples(self, rng):
        return rng.permutation(50)

    def batch(self, samples):
        return self.x[samples], self.x[samples].sum(1)

    def loss(self, model, inputs, targets):
        return (model(inputs).squeeze(1) - targets).square().mean()

    def score(self, model):
        self.calls += 1
        return self.scores[self.calls - 1] if self.scores else -self.loss(model, *self.batch(torch.arange(50))).item()


def network(device, *extra):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8, bias=False), nn.BatchNorm1d(8), nn.Tanh(), *extra, nn.Linear(8, 1)).to(device)


def steps_of(model, recipe, device, scores=None, file=None):
    return train(model, Regression(device, scores), recipe, Device.choose(device == "cuda", "fp32", 1), 3, file)


def finish(steps):
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return end.value


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("sgd", lambda it: torch.optim.SGD(it, 0.01, momentum=0.9, nesterov=True, weight_decay=0.05)),
        ("adam", lambda it: torch.optim.Adam(it, 0.01, weight_decay=0.05)),
        ("adamw", lambda it: torch.optim.AdamW(it, 0.01, weight_decay=0.05)),
    ],
)
def test_training_equals_a_textbook_loop(name, make, device):
    recipe = Recipe(name, 0.01, weight_decay=0.05, schedule="step", lr_every=2, lr_factor=0.5, epochs=5, batch_size=16)
    finish(steps_of(ours := network(device), recipe, device, scores=[1, 2, 3, 4, 5]))

    problem, optimizer = Regression(device), make((textbook := network(device)).parameters())
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.5)
    for epoch in range(1, 6):
        for batch in np.random.RandomState([3, epoch]).permutation(50)[:48].reshape(3, 16):
            optimizer.zero_grad()
            problem.loss(textbook, *problem.batch(batch)).backward()
            optimizer.step()
        schedule.step()
    torch.testing.assert_close(ours.state_dict(), textbook.state_dict(), rtol=1e-3, atol=1e-4)


def test_the_earliest_best_epoch_is_kept_and_patience_ends_training():
    model, weights = network("cpu"), []
    for _ in steps_of(model, Recipe(epochs=9, patience=3, batch_size=16), "cpu", scores=[1, 5, 5, 2, 3, 9]):
        weights.append(copy.deepcopy(model.state_dict()))
    assert len(weights) == 5
    torch.testing.assert_close(model.state_dict(), weights[1], rtol=0, atol=0)


def test_plateau_equals_pytorchs_scheduler():
    losses, recipe = [3, 2, 2, 2, 2, 2, 2.5, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1], Recipe(schedule="plateau", lr_factor=0.2)
    optimizer = torch.optim.SGD([torch.zeros(1)], recipe.lr)
    schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.2, patience=3)
    for epoch, loss in enumerate(losses, 1):
        schedule.step(loss)
        assert recipe.rates(losses[:epoch], 1) == pytest.approx([optimizer.param_groups[0]["lr"]])


def test_cosine_warms_up_and_falls_to_nothing():
    rates = np.concatenate([Recipe(lr=1, epochs=10).rates([0] * epoch, 10) for epoch in range(10)])
    assert rates[[0, 9, 55]] == pytest.approx([0.1, 1, 0.5])
    assert 0 < rates[-1] < 0.001


def test_divergence_is_an_error():
    with pytest.raises(FloatingPointError, match="diverged"):
        finish(steps_of(network("cpu"), Recipe("sgd", 1e20, batch_size=16), "cpu"))


@pytest.mark.parametrize("device", DEVICES)
def test_a_resumed_training_ends_exactly_as_an_uninterrupted_one(tmp_path, device):
    recipe, file = Recipe(epochs=6, batch_size=16), CheckpointFile(str(tmp_path), "state", 0, False)
    whole = finish(steps_of(expected := network(device, nn.Dropout(0.3)), recipe, device))
    interrupted = steps_of(network(device, nn.Dropout(0.3)), recipe, device, file=file)
    for _ in range(4):
        next(interrupted)
    resumed = finish(steps_of(model := network(device, nn.Dropout(0.3)), recipe, device, file=file))
    assert (resumed.metrics["train/resumed_after"], resumed.epochs) == (4, whole.epochs)
    torch.testing.assert_close(model.state_dict(), expected.state_dict(), rtol=0, atol=0)


def test_a_damaged_checkpoint_means_a_fresh_start(tmp_path):
    (tmp_path / "state").write_bytes(b"cut short")
    file = CheckpointFile(str(tmp_path), "state", 0, False)
    assert "train/resumed_after" not in finish(steps_of(network("cpu"), Recipe(epochs=2), "cpu", file=file)).metrics


class OnTheHost(nn.Module):
    def __init__(self, how):
        super().__init__()
        self.how, self.calls = how, 0

    def forward(self, x):
        if self.how == "counts":
            self.calls += 1
            return x * (1 + self.calls % 2)
        if self.how == "rebinds":
            self.level = self.level * 0.5 + x.detach().mean()
            return x + self.level
        return x * (random.random() if self.how == "draws" else 1 / (1 + x.abs().max().item()))

    def train(self, mode=True):
        self.calls, self.level = 0, 0
        return super().train(mode)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("how", ["counts", "draws", "reads", "rebinds"])
def test_a_model_that_a_graph_would_freeze_trains_as_without_one(how):
    recipe = Recipe(epochs=3, batch_size=16)
    default, eager = (
        finish(steps_of(network("cuda", OnTheHost(how)), chosen, "cuda"))
        for chosen in (recipe, replace(recipe, cuda_graph=False))
    )
    assert default.epochs == eager.epochs
