from lab.testing import Right, Wrong

# The plainest coherent cache, with one version for all its keys.
VERSIONED = """
    import threading, redis
    class CoherentCache:
        def __init__(self, client, load):
            self.client, self.load, self.version = client, load, 0
            self.values = {}
            self.lock = threading.Lock()
        def get(self, key):
            with self.lock:
                if key in self.values:
                    return self.values[key]
                version = self.version
            value = self.load(key)
            with self.lock:
                if version == self.version:
                    self.values[key] = value
            return value
        def hear(self, message):
            with self.lock:
                self.version += 1
                if message["type"] == "pmessage":
                    self.values.pop(message["data"].decode(), None)
                else:
                    self.values.clear()
        def listen(self, stop):
            while not stop.is_set():
                try:
                    with self.client.pubsub() as pubsub:
                        pubsub.psubscribe("invalidate")
                        while not stop.is_set():
                            if message := pubsub.get_message(timeout=0.1):
                                self.hear(message)
                except redis.ConnectionError:
                    stop.wait(0.05)
"""

ANSWERS = {
    "change_price": [
        Right("""
            import contextlib
            async def change_price(client, save, product, cents):
                await client.publish("invalidate", product)  # a spare one does no harm
                async with contextlib.AsyncExitStack() as stack:
                    stack.push_async_callback(client.eval, "redis.call('publish', ARGV[1], ARGV[2])", 0, "invalidate", product)
                    save(cents=cents, product=product)
        """),
        Wrong("saves the price", change={"save(product, cents)": "cents and save(product, cents)"}),
        Wrong(
            "publishes the product's name on `invalidate`",
            change={'"invalidate", product': '"invalidate", "tea"'},
        ),
        Wrong(
            "publishes after the save",
            says="before the save",
            source="def change_price(c, save, p, cents): c.publish('invalidate', p); save(p, cents)",
        ),
        Wrong(
            "publishes even if `save` raises",
            says="`finally`",
            change={"finally:": "except ZeroDivisionError:\n        pass\n    else:"},
        ),
        Wrong(
            "lets `save`'s exception out",
            change={"finally:": "except OSError:\n        pass\n    finally:"},
        ),
        Wrong("saves the price", says="No app", change={"client.publish": "assert client.publish"}),
    ],
    "ExpiringCache": [
        Right("""
            class ExpiringCache:
                def __init__(self, *parts):
                    self.parts, self.read_at, self.values = parts, {}, {}
                def get(self, key):
                    load, ttl, clock = self.parts
                    if clock() - self.read_at.get(key, -1e9) >= ttl:
                        self.read_at[key], self.values[key] = clock(), load(key)
                    return self.values[key]
        """),
        Wrong("returns what `load` gives", change={"[key][0]": "[key]"}),
        Wrong("keeps a value for `ttl` seconds", change={"now + self.ttl": "now + 10"}),
        Wrong("loads again once a value is `ttl` old", mistake="kept too long", change={">=": ">"}),
        Wrong(
            "does not renew a value on a hit",
            change={
                "        return": "        self.entries[key] = (self.entries[key][0], now + self.ttl)\n        return"
            },
        ),
        Wrong(
            "keeps `None`, and other empty values",
            says="like any other",
            change={" or now": " or self.entries[key][0] is None or now"},
        ),
        Wrong(
            "times each key apart",
            change={
                "            self.entries[key] =": "            self.entries.clear()\n            self.entries[key] ="
            },
        ),
        Wrong(
            "counts a slow load's age from its start",
            says="when the load began",
            change={"now + self.ttl": "self.clock() + self.ttl"},
        ),
        Wrong(
            "keeps its promise when a load fails",
            change={
                "            self.entries[key] =": "            self.entries[key] = (self.entries.get(key, [0])[0], now + self.ttl)\n            self.entries[key] ="
            },
        ),
        Wrong(
            "shares nothing with another cache",
            change={"        self.entries = {}": "    entries = {}"},
        ),
        Wrong(
            "keeps its promise when a load fails",
            mistake="error hidden",
            change={
                "self.entries[key] = (self.load(key), now + self.ttl)": "try:\n                self.entries[key] = (self.load(key), now + self.ttl)\n            except OSError:\n                return None"
            },
        ),
    ],
    "CoherentCache": [
        Right(VERSIONED),
        Right(  # it holds the lock through `load`
            VERSIONED,
            change={
                "Lock()": "RLock()",
                "    def get(self, key):": "    def get(self, key):\n        with self.lock:\n            return self.fetch(key)\n    def fetch(self, key):",
            },
        ),
        Wrong(
            "returns what `load` gives, and keeps it",
            source=VERSIONED,
            change={"key in self.values": "self.values.get(key) is not None"},
        ),
        Wrong(
            "drops each key that is named",
            says="as bytes",
            change={'.decode(errors="replace")': ""},
        ),
        Wrong(
            "drops no other key", change={"self._entries.pop(key, None)": "self._entries.clear()"}
        ),
        Wrong(
            "shares nothing with another cache",
            source=VERSIONED,
            change={"self.values = {}": "type(self).values = {}"},
        ),
        Wrong(
            "does not keep a load that an invalidation overtook",
            change={"self._tickets.pop(key, None)": "pass"},
        ),
        Wrong(  # a later load's ticket will do for the earlier one
            "does not keep a load that an invalidation overtook",
            says="second `get`",
            change={"time.monotonic(), object()": "time.monotonic(), True"},
        ),
        Wrong(
            "lets nothing in between a test and a store",
            source=VERSIONED,
            change={"with self.lock:": "if True:"},
        ),
        Wrong(
            "pauses, and subscribes again, when the link breaks",
            mistake="no pause",
            change={"stop.wait(0.2)": "pass"},
        ),
        Wrong(
            "pauses, and subscribes again, when the link breaks",
            says="outer loop",
            change={"except redis.RedisError": "except ConnectionError"},
        ),
        Wrong(
            "keeps nothing stale once it is confirmed",
            says="in silence",
            change={"self._reset(subscribed=True)": "self._subscribed = True"},
        ),
        Wrong(
            "does not keep a load that a gap overtook",
            source=VERSIONED,
            change={"+= 1": '+= message["type"] == "pmessage"'},
        ),
        Wrong(
            "returns when `stop` is set",
            source=VERSIONED,
            change={"while not stop.is_set():\n            try:": "while True:\n            try:"},
        ),
        Wrong(
            "lets nothing in between a test and a store",
            says="your read",
            source=VERSIONED,
            change={"with self.lock:\n            if key in": "if True:\n            if key in"},
        ),
        Wrong(
            "does not keep a load that a gap overtook",
            mistake="no lock",
            source=VERSIONED,
            change={
                "with self.lock:\n            self.version +=": 'with self.lock if message["type"] == "pmessage" else threading.Lock():\n            self.version +='
            },
        ),
        Wrong(  # a later `get` waits for the load that is under way
            "does not keep a load that an invalidation overtook",
            mistake="shared an old load",
            source=VERSIONED,
            change={
                "import threading": "import concurrent.futures, threading",
                "self.values = {}": "self.values, self.loading = {}, {}",
                "value = self.load(key)": "mine = concurrent.futures.Future()\n        if (first := self.loading.setdefault(key, mine)) is not mine:\n            return first.result()\n        try:\n            mine.set_result(value := self.load(key))\n        finally:\n            del self.loading[key]",
            },
        ),
        Wrong(
            "returns when `stop` is set",
            says="after a message too",
            source=VERSIONED,
            change={"if message :=": "while message :=", "timeout=0.1": "timeout=1"},
        ),
        Wrong(
            "returns what `load` gives, and keeps it",
            says="raises once",
            source=VERSIONED,
            change={
                "value = self.load(key)": "self.lock.acquire()\n        value = self.load(key)\n        self.lock.release()"
            },
        ),
        Wrong(  # a silence ends the inner loop, and the next confirmation empties the cache
            "drops no other key",
            source=VERSIONED,
            change={
                "timeout=0.1": "timeout=0.5",
                "self.hear(message)": "self.hear(message)\n                        else:\n                            break",
            },
        ),
        Wrong(
            "pauses, and subscribes again, when the link breaks",
            says="when `listen` starts",
            source=VERSIONED,
            change={
                "def listen(self, stop):": 'def listen(self, stop):\n        pubsub = self.client.pubsub()\n        pubsub.psubscribe("invalidate")',
                'with self.client.pubsub() as pubsub:\n                    pubsub.psubscribe("invalidate")': "if True:",
            },
        ),
    ],
}
