"""Overall accuracy, average accuracy, kappa and per-class accuracy, all in percent."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Confusion:
    """`counts[i, j]` pixels of class `codes[i]` were predicted as `codes[j]`."""

    codes: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, truth: np.ndarray, predicted: np.ndarray) -> Self:
        """Counts over the classes that occur in either."""
        codes = np.union1d(truth, predicted)
        cells = np.searchsorted(codes, truth) * len(codes) + np.searchsorted(codes, predicted)
        return cls(codes, np.bincount(cells, minlength=len(codes) ** 2).reshape(len(codes), -1))

    def metrics(self, part: str) -> dict[str, float]:
        """Names the figures for `val` or `test`. AA covers the classes present; an undefined kappa is left out."""
        total, true, predicted = self.counts.sum(), self.counts.sum(axis=1), self.counts.sum(axis=0)
        accuracy = np.trace(self.counts) / total
        recalls = np.diag(self.counts)[true > 0] / true[true > 0]
        chance = (true / total) @ (predicted / total)
        shares = {"oa": accuracy, "aa": recalls.mean()}
        if chance < 1:
            shares["kappa"] = (accuracy - chance) / (1 - chance)
        shares |= {f"class/{code}": recall for code, recall in zip(self.codes[true > 0], recalls, strict=True)}
        return {f"{part}/{name}": float(100 * share) for name, share in shares.items()} | {f"{part}/pixels": int(total)}
