# %% [markdown]
"""
# 12. Lists and streams: is Pub/Sub the right tool?

A lost price update is a nuisance. A lost order is a customer who paid for nothing. Before the shop trusts its orders to Pub/Sub, it should look at the same server's two other ways to pass messages.

- A **list** is a row of items under one key. A sender pushes an item on the left with `LPUSH`, and a reader pops the oldest from the right with `RPOP`.
- A **stream** is a log under one key. A sender adds to its end with `XADD`, and a reader can look through it with `XRANGE`.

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

# %% [markdown]
"""
Each item in a stream is called an **entry**. It has some named fields, here just `order`, and an id, which `XADD` returns. We chose the id `1-0` ourselves. Usually you give `*` in its place, and the server makes an id from the time.
"""

# %% [markdown] tags=["predict"] name="second-reader"
"""
While nobody is reading, one order is published on a channel, pushed on a list, and added to a stream. Later the warehouse subscribes to the channel, calls `RPOP` on the list, and calls `XRANGE` on the stream. After that, the accounts department does the same. Where does accounts find the order?

- [x] Only in the stream
  Accounts found the order in: stream.
- [ ] In the list and the stream
  The list did keep the order, but only until the warehouse popped it.
- [ ] In all three places
  A channel keeps nothing for a subscriber that comes later, and a list gives each item out once.
- [ ] In no place
  That would be so if every read used the order up. Reading a stream removes nothing.
"""

# %%
send_one_order()  # afresh, so that you can run this cell again

got = {}
for reader in ("warehouse", "accounts"):
    channel = lab.watch(server, "orders:paid", name=reader)
    channel.catch_up()
    channel.close()
    got[reader] = {
        "channel": channel.messages,
        "list": r.rpop("paid:list"),  # RPOP paid:list
        "stream": r.xrange("paid:stream"),  # XRANGE paid:stream - +
    }
    print(f"{reader:10}", got[reader])

# %% tags=["observe"]
f"Accounts found the order in: {', '.join(tool for tool, found in got.get('accounts', {}).items() if found) or 'no place'}."

# %% [markdown] tags=["answer"]
"""
The channel gave neither reader anything, because a message is heard live or never.

The list kept the order until the first reader came. The warehouse took it, and so it was gone for accounts.

The stream still has the order for everyone, because reading removes nothing.
"""

# %% tags=["claim"]
assert (got["warehouse"]["channel"], got["warehouse"]["list"]) == ([], b"order 1001")
assert got["accounts"]["stream"] == got["warehouse"]["stream"] != []

# %% [markdown]
"""
So lists and streams keep messages. Is the price of that a slower delivery?

A reader does not have to keep asking whether anything has come. It can **block**: send one command, which the server answers when there is something to read. `BRPOP` waits up to some seconds for a list's next item. `XREAD BLOCK` waits up to some milliseconds for the entries after a given id.

The time from sending to receiving is called **latency**. This function measures it 200 times, with a reader that waits in a thread, and returns the median in microseconds.
"""

# %%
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


# %% [markdown] tags=["predict"] name="three-latencies"
"""
Pub/Sub is often said to have by far the lowest latency. A reader is already waiting, on a channel, in `BRPOP` on a list, or in `XREAD BLOCK` on a stream. Compared with Pub/Sub, roughly how long does the slowest of the three take to deliver a message?

- [x] At most about twice as long
  The slowest took {1 to 10} times as long as Pub/Sub.
- [ ] Some 30 times as long
  Storing the message sounds costly, but it is only a small write to memory.
- [ ] Some 1,000 times as long
  That could be so if the reader asked again at intervals. A blocked reader is answered at once.
"""

# %% tags=["varying"]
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

# %% tags=["claim"]
assert max(delays.values()) < 10 * delays["Pub/Sub"]

# %% tags=["observe"]
f"The slowest took {max(delays.values()) / delays.get('Pub/Sub', min(delays.values())):.1f} times as long as Pub/Sub."

# %% [markdown] tags=["answer"]
"""
With each tool, the message makes one trip to the server, and one trip from there to the reader. So Pub/Sub is not quicker in any way that matters, and on some runs it is not quicker at all: a ratio of 1.0 means that Pub/Sub was itself the slowest, or nearly.
"""

# %% [markdown]
"""
## Four questions that choose the tool

