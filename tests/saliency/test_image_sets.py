import functools
import http.server
import shutil
import threading

import numpy as np
import pytest
import rasterio
from PIL import Image
from scipy.signal import convolve

import swathbench
from swathbench import InputError
from swathbench.datasets import orssd
from swathbench.datasets.folders import folders
from swathbench.platform.pictures import Picture
from swathbench.platform.saliency.corruptions import Corruption
from swathbench.platform.saliency.masks import foreground

from support import photo, write_photos

PIXELS, MASK = photo(np.random.RandomState(0))
WHITE = MASK * np.uint8(255)


def palette(colours):
    image = Image.fromarray(MASK.astype(np.uint8)).convert("P")
    image.putpalette(colours)
    return image


def write_deep(path, values):
    shape = {"height": values.shape[0], "width": values.shape[1], "count": values.shape[2]}
    with rasterio.open(
        path, "w", dtype="uint16", **shape, **({"photometric": "RGB"} if path.suffix == ".tif" else {})
    ) as file:
        file.write(np.moveaxis(values, -1, 0))
    return path


@pytest.mark.parametrize(
    "image",
    [
        Image.fromarray(MASK),
        Image.fromarray(MASK.astype(np.uint8)),
        Image.fromarray(MASK.astype(np.uint16)),
        Image.fromarray(MASK * np.uint16(65535)),
        Image.fromarray(np.dstack([WHITE] * 3)),
        Image.fromarray(np.dstack([WHITE, 0 * WHITE, 0 * WHITE])),
        Image.fromarray(np.dstack([WHITE] * 3 + [WHITE | 255])),
        Image.fromarray(np.dstack([WHITE | 255] * 3 + [WHITE])),
        Image.fromarray(np.dstack([0 * WHITE] * 3 + [WHITE])),
        Image.fromarray(np.where(MASK, 200, 60).astype(np.uint8)),
        palette([0, 0, 0, 128, 0, 0]),
        palette([0, 0, 0, 255, 255, 255]),
    ],
    ids=lambda image: image.mode,
)
def test_every_way_of_saving_a_mask_gives_the_same_mask(tmp_path, image):
    image.save(tmp_path / "mask.png")
    assert (foreground(Picture.read(tmp_path / "mask.png")) == MASK).all()


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("name", ["deep.png", "deep.tif"])
def test_sixteen_bits_give_the_same_image_or_ask_for_white(tmp_path, name):
    assert (Picture.read(write_deep(tmp_path / name, PIXELS * np.uint16(257))).rgb() == PIXELS).all()
    twelve_bits = write_deep(tmp_path / name, PIXELS * np.uint16(16))
    with pytest.raises(InputError, match="Set `white`"):
        Picture.read(twelve_bits).rgb()
    assert (Picture.read(twelve_bits, white=4095).rgb() == PIXELS).all()


def test_a_photograph_is_read_as_it_is_displayed(tmp_path):
    (exif := Image.Exif())[274] = 6
    Image.fromarray(np.rot90(PIXELS)).save(tmp_path / "a.jpg", exif=exif, quality=95)
    picture = Picture.read(tmp_path / "a.jpg")
    assert picture.size == MASK.shape[::-1]
    assert picture.rgb()[MASK].mean() > 180


