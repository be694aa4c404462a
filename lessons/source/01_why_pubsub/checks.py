"""Lesson 01: what a publisher can do by itself."""

import itertools
import json
import re
import time
from typing import Any

import redis

from lab.grading import Exercise, Trial, brief
from lab.instruments.recorder import Recorder
from lab.instruments.relay import Command

publish_event = Exercise("publish_event")


@publish_event.requirement("publishes an envelope")
def _(trial: Trial) -> str:
    pane, client = trial.watch(patterns="*"), trial.client()
    order = {"id": 1001, "customer": 'Zoë "Z" Петрова', "gift": True, "note": None}
    events: list[tuple[str, str, dict[str, Any]]] = [
        ("orders:paid", "checkout", order),
        ("orders:paid", "checkout", order),
        ("prices:changed", "catalog", {"source": "supplier", "cents": 450}),
    ]
    ids: list[str] = []
    for count, (channel, source, data) in enumerate(events, start=1):
        trial.given(
            f"`publish_event(client, {channel!r}, {source!r}, {data})`",
            "A payload is text or bytes, and JSON holds only strings, numbers, lists and dicts. "
            "Is the envelope turned into JSON, and its id into a string?",
        )
        before = time.time()
        trial.call(client, channel, source, dict(data))
        pane.catch_up()
        if pane.received != count or pane.messages[-1].channel != channel.encode():
            trial.wrong(
                "not published once",
                f"One message on `{channel}`.",
                f"Messages went to {[m.channel for m in pane.messages[count - 1 :]]}.",
                "Publish the envelope once, on the channel that you were given.",
            )
        envelope = _open_envelope(trial, pane.messages[-1].data)
        if (envelope["source"], envelope["data"]) != (source, data):
            trial.wrong(
                "contents changed",
                f"`source` is {source!r}, and `data` is the dict as it was given.",
                f"`source` is {brief(envelope['source'])}, `data` is {brief(envelope['data'])}.",
                "Put both in unchanged, and call `json.dumps` once, on the whole envelope.",
            )
        sent = envelope["time"]
        if not (isinstance(sent, int | float) and abs(sent - before) < 60):
            trial.wrong(
                "wrong time",
                "`time` is a number: the seconds since 1970, as of now.",
                f"`time` is {brief(sent)}.",
                "Another machine must be able to compare it with its own clock: `time.time()`.",
            )
        if not isinstance(envelope["id"], str) or envelope["id"] in ids:
            trial.wrong(
                "id not unique",
                "`id` is a string that no other event has, even one with the same data.",
                f"The ids so far are {brief([*ids, envelope['id']])}.",
                "The id names this event, not the order. Make a new one on every call.",
            )
        ids.append(envelope["id"])
    if _is_a_counter_or_a_clock(*ids[:2]):
        trial.given("A second checkout process starts, and publishes at the same moment.")
        trial.wrong(
            "id guessable",
            "Its ids differ from yours.",
            f"Yours are {ids}, and it would make the same ones.",
            "Every process has the same counter and the same clock. Use a random id.",
        )
    return "Three events arrived, each with its own id, its source, its time and its data intact."


def _is_a_counter_or_a_clock(first: str, second: str) -> bool:
    number = re.compile(r"\d[\d.]*")
    if len(found := number.findall(first)) != 1 or number.sub("", first) != number.sub("", second):
        return False
    return len(found[0]) < 5 or found[0].startswith(str(time.time())[:6])


def _open_envelope(trial: Trial, payload: bytes) -> dict[str, Any]:
    try:
        envelope = json.loads(payload)
    except ValueError:
        envelope = None
    if not isinstance(envelope, dict):
        trial.wrong(
            "not JSON",
            "A JSON object.",
            f"The payload was {brief(payload)}.",
            "A subscriber in any language must be able to read it. `str(a_dict)` is not JSON.",
        )
    if missing := {"id", "source", "time", "data"} - envelope.keys():
        trial.wrong(
            "fields missing",
            "The fields `id`, `source`, `time` and `data`.",
            f"{sorted(missing)} missing from {brief(envelope)}.",
            "Keep the event's own fields inside `data`, where they cannot collide with yours.",
        )
    return envelope


publish_until_heard = Exercise("publish_until_heard")