All three are about as quick, so speed will not choose the tool for you. Choose by what must happen when a reader is late, away or slow. Think of some messages of your own, and tick the box below for each yes.

1. May some of them be lost?
2. Does a reader need history, which means the messages from before it came?
3. Does each reader need its own copy? If the readers share the work out, the answer is no.
4. Can a reader be slow?
"""


# %%
def chooser(may_lose_some=True, needs_history=False, copy_for_each=True, slow_readers=False):
    against = {
        "Pub/Sub": [
            not may_lose_some and "loses what is sent while a reader is away",
            needs_history and "keeps nothing",
            not copy_for_each and "gives every reader a copy, so cannot share work out",
            slow_readers and "disconnects a reader that falls behind",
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
The table picks the first tool that fits, because each one needs more looking after than the one above it.

Pub/Sub is at its best where only the present matters, and an old message would mislead: who is online, a live dashboard, the latest value of something. A list keeps an item, but only until someone takes it. So for anything that must be read twice, choose a stream.

### Exercise 1: `pick_tools`

Return a dict that gives `"pubsub"`, `"list"` or `"stream"` for each of these five cases. Choose the simplest tool that fits. The check runs each case with your choice.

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
For typing and presence, an old message would be wrong, so it is a good thing that Pub/Sub forgets.

Labels are work to share out. A list gives each one to a single printer, and keeps nothing once it is taken.

Orders and the audit need a copy for each reader, and they need past messages too. Only a stream offers both.
"""

# %% [markdown]
"""
## Going further

### Keeping is not enough

A list often holds **jobs**, which are pieces of work, and its readers are then called **workers**. It keeps a job safe until a worker takes it. But `RPOP` removes the job before the work is done. If the worker then crashes, the job is gone.

`LMOVE` (since Redis 6.2) closes that hole. In one step, it takes the job off the queue, and puts it on a second list that belongs to this worker. Here the worker `w1` takes the older of two labels.
"""


# %%
def w1_takes_a_label():
    r.delete("labels", "labels:w1")
    r.lpush("labels", "first", "second")
    return r.lmove("labels", "labels:w1", "RIGHT", "LEFT")  # LMOVE labels labels:w1 RIGHT LEFT


job = w1_takes_a_label()
in_hand = r.lrange("labels:w1", 0, -1)  # LRANGE labels:w1 0 -1, which is the whole list

print("w1 is working on", job)
print("Its own list holds", in_hand, "and the queue holds", r.lrange("labels", 0, -1))

# %% tags=["claim"]
assert in_hand == [job] == [b"first"]

# %% [markdown]
"""
If `w1` crashes now, the job is still on the server. So a worker that starts should look at its own list first, for anything that it left unfinished.

`LINDEX` reads one item without removing it, and the index -1 means the one on the right. When the work is done, `LREM` removes the job. Its `1` means one copy, since two jobs may be equal.
"""

# %%
w1_takes_a_label()  # and crashes

unfinished = r.lindex("labels:w1", -1)  # LINDEX labels:w1 -1
print("After a restart, w1 finds", unfinished)

r.lrem("labels:w1", 1, unfinished)  # LREM labels:w1 1 first
print("Once that is done, it finds", r.lindex("labels:w1", -1))

# %% tags=["claim"]
assert unfinished == b"first" and not r.exists("labels:w1")

# %% [markdown]
"""
### Exercise 2: `work_through`

Write a worker that survives crashes. Jobs are pushed on the left of the list `queue`, which other workers share. Call `handle(job)` for each job, oldest first, and return when none is left. *About eight lines.*

The check kills your worker at every step in turn, and starts it again with the same `worker` name. No job may be lost, and at the end no key may remain. (A list's key goes by itself when the list is empty.)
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
Until a job has been handled, it is always on one list or the other, so no crash can lose it. The worker's own list comes first, because anything there is older than the queue. A crash between `handle` and `lrem` does repeat the job.

A real service would not return when the queue is empty. It would wait with `blmove`, the blocking form of `lmove`.

The weak spot is a worker that never comes back: someone must find its list. Streams do that bookkeeping for you.
"""

