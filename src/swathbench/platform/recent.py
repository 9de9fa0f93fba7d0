"""A cache that is bounded by the size of what it holds."""

from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar
from weakref import WeakSet

T = TypeVar("T")

_caches: "WeakSet[Recent[Any]]" = WeakSet()


class Recent(Generic[T]):
    """Keeps the latest value, and earlier ones up to so many bytes."""

    def __init__(self, most_bytes: int, size: Callable[[T], int]) -> None:
        self._most_bytes, self._size = most_bytes, size
        self._values: dict[Hashable, T] = {}
        _caches.add(self)

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """Returns the kept value, or makes it."""
        found = self._values.pop(key, None)
        while sum(map(self._size, self._values.values())) > self._most_bytes:
            del self._values[next(iter(self._values))]
        self._values[key] = make() if found is None else found
        return self._values[key]


def forget_recent() -> None:
    """Empties every such cache, once a study no longer needs them."""
    for cache in _caches:
        cache._values.clear()
