# %% [markdown]
"""
# 06. Slow subscribers: why does my subscriber drop by itself?

Whenever the shop's catalog sends out new product photos, the dashboard loses its subscription. The network is fine, and the server is nearly idle. The only clue is that the dashboard is busy, and does not read as fast as the photos come.

To see it happen, we take the extreme case: a dashboard that subscribes, and then reads nothing. The function `flood` publishes numbered photos of 64 KiB to it, until `PUBLISH` says that nobody is listening. It returns what each `PUBLISH` said.
"""

# %%
import lab

server = lab.server()
r = server.client()
photo = b"x" * 65536


def flood(dashboard):
    r.config_resetstat()  # CONFIG RESETSTAT, so that the server counts this flood alone
    dashboard.subscribe("photos")
    dashboard.get_message(timeout=5)  # the confirmation
    replies = []
    for number in range(2000):
        replies.append(r.publish("photos", f"{number}:".encode() + photo))
        if replies[-1] == 0:
            break
    print(f"Photos published: {len(replies)}. The last PUBLISH returned {replies[-1]}.")
    return replies


# %% [markdown]
"""
The dashboard never unsubscribes, so you might expect `PUBLISH` to return 1 for ever.
"""

# %% tags=["varying"]
with server.client(client_name="dashboard") as client, client.pubsub() as dashboard:
    replies = flood(dashboard)

# %% tags=["claim"]
assert len(replies) > 500 and replies[-1] == 0 and set(replies[:-1]) == {1}

# %% [markdown]
"""
For hundreds of photos, the server counted one subscriber. Then it counted none: the subscription had gone.

That is the publisher's view. To get the dashboard's view, we repeat the flood, and then give the dashboard time to read.
"""

# %% [markdown] tags=["predict"] name="reading-after-a-flood"
"""
A subscriber, made with `redis.Redis(...)` in redis-py 8, reads nothing while photos are published to it. `PUBLISH` returns 1 hundreds of times, and then 0. What does the subscriber get when it starts to read?

- [x] Some of the photos, and no exception
  It read some of the counted photos, and got no exception.
- [ ] Some of the photos, then an exception
  The connection did close. But this kind of client deals with that itself, and does not tell you.
- [ ] Every counted photo, and no exception
  `PUBLISH` counts a photo when it is put in line to be sent. That is no promise that it will arrive.
- [ ] No photos, only an exception
  The first photos had already left the server, so they can still be read.
"""

# %% tags=["varying"]
import redis

arrived, others, failure = [], [], None
with server.client(client_name="dashboard") as client, client.pubsub() as dashboard:
    counts = flood(dashboard)
    try:
        while message := dashboard.get_message(timeout=1):
            if message["type"] == "message":
                arrived.append(int(message["data"].partition(b":")[0]))  # the photo's number
            else:
                others.append(message["type"])
    except redis.RedisError as error:
        failure = error

print("Besides photos, it read:", others)
drops = {counts.index(0): "disconnected"} if 0 in counts else {}
lab.show.timeline(range(len(counts)), {"dashboard": arrived}, drops)

# %% tags=["claim"]
assert len(arrived) < len(counts) / 2 and others == ["subscribe"]

# %% tags=["observe"]
f"It read {'none' if not arrived else 'some' if len(arrived) < sum(counts) else 'all'} of the counted photos, and got {'an' if failure else 'no'} exception."

# %% [markdown] tags=["answer"]
"""
The server closed the connection, and threw away the photos that it was still holding for it. Only a small part arrived: the photos that the server had already handed to the operating system.

When redis-py 8 came to the end of those, it connected and subscribed again, as a client from `redis.Redis(...)` does. The only trace is a second `subscribe` confirmation.
"""

# %% [markdown]
"""
So the dashboard misses most of the photos, and its log shows no error, although the server has hung up on it. Why should a server do that to its own subscriber?

## The leaky bucket

A publisher never waits for a subscriber. So whatever a subscriber has not yet read must wait somewhere. It piles up in the server's memory, in that client's **output buffer**.

Think of the buffer as a leaky bucket. The publisher pours messages in, and the subscriber lets them out by reading. If they come in faster than they go out, the bucket fills. To protect its memory, the server sets a limit on each subscriber's buffer:
"""

# %%
limits = r.config_get("client-output-buffer-limit")  # CONFIG GET client-output-buffer-limit
print("pubsub" + limits["client-output-buffer-limit"].partition("pubsub")[2])

