# %% [markdown]
"""
# 04. Sharded channels: why did more nodes not help?

Before the winter sale, the shop moved from one server to a **cluster** of six, each of which is called a **node**. Reading and writing keys got faster, as promised. Pub/Sub got slower, and every node is busy, even those with no subscribers.

Here is that cluster: six real processes, which take a few seconds to agree with one another.
"""

# %%
import lab

cluster = lab.cluster(primaries=3, replicas=1)
rc = cluster.client()  # a plain redis.RedisCluster
cluster

# %% [markdown]
"""
A cluster hashes each name to one of 16,384 **slots**. Each **primary** owns some of the slots, and each **replica** keeps a copy of one primary. A primary with its replicas is a **shard**: A and A1, for example.

## PUBLISH in a cluster

The dashboard happens to be connected to node C, and the checkout to node A.
"""

# %% [markdown] tags=["predict"]
"""
The checkout publishes. What does `PUBLISH` return, and does the dashboard hear?
"""

# %%
dashboard = cluster["C"].console(name="dashboard on C")
checkout = cluster["A"].console(name="checkout on A")

dashboard.send("SUBSCRIBE orders:paid")
count = checkout.send('PUBLISH orders:paid "order 1001"')
message = dashboard.receive()
lab.show.side_by_side(checkout, dashboard)

# %% [markdown] tags=["answer"]
"""
It returns 0, and the dashboard hears. `PUBLISH` counts the subscribers on the node that you asked, and so does `PUBSUB NUMSUB`. So in a cluster, "0 means that nobody heard, so retry" is false, and such a retry delivers duplicates.
"""

# %% tags=["claim"]
assert count.value == 0 and message.value[-1] == b"order 1001"
assert checkout.send("PUBSUB NUMSUB orders:paid").value == [b"orders:paid", 0]

# %% [markdown]
"""
Node A does not know who is subscribed elsewhere. So it sends every message to every other node, over the links that the nodes keep among themselves, the **cluster bus**. Each node counts that traffic.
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
One message, five copies. That is the shop's trouble: each new node adds work to every publish, and still has to process all the traffic itself.

## Give each channel a home

**Sharded channels** (Redis 7.0 and later, and every Valkey) are treated like keys: the name's slot decides which shard serves it. Their commands are `SSUBSCRIBE`, `SPUBLISH` and `SUNSUBSCRIBE`, and the channels that you have used so far are called **classic**. Edit these names to see where each one lives.
"""

# %%
lab.show.slots(cluster, "orders:eu orders:us orders:apac prices shop:news")

# %% [markdown] tags=["predict"]
"""
The next cell sends 100 messages with `PUBLISH` and 100 with `SPUBLISH`, with nobody subscribed, and reads every node's counters. How many copies of each `SPUBLISH` cross the bus?
"""

# %%
small = lab.show.bus(cluster, "orders:eu")
small

# %% [markdown] tags=["answer"]
"""
One. It is often said that a sharded message stays on one server, but it stays in one shard: replicas get it too, so that they can serve subscribers. The other shards never hear of it.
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
The price is that you must now talk to the right node. A wrong one answers `MOVED`, with the slot and its owner's address.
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
`RedisCluster` found the node for us, by working out the slot itself. So can you:

1. Take the name as UTF-8 bytes.
2. Find the first `{`, and the first `}` after it. If both exist, with at least one byte between them, those bytes are a **hash tag** and replace the name.
3. The slot is the CRC-16 of the bytes, modulo 16,384. In Python, that checksum is `binascii.crc_hqx(data, 0)`.

### Exercise 1: `slot_of`

Return the slot of a channel, whose name is a `str`. The check compares you with the server's `CLUSTER KEYSLOT`. *About five lines.*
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
`partition` splits at the first match only, which is the rule exactly, and gives empty bytes when there is none. Every client and node computes the same number with no lookup, so only the map from slots to nodes has to be shared. At work, call `rc.keyslot(name)`.
"""

