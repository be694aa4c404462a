# %% [markdown]
"""
# 13. Chat capstone: can I build it?

The shop wants a support chat. Each browser keeps a **WebSocket** open: a connection over which either side can send text at any time. The process that holds those connections is a **worker**.

Here is a whole worker, in asyncio. `serve` runs once for each user. `async for` yields what the user types and ends when they leave, and `send` writes to their window. `lab.chat` starts two such workers, A and B, on real sockets. At work, a load balancer would send each user to one of them.
"""

# %%
import asyncio

import lab

server = lab.server()


class LocalWorker:
    def __init__(self, client):
        self.rooms = {}

    async def serve(self, websocket, room):
        members = self.rooms.setdefault(room, set())
        members.add(websocket)
        try:
            async for text in websocket:
                for member in list(members):
                    await member.send(text)
        finally:
            members.remove(websocket)

    async def run(self):
        """Runs once, beside all the users. This worker has no use for it."""


# %% [markdown] tags=["predict"]
"""
A customer and an agent are in the same room, but have landed on different workers. What does each see when the customer speaks? The windows are live: type in them.
"""

# %%
chat = lab.chat(server, LocalWorker, name="local")
customer, agent = chat.join("customer", worker="A"), chat.join("agent", worker="B")
customer.say("Where is my tea?")
lab.wait_until(lambda: customer.messages)
lab.show.side_by_side(customer, agent)

# %% [markdown] tags=["answer"]
"""
The customer talks to herself. Each worker knows only its own connections. This passes every test on a laptop, and fails on the day that the shop starts a second process.
"""

# %% tags=["claim"]
assert agent.messages == []

# %% [markdown]
"""
## A room is a channel

Let workers publish what their users type on `room:<room>`, and deliver only what they hear there. It then makes no difference who is on which worker.

A worker must wait for two things at once, the browser and the channel. In asyncio, `create_task` sets one of them going in the background, and `cancel` ends it.
"""

# %%
async with server.async_client() as client, client.pubsub() as pubsub:
    await pubsub.subscribe("room:demo")  # SUBSCRIBE room:demo
    inbox = asyncio.Queue()

    async def forward():
        async for message in pubsub.listen():
            await inbox.put(message)

    task = asyncio.create_task(forward())
    print(await inbox.get())
    await client.publish("room:demo", "olá")  # PUBLISH room:demo olá
    print(await inbox.get())
    task.cancel()

# %% [markdown]
"""
### Exercise 1: `bridge`

Serve one user. `client` is an asyncio client. Publish each text from `websocket` on `room:<room>`, and send the user each message from that channel, as a `str`. When the user leaves, leave no subscription behind. *About twelve lines.*
"""

# %% tags=["stub"]
import asyncio


async def bridge(client, websocket, room):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. Two things must go on at once: browser to channel, and channel to browser.
2. Subscribe, and start a task that loops over `pubsub.listen()`. Loop over the websocket yourself. When that ends, cancel the task and close the `PubSub`.
3. `async with client.pubsub() as pubsub:` subscribe; `task = asyncio.create_task(forward())`; `try:` publish each `async for text in websocket`; `finally: task.cancel()`.
"""

# %% tags=["solution"]
import asyncio


async def bridge(client, websocket, room):
    async def forward():
        async for message in pubsub.listen():
            if message["type"] == "message":
                await websocket.send(message["data"].decode(errors="replace"))

    async with client.pubsub() as pubsub:
        await pubsub.subscribe(f"room:{room}")
        task = asyncio.create_task(forward())
        try:
            async for text in websocket:
                await client.publish(f"room:{room}", text)
        finally:
            task.cancel()


# %% [markdown] tags=["why"]
"""
The speaker's own message comes back by the channel like anyone else's, so all users see the same order. `finally` and `async with` tidy up however the user leaves. The text goes through unchanged, and it is the page's job to show it as text, never as HTML.
"""

# %% [markdown]
"""
These windows run on your `bridge`. Run the cell again whenever you change it.
"""

# %%
chat = lab.chat(server, bridge, name="bridge")
lab.show.side_by_side(chat.join("Ana", worker="A"), chat.join("Bo", worker="B"))

# %% [markdown]
"""
## Going further

