"""What a check works with: a fresh server, a relay to it, and the answer under a deadline."""

import contextlib
import copy
import inspect
import random
import reprlib
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent import futures
from typing import Any, NoReturn, Protocol, TypeVar

import redis
import redis.asyncio

from lab.grading import causes
from lab.grading.runner import Runner
from lab.grading.verdict import Failed
from lab.instruments.recorder import Names, Recorder, subscriptions
from lab.instruments.relay import Relay
from lab.instruments.timeline import Timeline
from lab.servers.postgres import Postgres
from lab.servers.server import Server
from lab.servers.topology import Broker
from lab.waiting import eventually

# The time allowed for a call that a right answer finishes in a small fraction of a second.
LIMIT = 3.0

_IN_THE_BACKGROUND = "A thread or task of your code"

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
        self.is_async = any(map(_is_async, [answer, *parts]))
        self._cleanup = contextlib.ExitStack()
        self.admin: Any = self._cleanup.enter_context(self.server.client(protocol=2))
        self._breakers: list[Callable[[], object]] = []
        self._timeline: Timeline | None = None
        self._handed_out: list[Any] = []
        self._panes: list[Recorder] = []
        self.random = random.Random(0)  # varied data, and the same verdict each time
        self._shared: dict[object, Any] = {}
        self.took = self.cpu = 0.0
        self.given("")
        self._objection = futures.Future[tuple[str, str, str, str]]()
        self.runner = Runner()

    def given(
        self,
        situation: str,
        *,
        raises: Mapping[Excused, str] | None = None,
        hangs: str = "",
    ) -> None:
        """Name the situation being tried, with advice for each known exception and for a hang."""
        self._situation, self._raises, self._hangs = situation, raises or {}, hangs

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
        return held - sum(
            len(pane.subscriptions)
            for pane in self._panes
            if not pane.closed and pane.server is self.server
        )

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

    def watch(
        self,
        channels: Names = (),
        patterns: Names = (),
        shard_channels: Names = (),
        node: Server | None = None,
    ) -> Recorder:
        wanted = subscriptions(channels, patterns, shard_channels)
        self._panes.append(pane := Recorder(node or self.server, wanted))
        return self.own(pane)

    def prepare(self, method: Callable[..., Any], *args: Any) -> Any:
        """Call a method of something handed out, awaiting it if the answer is async."""
        return self.runner.start(method, *args, on_loop=self.is_async).result(3 * LIMIT)

    def call(self, *args: Any, limit: float = LIMIT, may_raise: Excused = ()) -> Any:
        return self.invoke(self.answer, *args, limit=limit, may_raise=may_raise)

    def invoke(
        self, method: Callable[..., Any], *args: Any, limit: float = LIMIT, may_raise: Excused = ()
    ) -> Any:
        """Call a method of the answer."""
        self.cpu = 0.0
        result = self.finish(call := self.start(*args, of=method), limit, may_raise)
        if self.cpu > limit:  # one long call into C, which kept this thread from looking sooner
            raise self._late(call, limit)
        return result

    def blame(self, error: Exception) -> None:
        """Note an exception that the answer raised outside any call."""
        self.runner.thread_errors.append(error)

    def start(self, *args: Any, of: Callable[..., Any] | None = None) -> futures.Future[Any]:
        """Begin a call of the answer, or `of` a method. `took` and `cpu` will hold its seconds."""
        function = self.answer if of is None else of
        if refusal := causes.wrong_parameters(function, args):
            raise refusal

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

        return self.runner.start(call_async if self.is_async else call, on_loop=self.is_async)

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
            raise self._crash(error)
        for error in self.runner.thread_errors:
            raise self._crash(error, _IN_THE_BACKGROUND)
        if not call.done():
            raise self._late(call, limit)
        if inspect.iscoroutine(result := call.result()):
            result.close()
            think = "Put `await` before that call." if self.is_async else "Use `async def`."
            self.wrong("no await", "A result.", "You returned a call that had not run.", think)
        return result

    def until(
        self, call: futures.Future[Any], condition: Callable[[], object], limit: float = LIMIT
    ) -> bool:
        """Whether `condition` comes true while a call that should go on running does so."""
        errors = self.runner.thread_errors
        met = eventually(
            lambda: call.done() or self._objection.done() or errors or condition(), limit
        )
        if call.done() or self._objection.done():
            self.finish(call)
            happened = f"It returned {brief(call.result())}."
            self.wrong("ended early", "It runs until it is told to stop.", happened)
        for error in errors:
            raise self._crash(error, _IN_THE_BACKGROUND)
        return met

    def stop(self, call: futures.Future[Any], event: threading.Event) -> None:
        self.given("`stop` is set.", hangs="Look at `stop.is_set()` at least once a second.")
        event.set()
        self.finish(call, 2 * LIMIT)

    def wrong(self, mistake: str, expected: str, happened: str, advice: str = "") -> NoReturn:
        raise Failed("wrong", mistake=mistake, expected=expected, happened=happened, advice=advice)

    def protest(self, mistake: str, expected: str, happened: str, advice: str = "") -> None:
        """`wrong` for other threads, such as the relay's. It takes effect in `finish`."""
        with contextlib.suppress(futures.InvalidStateError):  # the first objection stands
            self._objection.set_result((mistake, expected, happened, advice))

    def close(self) -> str:
        """End everything that the trial began. Return a remark on threads left running."""
        with self._cleanup:
            return self.runner.stop(self._break_connections)

    def _break_connections(self) -> None:
        for breaker in self._breakers:
            breaker()
        for node in self.broker.nodes:
            node.kill()  # a polite stop would wait for the server's next timer tick

    def explain(self, error: Exception) -> Failed:
        """The failure that ended a scenario, with all that was observed of its cause."""
        if lost := causes.lost_server(self.broker.nodes):
            return lost
        if not isinstance(error, Failed):
            errors = self.runner.thread_errors
            error = (
                self._crash(errors[0], _IN_THE_BACKGROUND)
                if errors
                else causes.surprise(error, self.answer, self.runner)
            )
        elif error.status == "wrong" and self.runner.loop_is_blocked():
            error = causes.hang(self.runner, None, error.findings["happened"], "")
        if place := self.runner.surroundings.never_awaited:
            error.findings["advice"] = f"A call at or just before {place} lacks its `await`."
        # A copy, since the answer may still be adding to it.
        timeline = copy.deepcopy(self._timeline) if self._timeline and self._timeline.sent else None
        if error.status not in ("not attempted", "not checked"):
            error.findings |= {"situation": self._situation, "timeline": timeline}
        return error

    def _late(self, call: futures.Future[Any], limit: float) -> Failed:
        return causes.hang(
            self.runner, call, f"It was still running after {limit:g} s.", self._hangs
        )

    def _crash(self, error: BaseException, headline: str = "Your code") -> Failed:
        known = (text for kind, text in self._raises.items() if isinstance(error, kind))
        name = getattr(self.answer, "__name__", "")
        return causes.crash(error, name, headline, next(known, ""))


def _is_async(function: Any) -> bool:
    """Even behind a decorator."""
    inner = inspect.unwrap(function, stop=inspect.iscoroutinefunction)
    return inspect.iscoroutinefunction(inner)