# %% [markdown]
"""
### Consumer groups

A stream can share work out too, and it keeps track of who has what. That takes four new terms:

- A **group** is a named position in a stream. Each group gets every entry.
- A **consumer** is a named reader in a group. The group hands each entry to one of its consumers.
- An entry that has been handed out is **pending**.
- It stays pending until it is **acknowledged**, with `XACK`, which says that the work is done.

Below we create the group `packers`. The id `0` starts it at the beginning of the stream, and `MKSTREAM` would make the stream if there were none. The consumer `w1` then reads with the special id `>`, which asks for new entries.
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

# %% [markdown]
"""
The reply is a list, with an item for each stream that had something to read. That item holds the stream's name and its entries, and each entry is an id with a dict of fields. If nothing comes before the `block` has passed, the list is empty.

Order 1001 is now pending. Suppose that `w1` gets no further.
"""

# %% [markdown] tags=["predict"] name="after-w1-crashes"
"""
In a stream's consumer group, `w1` reads an order, and crashes without acknowledging it. `w1` starts again under the same name. It calls `XREADGROUP` with the id `>`, and then its colleague `w2` does the same. Which of them is given the order?

- [x] No consumer at all
  The order was given to: nobody.
- [ ] `w1`, which had it
  The order is still pending under the name `w1`, but `>` does not ask for pending entries.
- [ ] `w2`, its colleague
  Some queues pass a dead worker's job on to another. A stream does not notice that a consumer has died.
"""

# %%
w1_takes_an_order()  # and crashes

again = {name: r.xreadgroup("packers", name, {"orders": ">"}, block=100) for name in ("w1", "w2")}
again

# %% tags=["observe"]
f"The order was given to: {', '.join(name for name, reply in again.items() if reply) or 'nobody'}."

# %% [markdown] tags=["answer"]
"""
`>` asks for entries that nobody in the group has had, and this one has been handed out already. It is not lost, for it is still pending. But a pending entry never comes back by itself.
"""

# %% [markdown]
"""
The order is still pending, but no consumer is given it. Would anyone notice that it is stuck? `XINFO GROUPS` reports on each group of a stream. One of its numbers is `lag`, which dashboards often show as the group's backlog.
"""

# %% [markdown] tags=["predict", "number"] name="reading-the-lag"
"""
A stream holds five entries. A consumer group has read three of them, and has acknowledged none. How many entries does `XINFO GROUPS` give as the group's `lag`?

- [x] 2
  The `lag` is 2, and `pending` is 3.
- [ ] 5
  Five are unfinished, but `lag` stops counting an entry as soon as it is handed out.
- [ ] 3
  That is the number of pending entries, which is reported separately.
"""

# %%
r.delete("parcels")
for number in range(5):
    r.xadd("parcels", {"parcel": number})
r.xgroup_create("parcels", "drivers", id="0")
r.xreadgroup("drivers", "d1", {"parcels": ">"}, count=3)

(report,) = r.xinfo_groups("parcels")  # XINFO GROUPS parcels
print("lag:", report["lag"], "pending:", report["pending"])

# %% tags=["observe"]
f"The `lag` is {report['lag']}, and `pending` is {report['pending']}."

# %% [markdown] tags=["answer"]
"""
`lag` counts only the entries that have never been handed out. Those that were handed out, and not acknowledged, are counted in `pending`.

So `lag` can be 0 while customers are still waiting. When that happens, look at `pending`.
"""

# %% tags=["claim"]
w1_takes_an_order()
(stuck,) = r.xinfo_groups("orders")
assert (stuck["lag"], stuck["pending"]) == (0, 1)
assert r.xreadgroup("packers", "w1", {"orders": "0"})[0][1] == [(b"1-0", {b"order": b"1001"})]

r.xack("orders", "packers", "1-0")
r.xdel("orders", r.xadd("orders", {"order": 1002}))
r.xadd("orders", {"order": 1003})
(gapped,) = r.xinfo_groups("orders")
assert gapped["lag"] is None

# %% [markdown]
"""
Watch both numbers, and be ready for a `lag` of `None`. The server gives that when it cannot work the number out, as after `XDEL` has deleted an unread entry.

To get a pending entry back, somebody has to ask for it. There are two ways:

