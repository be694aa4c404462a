# %% [markdown]
"""
# 13. Chat capstone: can I build it?

The shop wants a support chat, in which customers and agents meet in rooms. In this lesson you build it, one piece at a time.

Each browser keeps a **WebSocket** open: a connection over which either side can send text at any time. The process that holds those connections is a **worker**. A worker spends most of its time waiting, so ours use asyncio. While one piece of code waits at an `await`, the others carry on.

Here is a whole worker. Its `serve` method runs once for each user. `async for` yields each text that the user types, and ends when the user leaves. `send` writes to a user's window.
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


# %% [markdown]
"""
A busy site runs several workers, and a **load balancer** sends each user to one of them. `lab.chat` starts two workers, A and B, on real sockets, and lets us choose a worker for each user. Its chat windows are live, so you can type in them.
"""

# %% [markdown] tags=["predict"] name="two-workers"
"""
A chat runs on two worker processes. Each worker keeps a dict of rooms, and sends what a user types to every member of that room in the dict. A customer on worker A and an agent on worker B join the same room. Who sees what the customer types?

- [x] The customer alone
  The message was seen by: customer.
- [ ] The customer and the agent
  The room has the same name on both workers, but each process has a dict of its own.
- [ ] Nobody but the agent
  Many chats skip the speaker, but this one sends to every member that it knows of. The question is which it knows of.
"""

# %%
chat = lab.chat(server, LocalWorker, name="local")
customer, agent = chat.join("customer", worker="A"), chat.join("agent", worker="B")
customer.say("Where is my tea?")
lab.wait_until(lambda: customer.messages)

seen = {"customer": customer.messages, "agent": agent.messages}
lab.show.side_by_side(customer, agent)

# %% tags=["observe"]
f"The message was seen by: {', '.join(who for who, texts in seen.items() if texts) or 'nobody'}."

# %% [markdown] tags=["answer"]
"""
Each worker knows only its own connections. On worker A, the customer is the room's only member, so she talks to herself.

This design passes every test on a laptop, where there is one worker. It fails on the day that the shop starts a second.
"""

# %% [markdown]
"""
## A room is a channel

The workers need a place to meet, which is what a broker is for. Give each room a channel on the Pub/Sub server, named `room:<room>`. A worker publishes there what its users type, and delivers to them only what it hears there. It then makes no difference who is on which worker.

A worker must now wait for two things at once: the browser, and the channel. In asyncio, `create_task` starts a **task**, which runs in the background, and `cancel` ends it. Below, a task listens to a channel and puts what it hears in a queue, while the main code is free to publish.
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
The task passed on the confirmation as well as the message, and the payload is in bytes. A user should see only messages, and should see them as text.

### Exercise 1: `bridge`

Serve one user, by joining their WebSocket to their room's channel. `client` is an asyncio client. *About twelve lines.*

- Publish each text from `websocket` on `room:<room>`.
- Send the user each message from that channel, as a `str`.
- When the user leaves, leave no subscription behind.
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
The speaker's own message comes back through the channel, like anyone else's. So all the users in a room see its messages in the same order.

A user may close the browser, or may simply lose the link. Either way, `finally` cancels the task, and `async with` closes the `PubSub`.

The text goes through unchanged. It is the web page's job to show it as text, and never as HTML.
"""

# %% [markdown]
"""
These two windows run on your `bridge`, on different workers. Type in one, and watch the other. Run the cell again whenever you change your code.
"""

# %%
chat = lab.chat(server, bridge, name="bridge")
lab.show.side_by_side(chat.join("Ana", worker="A"), chat.join("Bo", worker="B"))

# %% [markdown]
"""
That is a working chat, for a few dozen users at a time. Each of them holds a connection to the broker, so a busy site needs one more step: a single subscribed connection in each worker, which all of its users share. The rest of the lesson builds that.
"""

# %% [markdown]
"""
## Going further

### A connection for each user

Your bridge makes a `PubSub` for every user, and each `PubSub` holds a connection to the broker. That runs into two limits.

The first is in the client. redis-py takes its connections from a **pool**, and in redis-py 8 the pool stops at 100, as [lesson 09](09_reconnects.ipynb) shows. You can raise that.

