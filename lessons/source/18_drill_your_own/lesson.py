# %% [markdown]
"""
# 18. Drill your own: does my subscriber survive?

The shop has a price board by the till. A small program listens for new prices, and prints each one. It has passed its tests, and has run for months. But the tests use a server that never fails, and so far the real one has not failed either.

We would rather not find out on a Saturday afternoon. So we will rehearse, as a building does with a fire drill. Here is the board's program. It finds its server and its channel in two environment variables.
"""

# %%
import os

import redis

import lab


def simple_board():
    client = redis.Redis.from_url(os.environ["REDIS_URL"], decode_responses=True)
    pubsub = client.pubsub(ignore_subscribe_messages=True)
    pubsub.subscribe(os.environ["CHANNEL"])  # SUBSCRIBE drill
    for message in pubsub.listen():
        print(message["data"], flush=True)


# %% [markdown]
"""
`lab.drill` starts that function as a process of its own, with a private server. It publishes about ten messages a second, and reads what the program prints. Once messages are getting through, it breaks something, and goes on publishing.

We begin with one fault: the server closes the program's connection.
"""

# %% tags=["varying"]
first = lab.drill(simple_board, "killed-connection")
first

# %% tags=["claim"]
verdict = first.outcomes["killed-connection"].verdict
assert verdict.mistake == "exited" and "ConnectionError" in verdict.traceback

# %% [markdown]
"""
The picture has a mark for each message, and the fault begins at the dashed line. Dots are messages that the board printed, and crosses are those that it lost. It did not outlive the fault. Open **The end of its standard error**, and you will find a `ConnectionError` that nothing caught.

The drill never looks inside the program. It sees only what is printed, so the program could be in any language. That is also why we pass `flush=True`. Without it, Python would save up its lines, and the drill would see nothing.

## Coming back is not enough

The obvious repair is to let redis-py retry. In redis-py 8, a client made by `from_url` does not, but one made with `Redis(host=...)` tries ten more times. So this version takes the URL apart, and changes nothing else.
"""


# %%
def retrying_board():
    login = redis.connection.parse_url(os.environ["REDIS_URL"])  # host, port, username, password
    client = redis.Redis(**login, decode_responses=True)
    pubsub = client.pubsub(ignore_subscribe_messages=True)
    pubsub.subscribe(os.environ["CHANNEL"])
    for message in pubsub.listen():
        print(message["data"], flush=True)


# %% [markdown] tags=["predict"] name="with-retries"
"""
A subscriber prints each message that it gets. Its client is redis-py 8's `Redis(host=...)`, with the default retries. The server closes its connection while prices are being published. What does someone who watches its output see?

- [x] Prices resume, with no sign of a gap
  It came back: True. It lost messages: True. It said so: False.
- [ ] Prices resume, with none missing
  The server keeps nothing for a subscriber that is away, however briefly.
- [ ] A warning, and then prices resume
  redis-py deals with the error by itself, so the program never sees one.
- [ ] An error, and then no more prices
  That is what a client from `from_url` does. This one has retries left.
"""

# %% tags=["varying"]
retried = lab.drill(retrying_board, "killed-connection", patience=3)
outcome = retried.outcomes["killed-connection"]
retried

# %% tags=["claim"]
assert outcome.verdict.mistake == "silent gap"

# %% tags=["observe"]
f"It came back: {outcome.recovered_in is not None}. It lost messages: {outcome.lost > 0}. It said so: {outcome.announced}."

# %% [markdown] tags=["answer"]
"""
The client connects and subscribes again, and the prices resume. But those that were published in between are gone, and the program does not know it. If one of them was the new price of Sencha, the board shows the old one until the next change.

A crash would at least have been noticed. This failure looks like success.
"""

# %% [markdown]
"""
The drill failed this program, and asked it for a line, `resync`. It did not fail it for losing messages. No subscriber can hear what is published while it is away, and the drill asks only for what Pub/Sub can give:

1. **Come back**, within a time that we call the drill's **patience**. It is 20 seconds unless you say otherwise.
2. Once back, **lose nothing more**, and **print nothing twice**.
3. **Announce the gap**, by printing the line `resync`.

That line stands for what a real board would do at that moment: read all the current prices afresh, from a key or a database.

So the board needs a loop that starts again after an error, and a place to say `resync`. Straight after `subscribe` looks right.
"""

# %%
import time


