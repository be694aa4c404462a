# %% [markdown]
"""
# 04. Sharded channels: why did more nodes not help?

Before the winter sale, the shop replaced its one server with a **cluster**: a group of servers that share the work. Each server in a cluster is called a **node**, and the shop has six.

Reading and writing keys got faster, as promised. But Pub/Sub got slower, and every node is busy, even those with no subscribers. To see why, you need to know where a message travels in a cluster.

If you run no cluster, you can skip this lesson. Otherwise, here is the shop's. It is six real processes, which take a few seconds to agree with one another.
"""

# %%
import lab

cluster = lab.cluster(primaries=3, replicas=1)
rc = cluster.client()  # a plain redis.RedisCluster
cluster

# %% [markdown]
"""
The nodes need a rule for who holds which key. So a cluster turns each name into a number from 0 to 16,383, which is called its **slot**. The same name always gives the same slot.

The list above shows two kinds of node. Those with slots beside them are **primaries**: each owns some of the 16,384 slots, and holds their keys. A **replica** keeps a copy of one primary's keys, so that it can take over if that primary dies.

A primary together with its replicas is called a **shard**. This cluster has three shards: A with A1, B with B1, and C with C1.

## PUBLISH in a cluster

With one server, the publisher and the subscriber were bound to meet there. In a cluster, they may be connected to different nodes.
"""

# %% [markdown] tags=["predict"] name="across-nodes"
"""
A dashboard is connected to node C of a cluster, and is the only subscriber to `orders:paid`. The checkout is connected to node A, and sends a `PUBLISH` on that channel. What happens?

- [x] It returns 0, and the dashboard hears the order
  Node A answered `(integer) 0`, and the dashboard heard the order.
- [ ] It returns 1, and the dashboard hears the order
  That is what one server would say. Node A does not ask the other nodes whom they reached.
- [ ] It returns 0, and the dashboard hears nothing
  On one server, 0 does mean that nobody heard. In a cluster, the message travels further than the count does.
- [ ] It returns an error, and the dashboard hears nothing
  A key must be sent to the node that owns it, but any node accepts a `PUBLISH`.
"""

# %%
dashboard = cluster["C"].console(name="dashboard on C")
checkout = cluster["A"].console(name="checkout on A")

dashboard.send("SUBSCRIBE orders:paid")
count = checkout.send('PUBLISH orders:paid "order 1001"')
delivery = dashboard.receive()
lab.show.side_by_side(checkout, dashboard)

# %% tags=["observe"]
f"Node A answered `{count}`, and the dashboard heard {'the order' if delivery.frames else 'nothing'}."

# %% [markdown] tags=["answer"]
"""
The message reaches subscribers on every node. But `PUBLISH` counts only the subscriptions on the node that you sent it to, and node A has none.
"""

# %% tags=["claim"]
assert delivery.value[-1] == b"order 1001"
assert checkout.send("PUBSUB NUMSUB orders:paid").value == [b"orders:paid", 0]

# %% [markdown]
"""
So in a cluster, a count of 0 does not mean that nobody heard. Both `PUBLISH` and `PUBSUB NUMSUB` count only the subscribers of the node that you ask.

How did the order reach node C? Node A does not know who is subscribed elsewhere, so it sends every message to every other node. It uses the links that the nodes keep among themselves, which are called the **cluster bus**.

Each node counts the messages that it sends over the bus. We can read node A's counter before and after one `PUBLISH`.
"""

# %%
counter = "cluster_stats_messages_publish_sent"  # left out of CLUSTER INFO while it is 0

with cluster["A"].client() as node:
    before = int(node.cluster("INFO").get(counter, 0))
    node.publish("orders:paid", "order 1002")
    copies = int(node.cluster("INFO")[counter]) - before
copies

# %% tags=["claim"]
assert copies == 5

