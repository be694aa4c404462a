"""Lesson 11: local caches that stay fresh."""

import time
from collections.abc import Iterable
from concurrent import futures
from functools import partial
from typing import Any

import redis

from lab.grading import LIMIT, Exercise, Trial, brief
from lab.waiting import eventually

from .shop import Pause, Shop

change_price = Exercise("change_price")

_CHANGES = ("tea", 480), ("Rosé & mint ", 0), ("tea", 480)
_FAILURES = EOFError, ValueError, TimeoutError, redis.ConnectionError, Exception


class _Change:
    """One call of the answer, with a `save` that takes a moment, and may raise once it is done."""

    def __init__(self, trial: Trial, product: str, cents: int, error: Exception | None = None):
        self.trial, self.pane = trial, trial.watch("invalidate")
        self.saves: list[tuple[str, int]] = []
        self._too_soon = 0

        def save(product: str, cents: int) -> None:
            time.sleep(0.01)
            self.pane.catch_up()
            self._too_soon = self.pane.received
            self.saves.append((product, cents))
            if error and len(self.saves) == 1:
                raise error

        trial.given(
            f"`change_price(client, save, {product!r}, {cents})`"
            + (f", and `save` raises `{type(error).__name__}` after it has saved." if error else "")
        )
        self.call = trial.start(trial.client(), save, product, cents)
        trial.finish(self.call, may_raise=Exception if error else ())
        self.pane.catch_up()

    def expect_fresh_apps(self, advice: str) -> None:
        if self.pane.received == self._too_soon:
            happened = "You published before it only." if self._too_soon else "You published none."
            self.trial.wrong("left stale", "An invalidation after the save.", happened, advice)


@change_price.requirement("saves the price")
def _(trial: Trial) -> None:
    trial.given("No app is listening on `invalidate`.")
    trial.call(trial.client(), lambda product, cents: None, "mug", 900)
    for change in _CHANGES:
        if set(saves := _Change(trial, *change).saves) != {change}:
            trial.wrong("not saved", f"`save{change}`.", f"Its calls were {brief(saves)}.")


@change_price.requirement("publishes the product's name on `invalidate`")
def _(trial: Trial) -> None:
    for product, cents in _CHANGES:
        heard = [message.data for message in _Change(trial, product, cents).pane.messages]
        if set(heard) != {product.encode()}:
            trial.wrong("wrong message", f"{product.encode()!r}.", f"It carried {brief(heard)}.")


@change_price.requirement("publishes after the save")
def _(trial: Trial) -> None:
    advice = "An app that reloads before the save keeps the old price."
    _Change(trial, "mug", 900).expect_fresh_apps(advice)


@change_price.requirement("publishes even if `save` raises")
def _(trial: Trial) -> None:
    for kind in _FAILURES:
        change = _Change(trial, "pot", 520, kind("the database did not confirm"))
        change.expect_fresh_apps("It was saved all the same. Publish in `finally`.")
        if (heard := {message.data for message in change.pane.messages}) != {b"pot"}:
            trial.wrong("wrong message", "b'pot'.", f"`invalidate` carried {brief(heard)}.")


@change_price.requirement("lets `save`'s exception out")
def _(trial: Trial) -> str:
    for kind in _FAILURES:
        error = kind("the database did not confirm")
        if (raised := _Change(trial, "pot", 520, error).call.exception()) is not error:
            happened = f"You raised {brief(raised)}." if raised else "You returned as usual."
            trial.wrong("error hidden", "The caller gets that exception.", happened)
    return "Every app reloaded after the change, even when the save could not be confirmed."


expiring_cache = Exercise("ExpiringCache")