def hasty_board():
    client = redis.Redis.from_url(os.environ["REDIS_URL"], decode_responses=True)
    while True:
        try:
            with client.pubsub(ignore_subscribe_messages=True) as pubsub:
                pubsub.subscribe(os.environ["CHANNEL"])
                print("resync", flush=True)
                for message in pubsub.listen():
                    print(message["data"], flush=True)
        except redis.ConnectionError:
            time.sleep(0.1)


# %% [markdown] tags=["predict"] name="resync-after-subscribe"
"""
After a reconnect, a redis-py subscriber calls `pubsub.subscribe(...)`, and reloads its state on the very next line. The network is slow. Can a message that is published after that reload still be lost?

- [x] Yes, if it beats the `SUBSCRIBE`
  A message was lost after its last `resync`: True.
- [ ] No, since `subscribe` has returned
  `subscribe` only sends the command. It does not wait for the server's answer.
- [ ] No, since the connection is open
  An open connection gets no messages until the server has run its `SUBSCRIBE`.
"""

# %% tags=["varying"]
hasty = lab.drill(hasty_board, "killed-connection", patience=3)
hurried = hasty.outcomes["killed-connection"]
hasty

# %% tags=["claim"]
assert hurried.verdict.mistake == "early resync"

# %% tags=["observe"]
f"A message was lost after its last `resync`: {hurried.announced is False}."

# %% [markdown] tags=["answer"]
"""
Look at the picture: there are crosses to the right of the blue triangle. The program said `resync` while its `SUBSCRIBE` was still on the way. A price that changed just then is in neither the reload nor the messages.

On one machine that moment is very short, so an ordinary test never lands in it. The drill holds the `SUBSCRIBE` back for a quarter of a second, as a busy network might, and publishes meanwhile.
"""

# %% [markdown]
"""
The safe moment is when the server's confirmation arrives, which is the message of the type `subscribe`. So stop hiding it, and say `resync` there.
"""


# %% tags=["varying"]
def careful_board():
    client = redis.Redis.from_url(os.environ["REDIS_URL"], decode_responses=True)
    while True:
        try:
            with client.pubsub() as pubsub:
                pubsub.subscribe(os.environ["CHANNEL"])
                for message in pubsub.listen():
                    confirmed = message["type"] == "subscribe"
                    print("resync" if confirmed else message["data"], flush=True)
        except redis.ConnectionError:
            time.sleep(0.1)


careful = lab.drill(careful_board, "killed-connection")
careful

# %% tags=["claim"]
assert careful.survived and careful.outcomes["killed-connection"].lost > 0

# %% [markdown]
"""
It still loses messages, and it passes. No cross now comes after the blue triangle, which marks its `resync`.

**Recovered in** counts only the program's own time. It starts when the fault ends, and leaves out the quarter of a second for which the drill held `SUBSCRIBE` back, so the gap in the picture is longer.

## Seven faults

That was one fault, and the drill has seven.

| Fault | What happens | At work, it is |
|---|---|---|
| `killed-connection` | The server closes the connection. | an operator's `CLIENT KILL` |
| `restart` | The server is gone for a moment, twice. | a crash |
| `long-outage` | It is gone for ten seconds, or for `outage=`. | an upgrade |
| `half-open` | The link stays open, and carries nothing. | a stuck proxy |
| `overflow` | The server drops a subscriber that has fallen behind. | a burst of traffic |
| `binary-payload` | One payload is not text. | another team's message |
| `failover` | The server dies, and a standby copy takes over its address. | a managed service's repair |

Try them. Each button runs a real drill, so give it a few seconds. Two of the other six defeat `careful_board`. Can you tell which, before you read on?
"""


# %% tags=["varying"]
def try_one(fault):
    return lab.drill(careful_board, fault, patience=3, outage=3)  # or try retrying_board


faults = ["restart", "long-outage", "half-open", "overflow", "binary-payload", "failover"]
lab.show.explore(try_one, fault=faults)

# %% tags=["claim"]
assert lab.drill(careful_board, patience=3, outage=1).failed == ["half-open", "binary-payload"]

# %% [markdown]
"""
One is `binary-payload`. With `decode_responses=True`, a payload that is not text raises `UnicodeDecodeError`, and the loop does not catch that. The other is `half-open`, which raises nothing. It needs a heartbeat, and is the subject of the second exercise.

### Exercise 1: `stock_board`

The stock room has a board too. Its author did think about faults, and yet it fails three of them, each for a different reason. Delete its `raise`, and bring it through the drill, one fault at a time. The check names the first thing that fails, so mend that, and run it again.

- It prints each payload that is text on a line of its own.
- It survives `killed-connection`.
- It survives `long-outage`.
- It survives `binary-payload`. It need not print that payload.

The check gives it five seconds to recover, and makes the outage two seconds long. To see a timeline, run a drill yourself: `lab.drill(stock_board, "long-outage", patience=5, outage=2)`. Since the function runs in another process, it cannot use `lab`, or a client from this notebook.

*About six lines to change.*
"""

