# %% [markdown]
"""
# 05. Subscriber context and RESP3: why can't I publish here?

The warehouse hears that an order is paid, packs it, and wants to announce that it is packed. It has a perfectly good connection open, the one that it has just been listening on. So it uses that.
"""

# %%
import lab

server = lab.server()
r = server.client()

warehouse = server.console(protocol=2, name="warehouse")
warehouse.send("SUBSCRIBE orders:paid")
refusal = warehouse.send('PUBLISH orders:packed "order 1001"')
warehouse

# %% tags=["claim"]
assert str(refusal).startswith("(error) ERR Can't execute 'publish': only (P|S)SUBSCRIBE")
trial = server.console(protocol=2, name="trial")
for line in ("SUBSCRIBE one", "PSUBSCRIBE two*", "UNSUBSCRIBE"):
    trial.send(line)
assert "Can't execute" in str(trial.send("CLIENT SETNAME trial"))
trial.send("PUNSUBSCRIBE")
assert str(trial.send("CLIENT SETNAME trial")) == "OK"

# %% [markdown]
"""
With its first subscription, a connection enters **subscriber context**, and stays there until it has no subscription left. (The error's `P` is for patterns, and its `S` for the sharded channels of a cluster.) Type a few commands of your own into the console: `GET price`, `PING`, `CLIENT SETNAME warehouse`.

## What is allowed?

Do not take the error's word for it. This tries each command on a newly subscribed connection.
"""

# %%
answers = {}
for command in ["GET price", "HELLO 3", "PSUBSCRIBE a*", "UNSUBSCRIBE", "PING", "QUIT", "RESET"]:
    trial = server.console(protocol=2, name="trial")
    trial.send("SUBSCRIBE stock")
    answers[command] = trial.send(command)
    print(f"{command:14}", " ".join(str(answers[command]).split())[:60])

# %% [markdown]
"""
You may change your subscriptions, check the line with `PING`, or leave. `QUIT` hangs up. `RESET`, which came with Redis 6.2, ends every subscription and keeps the connection open.
"""

# %% [markdown] tags=["predict"]
"""
This server has a password, with which each console logged in when it connected. One subscribes, and leaves subscriber context by `RESET`. Does `GET price` work on it now?
"""

# %%
trial = server.console(protocol=2, name="trial")
trial.send("SUBSCRIBE stock")
trial.send("RESET")
after_reset = trial.send("GET price")
after_reset

# %% [markdown] tags=["answer"]
"""
No. `RESET` makes the connection as good as new, and a new connection has not logged in. It also forgets its name, its database and its protocol version. In a console, press **Log in** to carry on.
"""

# %% tags=["claim"]
assert [name for name in answers if "(error)" in str(answers[name])] == ["GET price", "HELLO 3"]
assert answers["PING"].value == [b"pong", b""]
assert str(after_reset) == "(error) NOAUTH Authentication required."
used = server.console(protocol=3, name="used")
for line in ("CLIENT SETNAME used", "SELECT 5", "SUBSCRIBE stock", "RESET"):
    used.send(line)
used.login()
assert {b"name=", b"db=0", b"sub=0", b"resp=2"} <= set(used.send("CLIENT INFO").value.split())
used.send("QUIT")
lab.wait_until(lambda: not used.connected)

# %% [markdown]
r"""
## Why: look at the bytes

The server could easily run that `PUBLISH`. It refuses in order to protect the client, and the reason is in the protocol, **RESP**. Each value on the wire is a **frame**. Its first byte gives its type, and `\r\n` ends each piece.

| First byte | Type | Example |
|---|---|---|
| `+`, `-` | simple string, error | `+OK\r\n` |
| `:` | integer | `:42\r\n` |
| `$` | string, after its length in bytes | `$3\r\ntea\r\n` |
| `*` | array, after its number of items | `*2\r\n:1\r\n:2\r\n` |

Let us be mischievous, and store a list of three words that look like a message. One connection reads the list. Another receives a real message.
"""