class _Expiring:
    """One cache, with a clock that the check sets. Unless told otherwise, no two loads agree."""

    def __init__(self, trial: Trial, ttl: float, takes: float = 0, **values: object) -> None:
        self.trial, self.ttl, self.takes, self.values = trial, ttl, takes, values
        self.now, self.loads = 0.0, list[tuple[str, float, object]]()
        self.failure: Exception | None = None
        # Keys of its own, so that state which caches share is found only where it is looked for.
        self.suffix = f"#{trial.random.randrange(10**4)}"
        self.cache = trial.call(self._load, ttl, lambda: self.now)

    def play(self, gets: Iterable[tuple[float, str]], advice: str = "") -> None:
        """Call `get` at each moment, and hold it to the promise. `advice` is for a bad count."""
        for self.now, name in gets:
            key, moment, count = name + self.suffix, self.now, len(self.loads)
            earlier = [load for load in self.loads if load[0] == key]
            due = not earlier or moment - earlier[-1][1] >= self.ttl
            self.trial.given(
                f"`ttl` is {self.ttl}, and a load takes {self.takes} s. `get({key!r})` is called at "
                f"{moment} s. " + (f"Its last load began at {earlier[-1][1]} s." if earlier else "")
            )
            result = self.trial.invoke(self.cache.get, key)
            loaded = [load[0] for load in self.loads[count:]]
            if loaded != [key] * due:
                too_old = "kept too long" if earlier else "not loaded"
                mistake = "needless load" if loaded else too_old
                expected = "One load, of that key." if due else "No load."
                self.trial.wrong(mistake, expected, f"You loaded {brief(loaded)}.", advice)
            if result != (value := (self.loads if due else earlier)[-1][2]):
                self.trial.wrong("wrong value", f"{value!r}.", f"You returned {brief(result)}.")

    def fail_a_load(self, moment: float, name: str, kind: type[Exception]) -> None:
        self.now, self.failure = moment, kind("the database gave no price")
        self.trial.given(
            f"`ttl` is {self.ttl}. The value is too old at {moment} s, and `load` raises "
            f"`{kind.__name__}`."
        )
        call = self.trial.start(name + self.suffix, of=self.cache.get)
        result = self.trial.finish(call, may_raise=Exception)
        if not call.exception():
            expected = "An exception, since no value would keep the promise."
            mistake = "kept too long" if result else "error hidden"
            self.trial.wrong(mistake, expected, f"You returned {brief(result)}.")
        self.failure = None

    def _load(self, key: str) -> object:
        if self.failure:
            raise self.failure
        value = self.values.get(str(key).partition("#")[0], self.trial.random.randrange(1, 10**6))
        self.loads.append((key, self.now, value))
        self.now += self.takes
        return value


@expiring_cache.requirement("returns what `load` gives")
def _(trial: Trial) -> None:
    _Expiring(trial, 10).play([(0, "tea")])
    _Expiring(trial, 60).play([(5000, "mug")])


@expiring_cache.requirement("keeps a value for `ttl` seconds")
def _(trial: Trial) -> None:
    for ttl, start in (10, 0), (3600, 3595), (0.5, 100.75):
        _Expiring(trial, ttl).play((start + age, "tea") for age in (0, 0, ttl / 2, ttl - 1 / 64))


@expiring_cache.requirement("loads again once a value is `ttl` old")
def _(trial: Trial) -> None:
    for ttl, start in (10, 0), (3600, 3595), (0.5, 100.75), (0, 7):
        _Expiring(trial, ttl).play((start + n * ttl, "tea") for n in (0, 1, 1.5, 7.25, 8.125))


@expiring_cache.requirement("does not renew a value on a hit")
def _(trial: Trial) -> None:
    advice = "There was a hit in between, but a hit does not make a value any younger."
    _Expiring(trial, 10).play([(0, "tea"), (6, "tea"), (10, "tea")], advice)


@expiring_cache.requirement("keeps `None`, and other empty values")
def _(trial: Trial) -> None:
    for value in None, 0, "":
        advice = f"`load` gave {value!r}, which is an answer like any other."
        _Expiring(trial, 10, tea=value).play([(at, "tea") for at in (1, 2, 11, 12)], advice)


