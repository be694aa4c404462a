# %% [markdown]
"""
# 06. Slow subscribers: why does my subscriber drop by itself?

Whenever the catalog sends out new product photos, the dashboard misses most of them. Its log shows no error. The network is fine, and the server is nearly idle.

Here it is happening. The dashboard subscribes and is then too busy to read. The catalog publishes photos of 64 KiB for as long as `PUBLISH` says that someone is listening.
"""

# %% tags=["varying"]
import lab

server = lab.server()
r = server.client()
photo = b"x" * 65536


def flood(dashboard):
    r.config_resetstat()  # CONFIG RESETSTAT sets the server's counters to 0
    dashboard.subscribe("photos")
    dashboard.get_message(timeout=5)
    replies, most = [], 2**27 / max(len(photo), 2048)  # give up by about 128 MiB
    while len(replies) < most and 0 not in replies[-1:]:
        replies.append(r.publish("photos", b"%d:" % len(replies) + photo))
    print(f"Photos published: {len(replies)}. The last PUBLISH returned {replies[-1]}.")
    return replies


with server.client(client_name="dashboard") as client, client.pubsub() as dashboard:
    replies = flood(dashboard)

# %% tags=["claim"]
assert len(replies) > 500 and replies[-1] == 0 and set(replies[:-1]) == {1}

# %% [markdown] tags=["predict"]
"""
The server counted every photo but the last as delivered. Here it is again, and afterwards the dashboard has time to read. How many arrive, and what exception does the dashboard get?
"""

# %% tags=["varying"]
arrived, others = [], []
with server.client(client_name="dashboard") as client, client.pubsub() as dashboard:
    replies = flood(dashboard)
    while message := dashboard.get_message(timeout=1):
        if message["type"] == "message":
            arrived.append(int(message["data"].partition(b":")[0]))
        else:
            others.append(message["type"])

print("Besides photos, it read:", others)
drops = {replies.index(0): "disconnected"} if 0 in replies else {}
lab.show.timeline(range(len(replies)), {"dashboard": arrived}, drops)

# %% [markdown] tags=["answer"]
"""
A small part, and no exception. The server hung up, and threw away what it was holding. The photos that arrived are those that the operating system had taken already. redis-py 8 then reconnected without a word, as a client from `redis.Redis(...)` does, and the only trace is a second `subscribe` confirmation.
"""

# %% tags=["claim"]
assert len(arrived) < len(replies) / 2 and others == ["subscribe"]

# %% [markdown]
"""
## The leaky bucket

A publisher never waits for a subscriber. What a subscriber has not read piles up on the server, in that client's **output buffer**. Think of a leaky bucket: the publisher pours in, and the subscriber lets out. To protect itself, the server limits the buffer, and it keeps a record when it enforces that.
"""

# %%
limits = r.config_get("client-output-buffer-limit")  # CONFIG GET client-output-buffer-limit
print("pubsub" + limits["client-output-buffer-limit"].partition("pubsub")[2])
print("Dropped:", r.info("stats")["client_output_buffer_limit_disconnections"])  # INFO stats

for line in [line for line in server.logs().splitlines() if "output buffer limits" in line][-1:]:
    print("Client id=...", line[line.index("scheduled") :])

# %% tags=["claim"]
assert limits["client-output-buffer-limit"].endswith(f"pubsub {32 * 2**20} {8 * 2**20} 60")
assert r.info("stats")["client_output_buffer_limit_disconnections"] == 1

# %% [markdown]
"""
The three numbers are a **hard limit** of 32 MiB, at which the client is dropped at once, and a **soft limit** of 8 MiB, at which it is dropped if it stays there for 60 seconds. The counter is newer than Redis 7.2, where you have only the log. Before you rely on the limits at work, read "Is the limit always enforced?" below.

The next bucket is smaller, so that you can watch it fill: 8 MiB hard, and 2 MiB for 3 seconds. The speeds are in MiB a second. `omem` is the server's name for the buffer's size. Press **Run again** and move the sliders. Can you get dropped by the soft limit? Can you rescue a subscriber that is over it?
"""

# %% tags=["varying"]
bucket = lab.show.bucket(publish=12, read=4)
bucket

# %% tags=["claim"]
assert bucket.dropped and bucket.peak > 1024 * 1024 and bucket.samples[0][1] == 0