# %% [markdown] tags=["predict"]
"""
How do the bytes of the reply differ from the bytes of the message?
"""


# %%
def forge():
    r.delete("forgery")
    r.rpush("forgery", "message", "shop:news", "Sale!")


forge()
reply = server.console(protocol=2, name="reader").send("LRANGE forgery 0 -1")

listener = server.console(protocol=2, name="listener")
listener.send("SUBSCRIBE shop:news")
r.publish("shop:news", "Sale!")
message = listener.receive()

lab.show.frames(a_reply=reply, a_message=message)

# %% [markdown] tags=["answer"]
"""
They do not differ by a single byte. RESP has no request ids: a client takes the next frame as the answer to its oldest command. If a message could arrive in between, the client could not tell which was which, and every later reply would go to the wrong caller. So version 2 of the protocol, **RESP2**, takes no chances. It does not ask whether one command's reply could be mistaken, which that of `PUBLISH` could not: it refuses everything but a short list. Even `PING` answered with a labelled array, so that a subscriber can read every frame in the same way.
"""

# %% tags=["claim"]
assert reply.raw == message.raw

# %% [markdown]
r"""
Commands are frames too: a client sends each as an array of strings. Tick **Bytes** in the console at the top, and you will see that `SUBSCRIBE orders:paid` went out as `*2\r\n$9\r\nSUBSCRIBE\r\n$11\r\norders:paid\r\n`.

### Exercise 1: `encode_command`

Return the bytes that a client sends for a command. Each part is a `str`, to be sent as UTF-8, or is `bytes` already. The check sends your bytes to a real server. *About six lines.*
"""


# %% tags=["stub"]
def encode_command(*parts):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
r"""
1. Switch a console to the bytes on the wire and send `ECHO olá`. Which number is not the one you would have guessed?
2. Turn every part into bytes first, and measure it afterwards. Bytes have no f-strings, but `b"$%d\r\n" % 4` works.
3. Start with `b"*%d\r\n" % len(parts)`. For each part, as bytes, add `b"$%d\r\n" % len(data)`, then `data`, then `b"\r\n"`.
"""


# %% tags=["solution"]
def encode_command(*parts):
    frame = b"*%d\r\n" % len(parts)
    for part in parts:
        data = part.encode() if isinstance(part, str) else part
        frame += b"$%d\r\n%s\r\n" % (len(data), data)
    return frame


# %% [markdown] tags=["why"]
r"""
Each part is encoded before it is measured, because the length counts bytes: `olá` has three characters and four bytes. Since the length comes first, nothing needs quoting or escaping. A payload may hold `\r\n`, or a whole command, and it is still only data.
"""

# %% [markdown]
"""
## One byte fixes it

Version 3 of the protocol, **RESP3**, gives what the server pushes unasked a type of its own: the **push** frame, which starts with `>`. Redis has had it since 6.0. A client switches to it with `HELLO 3`, before it subscribes.
"""

# %% [markdown] tags=["predict"]
"""
You will often read that a subscribed connection cannot run commands. This one switches to RESP3, subscribes, and then asks for the forged list. Is it refused? If not, how can it tell that reply from a message?
"""

# %%
forge()
modern = server.console(protocol=2, name="modern")
modern.send("HELLO 3")
modern.send("SUBSCRIBE shop:news")

r.publish("shop:news", "Sale!")
push = modern.receive()
reply = modern.send("LRANGE forgery 0 -1")  # on the subscribed connection itself

lab.show.frames(a_reply=reply, a_message=push)

# %% [markdown] tags=["answer"]
"""
It is not refused: that rule belongs to RESP2 alone. The message now starts with `>` and the reply with `*`. Every other byte is the same, and that one is enough.
"""

# %% tags=["claim"]
assert reply.raw[:1] == b"*" and push.raw == b">" + reply.raw[1:]

# %% [markdown]
"""
So the warehouse can announce its parcel after all. Here its packer speaks RESP3, and publishes on a channel to which it is itself subscribed, beside a neighbour that still speaks RESP2.
"""

