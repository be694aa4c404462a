# %% [markdown]
"""
# 08. Keyspace events: can the server tell me what changed?

Each shopper's session is a key that **expires**: `SET session:7 basket EX 1800` tells the server to delete it after 1,800 seconds, and `EXPIRE` gives such a limit to a key that exists. When a session expires, the shop wants to put the tins in its basket back on the shelf.

Today a script finds out by polling. Again and again, it lists all the sessions with `SCAN`, and compares the list with the one before. Here is one round of that, in which one session out of 5,000 has gone.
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
The script read thousands of names to find one. Its cost grows with the number of keys, however few of them change. Nor can it tell whether that session expired, or the shopper logged out.

The server knows exactly what changed, and it can publish each change as a message. These messages are called **keyspace events**.

They are off by default. You turn them on with the setting `notify-keyspace-events`, whose value is a string of one-letter **flags**.
"""

# %% [markdown] tags=["predict"] name="flag-a"
"""
In the setting `notify-keyspace-events`, the flag `A` stands for all the ordinary kinds of change. A server has that flag and no other. A client listens to the pattern `*`, and another client runs `SET price:tea 450`. What does the listener receive?

- [x] No message about the change
  Messages received: 0.
- [ ] A message with the key's name
  That needs a flag that chooses a channel, and `A` is not one.
- [ ] A message with the new value
  No flag makes an event carry the value. And `A` alone chooses no channel.
- [ ] A message on each of two channels
  There are two kinds of channel, but "all" does not include them. Each has a flag of its own.
"""

# %%
r.config_set("notify-keyspace-events", "A")  # CONFIG SET notify-keyspace-events A
listener = lab.watch(server, patterns="*", name="listener")
r.set("price:tea", 450)

listener.catch_up()
listener.close()
listener.received

# %% tags=["observe"]
f"Messages received: {listener.received}."

# %% [markdown] tags=["answer"]
"""
`A` chooses which changes to announce, but not where to announce them. With no channel chosen, the server publishes nothing.

The reverse is true as well: flags that choose only channels publish nothing. The server accepts either half alone without complaint, so the mistake is easy to miss.
"""


# %% tags=["claim"]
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
You need two kinds of flag: one to choose which changes are announced, and one to choose the channels that announce them. `K` and `E` each choose a kind of channel. Here is the same experiment with both, as well as `A`.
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
One change was announced twice, in two ways. The first message has the key in its channel's name, and the event, `set`, as its payload. The second has them the other way round.

| Flag | Channel | Payload | Use it to ask |
|---|---|---|---|
| `K` | `__keyspace@0__:<key>` | the event | What happens to this key? |
| `E` | `__keyevent@0__:<event>` | the key | Which keys does this happen to? |

The `0` in each name is the number of the key's database. Notice that the new price is in neither message. If you need the value, you must read the key.

Each of the other flags turns on one **class** of events, which is a group of related changes.

| Flag | Announces |
|---|---|
| `g` | general commands, such as `DEL`, `EXPIRE` and `RENAME` |
| `$` | commands on strings, such as `SET` |
| `l`, `h`, `s`, `z`, `t` | commands on the other types of value: lists, hashes, sets, sorted sets and streams, in that order |
| `x` | a key that has expired |
| `e` | a key that was **evicted**: deleted by the server, to free memory |
| `n` | a key that is new (since Redis 7.0) |
| `m` | a read that missed, because there was no such key |

Try the flags below. The tick boxes and the console share a server of their own. Apart from `A`, a box that is in neither table is for a rarer class, which you can ignore. Type `SET a 1 EX 2`, and wait two seconds. Then tick other boxes, and see which of them announce `RPUSH list x`, `DEL list` and `GET nothing`.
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
`A` is short for all the ordinary classes, which leaves out `n` and `m`. Redis 8.8 has a few more classes that `A` leaves out. And whatever the flags, `FLUSHALL` empties the server without announcing anything.

It is tempting to turn everything on. But each class can add a little work to every command of its kind, whether or not anyone listens. So choose the fewest that you need.

The setting belongs to the whole server, so other teams may be relying on it. `CONFIG SET` replaces the whole string of flags, which means that you should read it before you change it. The next cell reads it from the server behind the boxes. Tick another box, and run the cell again.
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
The flags may come back in a different order from the one in which they were set. Their order does not matter, and giving a flag twice does no harm.

### Exercise 1: `enable_expiry_events`

Make the server announce each key that expires, on the channel `__keyevent@<db>__:expired`. Add the fewest flags that do it, and keep any flags that another team has set. *Two lines.*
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
`E` chooses the channels that are named after events, and `x` chooses the expiries. If either flag was there already, the server tidies up the repeat.

