import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import swathbench
from swathbench.platform.saliency.metrics import score_map, summarise

from support import command

NAMES = ("s", "f_max", "f_mean", "f_adaptive", "e_max", "e_mean", "e_adaptive", "mae", "f_weighted")
BOX, RAMP, ZEROS = (
    np.zeros((8, 8), np.uint8),
    4 * np.arange(64, dtype=np.uint8).reshape(8, 8),
    np.zeros((8, 8), np.uint8),
)
BOX[2:5, 2:6] = 255


def figures(values, mask):
    return {name.removeprefix("test/"): it for name, it in summarise([score_map(values, mask)], "test").items()}


@pytest.mark.parametrize(
    ("values", "mask", "expected"),
    [
        (
            BOX,
            BOX,
            {"s": 1, "f_max": 1, "f_mean": 0.996995, "f_adaptive": 1, "e_max": 1.015873, "mae": 0, "f_weighted": 1},
        ),
        (RAMP, BOX, {"s": 0.361833, "f_max": 0.314516, "f_adaptive": 0, "mae": 0.523810, "f_weighted": 0.240646}),
        (ZEROS, BOX, {"s": 0.40625, "f_max": 0.230769, "f_mean": 0.000901, "e_max": 0.253968, "f_weighted": 0.189540}),
        (ZEROS, ZEROS, {"s": 1, "f_max": 0, "e_mean": 1.015873, "e_adaptive": 1.015873, "mae": 0, "f_weighted": 0}),
        (RAMP, ZEROS + 255, {"s": 0.5, "f_max": 1, "f_adaptive": 0.064356, "e_max": 1, "f_weighted": 0.818913}),
    ],
)
def test_pysodmetrics_figures_where_the_rules_agree_and_matlabs_where_not(values, mask, expected):
    got = figures(values, mask > 128)
    assert {name: got[name] for name in expected} == pytest.approx(expected, abs=1e-6)


def by_definition(values, mask):
    """F, E, MAE and weighted F straight from their definitions, a pixel at a time."""
    low, span = int(values.min()), int(values.max()) - int(values.min())
    level = (values.astype(int) - low) / span if span else values / 255

    def f(marked):
        hits = (marked & mask).sum()
        return hits and 1.3 * hits / (0.3 * mask.sum() + marked.sum())

    def e(marked):
        a, b = marked - marked.mean(), mask - mask.mean()
        aligned = (1 + 2 * a * b / (a * a + b * b + 2.22e-16)) ** 2 / 4
        return (marked if mask.all() else aligned if mask.any() else ~marked).sum() / (mask.size - 1)

    error, weighted = np.abs(level - mask), 0
    if mask.any():
        distance, nearest = ndimage.distance_transform_edt(~mask, return_indices=True)
        smooth = ndimage.gaussian_filter(error[tuple(nearest)], 5, mode="constant", radius=3)
        hits = mask.sum() - np.minimum(error, smooth)[mask].sum()
        weighted = 2 * hits / (hits + (error * (2 - 0.5 ** (distance / 5)))[~mask].sum() + mask.sum())
    fs, es = [f(level >= k / 255 - 1e-12) for k in range(256)], [e(level > k / 255 + 1e-12) for k in range(256)]
    curves = {"f_max": max(fs), "f_mean": np.mean(fs), "e_max": max(es), "e_mean": np.mean(es)}
    return curves | {"mae": error.mean(), "f_weighted": weighted}


@given(
    st.integers(0, 10**6),
    st.integers(1, 14),
    st.integers(2, 14),
    st.sampled_from([0, 0.03, 0.3, 1]),
    st.sampled_from([1, 3, 256]),
)
def test_histograms_give_what_the_definitions_give_and_never_nan(seed, height, width, share, levels):
    rng = np.random.RandomState(seed)
    values, mask = rng.randint(levels, size=(height, width)).astype(np.uint8), rng.rand(height, width) < share
    got, expected = figures(values, mask), by_definition(values, mask)
    assert np.isfinite(list(got.values())).all()
    assert {name: got[name] for name in expected} == pytest.approx(expected, abs=1e-6)


def test_an_object_in_the_last_corner_has_an_s():
    mask = np.zeros((8, 8), bool)
    mask[-1, -1] = True
    assert figures(mask * np.uint8(255), mask)["s"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("ORSSD", (0.9380, 0.9129, 0.9002, 0.8875, 0.9790, 0.9746, 0.9721, 0.0098)),
        ("EORSSD", (0.9289, 0.8778, 0.8620, 0.8311, 0.9696, 0.9646, 0.9593, 0.0083)),
    ],
)
def test_corrnets_maps_give_its_published_scores(real_data, tmp_path, name, published):
    with zipfile.ZipFile(real_data / "published-maps/CorrNet.zip") as archive:
        archive.extractall(tmp_path)
    done = command(
        "score", tmp_path / "ORSSD_EORSSD_salmaps" / name, real_data / name / "test-labels", "--format", "json"
    )
    scores = json.loads(done.stdout)
    assert list(scores) == [f"test/{it}" for it in NAMES]
    assert list(scores.values())[:8] == pytest.approx(published, abs=2e-4)


def test_maps_are_scored_at_the_masks_size_and_a_missing_one_is_named(photos, project):
    (maps := project / "maps").mkdir()
    for file in (photos / "test-masks").iterdir():
        mask = Image.open(file)
        mask.resize((2 * mask.width, 2 * mask.height), Image.Resampling.NEAREST).save(maps / f"{file.stem}.BMP")
    (maps / "._00.png").write_text("not an image")
    assert swathbench.score(maps, photos / "test-masks")["test/f_max"] == pytest.approx(1)
    (maps / "03.BMP").unlink()
    with pytest.raises(swathbench.InputError, match=r"03\.png has no map"):
        swathbench.score(maps, photos / "test-masks")
