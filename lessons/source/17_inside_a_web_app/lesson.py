# %% [markdown]
"""
# 17. Inside a web app: why do only some visitors get the update?

The shop's product page shows a live price. On your laptop, it changes in every open tab at once. In production, the price of Sencha went up an hour ago, and two visitors in three still see the old one.

The page gets its updates as **server-sent events**. That is an HTTP response which never ends. For each update, the web server writes a line such as `data: 480`, and the browser passes it to the page.

Here is the shop's side of that. Each visitor has a queue, and `tell` puts a price into all the queues. It goes through the **event loop**, which is asyncio's scheduler, so that any thread may call it.
"""

# %%
import asyncio

import lab

server = lab.server()
r = server.client()


class Visitors:
    def __init__(self):
        self.queues = {}

    def tell(self, price):
        for queue, loop in list(self.queues.items()):
            loop.call_soon_threadsafe(queue.put_nowait, price)

    async def stream(self):
        queue = asyncio.Queue()
        self.queues[queue] = asyncio.get_running_loop()
        try:
            while (price := await queue.get()) is not None:  # None ends the stream
                yield b"data: " + price + b"\n\n"
        finally:
            del self.queues[queue]


# %% [markdown]
"""
The application has two routes. A visitor's browser sends `GET /prices`, and gets the stream. The shop's staff send `POST /prices`, which hands the new price to a function called `announce`.

We use Starlette, the framework on which FastAPI is built. Both make **ASGI** applications, which is Python's standard form for a web application that uses asyncio.
"""

# %%
from starlette.applications import Starlette
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route


def shop_app(visitors, announce, lifespan=None):
    async def follow(request):
        return StreamingResponse(visitors.stream(), media_type="text/event-stream")

    async def change(request):
        return JSONResponse(await announce(await request.body()))

    routes = [Route("/prices", follow), Route("/prices", change, methods=["POST"])]
    return Starlette(routes=routes, lifespan=lifespan)


# %% [markdown]
"""
On your laptop, one process runs all that. In production, the web server gunicorn starts a **master** process, which serves nobody, and has nothing to do with replicas. The master starts several **workers**. Each is a process with its own copy of the application, which it serves by means of uvicorn.

`lab.web` runs a function of yours under a real gunicorn, with three workers. Which worker takes a visitor is normally chance. So the lab gives each worker a port of its own, and sends one visitor to each.

In the shop's first version, `announce` simply tells the visitors.
"""


# %%
def first_shop():
    visitors = Visitors()

    async def announce(price):
        visitors.tell(price)

    return shop_app(visitors, announce)


with lab.web(server, first_shop) as site:  # gunicorn --workers 3 ... "shop:first_shop()"
    site.post_price(480, worker="A")  # POST /prices
    picture, shown = site.picture(), site.shown

picture

# %% tags=["claim"]
assert shown == {"A": "480", "B": None, "C": None}

# %% [markdown]
"""
There is the fault. Worker A took the request, and told every visitor that it knows of. But workers share no variables, so B and C never learned of the change.

## A listener in every worker

This is a job for Pub/Sub. The worker that takes the request only publishes the price. Every worker runs a **listener**, which is a thread or a task that reads a subscription. Each listener tells its own worker's visitors.

So a worker needs just one subscription, however many visitors it has. First, the publishing half. The lab puts the server's address in the environment, as a hosting platform would.
"""

# %%
import os

import redis
import redis.asyncio


def price_publisher():
    client = redis.asyncio.Redis.from_url(os.environ["REDIS_URL"])
    return lambda price: client.publish("prices", price)  # PUBLISH prices 480


# %% [markdown]
"""
The obvious place to start the listener is where the application is made. This version starts a thread there, with `run_in_thread` from lesson 03.
"""


# %%
def threaded_shop():
    visitors = Visitors()
    client = redis.Redis.from_url(os.environ["REDIS_URL"])
    pubsub = client.pubsub()
    pubsub.subscribe(prices=lambda message: visitors.tell(message["data"]))  # SUBSCRIBE prices
    pubsub.get_message(timeout=5)
    pubsub.run_in_thread(sleep_time=1, daemon=True)

    app = shop_app(visitors, price_publisher())
    app.state.keep = client, pubsub  # redis-py closes them if they are dropped
    return app