- A consumer that reads with the id `0`, in place of `>`, gets its own pending entries.
- Any consumer can **claim** entries with `XAUTOCLAIM`, which here means to take them over from a colleague. It takes only those that have been pending for a given time, since the colleague may still be working on the others. That time does what the lease did in [lesson 07](07_competing_consumers.ipynb).

Here `w2` claims whatever has been pending for 100 milliseconds, and acknowledges it.
"""

# %%
import time

w1_takes_an_order()  # and crashes
time.sleep(0.2)  # the order grows old enough to claim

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

# %% [markdown]
"""
`XAUTOCLAIM` returned three things:

1. The `start_id` to give to the next call. It is `0-0` once all the pending entries have been looked through.
2. The entries that were claimed.
3. The ids of any pending entries that had been deleted from the stream meanwhile.

### The same crash, three ways

Now we can put all three tools through the same crash. Each of these readers takes whatever is waiting for it, and calls `work` on each order. The list's reader uses a plain `RPOP`. The stream's reader acknowledges each order after the work.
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


readers = {"Pub/Sub": from_channel, "list with RPOP": from_list, "stream": from_group}

# %% [markdown]
"""
`survive` sends nine orders, in three batches of three. The reader dies on the third order, either before or after doing the work. It is away for the second batch, and back for the last. The function returns the orders whose work was done.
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


# %% [markdown]
"""
`compare` runs that story once for each reader, and draws the results.
"""


# %%
def compare(dies="after the work"):
    if dies not in ("before the work", "after the work"):
        raise lab.LabError('The reader dies either "before the work" or "after the work".')
    done = {name: survive(reader, dies) for name, reader in readers.items()}
    finished = 3 if dies == "after the work" else 2
    return lab.show.timeline(range(1, 10), done, {finished: f"dies {dies}", 6: "back"})


# %% [markdown] tags=["predict"] name="dies-before-the-work"
"""
A reader receives an order, and dies before doing the work. Three more orders are sent before it is back. This is tried with a channel, with a list and `RPOP`, and with a stream's group, whose reader acknowledges after the work and rereads its own pending entries when it starts. How many orders does each tool lose?

- [x] Channel 4, list 1, stream 0
  Orders lost: Pub/Sub 4, list with RPOP 1, stream 0.
- [ ] Channel 3, list 0, stream 0
  That counts only the time away. The order that the reader was holding when it died counts too.
- [ ] Channel 4, list 0, stream 0
  A list keeps what nobody has popped. The order in the reader's hand had been popped already.
- [ ] Channel 4, list 1, stream 1
  The stream's order was never acknowledged, so it was still pending when the reader came back.
"""

# %%
died_before = compare("before the work")
died_before

# %% tags=["observe"]
f"Orders lost: {', '.join(tool + ' ' + str(row['lost']) for tool, row in died_before.counts.items())}."

# %% [markdown] tags=["answer"]
"""
Pub/Sub lost the order that the reader was holding, and the three that came while it was away.

The list kept those three. It lost only the order that had been popped.

The stream lost nothing. The order in hand stayed pending, and the reader asked for it again.
"""

# %% [markdown]
"""
That reader died before it did the work. A crash can also come a moment later.
"""

# %% [markdown] tags=["predict"] name="dies-after-the-work"
"""
A reader finishes the work for an order, dies before its next command, and starts again. This is tried with a channel, with a list and `RPOP`, and with a stream's group, whose reader acknowledges after the work and rereads its own pending entries when it starts. With which tools is that work done twice?

- [x] With the stream alone
  The work was done twice with: stream.
- [ ] With the list and the stream
  `RPOP` removed the order before the work began, so the list has nothing to give again.
- [ ] With none of them
  The server cannot see the work. To the server, an entry with no acknowledgement is unfinished.
"""

# %%
comparison = lab.show.explore(compare, dies=["before the work", "after the work"])
died_after = comparison.result
comparison

# %% tags=["observe"]
f"The work was done twice with: {', '.join(tool for tool, row in died_after.counts.items() if row['duplicated']) or 'no tool'}."

# %% [markdown] tags=["answer"]
"""
To the server, the two crashes look the same: an entry was handed out, and was never acknowledged. So the stream gave the order again. A duplicate is the price of losing nothing.

The channel and the list had forgotten the order already, so they could not repeat it.
"""

# %% [markdown]
"""
The difference lies in when the server forgets a message:

