# %% [markdown]
"""
# 15. Failover: the publish succeeded, so why did nobody hear it?

Last night the shop's server was upgraded. A spare server took over while the work was done, and the website never went down. No program logged an error. This morning, forty customers are asking why their parcels were never packed.

To see how that can happen, we need two servers. One is the **primary**, which takes every write. The other is a **replica**: it connects to the primary, copies its data, and then repeats each write that the primary sends it. Commands and replies still use the older words, `master` and `slave`.

A server that is part of such a group is called a **node**. Ours are named A and B.
"""

# %%
import lab

pair = lab.replicated()
pair

# %% [markdown]
"""
## Which way do messages travel?

A replica is there to take over, but it can also share the load. So teams often move their subscribers to it. Start with a mailer that listens on the replica, while the checkout publishes on the primary.
"""

# %% [markdown] tags=["predict"] name="subscriber-on-replica"
"""
A channel's only subscriber is connected to a replica. A client publishes one message on that replica's primary. What happens?

- [x] It is heard, and `PUBLISH` returns 0
  `PUBLISH` returned 0, and the replica's subscriber heard 1.
- [ ] It is heard, and `PUBLISH` returns 1
  To count that subscriber, the primary would have to wait for its replica. It answers at once.
- [ ] It is not heard, and `PUBLISH` returns 0
  A message is not stored, but the primary does pass it to its replicas, as it would a write.
"""

# %%
mailer = lab.watch(pair["B"], "orders", name="mailer")  # on B: SUBSCRIBE orders
counted = pair["A"].client().publish("orders", "order 1001")  # on A: PUBLISH orders "order 1001"

pair.catch_up()  # wait until B has run all that A has sent it
mailer.catch_up()
mailer

# %% tags=["observe"]
f"`PUBLISH` returned {counted}, and the replica's subscriber heard {mailer.received}."

# %% [markdown] tags=["answer"]
"""
The primary sends each `PUBLISH` down to its replicas, and each replica delivers it to its own subscribers.

But a node counts only the subscribers that are connected to itself. Once there are replicas, a 0 from `PUBLISH` no longer means that nobody heard.
"""

# %% [markdown]
"""
Now the other direction. A replica is read-only, since a write there would make it differ from its primary. Here is what it says to a `SET`.
"""

# %%
on_replica = pair["B"].console()
on_replica.send("SET price 450")

# %% tags=["claim"]
assert "READONLY" in str(on_replica.send("SET price 450"))

# %% [markdown] tags=["predict"] name="publisher-on-replica"
"""
A channel has one subscriber on a primary, and one on its read-only replica. A client publishes one message on the replica. What happens?

- [x] Only the replica's subscriber hears it
  `PUBLISH` returned 1. The primary's subscriber heard 0, and the replica's heard 1.
- [ ] The replica refuses it, with a `READONLY` error
  That is what a write gets. `PUBLISH` changes no key, so it does not count as one.
- [ ] Both of the subscribers hear it
  The link carries commands one way only. A replica passes nothing up to its primary.
- [ ] Only the primary's subscriber hears it
  A replica does not forward commands. It runs them itself, or refuses them.
"""

# %%
on_a, on_b = (lab.watch(pair[node], "stock", name=f"on {node}") for node in "AB")
reply = pair["B"].client().publish("stock", "sencha 12")  # on B: PUBLISH stock "sencha 12"

on_a.catch_up()
on_b.catch_up()
lab.show.side_by_side(on_a, on_b)

# %% tags=["observe"]
f"`PUBLISH` returned {reply}. The primary's subscriber heard {on_a.received}, and the replica's heard {on_b.received}."

# %% [markdown] tags=["answer"]
"""
Messages travel down from a primary to its replicas, and never up. So a `PUBLISH` on a replica stays there.

What makes this dangerous is that it succeeds. A program that writes keys to the wrong node gets an error at once. A program that only publishes can go on for weeks.
"""