The second is the server's own limit, `maxclients`, which is 10,000 by default. Here we set it to 20, and add users until something refuses.
"""

# %%
import redis

users = []
with lab.server(name="small", config={"maxclients": 20}) as small:
    with redis.Redis.from_url(small.url) as client:
        try:
            while True:
                (own := client.pubsub()).subscribe("room:0")
                users.append(own)
        except redis.exceptions.MaxConnectionsError:
            full = "the client's pool"
        except redis.ConnectionError:  # "max number of clients reached"
            full = "the server"

print(f"Users with a connection each, until {full} was full: {len(users)}")

# %% tags=["claim"]
assert len(users) <= 20 and full == "the server"
assert redis.asyncio.Redis.from_url(server.url).connection_pool.max_connections == 100

# %% [markdown]
"""
Once the chat has filled the server, nothing else in the shop can connect either. What does the same limit mean for the number of rooms?
"""

# %% [markdown] tags=["predict", "number"] name="rooms-on-a-small-server"
"""
A server has `maxclients` set to 20. One redis-py `PubSub` asks to subscribe to 20,000 different channels. How many subscriptions does it end up with?

- [x] 20,000
  The `PubSub` holds 20,000 subscriptions.
- [ ] 18 to 20
  `maxclients` counts connections, and a `PubSub` uses the same connection for all of its channels.
- [ ] 100
  That is the limit of redis-py's pool of connections. A `PubSub` takes only one of them.
- [ ] 0
  The server does not refuse the command. `maxclients` puts no limit on subscriptions.
"""

# %%
with lab.server(name="small", config={"maxclients": 20}) as small:
    with redis.Redis.from_url(small.url) as client, client.pubsub() as shared:
        names = [f"room:{number}" for number in range(20_000)]
        shared.subscribe(*names)
        # Each confirmation counts the subscriptions so far.
        held = max((shared.get_message(timeout=5)["data"] for _ in names), default=0)

print(f"Subscriptions: {held:,}")

# %% tags=["observe"]
f"The `PubSub` holds {held:,} subscriptions."

# %% [markdown] tags=["answer"]
"""
A subscription is not a connection. One connection can hold a great many subscriptions, and `maxclients` counts it once.

So the bridge's trouble is not its number of rooms. It is that each user has a `PubSub` of their own.
"""

# %% [markdown]
"""
`maxclients` counts connections, and not subscriptions. So a worker should have **one** subscribed connection, and should pass each message on to its users itself.

Here is the simplest such worker. `serve` records who is in which room, and publishes what they type. `run` holds the only `PubSub`. It hears every room, through a pattern, and sends each message to that room's members.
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


# %% [markdown]
"""
Cy and Di are on different workers, as the customer and the agent were.
"""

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
The message crossed from one worker to the other. But `SharedWorker` has three faults, and each of the remaining exercises mends one.

### Hear only your own rooms

The first fault is the pattern. With `room:*`, every worker gets every message of the whole site, even for rooms in which it has no users. That is fan-out, and the server pays for each copy.

A pattern for each room would be no cure, because the server tests each `PUBLISH` against every pattern that anyone holds.

We can measure both costs. This function gives a fresh server some subscribers and some patterns, and publishes 200 times. It returns the server's own timing of one `PUBLISH`.
"""


# %%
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


# %% [markdown]
"""
The first three bars add subscribers to the channel. The last two add patterns, none of which matches it.
"""

# %% tags=["varying"]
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
Patterns cost time even when they do not match. Exact channels are looked up by name, so those that do not match cost next to nothing. A worker should therefore subscribe by name, to just the rooms in which it has users.

Exact names also leave room to grow. If the chat outgrows one server, it can move to a cluster's [sharded channels](04_sharded_channels.ipynb). Those have commands of their own, `SPUBLISH` and `SSUBSCRIBE`, and no patterns.

The subscriptions must now change as users come and go. But only one task may read a `PubSub`, and life is simplest if only that task touches it at all. So users will join and leave in a plain table. Between reads, the reading task will compare that table with its subscriptions, and mend any difference.

Subtracting one set from another makes that comparison.
"""

# %%
occupied, subscribed = {"tea", "mugs"}, {"tea", "cups"}

print("To subscribe to:", occupied - subscribed)
print("To unsubscribe from:", subscribed - occupied)

# %% [markdown]
"""
Where should `subscribed` come from? redis-py keeps a record in `pubsub.channels`, but that record runs late. A channel stays in it until you have read the confirmation of its `unsubscribe`.
"""