# %% [markdown]
"""
One message became five copies, one for each of the other nodes. That explains the shop's trouble.

Keys got faster because each shard handles only its own share of them. Messages are not shared out like that: every node has to process all of them. Adding a node relieves no other node, and it adds one more copy to every publish.

## Give each channel a home

The cure is to treat a channel like a key, and let the slot of its name decide which shard serves it. Such a channel is called a **sharded channel**. Every Valkey has them, and so has Redis since 7.0.

The channels that you have used so far are called **classic** channels. You choose between the two kinds by the commands that you use:

| Classic | Sharded |
|---|---|
| `SUBSCRIBE` | `SSUBSCRIBE` |
| `PUBLISH` | `SPUBLISH` |
| `UNSUBSCRIBE` | `SUNSUBSCRIBE` |

Change publishers and subscribers together, because neither kind hears the other.

Edit these names to see the slot of each, and the primary that owns that slot.
"""

# %%
lab.show.slots(cluster, "orders:eu orders:us orders:apac prices shop:news")

# %% [markdown]
"""
Does that take the load off the bus? The next experiment sends 100 messages with `PUBLISH`, and 100 with `SPUBLISH`. It reads every node's counters, and draws where the copies went.
"""

# %% [markdown] tags=["predict", "number"] name="spublish-on-the-bus"
"""
A cluster has three shards, each of one primary and one replica. Nobody is subscribed. The primary that owns a sharded channel gets one `SPUBLISH` on it. How many copies does it send to other nodes?

- [x] 1
  Copies sent to other nodes for each `SPUBLISH`: 1.
- [ ] 0
  It is often said that a sharded message stays on one server. It stays in one shard, and that includes the replica.
- [ ] 2
  The other two primaries do not serve this channel, so they have no use for a copy.
- [ ] 5
  That is what a classic `PUBLISH` costs. A sharded message never leaves its shard.
"""

# %%
small = lab.show.bus(cluster, "orders:eu")
small

# %% tags=["observe"]
f"Copies sent to other nodes for each `SPUBLISH`: {small.copies['SPUBLISH']:g}."

# %% [markdown] tags=["answer"]
"""
A sharded message goes to every node of its own shard. The replica gets a copy so that it can serve subscribers too, and it gets that copy even when it has none.

The other shards never hear of the message, which leaves them free for their own channels.
"""

# %% tags=["claim"]
assert small.copies == {"PUBLISH": 5, "SPUBLISH": 1}
on_replica = cluster[cluster.owner("prices").name + "1"].console(name="on a replica")
on_replica.send("SSUBSCRIBE prices")
rc.spublish("prices", "450")
assert on_replica.receive().value == [b"smessage", b"prices", b"450"]
on_replica.close()

# %% [markdown]
"""
`SPUBLISH` spares the bus, but at a price. A sharded message stays in one shard, so you must now talk to the right node.

A node of another shard refuses the command with a `MOVED` error, which gives the slot and the address of its owner. Here two consoles try to subscribe to the same sharded channel. Only the second is connected to the owner.
"""

# %%
channel = "orders:eu"
owner = cluster.owner(channel)
other = next(node for node in cluster.primaries if node is not owner)
wrong, right = other.console(name="on another node"), owner.console(name="on its owner")

refusal = wrong.send(f"SSUBSCRIBE {channel}")
right.send(f"SSUBSCRIBE {channel}")
rc.spublish(channel, "order 1003")  # SPUBLISH orders:eu "order 1003"
right.receive()
lab.show.side_by_side(wrong, right)

# %% tags=["claim"]
assert str(refusal) == f"(error) MOVED {rc.keyslot(channel)} {owner.host}:{owner.port}"

