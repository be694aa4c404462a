"""Lesson 09: noticing a gap, and recovering from it."""

import time
from collections.abc import Iterable
from concurrent import futures
from functools import partial
from itertools import pairwise
from typing import Any

import redis

from lab.grading import LIMIT, Exercise, Trial, brief
from lab.instruments.relay import SUBSCRIBES, Command
from lab.waiting import eventually

from .dashboard import Dashboard
from .waiter import LongWait, Timeout, Waiter

# A busy machine can make a right answer late once, so lateness counts only if it comes every time.
_TRIES = 3

gap_detector = Exercise("GapDetector")


def _show(
    trial: Trial, messages: Iterable[tuple[str, int, int]], mistake: str, detector: Any = None
) -> None:
    """Each message is a publisher, its number, and how many were missed just before it."""
    detector, shown = trial.call() if detector is None else detector, []
    for publisher, number, missed in messages:
        shown.append((publisher, number))
        earlier = "The latest calls of `see` were" if shown[8:] else "`see` is called with"
        trial.given(f"{earlier} {shown[-8:]}, in that order.")
        # An equal name, but not the same object, as when it is read from a message.
        if (result := trial.invoke(detector.see, publisher.encode().decode(), number)) != missed:
            trial.wrong(mistake, f"{missed} for the last.", f"You returned {brief(result)}.")


@gap_detector.requirement("returns 0 for a first message")
def _(trial: Trial) -> None:
    for publisher, number in ("till", 1), ("web", 2), ("app", 41):
        _show(trial, [(publisher, number, 0)], "joining is no gap")


@gap_detector.requirement("counts the numbers that were skipped")
def _(trial: Trial) -> None:
    steps = (7, 0), (8, 0), (11, 2), (12, 0), (14, 1), (5000, 4985), (5001, 0)
    _show(trial, [("eu", *step) for step in steps], "gap miscounted")
    _show(trial, [("uk", 1, 0), ("uk", 3, 1), ("uk", 100_004, 100_000)], "gap miscounted")


@gap_detector.requirement("returns 0 for a repeated or late number")
def _(trial: Trial) -> None:
    for publisher, late in ("us", 9), ("ca", 8), ("mx", 2):
        steps = (6, 0), (9, 2), (late, 0)
        _show(trial, [(publisher, *step) for step in steps], "duplicate miscounted")


@gap_detector.requirement("counts from the highest number so far")
def _(trial: Trial) -> None:
    steps = (20, 0), (24, 3), (22, 0), (23, 0), (25, 0), (25, 0), (27, 1), (1, 0), (2, 0), (30, 2)
    _show(trial, [("jp", *step) for step in steps], "lost its place")
    _show(trial, [("kr", 90_000, 0), ("kr", 3, 0), ("kr", 90_002, 1)], "lost its place")
    replay = [("nz", number, 0) for number in (500, *range(1, 121), 501)]
    _show(trial, replay, "lost its place")


@gap_detector.requirement("counts for each publisher apart")
def _(trial: Trial) -> None:
    mixed = [("north", 40, 0), ("south", 7, 0), ("north", 43, 2), ("west", 90, 0), ("south", 9, 1)]
    _show(trial, mixed, "publishers mixed")
    alike = ["van", "Van", "van:1", "van:2", "van-1", "van-2"]
    _show(trial, [(name, 10 * n, 0) for n, name in enumerate(alike, 1)], "publishers mixed")
    names = [f"shop {number}" for number in range(150)]
    many = [(name, *step) for step in ((3, 0), (6, 2)) for name in names]
    _show(trial, many, "publisher forgotten")


@gap_detector.requirement("shares nothing with another detector")
def _(trial: Trial) -> str:
    first = trial.call()
    _show(trial, [("depot", 5, 0)], "joining is no gap", first)
    trial.given("One detector has seen ('depot', 5). A new one sees 50, and then the first sees 8.")
    second = trial.call()
    results = [trial.invoke(second.see, "depot", 50), trial.invoke(first.see, "depot", 8)]
    if results != [0, 2]:
        advice = "Make the dict in `__init__`, and keep it on `self`."
        trial.wrong("state shared", "0, and then 2.", f"You returned {brief(results)}.", advice)
    return "You counted every lost message, and no repeat or latecomer fooled you."


