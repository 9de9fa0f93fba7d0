"""One optimiser step, set up once and then repeated as cheaply as the device allows."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Protocol

import torch
from torch import Tensor, nn

from swathbench.platform.cost.memory import peak_memory
from swathbench.platform.training.device import Device
from swathbench.platform.training.graphs import capture
from swathbench.platform.training.learning_rate import LearningRate
from swathbench.platform.training.python_state import python_state
from swathbench.platform.training.recipe import Recipe
from swathbench.platform.training.snapshots import Snapshots


class Objective(Protocol):
    """What a step needs of a task."""

    def batch(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        """The inputs and targets for some rows of samples. It must not wait for the device."""

    def loss(self, model: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor:
        """The mean loss."""


class Stepper:
    """Owns the optimiser and takes training steps without waiting for the device.

    Setting up takes throw-away steps that compile kernels and capture the graph, and then undoes them. So training
    time holds no compilation. With `memory`, `peak_mib` is the most that one of them held.
    """

    def __init__(
        self,
        model: nn.Module,
        objective: Objective,
        example: Tensor,
        recipe: Recipe,
        device: Device,
        memory: bool = False,
    ) -> None:
        self._objective, self._device, team = objective, device, device.team
        self._model, self._own_step = model, getattr(model, "training_step", None)
        self._loss = None if self._own_step else team.wrap(_Loss(model, objective), device.torch_device)
        if len(example) < team.size:
            raise ValueError(f"a batch of {len(example)} cannot be shared between {team.size} processes")
        # A graph reads its inputs from fixed addresses, so each batch is copied into this.
        self._samples = team.share_of(example).clone()
        self._weight = weight = len(self._samples) * team.size / len(example)
        self._loss_sum = torch.zeros((), device=device.torch_device)
        self.rate = LearningRate(device.torch_device)
        self.optimizer = _optimizer(model, recipe, self.rate.tensor, device)
        if self._own_step and team.size > 1:
            self.optimizer.register_step_pre_hook(lambda *_: team.average_gradients(model, weight))
        self.peak_mib: float | None = None
        self._replay: Callable[[], None] | None = None
        self._warm_up(recipe, memory)

    def epoch(self, batches: Tensor, rates: list[float]) -> float:
        """Takes one step for each batch of samples and returns the mean loss."""
        self._model.train()
        if self._replay and python_state(self._model) != self._captured_with:  # as when `train()` counts epochs
            self._replay = None
        self._loss_sum.zero_()
        for samples, rate in zip(batches, rates, strict=True):
            self._samples.copy_(self._device.team.share_of(samples))
            self.rate.schedule(rate)
            if self._replay:
                self._replay()
            else:
                self._take_step()
                if self._own_step:
                    self.rate.notice_change(self.optimizer)
        return self._device.team.mean(self._loss_sum).item() / len(rates)

    def _warm_up(self, recipe: Recipe, memory: bool) -> None:
        model, device = self._model.train(), self._device
        weights = copy_weights(model)
        # A model's own step may count its calls or make a scheduler, which must then start from the real first step.
        undo_python_state = _undo_of(model) if self._own_step else None
        self.rate.schedule(recipe.lr if self._own_step else 0)
        if memory and device.is_gpu:
            self._take_step()
            self.optimizer.zero_grad()
        with peak_memory(model, device.torch_device, self.optimizer) if memory else nullcontext() as peak:
            self._take_step()
        self.peak_mib = peak.mib if peak else None
        if self._own_step:
            self.rate.notice_change(self.optimizer)
        if device.uses_graphs(recipe) and not self.rate.is_the_models:
            self._replay = capture(self._take_step, [model], self._written)
        if self._replay:
            self._captured_with = python_state(model)
        elif undo_python_state:
            undo_python_state()
        model.load_state_dict(weights)
        self.rate.reset(self.optimizer, recipe.lr)
        for tensor in self._optimizer_state():
            tensor.zero_()

    def _optimizer_state(self) -> list[Tensor]:
        return [tensor for slots in self.optimizer.state.values() for tensor in slots.values()]

    def _written(self) -> list[Tensor]:
        return [self._loss_sum, *self._model.state_dict().values(), *self._optimizer_state()]

    def _take_step(self) -> None:
        self.optimizer.zero_grad()
        inputs, targets = self._objective.batch(self._samples)
        with self._device.autocast():
            loss = self._loss(inputs, targets) if self._loss else self._own_step(inputs, targets, self.optimizer)  # type: ignore[misc]
        if self._weight != 1:  # unequal shares still average to the whole batch's gradient
            loss = loss * self._weight
        if self._loss:
            loss.backward()
            self.optimizer.step()
        self._loss_sum += loss.detach()


class _Loss(nn.Module):
    """DistributedDataParallel sees only what is called through it, and a model's own loss is not its `forward`."""

    def __init__(self, model: nn.Module, objective: Objective) -> None:
        super().__init__()
        self.model, self._objective = model, objective

    def forward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        return self._objective.loss(self.model, inputs, targets)


def copy_weights(model: nn.Module) -> dict[str, Tensor]:
    """Copies a model's parameters and buffers."""
    return {name: tensor.detach().clone() for name, tensor in model.state_dict().items()}


def _undo_of(model: nn.Module) -> Callable[[], None] | None:
    """Returns what puts a model's attributes back as they are now, where they can all be saved."""
    snapshots = Snapshots({"model": model})
    try:
        tree, tensors = snapshots.save()
    except TypeError:
        return None
    copies = {name: tensor.clone() for name, tensor in tensors.items()}
    return lambda: snapshots.restore(tree, copies)


def _optimizer(model: nn.Module, recipe: Recipe, rate: Tensor, device: Device) -> torch.optim.Optimizer:
    parameters, decay = list(model.parameters()), recipe.weight_decay
    if recipe.optimizer == "sgd":
        nesterov = recipe.momentum > 0
        sgd = torch.optim.SGD(parameters, rate, recipe.momentum, weight_decay=decay, nesterov=nesterov, fused=True)
        if nesterov:
            sgd.register_step_pre_hook(_start_momentum)
        return sgd
    adam = torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.Adam
    return adam(parameters, rate, weight_decay=decay, fused=True, capturable=device.is_gpu)


def _start_momentum(optimizer: torch.optim.Optimizer, *_: object) -> None:
    """Fused SGD fails where only some parameters have had a gradient before, as when blocks are skipped at random."""
    for parameter in optimizer.param_groups[0]["params"]:
        if parameter.grad is not None and parameter not in optimizer.state:
            optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
