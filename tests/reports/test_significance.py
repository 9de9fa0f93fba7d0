"""The tests behind the marks, on simulated scores and against SciPy and scikit-learn."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from swathbench.platform.reports.ranking import rank
from swathbench.platform.reports.significance import holm, leaders, mcnemar, t_test
from swathbench.platform.reports.units import _pixel_parts


class Row:
    """As much of a row as ranking reads: a score for each seed, each on its own split. NaN is a failed seed."""

    manifest = SimpleNamespace(task="classification", format=2)
    row = planned = SimpleNamespace(model="m", from_run=None, is_control=False)

    def __init__(self, scores):
        runs = {(seed, seed): SimpleNamespace(metrics={"test/oa": it}) for seed, it in enumerate(scores) if it == it}
        self.loaded = {("by seed", "test/oa"): runs, ("by seed", "val/oa"): {}}


def marks(scores):
    rows = list(map(Row, scores))
    standings = rank(rows, "test/oa").standings
    return [standings[row].mark for row in rows]


def simulated(rng, means, seeds):
    """Some splits are harder than others for every model, and each training has its own luck, of deviation 1."""
    return 80 + np.array(means)[:, None] + 3 * rng.standard_normal(seeds) + rng.standard_normal((len(means), seeds))


def false_rate(models, seeds, tables):
    rng = np.random.RandomState([models, seeds])
    return np.mean([None in marks(simulated(rng, [0] * models, seeds)) for _ in range(tables)])


@pytest.mark.parametrize(("models", "seeds"), [(2, 2), (2, 10), (3, 3), (4, 10), (16, 5), (20, 2)])
def test_identical_models_are_seldom_told_apart(models, seeds):
    assert false_rate(models, seeds, 2400 // models) <= 0.06


@pytest.mark.slow
@pytest.mark.parametrize("models", [2, 3, 4, 5, 8, 12, 16, 20])
def test_that_holds_for_any_number_of_seeds(models):
    assert max(false_rate(models, seeds, 16_000 // models) for seeds in (2, 3, 5, 7, 10)) <= 0.06


@pytest.mark.parametrize(("better", "worse"), [(1, 1), (1, 4), (1, 19), (4, 1), (10, 10), (19, 1)])
def test_a_gap_of_three_deviations_is_found_over_ten_seeds(better, worse):
    rng = np.random.RandomState([better, worse])
    found = [marks(simulated(rng, [3] * better + [0] * worse, 10))[better:] for _ in range(200)]
    assert np.mean(np.array(found) == None) >= 0.9  # noqa: E711


def test_a_noisy_row_does_not_hide_the_differences_between_steady_ones():
    rng = np.random.RandomState(0)
    steady = 90 + 0.1 * rng.standard_normal((2, 10))
    assert marks([steady[0] + 0.5, steady[1], 80 + 30 * rng.standard_normal(10)])[:2] == ["best", None]


def test_no_row_wins_by_failing_its_hard_seeds():
    nan = np.nan
    assert marks([[90, 91.5, 60, 61], [89, 90, nan, nan], [nan, nan, nan, 50]]) == ["best", "tied", "untested"]
    assert marks([[90, 91, 60], [90, 91, nan]]) == ["best", "tied"]
    assert marks([[90, nan], [nan, 80]]) == ["untested", "untested"]
    assert leaders(np.array([[1.0, 2], [2, 1], [0, 0]])) == [0, 1]


def test_the_tests_equal_scipys():
    first, second = np.random.RandomState(0).normal(size=(2, 7))
    ours, theirs = t_test(first - second, "seeds"), stats.ttest_rel(first, second)
    low, high = theirs.confidence_interval()
    assert (ours.p, ours.margin) == pytest.approx((theirs.pvalue, (high - low) / 2))
    assert mcnemar(np.array([0.1] * 12 + [-0.1] * 3 + [0] * 985)).p == pytest.approx(stats.binomtest(3, 15).pvalue)
    assert t_test(np.full(5, 0.2), "seeds") is None
    assert holm([0.01, 0.04, 0.03]) == pytest.approx([0.03, 0.06, 0.06])


@pytest.mark.parametrize(
    ("score", "reference"),
    [
        ("oa", metrics.accuracy_score),
        ("aa", lambda truth, predicted: metrics.recall_score(truth, predicted, labels=[3, 7, 11], average="macro")),
        ("kappa", metrics.cohen_kappa_score),
        ("class/7", lambda truth, predicted: metrics.recall_score(truth, predicted, labels=[7], average="macro")),
    ],
)
def test_the_pixels_parts_add_up_to_the_difference(score, reference):
    rng = np.random.RandomState(0)
    truth = rng.choice([3, 7, 11], 500, p=[0.7, 0.2, 0.1])
    ours, theirs = (np.where(rng.rand(500) < share, truth, rng.choice([3, 7, 12], 500)) for share in (0.8, 0.6))
    parts = _pixel_parts(truth, ours, theirs, score)
    assert parts.sum() == pytest.approx(100 * (reference(truth, ours) - reference(truth, theirs)))
