# %% [markdown]
"""
# 05. Subscriber context and RESP3: why can't I publish here?

The warehouse hears that an order is paid, packs it, and wants to announce that it is packed. It already has a connection open: the one that it has just been listening on. So it tries to publish on that connection.

The `protocol=2` below chooses the older of two ways to talk to the server. We will come to the newer one soon.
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
The server refused. With its first subscription, this connection entered **subscriber context**, a state in which it may send only a few commands. It stays in that state until it has no subscription left.

The error lists those commands. Its `(P|S)SUBSCRIBE` is short for three of them: `SUBSCRIBE`, `PSUBSCRIBE` for patterns, and `SSUBSCRIBE` for the sharded channels of a cluster.

Type a few commands of your own into the console, such as `GET price`, `PING` and `CLIENT SETNAME warehouse`.

## What is allowed?

We need not take the error's word for it. This cell tries seven commands, each on a newly subscribed connection, and prints the start of each reply.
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
`GET` is refused, and so is `HELLO`, which we will meet below. What is left falls into three groups:

- You may change your subscriptions.
- You may check that the connection still works, with `PING`.
- You may leave, with `QUIT`, which closes the connection, or with `RESET`, which came with Redis 6.2.

`RESET` looks like a handy way to get back to ordinary commands. This server has a password, which each console gave as it connected, with the command `AUTH`.
"""

# %% [markdown] tags=["predict"] name="after-reset"
"""
A server has a password. A client connects, logs in and subscribes. To leave subscriber context, it sends `RESET`, and then it sends `GET price`. What does the `GET` bring?

- [x] An error that asks it to log in
  The server answered `(error) NOAUTH Authentication required.`
- [ ] The usual reply to a `GET`
  It would after `UNSUBSCRIBE`. `RESET` undoes more than the subscriptions.
- [ ] An error about subscriber context
  `RESET` does end every subscription. No `UNSUBSCRIBE` is needed as well.
- [ ] Nothing, as the server has hung up
  That is what `QUIT` does. `RESET` keeps the connection open.
"""

# %%
trial = server.console(protocol=2, name="trial")
trial.send("SUBSCRIBE stock")
trial.send("RESET")
after_reset = trial.send("GET price")
after_reset

# %% tags=["observe"]
f"The server answered `{after_reset}`"

# %% [markdown] tags=["answer"]
"""
`RESET` makes the connection as good as new, and a new connection has not logged in.

The connection also forgets its name, its database and its protocol version. If you send `RESET` from a console, press **Log in** to send `AUTH` again.
"""

# %% tags=["claim"]
assert [name for name in answers if "(error)" in str(answers[name])] == ["GET price", "HELLO 3"]
assert answers["PING"].value == [b"pong", b""]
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

The server could easily have run the warehouse's `PUBLISH`. It refuses in order to protect the client. To see the danger, we must look at the bytes that travel over the connection.

The rules for those bytes are a protocol called **RESP**. The consoles so far have used its version 2, **RESP2**.

RESP sends each value as a **frame**. A frame's first byte gives its type, and the two bytes `\r\n` end each piece of it.

| First byte | Type | Example | Which means |
|---|---|---|---|
| `+`, `-` | simple string, error | `+OK\r\n` | `OK` |
| `:` | integer | `:42\r\n` | 42 |
| `$` | string, after its length in bytes | `$3\r\ntea\r\n` | `tea` |
| `*` | array, after its number of items | `*2\r\n:1\r\n:2\r\n` | the list of 1 and 2 |

A subscriber is sent two sorts of thing: replies to its own commands, and messages. Can it always tell them apart?

