# %% [markdown]
"""
# 12. Lists and streams: is Pub/Sub the right tool?

A lost price update is a nuisance. A lost order is a customer who paid for nothing. The same server has two other ways to pass messages, and both keep them: a **list**, and a **stream**, which is a log that you add to at the end.

Here is one paid order, sent all three ways while nobody is reading.
"""

# %%
import lab

server = lab.server()
r = server.client()


def send_one_order():
    r.delete("paid:list", "paid:stream")
    r.publish("orders:paid", "order 1001")  # PUBLISH orders:paid "order 1001"
    r.lpush("paid:list", "order 1001")  # LPUSH paid:list "order 1001"
    return r.xadd("paid:stream", {"order": 1001}, id="1-0")  # XADD paid:stream 1-0 order 1001


send_one_order()

# %% [markdown] tags=["predict"]
"""
The warehouse comes along, and then the accounts department. What does each get from each of the three?
"""

# %%
send_one_order()  # afresh, so that you can run this cell again

got = {}
for reader in ("warehouse", "accounts"):
    channel = lab.watch(server, "orders:paid", name=reader)
    channel.catch_up()
    channel.close()
    heard = channel.messages
    taken = r.rpop("paid:list")  # RPOP paid:list
    read = r.xrange("paid:stream")  # XRANGE paid:stream - +
    got[reader] = heard, taken, read
    print(f"{reader:10} channel: {heard}  list: {taken}  stream: {read}")

# %% [markdown] tags=["answer"]
"""
From the channel, nothing: a message is heard live or never. From the list, the first reader takes the order, and it is gone. The stream still has it for everyone, since reading removes nothing.
"""

# %% tags=["claim"]
assert got["warehouse"][:2] == ([], b"order 1001")
assert got["accounts"][:2] == ([], None) and got["accounts"][2] == got["warehouse"][2] != []

# %% [markdown]
"""
Each stream **entry** has some fields, and an id, which the server makes from the time if you give `*` in its place. Neither tool needs polling: `BRPOP` waits some seconds for a list's next item, and `XREAD BLOCK` some milliseconds for the entries after a given id. Here a reader waits in a thread, and we time 200 deliveries by each of the three.
"""

# %% [markdown] tags=["predict"]
"""
Pub/Sub is said to have by far the lowest latency. How much quicker is it than a list or a stream, from sending to a waiting reader?
"""

# %% tags=["varying"]
import statistics
import time
from concurrent.futures import ThreadPoolExecutor


def latency(send, wait):
    times = []
    with ThreadPoolExecutor(1) as reader:
        for _ in range(200):
            r.delete("race")
            arrival = reader.submit(lambda: wait() and time.perf_counter())
            time.sleep(0.002)  # a quiet moment, in which the reader waits
            began = time.perf_counter()
            send()
            times.append(arrival.result() - began)
    return statistics.median(times) * 1e6


with r.pubsub() as pubsub:
    pubsub.subscribe("race")
    pubsub.get_message(timeout=5)
    ways = {
        "Pub/Sub": (lambda: r.publish("race", 1), lambda: pubsub.get_message(timeout=3)),
        "list": (lambda: r.lpush("race", 1), lambda: r.brpop("race", 3)),
        "stream": (lambda: r.xadd("race", {"n": 1}), lambda: r.xread({"race": 0}, block=3000)),
    }
    delays = {name: latency(send, wait) for name, (send, wait) in ways.items()}

lab.show.bars({"Median delay, in microseconds": delays})

# %% [markdown] tags=["answer"]
"""
Not in any way that matters, and sometimes not at all. Each is one trip to the server and one back. Choose by what happens when things go wrong, not by speed.
"""

# %% tags=["claim"]
assert max(delays.values()) < 10 * delays["Pub/Sub"]

# %% [markdown]
"""
## Four questions

Think of a job of your own, and tick the box for each yes.

1. May it lose some messages?
2. Does a reader need history, the messages from before it came?
3. Does each receiver need its own copy? If they share the work out, the answer is no.
4. Can a receiver be slow?
"""


# %%
def chooser(may_lose_some=True, needs_history=False, copy_for_each=True, slow_receivers=False):
    against = {
        "Pub/Sub": [
            not may_lose_some and "loses what is sent while a reader is away",
            needs_history and "keeps nothing",
            not copy_for_each and "gives every reader a copy, so cannot share work out",
            slow_receivers and "disconnects a reader that falls behind",
        ],
        "list": [copy_for_each and "gives each item to one reader only"],
        "stream": [],
    }
    return lab.show.choices({tool: [why for why in whys if why] for tool, whys in against.items()})


