"""Lesson 03: reading messages, matching names, and surviving what arrives."""

import json
import string
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from typing import Any

import redis

from lab.grading import Exercise, Trial, brief
from lab.grading.scenes import expect_none_at_deadline, in_force
from lab.instruments.recorder import Recorder
from lab.instruments.relay import Relay
from lab.waiting import PATIENCE

pager_patterns = Exercise("pager_patterns")

_ANY = string.ascii_letters + string.digits + "_-./"
_REGIONS = ("eu", "apac", "latam-2", "x", "US.East", "42", "île de ré", "failed", "payments")
_FAILED = [f"orders:{region}:failed" for region in _REGIONS]
_PAYMENTS = [
    f"payments:{rest}"
    for rest in ("declined", "", "eu:failed", "card:expired", "3DS", "orders:eu:failed", "é:b:c:d")
]


@pager_patterns.requirement("returns a list of patterns")
def _(trial: Trial) -> None:
    trial.shared(_pager)


@pager_patterns.requirement("rings for a failed order in any region")
def _(trial: Trial) -> None:
    _expect_rings(trial, _FAILED + [f"orders:{each}:failed" for each in _ANY])


@pager_patterns.requirement("rings for every payment")
def _(trial: Trial) -> None:
    _expect_rings(trial, _PAYMENTS + [f"payments:{each}" for each in _ANY])


@pager_patterns.requirement("rings only once")
def _(trial: Trial) -> None:
    for channel in _FAILED + _PAYMENTS:
        if len(patterns := _matching(trial, channel)) > 1:
            advice = "Every matching pattern delivers its own copy. Narrow one of them."
            happened = f"It rang {len(patterns)} times, for {brief(patterns)}."
            trial.wrong("overlap", "The pager rings once.", happened, advice)


@pager_patterns.requirement("is quiet for other order events")
def _(trial: Trial) -> None:
    events = ("paid", "failed:retried", "unfailed", "failed-over", "fulfilled", "mailed", "fail")
    _expect_quiet(trial, [f"orders:eu:{event}" for event in events])
    _expect_quiet(trial, ["orders:failed", "orders:eu:failed:"])
    _expect_quiet(trial, _misspelt("orders:eu", ":failed", ""))


@pager_patterns.requirement("is quiet for look-alikes")
def _(trial: Trial) -> None:
    _expect_quiet(trial, ["orders-archive:eu:failed", "payments-test:declined", "payments"])
    _expect_quiet(trial, ["Orders:eu:failed", "orders:eu:Failed", "Payments:declined"])
    _expect_quiet(trial, _misspelt("", "orders:", "eu:failed") + _misspelt("", "payments:", "late"))


@pager_patterns.requirement("is quiet for other services")
def _(trial: Trial) -> str:
    _expect_quiet(trial, ["emails:eu:failed", "offers:eu:failed", "prices:declined"])
    _expect_quiet(trial, ["staging:orders:eu:failed", "staging:payments:declined"])
    return "The pager rang once for each emergency, and for nothing else."


def _pager(trial: Trial) -> Recorder:
    trial.given("`pager_patterns()`")
    patterns = trial.call()
    if not (
        isinstance(patterns, list | tuple | set | frozenset)
        and patterns
        and all(isinstance(pattern, str | bytes) for pattern in patterns)
    ):
        advice = 'Return strings in a list, such as `["a:*", "b:*"]`.'
        trial.wrong("not a list", "A list of patterns.", f"You returned {brief(patterns)}.", advice)
    return trial.watch(patterns=patterns)


def _matching(trial: Trial, channel: str) -> list[bytes]:
    """The patterns that ring for a message on this channel."""
    pane = trial.shared(_pager)
    trial.given(f"A message is published on `{channel}`.")
    copies = trial.admin.publish(channel, "")
    pane.catch_up()
    return sorted(message.pattern or b"" for message in pane.messages[::-1][:copies])


def _misspelt(before: str, word: str, after: str) -> list[str]:
    """Names in which one byte of `word` is replaced, or has another in front of it."""
    return [
        f"{before}{word[:at]}x{word[at + replaced :]}{after}"
        for at in range(len(word))
        for replaced in (0, 1)
        if at or replaced or not before  # that would only lengthen the region
    ]


def _expect_rings(trial: Trial, channels: list[str]) -> None:
    for channel in channels:
        if not _matching(trial, channel):
            trial.wrong(
                "missed",
                "The pager rings.",
                "None of your patterns matches it.",
                "The part that varies can be anything, of any length. Patterns are not regular "
                "expressions: `*` is any run of bytes, `?` is one byte, and a dot is only a dot.",
            )