# %% [markdown]
"""
We did not tell `rc.spublish` which node to use. `rc` is a `RedisCluster`, redis-py's client for clusters. It keeps a **slot map**, which says which node owns each slot, and it works out the slot of each name by itself.

## Keeping names together

A subscriber often wants several related channels. In a cluster, one `SSUBSCRIBE` may name several channels only if they are all in the same slot. Otherwise, the node answers with a `CROSSSLOT` error.

So there is a way to make names share a slot. If a name has a part in braces, only that part decides its slot. The part is called a **hash tag**. The buyer below tries two names without a tag, and then the same two with one.
"""

# %%
buyer = cluster.owner("tea").console(name="buyer")
apart = buyer.send("SSUBSCRIBE tea:price tea:stock")
together = buyer.send("SSUBSCRIBE {tea}:price {tea}:stock")
buyer

# %% tags=["claim"]
assert "CROSSSLOT" in str(apart) and together.value == [b"ssubscribe", b"{tea}:stock", 2]

# %% [markdown]
"""
The second command was accepted, because both of its names have the slot of `tea`.

Take care when you build a tagged name in Python, because an f-string has its own use for braces. To get a brace into the result, write it twice.
"""

# %%
product, topic = "tea", "price"
print(f"{product}:{topic}")  # the value, with no tag
print(f"{{product}}:{topic}")  # a tag, but the same one for every product
print(f"{{{product}}}:{topic}")  # the value, as a tag

# %% [markdown]
"""
### Exercise 1: `order_channels`

A customer's tracking page follows one order, and does so with one `SSUBSCRIBE`. Return a dict that maps each of `"paid"`, `"packed"` and `"shipped"` to a channel name for that order. *Two lines.*

An order's three channels must share a slot. Different orders must spread across the cluster.
"""


# %% tags=["stub"]
def order_channels(order_id):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. Which part of the name do an order's channels have in common, and no other order's?
2. Put the order's id, and only that, in a hash tag. In an f-string, `{{` is a literal brace.
3. `{event: f"orders:{{{order_id}}}:{event}" for event in (...)}`
"""


# %% tags=["solution"]
def order_channels(order_id):
    tag = "{" + str(order_id) + "}"
    return {event: f"orders:{tag}:{event}" for event in ("paid", "packed", "shipped")}


# %% [markdown] tags=["why"]
"""
The tag holds the smallest thing that must stay together, which is one order. Each order has a different tag, so the orders spread over the slots.

The tag `{orders}` would also avoid `CROSSSLOT`. But it would put every order in one slot, and so on one primary, and the rest of the cluster would be of no help.
"""

# %% [markdown]
"""
## Going further

### How does it grow?

The shop hopes to keep adding nodes, so it needs to know what happens to the bus as the cluster grows. We will start a larger cluster, and take the same measurement there.
"""

# %% [markdown] tags=["predict", "number"] name="ten-nodes"
"""
In a cluster of three primaries with one replica each, a `PUBLISH` sends 5 copies between nodes for each copy that an `SPUBLISH` sends. What does that 5 become in a cluster of five primaries with one replica each?

- [x] 9
  Copies for each message: 9 with `PUBLISH`, and 1 with `SPUBLISH`.
- [ ] 5
  The two do not grow together. A new shard adds to the cost of `PUBLISH` alone.
- [ ] 10
  There are ten nodes, but the sender needs no copy.
- [ ] 4
  `PUBLISH` goes to the replicas as well as to the four other primaries.
"""

# %%
with lab.cluster(primaries=5, replicas=1, name="large") as ten_nodes:
    large = lab.show.bus(ten_nodes, "orders:eu")
large

# %% tags=["observe"]
f"Copies for each message: {large.copies['PUBLISH']:g} with `PUBLISH`, and {large.copies['SPUBLISH']:g} with `SPUBLISH`."

# %% [markdown] tags=["answer"]
"""
`PUBLISH` sends a copy to every node but the sender, so its cost grows with the whole cluster.