lab.show.explore(chooser)

# %% tags=["claim"]
import itertools

assert "Pub/Sub: ✔" in repr(chooser(True, False, True, False))  # typing and presence
for slow in False, True:
    assert "list: ✔" in repr(chooser(False, True, False, slow))  # labels
    assert "stream: ✔" in repr(chooser(False, True, True, slow))  # orders and the audit
for lose, history, slow in itertools.product((False, True), repeat=3):
    assert "Pub/Sub: ✘" in repr(chooser(lose, history, False, slow))

# %% [markdown]
"""
Take the first that fits, since each needs more looking after than the one before. A list keeps an item only until it is taken, so for anything that must be read twice, take a stream. Pub/Sub shines where only the present matters and an old message would mislead: who is online, live dashboards, the latest value of something.

### Exercise 1: `pick_tools`

Return a dict that gives `"pubsub"`, `"list"` or `"stream"` for each case: the simplest that fits. The check runs each case with your choice.

| Case | Need |
|---|---|
| `"typing"` | Every open chat window shows "the agent is typing". |
| `"labels"` | Two printers share the shipping labels, even those queued overnight. Printed ones must not stay on the server. |
| `"orders"` | The warehouse and accounts each need every order, even after an hour's downtime. |
| `"presence"` | Agents get a pop-up when a customer opens the site, but not for visits before they logged in. |
| `"audit"` | Two auditors will each read this month's refunds, next month. |
"""


# %% tags=["stub"]
def pick_tools():
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. Ask two questions of each case. Does every reader need its own copy? Must a reader that was away catch up?
2. Only a list gives each item to one reader and then forgets it. Only a stream gives everyone everything, whenever they come.
3. Two cases are about the present moment, two need everything for everyone, and one shares out work.
"""


# %% tags=["solution"]
def pick_tools():
    return {
        "typing": "pubsub",
        "labels": "list",
        "orders": "stream",
        "presence": "pubsub",
        "audit": "stream",
    }


# %% [markdown] tags=["why"]
"""
For typing and presence, forgetting is a feature. Labels are work to share out, and a list cleans up after itself. Orders and the audit need a copy for each reader and a past, which only a stream has.
"""

# %% [markdown]
"""
## Going further

### Keeping is not enough

`RPOP` removes a job before the work is done, so a worker that crashes takes the job with it. `LMOVE` (since Redis 6.2) instead moves it, in one step, to a list of the worker's own, where it stays until `LREM` removes it. A worker that starts looks there first, with `LINDEX` or `LRANGE`, for what it left unfinished.
"""

# %%
r.delete("labels", "labels:w1")
r.lpush("labels", "first", "second")

job = r.lmove("labels", "labels:w1", "RIGHT", "LEFT")  # LMOVE labels labels:w1 RIGHT LEFT
in_hand = r.lrange("labels:w1", 0, -1)
print("Working on", job, "while the worker's own list holds", in_hand)
r.lrem("labels:w1", 1, job)  # LREM labels:w1 1 first

# %% tags=["claim"]
assert in_hand == [job] == [b"first"] and not r.exists("labels:w1")

# %% [markdown]
"""
### Exercise 2: `work_through`

Jobs are pushed on the left of the list `queue`, which other workers share. Call `handle(job)` for each, oldest first, and return when none is left. The check kills you at every step in turn, and starts you again with the same `worker` name. No job may be lost, and at the end no key may remain. *About eight lines.*
"""


# %% tags=["stub"]
def work_through(client, queue, worker, handle):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. A job must be in some list at every moment until it is done. Which command moves it in one step?
2. `lmove` it to your own list, handle it, then `lrem` it from there. Before you take a new one, finish whatever is on your own list.
3. In a loop, take `client.lindex(mine, -1)`, or if that is `None`, `client.lmove(queue, mine, "RIGHT", "LEFT")`. Return if that is `None` too. Call `handle(job)`, then `client.lrem(mine, 1, job)`.
"""


