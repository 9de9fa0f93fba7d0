"""The difference between two rows on the seeds that they share, and the evidence for it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from swathbench.platform.reports.significance import LEVEL, PairedTest, mcnemar, t_test
from swathbench.platform.reports.units import unit_differences
from swathbench.platform.results.records import OWN_SPLIT, StoredRun
from swathbench.platform.results.study_results import RowResults

SeedKey = tuple[int, int | None]


def runs_by_seed(row: RowResults, metric: str) -> dict[SeedKey, StoredRun]:
    """A row's finished runs that have a metric. Those with one key in two rows were scored on the same samples."""
    key = "by seed", metric
    if key not in row.loaded:
        is_drawn = metric.startswith("val/") or (row.manifest.task == "classification" and row.table.split != OWN_SPLIT)
        row.loaded[key] = {
            (seed.expected.seed, seed.expected.split_seed if is_drawn else None): seed.stored
            for seed in row.having("finished")
            if seed.stored and metric in seed.stored.metrics
        }
    return row.loaded[key]


class Comparison:
    """Some rows less as many others, averaged, on the seeds that all have or on those of them `among` some.

    There are several pairs for a mean over corruptions.
    """

    def __init__(
        self, pairs: Sequence[tuple[RowResults, RowResults]], metric: str, among: Sequence[SeedKey] | None = None
    ) -> None:
        self._pairs, self._metric = pairs, metric
        self._rows = rows = [row for pair in pairs for row in pair]
        # Maps from outside have no seeds, and stand beside each of the other row's.
        seeded = [row for row in rows if row.row.model] or rows
        first, *others = (runs_by_seed(row, metric) for row in seeded)
        is_scored = all(runs_by_seed(row, metric) for row in rows)
        shared = [key for key in first if is_scored and all(key in runs for runs in others)]
        self.seeds = shared if among is None else [key for key in among if key in shared]

    @cached_property
    def mean(self) -> float | None:
        """None without a shared seed."""
        return float(self._by_seed.mean()) if self.seeds else None

    @cached_property
    def over_seeds(self) -> PairedTest | None:
        """Allows for the luck of training and, where each seed draws its own, of the split."""
        return t_test(self._by_seed, "seeds")

    @cached_property
    def over_samples(self) -> PairedTest | None:
        """Allows for the luck of the test set, where all seeds have the same one or say no more than one would."""
        if not self.seeds or (self.over_seeds and not self._has_one_test_set):
            return None
        seeds = self.seeds if self._has_one_test_set else self.seeds[:1]
        total: np.ndarray | float = 0.0
        for ours, theirs in self._pairs:
            for seed in seeds:
                runs = (ours, self._run(ours, seed)), (theirs, self._run(theirs, seed))
                differences = unit_differences(*runs, self._metric)
                if differences is None:
                    return None
                total = total + differences
        mean = np.asarray(total) / (len(seeds) * len(self._pairs))
        return t_test(mean, "images") if self._rows[0].manifest.task == "saliency" else mcnemar(mean)

    @cached_property
    def test(self) -> PairedTest | None:
        """The difference must hold over both, so this is the weaker test, with the wider of their intervals."""
        if self._are_given and self.over_samples is None:  # their seeds are one model again and again
            return None
        tests = [test for test in (self.over_samples, self.over_seeds) if test]
        if not tests:
            return None
        return max(tests, key=lambda test: test.p)._replace(margin=max(test.margin for test in tests))

    @property
    def interval(self) -> tuple[float, float] | None:
        """At 95%, for this comparison alone."""
        if self.mean is None or self.test is None:
            return None
        return self.mean - self.test.margin, self.mean + self.test.margin

    @property
    def obstacle(self) -> str | None:
        """Why there is no verdict, if there is none."""
        if not self.seeds:
            return "no shared seed"
        if len(self.seeds) == 1 and not self._are_given:
            return "one seed"
        return None if self.test else "no independent repeats"

    @property
    def verdict_p(self) -> float | None:
        """The p-value, or a lower one that is still above the level, which spares reading the runs' files."""
        if len(self.seeds) < 2 and not self._are_given:
            return None
        if self.over_seeds and self.over_seeds.p >= LEVEL and not self._are_given:
            return self.over_seeds.p
        return self.test.p if self.test else None

    @cached_property
    def _by_seed(self) -> np.ndarray:
        def scores(row: RowResults) -> list[float]:
            return [self._run(row, seed).metrics[self._metric] for seed in self.seeds]

        return np.mean([np.subtract(scores(ours), scores(theirs)) for ours, theirs in self._pairs], axis=0)

    @property
    def _has_one_test_set(self) -> bool:
        return len({split_seed for _, split_seed in self.seeds}) == 1

    @property
    def _are_given(self) -> bool:
        """Whether no row is trained here, so that the question is about these very models."""
        return all(row.row.from_run or not row.row.model for row in self._rows)

    def _run(self, row: RowResults, seed: SeedKey) -> StoredRun:
        return runs_by_seed(row, self._metric)[seed] if row.row.model else row.finished[0]
