from lab.testing import Right, Wrong

_SORT = 'behind.sort(key=lambda each: int(each["omem"]), reverse=True)'

ANSWERS = {
    "slow_subscribers": [
        Right("""
            async def slow_subscribers(client, threshold):
                rows = await client.client_list()
                sizes = sorted((-int(r["omem"]), r["name"]) for r in rows if "P" in r["flags"])
                return tuple(name for size, name in sizes if -size > threshold)
        """),
        Wrong("names the subscribers that are behind", change={"> threshold": "> 1_000_000"}),
        Wrong(
            "puts the worst first",
            says="not strings",
            change={'each: int(each["omem"])': 'each: each["omem"]'},
        ),
        Wrong("puts the worst first", says="largest first", change={_SORT: "behind.reverse()"}),
        Wrong("counts only a buffer over the threshold", change={"> threshold": ">= threshold"}),
        Wrong("counts only a buffer over the threshold", change={"omem": "tot-mem"}),
        Wrong(
            "finds every kind of subscriber",
            change={"if int(": 'if "subscribe" in each["cmd"] and int('},
        ),
        Wrong("names no other client", says="TYPE pubsub", change={'_type="pubsub"': ""}),
        Wrong(
            "tells namesakes apart",
            source="""
            def slow_subscribers(client, threshold):
                found = [(each["name"], int(each["omem"])) for each in client.client_list("pubsub")]
                behind = {name: size for name, size in found if size > threshold}
                return sorted(behind, key=behind.get, reverse=True)
        """,
        ),
        Wrong(
            "finds every kind of subscriber", change={"if int(": 'if each["flags"] == "P" and int('}
        ),
        Wrong(
            "names them all, however many",
            change={"for each in behind]": "for each in behind[:10]]"},
        ),
    ],
    "publish_by_reference": [
        Right("""
            import secrets
            def publish_by_reference(client, channel, payload, ttl):
                name = secrets.token_hex()
                pipe = client.pipeline().publish(channel, name).set(name, payload)
                pipe.expire(name, ttl).execute()
        """),
        Right(change={"uuid.uuid4()": "client.incr('serial')"}),
        Wrong(
            "publishes the name of a key",
            mistake="payload published",
            change={"channel, key": "channel, payload"},
        ),
        Wrong(
            "stores the payload there",
            says="type is list",
            change={
                "set(key, payload, ex=ttl)": "pipeline().rpush(key, payload).expire(key, ttl).execute()"
            },
        ),
        Wrong("uses a new key each time", change={"uuid.uuid4()": "hash(payload)"}),
        Wrong(
            "uses a new key each time",
            says="vary too little",
            change={"import uuid": "serial = iter(range(1000))", "uuid.uuid4()": "next(serial)"},
        ),
        Wrong("lets it expire after ttl seconds", change={"ex=ttl": "ex=600"}),
        Wrong(
            "stores before it publishes",
            says="Store, then",
            change={
                "    client.publish(channel, key)": "",
                "    client.set": "    client.publish(channel, key); client.set",
            },
        ),
        Wrong(
            "never leaves it without an expiry",
            says="one command",
            change={", ex=ttl)": "); client.expire(key, ttl)"},
        ),
        Wrong("uses a new key each time", change={"uuid.uuid4()": "uuid.uuid4().hex[:5]"}),
        Right("""
            import random
            def publish_by_reference(client, channel, payload, ttl):
                while not client.set(key := f"p:{random.randrange(9999)}", payload, ex=ttl, nx=True):
                    pass
                client.publish(channel, key)
        """),
        Wrong(
            "never leaves it without an expiry",
            says="Nobody listens",
            change={"(channel, key)": "(channel, key) or client.persist(key)"},
        ),
    ],
    "drain": [
        Right("""
            import asyncio, collections
            async def drain(pubsub, handle, capacity):
                waiting, over, dropped = collections.deque(maxlen=capacity), False, 0
                async def work():
                    while waiting or not over:
                        if waiting:
                            await asyncio.to_thread(handle, waiting.popleft())
                        await asyncio.sleep(0.001)
                worker = asyncio.create_task(work())
                while not over:
                    m = await pubsub.get_message(ignore_subscribe_messages=True, timeout=1)
                    over = bool(m) and m["channel"] == b"shutdown"
                    if m and not over:
                        dropped += len(waiting) == capacity
                        waiting.append(m["data"])
                await worker
                return dropped
        """),
        Wrong("handles each payload", change={"handle(payload)": "payload and handle(payload)"}),
        Wrong("never stops reading", says="never wait", change={"if inbox.full():": "if False:"}),
        Wrong(
            "handles one at a time, in order",
            mistake="several workers",
            change={"handle(payload)": "threading.Thread(target=handle, args=[payload]).start()"},
        ),
        Wrong("lets the worker finish", says="`join`", change={"    worker.join()\n": ""}),
        Wrong(
            "lets exactly capacity payloads wait",
            says="your own memory",
            change={"Queue(capacity)": "Queue(capacity + 1)"},
        ),
        Wrong(
            "lets exactly capacity payloads wait",
            says="stop marker",
            change={"    inbox.put(None)": "    inbox.full() and inbox.get(); inbox.put(None)"},
        ),
        Wrong(
            "drops the oldest",
            says="the oldest",
            change={"inbox.get_nowait()\n": "dropped += 1; continue\n"},
        ),
        Wrong(
            "drops the oldest",
            says="one payload at a time",
            change={
                "            handle(payload)": """            for each in [payload, *(inbox.get() for _ in range(inbox.qsize()))]:
                if each is None: return
                handle(each)""",
                "    inbox.put(None)": "    inbox.maxsize += 1; inbox.put(None)",
            },
        ),
        Wrong("returns the number dropped", change={"dropped += 1": "dropped = 1"}),
        Wrong("waits as long as it takes", change={"worker.join()": "worker.join(60)"}),
        Right(change={"worker.join()": "while worker.is_alive():\n        worker.join(1)"}),
    ],
}