# %% tags=["solution"]
def work_through(client, queue, worker, handle):
    mine = f"{queue}:{worker}"
    while True:
        job = client.lindex(mine, -1)
        if job is None:
            job = client.lmove(queue, mine, "RIGHT", "LEFT")
        if job is None:
            return
        handle(job)
        client.lrem(mine, 1, job)


# %% [markdown] tags=["why"]
"""
A job is on one list or the other until it has been handled, and the worker's own list comes first. A crash between `handle` and `lrem` repeats the job. A service would wait with `blmove`. The weak spot is a worker that never comes back: someone must find its list, and streams do that bookkeeping for you.
"""

# %% [markdown]
"""
### Consumer groups

A **group** is a named position in a stream. Each group gets every entry, and shares them out among its **consumers**. An entry that has been handed out is **pending** until it is **acknowledged**.

Below, `0` starts the group at the beginning, and `MKSTREAM` would make the stream if there were none. The consumer `w1` then asks for `>`, the entries that nobody in its group has had. Asking for `0` would give it its own pending ones.
"""


# %%
def w1_takes_an_order():
    r.delete("orders")
    r.xadd("orders", {"order": 1001}, id="1-0")

    # XGROUP CREATE orders packers 0 MKSTREAM
    r.xgroup_create("orders", "packers", id="0", mkstream=True)

    # XREADGROUP GROUP packers w1 COUNT 1 BLOCK 100 STREAMS orders >
    return r.xreadgroup("packers", "w1", {"orders": ">"}, count=1, block=100)


w1_takes_an_order()

# %% [markdown] tags=["predict"]
"""
`w1` crashes without acknowledging. Does the order come back, to it or to its colleague `w2`? And what is the group's `lag`, the number that dashboards show as its backlog?
"""

# %%
w1_takes_an_order()  # and crashes

again = [r.xreadgroup("packers", name, {"orders": ">"}, block=100) for name in ("w1", "w2")]
(group,) = r.xinfo_groups("orders")  # XINFO GROUPS orders
print(again, "lag:", group["lag"], "pending:", group["pending"])

# %% [markdown] tags=["answer"]
"""
It never comes back by itself. And the lag is 0, because that counts only entries that were never handed out. If `lag` and `pending` are both 0, the group is finished. But do not wait for that alone. `lag`, which came with Redis 7.0, is `None` when the server cannot work it out, as after an `XDEL` of an unread entry. Then ask `XRANGE` whether anything follows the group's `last-delivered-id`.
"""

# %% tags=["claim"]
assert again == [[], []] and (group["lag"], group["pending"]) == (0, 1)
assert r.xreadgroup("packers", "w1", {"orders": "0"})[0][1] == [(b"1-0", {b"order": b"1001"})]

r.xack("orders", "packers", "1-0")
r.xdel("orders", r.xadd("orders", {"order": 1002}))
r.xadd("orders", {"order": 1003})
(gapped,) = r.xinfo_groups("orders")
assert gapped["lag"] is None
assert len(r.xrange("orders", b"(" + gapped["last-delivered-id"])) == 1

# %% [markdown]
"""
Somebody has to ask. `XAUTOCLAIM` takes over entries that have been pending for at least some milliseconds, here 100. It returns three things: the `start_id` for the next call (`0-0` once it has looked through them all), the entries, and the ids of any that were deleted meanwhile. Redis 6.2, which brought the command, returns only the first two.
"""

# %%
import time

w1_takes_an_order()  # and crashes
time.sleep(0.2)

claimed = r.xautoclaim("orders", "packers", "w2", 100)  # XAUTOCLAIM orders packers w2 100 0
print(claimed)
for entry_id, _ in claimed[1]:
    r.xack("orders", "packers", entry_id)  # XACK orders packers 1-0
print("pending:", r.xpending("orders", "packers")["pending"])

# %% tags=["claim"]
assert claimed == [b"0-0", [(b"1-0", {b"order": b"1001"})], []]
assert r.xlen("orders") == 1  # acknowledging removes nothing

w1_takes_an_order()
assert r.xautoclaim("orders", "packers", "w2", 60_000)[1] == []
r.xtrim("orders", 0, approximate=False)
assert r.xautoclaim("orders", "packers", "w2", 0) == [b"0-0", [], [b"1-0"]]
assert "BUSYGROUP" in str(server.console(name="claim").send("XGROUP CREATE orders packers 0"))

