import numpy as np
import pytest

import swathbench
from swathbench import Scene
from swathbench.platform.classification.fixed import FixedSplit
from swathbench.platform.classification.locating import locate

from scene_files import PIXEL, WEST, write_geotiff
from support import FIELD, plan, run_here, small_scene, study

IMAGE, LABELS = small_scene(side=60)
OTHER = small_scene(seed=1, side=60)[0]
WEST_THIRD = np.indices(LABELS.shape)[1] < 20


def leakage(image, labels, project):
    """Of a second scene, when the first is trained on in its western third."""
    np.save(project / "train.npy", WEST_THIRD)
    first, second = Scene(IMAGE, LABELS), Scene(image, labels)
    rule = FixedSplit(first, lambda _: second, project / "train.npy", test_scene="second", force=True)
    return rule.draw(0).leakage


def near_training(labels, columns):
    return 100 * (columns[labels > 0] < 28).mean()


@pytest.mark.parametrize(
    "change",
    [
        lambda array: array,
        lambda array: array[7:50, 13:],
        lambda array: np.rot90(array[:, 5:45]),
        lambda array: array[::-1],
        lambda array: np.concatenate([array[:, 30:], array[:, :30]], axis=1),
    ],
    ids=["same", "cropped", "turned", "mirrored", "rearranged"],
)
@pytest.mark.parametrize("units", [lambda values: values, lambda values: (1000 * values + 9000).astype(np.uint16)])
def test_a_scene_that_repeats_the_training_scene_shows_it(project, change, units):
    found = leakage(units(change(IMAGE)), change(LABELS), project)
    expected = near_training(change(LABELS), change(np.indices(LABELS.shape)[1]))
    assert found["split/overlap"] == pytest.approx(expected, abs=3)
    assert found["split/same_field"] > 10


@pytest.mark.parametrize("change", [lambda array: array[::2, ::2], lambda array: array.repeat(2, 0).repeat(2, 1)])
def test_so_does_one_with_other_pixel_sizes(project, change):
    expected = near_training(change(LABELS), change(np.indices(LABELS.shape)[1]))
    assert leakage(change(IMAGE), change(LABELS), project)["split/overlap"] == pytest.approx(expected, abs=1)


def test_values_that_are_equal_by_chance_are_no_repeat():
    first, second = (Scene(image[..., :3].round(1), LABELS) for image in (IMAGE, OTHER))
    assert locate(first, second) is None


def test_only_the_repeated_part_of_a_scene_counts(project):
    mixed = np.where(np.indices(LABELS.shape)[0, ..., None] < 30, IMAGE, OTHER)
    whole = near_training(LABELS, np.indices(LABELS.shape)[1])
    assert leakage(mixed, LABELS, project)["split/overlap"] == pytest.approx(whole / 2, abs=3)


def test_another_flight_with_the_same_stripes_is_not_a_repeat_and_its_leakage_is_blank(home, project):
    stripes = 20 * np.random.RandomState(2).normal(size=(1, 60, 6))
    np.save("a.npy", IMAGE + stripes)
    np.save("b.npy", OTHER + stripes)
    np.save("labels.npy", LABELS)
    split = {"name": "fixed", "test_scene": FIELD | {"name": "b", "image": "b.npy"}}
    frame = run_here(study("svm", datasets=[FIELD | {"image": "a.npy"}], splits=[split]))
    assert not any(name.startswith("split/") for name in frame)
    assert "Leakage: not known" in swathbench.report("s")


@pytest.mark.parametrize(("shift", "columns"), [(0, 60), (45, 23), (60, 8), (500, 0)])
def test_overlap_on_the_ground_is_measured(project, shift, columns):
    labels = np.indices(LABELS.shape)[0] % 2 + 1
    np.save("labels.npy", labels)
    write_geotiff("a.tif", IMAGE)
    write_geotiff("b.tif", OTHER, west=WEST + shift * PIXEL)
    split = {"name": "fixed", "test_scene": FIELD | {"name": "b", "image": "b.tif"}}
    job = plan(study("svm", datasets=[FIELD | {"image": "a.tif"}], splits=[split])).runs[0].job()
    assert job.split.leakage["split/overlap"] == pytest.approx(100 * columns / 60)


def test_a_patch_that_reaches_across_a_fixed_split_shows_in_its_row(home):
    columns = np.indices((40, 40))[1]
    np.save("labels.npy", np.indices((40, 40))[0] % 2 + 1)
    for part, mask in {"train": (columns >= 5) & (columns < 20), "val": columns < 5, "test": columns >= 20}.items():
        np.save(f"{part}.npy", mask)
    split = {"name": "fixed", "train": "train.npy", "val": "val.npy", "test": "test.npy"}
    frame = run_here(study({"name": "svm", "patch": {"grid": [1, 5]}}, "position", splits=[split]))
    assert list(frame["split/in_patches"]) == [0, 10, 0]
    assert list(frame["split/fitted_on_test"].fillna(-1)) == [100, 100, -1]
    assert "A row above 0 is transductive" in swathbench.report("s")