### A connection for each user

Your bridge opens a connection to the broker for every user. In redis-py 8 its client's pool stops at 100, as [lesson 09](09_reconnects.ipynb) shows. You can raise that, but then comes the server's own limit, `maxclients`: 10,000 by default, and 20 here.
"""

# %% [markdown] tags=["predict"]
"""
It is often said that each subscription costs a connection. How many users can this server carry?
"""

# %%
import redis

with lab.server(name="small", config={"maxclients": 20}) as small:
    with redis.Redis.from_url(small.url) as client, client.pubsub() as shared:
        names = [f"room:{number}" for number in range(20_000)]
        shared.subscribe(*names)
        rooms = max((shared.get_message(timeout=5)["data"] for _ in names), default=0)

        users = []
        try:
            while True:
                (own := client.pubsub()).subscribe("room:0")
                users.append(own)
        except redis.exceptions.MaxConnectionsError:
            full = "the client's pool"
        except redis.ConnectionError:  # "max number of clients reached"
            full = "the server"

print(f"Users with a connection each, until {full} was full: {len(users)}")
print(f"Rooms on one connection: {rooms:,}")

# %% [markdown] tags=["answer"]
"""
With a `PubSub` each, fewer than 20, and then nothing else in the shop can connect either. But a subscription is not a connection: a single one held 20,000. A worker should have **one** subscribed connection, and pass messages on to its users itself.
"""

# %% tags=["claim"]
assert len(users) < 20 and full == "the server" and rooms == 20_000
assert redis.asyncio.Redis.from_url(server.url).connection_pool.max_connections == 100

# %% [markdown]
"""
Here is the simplest worker with one subscribed connection. It hears every room, by a pattern.
"""


# %%
class SharedWorker:
    def __init__(self, client):
        self.client, self.rooms = client, {}

    async def serve(self, websocket, room):
        self.rooms.setdefault(room, set()).add(websocket)
        try:
            async for text in websocket:
                await self.client.publish(f"room:{room}", text)
        finally:
            self.rooms[room].remove(websocket)

    async def run(self):
        async with self.client.pubsub(ignore_subscribe_messages=True) as pubsub:
            await pubsub.psubscribe("room:*")  # PSUBSCRIBE room:*
            async for message in pubsub.listen():
                room = message["channel"].decode().removeprefix("room:")
                for member in list(self.rooms.get(room, ())):
                    await member.send(message["data"].decode())


# %%
broker = lab.server(name="shared")  # with no other workers on it
chat, r = lab.chat(broker, SharedWorker), broker.client()
cy, di = chat.join("Cy", "A", room="help"), chat.join("Di", "B", room="help")
lab.wait_until(lambda: r.publish("room:nobody", "") == 2)  # both workers are listening

cy.say("Where is my tea?")
lab.wait_until(lambda: cy.messages and di.messages)
lab.show.side_by_side(cy, di)

# %% [markdown]
"""
It works, and has three faults, one for each exercise that is left.

### Hear only your own rooms

