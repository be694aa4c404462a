# %% [markdown]
"""
# 09. Reconnects: what did I miss?

The shop's dashboard says that there are 12 tins of Sencha left. There are none. The dashboard has been running for weeks, it is connected, and nobody has noticed anything wrong.

But connections do not last for weeks. To see what happens when one breaks, we will break it ourselves. The dashboard connects through a **relay**, a stand-in for the network that fails on cue.

The function `run_through` publishes nine stock updates, three at a time. The dashboard reads after each batch. Between the first batch and the second, `run_through` calls the `fault` that you give it.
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


# %% [markdown]
"""
It returns all that the dashboard read: the number of each update, and the type of anything else. First, a run in which the fault does nothing.
"""

# %%
run_through(lambda link: None)

# %% [markdown]
"""
Our first real fault is the command `CLIENT KILL`, which makes the server hang up on a client. The server does the same by itself to the slow subscribers of [lesson 06](06_slow_subscribers.ipynb). If you took that lesson, you have half of the next answer. The other half is what becomes of the updates in between.
"""

# %% [markdown] tags=["predict"] name="after-client-kill"
"""
A redis-py 8 subscriber, made with `Redis(host=...)`, has read updates 1 to 3 when the server closes its connection. Updates 4 to 6 are published, and it tries to read. Then 7 to 9 are published, and it tries again. What does it get after update 3?

- [x] Updates 7 to 9, and no exception
  The subscriber read `[1, 2, 3, 'subscribe', 7, 8, 9]`.
- [ ] Updates 4 to 9, and no exception
  The server keeps nothing for a subscriber that is away, so there is nothing to catch up on.
- [ ] An exception, then updates 7 to 9
  Some clients do raise. This kind deals with the broken connection itself.
- [ ] No updates, and no exception
  The subscription did end with its connection. But redis-py remembers the channels, and subscribes again.
"""


# %%
def kill(link):
    r.client_kill_filter(_type="pubsub")  # CLIENT KILL TYPE pubsub


read = run_through(kill)
read

# %% tags=["observe"]
f"The subscriber read `{read}`."

# %% [markdown] tags=["answer"]
"""
At its next read, redis-py found that the connection was closed. It made another, and subscribed again. Updates 4 to 6 had been published in between, to nobody.

Reconnecting is helpful, but doing it silently hides the loss. The only evidence in what the dashboard reads is the extra `subscribe` confirmation, and most programs throw those away.
"""

# %% tags=["claim"]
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
That is how the dashboard came to show 12 tins: it missed the update that sold them, and never knew.

Not every client reconnects in silence. It depends on how the client was made, so code that is handed a client must cope with both kinds.

| Made with | When its connection fails |
|---|---|
| `Redis(host=...)`, as here | Since redis-py 6, it tries again by itself, and raises only if that goes on failing. In redis-py 5, it behaves as in the next row. |
| `Redis.from_url(...)` | It raises `redis.ConnectionError` at once, or `redis.TimeoutError` if the server does not answer. |

Take care when you catch these. `redis.ConnectionError` is not Python's own class of that name, so a plain `except ConnectionError` misses it.

There are two more faults to try. One is a restart of the server. The other is a **half-open** link: something between the client and the server drops every packet, and tells neither end. The culprit is often a firewall that has forgotten a quiet connection.
"""

# %% [markdown] tags=["predict"] name="restart-and-half-open"
"""
A redis-py 8 subscriber, made with `Redis(host=...)`, keeps calling `get_message`. In one trial, its server restarts. In another, its link goes half open: every packet on that connection is dropped, though a new connection would work. In which trials does it hear new messages again within seconds?

- [x] After the restart, but not the half-open link
  After the restart it heard update 9. After the half-open link it missed update 9.
- [ ] After the half-open link, but not the restart
  A restarted server has forgotten the subscription, but redis-py has not, and sends it again.
- [ ] After the restart, and after the half-open link
  redis-py reconnects only when something fails. On a half-open link, nothing does.
- [ ] Not after the restart, nor the half-open link
  A restart closes the connection, which redis-py notices, and it then makes another.
"""

