"""The running shop: a broker, four services, and the customers who keep them busy."""

import itertools
import json
import random
import time
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from lab.files import write_whole
from lab.incidents.service import Service
from lab.instruments.relay import Relay
from lab.servers.lifetime import new_password
from lab.servers.server import Address
from lab.waiting import eventually

SUBSCRIBERS = ("mailer", "warehouse")
RIGHTS = ("~*", "&*", "+@all", "-@dangerous")


class Cast:
    """What a seed decides."""

    def __init__(self, seed: int) -> None:
        self._chance = random.Random(seed)
        self.env = self.pick("prod", "production", "shop-eu", "shop-us")
        self.culprit = self.pick(*SUBSCRIBERS)
        self.job = {"mailer": "e-mails", "warehouse": "parcels"}[self.culprit]

    def pick(self, *options: Any) -> Any:
        return self._chance.choice(options)


class Shop:
    """Files that are in `folder` already are the learner's."""

    def __init__(self, broker: Any, cast: Cast, folder: Path, files: dict[str, Path]) -> None:
        self.broker, self.cast, self.folder = broker, cast, folder
        self.nodes = broker.nodes
        self.server = self.nodes[0]
        self.admin: Any = self.server.client(client_name="website", single_connection_client=True)
        self.services: dict[str, Service] = {}
        self.rights = dict.fromkeys(files, RIGHTS)
        self.relay: Relay | None = None
        self.recent: dict[str, deque[tuple[float, str]]] = {}
        self._ids = itertools.count(cast.pick(1001, 20001, 70001))
        self.passwords: dict[str, str] = {}
        for name, file in files.items():
            if not (folder / f"{name}.py").exists():
                write_whole(folder / f"{name}.py", file.read_bytes())
            self.add_service(name, name, cast.env, self.server)

    def add_service(self, name: str, file: str, env: str, via: Address, db: int = 0) -> None:
        password = self.passwords.setdefault(name, new_password())
        url = f"redis://{name}:{password}@{via.host}:{via.port}/{db}"
        self.rights.setdefault(name, RIGHTS)
        self.services[name] = Service(
            self.folder / f"{file}.py", {"BROKER_URL": url, "ENVIRONMENT": env}
        )

    def provision(self) -> None:
        """Create the services' users where they are missing, as they are after a restart."""
        for node in self.nodes:
            with node.client() as client:
                for name in self.services.keys() - set(client.acl_users()):
                    rules = ("on", f">{self.passwords[name]}", *self.rights[name])
                    client.execute_command("ACL", "SETUSER", name, *rules)

    def new_id(self, kind: str = "") -> str:
        """An id that has not been used. With a `kind`, the health view expects it to be done."""
        new = str(next(self._ids))
        if kind:
            self.recent.setdefault(kind, deque(maxlen=400)).append((time.monotonic(), new))
        return new

    def order(self) -> str:
        self.services["checkout"].send(order := self.new_id("order"))
        return order

    def viewers(self, action: str, viewers: Iterable[str]) -> None:
        dashboard = self.services["dashboard"]
        for line in (f"{action} {viewer}" for viewer in viewers):
            if not eventually(lambda: dashboard.send(line) or not dashboard.running, 3):  # noqa: B023
                return

    def update(self, viewer: str, kind: str = "update") -> str:
        self.admin.publish(f"{self.cast.env}:tracking:{viewer}:status", update := self.new_id(kind))
        return update

    def visit(self) -> str:
        self.viewers("join", ["regular"])
        return self.update("regular")

    def send_strangers(self) -> list[str]:
        """Publish orders that are cancelled, or are another shop's. Return their ids."""
        channels = ("staging:orders:paid", f"{self.cast.env}:orders:cancelled")
        ids = [self.new_id() for _ in channels]
        for channel, order in zip(channels, ids, strict=True):
            self.admin.publish(channel, json.dumps({"id": order}))
        return ids

    def allows(self, user: str, command: str) -> bool:
        return bool(self.server.call("ACL", "DRYRUN", user, *command.split()) == "OK")

    def reaches(
        self, send: Callable[[], str], kind: str, names: Iterable[str], limit: float
    ) -> list[str]:
        """Send again and again until each named service has done one. Return those that have not."""
        sent, waiting, deadline = set[str](), list(names), time.monotonic() + limit

        def all_heard() -> bool:
            waiting[:] = [
                name for name in waiting if sent.isdisjoint(self.services[name].done(kind))
            ]
            return not waiting

        while waiting and time.monotonic() < deadline:
            sent.add(send())
            eventually(all_heard, 0.15)
        return waiting

    def close(self) -> None:
        for service in self.services.values():
            service.stop()
        if self.relay:
            self.relay.close()
