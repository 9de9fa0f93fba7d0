"""When a step may be replayed. Without a GPU, a tape of PyTorch's operators stands in for a CUDA graph."""

import gc
import itertools
import os
import weakref
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from test_loop import Regression, finish, steps_of
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from swathbench.platform.classification.classifiers import Setting
from swathbench.platform.training import graphs
from swathbench.platform.training.device import Device
from swathbench.platform.training.recipe import Recipe
from swathbench.platform.training.stepper import Stepper

from support import plan, study


class Tape(TorchDispatchMode):
    """Like a graph, it repeats the operators on the same memory, and none of the Python between them."""

    replays = 0

    def warming_up(self):
        return nullcontext()

    def synchronises(self, step):
        step()

    def record(self, step):
        self.calls = []
        with self:
            step()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if func.namespace == "aten" and not func.is_view:
            self.calls.append((func, args, kwargs or {}, result))
        return result

    def replay(self):
        Tape.replays += 1
        with torch.no_grad():
            for func, args, kwargs, recorded in self.calls:
                for old, new in zip(tree_leaves(recorded), tree_leaves(func(*args, **kwargs)), strict=True):
                    if isinstance(old, torch.Tensor):
                        old.data.copy_(new)


@pytest.fixture
def taped(monkeypatch):
    monkeypatch.setattr(graphs, "CudaGraph", Tape)
    monkeypatch.setattr(Tape, "replays", 0)
    monkeypatch.setattr(Device, "uses_graphs", lambda self, recipe: recipe.cuda_graph)


def network(device, middle):
    """Batch normalisation counts its batches in a tensor, which on a CPU would be a number on the host."""
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), middle, nn.Linear(8, 1)).to(device)


CALLS = {}


class Hiding(nn.Module):
    def __init__(self, where):
        super().__init__()
        self.where, self.listed, self.options = where, [0], SimpleNamespace(calls=0)
        self.counter, self.stream = itertools.count(), (number for number in range(10**6))
        CALLS["count"], os.environ["HIDDEN_CALLS"] = 0, "0"

    def forward(self, x):
        if not self.training:
            return x
        return x * getattr(self, self.where)()

    def nowhere(self):
        return 2

    def in_a_list(self):
        self.listed[0] += 1
        return 1 + (self.listed[0] > 14)

    def in_an_object(self):
        self.options.calls += 1
        return 1 + (self.options.calls > 14)

    def in_a_global(self):
        CALLS["count"] += 1
        return 1 + (CALLS["count"] > 14)

    def in_a_counter(self):
        return 1 + (next(self.counter) > 14)

    def in_a_generator(self):
        return 1 + next(self.stream) / 100

    def in_a_library(self):
        os.environ["HIDDEN_CALLS"] += "0"
        return 1 + len(os.environ["HIDDEN_CALLS"]) / 100


PLACES = ["in_a_list", "in_an_object", "in_a_global", "in_a_counter", "in_a_generator", "in_a_library"]


@pytest.mark.parametrize("where", PLACES)
def test_a_step_with_hidden_python_state_is_not_replayed(taped, monkeypatch, where):
    monkeypatch.setenv("HIDDEN_CALLS", "")
    model, device = network("cpu", Hiding(where)), Device.choose(False, "fp32", 1)
    stepper = Stepper(model, Regression("cpu"), torch.arange(16), Recipe(), device)
    Tape.replays = 0
    stepper.epoch(torch.arange(32).view(2, 16), [0.01] * 2)
    assert Tape.replays == 0


def test_a_step_without_it_is_replayed_and_trains_the_same(taped):
    recipe = Recipe(epochs=3, batch_size=16)
    eager = finish(steps_of(network("cpu", Hiding("nowhere")), replace(recipe, cuda_graph=False), "cpu"))
    replayed = finish(steps_of(network("cpu", Hiding("nowhere")), recipe, "cpu"))
    assert Tape.replays >= 9
    assert [epoch.loss for epoch in replayed.epochs] == pytest.approx([epoch.loss for epoch in eager.epochs])


class CountsEpochs(nn.Module):
    epoch = 0

    def train(self, mode=True):
        self.epoch += mode
        return super().train(mode)

    def forward(self, x):
        return x * self.epoch


def test_state_that_changes_between_epochs_ends_the_replays(taped):
    recipe = Recipe(epochs=3, batch_size=16)
    default, eager = (
        finish(steps_of(network("cpu", CountsEpochs()), chosen, "cpu")).epochs
        for chosen in (recipe, replace(recipe, cuda_graph=False))
    )
    assert Tape.replays
    assert default == eager


def test_replayed_predictions_follow_the_weights_and_dead_graphs_need_no_collector(taped, project, monkeypatch):
    tapes = weakref.WeakSet()
    monkeypatch.setattr(graphs, "CudaGraph", lambda: tapes.add(tape := Tape()) or tape)
    job, device = plan(study({"name": "tiny", "refit_epochs": 1})).runs[0].job(), Device.choose(False, "fp32", 1)
    setting = Setting(job.model, job.options, 0, device, np.unique(job.split.train.codes))
    gc.disable()
    try:
        classifier = setting.classifier(job.data.values[..., :4])
        finish(classifier.fit(job.split.train, job.split.val, job))
        classifier.refit(job.split.train, job.split.val)
        assert len(tapes) == 1
        index = job.split.test.index
        logits = classifier.module(classifier.patches.cut(torch.from_numpy(index)))
        assert np.array_equal(classifier.predict(index), setting.classes[logits.argmax(1)])
        del classifier
        assert len(tapes) == 0
    finally:
        gc.enable()


def test_each_live_graph_has_a_stream_to_itself(monkeypatch):
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 99)
    monkeypatch.setattr(torch.cuda, "Stream", object)
    inference, training = graphs.CudaGraph(), graphs.CudaGraph()
    assert inference._stream is not (freed := training._stream)
    del training
    assert graphs.CudaGraph()._stream is freed
