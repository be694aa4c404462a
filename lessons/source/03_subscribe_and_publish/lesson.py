# %% [markdown]
"""
# 03. Subscribe and publish: who hears what?

The shop has a pager that should ring when an order fails. Last night it slept through one failure, and rang twice for another. Nothing crashed, and nothing was logged. To see why, you need to know exactly which messages a subscriber hears.

Start with the simplest case. The cell below starts a fresh server and opens two consoles, each with its own connection. The warehouse subscribes to two channels, and the checkout publishes on one of them.
"""

# %%
import lab

server = lab.server()
warehouse = server.console(name="warehouse")
checkout = server.console(name="checkout")

warehouse.send("SUBSCRIBE orders:paid orders:cancelled")
checkout.send('PUBLISH orders:paid "order 1001"')
warehouse.receive()  # wait until the message is there

lab.show.side_by_side(warehouse, checkout)

# %% tags=["claim"]
trial = server.console(name="trial")
assert [frame.value[-1] for frame in trial.send("SUBSCRIBE one two").frames] == [1, 2]
assert trial.send("UNSUBSCRIBE two").value[-1] == 1
assert server.client().publish("two", "to nobody") == 0
assert trial.send("UNSUBSCRIBE").value[-1] == 0
trial.close()

# %% [markdown]
"""
Read the warehouse's side from the top. For each channel, the server sent a **confirmation**: a reply that says the subscription is now in force. Its last line counts the subscriptions that this connection holds.

Then a `message` arrived, although the warehouse had asked for nothing more. The console marks it "pushed" for that reason. It names the channel, and carries the **payload**, which is the text that the checkout published.

The consoles are live. Type these, and watch both sides:

| In | Type | And notice |
|---|---|---|
| checkout | `PUBLISH orders:cancelled "order 1001"` | One connection serves both channels. |
| warehouse | `UNSUBSCRIBE orders:cancelled` | The count falls to 1. |
| checkout | the same `PUBLISH` again (press ↑) | It returns 0. Publishing to nobody is not an error. |

## The same in Python

Messages can arrive at any moment, so a subscriber needs a connection that does nothing else. In redis-py, `r.pubsub()` gives you a `PubSub` object that has one.

Its `subscribe` method sends the command, and returns without waiting for the reply. Anything published before the server has run that command is missed. So read the confirmation first, with `get_message`.
"""

# %%
r = server.client()

with r.pubsub() as pubsub:
    pubsub.subscribe("orders:packed")  # SUBSCRIBE orders:packed
    print(pubsub.get_message(timeout=5))

    r.publish("orders:packed", "order 1001")  # PUBLISH orders:packed "order 1001"
    print(pubsub.get_message(timeout=5))

# %% tags=["claim"]
lab.wait_until(lambda: not r.pubsub_channels("orders:packed"))
assert pubsub.connection is None

# %% [markdown]
"""
These are the confirmation and the message again, now as dicts. Both came from the same call, so your code must look at `"type"` to tell them apart. The channel and the payload are bytes, which Python shows as `b"..."`.

Leaving the `with` block closed the connection, and that ended its subscription.

A real subscriber reads for as long as it runs. `listen()` is that loop: it hands over each thing as it arrives. It would wait for ever, so this example ends when it gets the payload `stop`.
"""

# %%
with r.pubsub() as pubsub:
    pubsub.subscribe("labels")
    pubsub.get_message(timeout=5)
    for payload in ("Lisboa", "Київ", "stop"):
        r.publish("labels", payload)

    for message in pubsub.listen():
        if message["data"] == b"stop":
            break
        if message["type"] == "message":
            print("Printing a label for", message["data"].decode())

# %% [markdown]
"""
## Names are exact

Now to the pager. `lab.watch` plays its part: it is a real subscriber that shows what it hears.

One more fact sets the scene. A server keeps its keys in numbered **databases**, and each connection works in one of them, 0 unless it says otherwise. The shop's test copy, called staging, shares this server and uses database 5.
"""

