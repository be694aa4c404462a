# %% [markdown]
"""
# 01. Why Pub/Sub: why not just ask again?

A customer pays for a tin of tea. The checkout knows at once. The warehouse, the mailer and the dashboard all need to know too, and soon. How should they find out?

The first idea that everyone has is to let them ask. The checkout adds each order to a list on the server, and the warehouse looks at the list every so often.

The cell below starts a real server, and connects to it with redis-py, a Python client. `llen` asks for the length of a list, and `rpush` adds an item to its end.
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
The second answer differs from the first, so the warehouse knows that an order has come. Asking again and again like this is called **polling**, and it works.

The comments show each command as you would type it into `valkey-cli`, the server's command line. Redis calls the same program `redis-cli`.

## What asking costs

A poller has one thing to decide: how long to wait between one request and the next. That wait is its **interval**.

To compare intervals, the next experiment places six orders in a second and a half. Three pollers watch for them, each at its own interval.

A fourth client never asks. It keeps a connection open, and the server tells it about each order. That is called **push**.
"""

# %% [markdown] tags=["predict", "number"] name="polling-delay"
"""
A poller asks the server for new orders every 500 ms. An order is as likely to come at one moment as at any other. On average, how many milliseconds pass before the poller notices an order?

- [x] 200 to 300
  On average, that poller noticed an order after {150 to 450} ms.
- [ ] 450 to 550
  That is the worst case, for an order that comes just after a request. Most orders come later in the interval.
- [ ] 0 to 50
  Each request is that quick, but an order must first wait for the next request to be made.
"""

# %% tags=["varying"]
race = lab.show.polling(server)
slow_poller = race.polls[-1]  # the one that asks every 500 ms
race

# %% tags=["claim"]
quickest, slowest = race.polls[0], race.polls[-1]
assert slowest.delay > quickest.delay and slowest.delay > race.push.delay
assert quickest.wasted > slowest.wasted >= race.push.wasted == 0

# %% tags=["observe"]
f"On average, that poller noticed an order after {slow_poller.delay * 1000:.0f} ms."

# %% [markdown] tags=["answer"]
"""
An order that comes just before a request is noticed at once. An order that comes just after a request waits for the whole interval.

The rest fall evenly in between, so the average wait is half the interval: about 250 ms.
"""

# %% [markdown]
"""
Could a shorter interval put that right? Look at the second chart, which counts the requests that found nothing new. A poller that asks ten times as often is ten times as prompt, but it sends ten times as many requests, and nearly all the extra ones find nothing.

It goes on sending them all night, when there are no orders at all. Suppose that a hundred dashboards each ask every 50 ms, and the shop sells once a minute. Every sale then costs 120,000 requests.

So no interval is both prompt and cheap. Push is as prompt as the network, and wastes no requests. Move the slider to measure other intervals, and try to beat push on both charts.

Push does need one thing: a connection that stays open, so that the server can speak first. A browser gets one from Server-Sent Events, which carry data one way, or from a WebSocket, which carries it both ways.

Valkey's clients have such a connection already. They open a TCP connection to the server, and keep it. The language that they speak over it, the server's protocol, is called **RESP**.

## Who has to know whom?

Push is better, so suppose that the checkout pushes each order straight to the warehouse. To do that, it needs the warehouse's address. That might be an IP address and a port, a Unix socket's path, or a folder to drop files into.

Then it needs the mailer's address, and the dashboard's. Each new listener means a change to the checkout. And every other service has news of its own, so the links multiply, as on the left of this picture.
"""

# %%
lab.show.wiring("checkout", "warehouse", "mailer", "dashboard", "catalog", "support")

# %% [markdown]
"""
On the right, each service knows only one address. It belongs to a go-between, called the **broker**, which passes messages on. In this course, the broker is the Valkey or Redis server.

Messages are sorted by **channel**, which is a name such as `orders:paid`. Nobody has to create a channel: it is only a name that both sides use.

- A **subscriber** tells the broker which channels it wants, with the command `SUBSCRIBE`.
- A **publisher** hands the broker a message and the name of a channel, with the command `PUBLISH`.

This arrangement is called publish and subscribe, or **Pub/Sub**. To try it, we use `lab.watch`, which connects a real subscriber and shows what it hears.
"""