# %%
async with server.async_client() as client, client.pubsub() as pubsub:
    await pubsub.subscribe("room:cups")
    await pubsub.get_message(timeout=5)

    await pubsub.unsubscribe("room:cups")  # UNSUBSCRIBE room:cups
    print("After unsubscribing:", list(pubsub.channels))

    await pubsub.get_message(timeout=5)
    print("After reading the confirmation:", list(pubsub.channels))

# %% [markdown]
"""
If someone entered that room between those two moments, `pubsub.channels` would say that there is nothing to do, and the room would stay silent.

### Exercise 2: `Rooms`

Write the table of who is in which room, and the method that brings the subscriptions into line with it. *About twenty lines.*

- `join` and `leave` only keep the table.
- `members` returns a list of who is in a room. The list may be empty.
- `sync` makes `pubsub` subscribed to `room:<room>` for exactly the occupied rooms. If that is so already, it sends nothing.

Four things can catch you out:

- `pubsub.channels` runs late, so keep your own record of what you have subscribed to.
- After a reconnect, `sync` is given a new `PubSub`, which has no subscriptions.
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
The table says what is wanted, and `sync` makes it so. Joining only changes the table, so it cannot fail, even while the broker is down. A reconnect needs little extra code: a new `PubSub` starts with an empty record, and the same comparison subscribes to every room.

`wanted` is a copy of the occupied rooms, because users may come and go during each `await`. The next `sync` picks up those changes.

With many thousands of rooms, add a flag that skips the comparison when nothing has changed.
"""

# %% [markdown]
"""
### A phone in a tunnel

Next, think of a user who stops reading, as a phone does in a tunnel. We say that the user **stalls**. Whatever is sent to that user piles up in their connection, which has room for only so much.

To see when a connection is full, the experiment needs the worker's end of it. This worker is `SharedWorker`, except that it notes each room's latest WebSocket where we can look at it.
"""

# %%
sockets = {}


class WatchedWorker(SharedWorker):
    async def serve(self, websocket, room):
        sockets[room] = websocket
        await super().serve(websocket, room)


# %% [markdown] tags=["predict", "number"] name="eve-and-flo"
"""
A worker has one task that reads its subscription, and calls `await member.send(...)` for each member of a message's room. Eve and Flo are on that worker, in different rooms. Flo gets three messages. Then Eve stops reading, and 1.6 MB is sent to her room, far more than her connection holds. Three more messages are then published for Flo. Eve stays stalled. How many of the six messages does Flo get?

- [x] 3
  Flo got 3 of her 6 messages.
- [ ] 6
  An `await` lets other tasks run. But the task that is waiting for Eve is the very one that delivers to Flo.
- [ ] 4 to 5
  The worker reads in order, and all of Eve's messages come before Flo's fourth.
"""

# %%
numbers, stalls_after = range(1, 7), 3
sockets.clear()
with lab.server(name="tunnel") as broker, broker.client() as client:
    chat = lab.chat(broker, WatchedWorker)
    eve, flo = chat.join("Eve", "A", room="busy"), chat.join("Flo", "A", room="calm")
    lab.wait_until(lambda: len(sockets) == 2 and client.publish("room:nobody", "") == 2)
    for number in numbers:
        if number == stalls_after + 1:
            lab.wait_until(lambda: len(flo.messages) == stalls_after)
            eve.stall()
            for _ in range(100):
                client.publish("room:busy", "x" * 16_000)
        client.publish("room:calm", number)

    # Wait until Flo has everything, or Eve's connection can take no more.
    lab.wait_until(lambda: len(flo.messages) == len(numbers) or sockets["busy"].paused)
    flo_got = [int(text) for text in flo.messages]

lab.show.bars({"Flo's messages": {"published": len(numbers), "delivered so far": len(flo_got)}})

# %% tags=["observe"]
f"Flo got {len(flo_got)} of her {len(numbers)} messages."

# %% [markdown] tags=["answer"]
"""
Once Eve's connection is full, `await member.send(...)` waits for her to read. The task that waits there is the worker's only reader, so it reads nothing more from the broker.

Everyone on that worker is frozen, whatever their room. Their messages pile up at the broker, which in time will drop the worker as a slow subscriber.
"""

# %% tags=["claim"]
assert flo_got == [1, 2, 3]

# %% [markdown]
"""
This is the second fault: one stalled user holds up everyone on the worker. The task that reads from the broker must never wait for a user. So give each user a queue, and a task of their own that sends from it. The reader only has to put each message in the right queues.

A stalled user's queue must not grow for ever, so it needs a limit. `asyncio.Queue(limit)` has one. Its `put_nowait` and `get_nowait` never wait: they raise if the queue is full or empty. Its `get` must be awaited, and waits until there is an item.
"""