`SPUBLISH` sends a copy to each replica of one shard. Adding other shards does not change that.
"""

# %% [markdown]
"""
With two measurements we can draw a line, and extend it to a cluster of 30 nodes.
"""

# %%
lab.show.bus_growth(small, large, nodes=30)

# %% [markdown]
"""
On 30 nodes, every `PUBLISH` would cost 29 copies, and every `SPUBLISH` would still cost one. So with sharded channels, more shards do mean more capacity.

### Two families

Suppose that the shop changes its publishers to `SPUBLISH`, and leaves its subscribers for next week. Nothing raises an error, so it is worth seeing once what that mistake looks like.

We can try it without a cluster, because the sharded commands work on a single server too. One subscriber below holds the classic channel `prices`, and even the pattern `*`. The other holds the sharded channel `prices`.
"""

# %%
server = lab.server()
r = server.client()
classic = lab.watch(server, "prices", patterns="*", name="classic")
sharded = lab.watch(server, shard_channels="prices", name="sharded")

r.spublish("prices", "sent by SPUBLISH")

classic.catch_up()
sharded.catch_up()
lab.show.side_by_side(classic, sharded)

# %% tags=["claim"]
assert (classic.received, sharded.received) == (0, 1)
assert r.publish("prices", "sent by PUBLISH") == 2  # the classic channel, and its pattern

# %% [markdown]
"""
The classic subscriber heard nothing. A sharded channel and a classic one are separate, even when they have the same name. The easiest time to change over is while you still have a single server.

There are no sharded patterns, either. The names that match a pattern could be in any slot, so no one shard could serve them all.

Even `PUBSUB` keeps the two families apart. To ask about sharded channels, use `SHARDCHANNELS` and `SHARDNUMSUB` in place of `CHANNELS` and `NUMSUB`.
"""

# %%
print(r.pubsub_shardchannels())  # PUBSUB SHARDCHANNELS
print(r.pubsub_shardnumsub("prices"))  # PUBSUB SHARDNUMSUB prices

# %% [markdown]
"""
### Working out a slot

You can work out a slot yourself, as the client does. The sum starts from a **checksum**, a number that is computed from some bytes. The cluster's checksum is called CRC-16, and Python has it as `binascii.crc_hqx(data, 0)`. The slot is the remainder when that number is divided by 16,384.
"""

# %%
import binascii

checksum = binascii.crc_hqx(b"prices", 0)
print("Our sum:   ", checksum % 16384)
print("The server:", rc.cluster_keyslot("prices"))  # CLUSTER KEYSLOT prices

# %% tags=["claim"]
assert checksum % 16384 == rc.cluster_keyslot("prices")

# %% [markdown]
"""
If the name has a hash tag, only the tag goes into the checksum. To find a tag, you must cut a name at a given byte. `partition` cuts at the first match, and returns three pieces: what came before, the match itself, and what came after. When there is no match, the last two are empty.
"""

# %%
print(b"orders:eu:paid".partition(b":"))
print(b"prices".partition(b":"))

# %% [markdown]
"""
### Exercise 2: `slot_of`

Return the slot of a channel, whose name is a `str`. The check compares your result with the server's `CLUSTER KEYSLOT`. *About five lines.*

1. Take the name as UTF-8 bytes.
2. Find the first `{`, and the first `}` after it. If both exist, with at least one byte between them, use only the bytes between them. Otherwise, use the whole name.
3. The slot is the CRC-16 of those bytes, modulo 16,384.
"""

# %% tags=["stub"]
import binascii


def slot_of(channel):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. There are two steps: decide which bytes count, then hash them.
2. Use `partition`: once at the first `b"{"`, and then, in what follows it, at the first `b"}"`. The tag counts only if the closing brace was found and the tag is not empty.
3. `tag, closed, _ = data.partition(b"{")[2].partition(b"}")`, then `binascii.crc_hqx(tag if closed and tag else data, 0) % 16384`.
"""

# %% tags=["solution"]
import binascii


def slot_of(channel):
    data = channel.encode()
    tag, closed, _ = data.partition(b"{")[2].partition(b"}")
    return binascii.crc_hqx(tag if closed and tag else data, 0) % 16384