With that pattern, every worker gets every message of the whole site. The server pays for each copy, and also tests each `PUBLISH` against every pattern that anyone holds, so a pattern for each room is no cure. These are its own timings.
"""


# %% tags=["varying"]
def cost(subscribers=0, patterns=0):
    with lab.server(name="bench") as bench, bench.client(max_connections=subscribers + 2) as client:
        ears = [client.pubsub() for _ in range(subscribers + 1)]
        for ear in ears[1:]:
            ear.subscribe("room:a")
            ear.get_message(timeout=5)
        ears[0].psubscribe("unused", *(f"room:{number}:*" for number in range(patterns)))
        lab.wait_until(lambda: client.pubsub_numpat() > patterns)
        for _ in range(200):
            client.publish("room:a", "hello")
        return client.info("commandstats")["cmdstat_publish"]["usec_per_call"]  # INFO commandstats


costs = {f"fan-out to {count}": cost(subscribers=count) for count in (1, 10, 100)}
costs |= {f"other patterns: {count:,}": cost(patterns=count) for count in (1000, 20_000)}
lab.show.bars({"Server time for one PUBLISH, in microseconds": costs})

# %% tags=["claim"]
assert costs["other patterns: 20,000"] > costs["fan-out to 1"]

async with server.async_client() as client, client.pubsub() as pubsub:
    (unconnected,) = await asyncio.gather(pubsub.get_message(), return_exceptions=True)
    await pubsub.connect()
    assert isinstance(unconnected, RuntimeError) and await pubsub.get_message(timeout=0.01) is None

    await pubsub.subscribe("a", "b")
    await pubsub.unsubscribe()
    assert set(pubsub.channels) == {b"a", b"b"}
    assert [(await pubsub.get_message(timeout=5))["data"] for _ in range(4)] == [1, 2, 1, 0]
    assert not pubsub.channels

    readers = (pubsub.get_message(timeout=0.2) for _ in range(2))
    assert RuntimeError in map(type, await asyncio.gather(*readers, return_exceptions=True))

# %% [markdown]
"""
Exact channels are looked up by name, so those that do not match cost next to nothing. So subscribe by name, to the rooms that have someone in them.

Only one task may read a `PubSub`, and life is simplest if only that task touches it at all. Users will come and go in a plain table, and the reading task will bring the subscriptions into line between reads.

### Exercise 2: `Rooms`

`join` and `leave` only keep the table, and `members` returns a list of who is in a room, which may be empty. `sync` makes `pubsub` subscribed to `room:<room>` for exactly the occupied rooms, and sends nothing if it is already. *About twenty lines.*

- Keep your own record of what you have subscribed to, since redis-py's own, `pubsub.channels`, keeps a channel until you have read the confirmation of its `unsubscribe`. After a reconnect, `sync` is given a new `PubSub`.
- Users may join or leave during any `await`. The next `sync` must catch up with them.
- `unsubscribe()` with no names drops every channel.
"""


# %% tags=["stub"]
class Rooms:
    def __init__(self):
        raise NotImplementedError

    def join(self, room, member):
        raise NotImplementedError

    def leave(self, room, member):
        raise NotImplementedError

    def members(self, room):
        raise NotImplementedError

    async def sync(self, pubsub):
        raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. Keep two things: who is in each room, and which rooms you have subscribed to.
2. `sync` subscribes to the occupied rooms that it has not yet, and unsubscribes from the rest. Given a different `pubsub`, it has subscribed to nothing.
3. `leave` deletes a room that has become empty. In `sync`, take the differences between `set(self.by_room)` and `self.subscribed`, both ways, and act on each room in them.
"""


# %% tags=["solution"]
class Rooms:
    def __init__(self):
        self.by_room, self.pubsub, self.subscribed = {}, None, set()

    def join(self, room, member):
        self.by_room.setdefault(room, set()).add(member)

    def leave(self, room, member):
        self.by_room[room].remove(member)
        if not self.by_room[room]:
            del self.by_room[room]

    def members(self, room):
        return list(self.by_room.get(room, ()))

    async def sync(self, pubsub):
        if pubsub is not self.pubsub:
            self.pubsub, self.subscribed = pubsub, set()
        wanted = set(self.by_room)
        for room in wanted - self.subscribed:
            await pubsub.subscribe(f"room:{room}")
        for room in self.subscribed - wanted:
            await pubsub.unsubscribe(f"room:{room}")
        self.subscribed = wanted


# %% [markdown] tags=["why"]
"""
The table says what is wanted, and `sync` makes it so. Joining therefore cannot fail, even while the broker is down, and a reconnect is no special case. `wanted` is a copy, because users may come and go during each `await`. With many thousands of rooms, add a flag that skips the comparison when nothing has changed.
"""

