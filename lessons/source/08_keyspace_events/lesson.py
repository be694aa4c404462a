# %% [markdown]
"""
# 08. Keyspace events: can the server tell me what changed?

Each shopper's session is a key that expires. When one does, the shop wants to put the tins in its basket back on the shelf. Today a script finds out by listing all the sessions again and again, and comparing.
"""

# %%
import lab

server = lab.server()
r = server.client()
r.mset({f"session:{number}": "basket" for number in range(5000)})

before = set(r.scan_iter("session:*", count=100))  # SCAN 0 MATCH session:* COUNT 100, and on
r.delete("session:1234")
after = set(r.scan_iter("session:*", count=100))

print(f"Read {len(after)} names to find", before - after)

# %% [markdown]
"""
That is polling at its worst: the cost grows with the keys, not with the changes, and it cannot tell an expiry from a logout. The server knows what changed, and can publish it. These **keyspace events** are off until you set some flags in `notify-keyspace-events`.
"""

# %% [markdown] tags=["predict"]
"""
The flag `A` stands for "all". We set it, listen to every channel, and change a key. How many messages arrive?
"""

# %%
r.config_set("notify-keyspace-events", "A")  # CONFIG SET notify-keyspace-events A
feed = lab.watch(server, patterns="*", name="feed")
r.set("price:tea", 450)

feed.catch_up()
feed.close()
feed.received

# %% [markdown] tags=["answer"]
"""
None. `A` chooses which events, but not where they go. You also need `K`, or `E`, or both. Either half alone is accepted, and silent.
"""

# %% tags=["claim"]
assert feed.received == 0


def announced(flags, *commands):
    """The channels that hear of these commands, on a new server with these flags."""
    with lab.server(name="claim", config={"notify-keyspace-events": flags}) as fresh:
        pane, console = lab.watch(fresh, patterns="*"), fresh.console()
        assert not any("error" in str(console.send(command)) for command in commands)
        pane.catch_up()
    return [message.channel.decode().removeprefix("__keyevent@0__:") for message in pane.messages]


assert announced("", "SET a 1") == announced("KE", "SET a 1") == []

# %% [markdown]
"""
Try again, with all three flags.
"""

# %%
r.config_set("notify-keyspace-events", "KEA")
feed = lab.watch(server, patterns="*", name="feed")
r.set("price:tea", 480)

feed.catch_up()
feed.close()
feed

# %% tags=["claim"]
assert [(message.channel, message.data) for message in feed.messages] == [
    (b"__keyspace@0__:price:tea", b"set"),
    (b"__keyevent@0__:set", b"price:tea"),
]

# %% [markdown]
"""
One change, told two ways. The `0` is the database's number, and the new price is in neither message.

| Flag | Channel | Payload | Use it to ask |
|---|---|---|---|
| `K` | `__keyspace@0__:<key>` | the event | What happens to this key? |
| `E` | `__keyevent@0__:<event>` | the key | Which keys does this happen to? |

The other flags choose classes of event.

| Flag | Events | Flag | Events |
|---|---|---|---|
| `g` | `DEL`, `EXPIRE`, `RENAME` | `x` | a key expired |
| `$` | commands on strings | `e` | a key was evicted, to free memory |
| `l`, `h`, `s`, `z`, `t` | on lists, hashes, sets, sorted sets, streams | `n`, `m` | a key is new (since Redis 7.0); a read missed |

These boxes and their console have a server of their own. Tick some, and type commands: `SET a 1 EX 2` and wait; `DEL a`; `RPUSH list x`; `GET nothing`.
"""

# %%
boxes = lab.show.key_events("E$x")
boxes

# %% tags=["claim"]
writes = "SET a 1", "RPUSH l x", "HSET h f v", "SADD s x", "ZADD z 1 x", "XADD t * f v"
for flag, event in zip("$lhszt", ("set", "rpush", "hset", "sadd", "zadd", "xadd"), strict=True):
    assert announced("E" + flag, *writes) == [event]
generic = announced("Eg", "SET a 1", "EXPIRE a 60", "RENAME a b", "DEL b")
assert generic == ["expire", "rename_from", "rename_to", "del"]
assert announced("Enm", "GET a", "SET a 1") == ["keymiss", "new"]
assert announced("EA", "GET a", "SET a 1", "FLUSHALL") == ["set"]