Adding flags in this way has two limits. First, the change lasts only until a restart. Second, `CONFIG GET` leaves out `n` when `A` is set, so writing its answer back would turn `n` off.

In production, agree on the flags with the other teams. Then put them in the configuration file, or in a managed service's parameters.
"""

# %% [markdown]
"""
## How prompt is `expired`?

The shop wants its tins back on the shelf soon after a session ends. So it matters how soon the event comes.

The function `count_expiries` measures that on a fresh server. It makes twenty short sessions, which expire after 50 ms, and counts their events for one second. It can also fill the server with long sessions first, which have an hour to live.
"""

# %%
import time

short_sessions, seconds = 20, 1


def count_expiries(long_sessions):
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
    return pane.received


# %% [markdown] tags=["predict"] name="among-long-sessions"
"""
A server with expiry events turned on holds 50,000 sessions that have an hour to live. Twenty more sessions expire after 50 ms, and no client touches them. Which of the twenty does a subscriber hear of within one second?

- [x] Few of them, or even none
  Fewer than half of the short sessions were reported.
- [ ] All of them, each as its time runs out
  That would need a timer for each key, and the server keeps none.
- [ ] All of them, at the next clean-up
  There is a regular clean-up, but it looks at only a sample of the keys.
"""

# %% tags=["varying"]
alone, crowded = count_expiries(0), count_expiries(50_000)

print("Reported on an otherwise empty server:", alone)
print("Reported beside the long sessions:", crowded)

# %% tags=["claim"]
assert alone > 10 and r.config_get("hz") == {"hz": "10"}

# %% tags=["observe"]
f"{'Fewer than half' if crowded < short_sessions / 2 else 'Half or more'} of the short sessions were reported."

# %% [markdown] tags=["answer"]
"""
The server has no timer for each key. It removes an expired key when a client touches that key, or when it comes across the key by itself. To find such keys, it looks at a small sample of those with a time limit, by default ten times a second.

Among 50,000 others, a short session is seldom in the sample. The event marks the removal, and not the deadline, so it may be minutes late.
"""

# %% [markdown]
"""
The event comes only when the server notices that the key has expired. Move the slider, to see how many long sessions it takes to hold the events back.
"""

# %% tags=["varying"]
reported = {0: alone, 50_000: crowded}


def expiry(long_sessions=1000):
    reported[long_sessions] = count_expiries(long_sessions)
    bars = {f"beside {count:,}": reported[count] for count in sorted(reported)}
    return lab.show.bars({f"Expiries reported within {seconds} s, out of {short_sessions}": bars})


lab.show.explore(expiry, long_sessions=[0, 100, 1000, 10_000, 50_000])

# %% tags=["claim"]
assert reported[50_000] < reported[0] and reported[1000] <= short_sessions

# %% [markdown]
"""
So an expiring key is a poor way to do something at a set time, such as sending a reminder in exactly ten minutes. For such work, keep the deadlines in a **sorted set**, which holds its members in order of a number that you give each one. Then poll the set for those that are due.

The baskets can wait a little, so events suit them. But an event is an ordinary message, and a watcher that is restarting misses it for good. Keep a slow scan, like the one that opened this lesson, as a safety net.
"""

# %% [markdown]
"""
## Going further

### Three ways for a key to go

The polling script could not tell a logout from an expiry. Events can. A key may be deleted, may expire, or may be evicted when memory runs out, and each of the three has an event of its own.

Here we lose one key in each way, on a small server with the flags `Egxe`.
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
Three keys made four events, and two of the names are easy to confuse. `expire` says that a key was given a time limit. `expired` says that the limit has run out.

By the time that you hear `expired`, the key's value is gone. So keep whatever you will need then, such as the basket, under another key.

The two servers differ on one case. After `EXPIRE key 0`, Valkey 9.1 reports `expired`, and Redis 7.2 and 8.8 report `del`.

### A forged event

The channels of keyspace events are ordinary channels, and any client can publish on them. Here a client forges the expiry of a session that is alive and well.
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
The watcher cannot tell that message from a real event. Even a real event can be out of date, since the shopper may have come back and made the session again. So treat an event as a reason to look at the key, and act on what you find there.

### Other people's keys

A watcher of expiries hears of every other team's keys, and a key's name can be any bytes. A plain `decode()` raises on a name that is not valid UTF-8, which would end the loop. You can test the bytes without decoding them, and `errors="replace"` makes the decoding safe.
"""

# %%
for name in (b"price:tea", b"photo:\xff\xd8"):
    print(name.startswith(b"price:"), name.decode(errors="replace"))

# %% [markdown]
"""
### Exercise 2: `watch_sessions`

