# %% [markdown]
"""
# 10. Access control: connected, but hearing nothing?

All the shop's services share one password, which is set with the server's `requirepass` option. Anyone who has that password, such as the delivery partner, can read every message and delete every key. And to change it, the shop must change every service at once.

So the shop gives each service a user of its own. The server keeps its users in an **access control list**, or ACL. Each user has **rules** that say what it may do, and the command `ACL SETUSER` sets them.

The cell below starts a server, and defines two helpers: one sets a user's rules, and one connects as that user.
"""

# %%
import redis

import lab

server = lab.server()
admin = server.client()  # this client may do anything


def set_user(name, *rules):
    return admin.execute_command("ACL", "SETUSER", name, *rules)


def connect(name, password):
    return redis.Redis.from_url(f"redis://{name}:{password}@{server.host}:{server.port}")


# %% [markdown]
"""
The mailer is the first service to move. Its user starts from nothing (`reset`), may log in (`on`), and has the password `earl-grey`. So that nothing will break, the shop also gives it all commands (`+@all`) and all keys (`~*`).
"""

# %%
set_user("mailer", "reset", "on", ">earl-grey", "+@all", "~*")

mailer = connect("mailer", "earl-grey")
mailer.set("greeting", "Dear customer")

# %% [markdown]
"""
The mailer can log in and write a key. Its real job, though, is to listen for paid orders.
"""

# %% [markdown] tags=["predict"] name="all-commands-all-keys"
"""
A new user is given all commands and all keys, with the rules `+@all ~*`. It logs in with redis-py, calls `subscribe("orders:paid")`, and then reads with `get_message`. What happens?

- [x] The call of `get_message` raises an error
  Calls that returned without an error: `subscribe`. `PUBLISH` then returned 0.
- [ ] The call of `subscribe` raises an error
  `subscribe` only sends the command. It does not read the server's reply, so it cannot know of a refusal.
- [ ] It is subscribed, and hears the next order
  That was so before Redis 7.0. But `~*` covers only keys, and a channel is not a key.
- [ ] Nothing raises, but it hears no orders
  It can look that way if the error is swallowed. The server does reply, though, and redis-py raises.
"""

# %%
returned = []
with mailer.pubsub() as pubsub:
    try:
        pubsub.subscribe("orders:paid")  # SUBSCRIBE orders:paid
        returned.append("subscribe")
        print("redis-py says that it is subscribed:", pubsub.subscribed)

        pubsub.get_message(timeout=5)
        returned.append("get_message")
    except redis.exceptions.NoPermissionError as error:
        print("Refused:", error)
    heard_by = admin.publish("orders:paid", "order 1001")

print("PUBLISH returned", heard_by)

# %% tags=["observe"]
f"Calls that returned without an error: `{'`, `'.join(returned) or 'none'}`. `PUBLISH` then returned {heard_by}."

# %% [markdown] tags=["answer"]
"""
The server refused the subscription, because the user has no rule for that channel. Before Redis 7.0, every user had all channels by default. Since then a new user has none, so an upgrade can break a service that used to work.

`subscribe` only sends the command, so the refusal waits for the first read. If that read is in a thread whose errors nobody sees, the service stays connected and hears nothing.
"""

# %% [markdown]
"""
The server refused the mailer because **channels have rules of their own**, apart from the rules for commands and for keys.

When a service is silent, you can ask the server whether it refused something. `ACL LOG` lists the recent refusals, and `ACL GETUSER` shows a user's rules.
"""

# %%
log = admin.acl_log(128)  # ACL LOG 128
refused = {(entry["reason"], entry["object"]) for entry in log if entry["username"] == "mailer"}
print("The mailer was refused:", sorted(refused))

user = admin.acl_getuser("mailer")  # ACL GETUSER mailer
print({field: user[field] for field in ("keys", "channels")})

# %% tags=["claim"]
assert refused == {("channel", "orders:paid")} and not user["channels"]

# %% [markdown]
"""
The log names the channel that was refused, and the rules show why: the mailer has every key, but no channel.

## The rules

Each rule is one word. These are the ones that this lesson uses. A **category** is a named set of commands, and its name starts with `@`.

| Rule | Means |
|---|---|
| `reset` | Forget everything about this user. |
| `resetpass`, `resetchannels` | Forget only its passwords, or only its channels. |
| `on`, `off` | It may log in, or it may not. |
| `>secret`, `<secret` | Add a password, or remove one. |
| `+publish`, `+@pubsub` | Allow one command, or a whole category. |
| `-publish`, `-@all` | Take a command or a category away. |
| `~price:*` | Allow the keys that match. |
| `&orders:*` | Allow the channels that match. |

`ACL SETUSER` does not replace a user's rules. It adds to them, unless you begin with `reset`. Here one user is changed three times, and we print its commands after each change.
"""