# %% [markdown] tags=["why"]
"""
`partition` splits at the first match only, which is exactly what the rule asks for. When a brace is missing, it gives empty bytes, so the whole name is used.

Every client and every node can compute the same slot, without asking anyone. So the slot map is all that they have to share.

At work, you need not write this yourself: call `rc.keyslot(name)`.
"""

# %% [markdown]
"""
### When a slot moves

A new primary owns no slots, so at first it does none of the work. An operator has to move some slots to it, which is called **resharding**. When a slot moves, its sharded channels get a new home.

To see what that does to a subscriber, we first need one in Python. In redis-py 8, a cluster's `PubSub` subscribes with `ssubscribe`, and reads with `get_sharded_message`. Plain `get_message` would raise an error here.
"""

# %%
with cluster.client() as client, client.pubsub() as pubsub:
    pubsub.ssubscribe("orders:us")  # SSUBSCRIBE orders:us
    print(pubsub.get_sharded_message(timeout=5))

    rc.spublish("orders:us", "order 1004")  # SPUBLISH orders:us "order 1004"
    print(pubsub.get_sharded_message(timeout=5))

# %% [markdown]
"""
These are the usual dicts, with new types: `ssubscribe` for a confirmation, and `smessage` for a message.

Now we can move a slot while such a subscriber is listening. The experiment starts a cluster of its own, so that the one above keeps its slots.
"""

# %% [markdown] tags=["predict"] name="slot-moves"
"""
A redis-py subscriber holds one sharded channel, and does nothing but read. After three orders, the channel's slot moves to another primary, and three more orders are published there. What happens to the subscriber?

- [x] It misses the last three, and no read raises an error
  The subscriber heard 3 of the 6 orders. At the move, its read returned a `sunsubscribe`.
- [ ] It hears the last three, and no read raises an error
  The slot's keys move to the new primary, but its subscriptions do not.
- [ ] It misses the last three, and a read raises a `MOVED` error
  `MOVED` is the reply to a command. A subscriber that only reads has sent none.
- [ ] It misses the last three, and a read raises `ConnectionError`
  The old primary is still running, and it leaves the connection open.
"""

# %%
changing = lab.cluster(name="changing")
orders, moves_after, arrived, notice = range(1, 7), 3, [], None

with changing.client() as shop, changing.client() as client, client.pubsub() as pubsub:
    pubsub.ssubscribe("orders:us")
    pubsub.get_sharded_message(timeout=5)  # the confirmation

    for so_far, number in enumerate(orders):
        if so_far == moves_after:
            changing.move_slot("orders:us")
            notice = pubsub.get_sharded_message(timeout=5)
            print("At the move, it read:", notice)
        if shop.spublish("orders:us", number):  # read only if a subscriber was counted
            arrived.append(int(pubsub.get_sharded_message(timeout=5)["data"]))
    print("pubsub.subscribed is", still_subscribed := pubsub.subscribed)

moves = {moves_after: "slot moved"} if moves_after in range(len(orders)) else {}
lab.show.timeline(orders, {"subscriber": arrived}, moves)

# %% tags=["observe"]
f"The subscriber heard {len(arrived)} of the {len(orders)} orders. At the move, its read returned a `{notice and notice['type']}`."

# %% [markdown] tags=["answer"]
"""
The old primary no longer serves the channel, so it ends the subscription. It says so with a `sunsubscribe` that nobody asked for, and it leaves the connection open.

redis-py passes that on like any other confirmation, and raises nothing. Its `pubsub.subscribed` even goes on saying `True`.
"""

# %% tags=["claim"]
assert arrived == [1, 2, 3] and still_subscribed
with changing.client() as client, client.pubsub() as pubsub:
    pubsub.ssubscribe("orders:us")
    try:
        outcome = pubsub.get_message(timeout=1)
    except RuntimeError as error:
        outcome = error
