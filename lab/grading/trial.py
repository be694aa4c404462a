"""What a check works with: a fresh server, a relay to it, and the answer under a deadline."""

import contextlib
import copy
import inspect
import random
import reprlib
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from concurrent import futures
from typing import Any, NoReturn, Protocol, TypeVar

import redis
import redis.asyncio

from lab import settings
from lab.grading.runner import Runner
from lab.grading.verdict import Failed, Status
from lab.instruments.recorder import Names, Recorder, subscriptions
from lab.instruments.relay import Relay
from lab.instruments.timeline import Timeline
from lab.servers.postgres import Postgres
from lab.servers.server import Server
from lab.servers.topology import Broker
from lab.waiting import eventually

# The time allowed for a call that a right answer finishes in a small fraction of a second.
LIMIT = 3.0

Excused = type[BaseException] | tuple[type[BaseException], ...]


class _Closes(Protocol):
    def close(self) -> object: ...


T = TypeVar("T")
Closable = TypeVar("Closable", bound=_Closes)

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 160
_brief.maxlist = _brief.maxdict = _brief.maxtuple = 12
brief = _brief.repr


def as_set(result: object) -> set[str] | None:
    """The items of a result that should be a set of names. A list of them will do."""
    return set(map(str, result)) if isinstance(result, set | frozenset | list | tuple) else None