# %% [markdown]
"""
### A phone in a tunnel

Eve and Flo are on the same worker, in different rooms. Eve's phone stops reading, while her room is busy.
"""

# %% [markdown] tags=["predict"]
"""
Six messages are sent to Flo's room, three of them after Eve stalls. How many does she get?
"""

# %%
import time

numbers, stalls_after = range(1, 7), 3
with lab.server(name="tunnel") as broker, broker.client() as client:
    chat = lab.chat(broker, SharedWorker)
    eve, flo = chat.join("Eve", "A", room="busy"), chat.join("Flo", "A", room="calm")
    lab.wait_until(lambda: client.publish("room:nobody", "") == 2)
    for number in numbers:
        if number == stalls_after + 1:
            lab.wait_until(lambda: len(flo.messages) == stalls_after)
            eve.stall()
            for _ in range(100):
                client.publish("room:busy", "x" * 16_000)
        client.publish("room:calm", number)
    time.sleep(0.5)  # ample time for the rest

lab.show.timeline(numbers, {"Flo": map(int, flo.messages)}, {stalls_after: "Eve stalls"})

# %% [markdown] tags=["answer"]
"""
Three. Once Eve's socket is full, `await member.send(...)` waits, and the worker's only reader waits with it. Everyone on the worker is frozen, and in time the broker will drop the worker as a slow subscriber.
"""

# %% tags=["claim"]
assert flo.messages == ["1", "2", "3"]

# %% [markdown]
"""
### Exercise 3: `Outbox`

Give each user a queue. `put(text)` never waits: if `limit` texts are waiting already, it drops the oldest. `run` sends them to the websocket, in order, until it is cancelled. An `asyncio.Queue(limit)` has `full`, `put_nowait`, `get_nowait` and an awaitable `get`. *About ten lines.*
"""

# %% tags=["stub"]
import asyncio


class Outbox:
    def __init__(self, websocket, limit):
        raise NotImplementedError

    def put(self, text):
        raise NotImplementedError

    async def run(self):
        raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. `put` is not `async`, so it cannot wait. It only stores; `run` does the waiting.
2. Use an `asyncio.Queue(limit)`. In `put`, make room with `get_nowait` if it is `full()`.
3. `run` is `while True: await self.websocket.send(await self.queue.get())`.
"""

# %% tags=["solution"]
import asyncio


class Outbox:
    def __init__(self, websocket, limit):
        self.websocket, self.queue = websocket, asyncio.Queue(limit)

    def put(self, text):
        if self.queue.full():
            self.queue.get_nowait()
        self.queue.put_nowait(text)

    async def run(self):
        while True:
            await self.websocket.send(await self.queue.get())


# %% [markdown] tags=["why"]
"""
All the waiting now happens in a task that belongs to the slow user. This is the broker's output buffer over again, one level down, and you face the same choice when it is full: drop messages, as here, or hang up and let the browser reload.
"""

# %% [markdown]
"""
### Exercise 4: `ChatWorker`

The third fault is that `SharedWorker` dies with its broker. Build a worker with none of the three, from your `Rooms` and `Outbox`. The check connects 200 users to two workers, stalls one, and restarts the broker. *About forty lines.*

- `serve` gives the user an `Outbox` with a limit of 100, and runs it in a task. It keeps the outbox in `Rooms`, and in a set of all the outboxes, until the user leaves; then it cancels the task.
- `serve` also publishes what the user types, or tells the user that it could not.
- `run` owns the only `PubSub`. Call `await pubsub.connect()` first, so that you can read with no subscription. Then `sync`, `await pubsub.get_message(timeout=0.05)`, deliver, and repeat.
- This `client` never reconnects in silence: while the broker is down, it raises `redis.ConnectionError`. No user may be disconnected for that. Keep trying, several times a second, and after the first `sync` of a new connection, send every user a notice that starts with `*`.
"""

# %% tags=["stub"]
import asyncio

import redis


class ChatWorker:
    def __init__(self, client):
        raise NotImplementedError

    async def serve(self, websocket, room):
        raise NotImplementedError

    async def run(self):
        raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. `serve` looks after one user: an `Outbox`, a place in `Rooms`, and publishing. `run` alone touches the `PubSub`.
2. `run` has two loops, as in lesson 09. The inner one calls `rooms.sync(pubsub)` and then `get_message(timeout=0.05)`. The outer one catches `redis.ConnectionError`.
3. Begin each `PubSub` with `await pubsub.connect()`. After its first `sync`, unless it is the first `PubSub`, `put` the notice in every outbox. In `serve`, put the `try` around `publish` alone.
"""

