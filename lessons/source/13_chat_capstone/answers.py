from lab.testing import Right, Wrong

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
        Wrong(
            "bridges a user to a room",
            mistake="sent bytes",
            says="Decode",
            change={'.decode(errors="replace")': ""},
        ),
        Wrong(
            "bridges a user to a room",
            mistake="subscription left",
            says="close the",
            change={
                "async with client.pubsub() as pubsub:": "if pubsub := client.pubsub():",
                "task.cancel()": "pass",
            },
        ),
        Wrong(
            "bridges a user to a room",
            mistake="wrong delivery",
            says="only what comes back",
            change={"text)\n": "text); await websocket.send(text)\n"},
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
            "holds the occupied rooms",
            mistake="never left",
            says="for ever",
            change={"del self.by_room[room]": "pass"},
        ),
        Wrong(
            "holds the occupied rooms",
            mistake="forgot after a reconnect",
            says="no subscriptions",
            change={"pubsub is not self.pubsub": "False"},
        ),
        Wrong(
            "holds the occupied rooms",
            mistake="missed a newcomer",
            says="one copy",
            change={"subscribed = wanted": "subscribed = set(self.by_room)"},
        ),
        Wrong(
            "holds the occupied rooms",
            mistake="wrong members",
            says="an empty list",
            change={"list(self.by_room.get(room, ()))": "self.by_room.get(room)"},
        ),
        Wrong(
            "holds the occupied rooms",
            mistake="chatty",
            says="send nothing",
            change={"wanted - self.subscribed": "wanted"},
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
        Wrong(
            "queues without waiting",
            mistake="unbounded",
            says="worker's memory",
            change={"Queue(limit)": "Queue()"},
        ),
        Wrong(
            "queues without waiting",
            mistake="newest lost",
            says="drop the oldest",
            change={"self.queue.get_nowait()": "return"},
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
                            with contextlib.suppress(redis.RedisError):
                                await self.client.publish("room:" + room, text)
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
                        await pubsub.subscribe("workers")
                        held = set()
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
        Wrong(
            "carries 200 users through faults",
            mistake="held up",
            says="never wait",
            change={'outbox.put(message["data"]': 'await outbox.websocket.send(message["data"]'},
        ),
        Wrong(
            "carries 200 users through faults",
            mistake="task left",
            says="Cancel its task",
            change={"sender.cancel()": "pass"},
        ),
        Wrong(
            "carries 200 users through faults",
            mistake="gap hidden",
            says="the notice",
            change={"interrupted = True": "pass"},
        ),
        Wrong(
            "carries 200 users through faults",
            mistake="ConnectionError",
            says="broker restarted",
            change={
                '                    outbox.put("* That may not have been sent. Please try again.")': "                    raise"
            },
        ),
    ],
}
