"""Finding the test images that are copies of training images, even if cropped or resized."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from PIL import Image

from swathbench.platform.pictures import Picture
from swathbench.platform.saliency.alignment import (
    LEAST_COSINE,
    Fingerprint,
    align,
    overlap,
    same_scene,
    same_throughout,
)
from swathbench.platform.saliency.keypoints import DESCRIPTOR_LENGTH, describe, find_keypoints, neighbours
from swathbench.platform.threads import on_threads

# Raise this with any change to what a fingerprint holds, here or in keypoints.py.
_FORMAT = 1
_DECODED_SIDE, _THUMBNAIL = 192, 64
# Keypoints are sought in a view whose area is within these limits. Enlarging further would reveal no more.
_SEARCHED_PIXELS, _MOST_ENLARGEMENT, _KEYPOINTS = (92**2, 240**2), 2, 128
# Smaller, stretched views match a crop that was resized to another aspect ratio.
_STRETCHES, _STRETCHED_PIXELS, _STRETCHED_KEYPOINTS = (1.45, 1 / 1.45), 80**2, 32
_KEYPOINT_NEIGHBOURS, _THUMBNAIL_NEIGHBOURS = 2, 8
_LEAST_THUMBNAIL_COSINE = 0.95
_ORIENTATIONS = 8
# A test image's candidates are tried until this many have failed.
_MOST_MISSES = 4


class Copy(NamedTuple):
    """The positions of two images from one photograph. `whole` means that neither is cropped or retouched."""

    train: int
    test: int
    whole: bool


@dataclass(frozen=True, eq=False)
class Fingerprints:
    """All that is needed of some images to find their copies.

    Attributes:
        names: The files' names.
        sizes: Each image's width and height.
        thumbnails: Each image as a small grey square.
        counts: How many of the keypoints belong to each image.
        frames: Each keypoint's position and scale.
        descriptors: Each keypoint's appearance.
    """

    names: list[str]
    sizes: np.ndarray
    thumbnails: np.ndarray
    counts: np.ndarray
    frames: np.ndarray
    descriptors: np.ndarray

    @classmethod
    def of(cls, pictures: Sequence[Picture], threads: int) -> Self:
        """Decodes the pictures and takes their fingerprints."""
        taken = on_threads(_fingerprint, pictures, threads)
        return cls(
            [picture.path.name for picture in pictures],
            np.array([image.size for image in taken], np.int32).reshape(-1, 2),
            np.array([image.thumbnail for image in taken], np.uint8).reshape(-1, _THUMBNAIL, _THUMBNAIL),
            np.array([len(image.frames) for image in taken], np.int32),
            np.concatenate([np.empty((0, 4), np.float16), *(image.frames for image in taken)]),
            np.concatenate([np.empty((0, DESCRIPTOR_LENGTH), np.int8), *(image.descriptors for image in taken)]),
        )

    def to_bytes(self) -> bytes:
        """Encodes the fingerprints for storage."""
        buffer = io.BytesIO()
        arrays: dict[str, Any] = {"format": _FORMAT, **vars(self)}
        np.savez(buffer, **arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Decodes what `to_bytes` wrote, and raises ValueError if it is damaged or of another format."""
        try:
            with np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False) as archive:
                arrays = dict(archive)
            if arrays.pop("format") != _FORMAT:
                raise ValueError("they are of another format")
            return cls(arrays.pop("names").tolist(), **arrays)
        # Damage surfaces as many kinds of error, from zipfile, its decompressors and numpy's header parser.
        except Exception as error:
            raise ValueError(f"the fingerprints cannot be read: {error}") from error


def find_copies(train: Fingerprints, test: Fingerprints) -> list[Copy]:
    """Finds the pairs of images that come from one photograph, in the order of the test images."""
    if not train.names or not test.names:
        return []
    originals, images = _split(train), _split(test)
    found = {(copy.test, copy.train): copy for copy in sorted(_uncropped_copies(originals, images))}
    found |= {(copy.test, copy.train): copy for copy in _identical(originals, images)}
    for at, candidates in enumerate(_candidates(train, test)):
        misses = 0
        for candidate in candidates:
            if (at, candidate) in found:
                continue
            parts = align(originals[candidate], images[at])
            if parts and same_scene(*parts):
                found[at, candidate] = Copy(candidate, at, whole=False)
            else:
                misses += 1
                if misses == _MOST_MISSES:
                    break
    return [found[pair] for pair in sorted(found)]


