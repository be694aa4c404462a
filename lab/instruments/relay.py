"""A relay between client and server that places a fault at an exact command.

Each client's connection gets a twin to the server, and two threads. One parses the client's bytes
into commands and passes them on one at a time, calling any `before` action first. The other copies
replies back unparsed, behind two gates: a stall shuts one, and an `after` action the other.

Since replies are not parsed, the relay learns that a command has run by making a round trip of its
own to the server, which handles what it has been sent in order. A transaction's `after` actions
wait for its EXEC.
"""

import contextlib
import math
import selectors
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NoReturn

from redis import RedisError

from lab.errors import Crash, LabError
from lab.instruments.link import Link, hang_up, receive
from lab.resp.frames import FrameReader, as_bytes, encode
from lab.servers.replicated import Replicated
from lab.servers.server import Address, Server
from lab.servers.tls import tunnel
from lab.waiting import PATIENCE, in_background

Command = list[bytes]
Action = Callable[[Command], object]

Which = str | tuple[str, ...] | Callable[[Command], object] | None

SUBSCRIBES = ("SUBSCRIBE", "PSUBSCRIBE", "SSUBSCRIBE")
_HANDSHAKE = (b"HELLO", b"AUTH", b"CLIENT")
_IDLE_STEP = 0.02


def naming(name: str | bytes) -> Callable[[Command], bool]:
    """Picks any command with this key or channel among its arguments, or in its script."""
    wanted = as_bytes(name)
    return lambda command: (
        wanted in command[1:] or (command[0].upper().startswith(b"EVAL") and wanted in command[1])
    )


class Relay(Address):
    """Connect to it as you would to the server. It passes on one command at a time.

    Given a group, it takes each new connection to whichever node is the primary then.
    """

    def __init__(self, server: Server | Replicated, port: int = 0) -> None:
        self._target = server
        server = self.server
        self._listener = socket.create_server((self.host, port))
        super().__init__(self._listener.getsockname()[1], server.password, server.ca_file)
        self._lock = threading.Lock()
        self._before, self._after = _Hooks(), _Hooks()
        self._wires: list[_Wire] = []
        self.attempts = 0  # to connect, the refused ones included
        self.attempted_at = deque[float](maxlen=100)
        self._delay = 0.0
        self._idle_limit: float | None = None
        self.closed_as_idle = 0
        self._flowing = threading.Event()
        self._flowing.set()
        self._refusing = False
        self._closed = False
        self._acceptor = in_background("relay", self._accept)

    @property
    def server(self) -> Server:
        return self._target.primary if isinstance(self._target, Replicated) else self._target

    def before(self, name: Which, action: Action, *, once: bool = False) -> None:
        """Call `action(command)` ahead of each command of this name, which waits for it.

        `name` may also be several names, or a test of the command. None stands for every command
        but those of a client's handshake.
        """
        self._before.add(name, action, once)

    def after(self, name: Which, action: Action, *, once: bool = False) -> None:
        """Call `action(command)` once the server has run the command, while its reply waits."""
        self._after.add(name, action, once)

    def delay(self, seconds: float) -> None:
        """Hold every command for this long on its way to the server."""
        self._delay = seconds

    def close_idle(self, seconds: float) -> None:
        """Close each new connection once this long has passed since its latest command."""
        if not (isinstance(seconds, int | float) and 0 < seconds < math.inf):
            raise LabError(f"Give close_idle a number of seconds above 0, not {seconds!r}.")
        self._idle_limit = seconds

    def stall(self) -> None:
        """Stop reading from the server, as a frozen client does, until `resume`."""
        self._flowing.clear()

    def resume(self) -> None:
        """End a stall, or a cut that was made `for_good`."""
        self._refusing = False
        self._flowing.set()

    def cut(self, *, for_good: bool = False) -> None:
        """Break every connection, and return once the server has run what it was already sent."""
        with self._lock:
            self._refusing = self._refusing or for_good
            wires = list(self._wires)
        for wire in wires:
            wire.cut()

    def go_silent(self) -> None:
        """Discard all traffic on today's connections, and leave them open. New ones work."""
        for wire in list(self._wires):
            wire.silent = True

    @property
    def is_silent(self) -> bool:
        """Whether no connection carries traffic."""
        return all(wire.silent for wire in list(self._wires))

    def swallow_reply(self, name: Which) -> None:
        """Let the next command of this name run, then break the link before its reply is back."""
        self.after(name, lambda _: self.cut(), once=True)

    def crash(self) -> NoReturn:
        """Die as a worker does: its connections go first, so no `finally` can tidy up."""
        self.cut(for_good=True)
        raise Crash

    def inject(self, *command: str) -> None:
        """Send a command on every connection, so the client gets a reply it did not ask for."""
        for wire in list(self._wires):
            with contextlib.suppress(OSError):
                wire.upstream.sendall(encode(*command))

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self._retire("relay")
        self._refusing = True
        with contextlib.suppress(OSError):  # closing a listener does not wake accept() everywhere
            socket.create_connection((self.host, self.port), PATIENCE).close()
        self._acceptor.join(PATIENCE)
        self.cut()  # last, so that a client which dials again at once is always refused

    def __repr__(self) -> str:
        return f"<a relay to {self.server!r}>"

    def _accept(self) -> None:
        with self._listener:
            while not self._closed:
                client, _ = self._listener.accept()
                self.attempted_at.append(time.monotonic())
                self.attempts += 1
                with self._lock:
                    try:
                        if self._refusing or not (server := self.server).running:
                            raise ConnectionRefusedError
                        wire = _Wire(client, server, self._flowing)
                    except (OSError, LabError, RedisError):
                        client.close()
                        continue
                    self._wires.append(wire)
                in_background("relay commands", self._pass_commands, wire)

    def _pass_commands(self, wire: "_Wire") -> None:
        reader, idle_limit = FrameReader(), self._idle_limit
        try:
            with contextlib.suppress(OSError, LabError):
                while True:
                    for frame in reader.feed(receive(wire.client)):
                        if not wire.silent:
                            self._pass_on(wire, frame.value, frame.raw)
                    if idle_limit and not wire.speaks_within(idle_limit):
                        break
                with self._lock:
                    self.closed_as_idle += 1
        finally:
            wire.cut()
            with self._lock:
                self._wires.remove(wire)
            wire.client.close()
            wire.upstream.close()

    def _pass_on(self, wire: "_Wire", command: Command, raw: bytes) -> None:
        name = command[0].upper()
        if self._delay:
            wire.broken.wait(self._delay)
        for action in self._before.due(command):
            action(command)
        wire.owed += [(action, command) for action in self._after.due(command)]
        wire.in_transaction = name == b"MULTI" or (
            wire.in_transaction and name not in (b"EXEC", b"DISCARD")
        )
        if wire.in_transaction or not wire.owed:
            wire.upstream.sendall(raw)
            return
        wire.released.clear()
        wire.upstream.sendall(raw)
        with Link(wire.server) as link:  # logging in and this take two turns of the server's loop
            link.call("PING")
        while wire.owed:
            action, earlier = wire.owed.pop(0)
            action(earlier)
        wire.released.set()


