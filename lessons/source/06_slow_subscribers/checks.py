"""Lesson 06: finding a slow subscriber, and not being one."""

import contextlib
import queue
import threading
import time
from collections.abc import Callable, Iterable
from concurrent import futures
from typing import Any

import redis

from lab.grading import LIMIT, Exercise, Trial, brief
from lab.grading.scenes import every_channel, in_force, one_message
from lab.grading.uniqueness import expect_unrepeatable
from lab.instruments.link import Link
from lab.instruments.relay import Command
from lab.resp.frames import as_bytes, encode
from lab.waiting import eventually

_CHUNK = b"x" * 65536
_MB = 1_000_000

slow_subscribers = Exercise("slow_subscribers")


@slow_subscribers.requirement("names the subscribers that are behind")
def _(trial: Trial) -> None:
    # No order of their names, their ages or their counts of messages is that of their backlogs.
    _fall_behind(trial, "search", 3 * _MB)
    _fall_behind(trial, "dashboard", 10 * _MB, payload=_CHUNK * 16)
    _fall_behind(trial, "mailer", 0)
    _fall_behind(trial, "billing", _MB // 2)
    _fall_behind(trial, "search", 0, channel="quiet")
    for threshold in (6 * _MB, 2 * _MB, 200_000, 10**9):
        _expect_names(trial, threshold, in_order=False)


@slow_subscribers.requirement("puts the worst first")
def _(trial: Trial) -> None:
    _expect_names(trial, 200_000)


@slow_subscribers.requirement("counts only a buffer over the threshold")
def _(trial: Trial) -> None:
    backlog = max(size for name, size in _backlogs(trial) if name == "search")
    for threshold in (0, backlog, backlog - 1):
        _expect_names(trial, threshold)


@slow_subscribers.requirement("finds every kind of subscriber")
def _(trial: Trial) -> None:
    _fall_behind(trial, "audit", _MB, "PSUBSCRIBE")
    _fall_behind(trial, "tracker", 2 * _MB, "SSUBSCRIBE", protocol=3)
    _expect_names(trial, 200_000, "`audit` holds a pattern, and `tracker` a shard channel.")


@slow_subscribers.requirement("tells namesakes apart")
def _(trial: Trial) -> None:
    _fall_behind(trial, "dashboard", 3 * _MB // 2, channel="second dashboard")
    _fall_behind(trial, "packer", 4 * _MB)
    _fall_behind(trial, "packer", 3 * _MB // 4, channel="second packer")
    note = "Two are called `dashboard`, and two `packer`."

    def a_lesser_is_last() -> bool:
        last = {each["name"]: int(each["omem"]) for each in trial.admin.client_list("pubsub")}
        return any(last[name] < size for name, size in _backlogs(trial) if name != "search")

    def tried_so() -> bool:
        before = a_lesser_is_last()
        _expect_names(trial, 200_000, note)
        return before and a_lesser_is_last()

    eventually(tried_so, 2)  # the server rotates its list, and some orders would hide the mistake
    _expect_names(trial, _backlogs(trial)[0][1], note)


@slow_subscribers.requirement("names no other client")
def _(trial: Trial) -> None:
    trial.admin.set("report", _CHUNK)
    link = trial.own(Link(trial.server))
    link.call("CLIENT", "SETNAME", "export")
    link.send(encode("GET", "report") * 300)
    eventually(lambda: dict(_backlogs(trial, "normal")).get("export", 0) > _MB)
    _expect_names(trial, 200_000, "`export` has megabytes of unread replies, but is no subscriber.")


@slow_subscribers.requirement("names them all, however many")
def _(trial: Trial) -> str:
    for number in range(6):
        _fall_behind(trial, f"till-{number}", _MB if number == 5 else 0, channel="tills")
    _expect_names(trial, 0, "Six tills fall behind as well.", in_order=False)  # their buffers tie
    return "You found every slow subscriber, worst first, and accused nobody else."


def _fall_behind(
    trial: Trial,
    name: str,
    size: int,
    command: str = "SUBSCRIBE",
    channel: str = "",
    payload: bytes = _CHUNK,
    protocol: int = 2,
) -> None:
    link = trial.own(Link(trial.server, protocol))
    link.call("CLIENT", "SETNAME", name)
    own_id, channel = link.call("CLIENT", "ID").value, channel or name
    if protocol == 3:
        link.call("CLIENT", "TRACKING", "ON")  # so that `P` is not its only flag
    link.call(command, channel)
    if command != "SUBSCRIBE":
        link.call("PING")  # so that its `cmd` does not give it away
    publish = trial.admin.spublish if command == "SSUBSCRIBE" else trial.admin.publish
    while any(
        int(each["id"]) == own_id and int(each["omem"]) < size for each in trial.admin.client_list()
    ):
        publish(channel, payload)


def _backlogs(trial: Trial, kind: str = "pubsub") -> list[tuple[str, int]]:
    """Each client's name and the size of its output buffer, worst first."""
    backlogs = [(each["name"], int(each["omem"])) for each in trial.admin.client_list(kind)]
    return sorted(backlogs, key=lambda each: -each[1])


def _expect_names(trial: Trial, threshold: int, note: str = "", in_order: bool = True) -> None:
    backlogs: list[tuple[str, int]] = []
    while backlogs != (backlogs := _backlogs(trial)):  # until none has changed during the call
        trial.given(
            f"`threshold` is {threshold:,}. The buffers hold {backlogs}. {note}".strip(),
            raises={TypeError: "Every value in `client_list()` is a string."},
        )
        result = trial.call(trial.shared(Trial.client), threshold)
        if not isinstance(result, Iterable) or isinstance(result, str | bytes | set | frozenset):
            trial.wrong("not a list", "Names, in order.", f"You returned {brief(result)}.")
        result = trial.invoke(list, result)
    names = [each.decode() if isinstance(each, bytes) else each for each in result]
    expected = [name for name, size in backlogs if size > threshold]
    if len(names) == len(set(expected)):  # a name that two share may be given once
        expected = list(dict.fromkeys(expected))
    happened = f"You returned {brief(result)}."
    if "export" in names:
        advice = "Ask for `CLIENT LIST TYPE pubsub`."
        trial.wrong("not a subscriber", f"{expected}.", happened, advice)
    if sorted(names, key=str) != sorted(expected):
        advice = "Name each client of the type `pubsub` whose `omem` is more than `threshold`."
        trial.wrong("wrong clients", f"{expected}.", happened, advice)
    if in_order and names != expected:
        advice = "Sort by `omem`, largest first."
        if names == sorted(
            expected, key=lambda name: str(dict(backlogs[::-1])[name]), reverse=True
        ):
            advice = "That is their order as text. Sort by numbers, not strings."
        trial.wrong("wrong order", f"{expected}.", happened, advice)


publish_by_reference = Exercise("publish_by_reference")

_REPORT = b"\xff" + _CHUNK
_BITS = 31  # fewer than an id needs, since a key must differ only from those that are still alive


@publish_by_reference.requirement("publishes the name of a key")
def _(trial: Trial) -> None:
    for channel in ("reports", "Photos:thé"):
        _reference(trial, channel)


@publish_by_reference.requirement("stores the payload there")
def _(trial: Trial) -> None:
    payloads: list[str | bytes] = [_REPORT, " Zoë\n", b""]
    for payload in payloads:
        _expect_stored(trial, _reference(trial, payload=payload), payload)


@publish_by_reference.requirement("uses a new key each time")
def _(trial: Trial) -> None:
    keys = [_reference(trial, channel, b"same") for channel in ("reports", "photos") * 15]
    trial.given("The same report is published 30 times, on two channels.")
    advice = "A slow subscriber may still want the old payload. Make a new random name each time."
    if len(set(keys)) < len(keys):
        trial.wrong("key reused", "30 keys.", f"You used {brief(sorted(set(keys)))}.", advice)
    _expect_stored(trial, keys[0], b"same")
    # A counter will do only if it is on the server, where every publisher advances the same one.
    published = {message.data for message in trial.shared(every_channel).messages}
    if set(trial.admin.keys()) <= published and not _avoids_a_taken_key(trial):
        expect_unrepeatable(
            trial, "key", lambda: _reference(trial, payload=b"same").decode("latin-1"), _BITS
        )


@publish_by_reference.requirement("lets it expire after ttl seconds")
def _(trial: Trial) -> None:
    for ttl in (600, 45, 3 * 86400):
        before, key = time.time(), _reference(trial, ttl=ttl)
        expiry = trial.admin.pexpiretime(key) / 1000
        rounding = 1 if expiry.is_integer() else 0.05
        if not before - rounding <= expiry - ttl <= time.time() + rounding:
            happened = "It never expires." if expiry < 0 else f"It has {trial.admin.ttl(key)} s."
            trial.wrong("wrong expiry", f"{ttl} s to live.", happened, "Give `set` `ex=ttl`.")


@publish_by_reference.requirement("stores before it publishes")
def _(trial: Trial) -> None:
    pane, relay = trial.watch("reports"), trial.relay()

    def read_at_once(_: Command) -> None:
        pane.catch_up()
        if any(_stored(trial, message.data) != _REPORT for message in pane.messages):
            happened = "It was given a name under which the payload was not yet stored."
            trial.protest("announced too soon", "A key to read.", happened, "Store, then publish.")

    relay.after(None, read_at_once)
    trial.given("A subscriber reads the key the moment that it hears.")
    trial.call(trial.client(relay), "reports", _REPORT, 600)


@publish_by_reference.requirement("never leaves it without an expiry")
def _(trial: Trial) -> str:
    relay, old = trial.relay(), set(trial.admin.keys())

    def look_for_a_leak(command: Command) -> None:
        for key in set(trial.admin.keys()) - old:
            if trial.admin.ttl(key) == -1 and _stored(trial, key) == _REPORT:
                happened = f"After your `{command[0].decode()}`, {brief(key)} had no expiry."
                advice = "A crash now would leave it for ever. Set value and expiry in one command."
                trial.protest("no expiry", "The payload always expires.", happened, advice)

    relay.after(None, look_for_a_leak)
    trial.given("The server is looked at after each command, as a crash would leave it.")
    trial.call(trial.client(relay), "reports", _REPORT, 600)
    trial.shared(every_channel).close()
    trial.given("Nobody listens to `gifts`. The server is looked at after each command.")
    trial.call(trial.client(relay), "gifts", _REPORT, 600)
    return "Subscribers got short names, and each led to its payload until it expired."


def _avoids_a_taken_key(trial: Trial) -> bool:
    """Whether it finds another name, when a rival takes the first that it tries."""
    relay, pane, taken = trial.relay(), trial.watch("reports"), list[str]()

    def take(command: Command) -> None:
        with contextlib.suppress(redis.ResponseError):  # the command names no key
            for key in [] if taken else trial.admin.command_getkeys(*command)[:1]:
                trial.admin.set(key, "theirs", ex=600)
                taken.append(key)

    relay.before(None, take)
    trial.given("Another process has just taken the first key that you try.")
    trial.call(trial.client(relay), "reports", _REPORT, 600, may_raise=Exception)
    pane.catch_up()
    names = [message.data for message in pane.messages]
    return bool(taken and names and as_bytes(taken[0]) not in names)


def _reference(
    trial: Trial, channel: str = "reports", payload: str | bytes = _REPORT, ttl: int = 600
) -> bytes:
    """Call the answer, and return the name of the key that it published."""
    trial.given(f"`publish_by_reference(client, {channel!r}, {brief(payload)}, {ttl})`")
    name = one_message(trial, channel, channel, payload, ttl).data
    if name == as_bytes(payload):
        advice = "Publish the key's name alone."
        trial.wrong("payload published", "A key's name.", "You published the payload.", advice)
    if not trial.admin.exists(name):
        happened = f"You published {brief(name)}, and there is no such key."
        trial.wrong("no such key", f"The name of a key that lives for {ttl} s.", happened)
    return name


def _stored(trial: Trial, key: bytes) -> bytes | None:
    return bytes(trial.admin.get(key)) if trial.admin.type(key) == b"string" else None


def _expect_stored(trial: Trial, key: bytes, payload: str | bytes) -> None:
    if (found := _stored(trial, key)) != as_bytes(payload):
        kind = trial.admin.type(key).decode()
        happened = f"The key's type is {kind}." if found is None else f"It gives {brief(found)}."
        expected = f"A `GET` of {brief(key)} gives the payload."
        trial.wrong("payload not stored", expected, happened, "Store it as it is, with `set`.")


drain = Exercise("drain")

_BURSTS = ((1, 4), (5, 5), (5, 6), (12, 30))  # a capacity, and how many come while it is stuck
_MOMENT = 0.1  # seconds for an answer to do something that it should not


@drain.requirement("handles each payload")
def _(trial: Trial) -> None:
    trial.given(
        "Payloads come one at a time, and then `shutdown`. `handle` is quick.",
        hangs='End the reading at the channel `b"shutdown"`, and then tell the worker to end.',
    )
    reader, payloads = _Reader(trial, 3), [b"\xff\xd8", b"", b"shutdown", b"7", b"7"]
    reader.release()
    for payload in payloads:
        reader.hand_over(payload)
        if not payload:
            trial.until(reader.call, lambda: False, _MOMENT)
    reader.finish()
    reader.expect(reader.begun, payloads)


@drain.requirement("never stops reading")
def _(trial: Trial) -> None:
    trial.given("`handle` is stuck, and 300 messages of 64 KiB come. `capacity` is 20.")
    trial.admin.config_set("client-output-buffer-limit", "pubsub 2mb 0 0")
    reader, deadline = _Reader(trial, 20), time.monotonic() + 2 * LIMIT
    reader.get_stuck()
    for _ in range(30):
        reader.burst(10, _CHUNK, max(deadline - time.monotonic(), 0))
    reader.finish()


@drain.requirement("handles one at a time, in order")
def _(trial: Trial) -> None:
    trial.given("`handle` is stuck, and five more payloads come. There is room for them all.")
    reader = _Reader(trial, 20)
    reader.get_stuck()
    reader.burst(5)
    if trial.until(reader.call, lambda: len(reader.begun) > 1, _MOMENT):
        happened = f"{len(reader.begun)} calls of `handle` were running at once."
        trial.wrong("several workers", "One call at a time.", happened, "Start one worker only.")
    reader.release()
    trial.until(reader.call, lambda: len(reader.begun) >= len(reader.sent))
    reader.finish()
    reader.expect(reader.begun, reader.sent)


@drain.requirement("lets the worker finish")
def _(trial: Trial) -> None:
    trial.given("`shutdown` comes while `handle` is stuck, and three payloads are waiting.")
    reader = _Reader(trial, 20)
    reader.get_stuck()
    reader.burst(3)
    reader.finish(stuck_for=_MOMENT)
    reader.expect(
        reader.handled, reader.sent, "Put your marker behind the rest, and `join` the worker."
    )


@drain.requirement("lets exactly capacity payloads wait")
def _(trial: Trial) -> None:
    for reader in trial.shared(_overflows):
        trial.given(reader.situation)
        if (waited := len(reader.handled) - 1) != reader.capacity:
            advice = "Drop only to make room for a payload, and never for your stop marker."
            if waited > reader.capacity:
                advice = "Whatever waits beyond that is overflow in your own memory."
            mistake = "too many wait" if waited > reader.capacity else "too few wait"
            trial.wrong(mistake, f"{reader.capacity} wait.", f"{waited} did.", advice)


@drain.requirement("drops the oldest")
def _(trial: Trial) -> None:
    for reader in trial.shared(_overflows):
        trial.given(reader.situation)
        advice = "Make room by dropping the oldest that waits."
        reader.expect(reader.handled, reader.sent[:1] + reader.sent[-reader.capacity :], advice)
    trial.given("`capacity` is 3. `handle` is stuck on 0 as 1 to 3 come, then on 1 as 4 to 8 come.")
    reader = _Reader(trial, 3)
    reader.get_stuck()
    reader.burst(3)
    reader.release(1)
    trial.until(reader.call, lambda: len(reader.begun) > 1)
    reader.burst(5)
    reader.finish(stuck_for=0.02)
    advice = "Take one payload at a time, so that the rest can still be dropped."
    reader.expect(reader.handled, reader.sent[:2] + reader.sent[-3:], advice)


@drain.requirement("returns the number dropped")
def _(trial: Trial) -> None:
    for reader in trial.shared(_overflows):
        trial.given(reader.situation)
        if (result := reader.call.result()) != (dropped := len(reader.sent) - len(reader.handled)):
            happened = f"You returned {brief(result)}."
            trial.wrong("wrong count", f"{dropped}, the number that were dropped.", happened)


@drain.requirement("waits as long as it takes")
def _(trial: Trial) -> str:
    _cut_timeouts_short(trial)
    hurry = "The check makes each timeout of a `join`, `wait` or `get` run out at once."
    trial.given(f"Nothing comes for a long time, and then `handle` is stuck for as long. {hurry}")
    reader = _Reader(trial, 20)
    trial.until(reader.call, lambda: False, _MOMENT)
    reader.get_stuck()
    reader.burst(2)
    reader.finish(stuck_for=_MOMENT)
    reader.expect(reader.handled, reader.sent, "Wait until the worker has ended, with no limit.")
    return "You never stopped reading, kept the newest, and know exactly how many you dropped."


def _cut_timeouts_short(trial: Trial) -> None:
    """No check can outwait every timeout. An answer that then waits again loses nothing."""

    def wait(real: Callable[..., Any], thing: object, timeout: float | None = None) -> Any:
        return real(thing, timeout and min(timeout, 0.01))

    def get(
        real: Callable[..., Any], inbox: object, block: bool = True, timeout: float | None = None
    ) -> Any:
        return real(inbox, block, timeout and min(timeout, 0.01))

    trial.runner.surroundings.patch(threading.Thread, "join", wait)
    trial.runner.surroundings.patch(threading.Event, "wait", wait)
    trial.runner.surroundings.patch(queue.Queue, "get", get)


def _overflows(trial: Trial) -> list["_Reader"]:
    readers = []
    for capacity, count in _BURSTS:
        situation = f"`capacity` is {capacity}. While `handle` is stuck on 0, 1 to {count} come."
        trial.given(situation)
        readers.append(reader := _Reader(trial, capacity, situation))
        reader.get_stuck()
        reader.burst(count)
        reader.finish(stuck_for=0.03)
    return readers


class _Reader:
    """A running answer, whose `handle` is stuck until it is released."""

    def __init__(self, trial: Trial, capacity: int, situation: str = "") -> None:
        self.trial, self.capacity, self.situation = trial, capacity, situation
        self.sent: list[bytes] = []
        self.begun: list[Any] = []
        self.handled: list[Any] = []  # by the time that the answer returned
        self._done: list[Any] = []
        self._permits = threading.Semaphore(0)
        self._taken = self._dealt_with = 0  # messages that the answer has read, and read beyond
        self._pubsub = self._observed_pubsub()
        self.call = trial.start(self._pubsub, self._handle, capacity)

    def hand_over(self, payload: bytes) -> None:
        """Publish, and wait until `handle` has it."""
        self._publish(payload)
        if not self.trial.until(self.call, lambda: len(self.begun) >= len(self.sent)):
            advice = "Hand each payload to `handle` as it comes, whatever it holds, however late."
            self.trial.wrong("not handled", f"`handle({payload!r})`.", "It was not called.", advice)

    def get_stuck(self) -> None:
        self.hand_over(b"0")

    def release(self, calls: int = 10_000) -> None:
        self._permits.release(calls)

    def burst(self, count: int, padding: bytes = b"", limit: float = LIMIT) -> None:
        """Publish numbered payloads, and wait until the answer has come back for more."""
        for _ in range(count):
            self._publish(b"%d%s" % (len(self.sent), padding))
        if not self.trial.until(self.call, lambda: self._dealt_with >= len(self.sent), limit):
            timeline = self.trial.timeline("read")
            timeline.sent += range(len(self.begun))
            timeline.fault("handler stuck")
            timeline.sent += range(len(self.begun), len(self.sent))
            timeline.rows["read"] += range(self._taken)
            happened = f"You read {self._taken} of the first {len(self.sent)} in time."
            advice = "The reader must never wait: not for `handle`, nor for room in the queue."
            self.trial.wrong("stopped reading", "You read all the while.", happened, advice)

    def finish(self, stuck_for: float = 0) -> None:
        """Publish `shutdown`, and release `handle` this long after it is read."""
        trial = self.trial
        trial.admin.publish("shutdown", "now" if stuck_for else "")
        eventually(lambda: self._taken > len(self.sent) or self.call.done(), LIMIT)
        if not futures.wait([self.call], stuck_for).done:
            self.release()
        trial.finish(self.call)
        self.handled = list(self._done)
        self.release()
        trial.prepare(self._pubsub.aclose if trial.is_async else self._pubsub.close)

    def expect(self, found: list[Any], payloads: list[bytes], advice: str = "") -> None:
        if found != payloads:
            expected = f"These are handled before you return: {brief(payloads)}."
            self.trial.wrong("wrong payloads", expected, f"These were: {brief(found)}.", advice)

    def _publish(self, payload: bytes) -> None:
        self.sent.append(payload)
        self.trial.admin.publish("photos", payload)

    def _handle(self, payload: Any) -> None:
        self.begun.append(payload)
        while not self._permits.acquire(timeout=0.05):
            pass
        self._done.append(payload)

    def _observed_pubsub(self) -> Any:
        relay = self.trial.relay()
        pubsub = self.trial.hand_out(self.trial.client(relay).pubsub())
        in_force(self.trial, relay, pubsub.subscribe, "photos", "shutdown")
        parse_response, handle_message = pubsub.parse_response, pubsub.handle_message

        def reading(*args: Any, **options: Any) -> Any:
            self._dealt_with = self._taken
            return parse_response(*args, **options)

        def taking(frame: Any, *args: Any, **options: Any) -> Any:
            self._taken += bool(frame and frame[0] == b"message")
            return handle_message(frame, *args, **options)

        pubsub.parse_response, pubsub.handle_message = reading, taking
        return pubsub