def _fingerprint(picture: Picture) -> Fingerprint:
    size = np.array(picture.size)
    grey = Image.fromarray(picture.rgb(_DECODED_SIDE)).convert("L")
    thumbnail = np.asarray(grey.resize((_THUMBNAIL, _THUMBNAIL), Image.Resampling.LANCZOS))
    searched = _view(grey, size, np.clip(size.prod(), *_SEARCHED_PIXELS))
    views = [find_keypoints(searched, _KEYPOINTS)]
    for stretch in _STRETCHES:
        stretched = _view(searched, size * np.sqrt([stretch, 1 / stretch]), _STRETCHED_PIXELS)
        views.append(find_keypoints(stretched, _STRETCHED_KEYPOINTS))
    frames, descriptors = map(np.concatenate, zip(*views, strict=True))
    return Fingerprint(size, thumbnail, frames.astype(np.float16), descriptors)


def _view(grey: Image.Image, size: np.ndarray, pixels: int) -> Image.Image:
    zoom = min(np.sqrt(pixels / size.prod()), _MOST_ENLARGEMENT)
    width, height = np.ceil(size * zoom).astype(int).tolist()
    return grey.resize((width, height), Image.Resampling.BICUBIC)


def _split(fingerprints: Fingerprints) -> list[Fingerprint]:
    ends = np.cumsum(fingerprints.counts)[:-1]
    frames, descriptors = np.split(fingerprints.frames, ends), np.split(fingerprints.descriptors, ends)
    return list(map(Fingerprint, fingerprints.sizes, fingerprints.thumbnails, frames, descriptors))


def _identical(originals: list[Fingerprint], images: list[Fingerprint]) -> Iterator[Copy]:
    """These need no texture to be known by. A blank image is nobody's copy."""
    known = {(*image.size.tolist(), image.thumbnail.tobytes()): at for at, image in enumerate(originals)}
    for at, image in enumerate(images):
        original = known.get((*image.size.tolist(), image.thumbnail.tobytes()))
        if original is not None and np.ptp(image.thumbnail):
            yield Copy(original, at, whole=True)


def _uncropped_copies(originals: list[Fingerprint], images: list[Fingerprint]) -> Iterator[Copy]:
    """Compares thumbnails edge to edge, also mirrored and turned. A symmetric image may pair more than once."""
    turned = [_turned(image, orientation) for image in images for orientation in range(_ORIENTATIONS)]
    stored, queries = (np.concatenate([describe(one.thumbnail) for one in part]) for part in (originals, turned))
    positions, cosines = neighbours(stored, queries, _THUMBNAIL_NEIGHBOURS)
    for query, rank in np.argwhere(cosines > _LEAST_THUMBNAIL_COSINE).tolist():
        candidate = int(positions[query, rank])
        parts = overlap(originals[candidate], turned[query], scale=np.ones(2), shift=np.zeros(2))
        if same_scene(*parts):
            yield Copy(candidate, query // _ORIENTATIONS, same_throughout(*parts))


def _turned(image: Fingerprint, orientation: int) -> Fingerprint:
    mirrored, turns = divmod(orientation, 4)
    thumbnail = np.rot90(image.thumbnail[::-1] if mirrored else image.thumbnail, turns)
    return image._replace(size=image.size[::-1] if turns % 2 else image.size, thumbnail=thumbnail)


def _candidates(train: Fingerprints, test: Fingerprints) -> Iterator[list[int]]:
    """For each test image, the training images that its keypoints vote for, the likeliest first."""
    if not len(train.descriptors) or not len(test.descriptors):
        return
    owners = np.repeat(np.arange(len(train.names)), train.counts)
    ends = np.cumsum(test.counts)[:-1]
    positions, cosines = neighbours(train.descriptors, test.descriptors, _KEYPOINT_NEIGHBOURS)
    for near, cosine in zip(np.split(positions, ends), np.split(cosines, ends), strict=True):
        # A common shape is about as near to all its neighbours, and so has little say.
        lead = cosine - np.maximum(np.median(cosine, axis=1, keepdims=True), LEAST_COSINE)
        voted, votes = np.unique(owners[near[lead > 0]], return_inverse=True)
        yield voted[np.argsort(-np.bincount(votes, lead[lead > 0]), kind="stable")].tolist()
