import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from swathbench.platform.classification.metrics import Confusion

codes = st.sampled_from([0, 2, 11, 22, 300])


@pytest.mark.filterwarnings("ignore")
@given(st.lists(st.tuples(codes, codes), min_size=1, max_size=60))
def test_metrics_equal_scikit_learns(pairs):
    truth, predicted = np.array(pairs).T
    confusion, present = Confusion.of(truth, predicted), np.unique(truth)
    ours = confusion.metrics("test")
    assert np.array_equal(confusion.counts, metrics.confusion_matrix(truth, predicted))
    assert ours["test/pixels"] == len(pairs)
    assert ours["test/oa"] == pytest.approx(100 * metrics.accuracy_score(truth, predicted))
    assert ours["test/aa"] == pytest.approx(100 * metrics.balanced_accuracy_score(truth, predicted))
    kappa = 100 * metrics.cohen_kappa_score(truth, predicted)
    assert ours.get("test/kappa", np.nan) == pytest.approx(kappa, nan_ok=True, abs=1e-9)
    recalls = metrics.recall_score(truth, predicted, labels=present, average=None)
    assert [ours[f"test/class/{code}"] for code in present] == pytest.approx(100 * recalls)