# %% tags=["claim"]
assert limits["client-output-buffer-limit"].endswith(f"pubsub {32 * 2**20} {8 * 2**20} 60")

# %% [markdown]
"""
The first two numbers are sizes in bytes, and the third is a time in seconds. Together they make two rules:

- The **hard limit** is 32 MiB. A subscriber whose buffer reaches it is dropped at once.
- The **soft limit** is 8 MiB. A subscriber may go over it for a while, and is dropped if it stays there for 60 seconds.

The client kept quiet about the drop, but the server recorded it in two places: a counter in `INFO stats`, and a line in its log. Redis 7.2 does not have the counter yet, so there the cell prints `None`, and you have only the log.
"""

# %%
print("Dropped:", r.info("stats").get("client_output_buffer_limit_disconnections"))  # INFO stats

for line in [line for line in server.logs().splitlines() if "output buffer limits" in line][-1:]:
    print("Client id=...", line[line.index("scheduled") :])

# %% tags=["claim"]
drops = r.info("stats").get("client_output_buffer_limit_disconnections")
assert drops == (1 if server.at_least("7.4") else None)
assert server.logs().count("output buffer limits") >= 1

# %% [markdown]
"""
The next bucket is smaller, so that you can watch it fill. Its hard limit is 8 MiB, and its soft limit is 2 MiB for 3 seconds. The chart shows **`omem`**, which is the server's name for the size of the output buffer.

The sliders set the speeds of publishing and reading, in MiB a second. The cell shows a quick run, in which 12 come in and 4 go out. It then turns publishing down to 5, so press **Run again** to watch a slow one. Which limit drops the subscriber now? Can you rescue it, by moving a slider as it runs?
"""

# %% tags=["varying"]
bucket = lab.show.bucket(publish=12, read=4)
bucket.publish = 5  # for the next run
bucket

# %% tags=["claim"]
assert bucket.dropped and bucket.peak > 1024 * 1024 and bucket.samples[0][1] == 0

# %% [markdown]
"""
Notice that the line starts flat. The operating system has buffers of its own for each connection, and those fill first. So by the time that `omem` leaves zero, the subscriber is already behind: on Linux, by megabytes. In the slow run, the line stays over the soft limit for 3 to 4 seconds, since the server counts that time in whole seconds.

## Finding the culprit

The counter tells you that someone was dropped. It is more useful to know who is falling behind, before the drop. For that there is `CLIENT LIST`, which describes every connection in a line of fields.

One popular tip is to look for a large value in the field `idle`. Let us test that tip.
"""

# %% [markdown] tags=["predict"] name="idle-time"
"""
`CLIENT LIST` gives each connection an `idle` time, in seconds. A subscriber sends no command for several seconds. Then one small message is published to it, which its program does not read. What does its `idle` do?

- [x] It climbs, and falls when the message is sent
  Its `idle` climbed in the silence, and fell when the message was sent.
- [ ] It climbs until the subscriber sends a command
  A command does reset `idle`, but so does anything that the server writes to the client.
- [ ] It climbs until the program reads the message
  The server cannot see the program read. It knows only that the operating system took the bytes.
- [ ] It stays at 0 for as long as the subscription lasts
  Waiting for messages does not count as activity. On a quiet channel, `idle` climbs.
"""

# %% tags=["varying"]
import time

with lab.server(name="idle") as calm, calm.client() as client, client.pubsub() as silent:
    silent.subscribe("photos")
    silent.get_message(timeout=5)
    time.sleep(4)
    idle_before = int(client.client_list(_type="pubsub")[0]["idle"])  # CLIENT LIST TYPE pubsub

    client.publish("photos", "one")
    silent.connection.can_read(timeout=5)  # wait for the message, but leave it unread
    idle_after = int(client.client_list(_type="pubsub")[0]["idle"])

print(f"Before the message, idle={idle_before}. After it, idle={idle_after}.")

# %% tags=["claim"]
assert idle_after < 3 <= idle_before

# %% tags=["observe"]
f"Its `idle` {'climbed' if idle_before else 'stayed at 0'} in the silence, and {'fell' if idle_after < idle_before else 'did not fall'} when the message was sent."

# %% [markdown] tags=["answer"]
"""
`idle` goes back to 0 whenever the server manages to write to the client. A slow subscriber takes a little now and then, so its `idle` stays small, however far behind it is.

A large `idle` therefore exposes only a reader that has stopped altogether. It may also mean no more than a quiet channel.
"""