# %% [markdown] tags=["predict"] name="two-subscribers"
"""
The warehouse subscribes to the channel `orders:paid`, and then the mailer does. The checkout publishes one order on that channel. Who gets it?

- [x] The warehouse and the mailer
  Copies received: 1 by the warehouse, and 1 by the mailer.
- [ ] The one that subscribed first
  Subscribers do not take turns. A queue shares out work like that, but a channel does not.
- [ ] The one that subscribed last
  A new subscriber does not replace an earlier one. A channel can have any number of them.
- [ ] The one that reads first
  Reading a message does not take it away from anyone else.
"""

# %%
warehouse = lab.watch(server, "orders:paid", name="warehouse")  # SUBSCRIBE orders:paid
mailer = lab.watch(server, "orders:paid", name="mailer")

copies = r.publish("orders:paid", "order 1002")  # PUBLISH orders:paid "order 1002"
print("PUBLISH returned", copies)

warehouse.catch_up()  # wait for whatever is on its way
mailer.catch_up()
lab.show.side_by_side(warehouse, mailer)

# %% tags=["observe"]
f"Copies received: {warehouse.received} by the warehouse, and {mailer.received} by the mailer."

# %% [markdown] tags=["answer"]
"""
The server sends every subscriber a copy of its own. It does not choose between them, as a queue does when it shares out work.

That suits the shop, because the warehouse and the mailer have different jobs to do with the same order.
"""

# %% tags=["claim"]
assert copies == 2
assert warehouse.messages[0].data == mailer.messages[0].data == b"order 1002"

# %% [markdown]
"""
Turning one message into a copy for each subscriber is called **fan-out**. **`PUBLISH` returns the number of copies** that the server made, here 2. It does not wait for anyone to read them.

Notice that the checkout named no listener. A third one could join tomorrow, and the checkout would not change by a line.

## Strangers

The publisher learned a number, and nothing about who was listening. What does a subscriber learn about the publisher? Look at what the warehouse was given.
"""

# %%
for message in warehouse.messages:
    print(message.channel, message.data)

# %% [markdown]
"""
It was given the channel's name, and the bytes that were published, which are called the **payload**. (Python shows bytes as `b"..."`.) There is no sender, no time and no id.

Because publishers and subscribers know nothing of each other, services can come and go freely. But it also means that whatever a subscriber needs to know must travel in the payload.

A payload is only text or bytes, so you cannot publish a dict as it is. The usual way is to write the dict as JSON, which every language can read. `json.dumps` makes the text, and `json.loads` reads it back.
"""

# %%
import json

as_text = json.dumps({"order": 1002, "gift": True})
print("The publisher sends:", as_text)
print("A subscriber reads: ", json.loads(as_text)["order"])

# %% [markdown]
"""
Most systems wrap each event's own data in a few standard fields, such as who sent it and when. That wrapping is called an **envelope**.

One of those fields is an id, which lets a subscriber recognise an event that it has seen before. A counter or a clock makes a poor id, because two processes can come up with the same value. Use a random **UUID**: a number so long that, in practice, nobody else will ever pick it.
"""

# %% tags=["varying"]
import uuid

ids = [str(uuid.uuid4()), str(uuid.uuid4())]
ids

# %% tags=["claim"]
assert ids[0] != ids[1]

# %% [markdown]
"""
### Exercise 1: `publish_event`

Put an event in an envelope, and publish it. `client` is a redis-py client, like `r` above. Publish one JSON object on `channel`, with these four fields. *About three lines.*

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
A random UUID is unique without any two services having to agree on a counter.

The event's own fields stay inside `data`. So if an order has an `id` of its own, that can never overwrite the envelope's `id`.

Remember that the server does not check `source`. Any client that may publish on the channel can write anything there.
"""

