"""Lesson 03: reading messages, matching names, and surviving what arrives."""

import time
from collections import Counter
from collections.abc import Callable
from concurrent import futures
from typing import Any

from lab.grading import Exercise, Trial, brief
from lab.instruments.relay import Relay
from lab.waiting import eventually

_WAKE = [
    "orders:eu:failed",
    "orders:apac:failed",
    "orders:latam-2:failed",
    "payments:declined",
    "payments:",
    "payments:eu:failed",
    "payments:card:expired",
]
_SLEEP = [
    "orders:eu:paid",
    "orders:eu:failed:retried",
    "orders:eu:unfailed",
    "orders-archive:eu:failed",
    "emails:eu:failed",
    "staging:orders:eu:failed",
    "staging:payments:declined",
    "payments-test:declined",
]


pager_patterns = Exercise("pager_patterns")


@pager_patterns.requirement("rings once for each emergency")
def _(trial: Trial) -> str:
    patterns = trial.call()
    if not (
        isinstance(patterns, list | tuple | set)
        and patterns
        and all(isinstance(pattern, str | bytes) for pattern in patterns)
    ):
        trial.wrong(
            "not a list",
            "A list of patterns.",
            f"You returned {brief(patterns)}.",
            'Return strings in a list, such as `["a:*", "b:*"]`.',
        )
    pane = trial.watch(patterns=patterns)
    for channel in _WAKE + _SLEEP:
        trial.admin.publish(channel, "")
    pane.catch_up()
    copies = Counter(message.channel.decode() for message in pane.messages)

    def matching(channel: str) -> list[bytes]:
        return sorted(m.pattern or b"" for m in pane.messages if m.channel == channel.encode())

    for channel in _WAKE:
        if not copies[channel]:
            trial.wrong(
                "missed",
                f"The pager hears `{channel}`.",
                "None of your patterns matches it.",
                "A region can have any name, of any length. Patterns are not regular "
                "expressions: `*` is any run of bytes, `?` is one byte, and a dot is only a dot.",
            )
        if copies[channel] > 1:
            trial.wrong(
                "overlap",
                f"The pager rings once for `{channel}`.",
                f"It rang {copies[channel]} times, for {brief(matching(channel))}.",
                "Every matching pattern delivers its own copy. Narrow one of them.",
            )
    for channel in _SLEEP:
        if copies[channel]:
            trial.wrong(
                "too broad",
                f"The pager stays quiet for `{channel}`.",
                f"It rang, for {brief(matching(channel))}.",
                "`*` runs straight through colons. Spell out each end of the name, with its colon.",
            )
    return f"The pager rang once for each of {len(_WAKE)} emergencies, and for nothing else."


next_message = Exercise("next_message")


@next_message.requirement("returns the next message in time")
def _(trial: Trial) -> str:
    for hidden in (False, True):
        _messages_in_order(trial, hidden)
    _late_message(trial)
    _silence(trial, timeout=0.2, noise_until=0)
    _silence(trial, timeout=1.0, noise_until=0.75)
    praise = "It returns messages at once, skips everything else, and keeps to one deadline."
    if trial.cpu > 0.25:
        praise += " It spins a core while it waits, though: give `get_message` a timeout."
    return praise


def _subscribed(trial: Trial, relay: Relay | None = None, hidden: bool = False) -> Any:
    """A PubSub whose subscriptions are in force, with their confirmations still unread."""
    pubsub = trial.hand_out(trial.client(relay).pubsub(ignore_subscribe_messages=hidden))
    before = trial.admin.pubsub_numsub("shutdown")[0][1]
    trial.prepare(pubsub.psubscribe, "prices:*")
    trial.prepare(pubsub.subscribe, "orders", "refunds", "shutdown")
    eventually(lambda: trial.admin.pubsub_numsub("shutdown")[0][1] > before)
    return pubsub


def _messages_in_order(trial: Trial, hidden: bool) -> None:
    pubsub = _subscribed(trial, hidden=hidden)
    messages = [
        ("orders", b"1001", "The first thing that a subscriber reads is never a message."),
        ("prices:tea", b"4.50", "A message that matched a pattern has the type `pmessage`."),
        ("orders", b"", "An empty payload is a message too, although it is falsy."),
        ("orders", b"\xff\xd8", "A payload is bytes, and need not be text."),
    ]
    for channel, payload, _ in messages:
        trial.admin.publish(channel, payload)
    made = "made with `ignore_subscribe_messages=True` " if hidden else ""
    for number, (channel, payload, think) in enumerate(messages, start=1):
        trial.given(
            f"A PubSub {made}has its confirmations waiting, and then four messages. "
            f"This is call {number} of `next_message(pubsub, 30)`.",
            f"`get_message` may return `None`. {think} Return it at once, as it is, and read no "
            "further.",
        )
        result = trial.call(pubsub, 30)
        if result == payload:
            continue
        mistake = "message skipped"
        if result is None and number == 1:
            mistake = "gave up early"
            think = "A skipped confirmation makes `get_message` return `None` at once. Read again."
        elif isinstance(result, int):
            mistake = "returned a confirmation"
            think = 'That number is from a confirmation. Look at `"type"` before taking `"data"`.'
        elif not isinstance(result, bytes | None):
            mistake, think = "not the payload", 'Return `message["data"]` alone, still as bytes.'
        expected = f"{payload!r}, which was published on `{channel}`."
        trial.wrong(mistake, expected, f"You returned {brief(result)}.", think)


