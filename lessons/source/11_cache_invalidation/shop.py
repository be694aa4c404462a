"""A database of prices, with a `CoherentCache` in front of it and a link that can be cut."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent import futures
from functools import partial
from typing import Any

from lab.grading import Trial, brief
from lab.instruments.relay import SUBSCRIBES
from lab.waiting import PATIENCE


class Pause:
    """A place at which one `get` stops until the check lets it go on."""

    def __init__(self) -> None:
        self._reached, self.over = threading.Event(), threading.Event()
        self.reading: futures.Future[Any] = futures.Future()

    def __call__(self) -> None:
        self._reached.set()
        self.over.wait(2 * PATIENCE)

    def is_reached(self) -> bool:
        """Or else the `get` has ended without coming this way."""
        return self._reached.is_set() or self.reading.done()


class Shop:
    """With `retries`, the client is the kind that reconnects in silence.

    With `away`, the first attempts of `listen` to connect are refused.
    """

    def __init__(
        self, trial: Trial, retries: bool = False, linked: bool = True, away: bool = False
    ) -> None:
        self.trial, self.relay, self.timeline = trial, trial.relay(), trial.timeline("you")
        self.prices: dict[str, Any] = defaultdict(lambda: trial.random.randrange(10**6))
        self.loads, self.stop = Counter[str](), threading.Event()
        self.after_load: dict[str, Callable[[], object]] = {}
        self._open, self._knocking, self._subscribed = (threading.Event() for _ in range(3))
        # An answer may hold a lock through `load`, so the check waits only so long for its other
        # threads. Once it has seen them held up, it waits less.
        self._patience = 1.0
        self.relay.before(SUBSCRIBES, self._hold)
        self.relay.after(SUBSCRIBES, lambda _: self._subscribed.set())
        self.cache = trial.call(trial.client(self.relay, retries), self._load)
        if away:
            self._open.set()
            self.relay.cut(for_good=True)
        self.call = trial.start(self.stop, of=self.cache.listen)
        if away:
            self.until(lambda: self.relay.attempts > 1)
            self.relay.resume()
        if linked:
            self.reconnect()

    def until(self, condition: Callable[[], object], limit: float = 6) -> bool:
        return self.trial.until(self.call, condition, limit)

    def get(self, key: str) -> Any:
        return self.trial.invoke(self.cache.get, key)

    def is_cached(self, key: str) -> bool:
        before = self.loads[key]
        self.get(key)
        return self.loads[key] == before

    def try_to_get(self, key: str) -> futures.Future[Any]:
        """Begin a `get` that may have to wait for the check."""
        reading = self.trial.start(key, of=self.cache.get)
        if not futures.wait([reading], self._patience).done:
            self._patience = 0.2
        return reading

    def get_slowly(self, key: str) -> Pause:
        """Begin a `get` whose load reads the price, and then stops."""
        self.after_load[key] = pause = Pause()
        pause.reading = self.trial.start(key, of=self.cache.get)
        self.until(pause.is_reached, self._patience)
        return pause

    def let_go(self, *pauses: Pause) -> None:
        for pause in pauses:
            pause.over.set()
            futures.wait([pause.reading], self._patience)
        for pause in pauses:
            self.trial.finish(pause.reading)

    def change(self, key: str) -> None:
        self.prices[key] += 1
        self.timeline.sent.append(change := (key, self.prices[key]))
        if self._subscribed.is_set():
            self.timeline.rows["you"].append(change)
        self.trial.admin.publish("invalidate", key)

    def disconnect(self, mid_load: bool = False) -> None:
        """Cut the link, and hold up the next subscription until `reconnect`."""
        self.timeline.fault("link cut")
        for event in self._open, self._knocking, self._subscribed:
            event.clear()
        self.relay.cut()
        self.until(self._knocking.is_set, 2 * self._patience if mid_load else 6)

    def reconnect(self) -> None:
        self._open.set()
        if not self.until(self._subscribed.is_set):
            self.trial.wrong("not subscribed", "A subscription to `invalidate`.", "There is none.")

    def offer_link(self) -> None:
        """End a `disconnect`, for a listener that a paused `get` may be holding up."""
        self._open.set()
        self._subscribed.wait(self._patience)

    def catch_up(self) -> bool:
        """Whether the listener deals with all that has happened. A paused `get` may hold it up.

        A marker changes, unheard if the link is down, and its new value is awaited in the cache.
        """

        held_up = False

        def is_current() -> bool:
            nonlocal held_up
            before, reading = self.loads["marker"], self.try_to_get("marker")
            return (held_up := not reading.done()) or (
                self.trial.finish(reading) == self.prices["marker"]
                and self.loads["marker"] == before
            )

        self.try_to_get("marker")
        self.prices["marker"] += 1
        self.trial.admin.publish("invalidate", "marker")
        self._open.set()
        return self.until(is_current) and not held_up

    def settle(self) -> None:
        """Return once the cache is caching, and its listener has dealt with all that was sent."""

        def heard(key: str, again: bool) -> bool:
            if again:
                self.trial.admin.publish("invalidate", key)
            return bool(self.get(key) == self.prices[key])

        # The marker is published until it is heard, since the answer may be changing connections.
        # Spare copies may then be on their way. The fence goes once, behind them all.
        for key, again in ("marker", True), ("marker", True), ("fence", False):
            self.expect_cached(key)
            self.prices[key] += 1
            listeners = self.trial.admin.publish("invalidate", key)
            if not self.until(partial(heard, key, again), 3):
                happened = f"{key!r} was published on `invalidate`, and `get` gives the old one."
                advice = "The name arrives as bytes, and your keys are `str`."
                advice = advice if listeners else "Nobody is subscribed to that channel."
                self.trial.wrong("not invalidated", "The new value.", happened, advice)

    def expect_cached(self, *keys: str) -> None:
        """It may take a few tries, since a confirmation that is on its way empties the cache."""

        def all_cached() -> bool:
            return sum(map(self.is_cached, keys)) == len(keys)

        if not self.until(all_cached, 3) and not all_cached():
            key = max(keys, key=self.loads.__getitem__)
            happened = f"You keep loading {key!r}, whose value is {self.prices[key]!r}."
            self.trial.wrong("not cached", "A second `get` needs no load.", happened)

    def expect_fresh(self, key: str, mistake: str, advice: str = "") -> None:
        if (result := self.get(key)) != (price := self.prices[key]):
            self.timeline.stale["you"].append((key, price))
            happened = f"It gave {brief(result)}."
            self.trial.wrong(mistake, f"`get({key!r})` gives {price!r}.", happened, advice)

    def _load(self, key: str) -> Any:
        self.loads[key] += 1
        price = self.prices[key]
        self.after_load.pop(key, lambda: None)()
        return price

    def _hold(self, _: object) -> None:
        self._knocking.set()
        self._open.wait(PATIENCE)