# %% tags=["stub"]
import os
import time

import redis


def stock_board():
    raise NotImplementedError
    client = redis.Redis.from_url(os.environ["REDIS_URL"], decode_responses=True)
    print("resync", flush=True)
    for _ in range(5):
        try:
            with client.pubsub() as pubsub:
                pubsub.subscribe(os.environ["CHANNEL"])
                for message in pubsub.listen():
                    if message["type"] == "message":
                        print(message["data"], flush=True)
        except redis.ConnectionError:
            time.sleep(0.1)


# %% [markdown] tags=["hints"]
"""
1. Ask three questions of it. When does it say `resync`? For how long does it keep trying? And who turns a payload into text?
2. `careful_board` answers the first two. For the third, take bytes from the client, and decode each payload yourself.
3. Loop with `while True:`, and print `resync` for each message of the type `subscribe`. Remove `decode_responses=True`, and print `message["data"].decode(errors="replace")`.
"""

# %% tags=["solution"]
import os
import time

import redis


def stock_board():
    client = redis.Redis.from_url(os.environ["REDIS_URL"])
    while True:
        try:
            with client.pubsub() as pubsub:
                pubsub.subscribe(os.environ["CHANNEL"])
                for message in pubsub.listen():
                    if message["type"] == "subscribe":
                        print("resync", flush=True)
                    elif message["type"] == "message":
                        print(message["data"].decode(errors="replace"), flush=True)
        except redis.ConnectionError:
            time.sleep(0.1)


# %% [markdown] tags=["why"]
"""
The first start is just one more confirmation, so a single line serves for every resync. A larger number of tries would pass this drill, but some outage will outlast any number, and a board has nothing better to do than to try again.

The payload is decoded after it has been read. So a bad one spoils only itself, and the connection stays as it was.

At work, let the pause grow with each failure, and add some chance to it. Otherwise every board in every shop calls at the same moment.
"""

# %% [markdown]
"""
## Going further

### The fault that raises nothing

On a half-open link, `listen()` waits for ever, since a dead link looks just like a quiet channel. No `except` can help, because there is no error.

The cure is [lesson 09's heartbeat](09_reconnects.ipynb): after a silence, call `pubsub.ping()`, and give up on the connection if the silence goes on. The answer comes through `get_message`, with the type `pong`. This time, the drill will tell you whether yours works.

### Exercise 2: `price_board`

Now write the price board that the shop deserves. Start from your `stock_board`, and give it a heartbeat.

- It prints each payload that is text on a line of its own.
- It survives the six faults other than `half-open`.
- It survives `half-open` too.
- It keeps a link that is sound, but on which nothing is being published.

The check runs `lab.drill(price_board, patience=5, outage=2)`, so the board has five seconds to notice the dead link and be back. Then it tries a quiet spell.

*About twenty lines.*
"""

# %% tags=["stub"]
import os
import time

import redis


def price_board():
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. A heartbeat needs a read that gives up. Which call can take the place of `listen()`?
2. Call `get_message(timeout=1)` in a loop. At the first `None`, send a ping. At a second `None` in a row, leave the `with` block, which closes the connection.
3. Keep a count, `silences`, and read `while silences < 2:`. On `None`, add 1 and call `pubsub.ping()`. On anything else, set it to 0. Print `resync` for the type `subscribe`, the payload for the type `message`, and nothing for a `pong`.
"""

# %% tags=["solution"]
import os
import time

import redis


def price_board():
    client = redis.Redis.from_url(os.environ["REDIS_URL"], socket_timeout=2)
    while True:
        try:
            with client.pubsub() as pubsub:
                pubsub.subscribe(os.environ["CHANNEL"])
                silences = 0
                while silences < 2:
                    message = pubsub.get_message(timeout=1)
                    silences = 0 if message else silences + 1
                    if not message:
                        pubsub.ping()
                    elif message["type"] == "subscribe":
                        print("resync", flush=True)
                    elif message["type"] == "message":
                        print(message["data"].decode(errors="replace"), flush=True)
        except (redis.ConnectionError, redis.TimeoutError):
            time.sleep(0.1)


# %% [markdown] tags=["why"]
"""
Seven faults need only four ideas: never stop trying, resync at each confirmation, decode each payload yourself, and insist on an answer to a ping. Every way of losing the connection ends at the top of the same loop, so there is just one way back to get right.

