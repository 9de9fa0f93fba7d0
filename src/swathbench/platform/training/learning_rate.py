"""The learning rate of a training: the schedule's, until a model's own step sets another."""

import math

import torch


class LearningRate:
    """A graph reads the rate from a fixed address, so it is a tensor that the optimiser's groups share."""

    def __init__(self, device: torch.device) -> None:
        self.tensor = torch.zeros((), device=device)
        self.is_the_models = False
        self._scheduled = 0.0

    def schedule(self, rate: float) -> None:
        """Sets the rate of the next step, unless the model has taken it over."""
        if not self.is_the_models:
            self.tensor.fill_(rate)
            self._scheduled = rate

    def notice_change(self, optimizer: torch.optim.Optimizer) -> None:
        """Leaves the rate to the model if its step has changed it or made a scheduler. This waits for the device."""
        if self.is_the_models:
            return
        for group in optimizer.param_groups:
            if "initial_lr" in group or not math.isclose(float(group["lr"]), self._scheduled, rel_tol=1e-6):
                self.is_the_models = True
                return
        self.reset(optimizer, self._scheduled)

    def reset(self, optimizer: torch.optim.Optimizer, rate: float) -> None:
        """Gives every group this tensor again, with a rate."""
        self.tensor.fill_(rate)
        for group in optimizer.param_groups:
            group["lr"] = self.tensor