# %% [markdown]
"""
So `idle` does not show who is behind. To find a better sign, we need a culprit to look at. The shop's search service indexes the photos. In `fall_behind`, it subscribes, and checks its connection with a `PING`. Then 200 photos are published, and it reads just once.
"""


# %%
def fall_behind(operator, search):
    search.subscribe("photos")
    search.ping()
    lab.wait_until(lambda: any(each["cmd"] == "ping" for each in operator.client_list()))
    for _ in range(200):
        operator.publish("photos", bytes(65536))
    search.get_message(timeout=5)


# %% [markdown]
"""
We give the service's connection a name, with `client_name=` (the command is `CLIENT SETNAME`). Do the same for your own services, or you will have only an address to go by.

Then we ask the server about its subscribers. `client_list` returns a dict for each connection, and `_type="pubsub"` leaves out those that are not subscribed.
"""

# %% tags=["varying"]
busy = lab.server(name="busy")
operator, search = busy.client(), busy.client(client_name="search").pubsub()
fall_behind(operator, search)

fields = ["id", "addr", "name", "flags", "sub", "psub", "cmd", "idle", "omem"]
subscribers = operator.client_list(_type="pubsub")  # CLIENT LIST TYPE pubsub
for each in subscribers:
    print(*(f"{field}={each[field]}" for field in fields))
if not subscribers:
    print("No subscriber is left: the server has dropped it already.")

# %% tags=["claim"]
(culprit,) = subscribers
assert culprit["cmd"] == "ping" and "P" in culprit["flags"] and int(culprit["omem"]) > 0
assert (culprit["sub"], culprit["psub"]) == ("1", "0")

# %% [markdown]
"""
Here is what the less obvious fields mean.

| Field | Means |
|---|---|
| `flags` | includes `P` if the client is a subscriber |
| `sub`, `psub` | how many channels, and how many patterns, it holds |
| `cmd` | the last command that it sent |
| `omem` | the bytes that are waiting for it |

Another popular tip is to find subscribers by searching the list for `cmd=subscribe`. That would miss this one, whose last command was `ping`. The reliable way is to ask for `TYPE pubsub`, and to read `omem`.

Once you know who the culprit is, `CLIENT KILL` closes its connection, and frees the memory at once. This only buys time. The client will reconnect when it has read what is left, and it will be as slow as before.
"""

# %%
for each in subscribers:
    operator.client_kill_filter(_id=each["id"])  # CLIENT KILL ID <id>

print("Subscribers now:", operator.client_list(_type="pubsub"))

# %% [markdown]
"""
The lasting cure is in the subscriber: **its reading loop must never wait for slow work.** Have it only put each message in a queue of limited size, for another thread to handle. And keep messages small, by storing each photo under a key and publishing only the key's name.

A larger limit helps only with a burst that ends. If the reader is too slow on average, it just postpones the drop.

### Exercise 1: `slow_subscribers`

Turn the search for the culprit into a function that your monitoring could call. Return a list of the names of the subscribers whose output buffer holds more than `threshold` bytes. Put the largest buffer first. *About four lines.*
"""


# %% tags=["stub"]
def slow_subscribers(client, threshold):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. `client.client_list()` gives a dict for each connection. Which fields do you need, and what type are their values?
2. Ask for subscribers only, with `_type="pubsub"`. Turn `omem` into an `int` before you compare or sort.
3. `behind = [c for c in client.client_list(_type="pubsub") if int(c["omem"]) > threshold]`. Sort that by the same number, in reverse, and return the names.
"""


# %% tags=["solution"]
def slow_subscribers(client, threshold):
    behind = [each for each in client.client_list(_type="pubsub") if int(each["omem"]) > threshold]
    behind.sort(key=lambda each: int(each["omem"]), reverse=True)
    return [each["name"] for each in behind]


# %% [markdown] tags=["why"]
"""
The server does the filtering, because it knows which clients are subscribers, whatever kind of subscription they hold and whatever their last command was.

Each field arrives as a string, so `omem` must become an `int` first. Compared as strings, `"3000000"` is greater than `"10000000"`.

Run this from your monitoring, with a threshold well under the soft limit. You will then hear of trouble before the disconnect.
"""

# %% [markdown]
"""
## Going further

### Changing the limit

To let subscribers ride out a larger burst, raise the limit. How you do that depends on where the server runs.

