"""Lesson 08: keyspace events."""

import functools
import threading
from typing import Any

from lab.grading import LIMIT, Exercise, Trial, brief
from lab.servers import Clustered
from lab.waiting import eventually

_SETTING = "notify-keyspace-events"


enable_expiry_events = Exercise("enable_expiry_events")


@enable_expiry_events.requirement("adds the fewest flags")
def _(trial: Trial) -> str:
    def flags_after(flags: str | None = None) -> set[str]:
        if flags is not None:
            trial.admin.config_set(_SETTING, flags)
        return set(trial.admin.config_get(_SETTING)[_SETTING].replace("A", "Ax"))

    client = trial.client()
    for before in ("", "Kg", "KA", "Ex"):
        wanted, kept = flags_after(before + "Ex"), flags_after(before)
        trial.given(f"The flags are {before!r}.", "`config_get` returns a dict of strings.")
        trial.call(client)
        now = flags_after()
        for mistake, found, think in (
            ("flags lost", kept - now, "Another service relies on the flags that were there."),
            (
                "flags missing",
                wanted - now,
                "`E` is the kind of channel for `__keyevent`; `x` is the class.",
            ),
            (
                "too many flags",
                now - wanted,
                "Each extra class costs the server work on every write.",
            ),
        ):
            if found:
                happened = f"They are {''.join(sorted(now))!r}."
                trial.wrong(mistake, f"{''.join(sorted(wanted))!r}, in any order.", happened, think)
    return "Expiry events are on, with no flag to spare, and the other flags are as they were."


watch_sessions = Exercise("watch_sessions")


@watch_sessions.requirement("reports real expiries")
def _(trial: Trial) -> str:
    trial.admin.config_set(_SETTING, "KEA")
    shop, elsewhere = (trial.own(trial.server.client(db=db)) for db in (3, 0))
    stop, reported = threading.Event(), list[object]()

    def report(session: object) -> None:
        if "garbled" not in str(session):  # that one may be reported or skipped
            reported.append(session)

    def expire(client: Any, key: str | bytes) -> None:
        client.set(key, "", px=1)
        eventually(lambda: not client.exists(key))

    trial.given("`db` is 3.", "A key's name need not be text, even after `session:`.")
    call = trial.start(trial.client(db=3), 3, report, stop)
    trial.until(call, lambda: trial.admin.pubsub_channels() or trial.admin.pubsub_numpat())
    expire(shop, "session:ana")
    expire(shop, "cart:session:cart")
    expire(shop, "sessions:cart")
    expire(shop, b"cache:\xff")
    expire(shop, b"session:garbled\xff")
    expire(elsewhere, "session:staging")
    shop.mset({"session:left": "", "session:active": ""})
    shop.delete("session:left")
    shop.publish("__keyevent@3__:expired", "session:active")
    shop.publish("__keyspace@3__:session:active", "expired")
    expire(shop, "session:bo:tablet")
    expected = ["ana", "bo:tablet"]
    trial.until(call, lambda: expected[-1] in reported)
    if reported != expected:
        mistake, think = ("wrong sessions", "Pass all that follows `session:`, as a `str`.")
        for name, found in {
            "active": (
                "believed the event",
                "`session:active` still exists. Check before you act.",
            ),
            "left": ("took a logout", "`session:left` was deleted, which is not an expiry."),
            "staging": ("wrong database", "`session:staging` expired in database 0."),
            "cart": ("not a session", "A session's key starts with `session:`."),
        }.items():
            if name in str(reported):
                mistake, think = found
        trial.wrong(mistake, f"Calls with {expected}.", f"You reported {brief(reported)}.", think)
    trial.stop(call, stop)
    return "You reported the two real expiries, and nothing that only looked like one."


subscribe_everywhere = Exercise(
    "subscribe_everywhere", Clustered(replicas=1, config={_SETTING: "E$"})
)


@subscribe_everywhere.requirement("hears every event once")
def _(trial: Trial) -> str:
    cluster, client = trial.broker, trial.broker_client()
    channel = "__keyevent@0__:set"
    trial.given("Three primaries and three replicas, all with events on. 30 keys are set.")
    pubsubs = trial.call(client, channel)
    if not (isinstance(pubsubs, list | tuple) and all(hasattr(p, "get_message") for p in pubsubs)):
        trial.wrong("not a list", "A list of PubSubs.", f"You returned {brief(pubsubs)}.", "")

    def listeners() -> int:
        return sum(node.call("PUBSUB", "NUMSUB", channel)[1] for node in cluster.nodes)

    eventually(lambda: listeners() >= len(pubsubs), LIMIT)
    timeline = trial.timeline("you")
    for key in (f"price:{number}" for number in range(30)):
        timeline.sent.append(key.encode())
        cluster.owner(key).call("SET", key, 1)
    for node in cluster.primaries:
        node.call("WAIT", 1, 10_000)
    cluster["A"].call("PUBLISH", channel, "end")  # this, unlike an event, reaches every node
    for pubsub in (each for each in pubsubs if each.subscribed):
        pubsub.ignore_subscribe_messages = False
        while message := trial.prepare(functools.partial(pubsub.get_message, timeout=LIMIT)):
            if message["type"] == "subscribe":
                think = "Until it is confirmed, events can be missed. Read it before you return."
                trial.wrong("not confirmed", "Confirmed.", "The confirmation was unread.", think)
            if message["data"] == b"end":
                break
            timeline.rows["you"].append(message["data"])
    counts = timeline.counts("you")
    if counts["lost"]:
        think = "Events are not broadcast, so subscribe on every primary."
        trial.wrong("node missed", "30 events.", f"{counts['lost']} never came.", think)
    if counts["duplicated"]:
        think = "A replica repeats each write, and announces it again. Leave the replicas out."
        trial.wrong("heard twice", "Each event once.", "Some came twice.", think)
    return f"You heard all {counts['received']} events of the cluster, each of them once."