# %%
granted = []
for change in ("reset +get", "+set", "reset +del"):
    set_user("trainee", *change.split())
    granted.append(sorted(admin.acl_getuser("trainee")["commands"]))
    print(f"After {change:10}  it has {granted[-1]}")

# %% tags=["claim"]
assert granted == [["+get"], ["+get", "+set"], ["+del"]]

# %% [markdown]
"""
So the mailer's cure is one more rule: `ACL SETUSER mailer &orders:*`. You can test a rule before you rely on it. `ACL DRYRUN` (since Redis 7.0) takes a user and a command, and says whether the rules would allow that command, without running it.
"""

# %% [markdown] tags=["predict"] name="three-subscriptions"
"""
A user may run every command, and its only channel rule is `&orders:*`. It tries `SUBSCRIBE orders:eu:paid`, then `PSUBSCRIBE orders:*`, and then `PSUBSCRIBE orders:eu:*`. Which of these does the server refuse?

- [x] Only `PSUBSCRIBE orders:eu:*`
  The server refuses: `PSUBSCRIBE orders:eu:*`.
- [ ] Only `SUBSCRIBE orders:eu:paid`
  The star in a rule matches any run of bytes, colons included, so this name is covered.
- [ ] The two that use `PSUBSCRIBE`
  A channel rule can allow a pattern too. The question is which patterns.
- [ ] None of the three
  All three do stay within `orders:`. But the server does not work out whether one pattern lies within another.
"""

# %%
set_user("reader", "reset", "on", "+@all", "&orders:*")

denied = []
for attempt in ("SUBSCRIBE orders:eu:paid", "PSUBSCRIBE orders:*", "PSUBSCRIBE orders:eu:*"):
    allowed = admin.acl_dryrun("reader", *attempt.split()) == b"OK"  # ACL DRYRUN reader ...
    print(f"{attempt:25} {'allowed' if allowed else 'refused'}")
    if not allowed:
        denied.append(attempt)

# %% tags=["observe"]
f"The server refuses: `{'`, `'.join(denied) or 'nothing'}`."

# %% [markdown] tags=["answer"]
"""
The server tests names and patterns in different ways. A channel's name is matched against the rules, and `orders:eu:paid` matches `orders:*`.

A pattern is only compared with the rules, as text. `orders:eu:*` asks for less than `orders:*` does, but it is spelled differently, so it is refused.
"""

# %% [markdown]
"""
So **a pattern must equal one of the user's rules**, letter for letter. The one exception is the rule `&*`, which allows every pattern.

`ACL DRYRUN` has a blind spot. It does not ask whether the user can log in, so it says yes even for a user that is `off`. The table below checks the login as well as the rules. Its two users live on a server of their own, and each starts out `on`, with a password.
"""

# %%
matrix = lab.show.permissions(
    [
        "SUBSCRIBE orders:paid",
        "PSUBSCRIBE orders:*",
        "PSUBSCRIBE orders:eu:*",
        "SUBSCRIBE orders:paid payments:declined",
        "PUBLISH orders:paid forged",
        "PUBSUB CHANNELS",
        "PING",
        "GET price:tea",
    ],
    mailer="+@pubsub &orders:*",
    catalog="+@all ~price:*",
)
matrix

# %% tags=["claim"]
assert "PSUBSCRIBE orders:*: mailer\nPSUBSCRIBE orders:eu:*: nobody" in repr(matrix)
assert "payments:declined: nobody" in repr(matrix) and "PING: catalog\n" in repr(matrix)
assert "PUBLISH orders:paid forged: mailer" in repr(matrix)

for rule in "&*", "&orders:*:failed":
    set_user("claim", "reset", "off", "+psubscribe", rule)
    assert admin.acl_dryrun("claim", "PSUBSCRIBE", "orders:*:failed") == b"OK"