wait_for_result = Exercise("wait_for_result")


@wait_for_result.requirement("returns a result that is already there")
def _(trial: Trial) -> None:
    for _ in range(2):
        waiter = Waiter(trial).finish_job()
        for call in "You are called", "You are called for it a second time":
            trial.given(
                f"`result:{waiter.job}` is set, and its message has gone. {call}.",
                hangs="That message will not come again. Look at the key too.",
            )
            waiter.start().expect_value()


@wait_for_result.requirement("returns a result that comes while it waits")
def _(trial: Trial) -> None:
    trial.given("Another job finishes while you wait, and then yours does. `timeout` is 60.")
    waiter = Waiter(trial).start().settle()
    trial.admin.set(f"result:{waiter.job}0", "another job's")
    trial.admin.publish(f"done:{waiter.job}0", "")
    if not waiter.settle().finish_job().listeners and not futures.wait([waiter.call], 1).done:
        happened = f"The channels with subscribers are {trial.admin.pubsub_channels()}."
        trial.wrong("wrong channel", f"A subscription to `done:{waiter.job}`.", happened)
    waiter.expect_value()


@wait_for_result.requirement("returns an empty result too")
def _(trial: Trial) -> None:
    trial.given('The result is `b""`.', hangs="An empty result is not a missing one.")
    Waiter(trial, b"").finish_job().start().expect_value()
    Waiter(trial, b"").start().settle().finish_job().expect_value()


@wait_for_result.requirement("returns `None` after `timeout` seconds")
def _(trial: Trial) -> None:
    for timeout, run in (0.2, Timeout(trial, 0.2)), (1.3, trial.shared(Timeout)):
        if run.overrun > 0.9 and (run := Timeout(trial, timeout)).overrun > 0.9:
            trial.wrong("too late", f"`None`, after {timeout} s.", f"You took {run.took:.1f} s.")
    trial.shared(LongWait)

    def has_returned() -> bool:
        trial.admin.publish(f"done:{waiter.job}0", "")
        return waiter.call.done()

    trial.given("The job never finishes, though others keep doing so. `timeout` is 0.8.")
    waiter = Waiter(trial).start(0.8)
    if not eventually(has_returned, 0.8 + LIMIT):
        advice = "Fix the deadline at the start. Another job's message must not put it off."
        trial.wrong("too late", "`None`, after 0.8 s.", "You went on waiting.", advice)
    if (result := trial.finish(waiter.call)) is not None:
        trial.wrong("wrong result", "`None`.", f"You returned {brief(result)}.")


@wait_for_result.requirement("does not poll")
def _(trial: Trial) -> None:
    advice = "Wait in `get_message(timeout=...)`, and look again only when something arrives."
    if (run := trial.shared(Timeout)).polling and all(Timeout(trial).polling for _ in range(2)):
        trial.wrong("polled", "No polling.", run.polling, advice)
    if (looks := trial.shared(LongWait).looks) > 4:
        trial.given(LongWait.SITUATION)
        happened = f"You looked at the result {looks} times, though nothing was said."
        trial.wrong("polled", "No polling.", happened, advice)


@wait_for_result.requirement("returns promptly")
def _(trial: Trial) -> None:
    trial.given("The job finishes while you wait.")
    for _ in range(_TRIES):
        waiter, finished = Waiter(trial).start().settle().finish_job(), time.monotonic()
        waiter.expect_value()
        if (late := time.monotonic() - finished) < 0.2:
            return
    advice = "`get_message(timeout=...)` returns the instant that a message comes."
    trial.wrong("slow", "The value at once.", f"It came {late:.1f} s after the message.", advice)


@wait_for_result.requirement("misses no moment at which the job can finish")
def _(trial: Trial) -> None:
    def hold(_: Command) -> None:
        time.sleep(0.3)  # a look that does not wait for the confirmation overtakes it
        slow.finish_job()

    trial.given(
        "The job finishes while your subscription is on its way to the server.",
        hangs="Nobody heard that message. Subscribe, read the confirmation, and then look.",
    )
    (slow := Waiter(trial)).relay.before(SUBSCRIBES, hold, once=True)
    slow.start().settle().expect_value()

    trial.given("The job finishes just behind your confirmation.")
    (waiter := Waiter(trial)).relay.after(SUBSCRIBES, waiter.finish_job)
    waiter.start().expect_value()

    trial.given("The job finishes just after you have subscribed and looked.")
    waiter = Waiter(trial)
    waiter.relay.after(
        lambda command: waiter.subscribed.is_set() and waiter.is_look(command), waiter.finish_job
    )
    waiter.start().settle().finish_job().expect_value()