To find out, we will compare a message with a reply that holds the same three words. This function stores those words in a list. The command `LRANGE words 0 -1` reads the whole list back.
"""


# %%
def store_words():
    r.delete("words")
    r.rpush("words", "message", "shop:news", "Sale!")  # RPUSH words message shop:news Sale!


# %% [markdown] tags=["predict"] name="reply-and-message"
"""
One RESP2 connection uses `LRANGE` to read a list that holds `message`, `shop:news` and `Sale!`. Another is subscribed to `shop:news`, and receives the message `Sale!`. How do the bytes of the reply and of the message compare?

- [x] They are the same from start to end
  The reply has 43 bytes, the message has 43, and they are the same.
- [ ] The message starts with another type byte
  That would be useful, but RESP2 has no type for messages. It sends them as arrays.
- [ ] The reply carries the id of its command
  Many protocols number their requests, but RESP does not.
- [ ] The message also names its publisher
  A message holds only its kind, its channel and its payload.
"""

# %%
store_words()
from_list = server.console(protocol=2, name="reader").send("LRANGE words 0 -1")

listener = server.console(protocol=2, name="listener")
listener.send("SUBSCRIBE shop:news")
r.publish("shop:news", "Sale!")
from_channel = listener.receive()

lab.show.frames(a_reply=from_list, a_message=from_channel)

# %% tags=["observe"]
f"The reply has {len(from_list.raw)} bytes, the message has {len(from_channel.raw)}, and they are {'the same' if from_list.raw == from_channel.raw else 'different'}."

# %% [markdown] tags=["answer"]
"""
In RESP2, a message is an ordinary array of three strings. So is the reply that lists three items.

Nothing in either frame says whether it answers a command, or was sent unasked.
"""

# %% [markdown]
r"""
So a reply and a message can be the very same bytes. That is dangerous, because RESP does not number its commands, and a client matches replies to commands by their order alone. It takes the next frame as the reply to its oldest unanswered command.

Now suppose that a subscriber could send `LRANGE`, and that a message arrived just before the reply. The client would take the message for the list. It would then take the list for the reply to its next command, and every later reply would go to the wrong caller.

The reply to `PUBLISH` is only an integer, so that one could not be mistaken for a message. But RESP2 takes no chances, and does not judge commands one by one. It refuses everything but a short list.

Even `PING` changes its reply in subscriber context. As you saw above, it answers with an array that starts with `pong`. A subscriber can then read every such frame in the same way, by looking at its first item.

Commands are frames too: a client sends each one as an array of strings. Tick **Bytes** in the console at the top, and scroll up to its first command. You will see that `SUBSCRIBE orders:paid` went out as `*2\r\n$9\r\nSUBSCRIBE\r\n$11\r\norders:paid\r\n`.

You can build frames yourself. Python has no f-strings for bytes, but `%` does the same job, with `%d` for a number and `%s` for other bytes. Here are an integer and a simple string. Notice, too, that text and its bytes can differ in length.
"""

# %%
print(b":%d\r\n" % 42)
print(b"+%s\r\n" % b"OK")
print(len("thé"), "characters, but", len("thé".encode()), "bytes in UTF-8")

# %% [markdown]
"""
### Exercise 1: `encode_command`

Return the bytes that a client sends for a command, such as `encode_command("SUBSCRIBE", "orders:paid")`. Each part is either a `str`, to be sent as UTF-8, or is `bytes` already. The check sends your bytes to a real server. *About six lines.*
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
Each part is encoded before it is measured, because the length counts bytes. `olá` has three characters, but four bytes.

Since the length comes first, the reader never has to search for the end of a part. So nothing needs quoting or escaping. A payload may hold `\r\n`, or even a whole command, and it is still only data.
"""

# %% [markdown]
"""
## A type for messages

The trouble with RESP2 is that a message has no type of its own. Version 3 of the protocol, **RESP3**, adds one. Whatever the server sends unasked goes in a **push** frame, which starts with `>`.

Valkey has RESP3, and Redis has had it since 6.0. A connection starts out in RESP2, and switches by sending `HELLO 3`. It must do that before it subscribes, because subscriber context refuses `HELLO`.
"""

# %% [markdown] tags=["predict"] name="command-under-resp3"
"""
A connection switches to RESP3, and subscribes to a channel. While it is still subscribed, it asks for a stored list with `LRANGE`. What does the server send back?

