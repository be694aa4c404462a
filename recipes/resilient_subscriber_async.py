"""An asyncio subscriber that outlives its connection, and says when it may have missed something."""

import asyncio
import inspect
import logging
import random
import threading
from collections.abc import AsyncGenerator, Callable, Generator, Iterable
from typing import Any

import redis.asyncio

log = logging.getLogger(__name__)
_NOT_RUN = (Generator, AsyncGenerator)  # a call that returns one has yet to do its work


async def subscribe_forever(
    client: redis.asyncio.Redis,
    channels: str | bytes | Iterable[str | bytes],
    on_message: Callable[[bytes, bytes], object],
    on_resync: Callable[[], object],
    stop: asyncio.Event | threading.Event,
    heartbeat: float = 5.0,
) -> None:
    """Call `on_message(channel, payload)` until `stop` is set, or the task is cancelled.

    `on_resync()` is called whenever the subscriptions come into force, the first time included:
    load your state there. If it raises, it is tried again on a new connection. Either callback may
    be `async`, but a generator ends this call with a `TypeError`. Keep both short, since nothing
    is read meanwhile. `client` must not decode responses.
    """
    names = [channels] if isinstance(channels, str | bytes) else channels
    if not (wanted := {name.encode() if isinstance(name, str) else name for name in names}):
        raise ValueError("Name at least one channel.")
    backoff, result = 0.05, None
    while not stop.is_set():
        try:
            async with client.pubsub() as pubsub:
                await pubsub.subscribe(*wanted)
                while not (stop.is_set() or isinstance(result, _NOT_RUN)):
                    match await _read(pubsub, stop, heartbeat):
                        case {"type": "message", "channel": channel, "data": payload}:
                            try:
                                result = await _call(on_message, channel, payload)
                            except Exception:
                                log.exception("Skipped a message on %r", channel)
                        # This also catches the reconnects that redis-py makes without raising.
                        case {"type": "subscribe", "data": count} if count == len(wanted):
                            result = await _call(on_resync)
                            backoff = 0.05
        except Exception as error:
            log.warning("Not subscribed, and will try again: %r", error)
            await asyncio.sleep(random.uniform(backoff / 2, backoff))
            backoff = min(2 * backoff, 5.0)
        if isinstance(result, _NOT_RUN):
            raise TypeError(f"A callback returned {result!r}, unrun. It must not `yield`.")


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


async def _call(callback: Callable[..., object], *args: object) -> object:
    if inspect.isawaitable(result := callback(*args)):
        result = await result
    while inspect.iscoroutine(result):  # an `async def` that returns another's call
        result = await result
    return result