- If it forgets before the work is done, a crash can lose the message. This is called **at most once**.
- If it forgets only after the work, a crash can repeat the message. This is called **at least once**.

There is no third choice. So if you cannot afford losses, make the work **idempotent**, which means harmless to repeat.

Sending an e-mail is not harmless to repeat. A popular remedy is to set a key as a mark. In `SET sent:1001 1 NX EX 86400`, `NX` makes the command succeed only if the key is not there yet, and `EX` removes the key after a day.
"""

# %% [markdown] tags=["predict", "number"] name="mark-then-send"
"""
A worker marks each order with `SET ... NX`, and sends that order's e-mail only if the `SET` succeeded. It crashes between those two steps. The order is delivered again, and the worker does not crash again. How many e-mails go out for the order?

- [x] 0
  E-mails sent: 0.
- [ ] 1
  That is what the mark is meant to ensure. But the mark survived the crash, so the second `SET` fails.
- [ ] 2
  The first attempt crashed before it sent anything, so there is nothing to duplicate.
"""

# %%
r.delete("sent:1001")
mark_first = 0
for crashes in (True, False):
    marked = r.set("sent:1001", 1, nx=True, ex=86400)  # SET sent:1001 1 NX EX 86400
    if marked and not crashes:
        mark_first += 1  # the e-mail goes out

print("E-mails when the mark comes first:", mark_first)

# %% tags=["observe"]
f"E-mails sent: {mark_first}."

# %% [markdown] tags=["answer"]
"""
The first attempt set the mark, and crashed before it sent the e-mail. The second attempt found the mark, and took the e-mail to be sent already.

So the mark has turned "at least once" back into "at most once".
"""

# %% [markdown]
"""
Sending first and marking afterwards is no better: the same crash would then send two e-mails. The mark and the work must be a single step.

If the work is a write to a database, put a unique key in the same transaction. If it is an e-mail, give the order's id to a provider that refuses an id that it has seen before.

### Exercise 3: `consume`

Write a member of a consumer group. `stop` is a `threading.Event`, as in [lesson 03](03_subscribe_and_publish.ipynb): run until `stop.is_set()`. *About twenty lines.*

- Create the group if need be, starting from the first entry. If the group exists, `xgroup_create` raises a `redis.ResponseError` that says `BUSYGROUP`.
- Wait for new entries with a short `block`, of 3000 ms at most. Call `handle(fields)` for each entry, and acknowledge it.
- If `handle` raises an `Exception`, leave that entry pending and carry on.
- Claim all the entries that have been pending for `min_idle_ms`, and treat them in the same way.
- Keep looking for such entries, even while new ones keep coming. Look at least every five seconds, or every `min_idle_ms` if that is longer.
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
"""A member of a consumer group that loses nothing when it, or a colleague, crashes."""

import logging
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from concurrent.futures import Future
from typing import Any

import redis

log = logging.getLogger(__name__)


def consume(
    client: redis.Redis,
    stream: str,
    group: str,
    consumer: str,
    handle: Callable[[dict[bytes, bytes]], object],
    stop: threading.Event,
    min_idle_ms: int = 60_000,
    max_deliveries: int = 5,
) -> None:
    """Call `handle(fields)` for this consumer's share of the entries, until `stop` is set.

    Delivery is at least once, so `handle` must be safe to repeat, and must take well under
    `min_idle_ms`. An entry that has failed `max_deliveries` times moves to `<stream>:dead`; in a
    cluster, give the stream's name a hash tag. `client` must keep redis-py's default reply shapes.

    `handle` must have finished when it returns. One that is `async`, is a generator or returns a
    future ends this call with a `TypeError`, and its entry stays pending.
    """
    commands: Any = client
    cursor, has_group = "0-0", False
    while not stop.is_set():
        try:
            if not has_group:
                _create_group(client, stream, group)
                has_group = True
            # One at a time: entries that waited in a batch would look abandoned to the others.
            cursor, entries, trimmed = commands.xautoclaim(
                stream, group, consumer, min_idle_ms, cursor, count=1
            )
            if trimmed:
                log.error("Trimmed before they were handled: %r", trimmed)
            if entries and _bury(client, stream, group, entries[0], max_deliveries):
                continue
            if not entries:
                reply = commands.xreadgroup(group, consumer, {stream: ">"}, count=1, block=200)
                entries = reply[0][1] if reply else []
            for entry_id, fields in entries:
                try:
                    result = handle(fields)
                except Exception:
                    log.exception("Entry %r failed, and stays pending", entry_id)
                else:
                    if isinstance(result, Awaitable | Generator | AsyncGenerator | Future):
                        raise TypeError(f"`handle` must finish its work, not return {result!r}.")
                    client.xack(stream, group, entry_id)
        except redis.RedisError as error:
            log.warning("Will try again: %s", error)
            has_group = False  # a restart may have taken it
            stop.wait(0.5)