# %% [markdown]
"""
Nobody sets out to publish on a replica. But a client keeps its connection, and the node at the other end can change its role.

## The failover

In a **failover**, a replica is **promoted** to be the primary. The old primary, if it is still alive, is **demoted** to be a replica.

That is usually the job of **Sentinel**, a separate program that comes with the server. It watches the primary, and promotes a replica if the primary stops answering. An operator can also tell it to, before an upgrade. Sentinel knows each group by a **service name**, and ours is `shop`.

Sentinel carries no messages for your clients. They ask it for the primary's address, and then connect there themselves. In redis-py, that looks like this:

```python
sentinel = redis.Sentinel([("sentinel-1", 26379), ("sentinel-2", 26379), ("sentinel-3", 26379)])
client = sentinel.master_for("shop")
```

At work there are three or more Sentinels, which vote. One is enough to show what clients see.
"""

# %% [markdown] tags=["predict"] name="just-after-promotion"
"""
A checkout was made with `master_for`, and is connected to the primary, A. An operator tells Sentinel to fail over. Just after Sentinel has begun to name B as the primary, the checkout publishes an order. What happens to that order?

- [x] A takes it, and only A's subscribers hear it
  A is a primary, and B is a primary. A's subscriber heard 1, and B's heard 0.
- [ ] B takes it, since the client asks Sentinel first
  The client asks only when it makes a connection, and the one that it has still works.
- [ ] A takes it, and passes it on to B's subscribers
  B stopped copying A at the moment of its promotion.
- [ ] A refuses it, and the checkout gets an error
  Nobody has told A yet. And even a replica accepts `PUBLISH`.
"""

# %%
group = lab.sentinel()
group.window = 600  # have Sentinel put off its last step, so that we can look around
checkout = group.manager().master_for("shop")
checkout.ping()

group.failover(settle=False)  # on Sentinel: SENTINEL FAILOVER shop
old, new = (lab.watch(group[node], "orders", name=f"on {node}") for node in "AB")
checkout.publish("orders", "order 1002")

old.catch_up()
new.catch_up()
role_of_a, role_of_b = map(group.role, group.nodes)  # on each: ROLE
lab.show.side_by_side(old, new)

# %% tags=["observe"]
f"A is a {role_of_a}, and B is a {role_of_b}. A's subscriber heard {old.received}, and B's heard {new.received}."

# %% [markdown] tags=["answer"]
"""
Sentinel promotes B first, and deals with A last. It was built for a primary that has died, so it is in no hurry to tell one that has not.

In between, A and B are both primaries, with no link between them. Every client that was connected to A is still there, and sees nothing wrong.
"""

# %% [markdown]
"""
We will call that stretch the **window**. With Sentinel's usual timers it lasts about ten seconds. At its end, Sentinel demotes A and hangs up on all of A's clients.

### Watch it happen

Each press of **Fail over** or **Crash the primary** below starts two real nodes and a Sentinel, and runs a shop on them for a few seconds. The window is shortened to about three.

The checkout sends ten orders a second. It publishes each one, and also adds it to a **stream**, which is a log that the server stores. Three subscribers listen, and each finds its node in a different way.

| Way | What the client does |
|---|---|
| fixed address | It always connects to A. |
| asks on connecting | It is a `master_for` client, which asks Sentinel whenever it needs a new connection. |
| follows Sentinel | It also listens to Sentinel, and moves as soon as a new primary is announced. |

The top half shows where each client is. The bottom half has a mark for each order. Press **Fail over**, and watch which subscriber loses the most. Afterwards, the buttons under the picture take you back to each step.
"""

# %%
theatre = lab.show.failover()
theatre

# %% [markdown]
"""
Once it has run, compare the rows. The subscriber that reacted fastest lost the most. It moved to B at once, while the checkout was still publishing on A. During the window, a message reaches only the subscribers of the node on which it was published.

There are three more things to try.

1. Make the checkout **follow Sentinel** too. Who loses orders now? Why are a few stream entries still lost?
2. Give the checkout a **fixed address**. Which subscribers never hear from it again?
3. Set the checkout back to **asks on connecting**, and press **Crash the primary**. Why do the dashboard and the stream lose nothing in silence now? What becomes of the mailer?

The next cell runs the second of those from code. Last night's checkout was like this one, except that it had no stream, so nothing raised an error.
"""

# %% tags=["varying"]
theatre.run("fail over", checkout="fixed address")

