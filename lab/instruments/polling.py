"""Measures polling against push: the same orders, noticed both ways."""

import statistics
import threading
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from lab.instruments.link import Link
from lab.servers.server import Server

# When each order is placed, in seconds from the start, after a lull. Many random orders would fall
# evenly between a poller's ticks. Six do so only if chosen: these are three pairs, mirrored about
# 1 s, so for any interval that divides a second, the two waits of a pair add up to one interval.
_MOMENTS = (0.573, 0.733, 0.867, 1.133, 1.267, 1.427)


@dataclass(frozen=True)
class Measurement:
    """`interval` is None for push. `delay` is the mean time until an order was noticed."""

    interval: float | None
    delay: float
    wasted: int


def race(server: Server, intervals: Sequence[float]) -> list[Measurement]:
    """Place six orders under a subscriber, and under one poller for each interval."""
    name = f"race:{uuid.uuid4().hex}"
    placed: list[float] = []
    over = threading.Event()

    def delay(noticed: list[float]) -> float:
        return statistics.mean(seen - sent for sent, seen in zip(placed, noticed, strict=True))

    def poll(interval: float) -> Measurement:
        noticed: list[float] = []
        wasted = 0
        with Link(server) as link:
            while len(noticed) < len(_MOMENTS) and not over.wait(
                interval - (time.monotonic() - start) % interval
            ):
                new = link.call("LLEN", name).value - len(noticed)
                noticed += [time.monotonic()] * new
                wasted += not new
        return Measurement(interval, delay(noticed), wasted)

    def listen(link: Link) -> Measurement:
        noticed = []
        for _ in _MOMENTS:
            link.read()
            noticed.append(time.monotonic())
        return Measurement(None, delay(noticed), 0)

    with Link(server) as shop, ThreadPoolExecutor(len(intervals) + 1) as pool, Link(server) as ear:
        try:
            ear.call("SUBSCRIBE", name)
            start = time.monotonic()
            runs = [pool.submit(listen, ear), *(pool.submit(poll, each) for each in intervals)]
            for moment in _MOMENTS:
                time.sleep(max(0, start + moment - time.monotonic()))
                placed.append(time.monotonic())
                shop.call("RPUSH", name, "order")
                shop.call("PUBLISH", name, "order")
            measurements = [run.result() for run in runs]
            shop.call("DEL", name)
            return measurements
        finally:
            over.set()