# %% [markdown] tags=["predict"] name="near-misses"
"""
The pager is on database 0, and subscribes to `orders:failed`. Five messages are published. Which of them ring the pager?

1. On `Orders:failed`, with a capital letter.
2. On `orders.failed`, with a dot.
3. On `orders:failed `, with a space at the end.
4. On `prod:orders:failed`, with a prefix.
5. On `orders:failed` itself, by staging, from database 5.

- [x] Only staging's, from database 5
  The pager heard: from database 5.
- [ ] None of the five messages
  Database numbers keep keys apart, so it is natural to expect the same of channels. They have no effect on them.
- [ ] Only the one with a capital letter
  Command names ignore letter case, but channel names do not.
- [ ] Only the one with a prefix
  `SUBSCRIBE` does not search inside names. The whole name must be equal.
"""

# %%
failures = lab.watch(server, "orders:failed", name="pager")
staging = server.client(db=5)  # SELECT 5

r.publish("Orders:failed", "with a capital")
r.publish("orders.failed", "with a dot")
r.publish("orders:failed ", "with a space at the end")
r.publish("prod:orders:failed", "with a prefix")
staging.publish("orders:failed", "from database 5")

failures.catch_up()  # wait for whatever is on its way
failures

# %% tags=["observe"]
f"The pager heard: {', '.join(each.data.decode() for each in failures.messages) or 'nothing'}."

# %% [markdown] tags=["answer"]
"""
The server compares a channel's name byte for byte. A near miss raises no error, because it is simply another channel, on which nobody listens.

The name from staging was exact, and its database made no difference: **channels belong to the whole server**. So a test has just woken the person on call.
"""

# %% [markdown]
"""
There are two troubles here: names that differ by accident, and names that are the same by accident. One habit cures both. Build every name with one function that publishers and subscribers share, and have it put the environment in front.

The shop has made this change in staging. In the rest of this lesson, production's names still have no prefix.
"""


# %%
def order_channel(environment, region, event):
    return f"{environment}:orders:{region}:{event}".lower()


order_channel("staging", "EU", "failed")

# %% [markdown]
r"""
## Patterns

The shop has grown, and its channels now name a region: `orders:eu:failed`, `orders:us:failed`. The pager slept last night because it subscribed to a list of regions, and a new region was not on the list.

A list will always fall behind. So the server also has `PSUBSCRIBE`, which takes a **pattern**: a name with wildcards in it. It hears every channel that matches, including those that nobody has used yet.

| In a pattern | Matches |
|---|---|
| `*` | any run of bytes, even none, colons included |
| `?` | exactly one byte, so `é` needs `??` |
| `[ae]`, `[a-c]`, `[^a]` | one byte in the set, or not in it |
| `\*`, `\?`, `\[`, `\\` | the byte after the backslash, with no special meaning |
| anything else | itself. The pattern must cover the whole name. |

Edit the pattern or the channels below. A real server answers each keystroke. Try `orders:??:*`, `*failed` and `orders*`.
"""

# %%
playground = lab.show.pattern_playground(
    "orders:*",
    [
        "orders:eu:paid",
        "orders:eu:failed",
        "orders:apac:failed",
        "orders:eu:failed:retried",
        "orders-archive:eu:failed",
        "staging:orders:eu:failed",
        "payments:declined",
        "payments:eu:failed",
    ],
)
playground

# %% tags=["claim"]
names = ["orders:", "orders:a:b", "orders"]
assert playground.heard("orders:*", names) == names[:2]
assert playground.heard("caf??", ["café", "cafe"]) == ["café"]
assert playground.heard("[^a][a-c]", ["ab", "bb", "bd"]) == ["bb"]
assert playground.heard(r"\*\?\[\\", ["*?[\\", "ab[\\"]) == ["*?[\\"]
assert playground.heard(r"a\b", ["ab", r"a\b"]) == ["ab"]
assert playground.heard("{a,b}.", ["a.", "{a,b}x", "{a,b}."]) == ["{a,b}."]
assert playground.heard("a:[^:]*:z", ["a:b:c:z"]) == ["a:b:c:z"]

# %% [markdown]
"""
## Ringing twice

With a pattern, the pager would not have slept. But why did it ring twice for the other failure? Someone had once added a pattern for Europe, and had left Europe's channel on the list as well. Here is that pager, with one failure published.
"""