@wait_for_result.requirement("leaves no subscription")
def _(trial: Trial) -> str:
    trial.given("Every call so far has returned: at once, after a message, or at its timeout.")
    trial.expect_no_subscription()
    return "You got the result whenever the job finished, without polling, and left nothing behind."


subscribe_forever = Exercise("subscribe_forever")

_CATCH: dict[Any, str] = {
    redis.ConnectionError: "Catch `redis.RedisError`, not Python's own class, and try again.",
    redis.TimeoutError: "A server that does not answer raises `redis.TimeoutError`. Catch that too.",
}
_HEARTBEAT = 0.4


def _listening(trial: Trial) -> Dashboard:
    """A run that is subscribed, whether or not it resyncs."""
    trial.given("You start, with three channels.")
    run = Dashboard(trial, channels=3).start()
    for channel in run.channels:
        run.sent.append((channel.encode(), b"hello"))
        if not run.until(partial(trial.admin.publish, channel, "hello")):
            happened = f"Nobody is listening on `{channel}`."
            trial.wrong("channel missed", f"Subscriptions to {run.channels}.", happened)
    return run


def _watchful(trial: Trial) -> list[Dashboard]:
    """A run with a short heartbeat, for each kind of client."""
    runs = [Dashboard(trial, heartbeat=_HEARTBEAT).start(retries) for retries in (True, False)]
    return [run.expect_resync() for run in runs]


class _Timing:
    """A run whose link dies at its first heartbeat, and how long it took over each step."""

    HEARTBEAT = 1.5

    def __init__(self, trial: Trial) -> None:
        self.run = run = Dashboard(trial, 1, self.HEARTBEAT).start().expect_resync()
        self._began, self._steps = time.monotonic(), dict[str, float]()
        run.link.before("PING", self._on_ping)

    def complaint(self) -> str:
        """The bounds leave room for an answer that looks at the clock only once a second."""
        for step, least, most in ("sent `PING`", 1.3, 2.4), ("reconnected", 2.7, 4.4):
            if not self.run.until(partial(self._steps.get, step), most - self._elapsed()):
                return f"After {most} s, you had not {step}."
            if not least <= self._steps[step] <= most:
                return f"You {step} after {self._steps[step]:.1f} s."
        return ""

    def _on_ping(self, _: Command) -> None:
        # One that goes with the subscription is no heartbeat.
        if self._elapsed() > 0.2 and not self._steps:
            self._steps["sent `PING`"] = self._elapsed()
            self.run.suffer("link half open", self.run.link.go_silent)
            self.run.link.before(SUBSCRIBES, self._on_subscribe)

    def _on_subscribe(self, _: Command) -> None:
        self._steps.setdefault("reconnected", self._elapsed())
        time.sleep(self.HEARTBEAT / 3)

    def _elapsed(self) -> float:
        return time.monotonic() - self._began


@subscribe_forever.requirement("passes on each message of each channel")
def _(trial: Trial) -> None:
    run = trial.shared(_listening)
    trial.given("Each of three channels carries messages: one twice, one empty, one not text.")
    for elsewhere in "news", f"{run.channels[0]}:old":
        trial.admin.publish(elsewhere, "not yours")
    payloads = b"12", b"12", b"", b"\xff\x00"
    run.expect_delivery([(channel, each) for each in payloads for channel in run.channels])


@subscribe_forever.requirement("carries on if `on_message` raises")
def _(trial: Trial) -> None:
    run, advice = (
        trial.shared(_listening),
        "Give `on_message` a `try` of its own, for any `Exception`.",
    )
    for kind in ValueError, KeyError, redis.ConnectionError, Exception:
        situation = f"`on_message` raises `{kind.__name__}`, with another message right behind."
        trial.given(situation, raises={kind: advice})
        run.raises[payload := kind.__name__.encode()] = kind("this message cannot be handled")
        run.expect_delivery([(run.channels[1], payload)], advice)
    run.dismiss()


