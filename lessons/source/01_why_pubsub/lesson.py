# %% [markdown]
"""
# 01. Why Pub/Sub: why not just ask again?

A customer pays for a tin of tea. The checkout knows at once. The warehouse, the mailer and the dashboard all need to know too, and soon. How should they find out?

The first idea that everyone has is to let them ask. The checkout adds each order to a list, and the warehouse looks at the list every so often.
"""

# %%
import lab

server = lab.server()
r = server.client()

print("Anything new?", r.llen("orders"))  # LLEN orders
r.rpush("orders", "order 1001")  # RPUSH orders "order 1001"
print("Anything new?", r.llen("orders"))

# %% [markdown]
"""
That is **polling**, and it works. The comments show each command as you would type it into `valkey-cli`, the server's command line, which Redis calls `redis-cli`. The only thing left to decide is how often to ask.

## What asking costs

The next cell places six orders in a second and a half. Three pollers watch for them, each at its own pace. A fourth client never asks: it keeps a connection open, and the server tells it. That is **push**.
"""

# %% [markdown] tags=["predict"]
"""
A poller asks every 500 ms. On average, how late does it notice an order? And is there an interval that is both prompt and cheap?
"""

# %% tags=["varying"]
race = lab.show.polling(server)
race

# %% [markdown] tags=["answer"]
"""
About half the interval: 250 ms. And no, there is not. Asking ten times as often makes a poller ten times as prompt and ten times as expensive, and it pays that price all night, when there are no orders at all. Push is as prompt as the network, and wastes nothing.
"""

# %% tags=["claim"]
quickest, slowest = race.polls[0], race.polls[-1]
assert slowest.delay > quickest.delay and slowest.delay > race.push.delay
assert quickest.wasted > slowest.wasted >= race.push.wasted == 0

# %% [markdown]
"""
Move the slider to measure other intervals, and try to beat push on both charts.

Push needs a connection that stays open, so that the other end can speak first. A browser gets one from Server-Sent Events, which run one way, or from a WebSocket, which runs both. Valkey's clients already have one: they speak its protocol, **RESP**, over a TCP connection that they keep.

## Who has to know whom?

So let the checkout push each order to the warehouse. For that it needs the warehouse's address: an IP address and a port, a Unix socket's path, or a folder to drop files into. Then it needs the mailer's. Each new listener means a change to the checkout, and every other service has news of its own.
"""

# %%
lab.show.wiring("checkout", "warehouse", "mailer", "dashboard", "catalog", "support")

# %% [markdown]
"""
On the right, each service knows one address, that of a go-between called the **broker**. A **publisher** hands the broker a message and the name of a **channel**. A **subscriber** tells the broker which channels it wants. Nobody creates a channel: it is only a name that both sides use.

`lab.watch` connects a real subscriber and shows what it hears. Here are two, on the same channel.
"""

# %% [markdown] tags=["predict"]
"""
The checkout publishes one order. Does it go to the warehouse, to the mailer, or to both?
"""

# %%
warehouse = lab.watch(server, "orders:paid", name="warehouse")  # SUBSCRIBE orders:paid
mailer = lab.watch(server, "orders:paid", name="mailer")

copies = r.publish("orders:paid", "order 1002")  # PUBLISH orders:paid "order 1002"
print("PUBLISH returned", copies)

warehouse.catch_up()  # wait for whatever is on its way
mailer.catch_up()
lab.show.side_by_side(warehouse, mailer)

# %% [markdown] tags=["answer"]
"""
To both. Every subscriber gets its own copy, which is called **fan-out**. Pub/Sub is a loudspeaker, not a queue that shares out work. A third listener could join tomorrow, and the checkout would not change by a line.
"""

# %% tags=["claim"]
assert copies == 2
assert warehouse.messages[0].data == mailer.messages[0].data == b"order 1002"

# %% [markdown]
"""
## Strangers

Look at what the warehouse was given.
"""

# %%
for message in warehouse.messages:
    print(message.channel, message.data)

# %% [markdown]
"""
A channel, and the bytes that were published: the **payload**. There is no sender, no time and no id. The publisher learned a number, and nothing about who was listening.

That ignorance is what lets services come and go. It also means that whatever a subscriber needs to know must travel in the payload. The usual way is an **envelope**: a few standard fields around the event's own data, as JSON, which every language can read. For an id, use a random UUID, from `uuid.uuid4()`: a counter or a clock can give the same values in two processes.

### Exercise 1: `publish_event`

Publish one JSON object on `channel`, with these four fields. *About three lines.*

| Field | Holds |
|---|---|
| `id` | a string that no other event will ever have, so that a repeat can be recognised |
| `source` | the `source` that you are given, such as `"checkout"` |
| `time` | the time now, in seconds since 1970, as a number |
| `data` | the dict that you are given, as it is |
"""