# %% [markdown]
"""
### The same crash, three ways

Each of these readers takes whatever is waiting for it, and calls `work` on each order.
"""


# %%
def from_channel(pubsub, work):
    while message := pubsub.get_message(timeout=0.2):
        work(message["data"])


def from_list(pubsub, work):
    while order := r.rpop("queue"):
        work(order)


def from_group(pubsub, work):
    for start in ("0", ">"):  # its own pending entries, then new ones
        for _, entries in r.xreadgroup("g", "me", {"log": start}):
            for entry_id, fields in entries:
                work(fields[b"n"])
                r.xack("log", "g", entry_id)


# %% [markdown]
"""
Nine orders are sent. The reader dies on the third, either before or after doing the work, and is away while three more are sent.
"""

# %%
import contextlib


def survive(reader, dies):
    r.delete("queue", "log")
    r.xgroup_create("log", "g", id="0", mkstream=True)
    done = []

    def work(order):
        fatal = order == b"3" and batch == (1, 2, 3)
        if not fatal or dies == "after the work":
            done.append(int(order))
        if fatal:
            raise lab.Crash

    for batch in (1, 2, 3), (4, 5, 6), (7, 8, 9):
        with contextlib.suppress(lab.Crash), r.pubsub() as pubsub:
            present = batch != (4, 5, 6)
            if present:
                pubsub.subscribe("live")
                pubsub.get_message(timeout=5)
            for order in batch:
                r.publish("live", order)
                r.lpush("queue", order)
                r.xadd("log", {"n": order})
            if present:
                reader(pubsub, work)
    return done


# %% [markdown] tags=["predict"]
"""
If it dies before the work, how many orders does each of the three lose? If it dies after, which of them handles an order twice?
"""


# %%
def compare(dies="before the work"):
    if dies not in ("before the work", "after the work"):
        raise lab.LabError('The reader dies either "before the work" or "after the work".')
    readers = {"Pub/Sub": from_channel, "list, RPOP": from_list, "stream": from_group}
    done = {name: survive(reader, dies) for name, reader in readers.items()}
    return lab.show.timeline(range(1, 10), done, {2: f"dies {dies}", 6: "back"})


lab.show.explore(compare, dies=["before the work", "after the work"])

# %% [markdown] tags=["answer"]
"""
Pub/Sub loses four: the one in hand, and the three that came while the reader was away. The list loses only the one that was popped. The stream loses nothing, and pays for it with a duplicate when the crash comes after the work.
"""

# %% tags=["claim"]
assert [row["lost"] for row in compare().counts.values()] == [4, 1, 0]
assert [row["duplicated"] for row in compare("after the work").counts.values()] == [0, 0, 1]

# %% [markdown]
"""
If a message is forgotten before the work is done, you get **at most once**. If it is forgotten only afterwards, you get **at least once**. There is no third choice, so make the work **idempotent**: harmless to repeat.

A popular recipe is a mark: `SET sent:1001 1 NX EX 86400` succeeds only the first time, so send the e-mail only if it does.
"""

# %% [markdown] tags=["predict"]
"""
The worker crashes between the two steps, and the order is delivered again. How many e-mails go out?
"""

# %%
r.delete("sent:1001", "sent:1002")
emails = {"mark, then send": 0, "send, then mark": 0}
for crashes in (True, False):
    if r.set("sent:1001", 1, nx=True, ex=86400) and not crashes:
        emails["mark, then send"] += 1

    if not r.exists("sent:1002"):
        emails["send, then mark"] += 1
        if not crashes:
            r.set("sent:1002", 1, nx=True, ex=86400)
emails

# %% [markdown] tags=["answer"]
"""
None, or two if you swap the steps. A crash can always fall between two steps, so the mark and the work must be one. Put a unique key in the same database transaction as the work, or give the order's id to an e-mail provider that refuses an id it has seen.
"""

# %% tags=["claim"]
assert list(emails.values()) == [0, 2]

# %% [markdown]
"""
### Exercise 3: `consume`

Write a member of a consumer group. `stop` is a `threading.Event`: run until `stop.is_set()`. *About twenty lines.*

- Create the group if need be, starting from the first entry. If it exists, `xgroup_create` raises a `redis.ResponseError` that says `BUSYGROUP`.
- Wait for new entries with a short `block`. Call `handle(fields)` for each, and acknowledge it. If `handle` raises an `Exception`, leave the entry pending and carry on.
- Keep taking over entries that have been pending for `min_idle_ms`, and treat them in the same way.
"""

