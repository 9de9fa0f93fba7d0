import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from swathbench import Scene
from swathbench.platform.classification.patches import Patches
from swathbench.platform.classification.preprocessing import preprocess

from support import small_scene


def features(image, area=None, components=4):
    return preprocess(Scene(image, np.ones(image.shape[:2])).imagery, area, components)[1]


def test_components_equal_scikit_learns(indian_pines):
    pixels = indian_pines.imagery.values.reshape(-1, 200).astype(np.float64)
    expected = StandardScaler().fit_transform(PCA(30, svd_solver="full").fit_transform(pixels))
    np.testing.assert_allclose(preprocess(indian_pines.imagery, None, 30)[1].reshape(-1, 30), expected, atol=1e-4)


def test_raw_bands_are_standardised_and_a_constant_one_is_zero():
    image = small_scene()[0]
    image[..., 2] = 0.1
    expected = StandardScaler().fit_transform(image.reshape(-1, 6).astype(np.float64))
    np.testing.assert_allclose(features(image, components="raw").reshape(-1, 6), expected, atol=1e-5)


def test_only_the_given_area_is_fitted_on():
    image, area = small_scene()[0], np.indices((40, 40))[0] < 20
    changed = np.where(area[..., None], image, image * 7 + 3)
    assert np.array_equal(features(image, area)[area], features(changed, area)[area])


def test_no_data_stays_out_and_a_dead_band_erases_nothing():
    image = small_scene()[0]
    damaged = np.dstack([image, np.full((40, 40), np.nan)])
    damaged[37:, :, 1] = np.nan
    got = features(damaged, components=30)
    assert got.shape == (40, 40, 6)
    np.testing.assert_allclose(got[:37], features(image[:37], components=30), atol=1e-4)
    assert not got[37:].any()


@pytest.mark.parametrize("side", [1, 5, 11])
def test_patches_equal_slices_of_the_padded_scene(side):
    scene = np.random.RandomState(0).rand(4, 7, 3).astype(np.float32)
    padded = np.pad(scene, ((side // 2,) * 2, (side // 2,) * 2, (0, 0)))
    index = torch.arange(28)
    cut = Patches(scene, side, torch.device("cpu")).cut(index, index % 4)
    for at, (row, column) in enumerate(np.ndindex(4, 7)):
        window = padded[row : row + side, column : column + side]
        assert np.array_equal(cut[at].permute(1, 2, 0), np.flip(window, [(), (1,), (0,), (0, 1)][at % 4]))