The drill alone would pass a board that reconnects after any silence, with no ping, because the drill's channel is never quiet. On a quiet night, that board would reconnect and reload again and again. The ping is what tells a quiet channel from a dead link.
"""

# %% [markdown]
"""
### What does the library do for me?

A client library may promise to reconnect automatically. The drill shows what that promise covers. Here is `retrying_board`, which leaves everything to redis-py, under four faults at once. Each fault has its own server, and its own copy of the program.
"""

# %% tags=["varying"]
four = ["overflow", "long-outage", "half-open", "binary-payload"]
defaults = lab.drill(retrying_board, four, patience=3)
defaults

# %% tags=["claim"]
mistakes = [each.verdict.mistake for each in defaults.outcomes.values()]
assert mistakes == ["silent gap", "exited", "stayed deaf", "exited"]

# %% [markdown]
"""
Its retries hide the overflow, and run out during the long outage. They never start on a half-open link, where nothing fails. And the binary payload is no connection error at all.

Other libraries draw the line in other places. In the course's repository, `docs/clients.md` has a table for redis-py, valkey-py, valkey-glide, ioredis and node-redis. Its subscribers take bytes, so they all survive the binary payload. None of them can reload your state for you, so the `resync` is always yours to write.

### A subscriber to take to work

You need not write that loop for each service. The course has one as a recipe, in a file that you can copy. `lab.drill` also takes a program as text, so we add a few lines to the end of the recipe, and give it all seven faults.
"""

# %% tags=["varying"]
main = """
subscribe_forever(
    redis.Redis.from_url(os.environ["REDIS_URL"]),
    os.environ["CHANNEL"],
    on_message=lambda channel, payload: print(payload.decode(errors="replace"), flush=True),
    on_resync=lambda: print("resync", flush=True),
    stop=threading.Event(),
    heartbeat=1,
)
"""
recipe = lab.drill(lab.show.recipe("resilient_subscriber").code + main, outage=2)
recipe

# %% tags=["claim"]
assert recipe.survived and len(recipe.outcomes) == 7
assert recipe.outcomes["half-open"].recovered_in > 1

# %% [markdown]
"""
Every gap ends in a triangle. Look at the `half-open` row: a new connection would have worked at once, so all of that gap is the time that the subscriber took to notice. Change `heartbeat` to 8, run the cell again, and watch that row grow. A quicker heartbeat loses less, but is more easily fooled by a server that is only busy.

Those last lines are all that your own service needs, too. Keep its real subscribing code, and give it a handler that prints the payload, and a reload that prints `resync`.

### A drill for every change

A subscriber that passes today may fail after an upgrade of its library, or a tidy-up of its loop. So the drill belongs in **CI**, the job that tests each change before it is merged. There it is a command, and whatever follows `--` starts your program:

```sh
pubsub-lab drill --junit drill.xml --fault restart --fault overflow -- node board.js
```

With no `--fault`, it runs all seven. `--junit` writes the results as **JUnit** XML, a format that CI systems can display, with one test for each fault. The job itself goes by the command's **exit code**, where 0 means that the program survived.

`python -m lab` is another name for `pubsub-lab`. Let us run it on a program that has been renamed, while the job still uses the old name.
"""

# %% [markdown] tags=["predict"] name="renamed-program"
"""
A CI job runs `pubsub-lab drill -- ./board`. Someone has renamed the program, so `./board` no longer exists. No fault is ever placed. How does the drill's command end?

- [x] It fails, with a code of its own
  The exit code was 2.
- [ ] It passes, as no fault was failed
  The job would then stay green for ever, while testing nothing.
- [ ] It fails, as if a fault had done it
  That is code 1, and it would send someone to look for a bug in the subscriber.
"""

# %%
import subprocess
import sys

command = [sys.executable, "-m", "lab", "drill", "--fault", "restart", "--", "./board"]
renamed = subprocess.run(command, capture_output=True, text=True)
print(renamed.stdout)

# %% tags=["observe"]
f"The exit code was {renamed.returncode}."

# %% [markdown] tags=["answer"]
"""
Code 1 means that the program did not survive a fault. Code 2 means that the drill could not be run, so nothing is known about the program. A job must fail on both.

Notice that `subprocess.run` raised nothing. A test that only runs the drill, and never looks at the code, always passes.
"""

# %% [markdown]
"""
### Exercise 3: `require_survival`

