"""Reads RESP2 and RESP3 frames, keeping the bytes that each one came from."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from lab.errors import LabError

MAX_BYTES = 64 * 1024 * 1024
MAX_DEPTH = 32

# The labels of what is published, as against confirmations and other pushes.
MESSAGES = (b"message", b"pmessage", b"smessage")

_SIZED = frozenset("$!=")
_AGGREGATES = frozenset("*%~>")
_LINES = {
    "+": re.compile(rb"[^\r\n]*"),
    "-": re.compile(rb"[^\r\n]*"),
    ":": re.compile(rb"[+-]?\d{1,19}"),
    "(": re.compile(rb"[+-]?\d{1,4000}"),
    ",": re.compile(rb"[+-]?(\d+(\.\d+)?([eE][+-]?\d+)?|inf|nan)"),
    "#": re.compile(rb"[tf]"),
    "_": re.compile(rb""),
} | dict.fromkeys(_SIZED | _AGGREGATES, re.compile(rb"-1|\d{1,19}"))


class ProtocolError(LabError):
    """The bytes are not RESP, or a frame is past the reader's limits."""


@dataclass(frozen=True, slots=True)
class Frame:
    """One value on the wire. `kind` is its first character, and `raw` all of its bytes."""

    kind: str
    raw: bytes
    body: "bytes | tuple[Frame, ...] | None"

    @property
    def value(self) -> Any:
        """The frame as plain Python: bytes, a number, a bool, None, a list or a dict."""
        if self.body is None:
            return None
        if isinstance(self.body, tuple):
            items = [item.value for item in self.body]
            if self.kind == "%":
                return dict(zip(items[::2], items[1::2], strict=True))
            return items
        match self.kind:
            case ":" | "(":
                return int(self.body)
            case ",":
                return float(self.body)
            case "#":
                return self.body == b"t"
            case "=":
                return self.body[len(b"txt:") :]
        return self.body

    @property
    def is_error(self) -> bool:
        return self.kind in "-!"

    @property
    def label(self) -> bytes | None:
        """The word that a list starts with, such as b"message"."""
        first = self.body[0].body if isinstance(self.body, tuple) and self.body else None
        return first if isinstance(first, bytes) else None

    def __repr__(self) -> str:
        return f"Frame({self.raw!r})"


@dataclass
class _Unfinished:
    kind: str
    start: int
    count: int
    items: list[Frame] = field(default_factory=list)


class FrameReader:
    """Turns bytes, cut anywhere, into whole frames.

    >>> reader = FrameReader()
    >>> list(reader.feed(b":4")), list(reader.feed(b"2\\r\\n"))
    ([], [Frame(b':42\\r\\n')])
    """

    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self._max_bytes = max_bytes
        self._buffer = bytearray()  # always starts at the start of an outermost frame
        self._position = 0
        self._unfinished: list[_Unfinished] = []

    def feed(self, data: bytes) -> Iterator[Frame]:
        self._buffer += data
        return iter(self._next_frame, None)

    def _next_frame(self) -> Frame | None:
        while (part := self._next_part()) is not None:
            if isinstance(part, _Unfinished):
                if len(self._unfinished) == MAX_DEPTH:
                    raise ProtocolError(f"A frame is nested more than {MAX_DEPTH} deep.")
                self._unfinished.append(part)
            elif (frame := self._place(part)) is not None:
                del self._buffer[: self._position]
                self._position = 0
                return frame
        return None

    def _place(self, frame: Frame) -> Frame | None:
        """Put a frame into the aggregates around it, and return the outermost once it is full."""
        while self._unfinished:
            parent = self._unfinished[-1]
            parent.items.append(frame)
            if len(parent.items) < parent.count:
                return None
            self._unfinished.pop()
            frame = self._frame(parent.kind, parent.start, tuple(parent.items))
        return frame

    def _next_part(self) -> Frame | _Unfinished | None:
        start = self._position
        if start == len(self._buffer):
            return None
        kind = chr(self._buffer[start])
        if kind not in _LINES:
            raise ProtocolError(f"No RESP frame starts with {kind.encode('latin-1')!r}.")
        line_end = self._buffer.find(b"\r\n", start)
        end = len(self._buffer) if line_end < 0 else line_end + 2
        self._allow(end)
        if line_end < 0:
            return None
        line = bytes(self._buffer[start + 1 : line_end])
        if not _LINES[kind].fullmatch(line):
            raise ProtocolError(f"{line[:40]!r} cannot follow {kind!r} in RESP.")

        body: bytes | tuple[Frame, ...] | None = line
        if kind == "_" or (line == b"-1" and kind in _SIZED | _AGGREGATES):
            body = None
        elif kind in _SIZED:
            body_start, end = end, end + int(line) + 2
            self._allow(end)
            if end > len(self._buffer):
                return None
            if self._buffer[end - 2 : end] != b"\r\n":
                raise ProtocolError(f"A string runs past its stated {int(line)} bytes.")
            body = bytes(self._buffer[body_start : end - 2])
        elif kind in _AGGREGATES:
            count = int(line) * (2 if kind == "%" else 1)
            self._allow(end + count * len(b"_\r\n"))
            if count:
                self._position = end
                return _Unfinished(kind, start, count)
            body = ()
        self._position = end
        return self._frame(kind, start, body)

    def _frame(self, kind: str, start: int, body: bytes | tuple[Frame, ...] | None) -> Frame:
        return Frame(kind, bytes(self._buffer[start : self._position]), body)

    def _allow(self, size: int) -> None:
        if size > self._max_bytes:
            raise ProtocolError(f"A frame is larger than the limit of {self._max_bytes:,} bytes.")


def as_bytes(part: bytes | str | int) -> bytes:
    return part if isinstance(part, bytes) else str(part).encode()


def encode(*parts: bytes | str | int) -> bytes:
    """A command as a client sends it: an array of bulk strings."""
    strings = (b"$%d\r\n%s\r\n" % (len(part), part) for part in map(as_bytes, parts))
    return b"*%d\r\n%s" % (len(parts), b"".join(strings))
