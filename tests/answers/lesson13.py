from answers import Right, Wrong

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
        Wrong("sent bytes", "Decode", '.decode(errors="replace")', ""),
        Wrong(
            "subscription left",
            "close the",
            "async with client.pubsub() as pubsub:",
            "if pubsub := client.pubsub():",
            "task.cancel()",
            "pass",
        ),
        Wrong(
            "wrong delivery",
            "only what comes back",
            "text)\n",
            "text); await websocket.send(text)\n",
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
        Wrong("never left", "for ever", "del self.by_room[room]", "pass"),
        Wrong("forgot after a reconnect", "no subscriptions", "pubsub is not self.pubsub", "False"),
        Wrong(
            "missed a newcomer", "one copy", "subscribed = wanted", "subscribed = set(self.by_room)"
        ),
        Wrong(
            "wrong members",
            "an empty list",
            "list(self.by_room.get(room, ()))",
            "self.by_room.get(room)",
        ),
        Wrong("chatty", "send nothing", "wanted - self.subscribed", "wanted"),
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
        Wrong("unbounded", "worker's memory", "Queue(limit)", "Queue()"),
        Wrong("newest lost", "drop the oldest", "self.queue.get_nowait()", "return"),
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
            "held up",
            "never wait",
            'outbox.put(message["data"]',
            'await outbox.websocket.send(message["data"]',
        ),
        Wrong("task left", "Cancel its task", "sender.cancel()", "pass"),
        Wrong("gap hidden", "the notice", "interrupted = True", "pass"),
        Wrong(
            "ConnectionError",
            "broker restarted",
            '                    outbox.put("* That may not have been sent. Please try again.")',
            "                    raise",
        ),
    ],
}