# %%
queue = asyncio.Queue(2)
queue.put_nowait("one")
queue.put_nowait("two")
print("Is it full?", queue.full())

print("Without waiting:", queue.get_nowait())  # the oldest comes out first
print("Is it full?", queue.full())
print("Waiting if need be:", await queue.get())

# %% [markdown]
"""
### Exercise 3: `Outbox`

Write one user's queue. *About ten lines.*

- `put(text)` adds a text, and never waits. If `limit` texts are waiting already, it drops the oldest.
- `run` sends the texts to the websocket, in order, until it is cancelled.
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
All the waiting now happens in `run`, in a task that belongs to the slow user. Nobody else is held up.

An outbox is to a user what [the output buffer](06_slow_subscribers.ipynb) is to a subscriber, and you face the same choice as the broker when one is full. You can drop messages, as here, or you can hang up and let the browser reload.
"""

# %% [markdown]
"""
### When the broker goes away

The third fault is that `SharedWorker` dies with its broker. When the connection breaks, `listen` raises `redis.ConnectionError`, and `run` ends for good.

A worker should catch that error, and try again with a new `PubSub`. It may have no users at that moment, and so nothing to subscribe to. An asyncio `PubSub` refuses to read until it has a connection, so open one with `connect`.

Here the first attempt finds the broker down, and the second finds it back.
"""

# %%
attempts = []
with lab.server(name="flaky") as flaky:
    async with redis.asyncio.Redis.from_url(flaky.url) as client:
        for event in (flaky.kill, flaky.restart):
            event()
            try:
                async with client.pubsub() as pubsub:
                    await pubsub.connect()
                    attempts.append(f"connected, and read {await pubsub.get_message(timeout=0.05)}")
            except redis.ConnectionError:
                attempts.append("could not connect")

attempts

# %% tags=["claim"]
assert attempts == ["could not connect", "connected, and read None"]

# %% [markdown]
"""
### Exercise 4: `ChatWorker`

Build a worker from your `Rooms` and `Outbox`, with none of the three faults: it hears only its own rooms, waits for no user, and outlives its broker. The check connects 200 users to two workers, stalls one user, and restarts the broker. *About forty lines.*

`serve` looks after one user:

- It gives the user an `Outbox` with a limit of 100, and runs that outbox in a task.
- It keeps the outbox in `Rooms`, and in a set of all the outboxes, until the user leaves. Then it cancels the task.
- It publishes what the user types, or tells the user that it could not.

`run` owns the only `PubSub`:

- It calls `await pubsub.connect()` first, so that it can read with no subscription.
- Then it repeats three steps: `sync`, `await pubsub.get_message(timeout=0.05)`, and deliver any message to its room's outboxes.

This `client` never reconnects in silence. While the broker is down, it raises `redis.ConnectionError`:

- No user may be disconnected for that.
- Keep trying to connect, several times a second.
- After the first `sync` of a new connection, send every user a notice that starts with `*`, since they may have missed messages. The very first connection counts too, if that is simpler.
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
Each failure now stays small. A slow user fills one outbox. A failed publish troubles one speaker. A lost broker costs a gap in the messages, and everyone is told about it.

The notice relies on a client that does not reconnect by itself, since the worker must see the error. Clients that are made with `from_url` behave that way.

One gap is left. For 0.05 s or so after the first user enters a room, the worker is not yet subscribed to it. Before you use this in production:

- Greet a user only after the room's subscription is confirmed.
- Add the heartbeat from [lesson 09](09_reconnects.ipynb), to find a link that has died in silence.
- Check who may join which room.
- Limit the size and the rate of what users send.
"""

# %% [markdown]
"""
Here is your chat, running on your `ChatWorker`. Type in both windows. Then run `server.restart()` in a new cell, watch for a new notice, and type again.
"""

# %%
chat = lab.chat(server, ChatWorker)
lab.show.side_by_side(chat.join("Gus", "A", room="tea"), chat.join("Hana", "B", room="tea"))

# %% [markdown]
"""
## Recap

- Workers meet at the broker. They publish what users say, and deliver what the channel brings.

From "Going further":

- Each worker has one subscribed connection, which holds exactly its occupied rooms.
- Each user has a queue with a limit, so that the worker's reader never waits for a user.
- After a gap, subscribe again, and tell the users.

Four questions, to see what has stuck. All but the third draw on "Going further".
"""