# %%
faults = {
    "CLIENT KILL": kill,
    "restart": lambda link: server.restart(),
    "half open": lambda link: link.go_silent(),
}

after_restart, after_half_open = run_through(faults["restart"]), run_through(faults["half open"])
print("Restart:  ", after_restart)
print("Half open:", after_half_open)

# %% tags=["observe"]
f"After the restart it {'heard' if 9 in after_restart else 'missed'} update 9. After the half-open link it {'heard' if 9 in after_half_open else 'missed'} update 9."

# %% [markdown] tags=["answer"]
"""
A restart closes the connection, as `CLIENT KILL` does. redis-py notices that and reconnects, so only a few messages are lost.

A half-open link closes nothing. A subscriber only listens, so to it a dead link looks just like a quiet channel. It loses every message from then on, until something else notices the fault.
"""

# %% [markdown]
"""
Here is the same experiment as a picture. Switch between the three faults, and compare what each one costs.
"""


# %%
def timeline(fault="half open"):
    heard = [each for each in run_through(faults[fault]) if isinstance(each, int)]
    return lab.show.timeline(range(1, 10), {"dashboard": heard}, {3: fault})


experiment = lab.show.explore(timeline, fault=list(faults))
experiment

# %% tags=["claim"]
assert timeline("half open").counts["dashboard"]["lost"] == 6
assert timeline("restart").counts["dashboard"]["lost"] == 3

# %% [markdown]
"""
## Knowing that you missed something

Nothing can bring those messages back. What you can do is notice the **gap**, the stretch in which you may have missed some. Then you can **resync**: load the current state from wherever it is kept. For the dashboard, that means reading the real stock figures again.

After `CLIENT KILL` and after the restart, the dashboard read an extra `subscribe` confirmation. That says that a gap has just ended, so **resync at every confirmation**. Do not do it sooner, or a change could fall between the load and the subscription.

Another way to notice a gap is to number the messages. Each publisher puts two things in every message: its own name, and a **sequence number** that counts 1, 2, 3 and so on. A subscriber that sees 3 and then 7 knows that it has missed three messages.

Each publisher counts by itself. It takes a new name whenever it starts, so that a fresh count is never confused with an old one. A number can also arrive twice, if the publisher sends it again.

### Exercise 1: `GapDetector`

Write a class that keeps track of those numbers. Its method `see(publisher, number)` is called for each message that arrives.

- Return how many of that publisher's messages were missed just before this one.
- Return 0 for the first message that you see from a publisher, whatever its number.
- Return 0 for any number that is not above that publisher's highest so far.

For example, if one publisher's numbers are 5, 6, 9, 7 and 10, return 0, 0, 2, 0 and 0. *About six lines.*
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
The detector keeps each publisher's highest number, and not its latest. So a late repeat cannot cause a false alarm at the next message.

It finds a loss of any cause, but only when a later message arrives. If the last message is the one that is lost, or the link is half open, it sees nothing.
"""

# %% [markdown]
"""
## Is anyone there?

A half-open link brings no confirmation, and no later number. The only way to tell it from a quiet channel is to send something, and insist on an answer. That is a **heartbeat**, and it has two halves. After a silence, send a `PING`. If the silence goes on, give up on the connection.

`pubsub.ping()` only sends the command. The answer comes through `get_message`, like everything else, with the type `pong`. Here is one ping on a live link, and one on a dead link.
"""

# %%
link = lab.relay(server)
with link.client() as client, client.pubsub() as pubsub:
    pubsub.subscribe("prices")
    pubsub.get_message(timeout=5)

    pubsub.ping()  # PING
    print("On a live link:", live := pubsub.get_message(timeout=5)["type"])

    link.go_silent()
    pubsub.ping()
    print("On a dead link:", dead := pubsub.get_message(timeout=0.3))

# %% tags=["claim"]
assert (live, dead) == ("pong", None)

# %% [markdown]
"""
Nothing raised. The missing `pong` is the only sign, so act on it: close that `PubSub`, and subscribe on a new one. Its confirmation sets off the resync, and the dashboard is right again.
"""