@expiring_cache.requirement("times each key apart")
def _(trial: Trial) -> None:
    names, advice = ["tea", "Tea", "mug"], "Other keys were asked for in between."
    _Expiring(trial, 10).play([(at, trial.random.choice(names)) for at in range(60)], advice)
    _Expiring(trial, 10).play([(at, f"tin {n}") for at in (0, 1) for n in range(1100)], advice)


@expiring_cache.requirement("counts a slow load's age from its start")
def _(trial: Trial) -> None:
    advice = "The database may have been read at the very start. Count from when the load began."
    _Expiring(trial, 10, takes=8).play([(at, "tea") for at in (20, 29, 30, 39, 40)], advice)
    _Expiring(trial, 10, takes=25).play([(0, "tea"), (25, "tea")], advice)


@expiring_cache.requirement("keeps its promise when a load fails")
def _(trial: Trial) -> None:
    (cache := _Expiring(trial, 10)).play([(0, "tea")])
    for kind in ConnectionError, KeyError:
        cache.fail_a_load(12, "tea", kind)
    cache.play([(13, "tea")], "A load failed at 12 s, which did not make the old value younger.")


@expiring_cache.requirement("shares nothing with another cache")
def _(trial: Trial) -> str:
    one, other = _Expiring(trial, 10), _Expiring(trial, 100)
    other.suffix = one.suffix
    for at in 0, 5, 50:
        for cache in one, other:
            cache.play([(at, "tea")], "Another cache has this key too. Keep your state on `self`.")
    return "No value outlived its ttl, and none was loaded without need."


coherent_cache = Exercise("CoherentCache")

_CATCH: dict[Any, str] = {
    redis.ConnectionError: "Catch it in an outer loop, round `subscribe` too."
}
_EMPTY = "Whatever was cached before the confirmation may have changed unheard. Empty it then."
_OVERTAKEN = (
    "The cache was cleared, and then your load stored the old price. Do not store that one."
)


def _silent(trial: Trial) -> Shop:
    return Shop(trial, retries=True)


def _both_kinds(trial: Trial) -> Iterable[tuple[Shop, str]]:
    for make, kind in (Shop, "raises"), (_silent, "reconnects in silence"):
        shop = trial.shared(make)
        shop.timeline = trial.timeline("you")
        yield shop, f"The client {kind}."


@coherent_cache.requirement("returns what `load` gives, and keeps it")
def _(trial: Trial) -> None:
    trial.given("`listen` runs in one thread, and `get` is called in others. Nothing changes.")
    shop = trial.shared(Shop)
    shop.prices.update(sample=0, withdrawn=None)
    for _ in range(2):
        for key in "tea", "mug", "sample", "withdrawn":
            shop.expect_fresh(key, "wrong value")
        shop.expect_cached("tea", "mug", "sample", "withdrawn")

    def fail() -> None:
        raise TimeoutError("the database is away")

    trial.given("`load` raises once, and then that key is asked for again.")
    shop.after_load["jug"] = fail
    trial.invoke(shop.cache.get, "jug", may_raise=Exception)
    shop.expect_fresh("jug", "wrong value")


@coherent_cache.requirement("drops each key that is named")
def _(trial: Trial) -> None:
    shop = trial.shared(Shop)
    trial.given(
        "Prices change, and so does one that was never cached.",
        raises={KeyError: "A key that is named need not be in your cache."},
    )
    shop.settle()
    shop.expect_cached(*(keys := ("tea", "Rosé & mint ", "tea:green", "42")))
    for key in "teapot", *keys:
        shop.change(key)
    shop.settle()
    for key in keys:
        shop.expect_fresh(key, "not invalidated")


@coherent_cache.requirement("drops no other key")
def _(trial: Trial) -> None:
    shop, others = trial.shared(Shop), ("mug", "tea:green", "te", "Tea")
    trial.given("`tea` is named, `mug` is published on another channel, and a second passes.")
    shop.expect_cached("tea", *others)
    shop.change("tea")
    trial.admin.publish("invalidate:staging", "mug")
    futures.wait([shop.call], 1.3)
    shop.settle()
    for key in others:
        if not shop.is_cached(key):
            trial.wrong("flushed too much", f"{key!r} stays cached.", "You loaded it again.")


