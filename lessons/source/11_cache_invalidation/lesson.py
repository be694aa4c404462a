# %% [markdown]
"""
# 11. Cache invalidation: why is one server showing yesterday's price?

A customer reloads the page, and the price of tea flips between 450 and 480. The shop runs on eight application servers, or **apps**, and each keeps prices in a local dict to spare the database.

The cure is to tell them all when a price changes, so that they drop their copy. That is an **invalidation**. Here is such an app. To keep things in plain sight, the database is a dict too, and an app reads its messages when we call `listen`.
"""

# %%
import lab

server = lab.server()
r = server.client()
database = {"tea": 450}


class App:
    def __init__(self, client):
        self.client = client  # a client that nothing refers to closes its connections
        self.cache, self.pubsub = {}, client.pubsub()
        self.pubsub.subscribe("invalidate")  # SUBSCRIBE invalidate
        self.listen()

    def price(self, product):
        if product not in self.cache:
            self.cache[product] = database[product]
        return self.cache[product]

    def listen(self):
        self.pubsub.ping()  # its answer comes after everything that is waiting
        while (message := self.pubsub.get_message(timeout=0.5)) and message["type"] != "pong":
            if message["type"] == "message":
                self.cache.pop(message["data"].decode(), None)


app = App(r)
print("Cached:", app.price("tea"))
database["tea"] = 480
print("After the change:", app.price("tea"))

r.publish("invalidate", "tea")  # PUBLISH invalidate tea
app.listen()
print("After the invalidation:", app.price("tea"))
app.pubsub.close()

# %% [markdown] tags=["predict"]
"""
Now all eight have the price cached. One loses its connection for a moment, just as the price changes, and redis-py reconnects it when it next listens. (`lab.relay` is a link that we can cut.) How long does it show the old price? Run the cell, then try the controls.
"""


# %%
def change_the_price(broadcast=True, unplugged=1):
    if unplugged not in range(9):
        raise lab.LabError("There are eight apps, so unplug a whole number of them, from 0 to 8.")
    database["tea"], link = 450, lab.relay(server)
    apps = [App(link.client() if number < unplugged else r) for number in range(8)]
    for app in apps:
        app.price("tea")

    link.cut()
    database["tea"] = 480
    if broadcast:
        r.publish("invalidate", "tea")

    for app in apps:
        app.listen()
        app.pubsub.close()
    shown = {f"app {number}": app.price("tea") for number, app in enumerate(apps, start=1)}
    return lab.show.freshness(database["tea"], shown)


lab.show.explore(change_the_price, unplugged=[0, 1, 2, 3])

# %% [markdown] tags=["answer"]
"""
Until the price changes again, which may be never. One lost message leaves a copy **stale**, and the app has no idea.
"""

# %% tags=["claim"]
assert "1 of 8" in repr(change_the_price()) and "0 of 8" in repr(change_the_price(unplugged=0))
assert "8 of 8" in repr(change_the_price(broadcast=False, unplugged=0))

uncut = App(lab.relay(server, name="claim").client())  # it is the cut that loses the message
uncut.price("tea"), r.publish("invalidate", "tea"), uncut.listen(), uncut.pubsub.close()
assert uncut.cache == {}

# %% [markdown]
"""
With nobody unplugged, the job suits Pub/Sub perfectly. Everyone needs the message. An app that starts later has an empty cache, so it needs no history. And the writer need not wait for acknowledgements, or know how many apps there are. We will deal with the missed message below.

The message names the product and does not carry the price. Two writers' messages can arrive in the wrong order, which would leave the older price in place, but two "forget it" messages mean the same in any order.

### Exercise 1: `change_price`

Call `save(product, cents)`, which writes to the database, and publish the product's name on `invalidate`. Apps reload the instant they hear. If `save` raises, let the exception out, but bear in mind that the price may have been saved all the same. *Four lines.*
"""


# %% tags=["stub"]
def change_price(client, save, product, cents):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. An app reloads the moment it hears. What must be true by then?
2. Save first. And a `save` that raises may have committed all the same, so think about `finally`.
3. `try: save(product, cents)`, and `finally: client.publish("invalidate", product)`.
"""


# %% tags=["solution"]
def change_price(client, save, product, cents):
    try:
        save(product, cents)
    finally:
        client.publish("invalidate", product)


# %% [markdown] tags=["why"]
"""
The save comes first, or a quick app would reload the old price and keep it. A needless invalidation costs one reload, and a missing one costs a wrong price, so when in doubt, publish. The writer can still die between the two lines, and no subscriber can detect that.
"""

# %% [markdown]
"""
## Going further