def _create_group(client: redis.Redis, stream: str, group: str) -> None:
    try:
        client.xgroup_create(stream, group, id="0", mkstream=True)
    except redis.ResponseError as error:
        if "BUSYGROUP" not in str(error):
            raise


def _bury(client: Any, stream: str, group: str, entry: Any, max_deliveries: int) -> bool:
    """Move an entry to the dead letters if it has had its chances. Return whether it had."""
    entry_id, fields = entry
    pending = client.xpending_range(stream, group, entry_id, entry_id, 1)
    if not pending or pending[0]["times_delivered"] <= max_deliveries:
        return False
    client.pipeline().xadd(f"{stream}:dead", fields).xack(stream, group, entry_id).execute()
    log.error("Gave up on entry %r", entry_id)
    return True


# %% [markdown] tags=["why"]
"""
An entry is acknowledged only after `handle` has returned. A crash and an exception therefore have the same effect: the entry stays pending. So one mechanism, `xautoclaim`, retries both.

This answer needs only redis-py, and goes further than the check. It outlasts a lost connection. And when an entry keeps failing, the answer moves it to a **dead letter** stream, where it waits for a person to look at it.

If your edition has the recipes, `lab.show.recipe("stream_consumer")` shows one that also follows a failover, and stops promptly when its server hangs.
"""

# %% [markdown]
"""
### What keeping costs

Whatever the server keeps takes memory, and acknowledging an entry does not remove it from the stream.

To limit a stream, **trim** it, which removes its oldest entries. With `MAXLEN ~ 1000`, `XADD` trims the stream to about that length as you add. It takes no notice of whether those entries have been read.

Here 10,000 orders of 100 bytes go to a channel, a list, a stream and a trimmed stream. Nobody reads them.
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
By default the server has no limit on its memory. So a stream that is never trimmed grows until the machine has none left.

The setting `maxmemory` gives the server a limit. A full server then refuses to store more, unless it has been told to **evict** keys, which means to delete some to make room. The server below has a limit of one byte, so it is always full.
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
The list and the stream were refused with `OOM`, for "out of memory". Such a refusal is useful, because it tells the sender that the readers have fallen behind. This is called **back-pressure**. `PUBLISH` went through, so a publisher never finds out.

Remember too that lists and streams live in memory. Unless the server has **persistence**, which saves its data to disk, a restart loses them.

You may outgrow all three tools. When you find yourself building delayed retries, priorities, and "dead letter" queues for messages that keep failing, look at RabbitMQ. When you need weeks of history, more than fits in memory, look at Kafka.

## Recap

- Pub/Sub reaches everyone who is listening. A list reaches one reader. A stream reaches every reader, whenever it comes.
- All three are about as quick, so choose by what must happen when a reader is late, away or slow.

From "Going further":

- To lose nothing, you must accept some repeats. So make your handlers idempotent.
- A pending entry does not come back until someone asks for it.
- A stream grows until you trim it.

Five questions, to see what has stuck. All but the last draw on "Going further".
"""

# %% [markdown] tags=["question"] name="services-and-workers"
"""
Three services must each handle every order in a stream, once. Each service runs four workers, which share its work. How should they read the stream?

- [x] As three groups, of four consumers each
  Each group gets every entry, and shares the entries out among its own consumers.
- [ ] As one group, of twelve consumers
  Each order would go to just one of the twelve, so two services would miss it.
- [ ] As twelve groups, of one consumer each
  Every worker would get every order, so each service would handle it four times.
- [ ] As four groups, of three consumers each
  Copies go to groups, so each order would be handled four times, with no promise of which services get it.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap, recap.client() as probe:
    added = [probe.xadd("s", {"n": each}) for each in range(4)]
    for service in "abc":
        probe.xgroup_create("s", service, id="0")
        shares = [probe.xreadgroup(service, each, {"s": ">"}, count=1) for each in "wxyz"]
        assert [share[0][1][0][0] for share in shares] == added

# %% [markdown] tags=["question"] name="slow-handler"
"""
A group's consumers use `XAUTOCLAIM` to claim entries that have been pending for one second. A healthy consumer takes five seconds to handle an entry. What happens to that entry?

