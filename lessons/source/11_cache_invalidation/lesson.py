# %% [markdown]
"""
# 11. Cache invalidation: why is one server showing yesterday's price?

A customer reloads the page, and the price of tea flips between 450 and 480. The shop runs on eight application servers, or **apps**, and each reload may reach a different one.

To spare the database, each app keeps the prices that it has read in a local dict, its **cache**. When a price changes in the database, the cached copies do not. A copy that is out of date is called **stale**.

The cure is to tell every app when a price changes, so that it drops its copy. Such a message is an **invalidation**.

Here is an app that listens for them. To keep things in plain sight, the database is a dict too, and the app reads its messages only when we call `listen`.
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
            self.hear(message)

    def hear(self, message):
        if message["type"] == "message":
            self.cache.pop(message["data"].decode(), None)


# %% [markdown]
"""
`price` answers from the cache if it can, which is called a **hit**. Otherwise it reads the database, which is called a **load**.

`hear` drops each product that a message names, so the next request for that product loads it afresh.

Watch one app through a change of price.
"""

# %%
database["tea"] = 450
app = App(r)
print("Cached:", app.price("tea"))

database["tea"] = 480
print("After the change:", app.price("tea"))

r.publish("invalidate", "tea")  # PUBLISH invalidate tea
app.listen()
print("After the invalidation:", app.price("tea"))
app.pubsub.close()

# %% [markdown]
"""
So far, the network has behaved. To see what a fault would do, we need a connection that we can break. `lab.relay` gives us one: it passes traffic between a client and the server, until we call `cut`.

This function starts eight apps, and has each of them cache the price. It cuts the link of the first few, changes the price, and returns what each app then shows.
"""


# %%
def prices_shown(broadcast, unplugged, kind=App):
    database["tea"], link = 450, lab.relay(server)
    apps = [kind(link.client() if number < unplugged else r) for number in range(8)]
    for app in apps:
        app.price("tea")

    link.cut()
    database["tea"] = 480
    if broadcast:
        r.publish("invalidate", "tea")

    for app in apps:
        app.listen()  # redis-py reconnects here, if it has to
        app.pubsub.close()
    return {f"app {number}": app.price("tea") for number, app in enumerate(apps, start=1)}


# %% [markdown] tags=["predict"] name="a-moment-away"
"""
An app has cached a price of 450, and drops it whenever an invalidation is published. Its connection breaks for a moment, just as the price changes to 480 and the invalidation goes out. redis-py then reconnects, and subscribes again. What price does the app show afterwards?

- [x] 450, as the invalidation never reaches the app
  After reconnecting, the app shows 450.
- [ ] 480, as the server kept the message for it
  The server keeps nothing for a subscriber that is away. To the server, the new connection is a stranger.
- [ ] 480, as redis-py asks for what it missed
  redis-py restores the subscriptions, but Pub/Sub has no command that asks for past messages.
"""

# %%
after_the_cut = prices_shown(broadcast=True, unplugged=1)
lab.show.freshness(database["tea"], after_the_cut)

# %% tags=["observe"]
f"After reconnecting, the app shows {after_the_cut['app 1']}."

# %% [markdown] tags=["answer"]
"""
The invalidation was published while the app had no subscription, so the app never got it. Its copy stays stale until the price changes again, which may be never.

Nothing raised an error, so the app has no idea. This is what the customer saw: seven apps with one price, and one app with another.
"""

# %% [markdown]
"""
One lost message is enough to leave a copy stale. Use the controls below to unplug more apps, or none. Then turn `broadcast` off, to see the shop with no invalidations at all.
"""


# %%
def change_the_price(broadcast=True, unplugged=1):
    if unplugged not in range(9):
        raise lab.LabError("There are eight apps, so unplug a whole number of them, from 0 to 8.")
    shown = prices_shown(broadcast, unplugged)
    return lab.show.freshness(database["tea"], shown)


lab.show.explore(change_the_price, unplugged=[0, 1, 2, 3])

# %% tags=["claim"]
assert "1 of 8" in repr(change_the_price()) and "0 of 8" in repr(change_the_price(unplugged=0))
assert "8 of 8" in repr(change_the_price(broadcast=False, unplugged=0))

uncut = App(lab.relay(server, name="claim").client())  # it is the cut that loses the message
uncut.price("tea"), r.publish("invalidate", "tea"), uncut.listen(), uncut.pubsub.close()
assert uncut.cache == {}

# %% [markdown]
"""
## Flush after a gap

