# %% [markdown]
"""
# 00. Start here

In this course you run the messaging of a small online tea shop. You will break it in most of the ways that real systems break, count what was lost, and repair it. You need Python and a few Redis commands, such as `GET` and `SET`.

Nothing here is simulated. Click the cell below and press **Shift+Enter**: it starts a real server that belongs to this notebook alone, and a subscriber that listens for the shop's news.
"""

# %%
import lab

server = lab.server()
news = lab.watch(server, "shop:news")
news

# %% [markdown]
"""
Now send some news, and watch the box above. `r` is an ordinary [redis-py](https://redis.readthedocs.io) client, the same one that you would use at work.
"""

# %%
r = server.client()
r.publish("shop:news", "The shop is open!")

# %% [markdown]
"""
That is Pub/Sub. You **published** a message on a **channel**, and the server passed it to the one **subscriber** that was listening, which is why `publish` returned 1. Change the text and run the cell again.

The server is Valkey, an open-source fork of Redis. Every lesson runs on both, and says so where they differ.
"""

# %% tags=["claim"]
lab.wait_until(lambda: news.received)
assert news.messages[0].channel == b"shop:news"

# %% [markdown]
"""
## A console

This is a terminal on one connection to the same server. Click its bottom line, type `PUBLISH shop:news "Olá!"` and press Enter. Then tick **Bytes** to see what went over the wire. "RESP2" in its title is the version of the protocol that it speaks.
"""

# %%
console = server.console()
console.send("PING")
console

# %% [markdown]
"""
## An exercise

An exercise is a function for you to finish. The last line of its cell, `lab.check(...)`, tries your function on a fresh server and tells you what happened. Run the cell once as it is, then write the function. Get it wrong on purpose, too: the feedback is part of the course.

### Exercise: `announce`

Publish `text` on the channel `shop:news`, using the `client` that you are given, and return the number that `publish` returns. *One line.*
"""


# %% tags=["stub"]
def announce(client, text):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. You have sent a message already, in the second code cell. Look at what it called.
2. `client.publish(channel, message)` sends a message, and its result is the number you need.
3. One line will do: `return client.publish("shop:news", ...)`. What replaces the dots?
"""


# %% tags=["solution"]
def announce(client, text):
    return client.publish("shop:news", text)


# %% [markdown] tags=["why"]
"""
The function uses the `client` that it was given, not the notebook's `r`, so it works on whichever server the caller has. That is how the check can try it on a fresh one, and how you would test it at work.
"""

# %% [markdown]
"""
Each exercise has three hints: a nudge, a method, and nearly the answer. `lab.solution` shows an answer with the reasons for it, and is worth reading after you pass. Any answer that behaves correctly passes, `async def` included: it is then given asyncio clients.

## How a lesson works

| When you | Then |
|---|---|
| meet a **Predict** box | Decide on an answer before you run the next cell. A wrong guess is what makes it stick. |
| wonder "what if" | Change the cell and run it again. Your notebook is saved each time, and each answer that you check is kept in `answers/`. |
| come back another day | The course opens where you stopped. The server has gone: it lives as long as the notebook's Python process, its **kernel**. Press **Carry on**, above the notebook, to run again the cells that you had run. |
| have made a mess | Run the lesson again from its first cell, which replaces the server with a clean one. |
| have a cell that will not stop | Press ■ in the toolbar. The server survives. |
| want the original notebook back | Run `!pubsub-lab reset 00` in a cell, with the lesson's number. Your version is kept in `backups/`, and your passes stay. |
| are in a class | Your passes, attempts, kinds of mistake and hints are kept in `progress.json`. The instructor sees them if you hand that file in, or if you work on the class's server. To hand in your work or take it home, run `!pubsub-lab pack` in a cell, and download `my-work.zip`, which holds your notebooks and answers too. |
| are done | Choose **File ▸ Shut Down**. Every server stops with it. |

## The course

Each lesson answers one question. Its **core** takes an estimated 25 minutes and includes the first exercise; the other exercises, and most of what goes wrong in production, come under "Going further". This map shows where you stand, and follows your passes while this notebook is open.
"""

# %%
import lab

lab.progress()

# %% [markdown]
"""
Every lesson starts its own server, so you can skip about, but take [03](03_subscribe_and_publish.ipynb) before any that follow it. Three routes:

| Route | Lessons | For you if |
|---|---|---|
| **Essentials** | The cores of [01](01_why_pubsub.ipynb), [03](03_subscribe_and_publish.ipynb), [06](06_slow_subscribers.ipynb), [09](09_reconnects.ipynb) and [12](12_lists_and_streams.ipynb) | you are about to use Pub/Sub for the first time |
| **The whole course** | All of them, in order | you will design or review systems that rely on it |
| **On call** | [03](03_subscribe_and_publish.ipynb), [06](06_slow_subscribers.ipynb), [09](09_reconnects.ipynb) and [10](10_access_control.ipynb), then the incidents in [14](14_incident_room.ipynb), a few of which draw on 04, 08 and 13 | it is in production, and you carry the pager |

Next: [01. Why Pub/Sub](01_why_pubsub.ipynb).
"""
