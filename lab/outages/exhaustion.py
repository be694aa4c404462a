"""Incidents in which something runs out. Spoilers."""

import contextlib
import statistics
import time
from collections import deque

import redis

from lab.outages.scenario import ARRIVAL, Edits, Health, Scenario, expect_once, fail
from lab.outages.shop import Shop
from lab.waiting import eventually

_MB = 1024 * 1024
_JOIN = '    pubsub.subscribe(**{f"{ENV}:tracking:{viewer}:status": show_update})\n'
_LEAVE = '    pubsub.unsubscribe(f"{ENV}:tracking:{viewer}:status")\n'


class SqueezedCache(Scenario):
    id = "hojicha"
    title = "Slow pages"
    brief = (
        "Product pages have become slow, and the database is running hot. `SLOWLOG GET`, the "
        "broker's list of slow commands, is empty."
    )
    hints = (
        "Look at `INFO memory` and `evicted_keys`. The keys are few, so what fills the memory?",
        "Look for a large `omem` in `CLIENT LIST`, and ask why the server puts up with it.",
        'Set a limit that fits: `CONFIG SET client-output-buffer-limit "pubsub 16mb 4mb 30"`. Then '
        "take the slow work out of `show_photo`, in `dashboard.py`.",
    )
    post_mortem = (
        "The dashboard stalled. With buffer limits off, its backlog grew until the cache was evicted.",
        "Its `omem` was most of `used_memory`, and `evicted_keys` climbed. No command was slow.",
        "A limit well under the spare memory; then a quicker handler, and photos by reference.",
        "Any subscriber's `omem` over a few megabytes, and any eviction.",
    )
    settings = {
        "maxmemory": 48 * _MB,
        "maxmemory-policy": "volatile-lru",
        "client-output-buffer-limit": "pubsub 0 0 0",
    }
    _PRICES = 500

    def edits(self) -> Edits:
        slow = f"    time.sleep({self.cast.pick(20, 30, 45)})  # makes the thumbnails\n"
        return {"dashboard": [('    print("showing', f'{slow}    print("showing')]}

    def trigger(self, shop: Shop) -> None:
        eventually(lambda: shop.admin.pubsub_channels(f"{self.cast.env}:photos"), ARRIVAL)
        self._fill_cache(shop)
        self._photos(shop, 1200)

    def traffic(self, shop: Shop, tick: int) -> None:
        super().traffic(shop, tick)
        self._photos(shop, 30)
        if tick % 4 == 0:
            self._fill_cache(shop)

    def replay(self, shop: Shop) -> None:
        eventually(lambda: shop.admin.pubsub_channels(f"{self.cast.env}:photos"), 2 * ARRIVAL)
        shop.services["dashboard"].freeze()
        self.trigger(shop)
        if (left := self._cached(shop)) < self._PRICES or self._memory(shop) > 48 * _MB:
            fail(
                "cache squeezed",
                f"The dashboard stalled again, as any subscriber one day will. It filled the server's "
                f"memory, and {left} of {self._PRICES} cached prices are left.",
            )
        shop.services["dashboard"].start()
        Scenario(self.cast).replay(shop)
        self._photos(shop, 30)
        if shop.reaches(lambda: self.visit(shop), "update", ["dashboard"], ARRIVAL):
            fail(
                "dashboard stalled",
                f"The cache is safe now. But after 30 photos, the dashboard showed no viewer's "
                f"update for {ARRIVAL:g} s.",
            )

    def gauges(self, shop: Shop) -> Health:
        left = self._cached(shop)
        return {"prices cached": (f"{left} of {self._PRICES}", left == self._PRICES)}

    def _photos(self, shop: Shop, count: int) -> None:
        for _ in range(count // 10):
            if self._memory(shop) > 56 * _MB:  # the cap, whatever the settings
                return
            for _ in range(10):
                shop.admin.publish(f"{self.cast.env}:photos", b"x" * 65536)

    def _fill_cache(self, shop: Shop) -> None:
        script = "for n = 1, ARGV[1] do redis.call('SET', 'price:' .. n, 450, 'EX', 3600) end"
        with contextlib.suppress(redis.ResponseError):  # out of memory
            shop.admin.eval(script, 0, self._PRICES)

    def _cached(self, shop: Shop) -> int:
        return int(shop.admin.exists(*(f"price:{n + 1}" for n in range(self._PRICES))))

    def _memory(self, shop: Shop) -> int:
        return int(shop.admin.info("memory")["used_memory"])


class DrainedPool(Scenario):
    id = "ceylon"
    title = "The first customers are lucky"
    brief = "After each restart the checkout takes a few orders, and then fails every one."
    hints = (
        "Make the checkout print the error that it catches, and count its connections in `CLIENT LIST`.",
        "What takes a connection from the pool for each order? What gives it back?",
        "`unsubscribe` keeps the connection. Close the `PubSub`, or use `with`.",
    )
    post_mortem = (
        "Each order's `PubSub` was unsubscribed but never closed, and kept its pooled connection.",
        "The checkout held as many connections as its pool allows, all with `cmd=unsubscribe`.",
        "Close every `PubSub`, and keep subscriptions off the pool that commands use.",
        "Connections for each client name, and `MaxConnectionsError` in the logs.",
    )

    def edits(self) -> Edits:
        sound = (
            "    with client.pubsub() as pubsub:\n"
            '        pubsub.subscribe(f"{ENV}:fraud:{order}")\n'
            "        pubsub.get_message(timeout=1)\n"
            "        return pubsub.get_message(timeout=0.002) is None\n"
        )
        leaky = (
            "    pubsub = screenings[order] = client.pubsub()\n"
            '    pubsub.subscribe(f"{ENV}:fraud:{order}")\n'
            "    pubsub.get_message(timeout=1)\n"
            "    objection = pubsub.get_message(timeout=0.002)\n"
            "    pubsub.unsubscribe()\n"
            "    return objection is None\n"
        )
        pool = f"max_connections={self.cast.pick(25, 30, 35)})\nscreenings = {{}}"
        return {"checkout": [(sound, leaky), ("max_connections=10)", pool)]}

    def trigger(self, shop: Shop) -> None:
        self._subscribes_before = self._subscribes(shop)
        orders = [shop.order() for _ in range(60)]
        eventually(
            lambda: any(orders[-1] in line for line in shop.services["checkout"].lines()), ARRIVAL
        )

    def judge(self, shop: Shop) -> None:
        if (
            self._subscribes(shop) - self._subscribes_before < 30
            and not shop.admin.pubsub_channels("*fraud*")
            and not shop.admin.pubsub_numpat()
        ):
            fail(
                "screening removed",
                "The checkout no longer listens for the fraud team's objections.",
            )
        if (held := sum(each["user"] == "checkout" for each in shop.admin.client_list())) > 12:
            fail(
                "limit raised",
                f"The checkout holds {held} connections. A larger pool only drains later.",
            )

    def _subscribes(self, shop: Shop) -> int:
        return int(shop.admin.info("commandstats").get("cmdstat_subscribe", {"calls": 0})["calls"])

    def traffic(self, shop: Shop, tick: int) -> None:
        if shop.admin.info("clients")["connected_clients"] < 300:  # whatever the pool's size
            super().traffic(shop, tick)


class LeakedPatterns(Scenario):
    id = "matcha"
    title = "A little slower every day"
    brief = (
        "The broker's CPU use climbs all week, with no more customers, and drops after a release."
    )
    hints = (
        "`INFO commandstats` shows which command is slow. What must the server do for each of them?",
        "Ask `PUBSUB NUMPAT`, and look for a large `psub` in `CLIENT LIST`.",
        "The dashboard's `leave` does not undo its `join`. Best of all, use exact channels in both.",
    )
    post_mortem = (
        "The dashboard added a pattern for each viewer and never removed it. Each `PUBLISH` tests them all.",
        "`PUBSUB NUMPAT` was in the thousands, and `PUBLISH` took hundreds of microseconds.",
        "Unsubscribe with the same command family and the same string, and prefer exact channels.",
        "`pubsub_patterns` in `INFO`, and the time for each `PUBLISH`.",
    )

    def edits(self) -> Edits:
        join = _JOIN.replace("subscribe", "psubscribe").replace(":status", ":*")
        leave = self.cast.pick(_LEAVE.replace(":status", ":*"), _LEAVE.replace("unsub", "punsub"))
        return {"dashboard": [(_JOIN, join), (_LEAVE, leave)]}

    def trigger(self, shop: Shop) -> None:
        for viewer in (shop.new_id() for _ in range(5000)):
            shop.viewers("join", [viewer])
            shop.viewers("leave", [viewer])
        shop.viewers("join", [last := shop.new_id()])
        shop.reaches(lambda: shop.update(last, kind=""), "update", ["dashboard"], 3 * ARRIVAL)

    def judge(self, shop: Shop) -> None:
        if (held := shop.admin.pubsub_numpat() + len(shop.admin.pubsub_channels())) > 50:
            fail(
                "still leaking",
                f"5,000 viewers came and went, and left {held:,} subscriptions behind.",
            )

    def prepare(self, shop: Shop) -> None:
        self._timings = deque[float](maxlen=15)

    def traffic(self, shop: Shop, tick: int) -> None:
        super().traffic(shop, tick)
        probe = shop.admin.pipeline()  # a transaction, so that only this message is timed
        probe.info("commandstats").publish(f"{self.cast.env}:probe", "").info("commandstats")
        before, _, after = probe.execute()
        earlier = before.get("cmdstat_publish", {"usec": 0})["usec"]
        self._timings.append(after["cmdstat_publish"]["usec"] - earlier)

    def gauges(self, shop: Shop) -> Health:
        usual = statistics.median(list(self._timings) or [0])
        return {"broker's time for a message": (f"{usual:.0f} µs", usual < 25)}


class TooManyClients(Scenario):
    id = "lapsang"
    title = "Only at busy times"
    brief = "In a rush, many customers' tracking pages never update. At quiet times all is well."
    hints = (
        "Read `INFO stats` and `INFO clients`. Is the server turning anyone away?",
        "Count the connections in `CLIENT LIST` by name. How many subscriptions does each hold?",
        "The dashboard has a shared `PubSub` already. Let `join` and `leave` use that one.",
    )
    post_mortem = (
        "The dashboard opened a connection for each viewer, and reached `maxclients` in every rush.",
        "`rejected_connections` rose, and dozens of connections had the same name and `sub=1`.",
        "One subscribed connection for each process, shared among its users.",
        "`connected_clients` over 80% of `maxclients`, and any rejected connection.",
    )
    settings = {"maxclients": 40}

    def edits(self) -> Edits:
        join = (
            "    if viewer not in threads:\n"
            f"        own = client.pubsub()\n    {_JOIN.replace('pubsub.', 'own.')}"
            "        threads[viewer] = own.run_in_thread(0.05, daemon=True, exception_handler=pause)\n"
        )
        leave = "    if thread := threads.pop(viewer, None):\n        thread.stop()\n"
        return {
            "dashboard": [
                (_JOIN, join),
                (_LEAVE, leave),
                ("def join", "threads = {}\n\n\ndef join"),
            ]
        }

    def trigger(self, shop: Shop) -> None:
        shop.viewers("join", [f"steady-{number}" for number in range(15)])

    def traffic(self, shop: Shop, tick: int) -> None:
        super().traffic(shop, tick)
        if tick % 24 == 4:  # a short rush, so that the learner can connect in between
            crowd = self._rush(shop)
            time.sleep(0.2)
            for viewer in crowd:
                shop.update(viewer)
            time.sleep(0.1)
            shop.viewers("leave", crowd)

    def judge(self, shop: Shop) -> None:
        crowd = self._rush(shop)
        try:
            shop.reaches(lambda: shop.update(crowd[-1], kind=""), "update", ["dashboard"], ARRIVAL)
            expect_once(shop, [shop.update(viewer) for viewer in crowd], "update", ["dashboard"])
        finally:
            shop.viewers("leave", crowd)

    def _rush(self, shop: Shop) -> list[str]:
        shop.viewers("join", crowd := [shop.new_id() for _ in range(50)])
        return crowd