The unplugged app had a **gap**, a time in which it was not subscribed. It can tell, because redis-py subscribes again after a reconnect, and the server sends another confirmation. [Lesson 09](09_reconnects.ipynb) calls that the moment to resync: to get up to date again.

The app cannot know which products were named during the gap. So a cache resyncs by emptying itself, which is called a **flush**. Here are eight apps that do, with the first one unplugged as before.
"""


# %%
class FlushingApp(App):
    def hear(self, message):
        if message["type"] == "subscribe":
            self.cache.clear()
        super().hear(message)


flushed = prices_shown(broadcast=True, unplugged=1, kind=FlushingApp)
lab.show.freshness(database["tea"], flushed)

# %% tags=["claim"]
assert set(flushed.values()) == {480}

# %% [markdown]
"""
The message was lost again, and no price is stale. With a flush, the job suits Pub/Sub very well:

- Every app needs every message.
- An app that starts later has an empty cache, so it needs no past messages.
- The **writer**, the service that changes the price, need not wait for replies, or know how many apps there are.

Notice that the message names the product, and does not carry the new price. If two writers change a price at nearly the same time, their messages can arrive in the wrong order. Messages that carried prices would then leave the older price in place. Two messages that say "forget it" mean the same in either order.

### Exercise 1: `change_price`

Write the writer's side. Call `save(product, cents)`, which writes to the database, and publish the product's name on the channel `invalidate`. Apps load the price again the instant that they hear. *Four lines.*

If `save` raises, let the exception reach your caller. But bear in mind that the price may have been saved all the same: the database may have done the work, and only its reply was lost.
"""


# %% tags=["stub"]
def change_price(client, save, product, cents):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. An app reloads the moment it hears. What must be true by then?
2. Save first. And a `save` that raises may have saved all the same, so think about `finally`.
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
The save comes first. If the message went first, a quick app would load the old price again, and keep it.

The `finally` publishes even when `save` raises. A needless invalidation costs one load, but a missing one costs a wrong price. So when in doubt, publish.

One hole remains. The writer can die between the save and the publish, and no subscriber can detect that.
"""

# %% [markdown]
"""
## Going further

### A limit on being wrong

A flush needs a confirmation, and a half-open link, which dies without either end being told, brings none. Some invalidations are never sent at all. So a cache needs a second defence that does not depend on messages.

Give every entry a **time to live**, or TTL, after which it is loaded again. Invalidations then make the cache fresh quickly, and the TTL makes it fresh in the end, whatever went wrong.

The database pays for this, because a shorter TTL means more loads. The chart works out the worst case, in which all of 5,000 products are in constant demand on all eight apps.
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

Write a cache with a TTL. `load(key)` reads the database, and can be slow. `clock()` gives the time in seconds: use no other, so that the check can set the time by hand. *About eight lines.*

- `get(key)` returns the result of `load(key)`, and keeps that result, even if it is `None`.
- It makes a promise: what it returns was **read from the database** less than `ttl` seconds before the call.
- It loads only when that promise requires it.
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
The deadline is counted from before the load, because a slow load may have read the database at its very start.

A hit leaves the deadline alone. If each hit renewed it, the most popular price would never expire, and that is the price that matters most.

At work, pass `time.monotonic` as the clock.
"""

# %% [markdown]
"""
### A change during a load

So far, our app has done one thing at a time. But in a real app, the listener runs in a thread of its own, and so it can act while a request is in the middle of a load. The next experiment plays that out by hand, taking the steps of `price` one at a time.
"""

# %% [markdown] tags=["predict"] name="change-during-a-load"
"""
An app caches whatever it loads, and drops a price when it gets an invalidation. It loads the price of tea, and the database answers 450. While that answer is on its way, the price changes to 480, and the app receives and handles the invalidation. What do the requests after that load get?

- [x] 450, every time
  The next three requests got 450, 450, 450.
- [ ] 480, every time
  The invalidation was handled, but at that moment the cache held nothing for it to drop.
- [ ] 450 once, and then 480
  That would take a second load, and nothing is left to cause one. The invalidation has been used up.
"""

# %%
database["tea"] = 450
app = App(r)

loaded = database["tea"]  # a load reads the database, and the answer is on its way

database["tea"] = 480  # meanwhile, the price changes
r.publish("invalidate", "tea")
app.listen()

