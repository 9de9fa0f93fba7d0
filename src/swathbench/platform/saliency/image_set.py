"""A saliency dataset: pairs of image and mask for training and for testing."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from swathbench.platform.errors import InputError
from swathbench.platform.hashing import digest, digest_arrays
from swathbench.platform.io.cache import cached_on_disk
from swathbench.platform.layout import Table
from swathbench.platform.pictures import Picture, files_in, square
from swathbench.platform.saliency.copies import Copy, Fingerprints, find_copies
from swathbench.platform.saliency.masks import foreground, read_mask
from swathbench.platform.saliency.pairing import paired, refuse_alone
from swathbench.platform.threads import on_threads, usable_threads

_MOST_NAMED, _FEWEST_TO_CACHE = 100, 100
_CACHE_VERSION = 2
"""Raise this when the search for copies or the reading of masks changes, so that what is cached is found again."""
_MOST_FAINT_NAMED, _FAINT_SHARE = 5, 0.5
_THUMBNAIL = 16
# Saving a JPEG again moves a thumbnail's pixel, or the mean of 4×4 pixels, by less than these.
_THUMBNAIL_TOLERANCE, _DETAIL_TOLERANCE = 4, 16


@dataclass(frozen=True)
class Pairs:
    """Images and their masks, in one order."""

    images: Sequence[Picture]
    masks: Sequence[Picture]

    @classmethod
    def read(cls, files: Iterable[tuple[Path, Path]], white: int | None) -> Self:
        """Reads pairs of files and checks their sizes."""
        pairs = [(Picture.read(image, white), Picture.read(mask)) for image, mask in files]
        for image, mask in pairs:
            if image.size != mask.size:
                sizes = ["×".join(map(str, picture.size)) for picture in (image, mask)]
                turned = " A JPEG is read as its EXIF tag turns it." if image.size == mask.size[::-1] else ""
                raise InputError(f"{image.path} is {sizes[0]}, but its mask {mask.path} is {sizes[1]}.{turned}")
        return cls([image for image, _ in pairs], [mask for _, mask in pairs])

    def take(self, positions: Iterable[int]) -> "Pairs":
        """Some of the pairs."""
        chosen = list(positions)
        return Pairs([self.images[at] for at in chosen], [self.masks[at] for at in chosen])


@dataclass(frozen=True)
class Photos:
    """All that a trial is sent of a dataset: no test mask is among it."""

    train: Pairs
    test: Sequence[Picture]

    @cached_property
    def digest(self) -> str:
        """A hash of the files' content."""
        parts = content_digest(self.train.images), masks_digest(self.train.masks), content_digest(self.test)
        return digest([self.test[0].white, *parts])