assert isinstance(outcome, RuntimeError)

# %% [markdown]
"""
So a move ends the subscription, and your only warning is a `sunsubscribe` that you did not ask for. When you read one, you have to subscribe again yourself.

Doing so on the same `PubSub` usually works. But the client's slot map still names the old primary, so you would depend on when redis-py notices that the map is out of date.

The dependable way has three steps. Close the old `PubSub`, fetch the new map with `nodes_manager.initialize()`, and subscribe on a new `PubSub`. Here are the last two.
"""

# %%
with changing.client() as client:
    changing.move_slot("orders:us")  # which puts this client's map out of date
    client.nodes_manager.initialize()  # CLUSTER SLOTS

    with client.pubsub() as pubsub:
        pubsub.ssubscribe("orders:us")
        print(pubsub.get_sharded_message(timeout=5))
        client.spublish("orders:us", 7)
        print(pubsub.get_sharded_message(timeout=5))

# %% [markdown]
"""
The subscriber is back, but it has had a **gap**: a stretch of time in which it may have missed messages. The application should reload whatever it might have missed, and not too early, or it could miss a change that comes between the reload and the new subscription. The gap is over only when every channel has been confirmed again.

Confirmations from different nodes can come in any order. So keep a set of the channels that you are still waiting for, and cross each one off. One call of `ssubscribe` may name them all, because redis-py 8.2 groups them by slot for you.
"""

# %%
import time

awaited = {"orders:eu", "orders:us", "prices"}
deadline = time.monotonic() + 5

with cluster.client() as client, client.pubsub() as pubsub:
    pubsub.ssubscribe(*awaited)
    while awaited and time.monotonic() < deadline:
        thing = pubsub.get_sharded_message(timeout=0.1)  # None, if nothing came
        if thing and thing["type"] == "ssubscribe":
            awaited.discard(thing["channel"].decode())
            print("Channels still to be confirmed:", len(awaited))

# %% tags=["claim"]
assert not awaited

# %% [markdown]
"""
### Exercise 3: `follow`

Write a subscriber that survives resharding. Leave broken connections aside. *About twenty lines.*

`rc` is a `RedisCluster`, and `channels` is a list of `str`. `stop` is a `threading.Event`, as in [lesson 03](03_subscribe_and_publish.ipynb).

- Subscribe to every channel, and keep reading until `stop.is_set()`. Read with a short timeout, so that you notice `stop`.
- For each sharded message, call `on_message(channel, payload)`, with the channel as a `str` and the payload as bytes.
- Whenever the server ends a subscription, subscribe again. Once every channel is **confirmed** again, call `on_gap()`.
"""


# %% tags=["stub"]
def follow(rc, channels, on_message, on_gap, stop):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. When its slot moves, a subscriber gets one message that it did not ask for. What is its type?
2. Use two loops. The outer one refreshes the slot map, opens a `PubSub` and subscribes. The inner one reads, and leaves at a `sunsubscribe`.
3. Keep a set of the channels that are not confirmed yet, and remove one at each `"ssubscribe"`. When it becomes empty, and this is not the first `PubSub`, call `on_gap()`.
"""


# %% tags=["solution"]
def follow(rc, channels, on_message, on_gap, stop):
    interrupted = False
    while not stop.is_set():
        rc.nodes_manager.initialize()
        with rc.pubsub() as pubsub:
            pubsub.ssubscribe(*channels)
            unconfirmed = set(channels)
            while not stop.is_set():
                match pubsub.get_sharded_message(timeout=0.1):
                    case {"type": "smessage", "channel": channel, "data": payload}:
                        on_message(channel.decode(), payload)
                    case {"type": "ssubscribe", "channel": channel}:
                        unconfirmed.discard(channel.decode())
                        if interrupted and not unconfirmed:
                            on_gap()
                    case {"type": "sunsubscribe"}:
                        interrupted = True
                        break


# %% [markdown] tags=["why"]
"""
This subscriber never unsubscribes, so any `sunsubscribe` must be the server's doing. It then starts afresh with a new `PubSub`. That is simpler than mending the old one, and slots move rarely.