app.cache["tea"] = loaded  # the answer arrives

later = {f"request {number}": app.price("tea") for number in (1, 2, 3)}
app.pubsub.close()
lab.show.freshness(database["tea"], later)

# %% tags=["observe"]
f"The next three requests got {', '.join(map(str, later.values()))}."

# %% [markdown] tags=["answer"]
"""
The invalidation overtook the load. It arrived while the cache was still empty, and so it removed nothing. Then the load finished, and stored a price that was already out of date.

No message was lost, and no connection broke. A cache can go stale with no fault at all.
"""

# %% [markdown]
"""
The invalidation overtook the load, which then stored the old price. A bug like this, which depends on the order of two things, is called a **race**. To cure this one, a load must find out whether an invalidation came while it was running.

Keep a **version**: a counter that goes up with every invalidation and every flush. Note the version before a load, and store the result only if the version has not moved. Here is the same race with a version.
"""

# %%
cache, version = {}, 0

noted = version  # a load begins
answer = 450

cache.pop("tea", None)  # an invalidation overtakes it
version += 1

if version == noted:  # the load ends
    cache["tea"] = answer

print("The cache holds:", cache)

# %% [markdown]
"""
The old price was not stored, so the next request will load the new one.

With real threads, there is one more danger. The listener could run just after the `if` has tested the version, and just before the next line stores the price.

A **lock** prevents that. Only one thread at a time can be inside `with lock:`, and any other waits for its turn. Below, a thread keeps emptying a dict until `stop`, a `threading.Event` as in lesson 03, is set.
"""

# %%
import threading

shelf, lock, stop = {}, threading.Lock(), threading.Event()


def keep_emptying():
    while not stop.is_set():
        with lock:
            shelf.clear()
        stop.wait(0.01)  # a pause, which ends early if `stop` is set


thread = threading.Thread(target=keep_emptying)
thread.start()
with lock:
    shelf["tea"] = 450
    stop.wait(0.1)  # the thread would like to empty the shelf, but must wait
    print("While we hold the lock:", shelf)

lab.wait_until(lambda: not shelf)
print("Once we have let go:", shelf)
stop.set()
thread.join()

# %% [markdown]
"""
### Exercise 3: `CoherentCache`

Write a cache that stays **coherent**, or in step with the database, through a disconnect and through that race. The check runs `listen(stop)` in one thread, and calls `get(key)` from others. *About thirty lines.*

- `get(key)` returns the result of `load(key)`, and keeps it. Keys are `str`.
- `listen` subscribes to `invalidate`. It drops each key that is named there, and no other.
- `stop` is a `threading.Event`. `listen` runs until `stop.is_set()`.
- The link will break. If `client` raises `redis.ConnectionError`, catch it in an outer loop, pause, and subscribe again. The client may instead reconnect in silence, as it did above.
- Either way, once your subscription is confirmed, nothing stale may remain.

Use a lock to keep other threads out between a test and a store. Holding the lock all through `load` is correct too, but it makes every reader wait.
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
"""A local cache that stays right through disconnects, and through races with its own loads."""

import logging
import threading
import time
from collections import OrderedDict
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from typing import Any

import redis

log = logging.getLogger(__name__)


class CoherentCache:
    """Caches `load(key)`. Writers save a change, then publish its key on `invalidate`.

    Run `listen` in a thread of its own; `get` is safe in any thread. `ttl` bounds the staleness
    where nothing else can: a writer that died before publishing, or a link that died in silence.
    If `load` is `async`, or a generator, `get` raises a `TypeError`.
    """

    def __init__(
        self, client: redis.Redis, load: Callable[[str], Any], ttl: float = 60, size: int = 10_000
    ) -> None:
        self._client, self._load, self._ttl, self._size = client, load, ttl, size
        self._lock = threading.Lock()
        self._entries: OrderedDict[str, tuple[Any, float]] = OrderedDict()
        self._tickets: dict[str, object] = {}  # the load that may store each key
        self._subscribed = False

    def get(self, key: str) -> Any:
        began, ticket = time.monotonic(), object()
        with self._lock:
            if key in self._entries and began < self._entries[key][1]:
                self._entries.move_to_end(key)
                return self._entries[key][0]
            if self._subscribed:
                ticket = self._tickets.setdefault(key, ticket)
        try:
            value = self._load(key)  # outside the lock, so that invalidations get through
            if isinstance(value, Awaitable | Generator | AsyncGenerator):
                raise TypeError(f"`load` must return the value itself, not {value!r}.")
            with self._lock:
                if self._tickets.get(key) is ticket:
                    self._entries[key] = (value, began + self._ttl)
                    if len(self._entries) > self._size:
                        self._entries.popitem(last=False)
            return value
        finally:
            with self._lock:
                if self._tickets.get(key) is ticket:
                    del self._tickets[key]

    def listen(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                with self._client.pubsub() as pubsub:
                    pubsub.subscribe("invalidate")
                    while not stop.is_set():
                        match pubsub.get_message(timeout=0.1):
                            case {"type": "message", "data": key}:
                                self._forget(key.decode(errors="replace"))
                            case {"type": "subscribe"}:  # also after a silent reconnect
                                self._reset(subscribed=True)
            except redis.RedisError as error:
                log.warning("Not caching until subscribed again: %s", error)
            finally:
                self._reset(subscribed=False)
            stop.wait(0.2)

    def _forget(self, key: str) -> None:
        with self._lock:
            self._entries.pop(key, None)
            self._tickets.pop(key, None)

    def _reset(self, subscribed: bool) -> None:
        with self._lock:
            self._subscribed = subscribed
            self._entries.clear()
            self._tickets.clear()


# %% [markdown] tags=["why"]
"""
One version counter is enough to pass. Its drawback is that a change to one product spoils the loads of all the others.