# %% tags=["claim"]
last_order = theatre.take.orders[-1]
assert last_order.published and not last_order.stored and last_order.heard_by == {"mailer"}
assert theatre.take.lost["dashboard"] > theatre.take.lost["warehouse"] > 0
assert theatre.take.lost["stream"] > 0

# %% [markdown]
"""
The window closed, and the losses went on. The checkout came back to its fixed address, where A is now a replica. A refuses its stream entries, loudly. But every `PUBLISH` succeeds, and reaches only the subscribers on A.

So there are two faults, and each has its own remedy.

| Fault | Remedy |
|---|---|
| The window, which lasts for seconds | No client can prevent it. Keep orders in a database, and have each subscriber [resync](09_reconnects.ipynb) from there whenever it has subscribed again. |
| A publisher left on a replica, which lasts until someone notices | Ask Sentinel for the address, and have the publisher notice if it is in the wrong place all the same. |

The server will tell it where it is. `ROLE` answers with a list, whose first item is the node's role.

A role can change between two commands. So send both in a **transaction**, which the server runs with nothing in between. In redis-py, that is what `pipeline()` makes. Here is `ROLE` with an `ECHO`, on each node of our first pair.
"""

# %%
for node in pair.nodes:
    with node.client().pipeline() as transaction:  # MULTI
        transaction.role()  # ROLE
        transaction.echo("hello")  # ECHO hello
        role, echoed = transaction.execute()  # EXEC
    print(node.name, role[0], echoed)

# %% [markdown]
"""
### Exercise 1: `publish_on_primary`

Write a publish that cannot get lost on a replica in silence.

- Publish `payload` on `channel`, once, and return the number that `PUBLISH` gave.
- If the node is a replica when it runs that `PUBLISH`, raise a `RuntimeError` instead of returning. It does not matter whether the replica's own subscribers get the message.
- The node's role can change at any moment, even between two of your commands. If it changes during your call, raising is always allowed.

The client does not decode replies, so a role is `b"master"` or `b"slave"`. *About six lines.*
"""


# %% tags=["stub"]
def publish_on_primary(client, channel, payload):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. Asking for the role and then publishing leaves a moment in between. So does the other order.
2. Start from the cell above, with `publish` in place of `echo`. `execute()` returns the two replies.
3. `role, count = client.pipeline().role().publish(channel, payload).execute()`. Raise unless `role[0] == b"master"`.
"""


# %% tags=["solution"]
def publish_on_primary(client, channel, payload):
    with client.pipeline() as transaction:
        role, count = transaction.role().publish(channel, payload).execute()
    if role[0] != b"master":
        raise RuntimeError(f"Published on a replica, so {channel!r} went no further.")
    return count


# %% [markdown] tags=["why"]
"""
The transaction makes the role that you read the role that the node had when it published. It also costs no extra round trip.

The count would have been no guide. It is 0 on a primary whose subscribers are all on replicas, and above 0 on a replica that has subscribers of its own.

This catches a publisher that was left behind. It cannot catch the window, in which A honestly says that it is a primary.
"""

# %% [markdown]
"""
## Going further

### Does a stream get through?

The usual cure for lost messages is to store them. `XADD` adds an entry to a stream, and replies with the entry's id once the node has it.
"""

# %% [markdown] tags=["predict", "number"] name="entries-kept"
"""
A checkout adds 3 entries to a stream, and the replica copies them. Sentinel then promotes that replica. The checkout, still on the old primary, adds 4 more, and gets an id for each. Once the old primary has been demoted, and both nodes agree again, how many entries does the stream hold?

- [x] 3
  Before the demotion, A had 7 entries and B had 3. Afterwards both have 3.
- [ ] 7
  Nothing merges two primaries' data. The demoted node throws its own away, and copies the new primary's.
- [ ] 4
  The first three were copied before the promotion, so the new primary has them.
- [ ] 0
  A promoted replica keeps all that it had copied.