# %% [markdown]
"""
## Going further

### How does it grow?

Measure a second cluster, of ten nodes, and draw the line.
"""

# %% [markdown] tags=["predict"]
"""
On 30 nodes, how many bus messages does one `PUBLISH` cause? And one `SPUBLISH`?
"""

# %%
with lab.cluster(primaries=5, replicas=1, name="large") as ten_nodes:
    large = lab.show.bus(ten_nodes, "orders:eu")

lab.show.bus_growth(small, large, nodes=30)

# %% [markdown] tags=["answer"]
"""
29, not 30: one for every node but the sender. `SPUBLISH` stays at one for each replica of the shard, however large the cluster, so here more shards do mean more capacity.
"""

# %% tags=["claim"]
assert large.copies == {"PUBLISH": 9, "SPUBLISH": 1}

# %% [markdown]
"""
### Two families

Sharded and classic channels never mix, even under one name, and there are no sharded patterns. Change publishers and subscribers together. You can do that before you have a cluster, because the commands work on a single server too.
"""

# %%
server = lab.server()
r = server.client()
classic = lab.watch(server, "prices", patterns="*", name="classic")
sharded = lab.watch(server, shard_channels="prices", name="sharded")

r.spublish("prices", "sent by SPUBLISH")
print(r.pubsub_shardchannels(), r.pubsub_shardnumsub("prices"))  # PUBSUB SHARDCHANNELS, SHARDNUMSUB

classic.catch_up()
sharded.catch_up()
lab.show.side_by_side(classic, sharded)

# %% tags=["claim"]
assert (classic.received, sharded.received) == (0, 1)
assert r.publish("prices", "sent by PUBLISH") == 2  # the classic channel, and its pattern

# %% [markdown]
"""
### Keeping names together

One `SSUBSCRIBE` may name several channels only if they share a slot. A hash tag arranges that.
"""

# %%
buyer = cluster.owner("tea").console(name="buyer")
apart = buyer.send("SSUBSCRIBE tea:price tea:stock")
together = buyer.send("SSUBSCRIBE {tea}:price {tea}:stock")
buyer

# %% tags=["claim"]
assert "CROSSSLOT" in str(apart) and together.value == [b"ssubscribe", b"{tea}:stock", 2]
leaving = cluster.owner("tea").console(name="leaving").send("SUNSUBSCRIBE tea:price tea:stock")
assert ("CROSSSLOT" in str(leaving)) == (cluster["A"].engine == "valkey")

# %% [markdown]
"""
Valkey 9.1 applies the same rule to `SUNSUBSCRIBE`. Redis 8.8 does not.

### Exercise 2: `order_channels`

A customer's tracking page follows one order with one `SSUBSCRIBE`. Return a dict that maps each of `"paid"`, `"packed"` and `"shipped"` to a channel name for that order. The three must share a slot, while different orders spread across the cluster. *Two lines.*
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
The tag holds the smallest thing that must stay together, one order. `{orders}` would also avoid `CROSSSLOT`, by putting every order in one slot on one node, which undoes the cluster.
"""

# %% [markdown]
"""
### When a slot moves

To make use of a new node, an operator moves slots to it, which is called **resharding**. Here is a sharded subscriber in redis-py 8, on a new cluster, so that the one above keeps its slots. It reads with `get_sharded_message`, since plain `get_message` raises an error here, and its messages have the type `smessage`.
"""

# %% [markdown] tags=["predict"]
"""
After three orders, the channel's slot moves. Does the subscriber get an error? Does it get the next three?
"""

# %%
changing = lab.cluster(name="changing")
orders, moves_after, heard = range(1, 7), 3, []

