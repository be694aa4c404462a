"""A subscriber that outlives its connection, and says when it may have missed something."""

import logging
import random
import threading
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable, Iterator
from typing import Any

import redis

log = logging.getLogger(__name__)
_NOT_RUN = (Awaitable, Generator, AsyncGenerator)  # a call that returns one has yet to do its work


def subscribe_forever(
    client: redis.Redis,
    channels: str | bytes | Iterable[str | bytes],
    on_message: Callable[[bytes, bytes], object],
    on_resync: Callable[[], object],
    stop: threading.Event,
    heartbeat: float = 5.0,
) -> None:
    """Call `on_message(channel, payload)` until `stop` is set. Run it in a thread of its own.

    `on_resync()` is called whenever the subscriptions come into force, the first time included:
    load your state there. If it raises, it is tried again on a new connection. Keep both callbacks
    short, since nothing is read while they run. One that is `async`, or a generator, ends this
    call with a `TypeError`. `client` must not decode responses.
    """
    names = [channels] if isinstance(channels, str | bytes) else channels
    if not (wanted := {name.encode() if isinstance(name, str) else name for name in names}):
        raise ValueError("Name at least one channel.")
    backoff, result = 0.05, None
    while not stop.is_set():
        try:
            with client.pubsub() as pubsub:
                pubsub.subscribe(*wanted)
                for message in _read(pubsub, stop, heartbeat):
                    if message["type"] == "message":
                        try:
                            result = on_message(message["channel"], message["data"])
                        except Exception:
                            log.exception("Skipped a message on %r", message["channel"])
                    # This also catches the reconnects that redis-py makes without raising.
                    elif message["type"] == "subscribe" and message["data"] == len(wanted):
                        result = on_resync()
                        backoff = 0.05
                    if isinstance(result, _NOT_RUN):
                        break
        except Exception as error:
            log.warning("Not subscribed, and will try again: %r", error)
            stop.wait(random.uniform(backoff / 2, backoff))  # so that clients return out of step
            backoff = min(2 * backoff, 5.0)
        if isinstance(result, _NOT_RUN):
            raise TypeError(f"A callback returned {result!r}, unrun. Give a plain function.")


def _read(pubsub: Any, stop: threading.Event, heartbeat: float) -> Iterator[dict[str, Any]]:
    """Yield what arrives. After a silence, send PING, and raise if the silence goes on."""
    deadline, pinged = time.monotonic() + heartbeat, False
    while not stop.is_set():
        if message := pubsub.get_message(timeout=min(heartbeat / 4, 0.25)):
            yield message
            deadline, pinged = time.monotonic() + heartbeat, False
        elif time.monotonic() > deadline:
            if pinged:
                raise redis.TimeoutError(f"No answer to PING in {heartbeat} s")
            pubsub.ping()
            deadline, pinged = time.monotonic() + heartbeat, True