"""

# %%
shop = lab.sentinel(name="streams")
shop.window = 600
writer = shop.client()  # a master_for client
for number in 1, 2, 3:
    writer.xadd("orders", {"number": number})  # XADD orders * number 1
copies_before = writer.wait(1, 5000)  # WAIT 1 5000

shop.failover(settle=False)
for number in 4, 5, 6, 7:
    writer.xadd("orders", {"number": number})
copies_during = writer.wait(1, 200)
in_window = [node.client().xlen("orders") for node in shop.nodes]  # XLEN orders

shop.window = 0.2  # now let Sentinel finish
shop.settle()
afterwards = {node.client().xlen("orders") for node in shop.nodes}
shop.stop()
print("WAIT returned", copies_before, "before the failover, and", copies_during, "in the window")

# %% tags=["observe"]
f"Before the demotion, A had {in_window[0]} entries and B had {in_window[1]}. Afterwards both have {max(afterwards)}."

# %% [markdown] tags=["answer"]
"""
An id from `XADD` says that one node has the entry. It does not say that any other node has.

When A was demoted, it replaced its data with B's. The four entries went with it, though each had been acknowledged.
"""

# %% tags=["claim"]
import redis

assert (copies_before, copies_during, len(afterwards)) == (1, 0, 1)
with lab.server(name="recap", config={"min-replicas-to-write": 1}) as recap:
    alone = recap.console()
    assert "NOREPLICAS" in str(alone.send("XADD orders * number 1"))
    assert alone.send("PUBLISH orders 1").value == 0

# %% [markdown]
"""
The experiment also showed a way to find out. `WAIT 1 200` waits up to 200 ms for one replica to have all that this connection has sent, and returns how many have it. In the window it returned 0, because A's only replica had left. A writer that gets 0 should treat its write as in doubt, and send it again on a new connection.

The setting `min-replicas-to-write 1` makes a primary with no replica refuse writes. The checkout would then have got four errors, and could have tried again. It does not apply to `PUBLISH`.

### Sentinel's own announcements

How did the dashboard in the picture know when to move? Sentinel speaks the same protocol as a server, and reports each thing that it does by Pub/Sub. The channel is the name of the event. Here are three of them, over one whole failover.
"""

# %% tags=["varying"]
watched = lab.sentinel(name="announcements")
watched.window = 0.2
events = "+switch-master", "+convert-to-slave", "+role-change"
news = lab.watch(watched.sentinels[0], *events)  # on Sentinel: SUBSCRIBE +switch-master ...

watched.failover()
news.wait_for(3)
news

# %% tags=["claim"]
assert [each.channel.decode() for each in news.messages[:3]] == list(events)
a, b = watched.nodes
assert news.messages[0].data.decode() == f"shop {a.host} {a.port} {b.host} {b.port}"

# %% [markdown]
"""
| Event | Means |
|---|---|
| `+switch-master` | There is a new primary. The payload has five words: the service, the old host and port, and the new host and port. |
| `+convert-to-slave` | Sentinel is telling the old primary to become a replica. |
| `+role-change` | A node now has the role that Sentinel wanted it to have. The window is over. |

An announcement is an ordinary message, so one that is sent while you are not subscribed is gone. To know where things stand, you have to ask.
"""

# %% tags=["varying"]
asking = watched.sentinels[0].client(decode_responses=True)
asking.sentinel_get_master_addr_by_name("shop")  # SENTINEL GET-MASTER-ADDR-BY-NAME shop

# %% tags=["claim"]
assert asking.sentinel_get_master_addr_by_name("shop") == (watched["B"].host, watched["B"].port)

# %% [markdown]
"""
### Exercise 2: `follow_primary`

Keep a program informed of the primary's address. `sentinel` is a client like `asking` above: it is connected to one Sentinel, and decodes its replies to `str`.

- Call `on_primary(host, port)` with the address of the primary of `service`, at the start and after each failover. `host` is a `str`, and `port` is an `int`. A spare call with the right address does no harm.
- Learn of failovers by subscribing to `+switch-master`. That Sentinel watches other services too, and you must not report theirs.
- Miss no failover, even one that falls while you are starting, or while your connection to Sentinel is broken.
- Return when `stop.is_set()`.

When its connection breaks, this client reconnects and subscribes again without raising. The only sign is a second message of the type `"subscribe"`. *About ten lines.*
"""


# %% tags=["stub"]
def follow_primary(sentinel, service, on_primary, stop):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. Suppose that you ask first and subscribe second. What if the failover falls in between?
2. Ask for the address whenever you read a confirmation. That covers the start, and every reconnect.
3. Loop on `pubsub.get_message(timeout=0.2)` until `stop` is set. Whatever arrives, ask `sentinel_get_master_addr_by_name(service)`, and pass its two parts to `on_primary`.
"""


