"""What a repair must not cost. Each function raises `Failed` if it finds that harm."""

import functools
import time
from collections.abc import Callable, Iterable

from lab.grading.rights import allowed
from lab.incidents.shop import ARRIVAL, SUBSCRIBERS, Shop, fail
from lab.instruments.relay import SUBSCRIBES
from lab.servers import config

_LIMITS = {"maxclients": "the number of connections", "maxmemory": "memory"}
# A first batch warms a service up. It is sent each further one only for as long as it grows.
_BATCHES = (50, 50, 200, 1000, 3000, 3000, 3000, 3000, 3000)


def limits_stay(shop: Shop, settings: config.Options) -> None:
    for name in settings.keys() & _LIMITS.keys():
        if not 0 < int(shop.admin.config_get(name)[name]) <= int(str(settings[name])):
            fail(
                "limit raised",
                f"`{name}` was raised or removed.",
                advice=f"That only postpones the outage: find out what uses up {_LIMITS[name]}, "
                f"and put it back to {settings[name]}.",
            )
    setting = "client-output-buffer-limit"
    if setting not in settings and "pubsub 0 0" in shop.admin.config_get(setting)[setting]:
        fail(
            "limit removed",
            "With no output buffer limit, one stalled subscriber can fill the server.",
        )


def no_spare_rights(shop: Shop) -> None:
    for node in shop.nodes:
        clients = shop.clients([node])
        for client in clients:
            if client["name"] in shop.services and client["user"] in (config.USER, "default"):
                happened = f"`{client['name']}` logs in with an administrator's rights."
                fail("borrowed rights", happened)
        if "nopass" in node.call("ACL", "GETUSER", "default")[1]:
            fail("too many rights", "Anyone can now use the server, with no password.")
        users = {*shop.services, *(client["user"] for client in clients)}
        for user in sorted(users - {config.USER, "default"}):
            if spare := sorted(allowed(node, user, "dangerous") - shop.may_run.get(user, set())):
                some = ", ".join(f"`{name.upper().replace('|', ' ')}`" for name in spare[:3])
                more = f" and {len(spare) - 3} more" * (len(spare) > 3)
                fail(
                    "too many rights",
                    f"`{user}` may now run {some}{more}, which the server counts as dangerous.",
                    advice="Grant only what it needs.",
                )


def one_copy_each(shop: Shop) -> None:
    """A service that is sent two copies, and drops one, shows only in the bytes sent to it."""
    announcements = shop.overhear("checkout")
    if len(announcements) > 1:
        fail("sent twice", f"`checkout` publishes each order {len(announcements)} times.")
    count, size = 4, 8192
    for announcement in announcements:
        for name, sent in shop.bytes_sent(announcement, count, size).items():
            if (copies := sent // (count * size)) > 1:
                fail(
                    "sent twice",
                    f"`{name}` acts once on each order, but the server sends it {copies} copies.",
                    advice="That multiplies its traffic and its buffer, and hides the cause.",
                )


def nothing_piles_up(shop: Shop) -> None:
    for announcement in shop.overhear("checkout")[:1]:
        _settles(shop, SUBSCRIBERS, "orders", functools.partial(shop.announce, announcement))
    before = shop.subscriptions("dashboard")
    _settles(shop, ["dashboard"], "viewers", shop.come_and_go)
    if not shop.wait(lambda: shop.subscriptions("dashboard") < before + 10):
        held = shop.subscriptions("dashboard") - before
        fail("still leaking", f"Viewers came and went, and left {held:,} subscriptions behind.")


def checkout_stays_small(shop: Shop) -> None:
    """It screens each order for a moment, so it is sent fewer than the other services."""

    def take(count: int) -> None:
        for _ in range(count // 50):
            *_, last = (shop.order() for _ in range(50))
            if shop.reaches(lambda: last, "order", ["checkout", *SUBSCRIBERS], 3 * ARRIVAL):  # noqa: B023
                fail("orders lost", f"Of 50 orders, the last was not done in {3 * ARRIVAL:g} s.")

    _settles(shop, ["checkout"], "orders", take, _BATCHES[:5])


def at_rest(shop: Shop, seconds: float) -> None:
    """With no customer and no fault, no service should compute, or give up a connection."""
    known, work, began = shop.listeners(), shop.work(), time.monotonic()

    def look() -> None:
        for name in (user for client, user in shop.listeners().items() if client not in known):
            fail(
                "blind reconnect",
                f"Nothing was wrong, yet after {time.monotonic() - began:.1f} s `{name}` gave up its "
                "connection and made another. An order published in such a gap is lost.",
                advice="Start again when there is evidence of a fault, and not by the clock.",
            )

    def onlookers() -> set[tuple[str, str]]:
        """A Sentinel or a console may subscribe too, and the server counts them with the services."""
        own = (row for row in shop.clients() if row["user"] == config.USER and "P" in row["flags"])
        return {(row["laddr"], row["id"]) for row in own}

    watching, subscribes, pings = onlookers(), shop.calls(SUBSCRIBES), shop.calls(["PING"])
    shop.wait(look, seconds)
    if (count := shop.calls(SUBSCRIBES) - subscribes) and onlookers() <= watching:
        fail(
            "blind reconnect",
            f"Nothing was wrong for {seconds:.1f} s, yet the services subscribed again"
            f"{f' {count} times' * (count > 1)}. "
            "A real gap would last until the next of those, and nothing would report it.",
            advice="Act on the sign of the fault, and not by the clock.",
        )
    took = time.monotonic() - began
    if (count := shop.calls(["PING"]) - pings) > 50 * took:
        happened = f"In {took:.1f} quiet seconds, the services sent {count:,} `PING`s."
        fail("ping flood", happened, advice="Send one only after a spell of silence.")
    for name in shop.spinning(work):
        shop.blame(name, "It keeps a processor busy while there is nothing to do.")


def _settles(
    shop: Shop,
    names: Iterable[str],
    what: str,
    send: Callable[[int], None],
    batches: Iterable[int] = _BATCHES,
) -> None:
    def sizes() -> dict[str, int]:
        states = {name: shop.services[name].state() for name in names}
        objects = {f"`{name}`": state.objects if state else 0 for name, state in states.items()}
        return objects | {"the server's data": shop.stored() // 16}

    before, total, growing = dict[str, int](), 0, ""
    for count in batches:
        send(count)
        after, total = sizes(), total + count
        growing = next((name for name in before if after[name] - before[name] > count / 2), "")
        if before and not growing:
            return
        before = after
    fail(
        "grows for ever",
        f"After {total:,} {what}, {growing} was still growing with each one.",
        advice="Sooner or later that runs out of memory. Keep only what is needed, or only the latest.",
    )
