"""A member of a consumer group that loses nothing when it, or a colleague, crashes."""

import logging
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from concurrent.futures import Future
from typing import Any

import redis

log = logging.getLogger(__name__)


def consume(
    client: redis.Redis,
    stream: str,
    group: str,
    consumer: str,
    handle: Callable[[dict[bytes, bytes]], object],
    stop: threading.Event,
    min_idle_ms: int = 60_000,
    max_deliveries: int = 5,
) -> None:
    """Call `handle(fields)` for this consumer's share of the entries, until `stop` is set.

    Delivery is at least once, so `handle` must be safe to repeat, and must take well under
    `min_idle_ms`. An entry that has failed `max_deliveries` times moves to `<stream>:dead`; in a
    cluster, give the stream's name a hash tag. `client` must keep redis-py's default reply shapes.

    `handle` must have finished when it returns. One that is `async`, is a generator or returns a
    future ends this call with a `TypeError`, and its entry stays pending.
    """
    commands: Any = client
    cursor, has_group = "0-0", False
    while not stop.is_set():
        try:
            if not has_group:
                _create_group(client, stream, group)
                has_group = True
            # One at a time: entries that waited in a batch would look abandoned to the others.
            cursor, entries, trimmed = commands.xautoclaim(
                stream, group, consumer, min_idle_ms, cursor, count=1
            )
            if trimmed:
                log.error("Trimmed before they were handled: %r", trimmed)
            if entries and _bury(client, stream, group, entries[0], max_deliveries):
                continue
            if not entries:
                reply = commands.xreadgroup(group, consumer, {stream: ">"}, count=1, block=200)
                entries = reply[0][1] if reply else []
            for entry_id, fields in entries:
                try:
                    result = handle(fields)
                except Exception:
                    log.exception("Entry %r failed, and stays pending", entry_id)
                else:
                    if isinstance(result, Awaitable | Generator | AsyncGenerator | Future):
                        raise TypeError(f"`handle` must finish its work, not return {result!r}.")
                    client.xack(stream, group, entry_id)
        except redis.RedisError as error:
            log.warning("Will try again: %r", error)
            has_group = False  # a restart may have taken it
            stop.wait(0.5)


def _create_group(client: redis.Redis, stream: str, group: str) -> None:
    try:
        client.xgroup_create(stream, group, id="0", mkstream=True)
    except redis.ResponseError as error:
        if "BUSYGROUP" not in str(error):
            raise


def _bury(client: Any, stream: str, group: str, entry: Any, max_deliveries: int) -> bool:
    """Move an entry to the dead letters if it has had its chances. Return whether it had."""
    entry_id, fields = entry
    pending = client.xpending_range(stream, group, entry_id, entry_id, 1)
    if not pending or pending[0]["times_delivered"] <= max_deliveries:
        return False
    client.pipeline().xadd(f"{stream}:dead", fields).xack(stream, group, entry_id).execute()
    log.error("Gave up on entry %r", entry_id)
    return True
