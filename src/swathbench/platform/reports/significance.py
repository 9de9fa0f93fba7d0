"""Paired tests, and their correction for the number of rows and for choosing the best from the same data."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

LEVEL = 0.05
_ROUNDING = 1e-9

Unit = Literal["seeds", "pixels", "images"]


class PairedTest(NamedTuple):
    """A two-sided p-value, and half the width of the difference's 95% interval, over so many of a unit."""

    p: float
    margin: float
    unit: Unit
    size: int


def t_test(differences: np.ndarray, unit: Unit) -> PairedTest | None:
    """Student's paired test. It is None without a spread to judge by, as for repeats of one deterministic result."""
    from scipy.special import stdtr, stdtrit

    size = len(differences)
    if size < 2:
        return None
    mean, error = abs(float(differences.mean())), float(differences.std(ddof=1)) / math.sqrt(size)
    if error < _ROUNDING:
        return PairedTest(1.0, 0.0, unit, size) if mean < _ROUNDING else None
    p = 2 * stdtr(size - 1, -mean / error)
    return PairedTest(float(p), float(error * stdtrit(size - 1, 1 - LEVEL / 2)), unit, size)


def mcnemar(parts: np.ndarray) -> PairedTest:
    """Takes each pixel's part in a difference, which is 0 where the two models agree.

    Where all others weigh the same, this is McNemar's exact test, and otherwise its weighted normal form.
    """
    from scipy.special import bdtr, ndtr, ndtri

    discordant = parts[np.abs(parts) > _ROUNDING / len(parts)]
    if not len(discordant):
        return PairedTest(1.0, 0.0, "pixels", len(parts))
    sizes, total, error = np.abs(discordant), abs(float(discordant.sum())), float(np.linalg.norm(discordant))
    if np.ptp(sizes) <= _ROUNDING * sizes.max():
        fewer = min((discordant > 0).sum(), (discordant < 0).sum())
        p = 2 * bdtr(int(fewer), len(discordant), 0.5)
    else:
        p = 2 * ndtr(-total / error)
    # The extra pixel keeps a few discordant ones from giving an interval without 0 beside a p above the level.
    return PairedTest(min(1.0, float(p)), float(error * ndtri(1 - LEVEL / 2) + sizes.mean()), "pixels", len(parts))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusts the p-values of several rows against one that was chosen beforehand."""
    adjusted, floor = [1.0] * len(p_values), 0.0
    for rank, at in enumerate(np.argsort(p_values, kind="stable")):
        adjusted[at] = floor = max(floor, min(1.0, p_values[at] * (len(p_values) - rank)))
    return adjusted


def holm_against_best(p_values: Sequence[float], untested: int = 0) -> list[float]:
    """Adjusts the p-values of several rows against the one with the best score.

    Any row that cannot be told from the best could have been the best instead, and would then have been compared with
    the others. So Holm's p is multiplied by the number of such rows, the best and the row itself included, and halved,
    since a two-sided test already allows for either of two rows coming first. Among identical rows this is close to
    correcting for every pair, and beside a clear winner it is Holm's alone.
    """
    adjusted = holm(p_values)
    contenders = 1 + untested + sum(p >= LEVEL for p in adjusted)
    return [min(1.0, p * (contenders + (p < LEVEL)) / 2) for p in adjusted]


def leaders(scores: np.ndarray) -> list[int]:
    """The best of some rows of scores [rows, seeds], NaN where a seed is missing. Higher is better.

    Two rows are compared on the seeds that both have, so none gains by failing its hard ones. The best is the row
    whose worst comparison is least bad. Of equals, it is those with the most seeds.
    """
    present = ~np.isnan(scores)
    counts, shared = present.sum(axis=1), present.astype(float) @ present.T
    totals = np.nan_to_num(scores) @ present.T
    np.fill_diagonal(shared, 0)
    worst = np.where(shared > 0, (totals - totals.T) / np.maximum(shared, 1), np.inf).min(axis=1)
    if not shared.any():
        return [0] if len(scores) == 1 else []
    worst = np.where(shared.any(axis=1), np.minimum(worst, 0), -np.inf)
    unbeaten = worst >= worst.max() - _ROUNDING
    first, *equals = np.flatnonzero(unbeaten & (counts == counts[unbeaten].max())).tolist()
    return [first, *(row for row in equals if shared[first, row])]
