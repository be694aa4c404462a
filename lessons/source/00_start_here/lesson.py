# %% [markdown]
"""
# 00. Start here

In this course you run the messaging of a small online tea shop. You will break it in most of the ways that real systems break, count what was lost, and repair it. You need Python and a few Redis commands, such as `GET` and `SET`.

Nothing here is simulated. Click the cell below and press **Shift+Enter**, which runs it and moves on to the next. It starts a real server that belongs to this notebook alone, and a listener that waits for the shop's news.
"""

# %%
import lab

server = lab.server()
news = lab.watch(server, "shop:news")
news

# %% [markdown]
"""
Now send some news, and watch the box above. `r` is an ordinary [redis-py](https://redis.readthedocs.io) client, the same one that you would use at work. There you would write `redis.Redis(host=..., port=..., username=..., password=...)`, and `server.client()` makes just that call, with this server's details.
"""

# %%
r = server.client()
r.publish("shop:news", "The shop is open!")

# %% [markdown]
"""
That is Pub/Sub, short for publish and subscribe. You **published** a message on a **channel**, which is just a name, here `shop:news`. The server passed it to the **subscriber**, the connection that had asked to hear that channel. There was one of those, so `publish` returned 1. Change the text and run the cell again.

The server is Valkey, an open-source fork of Redis. Every lesson runs on both, and says so where they differ.
"""

# %% tags=["claim"]
lab.wait_until(lambda: news.received)
assert news.messages[0].channel == b"shop:news"

# %% [markdown]
"""
## A prediction

A result is easier to remember if you have first guessed at it, even if your guess was wrong. So before an experiment, the course asks what you expect. Pick an answer and press **Lock it in**. Then run the experiment, and the folded cell after it.
"""

# %% [markdown] tags=["predict"] name="get-a-channel"
"""
The shop publishes two messages on the channel `shop:news`, and a subscriber hears both. Then someone runs `GET shop:news`. What does that return?

- [x] `None`, as for a missing key
  `GET` returned `None`.
- [ ] The text of the latest message
  That is how `SET` behaves. Publishing does not write to a key.
- [ ] A `WRONGTYPE` error
  `GET` does say that of a list or a hash. But a channel is not a type of key.
"""

# %%
r.publish("shop:news", "Green tea is back")
r.publish("shop:news", "We close at six")

stored = r.get("shop:news")  # GET shop:news
print(stored)

# %% tags=["observe"]
f"`GET` returned `{stored!r}`."

# %% [markdown] tags=["answer"]
"""
A channel's name looks like a key's, but the two have nothing to do with each other. A key is a place where a value is kept. A channel is only a name by which publishers and subscribers find one another, and you never have to create it.
"""

# %% [markdown]
"""
## A console

Sometimes it is quicker to talk to the server yourself. The cell below opens a terminal on one connection to it. Click the terminal's bottom line, type `PUBLISH shop:news "Olá!"` and press Enter. The message appears in the first box of this notebook.

Then tick **Bytes**, to see what really went over the connection. Those bytes follow a protocol called RESP, and "RESP2" in the title is its version. The two buttons are for later lessons, in which a console gets logged out or cut off.
"""

# %%
console = server.console()
console.send("PING")
console

# %% [markdown]
"""
## An exercise

An exercise is a function for you to finish. The last line of its cell, `lab.check(...)`, tries your function on a fresh server, and shows a **verdict**: what it tried, and what happened.

Run the cell once as it is. Then replace `raise NotImplementedError` with your answer, and run it again. Get it wrong on purpose, too: the verdicts are part of the course.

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
If you are stuck, use the buttons on the verdict. Each exercise has three hints: a nudge, a method, and nearly the answer. After a pass, press **Compare yours with ours**, to read why we wrote it as we did. An instructor's edition may leave out our answers, the last hint, and the **recipes**, which are longer answers to copy into your own work.

Your answer need not look like ours. Any answer that behaves correctly passes, even an `async def`, which is then given asyncio clients.

## How a lesson works

| When you | Then |
|---|---|
| miss a prediction or a question | Read the reply, and go on. It comes back for another try, under the map in this notebook. |
| wonder "what if" | Change the cell and run it again. Your notebook is saved each time, and each answer that you check is kept in `answers/`. |
| come back another day | The course opens where you stopped. The server has gone: it lives as long as the notebook's Python process, its **kernel**. Press **Carry on**, above the notebook, to run again the cells that you had run. |
| have made a mess | Run the lesson again from its first cell, which replaces the server with a clean one. |
| have a cell that will not stop | Press ■ in the toolbar. The server survives. |
| want the original notebook back | Press **Reset this lesson**, at its end. Your version is kept in `backups/`, and your passes stay. |
| want to hand in your work, or take it home | Run `!pubsub-lab pack` in a cell, and download `my-work.zip`. |
| are done | Choose **File ▸ Shut Down**. Every server stops with it. |

## The course

Each lesson answers one question. Its **core** does that, with one exercise and a recap. The other exercises, and most of what goes wrong in production, come under "Going further", which you may skip. From lesson 14 on there are also **incidents**: the whole shop runs with one fault in it, for you to find and repair.

The map below shows where you stand, and estimates how long each lesson takes. Choose a route on it, and **Continue** will follow that route. Every lesson starts its own server, so you can also skip about, but take [03](03_subscribe_and_publish.ipynb) before any that follow it. If Pub/Sub is new to you, begin with [01](01_why_pubsub.ipynb), which says what it is for.
"""

# %%
import lab

lab.progress()

# %% [markdown]
"""
## Review

Each question that you miss waits here. Come back after a day or two, when you have had time to forget, and see whether it has stuck.
"""

# %%
import lab

lab.review()

# %% [markdown]
"""
## In a class

Your passes, attempts, kinds of mistake, hints and answers to questions are kept in `progress.json`. The instructor sees them if you hand that file in, or if you work on the class's server. `my-work.zip` holds it, with your notebooks and answers.

If you are given a code, `lab.join(code, name)` sends your progress and votes to the class's board, and never your code, until you run `lab.leave()`.
"""