# %% [markdown]
"""
## The dashboard was restarting

So far, every subscriber has been there from the start. Real services are not so punctual. The dashboard, which follows the shop's sales, starts a moment late. Later it is away again, while a new version is deployed.

To play the dashboard, we need a subscriber that can leave and come back. So we use a **console**: a connection to which we send commands just as we would type them.

A console's `receive()` waits for its next message. That message's `.value` is the list `[b"message", channel, payload]`, so `.value[-1]` is the payload.
"""

# %% [markdown] tags=["predict"] name="away-and-back"
"""
Five sales are published on one channel. Sale 1 comes before a dashboard first subscribes, and sale 2 after. The dashboard then unsubscribes, and sales 3 and 4 come. It subscribes again before sale 5. Which sales does it see?

- [x] Only sales 2 and 5
  The dashboard saw: sale 2, sale 5.
- [ ] Every sale but sale 1
  The server does not remember a subscriber that has left, and saves nothing for its return.
- [ ] Every sale but sale 3
  Some brokers can hand a newcomer the latest message. This one does not keep even that.
- [ ] All five of the sales
  A queue holds a message until somebody takes it. A channel does not wait for anyone.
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

# %% tags=["observe"]
f"The dashboard saw: {', '.join(each.decode(errors='replace') for each in seen) or 'nothing'}."

# %% [markdown] tags=["answer"]
"""
Sales 1, 3 and 4 were published while nobody was subscribed. The server had no one to copy them to, so `PUBLISH` returned 0.

Nobody got an error. The dashboard cannot even tell that it missed something.
"""

# %% tags=["claim"]
assert counts == [0, 1, 0, 0, 1] and seen == [b"sale 2", b"sale 5"]
assert r.keys("*sale*") == [] and r.type("orders") == b"list"

# %% [markdown]
"""
The three missed sales cannot be fetched later, because a channel stores nothing. The server copies a message to the connections that are subscribed at that instant, and then forgets it.

This guarantee is called **at most once**. The server never sends a subscription the same message twice, but it may not send the message at all.

That is good enough for a price ticker, or for a "customer is typing" notice, because the next message replaces a lost one. It is not good enough for an order to pack a parcel, because a lost order stays lost.

So polling had one virtue after all. The orders were in a list, and the list was still there when the poller came back. That is the remedy: store whatever must not be lost, and publish only to say that it is there. [Lesson 12](12_lists_and_streams.ipynb) compares the ways to store it.

## Going further

### What can a publisher do by itself?

A publisher has one clue that a message was lost: `PUBLISH` returned 0 for each sale that nobody heard. So when it gets a 0, it could wait a little and try again, in the hope that the subscriber is back.

### Exercise 2: `publish_until_heard`

Publish `payload` on `channel`, and try again for as long as `PUBLISH` counts no subscriber. *About six lines.*

- Publish at most `attempts` times in all, and sleep for `pause` seconds between attempts.
- Return `True` as soon as at least one subscriber is counted, or `False` if you gave up.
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
The loop stops at the first count above zero, because any further attempt would send the subscriber a duplicate.

It sleeps before each retry, and not after each failure. That way, it does not pause for nothing after the last attempt.

The limit on attempts matters too. A checkout that waits for ever for a dashboard depends on that dashboard again, which is what the broker was meant to prevent.
"""

# %% [markdown]
"""
That protects a lone subscriber that is briefly away. But the shop's orders have two subscribers, and they can stop at different times.
"""

# %% [markdown] tags=["predict", "number"] name="one-is-down"
"""
A checkout publishes an order again whenever `PUBLISH` returns 0. The warehouse and the mailer both subscribed to its channel, but the warehouse has since shut down. What count does `PUBLISH` return for the next order?

- [x] 1
  `PUBLISH` returned 1.
- [ ] 0
  The server does not know who ought to be listening, so it cannot report that somebody is missing.
- [ ] 2
  A subscription ends when its connection closes. The server holds no place for the warehouse.
"""

# %%
up = lab.watch(server, "orders:placed", name="mailer, up")
down = lab.watch(server, "orders:placed", name="warehouse, down")
down.close()

heard_by = r.publish("orders:placed", "order 1003")
heard_by

# %% tags=["observe"]
f"`PUBLISH` returned {heard_by}."

# %% [markdown] tags=["answer"]
"""
The mailer is still subscribed, so it is counted, and the checkout sees no reason to try again.