# %%
last_night = lab.watch(server, "orders:eu:failed", patterns="orders:eu:*", name="last night")
r.publish("orders:eu:failed", "order 1002")

last_night.catch_up()
last_night.close()
last_night

# %% tags=["claim"]
assert last_night.received == 2

# %% [markdown]
"""
One message was published, and two arrived. The server sends a copy for each subscription that matches, even when they are on the same connection. So make sure that no channel matches two of your subscriptions.

### Exercise 1: `pager_patterns`

Return a list of patterns that makes the pager ring **exactly once** for each channel on the left, and never for those on the right. *One line.*

| Ring for | Stay quiet for |
|---|---|
| `orders:<region>:failed`, whatever the region is called | other order events, such as `orders:eu:paid` and `orders:eu:failed:retried` |
| every channel that starts with `payments:` | look-alikes, such as `orders-archive:eu:failed` and `payments-test:declined` |
| | other services and environments, such as `emails:eu:failed` and `staging:orders:eu:failed` |
"""


# %% tags=["stub"]
def pager_patterns():
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. There are two kinds of channel to hear, so write one pattern for each. Try them in the playground.
2. A pattern must match the whole name. Spell out the start and the end, colons included, and use `*` only for the part that varies.
3. The list is `["orders:*:...", "payments:..."]`. Fill in the dots.
"""


# %% tags=["solution"]
def pager_patterns():
    return ["orders:*:failed", "payments:*"]


# %% [markdown] tags=["why"]
"""
Each pattern spells out its fixed ends, colons included, and leaves `*` only the part that varies. They begin with different words, so no channel can match both. The tempting `*:failed` would hear staging, and would overlap with `payments:*` on `payments:eu:failed`. No pattern can say "any number of bytes, but no colon", so `orders:eu:refund:failed` would ring too: keep the same number of parts in a family of names.
"""

# %% [markdown]
"""
## Going further

### What `PUBLISH` counts

`PUBLISH` returns a number, and it is the only thing that a publisher ever learns. Before you build an alert on it, you should know what it counts.

This experiment gets a server of its own, so that nothing you typed above is counted.
"""

# %%
quiet = lab.server(name="quiet")
refunds = quiet.client()

# %% [markdown] tags=["predict", "number"] name="publish-count"
"""
Two clients are listening. The pager holds the channel `refunds:eu:failed` and the patterns `refunds:*` and `*:failed`. The dashboard holds the pattern `refunds:*`. What does a `PUBLISH` on `refunds:eu:failed` return?

- [x] 4
  `PUBLISH` returned 4.
- [ ] 2
  Many people expect the number of clients. But one client can be counted several times.
- [ ] 1
  It is no sign of success, and patterns count as much as the exact channel does.
- [ ] 3
  Two clients hold the same pattern, and each of them counts.
"""

# %%
pager = lab.watch(quiet, "refunds:eu:failed", patterns=["refunds:*", "*:failed"], name="pager")
dashboard = lab.watch(quiet, patterns="refunds:*", name="dashboard")

count = refunds.publish("refunds:eu:failed", "refund 77")
print("PUBLISH returned", count)
lab.show.deliveries(pager=pager, dashboard=dashboard)

# %% tags=["claim"]
assert (pager.received, dashboard.received) == (3, 1)

# %% tags=["observe"]
f"`PUBLISH` returned {count}."

# %% [markdown] tags=["answer"]
"""
`PUBLISH` counts **matching subscriptions**: three of the pager's, and one of the dashboard's.

The number does not mean "received", either. The server counts a copy as soon as it puts it in line to be sent, whether or not the client ever reads it.
"""

# %% [markdown]
"""
### Asking the server who listens

