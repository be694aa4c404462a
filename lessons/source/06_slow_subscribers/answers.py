from lab.testing import Right, Wrong

ANSWERS = {
    "slow_subscribers": [
        Right("""
            async def slow_subscribers(client, threshold):
                rows = await client.client_list()
                sizes = {row["name"]: int(row["omem"]) for row in rows if "P" in row["flags"]}
                return sorted((n for n in sizes if sizes[n] > threshold), key=lambda n: -sizes[n])
        """),
        Wrong(
            "names the slow subscribers",
            mistake="not a subscriber",
            says="TYPE pubsub",
            change={'_type="pubsub"': ""},
        ),
        Wrong(
            "names the slow subscribers",
            mistake="subscriber missed",
            says="`ping`",
            change={"if int(": 'if "subscribe" in each["cmd"] and int('},
        ),
        Wrong(
            "names the slow subscribers",
            mistake="wrong order",
            says="not strings",
            change={'each: int(each["omem"])': 'each: each["omem"]'},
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
        Wrong(
            "publishes a key that expires",
            mistake="no expiry",
            says="one command",
            change={", ex=ttl)": "); client.expire(key, ttl)"},
        ),
        Wrong(
            "publishes a key that expires",
            mistake="overwritten",
            says="a new one",
            change={"{uuid.uuid4()}": "{channel}"},
        ),
        Wrong(
            "publishes a key that expires",
            mistake="announced too soon",
            says="Store, then",
            change={"    client.set": "    client.publish(channel, key)\n    client.set"},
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
        Wrong(
            "survives a burst",
            mistake="stopped reading",
            says="never wait",
            change={"if inbox.full():": "if False:"},
        ),
        Wrong(
            "survives a burst",
            mistake="newest lost",
            says="`join`",
            change={"    worker.join()\n": ""},
        ),
        Wrong(
            "survives a burst",
            mistake="unbounded",
            says="your own memory",
            change={"queue.Queue(capacity)": "queue.Queue()"},
        ),
        Wrong(
            "survives a burst",
            mistake="newest lost",
            says="the oldest",
            change={"inbox.get_nowait()\n": "dropped += 1; continue\n"},
        ),
    ],
}