with lab.server(name="claim") as fresh:
    typed = fresh.console()
    typed.send("ACL SETUSER u off >a -@all")
    assert "WRONGPASS" in str(typed.send("AUTH u a"))
    typed.send("ACL SETUSER u on")  # rules add up, and logging in needs none
    assert str(typed.send("AUTH u a")) == "OK"
    fresh.restart()
    assert "u" not in fresh.client().acl_users()

# %% [markdown]
"""
Three things in the mailer's column are easy to miss:

- One forbidden channel fails the whole command, so the fourth row does not even subscribe to `orders:paid`.
- The category `@pubsub` allows publishing as well as subscribing.
- It does not allow `PING`.

Put the last two right. In the **mailer** box above the table, add `-publish +ping` to the end of the rules, and watch the `PUBLISH` and `PING` rows change.

### Exercise 1: `create_publisher`

The checkout only announces orders, so its user should be able to do very little. Give the user `name` this `password`. Let it `PUBLISH` on channels that start with `orders:`, send `PING`, and do nothing else. The user may exist already, with other rights. *One call.*

In all three exercises, use the `admin` client that your function is given. The check has a server of its own, which the `set_user` helper does not reach.
"""


# %% tags=["stub"]
def create_publisher(admin, name, password):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. You need five things: a clean slate, a login, a password, a channel rule and the commands.
2. Rules add to what a user has already, so begin with `reset`. The category `@pubsub` would allow subscribing too.
3. `admin.execute_command("ACL", "SETUSER", name, "reset", "on", ">" + password, ...)`, ending with the channel rule, `+publish` and `+ping`.
"""


# %% tags=["solution"]
def create_publisher(admin, name, password):
    rules = ["reset", "on", f">{password}", "&orders:*", "+publish", "+ping"]
    admin.execute_command("ACL", "SETUSER", name, *rules)


# %% [markdown] tags=["why"]
"""
This is **least privilege**: start from nothing, and add only what the job needs. `reset` makes the result the same whatever the user had before, and it removes old passwords too. There is no `+auth`, because the command that logs in needs no rule.

A user that is made with `ACL SETUSER` lasts only until the server restarts. So at work, users belong in the server's configuration or in an ACL file.
"""

# %% [markdown]
"""
## Going further

### Reading the errors

A client can be refused at several steps, and the first word of the error tells you which step failed.

To meet each error, this console first logs out, with `RESET`. It then tries a command, logs in with `AUTH` (mistyping the password once), and tries two things that its user may not do.
"""

# %%
set_user("intern", "reset", "on", ">oolong", "+subscribe")
console = server.console(name="intern")
lines = ["RESET", "PING", "AUTH intern olong", "AUTH intern oolong", "GET a", "SUBSCRIBE a"]
replies = [str(console.send(line)) for line in lines]
console

# %% tags=["claim"]
words = [reply.split()[1] for reply in replies if "error" in reply]
assert words == ["NOAUTH", "WRONGPASS", "NOPERM", "NOPERM"]
assert "'get' command" in replies[-2] and "channel" in replies[-1]

# %% [markdown]
"""
| First word | Means |
|---|---|
| `NOAUTH` | The client has not logged in. |
| `WRONGPASS` | The name or the password is wrong, or the user is `off`. |
| `NOPERM` | The client is logged in, but its rules forbid this. The rest of the line says whether a command, a key or a channel was refused. |

### What leaks

The shop now hosts other sellers on the same server. These are its **tenants**, and none of them should learn anything about another.

The rules for keys and channels stop a tenant from using someone else's names. But some commands list names without using them. Here the tenant `mugs` has only its own channels and keys, with the categories `@pubsub` and `@read`. It goes looking for the names of its rival, `teapots`.
"""

# %%
set_user("mugs", "reset", "on", ">stoneware", "&mugs:*", "~mugs:*", "+@pubsub", "+@read")
rival = lab.watch(server, "teapots:merger-talks")
admin.set("teapots:plan-to-buy-mugs", 1)

mugs = connect("mugs", "stoneware")
leaks = mugs.pubsub_channels("teapots:*") + mugs.keys("teapots:*")  # PUBSUB CHANNELS, KEYS
leaks

# %% tags=["claim"]
assert len(leaks) == 2
assert b"teapots:plan-to-buy-mugs" in mugs.scan_iter() and not mugs.randomkey().startswith(b"mugs:")

# %% [markdown]
"""
`mugs` cannot read that channel or that key, but their names have told it enough.

