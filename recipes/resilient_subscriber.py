"""A subscriber that outlives its connection, and says when it may have missed something."""

import logging
import random
import threading
import time
from collections.abc import Callable, Collection, Iterator
from typing import Any

import redis

log = logging.getLogger(__name__)


def subscribe_forever(
    client: redis.Redis,
    channels: Collection[str],
    on_message: Callable[[bytes, bytes], object],
    on_resync: Callable[[], object],
    stop: threading.Event,
    heartbeat: float = 5.0,
) -> None:
    """Call `on_message(channel, payload)` until `stop` is set. Run it in a thread of its own.

    `on_resync()` is called whenever the subscriptions come into force, the first time included:
    load your state there. If it raises, it is tried again on a new connection. Keep both callbacks
    short, since nothing is read while they run. `client` must not decode responses.
    """
    if not channels:
        raise ValueError("Name at least one channel.")
    backoff = 0.05
    while not stop.is_set():
        try:
            with client.pubsub() as pubsub:
                pubsub.subscribe(*set(channels))
                for message in _read(pubsub, stop, heartbeat):
                    if message["type"] == "message":
                        try:
                            on_message(message["channel"], message["data"])
                        except Exception:
                            log.exception("Skipped a message on %r", message["channel"])
                    # This also catches the reconnects that redis-py makes without raising.
                    elif message["type"] == "subscribe" and message["data"] == len(set(channels)):
                        on_resync()
                        backoff = 0.05
        except Exception as error:
            log.warning("Not subscribed, and will try again: %r", error)
            stop.wait(random.uniform(backoff / 2, backoff))  # so that clients return out of step
            backoff = min(2 * backoff, 5.0)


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