Write the watcher that replaces the polling script. Events are already on, and `client` is connected to database number `db`. `stop` is a `threading.Event`, as in [lesson 03](03_subscribe_and_publish.ipynb).

- When a key `session:<id>` in that database has expired, call `on_expired(id)`, with the id as a `str`. Ignore all other keys.
- Do not trust the event alone. If the key exists, make no call.
- Any client can make a key whose name is not valid UTF-8. You may skip that key, but it must not stop you.
- Run until `stop.is_set()`.

*About ten lines.*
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
One exact channel brings every expiry of one database, and gives the server no pattern to match.

The prefix is tested on bytes, because other people's keys need not be text. The call of `exists` guards against events that are forged or out of date.

If you run two watchers, both will hear each event. So `on_expired` must be safe to repeat.
"""

# %% [markdown]
"""
### In a cluster

In a cluster, as [lesson 04](04_sharded_channels.ipynb) shows, several servers share out the keys. Each key lives on one primary node, whose replicas keep a copy.

A `PUBLISH` reaches subscribers on every node, so an ordinary subscriber can connect to any one of them. This cluster has three primaries, and each is set to announce writes to strings.
"""

# %%
cluster = lab.cluster(config={"notify-keyspace-events": "E$"})
rc = cluster.client()  # a plain redis.RedisCluster

len(rc.get_primaries())

# %% [markdown]
"""
`get_primaries()` returns a list of the primary nodes. `pubsub(node=...)` gives a `PubSub` on the node that you choose. We will choose the node that holds the first of our keys.
"""

# %% [markdown] tags=["predict", "number"] name="one-of-three"
"""
A cluster has three primaries, all with keyspace events turned on. A client subscribes to `__keyevent@0__:set` on one of them. Then 30 keys are set, which are spread evenly over the cluster. About how many events does the client hear?

- [x] 7 to 13
  The client heard 10 of the 30 events.
- [ ] 30
  A `PUBLISH` would be passed to every node. A keyspace event is not.
- [ ] 90
  Each key is written on one primary only, so it makes one event.
- [ ] 0
  Events do work in a cluster. Each node announces the changes to its own keys.
"""

# %%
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

# %% tags=["claim"]
assert heard == [key for key in keys if cluster.owner(key.decode()) is cluster.owner("price:0")]

with lab.cluster(replicas=1, name="claim", config={"notify-keyspace-events": "E$gx"}) as copied:
    primary = copied.owner("k")
    panes = [lab.watch(node, patterns="*") for node in (primary, copied[f"{primary.name}1"])]
    copied.client().set("k", 1, px=200)
    for pane, last in zip(panes, (b"expired", b"del"), strict=True):
        pane.wait_for(3)
        assert [m.channel.split(b":")[1] for m in pane.messages] == [b"set", b"expire", last]
assert callable(rc.keyspace_notifications)

# %% tags=["observe"]
f"The client heard {len(heard)} of the {len(keys)} events."

# %% [markdown] tags=["answer"]
"""
Unlike a `PUBLISH`, a keyspace event stays on the node where it happened. The client heard only of the keys that its own node holds, which is about a third of them.

So a watcher that passed its tests on one server misses most events on a cluster, and gets no error.
"""

# %% [markdown]
"""
Each node announces only the changes to its own keys. So to hear every event, you must listen on more nodes. But listening on all of them is too much. A replica repeats each write of its primary, and announces that write again.

Nor does a replica always use the same name for an event. An expiry reaches it as a deletion, so it says `del` where its primary said `expired`.

### Exercise 3: `subscribe_everywhere`

`cluster` is a `RedisCluster` that has replicas, and events are on at every node. Return a list of `PubSub` objects that, between them, hear every event exactly once. Each must be subscribed to `channel`, and you must have read its confirmation. *About seven lines.*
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
Each key is written on exactly one primary, so the primaries between them announce everything once.

The list is right only while the primaries stay the same. You must make it again when a new primary is added, or when a replica takes the place of its primary.

redis-py 8 packages this as `cluster.keyspace_notifications()`. You must still set the flags on every node yourself.
"""

# %% [markdown]
"""
## Recap

- Events need two kinds of flag: `K` or `E` for the channel, and at least one class. Add to the server's flags, and do not replace them.
- An event names a key and what happened to it. It never carries the value.
- An event can be late, or missed. Scan now and then.

From "Going further":

- An event can be forged, or out of date. Look at the key before you act.
- In a cluster, an event stays on its own node. Subscribe on every primary.

Four questions, to see what has stuck:
"""

# %% [markdown] tags=["question"] name="one-price"
"""
A page must hear whenever the key `price:tea` is written with `SET` or removed with `DEL`. Which keyspace event flags, and which channel, give it both?

