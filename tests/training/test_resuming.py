"""A resumed training ends exactly as an uninterrupted one, whatever state the network keeps."""

import itertools
import random
from collections import deque

import numpy as np
import pytest
import torch
from test_loop import finish, steps_of
from torch import nn

from swathbench.platform.jobs import CheckpointFile
from swathbench.platform.plugins import ModelPlugin
from swathbench.platform.registry import Registry
from swathbench.platform.runner import run_job, run_steps
from swathbench.platform.training.loop import seed_everything
from swathbench.platform.training.recipe import Recipe

from support import plan, study


class Stateful(nn.Module):
    def __init__(self, how):
        super().__init__()
        self.first, self.last = nn.Linear(4, 8), nn.Linear(8, 1)
        self.blocks = nn.ModuleList(nn.Linear(8, 8) for _ in range(6))
        self.how, self.steps, self.history = how, 0, {"means": deque([0.0], 3), "all": []}
        self.generators = random.Random(0), np.random.RandomState(0), np.random.default_rng(0), torch.Generator()
        self.register_buffer("level", torch.zeros(()), persistent=False)
        self.blocks.requires_grad_(how != "thaws")
        if how == "opaque":
            self.counter = itertools.count()

    def forward(self, x):
        self.steps += self.training
        x, self.seen = self.first(x), (x.shape, x.dtype, x.device)
        if self.how == "thaws" and self.steps == 5:
            self.blocks.requires_grad_(True)
        for at, block in enumerate(self.blocks):
            if not (self.training and self.skips(at)):
                x = x + 0.3 * block(x).tanh()
        return self.last(x * self.gain(x.detach()))

    def skips(self, at):
        return {"skips": torch.rand(()) < 0.6, "grows": at > self.steps // 4}.get(self.how, False)

    def gain(self, x):
        python, legacy, modern, own = self.generators
        if self.how == "draws":
            return 1 + 0.1 * (python.random() + legacy.rand() + modern.random() + torch.rand((), generator=own))
        if self.how == "remembers":
            self.history["means"].append(x.mean().item())
            self.history["all"].append(np.float32(x.std()))
            self.level = 0.9 * self.level + 0.1 * x.mean()
            return 1 + 0.1 * (sum(self.history["means"]) + self.level + float(np.mean(self.history["all"])))
        return 1 + 0.01 * (next(self.counter) if self.how == "opaque" else self.steps)


def trained(how, recipe, file=None, stop_after=None):
    seed_everything(0)
    steps = steps_of(model := Stateful(how), recipe, "cpu", file=file)
    if stop_after:
        return list(itertools.islice(steps, stop_after))
    return finish(steps), model.state_dict(), torch.rand(()).item()


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize("how", ["skips", "grows", "thaws", "draws", "remembers", "opaque"])
@pytest.mark.parametrize("stop_after", [3, 6])
def test_a_resumed_training_ends_as_an_uninterrupted_one(tmp_path, how, optimizer, stop_after):
    recipe, file = Recipe(optimizer, epochs=6, batch_size=16), CheckpointFile(str(tmp_path), "state", 0, False)
    whole, expected, next_draw = trained(how, recipe)
    trained(how, recipe, file, stop_after)
    resumed, weights, draw = trained(how, recipe, file)
    assert resumed.metrics.get("train/resumed_after") == (None if how == "opaque" else min(stop_after, 5))
    assert (resumed.epochs, draw) == (whole.epochs, next_draw)
    torch.testing.assert_close(weights, expected, rtol=0, atol=0)


def test_a_checkpoint_with_a_changed_byte_means_a_fresh_start(tmp_path):
    recipe, file = Recipe(epochs=4, batch_size=16), CheckpointFile(str(tmp_path), "state", 0, False)
    trained("skips", recipe, file, stop_after=2)
    content = bytearray((tmp_path / "state").read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / "state").write_bytes(content)
    assert "train/resumed_after" not in trained("skips", recipe, file)[0].metrics


NETWORKS = [it for it in Registry().all(ModelPlugin) if it.network and not it.name.startswith(("frm-snn-", "ttt-sod"))]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*(plugin.name for plugin in NETWORKS), "ttt-sod-lite"])
def test_every_built_in_network_resumes_exactly(photos, project, name):
    toy = {"epochs": 3, "precision": "fp32", "batch_size": 8}
    if name == "ttt-sod-lite":
        written = study({"name": name, "size": 32, "weights": "random"}, splits=None)
        written["datasets"] = [{"name": "photos", "root": "photos"}]
    else:
        np.save("image.npy", np.random.RandomState(0).standard_normal((40, 40, 30)))
        written = study({"name": name, "patch": 9, "map": "labelled"}, splits=[{"name": "random", "per_class": 8}])
        toy |= {"steps": 2} if "snn" in name else {}
        np.save("labels.npy", np.load("labels.npy") * (np.indices((40, 40)).sum(0) % 16 == 0))
    (run,) = plan(written, toy).runs
    job = run.job(CheckpointFile(str(project), "state", 0, False))
    whole = run_job(run.job(), 1, False)
    next(interrupted := run_steps(job, 1, False))
    interrupted.close()
    resumed = run_job(job, 1, False)
    assert (resumed.error, resumed.metrics["train/resumed_after"]) == (None, 1)
    assert resumed.artifacts["model/weights.safetensors"] == whole.artifacts["model/weights.safetensors"]