@coherent_cache.requirement("shares nothing with another cache")
def _(trial: Trial) -> None:
    trial.given("Two caches, each with a database of its own, are asked for the same key.")
    for shop in trial.shared(Shop), trial.shared(_silent):
        shop.expect_cached("spoon")
        shop.expect_fresh("spoon", "state shared", "Keep your state on `self`.")


@coherent_cache.requirement("does not keep a load that an invalidation overtook")
def _(trial: Trial) -> None:
    (shop := trial.shared(Shop)).timeline = trial.timeline("you")
    situation = "`load` has read the old price and not yet returned, when the price changes."
    for key, more, order in (
        ("kettle", "", 0),
        ("caddy", " A second `get` begins, and ends last.", 1),
        ("whisk", " A second `get` begins, and ends first.", -1),
    ):
        trial.given(situation + more)
        pauses = [shop.get_slowly(key)]
        shop.timeline.fault("an invalidation overtakes a load")
        shop.change(key)
        heard = shop.catch_up()
        pauses += [shop.get_slowly(key)] if order else []
        shop.let_go(*pauses[:: order or 1])
        if heard and order and (result := pauses[1].reading.result()) != shop.prices[key]:
            expected = f"The second gives {shop.prices[key]}: it began after the invalidation."
            trial.wrong("shared an old load", expected, f"It gave {brief(result)}.")
        shop.settle()
        shop.expect_fresh(key, "stored an old load", _OVERTAKEN)


class _Key(str):
    """A key that stops its thread at one of its uses in a dict, as the scheduler might."""

    pause, countdown = Pause(), 0

    def __hash__(self) -> int:
        self.countdown -= 1
        if self.countdown == 0:
            self.pause()
        return super().__hash__()


def _get_until(shop: Shop, name: str, use: int, cached: bool = False) -> Pause:
    """Begin a `get` that stops at this use of its key. Unless `cached`, count from the load."""
    key = _Key(name)
    key.pause = pause = Pause()
    if cached:
        key.countdown = use
    else:
        shop.after_load[name] = partial(setattr, key, "countdown", use)
    pause.reading = shop.trial.start(key, of=shop.cache.get)
    eventually(pause.is_reached, LIMIT)
    key.countdown = 0
    return pause


@coherent_cache.requirement("lets nothing in between a test and a store")
def _(trial: Trial) -> None:
    shop = trial.shared(Shop)
    trial.given("A load has returned, and the price changes just as `get` is storing the old one.")
    for use in 1, 2:
        pause = _get_until(shop, name := f"strainer {use}", use)
        shop.change(name)
        futures.wait([pause.reading], 0.2)  # for a listener that no lock keeps out
        shop.let_go(pause)
        shop.settle()
        advice = "Take one lock for the test and the store together, and in the listener too."
        shop.expect_fresh(name, "no lock", advice)

    trial.given(
        "A key is cached, and is named just as `get` has found it there.",
        raises={KeyError: "The listener dropped it between your test and your read. Lock both."},
    )
    shop.expect_cached("scoop")
    pause = _get_until(shop, "scoop", 2, cached=True)
    shop.change("scoop")
    futures.wait([pause.reading], 0.2)
    shop.let_go(pause)
    shop.settle()
    shop.expect_fresh("scoop", "no lock")


