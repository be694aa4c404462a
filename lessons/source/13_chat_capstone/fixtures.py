"""What lesson 13's checks run an answer in: a site with real WebSockets, or one part alone."""

import asyncio
import contextlib
import gc
import inspect
import itertools
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from lab.grading import LIMIT, Trial, brief
from lab.instruments.chat import Browser, Worker
from lab.instruments.relay import Command
from lab.loop import Loop
from lab.waiting import eventually


def _require_async(trial: Trial) -> None:
    if not trial.is_async:
        trial.wrong("not async", "`async def`, as in the stub.", "There is none.")
    trial.shared(_forbid_blocking_sleep)


def _forbid_blocking_sleep(trial: Trial) -> None:
    def sleep(original: Callable[[float], None], seconds: float) -> None:
        with contextlib.suppress(RuntimeError):  # in a thread with no event loop, it does no harm
            if seconds and asyncio.get_running_loop():
                happened = f"`time.sleep({seconds})` stopped every task of the worker."
                advice = "Use `await asyncio.sleep`."
                trial.protest("blocked the loop", "Others run while you wait.", happened, advice)
        original(seconds)

    trial.runner.surroundings.patch(time, "sleep", sleep)


class Site:
    """Two workers that run the answer, and the users that are connected to them."""

    def __init__(self, trial: Trial, **options: Any) -> None:
        _require_async(trial)
        self.trial, self._loop, self._rounds = trial, trial.own(Loop()), itertools.count()
        self.users: list[Browser] = []
        self.sockets: list[weakref.ref[Any]] = []  # the workers' ends
        self.pauses: list[list[float]] = [[], []]  # before each worker's attempts to connect
        self.reads: list[list[float]] = [[], []]  # when each worker called `get_message`
        self.held_back: set[int] = set()  # the workers that wait for `may_subscribe`
        self.busy_room = ""  # where a message comes whenever the first worker waits for one
        self.lulls = 0  # so many of the next reads with a timeout will find that it has passed
        self._ones = Counter[Browser]()  # how often "1" was typed in each user's hearing
        self.may_subscribe = threading.Event()
        self.may_subscribe.set()
        code = self._host() if inspect.isclass(trial.answer) else trial.answer
        self._workers = [Worker(code, self._client(n, options), trial.blame) for n in range(2)]
        for worker in self._workers:
            trial.invoke(worker.start)

    def join(self, worker: int, room: str) -> Browser:
        self.users.append(user := Browser(self._loop, self._workers[worker], room))
        return user

    def leave(self, user: Browser, abruptly: bool = False) -> None:
        self.users.remove(user)
        user.vanish() if abruptly else user.close()

    def empty(self) -> None:
        """See everyone out, since hundreds of tasks would outlast the end of the trial."""
        for user in list(self.users):
            self.leave(user, abruptly=True)
        self.until(lambda: self.tasks() < 20)

    def until(self, condition: Callable[[], object], limit: float = LIMIT) -> bool:
        return self.trial.until(Future(), condition, limit)

    def tasks(self) -> int:
        return int(self.trial.invoke(lambda: len(asyncio.all_tasks())))

    def reach(self) -> None:
        """Publish in the rooms until every user has heard, which shows that it listens."""
        hello, deadline = f"hello {next(self._rounds)}", time.monotonic() + 2 * LIMIT

        def waiting() -> list[Browser]:
            return [user for user in self.users if hello not in user.messages]

        while deaf := waiting():
            for text in (text for user in deaf for text in user.messages if hello in str(text)):
                if isinstance(text, bytes) or text.startswith("b'"):
                    advice = "Decode the payload."
                    self.trial.wrong("sent bytes", f"{hello!r}.", f"You sent {text!r}.", advice)
            self.expect_connected()
            rooms = {user.room for user in deaf}
            unheard = [
                room for room in rooms if not self.trial.admin.publish(f"room:{room}", hello)
            ]
            if time.monotonic() > deadline:
                happened = f"{len(deaf)} of {len(self.users)} users did not get {hello!r}. "
                if unheard:
                    happened += f"Nothing is subscribed to `room:{min(unheard)}`, and the server "
                    happened += f"has {brief(self.trial.admin.pubsub_channels())}."
                else:
                    happened += f"One of them got {brief(deaf[0].messages)}."
                self.trial.wrong("users cut off", "Every user hears its room.", happened)
            self.until(lambda: not waiting(), 0.02 if unheard else 0.1)

    def expect_connected(self) -> None:
        if gone := sum(not user.connected for user in self.users):
            self.until(lambda: False, 0.2)  # an exception may be on its way, and would say more
            happened = f"{gone} of {len(self.users)} were disconnected."
            self.trial.wrong("disconnected", "Users stay until they leave.", happened)

    def say(self, speaker: Browser, *more: str) -> list[str]:
        """Have it type some texts, which must be published on its room's channel alone."""
        number = next(self._rounds)
        texts = [
            f" <b>Olá {number}</b>\n",
            "",
            *more,
            f"tea {number}",
            f"tea {number}",
            f"bye {number}",
        ]
        wanted = [(f"room:{speaker.room}".encode(), text.encode()) for text in texts]
        with contextlib.closing(self.trial.watch(patterns="*")) as pane:
            for text in texts:
                speaker.send(text)
            self.until(lambda: any(each.data == wanted[-1][1] for each in pane.messages))
            if (came := [(each.channel, each.data) for each in pane.messages]) != wanted:
                expected = f"{texts} on `room:{speaker.room}`."
                self.trial.wrong("not published", expected, f"These came: {brief(came)}.")
        return texts

    def talk(self, speaker: Browser) -> None:
        """Those in the speaker's room must get its texts once each, and the others nothing."""
        self.reach()
        before = [len(user.messages) for user in self.users]
        texts = self.say(speaker, "1")  # which looks like a confirmation
        listeners = [user for user in self.users if user.room == speaker.room]
        self._ones.update(listeners)
        self.until(lambda: all(texts[-1] in user.messages for user in listeners))
        self.reach()  # any stray copy comes before this does
        for user, start in zip(self.users, before, strict=True):
            heard = [text for text in user.messages[start:] if text in texts]
            if heard != (expected := texts if user in listeners else []):
                who = "The speaker" if user is speaker else f"A user in `{user.room}`"
                advice = "Deliver only what comes back on the user's own channel, and all of it."
                self.trial.wrong("wrong delivery", f"{expected}.", f"{who} got {heard}.", advice)
            counts = [text for text in user.messages if text.isdigit()]
            if len(counts) > self._ones[user]:
                advice = "A confirmation's `data` is a count. Look at each message's `type`."
                self.trial.wrong(
                    "sent a confirmation", "Only messages.", f"It got {counts}.", advice
                )

    def _host(self) -> type:
        site = self

        class Host:
            def __init__(self, client: Any) -> None:
                self.worker = site.trial.answer(client)

            async def serve(self, websocket: Any, room: str) -> None:
                site.sockets.append(weakref.ref(websocket))
                await self.worker.serve(websocket, room)

            async def run(self) -> None:
                await self.worker.run()

        return Host

    def _client(self, worker: int, options: dict[str, Any]) -> Any:
        ended = time.monotonic()

        async def log_in(connection: Any) -> None:
            nonlocal ended
            self.pauses[worker].append(time.monotonic() - ended)
            try:
                await connection.on_connect()
            finally:
                ended = time.monotonic()

        def watched_pubsub(**options: Any) -> Any:
            async def send(*command: Any, **more: Any) -> Any:
                while command[0] == "SUBSCRIBE" and not self.may_subscribe.is_set():
                    self.held_back.add(worker)
                    await asyncio.sleep(0.01)
                return await type(made).execute_command(made, *command, **more)

            async def get_message(ignore_subscribe_messages: bool = False, timeout: Any = 0) -> Any:
                self.reads[worker].append(time.monotonic())
                if timeout and self.lulls:
                    self.lulls -= 1
                    return None
                if (room := self.busy_room) and worker == 0 and timeout != 0:
                    await asyncio.sleep(0.01)
                    await client.publish(f"room:{room}", "chatter")
                    timeout = LIMIT
                return await type(made).get_message(made, ignore_subscribe_messages, timeout)

            made = type(client).pubsub(client, **options)
            made.execute_command, made.get_message = send, get_message
            return made

        client = self.trial.client(redis_connect_func=log_in, **options)
        client.pubsub = watched_pubsub
        return client


