"""What lesson 12's checks run an answer in: a queue of jobs, and a consumer group."""

import itertools
import threading
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NoReturn

import redis

from lab.errors import Crash
from lab.grading import LIMIT, Trial, brief
from lab.instruments.relay import Action, Command
from lab.waiting import eventually


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def at_command(number: int, action: Callable[[], object]) -> Action:
    """A relay's action that acts only at the command of this number, counting from 1."""
    count = itertools.count(1)
    return lambda _: next(count) == number and action()


class Queue:
    """A list of jobs, alone on the server."""

    def __init__(self, trial: Trial, jobs: Iterable[str], name: str = "jobs") -> None:
        trial.admin.flushall()
        self.trial, self.name, self.timeline = trial, name, trial.timeline("handled")
        self.handled = self.timeline.rows["handled"]
        for job in jobs:
            self.push(job)

    def push(self, job: str) -> None:
        self.timeline.sent.append(job)
        self.trial.admin.lpush(self.name, job)

    def handle(self, job: object) -> None:
        self.handled.append(_text(job))

    def work(self, worker: str = "w1", handle: Callable[[object], object] | None = None) -> None:
        client = self.trial.shared(Trial.client)
        limit = 2 * LIMIT + len(self.timeline.sent) // 10
        self.trial.call(client, self.name, worker, handle or self.handle, limit=limit)

    def work_and_die(self, command: int = 0, job: str | None = None) -> bool:
        """Kill `w1` after that command, or while it handles that job. Return whether it died."""
        relay, dead = self.trial.relay(), threading.Event()
        client = self.trial.client(relay)

        def die() -> None:
            where = f"after command {command}" if command else "in the handler"
            self.timeline.faults[len(self.handled)] = f"crash {where}"
            client.connection_pool.get_connection = lambda *_, **__: relay.crash()  # no retries
            dead.set()
            relay.cut(for_good=True)

        def handle(item: object) -> None:
            if _text(item) == job:
                die()
            if dead.is_set():
                raise Crash
            self.handle(item)

        relay.after(None, at_command(command, die))
        self.trial.call(client, self.name, "w1", handle, may_raise=(Crash, redis.ConnectionError))
        return dead.is_set()

    def work_in_turns(self, command: int) -> bool:
        """Hold `w1` before that command while `w2` works. Return whether it got that far."""
        relay, held, free = self.trial.relay(), threading.Event(), threading.Event()

        def hold() -> None:
            held.set()
            free.wait(3 * LIMIT)

        relay.before(None, at_command(command, hold))
        call = self.trial.start(self.trial.client(relay), self.name, "w1", self.handle)
        call.add_done_callback(lambda _: held.set())
        try:
            if reached := held.wait(LIMIT) and not call.done():
                self.work("w2")
        finally:
            free.set()
        self.trial.finish(call)
        return reached

    def work_and_push(self, command: int, job: str) -> bool:
        """Push the job just after that command of `w1`. Return whether it got that far."""
        (relay := self.trial.relay()).after(None, at_command(command, lambda: self.push(job)))
        self.trial.call(self.trial.client(relay), self.name, "w1", self.handle)
        return job in self.timeline.sent

    def wrong(self, mistake: str, expected: str, advice: str = "") -> NoReturn:
        happened = f"Of {brief(self.timeline.sent)}, you handled {brief(self.handled)}."
        self.trial.wrong(mistake, expected, happened, advice)

    def expect_all(self, advice: str = "", may_repeat: bool = False) -> None:
        missing = list(self.timeline.sent)
        for job in self.handled:
            if job in missing:
                missing.remove(job)
        if missing:
            self.wrong("job lost", f"{brief(missing)} handled too.", advice)
        if len(self.handled) > len(self.timeline.sent) and not may_repeat:
            self.wrong("job repeated", "Each job once.", advice)

    def expect_no_key(self) -> None:
        if keys := self.trial.admin.keys():
            advice = "Remove a job from your own list once it is handled, and store nothing else."
            self.trial.wrong("not cleared", "No key.", f"These remain: {brief(keys)}.", advice)


