# %% [markdown]
"""
# 09. Reconnects: what did I miss?

The dashboard says that there are 12 tins of Sencha left. There are none. It has been running for weeks, it is connected, and its log is clean.

Connections do not last for weeks. Here is an experiment: nine stock updates, with a fault after the third. The dashboard connects through a **relay**, a stand-in for the network that we can break on cue. It reads after every third update.
"""

# %%
import lab

server = lab.server()
r = server.client()


def run_through(fault):
    link, read = lab.relay(server), []
    with link.client() as client, client.pubsub() as dashboard:
        dashboard.subscribe("stock")  # SUBSCRIBE stock
        dashboard.get_message(timeout=5)
        for batch in (1, 2, 3), (4, 5, 6), (7, 8, 9):
            if 4 in batch:
                fault(link)
            for number in batch:
                r.publish("stock", number)  # PUBLISH stock 1
            while message := dashboard.get_message(timeout=0.4):
                is_update = message["type"] == "message"
                read.append(int(message["data"]) if is_update else message["type"])
    return read


run_through(lambda link: None)  # first, with no fault

# %% [markdown] tags=["predict"]
"""
The first fault is `CLIENT KILL`: the server hangs up, as it does on a subscriber that has fallen behind. Which exception does the dashboard get, and which updates?
"""


# %%
def kill(link):
    r.client_kill_filter(_type="pubsub")  # CLIENT KILL TYPE pubsub


read = run_through(kill)
read

# %% [markdown] tags=["answer"]
"""
No exception. At its next read, redis-py found the connection closed, made another and subscribed again. That is helpful, and it hides a loss. The only evidence in what it reads is the extra `subscribe` confirmation, which most programs throw away.
"""

# %% tags=["claim"]
assert read == [1, 2, 3, "subscribe", 7, 8, 9]

import redis

with redis.Redis.from_url(server.url) as by_url, by_url.pubsub() as raising:
    raising.subscribe("claim")
    raising.get_message(timeout=5)
    kill(None)
    raised = None
    try:
        raising.get_message(timeout=5)
    except redis.ConnectionError as error:
        raised = error
assert raised and not isinstance(raised, ConnectionError)

# %% [markdown]
"""
Whether a client does that depends on how it was made. Code that you share must cope with both kinds.

| Made with | When its connection fails |
|---|---|
| `Redis(host=...)`, as here | Since redis-py 6, it tries again by itself, and raises only if that goes on failing. In redis-py 5 it is like the other kind. |
| `Redis.from_url(...)` | It raises at once: `redis.ConnectionError`, which is not Python's own class of that name, or `redis.TimeoutError` if the server does not answer. |

Two more faults. The server restarts. Or the link goes **half open**: something in between, often a firewall that has forgotten a quiet connection, drops every packet and tells neither end.
"""

# %% [markdown] tags=["predict"]
"""
From which of the three does the dashboard not recover? Switch between them.
"""

# %%
faults = {
    "CLIENT KILL": kill,
    "restart": lambda link: server.restart(),
    "half open": lambda link: link.go_silent(),
}


def timeline(fault="half open"):
    heard = [each for each in run_through(faults[fault]) if isinstance(each, int)]
    return lab.show.timeline(range(1, 10), {"dashboard": heard}, {3: fault})


experiment = lab.show.explore(timeline, fault=list(faults))
experiment

# %% [markdown] tags=["answer"]
"""
The half-open link. A subscriber only listens, so a dead link looks just like a quiet channel. The other two cost a few messages. This one costs all of them, until something else notices.
"""

# %% tags=["claim"]
assert timeline("half open").counts["dashboard"]["lost"] == 6
assert timeline("restart").counts["dashboard"]["lost"] == 3

# %% [markdown]
"""
## Knowing that you missed something

Nothing can bring those messages back. What you can do is notice the **gap**, and **resync**: load the current state from wherever it is kept.

One way to notice is a **sequence number**. Each publisher puts its name and a count, 1, 2, 3, in its messages, and takes a new name whenever it starts. Numbers can also come twice, as you will see below.

### Exercise 1: `GapDetector`

`see(publisher, number)` is called for each message that arrives. Return how many of that publisher's messages were missed just before this one. Return 0 for a publisher's first message, and for any number that is not above its highest so far. *About six lines.*
"""


# %% tags=["stub"]
class GapDetector:
    def __init__(self):
        raise NotImplementedError

    def see(self, publisher, number):
        raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. What is the one thing that you must remember about each publisher?
2. Keep a dict from each publisher to the highest number that you have seen from it. Never let that go down.
3. `last = self.highest.get(publisher, number - 1)`. Store `max(last, number)`, and return `max(0, number - last - 1)`.
"""


# %% tags=["solution"]
class GapDetector:
    def __init__(self):
        self.highest = {}

    def see(self, publisher, number):
        last = self.highest.get(publisher, number - 1)
        self.highest[publisher] = max(last, number)
        return max(0, number - last - 1)


# %% [markdown] tags=["why"]
"""
It keeps the highest number, not the latest, so a late repeat cannot cause a false alarm afterwards. It sees losses of every cause, but only when the next message arrives. If the last message is lost, or the link is half open, it sees nothing. The next section deals with that.
"""

# %% [markdown]
"""
## Going further