with lab.web(server, threaded_shop) as site:
    print("PUBLISH returned", counted := site.post_price(480))
    picture, shown = site.picture(), site.shown

picture

# %% tags=["claim"]
assert counted == "3" and set(shown.values()) == {"480"}

# %% [markdown]
"""
Every visitor has the price. Each worker has a subscribed connection of its own, and a second thread that reads it.

The master creates each worker by a **fork**, in which the operating system makes a copy of a running process. So far it has forked first, and each worker has then made the application for itself.

Some weeks later, the shop adds gunicorn's option `--preload`, to save memory. That reverses the order: the master makes the application once, and forks afterwards.
"""

# %% [markdown] tags=["predict"] name="with-preload"
"""
A web application subscribes, and starts a listener thread, at the moment when it is made. With `gunicorn --preload`, the master makes it once, and then forks three workers. Each worker has one visitor. A price is published. Which visitors get it?

- [x] None of the three visitors
  `PUBLISH` returned 1, and 0 of the 3 visitors got the price.
- [ ] All three of the visitors
  That would need a running listener in each copy. A fork does not copy everything.
- [ ] One visitor, chosen by chance
  The workers do share one connection, so they would compete for its messages if they read it. They do not read it.
- [ ] The publishing worker's visitor
  Publishing tells no visitor by itself. Even that worker depends on a listener.
"""

# %%
with lab.web(server, threaded_shop, preload=True) as site:  # gunicorn --preload ...
    preload_count = site.post_price(480)
    picture, after_preload = site.picture(), list(site.shown.values())
    holders = site.subscriptions()

picture

# %% tags=["claim"]
assert len(holders["master"]) == 1 and all(each == holders["master"] for each in holders.values())
assert "Master: 2 threads" in repr(picture) and repr(picture).count(": 1 thread;") == 3

# %% tags=["observe"]
f"`PUBLISH` returned {preload_count}, and {after_preload.count('480')} of the {len(after_preload)} visitors got the price."

# %% [markdown] tags=["answer"]
"""
A fork copies a process's memory and its open connections. Of its threads, it copies only the one that asked for the fork.

So the listener is still running, but only in the master, which has no visitors. It reads the price, and tells nobody. Nothing raises, and `PUBLISH` even counts a subscriber.
"""

# %% [markdown]
"""
Compare this picture with the one before. Only the master has a second thread, and all four processes hold the same connection.

| Made before the fork | What a worker has |
|---|---|
| variables, such as a cache of prices | a copy, which nobody else updates |
| a thread | nothing that runs |
| a subscribed connection | the very same connection. If several processes read it, they would take bytes from each other. |
| a client that has not yet connected | a copy, which is safe to use |

## Starting in the right place

The listener must start in each worker, after the fork. ASGI has a place for that, called the **lifespan**. It is a function of yours that each worker runs in its own event loop. The part before its `yield` runs before the worker takes any request, and the part after it runs when the worker stops.

The decorator `asynccontextmanager` turns such a function into something that `async with` can use, which is what Starlette expects. This one subscribes, and leaves the reading to a task. `pubsub.run()` is the asyncio form of `run_in_thread`: it reads for ever, and calls each channel's handler.
"""

# %%
import contextlib


@contextlib.asynccontextmanager
async def listening(handlers):
    client = redis.asyncio.Redis.from_url(os.environ["REDIS_URL"])
    async with client, client.pubsub() as pubsub:
        await pubsub.subscribe(**handlers)
        await pubsub.get_message(timeout=5)  # the confirmation
        listener = asyncio.create_task(pubsub.run())
        yield  # the worker serves its visitors
        listener.cancel()
        await asyncio.wait([listener])


def lifespan_shop():
    visitors = Visitors()
    handlers = {"prices": lambda message: visitors.tell(message["data"])}
    return shop_app(visitors, price_publisher(), lifespan=lambda app: listening(handlers))


# %% [markdown]
"""
This site has `--preload` too. It stays running, on a server of its own, so that you can operate it.
"""

# %%
live = lab.web(lab.server(name="live"), lifespan_shop, preload=True)
live.post_price(480)
live

# %% tags=["claim"]
assert set(live.shown.values()) == {"480"}
holders = live.subscriptions()
assert not holders.pop("master") and len(set.union(*holders.values())) == 3