The warehouse's copy is lost. The customer gets an e-mail about a parcel that nobody will pack.
"""

# %% tags=["claim"]
up.catch_up()
assert (up.received, down.received) == (1, 0)

# %% [markdown]
"""
Could the checkout make sure of the warehouse too, by trying until the count is 2? No, because the mailer would get another copy on every attempt.

The count says how many copies were made. It never says who they were for, or whether anyone acted on them. So retrying helps only when there is exactly one subscriber.

### Keep a little history

A better idea is to use a channel and a list together. The channel gives speed. The list holds the latest few messages, for whoever comes late.

The list must not grow for ever. `LTRIM` cuts a list down to the items between two positions, both included, and `LRANGE` reads the items between two positions. As in Python, 0 is the first item and -1 is the last.
"""

# %%
r.delete("letters")
r.rpush("letters", "a", "b", "c", "d")  # RPUSH letters a b c d
r.ltrim("letters", -2, -1)  # LTRIM letters -2 -1, which keeps the last two
r.lrange("letters", 0, -1)  # LRANGE letters 0 -1

# %% [markdown]
"""
Storing and publishing take several commands, and a publisher can crash between any two of them. That could leave a message that was stored, but never announced.

A **transaction** prevents this. After the command `MULTI`, the server holds back each command that the connection sends. At `EXEC`, it runs them all as one step. If `EXEC` never comes, it runs none of them.

In redis-py, you collect commands in a **pipeline**, which is a transaction by default. The pipeline sends nothing until you call `execute()`, and that call returns each command's reply. Here are the same three commands as a transaction.
"""

# %%
r.delete("letters")

pipe = r.pipeline()
pipe.rpush("letters", "a", "b", "c", "d")
pipe.ltrim("letters", -2, -1)
pipe.lrange("letters", 0, -1)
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
The three replies are the list's length after `RPUSH`, `True` from `LTRIM`, and the items that are left.

One warning: a transaction undoes nothing. If one of its commands fails as it runs, the others still take effect.

### Exercise 3: `publish_with_history`

Publish `payload` on `channel`, and also add it to the list `history:<channel>`. For the channel `sales`, that list is `history:sales`. *About six lines.*

- The list holds the latest `keep` payloads, oldest first. `keep` is at least 1.
- Either all of this must happen, or none of it. The check cuts your connection between commands to find out.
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
`PUBLISH` may be part of a transaction, like any other command. So a crash of the publisher cannot leave a message in the list but unannounced, or the other way round. Trimming on every write keeps the list's memory bounded.

A latecomer should subscribe first, and read the list second. No message can then fall between the two steps. A message may reach the latecomer both ways, and the envelope's `id` shows that it is a repeat.

You may come to need more than this, such as a position for each reader. The server already offers that in a **stream**, a log that it keeps for you: see [lesson 12](12_lists_and_streams.ipynb).
"""

# %% [markdown]
"""
## Recap

- A poller must choose between noticing late and wasting requests. Push is prompt and wastes none, but it needs a connection that stays open.
- With a broker, a service needs to know only one address and some channel names. Every subscriber gets its own copy of a message.
- A message is only a channel and a payload. Anything else, such as its sender or an id, goes in an envelope.
- Delivery is at most once. A client that is not subscribed at that instant never gets the message, and is not told that it missed one.

From "Going further":

- Publishing again helps only a lone subscriber. For latecomers, store and publish in one transaction.

Five questions, to see what has stuck. The last two draw on "Going further".
"""

# %% [markdown] tags=["question"] name="the-next-message"
"""
A dashboard has subscribed to a channel, and has just received its first message. What must it do to get the next one?

- [x] Keep its connection open, and go on reading
  The subscription lasts, and the server pushes each message without being asked.
- [ ] Send `SUBSCRIBE` for that channel again
  A message does not use up the subscription. One `SUBSCRIBE` is enough.
- [ ] Tell the server that the first one arrived
  Some brokers wait for that. In Pub/Sub, a subscriber never answers a message.
- [ ] Ask the server for news every so often
  That is polling, which a subscription makes unnecessary.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap:
    silent = recap.console(name="silent")
    silent.send("SUBSCRIBE sales")
    for sale in (b"first", b"next"):
        recap.client().publish("sales", sale)
        assert silent.receive().value[-1] == sale

# %% [markdown] tags=["question"] name="a-count-of-three"
"""
The checkout publishes an order, and `PUBLISH` returns 3. What does the checkout know for certain?

