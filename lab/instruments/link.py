"""A bare connection: bytes out, frames in, and no retries to hide anything."""

import contextlib
import select
import socket
import threading
from collections import deque
from typing import Self

from lab.errors import LabError
from lab.resp.frames import Frame, FrameReader, encode
from lab.servers.server import Server
from lab.waiting import PATIENCE

CHUNK = 64 * 1024


class Link:
    """A connection that is logged in as the lab's user."""

    def __init__(self, server: Server, protocol: int = 2) -> None:
        if protocol not in (2, 3):
            raise LabError(f"protocol= is the number 2 or 3, not {protocol!r}.")
        if not server.running:
            raise LabError("The server is not running. Run the lesson again from its first cell.")
        self.socket = server.connect()
        self._reader = FrameReader()
        self._frames: deque[Frame] = deque()
        self._waiting = False
        try:
            self.send(login(server, protocol))
            if (reply := self.read()).is_error:
                raise LabError(f"The server refused the login: {reply.value.decode()}")
        except BaseException:
            self.close()
            raise

    def send(self, data: bytes) -> None:
        self.socket.sendall(data)

    def read(self) -> Frame:
        """The next frame. Raises TimeoutError after a silence, and ConnectionError at the end."""
        while not self._frames:
            self._frames.extend(self._reader.feed(receive(self.socket)))
        return self._frames.popleft()

    def wait(self) -> None:
        """Until there is something to read. A reader that calls this makes `is_drained` work."""
        self._waiting = not self._frames
        while self._waiting and not self._is_readable(1000):
            pass
        self._waiting = False

    @property
    def is_drained(self) -> bool:
        """Whether the reader has dealt with all that has arrived, and is waiting for more."""
        return not self._is_readable(0) and self._waiting

    def _is_readable(self, milliseconds: int) -> bool:
        if (descriptor := self.socket.fileno()) < 0:
            return True  # a read will tell that it is closed
        (watched := select.poll()).register(descriptor, select.POLLIN)
        return bool(watched.poll(milliseconds))

    def call(self, *command: bytes | str | int) -> Frame:
        self.send(encode(*command))
        return self.read()

    def leave(self, reader: threading.Thread) -> None:
        """Close, once the server has let go of this client and `reader` has read to the end."""
        hang_up(self.socket, socket.SHUT_WR)
        if reader is not threading.current_thread():
            reader.join(PATIENCE)
        self.close()

    def close(self) -> None:
        hang_up(self.socket)
        self.socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def login(server: Server, protocol: int) -> bytes:
    return encode("HELLO", protocol, "AUTH", server.username, server.password)


def receive(connection: socket.socket) -> bytes:
    if data := connection.recv(CHUNK):
        return data
    raise ConnectionError("The server closed the connection.")


def hang_up(connection: socket.socket, how: int = socket.SHUT_RDWR) -> None:
    """End a connection and wake the thread that reads it, which `close` alone does not do."""
    with contextlib.suppress(OSError):
        connection.shutdown(how)