@subscribe_forever.requirement("resyncs once all the channels are confirmed")
def _(trial: Trial) -> None:
    for count in 1, 3:
        trial.given(f"You start. Of {count} confirmations, the last is slow to come.")
        run = Dashboard(trial, count).start(slow=count > 1)
        run.expect_resync("The start is a gap like any other.", LIMIT).dismiss()


@subscribe_forever.requirement("resyncs after a reconnect")
def _(trial: Trial) -> None:
    kill = partial(trial.admin.client_kill_filter, _type="pubsub")
    for retries, kind, advice in (
        (False, "raises when its connection fails", ""),
        (True, "reconnects without raising", "The only sign of that is another confirmation."),
    ):
        trial.given(f"The client {kind}.")
        run = Dashboard(trial).start(retries).expect_resync()
        for name, fault in ("CLIENT KILL", kill), ("a restart", trial.server.restart):
            trial.given(f"The client {kind}, and the fault is {name}.", raises=_CATCH)
            run.suffer(name, fault, slow=fault is kill)
            run.expect_resync(advice).expect_delivery([])
        run.dismiss()


class _Outage:
    """A run that has lost the server, and how it went on trying."""

    def __init__(self, trial: Trial, at_start: bool = False) -> None:
        when = "when you start" if at_start else "for a while"
        self.situation, self.burst = f"The server cannot be reached {when}.", ""
        trial.given(self.situation, raises=_CATCH)
        run = Dashboard(trial)
        if not at_start:
            run.start().expect_resync()
        first = run.link.attempts
        run.suffer("server away", partial(run.link.cut, for_good=True))
        if at_start:
            run.start()
        began = latest = time.monotonic()
        # It lasts for 4 attempts, and then for as long as they come briskly, up to 24.
        while (made := run.link.attempts - first) < 24:
            since = time.monotonic()
            run.until(lambda: False, 0.05)
            more, now = run.link.attempts - first - made, time.monotonic()
            if more > 4 + 50 * (now - since):
                self.burst = f"You made {more} in {now - since:.2f} s."
            latest = now if more else latest
            if now - began > 2.5 if made + more < 4 else now - latest > 0.2:
                break
        self.attempts = run.link.attempts - first
        run.link.resume()
        run.expect_resync().dismiss()


def _outages(trial: Trial) -> list[_Outage]:
    return [_Outage(trial), _Outage(trial, at_start=True)]


@subscribe_forever.requirement("keeps trying while the server is away")
def _(trial: Trial) -> None:
    trial.shared(_outages)
    trial.given("The link breaks, and the next connection gets no answer.", raises=_CATCH)
    run = Dashboard(trial).start(socket_timeout=0.5).expect_resync()
    run.link.before(("HELLO", "AUTH"), lambda _: run.link.go_silent(), once=True)
    run.suffer("server not answering", run.link.cut)
    run.expect_resync().dismiss()


@subscribe_forever.requirement("pauses for 0.1 s or so between attempts")
def _(trial: Trial) -> None:
    expected = "About ten attempts a second, at first."
    for outage in trial.shared(_outages):
        trial.given(outage.situation)
        if outage.burst:
            advice = "A thousand such clients would flatten a server as it starts."
            trial.wrong("no pause", expected, outage.burst, advice)
        if outage.attempts < 4:
            trial.wrong("long pause", expected, f"You made {outage.attempts} in 2.5 s.")


@subscribe_forever.requirement("sends `PING` after a silence")
def _(trial: Trial) -> None:
    trial.given(f"Nothing is published, and `heartbeat` is {_HEARTBEAT}.", raises=_CATCH)
    trial.shared(_Timing)  # its silence passes during these scenarios
    for run in trial.shared(_watchful):
        if not run.until(partial(len, run.pings)):
            advice = "Only `pubsub.ping()` tells a quiet channel from a dead link."
            trial.wrong("no heartbeat", "A `PING`.", f"You sent none in {LIMIT:g} s.", advice)


