"""The training loop. A task describes its problem; the loop never sees a test sample."""

import math
import random
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from swathbench.platform.cost.timing import Stopwatch
from swathbench.platform.jobs import CheckpointFile, Epoch, Result, Steps
from swathbench.platform.training.checkpoints import Checkpoints
from swathbench.platform.training.device import Device
from swathbench.platform.training.recipe import Recipe
from swathbench.platform.training.stepper import Objective, Stepper, copy_weights


class Problem(Objective, Protocol):
    """What a task supplies to have a network trained."""

    def samples(self, rng: np.random.RandomState) -> np.ndarray:
        """One epoch's samples in training order: a row of integers each, such as an index and an augmentation."""

    def score(self, model: nn.Module) -> float:
        """The validation score; higher is better."""


def train(
    model: nn.Module,
    problem: Problem,
    recipe: Recipe,
    device: Device,
    seed: int,
    file: CheckpointFile | None = None,
    memory: bool = False,
) -> Steps[Result]:
    """Trains a model, and leaves it with the weights of its earliest best epoch on validation.

    All that is random in an epoch is seeded from the epoch's number, so a training that resumes from a checkpoint ends
    exactly as one that was never interrupted. With `memory`, the peak of a step is measured while setting up.
    """
    team = device.team
    if initialise := getattr(model, "initialise", None):
        initialise()

    setup, clock = Stopwatch(device.torch_device), Stopwatch(device.torch_device)
    with setup.running():
        stepper = Stepper(model, problem, _batches(problem, recipe, device, seed, 0)[0], recipe, device, memory)
    best_weights: dict[str, Tensor] = {}
    state = {"model": model, "best": best_weights, "optimizer": stepper.optimizer, "rate": stepper.rate}
    checkpoints = Checkpoints(file, state, device)
    epochs, clock.seconds = checkpoints.restore()
    resumed_after = len(epochs)
    yield from list(epochs)

    while not _has_ended(epochs, recipe):
        number = len(epochs) + 1
        with clock.running():
            loss = _epoch(stepper, problem, recipe, device, seed, [epoch.loss for epoch in epochs])
            score = team.from_leader(lambda: problem.score(model.eval()))
            epochs.append(Epoch(number, recipe.epochs, loss, score))
            if _best(epochs).number == number:
                best_weights.update(copy_weights(model))
        if not _has_ended(epochs, recipe):  # an epoch must follow a checkpoint, to leave the generators as they were
            checkpoints.save_if_due(epochs, clock.seconds)
        yield epochs[-1]
    model.load_state_dict(best_weights)
    model.eval()
    metrics = {
        "cost/parameters": sum(parameter.numel() for parameter in model.parameters()),
        "cost/setup_s": setup.seconds,
        "cost/train_s": clock.seconds,
        "train/epochs": len(epochs),
        "train/best_epoch": _best(epochs).number,
    }
    metrics |= {"train/resumed_after": resumed_after} if resumed_after else {}
    return Result(metrics | ({} if stepper.peak_mib is None else {"cost/memory_mib": stepper.peak_mib}), epochs)


def train_on(model: nn.Module, problem: Problem, recipe: Recipe, device: Device, seed: int) -> float:
    """Trains a trained model further, with no validation, and keeps its last weights. Returns the seconds."""
    stepper = Stepper(model, problem, _batches(problem, recipe, device, seed, 0)[0], recipe, device)
    losses: list[float] = []
    with (clock := Stopwatch(device.torch_device)).running():
        while len(losses) < recipe.epochs:
            losses.append(_epoch(stepper, problem, recipe, device, seed, losses))
    model.eval()
    return clock.seconds


def _epoch(stepper: Stepper, problem: Problem, recipe: Recipe, device: Device, seed: int, losses: list[float]) -> float:
    seed_everything(seed, number := len(losses) + 1, device.team.rank)
    batches = _batches(problem, recipe, device, seed, number)
    if not math.isfinite(loss := stepper.epoch(batches, recipe.rates(losses, len(batches)))):
        raise FloatingPointError(f"training diverged: the loss is {loss} in epoch {number}. Try a lower lr.")
    return loss


def _batches(problem: Problem, recipe: Recipe, device: Device, seed: int, epoch: int) -> Tensor:
    samples = problem.samples(np.random.RandomState([seed, epoch]))
    size = min(recipe.batch_size, len(samples))
    # The short last batch is left out: it would skew batch normalisation and need a graph of its own.
    whole = samples[: len(samples) // size * size]
    return torch.from_numpy(whole.reshape(-1, size, *samples.shape[1:])).to(device.torch_device)


def own_loss(model: nn.Module, inputs: Tensor, targets: Tensor, usual: Callable[[Any, Tensor], Tensor]) -> Tensor:
    """The model's `training_loss` if it has one, or else the task's usual loss of its output."""
    own = getattr(model, "training_loss", None)
    return own(inputs, targets) if own else usual(model(inputs), targets)


def seed_everything(*words: int) -> None:
    """Seeds Python's, NumPy's and PyTorch's global generators, which are what a plugin draws from."""
    seed = int(np.random.SeedSequence(words).generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def _best(epochs: list[Epoch]) -> Epoch:
    return max(epochs, key=lambda epoch: epoch.score)


def _has_ended(epochs: list[Epoch], recipe: Recipe) -> bool:
    if len(epochs) >= recipe.epochs:
        return True
    return bool(epochs) and recipe.patience is not None and len(epochs) - _best(epochs).number >= recipe.patience
