"""Lesson 05: the protocol itself."""

import contextlib
import json
import time
from concurrent import futures
from typing import Any

import redis
import redis.asyncio

from lab.grading import Exercise, Trial, brief
from lab.instruments.link import Link
from lab.instruments.relay import Command
from lab.resp.frames import encode
from lab.waiting import eventually

encode_command = Exercise("encode_command")


@encode_command.requirement("encodes any command")
def _(trial: Trial) -> str:
    pane = trial.watch("news")
    cases: list[tuple[str, tuple[str | bytes, ...], str]] = [
        (
            "framing",
            ("PING",),
            "`*` and the count; then `$`, a length and a part. `\\r\\n` ends each.",
        ),
        (
            "framing",
            ("PUBLISH", "news", "two words"),
            "Each part gets its own length, and no quotes.",
        ),
        (
            "characters counted",
            ("PUBLISH", "news", "olá"),
            "A length counts bytes, not characters.",
        ),
        (
            "empty part",
            ("PUBLISH", "news", ""),
            "An empty part has a length of 0, and both endings.",
        ),
        (
            "bytes altered",
            ("PUBLISH", "news", b"\xff\r\n\x00"),
            "A part that is bytes already goes in untouched. It may not be text at all.",
        ),
    ]
    with Link(trial.server) as link:
        for mistake, parts, think in cases:
            trial.given(f"`encode_command({', '.join(map(repr, parts))})`", think)
            result = trial.call(*parts)
            if not isinstance(result, bytes | bytearray):
                happened = f"You returned the {type(result).__name__} {brief(result)}."
                trial.wrong("not bytes", "Bytes.", happened, "A socket takes bytes, never text.")
            if result != encode(*parts):
                trial.wrong(mistake, repr(encode(*parts)), f"You returned {brief(result)}.", think)
            link.send(bytes(result))
            link.read()
    pane.catch_up()
    return f"The server took your bytes as they were, and delivered {pane.received} messages."


sort_frames = Exercise("sort_frames")


@sort_frames.requirement("tells pushes from replies")
def _(trial: Trial) -> str:
    trial.admin.rpush("log", "message", "news", "forged")
    trial.admin.set("quote", "> hello")
    with Link(trial.server, protocol=3) as link:
        steps: tuple[tuple[tuple[str, ...], str, str], ...] = (
            (
                ("SUBSCRIBE", "news"),
                "kept a confirmation",
                "A confirmation is a push, but not a message, so it goes in neither list. If you "
                'took it for a reply: `raw[0]` is a number, and never equals `b">"`.',
            ),
            (("GET", "quote"), "reply lost", "Only the very first byte gives the type."),
            (("GET", "nothing"), "reply lost", "A reply may be `None`, and it still counts."),
            (
                ("PUBLISH", "news", "hi"),
                "message misread",
                "The reply to `PUBLISH` comes first, then the push. Keep `(channel, payload)`.",
            ),
            (
                ("LRANGE", "log", "0", "-1"),
                "fooled by a list",
                "That last frame is a list that only looks like a message. See its first byte.",
            ),
            (
                ("PSUBSCRIBE", "eu:*"),
                "kept a confirmation",
                "Patterns are confirmed by pushes too.",
            ),
            (
                ("PUBLISH", "eu:tea", "4.50"),
                "pattern message misread",
                "A `pmessage` has four items: the pattern comes before the channel.",
            ),
            (
                ("UNSUBSCRIBE", "news"),
                "kept a confirmation",
                "Pick out the two kinds of message by name, and drop every other push.",
            ),
        )
        frames, replies, messages = [], [], []
        for command, mistake, think in steps:
            frames.append(link.call(*command))
            if not command[0].endswith("SUBSCRIBE"):
                replies.append(frames[-1].value)
            if command[0] == "PUBLISH":
                frames.append(link.read())
                messages.append((command[1].encode(), command[2].encode()))
            situation = f"{len(frames)} frame(s). The last came after `{' '.join(command)}`"
            trial.given(f"{situation}: {frames[-1].raw!r}", think)
            result = trial.call(list(frames))
            if not isinstance(result, tuple | list) or len(result) != 2:
                mistake, think = "not a pair", "End with `return replies, messages`."
            if _as_lists(result) != _as_lists((replies, messages)):
                trial.wrong(
                    mistake, f"{(replies, messages)}", f"You returned {brief(result)}.", think
                )
    return (
        f"You sorted {len(frames)} frames from a real connection, and the forgery did not fool you."
    )


def _as_lists(value: Any) -> Any:
    return [_as_lists(item) for item in value] if isinstance(value, tuple | list) else value


ask = Exercise("ask")


