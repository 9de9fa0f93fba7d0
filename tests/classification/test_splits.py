import numpy as np
import pytest
import scipy.io
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from swathbench import InputError, Scene
from swathbench.platform.classification.pixels import Split
from swathbench.platform.classification.splits import BlockSplit, RandomSplit

from support import small_scene


def scene_of(labels):
    return Scene(np.zeros((*labels.shape, 1), np.uint8), labels)


def positions(split, part):
    return np.argwhere(split.mask(part))


def test_random_on_indian_pines(indian_pines):
    split = RandomSplit(indian_pines).draw(0)
    assert (len(split.train), len(split.val), len(split.test)) == (1913, 638, 7698)
    drawn = np.bincount(np.concatenate([split.train.codes, split.val.codes]))[1:]
    assert drawn.tolist() == [37, 200, 200, 200, 200, 200, 23, 200, 16, 200, 200, 200, 200, 200, 200, 75]
    assert np.array_equal(sum(split.mask(part).astype(int) for part in split.parts), indian_pines.labels >= 0)


def test_a_seed_always_means_the_same_pixels(indian_pines):
    """A change here changes published results: it needs a new protocol version."""
    assert RandomSplit(indian_pines).draw(0).digest == "b69fbfa3c444cdd1c496f6b0c7137259"
    assert BlockSplit(indian_pines).draw(0).digest == "ccd4bb16d45aa9cfb197869c7cf2bd74"
    assert RandomSplit(indian_pines).draw(1).digest != RandomSplit(indian_pines).draw(0).digest


@pytest.mark.parametrize(
    ("options", "drawn"),
    [({"per_class": 30}, [30, 24, 8, 1]), ({"fraction": 0.1}, [10, 3, 1, 1]), ({"fraction": 0.99}, [99, 24, 8, 1])],
)
def test_random_gives_80_percent_of_a_class_that_would_have_no_test_pixel(options, drawn):
    labels = np.repeat([1, 2, 3, 4], [100, 30, 10, 1])[None]
    split = RandomSplit(scene_of(labels), **options).draw(0)
    assert np.bincount(np.concatenate([split.train.codes, split.val.codes]))[1:].tolist() == drawn


@settings(max_examples=12)
@given(seed=st.integers(0, 1000), gap=st.integers(0, 11), rows=st.integers(45, 70), columns=st.integers(45, 70))
def test_blocks_keep_their_gap(seed, gap, rows, columns):
    rng = np.random.RandomState(seed)
    labels = np.kron(rng.randint(5, size=(12, 12)), np.ones((6, 6), int))[:rows, :columns]
    labels[rng.rand(rows, columns) < 0.3] = 0
    try:
        split = BlockSplit(scene_of(labels), gap).draw(seed)
    except InputError:
        reject()
    for first, second in (("train", "val"), ("train", "test"), ("val", "test")):
        assert cdist(positions(split, first), positions(split, second), "chebyshev").min() > gap
    assert set(split.test.codes) | set(split.val.codes) <= set(split.train.codes)
    assert np.bincount(split.train.codes).max() <= 150
    assert np.bincount(split.val.codes).max() <= 50
    assert split.fit[split.mask("train")].all()
    assert not split.fit[split.mask("val") | split.mask("test")].any()


@pytest.mark.slow
def test_blocks_on_indian_pines_keep_the_classes(indian_pines):
    splits = [BlockSplit(indian_pines).draw(seed) for seed in range(10)]
    assert all(len(set(split.train.codes)) == 16 for split in splits)
    assert np.mean([len(set(split.test.codes)) for split in splits]) >= 11
    assert all(split.leakage["split/overlap"] == 0 for split in splits)


@pytest.mark.parametrize(
    ("file", "classes", "tested"), [("PaviaU_gt", 9, 9), ("Salinas_gt", 16, 16), ("Houston_gt", 15, 14)]
)
def test_blocks_on_other_real_labels(real_data, file, classes, tested):
    (labels,) = (
        it for it in scipy.io.loadmat(real_data / "labels-only" / f"{file}.mat").values() if isinstance(it, np.ndarray)
    )
    split = BlockSplit(scene_of(labels)).draw(0)
    assert len(set(split.train.codes)) == classes
    assert len(set(split.test.codes)) >= tested


def test_an_impossible_gap_is_refused():
    with pytest.raises(InputError, match=r"no (validation|test) pixel is left.*lower it"):
        BlockSplit(Scene(*small_scene()), gap=50).draw(0)


def test_leakage_by_hand():
    labels = np.full((1, 40), -1)
    labels[0, :12], labels[0, 14:20], labels[0, 22:] = 1, 1, 2
    columns = {"train": [0, 39], "val": [22], "test": [8, 9, 13 + 1, 31]}
    masks = {part: np.isin(np.arange(40), chosen)[None] for part, chosen in columns.items()}
    # 8, 14 and 31 are just within reach and 9 is not; 14 alone is in a field with no training pixel.
    assert Split.of(labels, masks, None, {}).leakage == {"split/overlap": 75, "split/same_field": 75}