@publish_until_heard.requirement("retries until it is heard")
def _(trial: Trial) -> str:
    pause = 0.05
    for attempts, joins_at, situation in (
        (4, 1, "Two subscribers are listening from the start."),
        (5, 3, "Two subscribers join just before your third attempt, of five."),
        (2, 2, "Two subscribers join just before your last attempt."),
        (3, None, "Nobody ever subscribes, and `attempts` is 3."),
    ):
        trial.given(situation, "Does the loop give up after `attempts` tries?")
        result, times, panes = _retry(trial, attempts, pause, joins_at)
        if panes and panes[0].received > 1:
            trial.wrong(
                "kept publishing",
                "Each subscriber gets the message once.",
                f"Each got it {panes[0].received} times.",
                "Stop at the first attempt that is heard. Any count above 0 means heard.",
            )
        if len(times) != (joins_at or attempts):
            trial.wrong(
                "wrong number of attempts",
                f"Attempts to `PUBLISH`: {joins_at or attempts}.",
                f"You sent {len(times)}.",
                "Let `PUBLISH` itself tell you whether anyone heard, `attempts` times at most.",
            )
        if panes and [message.data for message in panes[0].messages] != [b"order 1001"]:
            trial.wrong(
                "wrong message",
                "The payload arrives on the given channel.",
                f"The subscriber got {brief(panes[0].messages)}.",
                "Pass `channel` and `payload` to `publish` unchanged.",
            )
        if result is not bool(joins_at):
            trial.wrong(
                "wrong result",
                f"`{bool(joins_at)}`.",
                f"You returned {brief(result)}.",
                "The caller needs to know: `True` if it was heard, `False` if you gave up.",
            )
        if any(later - earlier < pause * 0.9 for earlier, later in itertools.pairwise(times)):
            trial.wrong(
                "no pause",
                f"At least {pause} s between attempts.",
                "The attempts came one straight after another.",
                "With no pause, all of them are over before a subscriber has time to come back.",
            )
    return "You waited for a late subscriber, sent no duplicates, and gave up when you should."


def _retry(
    trial: Trial, attempts: int, pause: float, joins_at: int | None
) -> tuple[Any, list[float], list[Recorder]]:
    relay, channel = trial.relay(), f"orders:{attempts}"
    times: list[float] = []
    panes: list[Recorder] = []

    def on_publish(_: Command) -> None:
        times.append(time.monotonic())
        if len(times) == joins_at:
            panes.extend(trial.watch(channel) for _ in range(2))

    relay.before("PUBLISH", on_publish)
    result = trial.call(trial.client(relay), channel, "order 1001", attempts, pause)
    for pane in panes:
        pane.catch_up()
    return result, times, panes


publish_with_history = Exercise("publish_with_history")


@publish_with_history.requirement("keeps a history, all or nothing")
def _(trial: Trial) -> str:
    relay, pane = trial.relay(), trial.watch("orders")
    client, commands = trial.client(relay), list[Command]()
    relay.before(None, commands.append)
    sent: list[bytes] = []
    longest = 0
    for number in range(1, 6):
        sent.append(b"order %d" % number)
        trial.given(f"Message {number} is published on `orders`, with `keep=3`.")
        commands.clear()
        trial.call(client, "orders", sent[-1].decode(), 3)
        longest = max(longest, len(commands))
        pane.catch_up()
        if [message.data for message in pane.messages] != sent:
            trial.wrong(
                "not published once",
                f"A live subscriber has heard {sent}.",
                f"It has heard {brief([message.data for message in pane.messages])}.",
                "Publish each payload once. A pipeline sends nothing until `execute()`.",
            )
        if (history := _history(trial, "orders")) != sent[-3:]:
            trial.wrong(
                "wrong history",
                f"The list `history:orders` holds {sent[-3:]}.",
                f"It holds {brief(history)}.",
                "The oldest comes first, so add on the right. Then keep only the last `keep` "
                "items: `LTRIM` includes both ends, and -1 is the last item.",
            )
    for survivors in range(1, longest):
        _cut_short(trial, survivors)
    return (
        "The history is capped and in order, and agrees with the channel wherever the link broke."
    )


def _cut_short(trial: Trial, survivors: int) -> None:
    channel, old = f"returns:{survivors}", [b"a", b"b", b"c"]
    trial.admin.rpush(f"history:{channel}", *old)
    relay, pane, count = trial.relay(), trial.watch(channel), itertools.count()
    relay.before(None, lambda _: relay.cut(for_good=True) if next(count) == survivors else None)
    trial.given(f"The history holds {old}. The link breaks after command {survivors}.")
    trial.call(trial.client(relay), channel, "d", 3, may_raise=redis.RedisError)
    relay.cut(for_good=True)
    pane.catch_up()
    history = _history(trial, channel)
    if (pane.received, history) not in ((0, old), (1, [b"b", b"c", b"d"])):
        trial.wrong(
            "not atomic",
            "All of it happens, or none of it.",
            f"b'd' was {'' if pane.received else 'not '}published, and the history is {history}.",
            "Separate commands can be separated. Have the server run them as one transaction.",
        )


def _history(trial: Trial, channel: str) -> list[bytes]:
    key = f"history:{channel}"
    return list(trial.admin.lrange(key, 0, -1)) if trial.admin.type(key) == b"list" else []
