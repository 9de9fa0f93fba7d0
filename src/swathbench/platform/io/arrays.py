"""Arrays among a run's files. A large scene's maps and masks are mostly constant, so they are stored compressed."""

import gzip
import io
from collections.abc import Mapping

import numpy as np

COMPRESSED = ".gz"
_LARGEST_PLAIN = 1 << 20


def array_file(name: str, array: np.ndarray) -> dict[str, bytes]:
    """Writes `NAME.npy`, or `NAME.npy.gz` for a large array."""
    buffer = io.BytesIO()
    if array.nbytes <= _LARGEST_PLAIN:
        np.save(buffer, array)
        return {name: buffer.getvalue()}
    with gzip.GzipFile(fileobj=buffer, mode="wb", compresslevel=4, mtime=0) as file:
        np.save(file, array)
    return {name + COMPRESSED: buffer.getvalue()}


def expanded(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Gives compressed arrays their plain names and content back."""
    return {
        name.removesuffix(COMPRESSED): gzip.decompress(content) if name.endswith(f".npy{COMPRESSED}") else content
        for name, content in files.items()
    }