# %% [markdown] tags=["predict"]
"""
Does the packer hear itself? If so, which comes first, the reply or the message? Does the neighbour notice anything new?
"""

# %%
packer = server.console(protocol=3, name="packer")
neighbour = server.console(protocol=2, name="neighbour")
for console in (packer, neighbour):
    console.send("SUBSCRIBE orders:packed")

packer.send("SET boxes 12")
packer.send('PUBLISH orders:packed "order 1001"')
echo, heard = packer.receive(), neighbour.receive()
lab.show.side_by_side(packer, neighbour)

# %% [markdown] tags=["answer"]
"""
It hears itself, and is counted like any other subscriber. The reply comes first, then the push, on Valkey and since Redis 7.2; older servers send the push first. The neighbour carries on as before: the protocol belongs to a connection, and the server writes each copy in the version that its reader chose. So you can move to RESP3 one service at a time.
"""

# %% tags=["claim"]
assert echo.value == heard.value and (echo.raw[:1], heard.raw[:1]) == (b">", b"*")
assert [entry.kind for entry in packer.transcript()[0][4:7]] == ["sent", "reply", "push"]

# %% [markdown]
"""
Try `GET boxes` in both consoles, with **Bytes** ticked.

The real command line does the same. In a terminal in the course's folder, `python3 start.py cli --lesson 05 -3` runs `valkey-cli -3` on this notebook's server. Without `--lesson`, it takes whichever lesson's server started last. With `-2`, the default, your commands are refused once you have subscribed.

## Going further

### Sorting the frames

A RESP3 client reads replies and pushes mixed together, and must hand replies to its callers and messages to its listeners. Here are three frames that it might meet. Each has `.raw`, its bytes, and `.value`, the same as plain Python.
"""

# %%
mixed = server.console(protocol=3, name="mixed")
confirmation = mixed.send("PSUBSCRIBE prices:*")
count = mixed.send("PUBLISH prices:tea 450")
by_pattern = mixed.receive()

for frame in (confirmation, count, by_pattern):
    print(frame.raw[:4], frame.value)

# %% [markdown]
"""
A confirmation is a push as well, though not a message. A message that came by a pattern has four items.

### Exercise 2: `sort_frames`

You get the frames that one RESP3 connection received, in order. Return a pair of lists, `(replies, messages)`. *About eight lines.*

- `replies` holds the `.value` of every frame that is not a push.
- `messages` holds `(channel, payload)` for every `message` and `pmessage`. Drop other pushes.
"""


