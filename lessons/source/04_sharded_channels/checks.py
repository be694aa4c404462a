"""Lesson 04: slots, hash tags and resharding."""

import builtins
import contextlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from lab.grading import Exercise, Trial, brief
from lab.instruments.relay import Command, Relay, naming
from lab.servers import Clustered, Single
from lab.servers.cluster import SLOTS
from lab.waiting import PATIENCE

_LONE_NODE = Single({"cluster-enabled": "yes"})  # enough to answer CLUSTER KEYSLOT


def _slot(trial: Trial, name: str | bytes) -> int:
    return int(trial.server.call("CLUSTER", "KEYSLOT", name))


order_channels = Exercise("order_channels", _LONE_NODE)

_EVENTS = ("paid", "packed", "shipped")
_RUN = range(1001, 1031)
_ORDERS = (*_RUN, 0, 1, 10, 11, 101, 1100, 2001, 1001 + SLOTS, 10**12 + 1001)


@order_channels.requirement("names a channel for each event")
def _(trial: Trial) -> None:
    trial.shared(_all_channels)


@order_channels.requirement("gives no two the same name")
def _(trial: Trial) -> None:
    trial.given(f"`order_channels` is called for {len(_ORDERS)} orders.")
    owners: dict[bytes, str] = {}
    for order, names in trial.shared(_all_channels).items():
        for event, name in zip(_EVENTS, names, strict=True):
            if (first := owners.setdefault(name, mine := f"order {order}, {event}")) != mine:
                happened = f"{brief(name)} is for {first}, and also for {mine}."
                advice = "Each name needs both the order's id and the event."
                trial.wrong("names collide", "Names that nothing else has.", happened, advice)


@order_channels.requirement("gives an order the same names each time")
def _(trial: Trial) -> None:
    def expect_the_same(again: list[bytes], advice: str) -> None:
        if again != (first := trial.shared(_all_channels)[1001]):
            happened = f"First {brief(first)}, and then {brief(again)}."
            trial.wrong("names change", "The same names as before.", happened, advice)

    advice = "The publisher and the page must arrive at the same names, from the id alone."
    expect_the_same(_channels(trial, 1001), advice)
    kept = trial.call(1001)
    trial.call(1002)
    trial.given("The result for order 1001 is kept, and then order 1002 is asked for.")
    expect_the_same(_names(trial, kept), "Return a new dict each time.")
    with contextlib.ExitStack() as stack:
        trial.runner.surroundings.patch(builtins, "hash", _hash_elsewhere, until=stack)
        expect_the_same(_channels(trial, 1001), "The `hash` of a string differs in each process.")


@order_channels.requirement("keeps an order in one slot")
def _(trial: Trial) -> None:
    for order, names in trial.shared(_all_channels).items():
        trial.given(f"`order_channels({order})`")
        if len(set(slots := [_slot(trial, name) for name in names])) > 1:
            advice = "One `SSUBSCRIBE` would get `CROSSSLOT`. The three need the same hash tag."
            if b"{" not in names[0]:
                advice += " In an f-string, a literal brace is written twice."
            happened = f"{brief(names)} are in the slots {slots}."
            trial.wrong("cross slot", "One slot.", happened, advice)