You could take `PUBSUB CHANNELS` and `KEYS` away, but there are more such commands, such as `SCAN` and `RANDOMKEY`, and it is easy to miss one. So do not grant a category and then subtract from it. Allow commands one by one.

### Exercise 2: `create_tenant`

Create the user `tenant`, with this `password`. *About four lines.*

- It owns the channels and the keys that start with its name and a colon.
- It needs to publish, and to subscribe and unsubscribe, both by name and by pattern.
- It also needs `GET`, `SET` and `PING`.
- It must learn nothing about any other tenant.
"""


# %% tags=["stub"]
def create_tenant(admin, tenant, password):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. Channels and keys have separate rules. And some commands list names without touching them.
2. Use `&` and `~` with the tenant's name and a colon. Name the commands one by one: `@pubsub` includes `PUBSUB CHANNELS`, and `@read` includes `KEYS`.
3. `"reset", "on", ">" + password, f"&{tenant}:*", f"~{tenant}:*"`, and a `+` for each command.
"""


# %% tags=["solution"]
def create_tenant(admin, tenant, password):
    commands = "publish subscribe unsubscribe psubscribe punsubscribe get set ping"
    rules = ["reset", "on", f">{password}", f"&{tenant}:*", f"~{tenant}:*"]
    admin.execute_command("ACL", "SETUSER", tenant, *rules, *(f"+{c}" for c in commands.split()))


# %% [markdown] tags=["why"]
"""
The commands are named one by one, because a category can gain new commands with each release of the server, and a list cannot. The colon matters too: without it, a tenant called `tea` would own the names of `teapots`.

At work, allow only letters and digits in a tenant's name, since a tenant called `*` would own every tenant's names. And remember that tenants still share the server's memory and time, which no ACL divides.
"""

# %% [markdown]
"""
### Throwing someone out

The contract with the delivery partner has ended, but its subscriber is still connected. The shop wants to **revoke** its access, which means to take that access away.

Like any real subscriber, the partner tries to come back if it is cut off. This function makes one attempt to subscribe, and does not mind being refused.
"""

# %%
import contextlib


def subscribe(client):
    pubsub = client.pubsub()
    with contextlib.suppress(redis.RedisError):  # refused
        pubsub.subscribe("deliveries")
        pubsub.get_message(timeout=5)
    return pubsub


# %% [markdown]
"""
The next function tries out one way to revoke access. It sets up the partner afresh, publishes six orders, and runs the given command after the third. Whenever an order reaches nobody, the partner tries to subscribe again. The function returns the orders that the partner heard. The chart marks the others as "lost", so this time the crosses are what you want.
"""

# %%
orders, revoked_after = range(1, 7), 3


def orders_heard(command):
    set_user("partner", "reset", "on", ">assam", "&deliveries", "+subscribe")
    with connect("partner", "assam") as partner:
        pubsub, got = subscribe(partner), []
        for order in orders:
            if order == revoked_after + 1:
                admin.execute_command(*command.split())
            if admin.publish("deliveries", order):
                got.append(int(pubsub.get_message(timeout=5)["data"]))
            else:
                pubsub = subscribe(partner)
    return got


# %% [markdown] tags=["predict"] name="six-revocations"
"""
A partner is subscribed, and tries to come back whenever it is cut off. You try six things, each on its own: turning its user off, changing its password, removing its commands, removing its channels, deleting its user, and killing its connection. Which of them stop its messages for good?

- [x] Removing its channels, and deleting its user
  The orders stopped for good after: resetchannels, DELUSER.
- [ ] Turning its user off, and deleting its user
  `off` refuses new logins. A connection that has logged in already is left alone.
- [ ] Killing its connection, and deleting its user
  A kill does cut it off, but its password still works, so it comes straight back.
- [ ] Every one except killing its connection
  Passwords and commands are checked when they are used, and a subscriber has no need to use them again.
"""

# %%
revocations = {
    "off": "ACL SETUSER partner off",
    "new password": "ACL SETUSER partner resetpass >changed",
    "-@all": "ACL SETUSER partner -@all",
    "resetchannels": "ACL SETUSER partner resetchannels",
    "DELUSER": "ACL DELUSER partner",
    "CLIENT KILL": "CLIENT KILL USER partner",
}
heard = {name: orders_heard(command) for name, command in revocations.items()}

lab.show.timeline(orders, heard, {revoked_after: "revoked"})

