"""The work that the shop must do after any repair. Each function raises `Failed` if it does not."""

import time
from collections.abc import Callable, Iterable

from lab.incidents.dead_ends import silence, stillness
from lab.incidents.shop import ARRIVAL, START, SUBSCRIBERS, Shop, fail
from lab.instruments.timeline import Timeline


def every_service_works(shop: Shop) -> None:
    orders_flow(shop, "After a restart of the services", START)
    if shop.reaches(shop.visit, "update", ["dashboard"], START):
        shop.blame("dashboard", f"For {START:g} s after a restart, it showed no viewer's update.")


def subscribers_come_back(shop: Shop) -> None:
    for when in ("After their connections were cut", "After those were cut a second time"):
        for node in shop.nodes:
            for name in SUBSCRIBERS:
                node.call("CLIENT", "KILL", "USER", name)
        orders_flow(shop, when, START)


def orders_flow(shop: Shop, when: str, limit: float) -> None:
    if silent := silence(shop, shop.order, "order", ["checkout", *SUBSCRIBERS], limit):
        names, evidence = silent
        if "checkout" in names:
            shop.blame("checkout", f"{when}, it took no order. {evidence}")
        fail("orders lost", f"{when}, no order reached {' or '.join(names)}. {evidence}")
    shop.catch_checkout_up()


def orders_once(shop: Shop, send_strangers: Callable[[Shop], list[str]]) -> None:
    strangers, orders = send_strangers(shop), []
    for _ in range(40):
        orders.append(shop.order())
        time.sleep(0.01)
    expect_once(shop, orders, "order", ["checkout", *SUBSCRIBERS], shop.order)
    for name in SUBSCRIBERS:
        if not shop.services[name].done("order").keys().isdisjoint(strangers):
            fail(
                "heard too much",
                f"`{name}` acted on an order that was cancelled, or was not this shop's.",
            )


def fraud_is_screened(shop: Shop) -> None:
    """The checkout listens for only a moment, so the fraud team objects all the while."""
    checkout, tries = shop.services["checkout"], 20
    for _ in range(tries):
        suspect, following, deadline = shop.order(), shop.order(), time.monotonic() + ARRIVAL
        while following not in checkout.done("order") and time.monotonic() < deadline:
            for _ in range(20):
                shop.admin.publish(f"{shop.cast.env}:fraud:{suspect}", "a stolen card")
        if not shop.wait(lambda: following in checkout.done("order")):  # noqa: B023
            shop.blame("checkout", "It took no more orders once the fraud team had objected.")
        if suspect not in checkout.done("order"):
            return
    fail(
        "screening removed",
        f"The fraud team objected to {tries} orders, and the checkout took every one.",
    )


def viewers_get_their_updates(shop: Shop) -> None:
    staying, leaving = ([shop.new_id() for _ in range(4)] for _ in range(2))
    shop.viewers("join", [each for pair in zip(staying, leaving, strict=True) for each in pair])
    shop.viewers("leave", leaving)
    shop.catch_dashboard_up()
    unwanted = [shop.update(viewer) for viewer in leaving]
    updates = [shop.update(viewer) for viewer in staying]
    situation = "Eight viewers come, and four of them leave. The other four have an update each."
    expect_once(shop, updates, "update", ["dashboard"], situation=situation)
    if not shop.services["dashboard"].done("update").keys().isdisjoint(unwanted):
        fail("heard too much", "`dashboard` showed an update for a viewer who had left.")
    shop.viewers("leave", staying)


def photos_are_shown(shop: Shop) -> None:
    dashboard = shop.services["dashboard"]
    dashboard.forget_output()
    shop.admin.publish(f"{shop.cast.env}:photos", b"x" * 65536)
    if not shop.wait(lambda: any("photo" in line for line in dashboard.lines())):
        fail(
            "photos lost",
            f"A photo was published, and in {ARRIVAL:g} s `dashboard` printed no `showing a photo`.",
        )


def expect_once(
    shop: Shop,
    ids: list[str],
    kind: str,
    names: Iterable[str],
    send_another: Callable[[], str] | None = None,
    situation: str = "",
) -> None:
    """Each named service does each id once. One more, sent after them, flushes out any repeats."""
    services = {name: shop.services[name] for name in names}
    awaited = {*ids, send_another()} if send_another else set(ids)
    shop.wait(
        lambda: (
            all(awaited <= each.done(kind).keys() for each in services.values()) or stillness(shop)
        ),
        2 * ARRIVAL,
    )
    done = {name: each.done(kind).elements() for name, each in services.items()}
    timeline = Timeline(list(ids), {name: [n for n in done[name] if n in ids] for name in done})
    for name in services:
        for what in ("lost", "duplicated"):
            if count := timeline.counts(name)[what]:
                happened = f"Of {len(ids)} fresh {kind}s, `{name}` has {count} {what}."
                fail(f"{kind}s {what}", happened, situation=situation, timeline=timeline)
