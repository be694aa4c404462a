"""Lesson 08: keyspace events."""

import functools
import threading
from concurrent import futures
from typing import Any

from lab.grading import LIMIT, Exercise, Trial, brief
from lab.instruments.relay import SUBSCRIBES, Relay
from lab.servers import Clustered
from lab.waiting import eventually

_SETTING = "notify-keyspace-events"
_OTHER_TEAMS = ("", "Kg", "E$", "Kx", "Ex", "KA", "AKE", "Elhsz", "Ktem", "g", "Kn", "Am", "Kd")


def _expire(client: Any, key: str | bytes) -> None:
    client.set(key, "", px=1)
    eventually(lambda: not client.exists(key))


enable_expiry_events = Exercise("enable_expiry_events")


def _flags(trial: Trial, before: str) -> tuple[set[str], set[str], str]:
    """The flags before and after a call, with `A` spelt out, and a sentence on the latter."""
    trial.admin.config_set(_SETTING, before)
    trial.given(f"The flags are {before!r}.")
    trial.call(trial.client())
    after = trial.admin.config_get(_SETTING)[_SETTING]
    old, new = (set(flags.replace("A", "Ag$lshzxetd")) for flags in (before, after))
    return old, new, f"They are now {after!r}."


@enable_expiry_events.requirement("turns on expiry events")
def _(trial: Trial) -> None:
    pane = trial.watch("__keyevent@0__:expired")
    for before in _OTHER_TEAMS:
        (*_, happened), heard = _flags(trial, before), pane.received
        _expire(trial.admin, "session:ana")
        pane.catch_up()
        if pane.received == heard:
            happened = f"{happened} A key expired, and nothing came."
            advice = "You need one flag for the kind of channel, and one for the class of event."
            trial.wrong("flags missing", "An event on `__keyevent@0__:expired`.", happened, advice)


@enable_expiry_events.requirement("keeps the flags that were set")
def _(trial: Trial) -> None:
    for before in _OTHER_TEAMS:
        old, new, happened = _flags(trial, before)
        if old - new - set("n" if "A" in new else ""):  # `CONFIG GET` leaves out `n` beside `A`
            advice = "`CONFIG SET` replaces them all, and another team relies on those."
            trial.wrong("flags lost", f"{before!r} is still among them.", happened, advice)


@enable_expiry_events.requirement("adds the fewest flags")
def _(trial: Trial) -> str:
    for before in _OTHER_TEAMS:
        old, new, happened = _flags(trial, before)
        if new - old - set("Ex"):
            advice = "Each extra flag costs the server work, whether or not anyone listens."
            trial.wrong("too many flags", "No flag that expiries can do without.", happened, advice)
    return "Expiry events are on, with no flag to spare, and the other flags are as they were."


watch_sessions = Exercise("watch_sessions")


class _Watcher:
    """The answer, running on one database."""

    def __init__(self, trial: Trial, db: int = 3) -> None:
        self.trial, self.stop, self.reported = trial, threading.Event(), list[object]()
        self.shop: Any = trial.own(trial.server.client(db=db))
        self._fences = 0
        trial.admin.config_set(_SETTING, "KEA")
        self.relay, subscribed = trial.relay(), threading.Event()
        self.relay.after(SUBSCRIBES, lambda _: subscribed.set())
        trial.given(f"`db` is {db}, and a session expires there.")
        client = trial.client(self.relay, db=db)
        self.call = trial.start(client, db, self.reported.append, self.stop)
        if not trial.until(self.call, subscribed.is_set):
            trial.wrong("not subscribed", "A subscription to the events.", "You made none.")
        self.reports()

    def reports(self) -> list[object]:
        """All that is reported of what has happened since the last time."""
        for _ in range(3):  # the first may come between two of the answer's subscriptions
            self._fences += 1
            _expire(self.shop, f"session:z9-{self._fences}")
            if self.trial.until(self.call, self._fence_is_reported, LIMIT / 2):
                break
        else:
            channels = self.trial.admin.pubsub_channels()
            happened = (
                f"You reported {brief(self.reported)}. Channels with subscribers: {channels}."
            )
            expected = f"`on_expired('z9-{self._fences}')`, since that session expired."
            self.trial.wrong("expiry missed", expected, happened)
        found, self.reported[:] = list(self.reported), []
        return [each for each in found if "z9-" not in str(each)]

    def expect(self, ids: list[str], mistake: str, advice: str = "") -> None:
        if sorted(found := self.reports(), key=str) != sorted(ids):
            expected = f"Calls with {ids}." if ids else "No call."
            self.trial.wrong(mistake, expected, f"You reported {brief(found)}.", advice)

    def _fence_is_reported(self) -> bool:
        return f"z9-{self._fences}" in str(self.reported)


