# %% [markdown]
"""
# 14. The incident room: you are on call

Until now you were told what was about to break. Here you get only what a customer would say, and a shop that really is broken.

First, see it healthy. The **checkout** takes orders and publishes them. The **mailer** and the **warehouse** subscribe to those. The **dashboard** shows photos, and follows a parcel for each viewer. Each is a short redis-py program, running as its own process and logged in as its own user. Of the other clients, `website` plays the customers, and `lab` saves your repairs.

The box below is the **health view**: for the last few seconds, how much each service has done of what it should have. Some incidents add a row of their own. `incident.health()` gives the same as a dict.
"""

# %%
import lab

incident = lab.incident("healthy")
incident

# %% [markdown]
"""
## The checklist

Under pressure, work through a list. This one puts the quick and likely first.

| | Step | How | Lesson |
|---|---|---|---|
| 1 | Try the channel by hand. | `PUBSUB CHANNELS` and `NUMSUB`; subscribe to it yourself | [03](03_subscribe_and_publish.ipynb) |
| 2 | Look for a large `omem`. | `CLIENT LIST TYPE pubsub` | [06](06_slow_subscribers.ipynb) |
| 3 | Read the limits. | `CONFIG GET client-output-buffer-limit`, `maxclients`; `INFO stats` | [06](06_slow_subscribers.ipynb) |
| 4 | Check the ACLs. | `ACL LOG`, `ACL GETUSER` | [10](10_access_control.ipynb) |
| 5 | Check that each subscriber has a connection of its own, and no service has dozens. | `CLIENT LIST`, counted by `name` | [09](09_reconnects.ipynb), [13](13_chat_capstone.ipynb) |
| 6 | Kill a connection, and watch it come back. | `CLIENT KILL USER` | [09](09_reconnects.ipynb) |
| 7 | Count the fan-out. | What `PUBLISH` returns, and what it costs in `INFO commandstats`; `PUBSUB NUMPAT`; on a cluster, every node | [03](03_subscribe_and_publish.ipynb), [04](04_sharded_channels.ipynb), [13](13_chat_capstone.ipynb) |
| 8 | Ask whether this job needs a stream. | May it ever lose a message? | [12](12_lists_and_streams.ipynb) |

Here are the steps that only observe. They look at whichever shop is running: run them now, to know what normal looks like, and again during an incident.
"""

# %% tags=["varying"]
from collections import Counter

r = incident.server.client(client_name="you")
listeners = r.pubsub_numsub(*r.pubsub_channels("*:paid"))
print("1.", listeners)

for client in r.client_list(_type="pubsub"):
    print("2.", {field: client[field] for field in ("name", "sub", "psub", "omem")})

print("3.", r.config_get("client-output-buffer-limit", "maxclients"))
print("  ", r.info("stats")["client_output_buffer_limit_disconnections"], "dropped")
print("4.", [entry["reason"] for entry in r.acl_log()])  # "auth", "command", "key" or "channel"
print("5.", r.info("clients")["connected_clients"], Counter(c["name"] for c in r.client_list()))
print("7.", r.pubsub_numpat(), "patterns")

# %% tags=["claim"]
if incident.id == "healthy":
    assert [count for _, count in listeners] == [2] and r.pubsub_numpat() == 0

# %% [markdown]
"""
### Exercise: `diagnose`

Turn those steps into a function that is safe to run on a production server: it may only read. Return the set of findings, which is empty for a healthy server. *About twenty lines.*

| Finding | When |
|---|---|
| `"nobody listens"` | `channel` has no subscriber, and `NUMPAT` is 0 |
| `"slow subscriber"` | a subscriber's `omem` is over 1,000,000 |
| `"no buffer limit"` | the first number after `pubsub`, its hard limit, is 0 |
| `"subscribers dropped"` | the server has disconnected a client for passing its limit |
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
        "subscribers dropped": info["client_output_buffer_limit_disconnections"] > 0,
        "channel refused": any(entry["reason"] == "channel" for entry in client.acl_log(128)),
        "nearly full": info["connected_clients"] > 0.8 * int(config["maxclients"]),
        "too many patterns": patterns > 1000,
    }
    return {name for name, found in findings.items() if found}


# %% [markdown] tags=["why"]
"""
It never publishes, since a test message would reach real subscribers, so it cannot know whether a pattern matches, and gives the benefit of the doubt. An alarm that cries wolf is soon ignored. Counters and the ACL log look back to the server's start, so in a monitor, alert when they rise. On a cluster, run it on every node. Some faults leave no mark on the server at all, as you are about to see.
"""

# %% [markdown]
"""
## The incidents

There are twelve. Their ids say nothing about them, and they can be taken in any order. Allow an estimated ten minutes for each.
"""

# %%
lab.incidents()

# %% [markdown]
"""
This cell starts an incident that you have not solved, and stops the one before. Until you solve it, the cell brings that same one back, even on another day, with your changes to its files and to its server's settings and users. To move on without solving it, put an id in place of `"surprise me"`.

For a fresh copy of an incident, add a `seed=` that you have not used for it, such as `seed=7`. The names, and the culprit, may differ. A seed that you have used resumes that copy.
"""

# %% tags=["varying"]
incident = lab.incident("surprise me")
r = incident.server.client(client_name="you")
incident

# %% tags=["claim"]
assert incident.id in lab.incidents()

# %% [markdown]
"""
**Investigate.** Use this console, `r`, your `diagnose`, and the logs. A shop can be broken while `diagnose` finds nothing. If the shop is on a cluster, `incident.server` is one node, and `incident.cluster.nodes` are all of them.
"""

# %%
incident.server.console()

# %% tags=["varying"]
print(incident.logs(lines=3))  # or incident.logs("mailer", lines=30)

# %% tags=["claim"]
assert "== checkout" in incident.logs()

# %% [markdown]
"""
**Repair.** Change the server's settings from the console, or edit a service: open its file from the folder that the health view names, `incident.folder`, in the file browser on the left, and save it. `incident.restart("mailer")` runs your version. Keep the lines that print `done` and `showing a photo`, since that is how the shop knows what was done.

**Check.** This restarts every service, replays whatever set the incident off, and then tries the whole shop. Each order must be screened for fraud, sent once to each subscriber and done once, a subscriber that is cut off must come back, and viewers must get their updates and photos. Your repair must also do no harm: no limit raised, no spare right, no subscribing again or computing without a cause, and nothing that grows for ever (a service may remember 10,000 orders). So a restart will not do, and nor will a workaround that leaves the cause. A check usually takes 5 to 20 seconds, and gives up after 90. A pass comes with the **post-mortem**: the cause, the evidence, the repair, and the alert that would have caught it.
"""

# %%
# Remove the # from one of these lines, and run this cell.
# incident.check()
# incident.hint()
# incident.post_mortem()

# %% [markdown]
"""
## Recap

- Ask the server before you read the code: who is subscribed, to what, how far behind, and what was refused.
- A restart that helps is evidence, not a repair. Ask what it reset.
- Most of these outages raised no error. Each needs an alert on a number.

**Questions**

1. `PUBLISH` counts a service, its `omem` is 0, and it handles nothing. Which two causes are left?
2. Which one measurement would have caught the most incidents?
"""

# %% [markdown] tags=["answer"]
"""
1. The link is half open, or the service's own reading code is dead or broken.
2. The health view's own: messages sent, against work done at the far end.
"""

# %% [markdown]
"""
**Challenge.** Run your `diagnose` against a server of your own at work, and write down the alert for each finding.

That is the end of the course. The [course map](00_start_here.ipynb) shows what you have left.
"""