# %% tags=["observe"]
f"The orders stopped for good after: {', '.join(way for way, got in heard.items() if max(got, default=0) <= revoked_after) or 'none of them'}."

# %% [markdown] tags=["answer"]
"""
The server checks `off` and the password when a client logs in. It checks a command when the client runs it. A subscriber has already done both, and now only listens, so the first three changes never touch it.

When you take away its channel, or delete its user, the server hangs up on it, and refuses its next attempt.

`CLIENT KILL` hangs up too, but it changes no rule. The partner logs in again, and misses just one order.
"""

# %% tags=["claim"]
assert [len(got) for got in heard.values()] == [6, 6, 6, 3, 3, 5]

# %% [markdown]
"""
The two ways that work, `resetchannels` and `ACL DELUSER`, both throw away some of the user's settings. Sometimes you want only to suspend a user, and to let it back in later. No single command above does that.

One of the tools that you will need is `CLIENT KILL USER`. In redis-py it is `client_kill_filter(user=...)`, which closes every connection of that user, and returns how many it closed.
"""

# %%
set_user("courier", "reset", "on", ">darjeeling", "+ping")

with connect("courier", "darjeeling") as van, connect("courier", "darjeeling") as bicycle:
    van.ping()  # a client connects at its first command
    bicycle.ping()
    closed = admin.client_kill_filter(user="courier")  # CLIENT KILL USER courier

print("Connections closed:", closed)

# %% tags=["claim"]
assert closed == 2

# %% [markdown]
"""
### Exercise 3: `revoke`

Suspend the user `name`. *Two lines.*

- Delivery must stop at once and stay stopped, although the user's client reconnects as fast as it can.
- Disturb no other user.
- Keep its password and its rules, so that the rule `on` would restore it.
"""


# %% tags=["stub"]
def revoke(admin, name):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. Two things must stop: new logins, and the connections that are logged in already.
2. `off` stops the first, and `CLIENT KILL USER` the second. The subscriber reconnects at once, so the order matters.
3. `admin.execute_command("ACL", "SETUSER", name, "off")`, and then `admin.client_kill_filter(user=name)`.
"""


# %% tags=["solution"]
def revoke(admin, name):
    admin.execute_command("ACL", "SETUSER", name, "off")
    admin.client_kill_filter(user=name)


# %% [markdown] tags=["why"]
"""
`off` stops new logins, and the kill ends the connections that have logged in already. The order matters. If you kill first, the client can log in again before the user is off, and `off` then has no effect on that new connection.

In a cluster, each node has its own users and its own connections, so take both steps on every node.
"""

# %% [markdown]
"""
### Changing a password without an outage

The shop cannot give a new password to every copy of a service at the same instant. It does not have to, because a user may have several passwords. Add the new one, move the services over, and only then remove the old one.

A password that you type into a command can end up in a script, or in your shell's history. To avoid that, give the server the password's SHA-256 **hash**, a fingerprint of it, with `#` in place of `>`.
"""

# %%
import hashlib
import secrets

old, new = "lapsang", secrets.token_hex()
set_user("till", "reset", "on", f">{old}", "+ping")

set_user("till", "#" + hashlib.sha256(new.encode()).hexdigest())  # add the new one
both = [connect("till", password).ping() for password in (old, new)]
print("During the change, the old and the new one work:", both)

set_user("till", f"<{old}")  # remove the old one
print("Passwords left:", len(admin.acl_getuser("till")["passwords"]))

# %% tags=["claim"]
assert both == [True, True] and connect("till", new).ping()
assert "WRONGPASS" in str(server.console(name="claim").send(f"AUTH till {old}"))

# %% [markdown]
"""
If the old password was stolen, kill the user's connections as well, since the thief may be logged in already.

Take the same care when you log in from the command line. A password that is given with `-a`, or in a URL, ends up in the shell's history and in the list of processes. Use `valkey-cli --user mailer --askpass` instead, or the environment variable `REDISCLI_AUTH`.

## Recap

- Commands, keys and channels each have their own rules, and a new user has no channels.
- A refused subscription raises at the next read, and shows in `ACL LOG`.
- A pattern must equal one of the user's channel rules, unless the user has `&*`.
- Start from `reset`, and allow commands one by one.

From "Going further":

- Some commands list names that a user may not touch.
- Neither `off` nor a new password stops a live subscriber. Turn the user off, and then kill its connections.

