"""Several named servers that share a password and an authority, and stop together."""

import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import redis

from lab.errors import LabError
from lab.servers import config
from lab.servers.binaries import Release
from lab.servers.lifetime import CLOSED_PORTS, Stoppable, new_password, stop_retrying
from lab.servers.server import Server
from lab.servers.tls import Authority
from lab.waiting import PATIENCE, eventually

MAX_NODES = 16


class Group(Stoppable):
    noun = "group"

    def __init__(
        self, release: Release, options: config.Options, kind: type[Server], tls: bool
    ) -> None:
        self.nodes: list[Any] = []
        self.release, self._kind, self._password = release, kind, new_password()
        self._options: config.Options = {
            "repl-diskless-sync-delay": 0,
            "repl-diskless-load": "on-empty-db",  # Valkey takes a second to notice a copy on disk
            "masteruser": config.USER,
            "masterauth": self._password,
            **options,
        }
        self._started: list[Server] = []
        self._clients = weakref.WeakSet[Any]()
        self._authority = Authority() if tls else None
        self.ca_file = self._authority.ca_file if self._authority else None

    def __getitem__(self, name: str) -> Any:
        for node in self.nodes:
            if node.name == name:
                return node
        raise LabError(f"There is no node {name!r}. They are {[n.name for n in self.nodes]}.")

    @property
    def version(self) -> str:
        return self._started[0].version

    def stop(self) -> None:
        stop_retrying(self._clients)
        for node in reversed(self._started):
            died = CLOSED_PORTS.get(node.port) if not node.running else None
            node.stop()
            if died:  # an error that it caused may be on its way out of a `with` block
                CLOSED_PORTS[node.port] = died
        if self._authority:
            self._authority.close()

    def _start(self, names: Sequence[str], options: config.Options) -> list[Any]:
        def start(name: str) -> Server:
            tls = self._authority or False
            engine, version = self.release.package, self.release.version
            node = self._kind(engine, "process", options, name, self._password, tls, version)
            self._started.append(node)
            return node

        with ThreadPoolExecutor(len(names)) as pool:
            return list(pool.map(start, names))

    def _living(self) -> list[Any]:
        if living := [node for node in self.nodes if node.running and not node.frozen]:
            return living
        raise LabError(f"This {self.noun} has stopped. Run the cell that starts it again.")

    def _wait(self, goal: str, condition: Callable[[], object]) -> None:
        def holds() -> object:
            try:
                return condition()
            except redis.ConnectionError:  # a change of role hangs up on clients, the lab included
                return False

        if not eventually(holds, 3 * PATIENCE):
            raise LabError(f"The {self.noun} did not {goal}.\n\n{self._started[-1].logs()[-2000:]}")
