"""Lesson 13: the chat, piece by piece, with real WebSockets."""

import asyncio
import functools
import gc
import itertools
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any

from lab.grading import LIMIT, Exercise, Trial, brief
from lab.instruments.chat import Browser, Worker
from lab.loop import Loop
from lab.waiting import PATIENCE, eventually

_PADDING = " " * 16_000
_BURST = 300


class _Site:
    """Workers that run `code`, and the users that are connected to them."""

    def __init__(self, trial: Trial, code: Any, workers: int = 2) -> None:
        _require_async(trial)
        self.trial, self._loop, self._rounds = trial, trial.own(Loop()), itertools.count()
        self._workers = [Worker(code, trial.client(), trial.blame) for _ in range(workers)]
        for worker in self._workers:
            trial.invoke(worker.start)

    def join(self, worker: int, room: str) -> Browser:
        return Browser(self._loop, self._workers[worker], room)

    def until(self, condition: Callable[[], object], limit: float = LIMIT) -> bool:
        return self.trial.until(Future(), condition, limit)

    def reach(self, users: list[Browser], think: str) -> None:
        """Publish in the users' rooms until each of them has heard, which shows that it listens."""
        hello = f"hello {next(self._rounds)}"
        for _ in range(60):
            waiting = [user for user in users if hello not in user.messages]
            if not waiting:
                return
            if any(hello.encode() in user.messages for user in waiting):
                think = "A browser gets bytes as a binary frame. Decode the payload."
                self.trial.wrong("sent bytes", "Text.", "You sent bytes.", think)
            for room in {user.room for user in waiting}:
                self.trial.admin.publish(f"room:{room}", hello)
            self.until(lambda: all(hello in user.messages for user in users), 0.1)
        gone = sum(not user.connected for user in waiting)
        happened = f"{len(waiting)} of {len(users)} heard nothing, and {gone} were disconnected."
        self.trial.wrong("users cut off", "Every user hears its room.", happened, think)

    def talk(self, speaker: Browser, users: list[Browser]) -> None:
        listeners = [user for user in users if user.room == speaker.room]
        timeline = self.trial.timeline("speaker", "other worker")
        timeline.sent += [f"<b>olá {next(self._rounds)}</b>" for _ in range(3)]
        for text in timeline.sent:
            speaker.send(str(text))
        self.until(lambda: all(timeline.sent[-1] in user.messages for user in listeners))
        timeline.rows = {"speaker": speaker.messages, "other worker": listeners[-1].messages}
        for user in users:
            heard = [text for text in user.messages if text in timeline.sent]
            if heard != (expected := timeline.sent if user in listeners else []):
                think = (
                    "Publish each text on `room:<room>`, and deliver only what comes back on it."
                )
                happened = f"A user in `{user.room}` got {brief(heard)}."
                self.trial.wrong("wrong delivery", f"{expected}.", happened, think)

    def stall_one(self, slow: Browser, quick: Browser, limit: int) -> None:
        timeline = self.trial.timeline("stalled user", "its neighbour")
        timeline.fault("one browser stalls")
        slow.stall()

        def caught_up(name: str, user: Browser) -> bool:
            timeline.rows[name] = [int(text) for text in user.messages if text.endswith(_PADDING)]
            return timeline.sent[-1] in timeline.rows[name]

        while len(timeline.sent) < _BURST:
            for _ in range(10):
                timeline.sent.append(number := len(timeline.sent))
                self.trial.admin.publish(f"room:{slow.room}", f"{number}{_PADDING}")
            if not self.until(lambda: caught_up("its neighbour", quick)):
                think = "Whoever reads the channel must never wait for one user's `send`."
                self.trial.wrong(
                    "held up", "Its neighbour gets everything.", "It stopped too.", think
                )
        slow.resume()
        if not self.until(lambda: caught_up("stalled user", slow)):
            think = "When the queue is full, drop the oldest."
            self.trial.wrong("newest lost", "It wakes to the newest.", "That never came.", think)
        if (kept := len(timeline.rows["stalled user"])) > limit + 100:  # the sockets hold some too
            think = "One stalled phone could fill the worker's memory."
            self.trial.wrong("unbounded", f"About {limit} are kept for it.", f"{kept} were.", think)


def _require_async(trial: Trial) -> None:
    if not trial.is_async:
        trial.wrong("not async", "`async def`, as in the stub.", "There is none.", "")