The shop's CI job runs pytest, which fails a test when it raises. Write the helper that makes this a working test:

```python
def test_the_board_survives():
    require_survival(["node", "board.js"], ["restart", "half-open"], "drill.xml")
```

`command` and `faults` are lists of strings, and `report` is the name of a file.

- Drill the command, and return if it survives.
- Leave a JUnit report of those faults, and no others, in `report`, whether it survives or not.
- If it does not survive, raise `AssertionError`. The error's message holds the drill's table, so that the job's log says why.
- Raise `AssertionError` too if the drill could not be run.

*About six lines.*
"""

# %% tags=["stub"]
import subprocess
import sys


def require_survival(command, faults, report):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. Start from the cell that ran `./board`. Which parts of its list now come from your parameters?
2. Each fault needs a `--fault` of its own, and `--fault=restart` is one way to write that. The drill's options go before the `--`, and the command's words after it.
3. Run `[sys.executable, "-m", "lab", "drill", "--junit", report, *options, "--", *command]`, capturing its output as text. Then `assert result.returncode == 0, result.stdout`.
"""

# %% tags=["solution"]
import subprocess
import sys


def require_survival(command, faults, report):
    options = ["--junit", report, *(f"--fault={name}" for name in faults)]
    drill = [sys.executable, "-m", "lab", "drill", *options, "--", *command]
    result = subprocess.run(drill, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


# %% [markdown] tags=["why"]
"""
It asks for success, and does not list the ways to fail. So code 2 stops the job, and so would a drill that was itself killed.

The command stays a list, and no shell reads it, so a space in a file's name does no harm. Standard error is in the message too, since that is where a mistyped fault is reported.

When you add such a test at work, break the subscriber once on purpose, and watch the job go red. In the course's repository, `docs/your-ci.md` has a whole job to copy, and `docs/drill.md` has every option.
"""

# %% [markdown]
"""
## Recap

- A subscriber that has never met a fault is untested. A drill judges it by what it prints, in any language.
- Losing messages during a fault is no failure. Staying deaf is one, and so is coming back without saying so.
- Resync when the server confirms the subscription, and not before.
- A library's retries cover some faults, and hide the gaps that they leave.

From "Going further":

- Only a heartbeat finds a half-open link.
- In CI, accept only exit code 0.

Three questions, to see what has stuck. The last two draw on "Going further".
"""

# %% [markdown] tags=["question"] name="lost-and-survived"
"""
A subscriber is drilled with a killed connection. The report says that it lost messages, and also that it survived. How can both be true?

- [x] It came back, and then said `resync`
  Nothing can deliver what was published while it was away. It survives by knowing when to reload its state.
- [ ] It lost fewer than the drill allows
  There is no allowance. A single lost message fails the drill, if no `resync` follows it.
- [ ] The server sent them again later
  A channel keeps no history, so the server has nothing to send again.
"""

# %% tags=["claim"]
kept = careful.outcomes["killed-connection"]
assert kept.survived and kept.lost and kept.announced

# %% [markdown] tags=["question"] name="more-retries"
"""
A redis-py subscriber waits in `listen()`, and its client has retries. It stays deaf on a half-open link. Would more retries help?

- [x] No, as nothing fails
  A retry follows an error, and a silent link raises none. The subscriber must ask a question, and miss the answer.
- [ ] Yes, if there are enough
  It has not used even one of the retries that it has.
- [ ] Yes, with longer pauses
  A pause comes between two attempts, and it never makes the first.
"""

# %% tags=["claim"]
assert "It made no new connection." in defaults.outcomes["half-open"].verdict.happened

# %% [markdown] tags=["question"] name="longest-gap"
"""
A subscriber with a heartbeat of one second survives both a killed connection and a half-open link. In each case, a new connection would work at once. Which fault costs it more messages?

- [x] The half-open link
  A closed connection is noticed at once. A silent one is noticed only when a heartbeat goes unanswered.
- [ ] The killed connection
  That one raises an error straight away, so the subscriber is soon back.
- [ ] They cost the same
  The way back is the same. But the subscriber must first find out that it needs to take it.
"""

# %% tags=["claim"]
assert recipe.outcomes["half-open"].lost > recipe.outcomes["killed-connection"].lost

# %% [markdown]
"""
**Challenge.** Drill a subscriber from your own work, in whatever language it is written. Before you run it, write down which of the seven faults you expect it to survive. Then think of one fault of your own system that the drill does not have.
"""
