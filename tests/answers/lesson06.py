from answers import Right, Wrong

ANSWERS = {
    "slow_subscribers": [
        Right("""
            async def slow_subscribers(client, threshold):
                rows = await client.client_list()
                sizes = {row["name"]: int(row["omem"]) for row in rows if "P" in row["flags"]}
                return sorted((n for n in sizes if sizes[n] > threshold), key=lambda n: -sizes[n])
        """),
        Wrong("not a subscriber", "TYPE pubsub", '_type="pubsub"', ""),
        Wrong("subscriber missed", "`ping`", "if int(", 'if "subscribe" in each["cmd"] and int('),
        Wrong("wrong order", "not strings", 'each: int(each["omem"])', 'each: each["omem"]'),
    ],
    "publish_by_reference": [
        Right("""
            import secrets
            def publish_by_reference(client, channel, payload, ttl):
                name = secrets.token_hex()
                pipe = client.pipeline().publish(channel, name).set(name, payload)
                pipe.expire(name, ttl).execute()
        """),
        Wrong("no expiry", "one command", ", ex=ttl)", "); client.expire(key, ttl)"),
        Wrong("overwritten", "a new one", "{uuid.uuid4()}", "{channel}"),
        Wrong(
            "announced too soon",
            "Store, then",
            "    client.set",
            "    client.publish(channel, key)\n    client.set",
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
        Wrong("stopped reading", "never wait", "if inbox.full():", "if False:"),
        Wrong("newest lost", "`join`", "    worker.join()\n", ""),
        Wrong("unbounded", "your own memory", "queue.Queue(capacity)", "queue.Queue()"),
        Wrong("newest lost", "the oldest", "inbox.get_nowait()\n", "dropped += 1; continue\n"),
    ],
}
