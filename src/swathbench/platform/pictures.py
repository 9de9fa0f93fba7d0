"""Image and mask files: finding them in a folder, pairing them, and reading them as 8-bit pixels."""

import io
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image, ImageOps

from swathbench.platform.errors import InputError
from swathbench.platform.io.inputs import note_input

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".gif")
MOST_PICTURES = 50_000
MOST_PIXELS = 64_000_000
_BITS_PER_SAMPLE, _ORIENTATION = 258, 274
_PNG_DEPTH_AT = 24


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
        return cls(Path(path), Path(path).read_bytes(), white)

    @property
    def size(self) -> tuple[int, int]:
        """Width and height as displayed, from the header alone."""
        with self._opened() as image:
            turned = image.format == "JPEG" and image.getexif().get(_ORIENTATION, 1) > 4
            return (image.height, image.width) if turned else image.size

    def rgb(self, at_least: int | None = None) -> np.ndarray:
        """Returns uint8 [H, W, 3]. Given a side, a JPEG is decoded at a fraction of its size, which is faster."""
        values = self._channels(at_least)
        values = values[..., :3] if values.shape[2] > 2 else values[..., :1].repeat(3, axis=2)
        if values.dtype == np.uint8:
            return values
        if self.white is None and 0 < values.max() < 4096:
            raise InputError(
                f"{self.path} is 16-bit but its brightest value is {values.max()}, so it may be dark or use fewer "
                "bits. Set `white` to the value that means white, such as 4095."
            )
        return np.minimum(values.astype(np.uint32) * 256 // ((self.white or 65535) + 1), 255).astype(np.uint8)

    def grey(self) -> np.ndarray:
        """Returns a map or mask as uint8 [H, W]: its brightest channel, over black where it is transparent."""
        values = self._channels()
        if values.dtype != np.uint8:
            values = (values >> 8 * int(values.max() > 255)).astype(np.uint8)
        if values.shape[2] == 1:
            return values[..., 0]
        if values.shape[2] == 3:
            return np.maximum(np.maximum(values[..., 0], values[..., 1]), values[..., 2])
        grey, alpha = values[..., :-1].max(axis=2), values[..., -1]
        if not grey.any() and alpha.min() < alpha.max():
            return alpha
        return (grey.astype(np.uint16) * alpha // 255).astype(np.uint8)

    def mask(self) -> np.ndarray:
        """Returns bool [H, W]: above 128, as the field's evaluators have it, or above 0 in a mask such as 0 and 1."""
        grey = self.grey()
        if (top := grey.max()) > 128:
            return grey > 128
        if top and grey[grey > 0].min() < top:
            raise InputError(f"the mask {self.path} has several values, all below 129. Save it as 0 and 255.")
        return grey > 0

    def _channels(self, at_least: int | None = None) -> np.ndarray:
        with self._opened() as image:
            tiff_bits = np.max(getattr(image, "tag_v2", {}).get(_BITS_PER_SAMPLE, 8))
            if tiff_bits > 8 or (image.format == "PNG" and self.content[_PNG_DEPTH_AT] > 8):
                return self._deep_channels()
            if at_least:
                image.draft("RGB", (at_least, at_least))
            if image.format == "JPEG":
                ImageOps.exif_transpose(image, in_place=True)
            mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
            return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))

    def _deep_channels(self) -> np.ndarray:
        """Pillow would drop the low byte of a colour image, which is all that a 0/1 mask has."""
        from rasterio.io import MemoryFile

        with warnings.catch_warnings(action="ignore"), MemoryFile(self.content) as file, file.open() as raster:
            if raster.dtypes[0] != "uint16":
                raise InputError(f"{self.path} holds {raster.dtypes[0]} values. Save it with 8 or 16 unsigned bits.")
            return np.moveaxis(raster.read(), 0, -1)

    @contextmanager
    def _opened(self) -> Iterator[Image.Image]:
        try:
            with Image.open(io.BytesIO(self.content)) as image:
                if image.width * image.height > MOST_PIXELS:
                    raise Image.DecompressionBombError
                yield image
        except Image.DecompressionBombError:
            raise InputError(f"{self.path} has over {MOST_PIXELS:,} pixels, the limit. Cut it into tiles.") from None
        except (OSError, SyntaxError):
            raise InputError(f"{self.path} is not a grey or colour image, or is cut short.") from None


def files_in(folder: Path, what: str) -> dict[str, Path]:
    """Lists a folder's images by their names without extension or case. Hidden and other files are passed over."""
    if not folder.is_dir():
        raise InputError(f"{folder}, the folder of {what}, does not exist. Check the path.")
    found: dict[str, Path] = {}
    for file in sorted(folder.iterdir()):
        if file.suffix.lower() in SUFFIXES and not file.name.startswith(".") and file.is_file():
            if (first := found.setdefault(file.stem.casefold(), file)) != file:
                raise InputError(f"{first} and {file.name} have the same name. Remove or rename one.")
            if len(found) > MOST_PICTURES:
                raise InputError(f"{folder} has over {MOST_PICTURES:,} images, the limit.")
    if not found:
        raise InputError(f"{folder} holds no {what} ({', '.join(SUFFIXES)}). Name the folder that has the files.")
    return dict(sorted(found.items()))


def refuse_unmatched(files: Mapping[str, Path], partners: Mapping[str, Path], what: str) -> None:
    """Refuses the files that have no partner of the same name."""
    if alone := [file for name, file in files.items() if name not in partners]:
        others = f", nor have {len(alone) - 1} more such as {alone[-1].name}" if len(alone) > 1 else ""
        raise InputError(
            f"{alone[0]} has no {what} of the same name in {next(iter(partners.values())).parent}{others}."
        )


def png(pixels: np.ndarray) -> bytes:
    """Encodes uint8 [H, W] or [H, W, 3]."""
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG", compress_level=1)
    return buffer.getvalue()


def square(pixels: np.ndarray, side: int) -> np.ndarray:
    """Resizes uint8 pixels with an antialiased bilinear filter, whatever their aspect ratio."""
    return np.asarray(Image.fromarray(pixels).resize((side, side), Image.Resampling.BILINEAR))
