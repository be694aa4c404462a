"""One run of `subscribe_forever`, behind a link that the check can break."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from lab.grading import LIMIT, Trial, brief
from lab.instruments.relay import SUBSCRIBES, Command, Relay
from lab.resp.frames import encode
from lab.waiting import eventually


class _Link(Relay):
    """Passes on a subscription a channel at a time, so that the confirmations can come apart."""

    def _pass_on(self, wire: Any, command: Command, raw: bytes) -> None:
        if command[0].upper().decode() not in SUBSCRIBES:
            super()._pass_on(wire, command, raw)
            return
        for channel in command[1:]:
            super()._pass_on(wire, [command[0], channel], encode(command[0], channel))


class Dashboard:
    """Each has channels of its own. They change just after a reload, and that must be heard.

    The usual `heartbeat` is so long that a busy machine does not look like a dead link.
    """

    def __init__(self, trial: Trial, channels: int = 2, heartbeat: float = 5) -> None:
        self.trial, self.heartbeat, self.link = trial, heartbeat, trial.own(_Link(trial.server))
        shop = trial.random.randrange(1000)
        self.channels = [f"{name}:{shop}" for name in ("stock", "prices", "orders")[:channels]]
        self.stop, self.timeline = threading.Event(), trial.timeline("you")
        self.heard: list[tuple[object, ...]] = []
        self.sent: list[tuple[bytes, bytes]] = []
        self.pings: list[tuple[float, int]] = []  # when, and after how many connections
        self.raises: dict[bytes, Exception] = {}
        self._reloads: list[list[tuple[bytes, bytes]]] = []
        self._stale, self._slow, self._subscribes = False, False, 0
        self._lock = threading.RLock()
        self.link.before(
            "PING", lambda _: self.pings.append((time.monotonic(), self.link.attempts))
        )
        self.link.before(SUBSCRIBES, self._hold_the_last)

    def start(self, retries: bool = False, slow: bool = False, **options: Any) -> "Dashboard":
        """With `retries`, the client is the kind that reconnects in silence."""
        self._slow, self._stale = slow, True
        client = self.trial.client(self.link, retries, **options)
        arguments = list(self.channels), self._on_message, self._on_resync, self.stop
        self.call = self.trial.start(client, *arguments, self.heartbeat)
        return self

    def until(self, condition: Callable[[], object], limit: float = LIMIT) -> bool:
        return self.trial.until(self.call, condition, limit)

    def suffer(self, name: str, fault: Callable[[], object], slow: bool = False) -> None:
        with self._lock:
            self.timeline.fault(name)
            self._slow, self._stale, self._subscribes = slow, True, 0
            self._reloads.clear()
            fault()

    def publish(self, messages: Sequence[tuple[str, bytes]]) -> list[tuple[bytes, bytes]]:
        batch = [(channel.encode(), payload) for channel, payload in messages]
        with self._lock, self.trial.admin.pipeline() as pipe:
            self.sent += batch
            self.timeline.sent += batch
            for message in batch:
                pipe.publish(*message)
            pipe.execute()
        return batch

    def expect_resync(self, advice: str = "", limit: float = 2 * LIMIT) -> "Dashboard":
        """`advice` is for an answer that never calls `on_resync`."""
        if not self.until(lambda: any(map(self._has_heard, list(self._reloads))), limit):
            self._fail_as_stale(advice)
        self._stale = self._slow = False
        return self

    def _fail_as_stale(self, advice: str) -> None:
        with self._lock:
            reloads = list(self._reloads)
            missed = reloads[-1] if reloads else self._change_everything()
        self.timeline.stale["you"] = [each for each in missed if each not in self.heard]
        if reloads:
            happened = (
                "A channel changed just after your last one, and `on_message` never got that."
            )
            advice = "`subscribe` only sends. Resync when the last channel's confirmation comes."
            self.trial.wrong("resync too early", "A resync once you listen.", happened, advice)
        self.trial.wrong("gap hidden", "A call of `on_resync`.", "There was none.", advice)

    def expect_delivery(self, messages: Sequence[tuple[str, bytes]], advice: str = "") -> None:
        """Exactly these reach `on_message`. Call it only while `heartbeat` is long."""
        self._stale = False
        batch = self.publish([*messages, (self.channels[0], b"last %d" % len(self.sent))])
        self.until(lambda: self._has_heard(batch))
        self.expect_nothing_else()
        for message in batch:
            if (count := self.heard.count(message)) != batch.count(message):
                mistake = "message repeated" if count > batch.count(message) else "message lost"
                expected = f"Calls of `on_message{message}`: {batch.count(message)}."
                self.trial.wrong(mistake, expected, f"You made {count}.", advice)

    def expect_nothing_else(self) -> None:
        for call in [each for each in list(self.heard) if each not in self.sent]:
            expected = (
                "`on_message(channel, payload)`, both bytes, for messages on `channels` only."
            )
            self.trial.wrong("wrong arguments", expected, f"You passed it {brief(call)}.")

    def keep_busy(self, condition: Callable[[], object], limit: float) -> bool:
        """Whether `condition` comes true while one message follows another."""

        def publish_and_look() -> object:
            self.trial.admin.publish(self.channels[0], "more")
            return condition()

        return eventually(publish_and_look, limit)

    def dismiss(self) -> None:
        """Set `stop`, and wake an answer that is in a long read."""
        self.stop.set()
        self.trial.admin.publish(self.channels[0], "goodbye")

    def _has_heard(self, messages: list[tuple[bytes, bytes]]) -> bool:
        return all(each in self.heard for each in messages)

    def _change_everything(self) -> list[tuple[bytes, bytes]]:
        return self.publish([(name, b"%d" % len(self.sent)) for name in self.channels])

    def _hold_the_last(self, _: Command) -> None:
        """A resync that does not wait for the last confirmation overtakes it."""
        self._subscribes += 1
        if self._slow and self._subscribes % len(self.channels) == 0:
            time.sleep(0.3)

    def _on_message(self, *args: object, **named: object) -> None:
        call = (*args, *(named[name] for name in sorted(named)))
        self.heard.append(call)
        if call in self.sent:
            self.timeline.rows["you"].append(self.sent[self.sent.index(call)])
        for payload, error in self.raises.items():
            if payload in call:
                raise error

    def _on_resync(self) -> None:
        with self._lock:
            if self._stale:
                self._reloads.append(self._change_everything())