# %% [markdown]
"""
## Going further

### Does redis-py have a heartbeat?

It has a setting that sounds like one. With `health_check_interval`, it sends a `PING` by itself when the connection has been quiet for that many seconds.
"""

# %% [markdown] tags=["predict"] name="health-check"
"""
A redis-py 8 subscriber has `health_check_interval=0.1`, so it sends a `PING` after 0.1 s of quiet. Its link goes half open: every packet is dropped, and neither end is told. It goes on calling `get_message(timeout=0.1)` for a second. What happens?

- [x] It reads `None` each time
  Of 10 calls on the dead link, 10 returned `None`.
- [ ] It raises `redis.TimeoutError`
  That would need a time limit on the answer to the `PING`, and the health check sets none.
- [ ] It reconnects, and reads a confirmation
  It would reconnect if sending the `PING` failed. On a half-open link, the sending seems to work.
"""

# %%
link = lab.relay(server)
with link.client(health_check_interval=0.1) as client, client.pubsub() as pubsub:
    pubsub.subscribe("stock")
    pubsub.get_message(timeout=5)

    link.go_silent()
    reads = [pubsub.get_message(timeout=0.1) for _ in range(10)]
    counted = r.publish("stock", 10)

print("It read", reads)
print("PUBLISH returned", counted)

# %% tags=["observe"]
f"Of {len(reads)} calls on the dead link, {reads.count(None)} returned `None`."

# %% [markdown] tags=["answer"]
"""
The health check sends its pings, but it does not mind that no answer comes. So it never notices the dead link, however long you wait.

The server has not noticed either. `PUBLISH` still counts the subscriber.
"""

# %% tags=["claim"]
assert counted == 1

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
So the health check is only the first half of a heartbeat.

The operating system has a slow heartbeat of its own, called **TCP keepalive**. redis-py 8 turns it on, set to find a cut cable after 45 seconds. Earlier versions leave it off. But keepalive tests only whether the machine at the other end answers. So it is fooled by a stuck proxy, or by our relay, whose machine still answers.

### Three more ways to go wrong

**The listener dies.** `run_in_thread` reads in a thread, and calls your handler for each message. If the handler raises, that thread ends. The rest of the process carries on, and so does the subscription, with nobody reading it.

To keep the thread alive, give it an `exception_handler`. Here the first payload is not a number, so the handler raises. The second payload is handled all the same.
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
**A retry makes a duplicate.** A connection can break after the server has run a command, but before the reply is back. The client then cannot know whether its command ran. A client that retries sends the command again.

Here the relay loses the reply to one `PUBLISH`. We call `publish` once, and the mailer hears two messages. This is how a sequence number can arrive twice.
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
**The pool runs dry.** A client keeps a **pool** of connections, and lends one to each command. In redis-py 8, the pool holds at most 100 by default. Earlier versions go on opening connections until the server, or the operating system, refuses.

Each `PubSub` holds one of those connections until it is closed. Unsubscribing does not give the connection back. Once forgotten `PubSub` objects hold them all, ordinary commands fail. Here it happens to a pool of three.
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
So open each `PubSub` in a `with` block, which closes it for you. And give long-lived subscriptions a client of their own.

### The gap at the start

There is a gap even when nothing breaks, because you can count on a subscription only once you have read its confirmation. That matters most when you are waiting for one particular message.

Suppose that the checkout has handed a job to a worker, and wants the result. When the worker finishes, it stores the result under a key. Then it publishes an empty message, which says only that the result is there.
"""


# %%
def finish_job():
    r.set("result:8", "packed")  # SET result:8 packed
    r.publish("done:8", "")  # PUBLISH done:8 ""


# %% [markdown]
"""
The checkout cannot just wait for the message, because the job may have finished already. The obvious plan is to look at the key first, and to subscribe if the result is not there. Here the job finishes at the worst moment for that plan.
"""

# %%
r.delete("result:8")

with r.pubsub() as pubsub:
    print("The key holds:", looked := r.get("result:8"))
    finish_job()  # just after the look
    pubsub.subscribe("done:8")
    pubsub.get_message(timeout=5)  # the confirmation
    print("The channel brings:", brought := pubsub.get_message(timeout=0.3))

# %% tags=["claim"]
assert looked is None and brought is None and r.get("result:8") == b"packed"

# %% [markdown]
"""
The look came too early, and the subscription too late. The checkout would wait until its timeout, while the result sat in the key.