This answer avoids that with a **ticket** for each key that is being loaded. An invalidation removes that key's ticket, and a flush removes them all. A load may store its result only if its ticket is still there.

The answer also stops caching while it knows that it is not subscribed, and it has a TTL and a size limit. If your edition has the recipes, `lab.show.recipe("coherent_cache")` shows one that also survives a silent link, a failover and a fork.

The caller whose load was overtaken still gets the old value, once. That is fair, because it asked before the change.
"""

# %% [markdown]
"""
### Built in: `CLIENT TRACKING`

So far, every writer has had to remember to publish. If the prices are keys in Valkey or Redis itself, that server can send the invalidations, and then no writer can forget.

After `CLIENT TRACKING ON`, the server remembers which keys a connection has read. When one of them changes, it tells that connection to drop its copy.

To get these messages on the same connection, you need RESP3, the newer version of the server's protocol, from [lesson 05](05_subscriber_context_and_resp3.ipynb). The older RESP2 can only redirect them to a second connection.
"""

# %% [markdown] tags=["predict", "number"] name="tracking-count"
"""
A RESP3 connection sends `CLIENT TRACKING ON`, and reads the key `price:tea` once. Another client then changes that key twice. How many invalidations does the first connection get?

- [x] 1
  Invalidations received: 1.
- [ ] 2
  A subscription would report both changes. Tracking reports only a change that could make a copy stale.
- [ ] 0
  It needs no subscription. Reading the key was enough to have it tracked.
"""

# %%
r.set("price:tea", 450)
tracker = server.console(protocol=3, name="app")
tracker.send("CLIENT TRACKING ON")
tracker.send("GET price:tea")

r.set("price:tea", 480)
r.set("price:tea", 520)

push, invalidations = tracker.receive(), []
tracker.send("PING")  # any further invalidation comes before this reply
while push.frames:
    invalidations.append(push.value)
    push = tracker.receive(timeout=0)
tracker

# %% tags=["observe"]
f"Invalidations received: {len(invalidations)}."

# %% [markdown] tags=["answer"]
"""
After the first invalidation, the server assumes that the connection has dropped its copy. A second message would have nothing to remove, so the server stops tracking that key. It starts again when the connection next reads the key.
"""

# %% tags=["claim"]
assert invalidations == [[b"invalidate", [b"price:tea"]]]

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
So tracking reports a key once, and then waits for the connection to read it again. It also has a second mode. `CLIENT TRACKING ON BCAST PREFIX price:` goes on reporting changes to all keys that start with `price:`, whether or not the connection has read them.

In either mode, the rules of this lesson still hold. Flush when the connection is lost, and do not store a load that an invalidation overtook.

redis-py 8.2 can do all of this for you, with `cache_config=CacheConfig()`, but only on Redis 7.4 and later. It takes Valkey 9.1 for an older Redis, and refuses to connect.

## Recap

- Save first, and then publish the key. Send "forget it", not the new value.
- Flush whenever a subscription is confirmed.

From "Going further":

- Do not store a load that an invalidation overtook.
- Keep a TTL for the failures that nobody detects: a writer that never published, or a half-open link with no heartbeat.

Four questions, to see what has stuck. The second draws on "Going further".
"""

