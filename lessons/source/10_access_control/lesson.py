# %% [markdown]
"""
# 10. Access control: connected, but hearing nothing?

All the shop's services share one password, set with the server's `requirepass` option. Anyone who has it, such as the delivery partner, can read every message and delete every key, and changing it means changing every service at once.

So the shop gives each service a user of its own, in the server's **access control list**, or ACL. To be safe, the mailer's gets all commands, `+@all`, and all keys, `~*`. It connects by URL.
"""

# %%
import redis

import lab

server = lab.server()
admin = server.client()


def set_user(name, *rules):
    return admin.execute_command("ACL", "SETUSER", name, *rules)


def connect(name, password):
    return redis.Redis.from_url(f"redis://{name}:{password}@{server.host}:{server.port}")


set_user("mailer", "reset", "on", ">earl-grey", "+@all", "~*")
mailer = connect("mailer", "earl-grey")
mailer.set("greeting", "Dear customer")

# %% [markdown] tags=["predict"]
"""
The mailer is logged in, and may run every command. It calls `subscribe`. Does that raise? Does it hear the next order?
"""

# %%
with mailer.pubsub() as pubsub:
    pubsub.subscribe("orders:paid")  # SUBSCRIBE orders:paid
    print("subscribed:", pubsub.subscribed)
    try:
        pubsub.get_message(timeout=5)
    except redis.exceptions.NoPermissionError as error:
        print("At the first read:", error)
    heard_by = admin.publish("orders:paid", "order 1001")

print("PUBLISH returned", heard_by)

# %% [markdown] tags=["answer"]
"""
No, and no. **Channels have rules of their own**, apart from keys, and since Redis 7.0 a new user has none. `subscribe` only sends, so the refusal waits for the first read. If that is in a thread whose errors nobody sees, you have a service that is connected and deaf.
"""

# %% tags=["claim"]
assert heard_by == 0

# %% [markdown]
"""
The server keeps a log of refusals, and can show you a user's rules.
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
## The rules

| Rule | Means |
|---|---|
| `reset` | Forget everything. Without it, rules add to what the user had. |
| `resetpass`, `resetchannels` | Forget only the passwords, or the channels. |
| `on`, `off` | May log in, or not. |
| `>secret`, `<secret` | Add a password, or remove one. |
| `+publish`, `+@pubsub`, `-@all` | Allow a command or a category of them, or take it away. |
| `~price:*` | Keys that match. |
| `&orders:*` | Channels that match. |

`ACL DRYRUN user command...` (since Redis 7.0) asks whether the rules allow something, without doing it. It does not ask whether the user can log in, so it says yes even to one that is `off`. This matrix checks both. Its users start out `on`, with a password, on a server of their own.
"""

# %% [markdown] tags=["predict"]
"""
The mailer has `&orders:*`. May it `PSUBSCRIBE orders:eu:*`, which asks for less than that?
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

# %% [markdown] tags=["answer"]
"""
No. A channel's name is matched against the rules, but a pattern must **equal** one of them, letter for letter. The one exception is the rule `&*`, which allows every pattern. Notice too that one forbidden channel fails the whole command, and that `@pubsub` allows publishing but not `PING`.
"""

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
Now edit the rules above. Can you let the mailer send a `PING`, and stop it publishing?

### Exercise 1: `create_publisher`

Give the user `name` this `password`, and let it `PUBLISH` on channels that start with `orders:`, send `PING`, and do nothing else. The user may exist already, with other rights. In all three exercises, use the `admin` client that you are given: the check has a server of its own, which `set_user` does not reach. *One call.*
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
This is **least privilege**: start from nothing, and add what the job needs. `reset` makes the result the same whatever came before, old passwords included. Logging in needs no rule. Users that are made this way last until a restart, so at work they belong in the configuration or an ACL file.
"""

# %% [markdown]
"""
## Going further

### Reading the errors

Each refusal starts with a word that says which step failed. `RESET` logs this console out, so that we can meet them all.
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
`NOAUTH`: it has not logged in. `WRONGPASS`: a wrong name or password, or a user that is `off`. `NOPERM`: it is logged in, and the rest of the line says whether a command, a key or a channel was refused.

### What leaks

The shop now hosts other sellers, its **tenants**, on the same server. Rules stop a tenant from using a name, but some commands list names without using them.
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
There are more, such as `SCAN` and `RANDOMKEY`. So do not grant a category and subtract: allow commands one by one.

### Exercise 2: `create_tenant`

Create the user `tenant`, with this `password`, for the channels and keys that start with its name and a colon. It needs to publish, to subscribe and unsubscribe by name and by pattern, and `GET`, `SET` and `PING`. It must learn nothing about any other tenant. *About four lines.*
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
A list of commands cannot grow behind your back, as a category does with each release. The colon keeps `tea` out of `teapots`. At work, allow only letters and digits in a tenant's name, since one called `*` would own every tenant's names. Tenants still share the server's memory and time, which no ACL divides.
"""

