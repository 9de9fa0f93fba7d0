"""Keeps, in the user's cache folder, what is slow to work out and can always be worked out again."""

import zlib
from collections.abc import Callable
from contextlib import suppress

from platformdirs import user_cache_path


def cached_on_disk(key: str, compute: Callable[[], bytes]) -> bytes:
    """Returns what is kept under a key. zlib's checksum shows a file that is cut short or half written."""
    file = user_cache_path("swathbench") / "derived" / key
    with suppress(OSError, zlib.error):
        return zlib.decompress(file.read_bytes())
    content = compute()
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(zlib.compress(content, 1))
    return content