- [x] The list, in an array
  The reply starts with `*`, and the message starts with `>`.
- [ ] The list, in a push frame
  Being subscribed does not turn replies into pushes. If it did, they could be mistaken for messages again.
- [ ] An error about subscriber context
  You will often read that a subscribed connection cannot run commands. That is true only of RESP2.
- [ ] Nothing, until it unsubscribes
  A subscription does not block the connection. The server goes on reading its commands.
"""

# %%
store_words()
modern = server.console(protocol=2, name="modern")
modern.send("HELLO 3")
modern.send("SUBSCRIBE shop:news")

r.publish("shop:news", "Sale!")
push = modern.receive()
reply = modern.send("LRANGE words 0 -1")  # on the subscribed connection itself

lab.show.frames(a_reply=reply, a_message=push)

# %% tags=["observe"]
f"The reply starts with `{reply.raw[:1].decode()}`, and the message starts with `{push.raw[:1].decode()}`."

# %% [markdown] tags=["answer"]
"""
The message now starts with `>`, while the reply is still an ordinary array. Every other byte is the same, but that one byte is enough to tell them apart.

With no danger of a mix-up, the server has no reason to refuse the command.
"""

# %% tags=["claim"]
assert reply.raw[:1] == b"*" and push.raw == b">" + reply.raw[1:]

# %% [markdown]
"""
A RESP3 subscriber may run ordinary commands. The restriction belongs to RESP2 alone, so the warehouse can announce its parcel after all.

In the next experiment, the warehouse's packer speaks RESP3, and publishes on a channel to which it is itself subscribed. A neighbour that still speaks RESP2 listens on the same channel.
"""

# %% [markdown] tags=["predict"] name="publishing-to-yourself"
"""
On a current Valkey or Redis, a RESP3 connection subscribes to a channel, and then sends a `PUBLISH` on that same channel. What does it receive?

- [x] The reply, and then its own message
  The last two things on that connection were: reply, push.
- [ ] Its own message, and then the reply
  Redis did send them in that order before 7.2. Current servers answer the command first.
- [ ] The reply, but never its own message
  Some brokers can leave out the sender. This one treats it like any other subscriber.
- [ ] An error about publishing to itself
  The server sees nothing wrong in it. A RESP3 subscriber may publish on any channel, its own included.
"""

# %%
packer = server.console(protocol=3, name="packer")
neighbour = server.console(protocol=2, name="neighbour")
for console in (packer, neighbour):
    console.send("SUBSCRIBE orders:packed")

packer.send("SET boxes 12")
packer.send('PUBLISH orders:packed "order 1001"')
echo, heard = packer.receive(), neighbour.receive()
packer_lines, _ = packer.transcript()  # what its console shows at this moment
lab.show.side_by_side(packer, neighbour)

# %% tags=["observe"]
f"The last two things on that connection were: {', '.join(each.kind for each in packer_lines[-2:])}."

# %% [markdown] tags=["answer"]
"""
The publisher is a subscriber like any other, so it gets a copy, and `PUBLISH` counts it.

The reply comes first and the push second, on Valkey and on Redis since 7.2. Older servers send the push first.
"""

# %% tags=["claim"]
assert echo.value == heard.value and (echo.raw[:1], heard.raw[:1]) == (b">", b"*")
assert [entry.kind for entry in packer.transcript()[0][4:7]] == ["sent", "reply", "push"]

# %% [markdown]
"""
The neighbour noticed nothing new. The protocol version belongs to a connection, and the server writes each copy of a message in the version that its reader chose. So you can move to RESP3 one service at a time.

Try `GET boxes` in both consoles, with **Bytes** ticked.