class ImageSet:
    """Photographs with masks of their salient objects. A saliency dataset plugin returns one.

    A training image that is a test image in another file is dropped. One that is a resized or re-cropped copy is kept,
    so that a benchmark stays the standard one. `notes` names both kinds.

    Args:
        train: Pairs of an image file and its mask file. A tenth of them validate. With none, only models that are
            already trained can be tested.
        test: Likewise.
        white: The value that means white in 16-bit images, if it is not 65535.
        credit: Whom the tables credit for the data.
    """

    def __init__(
        self,
        train: Iterable[tuple[Path, Path]],
        test: Iterable[tuple[Path, Path]],
        *,
        white: int | None = None,
        credit: str = "",
    ) -> None:
        training, self.test, self.credit = Pairs.read(train, white), Pairs.read(test, white), credit
        twins = _duplicates(training.images, self.test.images)
        kept = training.take(at for at in range(len(training.images)) if at not in twins)
        if (training.images and len(kept.images) < 3) or not self.test.images:
            raise InputError("it needs a test image and, to train on, three images that are not test images too.")
        self.photos, self._decoded = Photos(kept, self.test.images), False
        named = ", ".join(f"{training.images[at].path.name} = {twin.path.name}" for at, twin in list(twins.items())[:5])
        self.dropped = [f"Training images dropped as copies of test images: {len(twins)} ({named})."] * bool(twins)

    @cached_property
    def notes(self) -> list[str]:
        """What tables say of faint masks, and of the training images that show test images."""
        copies = self.copies_of(self.training_fingerprints) if self.photos.train.images else []
        if not copies:
            return [*self.losses, *self.dropped]
        count, pairs = len({copy.test for copy in copies}), named_pairs(copies, self.training_fingerprints, self)
        return [
            *self.losses,
            *self.dropped,
            f"Test images that overlap a training image, as a crop or a resized copy, and are kept: {count} ({pairs}).",
        ]

    @cached_property
    def losses(self) -> list[str]:
        """Names the masks that count as empty, though they are not black."""
        parts = self.photos.train.masks, self.test.masks
        return [note for masks in parts for note in faint_masks_note(masks, _survey(masks)["faint"])]

    @cached_property
    def training_fingerprints(self) -> Fingerprints:
        """What copies of the training images are known by."""
        return _fingerprints(self.photos.train.images)

    def copies_of(self, training: Fingerprints) -> list[Copy]:
        """Finds some training images, of this dataset or another, among the test images."""

        def search() -> bytes:
            return json.dumps(find_copies(training, _fingerprints(self.test.images))).encode()

        key = [hashlib.sha256(training.to_bytes()).hexdigest(), content_digest(self.test.images)]
        return [Copy(*copy) for copy in json.loads(_remembered(key, len(self.test.images), search))]

    @cached_property
    def digest(self) -> str:
        """A hash of the files' content."""
        return digest([self.photos.digest, self.truth])

    @cached_property
    def truth(self) -> str:
        """A hash of the test masks, by which maps from outside find their table."""
        return masks_digest(self.test.masks)

    def refuse_damaged(self) -> None:
        """Decodes every image once, so that none fails only after training. The masks are decoded for the hash."""
        if not self._decoded:
            train, threads = self.photos.train, usable_threads()
            on_threads(lambda image: image.rgb(_THUMBNAIL).shape, [*self.test.images, *train.images], threads)
            self._decoded = True


def named_pairs(copies: Sequence[Copy], training: Fingerprints, images: ImageSet, most: int = _MOST_NAMED) -> str:
    """Lists copies by their files' names, the test image first."""
    pairs = [f"{images.test.images[copy.test].path.name} shows {training.names[copy.train]}" for copy in copies]
    more = f" and {len(pairs) - most:,} more pairs" if len(pairs) > most else ""
    return ", ".join(pairs[:most]) + more


def describe_images(name: str, images: ImageSet) -> Table:
    """Tells how each part was read."""
    rows = []
    for part, pairs in (("train", images.photos.train), ("test", images.test)):
        if not pairs.images:
            continue
        sides = [side for image in pairs.images for side in image.size]
        shares = on_threads(lambda mask: foreground(mask).mean(), pairs.masks, usable_threads())
        figures = len(shares), f"{min(sides)}–{max(sides)}", f"{np.mean(shares):.1%}", shares.count(0)
        rows.append([part, str(pairs.images[0].path.parent), str(pairs.masks[0].path.parent), *map(str, figures)])
    header = ["Part", "Images", "Masks", "Pairs", "Sides", "Foreground", "Empty masks"]
    return Table(name, header, rows, notes=images.notes, text_columns=3)


def paired_files(images: Path, masks: Path) -> list[tuple[Path, Path]]:
    """Pairs two folders' files by name. An image without a mask, or a mask without an image, is refused."""
    image_files, mask_files = files_in(images, "images"), files_in(masks, "masks")
    pairs = paired(image_files, mask_files, "mask")
    used = {mask for _, mask in pairs}
    refuse_alone([mask for mask in mask_files.values() if mask not in used], image_files, "image")
    return pairs