- [x] A colleague claims it, and handles it too
  The server sees only how long an entry has been pending. Allow far more time than a handler takes.
- [ ] It is left alone, while its consumer is connected
  A claim takes no notice of connections. It goes by time alone.
- [ ] It is dropped, for having timed out
  The time limit only lets others claim an entry. It stays pending until it is acknowledged.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap, recap.client() as probe, recap.client() as colleague:
    held = probe.xadd("s", {"n": 1})
    probe.xgroup_create("s", "g", id="0")
    probe.xreadgroup("g", "healthy", {"s": ">"})
    probe.xclaim("s", "g", "healthy", 0, [held], idle=2000)  # two seconds into its work
    assert colleague.xautoclaim("s", "g", "other", 1000)[1] == [(held, {b"n": b"1"})]

# %% [markdown] tags=["question"] name="new-worker-name"
"""
Each worker takes jobs with `LMOVE`, from a shared queue to a list that is named after the worker. `w1` crashes in the middle of a job, and is replaced by a worker with the new name `w2`. Where is that job?

- [x] Still on the list of `w1`
  It is safe there, but nobody will do it until someone looks at that list.
- [ ] Back on the shared queue
  The server does not know that the list belongs to a worker, so it undoes nothing when one disconnects.
- [ ] Gone from the server
  That is what `RPOP` would have done. `LMOVE` keeps the job on a list until it is removed.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap, recap.client() as probe:
    probe.lpush("jobs", "label")
    doomed = recap.console()
    doomed.send("LMOVE jobs jobs:w1 RIGHT LEFT")
    doomed.close()
    assert probe.lmove("jobs", "jobs:w2", "RIGHT", "LEFT") is None
    assert probe.lrange("jobs:w1", 0, -1) == [b"label"]

# %% [markdown] tags=["question"] name="away-while-trimming"
"""
Every order is added to a stream with `MAXLEN ~ 1000`. A group's consumers are all away while 3,000 orders are added. Which of those orders do they get when they come back?

- [x] About the newest 1,000
  `MAXLEN` removes the oldest entries, read or not. Make it long enough for your longest outage.
- [ ] About the oldest 1,000
  A stream at its length does not refuse new entries. It drops old ones to make room.
- [ ] All 3,000 of them
  `MAXLEN` does not wait for a group to read an entry before it removes it.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap, recap.client() as probe:
    probe.xgroup_create("s", "g", id="0", mkstream=True)
    adding = probe.pipeline(transaction=False)
    for each in range(3000):
        adding.xadd("s", {"n": each}, maxlen=1000)
    added = adding.execute()
    kept = [each for each, _ in probe.xreadgroup("g", "back", {"s": ">"})[0][1]]
    assert 1000 <= len(kept) <= 1100 and kept == added[-len(kept) :]

# %% [markdown] tags=["question"] name="a-second-service"
"""
The warehouse takes each order from a list with `RPOP`. The mailer needs every order too, so it starts to call `RPOP` on the same list. What becomes of each order?

- [x] It goes to just one of the two
  A list gives each item out once, so each service now misses some. Give them a stream.
- [ ] It goes to both of them
  A channel or a stream would do that. `RPOP` removes what it reads.
- [ ] It goes to the warehouse, which came first
  A list has no owner. Each item goes to whoever asks next.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap, recap.client() as probe, recap.client() as second:
    probe.lpush("orders", 1, 2)
    assert [each.rpop("orders") for each in (probe, second, probe)] == [b"1", b"2", None]

# %% [markdown]
"""
**Challenge.** Combine the tools. Add each order to a stream and publish its id, in one transaction. Let a dashboard listen to the channel, and fill any gap with `XRANGE`.
"""