Now change the order: subscribe, read the confirmation, and only then look. The next cell lets the job finish at each of the three possible moments. It shows whether the key or the channel brings the news.
"""


# %%
def news_if_job_finishes(moment):
    r.delete("result:8")
    with r.pubsub() as pubsub:
        if moment == "before subscribing":
            finish_job()
        pubsub.subscribe("done:8")
        pubsub.get_message(timeout=5)  # the confirmation
        if moment == "before the look":
            finish_job()
        in_key = r.get("result:8") is not None
        if moment == "after the look":
            finish_job()
        on_channel = pubsub.get_message(timeout=1) is not None
    return {"key": in_key, "channel": on_channel}


moments = "before subscribing", "before the look", "after the look"
news = {moment: news_if_job_finishes(moment) for moment in moments}
for moment in news:
    print(f"{moment:<20}", news[moment])

# %% tags=["claim"]
assert [(each["key"], each["channel"]) for each in news.values()] == [
    (True, False),
    (True, True),
    (False, True),
]

# %% [markdown]
"""
Every row has at least one `True`. The key covers all the time up to the look, and the channel covers all the time from the confirmation. In this order the two overlap, so no moment is left out.

### Exercise 2: `wait_for_result`

Write the checkout's side. A worker runs `SET result:<job_id> VALUE`, and then `PUBLISH done:<job_id> ""`. It may do so at any moment, before your call or during it.

- Return the value as soon as it is there. It may be empty, and `b""` is still a result.
- Do not poll the key. Wait in `get_message`.
- Return `None` once `timeout` seconds have passed in all. As in lesson 03, work out a deadline once, and give each read only the time that is left.
- Leave no subscription behind, however you return.

*About ten lines.*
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
The solution looks at the key whenever anything arrives, and the first thing to arrive is the confirmation. A job that finished before the confirmation has left its result in the key. A job that finishes after it will be heard, and its message causes another look.

The same rule copes with a silent reconnect. That brings another confirmation, and so another look.

Every resync follows this order: subscribe, read the confirmation, and then read the state.
"""

# %% [markdown]
"""
### A subscriber that looks after itself

You can now mend the dashboard. It must notice every gap, and resync after each one. That takes three techniques, and we will try each alone before you put them together.

**Step 1: know when to resync.** A resync is safe only when all your channels are confirmed. Each confirmation's `"data"` is the number of channels that the connection holds so far, so you can recognise the last one.

Here a subscriber has two channels. We cut its link, and redis-py reconnects in silence.
"""

# %%
link, held = lab.relay(server), []
with link.client() as client, client.pubsub() as pubsub:
    pubsub.subscribe("prices", "orders")
    for when in "At the start", "After the cut":
        for _ in range(2):
            confirmation = pubsub.get_message(timeout=5)
            held.append(confirmation["data"])
            print(f"{when}: {confirmation['type']}, with data {confirmation['data']}")
        link.cut()

# %% tags=["claim"]
assert held == [1, 2, 1, 2]

# %% [markdown]
"""
The count starts again on each new connection. So a confirmation whose count equals your number of channels always means the same thing: a gap has just ended. That is as true at the start as after a reconnect.

**Step 2: measure a silence.** A heartbeat must know how long the link has been quiet. One long read would tell you, but the loop could do nothing else meanwhile, not even stop. So make short reads, and keep the time at which you last heard anything.