# %% [markdown]
"""
| Try | And notice |
|---|---|
| **New price**, on each worker in turn | All the visitors get it, whichever worker takes the request. |
| **Crash** | gunicorn forks a new worker, whose lifespan subscribes. Its visitor has nothing until the next price, because a channel keeps no history. |
| In the cell, put `threaded_shop` in place of `lifespan_shop`, and run it | No price gets through, and a crash does not help. The new worker is forked from the same master. |

You can edit any of the application's functions too. Run the cell that you changed, and then the site's cell. `print(live.logs())` shows what the workers have written. A mistake in a handler does not appear even there, and the visitors simply get nothing. The exercise mends that, and "Going further" shows it happen.

### Exercise 1: `listen_while_serving`

`listening` has two weaknesses. One exception in a handler ends its task for good, and in silence. And if an exception arrives at the `yield`, the lines after it never run, unless they are in a `finally`, as in `Visitors.stream`.

Write a sturdier version, to be used as `async with listen_while_serving(client, channels, on_message):`. The `client` is an asyncio one, and `channels` is a list of names.

- All the channels are subscribed, and confirmed, before the block begins.
- While the block runs, call the plain function `on_message(channel, payload)`, both bytes, for each message.
- If `on_message` raises, carry on with the next message.
- When the block ends, leave no task running and no subscription.
- The same holds when the block raises, and its exception must still come out.

*About fifteen lines.*
"""

# %% tags=["stub"]
import asyncio
import contextlib


@contextlib.asynccontextmanager
async def listen_while_serving(client, channels, on_message):
    raise NotImplementedError
    yield


# %% [markdown] tags=["hints"]
"""
1. Start from `listening`. In place of `pubsub.run()`, give the task a reading loop of your own, so that you can put a `try` inside it.
2. The loop is `async for message in pubsub.listen():`, and it skips whatever is not of the type `message`. An exception in the block is raised at your `yield`, so the tidying belongs in a `finally`.
3. Inside `async with client.pubsub() as pubsub:`, subscribe to `*channels`, and read a confirmation. Make the task. Then `try: yield`, and `finally:` cancel the task and wait for it.
"""

# %% tags=["solution"]
import asyncio
import contextlib
import logging


@contextlib.asynccontextmanager
async def listen_while_serving(client, channels, on_message):
    async def read(pubsub):
        async for message in pubsub.listen():
            if message["type"] == "message":
                try:
                    on_message(message["channel"], message["data"])
                except Exception:
                    logging.getLogger(__name__).exception("Skipped a message")

    async with client.pubsub() as pubsub:
        await pubsub.subscribe(*channels)
        await pubsub.get_message(timeout=None)
        listener = asyncio.create_task(read(pubsub))
        try:
            yield
        finally:
            listener.cancel()
            await asyncio.wait([listener])


# %% [markdown] tags=["why"]
"""
One `SUBSCRIBE` takes effect for all its channels at once, so the first confirmation is enough. The loop skips the others. Since that confirmation is read before the `yield`, a worker takes no visitor until it can hear.

`except Exception` lets a cancellation through, so the task can still be stopped. It is stopped before the `PubSub` closes, so that it never reads a closed connection.

This listener does not mend a broken connection. At work, let the task run a subscriber that does, such as `lab.show.recipe("resilient_subscriber_async")`.
"""

# %% [markdown]
"""
## Going further

### Publishing from synchronous code

Not all of the shop uses asyncio. Its stock page is an ordinary function, which cannot `await`. A tempting way to publish from there is to borrow the application's asyncio client, and wrap each call in `asyncio.run`. That function makes an event loop, runs one thing in it, and closes it.
"""

# %% [markdown] tags=["predict"] name="borrowed-client"
"""
Synchronous code has one `redis.asyncio` client, made with `from_url`. Four times in a row, it calls `asyncio.run(client.publish(...))`. Each of those calls makes a new event loop, and closes it afterwards. Which calls work?

- [x] The first and the third
  The four calls: worked, failed, worked, failed.
- [ ] The first, and no other
  The second does fail. But a failure makes redis-py throw that connection away.
- [ ] All four of the calls
  The client keeps its connection between calls, and that connection is tied to something that has gone.
- [ ] None of the calls
  A client needs no loop until it connects, so the first call finds nothing wrong.
"""