# %% [markdown]
"""
`A` is short for all the ordinary classes, but not for `n` and `m`. Redis 8.8 has a few more classes that `A` leaves out. `FLUSHALL` announces nothing at all. Each class can cost a little on every such command, whether or not anyone listens, so choose the fewest.

The setting belongs to the whole server, and `CONFIG SET` replaces it. Read it first. Flags may come back in another order, and repeating one does no harm. This reads the server behind the boxes, so tick another and run it again.
"""

# %%
boxes.server.client().config_get("notify-keyspace-events")  # CONFIG GET notify-keyspace-events

# %% tags=["claim"]
with lab.server(name="claim") as fresh, fresh.client() as client:
    for given, reported in ("KEAE", "AKE"), ("KEAn", "AKE"), ("Ex", "xE"):
        client.config_set("notify-keyspace-events", given)
        assert client.config_get("notify-keyspace-events") == {"notify-keyspace-events": reported}
    fresh.restart()
    assert client.config_get("notify-keyspace-events") == {"notify-keyspace-events": ""}
assert announced("EAn", "SET a 1") == ["new", "set"]

# %% [markdown]
"""
### Exercise 1: `enable_expiry_events`

Make the server publish on `__keyevent@<db>__:expired`. Add the fewest flags that do it, and keep any that another team has set. *Two lines.*
"""


# %% tags=["stub"]
def enable_expiry_events(client):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. You need one flag for the kind of channel, and one for the kind of event. `CONFIG SET` replaces all the flags.
2. Read the present flags with `config_get`, add yours, and set the result. A flag may be there twice.
3. `flags = client.config_get("notify-keyspace-events")["notify-keyspace-events"]`, and then set `flags + "Ex"`.
"""


# %% tags=["solution"]
def enable_expiry_events(client):
    flags = client.config_get("notify-keyspace-events")["notify-keyspace-events"]
    client.config_set("notify-keyspace-events", flags + "Ex")


# %% [markdown] tags=["why"]
"""
`E` chooses the channels that are named after events, and `x` the expiries. The server tidies up repeats. Adding flags this way has two limits: it lasts only until a restart, and `CONFIG GET` leaves out `n` when `A` is set, so writing its answer back would turn `n` off. In production, agree on the flags and put them in the configuration file, or in a managed service's parameters.
"""

# %% [markdown]
"""
## Going further

### Three ways for a key to go

A key can be deleted, can expire, or can be evicted when memory runs out. Each has its own event.
"""

# %%
with lab.server(name="small", config={"notify-keyspace-events": "Egxe"}) as small:
    client = small.client()
    gone = lab.watch(small, patterns="__keyevent@0__:*")

    client.set("logged-out", 1)
    client.delete("logged-out")
    client.set("timed-out", 1, px=10)
    gone.wait_for(3)
    client.set("squeezed-out", 1)
    client.config_set("maxmemory-policy", "allkeys-lru", "maxmemory", 1)  # no room for anything
    gone.wait_for(4)

events = [(m.channel.decode().split(":")[1], m.data.decode()) for m in gone.messages]
events

# %% tags=["claim"]
assert [event for event, _ in events] == ["del", "expire", "expired", "evicted"]
at_once = "expired" if server.engine == "valkey" else "del"
assert announced("Egx", "SET a 1", "EXPIRE a 0") == [at_once]

# %% [markdown]
"""
`expire` says that a time limit was set, and `expired` that it ran out. By then the value is gone, so keep whatever you will need, such as the basket, under another key. The servers differ on `EXPIRE key 0`: Valkey 9.1 reports `expired`, and Redis 8.8 `del`.

### How prompt is `expired`?