The loop below reports each silence of 0.3 s. It goes round many times in one silence, so `reported` remembers that it has spoken. It runs until `stop`, a `threading.Event` as in lesson 03, is set.
"""

# %%
import threading
import time

stop, to_publish = threading.Event(), ["450"]
with r.pubsub() as pubsub:
    pubsub.subscribe("prices")
    pubsub.get_message(timeout=5)

    last_heard, reported = time.monotonic(), False
    while not stop.is_set():
        if message := pubsub.get_message(timeout=0.05):
            print("Heard a", message["type"])
            last_heard, reported = time.monotonic(), False
        elif not reported and time.monotonic() - last_heard > 0.3:
            print("Silent for 0.3 s")
            reported = True
            if to_publish:  # we end the first silence with a message, and stop at the second
                r.publish("prices", to_publish.pop())
            else:
                stop.set()

# %% [markdown]
"""
A heartbeat is this loop, with a `PING` in place of the report. Anything that arrives ends the silence, whether it is a message or a `pong`. You will need one more rule, for a silence that goes on after the `PING`.

**Step 3: start again after an error.** A client from `from_url` raises when its connection fails, and so does the other kind if the server stays away. `redis.RedisError` is the parent of both `redis.ConnectionError` and `redis.TimeoutError`, so one `except` catches the two.

Put the `try` around the whole `with` block. An error then closes the old `PubSub` on its way out, and the next attempt makes a new one. Here the server cannot be reached until the third attempt.
"""

# %%
link, attempts = lab.relay(server), []
link.cut(for_good=True)  # refuse new connections too

with redis.Redis.from_url(link.url) as client:
    for attempt in 1, 2, 3:
        if attempt == 3:
            link.resume()  # the server is back
        try:
            with client.pubsub() as pubsub:
                pubsub.subscribe("prices")
                attempts.append(pubsub.get_message(timeout=5)["type"])
        except redis.RedisError as error:
            attempts.append(type(error).__name__)
            time.sleep(0.1)  # do not hammer a server that is trying to start

attempts

# %% tags=["claim"]
assert attempts == ["ConnectionError", "ConnectionError", "subscribe"]
assert issubclass(redis.TimeoutError, redis.RedisError)

# %% [markdown]
"""
The attempt that works ends in a confirmation, which by step 1 is the signal to resync. And if your heartbeat raises such an error itself, a dead link takes this same way out.

### Exercise 3: `subscribe_forever`

Put the three steps together in one subscriber. It finds gaps from its connection alone, so it needs no sequence numbers.

- Call `on_message(channel, payload)`, both bytes, for each message on `channels`. If `on_message` raises, carry on reading.
- Call `on_resync()` once all the channels are confirmed: at the start, and after every reconnect. A spare call does no harm.
- After `heartbeat` seconds of silence, send a `PING`. If the silence lasts for another `heartbeat` seconds, give up on that connection and make a new one. Closing the `PubSub` gives up its connection.
- While the server cannot be reached, keep trying. Pause for 0.1 s or so between attempts.
- Run until `stop.is_set()`, even if the server is away at the time.

The check tries all three of this lesson's faults, and a server that does not answer. It uses both kinds of client. It does not expect you to receive what was lost, only to resync. If you do not resync, it counts your data as stale.

Build it in stages, and run the check after each: first the messages, then the resync, then starting again, and last the heartbeat. *About thirty lines.*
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
"""A subscriber that outlives its connection, and says when it may have missed something."""

import logging
import random
import threading
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable, Iterator
from typing import Any

import redis

log = logging.getLogger(__name__)
_NOT_RUN = (Awaitable, Generator, AsyncGenerator)  # a call that returns one has yet to do its work