# %%
def four_publishes():
    borrowed, results = redis.asyncio.Redis.from_url(server.url), []
    for _ in range(4):
        try:
            asyncio.run(borrowed.publish("stock", 12))  # PUBLISH stock 12
            results.append("worked")
        except RuntimeError as error:
            print("RuntimeError:", error)
            results.append("failed")
    return results


# The notebook has an event loop running already, so we use a thread, which has none.
four_calls = await asyncio.to_thread(four_publishes)

# %% tags=["observe"]
f"The four calls: {', '.join(four_calls)}."

# %% [markdown] tags=["answer"]
"""
An asyncio connection belongs to the event loop in which it was opened. The first call opens one, and leaves it in the client for next time. Then its loop closes.

The second call picks up that connection, fails, and discards it. So the third starts afresh, and the pattern repeats. A test that publishes only once will never see it.
"""

# %% [markdown]
"""
So keep each asyncio client to one event loop. Give synchronous code a synchronous client, `redis.Redis`, and share that one throughout the process. Threads can use it at the same time, since each command borrows a connection of its own.

That client is safe across a fork too. It notices that it is in a new process, and opens new connections for its commands. It does not do that for a `PubSub` that has already subscribed.

Do not call it directly from an `async def`, though, because every visitor of that worker would wait while it does. `asyncio.to_thread` moves the call to a thread. Here are four at once, through one client. Nobody is subscribed, so each returns 0.
"""

# %%
await asyncio.gather(*(asyncio.to_thread(r.publish, "stock", 12) for _ in range(4)))

# %% [markdown]
"""
### Ready should mean "listening"

A platform such as Kubernetes keeps asking each copy of the shop whether it is **ready**, and sends visitors only to those that say yes. A worker that cannot hear prices should say no.

The lifespan covers the start, because a worker answers nothing until it has subscribed. But a listener can die later, as the one in `listening` does when a handler raises.
"""

# %% [markdown] tags=["predict"] name="three-readiness-tests"
"""
A worker's listener is an asyncio task that runs `pubsub.run()`. A handler raises, which ends the task. The worker has three tests of its health: its client's `PING` is answered, `pubsub.subscribed` is true, and a `PUBLISH` on the channel counts a subscriber. Which of them now fail?

- [x] None of the three tests
  The tests that fail: none.
- [ ] Only `pubsub.subscribed`
  That flag says that the `PubSub` has asked for a subscription. It knows nothing of who reads it.
- [ ] Only the count from `PUBLISH`
  The server counts an open, subscribed connection. It cannot see that the task has ended.
- [ ] The flag and the count
  Both would change if the `PubSub` were closed. A task that dies closes nothing.
"""

# %%
async with server.async_client() as client, client.pubsub() as pubsub:
    await pubsub.subscribe(counts=lambda message: int(message["data"]))
    await pubsub.get_message(timeout=5)
    listener = asyncio.create_task(pubsub.run())
    await client.publish("counts", "twelve")
    await asyncio.wait([listener], timeout=10)
    print("The listener died of", repr(listener.exception()))

    health = {
        "PING": await client.ping(),
        "subscribed": pubsub.subscribed,
        "PUBLISH": await client.publish("counts", 12),
    }

health

# %% tags=["observe"]
f"The tests that fail: {', '.join(name for name in health if not health[name]) or 'none'}."

# %% [markdown] tags=["answer"]
"""
The server is up, and the connection is open and subscribed. That is all that the three tests look at. None of them asks whether anything reads the connection.

Asking whether the task has ended would catch this fault. It would still miss a task that is stuck, or a link that silently drops everything.
"""

# %% [markdown]
"""
One test covers all those faults: send yourself a message, and see whether it arrives. That is a **probe**. The worker's listener also subscribes to a channel that is the worker's alone. To answer "are you ready?", the worker publishes there, and waits for its listener to hear.

The waiting takes two tools of asyncio. An `asyncio.Event` is like a `threading.Event`, except that a task can `await` it. `asyncio.timeout` puts one time limit on a whole block, and raises `TimeoutError` when it runs out.
"""

# %%
arrived = asyncio.Event()

for attempt in "Before it is set", "After it is set":
    try:
        async with asyncio.timeout(0.1):
            print(f"{attempt}:", await arrived.wait())
    except TimeoutError:
        print(f"{attempt}: TimeoutError")
    arrived.set()