def _in_database_1(trial: Trial) -> _Watcher:
    return _Watcher(trial, db=1)


@watch_sessions.requirement("reports each expired session's id, as a `str`")
def _(trial: Trial) -> None:
    watcher = trial.shared(_Watcher)
    for ids in ["ana", "42"], ["sonia", "bo:tablet", "old:session:7", "Zoë "], ["ana"]:
        trial.given(f"These keys expire: {[f'session:{each}' for each in ids]}.")
        for each in ids:
            _expire(watcher.shop, f"session:{each}")
        watcher.expect(ids, "wrong ids")


@watch_sessions.requirement("ignores all other keys")
def _(trial: Trial) -> None:
    watcher, keys = trial.shared(_Watcher), ["cart:session:1", "sessions:2", "Session:3", "session"]
    trial.given(f"These keys expire: {keys}.")
    for key in keys:
        _expire(watcher.shop, key)
    watcher.expect([], "not a session", "A session's key starts with `session:`.")


@watch_sessions.requirement("reports nothing but expiries")
def _(trial: Trial) -> None:
    watcher = trial.shared(_Watcher)
    trial.given("`session:left` is given an hour to live, and then deleted.")
    watcher.shop.pipeline().set("session:left", "", ex=3600).delete("session:left").execute()
    watcher.expect([], "took a logout", "A key that is deleted has not expired.")
    trial.given("`session:squeezed` is evicted, since memory is short.")
    watcher.shop.set("session:squeezed", "")
    trial.admin.config_set("maxmemory-policy", "allkeys-lru", "maxmemory", 1)
    eventually(lambda: not watcher.shop.exists("session:squeezed"))
    trial.admin.config_set("maxmemory", 0)
    watcher.expect([], "took an eviction", "A key that is evicted has not expired.")


@watch_sessions.requirement("keeps to database `db`")
def _(trial: Trial) -> None:
    watchers = {1: trial.shared(_in_database_1), 0: _Watcher(trial, db=0)}
    for db in 0, 1, 12:
        _expire(trial.own(trial.server.client(db=db)), f"session:in-{db}")
    for db, watcher in watchers.items():
        trial.given(f"`db` is {db}, and sessions expire in databases 0, 1 and 12.")
        watcher.expect([f"in-{db}"], "wrong database")
    watchers[0].stop.set()


@watch_sessions.requirement("skips a session that exists")
def _(trial: Trial) -> None:
    watcher = trial.shared(_Watcher)
    trial.given("Someone forges expiries for three sessions: two strings, one empty, and a hash.")
    watcher.shop.set("session:active", "basket", ex=3600)
    watcher.shop.set("session:empty", "")
    watcher.shop.hset("session:hash", "tea", 2)
    for key in "session:active", "session:empty", "session:hash":
        watcher.shop.publish("__keyevent@3__:expired", key)
        watcher.shop.publish(f"__keyspace@3__:{key}", "expired")
    watcher.expect([], "believed the event", "The key still exists. Ask `exists` before you act.")