class Trial:
    """An `async def` answer is handed asyncio clients, and any other answer ordinary ones."""

    def __init__(self, answer: Callable[..., Any], broker: Broker) -> None:
        self.answer = answer
        self.broker: Any = broker
        self.server: Server = broker.nodes[0]
        parts = [getattr(answer, name) for name in dir(answer) if name[0] != "_"]
        self.is_async = any(map(inspect.iscoroutinefunction, [answer, *parts]))
        self._cleanup = contextlib.ExitStack()
        self.admin: Any = self._cleanup.enter_context(self.server.client(protocol=2))
        self._breakers: list[Callable[[], object]] = []
        self._timeline: Timeline | None = None
        self._handed_out: list[Any] = []
        self._panes: list[Recorder] = []
        self.random = random.Random(0)  # varied data, and the same verdict each time
        self._shared: dict[object, Any] = {}
        self.given("")
        self._objection = futures.Future[tuple[str, str, str, str]]()
        self._runner = Runner()

    def given(
        self,
        situation: str,
        advice: str = "",
        *,
        raises: Mapping[Excused, str] | None = None,
        hangs: str = "",
    ) -> None:
        """Name the situation being tried, with advice for each known exception and for a hang."""
        self._situation, self._raises, self._hangs = situation, raises or {}, hangs or advice
        self._advice = advice

    def shared(self, make: Callable[["Trial"], T]) -> T:
        """`make(trial)` the first time, and that same thing in each later scenario."""
        if make not in self._shared:
            self._shared[make] = make(self)
        made: T = self._shared[make]
        return made

    def subscriptions(self) -> int:
        """How many the server holds, of every kind, apart from those of the check's own panes."""
        clients = self.admin.client_list()
        held = sum(int(client[kind]) for client in clients for kind in ("sub", "psub", "ssub"))
        return held - sum(len(pane.subscriptions) for pane in self._panes if not pane.closed)

    def expect_no_subscription(self) -> None:
        if not eventually(lambda: not self.subscriptions(), LIMIT):
            advice = "Close the `PubSub` however you leave: `with client.pubsub() as pubsub:`."
            happened = f"The server still holds {self.subscriptions()}."
            self.wrong("subscription left", "No subscription afterwards.", happened, advice)

    def relay(self) -> Relay:
        self._breakers.append((relay := Relay(self.server)).close)
        return relay

    def broker_client(self) -> Any:
        """A client of the whole topology, such as a cluster's. It passes through no relay."""
        return self.hand_out(self.broker.async_client() if self.is_async else self.broker.client())

    def postgres(self) -> Postgres:
        self._breakers.append((database := Postgres()).stop)
        return database

    def timeline(self, *rows: str) -> Timeline:
        """Start a timeline. A failed verdict shows it, with its counts and its latest fault."""
        self._timeline = Timeline(rows={row: [] for row in rows}, stale={row: [] for row in rows})
        return self._timeline

    def client(self, relay: Relay | None = None, retries: bool = False, **options: Any) -> Any:
        """A client for the answer. Without `retries`, a fault placed once is felt once."""
        kind: Any = redis.asyncio.Redis if self.is_async else redis.Redis
        relay = relay or self.relay()
        made = kind(**relay.login(options)) if retries else kind.from_url(relay.url, **options)
        return self.hand_out(made)

    def hand_out(self, thing: Any) -> Any:
        """Keep a client or connection alive to the end: redis-py closes one that is dropped."""
        self._handed_out.append(thing)
        return thing

    def own(self, thing: Closable) -> Closable:
        """Close something when the trial ends."""
        self.defer(thing.close)
        return thing

    def defer(self, action: Callable[[], object]) -> None:
        self._cleanup.callback(action)

    def watch(self, channels: Names = (), patterns: Names = ()) -> Recorder:
        self._panes.append(pane := Recorder(self.server, subscriptions(channels, patterns)))
        return self.own(pane)

    def prepare(self, method: Callable[..., Any], *args: Any) -> Any:
        """Call a method of something handed out, awaiting it if the answer is async."""
        return self._runner.start(method, *args, on_loop=self.is_async).result(3 * LIMIT)

    def call(self, *args: Any, limit: float = LIMIT, may_raise: Excused = ()) -> Any:
        return self.finish(self.start(*args), limit, may_raise)

    def invoke(self, method: Callable[..., Any], *args: Any) -> Any:
        """Call a method of the answer."""
        return self.finish(self.start(*args, of=method))

    def blame(self, error: Exception) -> None:
        """Note an exception that the answer raised outside any call."""
        self._runner.thread_errors.append(error)

    def start(self, *args: Any, of: Callable[..., Any] | None = None) -> futures.Future[Any]:
        """Begin a call of the answer, or `of` a method. `took` and `cpu` will hold its seconds."""
        function = of or self.answer

        @contextlib.contextmanager
        def timed() -> Iterator[None]:
            began, used = time.monotonic(), time.thread_time()
            yield
            self.took, self.cpu = time.monotonic() - began, time.thread_time() - used

        def call() -> Any:
            with timed():
                return function(*args)

        async def call_async() -> Any:
            with timed():
                result = function(*args)
                return await result if inspect.isawaitable(result) else result

        return self._runner.start(call_async if self.is_async else call, on_loop=self.is_async)

    def finish(
        self, call: futures.Future[Any], limit: float = LIMIT, may_raise: Excused = ()
    ) -> Any:
        """The result of a call. A crash, an objection or a missed deadline ends the check."""
        futures.wait([call, self._objection], limit, futures.FIRST_COMPLETED)
        if self._objection.done():
            self.wrong(*self._objection.result())
        if call.done() and (error := call.exception()):
            if isinstance(error, may_raise):
                return None
            self._crash(error, "Your code raised an exception")
        for error in self._runner.thread_errors:
            self._crash(error, "A thread or task of your code raised an exception")
        if not call.done():
            advice = self._hangs or "Look for a loop that cannot end, or a read with no timeout."
            happened = f"It was still running after {limit:g} s."
            self._fail("timed out", mistake="timed out", happened=happened, advice=advice)
        return call.result()

    def until(
        self, call: futures.Future[Any], condition: Callable[[], object], limit: float = LIMIT
    ) -> bool:
        """Whether `condition` comes true while a call that should go on running does so."""
        errors = self._runner.thread_errors
        met = eventually(
            lambda: call.done() or self._objection.done() or errors or condition(), limit
        )
        if call.done() or self._objection.done():
            self.finish(call)
            happened = f"It returned {brief(call.result())}."
            self.wrong("ended early", "It runs until it is told to stop.", happened, self._advice)
        for error in errors:
            self._crash(error, "A thread or task of your code raised an exception")
        return met

    def stop(self, call: futures.Future[Any], event: threading.Event) -> None:
        self.given("`stop` is set.", hangs="Look at `stop.is_set()` at least once a second.")
        event.set()
        self.finish(call, 2 * LIMIT)

    def wrong(self, mistake: str, expected: str, happened: str, advice: str = "") -> NoReturn:
        self._fail("wrong", mistake=mistake, expected=expected, happened=happened, advice=advice)

    def protest(self, mistake: str, expected: str, happened: str, advice: str = "") -> None:
        """`wrong` for other threads, such as the relay's. It takes effect in `finish`."""
        with contextlib.suppress(futures.InvalidStateError):  # the first objection stands
            self._objection.set_result((mistake, expected, happened, advice))

    def close(self) -> str:
        """End everything that the trial began. Return a remark on threads left running."""
        with self._cleanup:
            return self._runner.stop(self._break_connections)

    def _break_connections(self) -> None:
        for breaker in self._breakers:
            breaker()
        for node in self.broker.nodes:
            node.kill()  # a polite stop would wait for the server's next timer tick

    def _crash(self, error: BaseException, headline: str) -> NoReturn:
        if isinstance(error, NotImplementedError):
            advice = "Replace `raise NotImplementedError` with your code, then run the cell again."
            raise Failed("not attempted", advice=advice)
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [
            frame for frame in report.stack if not frame.filename.startswith(_NOT_THE_LEARNERS)
        ]
        self._fail(
            "crashed",
            mistake=type(error).__name__,
            happened=f"{headline}.",
            advice=next(
                (text for kind, text in self._raises.items() if isinstance(error, kind)),
                self._advice,
            ),
            traceback="".join(report.format()).rstrip(),
        )

    def _fail(self, status: Status, **findings: str) -> NoReturn:
        # A copy, since the answer may still be adding to it.
        timeline = copy.deepcopy(self._timeline) if self._timeline and self._timeline.sent else None
        raise Failed(status, situation=self._situation, timeline=timeline, **findings)


_NOT_THE_LEARNERS = (f"{settings.PACKAGE}/", f"{redis.__path__[0]}/")