Twenty sessions expire after 50 ms. We count their events for a second, on a server that also holds some sessions with an hour to live.
"""

# %% [markdown] tags=["predict"]
"""
With 50,000 long sessions beside them, how many of the twenty are reported in that second?
"""

# %% tags=["varying"]
import time

short_sessions, seconds, reported = 20, 1, {}


def expiry(long_sessions=50_000):
    if long_sessions not in range(200_001):
        raise lab.LabError("Choose a whole number of long sessions, from 0 to 200,000.")
    with lab.server(name="sessions", config={"notify-keyspace-events": "Ex"}) as sessions:
        client, pane = sessions.client(), lab.watch(sessions, "__keyevent@0__:expired")
        fill = "for n = 1, ARGV[1] do redis.call('SET', n, '', 'EX', 3600) end"
        client.eval(fill, 0, long_sessions)  # a Lua script, to make them all in one call
        for number in range(short_sessions):
            client.set(f"session:{number}", "basket", px=50)
        time.sleep(seconds)
        pane.catch_up()
    reported[long_sessions] = pane.received
    bars = {f"beside {count:,}": reported[count] for count in sorted(reported)}
    return lab.show.bars({f"Expiries reported within {seconds} s, out of {short_sessions}": bars})


expiry(0)
lab.show.explore(expiry, long_sessions=[0, 100, 1000, 10_000, 50_000])

# %% [markdown] tags=["answer"]
"""
Hardly any. The server has no timer for each key. It removes an expired key when someone touches it, or when it comes across it while sampling a few keys, by default ten times a second. The event marks the removal, and may be minutes late. For work that is due at a set time, keep the deadlines in a sorted set and poll that.
"""

# %% tags=["claim"]
assert reported[50_000] < 10 < reported[0] and r.config_get("hz") == {"hz": "10"}

# %% [markdown]
"""
### Events are only messages

They have all the weaknesses of Pub/Sub. A watcher that is restarting misses them for good, so keep a slow scan as a safety net. And their channels are ordinary ones.
"""

# %%
r.set("session:ana", "basket")
watcher = lab.watch(server, "__keyevent@0__:expired", name="watcher")

r.publish("__keyevent@0__:expired", "session:ana")  # any client can do this
watcher.wait_for(1)
print("Told of an expiry:", b"session:ana" in [message.data for message in watcher.messages])
print("The session exists:", r.exists("session:ana") == 1)

# %% tags=["claim"]
assert [message.data for message in watcher.messages] == [b"session:ana"]
assert r.exists("session:ana")

# %% [markdown]
"""
Even a true event can be out of date: the shopper may have come back since. Treat an event as a reason to look, not as a fact.

### Exercise 2: `watch_sessions`

Events are already on, and `client` is connected to database number `db`. `stop` is a `threading.Event`: run until `stop.is_set()`. *About ten lines.*

- When a key `session:<id>` in that database has expired, and does not exist, call `on_expired(id)` with the id as a `str`. Ignore all other keys.
- Any client can make a key whose name is not valid UTF-8. You may skip it, but it must not stop you.
"""


# %% tags=["stub"]
def watch_sessions(client, db, on_expired, stop):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. Which of the two kinds of channel has the event in its name, and the key as its payload?
2. Subscribe to `__keyevent@<db>__:expired`. Skip keys that are not sessions, and ask `exists` before you believe the event.
3. `while not stop.is_set():` read with a short timeout. For a `message` whose data starts with `b"session:"`, `if not client.exists(key): on_expired(key[8:].decode(errors="replace"))`.
"""


# %% tags=["solution"]
def watch_sessions(client, db, on_expired, stop):
    with client.pubsub(ignore_subscribe_messages=True) as pubsub:
        pubsub.subscribe(f"__keyevent@{db}__:expired")
        while not stop.is_set():
            message = pubsub.get_message(timeout=0.1)
            key = message["data"] if message else b""
            if key.startswith(b"session:") and not client.exists(key):
                on_expired(key.removeprefix(b"session:").decode(errors="replace"))


# %% [markdown] tags=["why"]
"""
One exact channel brings every expiry of one database, with no pattern for the server to match. The prefix is tested on bytes, since other people's keys need not be text. `exists` guards against forged and outdated events. If you run two watchers, both will hear, so `on_expired` must be safe to repeat.
"""

# %% [markdown]
"""
### In a cluster

A cluster is several servers, its nodes, as [lesson 04](04_sharded_channels.ipynb) shows. Each key lives on one **primary** node, and is copied to that primary's **replicas**, if it has any. A `PUBLISH` reaches subscribers on every node. `get_primaries()` lists the primaries, and `pubsub(node=...)` subscribes on the node that you choose.
"""