It reports the gap only when it is listening on every channel again. An application that reloaded sooner could miss a change between the reload and the subscription.

To survive the death of a node too, treat a `ConnectionError` in the same way as a `sunsubscribe`, after a short pause.
"""

# %% [markdown]
"""
### When a primary dies

A channel also gets a new home when its primary dies. The primary's replica then takes over its slots, which is called a **failover**.

We will kill a primary while the shop publishes numbered orders, four times a second. After each order, the subscriber reads whatever has come for it, with this function.
"""


# %%
def numbers_waiting(pubsub):
    while message := pubsub.get_sharded_message(timeout=0.01):
        if message["type"] == "smessage":
            yield int(message["data"])


# %% [markdown]
"""
The primary dies after the third order, and the experiment goes on until the subscriber has heard three more. By default, a cluster first waits 15 seconds to be sure that a primary is dead. The lab's `kill` method skips that wait.
"""

# %% tags=["varying"]
import redis

sent, heard, broken, dies_after = [], [], [], 3
with lab.cluster(replicas=1, name="fragile") as fragile, fragile.client() as client:
    pubsub = client.pubsub()
    pubsub.ssubscribe("orders:eu")
    pubsub.get_sharded_message(timeout=5)

    while len(heard) < dies_after + 3 and len(sent) < dies_after + 150:
        if len(sent) == dies_after:
            fragile.kill(fragile.owner("orders:eu"))
        sent.append(len(sent) + 1)
        fragile.owner("orders:eu").client().spublish("orders:eu", sent[-1])
        time.sleep(0.25)
        try:
            for number in numbers_waiting(pubsub):
                heard.append(number)
        except redis.ConnectionError:
            broken.append(sent[-1])
    pubsub.close()

print("Reads raised ConnectionError after these messages:", broken)
lab.show.timeline(sent, {"subscriber": heard}, {dies_after: "primary killed"})

# %% tags=["claim"]
assert 4 not in heard and len(heard) >= 6 and broken
assert r.config_get("cluster-node-timeout") == {"cluster-node-timeout": "15000"}

# %% [markdown]
"""
This time the connection broke, so reading raised `ConnectionError`. redis-py 8.2 then found the new primary, and subscribed again by itself. But whatever was published in between is lost all the same, so a failover is a gap too. [Lesson 15](15_failover.ipynb) has more on failovers.

## Recap

- A classic `PUBLISH` goes to every node, but it counts the subscribers of only the node that you sent it to.
- An `SPUBLISH` stays in the shard that owns the channel's slot, so adding shards adds capacity.
- A hash tag keeps names in one slot. Tag the smallest group that must stay together.

From "Going further":

- Classic subscriptions, patterns included, hear no sharded message.
- A moved slot ends a subscription without an error. Subscribe again, and treat it as a gap.

Four questions, to see what has stuck. The last two draw on "Going further".
"""

# %% [markdown] tags=["question"] name="retry-in-a-cluster"
"""
A checkout sends each `PUBLISH` up to three times, and stops as soon as one returns more than 0. It is connected to node A of a cluster. The only subscriber is the mailer, on node C. What does the mailer get for one order?

- [x] Three copies of the order
  Node A has no subscriber of its own, so every attempt returns 0. Every attempt is delivered, too.
- [ ] A single copy of the order
  The first attempt does arrive, but the checkout cannot tell. Nothing in the cluster removes the repeats.
- [ ] No copy of the order
  Each attempt returns 0, but a classic message still goes to every node.