@coherent_cache.requirement("pauses, and subscribes again, when the link breaks")
def _(trial: Trial) -> None:
    shop = trial.shared(Shop)
    trial.given("The link breaks, and the server cannot be reached for a moment.", raises=_CATCH)
    first = shop.relay.attempts
    shop.relay.cut(for_good=True)
    shop.until(lambda: shop.relay.attempts > first)
    shop.relay.attempted_at.clear()
    # A busy machine can lengthen a pause and never shorten one, so the shortest are what count.
    futures.wait([shop.call], 0.35)
    if len(shop.relay.attempted_at) > 4:
        shop.until(lambda: len(shop.relay.attempted_at) > 30)
    times = list(shop.relay.attempted_at)
    if brisk := [
        last - at for at, last in zip(times, times[2:], strict=False) if last - at < 0.015
    ]:
        happened = f"You made three in {min(brisk) * 1000:.0f} ms."
        trial.wrong("no pause", "A pause between attempts to connect.", happened)
    shop.relay.resume()
    shop.disconnect()
    shop.reconnect()
    shop.settle()

    trial.given("The server cannot be reached when `listen` starts.", raises=_CATCH)
    late = Shop(trial, away=True)
    late.settle()
    late.stop.set()


@coherent_cache.requirement("keeps nothing stale once it is confirmed")
def _(trial: Trial) -> None:
    def change_unheard(shop: Shop, *keys: str) -> None:
        shop.try_to_get("mug")
        for key in keys:
            shop.change(key)
        shop.reconnect()
        shop.settle()
        for key in keys:
            shop.expect_fresh(key, "stale after a gap", _EMPTY)

    for shop, kind in _both_kinds(trial):
        trial.given(
            f"{kind} `tea` is read before the link breaks, and `mug` while it is down. Both change "
            "before it is back.",
            raises=_CATCH,
        )
        shop.change("mug")
        shop.settle()
        shop.expect_cached("tea")
        shop.disconnect()
        change_unheard(shop, "tea", "mug")
    trial.given("`mug` is read, and changes, before your very first subscription is confirmed.")
    change_unheard(new := Shop(trial, linked=False), "mug")
    new.stop.set()


@coherent_cache.requirement("does not keep a load that a gap overtook")
def _(trial: Trial) -> None:
    for shop, kind in _both_kinds(trial):
        for key, began in ("tray", "before the link breaks"), ("cosy", "while the link is down"):
            trial.given(
                f"{kind} `load` reads the old price {began}. The price changes unheard, and the "
                "link is back before `load` returns.",
                raises=_CATCH,
            )
            if key == "cosy":
                shop.disconnect()
            pause = shop.get_slowly(key)
            if key == "tray":
                shop.disconnect(mid_load=True)
            shop.change(key)
            shop.catch_up()
            shop.let_go(pause)
            shop.reconnect()
            shop.settle()
            shop.expect_fresh(key, "stored an old load", _OVERTAKEN)

    trial.given(
        "A price changes unheard, and the link is back just as `get` is storing the old one."
    )
    shop = trial.shared(_silent)
    pause = _get_until(shop, "urn", 1)
    shop.disconnect(mid_load=True)
    shop.change("urn")
    shop.offer_link()
    futures.wait([pause.reading], 0.2)  # for a listener that no lock keeps out
    shop.let_go(pause)
    shop.reconnect()
    shop.settle()
    shop.expect_fresh("urn", "no lock", "Take the lock to empty the cache, as well as to store.")


@coherent_cache.requirement("returns when `stop` is set")
def _(trial: Trial) -> str:
    quiet, away = trial.shared(_silent), trial.shared(Shop)
    trial.stop(quiet.call, quiet.stop)
    trial.given(
        "`stop` is set while the server cannot be reached.",
        raises=_CATCH,
        hangs="Look at `stop.is_set()` between attempts too.",
    )
    before = away.relay.attempts
    away.relay.cut(for_good=True)
    away.until(lambda: away.relay.attempts > before)
    away.stop.set()
    trial.finish(away.call, 2 * LIMIT)

    def has_returned() -> bool:
        busy.change("tea")
        busy.stop.set()
        return busy.call.done()

    trial.given("`stop` is set while invalidations keep coming.")
    busy = Shop(trial)
    if not eventually(has_returned, 2 * LIMIT):
        advice = "Look at `stop.is_set()` after a message too, not only after a silence."
        trial.wrong("did not stop", "You return.", "You went on reading.", advice)
    trial.finish(busy.call)
    return "It cached, and stayed fresh through disconnects and through races with its own loads."