Four questions, to see what has stuck. The last draws on "Going further".
"""

# %% [markdown] tags=["question"] name="mending-the-pager"
"""
A pager's user has the rules `+psubscribe &orders:*`. Its `PSUBSCRIBE orders:*:failed` is refused. Which extra rule lets it through?

- [x] `&orders:*:failed`
  A pattern must equal one of the channel rules, letter for letter.
- [ ] `~orders:*:failed`
  The spelling is right, but `~` is for keys. A channel rule starts with `&`.
- [ ] `&orders:*:*`
  This covers every channel that the pattern could match, but the server only compares the two as text.
- [ ] `+@pubsub`
  The user may run the command already. It is the pattern that was refused.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap:
    for extra in ("&orders:*:failed", "~orders:*:failed", "&orders:*:*", "+@pubsub"):
        recap.call("ACL", "SETUSER", "pager", "reset", "+psubscribe", "&orders:*", extra)
        verdict = recap.call("ACL", "DRYRUN", "pager", "PSUBSCRIBE", "orders:*:failed")
        assert (verdict == "OK") == (extra == "&orders:*:failed")

# %% [markdown] tags=["question"] name="mailer-publishes"
"""
A mailer only needs to listen, and has the rules `+@pubsub &orders:*`. Through a bug, it publishes on `orders:paid`. What does the warehouse, which subscribes to that channel, receive?

- [x] A message that looks like one from the checkout
  Messages carry no sender, so whoever may publish there can announce a payment that never happened.
- [ ] A message marked with the mailer's user name
  A message holds only its channel and its payload. The warehouse cannot tell who sent it.
- [ ] Nothing, as the mailer's rules refuse it
  `@pubsub` includes `PUBLISH`, and a channel rule covers sending as well as listening.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap:
    recap.call("ACL", "SETUSER", "mailer", "on", ">a", "+@pubsub", "&orders:*")
    ear = recap.console(name="warehouse")
    ear.send("SUBSCRIBE orders:paid")
    for sender in (recap.client(), recap.client(username="mailer", password="a")):
        sender.publish("orders:paid", "order 1001")
        assert ear.receive().value == [b"message", b"orders:paid", b"order 1001"]

# %% [markdown] tags=["question"] name="leaked-password"
"""
The password of the user `till` has leaked, so you run `ACL SETUSER till >fresh`. Which passwords can log in afterwards?

- [x] The new one, and the leaked one as well
  `>` adds a password. Remove the leaked one with `<`, and then kill the user's connections.
- [ ] The new one, and no other
  `ACL SETUSER` adds to what a user has. To replace its passwords, put `resetpass` first.
- [ ] Only the leaked one, until a restart
  A change of rules takes effect at once, so the new password works already.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap:
    recap.call("ACL", "SETUSER", "till", "on", ">leaked")
    recap.call("ACL", "SETUSER", "till", ">fresh")
    for secret in ("leaked", "fresh"):
        assert str(recap.console().send(f"AUTH till {secret}")) == "OK"

# %% [markdown] tags=["question"] name="dryrun-says-ok"
"""
`ACL DRYRUN` says that a service's user may subscribe. Yet the service gets `WRONGPASS`, although its name and password are right. What explains that?

- [x] The user is `off`
  A user that is `off` gets `WRONGPASS`, and `ACL DRYRUN` does not ask whether it can log in.
- [ ] The user lacks `+auth`
  Logging in needs no rule for its command. Even a user with `-@all` can do it.
- [ ] The user has no channel rule
  That gives `NOPERM`, after the login, and `ACL DRYRUN` would have reported it.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap:
    recap.call("ACL", "SETUSER", "pager", "off", ">a", "+subscribe", "&orders:*")
    assert recap.call("ACL", "DRYRUN", "pager", "SUBSCRIBE", "orders:paid") == "OK"
    assert "WRONGPASS" in str(recap.console().send("AUTH pager a"))
    recap.call("ACL", "SETUSER", "pager", "on", "-@all", "resetchannels")
    assert str(recap.console().send("AUTH pager a")) == "OK"

# %% [markdown]
"""
**Challenge.** Write a test for your own deployment. For each service, list commands that must pass `ACL DRYRUN`, and commands that must not. Then turn on [keyspace events](08_keyspace_events.ipynb), which announce changes to keys on channels. What could a user learn if it has `&*` and no key rule?
"""