You can do the same in the real `valkey-cli`. In a terminal in the course's folder, run `python3 start.py cli --lesson 05 -3` for RESP3, or end it with `-2` for RESP2, which is the default.

So the warehouse has two cures. It can speak RESP3, or it can publish on a second connection, which works in either version. The second is the usual one.

## Going further

### Sorting the frames

The freedom of RESP3 makes work for the client. Replies and pushes now arrive mixed together. The client must hand each reply to the code that sent the command, and each message to the code that is listening.

Here are three frames that it might meet. Each has `.raw`, which is its bytes, and `.value`, which is the same thing as plain Python. We print the first four bytes, and then the value.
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
The first frame is a confirmation. It starts with `>`, so not every push is a message. The first item of a push says which kind it is.

The second is the reply to `PUBLISH`. It is a plain integer, so not every value is a list.

The third is a message that came through a pattern. It has four items where a `message` has three, because it names the pattern too.

### Exercise 2: `sort_frames`

`frames` holds the frames that one RESP3 connection received, in order. Each has `.raw` and `.value`, as above. Return a pair of lists, `(replies, messages)`. *About eight lines.*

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
The first byte decides whether a frame is a push, and only then do we look at its contents. So no stored list can pose as a message.

It is safer to name the pushes that you want than those that you do not. Servers send other kinds too, such as the notices that tell a client to drop a value from its cache.

You could not write this function for RESP2, where the first byte does not tell. That is the reason for subscriber context.
"""

# %% [markdown]
"""
### What redis-py hides

redis-py 8 speaks RESP3 by default. To see what it does about subscriber context, we make it speak RESP2.

The experiment also asks the server what it sees, with `CLIENT LIST`. In that list, `sub` counts a connection's channels, and `cmd` is its latest command.
"""

# %% [markdown] tags=["predict"] name="set-while-subscribed"
"""
A redis-py client is told to speak RESP2. You make a `PubSub` from it, and subscribe. While that is still subscribed, you call the client's `set` method. What does redis-py do?

- [x] It sends `SET` to the server on a different connection
  `set` returned True. The server saw 2 connection(s) from that client, and 1 subscribed.
- [ ] It raises the error about subscriber context
  The server would refuse a `SET` on the subscribed connection, but it never gets one there.
- [ ] It unsubscribes, sends `SET`, and subscribes again
  That would lose any message published in between. redis-py leaves the subscription alone.
- [ ] It switches to RESP3, and then sends `SET`
  It could not, since subscriber context refuses `HELLO 3` as well.
"""

# %%
with server.client(protocol=2, client_name="old") as old, old.pubsub() as pubsub:
    pubsub.subscribe("orders:cancelled")
    pubsub.get_message(timeout=5)
    stored = old.set("boxes", 11)
    connections = [each for each in r.client_list() if each["name"] == "old"]  # CLIENT LIST

print("SET returned", stored)
for each in sorted(connections, key=lambda each: each["cmd"]):
    print(f"Connection: sub={each['sub']} cmd={each['cmd']}")

# %% tags=["observe"]
f"`set` returned {stored}. The server saw {len(connections)} connection(s) from that client, and {sum(each['sub'] != '0' for each in connections)} subscribed."

# %% [markdown] tags=["answer"]
"""
The server saw one connection subscribe, and another run `SET`. Only the first was in subscriber context, so there was nothing to refuse.

So a `set` that works beside a subscription proves nothing about which protocol the client speaks.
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
A redis-py client is not one connection. It keeps a **pool** of them, and each command borrows one for a moment. A `PubSub` takes one out of the pool and keeps it. redis-py 8 works this way even when it speaks RESP3.

Giving the subscriber a connection of its own is usually still the right design, for two reasons:

- On a shared connection, replies and messages wait in one queue. A reply cannot be read until every message ahead of it has been read.
- The server disconnects a subscriber that falls too far behind. Any commands that were still waiting for a reply lose their connection too.

