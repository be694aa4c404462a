"""A local cache that stays right through disconnects, and through races with its own loads."""

import logging
import threading
import time
from collections import OrderedDict
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from typing import Any

import redis

log = logging.getLogger(__name__)


class CoherentCache:
    """Caches `load(key)`. Writers save a change, then publish its key on `invalidate`.

    Run `listen` in a thread of its own; `get` is safe in any thread. `ttl` bounds the staleness
    where nothing else can: a writer that died before publishing, or a link that died in silence.
    If `load` is `async`, or a generator, `get` raises a `TypeError`.
    """

    def __init__(
        self, client: redis.Redis, load: Callable[[str], Any], ttl: float = 60, size: int = 10_000
    ) -> None:
        self._client, self._load, self._ttl, self._size = client, load, ttl, size
        self._lock = threading.Lock()
        self._entries: OrderedDict[str, tuple[Any, float]] = OrderedDict()
        self._tickets: dict[str, object] = {}  # the load that may store each key
        self._subscribed = False

    def get(self, key: str) -> Any:
        began, ticket = time.monotonic(), object()
        with self._lock:
            if key in self._entries and began < self._entries[key][1]:
                self._entries.move_to_end(key)
                return self._entries[key][0]
            if self._subscribed:
                ticket = self._tickets.setdefault(key, ticket)
        try:
            value = self._load(key)  # outside the lock, so that invalidations get through
            if isinstance(value, Awaitable | Generator | AsyncGenerator):
                raise TypeError(f"`load` must return the value itself, not {value!r}.")
            with self._lock:
                if self._tickets.get(key) is ticket:
                    self._entries[key] = (value, began + self._ttl)
                    if len(self._entries) > self._size:
                        self._entries.popitem(last=False)
            return value
        finally:
            with self._lock:
                if self._tickets.get(key) is ticket:
                    del self._tickets[key]

    def listen(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                with self._client.pubsub() as pubsub:
                    pubsub.subscribe("invalidate")
                    while not stop.is_set():
                        match pubsub.get_message(timeout=0.1):
                            case {"type": "message", "data": key}:
                                self._forget(key.decode(errors="replace"))
                            case {"type": "subscribe"}:  # also after a silent reconnect
                                self._reset(subscribed=True)
            except redis.RedisError as error:
                log.warning("Not caching until subscribed again: %r", error)
            finally:
                self._reset(subscribed=False)
            stop.wait(0.2)

    def _forget(self, key: str) -> None:
        with self._lock:
            self._entries.pop(key, None)
            self._tickets.pop(key, None)

    def _reset(self, subscribed: bool) -> None:
        with self._lock:
            self._subscribed = subscribed
            self._entries.clear()
            self._tickets.clear()