# %% [markdown]
"""
### Exercise 2: `ReadinessProbe`

Write the class that answers the question. It is made with an asyncio client and the worker's own channel. The listener is not your concern: it calls your method `heard(payload)`, with bytes, for each message on that channel.

- `await probe.ready(timeout)` publishes one message on the channel. It returns `True` as soon as that message has been heard.
- It returns `False` if the message has not been heard after `timeout` seconds.
- Only this call's own message counts. A late one from an earlier call does not, and nor does any other. Those may be any bytes, and not only text.
- The message may be heard even before `publish` has returned.
- Several calls may be waiting at once.
- If the server cannot be reached, or does not answer, return `False` within the same time limit. Do not raise.

*About fifteen lines.*
"""

# %% tags=["stub"]
import asyncio
import secrets

import redis


class ReadinessProbe:
    def __init__(self, client, channel):
        raise NotImplementedError

    def heard(self, payload):
        raise NotImplementedError

    async def ready(self, timeout):
        raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. How can `heard` tell which call a message belongs to? Give each call a payload of its own, such as `secrets.token_hex().encode()`.
2. Keep a dict from each waiting call's payload to an `asyncio.Event`. Put the entry in before you publish. `heard` sets the event, if the payload is in the dict.
3. Put both the `publish` and the wait inside `async with asyncio.timeout(timeout):`. Return `False` on `except (TimeoutError, redis.RedisError):`, and remove the entry in a `finally`.
"""

# %% tags=["solution"]
import asyncio
import secrets

import redis


class ReadinessProbe:
    def __init__(self, client, channel):
        self.client, self.channel, self.waiting = client, channel, {}

    def heard(self, payload):
        if payload in self.waiting:
            self.waiting[payload].set()

    async def ready(self, timeout):
        token = secrets.token_hex().encode()
        self.waiting[token] = arrived = asyncio.Event()
        try:
            async with asyncio.timeout(timeout):
                await self.client.publish(self.channel, token)
                return await arrived.wait()
        except (TimeoutError, redis.RedisError):
            return False
        finally:
            del self.waiting[token]


# %% [markdown] tags=["why"]
"""
The message takes the same way as a price: through the server, down the subscribed connection, and into the listener. So whatever would stop a price also stops the probe. The time limit includes the `publish`, since a server that hangs would otherwise hang the answer.

At work, serve it as `GET /ready`, with the status 503 for `False`. If you add that route to the live site, `live.request("A", "GET", "/ready")` will try it.

Choose the channel's name in the lifespan, since a name chosen before the fork is the same in every worker. One request reaches only one worker, so it takes several to try them all.

Think before you let it turn visitors away. When the server is down, every worker says no at once, and you may prefer a page with an old price to no page.
"""

# %% [markdown]
"""
### Stopping in time

To deploy without a break, a platform makes a **rolling restart**: it starts a new copy of the shop, waits until that is ready, and only then stops an old one.

It asks the old copy to stop with the signal `SIGTERM`, and allows it a **grace period** in which to finish its work. Whatever is still running after that is killed. gunicorn treats its workers in the same way, and allows 30 seconds by default. We will allow one.
"""

# %% [markdown] tags=["predict"] name="on-sigterm"
"""
A uvicorn worker has a visitor on an endless stream of server-sent events. The last part of its lifespan stops the listener and closes the subscription. gunicorn sends the worker `SIGTERM`, and allows it a grace period. How does the worker end?

- [x] It is killed when the grace period ends
  Of 3 workers, 0 finished, and 3 were killed.
- [ ] It runs the lifespan's end, and then exits
  That is the last step of stopping. Something else has to finish before it.
- [ ] It hangs up on the visitor, and exits
  A graceful stop exists so that no response is cut short. To uvicorn, the stream is a response like any other.
"""

# %%
with lab.web(server, lifespan_shop, preload=True, grace=1) as site:  # --graceful-timeout 1
    endings = list(site.shut_down().values())  # kill -TERM

endings

# %% tags=["claim"]
assert "Waiting for application shutdown" not in site.logs()

# %% tags=["observe"]
f"Of {len(endings)} workers, {endings.count('finished')} finished, and {endings.count('killed')} were killed."

# %% [markdown] tags=["answer"]
"""
uvicorn stops in three steps. It takes no new connections, it waits for every response to finish, and then it runs the end of the lifespan.

