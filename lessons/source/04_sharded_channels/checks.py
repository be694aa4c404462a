"""Lesson 04: slots, hash tags and resharding."""

import threading
import time
from collections.abc import Callable

from lab.grading import Exercise, Trial, brief
from lab.servers import Clustered, Single
from lab.waiting import PATIENCE

_EVENTS = ("paid", "packed", "shipped")

_LONE_NODE = Single({"cluster-enabled": "yes"})  # enough to answer CLUSTER KEYSLOT

slot_of = Exercise("slot_of", _LONE_NODE)


@slot_of.requirement("agrees with the server")
def _(trial: Trial) -> str:
    cases = (
        ("orders:eu", "wrong hash", "Hash the bytes, starting from 0, and take the remainder."),
        ("чай:olá", "wrong hash", "Hash the name's UTF-8 bytes."),
        ("orders:{1001}:paid", "tag ignored", "Only what is between the braces counts."),
        ("{a}:{b}", "wrong braces", "Take the first `{`, and the first `}` after it."),
        ("a}b{c}", "wrong braces", "Look for the `}` only after the `{`."),
        ("a}b", "wrong braces", "With no `{`, there is no tag."),
        ("{{a}}", "wrong braces", "Braces do not nest: this tag is `{a`."),
        ("orders:{}:{eu}", "empty tag", "An empty tag is no tag, so the whole name counts."),
        ("orders:{eu", "unclosed tag", "With no closing brace, the whole name counts."),
    )
    for name, mistake, think in cases:
        trial.given(f"`slot_of({name!r})`", think)
        slot = trial.server.call("CLUSTER", "KEYSLOT", name)
        if (result := trial.call(name)) != slot:
            expected = f"{slot}, which is what `CLUSTER KEYSLOT` says."
            trial.wrong(mistake, expected, f"You returned {brief(result)}.", think)
    return f"You and the server agree on all {len(cases)} names."


order_channels = Exercise("order_channels", _LONE_NODE)


@order_channels.requirement("keeps an order in one slot")
def _(trial: Trial) -> str:
    names: set[str] = set()
    slots: set[int] = set()
    orders = range(1001, 1031)
    for order in orders:
        trial.given(f"`order_channels({order})`")
        result = trial.call(order)
        happened = f"You returned {brief(result)}."
        if not isinstance(result, dict) or not all(isinstance(result.get(e), str) for e in _EVENTS):
            trial.wrong("not a dict", f"A name for each of {_EVENTS}.", happened, "")
        mine = {result[event] for event in _EVENTS}
        if len(mine - names) != len(_EVENTS):
            think = "Each name needs both the order's id and the event."
            trial.wrong("names collide", "Three names that nothing else has.", happened, think)
        if len(found := {trial.server.call("CLUSTER", "KEYSLOT", name) for name in mine}) > 1:
            think = "One `SSUBSCRIBE` would get `CROSSSLOT`. Do the braces survive your f-string?"
            trial.wrong("cross slot", "One slot.", f"{happened} Slots: {sorted(found)}.", think)
        names, slots = names | mine, slots | found
    if len(slots) < len(orders) / 2:
        trial.given(f"{len(orders)} orders.")
        think = "A tag that all orders share puts the whole shop on one node."
        trial.wrong("hot slot", "Many slots.", f"They share {len(slots)}.", think)
    return "Each order's channels share a slot, and the orders spread across the cluster."


follow = Exercise("follow", Clustered())


@follow.requirement("follows a slot that moves")
def _(trial: Trial) -> str:
    cluster, client = trial.broker, trial.broker_client()
    channels, stop = ["orders:eu", "orders:us", "prices"], threading.Event()
    timeline = trial.timeline("you")
    heard, gaps = timeline.rows["you"], list[bool]()

    def listening() -> bool:
        return all(cluster.owner(c).call("PUBSUB", "SHARDNUMSUB", c)[1] for c in channels)

    def on_message(channel: object, payload: object) -> None:
        heard.append((channel, payload))
        time.sleep(0.005)  # redis-py resubscribes in a thread that gets its turn only now

    def publish() -> None:
        for channel in channels:
            timeline.sent.append((channel, payload := b"%d" % len(timeline.sent)))
            cluster.owner(channel).call("SPUBLISH", channel, payload.decode())

    def amid_traffic(condition: Callable[[], object]) -> bool:
        for _ in range(40):
            if trial.until(call, condition, 0.1):
                return True
            publish()
        return False

    def expect_delivery() -> None:
        publish()
        if not trial.until(call, lambda: set(timeline.sent[-3:]) <= set(heard), PATIENCE):
            trial.wrong(
                "not delivered",
                f"`on_message` is called with each of {timeline.sent[-3:]}.",
                f"The last calls were {brief(heard[-3:])}.",
                "Use `ssubscribe` and `get_sharded_message`. Pass the channel as a `str`.",
            )

    trial.given("Three shard channels.", "Read with `get_sharded_message`, which may give `None`.")
    call = trial.start(client, channels, on_message, lambda: gaps.append(listening()), stop)
    trial.until(call, listening)
    expect_delivery()
    if gaps:
        think = "The first confirmations end no gap."
        trial.wrong("false gap", "No gap yet.", "You called `on_gap` before any move.", think)
    for channel in ("orders:eu", "orders:eu", "prices"):
        trial.given(f"The slot of `{channel}` moves to another node.")
        timeline.fault("slot moved")
        gaps.clear()
        cluster.move_slot(channel)
        if not amid_traffic(listening):
            think = "The old node sent `sunsubscribe`. Refresh the slot map, and subscribe again."
            trial.wrong("fell silent", "You listen on the new node.", "Nobody does.", think)
        if not amid_traffic(lambda: any(gaps)):
            if gaps:
                think = (
                    "Whoever reloads then can still miss what follows. Wait for the confirmations."
                )
                happened = "You called it before that."
                trial.wrong(
                    "gap reported early", "`on_gap()` once you listen again.", happened, think
                )
            think = "Messages may have been lost meanwhile, and the application must be told."
            trial.wrong("gap hidden", "A call of `on_gap()`.", "There was none.", think)
        expect_delivery()
    trial.stop(call, stop)
    return "You followed three moves, reported each gap, and lost nothing outside the gaps."