# %% [markdown] tags=["predict"]
"""
We subscribe on one of three primaries, and set 30 keys. How many events arrive?
"""

# %%
cluster = lab.cluster(config={"notify-keyspace-events": "E$"})
rc = cluster.client()
keys = [b"price:%d" % number for number in range(30)]

with rc.pubsub(node=rc.get_node_from_key(keys[0])) as pubsub:
    pubsub.subscribe("__keyevent@0__:set")
    pubsub.get_message(timeout=5)
    for key in keys:
        rc.set(key, 450)
    heard = []
    while message := pubsub.get_message(timeout=0.5):
        heard.append(message["data"])

lab.show.timeline(keys, {"one node": heard})

# %% [markdown] tags=["answer"]
"""
About a third. Unlike a `PUBLISH`, an event stays on the node where it happened, so code that passed its tests on one server goes partly deaf on a cluster.
"""

# %% tags=["claim"]
assert heard == [key for key in keys if cluster.owner(key.decode()) is cluster.owner("price:0")]
assert len(heard) < 20

with lab.cluster(replicas=1, name="claim", config={"notify-keyspace-events": "E$gx"}) as copied:
    primary = copied.owner("k")
    panes = [lab.watch(node, patterns="*") for node in (primary, copied[f"{primary.name}1"])]
    copied.client().set("k", 1, px=200)
    for pane, last in zip(panes, (b"expired", b"del"), strict=True):
        pane.wait_for(3)
        assert [m.channel.split(b":")[1] for m in pane.messages] == [b"set", b"expire", last]
assert callable(rc.keyspace_notifications)

# %% [markdown]
"""
So you must listen on more nodes, but not on all: a replica repeats each write of its primary, and announces it again, though not always by the same name. An expiry reaches it as a deletion, so it says `del`, not `expired`.

### Exercise 3: `subscribe_everywhere`

`cluster` is a `RedisCluster` with replicas, and events are on everywhere. Return a list of `PubSub` objects, each subscribed to `channel` with its confirmation read, that between them hear every event exactly once. *About seven lines.*
"""


# %% tags=["stub"]
def subscribe_everywhere(cluster, channel):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. An event stays on the node where it happened. Which nodes do the writing?
2. Loop over `cluster.get_primaries()`. `cluster.pubsub(node=node)` is tied to that node.
3. For each primary: make the `PubSub`, `subscribe(channel)`, read the confirmation with `get_message(timeout=5)`, and add it to the list.
"""


# %% tags=["solution"]
def subscribe_everywhere(cluster, channel):
    pubsubs = [cluster.pubsub(node=node) for node in cluster.get_primaries()]
    for pubsub in pubsubs:
        pubsub.subscribe(channel)
        pubsub.get_message(timeout=5)
    return pubsubs


# %% [markdown] tags=["why"]
"""
Each key is written on exactly one primary, so the primaries cover everything once. The list is right only until a failover or a new shard, and must then be made again. redis-py 8 packages this as `cluster.keyspace_notifications()`, though you must still set the flags on every node yourself.
"""

# %% [markdown]
"""
## Recap

- Events need a kind of channel, `K` or `E`, and a class. Add to the flags; do not replace them.
- An event names a key and what happened to it, never the value.
- Events can be missed, late or forged. Look before you act, and scan now and then.
- In a cluster, subscribe on every primary.

**Questions**

1. Which channel do you subscribe to for every change to `price:tea`, and with which flags?
2. Why is an expiring key a poor way to send a reminder in exactly ten minutes?
3. Your watcher was down for a minute. How does it find the baskets that it missed?
"""

# %% [markdown] tags=["answer"]
"""
1. `__keyspace@0__:price:tea`, with `K`, `$` for writes, `g` for `DEL`, and `x` and `e` if it can expire or be evicted. Even then, `FLUSHALL` goes unannounced.
2. The event comes when the server notices, which can be much later, and it is lost if nobody is listening.
3. Not from events. It must scan for baskets whose session no longer exists.
"""

# %% [markdown]
"""
**Challenge.** Build reminders that are on time and survive a restart: a sorted set of deadlines, a worker that sleeps until the first, and a message to wake it when an earlier one is added.

Next: [09. Reconnects](09_reconnects.ipynb).
"""
