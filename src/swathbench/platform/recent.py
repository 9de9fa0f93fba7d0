"""A cache that is bounded by the size of what it holds."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    """Keeps the latest value, and earlier ones up to so many bytes."""

    def __init__(self, most_bytes: int, size: Callable[[T], int]) -> None:
        self._most_bytes, self._size = most_bytes, size
        self._values: dict[Hashable, T] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """Returns the kept value, or makes it."""
        found = self._values.pop(key, None)
        while sum(map(self._size, self._values.values())) > self._most_bytes:
            del self._values[next(iter(self._values))]
        self._values[key] = make() if found is None else found
        return self._values[key]
