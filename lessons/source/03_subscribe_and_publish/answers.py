from lab.testing import Right, Wrong

ANSWERS = {
    "pager_patterns": [
        Right("def pager_patterns(): return (b'payment[s]:*', 'orders:?*:failed')"),
        Wrong("returns a list of patterns", source="def pager_patterns(): return 'payments:*'"),
        Wrong("rings for a failed order in any region", says="any length", change={":*:": ":??*:"}),
        Wrong("rings for every payment", change={"payments:*": "payments:?*"}),
        Wrong("rings only once", says="its own copy", change={"orders:*:failed": "*:failed"}),
        Wrong("is quiet for other order events", change={":failed": ":f*ed"}),
        Wrong("is quiet for look-alikes", says="payments-test", change={"payments:*": "payments*"}),
        Wrong("is quiet for look-alikes", change={"orders:": "orders?"}),
        Wrong("is quiet for other services", change={'"]': '", "*:payments:declined"]'}),
        Wrong("is quiet for look-alikes", change={"payments:*": "[Pp]ayments:*"}),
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
            "returns the next payload",
            mistake="not the payload",
            change={'message["data"]': "message"},
        ),
        Wrong(
            "skips confirmations",
            mistake="returned a confirmation",
            change={'in ("message", "pmessage")': 'not in ("subscribe", "psubscribe")'},
        ),
        Wrong(
            "copes with hidden confirmations",
            says="read again",
            change={"        if message and": "        if not message: break\n        if"},
        ),
        Wrong("returns pattern messages too", says="`pmessage`", change={', "pmessage")': ",)"}),
        Wrong(
            "returns any payload as it is",
            says="empty payload",
            change={"if message and": 'if message and message["data"] and'},
        ),
        Wrong(
            "returns as soon as a message comes",
            mistake="returned late",
            change={
                "get_message(timeout=left)": "get_message() if pubsub.connection.can_read(0) else time.sleep(0.15)"
            },
        ),
        Wrong("returns None after the timeout", mistake="timed out", change={"=left": "=None"}),
        Wrong(
            "returns None after the timeout", mistake="waited too long", change={"=left": "=0.5"}
        ),
        Wrong("keeps to one deadline", says="whole call", change={"=left": "=timeout"}),
        Wrong("returns None after the timeout", change={"+ timeout": "+ (timeout or 1)"}),
        Wrong("can be called again after a timeout", change={"return None": "pubsub.close()"}),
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
        Wrong("calls each channel's handler", says="`json.loads`", change={"json.loads(": "("}),
        Wrong("calls each channel's handler", says="still bytes", change={".decode()": ""}),
        Wrong("routes pattern messages too", change={', "pmessage")': ",)"}),
        Wrong(
            "passes on any JSON value",
            change={
                'handler(json.loads(message["data"]))': '(e := json.loads(message["data"])) and handler(e)'
            },
        ),
        Wrong(
            "sets aside what is not JSON",
            mistake="UnicodeDecodeError",
            change={"Exception": "json.JSONDecodeError"},
        ),
        Wrong(
            "sets aside what is not JSON",
            says="empty payload",
            change={'b"shutdown":': 'b"shutdown" or message["data"] == b"":'},
        ),
        Wrong(
            "sets aside what is not JSON",
            change={"    rejected = []\n": "", "handlers):": "handlers, rejected=[]):"},
        ),
        Wrong(
            "sets aside what has no handler",
            says="not text",
            change={".decode()": '.decode(errors="ignore")'},
        ),
        Wrong(
            "survives a handler that raises",
            says="raise anything",
            change={"Exception": "(ValueError, KeyError, RuntimeError)"},
        ),
        Wrong("runs until shutdown", change={' == b"shutdown"': '.endswith(b"shutdown")'}),
        Wrong(
            "runs until shutdown",
            mistake="ended early",
            change={"pubsub.listen()": "iter(lambda: pubsub.get_message(timeout=1), None)"},
        ),
        Wrong("runs until shutdown", change={' == b"shutdown"': '.startswith(b"shutdown")'}),
        Wrong(
            "sets aside what has no handler",
            change={
                'handlers[message["channel"].decode()]': 'handlers.get(name := message["channel"].decode()) or handlers[name.split(":")[0]]'
            },
        ),
    ],
}
