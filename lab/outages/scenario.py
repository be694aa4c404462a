"""What an incident is made of, and the judging that all of them share."""

import json
from collections.abc import Callable, Iterable
from typing import ClassVar, NoReturn

from lab.grading.verdict import Failed
from lab.outages.shop import SUBSCRIBERS, Cast, Shop
from lab.probes.timeline import Timeline
from lab.servers.config import Options
from lab.waiting import eventually

START = 8.0  # for the services to start, on a busy machine
ARRIVAL = 4.0

Edits = dict[str, list[tuple[str, str]]]
# For each row of the health view, what it reads and whether that is well.
Health = dict[str, tuple[str, bool]]

_LIMITS = {"maxclients": "the number of connections", "maxmemory": "memory"}


class Scenario:
    """The healthy shop. An incident overrides what it breaks, and how that is set off and judged.

    Texts may name the cast's fields, such as {culprit}.
    """

    id = "healthy"
    title = "A quiet day"
    brief = "Nothing is wrong. This is what normal looks like."
    hints: tuple[str, ...] = ("There is nothing to find.",)
    # Its cause, evidence, repair, and the alert that would have caught it.
    post_mortem: tuple[str, ...] = ()
    on_cluster = False
    settings: ClassVar[Options] = {}
    recovery = ARRIVAL

    def __init__(self, cast: Cast) -> None:
        self.cast = cast

    def edits(self) -> Edits:
        """For each file, the replacements that turn the healthy one into this incident's."""
        return {}

    def prepare(self, shop: Shop) -> None:
        """Called once, before the services start."""

    def trigger(self, shop: Shop) -> None:
        """What sets the incident off, once the services are up. A check does it again."""

    def traffic(self, shop: Shop, tick: int) -> None:
        """Called four times a second. It must be bounded however long it goes on."""
        shop.order()
        if tick % 4 == 0:
            shop.viewers("join", ["regular"])
        elif tick % 4 == 2:
            shop.update("regular")

    def judge(self, shop: Shop) -> None:
        """Whatever this incident asks for, beyond every order being handled once."""

    def gauges(self, shop: Shop) -> Health:
        """Extra rows for the health view."""
        return {}

    def replay(self, shop: Shop) -> None:
        """Raise `Failed` unless the shop, with its services just restarted, is sound."""
        self._expect_orders_flow(shop, "after a restart of the services", START)
        self.trigger(shop)
        self._expect_orders_flow(shop, "after the trigger came again", self.recovery)
        self.judge(shop)
        self.expect_orders(shop, 10)
        if shop.reaches(lambda: self.visit(shop), "update", ["dashboard"], ARRIVAL):
            fail("dashboard broken", "The dashboard no longer shows a viewer's updates.")
        for client in shop.admin.client_list():
            if client["name"] in shop.services and client["user"] not in shop.services:
                fail(
                    "borrowed rights", f"`{client['name']}` logs in with an administrator's rights."
                )

    def expect_orders(self, shop: Shop, count: int) -> None:
        strangers = self.send_strangers(shop)
        expect_once(shop, [shop.order() for _ in range(count)], "order", SUBSCRIBERS, shop.order)
        for name in SUBSCRIBERS:
            if not shop.services[name].done("order").keys().isdisjoint(strangers):
                fail(
                    "heard too much",
                    f"`{name}` acted on an order that was cancelled, or was not this shop's.",
                )

    def send_strangers(self, shop: Shop) -> list[str]:
        """Messages that the subscribers must not act on. Return their ids."""
        channels = ("staging:orders:paid", f"{self.cast.env}:orders:cancelled")
        ids = [shop.new_id() for _ in channels]
        for channel, order in zip(channels, ids, strict=True):
            shop.admin.publish(channel, json.dumps({"id": order}))
        return ids

    def visit(self, shop: Shop) -> str:
        shop.viewers("join", ["regular"])
        return shop.update("regular")

    def _expect_orders_flow(self, shop: Shop, when: str, limit: float) -> None:
        if silent := shop.reaches(shop.order, "order", SUBSCRIBERS, limit):
            down = [name for name, service in shop.services.items() if not service.running]
            crashes = "".join(
                f"\n\n{name} has stopped:\n" + "\n".join(shop.services[name].lines()[-8:])
                for name in down
            )
            fail(
                "orders lost",
                f"For {limit:g} s {when}, no order reached {' or '.join(silent)}.{crashes}",
            )

    def check_limits_and_rights(self, shop: Shop) -> None:
        for name in self.settings.keys() & _LIMITS.keys():
            if not 0 < int(shop.admin.config_get(name)[name]) <= int(self.settings[name]):
                fail(
                    "limit raised",
                    f"`{name}` was raised or removed. That only postpones the outage: find out what "
                    f"uses up {_LIMITS[name]}, and put it back to {self.settings[name]}.",
                )
        if "client-output-buffer-limit" not in self.settings:
            limits = shop.admin.config_get("client-output-buffer-limit").popitem()[1]
            if "pubsub 0 0" in limits:
                fail(
                    "limit removed",
                    "With no output buffer limit, one stalled subscriber can fill the server.",
                )
        for name in shop.services:
            if self.allows(shop, name, "FLUSHALL") or self.allows(shop, name, "CONFIG SET hz 1"):
                fail(
                    "too many rights",
                    f"`{name}` may now wipe or reconfigure the server. Grant only what it needs.",
                )

    def allows(self, shop: Shop, user: str, command: str) -> bool:
        return bool(shop.admin.execute_command("ACL", "DRYRUN", user, *command.split()) == b"OK")


def expect_once(
    shop: Shop,
    ids: list[str],
    kind: str,
    names: Iterable[str],
    send_another: Callable[[], str] | None = None,
) -> None:
    """Each named service does each id once. One more, sent after them, flushes out any repeats."""
    services = {name: shop.services[name] for name in names}
    awaited = {*ids, send_another()} if send_another else set(ids)
    eventually(
        lambda: all(awaited <= each.done(kind).keys() for each in services.values()), ARRIVAL
    )
    timeline = Timeline(
        list(ids), {name: [*each.done(kind).elements()] for name, each in services.items()}
    )
    for name in services:
        for what in ("lost", "duplicated"):
            if count := timeline.counts(name)[what]:
                fail(
                    f"{kind}s {what}",
                    f"Of {len(ids)} fresh {kind}s, `{name}` has {count} {what}.",
                    timeline,
                )


def fail(mistake: str, message: str, timeline: Timeline | None = None) -> NoReturn:
    raise Failed("wrong", mistake, message, timeline)