| Where | How |
|---|---|
| A running server | `CONFIG SET client-output-buffer-limit "pubsub 64mb 16mb 60"`. The quotes make the last part one argument. The change lasts until a restart. |
| The configuration file | The same line, without `CONFIG SET` and without the quotes. |
| A managed service | `CONFIG` is usually forbidden. Look for the same setting among the service's parameters. |
"""

# %% [markdown] tags=["predict"] name="edited-file"
"""
You raise the output buffer limit in the configuration file of a running server. To apply it without a restart, you send `CONFIG RELOAD`. What happens?

- [x] The server refuses the command as unknown
  The server answered with an error: unknown subcommand.
- [ ] The limit changes for everyone
  Many servers can read their file again on request. Valkey and Redis have no command for it.
- [ ] The limit changes for new clients only
  New clients get the old limit too, because the server has not read the file again.
"""

# %%
admin = lab.server(name="tuning").console(name="admin")
reload = admin.send("CONFIG RELOAD")
reload

# %% tags=["observe"]
f"The server answered {'with an error: unknown subcommand' if 'unknown subcommand' in str(reload) else f'`{reload}`'}."

# %% [markdown] tags=["answer"]
"""
There is no such command. The server reads its file only when it starts.

So make the change twice. `CONFIG SET` applies it today, and the line in the file brings it back after a restart.
"""

# %% tags=["claim"]
with lab.server(name="file", config={"client-output-buffer-limit": "pubsub 1k 1kb 9"}) as filed:
    filed.client().config_set("client-output-buffer-limit", "pubsub 0 0 0")
    filed.restart()
    assert "pubsub 1000 1024 9" in str(filed.client().config_get("client-output-buffer-limit"))

# %% [markdown]
"""
Wherever you set the limit, take care with the units. `64mb` is 67,108,864 bytes, while `64m` is 64,000,000. Here we set one of each, and read them back. They are at the end of the reply, after `pubsub`.
"""

# %%
admin.send('CONFIG SET client-output-buffer-limit "pubsub 64mb 64m 60"')
tuned = admin.send("CONFIG GET client-output-buffer-limit")
tuned

# %% tags=["claim"]
assert "pubsub 67108864 64000000 60" in str(tuned)

# %% [markdown]
"""
### Turning the limit off

The setting `pubsub 0 0 0` means no limit at all, and forums often recommend it. To try it, we need a subscriber that has stalled. The function `stall` makes one that never reads, and publishes photos of 64 KiB to it.
"""


# %%
def stall(client, photos):
    """Return whether the server dropped the subscriber."""
    with client.pubsub() as stalled:
        stalled.subscribe("photos")
        stalled.get_message(timeout=5)
        return not all(client.publish("photos", bytes(65536)) for _ in range(photos))


# %% [markdown]
"""
The shop's server is also its cache, and holds 1,000 prices. The setting `maxmemory` allows it 20 MiB. When that is full, the policy `allkeys-lru` makes it **evict** keys: it deletes them to make room, roughly the least recently used first.

`stall_the_cache` starts such a server, with any further settings that you give it. It stalls one subscriber there, and reports what happened.
"""


# %%
def stall_the_cache(settings):
    settings = {"maxmemory": "20mb", "maxmemory-policy": "allkeys-lru", **settings}
    with lab.server(name="cache", config=settings) as shared, shared.client() as cache:
        cache.mset({f"price:{number}": 450 for number in range(1000)})
        return {
            "subscriber dropped": stall(cache, photos=640),  # 40 MiB
            "prices left": cache.dbsize(),
            "evicted_clients": cache.info("stats")["evicted_clients"],
        }


# %% [markdown] tags=["predict"] name="no-limit"
"""
A cache holds 1,000 prices, with `maxmemory` at 20 MiB and the policy `allkeys-lru`. Its output buffer limit is turned off. One subscriber stops reading, and 40 MiB of photos are published to it. What does the server do?

- [x] It evicts the cached prices
  The subscriber was kept, and fewer than 100 prices were left.
- [ ] It drops the stalled subscriber
  That is the job of the limit that was turned off. `maxmemory` does not disconnect anyone.
- [ ] It discards the oldest photos
  The server never trims an output buffer. It keeps all of it, or closes the connection.
- [ ] It carries on, with no harm done
  A channel stores nothing, but an output buffer does, and it counts towards `maxmemory`.
