from answers import Right, Wrong

ANSWERS = {
    "pager_patterns": [
        Right("def pager_patterns(): return (b'payment[s]:*', 'orders:?*:failed')"),
        Wrong("overlap", "its own copy", "orders:*:failed", "*:failed"),
        Wrong("missed", "any length", "orders:*:failed", "orders:??:failed"),
        Wrong("too broad", "payments-test", "payments:*", "payments*"),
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
            "gave up early",
            "Read again",
            """
            def next_message(pubsub, timeout):
                message = pubsub.get_message(ignore_subscribe_messages=True, timeout=timeout)
                return message and message["data"]
            """,
        ),
        Wrong(
            "timed out",
            "waits for ever",
            """
            def next_message(pubsub, timeout):
                for message in pubsub.listen():
                    if "message" in message["type"]:
                        return message["data"]
            """,
        ),
        Wrong("message skipped", "`pmessage`", ', "pmessage")', ",)"),
        Wrong(
            "message skipped",
            "empty payload",
            "if message and",
            'if message and message["data"] and',
        ),
        Wrong("timeout restarted", "whole call", "timeout=left", "timeout=timeout"),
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
        Wrong("UnicodeDecodeError", "not text", "except Exception", "except json.JSONDecodeError"),
        Wrong(
            "RuntimeError", "raise anything", "except Exception", "except (ValueError, KeyError)"
        ),
        Wrong("good message not handled", "`json.loads`", "json.loads(", "("),
        Wrong("bare except", "Ctrl+C", "except Exception", "except"),
    ],
}