bridge = Exercise("bridge")


@bridge.requirement("bridges a user to a room")
def _(trial: Trial) -> str:
    site = _Site(trial, trial.answer)
    trial.given("Two users are in `tea`, on different workers, and one is in `mugs`.")
    users = [site.join(0, "tea"), site.join(0, "mugs"), site.join(1, "tea")]
    site.reach(
        users,
        "Forward from `room:<room>` in a task. An error there, such as decoding a confirmation, is silent.",
    )
    site.talk(users[0], users)
    trial.given("They close their browsers.", "Cancel the forwarding before the `PubSub` closes.")
    for user in users:
        user.close()
    if not site.until(lambda: not trial.admin.pubsub_channels()):
        think = "When the websocket ends, cancel the forwarding and close the `PubSub`."
        trial.wrong("subscription left", "No subscription.", "Some are still there.", think)
    return "Users on different workers talked, rooms stayed apart, and nothing was left behind."


rooms = Exercise("Rooms")


@rooms.requirement("holds the occupied rooms")
def _(trial: Trial) -> str:
    _require_async(trial)
    relay, sent = trial.relay(), list[Any]()
    relay.before("SUBSCRIBE", sent.append)
    client, answer = trial.client(relay), trial.call()
    pubsub, present = client.pubsub(), set[tuple[str, str]]()
    for steps, mistake, think in (
        (
            "join tea ana, join tea bo, join mugs cy",
            "not subscribed",
            "Is it `room:<room>`? An empty `unsubscribe()` drops all.",
        ),
        (
            "leave tea ana",
            "left too soon",
            "Bo is still in the room, and a bare `unsubscribe()` drops all.",
        ),
        ("leave tea bo", "never left", "A room that nobody is in costs traffic for ever."),
        ("join tea ana", "not subscribed", "A room can fill again."),
        (
            "leave tea ana, sync, join tea ana",
            "trusted redis-py",
            "`pubsub.channels` lags. Keep your own set.",
        ),
        (
            "join cups di, interrupt jugs eve, sync",
            "missed a newcomer",
            "Eve joined while you awaited `subscribe`. Work from one copy of the occupied rooms.",
        ),
        ("reconnect", "forgot after a reconnect", "A new `PubSub` has no subscriptions."),
    ):
        story = steps.replace("interrupt", "during the next await join")
        trial.given(f"So far there are {sorted(present)}. Then: {story}; and `sync`.", think)
        for verb, *pair in map(str.split, steps.split(", ")):
            if verb == "reconnect":
                trial.prepare(pubsub.aclose)
                eventually(lambda: not trial.admin.pubsub_channels())
                pubsub = client.pubsub()
            elif verb == "sync":
                trial.invoke(answer.sync, pubsub)
            elif verb == "interrupt":
                _during_the_next_command(pubsub, functools.partial(answer.join, *pair))
                present.add((pair[0], pair[1]))
            else:
                trial.invoke(getattr(answer, verb), *pair)
                present ^= {(pair[0], pair[1])}
        for again in (False, True):
            sent.clear()
            trial.invoke(answer.sync, pubsub)
            trial.prepare(pubsub.ping)
            while message := trial.prepare(pubsub.get_message, False, LIMIT):
                if message["type"] == "pong":
                    break
            expected = sorted({f"room:{room}".encode() for room, _ in present})
            if (actual := sorted(trial.admin.pubsub_channels())) != expected:
                trial.wrong(mistake, f"Subscriptions to {expected}.", f"You hold {actual}.", think)
            if again and sent:
                think = "`sync` runs many times a second. With no change, it must send nothing."
                trial.wrong("chatty", "A second `sync` sends nothing.", f"It sent {sent}.", think)
        for room in ("tea", "empty"):
            members = trial.invoke(answer.members, room)
            inside = sorted(user for where, user in present if where == room)
            if not isinstance(members, Iterable) or sorted(members, key=str) != inside:
                think = "The worker will loop over the result, so an empty room is an empty list."
                happened = f"You gave {brief(members)}."
                trial.wrong("wrong members", f"{inside} in `{room}`.", happened, think)
    return "One connection held exactly the occupied rooms, before a reconnect and after it."


def _during_the_next_command(pubsub: Any, action: Callable[[], object]) -> None:
    async def interrupted(*command: Any) -> None:
        del pubsub.execute_command
        await pubsub.execute_command(*command)
        action()

    pubsub.execute_command = interrupted


