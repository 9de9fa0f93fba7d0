"""Plugins that each break one part of the contract."""

import itertools

import numpy as np
import torch
from torch import nn

import swathbench

SMALL = {"patch": 3, "components": 6}


class Sound(nn.Module):
    def __init__(self, bands: int, classes: int):
        super().__init__()
        self.linear = nn.Linear(bands, classes)

    def forward(self, patches):
        return self.linear(patches.mean((2, 3)))


@swathbench.model("bad-space", recipe=SMALL, space={"lr": {"loguniform": [0, 1]}})
class BadSpace(Sound):
    pass


@swathbench.model("bad-shape", recipe=SMALL)
class BadShape(Sound):
    def forward(self, patches):
        return super().forward(patches).squeeze()


@swathbench.model("one-patch", recipe=SMALL, space={"patch": {"choice": [3, 5]}})
class OnePatch(Sound):
    def forward(self, patches):
        return super().forward(patches.view(len(patches), 6, 3, 3))


@swathbench.model("blind", recipe=SMALL)
class Blind(Sound):
    def forward(self, patches):
        return super().forward(0 * patches)


@swathbench.model("stateful", recipe=SMALL)
class Stateful(Sound):
    potential = 0

    def forward(self, patches):
        self.potential += 1
        return super().forward(patches) + self.potential


@swathbench.model("mixing", recipe=SMALL)
class Mixing(Sound):
    def forward(self, patches):
        return super().forward(patches - patches.mean(0))


@swathbench.model("forgetful", recipe=SMALL)
class Forgetful(Sound):
    def __init__(self, bands: int, classes: int):
        super().__init__(bands, classes)
        self.offset = torch.rand(classes)

    def forward(self, patches):
        return super().forward(patches) + self.offset


@swathbench.model("uncountable", recipe=SMALL)
class Uncountable(Sound):
    def forward(self, patches):
        return -(patches.mean((2, 3))[:, None] - self.linear.weight).abs().sum(2)


@swathbench.model("silent-when-evaluated", recipe=SMALL)
class SilentWhenEvaluated(Sound):
    def forward(self, patches):
        return super().forward(patches) * self.training


@swathbench.model("bad-middle-choice", recipe=SMALL, space={"act": {"choice": ["ReLU", "Gelu", "Tanh"]}})
def bad_middle_choice(bands: int, classes: int, act: str = "ReLU") -> nn.Module:
    return nn.Sequential(Sound(bands, 32), getattr(nn, act)(), nn.Linear(32, classes))


@swathbench.model("detached", recipe=SMALL)
class Detached(Sound):
    def __init__(self, bands: int, classes: int):
        super().__init__(bands, 64)
        self.head = nn.Linear(64, classes)

    def forward(self, patches):
        return self.head(super().forward(patches).detach())


@swathbench.model("probabilities", recipe=SMALL)
class Probabilities(Sound):
    def forward(self, patches):
        return super().forward(patches).softmax(1)


@swathbench.model("frozen-and-spare", recipe=SMALL)
class FrozenAndSpare(Detached):
    """This one is sound: what it does not train is frozen or unused."""

    def __init__(self, bands: int, classes: int):
        super().__init__(bands, classes)
        self.linear.requires_grad_(False)
        self.spare = nn.Linear(2, 2)


@swathbench.adapter("reversing")
class Reversing(swathbench.Adapter):
    def predict(self, images):
        return super().predict(images).flip(0)


@swathbench.adapter("squashing")
class Squashing(swathbench.Adapter):
    def predict(self, images):
        return super().predict(images).sigmoid()


@swathbench.adapter("bad-choice", space={"pool": {"choice": ["avg", "mean", "max"]}})
class BadChoice(swathbench.Adapter):
    def __init__(self, model, pool: str = "avg"):
        super().__init__(model)
        self.pool = getattr(nn.functional, f"{pool}_pool2d")


@swathbench.adapter("leaky")
class Leaky(swathbench.Adapter):
    calls = itertools.count()

    def predict(self, images):
        return super().predict(images) + next(self.calls) % 7 / 10


@swathbench.dataset("restless")
def restless():
    return swathbench.Scene(np.random.default_rng().random((30, 30, 3)), np.indices((30, 30))[0] % 2 + 1)
