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
        self._items: deque[T] = deque(maxlen=MAX_ITEMS)
        self._sizes: deque[int] = deque(maxlen=MAX_ITEMS)
        self.dropped = 0

    def append(self, *items: T) -> None:
        """Many at once cost far less than one by one."""
        count = len(self._items) + len(items)
        self._items.extend(items)
        self._sizes.extend(map(self._size, items))
        excess = sum(self._sizes) - MAX_BYTES
        while excess > 0 and len(self._items) > 1:
            excess -= self._sizes[0]
            self.take()
        self.dropped += count - len(self._items)

    def take(self) -> T:
        self._sizes.popleft()
        return self._items.popleft()

    def __iter__(self) -> Iterator[T]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)
