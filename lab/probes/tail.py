"""The latest items of an endless stream, in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")

MAX_ITEMS = 1000
MAX_BYTES = 16 * 1024 * 1024


class Tail(Generic[T]):
    """Keeps the newest item whole, and older ones while they fit. The owner does the locking."""

    def __init__(self, size: Callable[[T], int]) -> None:
        self._size = size
        self._items: deque[T] = deque()
        self._bytes = 0
        self.dropped = 0

    def append(self, item: T) -> None:
        self._items.append(item)
        self._bytes += self._size(item)
        while len(self._items) > MAX_ITEMS or (self._bytes > MAX_BYTES and len(self._items) > 1):
            self.take()
            self.dropped += 1

    def take(self) -> T:
        item = self._items.popleft()
        self._bytes -= self._size(item)
        return item

    def __iter__(self) -> Iterator[T]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)
