"""Surrogate gradients: what stands in for a spike's derivative, as a function of u = potential − threshold.

The formulas and constants are those of Li et al. 2025 (FRM-SNN), equations 9, 10 and 22 to 27. Two misprints are
corrected: h4's exponent is negative, and the sign() in h1 and h2 is a step.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

Surrogate = Callable[[Tensor], Tensor]
"""Any element-wise function of u will do. A `Gate` is the cheapest: training then keeps a bit, not a potential."""


@dataclass(frozen=True)
class Gate:
    """`height` where low < |u| < high, and 0 elsewhere. A `closed` gate includes |u| = high."""

    low: float
    high: float
    height: float = 1.0
    closed: bool = False

    def __call__(self, u: Tensor) -> Tensor:
        """Evaluates the gate."""
        size = u.abs()
        inside = (size > self.low) & (size <= self.high if self.closed else size < self.high)
        return inside.to(u.dtype) * self.height


def _triangle(u: Tensor, a: float = 0.4) -> Tensor:
    return (math.sqrt(a) / 2 - a / 4 * u.abs()).clamp(min=0)


def _logistic_slope(u: Tensor) -> Tensor:
    logistic = torch.sigmoid(u)
    return logistic * (1 - logistic)


def _gaussian(u: Tensor, a: float = 2.5) -> Tensor:
    return torch.exp(-u.square() / (2 * a)) / math.sqrt(2 * math.pi * a)


_LAMBDA = 0.7
# |1 − |arcsin u|| < λ, solved for u so that no NaN is ever formed. |arccos u − π/2| is |arcsin u|: the forms are one.
_AAD = Gate(math.sin(1 - _LAMBDA), 1.0, closed=True)

SurrogateName = Literal["aad", "aad-arccos", "sad", "h1", "h2", "h3", "h4", "sigmoid"]

SURROGATES: dict[str, Surrogate] = {
    "aad": _AAD,
    "aad-arccos": _AAD,
    "sad": Gate(math.sqrt(1 - _LAMBDA), math.sqrt(1 + _LAMBDA)),
    "h1": Gate(-1.0, 2.5 / 2, height=1 / 2.5),
    "h2": _triangle,
    "h3": lambda u: _logistic_slope(u / 1.5) / 1.5,
    "h4": _gaussian,
    "sigmoid": lambda u: _logistic_slope(4 * u),
}