### Is anyone there?

redis-py has a setting that sounds like the cure for a half-open link: `health_check_interval` makes it send `PING` when the connection has been quiet.
"""

# %% [markdown] tags=["predict"]
"""
With a health check every 0.1 s, how soon does the check notice the dead link?
"""

# %%
link = lab.relay(server)
with link.client(health_check_interval=0.1) as client, client.pubsub() as pubsub:
    pubsub.subscribe("stock")
    pubsub.get_message(timeout=5)

    pubsub.ping()  # PING, by hand
    print("On a live link:", pubsub.get_message(timeout=5)["type"])
    link.go_silent()
    second = [pubsub.get_message(timeout=0.1) for _ in range(10)]
    counted = r.publish("stock", 10)

print("After that it read", set(second), "and PUBLISH returned", counted)

# %% [markdown] tags=["answer"]
"""
Never. It sends the pings, and does not mind that no answer comes. A real **heartbeat** needs both halves: call `pubsub.ping()` after a silence, and give up on the connection if the silence goes on.

The operating system has a slow heartbeat of its own, TCP keepalive. redis-py 8 turns it on, set to find a cut cable after 45 seconds; earlier versions leave it off. It is fooled by a stuck proxy, or by our relay, since their machine still answers.
"""

# %% tags=["claim"]
assert set(second) == {None} and counted == 1

keepalive = r.connection_pool.make_connection()
probes, apart, idle = sorted(keepalive.socket_keepalive_options.values())
assert keepalive.socket_keepalive and idle + probes * apart == 45

pings, counting = [], lab.relay(server, name="claim")
with counting.client(health_check_interval=0.05) as checked, checked.pubsub() as quiet:
    quiet.subscribe("claim")
    quiet.get_message(timeout=5)
    counting.before("PING", pings.append)
    lab.wait_until(lambda: quiet.get_message(timeout=0.05) is None and len(pings) >= 2)

# %% [markdown]
"""
### Three more ways to go wrong

**The listener dies.** An exception in a handler ends `run_in_thread`'s thread. The process carries on, and so does the subscription, unread. An `exception_handler` keeps the thread alive.
"""

# %%
payloads, errors, handled = ["twelve", 12], [], []
with r.pubsub() as pubsub:
    pubsub.subscribe(counts=lambda message: handled.append(int(message["data"])))
    pubsub.get_message(timeout=5)
    thread = pubsub.run_in_thread(
        0.1, daemon=True, exception_handler=lambda error, *_: errors.append(error)
    )

    for payload in payloads:
        r.publish("counts", payload)
    lab.wait_until(lambda: len(errors + handled) == len(payloads) or not thread.is_alive())
    thread.stop()

print("Raised:", errors)
print("Handled:", handled)

# %% tags=["claim"]
import threading

assert [type(error) for error in errors] == [ValueError] and handled == [12]
with r.pubsub() as unguarded:
    unguarded.subscribe(unguarded=lambda message: 1 / 0)
    hook, threading.excepthook = threading.excepthook, lambda failure: None
    thread = unguarded.run_in_thread(0.1, daemon=True)
    lab.wait_until(lambda: r.publish("unguarded", "") and not thread.is_alive())
    threading.excepthook = hook
    assert r.publish("unguarded", "") == 1

# %% [markdown]
"""
**A retry duplicates.** When a reply is lost, the client cannot know whether its command ran. A client that retries sends it again.
"""

# %%
link, mailer = lab.relay(server), lab.watch(server, "receipts", name="mailer")
link.swallow_reply("PUBLISH")
link.client().publish("receipts", "order 1001")  # one call

mailer.catch_up()
mailer

# %% tags=["claim"]
assert mailer.received == 2

# %% [markdown]
"""
**The pool runs dry.** A client keeps a **pool** of connections. In redis-py 8 it holds at most 100 by default; earlier versions go on until the server, or the operating system, refuses. Each `PubSub` holds one of them until it is closed. Unsubscribing does not give it back, and then ordinary commands fail. Use `with`, and give long-lived subscriptions a client of their own.
"""

# %%
import redis

forgotten, refusal = [], None
with server.client(max_connections=3) as small:
    try:
        for _ in range(3):
            (pubsub := small.pubsub()).subscribe("done")
            pubsub.unsubscribe()
            forgotten.append(pubsub)
        small.ping()
    except redis.ConnectionError as error:
        refusal = error
    print(f"With {len(forgotten)} left open, the next command:", refusal or "works")
    for pubsub in forgotten[:1]:
        pubsub.close()
        print("After closing one, PING:", small.ping())

# %% tags=["claim"]
assert len(forgotten) == 3 and isinstance(refusal, redis.exceptions.MaxConnectionsError)
assert r.connection_pool.max_connections == 100

# %% [markdown]
"""
### The gap at the start