# %% [markdown]
"""
The flat start is the operating system's own buffers filling. By the time `omem` leaves zero, the subscriber is already behind: on Linux, by megabytes.

## Finding the culprit

`CLIENT LIST` describes every connection. Give yours names, with `client_name=` or `CLIENT SETNAME`, or you will have only an address to go by. Here the shop's search service, which indexes the photos, is far behind. It has checked its connection with a `PING`, and reads now and then.
"""

# %% [markdown] tags=["predict"]
"""
Two popular tips: to find subscribers, search the list for `cmd=subscribe`; and to find a slow one, look for a large `idle`. Would either find this client?
"""

# %% tags=["varying"]
busy = lab.server(name="busy")
operator = busy.client()
search = busy.client(client_name="search").pubsub()
search.subscribe("photos")
search.ping()
lab.wait_until(lambda: any(each["cmd"] == "ping" for each in operator.client_list()))

for _ in range(200):
    operator.publish("photos", bytes(65536))
search.get_message(timeout=5)

fields = ["id", "addr", "name", "flags", "sub", "psub", "cmd", "idle", "omem", "obl", "oll"]
subscribers = operator.client_list(_type="pubsub")  # CLIENT LIST TYPE pubsub
for each in subscribers:
    print(*(f"{field}={each[field]}" for field in fields))
if not subscribers:
    print("No subscriber is left: the server has dropped it already.")

# %% [markdown] tags=["answer"]
"""
Neither. `cmd` is only the last command, here `ping`. And `idle` goes back to 0 whenever the server manages to write to the client, so it exposes only a reader that has stopped altogether. Ask for `TYPE pubsub`, and read `omem`.
"""

# %% tags=["claim"]
(culprit,) = subscribers
assert culprit["cmd"] == "ping" and "P" in culprit["flags"] and int(culprit["omem"]) > 0
assert (culprit["sub"], culprit["psub"]) == ("1", "0") and int(culprit["oll"]) > 0
with lab.server(name="idle") as idle, idle.client() as client:
    silent = lab.watch(idle, "photos")
    lab.wait_until(lambda: int(client.client_list(_type="pubsub")[0]["idle"]) >= 3)
    client.publish("photos", "one")
    silent.wait_for(1)
    assert int(client.client_list(_type="pubsub")[0]["idle"]) < 3

# %% [markdown]
"""
| Field | Means |
|---|---|
| `flags` | has `P` for a subscriber |
| `sub`, `psub` | its numbers of channels and patterns |
| `omem` | the bytes waiting for it |
| `obl`, `oll` | the bytes in its small fixed buffer, and the number of blocks queued behind that |

Once you know who it is, you can free the memory at once. It will reconnect when it has read what is left, so this buys time and no more.
"""

# %%
for each in subscribers:
    operator.client_kill_filter(_id=each["id"])  # CLIENT KILL ID <id>

print("Subscribers now:", operator.client_list(_type="pubsub"))

# %% [markdown]
"""
### Exercise 1: `slow_subscribers`

Return the names of the subscribers whose output buffer holds more than `threshold` bytes, worst first. *About four lines.*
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
The server knows which clients are subscribers, whatever they hold and whatever they last said, so let it filter. The fields are strings, and as strings `"3000000"` is greater than `"10000000"`. Run this from your monitoring with a threshold well under the soft limit, and you hear of trouble before the disconnect.
"""

# %% [markdown]
"""
## Going further

### Changing the limit

| Where | How |
|---|---|
| A running server | `CONFIG SET client-output-buffer-limit "pubsub 64mb 16mb 60"`, all in one argument. It lasts until a restart. |
| The configuration file | The same line, without `CONFIG SET` and the quotes. |
| A managed service | `CONFIG` is usually forbidden. Look for the same setting among the service's parameters. |
"""

# %% [markdown] tags=["predict"]
"""
You have edited the file. Does `CONFIG RELOAD` apply it? And is `64m` the same as `64mb`?
"""

# %%
admin = lab.server(name="tuning").console(name="admin")
reload = admin.send("CONFIG RELOAD")
admin.send('CONFIG SET client-output-buffer-limit "pubsub 64mb 64m 60"')
limits = admin.send("CONFIG GET client-output-buffer-limit")
admin

# %% [markdown] tags=["answer"]
"""
There is no such command: the file is read only at start-up, so use `CONFIG SET` as well. And `64m` is 64,000,000 bytes, while `64mb` is 67,108,864.
"""

