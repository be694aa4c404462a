"""A command line over one real connection, with a transcript."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from lab.errors import LabError
from lab.instruments.conversation import Conversation
from lab.instruments.link import Link
from lab.instruments.tail import Tail
from lab.resp.frames import Frame, encode
from lab.resp.printed import printed
from lab.resp.typed import LineError, split
from lab.servers.server import Server
from lab.waiting import eventually, in_background

REPLY_TIMEOUT = 5.0
_REFUSAL_TIMEOUT = 0.2
_DRAIN_TIMEOUT = 0.1


@dataclass(frozen=True, repr=False)
class Reply:
    """What came back. With no frames, `note` says why nothing did."""

    frames: tuple[Frame, ...] = ()
    command: Sequence[bytes] = ()
    note: str = ""

    @property
    def raw(self) -> bytes:
        return b"".join(frame.raw for frame in self.frames)

    @property
    def value(self) -> Any:
        """The last frame as plain Python."""
        if not self.frames:
            raise LabError(f"This reply has no value: {self.note.strip('()')}")
        return self.frames[-1].value

    def __repr__(self) -> str:
        return self.note or "\n".join(printed(frame, self.command) for frame in self.frames)


@dataclass(frozen=True, eq=False)
class Entry:
    """A line of the transcript. `content` becomes text only when it is shown."""

    kind: Literal["sent", "reply", "push", "note"]
    content: str | Reply
    raw: bytes = b""


class Console:
    def __init__(self, server: Server, protocol: int = 2, name: str = "console") -> None:
        self.server = server
        self.name = name
        self.changed = threading.Event()
        self._first_protocol = protocol
        self._state = threading.Condition()
        self._transcript = Tail[Entry](lambda entry: len(entry.raw))
        self._unread = Tail[Frame](lambda frame: len(frame.raw))
        self._link: Link | None = None
        self._farewell = ""
        self._connect()

    @property
    def connected(self) -> bool:
        return self._link is not None

    @property
    def closed(self) -> bool:
        """True once the console can never connect again."""
        return bool(self._farewell) or (self.server.stopped and not self.connected)

    @property
    def protocol(self) -> int:
        return self._conversation.protocol

    def send(self, line: str, timeout: float = REPLY_TIMEOUT) -> Reply:
        """Send a line as you would type it into valkey-cli, and wait for the reply."""
        if not isinstance(line, str):
            raise LabError(f'Give the command as one string, such as "GET tea", not {line!r}.')
        # What has arrived already goes above this line, unless it is a flood that never ends.
        eventually(lambda: (link := self._link) is None or link.is_drained, _DRAIN_TIMEOUT)
        with self._state:
            try:
                command = split(line)
            except LineError as error:
                return self._refuse(line, f"{error} Nothing was sent.")
            if not command:
                return Reply(note="(empty line: nothing was sent)")
            if self._link is None:
                return self._refuse(line, f"Not connected, so nothing was sent. {self._remedy()}")
            if self._conversation.waiting:
                return self._refuse(line, f"Nothing was sent. {self._still_waiting()}")
            link, conversation = self._link, self._conversation
            request = conversation.ask(command)
            self._log(Entry("sent", line, data := encode(*command)))
            silenced = conversation.waiting is None
        try:
            link.send(data)
        except OSError as error:
            self._drop(link, f"Could not send: {error}.")
        with self._state:
            if silenced and not self._state.wait_for(lambda: request.frames, _REFUSAL_TIMEOUT):
                return Reply(note="(no reply, because of CLIENT REPLY)")
            self._state.wait_for(
                lambda: conversation.waiting is not request or self._link is not link, timeout
            )
            if conversation.waiting is not request:
                return Reply(tuple(request.frames), command)
            if self._link is link:
                return Reply(note=self._still_waiting())
            return Reply(note=f"The connection closed before a reply came. {self._remedy()}")

    def wait_for_reply(self, timeout: float) -> None:
        with self._state:
            self._state.wait_for(lambda: not (self._link and self._conversation.waiting), timeout)

    def receive(self, timeout: float = REPLY_TIMEOUT) -> Reply:
        """The oldest frame that arrived unasked and has not been returned yet."""
        with self._state:
            self._state.wait_for(lambda: self._unread or not self.connected, timeout)
            if dropped := self._unread.dropped:
                self._unread.dropped = 0
                return Reply(note=f"({dropped:,} older pushes were not kept)")
            if self._unread:
                return Reply((self._unread.take(),))
            if self.connected:
                return Reply(note=f"(nothing arrived in {timeout:g} s)")
            return Reply(note=f"The connection is closed. {self._remedy()}")

    def login(self) -> Reply:
        """Log in again on the same connection, as RESET makes necessary."""
        return self.send(f"AUTH {self.server.username} {self.server.password}")

    def reconnect(self) -> None:
        """Replace the connection with a new one, which has no subscriptions."""
        if self.closed:
            raise LabError(self._remedy())
        if self._link:
            self._drop(self._link, "Hung up.")
        self._connect()
        self.note("Connected again, with no subscriptions.")

    def note(self, text: str) -> None:
        with self._state:
            self._log(Entry("note", text))

    def close(self, farewell: str = "This console was closed.") -> None:
        self._farewell = farewell
        if self._link:
            self._drop(self._link, self._remedy())
        self.changed.set()

    def transcript(self) -> tuple[list[Entry], int]:
        """The latest entries, and how many came before them."""
        with self._state:
            return list(self._transcript), self._transcript.dropped

    def status(self) -> str:
        with self._state:
            if not self.connected:
                return "disconnected"
            parts = [f"RESP{self.protocol}"]
            if count := self._conversation.subscriptions:
                parts.append(f"{count} subscription{'s' * (count > 1)}")
            if self._conversation.waiting:
                parts.append("waiting for a reply")
            if self._conversation.reply_mode != b"on":
                parts.append(f"CLIENT REPLY {self._conversation.reply_mode.decode().upper()}")
            return ", ".join(parts)

    def _connect(self) -> None:
        link = Link(self.server, self._first_protocol)
        with self._state:
            self._link, self._conversation = link, Conversation(self._first_protocol)
            self._reader = in_background(self.name, self._read, link)

    def _read(self, link: Link) -> None:
        while True:
            try:
                link.wait()
                frame = link.read()
            except TimeoutError:
                continue
            except (OSError, LabError) as error:
                cause = (
                    error if isinstance(error, LabError) else "The server closed the connection."
                )
                self._drop(link, f"{cause} {self._remedy()}")
                return
            with self._state:
                if self._link is link:
                    self._hear(frame)

    def _hear(self, frame: Frame) -> None:
        if request := self._conversation.hear(frame):
            self._log(Entry("reply", Reply((frame,), request.command), frame.raw))
            if frame.raw.startswith(b"-NOAUTH"):
                self._log(Entry("note", "Logged out. Press Log in, or call .login()."))
        else:
            self._unread.append(frame)
            self._log(Entry("push", Reply((frame,)), frame.raw))

    def _drop(self, link: Link, reason: str) -> None:
        with self._state:
            if self._link is not link:
                return
            self._link, reader = None, self._reader
            self._log(Entry("note", reason))
        link.leave(reader)

    def _refuse(self, line: str, reason: str) -> Reply:
        self._log(Entry("sent", line))
        self._log(Entry("note", reason))
        return Reply(note=reason)

    def _log(self, entry: Entry) -> None:
        self._transcript.append(entry)
        self._state.notify_all()
        self.changed.set()

    def _still_waiting(self) -> str:
        assert self._conversation.waiting
        name = self._conversation.waiting.name.decode(errors="replace").upper()
        return (
            f"Still waiting for the reply to {name}, which blocks this connection. The reply will "
            "appear in the console when it comes. To give up, press Reconnect or call .reconnect()."
        )

    def _remedy(self) -> str:
        if self._farewell:
            return f"{self._farewell} Run the cell that opens it again."
        if self.server.stopped:
            return "Its server was stopped or replaced. Run the cell that opens the console again."
        return "Press Reconnect, or call .reconnect(), for a new connection."