- [x] `K$g`, on `__keyspace@0__:price:tea`
  `K` names the channel after the key, `$` covers `SET`, and `g` covers `DEL`. Add `x` and `e` if it can expire or be evicted. Even then, `FLUSHALL` goes unannounced.
- [ ] `E$g`, on `__keyevent@0__:price:tea`
  The channels of `E` are named after events, such as `set`. The key is their payload.
- [ ] `K$`, on `__keyspace@0__:price:tea`
  `DEL` works on any type of key, so its class is `g`, even when the key is a string.
- [ ] `KE$x`, on `__keyspace@0__:price:tea`
  `x` is only for a key whose time has run out. A `DEL` needs `g`.
"""

# %% tags=["claim"]
for flags, expected in ("K$g", 2), ("E$g", 0), ("K$", 1), ("KE$x", 1):
    channels = announced(flags, "SET price:tea 450", "DEL price:tea")
    assert channels.count("__keyspace@0__:price:tea") == expected and "price:tea" not in channels

# %% [markdown] tags=["question"] name="another-team"
"""
A server's `notify-keyspace-events` is `Kg`, and another team listens for deletions. You send `CONFIG SET notify-keyspace-events Ex`. What happens to that team's subscriber?

- [x] It stays connected, and hears no deletions
  Your string replaced theirs, for the whole server. Nothing tells a subscriber that its events are off.
- [ ] It stays connected, and hears them as before
  `CONFIG SET` does not add to the flags, and they do not belong to one connection. You needed `KgEx`.
- [ ] It is disconnected, and must subscribe again
  Its channel is an ordinary one, so the subscription stays valid. The server just stops publishing there.
"""

# %% tags=["claim"]
with lab.server(name="recap", config={"notify-keyspace-events": "Kg"}) as recap:
    team, shop = lab.watch(recap, "__keyspace@0__:a"), recap.client()
    for flags in "Kg", "Ex":
        shop.config_set("notify-keyspace-events", flags)
        assert shop.set("a", 1) and shop.delete("a")
        team.catch_up()
        assert (team.received, team.disconnects) == (1, 0)

# %% [markdown] tags=["question"] name="overdue-session"
"""
A session's time ran out a moment ago, but the server has not yet noticed, and no `expired` event has gone out. A client sends `GET` for that session. What happens?

- [x] It gets nothing, and the event is published now
  Touching an expired key makes the server remove it, and the removal is what the event announces.
- [ ] It gets the value, and the event comes later
  Only the removal is late. The server tests the time limit on every read, so it never hands out an expired value.
- [ ] It gets nothing, and no event ever comes
  The event goes out however the expired key was found, by a client's read or by the server's sampling.
"""

# %% tags=["claim"]
unsampled = {"notify-keyspace-events": "Ex", "enable-debug-command": "yes"}
with lab.server(name="recap", config=unsampled) as recap:
    team, shop = lab.watch(recap, "__keyevent@0__:expired"), recap.client()
    recap.console().send("DEBUG SET-ACTIVE-EXPIRE 0")
    shop.set("session:bo", "basket", px=1)
    time.sleep(0.02)
    team.catch_up()
    assert team.received == 0 and shop.get("session:bo") is None
    team.catch_up()
    assert team.received == 1

# %% [markdown] tags=["question"] name="down-for-a-minute"
"""
A watcher of `expired` events was down for a minute, during which the server removed some expired sessions. Each session's basket is under a key of its own. How can the watcher find the baskets that it missed?

- [x] Scan for baskets with no session
  The events are lost for good, but the keys still show what needs doing.
- [ ] Subscribe again, and read the backlog
  A channel has no backlog. An event that nobody hears is not kept.
- [ ] Read each session, to set off its event
  That works only for a key that has not been removed yet. These have had their one event.
"""

# %% tags=["claim"]
with lab.server(name="recap", config={"notify-keyspace-events": "Ex"}) as recap:
    shop = recap.client()
    shop.mset({"basket:ana": 1, "session:ana": 1, "basket:bo": 1})
    shop.set("session:bo", 1, px=1)
    lab.wait_until(lambda: not shop.exists("session:bo"))
    team = lab.watch(recap, "__keyevent@0__:expired")
    assert shop.get("session:bo") is None
    team.catch_up()
    orphans = [b for b in shop.scan_iter("basket:*") if not shop.exists(b"session:" + b[7:])]
    assert team.received == 0 and orphans == [b"basket:bo"]

# %% [markdown]
"""
**Challenge.** Build reminders that are on time, and that survive a restart. Keep their deadlines in a sorted set. Have a worker sleep until the first deadline, and use a message to wake it when an earlier one is added.
"""