An endless stream never finishes. So each old worker uses up its whole grace period, and is killed before any of your tidying has run.
"""

# %% [markdown]
"""
The streams must end first, so the end of the lifespan is too late to end them. Do it when the signal arrives. uvicorn has its own handler for `SIGTERM`, so ours ends the streams and then calls that one.

Ending a stream costs little. A browser opens it again by itself a few seconds later, and reaches a new worker.
"""

# %%
import signal


def end_streams_on_sigterm(visitors):
    uvicorns_handler = signal.getsignal(signal.SIGTERM)

    def on_sigterm(*details):
        visitors.tell(None)
        uvicorns_handler(*details)

    signal.signal(signal.SIGTERM, on_sigterm)


def graceful_shop():
    visitors = Visitors()

    def lifespan(app):
        end_streams_on_sigterm(visitors)
        return listening({"prices": lambda message: visitors.tell(message["data"])})

    return shop_app(visitors, price_publisher(), lifespan)


# %% [markdown]
"""
Here is a whole rolling restart, with two workers in each copy. For a while, both copies are subscribed. That overlap is what makes sure that there is always a worker that hears.
"""

# %%
with lab.web(server, graceful_shop, workers=2, preload=True, name="old") as old:
    with lab.web(server, graceful_shop, workers=2, preload=True, name="new") as new:
        print("With both running, PUBLISH counts", during := new.post_price(480))
        print("The old workers:", graceful := old.shut_down())
        print("Afterwards, PUBLISH counts", afterwards := new.post_price(490))

# %% tags=["claim"]
assert (during, afterwards) == ("4", "2") and set(graceful.values()) == {"finished"}
assert old.logs().count("Application shutdown complete") == 2

# %% [markdown]
"""
The old workers finished by themselves, with no need of their 30 seconds.

Two gaps remain. A stream that begins just after the signal is not told to end, so at work, also set a flag that ends new streams at once. And a visitor can miss a price between one stream and the next. The challenge at the end deals with that.

### Asking every worker

How many visitors are watching? Each worker knows only its own, and a request reaches only one worker. So publish the question, and let every worker reply.

As in [lesson 05](05_subscriber_context_and_resp3.ipynb), the question names a reply channel, on which the asker listens. What is new is that many will reply. Here is a shop whose workers answer.
"""

# %%
import json


def answering_shop():
    visitors = Visitors()
    client = redis.asyncio.Redis.from_url(os.environ["REDIS_URL"])

    async def on_question(message):
        reply_to = json.loads(message["data"])["reply_to"]
        await client.publish(reply_to, len(visitors.queues))

    handlers = {"workers:ask": on_question}
    return shop_app(visitors, price_publisher(), lambda app: listening(handlers))


# %% [markdown]
"""
The asker must know when to stop waiting, and nobody keeps a list of the workers. But `PUBLISH` returns the number of subscriptions that it reached. So subscribe to the reply channel, ask, and then read that many replies.
"""

# %% [markdown] tags=["predict", "number"] name="replies-awaited"
"""
Three workers subscribe to `workers:ask`, and each replies once to every question. A colleague is watching the traffic with `PSUBSCRIBE workers:*`. You publish a question, and wait for as many replies as `PUBLISH` counted. How many of those replies never come?

- [x] 1
  1 never came: `PUBLISH` counted 4, and 3 replied.
- [ ] 0
  All three workers do reply. But the server cannot tell a worker from someone who only watches.
- [ ] 3
  Watching takes nothing away. Each worker still gets its own copy of the question.
"""

# %%
with lab.web(server, answering_shop, preload=True), r.pubsub() as inbox:
    colleague = lab.watch(server, patterns="workers:*")  # PSUBSCRIBE workers:*
    inbox.subscribe("replies:1")  # SUBSCRIBE replies:1
    inbox.get_message(timeout=5)

    question = json.dumps({"question": "visitors", "reply_to": "replies:1"})
    awaited = r.publish("workers:ask", question)  # PUBLISH workers:ask '{"question": ...}'
    reads = [inbox.get_message(timeout=5 if number < 3 else 0.3) for number in range(awaited)]

worker_replies = [message["data"] for message in reads if message]
print("PUBLISH counted", awaited, "and the replies were", worker_replies)

# %% tags=["claim"]
assert worker_replies == [b"1"] * 3

# %% tags=["observe"]
f"{awaited - len(worker_replies)} never came: `PUBLISH` counted {awaited}, and {len(worker_replies)} replied."

# %% [markdown] tags=["answer"]
"""
The count includes every matching subscription, whether or not a reply will come from it. A watcher is counted, and so is a worker whose listener has died.

