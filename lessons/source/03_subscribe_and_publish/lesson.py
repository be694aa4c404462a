# %% [markdown]
"""
# 03. Subscribe and publish: who hears what?

The shop has a pager that should ring when an order fails. Last night it slept through one failure, and rang twice for another. Nothing crashed, and nothing was logged. To see why, you need to know exactly which messages a subscriber hears.

Here are two consoles, each with its own connection to a fresh server. The warehouse subscribes to two channels, and the checkout publishes on one of them.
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
The warehouse got a **confirmation** for each channel, ending with the number of subscriptions that its connection now holds. Then a `message` arrived unasked, with the channel and the payload.

The consoles are live. Type these, and watch both sides:

| In | Type | And notice |
|---|---|---|
| checkout | `PUBLISH orders:cancelled "order 1001"` | One connection serves both channels. |
| warehouse | `UNSUBSCRIBE orders:cancelled` | The count falls to 1. |
| checkout | the same `PUBLISH` again (press ↑) | It returns 0. Publishing to nobody is not an error. |

## The same in Python

In redis-py, `pubsub()` gives you an object with a connection of its own. Its `subscribe` only sends the command, so read the confirmation before you rely on it.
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
These are the same two things that the console showed, as dicts. Confirmations and messages come through the same call, and only `"type"` tells them apart. The channel and the payload are bytes. Leaving the `with` block closes the connection, which ends its subscriptions.

## Names are exact

The pager subscribes to `orders:failed`. `lab.watch` plays its part: it is a real subscriber that shows what it hears.
"""

# %% [markdown] tags=["predict"]
"""
Five services report a failure, each in its own way. The last is connected to database 5, and the pager to database 0. Which of the five ring the pager?
"""

# %%
pager = lab.watch(server, "orders:failed", name="pager")
staging = server.client(db=5)  # SELECT 5

r.publish("Orders:failed", "with a capital")
r.publish("orders.failed", "with a dot")
r.publish("orders:failed ", "with a space at the end")
r.publish("prod:orders:failed", "with a prefix")
staging.publish("orders:failed", "from database 5")

pager.catch_up()  # wait for whatever is on its way
pager

# %% [markdown] tags=["answer"]
"""
Only the last, from database 5. A channel's name is compared byte for byte, and a near miss is silent: it is just another channel, on which nobody listens. Database numbers separate keys, but **channels belong to the whole server**, so staging has just woken production.
"""

# %% tags=["claim"]
assert [message.data for message in pager.messages] == [b"from database 5"]

# %% [markdown]
"""
One habit cures both troubles. Build every name in one place that publishers and subscribers share, and put the environment in the name. The shop has begun with staging, and production's names have no prefix yet.
"""


# %%
def order_channel(environment, region, event):
    return f"{environment}:orders:{region}:{event}".lower()


order_channel("staging", "EU", "failed")

# %% [markdown]
r"""
## Patterns

The shop has grown, and its channels now name a region: `orders:eu:failed`, `orders:us:failed`. The pager slept last night because it had a list of regions, and a new one was not on it. `PSUBSCRIBE` takes a **pattern** instead, and hears every channel that matches, today's and tomorrow's.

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
And why did it ring twice? Someone had once added a pattern for Europe, and left Europe on the list.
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
Each subscription that matches delivers its own copy, so subscriptions must not overlap.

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

Over the years, people have added to the pager. Its one connection now holds a channel and two patterns. The dashboard holds one pattern. They get a server of their own, so that nothing you typed above is counted.
"""

# %% [markdown] tags=["predict"]
"""
Two clients are listening, and one message is published on `refunds:eu:failed`. What does `PUBLISH` return?
"""

# %%
quiet = lab.server(name="quiet")
refunds = quiet.client()
pager = lab.watch(quiet, "refunds:eu:failed", patterns=["refunds:*", "*:failed"], name="pager")
dashboard = lab.watch(quiet, patterns="refunds:*", name="dashboard")