The time before your subscription is confirmed is a gap like any other. On one machine it is a fraction of a millisecond, and even the hop through a relay is often enough to fall into it. The delay here makes it as long as on a bad day.
"""

# %%
link = lab.relay(server)
link.delay(0.15)
with link.client() as client, client.pubsub() as pubsub:
    pubsub.subscribe("done:7")
    early = r.publish("done:7", "")
    pubsub.get_message(timeout=5)
    late = r.publish("done:7", "")

print("Heard by", early, "before reading the confirmation, and by", late, "after it")

# %% tags=["claim"]
assert (early, late) == (0, 1)

# %% [markdown]
"""
### Exercise 2: `wait_for_result`

A worker runs `SET result:<job_id> VALUE` and then `PUBLISH done:<job_id> ""`, at any moment before or during your call. Return the value promptly and without polling, or `None` after `timeout` seconds. Leave no subscription behind. *About ten lines.*
"""

# %% tags=["stub"]
import time


def wait_for_result(client, job_id, timeout):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. The job may finish just before you are subscribed. What tells you then, and when is it safe to look?
2. Subscribe, wait for the confirmation, and only then `GET`. Look again when a message comes.
3. Inside `with client.pubsub() as pubsub:`, subscribe and loop to a deadline. Whenever `get_message` gives anything, a confirmation or a message, `GET` the result, and return it if it `is not None`.
"""

# %% tags=["solution"]
import time


def wait_for_result(client, job_id, timeout):
    deadline = time.monotonic() + timeout
    with client.pubsub() as pubsub:
        pubsub.subscribe(f"done:{job_id}")
        while (left := deadline - time.monotonic()) > 0:
            if pubsub.get_message(timeout=left):
                value = client.get(f"result:{job_id}")
                if value is not None:
                    return value
    return None


# %% [markdown] tags=["why"]
"""
It looks at the key whenever anything arrives. The first thing is the confirmation: a job that finished before it has left its result, and one that finishes after it will be heard, so no moment is uncovered. A silent reconnect brings another confirmation, and so another look. This order is the whole art of resyncing: subscribe, be confirmed, and then read the state.
"""

# %% [markdown]
"""
### Exercise 3: `subscribe_forever`

Write a subscriber worth taking to work. It finds gaps from its connection alone, so it needs no sequence numbers. The check runs it through all three faults and a server that does not answer, with both kinds of client. It does not expect you to receive what was lost, only to resync. If you do not, it counts your data as **stale**, or out of date. *About thirty lines.*

- Call `on_message(channel, payload)`, both bytes, for each message on `channels`, and carry on if it raises. `stop` is a `threading.Event`: run until `stop.is_set()`.
- Call `on_resync()` once all the channels are confirmed: at the start, and after every reconnect. A confirmation's `"data"` is the number of channels held so far. A spare call does no harm.
- After `heartbeat` seconds of silence, send a `PING`. After another `heartbeat` seconds, give up on that connection. Closing the `PubSub` does so.
- While the server cannot be reached, keep trying, and pause for 0.1 s or so between attempts.
"""

# %% tags=["stub"]
import time

import redis


def subscribe_forever(client, channels, on_message, on_resync, stop, heartbeat):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. Use two loops. The inner one reads from one `PubSub`. The outer one catches its errors, pauses, and makes another.
2. Call `on_resync` whenever you read the confirmation of your last channel: that covers silent reconnects too. Keep the time at which you last heard anything.
3. When `get_message` gives `None`: after `heartbeat` seconds of silence, `pubsub.ping()` once; after twice that, raise `redis.TimeoutError` for the outer loop to catch. Wrap `on_message` in a `try` of its own.
"""

# %% tags=["solution"]
# include recipes/resilient_subscriber.py

# %% [markdown] tags=["why"]
"""
Every fault ends in the same place: a new confirmation, which triggers the resync. That holds whether redis-py reconnected in silence, raised, or never noticed and was caught by the heartbeat. The pause doubles, and is random, so that a thousand subscribers do not all return, and reload, in the same instant. Messages that were queued during a reload may be older than it, so give state a version, or let messages say only what to reload.
"""

# %% [markdown]
"""
The solution needs nothing but redis-py. `lab.show.recipe("resilient_subscriber_async")` shows its asyncio twin.

## Recap

- redis-py may reconnect without telling you. A channel's second confirmation marks a gap.
- Only a heartbeat with a deadline finds a half-open link quickly.
- After a gap: subscribe, be confirmed, then reload.
- Retries duplicate, handlers kill threads, and an unclosed `PubSub` keeps its connection.

**Questions**

1. Why not reload first, and subscribe afterwards?
2. What does `ignore_subscribe_messages=True` cost you?
3. Pub/Sub delivers at most once. How did the mailer get two receipts?
"""

# %% [markdown] tags=["answer"]
"""
1. A change between the two is in neither the reload nor the channel.
2. The only sign of a silent reconnect among the messages.
3. It was published twice. Each publish was delivered once.
"""

# %% [markdown]
"""
**Challenge.** Your heartbeat shows that the server is there, not that the publisher is. Have the publisher repeat its latest number every second. What can the dashboard detect now?

Next: [10. Access control](10_access_control.ipynb).
"""
