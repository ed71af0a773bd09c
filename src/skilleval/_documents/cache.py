"""Keeps the latest results, because several judges read the same file."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")


class Cache(Generic[T]):
    """A cache bounded by count and by size. When threads ask for one key at once, only one does the work."""

    def __init__(self, size_of: Callable[[T], int], max_size: int, max_count: int = 32) -> None:
        self._size_of = size_of
        self._max_size = max_size
        self._max_count = max_count
        self._values: dict[Hashable, T] = {}
        self._lock = threading.Lock()
        self._key_locks: WeakValueDictionary[Hashable, threading.Lock] = WeakValueDictionary()

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._lock:
            key_lock = self._key_locks.setdefault(key, threading.Lock())
        with key_lock:
            with self._lock:
                if key in self._values:
                    self._values[key] = self._values.pop(key)
                    return self._values[key]
            value = make()
            with self._lock:
                self._values[key] = value
                while len(self._values) > 1 and self._is_too_full():
                    del self._values[next(iter(self._values))]
            return value

    def _is_too_full(self) -> bool:
        return len(self._values) > self._max_count or sum(map(self._size_of, self._values.values())) > self._max_size