class Group:
    """A stream, and the answer as one consumer in a group of it."""

    def __init__(self, trial: Trial, stream: str = "orders", name: str = "packers") -> None:
        self.trial, self.stream, self.name = trial, stream, name
        self.timeline = trial.timeline("handled")
        self.handled = self.timeline.rows["handled"]
        self.ids: dict[Hashable, bytes] = {}
        self.failures: dict[str, list[Exception]] = {}  # what each call of `handle` will raise
        self.on_handle: Callable[[str], object] = lambda _: None
        self.not_pending: list[str] = []  # at the time that they were handled
        self.sent: list[Command] = []

    def add(self, *items: str) -> None:
        for item in items:
            self.timeline.sent.append(item)
            self.ids[item] = self.trial.admin.xadd(self.stream, {"item": item, "note": ""})

    def create(self) -> None:
        self.trial.admin.xgroup_create(self.stream, self.name, "$", mkstream=True)

    def abandon(self, item: str, idle_ms: int = 0) -> None:
        """Add an entry that a colleague has held for this long, in one step."""
        self.timeline.sent.append(item)
        self.ids[item] = self.trial.admin.eval(
            """local id = redis.call('XADD', KEYS[1], '*', 'item', ARGV[2], 'note', '')
            redis.call('XREADGROUP', 'GROUP', ARGV[1], 'gone', 'STREAMS', KEYS[1], '>')
            redis.call('XCLAIM', KEYS[1], ARGV[1], 'gone', 0, id, 'IDLE', ARGV[3], 'JUSTID')
            return id""",
            *(1, self.stream, self.name, item, idle_ms),
        )

    def pending(self) -> dict[Hashable, str]:
        """Each pending item, with the consumer that holds it."""
        try:
            rows = self.trial.admin.xpending_range(self.stream, self.name, "-", "+", 1000)
        except redis.ResponseError:  # no such group
            return {}
        owners = {row["message_id"]: row["consumer"].decode() for row in rows}
        return {item: owners[id_] for item, id_ in list(self.ids.items()) if id_ in owners}

    def start(self, consumer: str, min_idle_ms: int = 60_000) -> None:
        relay, self.stop = self.trial.relay(), threading.Event()
        relay.before(None, self.sent.append)
        # Where an entry will need claiming, allow for an answer that looks every few seconds.
        self._limit = 2 * LIMIT if min_idle_ms < 1000 else LIMIT
        arguments = (self.stream, self.name, consumer, self._handle, self.stop, min_idle_ms)
        self.call = self.trial.start(self.trial.client(relay), *arguments)

    def reads(self) -> list[Command]:
        return [each for each in list(self.sent) if each[0].upper().startswith(b"XREAD")]

    def blocks(self) -> list[int]:
        """The `BLOCK` of each read that had one."""
        reads = ([word.upper() for word in command] for command in self.reads())
        return [int(words[words.index(b"BLOCK") + 1]) for words in reads if b"BLOCK" in words]

    def until(self, condition: Callable[[], object]) -> bool:
        return self.trial.until(self.call, lambda: self._hurry(condition), self._limit)

    def settle(self) -> None:
        """Let it go round its loop with nothing new to read."""
        for _ in range(2):
            self._await_a_read()

    def expect(self, items: Iterable[Hashable], mistake: str, advice: str = "") -> None:
        wanted = list(items)
        if not self.until(lambda: set(wanted) <= set(self.handled)):
            missing = [item for item in wanted if item not in self.handled]
            waiting = [item for item in missing if item in self.pending()]
            happened = f"{brief(missing)} were not, and of those {brief(waiting)} are pending."
            self.trial.wrong(mistake, f"{brief(wanted)} are handled.", happened, advice)

    def expect_pending(self, wanted: Mapping[str, str], advice: str = "") -> None:
        if not self.until(lambda: self.pending() == wanted):
            expected = f"Pending, with who holds each: {wanted}." if wanted else "None is pending."
            self.trial.wrong(
                "wrong pending", expected, f"Pending: {brief(self.pending())}.", advice
            )

    def end(self) -> None:
        self.stop.set()
        eventually(lambda: self._hurry(self.call.done), 0.1)
        self.trial.stop(self.call, self.stop)

    def _await_a_read(self) -> None:
        reads = len(self.reads())
        self.until(lambda: len(self.reads()) > reads)

    def _hurry(self, unless: Callable[[], object]) -> bool:
        """End a blocking read as its timeout would, so that the check need not sit it out."""
        if unless():
            return True
        for client in self.trial.admin.client_list():
            if "b" in client["flags"]:
                self.trial.admin.client_unblock(client["id"])
        return False

    def _handle(self, fields: Any) -> None:
        given = {_text(k): _text(v) for k, v in fields.items()} if isinstance(fields, dict) else {}
        if given.keys() != {"item", "note"}:
            expected = "`handle` gets one entry's dict of fields."
            self.trial.protest("wrong argument", expected, f"It got {brief(fields)}.")
            return
        if (item := given["item"]) in self.ids and item not in self.pending():
            self.not_pending.append(item)
        self.on_handle(item)
        if self.failures.get(item):
            raise self.failures[item].pop()
        self.handled.append(item)