When a message goes missing, the first question is whether anyone is subscribed. The `PUBSUB` command answers it in three ways. `CHANNELS` lists the channels that have a subscriber, `NUMSUB` counts the subscribers of each channel that you name, and `NUMPAT` counts patterns.
"""

# %%
print(refunds.pubsub_channels("refunds:*"))  # PUBSUB CHANNELS refunds:*
print(refunds.pubsub_numsub("refunds:eu:failed", "refunds:us:failed"))  # PUBSUB NUMSUB ...
print(refunds.pubsub_numpat())  # PUBSUB NUMPAT

# %% tags=["claim"]
assert refunds.pubsub_channels() == [b"refunds:eu:failed"]
assert refunds.pubsub_numsub("refunds:us:failed") == [(b"refunds:us:failed", 0)]
assert refunds.pubsub_numpat() == 2 and refunds.publish("refunds:us:failed", "") == 3

# %% [markdown]
"""
Notice the blind spot. `NUMSUB` says that nobody listens to `refunds:us:failed`, although three pattern subscriptions would hear it. That is because `CHANNELS` and `NUMSUB` ignore patterns.

`NUMPAT` says 2, because it counts different patterns, and two of those three are the same.

### Leaving

A service that never drops a pattern collects more and more of them. `PUNSUBSCRIBE` is the command that drops one.
"""

# %% [markdown] tags=["predict", "number"] name="leaving-by-pattern"
"""
A connection holds the patterns `stock:eu:*` and `stock:us:*`, and sends `PUNSUBSCRIBE stock:*`. How many subscriptions does it hold afterwards?

- [x] 2
  The connection holds 2.
- [ ] 0
  `stock:*` does match both, but `PUNSUBSCRIBE` does no matching.
- [ ] 1
  It does not stop at the first match. It looks for that exact spelling, and finds none.
"""

# %%
buyer = server.console(name="buyer")
buyer.send("PSUBSCRIBE stock:eu:* stock:us:*")
reply = buyer.send("PUNSUBSCRIBE stock:*")
reply

# %% tags=["observe"]
f"The connection holds {reply.value[-1]}."

# %% [markdown] tags=["answer"]
"""
`PUNSUBSCRIBE` removes only a pattern that is spelled exactly as you give it. It sends a confirmation even when it removed nothing, so the count in the last line is your only clue.

To remove every pattern, send it with no argument. In the same way, a bare `UNSUBSCRIBE` removes every channel.
"""

# %% tags=["claim"]
assert reply.value == [b"punsubscribe", b"stock:*", 2]
trial = server.console(name="trial")
trial.send("PSUBSCRIBE stock:eu:* stock:us:*")
assert trial.send("PUNSUBSCRIBE").value[-1] == 0

# %% [markdown]
"""
### Reading with a timeout

Most code has no use for confirmations, so redis-py offers to hide them: `r.pubsub(ignore_subscribe_messages=True)`. That option has a trap in it.
"""

# %% [markdown] tags=["predict"] name="hidden-confirmation"
"""
A `PubSub` is told to hide confirmations. It subscribes, and a message is published for it. Only then does it make its first call of `get_message(timeout=5)`. What does that return?

- [x] `None`, straight away
  The first call returned `None`, before its timeout.
- [ ] The published message
  One would expect it to skip the confirmation and read on. It reads just one thing in each call.
- [ ] `None`, after five seconds
  The timeout limits the wait for something to read, and something was there already.
- [ ] The confirmation
  The option does hide it. The question is what takes its place.
"""

# %%
import time

with r.pubsub(ignore_subscribe_messages=True) as pubsub:
    pubsub.psubscribe("prices:*")  # PSUBSCRIBE prices:*
    pubsub.connection.can_read(timeout=5)  # wait for the confirmation, but leave it unread
    r.publish("prices:tea", "450")

    began = time.monotonic()
    first = pubsub.get_message(timeout=5)
    waited = time.monotonic() - began
    second = pubsub.get_message(timeout=5)

print(first, second, sep="\n")

# %% tags=["observe"]
f"The first call returned `{first}`, {'before its timeout' if waited < 5 else 'at its timeout'}."

# %% [markdown] tags=["answer"]
"""
Each call of `get_message` reads one thing. Here that thing was the confirmation, so it hid it, and returned `None` in its place. The message came with the second call.

So `None` does not mean that the time is up, or that nothing is waiting.
"""

# %% tags=["claim"]
assert first is None and second["type"] == "pmessage"

# %% [markdown]
"""
Two more details will matter in a moment. A message that came through a pattern has the type `pmessage`, not `message`. And if you give `get_message` no `timeout`, it does not wait at all.