# %% tags=["solution"]
def follow_primary(sentinel, service, on_primary, stop):
    with sentinel.pubsub() as news:
        news.subscribe("+switch-master")
        while not stop.is_set():
            if news.get_message(timeout=0.2):  # a confirmation, or an announcement
                host, port = sentinel.sentinel_get_master_addr_by_name(service)
                on_primary(host, port)


# %% [markdown] tags=["why"]
"""
It never reads an announcement's payload. It takes each message only as a reason to ask again. So another service's failover costs one spare call, and an old announcement cannot bring back an old address.

It asks after the confirmation, and not before. A failover before that point is in the answer, and one after it is on the channel.

At work, Sentinels die too. Catch `redis.RedisError`, and move on to the next one in your list.
"""

# %% [markdown]
"""
### When a replica's link breaks

A subscriber on a replica depends on two connections: its own, and the replica's link to the primary. It can see only the first.

To survive short breaks, a primary keeps the latest of what it has sent to replicas in a buffer, the **backlog**. We make that very small here. The function `through_a_break` publishes nine stock updates for a price sign on the replica, and the link is down for updates 4 to 6. During the break, the shop also writes as many kilobytes of other data as you say.
"""

# %%
two_sites = lab.replicated(name="two sites", config={"repl-backlog-size": "64kb"})