"""

# %% tags=["varying"]
unlimited = stall_the_cache({"client-output-buffer-limit": "pubsub 0 0 0"})
unlimited

# %% tags=["claim"]
assert unlimited["prices left"] < 100 and not unlimited["subscriber dropped"]
assert r.config_get("maxmemory-clients") == {"maxmemory-clients": "0"}
assert stall_the_cache({})["prices left"] < 100
assert stall_the_cache({"client-output-buffer-limit": "pubsub 4mb 0 0"})["prices left"] == 1000

# %% tags=["observe"]
f"The subscriber was {'dropped' if unlimited['subscriber dropped'] else 'kept'}, and {'fewer than 100' if unlimited['prices left'] < 100 else unlimited['prices left']} prices were left."

# %% [markdown] tags=["answer"]
"""
Output buffers count towards the server's memory. By default, the server makes room only by evicting keys. So it threw away the prices, to hold photos that nobody was reading.

The limit exists to sacrifice one client and save everyone else. It can do that only if it is well below `maxmemory`. Even the default of 32 MiB would not have saved this cache of 20 MiB.
"""

# %% [markdown]
"""
One stalled subscriber has cost the cache its prices, so keep the limit. But the limit applies to each client separately, and twenty slow subscribers may hold twenty times as much.

The setting **`maxmemory-clients`** limits the memory of all clients together. Redis has it from 7.0, and every Valkey has it. When the total is over it, the server evicts clients: it disconnects them, the largest first, whether they are subscribers or not.

It is off by default. Give it a size or, as here, a share of `maxmemory`.
"""

# %%
guarded = stall_the_cache(
    {"client-output-buffer-limit": "pubsub 0 0 0", "maxmemory-clients": "25%"}
)
guarded

# %% tags=["claim"]
assert guarded == {"subscriber dropped": True, "prices left": 1000, "evicted_clients": 1}

# %% [markdown]
"""
This time the subscriber went, and the prices stayed. The server counts such a drop in `evicted_clients`, so watch that counter too.

Where Pub/Sub is heavily used, give it a server of its own, with no keys to lose.

### Is the limit always enforced?

Valkey began as a copy of Redis, and the two are often called interchangeable. That is worth testing before you trust a limit with your cache. The next experiment starts one of each, just as they ship.
"""

# %% [markdown] tags=["predict"] name="two-servers"
"""
Valkey 9.1.0 and Redis 8.8 run with their default settings, except for a hard limit of 4 MiB on a subscriber's output buffer. On each, a subscriber leaves 25 MiB of photos unread, at 64 KiB a photo. What becomes of the subscriber?

- [x] Valkey keeps it, and Redis drops it
  Valkey kept the subscriber, and Redis dropped it.
- [ ] Valkey drops it, and Redis drops it
  That is what the setting promises, and it holds for small payloads. One server treats large ones differently.
- [ ] Valkey drops it, and Redis keeps it
  They do differ, but it is Valkey that lets large payloads past the limit.
- [ ] Valkey keeps it, and Redis keeps it
  Only the soft limit gives a subscriber time. The hard limit is meant to act at once, and on Redis it does.
"""

# %%
as_shipped = {"valkey": {"min-string-size-avoid-copy-reply": 16384}, "redis": {}}
dropped = {}
for engine, settings in as_shipped.items():
    with lab.server(engine, name="trap", config=settings) as trap, trap.client() as client:
        client.config_set("client-output-buffer-limit", "pubsub 4mb 0 0")
        dropped[engine] = stall(client, photos=400)
    print(engine.title(), "dropped" if dropped[engine] else "kept", "the subscriber.")

# %% tags=["observe"]
f"Valkey {'dropped' if dropped.get('valkey') else 'kept'} the subscriber, and Redis {'dropped' if dropped.get('redis') else 'kept'} it."

# %% [markdown] tags=["answer"]
"""
Valkey 9.1.0 sends payloads of 16 KiB and more without copying them. Payloads that are sent in that way escape both the output buffer limit and `maxmemory-clients`.

So on that version, one stalled subscriber puts the cache in danger again.
"""

# %% tags=["claim"]
settings = {**as_shipped["valkey"], "maxmemory-clients": "4mb"}
with lab.server("valkey", name="trap", config=settings) as trap, trap.client() as client:
    assert not stall(client, photos=400)
    client.config_set("min-string-size-avoid-copy-reply", 0)
    assert stall(client, photos=400)

# %% [markdown]
"""
To make Valkey apply the limit to large payloads too, set `min-string-size-avoid-copy-reply 0`. This lab's servers have that setting, which is why the experiment's first line had to put the default back. At work, test your limits on the server and the version that you really run.

### Three remedies, measured

A limit protects the server, but does nothing for the subscriber. To stay connected, the subscriber must stop its buffer from filling.