To wait properly for a message, then, you must call `get_message` in a loop. But if each call gets the whole timeout, the waits add up. The cure is a **deadline**: work out once when to give up, and give each call only the time that is left. `time.monotonic()` is the clock for this, because it never jumps.
"""

# %%
with r.pubsub() as pubsub:
    pubsub.subscribe("prices:tea", "prices:cups")
    deadline = time.monotonic() + 0.5

    while (left := deadline - time.monotonic()) > 0:
        if thing := pubsub.get_message(timeout=left):
            print("Read a", thing["type"])

print("The half second is up.")

# %% [markdown]
"""
### Exercise 2: `next_message`

Write the function that people expect `get_message` to be. It gets a `PubSub` that is already subscribed, and that may or may not hide confirmations. Return the payload of the next channel or pattern message as soon as there is one. Return `None` once `timeout` seconds have passed in all, and no sooner. *About six lines.*
"""

# %% tags=["stub"]
import time


def next_message(pubsub, timeout):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. One call of `get_message` is not enough: it may give you a confirmation, or `None` long before its timeout. You need a loop, and a way to know when to leave it.
2. Work out `deadline = time.monotonic() + timeout` once. Each time round, wait only for the time that is left. The types you want are `message` and `pmessage`.
3. `while (left := deadline - time.monotonic()) > 0:` call `pubsub.get_message(timeout=left)`. If it is not `None` and its `"type"` is one of the two, return its `"data"`. After the loop, return `None`.
"""

# %% tags=["solution"]
import time


def next_message(pubsub, timeout):
    deadline = time.monotonic() + timeout
    while (left := deadline - time.monotonic()) > 0:
        message = pubsub.get_message(timeout=left)
        if message and message["type"] in ("message", "pmessage"):
            return message["data"]
    return None


# %% [markdown] tags=["why"]
"""
The deadline is fixed once, and each read gets only the time that is left, so no number of confirmations can stretch or shorten the wait. The test is on the message's type, never on its payload, since `b""` is a message too. `get_message` sleeps on the socket, so the loop costs nothing while it waits.
"""

# %% [markdown]
"""
### Other ways to keep listening

`listen()` suits a service that does nothing else. A service with other work can leave the reading to a thread. Give each channel a **handler**, a function that the thread will call with each message's dict. redis-py takes handlers as keyword arguments, and a keyword cannot hold a colon, so we pass a dict with `**`.

Always set `sleep_time`, which is the longest that one read waits. At its default of 0 the thread never rests, and keeps a whole processor core busy.
"""

# %%
import queue

inbox = queue.Queue()
pubsub = r.pubsub()
pubsub.subscribe(**{"reviews:new": inbox.put})
pubsub.get_message(timeout=5)
thread = pubsub.run_in_thread(sleep_time=0.1, daemon=True)

r.publish("reviews:new", "Five stars")
print(inbox.get(timeout=5))
thread.stop()

# %% tags=["claim"]
import inspect

assert inspect.signature(pubsub.run_in_thread).parameters["sleep_time"].default == 0
assert inspect.signature(pubsub.get_message).parameters["timeout"].default == 0

# %% [markdown]
"""
To stop a loop of your own from another thread, use a **`threading.Event`**: a switch that one thread turns on with `set()`, and another tests with `is_set()`. The loop cannot test it while waiting, so each read must be short. Many later exercises give you such a `stop`.
"""

# %%
import threading

stop = threading.Event()
threading.Timer(0.2, stop.set).start()  # plays a service that shuts down

with r.pubsub() as pubsub:
    pubsub.subscribe("a quiet channel")
    while not stop.is_set():
        pubsub.get_message(timeout=0.1)  # None, if nothing came in that time

print("Stopped, although no message came.")

# %% [markdown]
"""
A service that uses asyncio makes the same calls, with `await` in front. While one task waits for a message, the others carry on.
"""

# %%
import asyncio

async with server.async_client() as client, client.pubsub() as pubsub:
    await pubsub.subscribe("support")
    await pubsub.get_message(timeout=5)

    reader = asyncio.create_task(pubsub.get_message(timeout=5))
    await client.publish("support", "Where is my tea?")
    print(await reader)