# %% tags=["stub"]


def consume(client, stream, group, consumer, handle, stop, min_idle_ms):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. Three parts: make sure that the group exists, take over what is abandoned, and read what is new.
2. Each time round, try `xautoclaim` first, then `xreadgroup` with `>` and a short `block`. Acknowledge an entry only after `handle` has returned.
3. `entries = client.xautoclaim(stream, group, consumer, min_idle_ms)[1]`. If there are none, read new ones. For each, `try: handle(fields)`, and in the `else:` call `xack`.
"""

# %% tags=["solution"]
# include recipes/stream_consumer.py

# %% [markdown] tags=["why"]
"""
An entry is acknowledged only after `handle` returns, so a crash or an exception leaves it pending, and one mechanism, `xautoclaim`, retries both. This answer needs only redis-py, and goes further than the check. It outlasts a lost connection, and moves an entry that keeps failing to a **dead letter** stream, for a person to look at.
"""

# %% [markdown]
"""
### What keeping costs

Whatever is kept takes memory, and acknowledging an entry does not remove it. `MAXLEN ~ 1000` trims a stream to about that length as you add, even of entries that are unread.
"""

# %% tags=["varying"]
r.delete("list", "stream", "trimmed")
count, pipe = 10_000, r.pipeline(transaction=False)
for _ in range(count):
    order = "x" * 100
    pipe.publish("channel", order).lpush("list", order).xadd("stream", {"o": order})
    pipe.xadd("trimmed", {"o": order}, maxlen=1000)  # XADD trimmed MAXLEN ~ 1000 * o ...
pipe.execute()

sizes = {key: (r.memory_usage(key) or 0) / 1000 for key in ("channel", "list", "stream", "trimmed")}
lab.show.bars({f"Memory in kB, with {count:,} sent and none read": sizes})

# %% tags=["claim"]
assert sizes["channel"] == 0 < sizes["trimmed"] < sizes["stream"] / 5 and r.xlen("trimmed") >= 1000

# %% [markdown]
"""
Without trimming, a stream grows until the machine runs out of memory, since by default the server has no limit. Set `maxmemory` to give it one. Unless it has been told to evict keys, a full server then refuses more, which is **back-pressure**: the sender finds out that the readers are behind. A publisher never does. This server's limit is one byte, so it is always full.
"""

# %%
full = lab.server(name="full", config={"maxmemory": 1}).console(name="a full server")
replies = [full.send(line) for line in ("LPUSH list x", "XADD stream * o x", "PUBLISH channel x")]
full

# %% tags=["claim"]
assert ["OOM" in str(reply) for reply in replies] == [True, True, False]
assert "OOM" in str(full.send("LPUSH list x"))

with lab.server(name="claim") as fresh, fresh.client() as client:
    assert client.info()["maxmemory"] == 0 and client.info()["maxmemory_policy"] == "noeviction"
    client.xadd("stream", {"o": "x"})
    fresh.restart()
    assert not client.exists("stream")

# %% [markdown]
"""
And all of it is in memory: without persistence, a restart loses a stream too. When you find yourself building delayed retries, priorities and "dead letter" queues for messages that keep failing, look at RabbitMQ. When you need weeks of history, more than fits in memory, look at Kafka.

## Recap

- Pub/Sub: everyone who is there. A list: one worker. A stream: every group, whenever it comes.
- All three are about as quick.
- Not losing means sometimes repeating. Make handlers idempotent.
- Pending entries must be claimed, and streams must be trimmed.

**Questions**

1. Three services need every order, and each runs four workers. How many groups and consumers?
2. `lag` is 0 and customers are waiting. Where do you look?
3. What happens if `min_idle_ms` is shorter than the handler takes?
"""

# %% [markdown] tags=["answer"]
"""
1. Three groups, of four consumers each.
2. At `pending`: entries that a consumer took and never acknowledged.
3. Consumers take entries from colleagues that are still working, so they are handled twice.
"""

# %% [markdown]
"""
**Challenge.** Combine them. Add each order to a stream and publish its id, in one transaction. Let a dashboard listen to the channel, and fill any gap with `XRANGE`.

Next: [13. Chat capstone](13_chat_capstone.ipynb).
"""
