"""A publisher and a subscriber at set speeds, with the subscriber's buffer sampled as it fills."""

import re
import socket
import threading
import time

from lab.errors import LabError
from lab.instruments.link import Link, receive
from lab.resp.frames import encode
from lab.servers.server import Server

MB = 1024 * 1024
HARD, SOFT, SOFT_SECONDS = 8 * MB, 2 * MB, 3
LONGEST, FASTEST = 15.0, 16.0
LIMITS = {"client-output-buffer-limit": f"pubsub {HARD} {SOFT} {SOFT_SECONDS}"}

_PAYLOAD = b"x" * 8192
_TICK = 0.02
_OVERHEAD = 64 * 1024  # the most that framing and a part-filled block add to one tick's payloads


class Bucket:
    """Speeds are in MiB a second, and may change during a run. The server must have `LIMITS`."""

    def __init__(self, server: Server, publish: float, read: float) -> None:
        for name, speed in ("publish", publish), ("read", read):
            if not (isinstance(speed, int | float) and 0 <= speed <= FASTEST):
                raise LabError(f"{name}= is from 0 to {FASTEST:g} MiB a second, not {speed!r}.")
        self.server, self.publish, self.read = server, publish, read
        self.samples: list[tuple[float, int]] = []
        self.outcome = ""
        self.dropped = False
        self.ended_at = (publish, read)  # the speeds with which the last run ended
        self.changed = threading.Event()

    @property
    def peak(self) -> int:
        return max((omem for _, omem in self.samples), default=0)

    def run(self) -> None:
        """Go on until the server drops the subscriber, or for `LONGEST` seconds."""
        self.samples, self.outcome, self.dropped = [], "", False
        try:
            with Link(self.server) as shop, Link(self.server) as reader:
                reader.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 128 * 1024)
                reader.call("SUBSCRIBE", "bucket")
                reader.socket.setblocking(False)
                self.outcome = self._pour(shop, reader)
        except (OSError, LabError):
            self.outcome = "Stopped, because this cell was run again."
        self.ended_at = (self.publish, self.read)
        self.changed.set()

    def _pour(self, shop: Link, reader: Link) -> str:
        began = last = time.monotonic()
        to_send = to_read = 0.0
        while (now := time.monotonic()) - began < LONGEST:
            # A pause of this process is not made up for in one gush.
            elapsed, last = min(now - last, 5 * _TICK), now
            to_send += self.publish * MB * elapsed
            count, to_send = divmod(to_send, len(_PAYLOAD))
            shop.send(encode("PUBLISH", "bucket", _PAYLOAD) * int(count))
            for _ in range(int(count)):
                shop.read()
            listed = re.search(rb" omem=(\d+)", shop.call("CLIENT", "LIST", "TYPE", "pubsub").value)
            if not listed:
                self.dropped = True
                limit = self._limit_reached(int(count) * len(_PAYLOAD))
                return f"The {limit} limit dropped the subscriber after {now - began:.1f} s."
            to_read += self.read * MB * elapsed
            try:
                while to_read > 0:
                    to_read -= len(receive(reader.socket))
            except (BlockingIOError, ConnectionError):
                to_read = 0
            self.samples.append((now - began, int(listed[1])))
            self.changed.set()
            time.sleep(_TICK)
        return f"The subscriber lasted the whole {LONGEST:g} s."

    def _limit_reached(self, just_published: int) -> str:
        """The server does not say which limit it enforced, but the last sample does."""
        waiting = self.samples[-1][1] if self.samples else 0
        return "hard" if waiting + just_published + _OVERHEAD >= HARD else "soft"
