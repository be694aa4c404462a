"""A subscriber that counts every message exactly and keeps the latest ones."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import hiredis

from lab.errors import LabError
from lab.instruments.link import Link, receive
from lab.instruments.tail import MAX_ITEMS, Tail
from lab.resp.frames import MESSAGES, as_bytes, encode
from lab.servers.server import Server
from lab.waiting import PATIENCE, in_background

Name = str | bytes
Names = Name | Iterable[Name]
Subscriptions = list[tuple[str, bytes]]


@dataclass(frozen=True, slots=True)
class Message:
    channel: bytes
    data: bytes
    pattern: bytes | None = None


@dataclass(frozen=True)
class Snapshot:
    """The recorder at one instant. `gaps` holds the count received before each disconnect."""

    received: int
    disconnects: int
    messages: list[Message]
    gaps: list[int]
    state: str


class Recorder:
    """Returns once the server has confirmed every subscription, and reconnects when cut off."""

    def __init__(self, server: Server, wanted: Subscriptions) -> None:
        self.server = server
        self.received = 0
        self.disconnects = 0
        self.closed = False
        self.changed = threading.Event()
        self.subscriptions = wanted
        self._state = threading.Condition()
        self._latest = Tail[list[Any]](lambda frame: len(frame[-2]) + len(frame[-1]))
        self._gaps: deque[int] = deque(maxlen=MAX_ITEMS)
        self._pongs = 0
        self._trouble = ""
        self._link: Link | None = None
        self._thread = in_background("recorder", self._run, *self._subscribe())

    @property
    def messages(self) -> list[Message]:
        """The latest messages, oldest first."""
        with self._state:
            frames = list(self._latest)
        return [Message(each[-2], each[-1], each[1] if len(each) == 4 else None) for each in frames]

    def wait_for(self, count: int, timeout: float = PATIENCE) -> None:
        """Return once `count` messages have been received in all."""
        with self._state:
            if not self._state.wait_for(lambda: self.received >= count, timeout):
                raise LabError(f"Only {self.received} of {count} messages came in {timeout:g} s.")

    def catch_up(self) -> None:
        """Return once everything published so far has been counted, or is lost for good."""
        with self._state:
            link, pongs = self._link, self._pongs
            if link is None:
                return
            with contextlib.suppress(OSError):  # the reader reports a broken link
                link.send(encode("PING"))
            if not self._state.wait_for(
                lambda: self._pongs > pongs or self._link is not link, PATIENCE
            ):
                raise LabError(f"The server did not answer a PING in {PATIENCE:g} s.")

    def snapshot(self) -> Snapshot:
        with self._state:
            state = "closed" if self.closed else "listening" if self._link else self._trouble
            return Snapshot(self.received, self.disconnects, self.messages, [*self._gaps], state)

    def close(self) -> None:
        with self._state:
            self.closed, link = True, self._link
        if link:
            link.leave(self._thread)
        self._thread.join(PATIENCE)

    def _subscribe(self) -> tuple[Link, hiredis.Reader]:
        link, reader = Link(self.server), hiredis.Reader()
        try:
            # Replies keep their order, so the answer to PING follows the last confirmation.
            link.send(b"".join(encode(*pair) for pair in self.subscriptions) + encode("PING"))
            pongs = self._pongs
            while self._pongs == pongs:
                self._read(link, reader)
        except BaseException:
            link.close()
            raise
        with self._state:
            self._link = link
        self.changed.set()
        return link, reader

    def _run(self, link: Link, reader: hiredis.Reader) -> None:
        while True:
            with contextlib.suppress(OSError, LabError), link:
                if self.closed:  # while it was subscribing again
                    link.close()
                while True:
                    with contextlib.suppress(TimeoutError):
                        self._read(link, reader)
            self._lose_link()
            if (again := self._resubscribe()) is None:
                break
            link, reader = again
        self.closed = True
        self.changed.set()

    def _lose_link(self) -> None:
        with self._state:
            self._link, self._trouble = None, "disconnected"
            if not self.closed:
                self.disconnects += 1
                self._gaps.append(self.received)
            self._state.notify_all()

    def _resubscribe(self) -> tuple[Link, hiredis.Reader] | None:
        while not (self.closed or self.server.stopped):
            try:
                return self._subscribe()
            except (OSError, LabError) as error:
                self._trouble = f"disconnected: {error}"
                self.changed.set()
                time.sleep(0.1)
        return None

    def _read(self, link: Link, reader: hiredis.Reader) -> None:
        """Take in one read's worth of frames. hiredis parses them, to keep up with a flood."""
        reader.feed(receive(link.socket))
        batch: list[list[Any]] = []
        pongs = 0
        try:
            while (frame := reader.gets()) is not False:
                if isinstance(frame, hiredis.ReplyError):
                    raise LabError(f"The server refused the subscription: {frame}")
                if frame[0] in MESSAGES:
                    batch.append(frame)
                elif frame[0] == b"pong":
                    pongs += 1
        finally:
            with self._state:
                self._latest.append(*batch)
                self.received += len(batch)
                self._pongs += pongs
                self._state.notify_all()
            self.changed.set()


def subscriptions(
    channels: Names = (), patterns: Names = (), shard_channels: Names = ()
) -> Subscriptions:
    """Each subscription as a command and a name."""
    pairs = []
    for command, names in (
        ("SUBSCRIBE", channels),
        ("PSUBSCRIBE", patterns),
        ("SSUBSCRIBE", shard_channels),
    ):
        for name in [names] if isinstance(names, Name) else names:
            if not isinstance(name, Name):
                raise LabError(f"A channel or pattern is a str or bytes, not {name!r}.")
            pairs.append((command, as_bytes(name)))
    if not pairs:
        raise LabError("Nothing to watch. Name a channel, or give patterns= or shard_channels=.")
    return pairs
