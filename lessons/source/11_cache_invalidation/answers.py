from lab.testing import Right, Wrong

ONLY_INVALIDATIONS_SPOIL_LOADS = {
    "self._tickets.clear()": "pass",
    "self._tickets.pop(key, None)": "self._tickets.clear()",
}

ANSWERS = {
    "change_price": [
        Right("""
            import contextlib
            async def change_price(client, save, product, cents):
                async with contextlib.AsyncExitStack() as stack:
                    stack.push_async_callback(client.publish, "invalidate", product)
                    save(product, cents)
        """),
        Wrong(
            "saves, then invalidates",
            mistake="left stale",
            says="before the save",
            source="def change_price(c, save, p, cents): c.publish('invalidate', p); save(p, cents)",
        ),
        Wrong(
            "saves, then invalidates",
            mistake="left stale",
            says="`finally`",
            change={"finally:": "except ZeroDivisionError:\n        pass\n    else:"},
        ),
    ],
    "ExpiringCache": [
        Right("""
            class ExpiringCache:
                def __init__(self, *parts):
                    self.parts, self.read_at, self.values = parts, {}, {}
                def get(self, key):
                    load, ttl, clock = self.parts
                    if clock() - self.read_at.get(key, -1e9) >= ttl:
                        self.read_at[key] = clock()
                        self.values[key] = load(key)
                    return self.values[key]
        """),
        Wrong(
            "keeps a value for its ttl",
            mistake="kept too long",
            says="when it began",
            change={"now + self.ttl": "self.clock() + self.ttl"},
        ),
        Wrong(
            "keeps a value for its ttl",
            mistake="None not cached",
            says="an answer too",
            change={" or now": " or not self.entries[key][0] or now"},
        ),
    ],
    "CoherentCache": [
        Right("""
            import threading, time, redis
            class CoherentCache:
                def __init__(self, client, load):
                    self.client, self.load, self.data = client, load, {}
                    self.lock = threading.Lock()
                def get(self, key):
                    with self.lock:
                        if key not in self.data:
                            self.data[key] = self.load(key)
                        return self.data[key]
                def listen(self, stop):
                    pubsub = self.client.pubsub()
                    pubsub.subscribe("invalidate")
                    while not stop.is_set():
                        try:
                            message = pubsub.get_message(timeout=0.2)
                        except redis.ConnectionError:
                            continue
                        with self.lock:
                            if message and message["type"] == "subscribe":
                                self.data.clear()
                            elif message:
                                self.data.pop(message["data"].decode(), None)
        """),
        Wrong(
            "stays fresh",
            mistake="stored an old load",
            says="overtakes a load",
            change={"self._tickets.pop(key, None)": "pass"},
        ),
        Wrong(
            "stays fresh",
            mistake="stored an old load",
            says="disconnect during",
            change={"self._tickets.clear()": "pass"},
        ),
        Wrong(
            "stays fresh",
            mistake="stored an old load",
            says="disconnect during",
            change={**ONLY_INVALIDATIONS_SPOIL_LOADS},
        ),
        Wrong(
            "stays fresh",
            mistake="stored an old load",
            says="disconnect during",
            change={
                **ONLY_INVALIDATIONS_SPOIL_LOADS,
                "self._forget(key.": "time.sleep(0.01); self._forget(key.",
            },
        ),
        Wrong(
            "stays fresh",
            mistake="stale after a gap",
            says="Empty it then",
            change={"self._entries.clear()": "pass"},
        ),
        Wrong(
            "stays fresh",
            mistake="not invalidated",
            says="as bytes",
            change={'.decode(errors="replace")': ""},
        ),
    ],
}
