"""One private Valkey or Redis server."""

import functools
import os
import re
import socket
import time
import urllib.parse
import weakref
from collections.abc import Callable
from typing import Any, Protocol

import redis
import redis.asyncio

from lab import settings
from lab.errors import LabError
from lab.servers import binaries, config, docker_engine
from lab.servers.binaries import Release
from lab.servers.container import ServerContainer
from lab.servers.lifetime import (
    CLOSED_PORTS,
    Stoppable,
    did_not_start,
    new_password,
    note_stopped,
    stop_retrying,
)
from lab.servers.ports import CHOSEN, HOST, Port, with_bus
from lab.servers.process import ServerProcess
from lab.servers.tls import HOSTS, Authority, Certificate, tunnel
from lab.waiting import PATIENCE, eventually

_START_TIMEOUT = 30.0
# Saves a new client from looking up its own version. Older releases of redis-py lack the keyword.
_ANONYMOUS = {"driver_info": None} if redis.VERSION >= (8,) else {}


class Runtime(Protocol):
    """One run of the server program, on some backend."""

    @property
    def running(self) -> bool: ...
    def launch(self) -> None: ...
    def record(self, details: dict[str, Any]) -> None: ...
    def logs(self) -> str: ...
    def kill(self) -> None: ...
    def freeze(self, frozen: bool) -> None: ...
    def stop(self) -> None: ...


BACKENDS: dict[str, Callable[[Release, int, list[str]], Runtime]] = {
    "process": ServerProcess,
    "docker": ServerContainer,
}


class Address:
    """Somewhere to connect to, with the lab's own login."""

    host = HOST
    username = config.USER

    def __init__(self, port: int, password: str, ca_file: str | None = None) -> None:
        self.port, self.password = port, password
        self.ca_file = ca_file  # with TLS, the authority that clients are to trust
        self._clients = weakref.WeakSet[Any]()
        CLOSED_PORTS.pop(port, None)
        CHOSEN.update((str(port), config.digest(password)))

    @property
    def url(self) -> str:
        where = f"{self.username}:{self.password}@{self.host}:{self.port}"
        if self.ca_file:
            return f"rediss://{where}?ssl_ca_certs={urllib.parse.quote(self.ca_file)}"
        return f"redis://{where}"

    def client(self, **options: Any) -> redis.Redis:
        """A plain `redis.Redis`. Give `username=` or `password=` to log in as someone else."""
        self._clients.add(client := redis.Redis(**self.login(options)))
        return client

    def async_client(self, **options: Any) -> redis.asyncio.Redis:
        """A plain `redis.asyncio.Redis`."""
        self._clients.add(client := redis.asyncio.Redis(**self.login(options)))
        return client

    def login(self, options: dict[str, Any]) -> dict[str, Any]:
        """The keywords that take a redis-py client here, followed by `options`."""
        login = {"username": self.username, "password": self.password}
        if options.keys() & {*login, "credential_provider"}:
            login = {}
        tls = {"ssl": True, "ssl_ca_certs": self.ca_file} if self.ca_file else {}
        return {"host": self.host, "port": self.port, **login, **tls, **options}

    def _retire(self, thing: str) -> None:
        note_stopped(self.port, thing)
        stop_retrying(self._clients)