with changing.client() as shop, changing.client() as client, client.pubsub() as pubsub:
    pubsub.ssubscribe("orders:us")  # SSUBSCRIBE orders:us
    print(pubsub.get_sharded_message(timeout=5))

    for sent, number in enumerate(orders):
        if sent == moves_after:
            changing.move_slot("orders:us")
            print(notice := pubsub.get_sharded_message(timeout=5))
        if shop.spublish("orders:us", number):
            heard.append(int(pubsub.get_sharded_message(timeout=5)["data"]))
    print("subscribed:", pubsub.subscribed)

moves = {moves_after: "slot moved"} if moves_after in range(len(orders)) else {}
lab.show.timeline(orders, {"subscriber": heard}, moves)

# %% [markdown] tags=["answer"]
"""
No error, and no orders. The old node ends the subscription with a `sunsubscribe` that nobody asked for, and leaves the connection open. redis-py passes that on like any confirmation, and goes on saying that it is subscribed.
"""

# %% tags=["claim"]
assert heard == [1, 2, 3] and notice["type"] == "sunsubscribe"
with changing.client() as client, client.pubsub() as pubsub:
    pubsub.ssubscribe("orders:us")
    try:
        outcome = pubsub.get_message(timeout=1)
    except RuntimeError as error:
        outcome = error
assert isinstance(outcome, RuntimeError)

# %% [markdown]
"""
You have to subscribe again yourself. Doing so on the same `PubSub` usually works, but it leaves you depending on when redis-py notices that its map is out of date. The dependable way is to close that one, fetch the new map of slots, and start another.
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
### When a primary dies

A dead primary's replica takes over, which is a **failover**. By default, a cluster first waits 15 seconds to be sure of the death, and the lab's `kill` method skips that wait. The shop goes on publishing, four times a second.
"""

# %% tags=["varying"]
import time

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
            while message := pubsub.get_sharded_message(timeout=0.01):
                if message["type"] == "smessage":
                    heard.append(int(message["data"]))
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
This time the connection broke, so reads raised `ConnectionError` and redis-py 8.2 found the new primary by itself. What was published in between is lost all the same. After any such **gap**, the application should reload whatever it might have missed.

### Exercise 3: `follow`

Write a subscriber that survives resharding; leave failovers aside. `rc` is a `RedisCluster`, `channels` a list of `str`, and `stop` a `threading.Event`. redis-py 8.2 groups the channels of an `ssubscribe` call by slot, so one call may name them all. *About twenty lines.*

- Until `stop.is_set()`, call `on_message(channel, payload)` for each sharded message, with the channel as a `str` and the payload as bytes. Read with a short timeout, so that you notice `stop`.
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
This subscriber never unsubscribes, so any `sunsubscribe` is the server's doing. Starting afresh is simpler than mending the old `PubSub`, and moves are rare. It reports the gap only when it is listening again: an application that reloaded sooner could miss a change between the reload and the subscription. To survive failovers too, treat a `ConnectionError` as it treats `sunsubscribe`, after a short pause.
"""

# %% [markdown]
"""
## Recap

- Classic `PUBLISH` goes to every node, and counts the subscribers of only one.
- `SPUBLISH` stays in the shard that owns the name's slot, so it scales with the cluster.
- A hash tag keeps names together. Tag the smallest group that needs it.
- A moved slot ends a subscription without an error. Subscribe again, and treat it as a gap.

**Questions**

1. A cluster of 12 nodes takes 1,000 classic publishes a second. How many bus messages is that?
2. All your traffic is on one channel. What do sharded channels gain you, and what not?
3. Why can there be no sharded `PSUBSCRIBE`?
"""

# %% [markdown] tags=["answer"]
"""
1. 11,000 a second.
2. The other shards are relieved of it. Its own shard still carries everything, so split the channel.
3. The names that match a pattern hash to every slot, so no one shard could serve it.
"""

# %% [markdown]
"""
**Challenge.** Split `orders:paid` into sixteen sharded channels by customer, so that each customer's events stay in order. What does a dashboard that wants all of them do, and how many connections does it take?

Next: [05. Subscriber context and RESP3](05_subscriber_context_and_resp3.ipynb).
"""
