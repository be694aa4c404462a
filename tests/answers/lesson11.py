from answers import Right, Wrong

ONLY_INVALIDATIONS_SPOIL_LOADS = (
    *("self._tickets.clear()", "pass"),
    *("self._tickets.pop(key, None)", "self._tickets.clear()"),
)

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
            "left stale",
            "before the save",
            "def change_price(c, save, p, cents): c.publish('invalidate', p); save(p, cents)",
        ),
        Wrong(
            "left stale",
            "`finally`",
            "finally:",
            "except ZeroDivisionError:\n        pass\n    else:",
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
        Wrong("kept too long", "when it began", "now + self.ttl", "self.clock() + self.ttl"),
        Wrong("None not cached", "an answer too", " or now", " or not self.entries[key][0] or now"),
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
        Wrong("stored an old load", "overtakes a load", "self._tickets.pop(key, None)", "pass"),
        Wrong("stored an old load", "disconnect during", "self._tickets.clear()", "pass"),
        Wrong(
            "stored an old load",
            "disconnect during",
            *ONLY_INVALIDATIONS_SPOIL_LOADS,
        ),
        Wrong(  # the same, in a listener that lags behind the check's own messages
            "stored an old load",
            "disconnect during",
            *ONLY_INVALIDATIONS_SPOIL_LOADS,
            "self._forget(key.",
            "time.sleep(0.01); self._forget(key.",
        ),
        Wrong("stale after a gap", "Empty it then", "self._entries.clear()", "pass"),
        Wrong("not invalidated", "as bytes", '.decode(errors="replace")', ""),
    ],
}
