# %% [markdown]
"""
# 14. The incident room: you are on call

Until now you were told what was about to break. Here you get only what a customer would say, and a shop that really is broken. To find the fault, you must first know what normal looks like, so begin with the shop in good health.

The shop has four **services**. Each is a short redis-py program, which runs as its own process and logs in to the server as its own user.

| Service | Its job |
|---|---|
| `checkout` | Takes each order, listens a moment in case the fraud team objects, and publishes it. |
| `mailer`, `warehouse` | Subscribe to the orders, and act once on each. |
| `dashboard` | Shows photos, and follows a parcel for each customer who is viewing one. |

You will also see clients that belong to the lab: `website` plays the customers, `lab` saves your repairs, and those with no name are its health view and its console.

The cell below starts the shop. Its **health view** shows how much each service has done of what it should have. Under that is each service's log.
"""

# %%
import lab

lab.incident("healthy")

# %% [markdown]
"""
## The checklist

Under pressure it is easy to chase your first idea, so follow a list. This one starts with what is quick to try and likely to be the cause.

| | Step | How | Lesson |
|---|---|---|---|
| 1 | Try the channel by hand. | `PUBSUB CHANNELS` and `PUBSUB NUMSUB`; subscribe to it yourself | [03](03_subscribe_and_publish.ipynb) |
| 2 | Look for a subscriber that is behind. | `CLIENT LIST TYPE pubsub`, where `omem` is the bytes waiting for it | [06](06_slow_subscribers.ipynb) |
| 3 | Read the limits. | `CONFIG GET client-output-buffer-limit`, `maxclients`; `INFO stats` | [06](06_slow_subscribers.ipynb) |
| 4 | See what the server has refused, under the rules of its access control list (ACL). | `ACL LOG`, `ACL GETUSER` | [10](10_access_control.ipynb) |
| 5 | Check that each subscriber has a connection of its own, and no service has dozens. | `CLIENT LIST`, counted by `name` | [09](09_reconnects.ipynb), [13](13_chat_capstone.ipynb) |
| 6 | Kill a connection, and watch it come back. | `CLIENT KILL USER` | [09](09_reconnects.ipynb) |
| 7 | Count the copies of each message. | What `PUBLISH` returns, and what it costs in `INFO commandstats`; `PUBSUB NUMPAT`; on a cluster, every node | [03](03_subscribe_and_publish.ipynb), [04](04_sharded_channels.ipynb), [13](13_chat_capstone.ipynb) |
| 8 | Ask whether this job needs a stream. | May it ever lose a message? | [12](12_lists_and_streams.ipynb) |

The next three cells take the steps that only observe. Each looks at whichever shop is running, which is `lab.desk().incident`. Run them now, and again during an incident.

**Who is listening?** In a healthy shop, the channel for paid orders has two subscribers, and nobody uses a pattern.
"""

# %% tags=["varying"]
r = lab.desk().incident.server.client(client_name="you")

listeners = r.pubsub_numsub(*r.pubsub_channels("*:paid"))  # PUBSUB NUMSUB ...
print("Subscribers:", listeners)
print("Patterns:", r.pubsub_numpat())  # PUBSUB NUMPAT

# %% tags=["claim"]
if lab.desk().incident.id == "healthy":
    assert [count for _, count in listeners] == [2] and r.pubsub_numpat() == 0

# %% [markdown]
"""
**Is anyone behind?** A subscriber that keeps up has an `omem` at or near 0, and one whose `sub`, `psub` and `ssub` are all 0 has no subscription on this server. (In a cluster, ask each node.) The server's limits say how far behind one may fall, and a counter says how many it has dropped for passing them. Redis 7.2 has no such counter, so there you get `None`, and must read the log.

The limits come as one string. It names each class of client, and gives three numbers for it. The first of those is the hard limit, in bytes, where 0 means that there is none.
"""

# %% tags=["varying"]
r = lab.desk().incident.server.client(client_name="you")

for client in r.client_list():  # CLIENT LIST
    if client["name"] in ("mailer", "warehouse") or "P" in client["flags"]:  # P is for Pub/Sub
        print({field: client[field] for field in ("name", "sub", "psub", "ssub", "omem")})

limits = r.config_get("client-output-buffer-limit")["client-output-buffer-limit"]
print("Limits:", limits)
print("Dropped:", r.info("stats").get("client_output_buffer_limit_disconnections"))

# %% tags=["claim"]
assert limits.split()[::4] == ["normal", "slave", "pubsub"]
assert (
    "client_output_buffer_limit_disconnections" in r.info()
) == lab.desk().incident.server.at_least("7.4")

# %% [markdown]
"""
**Is anyone being turned away?** The server may refuse a user who lacks a right, or refuse a connection because it is full. It may be full for only a moment at a time, so trust the counter `rejected_connections` more than one look at who is connected.

Each entry of the ACL log gives a `reason`: `"auth"`, `"command"`, `"key"` or `"channel"`. The server keeps 128 entries, but hands over only the latest 10 unless you ask for more.
"""