### A limit on being wrong

Give every entry a **time to live**, or TTL, after which it is loaded again. Invalidation then makes the cache fresh quickly, and the TTL makes it fresh eventually, whatever went wrong. The database pays for it. This is the worst case, worked out for 5,000 products that are all in demand.
"""

# %%
apps, products = 8, 5000
ttls = {f"TTL {seconds:,} s": seconds for seconds in (1, 10, 60, 600)}
if min(ttls.values()) <= 0:
    raise lab.LabError("A TTL must be above 0. With no time to live, every request is a load.")
lab.show.bars(
    {
        "Stale for at most, in seconds": ttls,
        "Loads a second, at most": {name: apps * products / ttl for name, ttl in ttls.items()},
    }
)

# %% [markdown]
"""
### Exercise 2: `ExpiringCache`

`get(key)` returns `load(key)`, and keeps the result, even `None`. Promise that what it returns was **read from the database** less than `ttl` seconds before the call, and load only when that promise requires it. A load can be slow. `clock()` gives the time in seconds, so that the check need not wait. *About eight lines.*
"""


# %% tags=["stub"]
class ExpiringCache:
    def __init__(self, load, ttl, clock):
        raise NotImplementedError

    def get(self, key):
        raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. Store a time beside each value. Which moment should it be?
2. Read the clock before you call `load`, and never change that time on a hit. Test with `in`, since `None` is a value too.
3. `now = self.clock()`. If the key is missing, or `now` is at or past its deadline, store `(self.load(key), now + self.ttl)`. Return the stored value.
"""


# %% tags=["solution"]
class ExpiringCache:
    def __init__(self, load, ttl, clock):
        self.load, self.ttl, self.clock = load, ttl, clock
        self.entries = {}

    def get(self, key):
        now = self.clock()
        if key not in self.entries or now >= self.entries[key][1]:
            self.entries[key] = (self.load(key), now + self.ttl)
        return self.entries[key][0]


# %% [markdown] tags=["why"]
"""
The deadline is counted from before the load, since the database may have been read at its very start. A hit leaves it alone: otherwise the most popular price, the one that matters most, would never expire. At work, pass `time.monotonic` as the clock.
"""

# %% [markdown]
"""
### Flush after a gap

A TTL of a minute is still a minute of wrong prices after each reconnect. But after a reconnect, an app knows that it may have missed something: it gets another `subscribe` confirmation, as [lesson 09](09_reconnects.ipynb) shows. It cannot know which keys it missed, so it empties the whole cache, which is called a **flush**. A half-open link brings no confirmation, so for that you still need the TTL, or that lesson's heartbeat.

A cache can also go stale with no fault at all. Here is `price`, step by step, as it can run beside a listener in another thread.
"""

# %% [markdown] tags=["predict"]
"""
The connection is perfect, and the invalidation arrives and is handled. Which price does the app end up with?
"""

# %%
database["tea"] = 450
app = App(r)

loaded = database["tea"]  # a request misses the cache, and the database's answer is on its way

database["tea"] = 480  # meanwhile, the price changes
r.publish("invalidate", "tea")
app.listen()

app.cache["tea"] = loaded  # the answer arrives
app.pubsub.close()
lab.show.freshness(database["tea"], {"app 1": app.price("tea")})

# %% [markdown] tags=["answer"]
"""
The old one. The invalidation overtook the load, and found nothing to remove. The cure is a **version**: a counter that goes up with every invalidation and every flush. Note it before a load, and store the result only if it has not moved.
"""

# %% tags=["claim"]
assert app.price("tea") == 450

# %% [markdown]
"""
### Exercise 3: `CoherentCache`

Write a cache that stays **coherent**, in step with the database, through a disconnect and through that race. The check runs `listen(stop)` in one thread, and calls `get(key)` from others. *About thirty lines.*

- `get(key)` returns `load(key)`, and keeps it. Keys are `str`.
- `listen` subscribes to `invalidate`, and drops each key that is named there, and no other. `stop` is a `threading.Event`: run until `stop.is_set()`.
- The link will break. If `client` raises `redis.ConnectionError`, catch it in an outer loop, pause, and subscribe again. It may instead reconnect in silence. Either way, once you are confirmed, nothing stale may remain.

`with lock:`, on a `threading.Lock()`, keeps other threads out between a test and a store. Holding it through `load` is correct too, but makes every reader wait.
"""

