"""One optimiser step, set up once and then repeated as cheaply as the device allows."""

from typing import Protocol

import torch
from torch import Tensor, nn

from swathbench.platform.training.device import Device
from swathbench.platform.training.graphs import capture
from swathbench.platform.training.recipe import Recipe


class Objective(Protocol):
    """What a step needs of a task."""

    def batch(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        """The inputs and targets for some rows of samples. It must not wait for the device."""

    def loss(self, model: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor:
        """The mean loss."""


class Stepper:
    """Owns the optimiser and takes training steps without waiting for the device.

    Setting up takes throw-away steps that compile kernels and capture the graph, and then undoes them. So training
    time holds no compilation.
    """

    def __init__(self, model: nn.Module, objective: Objective, example: Tensor, recipe: Recipe, device: Device) -> None:
        self._objective, self._device, team = objective, device, device.team
        self._model, self._own_step = model, getattr(model, "training_step", None)
        self._loss = None if self._own_step else team.wrap(_Loss(model, objective), device.torch_device)
        if len(example) < team.size:
            raise ValueError(f"a batch of {len(example)} cannot be shared between {team.size} processes")
        # A graph reads its inputs from fixed addresses, so the batch and the rate are copied into these.
        self._samples = team.share_of(example).clone()
        self._weight = len(self._samples) * team.size / len(example)
        self._rate = torch.zeros((), device=device.torch_device)
        self._loss_sum = torch.zeros((), device=device.torch_device)
        self.optimizer = _optimizer(model, recipe, self._rate, device)

        if self._own_step and team.size > 1:
            self.optimizer.register_step_pre_hook(lambda *_: team.average_gradients(model, self._weight))
        initial = copy_weights(model)
        model.train()
        self._take_step()
        self._step = capture(self._take_step, model) if device.uses_graphs(recipe) else self._take_step
        model.load_state_dict(initial)
        for slots in self.optimizer.state.values():
            for tensor in slots.values():
                tensor.zero_()

    def epoch(self, batches: Tensor, rates: list[float]) -> float:
        """Takes one step for each batch of samples and returns the mean loss."""
        self._model.train()
        self._loss_sum.zero_()
        for samples, rate in zip(batches, rates, strict=True):
            self._samples.copy_(self._device.team.share_of(samples))
            self._rate.fill_(rate)
            self._step()
        return self._device.team.mean(self._loss_sum).item() / len(rates)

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