# %% tags=["varying"]
from collections import Counter

r = lab.desk().incident.server.client(client_name="you")

print("Refused:", [entry["reason"] for entry in r.acl_log(128)])  # ACL LOG 128
print("Connected:", r.info()["connected_clients"], "of", r.config_get("maxclients")["maxclients"])
print("Turned away:", r.info("stats")["rejected_connections"])
print(Counter(client["name"] for client in r.client_list()))

# %% tags=["claim"]
assert r.config_get("acllog-max-len") == {"acllog-max-len": "128"}
with lab.server(name="recap") as recap:
    stranger = recap.console()
    for number in range(12):
        stranger.send(f"AUTH nobody{number} guess")
    assert (len(recap.client().acl_log()), len(recap.client().acl_log(128))) == (10, 12)

# %% [markdown]
"""
### Exercise: `diagnose`

At three in the morning you will not want to type all that. Turn those steps into one function. It must be safe to run on a production server, so it may only read. Return the set of findings, which is empty for a healthy server. *About twenty lines.*

| Finding | When |
|---|---|
| `"nobody listens"` | `channel` has no subscriber, and `NUMPAT` is 0 |
| `"slow subscriber"` | a subscriber's `omem` is over 1,000,000 |
| `"no buffer limit"` | the first number after `pubsub`, its hard limit, is 0 |
| `"subscribers dropped"` | the server has disconnected a client for passing its limit (never on Redis 7.2, which keeps no count) |
| `"channel refused"` | the ACL log has a refused channel |
| `"nearly full"` | more than 80% of `maxclients` are connected |
| `"too many patterns"` | there are more than 1,000 patterns |
"""


# %% tags=["stub"]
def diagnose(client, channel):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. Every finding comes from one of the calls in the checklist above. Do them one at a time.
2. The limits are one string, with three numbers after each class: look only after `pubsub`. Values from `client_list` and `config_get` are strings.
3. Build a dict from each finding to a bool, such as `"no buffer limit": limits.split("pubsub")[1].split()[0] == "0"`, and return the keys whose value is true.
"""


# %% tags=["solution"]
def diagnose(client, channel):
    config = client.config_get("client-output-buffer-limit", "maxclients")
    hard_limit = config["client-output-buffer-limit"].partition("pubsub")[2].split()[0]
    info, patterns = client.info(), client.pubsub_numpat()
    subscribers = client.client_list(_type="pubsub")
    findings = {
        "nobody listens": not client.pubsub_numsub(channel)[0][1] and not patterns,
        "slow subscriber": any(int(each["omem"]) > 1_000_000 for each in subscribers),
        "no buffer limit": hard_limit == "0",
        "subscribers dropped": info.get("client_output_buffer_limit_disconnections", 0) > 0,
        "channel refused": any(entry["reason"] == "channel" for entry in client.acl_log(128)),
        "nearly full": info["connected_clients"] > 0.8 * int(config["maxclients"]),
        "too many patterns": patterns > 1000,
    }
    return {name for name, found in findings.items() if found}


# %% [markdown] tags=["why"]
"""
It never publishes, because a test message would reach real subscribers. That leaves it no way to know whether a pattern matches the channel. So if there is any pattern, it does not say that nobody listens: an alarm that is often false is soon ignored.

The counters and the ACL log go back to the server's start. In a monitor, raise the alert when they rise, and not whenever they are above 0. On a cluster, run it on every node.

Some faults leave no mark on the server at all, as you are about to see.
"""

# %% [markdown]
"""
## The incidents

Twelve belong to this lesson, and the six after them draw on lessons 15 to 17. Take them in any order. Allow an estimated ten minutes for each. Open one at the desk below, which stops the shop that was running. Then work in three steps.

1. **Investigate.** Read the health view and the logs, and ask the server in the console. Your `diagnose` may help, but a shop can be broken while it finds nothing. If the shop has several servers, there is a console for each.
2. **Repair.** Change the server's settings or users in the console. Or press a service's **Edit** button, change the file, save it with Ctrl+S, and press **Restart**. Keep the lines that print `done`, `page` and `showing a photo`: the health view and the check count them, to know what was done.
3. **Check.** This restarts every service, and repeats the **trigger**: whatever set the incident off. So a restart alone will not do. A pass comes with the **post-mortem**, which gives the cause, the evidence, the repair, and the alert that would have caught it.

Your changes are kept, even if you come back on another day.
"""

# %%
import lab

lab.desk()

# %% [markdown]
"""
This cell tries your `diagnose` on the shop that is running.
"""

# %%
incident = lab.desk().incident
try:
    print(diagnose(incident.server.client(), incident.channel) or "It finds nothing.")
except NotImplementedError:
    print("Write `diagnose` first, in the exercise above.")

# %% [markdown]
"""
### What a check asks for

