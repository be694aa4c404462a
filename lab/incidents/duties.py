"""What the shop must do after any repair. Each function raises `Failed` if it does not."""

from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from lab.grading.verdict import Failed
from lab.incidents.shop import SUBSCRIBERS, Shop
from lab.instruments.timeline import Timeline
from lab.servers.config import Options
from lab.waiting import eventually

START = 8.0  # for the services to start, on a busy machine
ARRIVAL = 4.0

_LIMITS = {"maxclients": "the number of connections", "maxmemory": "memory"}


def fail(mistake: str, happened: str, **findings: Any) -> NoReturn:
    """`findings` are further fields of the verdict, such as `expected` and `advice`."""
    raise Failed("wrong", mistake=mistake, happened=happened, **findings)


def limits(shop: Shop, config: Options) -> None:
    for name in config.keys() & _LIMITS.keys():
        if not 0 < int(shop.admin.config_get(name)[name]) <= int(str(config[name])):
            fail(
                "limit raised",
                f"`{name}` was raised or removed.",
                advice=f"That only postpones the outage: find out what uses up {_LIMITS[name]}, "
                f"and put it back to {config[name]}.",
            )
    setting = "client-output-buffer-limit"
    if setting not in config and "pubsub 0 0" in shop.admin.config_get(setting)[setting]:
        fail(
            "limit removed",
            "With no output buffer limit, one stalled subscriber can fill the server.",
        )


def no_spare_rights(shop: Shop) -> None:
    for name in shop.services:
        if shop.allows(name, "FLUSHALL") or shop.allows(name, "CONFIG SET hz 1"):
            fail(
                "too many rights",
                f"`{name}` may now wipe or reconfigure the server.",
                advice="Grant only what it needs.",
            )
    for client in shop.admin.client_list():
        if client["name"] in shop.services and client["user"] not in shop.services:
            fail("borrowed rights", f"`{client['name']}` logs in with an administrator's rights.")


def orders_flow_after_a_restart(shop: Shop) -> None:
    orders_flow(shop, "after a restart of the services", START)


def orders_flow(shop: Shop, when: str, limit: float) -> None:
    if silent := shop.reaches(shop.order, "order", SUBSCRIBERS, limit):
        crashes = (
            "\n".join([f"{name} has stopped:", *service.lines()[-8:]])
            for name, service in shop.services.items()
            if not service.running
        )
        fail(
            "orders lost",
            f"For {limit:g} s {when}, no order reached {' or '.join(silent)}.",
            traceback="\n\n".join(crashes),
        )


def orders_once(shop: Shop, send_strangers: Callable[[Shop], list[str]]) -> None:
    strangers = send_strangers(shop)
    expect_once(shop, [shop.order() for _ in range(10)], "order", SUBSCRIBERS, shop.order)
    for name in SUBSCRIBERS:
        if not shop.services[name].done("order").keys().isdisjoint(strangers):
            fail(
                "heard too much",
                f"`{name}` acted on an order that was cancelled, or was not this shop's.",
            )


def viewers_get_updates(shop: Shop) -> None:
    if shop.reaches(shop.visit, "update", ["dashboard"], ARRIVAL):
        fail("dashboard broken", "The dashboard no longer shows a viewer's updates.")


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
    done = {name: each.done(kind).elements() for name, each in services.items()}
    timeline = Timeline(list(ids), {name: [n for n in done[name] if n in ids] for name in done})
    for name in services:
        for what in ("lost", "duplicated"):
            if count := timeline.counts(name)[what]:
                happened = f"Of {len(ids)} fresh {kind}s, `{name}` has {count} {what}."
                fail(f"{kind}s {what}", happened, timeline=timeline)