def _expect_quiet(trial: Trial, channels: list[str]) -> None:
    for channel in channels:
        if patterns := _matching(trial, channel):
            advice = "`*` runs through colons. Spell out each end of the name, with its colon."
            happened = f"It rang, for {brief(patterns)}."
            trial.wrong("too broad", "The pager stays quiet.", happened, advice)


def _subscribed(trial: Trial, relay: Relay, hidden: bool = False, pattern: str = "prices:*") -> Any:
    """A PubSub whose subscriptions are in force, with their confirmations still unread."""
    pubsub = trial.hand_out(trial.client(relay).pubsub(ignore_subscribe_messages=hidden))
    trial.prepare(pubsub.psubscribe, pattern)
    channels = ["orders", "refunds", "thé"] + ([] if pattern == "shut*" else ["shutdown"])
    in_force(trial, relay, pubsub.subscribe, *channels)
    return pubsub


next_message = Exercise("next_message")

_AT_ONCE = "Return as soon as there is a message, and read no further."
_PROMPT = 0.06  # seconds that count as no delay


@next_message.requirement("returns the next payload")
def _(trial: Trial) -> None:
    pubsub = _subscribed(trial, trial.relay())
    for _ in range(5):
        trial.prepare(pubsub.get_message, False, PATIENCE)
    messages = [("orders", b"1002"), ("refunds", b"1001"), ("refunds", b"1001"), ("orders", b"7")]
    _expect_payloads(trial, pubsub, "Four messages are waiting.", messages)


@next_message.requirement("skips confirmations")
def _(trial: Trial) -> None:
    _amid_confirmations(trial, hidden=False)


@next_message.requirement("copes with hidden confirmations")
def _(trial: Trial) -> None:
    _amid_confirmations(trial, hidden=True)


@next_message.requirement("returns pattern messages too")
def _(trial: Trial) -> None:
    situation = "A message of the type `pmessage` is waiting, and then an ordinary one."
    messages = [("prices:tea", b"4.50"), ("orders", b"1001")]
    _expect_payloads(trial, _subscribed(trial, trial.relay()), situation, messages)


@next_message.requirement("returns any payload as it is")
def _(trial: Trial) -> None:
    situation = "An empty payload is waiting, and then others that are not plain text."
    messages = [("orders", payload) for payload in (b"", b"\xff\xd8", b" 0\n", b"subscribe")]
    _expect_payloads(trial, _subscribed(trial, trial.relay()), situation, messages)


@next_message.requirement("returns as soon as a message comes")
def _(trial: Trial) -> None:
    trial.given("A message comes while `next_message(pubsub, 30)` is waiting.", hangs=_AT_ONCE)
    pubsub, delays = _subscribed(trial, trial.relay()), list[float]()
    # The first call reads the confirmations. A busy machine delays some of the rest, but not all.
    while sum(delay < _PROMPT for delay in delays[1:]) < 2:
        if sum(delay >= _PROMPT for delay in delays) == 6:
            advice = "`get_message(timeout=...)` wakes when a message comes. A sleep does not."
            happened = f"You returned it {sorted(delays)[-3]:.2f} s after it was published."
            trial.wrong("returned late", "The payload, at once.", happened, advice)
        futures.wait([call := trial.start(pubsub, 30)], 0.02)
        trial.admin.publish("orders", "1002")
        published = time.monotonic()
        _judge_payload(trial, trial.finish(call), "orders", b"1002")
        delays.append(time.monotonic() - published)


@next_message.requirement("returns None after the timeout")
def _(trial: Trial) -> None:
    for timeout in (0.1, 0):
        _silence(trial, timeout, noise_until=0)


@next_message.requirement("can be called again after a timeout")
def _(trial: Trial) -> None:
    pubsub = _subscribed(trial, trial.relay())
    trial.given("`next_message(pubsub, 0.01)`, and no message comes.")
    trial.call(pubsub, 0.01)
    if not pubsub.subscribed:
        advice = "The PubSub is the caller's, who will want to read from it again."
        trial.wrong("subscription ended", "It is still subscribed.", "It is not.", advice)
    _expect_payloads(trial, pubsub, "A call timed out, and then an order came.", [("orders", b"1")])


@next_message.requirement("keeps to one deadline")
def _(trial: Trial) -> str:
    _silence(trial, timeout=0.6, noise_until=0.5)
    praise = "It returns messages at once, skips everything else, and keeps to one deadline."
    if trial.cpu > 0.25:
        praise += " It spins a core while it waits, though: give `get_message` a timeout."
    return praise