The function `burst` lets us compare ways of doing so. It sends 300 messages to a subscriber, on a server whose limit is 4 MiB. The subscriber's thread passes each message to the `handler` that you give. `burst` returns three numbers:

- how many messages were published to nobody, because the subscriber had been dropped;
- the largest `omem` that it saw, in MB;
- how many of the 300 the subscriber had read when the burst ended.
"""

# %%
import time


def burst(handler, payload):
    tight = lab.server(name="burst", config={"client-output-buffer-limit": "pubsub 4mb 0 0"})
    handled, unheard, peak = [], 0, 0
    with tight, tight.client() as r, r.pubsub() as pubsub:
        pubsub.subscribe(burst=lambda message: handled.append(handler(message)))
        pubsub.get_message(timeout=5)
        thread = pubsub.run_in_thread(sleep_time=0.05, daemon=True)
        for _ in range(300):
            unheard += r.publish("burst", payload) == 0
            peak = max([peak, *(int(each["omem"]) for each in r.client_list(_type="pubsub"))])
            time.sleep(0.004)
        thread.stop()
    return unheard, peak / 1e6, len(handled)


# %% [markdown]
"""
We start with a slow handler, which takes 50 ms over each photo. While it works, nothing is read. There are three ways out:

- **Read faster**, with less work in the handler, or with a reader that is nearer to the server.
- Have the handler only put each photo in a **queue**, for other threads to work on. A **bounded** queue has a largest size, so that it cannot use up your own memory.
- Store the photo under a key, and publish only the key's name. That name is a **reference**, with which the subscriber can fetch the photo when it is ready.
"""

# %% tags=["varying"]
import collections

large = bytes(65536)
inbox = collections.deque(maxlen=50)  # when it is full, the oldest falls out
results = {
    "slow handler": burst(lambda message: time.sleep(0.05), large),
    "fast handler": burst(lambda message: None, large),
    "bounded queue": burst(inbox.append, large),
    "slow, by reference": burst(lambda message: time.sleep(0.05), "photo:17"),
}
titles = ["Published to nobody", "Peak omem, MB", "Read, out of 300"]
lab.show.bars({title: {n: results[n][i] for n in results} for i, title in enumerate(titles)})

# %% tags=["claim"]
assert [unheard > 0 for unheard, *_ in results.values()] == [True, False, False, False]
assert len(inbox) == 50 and results["slow, by reference"][2] < results["fast handler"][2]

# %% [markdown]
"""
The slow handler was dropped, and all three remedies stayed connected. But only the fast handler has finished the work.

The queue took in all 300 photos, but no thread works on them here. So it holds the newest 50, and has thrown away the rest. That is still a loss. The gain is that you choose what to lose, and can count it.

The reader of references is as far behind as the slow handler was. But its backlog is a thousand times smaller, so it fits in the buffer and can wait there. Each photo is also held only once, for all subscribers. For really large things, store them outside the server, and publish a URL.

### Exercise 2: `publish_by_reference`

Write the publisher's side of the third remedy. Store `payload` under a new key that expires after `ttl` seconds, and publish the key's name on `channel`. Put a `uuid.uuid4()` in the name. `set` takes a number of seconds as `ex=`.

The check looks at the server after each of your commands. It sees what a quick subscriber would find, or what a crash at that moment would leave behind. *Three lines.*
"""

# %% tags=["stub"]
import uuid


def publish_by_reference(client, channel, payload, ttl):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. Two commands. Which must come first, if a subscriber reads the key the moment it hears?
2. Make a new key with `uuid.uuid4()`. `set` takes `ex=`, so no key ever exists without an expiry.
3. `key = f"payload:{uuid.uuid4()}"`, then `client.set(key, payload, ex=ttl)`, then publish `key`.
"""

# %% tags=["solution"]
import uuid


def publish_by_reference(client, channel, payload, ttl):
    key = f"payload:{uuid.uuid4()}"
    client.set(key, payload, ex=ttl)
    client.publish(channel, key)


# %% [markdown] tags=["why"]
"""
The key is stored before anyone hears of it, so even the quickest subscriber finds it. It gets its expiry in the same command, so a crash cannot leave it there for ever.

Why must it expire? No subscriber can know that it is the last to read the key, so none of them may delete it. Choose `ttl` for your slowest reader, and have readers cope with a key that has gone.
"""

