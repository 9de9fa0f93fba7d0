import numpy as np
import pytest
import scipy.io

import swathbench
from swathbench import InputError
from swathbench.datasets.files import files

from scene_files import PIXEL, WEST, WRITERS, write_envi, write_geotiff
from support import small_scene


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
    scene = files(tmp_path / "image.tif", tmp_path / "labels.tif", background=0)
    assert scene.imagery.valid.sum() == 35 * 40
    assert np.array_equal(np.unique(np.argwhere(scene.labels >= 0)[:, 0])[[0, -1]], [5, 34])


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (
            lambda path, labels: write_geotiff(path, labels.astype(np.uint8), west=500_100),
            "differ in origin or pixel size. Set align",
        ),
        (lambda path, labels: write_geotiff(path, labels.T.astype(np.uint8)), r"is \(40, 30\), but the image is"),
        (lambda path, labels: write_geotiff(path, labels / 2), "is no class code"),
        (lambda path, labels: write_geotiff(path, labels.astype(np.uint8), crs="EPSG:32617"), "differ in CRS"),
        (lambda path, labels: path.write_bytes(b"II*\0"), "cut short"),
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


@pytest.mark.parametrize("ending", WRITERS)
def test_a_truncated_file_is_an_error_not_zeros(tmp_path, ending):
    image, labels = small_scene()
    np.save(tmp_path / "labels.npy", labels)
    WRITERS[ending](tmp_path / f"image{ending}", image)
    data = max(tmp_path.glob("image*"), key=lambda file: file.stat().st_size)
    data.write_bytes(data.read_bytes()[:-5000])
    with pytest.raises(InputError, match="cut short"):
        files(tmp_path / f"image{ending}", tmp_path / "labels.npy")


def test_each_option_that_a_message_names_settles_it(project):
    image, labels = (array[:30] for array in small_scene())
    write_geotiff("image.tif", image)
    np.save("labels.npy", labels)
    expected = files(project / "image.tif", project / "labels.npy").digest
    np.save("first.npy", np.moveaxis(image, -1, 0))
    np.save("transposed.npy", labels.T)
    np.save("other.npy", np.where(labels, labels, 99))
    scipy.io.savemat("two.mat", {"a": image + 1, "b": image})
    write_geotiff("finer.tif", np.kron(np.pad(labels, ((0, 0), (2, 0))), np.ones((3, 3))), WEST - 2 * PIXEL, PIXEL / 3)
    for image_file, labels_file, option in [
        ("first.npy", "labels.npy", {"bands_first": True}),
        ("image.tif", "transposed.npy", {"transpose_labels": True}),
        ("two.mat", "labels.npy", {"image_key": "b"}),
        ("image.tif", "finer.tif", {"align": True}),
    ]:
        with pytest.raises(InputError, match=next(iter(option))):
            files(project / image_file, project / labels_file)
        assert files(project / image_file, project / labels_file, **option).digest == expected
    assert files(project / "image.tif", project / "other.npy", background=99).digest == expected


def test_bands_and_class_names(project):
    both = project / "image.npy", project / "labels.npy"
    for options in ({"bands": ["1-2", 4]}, {"bands": "1 - 2, 4"}, {"drop_bands": [3, "5-6"]}):
        assert np.array_equal(files(*both, **options).imagery.values, np.load("image.npy")[..., [0, 1, 3]])
    assert files(*both, class_names=["a", "b", "c"]).class_names == {3: "a", 7: "b", 11: "c"}
    with pytest.raises(InputError, match="from 1 to 6"):
        files(*both, bands=[0, 1])


def test_no_data_in_some_bands_and_a_band_that_is_mostly_missing(project):
    image = np.load("image.npy")
    image[1:, :, 2], image[5, 5, 0] = -3.4e38, -3.4e38
    np.save("image.npy", image)
    imagery = files(project / "image.npy", project / "labels.npy", nodata=-3.4e38).imagery
    assert (imagery.dead_bands, np.argwhere(~imagery.valid).tolist()) == ((2,), [[5, 5]])
    assert np.abs(imagery.values).max() < 100


def test_a_scene_too_large_for_memory_is_refused_from_its_header(project):
    write_envi(project / "huge.bsq", np.zeros((2, 2, 1)))
    (project / "huge.hdr").write_text("ENVI\nlines = 100000\nsamples = 100000\nbands = 100\ndata type = 1\n")
    with (project / "huge.bsq").open("wb") as sparse:
        sparse.truncate(10**12)
    with pytest.raises(InputError, match=r"100000×100000×100, which takes .* GiB"):
        files(project / "huge.bsq", project / "labels.npy")
    (project / "huge.bsq").unlink()


@pytest.mark.parametrize(
    ("file", "facts"),
    [
        ("Auto017.hdr", ["ENVI, uint16: 50 rows × 50 columns × 138 bands"]),
        ("Auto017.cue", ["ENVI, uint16: 50 rows × 50 columns × 138 bands"]),
        ("L7_ETMs.tif", ["GeoTIFF", "6 bands", "CRS EPSG:"]),
        ("HoustonU_gt.mat", ["MATLAB v7.3", "601 rows × 2,384 columns"]),
        ("92AV3GT.GIS", ["145 rows × 145 columns", f"{145 * 145 - 10_366:,}"]),
    ],
)
def test_inspecting_real_files(real_data, file, facts):
    described = swathbench.inspect(real_data / "formats" / file)
    assert [fact for fact in facts if fact not in described] == []


def test_inspecting_a_scene(project):
    image = np.load("image.npy")
    image[..., 1], image[..., 3], image[0, :3, 0] = np.nan, 7, np.nan
    np.save("image.npy", image)
    described = swathbench.inspect("image.npy", "labels.npy", {"class_names": {7: "wheat"}, "drop_bands": 1 + 5})
    for fact in (
        "5 bands of 6",
        "Dead bands, ignored: 2",
        "Constant bands: 4",
        "without data: 3",
        "wheat",
        "in 3 classes",
    ):
        assert fact in described