def _amid_confirmations(trial: Trial, hidden: bool) -> None:
    pubsub = _subscribed(trial, relay := trial.relay(), hidden)
    in_force(trial, relay, pubsub.subscribe, *(f"shop:{number}" for number in range(12)))
    in_force(trial, relay, pubsub.unsubscribe, "refunds")
    in_force(trial, relay, pubsub.punsubscribe, "prices:*")
    made = ", made with `ignore_subscribe_messages=True`," if hidden else ""
    situation = f"The PubSub{made} has confirmations of every kind waiting, and then a message."
    _expect_payloads(trial, pubsub, situation, [("orders", b"1001")])


def _expect_payloads(
    trial: Trial, pubsub: Any, situation: str, messages: list[tuple[str, bytes]]
) -> None:
    for message in messages:
        trial.admin.publish(*message)
    for number, message in enumerate(messages, start=1):
        trial.given(
            f"{situation} This is call {number} of `next_message(pubsub, 30)`.",
            raises={TypeError: "`get_message` may return `None`. Do you allow for that?"},
            hangs=_AT_ONCE,
        )
        _judge_payload(trial, trial.call(pubsub, 30), *message)


def _judge_payload(trial: Trial, result: Any, channel: str, payload: bytes) -> None:
    if result == payload:
        return
    mistake, advice = "wrong payload", "Return each message's payload in turn, as it is."
    if result is None:
        mistake = "gave up early"
        advice = "Return `None` only at the deadline. Until then, read again."
    elif isinstance(result, int) and str(result).encode() != payload:
        mistake = "returned a confirmation"
        advice = 'A confirmation holds a number. Look at `"type"` before taking `"data"`.'
    elif not isinstance(result, bytes):
        mistake, advice = "not the payload", 'Return `message["data"]` alone, still as bytes.'
    expected = f"{payload!r}, which was published on `{channel}`."
    trial.wrong(mistake, expected, f"You returned {brief(result)}.", advice)


def _silence(trial: Trial, timeout: float, noise_until: float) -> None:
    noise = f" Confirmations trickle in for the first {noise_until} s." if noise_until else ""
    trial.given(
        f"`next_message(pubsub, {timeout})`, and no message ever comes.{noise}",
        raises={TypeError: "`get_message` returns `None` when nothing comes."},
        hangs="Give every read a timeout, and watch the clock. `listen()` waits for ever.",
    )
    relay = trial.relay()
    expect_none_at_deadline(
        trial,
        timeout,
        lambda: trial.start(_subscribed(trial, relay), timeout),
        lambda: relay.inject("SUBSCRIBE", "orders"),
        noise_until,
    )


route = Exercise("route")

Publication = tuple[str | bytes, bytes]

_HANDLED = ("orders", "thé", "prices", "prices:tea", "prices:shutdown")
_ORDER = ("orders", '{"id": 1001, "name": "Zoë"}'.encode())


class OutOfStock(Exception):
    """An error of a handler's own, which no list of kinds can name."""


_ERRORS = (OutOfStock, KeyError, ValueError, TypeError, StopIteration, redis.ConnectionError)


@route.requirement("calls each channel's handler")
def _(trial: Trial) -> None:
    _route(trial, "Good messages come.", [_ORDER, ("thé", b"[1, 2]"), _ORDER, _ORDER])


@route.requirement("routes pattern messages too")
def _(trial: Trial) -> None:
    _route(trial, "A `pmessage` comes, through `prices:*`.", [("prices:tea", b"450"), _ORDER])


@route.requirement("passes on any JSON value")
def _(trial: Trial) -> None:
    values = (b"0", b"null", b"false", b'""', b"[]", b"{}", b'"shutdown"', b" 4.5\n")
    _route(trial, "Falsy values come, among others.", [("orders", value) for value in values])


@route.requirement("sets aside what is not JSON")
def _(trial: Trial) -> None:
    for trouble, payloads in (
        ("Text that is not JSON", [b"{oops ", b"shutdown", b"{oops ", b"(1, 2)"]),
        ("An empty payload", [b""]),
        ("A payload that is not text", [b"\xff\xd8\xff\xe0JFIF", b'"\xff"']),
        ("JSON that is nested too deeply to parse", [b"[" * 200_000]),
    ):
        _route_bad(trial, trouble, [("orders", payload) for payload in payloads])