count = refunds.publish("refunds:eu:failed", "refund 77")
print("PUBLISH returned", count)
lab.show.deliveries(pager=pager, dashboard=dashboard)

# %% [markdown] tags=["answer"]
"""
Four. It is often said that `PUBLISH` returns the number of clients that received the message. It counts **matching subscriptions**, and each one delivers a copy, even down the same connection. Nor does it mean "received": the server counts a copy when it queues it, whether or not the client ever reads it.
"""

# %% tags=["claim"]
assert (count, pager.received, dashboard.received) == (4, 3, 1)

# %% [markdown]
"""
### Asking the server who listens

When a message goes missing, ask the server with `PUBSUB`. Mind its blind spot.
"""

# %%
print(refunds.pubsub_channels("refunds:*"))  # PUBSUB CHANNELS refunds:*
print(refunds.pubsub_numsub("refunds:eu:failed", "refunds:us:failed"))  # PUBSUB NUMSUB ...
print(refunds.pubsub_numpat())  # PUBSUB NUMPAT

# %% tags=["claim"]
assert refunds.pubsub_channels() == [b"refunds:eu:failed"]
assert refunds.pubsub_numsub("refunds:us:failed") == [(b"refunds:us:failed", 0)]
assert refunds.pubsub_numpat() == 2 and refunds.publish("refunds:us:failed", "") == 3
with lab.server(name="crowded") as crowded:
    for number in range(8):
        crowded.console(name=f"fan {number}").send("SUBSCRIBE orders:*")
    ((_, fans),) = crowded.client().pubsub_numsub("orders:*")
    if crowded.engine == "redis":
        assert fans == 8
    elif crowded.client().info()["valkey_version"] == "9.1.0":
        assert fans != 8
    assert crowded.client().publish("orders:paid", "SUBSCRIBE takes no patterns") == 0

# %% [markdown]
"""
`CHANNELS` and `NUMSUB` ignore patterns. They say that nobody listens to `refunds:us:failed`, although three pattern subscriptions would hear it. `NUMPAT` counts distinct patterns, so those three count as two. (Before Redis 6.2, it counted all three.)

Valkey 9.1.0 adds a fault of its own: at certain numbers of subscribers, such as 8, `NUMSUB` answers with a huge, meaningless number. Redis does not.

### Leaving

`PUNSUBSCRIBE` undoes `PSUBSCRIBE`, and it takes patterns too.
"""

# %% [markdown] tags=["predict"]
"""
A connection holds the patterns `stock:eu:*` and `stock:us:*`, and sends `PUNSUBSCRIBE stock:*`. How many subscriptions does it hold afterwards?
"""

# %%
buyer = server.console(name="buyer")
buyer.send("PSUBSCRIBE stock:eu:* stock:us:*")
reply = buyer.send("PUNSUBSCRIBE stock:*")
reply

# %% [markdown] tags=["answer"]
"""
Still two: see the count in the last line. `PUNSUBSCRIBE` does no matching. It removes the pattern that is spelled exactly so, and confirms politely even if there was none. With no argument it removes all patterns, as a bare `UNSUBSCRIBE` removes all channels.
"""

# %% tags=["claim"]
assert reply.value == [b"punsubscribe", b"stock:*", 2]
trial = server.console(name="trial")
trial.send("PSUBSCRIBE stock:eu:* stock:us:*")
assert trial.send("PUNSUBSCRIBE").value[-1] == 0

# %% [markdown]
"""
### Reading with a timeout

Confirmations are a nuisance, and redis-py offers to hide them.
"""

# %% [markdown] tags=["predict"]
"""
A message is already waiting, and we allow five seconds for it. What does the first `get_message` return?
"""

# %%
with r.pubsub(ignore_subscribe_messages=True) as pubsub:
    pubsub.psubscribe("prices:*")  # PSUBSCRIBE prices:*
    pubsub.connection.can_read(timeout=5)  # wait for the confirmation, but leave it unread
    r.publish("prices:tea", "450")

    first = pubsub.get_message(timeout=5)
    second = pubsub.get_message(timeout=5)