So share a connection only when traffic is light and connections are scarce.

If you do share one on Valkey 9.1.0, set `min-string-size-avoid-copy-reply 0`, as this lab does. Otherwise, a payload of 16 KiB or more that a connection publishes to itself arrives outside its frame, and the client can parse nothing after it.

### One connection for everything

To share a connection in redis-py, you must go below the pool, to `redis.Connection`. That is one connection and no more. This function opens one that speaks RESP3.
"""

# %%
import redis

login = {"username": server.username, "password": server.password}


def connect():
    return redis.Connection(host=server.host, port=server.port, protocol=3, **login)


# %% [markdown]
"""
At this level, sending and reading are separate steps:

- `send_command` sends a command, and does not wait for its reply.
- `can_read` waits, up to its timeout, for something to arrive. It says whether anything did.
- `read_response` reads one frame. Give it `push_request=True`, or it will throw pushes away.

Here one connection subscribes, publishes to itself, and then reads what came.
"""

# %%
connection = connect()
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
Three frames came: the confirmation, the reply to `PUBLISH`, and the message. The two pushes are lists, but the reply is a plain number.

We did not wait for the confirmation before we published, and yet the message arrived. That is safe here, because the server runs one connection's commands in the order that they were sent.

Always call `can_read` before you read. It does no harm when nothing comes, whereas a `read_response` that times out closes the connection.

A connection that can both publish and listen can ask another service a question. But a message does not say who sent it, so how would that service know where to answer? The asker must name a channel for the answer, inside its request. This pattern is called **request and reply**. Here is the answering side.
"""

# %%
import json

asker = lab.watch(server, "replies:chat", name="asker")
request = '{"reply_to": "replies:chat", "question": "tea"}'  # as it reaches the stock service

r.publish(json.loads(request)["reply_to"], "12 left")  # the stock service answers
asker.catch_up()
asker

# %% tags=["claim"]
assert [each.data for each in asker.messages] == [b"12 left"]

# %% [markdown]
"""
A fixed name such as `replies:chat` has a flaw. A late answer to one question could be taken for the answer to the next. So put a `uuid.uuid4()` in each name.

### Exercise 3: `ask`

Write the asking side. The support chat wants to put a question to the stock service. It has one RESP3 `connection`, a `redis.Connection` that is already subscribed to `shop:news`. *About fifteen lines.*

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
Subscribing comes first, since an answer that nobody is waiting for is lost. The reply channel is new each time, so a late answer to an old question cannot pass for the answer to this one.

`finally` unsubscribes however the call ends. It names the reply channel, because a bare `UNSUBSCRIBE` would drop `shop:news` too.

This version discards the news that it reads, and it may leave unread frames for the next caller to trip over. A real client sends every frame to its proper place, as `sort_frames` does. That bookkeeping is the price of sharing a connection.
"""

# %% [markdown]
"""
## Recap

- In RESP2, a message and a reply can be the same bytes. So a subscribed connection may only subscribe, unsubscribe, `PING`, `QUIT` and `RESET`.
- `RESET` ends every subscription, but it also logs you out.
- RESP3 starts each push with `>`, which lifts the restriction. Each connection chooses its own version.
- A second connection for commands works in either version, and is usually what you want.

From "Going further":

- redis-py gives each `PubSub` a connection of its own.
- On a shared connection, replies wait behind messages, and you must sort the frames yourself.

Four questions, to see what has stuck. The last draws on "Going further".
"""