def subscribe_forever(
    client: redis.Redis,
    channels: str | bytes | Iterable[str | bytes],
    on_message: Callable[[bytes, bytes], object],
    on_resync: Callable[[], object],
    stop: threading.Event,
    heartbeat: float = 5.0,
) -> None:
    """Call `on_message(channel, payload)` until `stop` is set. Run it in a thread of its own.

    `on_resync()` is called whenever the subscriptions come into force, the first time included:
    load your state there. If it raises, it is tried again on a new connection. Keep both callbacks
    short, since nothing is read while they run. One that is `async`, or a generator, ends this
    call with a `TypeError`. `client` must not decode responses.
    """
    names = [channels] if isinstance(channels, str | bytes) else channels
    if not (wanted := {name.encode() if isinstance(name, str) else name for name in names}):
        raise ValueError("Name at least one channel.")
    backoff, result = 0.05, None
    while not stop.is_set():
        try:
            with client.pubsub() as pubsub:
                pubsub.subscribe(*wanted)
                for message in _read(pubsub, stop, heartbeat):
                    if message["type"] == "message":
                        try:
                            result = on_message(message["channel"], message["data"])
                        except Exception:
                            log.exception("Skipped a message on %r", message["channel"])
                    # This also catches the reconnects that redis-py makes without raising.
                    elif message["type"] == "subscribe" and message["data"] == len(wanted):
                        result = on_resync()
                        backoff = 0.05
                    if isinstance(result, _NOT_RUN):
                        break
        except Exception as error:
            log.warning("Not subscribed, and will try again: %s", error)
            stop.wait(random.uniform(backoff / 2, backoff))  # so that clients return out of step
            backoff = min(2 * backoff, 5.0)
        if isinstance(result, _NOT_RUN):
            raise TypeError(f"A callback returned {result!r}, unrun. Give a plain function.")


def _read(pubsub: Any, stop: threading.Event, heartbeat: float) -> Iterator[dict[str, Any]]:
    """Yield what arrives. After a silence, send PING, and raise if the silence goes on."""
    deadline, pinged = time.monotonic() + heartbeat, False
    while not stop.is_set():
        if message := pubsub.get_message(timeout=min(heartbeat / 4, 0.25)):
            yield message
            deadline, pinged = time.monotonic() + heartbeat, False
        elif time.monotonic() > deadline:
            if pinged:
                raise redis.TimeoutError(f"No answer to PING in {heartbeat} s")
            pubsub.ping()
            deadline, pinged = time.monotonic() + heartbeat, True


# %% [markdown] tags=["why"]
"""
Every fault ends in the same place: a new confirmation, which sets off the resync. That holds whether redis-py reconnected in silence, or raised, or never noticed and was caught out by the heartbeat.

The solution goes beyond the exercise in its pauses. Each is random, and they double while the attempts keep failing. So a thousand subscribers do not all come back, and reload, in the same instant.

One trap remains. Messages wait while `on_resync` runs, and some may be older than the state that it loads. So give the state a version number, and ignore older messages. Or let each message say only what to reload.
"""

# %% [markdown]
"""
For work, there is a recipe that also follows a failover, and resyncs after a failed handler. It is a long file, to copy rather than to read. If your edition has the recipes, `lab.show.recipe("resilient_subscriber")` shows it, and `lab.show.recipe("resilient_subscriber_async")` does for asyncio.

## Recap

- redis-py may reconnect without telling you. A second confirmation for a channel means that there was a gap.
- A half-open link looks like a quiet channel. To find it quickly, send a `PING`, and demand an answer in time.
- After a gap, subscribe, read the confirmation, and only then reload the state.

From "Going further":

- `health_check_interval` sends pings, but does not demand an answer.
- A retry can publish a message twice. An exception in a handler can end the reading thread. A `PubSub` keeps its connection until it is closed.

Four questions, to see what has stuck. The third draws on "Going further".
"""