class _Hooks:
    def __init__(self) -> None:
        self._hooks: list[tuple[Which, Action, bool]] = []
        self._lock = threading.Lock()

    def add(self, name: Which, action: Action, once: bool) -> None:
        with self._lock:
            self._hooks.append((name, action, once))

    def due(self, command: Command) -> list[Action]:
        with self._lock:
            due = [hook for hook in self._hooks if _picks(hook[0], command)]
            self._hooks = [hook for hook in self._hooks if not (hook[2] and hook in due)]
        return [action for _, action, _ in due]


def _picks(which: Which, command: Command) -> bool:
    if callable(which):
        return bool(which(command))
    if not which:
        return command[0].upper() not in _HANDSHAKE
    names = (which,) if isinstance(which, str) else which
    return any(command[0].upper() == name.upper().encode() for name in names)


class _Wire:
    """A client's connection and its twin to the server."""

    def __init__(self, client: socket.socket, server: Server, flowing: threading.Event) -> None:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.server, self.upstream = server, server.connect()
        self.upstream.settimeout(None)
        self.client = tunnel(client, server.certificate) if server.certificate else client
        self.silent = self.in_transaction = False
        self.broken = threading.Event()
        self.owed: list[tuple[Action, Command]] = []
        self.released = threading.Event()
        self.released.set()
        self._flowing = flowing
        self._replies = in_background("relay replies", self._pass_replies)

    def speaks_within(self, seconds: float) -> bool:
        """It waits in steps, so that a pause of the whole process is not held against the client."""
        steps = math.ceil(seconds / _IDLE_STEP)
        with selectors.DefaultSelector() as selector:
            selector.register(self.client, selectors.EVENT_READ)
            return any(selector.select(seconds / steps) for _ in range(steps))

    def cut(self) -> None:
        hang_up(self.client)
        hang_up(self.upstream, socket.SHUT_WR)
        self.broken.set()
        self._replies.join(PATIENCE)  # it ends when the server has read to the end and hung up

    def _pass_replies(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                data = receive(self.upstream)
                for gate in (self.released, self._flowing):
                    while not (self.broken.is_set() or gate.wait(0.02)):
                        pass
                if not self.silent:
                    with contextlib.suppress(OSError):
                        self.client.sendall(data)
        if not self.silent:
            hang_up(self.client)