# %% [markdown]
"""
Let only one task read from each `PubSub`. Two readers would share one stream of bytes, so asyncio makes the second one fail.
"""

# %%
async with server.async_client() as client, client.pubsub() as pubsub:
    await pubsub.subscribe("support")
    await pubsub.get_message(timeout=5)

    readers = [pubsub.get_message(timeout=0.2), pubsub.get_message(timeout=0.2)]
    results = await asyncio.gather(*readers, return_exceptions=True)
    print("Two readers at once:", [type(result).__name__ for result in results])

# %% tags=["claim"]
assert any(isinstance(result, RuntimeError) for result in results)

# %% [markdown]
"""
### One bad payload

All those `b"..."` are tiresome, and redis-py will turn them into text for you if you pass `decode_responses=True`. But any client can publish any bytes, and not all bytes are text.

Here a photo lands on a channel that is meant for notes, with a good note right behind it. We catch the error, and go on reading.
"""

# %%
with server.client(decode_responses=True) as decoding, decoding.pubsub() as pubsub:
    pubsub.subscribe("notes")
    pubsub.get_message(timeout=5)
    r.publish("notes", b"\xff\xd8 a JPEG")
    r.publish("notes", "Leave it with the neighbour")

    try:
        print(pubsub.get_message(timeout=5))
    except UnicodeDecodeError:
        print("The read raised UnicodeDecodeError.")
    afterwards = [pubsub.get_message(timeout=5), pubsub.get_message(timeout=0.2)]

afterwards

# %% tags=["claim"]
assert afterwards[0]["type"] == "subscribe" and afterwards[1] is None

# %% [markdown]
"""
After the error came a new confirmation, and then nothing. The note is lost.

The error struck in the middle of a read, and redis-py 8 could no longer be sure where the next message began. So it closed the connection, with everything that was waiting on it, and subscribed again on a new one.

The safe way is to receive bytes, and decode each message yourself, inside a `try` of its own. A bad payload then costs only itself:
"""

# %%
import json

for payload in (b'{"id": 1001}', b"\xff\xd8 a JPEG", b'{"id": 1002}'):
    try:
        print("Order", json.loads(payload)["id"])
    except Exception:
        print("Set aside:", payload)

# %% [markdown]
"""
### Exercise 3: `route`

Write the loop at the heart of a subscriber. `pubsub` is already subscribed, to channels and to patterns, and does not decode. This time you call the handlers yourself: `handlers` maps a channel's name, as a `str`, to a function.

- For each message, call its channel's handler with the payload parsed by `json.loads`.
- If that cannot be done for any reason, or the handler raises, set the payload aside and carry on.
- When a message arrives on the channel `shutdown`, return the list of payloads that you set aside, as bytes.

*About twelve lines.*
"""

# %% tags=["stub"]
import json


def route(pubsub, handlers):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. Three things can go wrong with one message: it is not JSON, its channel has no handler, or the handler raises. None of them may end the loop.
2. The channel arrives as bytes, and the keys of `handlers` are strings. Put the `try` inside the loop, around the decoding, the look-up and the call together.
3. In `for message in pubsub.listen():` skip what is not a `message` or `pmessage`, and return on `b"shutdown"`. Then `try: handlers[channel.decode()](json.loads(data))`, with `except Exception: rejected.append(data)`.
"""

# %% tags=["solution"]
import json


def route(pubsub, handlers):
    rejected = []
    for message in pubsub.listen():
        if message["type"] not in ("message", "pmessage"):
            continue
        if message["channel"] == b"shutdown":
            break
        try:
            handler = handlers[message["channel"].decode()]
            handler(json.loads(message["data"]))
        except Exception:
            rejected.append(message["data"])
    return rejected


# %% [markdown] tags=["why"]
"""
The `try` sits inside the loop, around everything that depends on what a stranger sent: the channel's name, the payload and the handler. It leaves `listen()` outside, because a lost connection is not one bad message and should not be hidden. `except Exception` still lets Ctrl+C through. At work, log each reject with its traceback and count them, and do not let the list grow for ever.
"""

# %% [markdown]
"""
## Recap

