"""A relay between client and server that places a delay or a cut at an exact command."""

import contextlib
import socket
import threading
from collections.abc import Callable
from typing import Self

from lab.probes.link import hang_up, receive
from lab.resp.frames import FrameReader, ProtocolError, encode
from lab.servers.server import Address, Server
from lab.waiting import PATIENCE, in_background

Command = list[bytes]
Action = Callable[[Command], object]

_HANDSHAKE = (b"HELLO", b"AUTH", b"CLIENT")


class Relay(Address):
    """Connect to it as you would to the server. It passes on one command at a time."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.password = server.password
        self._listener = socket.create_server((self.host, 0))
        self.port = self._listener.getsockname()[1]
        self._lock = threading.Lock()
        self._actions: list[tuple[bytes | None, Action]] = []
        self._wires: list[_Wire] = []
        self._refusing = False
        self._closed = False
        self._acceptor = in_background("relay", self._accept)

    def before(self, name: str | None, action: Action) -> None:
        """Call `action` ahead of each command of this name, which is held back until it returns.

        None stands for every command but those of a client's handshake.
        """
        self._actions.append((name.upper().encode() if name else None, action))

    def inject(self, *command: str) -> None:
        """Send a command on every connection, so the client gets a reply it did not ask for."""
        for wire in list(self._wires):
            with contextlib.suppress(OSError):
                wire.upstream.sendall(encode(*command))

    def cut(self, *, for_good: bool = False) -> None:
        """Break every connection, and return once the server has run what it was already sent."""
        with self._lock:
            self._refusing = self._refusing or for_good
            wires = list(self._wires)
        for wire in wires:
            wire.cut()

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self.cut(for_good=True)
        with contextlib.suppress(OSError):  # closing a listener does not wake accept() everywhere
            socket.create_connection((self.host, self.port), PATIENCE).close()
        self._acceptor.join(PATIENCE)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _accept(self) -> None:
        with self._listener:
            while not self._closed:
                client, _ = self._listener.accept()
                with self._lock:
                    if self._refusing or not self.server.running:
                        client.close()
                        continue
                    try:
                        wire = _Wire(client, self.server)
                    except OSError:
                        client.close()
                        continue
                    self._wires.append(wire)
                in_background("relay commands", self._pass_commands, wire)

    def _pass_commands(self, wire: "_Wire") -> None:
        reader = FrameReader()
        try:
            with contextlib.suppress(OSError, ProtocolError):
                while True:
                    for frame in reader.feed(receive(wire.client)):
                        self._act(frame.value)
                        wire.upstream.sendall(frame.raw)
        finally:
            wire.cut()
            with self._lock:
                self._wires.remove(wire)
            wire.client.close()
            wire.upstream.close()

    def _act(self, command: Command) -> None:
        name = command[0].upper()
        for wanted, action in list(self._actions):
            if wanted == name or (wanted is None and name not in _HANDSHAKE):
                action(command)


class _Wire:
    """A client's connection and its twin to the server."""

    def __init__(self, client: socket.socket, server: Server) -> None:
        self.client = client
        self.upstream = socket.create_connection((server.host, server.port))
        for end in (self.client, self.upstream):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies = in_background("relay replies", self._pass_replies)

    def cut(self) -> None:
        hang_up(self.client)
        hang_up(self.upstream, socket.SHUT_WR)
        self._replies.join(PATIENCE)  # it ends when the server has read to the end and hung up

    def _pass_replies(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                data = receive(self.upstream)
                with contextlib.suppress(OSError):
                    self.client.sendall(data)
        hang_up(self.client)