A repair that saves one part of the shop by harming another is no repair. So the check tries all of it, which usually takes 5 to 20 seconds, and it gives up after 90. A failure often comes sooner.

The shop must still:

- screen each order for fraud;
- send each order once to each subscriber, which acts on it once;
- bring back, within a few seconds, a subscriber that is cut off;
- show viewers their updates and photos.

And your repair must not:

- raise or remove a limit, or grant a right that is not needed;
- subscribe again, or keep a processor busy, while nothing is wrong;
- keep something that grows for ever, though a subscriber may remember 10,000 orders.

### The desk, from code

| To | Run |
|---|---|
| get the incident that is open | `incident = lab.desk().incident` |
| start one | `incident = lab.incident("surprise me")`, or give one of `lab.incidents()` |
| start a fresh copy, in which the names and the culprit may differ | `lab.incident(name, seed=7)`, with a seed that you have not used for it |
| read more of a log | `print(incident.logs("mailer", lines=30))`, or `"server"` |
| press the buttons | `incident.restart("mailer")`, `incident.check()`, `incident.hint()`, `incident.post_mortem()` |

## Recap

- Ask the server before you read the code: who is subscribed, to what, how far behind they are, and what was refused.
- If a restart helps, you have a clue and not yet a repair. Ask what the restart reset.
- Most of these outages raised no error. To hear of one before a customer does, you need an alert on a number.

Three questions, to see what has stuck:
"""

# %% [markdown] tags=["question"] name="counted-but-idle"
"""
The mailer has sent nothing for an hour. `PUBLISH` still counts it, and its `omem` is 0. What could be wrong?

- [x] Something between it and the server drops the traffic
  The server's bytes leave at once, so it sees a healthy subscriber. Only a heartbeat from the mailer would notice.
- [ ] Its user has lost the right to subscribe to that channel
  The server would have closed its connection, and `PUBLISH` would no longer count it.
- [ ] It subscribed to a name that differs by a capital letter
  That would be another channel, so a `PUBLISH` on the right one would not count it.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap, recap.client() as asking:
    link = lab.relay(recap)
    with link.client().pubsub() as deaf:
        deaf.subscribe("orders")
        deaf.get_message(timeout=5)
        link.go_silent()
        assert asking.publish("orders", "1001") == 1 and deaf.get_message(timeout=0.1) is None
        assert [each["omem"] for each in asking.client_list(_type="pubsub")] == ["0"]

# %% [markdown] tags=["question"] name="restart-helps"
"""
A subscriber goes quiet every few nights, and works again after a restart. During one outage, `CLIENT LIST` shows it connected, with `sub=0` and `psub=0`. What is the likely cause?

- [x] It reconnected, and did not subscribe again
  Subscriptions belong to a connection, and go with it. A restart helps because it runs the first `SUBSCRIBE` again.
- [ ] Its subscription expired after a long silence
  A subscription has no time to live. It lasts as long as its connection.
- [ ] It fell behind, so the server unsubscribed it
  The server never just unsubscribes a slow client. It closes the whole connection.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap, recap.client() as asking:
    forgetful = recap.console()
    forgetful.send("SUBSCRIBE orders")
    forgetful.reconnect()
    lab.wait_until(lambda: asking.publish("orders", "1001") == 0)
    assert str(forgetful.send("PING")) == "PONG" and not asking.client_list(_type="pubsub")

# %% [markdown] tags=["question"] name="one-alert"
"""
You may add just one alert. It must fire for a misspelt channel, for a dead link and for a handler that is stuck. What should it watch?

- [x] Orders published, against orders done
  Only the far end knows whether the work was done. This is what the health view counts.
- [ ] The number that each `PUBLISH` returns
  That catches the misspelling. A dead link and a stuck handler are both still counted.
- [ ] The errors in the subscribers' own logs
  None of the three raises an error, which is why they go unnoticed.
- [ ] The largest `omem` of any subscriber
  Small messages fit in the operating system's buffers for a long while, and a misspelt channel gets none.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap, recap.client() as asking:
    link = lab.relay(recap)
    with link.client().pubsub() as deaf, asking.pubsub() as stuck:
        misspelt = lab.watch(recap, "Orders")
        for each in (deaf, stuck):
            each.subscribe("orders")
            each.get_message(timeout=5)
        link.go_silent()
        assert asking.publish("orders", "1001") == 2 and deaf.get_message(timeout=0.1) is None
        assert {each["omem"] for each in asking.client_list(_type="pubsub")} == {"0"}
        assert misspelt.received == 0

# %% [markdown]
"""
**Challenge.** Run your `diagnose` against a server of your own at work, and write down the alert for each finding. Then compare it with `lab.show.recipe("diagnose")`, a fuller version that visits every node, and gives the evidence for each finding.
"""
