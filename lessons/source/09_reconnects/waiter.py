"""One call of `wait_for_result`, and the worker that it waits for."""

import threading
import time
from collections.abc import Callable
from concurrent import futures
from functools import partial
from typing import Any

from lab.grading import Trial, brief
from lab.instruments.relay import SUBSCRIBES, naming
from lab.waiting import eventually


def _oversee_waits(client: Any, allow: Callable[[Any], Any]) -> None:
    """Pass each `get_message`'s timeout through `allow`. The server cannot see those."""
    kind: Any = type(client.pubsub())

    def get_message(self: Any, ignore_subscribe_messages: bool = False, timeout: Any = 0) -> Any:
        return kind.get_message(self, ignore_subscribe_messages, allow(timeout))

    watched = type(kind.__name__, (kind,), {"get_message": get_message})
    client.pubsub = partial(watched, client.connection_pool)


class Waiter:
    """Place faults on `relay`, and then `start`."""

    def __init__(self, trial: Trial, value: bytes | None = None) -> None:
        self.trial, self.relay = trial, trial.relay()
        self.job = str(trial.random.randrange(10**6))
        self.value = f"parcel {self.job} ".encode() if value is None else value
        self.is_look = naming(f"result:{self.job}")
        self.subscribed, self.finished = threading.Event(), threading.Event()
        self.commands: list[tuple[float, bool]] = []  # when each came, and whether it was a look
        self.glances = 0  # calls of `get_message` that do not wait
        self._lock = threading.Lock()
        self.relay.after(SUBSCRIBES, lambda _: self.subscribed.set())
        self.relay.before(
            None, lambda command: self.commands.append((time.monotonic(), self.is_look(command)))
        )

    def start(self, timeout: float = 60) -> "Waiter":
        client = self.trial.client(self.relay)
        _oversee_waits(client, self._allow)
        self.began = time.monotonic()
        self.call = self.trial.start(client, self.job, timeout)
        return self

    def settle(self) -> "Waiter":
        """Return once the answer is subscribed, and has had a moment to look."""
        done = self.call.done
        if not self.trial.until(futures.Future(), lambda: self.subscribed.is_set() or done()):
            expected = f"A subscription to `done:{self.job}`."
            self.trial.wrong("not subscribed", expected, "You made none.")
        if futures.wait([self.call], 0.05).done and not self.finished.is_set():
            happened = f"You returned {brief(self.trial.finish(self.call))} at once."
            self.trial.wrong("gave up early", "It waits for the job.", happened)
        return self

    def finish_job(self, _: object = None) -> "Waiter":
        """Do as the worker does, unless that is done."""
        with self._lock:
            if not self.finished.is_set():
                self.finished.set()
                self.trial.admin.set(f"result:{self.job}", self.value)
                self.listeners = self.trial.admin.publish(f"done:{self.job}", "")
        return self

    def expect_value(self) -> None:
        if (result := self.trial.finish(self.call)) not in (self.value, self.value.decode()):
            self.trial.wrong("wrong result", f"{self.value!r}.", f"You returned {brief(result)}.")

    def _allow(self, timeout: Any) -> Any:
        self.glances += timeout == 0
        return timeout


class LongWait(Waiter):
    """A call for a slow job. Once the answer has looked, its shorter waits pass in a moment."""

    TIMEOUT = 600
    SITUATION = f"The job takes minutes, which the check speeds up. `timeout` is {TIMEOUT}."

    def __init__(self, trial: Trial) -> None:
        super().__init__(trial)
        self.looks, self._skipped, self._at_rest = 0, list[float](), False
        self.relay.after(self.is_look, self._count)
        trial.given(self.SITUATION)
        self.start(self.TIMEOUT)
        eventually(self._has_shown_enough, 2)  # an answer that waits in `listen` shows nothing
        if not self.call.done():
            self.finish_job()
        result, skipped = trial.finish(self.call), sum(self._skipped)
        if result is None and not self.finished.is_set() and skipped < 0.9 * self.TIMEOUT:
            happened = f"You returned `None` after waits of {skipped:.0f} s in all."
            trial.wrong("gave up early", "It waits for the job.", happened)

    def _has_shown_enough(self) -> bool:
        return self.call.done() or self._at_rest or self.looks > 4 or len(self._skipped) > 30

    def _count(self, _: object) -> None:
        self.looks += self.subscribed.is_set() and not self.finished.is_set()

    def _allow(self, timeout: Any) -> Any:
        if self.looks and timeout and timeout < self.TIMEOUT / 2:
            self._skipped.append(timeout)
            return min(timeout, 0.01)
        self._at_rest = bool(self.looks) and timeout != 0
        return timeout


class Timeout:
    """A call for a job that never finishes, and what it did meanwhile."""

    def __init__(self, trial: Trial, timeout: float = 1.3) -> None:
        trial.given(f"The job never finishes, and `timeout` is {timeout}.")
        waiter = Waiter(trial).start(timeout)
        result = trial.finish(waiter.call, timeout + 3)
        self.took, self.overrun = trial.took, trial.took - timeout
        if result is not None or self.overrun < -0.02:
            mistake = "gave up early" if result is None else "wrong result"
            happened = f"You returned {brief(result)} after {self.took:.2f} s."
            trial.wrong(mistake, f"`None`, after {timeout} s.", happened)

        # A few looks at the start are fair, and so is a last one at the deadline.
        during = [each for each in waiter.commands if each[0] < waiter.began + timeout - 0.05]
        looks = [at for at, is_look in during if is_look]
        self.polling = ""
        if len(looks) > 4 or (looks and looks[-1] - looks[0] > 0.4):
            self.polling = f"You looked at the result {len(looks)} times, though nothing was said."
        elif (count := waiter.glances) > 4:
            self.polling = f"You called `get_message` {count} times with no time to wait."
