"""Lesson 06: finding a slow subscriber, and not being one."""

import threading
import time
from concurrent import futures
from typing import Any

from lab.grading import LIMIT, Exercise, Trial, brief
from lab.instruments.link import Link
from lab.instruments.relay import Command
from lab.resp.frames import encode
from lab.waiting import eventually

_CHUNK = b"x" * 65536


slow_subscribers = Exercise("slow_subscribers")


@slow_subscribers.requirement("names the slow subscribers")
def _(trial: Trial) -> str:
    def connect(name: str, *commands: tuple[str, ...]) -> Link:
        link = trial.own(Link(trial.server))
        for command in (("CLIENT", "SETNAME", name), *commands):
            link.call(*command)
        return link

    def omem(name: str) -> int:
        return next(int(each["omem"]) for each in trial.admin.client_list() if each["name"] == name)

    def fill(name: str, channel: str, size: int) -> None:
        while omem(name) < size:
            trial.admin.publish(channel, _CHUNK)

    connect("mailer", ("SUBSCRIBE", "quiet"))
    connect("search", ("SUBSCRIBE", "a"))
    connect("dashboard", ("PSUBSCRIBE", "b*"), ("PING",))
    trial.admin.set("report", _CHUNK)
    connect("export").send(encode("GET", "report") * 300)
    fill("search", "a", 3_000_000)
    fill("dashboard", "b", 10_000_000)
    client = trial.client()
    for threshold, expected in (
        (1_000_000, ["dashboard", "search"]),
        (6_000_000, ["dashboard"]),
        (10**9, []),
    ):
        trial.given(
            f"`threshold` is {threshold:,}. `dashboard` is 10 MB behind, `search` 3 MB and `mailer` "
            "not at all. `export` has megabytes of unread replies, but is no subscriber.",
            "Every value in `client_list()` is a string.",
        )
        if (result := trial.call(client, threshold)) == expected:
            continue
        mistake, think = "wrong clients", "Return the names of subscribers over the threshold."
        if isinstance(result, list) and "export" in result:
            mistake, think = "not a subscriber", "Ask for `CLIENT LIST TYPE pubsub`."
        elif result == ["search"]:
            mistake = "subscriber missed"
            think = "`dashboard` holds a pattern, and its `cmd` is `ping`. Go by the client's type."
        elif result == expected[::-1]:
            mistake, think = "wrong order", "Worst first, and sort by numbers, not strings."
        trial.wrong(mistake, f"{expected}.", f"You returned {brief(result)}.", think)
    return "You found both slow subscribers, worst first, and accused nobody else."


publish_by_reference = Exercise("publish_by_reference")


@publish_by_reference.requirement("publishes a key that expires")
def _(trial: Trial) -> str:
    relay, pane = trial.relay(), trial.watch("reports")

    def inspect_the_moment(command: Command) -> None:
        pane.catch_up()
        if any(len(message.data) > 200 for message in pane.messages):
            think = "Publish the key's name alone."
            trial.protest("payload published", "A short message.", "It holds the payload.", think)
        elif not all(trial.admin.exists(message.data) for message in pane.messages):
            happened = "A subscriber was given a name under which nothing was stored."
            trial.protest("announced too soon", "A key to read.", happened, "Store, then publish.")
        elif any(trial.admin.ttl(key) == -1 for key in trial.admin.scan_iter()):
            happened = f"After your `{command[0].decode()}`, a key had no expiry."
            think = "A crash now would leave it for ever. Set value and expiry in one command."
            trial.protest("no expiry", "Every key expires.", happened, think)

    relay.after(None, inspect_the_moment)
    client, payloads = trial.client(relay), [b"\xff" + _CHUNK, b"\xfe" + _CHUNK]
    trial.given("Two reports of 64 KiB are published on `reports`, with `ttl=600`.")
    for payload in payloads:
        trial.call(client, "reports", payload, 600)
    pane.catch_up()
    keys = [message.data for message in pane.messages]
    if len(keys) != 2:
        trial.wrong(
            "not published once", "Two messages.", f"{len(keys)} came.", "Publish each once."
        )
    if [trial.admin.get(key) for key in keys] != payloads:
        think = (
            "A slow subscriber reads the first key after you have sent the second. Use a new one."
        )
        trial.wrong(
            "overwritten", "Each key holds its payload.", f"Not so for {brief(keys)}.", think
        )
    if not 500 < (left := trial.admin.ttl(keys[0])) <= 600:
        trial.wrong("wrong expiry", "600 s to live.", f"It has {left} s.", "`ttl` is in seconds.")
    return f"Subscribers got {len(keys)} short names, and each led to its payload."


