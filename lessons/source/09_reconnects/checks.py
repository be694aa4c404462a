"""Lesson 09: noticing a gap, and recovering from it."""

import contextlib
import threading
import time
from collections.abc import Callable
from concurrent import futures

import redis

from lab.grading import LIMIT, Exercise, Trial, brief
from lab.instruments.relay import Command
from lab.waiting import PATIENCE, eventually

gap_detector = Exercise("GapDetector")


@gap_detector.requirement("counts what was missed")
def _(trial: Trial) -> str:
    detector, relay, timeline = trial.call(), trial.relay(), trial.timeline("you")
    publisher, pane = trial.own(relay.client()), trial.watch("stock")
    for name, number, fault, missed, mistake, think in (
        ("eu", 41, "", 0, "joining is no gap", "The first number from a publisher sets the start."),
        ("eu", 42, "", 0, "false gap", "Each number is one more than the last."),
        ("us", 7, "", 0, "publishers mixed", "Each publisher counts by itself."),
        ("eu", 45, "subscriber away", 2, "gap miscounted", "43 and 44 are missing: that is two."),
        ("us", 8, "reply lost", 0, "duplicate miscounted", "A repeat misses nothing: return 0."),
        ("eu", 42, "a late retry", 0, "duplicate miscounted", "An old number misses nothing."),
        ("eu", 46, "", 0, "rewound", "An old number must not move your place back."),
    ):
        if fault:
            timeline.fault(fault)
        if fault == "reply lost":
            relay.swallow_reply("PUBLISH")
        numbers = range(number - missed, number + 1)
        timeline.sent += [(name, each) for each in numbers if (name, each) not in timeline.sent]
        before = pane.received
        publisher.publish("stock", number)
        pane.catch_up()
        for message in pane.messages[before:]:
            timeline.rows["you"].append((name, int(message.data)))
            trial.given(f"You have been shown {timeline.rows['you']}, in that order.", think)
            if (result := trial.invoke(detector.see, name, int(message.data))) != missed:
                trial.wrong(
                    mistake, f"{missed} for the last.", f"You returned {brief(result)}.", think
                )
    return (
        "You counted the {lost} lost messages, and {duplicated} repeats did not fool you.".format(
            **timeline.counts("you")
        )
    )


wait_for_result = Exercise("wait_for_result")


@wait_for_result.requirement("waits with no race")
def _(trial: Trial) -> str:
    def subscribed() -> bool:
        return bool(trial.admin.pubsub_channels() or trial.admin.pubsub_numpat())

    for job, (value, moment, think) in enumerate(
        (
            (b"early", "before you are called", "The message has gone, but the result is stored."),
            (b"raced", "after your first GET", "Subscribe, read the confirmation, and then look."),
            (b"raced", "while your SUBSCRIBE is on its way", "Look again once you are confirmed."),
            (b"later", "while you wait", "Listen on `done:<job_id>`, then fetch the result."),
            (b"", "while you wait, with an empty result", "An empty result is not a missing one."),
        )
    ):
        _await_one(trial, str(job), value, moment, think, subscribed)

    relay, looks = trial.relay(), list[Command]()
    relay.before(None, looks.append)
    trial.given("The job never finishes, and `timeout` is 0.6.", "Keep to one deadline.")
    result = trial.call(trial.client(relay), "never", 0.6)
    if result is not None or trial.took < 0.58:
        happened = f"You returned {brief(result)} after {trial.took:.2f} s."
        trial.wrong("gave up early", "`None`, after 0.6 s.", happened, "Go by the clock.")
    if (count := sum(b"result:never" in command for command in looks)) > 3:
        think = "Look once you are subscribed, and again only when something arrives."
        trial.wrong("polled", "No polling.", f"You asked for the result {count} times.", think)
    _expect_no_subscription(trial, subscribed)
    return "You got the result whenever the job finished, without polling, and left nothing behind."


def _await_one(
    trial: Trial, job: str, value: bytes, moment: str, think: str, subscribed: Callable[[], bool]
) -> None:
    relay, done, timeline = trial.relay(), threading.Event(), trial.timeline("you")

    once = threading.Lock()

    def finish(_: object = None) -> None:
        if once.acquire(blocking=False):
            timeline.fault(f"the job finishes {moment}")
            timeline.sent.append(job)
            trial.admin.set(f"result:{job}", value)
            if trial.admin.publish(f"done:{job}", ""):
                timeline.rows["you"].append(job)
            done.set()

    def hold_subscribe(_: Command) -> None:
        if "SUBSCRIBE" in moment:
            finish()
        elif "GET" in moment:
            done.wait(0.5)  # a GET that does not wait for the confirmation overtakes it

    for name in ("SUBSCRIBE", "PSUBSCRIBE"):
        relay.before(name, hold_subscribe)
    if "GET" in moment:
        relay.after("GET", finish)
    if "called" in moment:
        finish()
    trial.given(f"The job finishes {moment}. `timeout` is 60.", think)
    call = trial.start(trial.client(relay), job, 60)
    if not eventually(lambda: call.done() or done.is_set() or subscribed(), LIMIT):
        trial.wrong("polled", f"A subscription to `done:{job}`.", "You made none.", "Do not poll.")
    futures.wait([call], 0.1)
    finish()
    if (result := trial.finish(call)) != value:
        trial.wrong("wrong result", f"{value!r}.", f"You returned {brief(result)}.", think)
    _expect_no_subscription(trial, subscribed)


def _expect_no_subscription(trial: Trial, subscribed: Callable[[], bool]) -> None:
    if not eventually(lambda: not subscribed(), LIMIT):
        think = "Close the `PubSub` however you leave: `with client.pubsub() as pubsub:`."
        trial.wrong(
            "subscription left", "No subscription afterwards.", "One is still there.", think
        )


