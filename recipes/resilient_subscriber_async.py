"""An asyncio subscriber that outlives its connection, and says when it may have missed something."""

import asyncio
import inspect
import logging
import random
import threading
from collections.abc import Callable, Collection
from typing import Any

import redis.asyncio

log = logging.getLogger(__name__)


async def subscribe_forever(
    client: redis.asyncio.Redis,
    channels: Collection[str],
    on_message: Callable[[bytes, bytes], object],
    on_resync: Callable[[], object],
    stop: asyncio.Event | threading.Event,
    heartbeat: float = 5.0,
) -> None:
    """Call `on_message(channel, payload)` until `stop` is set, or the task is cancelled.

    `on_resync()` is called whenever the subscriptions come into force, the first time included:
    load your state there. If it raises, it is tried again on a new connection. Either callback may
    be `async`. Keep both short, since nothing is read meanwhile. `client` must not decode responses.
    """
    if not (wanted := set(channels)):
        raise ValueError("Name at least one channel.")
    backoff = 0.05
    while not stop.is_set():
        try:
            async with client.pubsub() as pubsub:
                await pubsub.subscribe(*wanted)
                while not stop.is_set():
                    match await _read(pubsub, stop, heartbeat):
                        case {"type": "message", "channel": channel, "data": payload}:
                            try:
                                await _call(on_message, channel, payload)
                            except Exception:
                                log.exception("Skipped a message on %r", channel)
                        # This also catches the reconnects that redis-py makes without raising.
                        case {"type": "subscribe", "data": count} if count == len(wanted):
                            await _call(on_resync)
                            backoff = 0.05
        except Exception as error:
            log.warning("Not subscribed, and will try again: %r", error)
            await asyncio.sleep(random.uniform(backoff / 2, backoff))
            backoff = min(2 * backoff, 5.0)


async def _read(pubsub: Any, stop: asyncio.Event | threading.Event, heartbeat: float) -> Any:
    """The next thing to arrive. After a silence, send PING, and raise if the silence goes on."""
    clock = asyncio.get_running_loop().time
    for pinged in (False, True):
        if pinged:
            await pubsub.ping()
        deadline = clock() + heartbeat
        while clock() < deadline:
            message = await pubsub.get_message(timeout=min(heartbeat / 4, 0.25))
            if message or stop.is_set():
                return message
    raise redis.TimeoutError(f"No answer to PING in {heartbeat} s")


async def _call(callback: Callable[..., object], *args: object) -> None:
    if inspect.isawaitable(result := callback(*args)):
        await result