@order_channels.requirement("spreads orders across the cluster")
def _(trial: Trial) -> str:
    trial.given(f"The orders {_RUN[0]} to {_RUN[-1]}, on a cluster of three nodes.")
    slots = {_slot(trial, trial.shared(_all_channels)[order][0]) for order in _RUN}
    nodes = {slot * 3 // SLOTS for slot in slots}
    if len(slots) <= 6 or len(nodes) < 3:  # so few slots cannot be shared out evenly for long
        advice = "Orders that share a tag are all on one node. Let the tag be the order's own."
        happened = (
            f"The number of slots that they use is {len(slots)}, on {len(nodes)} of the 3 nodes."
        )
        trial.wrong("hot slot", "Many slots, on every node.", happened, advice)
    return "Each order's channels share a slot, and the orders spread across the cluster."


def _all_channels(trial: Trial) -> dict[int, list[bytes]]:
    return {order: _channels(trial, order) for order in _ORDERS}


def _channels(trial: Trial, order: int) -> list[bytes]:
    trial.given(f"`order_channels({order})`")
    return _names(trial, trial.call(order))


def _hash_elsewhere(real: Callable[[object], int], value: object) -> int:
    return real(value) + isinstance(value, str | bytes)


def _names(trial: Trial, result: Any) -> list[bytes]:
    if not (
        isinstance(result, Mapping) and all(isinstance(result.get(e), str | bytes) for e in _EVENTS)
    ):
        expected = f"A dict with a name for each of {_EVENTS}."
        trial.wrong("not a dict", expected, f"You returned {brief(result)}.")
    return [name.encode() if isinstance(name := result[e], str) else name for e in _EVENTS]


slot_of = Exercise("slot_of", _LONE_NODE)


@slot_of.requirement("hashes a plain name")
def _(trial: Trial) -> None:
    names = ("orders:eu", "prices", "Orders:US", " a b ", "", "x" * 300)
    _expect_slots(trial, "wrong hash", "Hash from 0, and take the remainder by 16,384.", *names)


@slot_of.requirement("takes the name as UTF-8")
def _(trial: Trial) -> None:
    _expect_slots(trial, "wrong hash", "Hash the name's UTF-8 bytes.", "olá", "чай:🍵")


@slot_of.requirement("hashes only the tag")
def _(trial: Trial) -> None:
    names = (
        "orders:{1001}:paid",
        "{a}",
        "{eu}:paid",
        "чай:{olá}",
        "a{ b-c:d }",
        "a{ }b",
        "a\n{b\nc}",
    )
    _expect_slots(trial, "wrong tag", "The tag is every byte between the braces.", *names)


@slot_of.requirement("ignores an empty or unclosed tag")
def _(trial: Trial) -> None:
    rule = "An empty tag is no tag, so the whole name counts."
    _expect_slots(trial, "empty tag", rule, "orders:{}", "{}", "orders:{}:{eu}", "{}a}")
    rule = "Without both braces there is no tag, so the whole name counts."
    _expect_slots(trial, "unclosed tag", rule, "orders:{eu", "{", "a}b", "a}b{c")


@slot_of.requirement("picks the first braces")
def _(trial: Trial) -> str:
    rule = "Take the first `{`, and the first `}` after it. Braces do not nest."
    mixed = ("".join(trial.random.choices("{{}}aé", k=7)) for _ in range(60))
    _expect_slots(trial, "wrong braces", rule, "{a}:{b}", "a}b{c}", "{{a}}", *mixed)
    return "You and the server agree on every name."


def _expect_slots(trial: Trial, mistake: str, rule: str, *names: str) -> None:
    for name in names:
        trial.given(f"`slot_of({brief(name)})`")
        if (result := trial.call(name)) != (slot := _slot(trial, name)):
            expected = f"{slot}, which is what `CLUSTER KEYSLOT` says."
            trial.wrong(mistake, expected, f"You returned {brief(result)}.", rule)


follow = Exercise("follow", Clustered())

_CHANNELS = ("orders:eu", "thé", "{1001}:paid", "{1001}:shipped", "prices")
_HOLD = 0.7  # seconds for which the new node is slow to confirm


@follow.requirement("delivers each message")
def _(trial: Trial) -> None:
    trial.shared(_Follower).expect_delivery()


@follow.requirement("reports no gap at the start")
def _(trial: Trial) -> None:
    trial.shared(_Follower).expect_no_gap()


@follow.requirement("subscribes again when a slot moves")
def _(trial: Trial) -> None:
    trial.shared(_Follower).move("orders:eu", slowly=True)


@follow.requirement("reports the gap")
def _(trial: Trial) -> None:
    trial.shared(_Follower).expect_gap()


@follow.requirement("waits for every confirmation first")
def _(trial: Trial) -> None:
    if not all((follower := trial.shared(_Follower)).gaps):
        follower.reported_early()


@follow.requirement("carries on after the gap")
def _(trial: Trial) -> None:
    trial.shared(_Follower).expect_calm()


@follow.requirement("survives every later move")
def _(trial: Trial) -> None:
    follower = trial.shared(_Follower)
    for channel in ("orders:eu", "{1001}:paid", "thé"):
        follower.move(channel)
        follower.expect_gap()
        if not follower.amid_traffic(lambda: any(follower.gaps)):
            follower.reported_early()
        follower.expect_calm()


@follow.requirement("stops when it is told to")
def _(trial: Trial) -> None:
    follower = trial.shared(_Follower)
    trial.until(follower.call, lambda: False, 0.05)  # so that it is back in a read
    trial.stop(follower.call, follower.stop)


@follow.requirement("starts afresh on another call")
def _(trial: Trial) -> str:
    follower = _Follower(trial, ("refunds", "returns", "stock"))
    follower.expect_delivery()
    follower.expect_no_gap()
    follower.move("refunds")
    follower.expect_gap()
    trial.stop(follower.call, follower.stop)
    return "You followed five moves, reported each gap, and lost nothing outside the gaps."


class _Follower:
    """The running answer, with a relay to each node."""

    def __init__(self, trial: Trial, channels: tuple[str, ...] = _CHANNELS) -> None:
        self.channels = channels
        self.trial, self.cluster, self.stop = trial, trial.broker, threading.Event()
        self.timeline = trial.timeline("you")
        self.gaps: list[bool] = []  # for each `on_gap`, whether every channel was subscribed
        self._reported = threading.Event()
        self._relays = {node.port: trial.own(Relay(node)) for node in self.cluster.nodes}
        trial.given(
            f"`channels` is {list(channels)}.",
            raises={TypeError: "`get_sharded_message` may give `None`. Do you allow for that?"},
        )
        connect = self.cluster.async_client if trial.is_async else self.cluster.client
        client = trial.hand_out(connect(address_remap=self._through_relay))
        self.call = trial.start(client, list(channels), self._on_message, self._on_gap, self.stop)
        if not trial.until(self.call, self._listening, PATIENCE):
            self._fell_silent("not subscribed", "Name them all in a call of `ssubscribe`.")

    def move(self, channel: str, slowly: bool = False) -> None:
        def hold(_: Command) -> None:
            self._reported.wait(_HOLD)

        primaries = self.cluster.primaries
        target = primaries[primaries.index(self.cluster.owner(channel)) - 1]
        if slowly:
            self._relays[target.port].before(naming(channel), hold, once=True)
        slow = ", which is slow to confirm" if slowly else ""
        self.trial.given(f"The slot of `{channel}` moves to another node{slow}.")
        self.timeline.fault("slot moved")
        self.gaps.clear()
        self.cluster.move_slot(channel, target)
        if not self.amid_traffic(self._listening):
            advice = "The old node sent `sunsubscribe`. Refresh the slot map, and subscribe again."
            self._fell_silent("fell silent", advice)

    def expect_no_gap(self) -> None:
        if self.gaps:
            happened = "You called `on_gap` before any move."
            self.trial.wrong(
                "false gap", "No gap yet.", happened, "The first confirmations end none."
            )

    def expect_gap(self) -> None:
        if not self.amid_traffic(lambda: self.gaps):
            advice = "Messages may have been lost meanwhile, and the application must be told."
            self.trial.wrong("gap hidden", "A call of `on_gap()`.", "There was none.", advice)

    def reported_early(self) -> None:
        self.trial.wrong(
            "gap reported early",
            "`on_gap()` once every channel is confirmed again.",
            "You called it while a channel had no subscription.",
            "Whoever reloads then can still miss what follows. Wait for the confirmations.",
        )

    def expect_calm(self) -> None:
        """Messages flow, and the reports end. redis-py itself may cause one or two more."""
        for _ in range(4):
            before = len(self.gaps)
            self.expect_delivery()
            if len(self.gaps) == before:
                return
        happened = f"You have called it {len(self.gaps)} times, and keep on."
        self.trial.wrong("false gap", "`on_gap()` only when a gap ends.", happened)

    def expect_delivery(self) -> None:
        heard = self.timeline.rows["you"]
        sent = self._publish(b" \xff ")
        if len(self.timeline.sent) == len(sent):
            sent += self._publish(None) + self._publish(None, self.channels[:1])

        def missing() -> list[tuple[str, bytes]]:
            return [message for message in sent if heard.count(message) < sent.count(message)]

        # Each read may wait out its timeout on a quiet node, so the limit is for each message.
        while left := missing():
            if not self.trial.until(self.call, lambda: missing() != left, PATIENCE / 2):
                happened = f"The last calls were {brief(heard[-3:])}."
                advice = "Pass on every `smessage`: its channel as a `str`, its payload as bytes."
                self.trial.wrong("not delivered", f"`on_message{left[0]}`.", happened, advice)
        if extra := Counter(map(brief, heard)) - Counter(map(brief, self.timeline.sent)):
            happened = f"There was also `on_message{next(iter(extra))}`."
            self.trial.wrong("extra call", "One call for each message.", happened)

    def amid_traffic(self, condition: Callable[[], object]) -> bool:
        for _ in range(25):
            if self.trial.until(self.call, condition, 0.2):
                return True
            self._publish(b"")
        return False

    def _publish(self, prefix: bytes | None, only: tuple[str, ...] = ()) -> list[tuple[str, bytes]]:
        """Publish on each channel: a numbered payload, or with no prefix an empty one."""
        sent = []
        for channel in only or self.channels:
            payload = b"" if prefix is None else b"%s%d" % (prefix, len(self.timeline.sent))
            self.timeline.sent.append((channel, payload))
            sent.append((channel, payload))
            self.cluster.owner(channel).call("SPUBLISH", channel, payload)
        return sent

    def _unheard(self) -> list[str]:
        counts = [n.call("PUBSUB", "SHARDNUMSUB", *self.channels)[1::2] for n in self.cluster.nodes]
        return [
            channel for channel, *held in zip(self.channels, *counts, strict=True) if not any(held)
        ]

    def _listening(self) -> bool:
        return not self._unheard()

    def _fell_silent(self, mistake: str, advice: str) -> None:
        happened = f"There is none for {self._unheard()}."
        self.trial.wrong(mistake, "A shard subscription to every channel.", happened, advice)

    def _through_relay(self, address: tuple[str, int]) -> tuple[str, int]:
        host, port = address
        return host, self._relays[port].port if port in self._relays else port

    def _on_message(self, channel: Any, payload: Any) -> None:
        self.timeline.rows["you"].append((channel, payload))
        time.sleep(0.002)  # redis-py resubscribes in a thread that gets its turn only now

    def _on_gap(self) -> None:
        self.gaps.append(self._listening())
        self._reported.set()