# %% [markdown] tags=["question"] name="when-to-flush"
"""
An app flushes its cache when its connection breaks, but not when its new subscription is confirmed. It goes on loading and caching throughout. Which of its cached prices can be left stale by the gap?

- [x] One that it last loaded during the gap
  That price can change, unheard, before the gap ends. This is why you flush at the confirmation.
- [ ] One that it last loaded before the gap
  The flush at the start of the gap removed all of those.
- [ ] One that it last loaded after the gap
  By then the app is subscribed again, so it hears of any change.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap:
    writer, hasty = recap.client(), App(recap.client())
    hasty.pubsub.close()
    lab.wait_until(lambda: not writer.pubsub_channels())
    hasty.cache = {"during": 450}  # flushed, and then loaded in the gap
    writer.publish("invalidate", "during")
    hasty.pubsub.subscribe("invalidate")
    assert hasty.pubsub.get_message(timeout=5)["type"] == "subscribe"
    hasty.cache["after"] = 450
    writer.publish("invalidate", "after")
    lab.wait_until(lambda: hasty.listen() or "after" not in hasty.cache)
    assert hasty.cache == {"during": 450}

# %% [markdown] tags=["question"] name="writer-dies"
"""
A writer saves a new price, and dies before it can publish. Every app stays connected, and nothing else changes. Which defence gets the new price on to the page?

- [x] A time to live on each cached entry
  Nothing reaches the apps, so only a defence that needs no message can help.
- [ ] A flush at each confirmation
  No app reconnects, so no confirmation comes.
- [ ] A heartbeat on each link
  The links are healthy, so every `PING` is answered.
- [ ] A version noted before each load
  The version moves only at an invalidation or a flush, and there is neither.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap:
    writer, ear = recap.client(), recap.console()
    ear.send("SUBSCRIBE invalidate")
    writer.set("copy", 450, px=20)
    writer.set("price", 480)
    assert ear.send("PING").value[0] == b"pong" and not ear.receive(0).frames
    lab.wait_until(lambda: not writer.exists("copy"))
    assert (writer.get("copy") or writer.get("price")) == b"480"

# %% [markdown] tags=["question"] name="after-a-restart"
"""
Eight apps have each cached the same 100 prices, and each flushes when its subscription is confirmed. The Pub/Sub server restarts, and no price changes. Each app is then asked for all 100 prices. How many loads reach the database?

- [x] 800 loads
  Every app flushes at about the same moment, so the database gets all of their loads together.
- [ ] 100 loads
  Each app has a cache of its own, so one app's load does not help the others.
- [ ] No loads at all
  An app cannot know that nothing changed while it was away, so it flushes all the same.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap:
    writer, loads = recap.client(), 0
    fleet = [writer.pubsub() for _ in range(8)]
    for each in fleet:
        each.subscribe("invalidate")
        each.get_message(timeout=5)
    recap.restart()
    for each in fleet:
        copies = dict.fromkeys(range(100), 450)
        if each.get_message(timeout=5)["type"] == "subscribe":
            copies.clear()
        loads += sum(product not in copies for product in range(100))
    assert loads == 800

# %% [markdown] tags=["question"] name="two-writers"
"""
A shop's messages carry the new price, and its apps store whatever they hear. One writer saves 480, and then a second saves 520. The second writer is quicker, and publishes first. What do the apps end up showing?

- [x] 480 on every app
  They all hear 520 and then 480, and keep the older price. Messages that say "forget it" work in any order.
- [ ] 520 on every app
  The server delivers in the order of publishing. It knows nothing of the order of the saves.
- [ ] 480 on some, 520 on others
  One server sends its messages to every subscriber in the same order, so the apps agree.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap:
    panes = [lab.watch(recap, "prices", name=f"app {number}") for number in range(3)]
    recap.client().publish("prices", 520)
    recap.client().publish("prices", 480)
    for pane in panes:
        pane.catch_up()
        assert [message.data for message in pane.messages] == [b"520", b"480"]

# %% [markdown]
"""
**Challenge.** After a flush, a hundred requests for tea arrive together, and each one loads it. Make them share one load, without bringing the race back.
"""