# %% tags=["claim"]
assert "unknown subcommand" in str(reload) and "pubsub 67108864 64000000 60" in str(limits)
with lab.server(name="file", config={"client-output-buffer-limit": "pubsub 1k 1kb 9"}) as filed:
    filed.client().config_set("client-output-buffer-limit", "pubsub 0 0 0")
    filed.restart()
    assert "pubsub 1000 1024 9" in str(filed.client().config_get("client-output-buffer-limit"))

# %% [markdown]
"""
### Why not turn it off?

`0 0 0` means no limit, and forums recommend it. This server is also the shop's cache. Its `maxmemory` is 20 MiB, and when that is full it **evicts** keys, roughly the least recently used first. `stall` publishes photos of 64 KiB to a subscriber that never reads.
"""


# %%
def stall(client, photos):
    """Return whether the server dropped the subscriber."""
    with client.pubsub() as stalled:
        stalled.subscribe("photos")
        stalled.get_message(timeout=5)
        return not all(client.publish("photos", bytes(65536)) for _ in range(photos))


def stall_the_cache(settings):
    settings = {"maxmemory": "20mb", "maxmemory-policy": "allkeys-lru", **settings}
    with lab.server(name="cache", config=settings) as shared, shared.client() as cache:
        cache.mset({f"price:{number}": 450 for number in range(1000)})
        return {
            "subscriber dropped": stall(cache, photos=640),  # 40 MiB
            "prices left": cache.dbsize(),
            "evicted_clients": cache.info("stats")["evicted_clients"],
        }


# %% [markdown] tags=["predict"]
"""
Pub/Sub stores nothing, so can one stalled subscriber hurt 1,000 cached prices?
"""

# %% tags=["varying"]
unlimited = stall_the_cache({"client-output-buffer-limit": "pubsub 0 0 0"})
unlimited

# %% [markdown] tags=["answer"]
"""
It wipes them out. Output buffers count towards the server's memory, and by default the server makes room by evicting only keys. A limit sacrifices one client to save everyone else, but only if it is well below `maxmemory`. The default of 32 MiB would not have saved this cache of 20.
"""

# %% tags=["claim"]
assert unlimited["prices left"] < 100 and not unlimited["subscriber dropped"]
assert r.config_get("maxmemory-clients") == {"maxmemory-clients": "0"}
assert stall_the_cache({})["prices left"] < 100
assert stall_the_cache({"client-output-buffer-limit": "pubsub 4mb 0 0"})["prices left"] == 1000

# %% [markdown]
"""
That limit is for each client, so twenty slow subscribers may hold twenty times as much. `maxmemory-clients` (Redis 7.0 and later, and every Valkey) limits the memory of all clients together. Past it, the server evicts clients, the largest first, whether they are subscribers or not. It is off by default, and takes a size or a share of `maxmemory`.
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
The subscriber went, and the prices stayed. Such a drop is counted in `evicted_clients`, so watch that too.

A larger limit is right for a burst that ends. If the reader is slower on average, it only postpones the drop: 1 MB a second too slow fills 256 MB in about four minutes. Where Pub/Sub is heavy, give it a server of its own, with no keys to lose.

### Is the limit always enforced?

Valkey began as a copy of Redis, and the two are often called interchangeable. Here is one of each, just as it ships, with a limit of 4 MiB.
"""

# %% [markdown] tags=["predict"]
"""
On each, a subscriber leaves 25 MiB of photos unread. Which of the two servers drops it?
"""

# %%
as_shipped = {"valkey": {"min-string-size-avoid-copy-reply": 16384}, "redis": {}}
dropped = {}
for engine, settings in as_shipped.items():
    with lab.server(engine, name="trap", config=settings) as trap, trap.client() as client:
        client.config_set("client-output-buffer-limit", "pubsub 4mb 0 0")
        dropped[engine] = stall(client, photos=400)
dropped

# %% [markdown] tags=["answer"]
"""
Only Redis. Valkey 9.1.0 sends payloads of 16 KiB and more without copying them, and they escape both this limit and `maxmemory-clients`, so the cache is in danger again. The cure is `min-string-size-avoid-copy-reply 0`, which this lab's servers have unless a cell, like this one, puts the default back. Test your limits on the server and the version that you really run.
"""

# %% tags=["claim"]
assert dropped == {"valkey": False, "redis": True}
settings = {**as_shipped["valkey"], "maxmemory-clients": "4mb"}
with lab.server("valkey", name="trap", config=settings) as trap, trap.client() as client:
    assert not stall(client, photos=400)
    client.config_set("min-string-size-avoid-copy-reply", 0)
    assert stall(client, photos=400)

