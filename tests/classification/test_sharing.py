import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from swathbench.models.frm_snn import FrmSnn
from swathbench.models.snn_dp import SnnDp
from swathbench.platform.classification import sharing
from swathbench.platform.classification.patches import Patches

from support import run_here, study


def shared_and_plain(model, side, shape, index, table_bytes):
    patches = Patches(np.random.RandomState(0).randn(*shape, 3).astype(np.float32), side, torch.device("cpu"))
    with pytest.MonkeyPatch.context() as patch, torch.no_grad():
        patch.setattr(sharing, "_WORTHWHILE", 1e9)
        patch.setattr(sharing, "_TABLE_BYTES", table_bytes)
        places, logits = zip(*sharing.Sharing(model.eval(), patches, 16).logits(index), strict=True)
        order = np.concatenate(places)
        assert sorted(order) == list(range(len(index)))
        return torch.cat(logits), model(patches.cut(torch.from_numpy(index[order])))


def mostly_equal(shared, plain):
    """Convolutions of other shapes round otherwise, which can now and then flip a spike."""
    assert plain.std(0).min() > 0
    assert ((shared - plain).abs().amax(1) < 1e-4).float().mean() > 0.9


@settings(max_examples=12)
@given(
    side=st.sampled_from([7, 9, 13]),
    shape=st.tuples(st.integers(4, 12), st.integers(4, 12)),
    steps=st.sampled_from([2, 3]),
    options=st.sampled_from([{}, {"kernels": "large"}, {"modules": {2}}, {"depthwise": True}, {"activation": "relu"}]),
)
def test_shared_work_gives_each_patchs_own_logits(side, shape, steps, options):
    torch.manual_seed(side)
    model = FrmSnn(3, 4, side, steps, width=8, threshold=0.3, **options)
    index = np.random.RandomState(0).permutation(shape[0] * shape[1])[3:]
    mostly_equal(*shared_and_plain(model, side, shape, index, (7 * (side + 4)) ** 2 * 3 * 16 * 4))


def test_snn_dp_too():
    torch.manual_seed(0)
    model = SnnDp(3, 4, 11, steps=4)
    for weight in model.parameters():
        weight.data *= 3  # so that its last layer fires before any training
    mostly_equal(*shared_and_plain(model, 11, (4, 5), np.arange(20), 1 << 30))


@pytest.mark.parametrize("fault", ["radius", "forward"])
def test_a_model_that_is_not_what_it_says_goes_patch_by_patch(fault):
    torch.manual_seed(0)
    model = FrmSnn(3, 4, 13, width=8, activation="relu").eval()
    if fault == "radius":
        model.local_radius = 1
    else:
        model.forward = lambda patches: FrmSnn.forward(model, -patches)
    patches = Patches(np.random.RandomState(0).randn(30, 30, 3).astype(np.float32), 13, torch.device("cpu"))
    with torch.no_grad():
        assert list(sharing.Sharing(model, patches, 16).logits(np.arange(900))) == []


def test_a_run_shares_work_and_refits_only_after_validation_is_scored(home, monkeypatch):
    tables, table = [], sharing.Sharing._table
    monkeypatch.setattr(sharing.Sharing, "_table", lambda *given: tables.append(1) or table(*given))
    small = {"name": "frm-snn", "width": 4, "steps": 2, "patch": 13, "epochs": 1, "refit_epochs": {"grid": [0, 3]}}
    frame = run_here(study(small))
    assert tables
    assert frame["val/oa"][0] == frame["val/oa"][1]
    assert frame["test/oa"][0] != frame["test/oa"][1]
