"""A rate that a model's own `training_step` sets is the one that is used."""

import pytest
import torch
from test_loop import finish, steps_of
from torch import nn

from swathbench.platform.jobs import CheckpointFile
from swathbench.platform.training.recipe import Recipe

RECIPE = Recipe("sgd", 0.01, epochs=3, batch_size=16)


def model_that(change, used):
    class Own(nn.Linear):
        steps = 0

        def training_step(self, inputs, targets, optimizer):
            loss = (self(inputs).squeeze(1) - targets).square().mean()
            loss.backward()
            used.append(float(optimizer.param_groups[0]["lr"]))
            optimizer.step()
            self.steps += 1
            change(self, optimizer, optimizer.param_groups[0])
            return loss

    torch.manual_seed(0)
    return Own(4, 1)


def halves(model, optimizer, group):
    group["lr"] *= 0.5


def assigns(model, optimizer, group):
    group["lr"] = 0.01 * 0.5**model.steps


def schedules(model, optimizer, group):
    if not hasattr(model, "scheduler"):
        model.scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 4, 0.5)
    model.scheduler.step()


def takes_over_late(model, optimizer, group):
    if model.steps == 5:
        group["lr"] = 0.123


SCHEDULED = [rate for epoch in range(3) for rate in RECIPE.rates([0] * epoch, 3)]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (halves, [0.01 * 0.5**step for step in range(9)]),
        (assigns, [0.01 * 0.5**step for step in range(9)]),
        (schedules, [0.01 * 0.5 ** (step // 4) for step in range(9)]),
        (takes_over_late, SCHEDULED[:5] + [0.123] * 4),
        (lambda *_: None, SCHEDULED),
    ],
)
def test_the_rates_that_are_used(change, expected):
    finish(steps_of(model_that(change, used := []), RECIPE, "cpu"))
    assert used[-9:] == pytest.approx(expected)


@pytest.mark.parametrize("change", [halves, takes_over_late])
def test_they_survive_an_interruption(tmp_path, change):
    whole, file = finish(steps_of(model_that(change, []), RECIPE, "cpu")), CheckpointFile(str(tmp_path), "s", 0, False)
    interrupted = steps_of(model_that(change, []), RECIPE, "cpu", file=file)
    next(interrupted), next(interrupted)
    resumed = finish(steps_of(model_that(change, []), RECIPE, "cpu", file=file))
    assert (resumed.metrics["train/resumed_after"], resumed.epochs) == (2, whole.epochs)