"""

# %% tags=["claim"]
far_mailer = lab.watch(cluster["C"], "recap:retried", name="recap")
assert [cluster["A"].call("PUBLISH", "recap:retried", "order") for _ in range(3)] == [0, 0, 0]
far_mailer.wait_for(3)
far_mailer.close()
assert far_mailer.received == 3

# %% [markdown] tags=["question"] name="one-busy-channel"
"""
All of a shop's traffic is on one sharded channel, and the primary that owns it is overloaded. What would spread the publishing over several primaries?

- [x] Splitting it into channels with different hash tags
  Different tags can hash to different slots, and so to different primaries.
- [ ] Splitting it into channels with the same hash tag
  Names with the same tag share a slot, so the same primary would serve them all.
- [ ] Adding more primaries, and then resharding
  One channel has one slot. That slot can move, but it always has just one primary.
- [ ] Sending `SPUBLISH` to each primary in turn
  A primary that does not own the slot refuses the command, with `MOVED`.
"""

# %% tags=["claim"]
assert len({cluster.owner(f"orders:{{{part}}}").name for part in range(16)}) > 1
assert len({cluster.owner(f"{{orders}}:{part}").name for part in range(16)}) == 1
refusals = 0
for primary in cluster.primaries:
    in_turn = primary.console(name="recap")
    refusals += "MOVED" in str(in_turn.send("SPUBLISH recap:busy order"))
    in_turn.close()
assert refusals == len(cluster.primaries) - 1

# %% [markdown] tags=["question"] name="one-ssubscribe"
"""
In a cluster, which pair of channels can you name in a single `SSUBSCRIBE`?

- [x] `{eu}:paid` and `refunds:{eu}`
  They have the same hash tag, and it does not matter where in the name the tag is.
- [ ] `orders:eu:paid` and `orders:eu:sent`
  A shared beginning counts for nothing. With no braces, the whole name decides the slot.
- [ ] `{eu}:{paid}` and `{us}:{paid}`
  Only the first pair of braces makes a tag, so these tags are `eu` and `us`.
- [ ] `{}:paid` and `{}:sent`
  Empty braces are not a tag, so the whole name decides the slot.
"""

# %% tags=["claim"]
for pair, verdict in {
    "{eu}:paid refunds:{eu}": "ssubscribe",
    "orders:eu:paid orders:eu:sent": "CROSSSLOT",
    "{eu}:{paid} {us}:{paid}": "CROSSSLOT",
    "{}:paid {}:sent": "CROSSSLOT",
}.items():
    pairing = cluster.owner(pair.split()[0]).console(name="recap")
    assert verdict in str(pairing.send(f"SSUBSCRIBE {pair}"))
    pairing.close()

# %% [markdown] tags=["question"] name="the-audit-log"
"""
An audit service records every order with `PSUBSCRIBE orders:*`. The checkout is about to change from `PUBLISH` to `SPUBLISH`. What must the audit service do to keep hearing the orders?

- [x] Send `SSUBSCRIBE` with each channel's name
  Only a sharded subscription hears a sharded message, and it takes exact names.
- [ ] Send `SSUBSCRIBE` with the same pattern
  There are no sharded patterns. That would subscribe to one channel with a star in its name.
- [ ] Send `SUBSCRIBE` with each channel's name
  A classic channel and a sharded channel are separate, even when their names are the same.
- [ ] Send the same `PSUBSCRIBE` to every primary
  A pattern hears only classic messages, even on the node that owns the sharded channel.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap:
    by_name = lab.watch(recap, shard_channels="orders:eu")
    otherwise = lab.watch(recap, "orders:eu", patterns="orders:*", shard_channels="orders:*")
    recap.client().spublish("orders:eu", "order")
    by_name.catch_up()
    otherwise.catch_up()
    assert (by_name.received, otherwise.received) == (1, 0)

# %% [markdown]
"""
**Challenge.** Split `orders:paid` into sixteen sharded channels by customer, so that each customer's events stay in order. What does a dashboard that wants all of them do, and how many connections does it take?
"""