@ask.requirement("asks and tidies up")
def _(trial: Trial) -> str:
    service = _StockService(trial)
    library: Any = redis.asyncio if trial.is_async else redis
    relay = service.relay
    connection = library.Connection(
        host=relay.host,
        port=relay.port,
        username=relay.username,
        password=relay.password,
        protocol=3,
    )
    trial.prepare(trial.hand_out(connection).send_command, "SUBSCRIBE", "shop:news")
    eventually(lambda: trial.admin.pubsub_numsub("shop:news")[0][1])

    for question, timeout, situation in (
        ("tea", 30, "The service answers at once. News arrives on the connection meanwhile."),
        ("saffron", 1, "The service does not answer in time. News keeps coming for a while."),
        ("café", 30, "The late answer to the previous question comes just before this one's."),
    ):
        trial.given(
            f"`ask(connection, 'stock', {question!r}, {timeout})`. {situation}",
            "A push is read as a list, but the reply to `PUBLISH` as a number. Compare bytes with "
            "bytes, read with `push_request=True`, and only after `can_read` has said yes.",
        )
        service.silent = timeout == 1
        began, call = time.monotonic(), trial.start(connection, "stock", question, timeout)
        while time.monotonic() - began < 0.75 and not futures.wait([call], 0.02).done:
            trial.admin.publish("shop:news", "Sale on Friday")
        result = trial.finish(call)
        _judge_answer(trial, result, None if service.silent else question, timeout)
    return "One connection asked, listened and tidied up, and no stray message fooled it."


class _StockService:
    """Answers inside the relay, before the asker's next command can reach the server."""

    def __init__(self, trial: Trial) -> None:
        self.admin = trial.admin
        self.relay = trial.relay()
        self.relay.before("PUBLISH", self._serve)
        self.silent = False
        self._protest = trial.protest
        self._owed: str | None = None

    def _serve(self, command: Command) -> None:
        request = None
        with contextlib.suppress(ValueError, IndexError):
            request = json.loads(command[2]) if command[1] == b"stock" else None
        match request:
            case {"reply_to": str(reply_to), "question": str(question)}:
                self._answer(reply_to, question)
            case _:
                self._protest(
                    "bad request",
                    "A JSON object on `stock`, with the strings `reply_to` and `question`.",
                    f"You sent {brief(command)}.",
                    "The service can only answer if the request tells it where.",
                )

    def _answer(self, reply_to: str, question: str) -> None:
        self.admin.publish("shop:news", "Sale on Friday")
        if self._owed:
            self.admin.publish(self._owed, "saffron: too late")
        self._owed = reply_to if self.silent else None
        if not self.silent and not self.admin.publish(reply_to, f"{question}: 12 left"):
            self._protest(
                "subscribed too late",
                "You are subscribed to the reply channel when the request goes out.",
                "The service answered at once, and nobody was listening.",
                "`SUBSCRIBE` first, then `PUBLISH`.",
            )


def _judge_answer(trial: Trial, result: Any, question: str | None, timeout: float) -> None:
    expected = question and f"{question}: 12 left".encode()
    if result != expected:
        mistake, think = "wrong result", "Return the payload as bytes, or `None` at the deadline."
        if result == b"Sale on Friday":
            mistake, think = "took the news", "Other messages share the connection. Which channel?"
        elif result == b"saffron: too late":
            mistake, think = (
                "reply channel reused",
                "Give every question a reply channel of its own.",
            )
        elif isinstance(result, int):
            mistake, think = "took a count", "Confirmations and `PUBLISH` both answer with a count."
        trial.wrong(mistake, f"{expected!r}.", f"You returned {brief(result)}.", think)
    if expected is None and trial.took < timeout * 0.98:
        happened = f"You gave up after {trial.took:.2f} s."
        trial.wrong("gave up early", f"A wait of {timeout} s.", happened, "Go by the clock.")
    if expected is None and trial.took > timeout * 1.45:
        think = "`timeout` is for the whole call. Give each read only the time that is left."
        trial.wrong("timeout restarted", f"{timeout} s.", f"It took {trial.took:.2f} s.", think)
    if not eventually(lambda: _subscriptions(trial) == ([b"shop:news"], 0), 2):
        channels, patterns = _subscriptions(trial)
        trial.wrong(
            "subscriptions changed",
            "Afterwards the connection is subscribed to `shop:news` alone, as it was before.",
            f"Its subscriptions number {len(channels) + patterns}, and `shop:news` is "
            f"{'' if b'shop:news' in channels else 'not '}among them.",
            "`UNSUBSCRIBE` from your reply channel, by name, however the call ends. Also, a "
            "`read_response` that times out hangs up, which `can_read` never does.",
        )


def _subscriptions(trial: Trial) -> tuple[list[bytes], int]:
    return trial.admin.pubsub_channels(), trial.admin.pubsub_numpat()