@watch_sessions.requirement("survives a key that is not UTF-8")
def _(trial: Trial) -> None:
    watcher = trial.shared(_Watcher)
    for key in b"cache:\xff", b"session:\xff":
        advice = "A key's name need not be text, even after `session:`."
        trial.given(f"The key {key!r} expires.", raises={UnicodeError: advice})
        _expire(watcher.shop, key)
        watcher.reports()
    key = b"session\xff:ana"
    trial.given(f"The key {key!r} expires, with `session:bo` right behind it.")
    with watcher.shop.pipeline() as together:  # real expiries come in any order
        for each in key, b"session:bo":
            together.publish("__keyevent@3__:expired", each)
            together.publish(b"__keyspace@3__:" + each, "expired")
        together.execute()
    watcher.expect(["bo"], "misled by a key")


@watch_sessions.requirement("runs until `stop` is set")
def _(trial: Trial) -> str:
    watcher, other = trial.shared(_Watcher), trial.shared(_in_database_1)
    trial.stop(other.call, other.stop)
    resubscribed = threading.Event()

    def expire_meanwhile(_: object) -> None:
        _expire(watcher.shop, "session:meanwhile")
        resubscribed.set()

    trial.given("Nothing happens for over a second, and then a session expires.")
    watcher.relay.before(SUBSCRIBES, expire_meanwhile, once=True)
    futures.wait([watcher.call], 1.3)
    if resubscribed.is_set():
        advice = "It expired while you were subscribing again. Keep one subscription throughout."
        watcher.expect(["meanwhile"], "deaf for a moment", advice)
    watcher.reports()

    def has_returned() -> bool:
        _expire(watcher.shop, "session:busy")
        watcher.stop.set()
        return watcher.call.done()

    trial.given("`stop` is set while sessions keep expiring.")
    if not eventually(has_returned, 2 * LIMIT):
        advice = "Look at `stop.is_set()` after a message too, not only after a silence."
        trial.wrong("did not stop", "You return.", "You went on reading.", advice)
    trial.finish(watcher.call)

    trial.given("You have returned, and later a session expires.")
    if not eventually(lambda: not trial.subscriptions(), LIMIT / 2):
        _expire(watcher.shop, "session:afterwards")
        if eventually(lambda: "afterwards" in watcher.reported, LIMIT / 2):
            advice = "Stop the thread or task that reads, before you return."
            trial.wrong("still running", "No call.", "You reported 'afterwards'.", advice)
    return "You reported the real expiries, and nothing that only looked like one."


subscribe_everywhere = Exercise(
    "subscribe_everywhere", Clustered(primaries=4, replicas=1, config={_SETTING: "E$x"})
)


class _Listeners:
    """What the answer returns for one channel, and what each `PubSub` had left unread."""

    def __init__(self, trial: Trial, event: str = "set", slow: bool = False) -> None:
        self.trial, self.channel = trial, f"__keyevent@0__:{event}"
        client, returned = trial.broker_client(), threading.Event()
        if trial.is_async:
            trial.prepare(client.initialize)
        for node in trial.broker.nodes if slow else ():
            relay = trial.own(Relay(node))
            relay.before(SUBSCRIBES, lambda _: returned.wait(0.15))
            _divert(client.get_node(node.host, node.port), relay)
        trial.given(
            f"There are four primaries, each with a replica. `channel` is `{self.channel}`."
            + (" The nodes take 0.15 s to confirm." if slow else "")
        )
        result = trial.hand_out(trial.call(client, self.channel, limit=3 * LIMIT))
        returned.set()
        is_list = isinstance(result, list | tuple) and result
        if not (is_list and all(hasattr(each, "get_message") for each in result)):
            trial.wrong("not a list", "A list of `PubSub`s.", f"You returned {brief(result)}.")
        self.pubsubs = list(dict.fromkeys(result))
        self.unread = self.read()

    def read(self) -> list[list[dict[str, Any]]]:
        """All that each one's node has sent to it."""
        found: list[list[dict[str, Any]]] = [[] for _ in self.pubsubs]
        for pubsub, messages in zip(self.pubsubs, found, strict=True):
            if pubsub.subscribed:
                pubsub.ignore_subscribe_messages = False
                self.trial.invoke(pubsub.ping)
                read = functools.partial(pubsub.get_message, timeout=LIMIT / 2)
                while (message := self.trial.invoke(read)) and message["type"] != "pong":
                    messages.append(message)
        return found