So the count can tell you when you have everything, but it cannot promise that you will. You also need a deadline, and a way to say that the result is incomplete.
"""

# %% [markdown]
"""
The count can also be too low. It covers only the node that you published on, and leaves out subscribers on a replica, or on another node of a cluster. If you use those, have each worker register itself in a key, and count the entries.

A reply that comes after its deadline must not be taken for an answer to the next question. So give each question a new reply channel, such as `f"replies:{secrets.token_hex()}"`. A late reply then reaches nobody.

### Exercise 3: `ask_every_worker`

Write the asker, with an asyncio client. Publish once on `workers:ask`, a JSON object with two keys: `"question"`, and `"reply_to"`, which names a channel. Each worker publishes at most one reply there. Return the pair `(replies, missing)`: a list of the replies' payloads, as bytes, and the number that did not come.

- Expect as many replies as `PUBLISH` counted. Return as soon as you have them, which is at once if it counted nobody.
- Every reply counts, even one that is empty or the same as another.
- Miss no reply, however quickly it comes.
- Once `timeout` seconds have passed in all, return what you have. As in lesson 03, work out the deadline once.
- Take no reply to another question, whether that was asked earlier or is being asked at the same time, by this process or by another.
- Leave no subscription behind.

*About fifteen lines.*
"""

# %% tags=["stub"]
import json
import secrets
import time


async def ask_every_worker(client, question, timeout):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. The order matters: make up a reply channel, subscribe to it, read the confirmation, and only then ask.
2. Keep what `publish` returns. Read until you have that many messages, or the deadline has passed, and give each read only the time that is left.
3. Inside `async with client.pubsub() as inbox:`, loop `while len(replies) < expected and (left := deadline - time.monotonic()) > 0:`. Append the `"data"` of each thing whose type is `message`. Return `replies, expected - len(replies)`.
"""

# %% tags=["solution"]
import json
import secrets
import time


async def ask_every_worker(client, question, timeout):
    deadline = time.monotonic() + timeout
    reply_to, replies = f"replies:{secrets.token_hex()}", []
    async with client.pubsub() as inbox:
        await inbox.subscribe(reply_to)
        await inbox.get_message(timeout=timeout)
        request = json.dumps({"question": question, "reply_to": reply_to})
        expected = await client.publish("workers:ask", request)
        while len(replies) < expected and (left := deadline - time.monotonic()) > 0:
            message = await inbox.get_message(timeout=left)
            if message and message["type"] == "message":
                replies.append(message["data"])
    return replies, expected - len(replies)


# %% [markdown] tags=["why"]
"""
`subscribe` and `publish` use different connections, so nothing keeps them in order unless you wait for the confirmation. A random channel keeps apart the questions of every process, where a counter would repeat in each worker.

Returning `missing` lets the caller choose. "At least 2 visitors" may do for a dashboard, but "nobody is editing this order" needs every reply.

The `async with` matters as well. A subscription for each question is cheap only while each one is dropped afterwards.
"""

# %% [markdown]
"""
### The same thing, inside a framework

You may never write a listener, because a library runs one for you. It is still made of these parts, and fails in these ways.

| Library | Underneath | A usual failure | Explained in |
|---|---|---|---|
| Django Channels, `RedisPubSubChannelLayer` | A group is a channel, and `group_send` is `PUBLISH`. Each event loop gets connections of its own. | Messages sent during a reconnect are lost. | [09](09_reconnects.ipynb) |
| Django Channels, `RedisChannelLayer` | No Pub/Sub: messages wait in sorted sets, 100 to a queue by default. | A slow reader's queue fills, and its group messages are dropped as "over capacity". | [06](06_slow_subscribers.ipynb) has the same choice between memory and loss |
| Socket.IO's Redis adapter | A broadcast is a `PUBLISH`. `fetchSockets` asks every server, and expects as many replies as `PUBSUB NUMSUB` counts. | "timeout reached while waiting for fetchSockets response", when a counted subscriber does not reply. | this lesson |
| Celery's Redis result backend | A worker stores a result, and publishes it on a channel with the key's name. The caller subscribes when it sends the task. | Subscriptions pile up for results that nobody collects. | [13](13_chat_capstone.ipynb) |

## Recap

- Workers share no variables. Give each one listener, which serves all of that worker's visitors.
- A fork copies memory and connections, but not other threads. Start the listener in the lifespan.

From "Going further":

- An asyncio client belongs to one event loop. Synchronous code needs a synchronous client.
- A worker is ready when it can hear its own message.
- End the streams when `SIGTERM` arrives, or the worker is killed before it can tidy up.
- To ask every worker, subscribe first, expect what `PUBLISH` counted, and keep a deadline.

Four questions, to see what has stuck. All but the second draw on "Going further".
"""