# %% tags=["stub"]
import json
import time
import uuid


def publish_event(client, channel, source, data):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. Build a dict with the four fields first. A dict cannot be published, so what must it become?
2. `str(uuid.uuid4())` is an id that no other service will pick. `time.time()` is the time, and `json.dumps` turns the dict into text.
3. `envelope = {"id": ..., "source": source, "time": ..., "data": data}`, then `client.publish(channel, json.dumps(envelope))`.
"""

# %% tags=["solution"]
import json
import time
import uuid


def publish_event(client, channel, source, data):
    envelope = {"id": str(uuid.uuid4()), "source": source, "time": time.time(), "data": data}
    client.publish(channel, json.dumps(envelope))


# %% [markdown] tags=["why"]
"""
A random UUID is unique without any two services having to agree on a counter. The event's own fields stay inside `data`, so an order's `id` can never overwrite the envelope's. Remember that `source` is only a claim: any client that may publish on the channel can write anything there.
"""

# %% [markdown]
"""
## The dashboard was restarting

The dashboard follows the shop's sales. It starts a moment late, and later it is away for as long as a deployment takes. This time the subscriber is a console, so that we can make it leave. `receive()` waits for its next message, whose `.value` is the list `[b"message", channel, payload]`.
"""

# %% [markdown] tags=["predict"]
"""
Five sales are published: one before the dashboard first subscribes, and two while it is away. How many has it seen by the end? Does the server hand over the rest when it returns?
"""

# %%
dashboard = server.console(name="dashboard")
counts = [r.publish("sales", "sale 1")]

dashboard.send("SUBSCRIBE sales")
counts += [r.publish("sales", "sale 2")]
seen = [dashboard.receive().value[-1]]

dashboard.send("UNSUBSCRIBE sales")  # away
counts += [r.publish("sales", "sale 3"), r.publish("sales", "sale 4")]

dashboard.send("SUBSCRIBE sales")  # and back
counts += [r.publish("sales", "sale 5")]
seen += [dashboard.receive().value[-1]]

print("PUBLISH returned:", counts)
print("The dashboard saw:", seen)

# %% [markdown] tags=["answer"]
"""
Two. Sales 1, 3 and 4 are gone, and nobody got an error. The dashboard cannot even tell that it missed something.
"""

# %% [markdown]
"""
Perhaps the server keeps them somewhere?
"""

# %%
r.keys("*sales*"), r.type("sales")  # KEYS *sales*, then TYPE sales

# %% tags=["claim"]
assert counts == [0, 1, 0, 0, 1] and seen == [b"sale 2", b"sale 5"]
assert r.keys("*sale*") == [] and r.type("orders") == b"list"

# %% [markdown]
"""
No key has such a name. A channel is not a key and stores nothing: the server copies a message to the connections that are subscribed at that instant, and forgets it. This guarantee is called **at most once**. The server never sends a subscription the same message twice, and may not send it at all.

Polling had one virtue, then. The list was still there when the poller came back.

## Going further

### What can a publisher do by itself?

A publisher has one clue: `PUBLISH` returned 0 for each sale that nobody heard. So it could try again.

### Exercise 2: `publish_until_heard`

Publish `payload` on `channel` until at least one subscriber is counted, at most `attempts` times, and sleep `pause` seconds between attempts. Return `True` if it was heard and `False` if you gave up. *About six lines.*
"""

# %% tags=["stub"]
import time


def publish_until_heard(client, channel, payload, attempts, pause):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. `publish` returns 0 when nobody was subscribed. That number is all you have to go on.
2. Loop `attempts` times. Return as soon as `publish` gives more than 0, or the subscriber gets the message again.
3. `for _ in range(attempts):` publish, and `return True` if it was heard; otherwise `time.sleep(pause)`. After the loop, `return False`.
"""

# %% tags=["solution"]
import time


def publish_until_heard(client, channel, payload, attempts, pause):
    for attempt in range(attempts):
        if attempt:
            time.sleep(pause)
        if client.publish(channel, payload) > 0:
            return True
    return False


# %% [markdown] tags=["why"]
"""
It stops at the first count above zero, because every further attempt would be a duplicate. It sleeps before a retry, not after a failure, so that giving up costs no extra pause. And it is bounded: a checkout that waits for ever for a dashboard has tied the two together again.
"""

# %% [markdown] tags=["predict"]
"""
The warehouse is down, and the mailer is up. Does retrying save the warehouse's copy of the next order?
"""

# %%
up = lab.watch(server, "orders:placed", name="mailer, up")
down = lab.watch(server, "orders:placed", name="warehouse, down")
down.close()

heard_by = r.publish("orders:placed", "order 1003")
heard_by