- [x] The server made three copies to send out
  It does not know who they were for, whether they were read, or who was missing.
- [ ] Three subscribers have read the order
  The server answers without waiting for anyone to read. A subscriber may stop before it does.
- [ ] The channel holds three orders
  `RPUSH` returns a list's length, but a channel holds nothing.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap:
    idle = [recap.client().pubsub() for _ in range(3)]
    for never_reads in idle:
        never_reads.subscribe("orders")
        never_reads.get_message(timeout=5)
    assert [recap.client().publish("orders", "") for _ in range(2)] == [3, 3]
    for never_reads in idle:
        never_reads.close()

# %% [markdown] tags=["question"] name="which-sender"
"""
The website and the shop's till both publish on `orders:paid`. How can a subscriber tell which of them sent a message?

- [x] From a field that the sender put in the payload
  A message is only a channel and a payload, so the sender must say who it is.
- [ ] From an address that the server attaches
  The server knows the publisher's address, but it does not pass that on.
- [ ] From the name of the publisher's connection
  A connection can have a name, but the name does not travel with its messages.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap:
    curious = recap.console(name="curious")
    curious.send("SUBSCRIBE orders:paid")
    for sender in ("website", "till"):
        recap.client(client_name=sender).publish("orders:paid", "order 1")
        assert curious.receive().value == [b"message", b"orders:paid", b"order 1"]

# %% [markdown] tags=["question"] name="crash-before-exec"
"""
A publisher sends `MULTI`, an `RPUSH` that stores an order, and a `PUBLISH` that announces it. It crashes before it sends `EXEC`. What becomes of the order?

- [x] It is not stored, and not announced
  The server was holding the two commands back for an `EXEC` that never came.
- [ ] It is stored, but not announced
  That can happen without a transaction. After `MULTI`, the `RPUSH` waits for `EXEC` too.
- [ ] It is announced, but it is not stored
  `PUBLISH` is no exception. It waits for `EXEC` like any other command.
- [ ] It is stored, and it is announced
  The server did receive the two commands, but a closed connection does not count as `EXEC`.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap:
    witness, crashing = lab.watch(recap, "orders"), recap.console(name="crashing")
    crashing.send("MULTI")
    for held_back in ("RPUSH history:orders one", "PUBLISH orders one"):
        assert str(crashing.send(held_back)) == "QUEUED"
    crashing.close()
    witness.catch_up()
    assert (witness.received, recap.client().llen("history:orders")) == (0, 0)

# %% [markdown] tags=["question"] name="the-latecomer"
"""
A shop adds each event to a history list, and publishes it, in one transaction. A dashboard starts up: it subscribes first, and reads the list second. An event comes between those two steps. How does it reach the dashboard?

- [x] From the channel, and from the list too
  So the dashboard needs the envelope's `id`, to see that the two are one event.
- [ ] From the channel, but not from the list
  Delivering a message takes nothing out of the list. The server sees no link between them.
- [ ] From the list, but not from the channel
  The dashboard had already subscribed, so its copy is waiting on the connection.
- [ ] Not at all, as it falls between the steps
  That is the danger of the opposite order: reading the list first, and subscribing second.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap:
    latecomer = lab.watch(recap, "events")
    recap.client().pipeline().rpush("history:events", "one").publish("events", "one").execute()
    assert recap.client().lrange("history:events", 0, -1) == [b"one"]
    latecomer.catch_up()
    assert [each.data for each in latecomer.messages] == [b"one"]

# %% [markdown]
"""
**Challenge.** Write a subscriber that starts late. It subscribes, reads `history:<channel>`, and then yields every event exactly once, in order. What should it do if it was away for more than `keep` messages, and how could it know?
"""