class Table:
    """An instance of `Rooms`, with a `PubSub` and a record of who should be where."""

    def __init__(self, trial: Trial, *occupied: str) -> None:
        _require_async(trial)
        self.trial, self.rooms = trial, trial.call()
        self.present: list[tuple[str, _Member]] = []
        self._sent: list[Command] = []
        (relay := trial.relay()).before(None, self._sent.append)
        self._client = trial.client(relay)
        self.reconnect()
        self.change(*(f"+{room}" for room in occupied))

    def reconnect(self) -> None:
        self.trial.admin.client_kill_filter(_type="pubsub")
        self.pubsub = self.trial.hand_out(self._client.pubsub())

    def change(self, *steps: str) -> None:
        """`+room` has someone join it, and `-room` has its earliest member leave."""
        self.trial.invoke(self._change, steps)

    def change_during(self, command: int, *steps: str) -> None:
        """Take the steps while the next `sync` awaits that command, if it sends so many."""
        pubsub, count = self.pubsub, itertools.count(1)

        async def interrupted(*words: Any) -> None:
            await type(pubsub).execute_command(pubsub, *words)
            if next(count) == command:
                self._change(steps)

        pubsub.execute_command = interrupted
        self.trial.invoke(self.rooms.sync, pubsub)
        del pubsub.execute_command

    def sync(self, mistake: str, advice: str = "") -> list[Command]:
        """It must leave exactly the occupied rooms subscribed. Return what it sent."""
        self._sent.clear()
        self.trial.invoke(self.rooms.sync, self.pubsub)
        self.trial.prepare(self._read_confirmations)
        wanted = sorted({f"room:{room}" for room, _ in self.present})
        held = sorted(name.decode() for name in self.trial.admin.pubsub_channels())
        if self.trial.admin.pubsub_numpat():
            self.trial.wrong(
                "pattern", f"Subscriptions to {wanted}, by name.", "You hold a pattern."
            )
        if held != wanted:
            if [b"UNSUBSCRIBE"] in self._sent:
                advice = "You sent `unsubscribe()` with no names, which drops every channel."
            self.trial.wrong(mistake, f"Subscriptions to {wanted}.", f"You hold {held}.", advice)
        return self._sent[:-1]  # the last is the check's PING

    def expect_members(self, *rooms: str) -> None:
        for room in rooms:
            got = self.trial.invoke(self.rooms.members, room)
            inside = [member for where, member in self.present if where == room]
            expected, happened = f"A list of {inside} for `{room}`.", f"You gave {brief(got)}."
            if not isinstance(got, list | tuple | set | frozenset):
                advice = "The worker will loop over the result, so an empty room is an empty list."
                self.trial.wrong("not a list", expected, happened, advice if not inside else "")
            if len(got) != len(inside) or any(member not in got for member in inside):
                self.trial.wrong("wrong members", expected, happened)
            if (
                inside
                and isinstance(got, set)
                and got is self.trial.invoke(self.rooms.members, room)
            ):
                advice = "That is your own set. A loop over it breaks when someone joins or leaves."
                self.trial.wrong("not a list", expected, happened, advice)

    def _change(self, steps: Sequence[str]) -> None:
        for step in steps:
            if step[0] == "+":
                self.present.append(pair := (step[1:], _Member()))
                self.rooms.join(*pair)
            else:
                self.present.remove(pair := next(it for it in self.present if it[0] == step[1:]))
                self.rooms.leave(*pair)

    async def _read_confirmations(self) -> None:
        await self.pubsub.ping()
        while message := await self.pubsub.get_message(timeout=LIMIT):
            if message["type"] == "pong":
                return