# %% [markdown] tags=["answer"]
"""
No. The count is 1, so there is no retry, and the customer gets an e-mail about a parcel that nobody will pack. Waiting for a count of 2 is no better: the mailer would get a copy on every attempt. The number says how many, never who, and never whether they did anything with it. Retrying helps only when there is exactly one subscriber.
"""

# %% tags=["claim"]
up.catch_up()
assert (heard_by, up.received, down.received) == (1, 1, 0)

# %% [markdown]
"""
### Keep a little history

A better idea is to use both: push for speed, and a short list for whoever comes late. That takes several commands, and a publisher can crash between any two of them, leaving a message that was stored and never announced.

A **transaction** prevents that. The server queues everything between `MULTI` and `EXEC`, then runs it as one step; if `EXEC` never comes, it runs nothing. It undoes nothing either: if one command fails as it runs, the others still take effect. In redis-py, a pipeline is a transaction by default. It sends nothing until `execute()`, which returns each command's reply.
"""

# %%
r.delete("letters")

pipe = r.pipeline()
pipe.rpush("letters", "a", "b", "c", "d")  # RPUSH letters a b c d
pipe.ltrim("letters", -2, -1)  # LTRIM letters -2 -1, where -1 is the last item
pipe.lrange("letters", 0, -1)  # LRANGE letters 0 -1
pipe.execute()  # MULTI, the three commands, EXEC

# %% tags=["claim"]
unfinished = server.console(name="unfinished")
for line in ("MULTI", "DEL letters"):
    unfinished.send(line)
unfinished.close()
unsent = r.pipeline().delete("letters")
assert unsent.transaction and r.lrange("letters", 0, -1) == [b"c", b"d"]
failed, published = r.pipeline().incr("letters").publish("a", "b").execute(raise_on_error=False)
assert "WRONGTYPE" in str(failed) and published == 0

# %% [markdown]
"""
### Exercise 3: `publish_with_history`

Publish `payload` on `channel`, and also add it to the list `history:<channel>`, which holds the latest `keep` payloads, oldest first. `keep` is at least 1. The check cuts your connection between commands: either all of it must happen, or none. *About six lines.*
"""


# %% tags=["stub"]
def publish_with_history(client, channel, payload, keep):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. Three commands are needed: add to the list, trim the list, publish. What if the connection breaks after the first?
2. `client.pipeline()` wraps its commands in `MULTI` and `EXEC`, so the server runs all or none. `ltrim(key, -keep, -1)` keeps the last `keep` items.
3. `pipe = client.pipeline()`, then `pipe.rpush(...)`, `pipe.ltrim(...)`, `pipe.publish(...)`, and last `pipe.execute()`.
"""


# %% tags=["solution"]
def publish_with_history(client, channel, payload, keep):
    key = f"history:{channel}"
    pipe = client.pipeline()
    pipe.rpush(key, payload)
    pipe.ltrim(key, -keep, -1)
    pipe.publish(channel, payload)
    pipe.execute()


# %% [markdown] tags=["why"]
"""
`PUBLISH` may be part of a transaction like any other command, so no crash of the publisher can come between the list and the channel. Trimming on every write keeps the memory bounded. A latecomer should subscribe first and read the list second: a message may then reach it both ways, which the envelope's `id` reveals, but none falls between the two. If you need more than this, such as a position for each reader, you are rebuilding the **stream**, a log that the server can keep for you: see [lesson 12](12_lists_and_streams.ipynb).
"""

# %% [markdown]
"""
## Recap

- Polling trades delay against wasted requests. Push is prompt and wastes none, at the price of an open connection.
- With a broker, a service knows one address and some channel names. Every subscriber gets a copy.
- A message is a channel and a payload. Anything else goes in an envelope.
- Delivery is at most once. Whoever is not subscribed at that instant never hears, and is not told.

**Questions**

1. A hundred dashboards poll every 50 ms, and the shop sells once a minute. How many requests does each sale cost?
2. `PUBLISH` returned 3. What do you know, and what do you not?
3. Which of these can live with at most once: a "customer is typing" notice, a price ticker, an order to pack a parcel?
4. Why does a subscriber need the envelope's `id` once there is a history list?
"""

# %% [markdown] tags=["answer"]
"""
1. 120,000: twenty a second, from a hundred dashboards, for a minute.
2. That three copies were queued. Not for whom, nor whether they were read, nor who was missing.
3. The first two, since the next message replaces a lost one. A lost order stays lost.
4. It may get an event both from the list and from the channel, and must see that they are one.
"""

# %% [markdown]
"""
**Challenge.** Write the latecomer: subscribe, read `history:<channel>`, and then yield every event exactly once, in order. What should it do if it was away for more than `keep` messages, and how could it know?

Next: [02. Network and container](02_network_and_container.ipynb) or, without Docker, [03. Subscribe and publish](03_subscribe_and_publish.ipynb).
"""