print(first, second, sep="\n")

# %% [markdown] tags=["answer"]
"""
`None`, at once. `get_message` reads one thing, and with no `timeout` does not wait at all. Here that thing was the confirmation, so it hid it and returned. `None` means neither that the time is up nor that nothing is waiting. Notice too that a message that came by a pattern has the type `pmessage`.
"""

# %% tags=["claim"]
assert first is None and second["type"] == "pmessage"

# %% [markdown]
"""
### Exercise 2: `next_message`

Write the function that people expect `get_message` to be. It gets a `PubSub` that is already subscribed, and that may or may not hide confirmations. Return the payload of the next channel or pattern message as soon as there is one. Return `None` once `timeout` seconds have passed in all, and no sooner. `time.monotonic()` is the clock for measuring a wait. *About six lines.*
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
### Three ways to keep listening

A service that does nothing else can loop over `listen()`. It waits for ever, so give it a way out.
"""

# %%
with r.pubsub() as pubsub:
    pubsub.subscribe("labels")
    pubsub.get_message(timeout=5)
    for payload in ("Lisboa", "Київ", "stop"):
        r.publish("labels", payload)

    for message in pubsub.listen():
        if message["type"] != "message":
            continue
        if message["data"] == b"stop":
            break
        print("Printing a label for", message["data"].decode())

# %% [markdown]
"""
A service with other work can give each channel a **handler**, and let a thread call it with each message's dict. Handlers are keyword arguments, so a name with a colon needs `**`. Set `sleep_time`, the longest that one read waits: at its default of 0, the thread spins a whole core.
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
With asyncio, the calls are the same, and awaited. Let only one task read from each `PubSub`: a second reader crashes.
"""

# %%
import asyncio

async with server.async_client() as client, client.pubsub() as pubsub:
    await pubsub.subscribe("support")
    await pubsub.get_message(timeout=5)

    reader = asyncio.create_task(pubsub.get_message(timeout=5))
    await client.publish("support", "Where is my tea?")
    print(await reader)

    readers = [pubsub.get_message(timeout=0.2), pubsub.get_message(timeout=0.2)]
    results = await asyncio.gather(*readers, return_exceptions=True)
    print("Two readers at once:", [type(result).__name__ for result in results])

# %% tags=["claim"]
assert any(isinstance(result, RuntimeError) for result in results)

# %% [markdown]
"""
### One bad payload

All those `b"..."` make `decode_responses=True` tempting. But any client can publish any bytes, in a payload or in a channel's name. Here a photo lands on a channel of text, with a good message right behind it.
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
We caught the error, and still lost the note. The error struck in the middle of a read, so redis-py 8 threw the connection away with everything queued on it, and subscribed again on a new one. Receive bytes, and decode each message yourself, where a failure costs only that message.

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
- Every matching subscription delivers a copy, and those copies are what `PUBLISH` counts.
- `None` from `get_message` does not mean that the time is up. Loop to a deadline.
- Receive bytes, and decode inside the loop.

**Questions**

1. `PUBSUB NUMSUB` says 0 for a channel, yet `PUBLISH` on it returns 2. How?
2. Staging and production share a server, on databases 0 and 1. What do they still share?
3. What does `SUBSCRIBE orders:*` hear? Try it in the consoles.
4. Why is catching `UnicodeDecodeError` not enough when the client does the decoding?
"""

# %% [markdown] tags=["answer"]
"""
1. Two pattern subscriptions match it, and `NUMSUB` ignores patterns.
2. Every channel.
3. Only the channel whose name is literally `orders:*`.
4. By then the client has dropped its connection, with the good messages that were queued on it.
"""

# %% [markdown]
"""
**Challenge.** Sometimes overlapping patterns cannot be avoided. Make `route` call a handler once for each publish, while two separate publishes of the same payload still count as two. What must the publisher add?

Next: [04. Sharded channels](04_sharded_channels.ipynb).
"""
