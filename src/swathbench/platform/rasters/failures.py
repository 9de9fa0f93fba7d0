"""Words why a file could not be read."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from swathbench.platform.errors import InputError

# How the libraries say that they ran out of data, or met data that they cannot decode.
_DAMAGE = re.compile(
    r"truncat|too short|premature|unexpected end|\bEOF|ended before|end of (file|stream|data)|(could not|can't|cannot"
    r"|failed to|unable to) read|did not read|read error|error (while )?(read|decompress)|IReadBlock|missing data"
    r"|mmap length|buffer is too small|TIFFRead|TIFFFetch|CRC|corrupt|malformed|unterminated|fread"
    r"|checksum|segment too long|missing SOS|contains no image|no code-stream",
    re.IGNORECASE,
)
_OTHER_CONTENT = {
    rb"\s*<(!doctype html|html)": "is a web page, such as a failed download leaves. Download it again",
    rb"version https://git-lfs": "is a pointer of Git LFS, not the file itself. Run `git lfs pull`",
    rb"\x0e\x03\x13\x01": "is HDF4, which cannot be read here. Convert it to GeoTIFF with gdal_translate",
    rb"\x1f\x8b|Rar!|7z\xbc\xaf|BZh\d|.{257}ustar": "is an archive. Unpack it",
    rb"CDF\x05": "is NetCDF in the CDF-5 form, which cannot be read here. Convert it with nccopy -k nc4",
    rb"[-\d.e\s,;]+\Z": "is a table of numbers as text. Save it as .npy, .mat or GeoTIFF",
    rb"# Created by Octave": "is in Octave's text format. Save it with -v7",
}


@contextmanager
def explaining_failure(name: str | Path) -> Iterator[None]:
    """Turns whatever a library raises about a file into a message."""
    try:
        yield
    except InputError:
        raise
    except PermissionError:
        raise InputError(f"cannot read {name}: permission denied.") from None
    except Exception as error:
        while error.__cause__ and isinstance(error.__cause__, Exception):
            error = error.__cause__
        cause = str(error).strip() or type(error).__name__
        if _DAMAGE.search(cause.replace(str(name), "")):
            raise InputError(f"cannot read {name}, which is cut short or damaged: {cause}") from None
        raise InputError(f"cannot read {name}: {cause}") from None


def leading_bytes(path: Path) -> bytes:
    """Reads the start of a file, and refuses one that is empty."""
    with explaining_failure(path), path.open("rb") as file:
        start = file.read(1024)
    if not start:
        raise InputError(f"{path} is empty.")
    return start


def unknown_format(path: Path, otherwise: str) -> InputError:
    """Says what a file that no reader knows is, where its first bytes show it."""
    start = leading_bytes(path)
    for pattern, cause in _OTHER_CONTENT.items():
        if re.match(pattern, start, re.IGNORECASE | re.DOTALL):
            return InputError(f"{path} {cause}.")
    return InputError(f"cannot read {path}: {otherwise}")
