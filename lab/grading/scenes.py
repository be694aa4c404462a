"""Steps that the scenarios of several lessons take."""

import threading
import time
from collections.abc import Callable
from concurrent import futures
from typing import Any

from lab.grading.trial import Trial, brief
from lab.instruments.recorder import Message, Recorder
from lab.instruments.relay import Relay
from lab.waiting import PATIENCE

_SLACK = 0.2  # seconds by which a wait may overrun


def every_channel(trial: Trial) -> Recorder:
    """The pane of `one_message`. Close `trial.shared(every_channel)` when nobody should listen."""
    return trial.watch(patterns="*")


def one_message(trial: Trial, channel: str, *args: Any) -> Message:
    """Call the answer with a client and `args`. It must publish one message, on `channel`."""
    pane = trial.shared(every_channel)
    pane.catch_up()
    before = pane.received
    result = trial.call(trial.shared(Trial.client), *args)
    pane.catch_up()
    heard = pane.messages[before - pane.received :] if pane.received > before else []
    expected = f"One message on `{channel}`."
    if len(heard) != 1:
        advice = "Call `client.publish` once, whatever the message."
        if not heard and type(result) is int:
            advice += " The check hears only what goes through `client`, not the notebook's `r`."
        happened = f"{pane.received - before} messages were published."
        trial.wrong("not published once", expected, happened, advice)
    if heard[0].channel != channel.encode():
        advice = "The channel is the first argument, and its name must match letter for letter."
        trial.wrong("wrong channel", expected, f"It went to {brief(heard[0].channel)}.", advice)
    return heard[0]


def in_force(trial: Trial, relay: Relay, change: Callable[..., Any], *names: str) -> None:
    """Change a PubSub's subscriptions, and wait for the server without reading a confirmation."""
    done = threading.Event()
    relay.after(change.__name__, lambda _: done.set(), once=True)
    trial.prepare(change, *names)
    done.wait(PATIENCE)


def expect_none_at_deadline(
    trial: Trial,
    timeout: float,
    begin: Callable[[], futures.Future[Any]],
    noise: Callable[[], object] = lambda: None,
    noise_until: float = 0,
) -> None:
    """The call that `begin` starts returns None after `timeout` seconds, whatever `noise` does."""
    expected = f"`None`, after {timeout} s."
    for _ in range(3):  # a busy machine can make one call late
        call, quiet = begin(), time.monotonic() + noise_until
        while not futures.wait([call], 0.02).done and time.monotonic() < quiet:
            noise()
        result = trial.finish(call)
        happened = f"You returned {brief(result)} after {trial.took:.2f} s."
        if result is not None:
            advice = "Nothing that you waited for came. Skip all else, and then return `None`."
            trial.wrong("not None", expected, happened, advice)
        if trial.took < timeout * 0.98:
            advice = "Whatever ends one read does not end your wait. Go by the clock."
            trial.wrong("gave up early", expected, happened, advice)
        if trial.took < timeout + _SLACK:
            return
    advice = "`timeout` is for the whole call. Give each read only the time that is left."
    trial.wrong("waited too long", expected, happened, advice)