# %% [markdown] tags=["question"] name="starting-up"
"""
A dashboard starts up while the stock is changing. Each change is stored in a key, and then published. In which order must the dashboard take its three steps, so that it cannot miss a change?

- [x] Subscribe, read the confirmation, load the key
  A change before the confirmation is in the key, and a change after it is on the channel.
- [ ] Load the key, subscribe, read the confirmation
  A change just after the load is too late for the key, and too early for the channel.
- [ ] Subscribe, load the key, read the confirmation
  `subscribe` only sends. The load uses another connection, so it can reach the server first, and leave a gap.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap:
    shop, gate, go = recap.client(), lab.relay(recap), threading.Event()
    gate.before("SUBSCRIBE", lambda _: go.wait(10))
    with gate.client() as viewer, viewer.pubsub() as feed:
        feed.subscribe("stock")
        assert viewer.get("tins") is None
        assert shop.set("tins", 12) and shop.publish("stock", 12) == 0
        go.set()
        assert feed.get_message(timeout=5)["type"] == "subscribe"
        assert viewer.get("tins") == b"12"
        assert shop.publish("stock", 11) == 1 and feed.get_message(timeout=5)["data"] == b"11"

# %% [markdown] tags=["question"] name="tidying-the-loop"
"""
A redis-py 8 subscriber, made with `Redis(host=...)`, reloads its state whenever it reads a confirmation. A colleague tidies it by adding `ignore_subscribe_messages=True`. What does it do when the server next closes its connection?

- [x] It subscribes again, but it no longer reloads
  The new confirmation was the only sign of the reconnect among its messages, and the option hides it.
- [ ] It subscribes again, and reloads as before
  The option hides every confirmation, and not only the first.
- [ ] It reconnects, but does not subscribe again
  The option changes only what you are shown. redis-py still subscribes again, so all looks well.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap, recap.client() as viewer:
    with viewer.pubsub(ignore_subscribe_messages=True) as feed:
        shop, shown = recap.client(), []
        feed.subscribe("stock")
        assert feed.connection.can_read(timeout=5) and feed.get_message(timeout=5) is None
        assert shop.client_kill_filter(_type="pubsub") == 1
        assert feed.get_message(timeout=5) is None
        lab.wait_until(lambda: shop.publish("stock", 11))
        lab.wait_until(lambda: shown.append(feed.get_message(timeout=1)) or shown[-1])
        assert shown[-1]["data"] == b"11"

# %% [markdown] tags=["question"] name="two-receipts"
"""
On a day of network trouble, a checkout calls `publish` once for a receipt. The mailer holds just one subscription, yet it gets the receipt twice. What explains that?

- [x] The checkout's client sent the command again
  Its reply was lost, so it retried. There were two publishes, and each was delivered once.
- [ ] The server resent an unacknowledged message
  Subscribers acknowledge nothing, and the server sends each message at most once.
- [ ] The mailer reconnected, and got a replay
  The server keeps no messages, so a new connection hears only new ones.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap:
    gate, inbox = lab.relay(recap), lab.watch(recap, "receipts")
    gate.swallow_reply("PUBLISH")
    gate.client().publish("receipts", "order 1002")
    inbox.catch_up()
    assert inbox.received == recap.client().info("commandstats")["cmdstat_publish"]["calls"] == 2

# %% [markdown] tags=["question"] name="last-of-the-day"
"""
A publisher numbers its messages, and a subscriber relies on those numbers alone to find gaps. Message 9, the last of the day, is lost during a brief, silent reconnect. When does the subscriber find out?

- [x] When message 10 comes, the next day
  A gap shows only between two numbers that arrived. Until then, the subscriber's data is stale.
- [ ] As soon as it is subscribed again
  A confirmation counts channels, and says nothing about messages. It is a reason to resync, but this subscriber ignores it.
- [ ] When its next `PING` is answered
  A `pong` shows that the link works. It says nothing about what was published.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap, recap.client() as viewer, viewer.pubsub() as feed:
    shop = recap.client()
    feed.subscribe("stock")
    feed.get_message(timeout=5)
    assert shop.publish("stock", 8) == 1 and feed.get_message(timeout=5)["data"] == b"8"
    shop.client_kill_filter(_type="pubsub")
    assert shop.publish("stock", 9) == 0
    assert feed.get_message(timeout=5)["type"] == "subscribe"
    feed.ping()
    assert feed.get_message(timeout=5)["type"] == "pong"
    assert shop.publish("stock", 10) == 1 and feed.get_message(timeout=5)["data"] == b"10"

# %% [markdown]
"""
**Challenge.** Your heartbeat shows that the server is there, but not that the publisher is. Have the publisher repeat its latest sequence number every second. What can the dashboard detect now?
"""