class Server(Address, Stoppable):
    """Starts at once, and answers by the time that it is returned."""

    def __init__(
        self,
        engine: str | None = None,
        backend: str | None = None,
        options: config.Options | None = None,
        name: str = "",
        password: str = "",
        tls: bool | Authority = False,
        version: str | None = None,
    ) -> None:
        if tls and backend == "docker":
            raise LabError('A server with TLS runs as a process. Leave out backend="docker".')
        self.release, self.backend = choose(
            engine, backend or ("process" if tls else None), version
        )
        self.engine, self.name = self.release.package, name
        password = password or new_password()
        self.stopped = self.frozen = False
        self.version = ""
        options = dict(options or {})
        clustered = options.get("cluster-enabled") in ("yes", True)
        self._bus: Port | None
        self._port, self._bus = with_bus() if clustered else (Port(), None)
        self.bus_port = self._bus and options.get("cluster-port", self._bus.number)
        self._directives = config.directives(self.release, password, options)
        self._earlier_logs = ""
        self._owns_authority = tls is True
        self._authority = tls if isinstance(tls, Authority) else Authority() if tls else None
        self.certificate: Certificate | None = None
        if self._authority:
            self._directives[:0] = config.tls_directives(self._port.number, self._authority.first)
        ca_file = self._authority.ca_file if self._authority else None
        super().__init__(self._port.number, password, ca_file)
        self._start()

    @property
    def running(self) -> bool:
        return not self.stopped and self._runtime.running

    @property
    def nodes(self) -> list[Any]:
        return [self]

    def at_least(self, version: str) -> bool:
        """Whether it is this version or a later one. Valkey's numbers go on from Redis 7.2."""
        return binaries.numbers(self.version) >= binaries.numbers(version)

    def call(self, *command: str | bytes | int) -> Any:
        """Run a command as the lab. The reply is as the server gave it, but in text."""
        return self._admin.execute_command(*command)

    def fields(self, *command: str) -> dict[str, str]:
        """The name:value lines of a report such as INFO."""
        return dict(line.split(":", 1) for line in self.call(*command).splitlines() if ":" in line)

    def logs(self) -> str:
        return self._earlier_logs + self._runtime.logs()

    def connect(self) -> socket.socket:
        """A socket that takes plain bytes, whether or not the server speaks TLS."""
        connection = socket.create_connection((self.host, self.port), PATIENCE)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return tunnel(connection) if self.certificate else connection

    def rotate_certificate(
        self, *, trusted: bool = True, hosts: tuple[str, ...] = HOSTS, expired: bool = False
    ) -> str:
        """Show new connections a new certificate, and return the file of its authority."""
        if not self._authority:
            raise LabError("This server has no certificate. Start it with tls=True.")
        if not self.at_least("7"):  # which can change a certificate and its key in one command
            raise LabError(f"The lab cannot rotate {self.release}'s certificate. Use 7.0 or later.")
        new = self._authority.issue(trusted, (hosts,) if isinstance(hosts, str) else hosts, expired)
        self.call("CONFIG", "SET", "tls-cert-file", new.file, "tls-key-file", new.file)
        self.certificate = new
        return new.ca_file

    def freeze(self) -> None:
        """Hang the server until `thaw`. Its connections stay open, and nothing is answered."""
        self._runtime.freeze(True)
        self.frozen = self.running

    def thaw(self) -> None:
        if self.frozen:
            self._runtime.freeze(False)
        self.frozen = False

    def kill(self) -> None:
        """Crash the server. `restart` brings it back."""
        CLOSED_PORTS[self.port] = "This client's server was killed. Its restart() brings it back."
        self._runtime.kill()
        self._runtime.stop()
        self.frozen = False

    def restart(self) -> None:
        """Start again at the same address, with no data and the first configuration."""
        if self.stopped:
            raise LabError("This server was stopped for good. Start another with lab.server().")
        self._runtime.stop()
        self._earlier_logs = self._runtime.logs()
        self._start()
        CLOSED_PORTS.pop(self.port, None)

    def stop(self) -> None:
        self.stopped = True
        self._retire("server")
        self._runtime.kill()  # it has nothing to save, and would see a SIGTERM only at its next tick
        self._runtime.stop()
        for port in filter(None, (self._port, self._bus)):
            port.close()
        if self._authority and self._owns_authority:
            self._authority.close()

    def __repr__(self) -> str:
        state = "running" if self.running else "stopped"
        title = f"{binaries.product(self.engine)} {self.version}"
        return f"<{title} at {self.host}:{self.port}, {state}>"

    @functools.cached_property
    def _admin(self) -> redis.Redis:
        admin = self._own_client(decode_responses=True, client_name="lab")
        admin.response_callbacks.clear()
        return admin

    def _own_client(self, **options: Any) -> redis.Redis:
        pool = redis.ConnectionPool(
            connection_class=_OwnConnection, server=self, **self.login({"protocol": 2}), **options
        )
        return redis.Redis.from_pool(pool)

    def _start(self) -> None:
        self.frozen, self.certificate = False, self._authority.first if self._authority else None
        self._runtime = runtime = BACKENDS[self.backend](self.release, self.port, self._directives)

        # Only the log proves that whatever listens on the port is ours, so it is read first.
        def listening() -> bool:
            return bool(re.search("Ready to accept connections|Sentinel ID is", runtime.logs()))

        try:
            runtime.launch()
            eventually(lambda: listening() or not runtime.running, _START_TIMEOUT)
            if not (listening() and eventually(self._answers)):
                raise did_not_start(binaries.product(self.engine), runtime.logs())
            # An image's tag floats, so only the server knows its version.
            self.version = re.findall(r" version=([^,]+),", runtime.logs())[0]
            runtime.record(self._details())
        except BaseException:
            self.stop()
            raise

    def _answers(self) -> bool:
        with self._own_client(**_ANONYMOUS) as client:
            try:
                return bool(client.ping())
            except redis.ConnectionError:
                return False

    def _details(self) -> dict[str, Any]:
        notebook = os.path.basename(os.environ.get("JPY_SESSION_NAME", "")) or "a script"
        return {
            "name": self.name,
            "notebook": notebook,
            "engine": self.engine,
            "version": self.release.version,
            "cli": str(self.release.folder / "bin" / f"{self.engine}-cli"),
            "user": self.username,
            "port": self.port,
            "password": self.password,
            "ca_file": self.ca_file,
            "started": time.time(),
        }


class _OwnConnection(redis.Connection):
    """Goes by `Server.connect`, so that no certificate can lock the lab out."""

    def __init__(self, server: Server, ssl: bool = False, ssl_ca_certs: str = "", **options: Any):
        super().__init__(**options)
        self._server = weakref.proxy(server)

    def _connect(self) -> socket.socket:
        connection: socket.socket = self._server.connect()
        return connection


def choose(
    engine: str | None = None, backend: str | None = None, version: str | None = None
) -> tuple[Release, str]:
    """The release and backend to use: the ones given, or else the environment's."""
    if (backend := backend or settings.backend()) not in BACKENDS:
        raise LabError(
            f"There is no backend {backend!r}. Set backend= or LAB_BACKEND to "
            f"{' or '.join(map(repr, BACKENDS))}."
        )
    if backend == "process":
        return binaries.resolve(engine, version), backend
    engine, wanted = binaries.asked_for(engine, version)
    image = docker_engine.IMAGES[engine]
    if wanted and not binaries.is_in_series(re.findall(r":([\d.]+)", image)[0], wanted):
        raise LabError(
            f"In Docker the lab runs only {image}. For version {wanted}, "
            'give backend="process" or unset LAB_BACKEND.'
        )
    return binaries.pinned(engine), backend