# %% [markdown]
"""
### Throwing someone out

The contract with the delivery partner has ended, and its subscriber is still connected. Here are six ways to revoke its access, each tried on a fresh subscription. Like any real subscriber, the partner tries to come back if it is cut off.
"""

# %% [markdown] tags=["predict"]
"""
Which of them stop the orders from reaching it, for good?
"""

# %%
import contextlib


def subscribe(client):
    pubsub = client.pubsub()
    with contextlib.suppress(redis.RedisError):  # refused
        pubsub.subscribe("deliveries")
        pubsub.get_message(timeout=5)
    return pubsub


revocations = {
    "off": "ACL SETUSER partner off",
    "new password": "ACL SETUSER partner resetpass >changed",
    "-@all": "ACL SETUSER partner -@all",
    "resetchannels": "ACL SETUSER partner resetchannels",
    "DELUSER": "ACL DELUSER partner",
    "CLIENT KILL": "CLIENT KILL USER partner",
}
orders, revoked_after, heard = range(1, 7), 3, {}
for name, command in revocations.items():
    set_user("partner", "reset", "on", ">assam", "&deliveries", "+subscribe")
    with connect("partner", "assam") as partner:
        pubsub, heard[name] = subscribe(partner), []
        for order in orders:
            if order == revoked_after + 1:
                admin.execute_command(*command.split())
            if admin.publish("deliveries", order):
                heard[name].append(int(pubsub.get_message(timeout=5)["data"]))
            else:
                pubsub = subscribe(partner)

lab.show.timeline(orders, heard, {revoked_after: "revoked"})

# %% [markdown] tags=["answer"]
"""
Only `resetchannels` and `DELUSER`. Passwords are checked at login and commands when they are run, and a subscriber does neither again. Taking away a channel, or the user, makes the server hang up. `CLIENT KILL` does too, but leaves the door open, and the partner misses just one order.
"""

# %% tags=["claim"]
assert [len(got) for got in heard.values()] == [6, 6, 6, 3, 3, 5]

# %% [markdown]
"""
### Exercise 3: `revoke`

Suspend the user `name`. Delivery must stop at once and stay stopped, although its client reconnects as fast as it can. Disturb nobody else, and keep its password and rules, so that `on` would restore it. In redis-py, `CLIENT KILL USER` is `client_kill_filter(user=...)`. *Two lines.*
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
`off` shuts the door, and the kill removes those who are inside. The other way round, the client can be back in before the door shuts, and then `off` does not touch it. In a cluster, each node has its own users and connections, so do both on every node.
"""

# %% [markdown]
"""
### Changing a password without an outage

A user may have several passwords. Add the new one, move the services over, and then remove the old one. To keep a password out of your scripts and your shell's history, give its SHA-256 hash, with `#`.
"""

# %%
import hashlib
import secrets

old, new = "lapsang", secrets.token_hex()
set_user("till", "reset", "on", f">{old}", "+ping")

set_user("till", "#" + hashlib.sha256(new.encode()).hexdigest())
both = [connect("till", password).ping() for password in (old, new)]

set_user("till", f"<{old}")
print("During the change:", both, "Passwords left:", len(admin.acl_getuser("till")["passwords"]))

# %% tags=["claim"]
assert both == [True, True] and connect("till", new).ping()
assert "WRONGPASS" in str(server.console(name="claim").send(f"AUTH till {old}"))

# %% [markdown]
"""
If the old one was stolen, kill the user's connections as well. On the command line, use `valkey-cli --user mailer --askpass`, or the variable `REDISCLI_AUTH`: `-a` and URLs end up in the history and the process list.

## Recap

- Commands, keys and channels each have their own rules, and a new user has no channels.
- A refused subscription shows at the next read, and in `ACL LOG`.
- A pattern must equal a rule, unless the user has `&*`.
- `off` and a new password do not stop a live subscriber. Turn the user off, then kill its connections.

**Questions**

1. After an upgrade, a user with `+@all ~*` can no longer subscribe. What does it lack?
2. A user with `&orders:*` needs `PSUBSCRIBE orders:*:failed`. What do you add?
3. Why should the mailer not be allowed to publish on `orders:paid`?
"""

# %% [markdown] tags=["answer"]
"""
1. A channel rule. Before Redis 7.0, every user had all channels by default.
2. That very pattern, `&orders:*:failed`.
3. Messages carry no sender, so whoever may publish there can announce a payment that never happened.
"""

# %% [markdown]
"""
**Challenge.** Write a test for your deployment that lists, for each service, commands that must and must not pass `ACL DRYRUN`. Then turn on [keyspace events](08_keyspace_events.ipynb): what could a user with `&*` and no key rule learn?

Next: [11. Cache invalidation](11_cache_invalidation.ipynb).
"""