outbox = Exercise("Outbox")


@outbox.requirement("queues without waiting")
def _(trial: Trial) -> str:
    _require_async(trial)
    trial.call(None, 20)
    boxes = []

    class Room:
        def __init__(self, client: Any) -> None:
            self._pubsub = client.pubsub(ignore_subscribe_messages=True)

        async def serve(self, websocket: Any, room: str) -> None:
            boxes.append(box := trial.answer(websocket, 20))
            await box.run()

        async def run(self) -> None:
            await self._pubsub.subscribe("room:tea")
            async for message in self._pubsub.listen():
                for box in boxes:
                    box.put(message["data"].decode())
                await asyncio.sleep(0)

    site = _Site(trial, Room, workers=1)
    trial.given(f"Two users, with `limit` 20. One stalls, and {_BURST} long messages follow.")
    users = [site.join(0, "tea"), site.join(0, "tea")]
    site.reach(users, "`run` sends what `put` has stored, for ever.")
    site.stall_one(users[0], users[1], 20)
    return "The stalled user held nobody up, cost a bounded queue, and woke to the newest messages."


chat_worker = Exercise("ChatWorker")


@chat_worker.requirement("carries 200 users through faults")
def _(trial: Trial) -> str:
    site = _Site(trial, trial.answer)
    trial.given("200 users connect to two workers.")
    users = [site.join(0, "tunnel"), site.join(0, "tunnel")]
    users += [site.join(number // 99, f"r{number % 9}") for number in range(198)]
    site.reach(users, "`run` must call `sync` again and again, so read with a short timeout.")
    connections = len(trial.admin.client_list(_type="pubsub"))
    if connections > 4 or trial.admin.pubsub_numpat():
        happened = f"They use {connections}, and {trial.admin.pubsub_numpat()} patterns."
        think = "Share one `PubSub` among a worker's users, subscribed to its rooms by name."
        trial.wrong("too many connections", "One subscribed connection each.", happened, think)
    site.talk(users[2], users)

    trial.given(f"One of the 200 stalls, and {_BURST} long messages are sent to its room.")
    site.stall_one(users[0], users[1], 100)

    think = "Catch `redis.ConnectionError`, both around `publish` and in `run`, and carry on."
    trial.given("While the broker is down, one user speaks, and another opens a new room.", think)
    timeline = trial.timeline("a user")
    timeline.fault("broker restarted")
    timeline.sent.append("anyone there?")
    trial.server.kill()
    users[2].send("anyone there?")
    newcomer = site.join(1, "new")
    site.until(lambda: False, 0.5)
    told_before = [len(user.messages) for user in users]
    trial.server.restart()
    site.reach([*users, newcomer], think)

    def untold() -> int:
        recent = (user.messages[start:] for user, start in zip(users, told_before, strict=True))
        return sum(not any(text.startswith("*") for text in texts) for texts in recent)

    if not site.until(lambda: not untold()):
        think = (
            "Messages may have been lost, and only you can know. Send the notice once you are back."
        )
        trial.wrong("gap hidden", "A text that starts with `*`.", f"{untold()} got none.", think)
    site.talk(users[2], users)

    _come_and_go(trial, site)
    return "200 users on two workers chatted on through a stalled browser and a broker restart."


def _come_and_go(trial: Trial, site: _Site) -> None:
    def tasks() -> int:
        return int(trial.prepare(lambda: len(asyncio.all_tasks())))

    trial.given("Twenty users enter the room `brief`, and leave again.")
    trial.defer(gc.enable)
    gc.disable()  # a forgotten task could otherwise be collected before it is counted
    before, visitors = tasks(), [site.join(0, "brief") for _ in range(20)]
    site.reach(visitors, "`run` must go on calling `sync`.")
    for visitor in visitors:
        visitor.close()
    if not site.until(lambda: not trial.admin.pubsub_channels("room:brief"), PATIENCE / 2):
        think = "Call `leave` in a `finally`."
        trial.wrong("never left", "You unsubscribe.", "You did not.", think)
    if not site.until(lambda: tasks() < before + len(visitors) / 2):
        happened = f"{tasks() - before} more tasks are running than before they came."
        think = "An outbox's `run` waits for ever. Cancel its task when its user leaves."
        trial.wrong("task left", "Their tasks end.", happened, think)
