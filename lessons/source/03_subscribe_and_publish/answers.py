from lab.testing import Right, Wrong

ANSWERS = {
    "pager_patterns": [
        Right("def pager_patterns(): return (b'payment[s]:*', 'orders:?*:failed')"),
        Wrong(
            "rings once for each emergency",
            mistake="overlap",
            says="its own copy",
            change={"orders:*:failed": "*:failed"},
        ),
        Wrong(
            "rings once for each emergency",
            mistake="missed",
            says="any length",
            change={"orders:*:failed": "orders:??:failed"},
        ),
        Wrong(
            "rings once for each emergency",
            mistake="too broad",
            says="payments-test",
            change={"payments:*": "payments*"},
        ),
    ],
    "next_message": [
        Right("""
            import time
            def next_message(pubsub, timeout):
                start = time.time()
                while time.time() - start < timeout:
                    found = pubsub.get_message(ignore_subscribe_messages=True)
                    if found is not None:
                        return found["data"]
                    time.sleep(0.01)
        """),
        Right("""
            import asyncio
            async def next_message(pubsub, timeout):
                try:
                    async with asyncio.timeout(timeout):
                        async for message in pubsub.listen():
                            if message["type"].endswith("message"):
                                return message["data"]
                except TimeoutError:
                    return None
        """),
        Wrong(
            "returns the next message in time",
            mistake="gave up early",
            says="Read again",
            source="""
            def next_message(pubsub, timeout):
                message = pubsub.get_message(ignore_subscribe_messages=True, timeout=timeout)
                return message and message["data"]
            """,
        ),
        Wrong(
            "returns the next message in time",
            mistake="timed out",
            says="waits for ever",
            source="""
            def next_message(pubsub, timeout):
                for message in pubsub.listen():
                    if "message" in message["type"]:
                        return message["data"]
            """,
        ),
        Wrong(
            "returns the next message in time",
            mistake="message skipped",
            says="`pmessage`",
            change={', "pmessage")': ",)"},
        ),
        Wrong(
            "returns the next message in time",
            mistake="message skipped",
            says="empty payload",
            change={"if message and": 'if message and message["data"] and'},
        ),
        Wrong(
            "returns the next message in time",
            mistake="timeout restarted",
            says="whole call",
            change={"timeout=left": "timeout=timeout"},
        ),
    ],
    "route": [
        Right("""
            import json
            async def route(pubsub, handlers):
                bad, table = [], {name.encode(): call for name, call in handlers.items()}
                while True:
                    m = await pubsub.get_message(ignore_subscribe_messages=True, timeout=1)
                    if m and m["channel"] == b"shutdown":
                        return bad
                    try:
                        m and table[m["channel"]](json.loads(m["data"].decode()))
                    except Exception:
                        bad += [m["data"]]
        """),
        Wrong(
            "delivers or sets aside each message",
            mistake="UnicodeDecodeError",
            says="not text",
            change={"except Exception": "except json.JSONDecodeError"},
        ),
        Wrong(
            "delivers or sets aside each message",
            mistake="RuntimeError",
            says="raise anything",
            change={"except Exception": "except (ValueError, KeyError)"},
        ),
        Wrong(
            "delivers or sets aside each message",
            mistake="good message not handled",
            says="`json.loads`",
            change={"json.loads(": "("},
        ),
    ],
}
