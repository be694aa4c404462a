from lab.testing import Right, Wrong

_PATTERN = {"pubsub.subscribe": "pubsub.psubscribe", '== "message"': '== "pmessage"'}
_UNCLOSED = {"async with client.pubsub() as pubsub:": "if pubsub := client.pubsub():"}
_APOLOGY = 'outbox.put("* That may not have been sent. Please try again.")'
_SYNC = "await self.rooms.sync(pubsub)\n                    "

ANSWERS = {
    "bridge": [
        Right("""
            async def bridge(client, websocket, room):
                import asyncio
                async def deliver(message):
                    await websocket.send(str(message["data"], "utf-8"))
                pubsub = client.pubsub()
                await pubsub.subscribe(**{"room:" + room: deliver})
                reader = asyncio.ensure_future(pubsub.run())
                try:
                    while True:
                        await client.publish("room:" + room, await websocket.recv())
                finally:
                    reader.cancel()
                    await pubsub.aclose()
        """),
        Right(change=_PATTERN),
        Wrong(
            "publishes what the user types",
            says="await asyncio.sleep",
            change={"await client.publish": "import time; time.sleep(0.01); await client.publish"},
        ),
        Wrong("publishes what the user types", says="{room}", change={'publish(f"': 'publish("'}),
        Wrong("publishes what the user types", change={", text)": ", text.strip())"}),
        Wrong(
            "sends the room's messages as text",
            says="Decode",
            change={'.decode(errors="replace")': ""},
        ),
        Wrong(
            "sends each once, and nothing else",
            says="only what comes back",
            change={"text)\n": "text); await websocket.send(text)\n"},
        ),
        Wrong(
            "sends each once, and nothing else",
            change={'== "message"': '== "message" and message["data"]'},
        ),
        Wrong(
            "sends each once, and nothing else",
            change={'message["type"] == "message"': 'message["data"] not in (1, b"1")'},
        ),
        Wrong(
            "outlasts a quiet spell",
            change={
                "async for message in pubsub.listen()": "while message := await pubsub.get_message(timeout=60)"
            },
        ),
        Wrong("leaves no subscription", change=_PATTERN | _UNCLOSED),
        Wrong(
            "tidies up however the user leaves",
            says="frees its connection",
            change=_UNCLOSED | {"task.cancel()": "task.cancel(); await pubsub.unsubscribe()"},
        ),
        Wrong(
            "tidies up however the user leaves",
            says="loses its link",
            change=_UNCLOSED
            | {
                "finally:": "except KeyError: pass\n        else:",
                "task.cancel()": "task.cancel(); await pubsub.aclose()",
            },
        ),
    ],
    "Rooms": [
        Right("""
            class Rooms(set):
                def join(self, *pair): self.add(pair)
                def leave(self, *pair): self.discard(pair)
                def members(self, room): return {m for r, m in self if r == room}
                async def sync(self, pubsub):
                    held, wanted = getattr(pubsub, "held", set()), {"room:" + r for r, _ in self}
                    pubsub.held = wanted
                    if wanted - held:
                        await pubsub.subscribe(*(wanted - held))
                    if held - wanted:
                        await pubsub.unsubscribe(*(held - wanted))
        """),
        Wrong(
            "knows who is in each room",
            says="an empty list",
            change={"list(self.by_room.get(room, ()))": "self.by_room.get(room)"},
        ),
        Wrong(
            "knows who is in each room", says="your own set", change={"return list(": "return ("}
        ),
        Wrong(
            "keeps a table of its own",
            change={
                "class Rooms:": "class Rooms:\n    by_room = {}",
                "self.by_room, self.pubsub": "_, self.pubsub",
            },
        ),
        Wrong(
            "subscribes to the occupied rooms",
            says="room:empty",
            change={"get(room, ())": "setdefault(room, set())"},
        ),
        Wrong("unsubscribes from the empty ones", change={"del self.by_room[room]": "pass"}),
        Wrong(
            "unsubscribes from the empty ones",
            says="no names",
            change={'unsubscribe(f"room:{room}")': "unsubscribe()"},
        ),
        Wrong("sends nothing needlessly", change={"wanted - self.subscribed": "wanted"}),
        Wrong(
            "keeps its own record",
            change={
                "wanted = set": "self.subscribed = {name.decode()[5:] for name in pubsub.channels}\n        wanted = set"
            },
        ),
        Wrong(
            "catches up with changes during an await",
            says="one copy",
            change={"subscribed = wanted": "subscribed = set(self.by_room)"},
        ),
        Wrong(
            "starts afresh on a new PubSub",
            change={"pubsub is not self.pubsub": "not pubsub.connection"},
        ),
        Wrong(
            "starts afresh on a new PubSub",
            says="no subscriptions",
            change={"pubsub is not self.pubsub": "False"},
        ),
    ],
    "Outbox": [
        Right("""
            import asyncio, collections
            class Outbox:
                def __init__(self, websocket, limit):
                    self.to, self.texts = websocket, collections.deque(maxlen=limit)
                    self.ready = asyncio.Event()
                def put(self, text):
                    self.texts.append(text)
                    self.ready.set()
                async def run(self):
                    while await self.ready.wait():
                        self.ready.clear()
                        while self.texts:
                            await self.to.send(self.texts.popleft())
        """),
        Wrong("sends in order", change={"Queue(limit)": "LifoQueue(limit)"}),
        Wrong("sends in order", mistake="put waits", change={"def put": "async def put"}),
        Wrong(
            "runs until it is cancelled",
            change={
                "while True:": "sent = False\n        while self.queue.qsize() or sent:\n            sent = True"
            },
        ),
        Wrong(
            "keeps a queue of its own",
            change={
                "self.queue": "Outbox.queue",
                "await Outbox.queue.get()": "await queue.get()",
                "while True": "queue = Outbox.queue\n        while True",
            },
        ),
        Wrong("drops the oldest at the limit", change={"Queue(limit)": "Queue(20)"}),
        Wrong("drops the oldest at the limit", change={"self.queue.get_nowait()": "return"}),
        Wrong(
            "drops the oldest at the limit",
            mistake="unbounded",
            change={
                "self.queue = websocket, asyncio.Queue(limit)": "self.queue, self.limit = websocket, asyncio.Queue(), limit",
                "await self.websocket.send(await self.queue.get())": "text = await self.queue.get()\n            if self.queue.qsize() < self.limit: await self.websocket.send(text)",
            },
        ),
        Wrong(
            "can be cancelled during a send",
            says="even from `send`",
            change={
                "await self.websocket.send(await self.queue.get())": "text = await self.queue.get()\n            try: await self.websocket.send(text)\n            except: pass"
            },
        ),
        Wrong(
            "never waits for a stalled user",
            change={
                "await self.websocket.send(await self.queue.get())": "text = await self.queue.get()\n            try: await asyncio.wait_for(self.websocket.send(text), 5)\n            except TimeoutError: pass"
            },
        ),
        Wrong(
            "never waits for a stalled user",
            change={
                "await self.websocket.send(await self.queue.get())": "asyncio.create_task(self.websocket.send(await self.queue.get()))"
            },
        ),
    ],
    "ChatWorker": [
        Right("""
            import asyncio, collections, contextlib, redis
            class ChatWorker:
                def __init__(self, client):
                    self.client, self.users = client, {}
                async def serve(self, websocket, room):
                    self.users[websocket] = ("room:" + room, box := collections.deque(maxlen=100))
                    async def send():
                        while True:
                            await (websocket.send(box.popleft()) if box else asyncio.sleep(0.02))
                    task = asyncio.create_task(send())
                    try:
                        async for text in websocket:
                            try:
                                await self.client.publish("room:" + room, text)
                            except redis.RedisError:
                                await websocket.send("Not sent: " + text)
                    finally:
                        del self.users[websocket]
                        task.cancel()
                async def run(self):
                    while True:
                        with contextlib.suppress(redis.RedisError):
                            await self.session()
                        await asyncio.sleep(0.3)
                async def session(self):
                    async with self.client.pubsub() as pubsub:
                        held = {name for name, _ in self.users.values()}
                        await pubsub.subscribe("workers", *held)
                        for _, box in self.users.values():
                            box.append("* back")
                        while True:
                            for name in held ^ (wanted := {n for n, _ in self.users.values()}):
                                await (pubsub.subscribe if name in wanted else pubsub.unsubscribe)(name)
                            held, m = wanted, await pubsub.get_message(True, 0.05)
                            for name, box in self.users.values() if m else ():
                                if name.encode() == m["channel"]:
                                    box.append(m["data"].decode())
        """),
        Wrong("publishes what users type", change={'publish(f"room:': 'publish(f"'}),
        Wrong("sends the rooms' messages as text", change={"removeprefix": "lstrip"}),
        Wrong(
            "sends each once, to its own room", change={"self.rooms.members(room)": "self.everyone"}
        ),
        Wrong("reads with a short timeout", mistake="busy loop", change={", timeout=0.05": ""}),
        Wrong(
            "subscribes to new rooms while it is busy",
            change={
                "await self.rooms.sync(pubsub)\n            message =": "message =",
                "if message:": "if not message:\n                await self.rooms.sync(pubsub)\n            else:",
            },
        ),
        Wrong(
            "forgets users who leave", says="Cancel its task", change={"sender.cancel()": "pass"}
        ),
        Wrong(
            "forgets users who leave",
            says="set of all",
            change={"self.everyone.remove(outbox)": "pass"},
        ),
        Wrong(
            "carries 200 users on one PubSub each",
            change={"pubsub.connect()": 'pubsub.psubscribe("rooms:*")'},
        ),
        Wrong(
            "lets no stalled user hold others up",
            says="never wait",
            change={'outbox.put(message["data"]': 'await outbox.websocket.send(message["data"]'},
        ),
        Wrong(
            "keeps the newest 100 for a stalled user", change={"websocket, 100": "websocket, 50"}
        ),
        Wrong(
            "keeps trying, several times a second",
            mistake="no pause",
            change={"sleep(0.2)": "sleep(0)"},
        ),
        Wrong(
            "keeps trying, several times a second",
            mistake="slow retries",
            change={"sleep(0.2)": "sleep(0.8)"},
        ),
        Wrong(
            "tells a user that it could not publish",
            mistake="failure hidden",
            change={_APOLOGY: "pass"},
        ),
        Wrong(
            "tells a user that it could not publish",
            says="around `publish`",
            change={_APOLOGY: "raise"},
        ),
        Wrong(
            "announces each new connection, once subscribed",
            mistake="gap hidden",
            change={_SYNC + "for": "for"},
        ),
        Wrong(
            "can start while the broker is down",
            says="can fail too",
            change={"interrupted = False": "interrupted = not await self.client.ping()"},
        ),
    ],
}