# %% tags=["stub"]
def sort_frames(frames):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. A list reply can hold exactly the same values as a message, so `.value` cannot tell them apart. What can?
2. A push starts with `b">"`, and everything else is a reply. Among the pushes, the first item names the kind. Print a `pmessage`: where are its channel and payload?
3. If `frame.raw` does not start with `b">"`, it is a reply. Otherwise, if `frame.value[0]` is `b"message"` or `b"pmessage"`, the last two items are the channel and the payload.
"""


# %% tags=["solution"]
def sort_frames(frames):
    replies, messages = [], []
    for frame in frames:
        if not frame.raw.startswith(b">"):
            replies.append(frame.value)
        elif frame.value[0] in (b"message", b"pmessage"):
            channel, payload = frame.value[-2:]
            messages.append((channel, payload))
    return replies, messages


# %% [markdown] tags=["why"]
"""
The first byte decides, and the contents are looked at only afterwards, so no stored value can pose as a message. Naming the pushes that you want is safer than naming those that you do not, because servers send other kinds, such as cache invalidations. Try to write this for RESP2, and you have the reason for subscriber context.
"""

# %% [markdown]
"""
### What redis-py hides
"""

# %% [markdown] tags=["predict"]
"""
This client speaks RESP2, subscribes, and then runs a command. Is it refused?
"""

# %%
with server.client(protocol=2, client_name="old") as old, old.pubsub() as pubsub:
    pubsub.subscribe("orders:cancelled")
    pubsub.get_message(timeout=5)
    print("SET returned", old.set("boxes", 11))

    connections = [each for each in r.client_list() if each["name"] == "old"]  # CLIENT LIST
    for each in sorted(connections, key=lambda each: each["cmd"]):
        print(f"Connection: sub={each['sub']} cmd={each['cmd']}")

# %% [markdown] tags=["answer"]
"""
No, because it is not the same connection. A redis-py client is a **pool** of connections. `pubsub()` takes one out and keeps it, and `set` borrows another. redis-py 8 speaks RESP3 by default, and still works this way.
"""

# %% tags=["claim"]
assert sorted(each["sub"] for each in connections) == ["0", "1"]
with server.client(client_name="new") as new, new.pubsub() as pubsub:
    pubsub.subscribe("orders:cancelled")
    pubsub.get_message(timeout=5)
    pool = [(each["resp"], each["sub"]) for each in new.client_list() if each["name"] == "new"]
assert sorted(pool) == [("3", "0"), ("3", "1")]

# %% [markdown]
"""
A dedicated connection is usually still the right design. Replies and messages share one queue, so a reply waits behind every message that is ahead of it. And a subscriber that falls too far behind is disconnected, taking its unanswered commands with it. Share a connection when traffic is light and connections are scarce.

If you do, beware: on Valkey 9.1.0, a RESP3 connection that publishes 16 KiB or more to itself gets the payload ahead of the reply, outside its frame, and can parse nothing after it. The setting `min-string-size-avoid-copy-reply 0` cures that, and this lab's servers have it. Redis has neither the fault nor the setting.

To share one, go a level down, to `redis.Connection`.
"""

# %%
import redis

login = {"username": server.username, "password": server.password}
connection = redis.Connection(host=server.host, port=server.port, protocol=3, **login)

connection.send_command("SUBSCRIBE", "echo")
connection.send_command("PUBLISH", "echo", "anyone there?")
for _ in range(3):
    if connection.can_read(timeout=5):
        print(connection.read_response(push_request=True))

print("Anything more?", connection.can_read(timeout=0.1))
connection.disconnect()

# %% tags=["claim"]
import contextlib
import socket

bare = redis.Connection(host=server.host, port=server.port, socket_timeout=1, **login)
bare.send_command("SUBSCRIBE", "queued")
bare.read_response(push_request=True)
assert not bare.can_read(timeout=0.05) and r.publish("queued", "ahead") == 1
bare.send_command("ECHO", "behind")
assert [bare.read_response(push_request=True) for _ in "12"][1] == b"behind"
r.publish("queued", "thrown away")
bare.send_command("ECHO", "kept")
assert bare.read_response() == b"kept"
with contextlib.suppress(redis.TimeoutError):
    bare.read_response(push_request=True)
lab.wait_until(lambda: not r.pubsub_channels("queued"))

for threshold, first_byte in (16384, b"$"), (0, b":"):
    setting = {"min-string-size-avoid-copy-reply": threshold}
    with lab.server("valkey", name="trap", config=setting) as trap:
        with socket.create_connection((trap.host, trap.port), 5) as wire:
            stream = wire.makefile("rb")
            wire.sendall(f"HELLO 3 AUTH {trap.username} {trap.password}\r\n".encode())
            wire.sendall(b"SUBSCRIBE echo\r\nPING\r\n")
            assert b"+PONG\r\n" in stream  # reads up to that line
            wire.sendall(b"".join(bare.pack_command("PUBLISH", "echo", bytes(16384))))
            assert stream.read(1) == first_byte

# %% [markdown]
"""
Three things to notice. One connection runs its commands in order, so the `PUBLISH` did not have to wait for the confirmation. `can_read` waits up to its timeout for something to read, and does no harm if nothing comes, whereas a `read_response` that times out hangs up. And without `push_request=True`, `read_response` would have thrown the pushes away.

