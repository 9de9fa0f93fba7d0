import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from swathbench.platform.pictures import Picture, files_in
from swathbench.platform.saliency import copies
from swathbench.platform.saliency.copies import Copy, Fingerprints, find_copies

from support import photo

COUNT = 5


def fingerprints(images, file_format="PNG"):
    pictures = []
    for number, image in enumerate(images):
        buffer = io.BytesIO()
        image.save(buffer, file_format, quality=75)
        pictures.append(Picture(Path(f"{number}.{file_format.lower()}"), buffer.getvalue()))
    return Fingerprints.of(pictures, threads=2)


def box(rng):
    return Image.fromarray(photo(rng)[0])


def disc(rng, noise=15, slope=0):
    """Always at one place, so that only the noise tells two apart."""
    rows, columns = np.indices((64, 64))
    drawing = 60 + 70 * (np.hypot(rows - 30, columns - 26) < 12) + slope * rows
    pixels = drawing[..., None] + np.kron(rng.normal(0, noise, (16, 16, 3)), np.ones((4, 4, 1)))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def resized(image, across, down):
    return image.resize((round(image.width * across), round(image.height * down)))


def cropped(image, across, down):
    left, top = round(image.width * (1 - across) / 3), round(image.height * (1 - down) / 2)
    return image.crop((left, top, left + round(image.width * across), top + round(image.height * down)))


def retouched(image):
    image = image.copy()
    image.paste((255, 255, 255), (4, 4, 8, 8))
    return image


@pytest.fixture(scope="module")
def originals():
    rng = np.random.RandomState(0)
    images = [draw(rng) for draw in (box, disc) for _ in range(COUNT)]
    return images, fingerprints(images)


@pytest.mark.parametrize(
    ("edit", "file_format", "whole"),
    [
        pytest.param(lambda image: image, "JPEG", True, id="recompressed"),
        pytest.param(lambda image: resized(image, 0.5, 0.5), "PNG", True, id="halved"),
        pytest.param(lambda image: resized(image, 2, 1.2), "JPEG", True, id="stretched"),
        pytest.param(lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT), "PNG", True, id="mirrored"),
        pytest.param(lambda image: image.transpose(Image.Transpose.ROTATE_90), "PNG", True, id="turned"),
        pytest.param(lambda image: cropped(image, 0.95, 0.95), "PNG", False, id="trimmed"),
        pytest.param(lambda image: cropped(image, 0.5, 0.5), "PNG", False, id="cropped"),
        pytest.param(lambda image: cropped(image, 0.6, 0.9).resize(image.size), "JPEG", False, id="zoomed"),
        pytest.param(retouched, "PNG", False, id="retouched"),
    ],
)
def test_copies_are_found(originals, edit, file_format, whole):
    images, train = originals
    test = fingerprints(map(edit, images[::-2]), file_format)
    assert find_copies(train, test) == [Copy(len(images) - 1 - 2 * at, at, whole) for at in range(COUNT)]


def test_a_training_image_may_be_the_crop_and_may_be_repeated(originals):
    image = originals[0][0]
    train = fingerprints([cropped(image, 0.7, 0.7), *[resized(image, 2, 2)] * 3])
    assert find_copies(train, fingerprints([image])) == [Copy(at, 0, at > 0) for at in range(4)]


def test_a_blank_margin_does_not_hide_a_copy(originals):
    framed = originals[0][-1].crop((0, 0, 110, 90))
    assert find_copies(fingerprints([framed]), fingerprints([resized(framed, 2, 2)], "JPEG")) == [Copy(0, 0, True)]


@pytest.mark.parametrize(
    "draw",
    [
        box,
        disc,
        lambda rng: disc(rng, noise=1),
        lambda rng: disc(rng, noise=1, slope=1),
        lambda rng: disc(rng, noise=0),
    ],
    ids=["boxes", "discs", "faint noise", "shaded", "no noise"],
)
def test_images_that_look_alike_are_not_paired(draw):
    rng = np.random.RandomState(1)
    train, test = ([draw(rng) for _ in range(COUNT)] for _ in range(2))
    identical = {at for at, image in enumerate(test) if image in train}  # without noise, some are by chance
    assert {copy.test for copy in find_copies(fingerprints(train), fingerprints(test))} == identical


def test_a_tiny_image_pairs_only_with_itself_and_a_blank_one_with_nothing(originals):
    blank = [Image.new("L", size, tone) for size in ((1, 1), (64, 64), (5000, 2)) for tone in (0, 200)]
    odd = fingerprints([*blank, originals[0][0].resize((8, 8))])
    none = Fingerprints.from_bytes(fingerprints([]).to_bytes())
    assert find_copies(odd, odd) == [Copy(6, 6, True)]
    for train, test in ((odd, originals[1]), (originals[1], odd), (none, odd), (odd, none)):
        assert find_copies(train, test) == []


def test_stored_fingerprints_find_the_same(originals):
    images, train = originals
    stored = Fingerprints.from_bytes(train.to_bytes())
    assert stored.names == [f"{number}.png" for number in range(len(images))]
    test = fingerprints([images[3], cropped(images[7], 0.8, 0.8)])
    assert find_copies(stored, test) == [Copy(3, 0, True), Copy(7, 1, False)]


def test_damaged_fingerprints_and_other_formats_are_refused(originals, monkeypatch):
    content = originals[1].to_bytes()
    flipped = bytearray(content)
    flipped[len(content) // 2] ^= 1
    for damaged in (b"", b"text", content[:-100], bytes(flipped)):
        with pytest.raises(ValueError, match="cannot be read"):
            Fingerprints.from_bytes(damaged)
    monkeypatch.setattr(copies, "_FORMAT", copies._FORMAT + 1)
    with pytest.raises(ValueError, match="another format"):
        Fingerprints.from_bytes(content)


@pytest.mark.slow
def test_the_copies_in_eorssd(real_data):
    folders = (files_in(real_data / "EORSSD" / f"{part}-images", "images") for part in ("train", "test"))
    train, test = (Fingerprints.of([Picture.read(file) for file in files.values()], 2) for files in folders)
    found = {
        (int(test.names[at][:4]), int(train.names[other][:4])): whole for other, at, whole in find_copies(train, test)
    }
    assert {(1246, 1265), (1247, 1266), (1308, 1299)} <= found.keys()
    assert [pair for pair, whole in found.items() if whole] == [(5, 3)]
    # Two aeroplanes of one type, one airfield on two dates, and two stretches of one road.
    assert not {(784, 783), (1558, 1578), (1914, 1912)} & found.keys()
    assert len(found) < 100