# %% [markdown] tags=["question"] name="switching-late"
"""
A RESP2 connection is subscribed to one channel. You want it to hear that channel and also run `GET`. What do you send on it?

- [x] `UNSUBSCRIBE`, `HELLO 3`, and then `SUBSCRIBE`
  The connection can switch to RESP3 only while it is outside subscriber context.
- [ ] `HELLO 3`, with the subscription left in place
  `HELLO` is not on the short list that subscriber context allows, so it is refused.
- [ ] `RESET`, `AUTH` to log in, and then `SUBSCRIBE`
  `RESET` leaves the connection in RESP2, so subscribing restricts it again.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap:
    for steps, works in (
        (["UNSUBSCRIBE", "HELLO 3", "SUBSCRIBE news"], True),
        (["HELLO 3"], False),
        (["RESET", f"AUTH {recap.username} {recap.password}", "SUBSCRIBE news"], False),
    ):
        switching = recap.console(protocol=2, name="switching")
        for step in ("SUBSCRIBE news", *steps):
            switching.send(step)
        assert ("(nil)" if works else "Can't execute") in str(switching.send("GET price"))

# %% [markdown] tags=["question"] name="channel-and-pattern"
"""
A RESP2 connection holds one channel and one pattern. It sends `UNSUBSCRIBE` with no argument, and then `GET price`. What does the `GET` bring?

- [x] An error about subscriber context
  `UNSUBSCRIBE` drops only channels. The pattern is a subscription too, until `PUNSUBSCRIBE` drops it.
- [ ] The usual reply to a `GET`
  That comes only when no subscription is left, and the pattern is still there.
- [ ] An error that asks it to log in again
  It is `RESET` that logs a connection out. `UNSUBSCRIBE` does not.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap:
    leaving = recap.console(protocol=2, name="leaving")
    for step in ("SUBSCRIBE news", "PSUBSCRIBE prices:*", "UNSUBSCRIBE"):
        leaving.send(step)
    assert "Can't execute 'get'" in str(leaving.send("GET price"))
    leaving.send("PUNSUBSCRIBE")
    assert str(leaving.send("GET price")) == "(nil)"

# %% [markdown] tags=["question"] name="line-break-in-a-payload"
r"""
RESP ends each piece of a frame with `\r\n`. A customer's note has `\r\n` in the middle, and is published as it is. How does it travel to a subscriber?

- [x] In one string, with all of its bytes unchanged
  The string's length comes first, so the reader counts bytes and never searches for the end.
- [ ] In one string, with the line break escaped
  A console shows it with backslashes, but only for display. RESP has no need to escape anything.
- [ ] In two strings, split at the line break
  That would happen if the reader searched for `\r\n`. It goes by the string's length.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap:
    reading = recap.console(name="reading")
    reading.send("SUBSCRIBE notes")
    recap.client().publish("notes", b"ring\r\ntwice")
    assert reading.receive().raw.endswith(b"notes\r\n$11\r\nring\r\ntwice\r\n")

# %% [markdown] tags=["question"] name="get-on-a-busy-connection"
"""
A RESP3 connection is subscribed to a busy channel, and a hundred messages are waiting for it to read them. It sends a `GET`. Where does the reply come?

- [x] After the hundred messages
  Replies and messages share one queue, so a `GET` takes longer as the backlog grows.
- [ ] Ahead of the hundred messages
  The type byte tells a reply from a push, but it gives the reply no priority.
- [ ] On a second connection from the server
  A pool is the client's doing. The server always replies on the connection that asked.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap:
    account = {"username": recap.username, "password": recap.password}
    busy = redis.Connection(host=recap.host, port=recap.port, protocol=3, **account)
    busy.send_command("SUBSCRIBE", "busy")
    busy.read_response(push_request=True)
    flood = recap.client().pipeline().set("price", "450")
    for _ in range(100):
        flood.publish("busy", "news")
    flood.execute()
    busy.send_command("GET", "price")
    in_order = [busy.read_response(push_request=True) for _ in range(101)]
    busy.disconnect()
    assert in_order == [[b"message", b"busy", b"news"]] * 100 + [b"450"]

# %% [markdown]
"""
**Challenge.** With `socket` and your `encode_command` alone, write a subscriber that logs in with `AUTH <username> <password>`, subscribes and prints each message. Then make it work even when a frame arrives split across two reads.
"""