# %% [markdown] tags=["question"] name="fifty-thousand-users"
"""
A chat has 50,000 users on ten workers. Each worker has users in 500 rooms, and subscribes to those rooms by name on its one `PubSub`. How many subscribed connections does the broker see?

- [x] 10 connections
  Each worker has one, however many users and rooms it has.
- [ ] 5,000 connections
  That is the number of subscriptions. All of a worker's subscriptions share one connection.
- [ ] 50,000 connections
  Those are the WebSockets, which end at the workers. The broker never sees them.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap, recap.client() as probe:
    fleet = [probe.pubsub() for _ in range(10)]
    for each in fleet:
        each.subscribe(*(f"room:{n}" for n in range(500)))
    lab.wait_until(lambda: probe.publish("room:499", "") == 10)
    assert [int(each["sub"]) for each in probe.client_list("pubsub")] == [500] * 10

# %% [markdown] tags=["question"] name="a-crowded-room"
"""
A chat has ten workers, and each subscribes by name to its occupied rooms on one `PubSub`. One room has 1,000 users, who happen to be on four of the workers. What does a `PUBLISH` to that room return?

- [x] 4
  The broker sends one copy to each subscribed worker, and the workers do the rest of the fan-out.
- [ ] 10
  That would be so with the pattern `room:*`. By name, a worker with nobody in the room is not subscribed.
- [ ] 1
  It counts neither channels nor successes. Each worker's subscription counts separately.
- [ ] 1,000
  The broker counts subscriptions, and knows nothing of the users behind them.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap:
    for each in range(10):
        recap.console(name=f"worker {each}").send("SUBSCRIBE room:a" + " room:big" * (each < 4))
    assert recap.client().publish("room:big", "hello") == 4

# %% [markdown] tags=["question"] name="a-quicker-echo"
"""
A worker publishes what its users type, and delivers what their room's channel brings. To make the chat feel quicker, you also send each text straight back to its speaker. What does the speaker see?

- [x] The text, followed by a second copy
  The worker is subscribed to the room, so it hears its own publish, and delivers that as well.
- [ ] The text just once, but sooner
  That would need the broker to skip the worker that published. It sends to every subscriber.
- [ ] The text, over and over for ever
  A loop would need the worker to publish what it hears. It publishes only what users type.
"""


# %% tags=["claim"]
class Eager(SharedWorker):
    async def serve(self, websocket, room):
        self.rooms[room] = {websocket}
        async for text in websocket:
            await websocket.send(text)
            await self.client.publish(f"room:{room}", text)


with lab.server(name="recap") as recap, recap.client() as probe:
    speaker = lab.chat(recap, Eager).join("Ivo", "A", room="a")
    lab.wait_until(lambda: probe.publish("room:nobody", "") == 2)
    speaker.send("hello")
    lab.wait_until(lambda: len(speaker.messages) >= 2)
    probe.publish("room:a", "end")
    lab.wait_until(lambda: "end" in speaker.messages)
    assert speaker.messages == ["hello", "hello", "end"]

# %% [markdown] tags=["question"] name="moving-to-shards"
"""
A chat outgrows one server, and moves to sharded channels, so its workers now publish with `SPUBLISH`. How must a worker subscribe, to hear its users' rooms?

- [x] With `SSUBSCRIBE`, to each room's name
  Sharded channels work by name only, so a worker that already keeps a table of its rooms is ready for them.
- [ ] With `SSUBSCRIBE`, to `room:*`
  `SSUBSCRIBE` takes names, so the star would be just one more byte.
- [ ] With `PSUBSCRIBE`, to the pattern `room:*`
  Patterns are tested only against ordinary channels. They never hear an `SPUBLISH`.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap, recap.client() as probe:
    for each in ("SSUBSCRIBE room:*", "PSUBSCRIBE room:*"):
        recap.console(name=each).send(each)
    assert probe.spublish("room:a", "hello") == 0
    recap.console(name="by name").send("SSUBSCRIBE room:a")
    assert probe.spublish("room:a", "hello") == 1

# %% [markdown]
"""
**Challenge.** Replace the notice with the missed messages themselves. Keep each room's last thousand messages in a [stream](12_lists_and_streams.ipynb), and have each user catch up from the id of the last message that they were sent.
"""