@subscribe_forever.requirement("gives up on a link that stays silent")
def _(trial: Trial) -> None:
    trial.given(f"The link goes half open, and `heartbeat` is {_HEARTBEAT}.", raises=_CATCH)
    unconfirmed = Dashboard(trial, heartbeat=_HEARTBEAT)
    unconfirmed.link.before(SUBSCRIBES, lambda _: unconfirmed.link.go_silent(), once=True)
    unconfirmed.start()
    for run in (runs := trial.shared(_watchful)):
        run.suffer("link half open", run.link.go_silent)
    for run in reversed(runs):
        run.expect_resync("After a `PING`, demand an answer in time.", LIMIT)
    trial.given("The link goes half open before your first confirmation.", raises=_CATCH)
    unconfirmed.expect_resync("That is a silence like any other.", 4 * LIMIT).dismiss()


@subscribe_forever.requirement("keeps a link that answers")
def _(trial: Trial) -> None:
    situation = f"`heartbeat` is {_HEARTBEAT}. The link is quiet, and answers `PING` in half that."
    trial.given(situation, raises=_CATCH)
    other, run = trial.shared(_watchful)
    other.dismiss()
    run.link.before("PING", lambda _: time.sleep(_HEARTBEAT / 2))
    run.pings.clear()
    before = run.link.attempts

    def pinged_twice() -> bool:
        return any(one[1] == two[1] for one, two in pairwise(list(run.pings)))

    run.until(lambda: pinged_twice() or run.link.attempts > before + _TRIES, 3 * LIMIT)
    if not pinged_twice():
        reconnects = run.link.attempts - before
        trial.wrong(
            "dropped a healthy link" if reconnects else "no heartbeat",
            "A `PING` after each silence, on the same connection.",
            f"Pings: {len(run.pings)}. New connections: {reconnects}.",
            "Allow `heartbeat` seconds for the answer. It ends the silence, as a message does.",
        )
    run.expect_nothing_else()

    trial.given(f"`heartbeat` is {_HEARTBEAT}, and messages keep coming.", raises=_CATCH)
    for _ in range(_TRIES):
        before = run.link.attempts
        run.keep_busy(lambda: False, 3 * _HEARTBEAT)
        if run.link.attempts == before:
            return
    advice = "A message shows that the link is alive, as well as any answer to `PING` does."
    trial.wrong("dropped a healthy link", "The same connection.", "You made another.", advice)


@subscribe_forever.requirement("goes by `heartbeat`")
def _(trial: Trial) -> None:
    trial.given(f"`heartbeat` is {_Timing.HEARTBEAT}. Nothing is published, or answers a `PING`.")
    for attempt in range(_TRIES):
        timing = _Timing(trial) if attempt else trial.shared(_Timing)
        if not (complaint := timing.complaint()):
            trial.given(
                f"`heartbeat` is {_Timing.HEARTBEAT}. You have given up on a silent link, and each "
                "new subscription takes a third of that to be confirmed."
            )
            timing.run.expect_resync("Count a new connection's silence from its own start.")
        timing.run.dismiss()
        if not complaint:
            return
    expected = "A `PING` after 1.5 s of silence, and a new connection after 3 s."
    trial.wrong("heartbeat mistimed", expected, complaint)


@subscribe_forever.requirement("returns when `stop` is set")
def _(trial: Trial) -> str:
    quiet, away = trial.shared(_watchful)[1], Dashboard(trial, heartbeat=_HEARTBEAT)
    away.link.cut(for_good=True)
    away.start().until(lambda: away.link.attempts)
    trial.stop(quiet.call, quiet.stop)
    trial.given(
        "`stop` is set while the server cannot be reached.",
        hangs="Look at `stop.is_set()` between attempts too.",
    )
    away.stop.set()
    trial.finish(away.call, 2 * LIMIT)

    trial.given("`stop` is set while messages keep coming.")
    (busy := Dashboard(trial).start().expect_resync()).stop.set()
    if not busy.keep_busy(busy.call.done, 2 * LIMIT):
        advice = "Look at `stop.is_set()` after a message too, not only after a silence."
        trial.wrong("did not stop", "You return.", "You went on reading.", advice)
    trial.finish(busy.call)
    return (
        "A failing handler, CLIENT KILL, a restart, a mute server and a half-open link: messages "
        "were lost, as they must be, but you noticed every gap, and nothing stayed stale."
    )