# %% [markdown]
"""
### A queue and a worker

The second remedy needs two threads. One only reads from the server, and the other, the **worker**, does the slow job. Python's `queue.Queue` carries items safely from one thread to the other.

The worker calls `get`, which waits until there is an item. So the worker needs to be told when no more will come. The usual way is to put a **marker**, such as `None`, behind the last item. `join` then waits until the worker's thread has ended.
"""

# %%
import queue
import threading

labels, printed = queue.Queue(), []


def print_labels():
    while (city := labels.get()) is not None:
        time.sleep(0.05)  # the slow job
        printed.append(city)


printer = threading.Thread(target=print_labels, daemon=True)
printer.start()
for city in ("Lisboa", "Київ", "Oslo", None):
    labels.put(city)  # returns at once, however slow the worker is
printer.join()
printed

# %% tags=["claim"]
assert printed == ["Lisboa", "Київ", "Oslo"]

# %% [markdown]
"""
That queue could grow without end. `queue.Queue(2)` is bounded, and holds at most two items. When it is full, `put` waits for room, and a reader that waits is no longer reading.

Two other methods never wait. `put_nowait` raises `queue.Full` if there is no room. `get_nowait` takes out the oldest item, and raises `queue.Empty` if there is none.
"""

# %%
tray = queue.Queue(2)
for city in ("Lisboa", "Київ", "Oslo"):
    try:
        tray.put_nowait(city)
    except queue.Full:
        print("No room for", city)

print("The oldest is", tray.get_nowait())

# %% [markdown]
"""
That cell turned away the newest item. A dashboard would rather keep the newest, and lose the oldest.

### Exercise 3: `drain`

Write a reader that survives a burst. `pubsub` is already subscribed to `photos` and `shutdown`. The function `handle(payload)` is slow, and may be stuck for a while.

- Have one worker thread call `handle` for each payload from `photos`, in order. Meanwhile, never stop reading.
- Let up to `capacity` payloads wait, besides the one that is being handled. When there is no room for a new one, drop the **oldest** that is waiting.
- After a message on `shutdown`, let the worker finish all that is waiting. Then return the number of payloads that you dropped.

Remember that a channel's name arrives as bytes. *About twenty lines.*
"""

# %% tags=["stub"]
import queue
import threading


def drain(pubsub, handle, capacity):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. Whoever calls `handle` is not reading. So you need two threads, and a queue between them.
2. Start one worker thread that takes from a `queue.Queue(capacity)`. The reader uses `put_nowait`; when that raises `queue.Full`, it takes the oldest item out and counts it.
3. After `shutdown`, `put(None)` to tell the worker to finish, `join()` it, and return the count. The worker is `for payload in iter(inbox.get, None): handle(payload)`.
"""

# %% tags=["solution"]
import contextlib
import queue
import threading


def drain(pubsub, handle, capacity):
    inbox, dropped = queue.Queue(capacity), 0

    def work():
        for payload in iter(inbox.get, None):
            handle(payload)

    worker = threading.Thread(target=work, daemon=True)
    worker.start()
    for message in pubsub.listen():
        if message["type"] != "message":
            continue
        if message["channel"] == b"shutdown":
            break
        if inbox.full():
            with contextlib.suppress(queue.Empty):  # the worker may have just made room
                inbox.get_nowait()
                dropped += 1
        inbox.put(message["data"])
    inbox.put(None)
    worker.join()
    return dropped


# %% [markdown] tags=["why"]
"""
The reading loop does nothing that can take long. It is the only thread that adds to the queue, so once it has made room, its `put` cannot have to wait.

The bound keeps the overflow out of your own memory. The count turns a silent loss into a number that you can alert on.

At work, wrap `handle` in a `try`, so that one bad payload does not end the worker. If nothing may ever be dropped, no queue is large enough, and you need a stream: see [lesson 12](12_lists_and_streams.ipynb).
"""

# %% [markdown]
"""
## Recap

- Unread messages wait on the server, in the subscriber's output buffer. Past the limit, the server hangs up and discards them.
- The client may never tell you. On the server, watch `omem`, and the count of disconnections.
- Keep the reading loop short, put a bound on your own queue, and publish large things by reference.

From "Going further":

- With no limit, one stalled subscriber can make the server evict your keys. `maxmemory-clients` limits all clients together.
- Test your limits on the version that you run. Valkey 9.1.0, as it ships, lets large payloads escape both.