class _Member:
    """Like an outbox, it can be neither sorted nor told from another by its text."""

    def __repr__(self) -> str:
        return "<member>"


class _Text(str):
    """Unlike a plain `str`, it can have a weak reference."""


class Phone:
    """An instance of `Outbox`, and a websocket for it that stalls at an exact text."""

    def __init__(self, trial: Trial, limit: int) -> None:
        _require_async(trial)
        self.trial, self.got, self.stalled = trial, list[object](), False
        self._signal = asyncio.Event()
        self._signal.set()
        self.outbox = trial.call(self, limit)

    async def send(self, message: object) -> None:
        self.stalled = not self._signal.is_set()
        await self._signal.wait()
        self.got.append(message)

    def stall(self) -> None:
        self._signal.clear()

    def resume(self) -> None:
        """An hour later, by the event loop's clock."""

        async def skip() -> None:
            loop: Any = asyncio.get_running_loop()
            loop.time = lambda clock=loop.time: clock() + 3600
            for _ in range(10):  # for a timeout to take effect
                await asyncio.sleep(0)

        self.trial.invoke(skip)
        self.trial.invoke(self._signal.set)

    def put(self, *texts: str) -> None:
        def put_all() -> None:
            for text in texts:
                if inspect.iscoroutine(result := self.outbox.put(text)):
                    result.close()
                    self.trial.protest("put waits", "A plain `def put`.", "It must be awaited.")

        self.trial.invoke(put_all)

    def held_of(self, count: int) -> int:
        """Put so many texts, and return how many of them are still in memory."""
        alive = weakref.WeakSet[_Text]()

        def put_all() -> None:
            for number in range(count):
                alive.add(text := _Text(number))
                self.outbox.put(text)

        self.trial.invoke(put_all)
        gc.collect()
        return len(alive)

    def run(self) -> None:
        async def run() -> None:
            self._task: Any = asyncio.current_task()
            with contextlib.suppress(asyncio.CancelledError):
                await self.outbox.run()

        self.call = self.trial.start(of=run)

    def cancel(self) -> None:
        self.trial.invoke(lambda: self._task.cancel())
        self.trial.finish(self.call)

    def expect(self, texts: Sequence[str], mistake: str, advice: str = "") -> None:
        """These, and no others, must have been sent since the last look."""
        self.trial.until(self.call, lambda: len(self.got) >= len(texts) or texts[-1] in self.got)
        eventually(lambda: len(self.got) > len(texts), 0.005)
        got, self.got = self.got, []
        if got != list(texts):
            expected = f"{len(texts)} sent: {brief(list(texts))}."
            self.trial.wrong(mistake, expected, f"{len(got)} sent: {brief(got)}.", advice)