@pytest.mark.parametrize(
    "layout",
    [
        ("train-images", "train-labels", "test-images", "test-labels"),
        ("Image-train", "GT-train", "Image-test", "GT-test"),
        ("trainset/images", "trainset/gt", "testset/images", "testset/masks"),
        ("x/train/Image", "x/train/GT", "x/test/Image", "x/test/GT"),
        ("train_Image", "train_GT", "test_Image", "test_GT"),
        ("images/train", "masks/train", "images/test", "masks/test"),
    ],
    ids=lambda layout: layout[0],
)
def test_every_layout_gives_the_same_dataset(tmp_path, photos, layout):
    write_photos(root := tmp_path / "data" / "ors-4199", layout)
    (root / layout[0] / "Thumbs.db").write_text("stray")
    (root / layout[1] / "._01.png").write_text("stray")
    (root / layout[2] / "01.png").rename(root / layout[2] / "01.PNG")
    assert orssd.orsi_4199(tmp_path / "data").digest == folders(root).digest == folders(photos).digest


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda root: (root / "train-masks/04.png").unlink(), r"04\.png has no mask"),
        (lambda root: (root / "test-images/02.png").unlink(), r"02\.png has no image"),
        (lambda root: Image.new("L", (9, 7)).save(root / "test-masks/01.png"), r"01\.png is 9×7"),
        (lambda root: (root / "test-images/01.png").write_text("x"), r"01\.png: it is not a grey or colour image"),
        (lambda root: Image.new("L", (9, 7)).save(root / "test-masks/01.jpg"), "have the same name"),
        (lambda root: shutil.rmtree(root / "test-masks"), "no folder of test masks"),
        (lambda root: shutil.copytree(root / "test-masks", root / "test-gt"), "both look like test masks"),
        (lambda root: Image.new("1", (9000, 9000)).save(root / "test-images/01.png"), "the limit"),
    ],
)
def test_a_bad_pair_is_named(photos, spoil, message):
    spoil(photos)
    with pytest.raises(InputError, match=message):
        folders(photos)


def test_a_copy_of_a_test_image_is_dropped_from_training_even_in_another_format(photos):
    Image.open(photos / "test-images/00.png").save(photos / "train-images/copy (1).jpg", quality=92)
    shutil.copy(photos / "test-masks/00.png", photos / "train-masks/copy (1).png")
    images = folders(photos)
    assert len(images.photos.train.images) == 20
    assert "copy (1).jpg = 00.png" in images.notes[0]
    assert "copy (1).jpg" in swathbench.inspect(photos)


def test_the_real_benchmarks(real_data):
    for load, train, test in ((orssd.orssd, 599, 200), (orssd.eorssd, 1399, 600)):
        images = load(real_data)
        assert (len(images.photos.train.images), len(images.test.images)) == (train, test)
        assert "0003.jpg = 0005.jpg" in images.dropped[0]


def test_fetch_unpacks_the_archive(tmp_path):
    write_photos(tmp_path / "packed" / "ORSSD dataset")
    shutil.make_archive(tmp_path / "served" / "ORSSD dataset", "zip", tmp_path / "packed")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        swathbench.fetch("orssd", mirrors=[f"http://127.0.0.1:{server.server_port}"], data=tmp_path / "data")
        server.shutdown()
    assert len(orssd.orssd(tmp_path / "data").test.images) == 6
    with pytest.raises(InputError, match="data fetch eorssd"):
        orssd.eorssd(tmp_path / "data")


def test_corruptions_follow_imagenet_c():
    grey = np.full((200, 200, 3), 128, np.uint8)
    assert Corruption("gaussian-noise", 2)(grey).std() == pytest.approx(0.12 * 255, rel=0.02)
    mean = PIXELS.mean(axis=(0, 1))
    assert np.abs(Corruption("contrast", 3)(PIXELS) + 0.5 - (0.2 * (PIXELS - mean) + mean)).max() < 0.501
    bell = np.exp(-(np.arange(-8, 9) ** 2) / 8)
    padded = np.pad(PIXELS, ((8, 8), (8, 8), (0, 0)), "edge")
    blurred = convolve(padded, np.outer(bell, bell)[..., None] / bell.sum() ** 2, "valid")
    assert np.abs(Corruption("gaussian-blur", 2)(PIXELS) + 0.5 - blurred).max() < 0.501


def test_corrupt_writes_the_studys_pixels_and_overwrites_nothing(photos, project):
    files = swathbench.corrupt(photos / "test-images", project / "noisy", "Gaussian-Noise", 4)
    original = np.asarray(Image.open(photos / "test-images/05.png"))
    assert (np.asarray(Image.open(files[5])) == Corruption("gaussian-noise", 4)(original)).all()
    with pytest.raises(InputError, match="already exists"):
        swathbench.corrupt(photos / "test-images", photos / "test-masks", "contrast")