def _late_message(trial: Trial) -> None:
    trial.given(
        "A message is published while `next_message(pubsub, 30)` is waiting.",
        "Return as soon as it arrives. `get_message(timeout=...)` wakes at once; a sleep does not.",
    )
    call = trial.start(_subscribed(trial), 30)
    futures.wait([call], 0.1)
    trial.admin.publish("orders", "1002")
    if (result := trial.finish(call)) != b"1002":
        trial.wrong(
            "gave up early",
            "b'1002'.",
            f"You returned {brief(result)}.",
            "Nothing yet is not the same as nothing at all. Keep waiting until the deadline.",
        )


def _silence(trial: Trial, timeout: float, noise_until: float) -> None:
    relay = trial.relay()
    pubsub = _subscribed(trial, relay)
    noise = f" Confirmations trickle in for the first {noise_until} s." if noise_until else ""
    trial.given(
        f"`next_message(pubsub, {timeout})`, and no message ever comes.{noise}",
        "`listen()` waits for ever. Read with `get_message(timeout=...)`, and watch the clock.",
    )
    began = time.monotonic()
    call = trial.start(pubsub, timeout)
    while time.monotonic() - began < noise_until and not futures.wait([call], 0.02).done:
        relay.inject("SUBSCRIBE", "orders")
    result = trial.finish(call)
    expected = f"`None`, after {timeout} s."
    happened = f"You returned {brief(result)} after {trial.took:.2f} s."
    if result is not None:
        trial.wrong("not None", expected, happened, "With no message, return `None`.")
    if trial.took < timeout * 0.98:
        think = "A confirmation ends one read, but not your wait. Go by the clock."
        trial.wrong("gave up early", expected, happened, think)
    if noise_until and trial.took > timeout + noise_until * 0.6:
        think = "`timeout` is for the whole call. Give each read only the time that is left."
        trial.wrong("timeout restarted", expected, happened, think)


route = Exercise("route")


@route.requirement("delivers or sets aside each message")
def _(trial: Trial) -> str:
    for trouble, channel, payload, think in (
        (
            "no trouble at all",
            "",
            b"",
            'Look at `"type"` first: confirmations name a channel too, even `shutdown`, and '
            'patterns give "pmessage". A channel is bytes until you decode it.',
        ),
        ("text that is not JSON", "orders", b"{oops", "Catch the error, and go on to the next."),
        (
            "a JPEG",
            "orders",
            b"\xff\xd8\xff\xe0JFIF",
            "Bytes that are not text raise `UnicodeDecodeError`, before JSON comes into it.",
        ),
        ("a message with no handler", "refunds", b"7", "A channel may have no handler."),
        (
            "a channel whose name is not text",
            b"prices:\xff",
            b"7",
            "A pattern lets in any name, so decoding the channel can fail too.",
        ),
        ("an order that makes its handler raise", "orders", b"{}", "A handler can raise anything."),
    ):
        trial.given(f"An order, then {trouble}, then a price, then `shutdown`.", think)
        _route_once(trial, channel, payload, think)
    return "Every good message reached its handler, and every bad one was set aside."


def _route_once(trial: Trial, bad_channel: str | bytes, bad_payload: bytes, think: str) -> None:
    handled: list[tuple[str, Any]] = []

    def handler(channel: str) -> Callable[[Any], None]:
        def handle(event: Any) -> None:
            if event == {}:
                raise RuntimeError("this order has no id")
            handled.append((channel, event))

        return handle

    pubsub = _subscribed(trial)
    trial.admin.publish("orders", '{"id": 1001, "name": "Zoë"}')
    if bad_channel:
        trial.admin.publish(bad_channel, bad_payload)
    trial.admin.publish("prices:tea", "450")
    trial.admin.publish("shutdown", "")
    rejected = trial.call(pubsub, {name: handler(name) for name in ("orders", "prices:tea")})
    good = [("orders", {"id": 1001, "name": "Zoë"}), ("prices:tea", 450)]
    if handled != good:
        if any(isinstance(event, bytes | str) for _, event in handled):
            think = "A handler takes the result of `json.loads`, not the payload."
        elif bad_channel:
            think = "One bad message must not cost those behind it. Is the `try` inside the loop?"
        trial.wrong(
            "good message not handled",
            f"These calls, as (channel, event): {good}.",
            f"The calls were {brief(handled)}.",
            think,
        )
    if rejected != (bad := [bad_payload] if bad_channel else []):
        trial.wrong(
            "wrong rejects",
            f"A result of {bad}.",
            f"You returned {brief(rejected)}.",
            "Return the payload of each message that you could not deliver, as bytes. "
            "Confirmations and the shutdown message are not among them.",
        )