subscribe_forever = Exercise("subscribe_forever")


@subscribe_forever.requirement("notices every gap")
def _(trial: Trial) -> str:
    run = _Dashboard(trial, hides_reconnects=False)
    run.keep_quiet()
    run.survive("handler raised", run.poison, "Catch what `on_message` raises.", breaks=False)
    run.survive(
        "server restarted",
        run.restart,
        "Catch `redis.RedisError`, not Python's own, and keep trying.",
    )
    think = "A server that does not answer raises `redis.TimeoutError`. Catch that too."
    run.survive("server not answering", run.ignore_a_login, think)
    run.survive("link half open", run.relay.go_silent, "Send `PING`, and demand an answer in time.")
    trial.stop(run.call, run.stop)
    run = _Dashboard(trial, hides_reconnects=True)
    think = "This client reconnects without raising. The only sign is another confirmation."
    run.survive("CLIENT KILL", lambda: trial.admin.client_kill_filter(_type="pubsub"), think)
    trial.stop(run.call, run.stop)
    return (
        "A failing handler, a restart, a mute server, a half-open link and CLIENT KILL: messages were "
        "lost, as they must be, but you noticed every gap, and nothing stayed stale."
    )


class _Dashboard:
    """One run of the answer. The stock changes just after each reload, and that must be heard."""

    def __init__(self, trial: Trial, hides_reconnects: bool) -> None:
        self.trial, self.relay, self.timeline = trial, trial.relay(), trial.timeline("you")
        self.stop, self._open = threading.Event(), threading.Event()
        self._after_reloads: list[bytes] = []
        self._pings: list[Command] = []
        self._lock = threading.Lock()
        self._open.set()
        self.relay.before("SUBSCRIBE", self._hold)
        self.relay.before("PING", self._pings.append)
        client = trial.client(self.relay, retries=hides_reconnects, socket_timeout=1)
        think = "Call `on_resync` once the subscriptions are confirmed, the first time too."
        trial.given("You start, with two channels. `heartbeat` is 0.3.", think)
        self.call = trial.start(
            client, ["prices", "stock"], self._hear, self._reload, self.stop, 0.3
        )
        self._expect_resync(think)
        self._expect_delivery(think)

    def survive(
        self, name: str, fault: Callable[[], object], think: str, breaks: bool = True
    ) -> None:
        self.trial.given("", think)
        self.timeline.fault(name)
        self._open.clear()
        fault()
        self._after_reloads.clear()
        during = [self._publish(), self._publish()]
        self._open.set()
        if breaks:
            self.timeline.stale["you"] = list(during)
            self._expect_resync(think)
            self.timeline.stale["you"] = []
        self._expect_delivery(think)

    def poison(self) -> None:
        self.trial.admin.publish("stock", "poison")

    def restart(self) -> None:
        before = self.relay.attempts
        self.trial.server.kill()
        if self.trial.until(self.call, lambda: self.relay.attempts > before + 50, 0.6):
            think = "A thousand such clients would flatten a server as it starts. Pause."
            self.trial.wrong("no pause", "A few attempts.", "You made over 50 at once.", think)
        self.trial.server.restart()

    def ignore_a_login(self) -> None:
        """Cut the link, and leave the next connection unanswered until its client gives up."""
        self.relay.before("HELLO", lambda _: self.relay.go_silent(), once=True)
        self.relay.cut()

    def keep_quiet(self) -> None:
        self.trial.given("Nothing is published for a while, and the link is healthy.")
        self._after_reloads.clear()
        self.trial.until(self.call, lambda: self._pings or self._after_reloads, LIMIT)
        if not self._pings:
            think = "Only `pubsub.ping()` tells a quiet channel from a dead link."
            self.trial.wrong("no heartbeat", "A `PING` after 0.3 s.", "You sent none.", think)

    def _hold(self, _: Command) -> None:
        self._open.wait(PATIENCE)
        time.sleep(0.1)  # a reload that does not wait for the confirmation overtakes it

    def _hear(self, channel: object, payload: bytes) -> None:
        if payload == b"poison":
            raise ValueError("this message cannot be handled")
        self.timeline.rows["you"].append(payload)

    def _reload(self) -> None:
        if self.trial.server.running:
            with contextlib.suppress(redis.RedisError):
                self._after_reloads.append(self._publish())

    def _publish(self) -> bytes:
        with self._lock:
            self.timeline.sent.append(payload := b"%d" % len(self.timeline.sent))
        self.trial.admin.publish("stock", payload)
        return payload

    def _expect_resync(self, think: str) -> None:
        heard = self.timeline.rows["you"]
        if self.trial.until(self.call, lambda: set(self._after_reloads) & set(heard), 2 * LIMIT):
            return
        if self._after_reloads:
            self.timeline.stale["you"] = list(self._after_reloads)
            think = "`subscribe` only sends. Wait for the confirmation before `on_resync`."
            happened = "The stock changed just after the reload, and `on_message` never got it."
            self.trial.wrong("resync too early", "A reload once you listen.", happened, think)
        self.trial.wrong("gap hidden", "A call of `on_resync`.", "There was none.", think)

    def _expect_delivery(self, think: str) -> None:
        # An answer may take a moment's delay for a dead link, and then its reload stands in.
        self._after_reloads.clear()
        payload, heard = self._publish(), self.timeline.rows["you"]
        if not self.trial.until(self.call, lambda: {payload, *self._after_reloads} & set(heard)):
            self.trial.wrong("fell silent", "The next message is handled.", "It was not.", think)
