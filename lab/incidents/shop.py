"""The running shop: a broker, four services, and the customers who keep them busy."""

import contextlib
import itertools
import json
import random
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from lab.files import write_whole
from lab.grading.verdict import Failed
from lab.incidents.service import Service, Work
from lab.instruments.recorder import Recorder, subscriptions
from lab.instruments.relay import Relay
from lab.servers.lifetime import new_password
from lab.servers.replicated import Replicated
from lab.servers.server import Address, Server
from lab.waiting import eventually

SUBSCRIBERS = ("mailer", "warehouse")
RIGHTS = ("~*", "&*", "+@all", "-@dangerous")
START = 8.0  # for the services to start, on a busy machine
ARRIVAL = 4.0
DEADLINE = 150.0  # for a whole check, which may send a checkout thousands of orders


def fail(mistake: str, happened: str, **findings: Any) -> NoReturn:
    """`findings` are further fields of the verdict, such as `expected` and `advice`."""
    raise Failed("wrong", mistake=mistake, happened=happened, **findings)


@dataclass(frozen=True)
class Announcement:
    """How a checkout published an order. A repair may have changed any part of that."""

    node: Server
    command: str
    channel: bytes
    payload: bytes
    order: str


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
    """Files that are in `folder` already are the learner's. `server` follows a failover."""

    def __init__(self, broker: Any, cast: Cast, folder: Path, files: dict[str, Path]) -> None:
        self.broker, self.cast, self.folder = broker, cast, folder
        self.nodes, self._delivered = broker.nodes, files
        self.dead_ends: Collection[str] = ()
        self.server = self.nodes[0]
        self.admin = _website(self.server)
        self.servers = _by_name(broker)
        self.services: dict[str, Service] = {}
        self.rights = dict.fromkeys(files, RIGHTS)
        self.may_run: dict[str, set[str]] = {}  # dangerous commands that a user has a use for
        self.relay: Relay | None = None
        self.recent: dict[str, deque[tuple[float, str]]] = {}
        self._ids = itertools.count(cast.pick(1001, 20001, 70001))
        self._last_order = ""
        self.passwords: dict[str, str] = {}
        self.checked_since: float | None = None
        self._clients = {node: _own_client(node) for node in self.nodes}
        for name, file in files.items():
            if not (folder / f"{name}.py").exists():
                write_whole(folder / f"{name}.py", file.read_bytes())
            self.add_service(name, name, cast.env, self.server)

    def add_service(self, name: str, file: str, env: str, via: Address, db: int = 0) -> None:
        password = self.passwords.setdefault(name, new_password())
        scheme = "rediss" if via.ca_file else "redis"
        url = f"{scheme}://{name}:{password}@{via.host}:{via.port}/{db}"
        self.rights.setdefault(name, RIGHTS)
        self.services[name] = Service(
            self.folder / f"{file}.py",
            self._delivered[file],
            {"BROKER_URL": url, "ENVIRONMENT": env},
        )

    def provision(self) -> None:
        """Create the services' users where they are missing, as they are after a restart."""
        for node in self.nodes:
            with _own_client(node) as client:
                for name in self.services.keys() - set(client.acl_users()):
                    rules = ("on", f">{self.passwords[name]}", *self.rights[name])
                    client.execute_command("ACL", "SETUSER", name, *rules)

    def move_website(self) -> None:
        """Take the website to the primary, if that has changed."""
        with contextlib.suppress(TypeError):  # Sentinel was told to forget the shop, and names none
            if isinstance(self.broker, Replicated) and (now := self.broker.primary) != self.server:
                self.server, self.admin = now, _website(now)

    def wait_for_dashboard(self) -> None:
        """After a fault that cut it off. It would drop a viewer who came before it was back."""
        self.wait(
            lambda: any(
                row["user"] == "dashboard" and "P" in row["flags"]
                for row in self.clients([self.server])
            ),
            START,
        )

    def new_id(self, kind: str = "") -> str:
        """An id that has not been used. With a `kind`, the health view expects it to be done."""
        new = str(next(self._ids))
        if kind:
            self.recent.setdefault(kind, deque(maxlen=400)).append((time.monotonic(), new))
        return new

    def order(self) -> str:
        self._last_order = order = self.new_id("order")
        self.services["checkout"].send(order)
        return order

    def catch_checkout_up(self) -> None:
        """On a busy machine orders queue for it, and would use up the time of a check's next step."""
        lines = self.services["checkout"].lines
        self.wait(lambda: any(self._last_order in line for line in lines()), 3 * ARRIVAL)

    def viewers(self, action: str, viewers: Iterable[str]) -> None:
        self._tell_dashboard([f"{action} {viewer}" for viewer in viewers], 0)

    def come_and_go(self, count: int) -> None:
        """So many viewers join and leave."""
        viewers = [self.new_id() for _ in range(count)]
        lines = [f"{action} {viewer}" for viewer in viewers for action in ("join", "leave")]
        self._tell_dashboard(lines, 3 * ARRIVAL)
        self.catch_dashboard_up()

    def catch_dashboard_up(self) -> None:
        """Return once it has taken every request so far. In a check, it fails if it does not."""
        self.viewers("join", [last := self.new_id()])
        late = self.reaches(lambda: self.update(last, ""), "update", ["dashboard"], 3 * ARRIVAL)
        if late and self.checked_since:
            self.blame("dashboard", f"A viewer joined, and had no update in {3 * ARRIVAL:g} s.")
        self.viewers("leave", [last])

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

    def overhear(self, checkout: str, nodes: Iterable[Server] = ()) -> list[Announcement]:
        """Have a checkout take an order, and return each message in which it announced that."""
        everything = subscriptions(patterns="*")
        wanted = [(node, "PUBLISH", everything) for node in nodes or [self.server]] + [
            (node, "SPUBLISH", subscriptions(shard_channels=names))
            for node in self.nodes
            if (names := node.call("PUBSUB", "SHARDCHANNELS"))
        ]
        with contextlib.ExitStack() as stack:
            panes = [
                (command, stack.enter_context(contextlib.closing(Recorder(node, names))))
                for node, command, names in wanted
            ]
            self.services[checkout].send(order := self.new_id())
            if not self.wait(lambda: order in self.services[checkout].done("order")):
                self.blame(checkout, f"It did not take an order in {ARRIVAL:g} s.")
            if nodes and isinstance(self.broker, Replicated):
                self.broker.catch_up()
            for _, pane in panes:
                pane.catch_up()
            return [
                Announcement(pane.server, command, message.channel, message.data, order)
                for command, pane in panes
                for message in pane.messages
                if order.encode() in message.data and message.channel != b"__sentinel__:hello"
            ]

    def announce(self, like: Announcement, count: int, padding: int = 0) -> None:
        """Publish orders faster than a checkout can, and return once the subscribers have done them."""
        with self._clients[like.node].pipeline(transaction=False) as batch:
            self._send_orders(batch, like, count, padding)

    def bytes_sent(self, like: Announcement, count: int, padding: int) -> dict[str, int]:
        """Announce, and return how many bytes that sent to each subscriber."""
        if "tot-net-out" in (before := self.clients())[0]:
            self.announce(like, count, padding)
            after, fields = self.clients(), ["tot-net-out"]
        else:  # Redis 7 keeps no total, but until a transaction ends it all waits in the buffers
            with self._clients[like.node].pipeline() as batch:
                batch.client_list()
                before, *_, after = self._send_orders(batch, like, count, padding, "CLIENT LIST")
            fields = ["obl", "omem"]

        def total(rows: list[dict[str, Any]], name: str) -> int:
            own = (row for row in rows if row["user"] == name and "P" in row["flags"])
            return sum(int(row[field]) for row in own for field in fields)

        return {name: total(after, name) - total(before, name) for name in SUBSCRIBERS}

    def clients(self, nodes: Iterable[Server] = ()) -> list[dict[str, Any]]:
        """The rows of CLIENT LIST."""
        return [row for node in nodes or self.nodes for row in self._clients[node].client_list()]

    def subscriptions(self, user: str) -> int:
        own = (row for row in self.clients() if row["user"] == user)
        return sum(int(row[kind]) for row in own for kind in ("sub", "psub", "ssub"))

    def calls(self, commands: Iterable[str]) -> int:
        """How many times the servers have run these."""
        stats = (client.info("commandstats") for client in self._clients.values())
        names = [f"cmdstat_{name.lower()}" for name in commands]
        return sum(each[name]["calls"] for each in stats for name in names if name in each)

    def listeners(self) -> dict[str, str]:
        """For each subscribed connection of the mailer and the warehouse, its user."""
        return {
            f"{row['laddr']} {row['id']}": row["user"]
            for row in self.clients()
            if row["user"] in SUBSCRIBERS and "P" in row["flags"]
        }

    def stored(self) -> int:
        """The bytes in keys that never expire."""
        script = """local sum = 0
            for _, key in ipairs(redis.call('KEYS', '*')) do
                if redis.call('TTL', key) == -1 then
                    sum = sum + redis.call('MEMORY', 'USAGE', key, 'SAMPLES', 0)
                end
            end
            return sum"""
        return sum(int(node.call("EVAL", script, 0)) for node in self.nodes)

    def work(self) -> dict[str, Work]:
        return {name: work for name, service in self.services.items() if (work := service.work())}

    def spinning(self, before: dict[str, Work]) -> list[str]:
        """The services that have been busy since `work()` gave `before`."""
        return [name for name, now in self.work().items() if now.is_spinning(before.get(name, now))]

    def blame(self, name: str, happened: str) -> NoReturn:
        """End a check, with the lines of this service that are being run."""
        state = self.services[name].state()
        where = f"{name} is here:\n{state.stack}" if state and state.stack else ""
        fail(f"{name} broken", f"`{name}` is not doing its job. {happened}", traceback=where)

    def wait(self, condition: Callable[[], object], limit: float = ARRIVAL) -> bool:
        """Whether the condition comes true in time. A check ends if a service does, or its time."""

        def look() -> object:
            for name, service in self.services.items() if self.checked_since else ():
                if not service.running:
                    fail("crashed", f"`{name}` has stopped.", traceback=service.last_words())
            if self.checked_since and time.monotonic() > self.checked_since + DEADLINE:
                happened = f"The shop was so slow that the check gave up after {DEADLINE:g} s."
                raise Failed("timed out", mistake="timed out", happened=happened)
            return condition()

        return eventually(look, limit)

    def allows(self, user: str, command: str) -> bool:
        return bool(self.server.call("ACL", "DRYRUN", user, *command.split()) == "OK")

    def reaches(
        self,
        send: Callable[[], str],
        kind: str,
        names: Iterable[str],
        limit: float,
        is_hopeless: Callable[[list[str]], bool] = lambda waiting: False,
    ) -> list[str]:
        """Send again and again until each named service has done one. Return those that have not."""
        sent, waiting, deadline = set[str](), list(names), time.monotonic() + limit

        def is_over() -> bool:
            waiting[:] = [
                name for name in waiting if sent.isdisjoint(self.services[name].done(kind))
            ]
            return not waiting or is_hopeless(waiting)

        while waiting and time.monotonic() < deadline:
            sent.add(send())
            if self.wait(is_over, 0.1):
                break
        return waiting

    def close(self) -> None:
        for service in self.services.values():
            service.stop()
        if self.relay:
            self.relay.close()

    def _send_orders(
        self, batch: Any, like: Announcement, count: int, padding: int, *then: str
    ) -> Any:
        """Add the orders to a pipeline, `then` any further commands, and return its replies."""
        orders = [self.new_id() for _ in range(count)]
        for order in orders:
            payload = like.payload.replace(like.order.encode(), order.encode())
            spaces = b" " * padding * payload.startswith(b"{")  # only JSON is sure to allow them
            batch.execute_command(like.command, like.channel, payload + spaces)
        for command in then:
            batch.execute_command(command)
        replies = batch.execute()
        for name in self.reaches(lambda: orders[-1], "order", SUBSCRIBERS, 3 * ARRIVAL):
            self.blame(
                name, f"{count:,} orders came at once, and it fell {3 * ARRIVAL:g} s behind."
            )
        return replies

    def _tell_dashboard(self, lines: list[str], limit: float) -> None:
        """What it has not taken by the limit is dropped, as a website would give up."""
        dashboard, waiting = self.services["dashboard"], deque(lines)

        def all_sent() -> bool:
            while waiting and dashboard.send(waiting[0]):
                waiting.popleft()
            return not (waiting and dashboard.running)

        self.wait(all_sent, limit)


def _by_name(broker: Any) -> dict[str, Any]:
    """Every server, Sentinels included, by the name that its console and its log have."""
    if isinstance(broker, Server):
        return {"server": broker}
    nodes = {f"node {node.name}": node for node in broker.nodes}
    return nodes | {f"sentinel {each.name}": each for each in getattr(broker, "sentinels", ())}


def _website(node: Server) -> Any:
    return _own_client(node, client_name="website", single_connection_client=True)


def _own_client(node: Server, **options: Any) -> Any:
    """Like a console, it verifies nothing, so that no incident's certificate locks it out."""
    return node.client(ssl_cert_reqs="none", **options)
