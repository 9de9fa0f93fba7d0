"""One optimiser step, set up once and then repeated as cheaply as the device allows."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from swathbench.platform.training.device import Device
from swathbench.platform.training.graphs import capture
from swathbench.platform.training.recipe import Recipe

Loss = Callable[[nn.Module, Tensor], Tensor]


class Stepper:
    """Owns the optimiser and takes training steps without waiting for the device.

    Setting up takes throw-away steps that compile kernels and capture the graph, and then undoes them. So training
    time holds no compilation, and the optimiser's state exists from the start.
    """

    def __init__(self, model: nn.Module, loss: Loss, example: Tensor, recipe: Recipe, device: Device) -> None:
        self._loss, self._device, team = loss, device, device.team
        self._model = team.wrap(model, device.torch_device)
        if len(example) < team.size:
            raise ValueError(f"a batch of {len(example)} cannot be shared between {team.size} processes")
        # A graph reads its inputs from fixed addresses, so the batch and the rate are copied into these.
        self._samples = team.share_of(example).clone()
        self._weight = len(self._samples) * team.size / len(example)
        self._rate = torch.zeros((), device=device.torch_device)
        self._loss_sum = torch.zeros((), device=device.torch_device)
        self._optimizer = _optimizer(model, recipe, self._rate, device)

        initial = copy_weights(model)
        model.train()
        self._take_step()
        self._step = capture(self._take_step, model) if device.uses_graphs(recipe) else self._take_step
        model.load_state_dict(initial)
        for tensor in self.state().values():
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

    def state(self) -> dict[str, Tensor]:
        """The optimiser's own tensors, not copies."""
        slots = self._optimizer.state_dict()["state"]
        return {f"{index}.{name}": tensor for index, slot in slots.items() for name, tensor in slot.items()}

    def _take_step(self) -> None:
        self._optimizer.zero_grad()
        with self._device.autocast():
            loss = self._loss(self._model, self._samples)
        if self._weight != 1:  # unequal shares still average to the whole batch's gradient
            loss = loss * self._weight
        loss.backward()
        self._optimizer.step()
        self._loss_sum += loss.detach()


def copy_weights(model: nn.Module) -> dict[str, Tensor]:
    """Copies a model's parameters and buffers."""
    return {name: tensor.detach().clone() for name, tensor in model.state_dict().items()}


def _optimizer(model: nn.Module, recipe: Recipe, rate: Tensor, device: Device) -> torch.optim.Optimizer:
    parameters, decay = list(model.parameters()), recipe.weight_decay
    if recipe.optimizer == "sgd":
        nesterov = recipe.momentum > 0
        return torch.optim.SGD(parameters, rate, recipe.momentum, weight_decay=decay, nesterov=nesterov, fused=True)
    adam = torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.Adam
    return adam(parameters, rate, weight_decay=decay, fused=True, capturable=device.is_gpu)