def _divert(node: Any, relay: Relay) -> None:
    """Send a client's traffic for a node through a relay. The node keeps its name and address."""
    if direct := getattr(node, "redis_connection", None):
        node = direct.connection_pool
        node.disconnect()
        node.reset()
    node.connection_kwargs["port"] = relay.port


def _for_expiries(trial: Trial) -> _Listeners:
    return _Listeners(trial, "expired")


def _count_events(listeners: _Listeners) -> dict[str, int]:
    trial, keys = listeners.trial, [f"price:{number}" for number in range(30)]
    trial.given(f"`channel` is `{listeners.channel}`. 30 keys are set, and expire.")
    timeline = trial.timeline("you")
    for key in keys:
        timeline.sent.append(key.encode())
        trial.broker.owner(key).call("SET", key, 1, "PX", 1)
    eventually(lambda: not any(trial.broker.owner(key).call("EXISTS", key) for key in keys))
    for node in trial.broker.primaries:
        node.call("WAIT", 1, 10_000)
    timeline.rows["you"] += [message["data"] for heard in listeners.read() for message in heard]
    return timeline.counts("you")


@subscribe_everywhere.requirement("returns a list of `PubSub` objects")
def _(trial: Trial) -> None:
    trial.shared(_Listeners)


@subscribe_everywhere.requirement("subscribes each to `channel`")
def _(trial: Trial) -> None:
    both = trial.shared(_Listeners), trial.shared(_for_expiries)
    for node in trial.broker.nodes:
        for listeners in both:
            node.call("PUBLISH", listeners.channel, "hello")
    for listeners in both:
        trial.given(f"`channel` is `{listeners.channel}`. It and another each carry a message.")
        for number, heard in enumerate(listeners.read(), start=1):
            if (names := {each["channel"].decode() for each in heard}) != {listeners.channel}:
                happened = f"Number {number} in your list heard {sorted(names) or 'nothing'}."
                trial.wrong("wrong channel", "Each `PubSub` hears that channel.", happened)


@subscribe_everywhere.requirement("hears every event")
def _(trial: Trial) -> None:
    for listeners in trial.shared(_Listeners), trial.shared(_for_expiries):
        if lost := _count_events(listeners)["lost"]:
            advice = "An event stays on the node where it happened, so subscribe on every primary."
            trial.wrong("node missed", "30 events.", f"{lost} never came.", advice)


@subscribe_everywhere.requirement("hears no event twice")
def _(trial: Trial) -> None:
    listeners = trial.shared(_Listeners)
    listeners.read()
    if extra := _count_events(listeners)["duplicated"]:
        replicas = set(trial.broker.nodes) - set(trial.broker.primaries)
        on_replica = any(node.call("PUBSUB", "CHANNELS") for node in replicas)
        advice = "A replica announces each write again. Leave the replicas out." * on_replica
        trial.wrong("heard twice", "Each event once.", f"{extra} extra copies came.", advice)


@subscribe_everywhere.requirement("reads each confirmation")
def _(trial: Trial) -> str:
    unread = _Listeners(trial, "del", slow=True).unread
    if count := sum(any("subscribe" in each["type"] for each in heard) for heard in unread):
        advice = "Events can be missed until it comes. Wait for it: `get_message(timeout=5)`."
        trial.wrong("not confirmed", "No confirmation is left unread.", f"Unread: {count}.", advice)
    return "You heard every event of the cluster, each of them once."