### Exercise 3: `ask`

The support chat wants to ask the stock service a question, and has one RESP3 `connection`, which is already subscribed to `shop:news`. Build request and reply on it. *About fifteen lines.*

1. Publish the JSON object `{"reply_to": ..., "question": question}` on `channel`. You choose `reply_to`, the name of a channel. The service publishes its answer there, perhaps at once, perhaps too late.
2. Return the payload of the answer to this question, as bytes, or `None` once `timeout` seconds have passed in all. To keep it short, discard whatever else you read, news included.
3. Leave the connection subscribed to what it was before, and nothing more. You need not read the last confirmation.
"""

# %% tags=["stub"]
import json
import time
import uuid


def ask(connection, channel, question, timeout):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. The answer is an ordinary message, so it is lost unless you are subscribed first. And it is not the only thing that this connection will read.
2. Make the reply channel unique with `uuid.uuid4()`. Send `SUBSCRIBE`, then `PUBLISH`: one connection keeps them in order. Then loop to a deadline, as `next_message` did in lesson 03, with `can_read(timeout=left)` and `read_response(push_request=True)`.
3. In the loop, return `frame[2]` if `frame` is a list that starts with `b"message"` and your reply channel as bytes. Wrap it all in `try`, with `UNSUBSCRIBE` and the reply channel in `finally`.
"""

# %% tags=["solution"]
import json
import time
import uuid


def ask(connection, channel, question, timeout):
    deadline = time.monotonic() + timeout
    reply_to = f"replies:{uuid.uuid4()}"
    connection.send_command("SUBSCRIBE", reply_to)
    try:
        request = json.dumps({"reply_to": reply_to, "question": question})
        connection.send_command("PUBLISH", channel, request)
        while (left := deadline - time.monotonic()) > 0:
            if connection.can_read(timeout=left):
                frame = connection.read_response(push_request=True)
                if isinstance(frame, list) and frame[:2] == [b"message", reply_to.encode()]:
                    return frame[2]
        return None
    finally:
        connection.send_command("UNSUBSCRIBE", reply_to)


# %% [markdown] tags=["why"]
"""
Subscribing comes first, since an answer that nobody is waiting for is lost. The reply channel is new each time, so a late answer to an old question cannot pass for this one's. `finally` unsubscribes by name however the call ends; a bare `UNSUBSCRIBE` would drop `shop:news` too. This version discards the news that it reads, and may leave frames unread for the next caller to trip over. A real client routes every frame, as `sort_frames` does, and that bookkeeping is the price of sharing a connection.
"""

# %% [markdown]
"""
## Recap

- In RESP2, a message and a reply can be the same bytes, so a subscribed connection may only subscribe, unsubscribe, `PING`, `QUIT` and `RESET`.
- RESP3 marks pushes with `>`, which lifts the restriction. Each connection chooses its own version.
- redis-py avoids the question by giving each `PubSub` its own connection, and that is usually what you want.
- `RESET` also logs you out.

**Questions**

1. Why is `HELLO 3` refused once a RESP2 connection has subscribed? What do you do instead?
2. A colleague shows that `r.get()` works after `pubsub.subscribe()`, as proof that the client uses RESP3. What does it prove?
3. Why does no payload ever need escaping in RESP?
4. A busy channel and your `GET`s share one connection. What happens to the time that a `GET` takes?
"""

# %% [markdown] tags=["answer"]
"""
1. It is not on the short list. Send it before subscribing, or unsubscribe first.
2. Nothing: `get` ran on another connection from the pool.
3. Its length comes first, so the reader never searches for its end.
4. It grows with the backlog, because the reply queues behind the messages.
"""

# %% [markdown]
"""
**Challenge.** With `socket` and your `encode_command` alone, write a subscriber that logs in with `AUTH <username> <password>`, subscribes and prints each message. Then make it right when a frame arrives split across two reads.

Next: [06. Slow subscribers](06_slow_subscribers.ipynb).
"""
