"""Image and mask files: finding them in a folder, and decoding them."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from swathbench.platform.errors import InputError
from swathbench.platform.io.inputs import note_input
from swathbench.platform.rasters.failures import explaining_failure, unknown_format
from swathbench.platform.rasters.gdal import gdal_settings

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".gif")
ARRAY_SUFFIX = ".npy"
MOST_PICTURES = 50_000
MOST_PIXELS = 64_000_000
_BITS_PER_SAMPLE, _ORIENTATION = 258, 274
_PNG_DEPTH_AT, _JPEG_HEADER_BYTES = 24, 1 << 20
# Pillow calls a JPEG that holds a second picture, as many cameras' do, MPO.
_JPEG = ("JPEG", "MPO")


@dataclass(frozen=True)
class Picture:
    """A file's bytes, which are decoded only where they are used. `white` is the top of a 16-bit image's range."""

    path: Path
    content: bytes = field(repr=False)
    white: int | None = None

    @classmethod
    def read(cls, path: Path, white: int | None = None) -> Self:
        """Reads a file."""
        note_input(Path(path).parent)
        with explaining_failure(path):
            return cls(Path(path), Path(path).read_bytes(), white)

    @property
    def size(self) -> tuple[int, int]:
        """Width and height as displayed, from the header alone."""
        if self._is_deep:
            with self._opened_with_gdal() as raster:
                return raster.width, raster.height
        with self._opened() as image:
            turned = image.format in _JPEG and image.getexif().get(_ORIENTATION, 1) > 4
            return (image.height, image.width) if turned else image.size

    @property
    def is_lossy(self) -> bool:
        """Whether it is a JPEG or a lossy WebP."""
        return self.content.startswith(b"\xff\xd8") or self.content[8:16] == b"WEBPVP8 "

    @property
    def is_turned_mpo(self) -> bool:
        """Whether it is a JPEG with a second picture, which EXIF turns or mirrors."""
        if b"MPF\0" not in self.content[:_JPEG_HEADER_BYTES]:
            return False
        with self._opened() as image:
            return image.format == "MPO" and image.getexif().get(_ORIENTATION, 1) > 1

    def rgb(self, at_least: int | None = None) -> np.ndarray:
        """Returns uint8 [H, W, 3]. Given a side, a JPEG is decoded at a fraction of its size, which is faster."""
        values = self.channels(at_least)
        values = values[..., :3] if values.shape[2] > 2 else values[..., :1].repeat(3, axis=2)
        if values.dtype == np.uint8:
            return values
        if values.dtype != np.uint16:
            raise InputError(f"{self.path} holds {values.dtype} values. Save it with 8 or 16 unsigned bits.")
        if self.white is None and 0 < values.max() < 4096:
            raise InputError(
                f"{self.path} is 16-bit but its brightest value is {values.max()}, so it may be dark or use fewer "
                "bits. Set `white` to the value that means white, such as 4095."
            )
        return np.minimum(values.astype(np.uint32) * 256 // ((self.white or 65535) + 1), 255).astype(np.uint8)

    def channels(self, at_least: int | None = None) -> np.ndarray:
        """Returns [H, W, channels] in the file's own type: grey or RGB, and then alpha if it has that."""
        if self.path.suffix.lower() == ARRAY_SUFFIX:
            return self._array()
        if self._is_deep:
            # Pillow would drop the low byte of a colour image, which is all that a 0/1 mask has.
            with self._opened_with_gdal() as raster:
                return np.moveaxis(raster.read(), 0, -1)
        with self._opened() as image:
            if at_least:
                image.draft("RGB", (at_least, at_least))
            if image.format in _JPEG:
                ImageOps.exif_transpose(image, in_place=True)
            mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
            return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))

    @property
    def _is_deep(self) -> bool:
        """Whether it has over 8 bits a sample. Pillow cannot even open some such TIFFs, as those of float64."""
        if self.content.startswith(b"\x89PNG"):
            return self.content[_PNG_DEPTH_AT : _PNG_DEPTH_AT + 1] > b"\x08"
        if not self.content.startswith((b"II", b"MM")):
            return False
        try:
            with Image.open(io.BytesIO(self.content)) as image:
                return bool(np.max(getattr(image, "tag_v2", {}).get(_BITS_PER_SAMPLE, 8)) > 8)
        except (OSError, SyntaxError, Image.DecompressionBombError):
            return True

    def _array(self) -> np.ndarray:
        with explaining_failure(self.path):
            values = np.load(io.BytesIO(self.content), allow_pickle=False).squeeze()
        if values.ndim != 2 or values.dtype.kind not in "biuf":
            raise InputError(
                f"{self.path} holds {values.dtype} of shape {values.shape}, not rows × columns of numbers."
            )
        return values[..., None]

    @contextmanager
    def _opened_with_gdal(self) -> Iterator[Any]:
        from rasterio.io import MemoryFile

        with explaining_failure(self.path), gdal_settings(), MemoryFile(self.content) as file, file.open() as raster:
            self._refuse_too_large(raster.width * raster.height)
            if raster.count > 4:
                raise InputError(f"{self.path} has {raster.count} bands, so it is not a grey or colour image.")
            yield raster

    def _refuse_too_large(self, pixels: float) -> None:
        if pixels > MOST_PIXELS:
            raise InputError(f"{self.path} has over {MOST_PIXELS:,} pixels, the limit. Cut it into tiles.") from None

    @contextmanager
    def _opened(self) -> Iterator[Image.Image]:
        try:
            with Image.open(io.BytesIO(self.content)) as image:
                self._refuse_too_large(image.width * image.height)
                yield image
        except Image.DecompressionBombError:
            self._refuse_too_large(np.inf)
        except InputError:
            raise
        except UnidentifiedImageError:
            raise unknown_format(self.path, "it is not a grey or colour image.") from None
        except (OSError, SyntaxError, ValueError) as error:
            raise InputError(f"{self.path} is cut short or damaged: {error}") from None


def files_in(folder: Path, what: str, suffixes: Sequence[str] = SUFFIXES) -> dict[str, Path]:
    """Lists a folder's images by their names without extension or case. Hidden and other files are passed over."""
    if not folder.is_dir():
        raise InputError(f"{folder}, the folder of {what}, does not exist. Check the path.")
    found: dict[str, Path] = {}
    for file in sorted(folder.iterdir()):
        if file.suffix.lower() in suffixes and not file.name.startswith(".") and file.is_file():
            if (first := found.setdefault(file.stem.casefold(), file)) != file:
                raise InputError(f"{first} and {file.name} have the same name. Remove or rename one.")
            if len(found) > MOST_PICTURES:
                raise InputError(f"{folder} has over {MOST_PICTURES:,} images, the limit.")
    if not found:
        raise InputError(f"{folder} holds no {what} ({', '.join(suffixes)}). Name the folder that has the files.")
    return dict(sorted(found.items()))


def png(pixels: np.ndarray) -> bytes:
    """Encodes uint8 [H, W] or [H, W, 3]."""
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG", compress_level=1)
    return buffer.getvalue()


def square(pixels: np.ndarray, side: int) -> np.ndarray:
    """Resizes uint8 pixels with an antialiased bilinear filter, whatever their aspect ratio."""
    return np.asarray(Image.fromarray(pixels).resize((side, side), Image.Resampling.BILINEAR))