def through_a_break(other_kilobytes):
    primary, replica = two_sites.client(), two_sites["B"]
    sign = lab.watch(replica, "stock", name="sign")
    for number in range(1, 10):
        if number == 4:
            two_sites.catch_up()
            two_sites.cut_link(replica)
        if number == 7:
            for _ in range(other_kilobytes // 10):
                primary.set("photo", "x" * 10_000)
            two_sites.rejoin(replica)
        primary.publish("stock", number)
    two_sites.catch_up()
    sign.catch_up()
    return [int(message.data) for message in sign.messages], sign.disconnects


# %% [markdown] tags=["predict"] name="broken-link"
"""
A price sign subscribes on a replica. The replica's link to its primary is down while updates 4 to 6 are published, and then comes back. In one trial the primary is quiet meanwhile. In another it takes far more writes than its backlog holds. In which trials does the sign get updates 4 to 6?

- [x] Only in the quiet trial
  Quiet: the sign heard 9 of 9. Busy: it heard 6 of 9, and was disconnected 0 times.
- [ ] Only in the busy trial
  A busy primary pushes older commands out of its backlog. It does not send them any sooner.
- [ ] In each of the trials
  A replica that has fallen too far behind gets a copy of the keys, and messages are not keys.
- [ ] In neither of the trials
  No subscriber has a queue, but a replica does. The backlog holds `PUBLISH` commands along with the writes.
"""

# %%
quiet, _ = through_a_break(other_kilobytes=0)
busy, disconnects = through_a_break(other_kilobytes=2000)
lab.show.timeline(range(1, 10), {"quiet": quiet, "busy": busy}, {3: "link down", 6: "link up"})

# %% tags=["observe"]
f"Quiet: the sign heard {len(quiet)} of 9. Busy: it heard {len(busy)} of 9, and was disconnected {disconnects} times."

# %% [markdown] tags=["answer"]
"""
If the backlog still holds all that the replica missed, the primary sends just that. This is a **partial resynchronisation**, and the messages arrive late.

If it does not, the primary sends a fresh copy of all its keys. This is a **full resynchronisation**, which is the replica's affair, and no subscriber's resync. The keys come out right, and the messages are lost. The sign's own connection never broke, so nothing told it.
"""

# %% [markdown]
"""
[A heartbeat](09_reconnects.ipynb) would not help that subscriber, since the replica answers each `PING` throughout. The truth is in `INFO replication`, which is where a monitor should look.

The setting `replica-serve-stale-data no` makes a replica stop pretending. While its link is down, it then answers most commands with an error, and that includes `PING`.
"""

# %%
two_sites.cut_link(two_sites["B"])
replica, terminal = two_sites["B"].client(), two_sites["B"].console()

print("Link:", link := replica.info("replication")["master_link_status"])  # INFO replication
print("PING:", pretending := terminal.send("PING"))
replica.config_set("replica-serve-stale-data", "no")  # CONFIG SET replica-serve-stale-data no
print("PING:", honest := terminal.send("PING"))

replica.config_set("replica-serve-stale-data", "yes")
two_sites.rejoin(two_sites["B"])

# %% tags=["claim"]
assert (link, str(pretending)) == ("down", "PONG") and "MASTERDOWN" in str(honest)

# %% [markdown]
"""
### A node that is still loading

After a restart, or during a full resynchronisation, a node reads all its data in. With gigabytes, that takes a minute or more. Meanwhile it accepts connections, and answers most commands with the error `LOADING`.

Here a server is made to load its data again, slowly, and we try four commands on it.
"""

# %%
slowly = {"key-load-delay": 20_000, "loading-process-events-interval-bytes": 1024}
slow = lab.server(
    name="slow", config={"enable-debug-command": "yes", "rdbcompression": "no", **slowly}
)
admin, visitor = slow.client(), slow.console(name="visitor")
admin.mset({f"tea:{number}": "x" * 2000 for number in range(2000)})

slow.console(name="operator").send("DEBUG RELOAD", timeout=0)
lab.wait_until(lambda: admin.info("persistence")["loading"])
replies = {
    line: str(visitor.send(line))
    for line in ("PING", "GET tea:1", "PUBLISH stock 12", "SUBSCRIBE stock")
}
slow.stop()

for line, said in replies.items():
    print(f"{line:18}", "refused: LOADING" if "LOADING" in said else "works")

# %% tags=["claim"]
assert ["LOADING" in said for said in replies.values()] == [True, True, False, False]

# %% [markdown]
"""
Pub/Sub needs no data, so it works throughout. That has two consequences for a subscriber. Its heartbeat fails on a link that is sound. And it can be subscribed long before it can read any state, so if reading the state fails, it must try again. redis-py raises `BusyLoadingError`, which is a kind of `redis.ConnectionError`.

### What the new primary lacks

A replica copies keys. It does not copy settings or users. Whatever was changed on the primary alone, with `CONFIG SET` or `ACL SETUSER`, is missing after a failover.

Here the primary is told to publish an event whenever a key expires, and gets a user for the mailer. Then the two nodes swap roles.
"""

# %%
tuned = lab.replicated(name="tuned")
tuned.client().config_set("notify-keyspace-events", "Ex")  # CONFIG SET notify-keyspace-events Ex
tuned.client().acl_setuser("mailer")  # ACL SETUSER mailer

tuned.failover()  # FAILOVER

promoted = tuned.client(decode_responses=True)
print("Keyspace events:", flags := promoted.config_get("notify-keyspace-events"))
print("Users:", users := promoted.acl_users())
tuned.stop()

# %% tags=["claim"]
assert flags == {"notify-keyspace-events": ""} and "mailer" not in users

# %% [markdown]
"""
So make each such change on every node, and put it in the files that they start from.

That swap used the server's own `FAILOVER` command, with no Sentinel. It has no window, because the primary steps down before the replica steps up. But it hangs up on nobody, so a connected publisher is left on a replica with no sign at all. That is the case that your `publish_on_primary` catches.

### Putting it together

No subscriber in the picture got through every failover without loss. What a subscriber can do is know when it may have missed something, and resync. On one server, the moment for that is each confirmation. But think of the dashboard. It moved to B and resynced, and then the checkout went on publishing on A. So it needs a second resync, once the window has closed.

That means listening to two places at once: Sentinel for news, and the primary for messages. One loop can do it. It waits a short while on one `PubSub`, and takes a look at the other without waiting. This one ends at the first piece of news.
"""

# %%
demo = lab.sentinel(name="demo")
sentinel = demo.manager()  # a redis.Sentinel

with sentinel.sentinels[0].pubsub() as bulletins, sentinel.master_for("shop").pubsub() as feed:
    bulletins.subscribe("+switch-master")
    bulletins.get_message(timeout=5)  # its confirmation
    feed.subscribe("orders")
    sentinel.sentinels[0].sentinel_failover("shop")  # SENTINEL FAILOVER shop

    for _ in range(200):
        if message := feed.get_message(timeout=0.1):
            print("From the primary:", message["type"])
        if bulletin := bulletins.get_message():
            print("From Sentinel:", bulletin["channel"].decode())
            break

# %% tags=["claim"]
assert bulletin["channel"] == b"+switch-master"

# %% [markdown]
"""
`sentinel.sentinels` is a list of ordinary clients, one for each Sentinel. Each call of `master_for` makes a new client, which will ask for the address when it first connects.

### Exercise 3: `survive_failover`

Write a subscriber that stays with the primary, and reports every gap. `sentinel` is a `redis.Sentinel` with one Sentinel, as above.

- Subscribe to `channel` on the primary of `service`. Call `on_message(payload)` once for each message that you get, with its bytes.
- Call `on_resync()` whenever a subscription to `channel` has been confirmed: at the start, and after each broken connection or move.
- When Sentinel names a new primary, move there within a few seconds, even if you are still starting. Do not wait for the old one to hang up, or even to answer.
- A publisher may stay on the old primary until that is demoted. Each message that it sends there must reach `on_message`, or be followed by a call of `on_resync`.
- While there is no primary to be reached, keep trying, with a pause of 0.1 s or so.
- Resyncing is costly. Spare calls around a fault do no harm, but make none while all is well.
- Return when `stop.is_set()`, and leave no subscription behind.

These clients raise a `redis.RedisError` when a node's connection breaks. The check's failovers are real, so it takes several seconds. *About twenty lines.*
"""

# %% tags=["stub"]
import redis


def survive_failover(sentinel, service, channel, on_message, on_resync, stop):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. You need not work out what each piece of news means. What if every one made you start again, from asking Sentinel?
2. Use two loops. The inner one is the cell above. The outer one catches `redis.RedisError`, pauses, and opens both `PubSub` objects again. Which event tells you that the window is over?
3. Subscribe to `+switch-master` and `+role-change`, and read both confirmations before you connect to the primary. Then leave the inner loop at any news. In it, call `on_resync` for the type `"subscribe"`, and `on_message` for the type `"message"`.
"""

# %% tags=["solution"]
import redis


def survive_failover(sentinel, service, channel, on_message, on_resync, stop):
    events = "+switch-master", "+role-change"
    while not stop.is_set():
        try:
            with (
                sentinel.sentinels[0].pubsub() as news,
                sentinel.master_for(service) as client,
                client.pubsub() as feed,
            ):
                news.subscribe(*events)
                for _ in events:
                    news.get_message(timeout=5)
                feed.subscribe(channel)
                while not stop.is_set() and not news.get_message():
                    match feed.get_message(timeout=0.1):
                        case {"type": "subscribe"}:
                            on_resync()
                        case {"type": "message", "data": payload}:
                            on_message(payload)
        except redis.RedisError:
            stop.wait(0.1)


# %% [markdown] tags=["why"]
"""
Every kind of trouble takes the same way out: close both connections, ask Sentinel, subscribe, and resync at the confirmation. `+switch-master` makes it move. `+role-change` makes it resync again when the window has closed.

It subscribes to Sentinel's news before it asks for the primary, for the reason that you met in exercise 2. If the connection to Sentinel breaks and comes back, the new confirmation counts as news too.

A resync helps only if the truth is kept somewhere that survived. State that was written to A during the window is lost with A's data. For orders that must not be lost, keep them in a database, and use the message only to say that there is something to read.
"""

# %% [markdown]
"""
For work, `lab.show.recipe("resilient_subscriber")` is a fuller version, with a heartbeat. It takes a `master_for` client, or any other.

## Recap

- Messages travel from a primary down to its replicas, and never up. `PUBLISH` counts the subscribers of one node, and succeeds on a replica.
- After a Sentinel failover there can be two primaries for some seconds. Clients of one cannot hear clients of the other, and the old primary's writes are thrown away.
- `master_for` asks Sentinel only when it connects. A publisher can learn from `ROLE` that it was left on a replica.

From "Going further":

- To move sooner, listen for `+switch-master`. Resync when you move, and again when the window closes.
- A replica with a broken link still answers `PING`. Its subscribers get the missed messages late, or never.
- A replica copies keys, and not settings or users.

Four questions, to see what has stuck. The last two draw on "Going further".
"""

# %% [markdown] tags=["question"] name="zero-alert"
"""
An alert fires whenever `PUBLISH` returns 0. To take load off the primary, a team moves every subscriber to its replica, and leaves the publishers where they are. What follows?

- [x] The alert always fires, though delivery works
  The primary passes each message on, but counts only its own subscribers.
- [ ] The alert always fires, and it is right to
  The subscribers do get the messages, through the replica's link.
- [ ] The alert stays quiet, and delivery works
  Delivery does work. But the primary cannot count subscribers on another node.
"""

# %% tags=["claim"]
with lab.replicated(name="recap") as recap:
    moved = lab.watch(recap["B"], "orders")
    assert [recap.client().publish("orders", number) for number in range(3)] == [0, 0, 0]
    moved.wait_for(3)

# %% [markdown] tags=["question"] name="both-left-behind"
"""
A checkout and a mailer both have the fixed address of node A. A warehouse asks Sentinel for the primary. After a failover has finished, A is a replica of B. Who hears the checkout's orders?

- [x] The mailer, but not the warehouse
  The checkout publishes on A, which delivers to its own subscribers and no further. So the fault looks like the warehouse's.
- [ ] The warehouse, but not the mailer
  The warehouse is on B, and nothing travels up from a replica to its primary.
- [ ] The mailer and the warehouse
  That would be so if the checkout were on B, since messages travel down.
- [ ] Nobody, as the checkout gets errors
  A replica refuses writes, but it accepts `PUBLISH`.
"""

# %% tags=["claim"]
left_behind, gone_ahead = (lab.watch(node, "recap") for node in watched.nodes)
assert watched.role(watched["A"]) == "replica of B"
assert watched["A"].client().publish("recap", "order 1003") == 1
left_behind.catch_up()
gone_ahead.catch_up()
assert (left_behind.received, gone_ahead.received) == (1, 0)

# %% [markdown] tags=["question"] name="green-monitor"
"""
A branch has its own replica, and its price signs subscribe there. The link to the primary has been down for an hour. With default settings, which check at the branch would have shown that?

- [x] Reading `INFO replication` on the replica
  Its `master_link_status` is `down`. Everything else about the replica looks well.
- [ ] Sending `PING` on each sign's own connection
  That tests the connection to the replica, which is sound.
- [ ] Publishing a test message on the replica
  The signs would hear it, since a message published on a replica needs no link.
- [ ] Counting subscribers with `PUBSUB NUMSUB`
  The signs are all still subscribed. They just have nothing to hear.
"""

# %% tags=["claim"]
with lab.replicated(name="recap") as recap:
    branch, price_sign = recap["B"].client(), lab.watch(recap["B"], "prices")
    recap.cut_link(recap["B"])
    assert branch.publish("prices", "test") == branch.pubsub_numsub("prices")[0][1] == 1
    price_sign.catch_up()
    assert (price_sign.received, price_sign.disconnects) == (1, 0)
    assert branch.info("replication")["master_link_status"] == "down"

# %% [markdown] tags=["question"] name="in-doubt"
"""
A primary had one replica, which Sentinel has just promoted. A checkout is still connected to the old primary, which has not been demoted yet. What can tell the checkout that its last order went no further?

- [x] `WAIT 1 200` returns 0
  No replica confirms it, because the only one has left. This works after a `PUBLISH` as well as after a write.
- [ ] `ROLE` returns `slave`
  Not yet. Until Sentinel demotes it, the old primary says that it is a primary.
- [ ] `XADD` raises an error
  By default a primary takes writes whether or not it has replicas.
"""

# %% tags=["claim"]
with lab.replicated(name="recap") as recap:
    till = recap.client(single_connection_client=True)
    till.publish("orders", "order 1004")
    assert till.wait(1, 5000) == 1
    recap["B"].client().replicaof("NO", "ONE")
    till.publish("orders", "order 1005")
    assert till.wait(1, 200) == 0
    assert till.role()[0] == b"master" and till.xadd("orders", {"number": 1005})

# %% [markdown]
"""
**Challenge.** In the window, your `survive_failover` is deaf to the publishers that stayed on A. Make it listen on both nodes until A is demoted. Which messages can it still miss, and which could it now get twice?
"""