# %% [markdown] tags=["question"] name="client-before-the-fork"
"""
Under `gunicorn --preload`, the master makes a synchronous `redis.Redis`, and sends a `PING` with it. After the fork, each worker publishes through its copy of that client. Which connection does a worker use?

- [x] A new one of its own
  The client notices that it is in another process, and leaves the inherited connection alone.
- [ ] The one that the master opened
  The worker does inherit that connection. But redis-py checks which process it is in before it lends one to a command.
- [ ] None, as the command raises
  A client's commands survive a fork. It is a listener's thread that does not.
"""


# %% tags=["claim"]
def recap_app():  # nested, so that the workers get none of this cell's other statements
    def connected_early():
        early = redis.Redis.from_url(os.environ["REDIS_URL"])
        masters = early.client_id()

        async def report(price):
            return [masters, early.client_id()]

        return shop_app(Visitors(), report)

    return connected_early


with lab.web(server, recap_app(), workers=2, preload=True, name="recap") as forked:
    ids = [json.loads(forked.post_price(1, worker=name)) for name in "AB"]
assert ids[0][0] == ids[1][0] and len({*ids[0], *ids[1]}) == 3

# %% [markdown] tags=["question"] name="a-new-worker"
"""
A worker crashes, and the price changes while it is down. Its replacement subscribes in its lifespan, as it should. When does the replacement first hear a price?

- [x] At the next change of price
  A channel keeps no history. A new worker must read the current price from a key or a database.
- [ ] As soon as it has subscribed
  A confirmation says that the subscription is in force. It brings no earlier message with it.
- [ ] When its first visitor arrives
  A visitor only adds a queue inside the worker. The server knows nothing of that.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap:
    recap.client().publish("prices", 480)
    replacement = lab.watch(recap, "prices")
    recap.client().publish("prices", 490)
    replacement.catch_up()
    assert [each.data for each in replacement.messages] == [b"490"]

# %% [markdown] tags=["question"] name="ready-by-count"
"""
Three workers subscribe to the channel `health`. Each says that it is ready if its `PUBLISH health` returns more than 0. One worker loses its subscription. What does that worker say?

- [x] Ready, as the others are counted
  The count is of everyone's subscriptions. A worker must hear its own message to know that it can hear.
- [ ] Not ready, as its own is gone
  `PUBLISH` does not say whose subscriptions it counted, and two are left.
- [ ] Nothing, as its `PUBLISH` raises
  Publishing uses another connection, and needs no subscription.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap:
    trio = [lab.watch(recap, "health", name=name) for name in "ABC"]
    trio[0].close()
    assert recap.client().publish("health", "") == 2

# %% [markdown] tags=["question"] name="ask-then-subscribe"
"""
An asker publishes its question, and subscribes to the reply channel straight afterwards. Which replies is it likely to miss?

- [x] Those of the quickest workers
  A reply that is published before the subscription is in force goes to nobody.
- [ ] Those of the slowest workers
  A slow reply finds the subscription in force. Only the deadline can cut it off.
- [ ] None, as replies wait for it
  A reply channel is an ordinary channel, and stores nothing for a subscriber that is yet to come.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap:
    recap.client().publish("replies:2", "quick")
    asker = lab.watch(recap, "replies:2")
    recap.client().publish("replies:2", "slow")
    asker.catch_up()
    assert [each.data for each in asker.messages] == [b"slow"]

# %% [markdown]
"""
**Challenge.** Make the live site survive its **Crash** button, so that a new worker's visitor sees the current price at once. Store the price in a key before you publish it, and begin each stream with that key's value. Should a stream read the key before it adds its queue, or after?
"""