- One connection holds any number of channels and patterns. A subscription is in force once it is confirmed.
- Names match byte for byte, across all database numbers. Build them in one place, with the environment in front.
- A pattern hears every name that it matches. Each matching subscription delivers a copy, so do not let them overlap.

From "Going further":

- `PUBLISH` counts those copies, while `PUBSUB NUMSUB` ignores patterns.
- `None` from `get_message` does not mean that the time is up. Loop to a deadline.
- Receive bytes, and decode inside the loop.

Four questions, to see what has stuck. The first and the last draw on "Going further".
"""

# %% [markdown] tags=["question"] name="numsub-says-none"
"""
`PUBSUB NUMSUB` says 0 for a channel, yet every `PUBLISH` on it returns 2. What explains that?

- [x] Two pattern subscriptions match the channel
  `PUBLISH` counts every matching subscription, and `NUMSUB` leaves out patterns.
- [ ] Two subscribers are on another database number
  Channels belong to the whole server, so `NUMSUB` would count those too.
- [ ] Two earlier messages are waiting to be read
  A channel stores nothing. The number is about subscriptions, at this moment.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap:
    lab.watch(recap, patterns=["tea:*", "*:green"])
    assert recap.client().pubsub_numsub("tea:green") == [(b"tea:green", 0)]
    assert recap.client().publish("tea:green", "") == 2

# %% [markdown] tags=["question"] name="keeping-staging-out"
"""
Staging and production share a server. What stops staging's orders from reaching production's subscribers?

- [x] Putting the environment in each channel's name
  Names are all that keeps channels apart, so the two must differ in name.
- [ ] Giving each environment its own database number
  That keeps their keys apart. Their channels are still shared.
- [ ] Giving each environment's connections their own names
  A connection's name is a label for `CLIENT LIST`. It has no effect on delivery.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap:
    lab.watch(recap, "prod:orders")
    other = recap.client(db=1, client_name="staging")
    assert (other.publish("prod:orders", ""), other.publish("staging:orders", "")) == (1, 0)

# %% [markdown] tags=["question"] name="star-in-subscribe"
"""
A service sends `SUBSCRIBE orders:*`. What does it hear?

- [x] Only a channel named `orders:*`
  `SUBSCRIBE` takes names, so the star is just one more byte. Patterns need `PSUBSCRIBE`.
- [ ] All channels that start `orders:`
  That is what `PSUBSCRIBE` would hear. `SUBSCRIBE` has no wildcards.
- [ ] Nothing, as the server refuses it
  Any bytes make a valid name, so the server confirms it, and the mistake goes unnoticed.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap:
    lab.watch(recap, "orders:*")
    assert [recap.client().publish(name, "") for name in ("orders:paid", "orders:*")] == [0, 1]

# %% [markdown] tags=["question"] name="catching-the-decode"
"""
A subscriber has `decode_responses=True`, and catches `UnicodeDecodeError` around each read. A photo arrives, with a good note right behind it. What does the subscriber lose?

- [x] The photo and the note
  By the time that you catch the error, redis-py has closed the connection on which the note was waiting.
- [ ] The photo, but nothing else
  That holds only if you do the decoding yourself, after the read has finished.
- [ ] Every message from then on
  redis-py connects and subscribes again, so later messages do arrive.
"""

# %% tags=["claim"]
with server.client(decode_responses=True) as decoding, decoding.pubsub() as pubsub:
    pubsub.subscribe("notes")
    pubsub.get_message(timeout=5)
    r.publish("notes", b"\xff\xd8")
    r.publish("notes", "right behind")
    try:
        pubsub.get_message(timeout=5)
    except UnicodeDecodeError:
        assert pubsub.get_message(timeout=5)["type"] == "subscribe"
    r.publish("notes", "later")
    assert pubsub.get_message(timeout=5)["data"] == "later"

# %% [markdown]
"""
**Challenge.** Sometimes overlapping patterns cannot be avoided. Make `route` call a handler once for each publish, while two separate publishes of the same payload still count as two. What must the publisher add?
"""