drain = Exercise("drain")


@drain.requirement("survives a burst")
def _(trial: Trial) -> str:
    capacity, total = 20, 300
    trial.admin.config_set("client-output-buffer-limit", "pubsub 2mb 0 0")
    timeline = trial.timeline("read", "handled")
    read, handled = timeline.rows["read"], timeline.rows["handled"]
    pubsub = _observed_pubsub(trial, read)
    entered, release = threading.Event(), threading.Event()

    def handle(payload: bytes) -> None:
        entered.set()
        while not release.wait(0.05):
            pass
        if not payload:
            think = 'A channel arrives as bytes: compare it with `b"shutdown"`.'
            trial.protest("shutdown handled", "Photos only.", "`handle` got the shutdown.", think)
            return
        time.sleep(0.005)
        handled.append(int(payload[:4]))

    def publish(count: int) -> None:
        for _ in range(count):
            timeline.sent.append(number := len(timeline.sent))
            trial.admin.publish("photos", b"%04d" % number + _CHUNK)

    trial.given(
        f"`handle` is stuck on the first of a burst of messages of 64 KiB. `capacity` is {capacity}."
    )
    call = trial.start(pubsub, handle, capacity)
    publish(1)
    if not trial.until(call, entered.is_set):
        think = "Hand each message's payload to `handle` as it comes, not at the end."
        trial.wrong("not handled", "`handle` is called.", "It was not.", think)
    timeline.fault("handler stuck")
    while len(timeline.sent) < total:
        publish(min(10, total - len(timeline.sent)))
        if not trial.until(call, lambda: len(read) == len(timeline.sent)):
            while len(timeline.sent) < 2000 and trial.admin.pubsub_channels():
                publish(10)
            cut = trial.admin.info("stats")["client_output_buffer_limit_disconnections"]
            happened = f"You stopped at {len(read)}{', and the server cut you off' if cut else ''}."
            think = "The reader must never wait: not for `handle`, nor for room in the queue."
            trial.wrong("stopped reading", "You read all the while.", happened, think)
    trial.admin.publish("shutdown", "")
    eventually(lambda: "shutdown" in read, LIMIT)
    futures.wait([call], 0.1)  # lets the answer finish with that message while the queue is full
    release.set()
    dropped = trial.finish(call)
    happened = f"You handled {len(handled)}, ending with {brief(handled[-3:])}, and returned {brief(dropped)}."
    if len(handled) > capacity + 2:
        think = "A queue with no bound moves the overflow into your own memory."
        trial.wrong("unbounded", f"At most {capacity} wait.", happened, think)
    if len(handled) <= capacity or handled[1:] != timeline.sent[1 - len(handled) :]:
        think = (
            "Make room by dropping the oldest, never for your stop marker, and `join` the worker."
        )
        trial.wrong("newest lost", f"The newest {capacity}, in order.", happened, think)
    if dropped != total - len(handled):
        trial.wrong("wrong count", f"{total - len(handled)} dropped.", happened, "Count every one.")
    return "You never stopped reading, kept the newest, and know exactly how many you dropped."


def _observed_pubsub(trial: Trial, read: list[Any]) -> Any:
    """A subscribed PubSub that notes in `read` each message that is taken from it."""
    pubsub = trial.hand_out(trial.client().pubsub())
    trial.prepare(pubsub.subscribe, "photos", "shutdown")
    eventually(lambda: trial.admin.pubsub_numsub("shutdown")[0][1])
    handle_message = pubsub.handle_message

    def noting(frame: Any, *args: Any, **options: Any) -> Any:
        if frame and frame[0] == b"message":
            read.append(int(frame[2][:4]) if frame[1] == b"photos" else "shutdown")
        return handle_message(frame, *args, **options)

    pubsub.handle_message = noting
    return pubsub