@route.requirement("sets aside what has no handler")
def _(trial: Trial) -> None:
    _route_bad(trial, "A message with no handler", [("refunds", b"7"), ("prices:mate", b"[1,2]")])
    _route_bad(trial, "A channel whose name is not text", [(b"prices:\xfftea", b"7")])


@route.requirement("survives a handler that raises")
def _(trial: Trial) -> None:
    failing = {f"prices:{kind.__name__}": kind for kind in _ERRORS}
    bad = [(channel, b'{"id":%d}' % number) for number, channel in enumerate(failing)]
    _route_bad(trial, "A message whose handler raises", bad * 2, failing)


@route.requirement("runs until shutdown")
def _(trial: Trial) -> str:
    _route(trial, "A name only resembles `shutdown`.", [("prices:shutdown", b"1"), _ORDER])
    _route(trial, "`shutdown` comes through a pattern.", [_ORDER], pattern="shut*")
    near = [("shutdown:eu", b"1"), ("shut", b"2")]
    _route(trial, "Names with no handler begin as `shutdown` does.", near, near, pattern="shut*")
    for hidden in (False, True):
        handled: list[Any] = []
        made = " The PubSub hides confirmations." if hidden else ""
        trial.given(f"All is quiet for a while, and then an order comes.{made}")
        call = trial.start(_subscribed(trial, trial.relay(), hidden), {"orders": handled.append})
        trial.until(call, lambda: False, 0.1)
        trial.admin.publish(*_ORDER)
        if not trial.until(call, handled.__len__):
            advice = "Call the handler as each message comes."
            trial.wrong("good message not handled", "A call.", "There was none yet.", advice)
        trial.admin.publish("shutdown", "")
        trial.finish(call)
    return "Every good message reached its handler, and every bad one was set aside."


def _route_bad(
    trial: Trial,
    trouble: str,
    bad: Sequence[Publication],
    failing: Mapping[str, type[Exception]] | None = None,
) -> None:
    messages = [each for message in bad for each in (message, _ORDER)]
    _route(trial, f"{trouble} comes among the orders.", messages, messages[::2], failing)


def _route(
    trial: Trial,
    situation: str,
    messages: Sequence[Publication],
    bad: Sequence[Publication] = (),
    failing: Mapping[str, type[Exception]] | None = None,
    pattern: str = "prices:*",
) -> None:
    """Publish `messages`, of which some are `bad`, and `shutdown`. Judge the calls and result."""
    calls: list[tuple[str, Any]] = []
    errors = failing or {}

    def handler(channel: str) -> Callable[[Any], Any]:
        def handle(event: Any) -> Any:
            calls.append((channel, event))
            if channel in errors:
                raise errors[channel]("this handler failed")
            return event  # any value, none of which means anything

        return handle

    pubsub = _subscribed(trial, trial.relay(), pattern=pattern)
    farewell = trial.random.choice([b"", b"now", b"{}", b"\xff"])
    for message in (*messages, ("shutdown", farewell), ("orders", b'"too late"')):
        trial.admin.publish(*message)
    advice = "One bad message may raise anything. Catch `Exception`, inside the loop."
    trial.given(
        f"{situation} Then {farewell!r} comes on `shutdown`, and one more order after it.",
        raises={Exception: advice} if bad else {},
        hangs='Return at a message whose channel is `b"shutdown"`, whatever its payload.',
    )
    result = trial.call(pubsub, {name: handler(name) for name in (*_HANDLED, *errors)})
    expected = [
        (channel, json.loads(payload))
        for channel, payload in messages
        if (channel, payload) not in bad or channel in errors
    ]
    if repr(calls) != repr(expected):
        advice = ""
        if any(isinstance(event, bytes) for _, event in calls):
            advice = "A handler takes the result of `json.loads`, not the payload."
        elif not calls and result:
            advice = "You set it all aside. Print the error: is the channel still bytes?"
        elif not calls:
            advice = 'Look at `"type"` first: confirmations name a channel too, even `shutdown`.'
        wanted = f"These calls, as (channel, event): {brief(expected)}."
        happened = f"The calls were {brief(calls)}, and you returned {brief(result)}."
        trial.wrong("wrong calls", wanted, happened, advice)
    rejects = [payload for _, payload in bad]
    if not isinstance(result, list | tuple) or list(result) != rejects:
        trial.wrong(
            "wrong rejects",
            f"A result of {brief(rejects)}.",
            f"You returned {brief(result)}.",
            "Return the payload of each message that this call could not deliver, as bytes. "
            "Confirmations and the shutdown message are not among them.",
        )