# %% tags=["solution"]
import asyncio

import redis


class ChatWorker:
    def __init__(self, client):
        self.client, self.rooms, self.everyone = client, Rooms(), set()

    async def serve(self, websocket, room):
        outbox = Outbox(websocket, 100)
        sender = asyncio.create_task(outbox.run())
        self.rooms.join(room, outbox)
        self.everyone.add(outbox)
        try:
            async for text in websocket:
                try:
                    await self.client.publish(f"room:{room}", text)
                except (redis.ConnectionError, redis.TimeoutError):
                    outbox.put("* That may not have been sent. Please try again.")
        finally:
            self.everyone.remove(outbox)
            self.rooms.leave(room, outbox)
            sender.cancel()

    async def run(self):
        interrupted = False
        while True:
            try:
                async with self.client.pubsub() as pubsub:
                    await pubsub.connect()
                    await self.rooms.sync(pubsub)
                    for outbox in self.everyone if interrupted else ():
                        outbox.put("* Reconnected. You may have missed messages.")
                    await self.deliver(pubsub)
            except (redis.ConnectionError, redis.TimeoutError):
                interrupted = True
                await asyncio.sleep(0.2)

    async def deliver(self, pubsub):
        while True:
            await self.rooms.sync(pubsub)
            message = await pubsub.get_message(ignore_subscribe_messages=True, timeout=0.05)
            if message:
                room = message["channel"].decode().removeprefix("room:")
                for outbox in self.rooms.members(room):
                    outbox.put(message["data"].decode(errors="replace"))
                await asyncio.sleep(0)  # lets the outboxes run during a burst


# %% [markdown] tags=["why"]
"""
Each part fails alone: a slow user fills one outbox, a failed publish troubles one speaker, and a lost broker costs a gap that everyone is told about. It relies on a client that does not retry, as those from `from_url` do not. One gap is left: for 0.05 s or so after the first user enters a room, the worker is not yet subscribed. Before production, greet a user only after the confirmation, add the heartbeat from [lesson 09](09_reconnects.ipynb), check who may join which room, and limit the size and rate of what users send.
"""

# %% [markdown]
"""
Here is your chat. Talk, then run `server.restart()` in a new cell, and talk again.
"""

# %%
chat = lab.chat(server, ChatWorker)
lab.show.side_by_side(chat.join("Gus", "A", room="tea"), chat.join("Hana", "B", room="tea"))

# %% [markdown]
"""
## Recap

- Workers meet at the broker: publish what users say, and deliver what the channel brings.
- One subscribed connection for each worker, on exactly its occupied rooms.
- One bounded queue for each user, so that the reader never waits.
- After a gap, subscribe again and say so.

**Questions**

1. 50,000 users on ten workers: how many subscribed connections does the broker see?
2. A room has 1,000 users, spread over those workers. What does `PUBLISH` return?
3. The chat outgrows one server. What would you change?
"""

# %% [markdown] tags=["answer"]
"""
1. Ten.
2. At most 10. The workers do the rest of the fan-out.
3. Use sharded channels on a cluster. Exact names make that possible, as patterns would not.
"""

# %% [markdown]
"""
**Challenge.** Replace the notice with the missed messages themselves. Keep each room's last thousand in a stream, and have each user catch up from the last id that it was sent.

Next: [14. The incident room](14_incident_room.ipynb).
"""
