import h5py
import numpy as np
import pytest
import rasterio
import scipy.io

from swathbench import InputError
from swathbench.datasets.files import files

from support import small_scene


def write_geotiff(path, array, west=500_000, **profile):
    bands = np.moveaxis(np.atleast_3d(array), -1, 0)
    grid = {"crs": "EPSG:32616", "transform": rasterio.Affine(20, 0, west, 0, -20, 4_000_000)}
    size = {"count": bands.shape[0], "height": bands.shape[1], "width": bands.shape[2], "dtype": bands.dtype}
    with rasterio.open(path, "w", "GTiff", **size, **grid, **profile) as file:
        file.write(bands)


def write_new_matlab(path, array):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["data"] = array.T


WRITERS = {
    "é 1.npy": np.save,
    ".TIF": write_geotiff,
    "5.mat": lambda path, array: scipy.io.savemat(path, {"data": array, "wavelengths": np.arange(6)}),
    "73.mat": write_new_matlab,
}


def test_every_format_gives_the_same_scene(tmp_path):
    image, labels = (array[:30] for array in small_scene())
    digests = set()
    for ending, write in WRITERS.items():
        write(tmp_path / f"image{ending}", image)
        write(tmp_path / f"labels{ending}", labels.astype(np.float32))
        digests.add(files(tmp_path / f"image{ending}", tmp_path / f"labels{ending}").digest)
    assert len(digests) == 1


def test_declared_no_data_is_neither_a_spectrum_nor_a_class(tmp_path):
    image, labels = small_scene()
    image[:5], labels[-5:] = -9999, 255
    write_geotiff(tmp_path / "image.tif", image, nodata=-9999)
    write_geotiff(tmp_path / "labels.tif", labels.astype(np.uint8), nodata=255)
    scene = files(tmp_path / "image.tif", tmp_path / "labels.tif")
    assert scene.imagery.valid.sum() == 35 * 40
    assert np.array_equal(np.unique(np.argwhere(scene.labels >= 0)[:, 0])[[0, -1]], [5, 34])


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path, labels: write_geotiff(path, labels.astype(np.uint8), west=500_100), "differ in CRS or grid"),
        (lambda path, labels: write_geotiff(path, labels.T.astype(np.uint8)), "transposed"),
        (lambda path, labels: write_geotiff(path, labels / 2), "is no class code"),
        (lambda path, labels: path.write_bytes(b"II*\0"), "cannot read"),
    ],
)
def test_unusable_labels_are_refused(tmp_path, write, message):
    image, labels = (array[:30] for array in small_scene())
    write_geotiff(tmp_path / "image.tif", image)
    write(tmp_path / "labels.tif", labels)
    with pytest.raises(InputError, match=message):
        files(tmp_path / "image.tif", tmp_path / "labels.tif")


def test_a_data_file_is_never_unpickled(tmp_path):
    np.save(tmp_path / "image.npy", np.array([{}], object))
    with pytest.raises(InputError, match="cannot read"):
        files(tmp_path / "image.npy", tmp_path / "image.npy")


def test_indian_pines_labels_equal_the_official_file(indian_pines, real_data):
    official = scipy.io.loadmat(real_data / "scenes" / "Indian_pines_gt.mat")["indian_pines_gt"]
    assert np.array_equal(indian_pines.labels.clip(0), official)


def test_real_salinas_a(real_data):
    scene = files(real_data / "scenes" / "SalinasA_corrected.mat", real_data / "scenes" / "SalinasA_gt.mat")
    assert scene.imagery.values.shape == (83, 86, 204)
    assert np.unique(scene.labels).tolist() == [-1, 1, 10, 11, 12, 13, 14]
