"""Lesson 11: local caches that stay fresh."""

import contextlib
import threading
from collections import Counter
from functools import partial
from typing import Any

from lab.grading import LIMIT, Exercise, Trial, brief
from lab.waiting import PATIENCE

change_price = Exercise("change_price")


@change_price.requirement("saves, then invalidates")
def _(trial: Trial) -> str:
    relay, pane, timeline = trial.relay(), trial.watch("invalidate"), trial.timeline("an app")
    database, reloaded = {"tea": 450}, list[int]()
    relay.after("PUBLISH", lambda _: reloaded.append(database["tea"]))

    def save(product: str, cents: int) -> None:
        database[product] = cents
        if cents == 520:
            raise EOFError("the database hung up before it confirmed")

    client = trial.client(relay)
    for cents, fault, think in (
        (480, "instant reload", "An app that reloads before the save keeps the old price."),
        (520, "save not confirmed", "It was saved, although `save` raised. Publish in `finally`."),
    ):
        timeline.fault(fault)
        timeline.sent.append(cents)
        trial.given(f"`change_price(client, save, 'tea', {cents})`")
        call = trial.start(client, save, "tea", cents)
        trial.finish(call, may_raise=EOFError)
        pane.catch_up()
        if any(message.data != b"tea" for message in pane.messages) or not pane.received:
            happened = f"`invalidate` carried {brief([message.data for message in pane.messages])}."
            trial.wrong("wrong message", "b'tea'.", happened, "Publish the product's name alone.")
        if reloaded[-1] != cents:
            timeline.stale["an app"].append(cents)
            trial.wrong("left stale", f"Apps show {cents}.", f"They show {reloaded[-1]}.", think)
        timeline.rows["an app"].append(cents)
    if not call.exception():
        trial.wrong(
            "error hidden", "The caller gets the error.", "You swallowed it.", "Let it out."
        )
    return "Every app reloaded after the change, even when the save could not be confirmed."


expiring_cache = Exercise("ExpiringCache")


@expiring_cache.requirement("keeps a value for its ttl")
def _(trial: Trial) -> str:
    now, loads = [0.0], Counter[str]()

    def load(key: str) -> Any:
        loads[key] += 1
        value = trial.admin.get(key)
        now[0] += 8 * (key == "slow")
        return value

    trial.admin.mset({"tea": 0, "slow": 0})
    cache, timeline = trial.call(load, 10, lambda: now[0]), trial.timeline("you")
    for moment, key, expected, mistake, think in (
        (0, "tea", 1, "not loaded", "Call `load` on a miss."),
        (6, "tea", 1, "not cached", "Keep a value for `ttl` seconds."),
        (10, "tea", 2, "kept too long", "It is `ttl` old, and a hit must not renew it."),
        (12, "none", 1, "not loaded", "Call `load` on a miss."),
        (13, "none", 1, "None not cached", "`None` is an answer too, and worth keeping."),
        (20, "slow", 1, "not loaded", "Call `load` on a miss."),
        (31, "slow", 2, "kept too long", "This load took 8 s. Count the age from when it began."),
    ):
        now[0] = moment
        if expected == 2:
            timeline.fault("invalidation lost")
            trial.admin.set(key, moment)
        timeline.sent.append(moment)
        trial.given(f"`ttl` is 10. At {moment} s, `get({key!r})`.", think)
        result, truth = trial.invoke(cache.get, key), trial.admin.get(key)
        (timeline.rows if result == truth else timeline.stale)["you"].append(moment)
        if loads[key] != expected or result != truth:
            happened = f"You returned {brief(result)}, and your count of loads is {loads[key]}."
            trial.wrong(mistake, f"{truth!r}, from load number {expected}.", happened, think)
    return "No value outlived its ttl, and none was loaded without need."


coherent_cache = Exercise("CoherentCache")


@coherent_cache.requirement("stays fresh")
def _(trial: Trial) -> str:
    for hides_reconnects in (False, True):
        shop = _Shop(trial, hides_reconnects)
        shop.plain_change()
        shop.change_during_load("invalidation overtakes a load", disconnect=False)
        shop.change_while_away()
        shop.change_during_load("disconnect during a load", disconnect=True)
        trial.stop(shop.call, shop.stop)
    return "It cached, and stayed fresh through disconnects and through races with its own loads."


