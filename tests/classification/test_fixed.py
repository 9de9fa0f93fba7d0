import numpy as np
import pytest
import scipy.io

import swathbench
from swathbench import InputError, Scene
from swathbench.platform.classification.fixed import FixedSplit

from support import FIELD, plan, run_here, small_scene, study

MASKS = {"name": "fixed", "train": "train.npy", "test": "test.npy"}


def drawn(split):
    return plan(study("svm", splits=[split])).runs[0].job()


@pytest.fixture
def labels(project):
    labels = np.load("labels.npy")
    west = np.indices(labels.shape)[1] < 20
    np.save("train.npy", west)
    np.save("test.npy", ~west)
    return labels


def test_masks_select_the_scenes_labels_and_a_quarter_validates(labels):
    split = drawn(MASKS).split
    assert np.array_equal(split.mask("test"), np.load("test.npy") & (labels > 0))
    assert np.array_equal(split.mask("train") ^ split.mask("val"), np.load("train.npy") & (labels > 0))
    assert len(split.val) == pytest.approx(len(split.train) / 3, abs=3)


def test_masks_that_hold_codes_give_the_same_split(labels):
    expected = drawn(MASKS).split
    scipy.io.savemat(
        "both.mat", {"TR": np.where(np.load("train.npy"), labels, -1.0), "TE": np.load("test.npy") * labels}
    )
    split = drawn({"name": "fixed", "train": "both.mat", "train_key": "TR", "test": "both.mat", "test_key": "TE"}).split
    assert split.digest == expected.digest
    assert np.array_equal(split.test.codes, expected.test.codes)
    with pytest.raises(InputError, match=r"TR .*TE .*Name one with train_key"):
        drawn({"name": "fixed", "train": "both.mat", "test": "test.npy"})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda labels: np.save("test.npy", labels > 0), r"train and test masks share \d+ pixels"),
        (lambda labels: np.save("test.npy", labels[:-1] > 0), r"\(39, 40\).*\(40, 40\)"),
        (lambda labels: np.save("test.npy", np.load("test.npy") * labels * 2), "class codes differ"),
    ],
)
def test_bad_masks_are_refused(labels, change, message):
    change(labels)
    with pytest.raises(InputError, match=message):
        drawn(MASKS)


def test_a_benchmarks_own_masks(labels):
    scene = Scene(*small_scene(), masks=lambda: {"train": np.load("train.npy"), "test": np.load("test.npy")})
    assert FixedSplit(scene, None).draw(0).digest == drawn(MASKS).split.digest
    with pytest.raises(InputError, match="name the masks"):
        drawn("fixed")


def test_pavias_fixed_split_keeps_training_pixels_that_its_ground_truth_lacks(real_data):
    folder = real_data / "labels-only"
    scene = Scene(np.zeros((610, 340, 1), np.uint8), scipy.io.loadmat(folder / "PaviaU_gt.mat")["paviaU_gt"])
    split = FixedSplit(scene, None, folder / "TRpavia_fixed.mat", folder / "TSpavia_fixed.mat").draw(0)
    assert (len(split.train) + len(split.val), len(split.test)) == (3921, 40002)


def test_a_second_scene_is_tested_and_informs_nothing(home):
    results = []
    for shift in (0, 5):
        image, labels = small_scene(seed=1, side=30)
        np.save("other.npy", image + shift)
        np.save("other_labels.npy", labels)
        other = {"name": "other", "image": "other.npy", "labels": "other_labels.npy"}
        results.append(run_here(study("tiny", splits=[{"name": "fixed", "test_scene": other}])).iloc[0])
    assert results[0]["test/pixels"] == (labels > 0).sum()
    assert "split/overlap" not in results[0]  # nothing says where either scene lies
    assert results[0]["val/oa"] == results[1]["val/oa"]
    assert results[0]["test/oa"] != results[1]["test/oa"]


def test_exported_masks_reproduce_a_run(home):
    first = run_here(study("tiny")).iloc[0]
    (folder,) = swathbench.export("s", "out")
    masks = {part: str(folder / "split" / f"{part}.npy") for part in ("train", "val", "test")}
    again = run_here(study("tiny", datasets=[FIELD], splits=[{"name": "fixed", **masks}])).iloc[0]
    assert again["run_id"] != first["run_id"]
    assert again[["split_hash", "test/oa", "test/kappa"]].equals(first[["split_hash", "test/oa", "test/kappa"]])