def content_digest(pictures: Iterable[Picture]) -> str:
    """Hashes files in their order. Format 1 read a turned MPO as it is stored, so its runs do not count for one."""
    return digest(
        [
            hashlib.sha256(picture.content).hexdigest() + (" turned" if picture.is_turned_mpo else "")
            for picture in pictures
        ]
    )


def masks_digest(masks: Sequence[Picture]) -> str:
    """Hashes the files, and the pixels of those that are not read the plain way, which was format 1's only one."""
    unusual = _survey(masks)["unusual"]
    return digest([content_digest(masks), unusual]) if unusual else content_digest(masks)


def faint_masks_note(masks: Sequence[Picture], faint: Sequence[int]) -> list[str]:
    """Names the masks at some positions, which have nothing above 128. Most of a set cannot be meant to be empty."""
    if not faint:
        return []
    names = ", ".join(masks[at].path.name for at in faint[:_MOST_FAINT_NAMED])
    if len(faint) > max(1, _FAINT_SHARE * len(masks)):
        folder = masks[0].path.parent
        raise InputError(
            f"most masks of {folder} have several values, all below 129 ({names}). Save them as 0 and 255."
        )
    return [f"Graded masks with nothing above 128, which count as empty: {len(faint)} ({names})."]


def _survey(masks: Sequence[Picture]) -> dict[str, Any]:
    """Reads every mask. It gives the positions of the `faint` ones, and a hash of each `unusual` one by position."""

    def look_at(picture: Picture) -> tuple[bool, str | None]:
        mask = read_mask(picture)
        return mask.is_faint, None if mask.is_plain else digest_arrays(mask.foreground)

    def survey() -> bytes:
        found = on_threads(look_at, masks, usable_threads())
        faint = [at for at, (is_faint, _) in enumerate(found) if is_faint]
        unusual = {at: pixels for at, (_, pixels) in enumerate(found) if pixels}
        return json.dumps({"faint": faint, "unusual": unusual}).encode()

    return json.loads(_remembered(["masks", content_digest(masks)], len(masks), survey))


def _fingerprints(pictures: Sequence[Picture]) -> Fingerprints:
    key = [content_digest(pictures), pictures[0].white, [picture.path.name for picture in pictures]]
    content = _remembered(key, len(pictures), lambda: Fingerprints.of(pictures, usable_threads()).to_bytes())
    return Fingerprints.from_bytes(content)


def _remembered(key: object, images: int, compute: Callable[[], bytes]) -> bytes:
    """Every `run` looks for copies and reads the masks, which takes a benchmark many seconds."""
    return cached_on_disk(digest([_CACHE_VERSION, key]), compute) if images >= _FEWEST_TO_CACHE else compute()


def _duplicates(train: Sequence[Picture], test: Sequence[Picture]) -> dict[int, Picture]:
    """Finds, by position, the training images that equal a test image but for their file format."""
    sized, train_sizes = defaultdict(list), [picture.size for picture in train]
    for picture in test:
        sized[picture.size].append(picture)
    thumbnails = {size: np.stack(list(map(_thumbnail, sized[size]))) for size in sized.keys() & set(train_sizes)}
    found = {}
    for at, (picture, size) in enumerate(zip(train, train_sizes, strict=True)):
        if size in thumbnails:
            distances = np.abs(thumbnails[size] - _thumbnail(picture)).mean(axis=1)
            for other in np.argsort(distances)[:3]:
                if distances[other] < _THUMBNAIL_TOLERANCE and _alike(picture, sized[size][other]):
                    found[at] = sized[size][other]
    return found


def _thumbnail(picture: Picture) -> np.ndarray:
    return square(picture.rgb(4 * _THUMBNAIL), _THUMBNAIL).astype(np.int16).ravel()


def _alike(first: Picture, second: Picture) -> bool:
    one, other = (np.asarray(Image.fromarray(it.rgb()).convert("L").reduce(4), np.int16) for it in (first, second))
    return bool(np.abs(one - other).max() < _DETAIL_TOLERANCE)