# %% tags=["stub"]
import threading

import redis


class CoherentCache:
    def __init__(self, client, load):
        raise NotImplementedError

    def get(self, key):
        raise NotImplementedError

    def listen(self, stop):
        raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. Begin with a dict and a listener that deletes keys. Then ask twice: what if I was not listening? What if the message comes while `load` is running?
2. Empty the cache at every `subscribe` confirmation. Keep a counter that each invalidation and each emptying raises, and store a loaded value only if the counter has not moved.
3. In `get`: `before = self.version`, then `value = self.load(key)`, then under a lock store it `if self.version == before`. In `listen`, catch `redis.ConnectionError` in an outer loop.
"""

# %% tags=["solution"]
# include recipes/coherent_cache.py

# %% [markdown] tags=["why"]
"""
One version counter is enough to pass. This answer, which needs only redis-py, uses a ticket for each key that is being loaded, so that a change to one product does not spoil the loads of all the others. An invalidation or a flush tears up the ticket. It also stops caching while it knows that it is deaf, and has a TTL and a size limit. The caller whose load was overtaken still gets the old value once, which is fair: it asked before the change.
"""

# %% [markdown]
"""
### Built in: `CLIENT TRACKING`

If the prices are keys in Valkey or Redis itself, that server can send the invalidations, and no writer can forget to. It remembers which keys a connection has read, and pushes a message when one changes. To get it on that same connection you need RESP3, from [lesson 05](05_subscriber_context_and_resp3.ipynb); RESP2 can only redirect it to a second one.
"""

# %% [markdown] tags=["predict"]
"""
A connection reads a price, which then changes twice. How many invalidations does it get?
"""

# %%
r.set("price:tea", 450)
tracker = server.console(protocol=3, name="app")
tracker.send("CLIENT TRACKING ON")
tracker.send("GET price:tea")

r.set("price:tea", 480)
r.set("price:tea", 520)
push = tracker.receive()
tracker.send("PING")  # a second push would come before this reply
tracker

# %% [markdown] tags=["answer"]
"""
One. After it, the server assumes that the copy is gone, until the connection reads the key again. `CLIENT TRACKING ON BCAST PREFIX price:` goes on reporting changes to all such keys instead, read or not.
"""

# %% tags=["claim"]
assert push.value == [b"invalidate", [b"price:tea"]] and not tracker.receive(0).frames

broadcast, reader, listener = (server.console(p, f"claim {n}") for n, p in enumerate((3, 2, 2)))
broadcast.send("CLIENT TRACKING ON BCAST PREFIX price:")
reader.send(f"CLIENT TRACKING ON REDIRECT {listener.send('CLIENT ID').value}")
listener.send("SUBSCRIBE __redis__:invalidate")
for cents in 480, 520:
    reader.send("GET price:chai")
    r.set("price:chai", cents)
    assert broadcast.receive().value == [b"invalidate", [b"price:chai"]]
    assert listener.receive().value[-1] == [b"price:chai"]

# %% [markdown]
"""
The same rules hold: flush when the connection is lost, and mind the race. redis-py 8.2 can do all of it for you, with `cache_config=CacheConfig()`, but only on Redis 7.4 and later. It takes Valkey 9.1 for an older Redis, and refuses to connect.

## Recap

- Save, then publish the key. Send "forget it", not the new value.
- Flush whenever a subscription is confirmed.
- Do not store a load that an invalidation overtook.
- Keep a TTL for what nobody can detect.

**Questions**

1. Why flush at the confirmation, and not only when the connection breaks?
2. The broker restarts, and all eight apps flush at once. Who suffers?
3. Which failures does only the TTL repair?
"""

# %% [markdown] tags=["answer"]
"""
1. A price that is loaded during the gap can change unheard before the gap ends.
2. The database, which gets every app's loads together.
3. A writer that saved and never published; and a half-open link, unless you add a heartbeat.
"""

# %% [markdown]
"""
**Challenge.** After a flush, a hundred requests for tea arrive together, and each one loads it. Make them share one load, without bringing the race back.

Next: [12. Lists and streams](12_lists_and_streams.ipynb).
"""