Four questions, to see what has stuck. The last draws on "Going further".
"""

# %% [markdown] tags=["question"] name="brief-backlog"
"""
A server's limit for subscribers is `32mb 8mb 60`. A burst takes one subscriber's output buffer to 10 MiB, and within a few seconds the subscriber reads all that it can. What has it lost?

- [x] Nothing whatsoever
  It stayed under the hard limit, and was not over the soft limit for 60 seconds.
- [ ] The messages beyond 8 MiB
  The soft limit does not cap the buffer. It only starts a clock.
- [ ] Its connection and its buffer
  Only the hard limit acts at once. The soft limit allows it 60 seconds to catch up.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap, recap.client() as sender, sender.pubsub() as late:
    late.subscribe("photos")
    late.get_message(timeout=5)
    sent = 0
    while int(sender.client_list(_type="pubsub")[0]["omem"]) < 10 * 2**20:
        sent += sender.publish("photos", bytes(65536))
    assert sent and all(late.get_message(timeout=5)["type"] == "message" for _ in range(sent))
    assert "output buffer limits" not in recap.logs()

# %% [markdown] tags=["question"] name="the-neighbour"
"""
A mailer and a dashboard subscribe to one channel, on a server with memory to spare. The dashboard stops reading, and megabytes pile up for it. What happens to the mailer's messages?

- [x] They arrive just as they did before
  Each subscriber has a buffer of its own. A slow one harms the others only by using up the server's memory.
- [ ] They wait behind the dashboard's
  A channel has no shared queue. Each subscriber's copies wait in its own buffer.
- [ ] They slow down, as `PUBLISH` waits
  A publisher never waits for a subscriber. That is why the buffer grows.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap, recap.client() as sender:
    with sender.pubsub() as stuck, sender.pubsub() as mailer:
        for listener in stuck, mailer:
            listener.subscribe("photos")
            listener.get_message(timeout=5)
        while max(int(each["omem"]) for each in sender.client_list(_type="pubsub")) < 2**21:
            assert sender.publish("photos", bytes(65536)) == 2
            assert mailer.get_message(timeout=5)["type"] == "message"

# %% [markdown] tags=["question"] name="doubling-the-limit"
"""
All day long, a catalog publishes two photos for each one that its subscriber reads. The subscriber keeps being dropped, so you double the output buffer limit. What is the result?

- [x] The drops go on, but further apart
  The reader is too slow on average, so it fills a buffer of any size. A larger one only takes longer.
- [ ] The drops stop altogether
  That would hold for a burst that ends. This backlog never stops growing.
- [ ] The drops go on, just as often
  The backlog grows at the same speed as before, but it has further to go.
"""

# %% tags=["claim"]
import socket

lasted = []
for size in "8mb", "16mb":
    with lab.server(name="recap") as recap, recap.client() as sender, sender.pubsub() as late:
        sender.config_set("client-output-buffer-limit", f"pubsub {size} 0 0")
        late.subscribe("photos")
        late.get_message(timeout=5)
        # Keep the operating system's share of the backlog from growing.
        late.connection._sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**18)
        for turn in range(1000):
            if not (
                sender.publish("photos", bytes(65536)) and sender.publish("photos", bytes(65536))
            ):
                lasted.append(turn)
                break
            late.get_message(timeout=5)
assert len(lasted) == 2 and lasted[0] < lasted[1]

# %% [markdown] tags=["question"] name="many-at-once"
"""
Several subscribers stall at once. Each stays under the output buffer limit, but together they could fill the server's memory. Which setting makes the server disconnect some of them?

- [x] `maxmemory-clients`
  It limits the memory of all clients together, and evicts the largest first.
- [ ] `maxmemory-policy`
  That chooses which keys are evicted when memory is full. It never chooses a client.
- [ ] `maxclients`
  That limits the number of connections, by refusing new ones. It takes no account of their memory.
- [ ] `timeout`
  That closes idle connections, but it spares subscribers.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap, recap.client() as sender:
    crowd = [sender.pubsub() for _ in range(3)]
    for listener in crowd:
        listener.subscribe("photos")
        listener.get_message(timeout=5)
    sender.config_set("maxmemory-clients", "8mb")
    assert any(sender.publish("photos", bytes(65536)) < 3 for _ in range(400))
    assert sender.info("stats")["evicted_clients"] > 0
    assert "output buffer limits" not in recap.logs()
    for listener in crowd:
        listener.close()

# %% [markdown]
"""
**Challenge.** A dashboard needs only the latest price of each tea. Change `drain` so that a new price replaces the one that is waiting for the same tea. What bounds its memory now?
"""