# %% [markdown]
"""
### Three real remedies

This experiment sends a burst of 300 messages to a subscriber, with the limit at 4 MiB. It reports how many were published to nobody, the largest `omem`, and how many the handler had been given when the burst ended.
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
The slow handler takes 50 ms over each photo. There are three ways out:

- **Read faster**, with less work in the handler, or with a reader that is nearer to the server.
- Have the handler only **queue** the work, for other threads to do.
- Store the photo under a key, and publish only the key's name, a **reference**.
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
titles = ["Published to nobody", "Peak omem, MB", "Handled so far"]
lab.show.bars({title: {n: results[n][i] for n in results} for i, title in enumerate(titles)})

# %% tags=["claim"]
assert [unheard > 0 for unheard, *_ in results.values()] == [True, False, False, False]
assert len(inbox) == 50 and results["slow, by reference"][2] < results["fast handler"][2]

# %% [markdown]
"""
All three remedies stay connected, but only the fast handler has finished the work. The queue has no workers here, so it holds the newest 50 photos and has dropped the rest: it lets you choose what to lose, and count it. The reader of references is as far behind as the slow handler, but its backlog is a thousand times smaller and can wait for it, and the photo is held once for all subscribers. For really large things, store them outside the server and publish a URL.

### Exercise 2: `publish_by_reference`

Store `payload` under a new key that expires after `ttl` seconds, and publish the key's name on `channel`. `uuid.uuid4()` makes a unique name, and `set` takes `ex=`. The check looks at the server after each command, as a quick subscriber or a crash would find it. *Three lines.*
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
The key is stored before anyone hears of it, and gets its expiry in the same command. It has to expire, because no subscriber can know that it is the last and may delete it. Choose `ttl` for your slowest reader, and have readers cope with a key that has gone.
"""

# %% [markdown]
"""
### Exercise 3: `drain`

Write a reader that survives a burst. `pubsub` is subscribed to `photos` and `shutdown`. `handle(payload)` is slow, and may be stuck for a while. *About twenty lines.*

- Have one worker thread call `handle` for each payload from `photos`, in order, while you never stop reading.
- Let `capacity` payloads wait, besides the one being handled. When there is no room, drop the **oldest**.
- After a message on `shutdown`, let the worker finish, and return the number that you dropped.

`queue.Queue(capacity)` is safe between threads. Its `put` and `get` wait, while `put_nowait` and `get_nowait` raise `queue.Full` and `queue.Empty` instead. `threading.Thread(target=...)` makes a worker: `start()` it, put a marker such as `None` in the queue to end it, and `join()` to wait for it. Channels arrive as bytes.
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
The reading loop does nothing that can take long: only it adds to the queue, so once it has made room, `put` cannot wait. The bound keeps the overflow out of your own memory, and the count turns a silent loss into a number that you can alert on. At work, wrap `handle` in a `try`, so that one bad payload does not end the worker. If nothing may be dropped, no queue is large enough, and you need a stream: see [lesson 12](12_lists_and_streams.ipynb).
"""

# %% [markdown]
"""
## Recap

- Unread messages wait in the subscriber's output buffer. Past the limit, the server hangs up and discards them.
- The client may never tell you. Watch `omem`, `client_output_buffer_limit_disconnections` and `evicted_clients`.
- With no limit, one subscriber can evict your keys. `maxmemory-clients` limits all clients together. Valkey 9.1.0, as it ships, lets large payloads escape both.
- Keep the reading loop short, bound your own queue, and publish large things by reference.

**Questions**

1. A subscriber holds 10 MiB for 30 seconds, under the default limits. Is it dropped?
2. Does a slow subscriber slow down the publisher, or its neighbours?
3. You double the limit, and the drops come half as often. What does that tell you?
"""

# %% [markdown] tags=["answer"]
"""
1. No. It is under the hard limit, and has not been over the soft one for 60 seconds.
2. Not directly: each has its own buffer. It harms them only by using up the server's memory.
3. The reader is too slow on average, not just in bursts, and no limit will be enough.
"""

# %% [markdown]
"""
**Challenge.** A dashboard needs only the latest price of each tea. Change `drain` so that a new price replaces the waiting one for the same tea. What bounds its memory now?

Next: [07. Competing consumers](07_competing_consumers.ipynb).
"""