class _Shop:
    """A database of prices, and the answer's cache in front of it."""

    def __init__(self, trial: Trial, hides_reconnects: bool) -> None:
        self.trial, self.relay, self.timeline = trial, trial.relay(), trial.timeline("you")
        self.prices, self.loads = Counter[str](), Counter[str]()
        self.stop, self._loading, self._proceed, self._knocking, self._open = (
            threading.Event() for _ in range(5)
        )
        self._open.set()
        self.relay.before("SUBSCRIBE", self._hold)
        trial.given(
            "The cache starts, and a price changes.",
            "`listen` runs in one thread while `get` is called in others.",
        )
        self.cache = trial.call(trial.client(self.relay, retries=hides_reconnects), self._load)
        self.call = trial.start(self.stop, of=self.cache.listen)
        trial.until(self.call, trial.admin.pubsub_channels)
        self._settle()

    def plain_change(self) -> None:
        self._get("tea"), self._get("mug")
        self.trial.given("The price of tea changes.")
        self._change("tea")
        self._expect_fresh("tea", "not invalidated", "The key arrives as bytes. Drop its entry.")
        if not self._is_cached("mug"):
            think = "Drop only the key that was named."
            self.trial.wrong(
                "flushed too much", "`mug` stays cached.", "You loaded it again.", think
            )

    def change_while_away(self) -> None:
        think = (
            "Whatever was cached before the confirmation may have changed unheard. Empty it then."
        )
        self.trial.given("The link breaks, tea is read, its price changes, and the link is back.")
        self.timeline.fault("link cut")
        self._disconnect()
        self._get("tea")
        self._change("tea")
        self._reconnect()
        self._expect_fresh("tea", "stale after a gap", think)

    def change_during_load(self, fault: str, disconnect: bool) -> None:
        key = f"slow {len(self.timeline.sent)}"
        self.trial.given(
            "`load` has read the old price and not yet returned, when the price changes."
        )
        self.timeline.fault(fault)
        self._loading.clear()
        self._proceed.clear()
        reading = self.trial.start(key, of=self.cache.get)
        self._loading.wait(LIMIT)
        if disconnect:
            self._disconnect()
        self._change(key)
        # A lock, or an event loop, that the load holds up keeps the listener waiting too: no race.
        with contextlib.suppress(TimeoutError):
            self._let_the_listener_catch_up()
        self._open.set()
        self._proceed.set()
        self.trial.finish(reading)
        self._settle()
        think = (
            "The cache was cleared, and then your load stored the old price. Do not store that one."
        )
        self._expect_fresh(key, "stored an old load", think)

    def _let_the_listener_catch_up(self) -> None:
        """Change a marker, unheard if the link is down, and wait until its new value is cached."""

        def cached_value() -> Any:
            before = self.loads["marker"]
            value = self.trial.start("marker", of=self.cache.get).result(1)
            return value if self.loads["marker"] == before else None

        cached_value()
        self.prices["marker"] += 1
        self.trial.admin.publish("invalidate", "marker")
        self._open.set()
        self.trial.until(self.call, lambda: cached_value() == self.prices["marker"])

    def _load(self, key: str) -> int:
        self.loads[key] += 1
        price = self.prices[key]
        if key.startswith("slow"):
            self._loading.set()
            self._proceed.wait(PATIENCE)
        return price

    def _hold(self, _: object) -> None:
        self._knocking.set()
        self._open.wait(PATIENCE)

    def _disconnect(self) -> None:
        self._open.clear()
        self._knocking.clear()
        self.relay.cut()
        self.trial.until(self.call, self._knocking.is_set, 1.5)

    def _reconnect(self) -> None:
        self._open.set()
        if not self.trial.until(self.call, self.trial.admin.pubsub_channels):
            think = "Catch `redis.ConnectionError`, and subscribe again."
            self.trial.wrong("fell silent", "You are subscribed again.", "You are not.", think)
        self._settle()

    def _settle(self) -> None:
        """Return once the cache is caching, and its listener has dealt with all that was sent."""
        until = self.trial.until

        def heard(key: str, publish: bool) -> bool:
            if publish:
                self.trial.admin.publish("invalidate", key)
            return bool(self._get(key) == self.prices[key])

        # The marker is published until it is heard, since the answer may be changing connections.
        # Spare copies may then be on their way. The fence goes once, behind them all.
        for key, repeat in (("marker", True), ("marker", True), ("fence", False)):
            if not until(self.call, partial(self._is_cached, key)):
                think = "While you are subscribed, keep what `load` returns."
                self.trial.wrong("not cached", "A second `get` needs no load.", "It did.", think)
            self.prices[key] += 1
            self.trial.admin.publish("invalidate", key)
            if not until(self.call, partial(heard, key, repeat)):
                think = (
                    "Subscribe to `invalidate`. The key arrives as bytes: decode it, and drop it."
                )
                self.trial.wrong(
                    "not invalidated", "The new value.", "You kept the old one.", think
                )

    def _get(self, key: str) -> Any:
        return self.trial.invoke(self.cache.get, key)

    def _is_cached(self, key: str) -> bool:
        before = self.loads[key]
        self._get(key)
        return self.loads[key] == before

    def _change(self, key: str) -> None:
        self.prices[key] += 1
        self.timeline.sent.append(change := (key, self.prices[key]))
        if self.trial.admin.publish("invalidate", key):
            self.timeline.rows["you"].append(change)

    def _expect_fresh(self, key: str, mistake: str, think: str) -> None:
        if not self.trial.until(self.call, lambda: self._get(key) == self.prices[key], 1):
            self.timeline.stale["you"].append(self.timeline.sent[-1])
            self.trial.wrong(mistake, "The new price.", "`get` keeps returning the old one.", think)
