# %% [markdown]
"""
# 16. Managed services: why does it work only on my laptop?

The shop has stopped running its own server. It now rents a **managed service**, which a cloud provider runs for it. The commands are said to be the same, so only the address was changed. And the mailer, which has sent receipts for years, cannot even connect.

The first difference is **TLS**, the encryption that `https` uses. This lesson's server is a real one that speaks only TLS. The function `try_to_connect` makes one attempt with the options that you give it, and returns what went wrong. Here it connects as the mailer always has.
"""

# %%
import ssl

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

import lab

server = lab.server(tls=True)
r = server.client()


def try_to_connect(to, **options):
    once = Retry(NoBackoff(), 0)  # by default, redis-py would try again for several seconds
    with redis.Redis(to.host, to.port, password=to.password, retry=once, **options) as client:
        try:
            client.ping()  # PING
        except redis.TimeoutError:
            return "no answer"
        except redis.ConnectionError as error:
            if isinstance(error.__context__, ssl.SSLCertVerificationError):
                return error.__context__.verify_message
            return "the server hung up"
    return None


try_to_connect(server)  # valkey-cli -h HOST -p PORT PING

# %% tags=["claim"]
assert try_to_connect(server) == "the server hung up"
with lab.server(name="plain") as plain:
    assert try_to_connect(plain, ssl=True, socket_connect_timeout=0.2) == "no answer"

# %% [markdown]
"""
The server expected the opening of a TLS conversation, and got a command. It cannot send an error that this client would understand, so it hangs up. The opposite mistake is as unhelpful: a TLS client that dials a plain port usually gets no answer, and times out.

So turn TLS on. That is `ssl=True` in redis-py, and `rediss://`, with a second `s`, in a URL.
"""

# %%
try_to_connect(server, ssl=True)  # valkey-cli --tls ...

# %% tags=["claim"]
assert try_to_connect(server, ssl=True) == "self-signed certificate in certificate chain"

# %% [markdown]
"""
## Who is at the other end?

This time it was the client that refused. Encryption is of little use if you are talking to a stranger, so a TLS server must prove who it is. It shows a **certificate**: a statement of its name, with an expiry date, signed by a certificate **authority**.

The client **verifies** three things: that it trusts the authority, that the date has not passed, and that the name is the one that it dialled.

Your system comes with a list of public authorities. This server's authority is a private one, and is not on that list. A provider that uses a private authority gives you its file, and you hand that to the client.
"""

# %%
try_to_connect(server, ssl=True, ssl_ca_certs=server.ca_file) or "Connected"  # --tls --cacert FILE

# %% tags=["claim"]
assert try_to_connect(server, ssl=True, ssl_ca_certs=server.ca_file) is None

# %% [markdown]
"""
Each of the three tests fails in its own words, and it pays to recognise them. Choose a certificate below. A second server starts to show it, and four clients try to connect to that server.
"""

# %%
showroom = lab.server(tls=True, name="showroom")
certificates = {
    "sound": {},
    "expired": {"expired": True},
    "for another name": {"hosts": "other.example"},
    "from another authority": {"trusted": False},
}


def four_clients(certificate="sound"):
    showroom.rotate_certificate(**certificates[certificate])
    clients = {
        "no TLS": {},
        "ssl=True": {"ssl": True},
        "ssl=True, ssl_ca_certs=...": {"ssl": True, "ssl_ca_certs": showroom.ca_file},
        'ssl=True, ssl_cert_reqs="none"': {"ssl": True, "ssl_cert_reqs": "none"},
    }
    problems = {name: try_to_connect(showroom, **options) for name, options in clients.items()}
    return lab.show.outcomes(f"The certificate is {certificate}", problems)


lab.show.explore(four_clients, certificate=list(certificates))

# %% tags=["claim"]
for kind, words in zip(
    certificates, ["works", "has expired", "mismatch", "unable to get local issuer"], strict=True
):
    *_, verifying, trusting = repr(four_clients(kind)).splitlines()
    assert words in verifying and "works" in trusting

# %% [markdown]
"""
Watch the third client, which is the one that is set up properly.

| It says | Because | Remedy |
|---|---|---|
| `unable to get local issuer certificate`, or `self-signed certificate...` | it does not trust the authority | give it the provider's current file |
| `certificate has expired` | the date has passed, or the client's clock is wrong | renew the certificate, or set the clock |
| `... mismatch` | it dialled a name that is not in the certificate | dial the provider's own host name, not an IP address or an alias |

In your own logs, look for these words in `str(error)`. redis-py raises the same `ConnectionError` for all of them as for a server that is down, and in version 8.2 its `repr` leaves the words out.

The fourth client always connects. Its option, `ssl_cert_reqs="none"`, turns verification off, and is often passed around as the repair for these errors. To see what it costs, we need an impostor. The lab's relay, which stands between a client and the server, will play one.
"""

# %% tags=["claim"]
showroom.rotate_certificate(expired=True)
try:
    redis.Redis.from_url(showroom.url).ping()
except redis.ConnectionError as error:
    assert "has expired" in str(error) and "has expired" not in repr(error)
else:
    raise AssertionError("An expired certificate was accepted.")

# %% [markdown] tags=["predict"] name="verification-off"
"""
A client uses TLS, with verification turned off. An impostor sits between it and the server. The impostor answers with a certificate of its own, and passes everything on to the real server. The client logs in, and publishes a message. What can the impostor read?

- [x] The password and the message
  The impostor read: the password, the message.
- [ ] The message, but not the password
  The password gets no protection of its own. It is an ordinary argument of an ordinary command.
- [ ] Nothing, as all of it is encrypted
  It is encrypted, but for whoever showed the certificate.
- [ ] Nothing, as the server refuses to talk
  To the real server, the impostor is one more client, and it has the right password.
"""

# %%
showroom.rotate_certificate(trusted=False)  # the relay shows this certificate too
impostor, overheard = lab.relay(showroom), []
impostor.before(lambda command: True, overheard.extend)

with impostor.client(ssl_cert_reqs="none") as careless:  # valkey-cli --tls --insecure
    careless.publish("receipts", "order 1001")  # PUBLISH receipts "order 1001"

secrets_read = {
    "the password": showroom.password.encode() in overheard,
    "the message": b"order 1001" in overheard,
}
secrets_read

# %% tags=["claim"]
overheard.clear()
assert try_to_connect(impostor, ssl=True, ssl_ca_certs=showroom.ca_file) and not overheard

# %% tags=["observe"]
f"The impostor read: {', '.join(name for name in secrets_read if secrets_read[name]) or 'nothing'}."

# %% [markdown] tags=["answer"]
"""
The client encrypted everything for the impostor, who decrypted it, and encrypted it again for the server. The publish worked, so neither end had a reason to suspect anything.

A client that verifies would have hung up before it sent the password. Turning verification off does not repair a certificate error. It removes the test that found it.
"""

# %% [markdown]
"""
## When the certificate changes

Certificates expire, so a provider replaces them from time to time. That is called **rotation**. Usually the same authority signs the new one, and no client minds. But authorities are replaced too.

The function below publishes nine receipts, three at a time, and the mailer reads after each batch. After the first batch, the certificate is rotated. After the second, the server closes the mailer's connection, as it might during maintenance.
"""


# %%
def receipts_through_rotation(**rotation):
    provider, heard = lab.server(tls=True, name="rotating"), []
    with provider, redis.Redis.from_url(provider.url) as mailer, mailer.pubsub() as pubsub:
        pubsub.subscribe("receipts")  # SUBSCRIBE receipts
        pubsub.get_message(timeout=5)
        for batch in (1, 2, 3), (4, 5, 6), (7, 8, 9):
            if 4 in batch:
                provider.rotate_certificate(**rotation)
            if 7 in batch:
                provider.call("CLIENT", "KILL", "TYPE", "pubsub")
                try_to_resubscribe(pubsub)
            for number in batch:
                if provider.call("PUBLISH", "receipts", number):
                    heard.append(int(pubsub.get_message(timeout=5)["data"]))
    return heard


def try_to_resubscribe(pubsub):
    # The first read finds the connection closed, and dials again. The second gets the confirmation.
    for _ in range(2):
        try:
            pubsub.get_message(timeout=5)
        except redis.ConnectionError:
            continue


# %% [markdown] tags=["predict"] name="new-authority"
"""
A subscriber verifies its server, and has heard receipts 1 to 3. The server then changes to a certificate from an authority that the subscriber does not trust. Receipts 4 to 6 are published. Then the connection breaks, and the subscriber tries to reconnect. Then 7 to 9 are published. Which receipts has it heard in all?

- [x] Receipts 1 to 6
  The subscriber heard `[1, 2, 3, 4, 5, 6]`.
- [ ] Receipts 1 to 3
  That would need the certificate to be examined again on a connection that is already open.
- [ ] All nine receipts
  Having trusted this server before counts for nothing. Each new connection is judged afresh.
- [ ] All but 4 to 6
  Reconnecting cannot cure this fault. It is what brings the fault out.
"""

# %%
through_rotation = receipts_through_rotation(trusted=False)
lab.show.timeline(range(1, 10), {"mailer": through_rotation}, {3: "rotation", 6: "reconnect"})

# %% tags=["claim"]
assert receipts_through_rotation(trusted=True) == list(range(1, 10))

# %% tags=["observe"]
f"The subscriber heard `{through_rotation}`."

# %% [markdown] tags=["answer"]
"""
A certificate is verified once, when a connection opens. A connection that is already open carries on as if nothing had happened.

A subscriber can keep one connection for weeks. So the failure may come long after the change that caused it, on a day when nobody has deployed anything.
"""

# %% [markdown]
"""
Change `trusted=False` to `True`, and run the cell again. With the same authority behind it, the new certificate does no harm.

Two habits protect you. Have your monitoring open a new connection each time, since an old one proves nothing. And when a provider announces a new authority, trust the old and the new together, until the change is over.

An authority's file is plain text, and several can be joined into one. Put a line break between them, since a file may not end in one. `ssl_ca_certs` takes the path of one file, while `ssl_ca_data` takes the text itself:
"""

# %%
from pathlib import Path

authority = Path(server.ca_file).read_text()
print(authority.splitlines()[0], "...", authority.splitlines()[-1])
try_to_connect(server, ssl=True, ssl_ca_data=authority) or "Connected"

# %% tags=["claim"]
assert try_to_connect(server, ssl=True, ssl_ca_data=authority) is None

# %% [markdown]
"""
### Exercise 1: `verified_client`

Return a `redis.Redis` for the shop's managed server. `ca_files` is a list of one or more paths, each of an authority's file.

- It connects to `host` and `port` with TLS, and logs in with `password`.
- It accepts a certificate from any of those authorities.
- It refuses a certificate from any other private authority, and one that has expired.
- It refuses a certificate for another name.

*Two or three lines.*
"""

# %% tags=["stub"]
from pathlib import Path

import redis


def verified_client(host, port, password, ca_files):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
r"""
1. redis-py 8 makes all three tests unless you tell it not to. Your task is to turn TLS on, and to say which authorities to trust.
2. `ssl_ca_certs` takes only one path. Read every file, and join the texts, with a line break between them.
3. Pass `ssl=True` and `ssl_ca_data="\n".join(...)` to `redis.Redis`, along with the host, the port and the password.
"""

# %% tags=["solution"]
from pathlib import Path

import redis


def verified_client(host, port, password, ca_files):
    authorities = "\n".join(Path(file).read_text() for file in ca_files)
    return redis.Redis(
        host, port, password=password, ssl=True, ssl_ca_data=authorities, ssl_check_hostname=True
    )


# %% [markdown] tags=["why"]
"""
With both authorities in the list, it does not matter on which day the provider changes over. The line break keeps two files apart even if the first does not end in one.

`ssl_check_hostname=True` is the default in redis-py 8. It is spelled out because older versions left it off, and so accepted any certificate from a trusted authority, whoever it was made for.

These authorities are added to your system's public ones, and do not replace them.
"""

# %% [markdown]
"""
## Going further

### What the provider takes away

A provider answers for its servers, so it keeps some of their powers to itself. Which ones depends on the product. These examples are from Amazon's documentation of ElastiCache. Such lists change, so read your own provider's.

| Product | Limit |
|---|---|
| ElastiCache for Redis OSS | no `CONFIG` |
| ElastiCache Serverless | no `PSUBSCRIBE`, `PUBSUB NUMPAT`, `CLIENT LIST`, `CLIENT KILL` or `MONITOR` |
| ElastiCache Serverless | no [keyspace events](08_keyspace_events.ipynb), the messages that a server can publish when a key changes or expires |

We cannot start a provider's server here, so we build an **imitation**. We use [access control](10_access_control.ipynb) for that: our user `shop` may run every command except those in the table. A real provider may word its refusals differently.
"""

# %%
import secrets

shop_password = secrets.token_hex()
taken_away = "-config -psubscribe -pubsub|numpat -client|list -client|kill -monitor"
r.execute_command(f"ACL SETUSER shop reset on >{shop_password} ~* &* +@all {taken_away}")
shop = server.client(username="shop", password=shop_password)


def refusal(command):
    try:
        shop.execute_command(command)
    except redis.ResponseError as error:
        return str(error)
    return None


commands = [
    "PUBLISH a hello",
    "PUBSUB CHANNELS",
    "CONFIG GET notify-keyspace-events",
    "CLIENT LIST",
]
lab.show.outcomes("On the imitation", {command: refusal(command) for command in commands})

# %% tags=["claim"]
assert [bool(refusal(command)) for command in commands] == [False, False, True, True]

# %% [markdown]
"""
Those refusals are hard to miss, because each call raises. The shop's pager loses something too: it listens to the pattern `orders:*:failed`.
"""

# %% [markdown] tags=["predict"] name="pattern-refused"
"""
A server does not allow `PSUBSCRIBE`. A redis-py program calls `pubsub.psubscribe("orders:*")`, then logs `pubsub.subscribed`, and then calls `get_message`. Where does the refusal first show?

- [x] `get_message` raises
  The call returned, `subscribed` was `True`, and the read raised `NoPermissionError`.
- [ ] `psubscribe` raises
  That call only sends the command. It has returned before the server's reply is read.
- [ ] `subscribed` is `False`
  redis-py sets that flag when it sends the command, without waiting to hear.
- [ ] It never shows
  The server does reply with an error. Only a program that swallows errors would miss it.
"""

# %%
with shop.pubsub() as pubsub:
    pubsub.psubscribe("orders:*:failed")  # PSUBSCRIBE orders:*:failed
    believed = pubsub.subscribed
    try:
        first_read = f"gave `{pubsub.get_message(timeout=5)}`"
    except redis.ResponseError as error:
        first_read = f"raised `{type(error).__name__}`"
        print(error)

# %% tags=["observe"]
f"The call returned, `subscribed` was `{believed}`, and the read {first_read}."

# %% [markdown] tags=["answer"]
"""
The refusal comes in place of the confirmation, so you meet it only when you read. If the reading happens in a background thread, the program starts, reports that it is subscribed, and hears nothing.

So read the confirmation before you call the start a success. Trying again cannot cure this error, and it should stop the program.
"""

# %% [markdown]
"""
Each of these losses has a way round it.

**Without patterns,** let the publisher do the grouping. It publishes every failure on one exact channel, and moves the region from the channel's name into the payload.
"""

# %%
import json

with shop.pubsub() as pubsub:
    pubsub.subscribe("orders:failed")  # SUBSCRIBE orders:failed
    pubsub.get_message(timeout=5)
    shop.publish("orders:failed", json.dumps({"region": "eu", "order": 1002}))
    print(json.loads(pubsub.get_message(timeout=5)["data"]))

# %% [markdown]
"""
**Without `CONFIG`,** settings belong in the provider's console, or in your deployment's files. ElastiCache keeps settings in a parameter group, though its serverless caches have none. Remove any `CONFIG SET` that your code sends as it starts.

You cannot read a setting either, but you can test for its effect. To learn whether expiries are announced, let a key of your own expire, and listen.
"""


# %%
def expiries_are_announced(client, patience):
    with client.pubsub() as pubsub:
        pubsub.subscribe("__keyevent@0__:expired")  # where expiries in database 0 are announced
        pubsub.get_message(timeout=5)
        client.set("canary", 1, px=1)  # SET canary 1 PX 1
        lab.wait_until(lambda: not client.exists("canary"))
        return pubsub.get_message(timeout=patience) is not None


expiries_are_announced(shop, patience=0.3)

# %% tags=["claim"]
assert not expiries_are_announced(shop, patience=0.05)
r.config_set("notify-keyspace-events", "Ex")
announced = expiries_are_announced(shop, patience=10)
r.config_set("notify-keyspace-events", "")
assert announced

# %% [markdown]
"""
Notice that the subscription was confirmed all the same. To the server, that is an ordinary channel on which nobody publishes.

**Without keyspace events,** keep the deadlines yourself. A **sorted set** holds names in the order of a number, which here is the time at which each basket expires. Every second or so, a job asks for those that are due, deals with them, and removes them. Unlike an event, a deadline is still there if the job was away.
"""

# %%
import time

now = time.time()
shop.zadd("baskets:due", {"basket:7": now - 5, "basket:8": now + 600})  # ZADD baskets:due TIME ...

due = shop.zrange("baskets:due", "-inf", now, byscore=True)  # ZRANGE baskets:due -inf NOW BYSCORE
for basket in due:
    shop.zrem("baskets:due", basket)  # ZREM baskets:due basket:7
due

# %% tags=["claim"]
assert due == [b"basket:7"]

# %% [markdown]
"""
### Passwords that expire

Many providers offer a **token** in place of a fixed password. It is a password that you fetch from the provider, and that soon expires. By their own documentation:

| Provider | The rule |
|---|---|
| ElastiCache, with IAM | A token is valid for 15 minutes. A connection is closed after 12 hours, unless it sends `AUTH` with a new token. |
| Azure Managed Redis, with Entra ID | A client must send `AUTH` with a new token before the old one expires, and should do so at least three minutes before. |

`AUTH` is the command that logs in. In our imitation, `new_token` gives the user `mailer` a new password, and the one before it stops working.
"""


# %%
def new_token():
    token = secrets.token_hex()
    r.execute_command(f"ACL SETUSER mailer on resetpass >{token} &receipts +subscribe +ping")
    return token


# %% [markdown]
"""
So a long-lived subscriber should log in again, on the connection that it already has. Whether it can may depend on [its protocol](05_subscriber_context_and_resp3.ipynb). In the older RESP2, a message looks just like the reply to a command. RESP3, which redis-py 8 uses by default, gives it a type of its own.
"""

# %% [markdown] tags=["predict"] name="auth-while-subscribed"
"""
Two connections are subscribed to a channel. One speaks RESP2, and the other RESP3. Each sends `AUTH` with a new, valid token. Which does the server accept?

- [x] Only the RESP3 connection
  RESP2 was refused, and RESP3 was accepted.
- [ ] Only the RESP2 connection
  It is the older protocol that has to restrict a subscriber, because its replies and messages look alike.
- [ ] RESP2 as well as RESP3
  Logging in sounds too basic to be refused. But one protocol allows a subscriber only a short list of commands.
- [ ] No subscribed connection at all
  A subscribed connection is restricted only where a reply could be mistaken for a message.
"""

# %%
logins = {}
for protocol in 2, 3:
    console = server.console(protocol=protocol, name="mailer")
    console.send(f"AUTH mailer {new_token()}")
    console.send("SUBSCRIBE receipts")
    logins[protocol] = str(console.send(f"AUTH mailer {new_token()}"))
    print(f"RESP{protocol}:", logins[protocol])
    console.close()

# %% tags=["observe"]
f"RESP2 was {'accepted' if logins[2] == 'OK' else 'refused'}, and RESP3 was {'accepted' if logins[3] == 'OK' else 'refused'}."

# %% [markdown] tags=["answer"]
"""
In RESP2, a subscribed connection may only change its subscriptions, send `PING`, or leave. `AUTH` is not on that list.

So a RESP3 subscriber can renew its login and miss nothing. A RESP2 subscriber has to give up its subscription, or its connection, and may miss messages until it is back.
"""

# %% [markdown]
"""
In either protocol, the connection will break one day, and the next one needs a valid token. A client that was given `password=` sends that same password for ever.

So redis-py also takes a **credential provider**: an object whose method `get_credentials` it calls for each new connection. Here, two mailers log in with the same token. The token is replaced, and then both lose their connections.
"""

# %%
from redis.credentials import CredentialProvider

tokens = [new_token()]


class LatestToken(CredentialProvider):
    def get_credentials(self):
        return "mailer", tokens[-1]


once = Retry(NoBackoff(), 0)
fixed = server.client(username="mailer", password=tokens[-1], retry=once)
renewing = server.client(credential_provider=LatestToken(), retry=once)

with fixed.pubsub() as old_way, renewing.pubsub() as new_way:
    for pubsub in old_way, new_way:
        pubsub.subscribe("receipts")
        pubsub.get_message(timeout=5)

    tokens.append(new_token())
    print("With the token replaced, PUBLISH counts", before := r.publish("receipts", "1001"))
    for pubsub in old_way, new_way:
        pubsub.get_message(timeout=5)

    r.client_kill_filter(user="mailer")  # CLIENT KILL USER mailer
    for pubsub in old_way, new_way:
        try_to_resubscribe(pubsub)
    print("After the reconnect, PUBLISH counts", after := r.publish("receipts", "1002"))
    print("The one with a provider hears", survivor := new_way.get_message(timeout=5)["data"])

# %% tags=["claim"]
assert (before, after, survivor) == (2, 1, b"1002")
assert issubclass(redis.AuthenticationError, redis.ConnectionError)

# %% [markdown]
"""
As with a certificate, nothing broke until the reconnect. Then the mailer with the fixed password was locked out.

A plain credential provider like this one does not send `AUTH` on an open connection. redis-py has `StreamingCredentialProvider` for that. With the plain kind, expect the service to disconnect you now and then.

### Exercise 2: `RenewingToken`

Fetching a token is a call to another service, which is slow and can fail. Write a credential provider that fetches only when it should.

`fetch()` returns a pair: a new token, and the time at which it expires. `clock()` returns the time now. Both times are in seconds.

- `get_credentials()` returns the pair `(username, token)`.
- Use the same token, without fetching, while it has more than 180 seconds left.
- Once it has 180 seconds or less, fetch a new one.
- If `fetch` raises while the old token has not yet expired, return the old token, and try again at the next call.
- If `fetch` raises and you have no valid token, let the exception out.

*About twelve lines.*
"""

# %% tags=["stub"]
from redis.credentials import CredentialProvider


class RenewingToken(CredentialProvider):
    def __init__(self, username, fetch, clock):
        raise NotImplementedError

    def get_credentials(self):
        raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. Keep two things between calls: the token, and the time at which it expires.
2. Start with an expiry that is long past, such as `float("-inf")`. The first call is then like any other renewal.
3. If `self.expires - self.clock() <= 180`, try `self.token, self.expires = self.fetch()`. In `except Exception:`, look at the clock again, and `raise` only if the token has expired.
"""

# %% tags=["solution"]
from redis.credentials import CredentialProvider


class RenewingToken(CredentialProvider):
    def __init__(self, username, fetch, clock):
        self.username, self.fetch, self.clock = username, fetch, clock
        self.token, self.expires = None, float("-inf")

    def get_credentials(self):
        if self.expires - self.clock() <= 180:
            try:
                self.token, self.expires = self.fetch()
            except Exception:
                if self.clock() >= self.expires:
                    raise
        return self.username, self.token


# %% [markdown] tags=["why"]
"""
Renewing early has two uses. A token cannot expire on its way to the server, even if the two clocks disagree a little. And the token service can be away for three minutes before anyone is locked out.

The clock is read again after a failure, because a fetch that times out may have used up the time that was left.

At work, pass `time.time` as the clock, and log each failed fetch. For an asyncio client, also write `get_credentials_async`, so that a slow fetch does not hold up every other task.
"""

# %% [markdown]
"""
### A proxy that closes quiet connections

On your laptop, nothing stands between the client and the server. A managed service often has a **proxy** or a load balancer there, which passes the traffic on. To clear away forgotten connections, it closes any that stays quiet for too long. Azure Cache for Redis, for example, documents an **idle limit** of ten minutes.

A subscriber is the quietest client there is: after `SUBSCRIBE`, it has nothing more to say. Our relay will imitate such a proxy, with a much shorter limit. It is strict, and counts only what the client sends. A subscriber that satisfies it will also satisfy a proxy that counts traffic in both directions.

redis-py has two settings that sound like the cure. `socket_keepalive` has the operating system send empty packets on a quiet connection. `health_check_interval` is for sending a `PING` after that many seconds of quiet.
"""

# %% [markdown] tags=["predict"] name="quiet-listen"
"""
A proxy closes any connection whose client has sent no command for half a second. A redis-py 8 subscriber has `socket_keepalive=True` and `health_check_interval=0.1`. It waits in `listen()`, on a quiet channel. What happens?

- [x] It stays silent, and is cut off
  The proxy closed the connection as idle.
- [ ] Its pings keep the connection open
  No timer sends them. redis-py looks at the clock only when a read begins, and `listen()` makes one long read.
- [ ] Its keepalive holds the connection open
  Those packets carry no command. The proxy's operating system answers them, and the proxy itself sees nothing.
"""

# %%
proxy = lab.relay(server, name="proxy")
proxy.close_idle(0.5)
settings = {"socket_keepalive": True, "health_check_interval": 0.1}

with redis.Redis.from_url(proxy.url, **settings) as client, client.pubsub() as pubsub:
    pubsub.subscribe("refunds")  # SUBSCRIBE refunds
    pubsub.get_message(timeout=5)
    try:
        print(next(pubsub.listen()))
    except redis.ConnectionError:
        print("The connection was closed.")
    cut_off = proxy.closed_as_idle

# %% tags=["observe"]
f"The proxy {'closed the connection as idle' if cut_off else 'kept the connection'}."

# %% [markdown] tags=["answer"]
"""
The health check runs only when your code begins a read. `listen()` begins one, and then waits for as long as it takes, so the check gets no further turn.

This client raised. One made with `Redis(host=...)` would have reconnected in silence, again and again, and lost whatever was published in those moments.
"""

# %% [markdown]
"""
Keepalive does help with a firewall that only watches packets. A `PING` works with every kind, so send one yourself, well within the limit.

[Lesson 09's heartbeat](09_reconnects.ipynb) will not do as it stands. It pings only after a silence, so on a busy channel it sends nothing, and this proxy would close the connection. So ping by the clock: read in short steps, and keep the time at which the next `PING` is due. This subscriber stays for longer than the limit.
"""

# %%
proxy, pongs = lab.relay(server, name="proxy"), 0
proxy.close_idle(1)

with redis.Redis.from_url(proxy.url) as client, client.pubsub() as pubsub:
    pubsub.subscribe("refunds")
    ping_due = time.monotonic() + 0.2
    while pongs < 6:
        message = pubsub.get_message(timeout=0.05)
        if message and message["type"] == "pong":
            pongs += 1
        if time.monotonic() >= ping_due:
            pubsub.ping()  # PING
            ping_due = time.monotonic() + 0.2

print(pongs, "pongs, and the proxy closed", proxy.closed_as_idle, "connections")

# %% tags=["claim"]
assert proxy.closed_as_idle == 0

# %% [markdown]
"""
Still insist on the pongs, since a proxy can also leave a link half open.

The last step is to start again after a failure, but only if that can help. Put a `try` around the whole `with` block, so that each attempt has a new `PubSub`, and sort the errors into two kinds:

| Error | Means | So |
|---|---|---|
| `redis.ConnectionError`, `redis.TimeoutError` | the link failed, or the login did | try again: the next connection may work, or have a newer token |
| `redis.ResponseError` | the server understood the command, and refused it | let it out: the answer will be the same next time |

Here are three attempts. The proxy is away for the first, and the third asks for a channel that the mailer may not use.
"""

# %%
proxy, attempts = lab.relay(server, name="proxy"), []
proxy.cut(for_good=True)

with proxy.client(username="mailer", password=new_token(), retry=once) as client:
    for channel in "receipts", "receipts", "payroll":
        try:
            with client.pubsub() as pubsub:
                pubsub.subscribe(channel)
                attempts.append(pubsub.get_message(timeout=5)["type"])
        except (redis.ConnectionError, redis.TimeoutError):
            attempts.append("worth another try")
            proxy.resume()
        except redis.ResponseError:
            attempts.append("refused for good")

attempts

# %% tags=["claim"]
assert attempts == ["worth another try", "subscribe", "refused for good"]

# %% [markdown]
"""
### Exercise 3: `listen_behind_proxy`

Write a subscriber that stays up behind a proxy whose idle limit is `idle_limit` seconds. If you wrote `subscribe_forever` in lesson 09, start from that: what is new is when it pings, and which errors it lets out.

- Call `on_message(payload)`, with bytes, for each message on `channel`.
- Call `on_resync()` each time that the subscription is confirmed.
- Send a `PING` often enough that the proxy never closes the connection, whether the channel is quiet or busy.
- Do not flood the server: leave at least a tenth of `idle_limit` between pings.
- If the connection or the login fails, try again, with a pause of 0.1 s or so.
- If nothing at all arrives for `idle_limit` seconds, give up that connection, and make a new one.
- If the server refuses the subscription, let that error out.
- `stop` is a `threading.Event`. Return within a second or so of `stop.is_set()`, and leave no subscription.

Build it in stages, and run the check after each. *About twenty-five lines.*
"""

# %% tags=["stub"]
import time

import redis


def listen_behind_proxy(client, channel, on_message, on_resync, stop, idle_limit):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. You need two loops. The outer one makes a `PubSub` and catches errors, and the inner one reads in short steps. Both look at `stop`.
2. Keep two times, and set both afresh for each connection: when you last sent a `PING`, and when you last heard anything. A message changes only the second.
3. After each `get_message(timeout=...)`, send a `PING` if the last was `idle_limit / 3` ago. Leave the inner loop if you have heard nothing for `idle_limit`. Catch only `redis.ConnectionError` and `redis.TimeoutError`, and then `stop.wait(0.1)`.
"""

# %% tags=["solution"]
import time

import redis


def listen_behind_proxy(client, channel, on_message, on_resync, stop, idle_limit):
    def read(pubsub):
        pinged = heard = time.monotonic()
        while not stop.is_set() and time.monotonic() - heard < idle_limit:
            if message := pubsub.get_message(timeout=min(0.1, idle_limit / 10)):
                if message["type"] == "subscribe":
                    on_resync()
                elif message["type"] == "message":
                    on_message(message["data"])
                heard = time.monotonic()
            if time.monotonic() - pinged > idle_limit / 3:
                pubsub.ping()
                pinged = time.monotonic()

    while not stop.is_set():
        try:
            with client.pubsub() as pubsub:
                pubsub.subscribe(channel)
                read(pubsub)
        except (redis.ConnectionError, redis.TimeoutError):
            stop.wait(0.1)


# %% [markdown] tags=["why"]
"""
The two times answer two questions. `pinged` is about what the proxy has seen from us, so a stream of messages must not put it off. `heard` is about whether the link works, and anything that arrives proves that.

Pinging at a third of the limit leaves room for one to be late. Resyncing at each confirmation also covers a client that reconnects in silence.

At work, log each error with `str(error)`. A bad certificate is a `ConnectionError` too, and this loop would retry it for ever without a word. And do not wait ten minutes to notice a dead link: `lab.show.recipe("resilient_subscriber")` is a fuller subscriber to take with you.
"""

# %% [markdown]
"""
## Recap

- A TLS client verifies the authority, the date and the name. Without that, an impostor can read your password.
- Certificates and tokens are examined when a connection opens, so a change may do its harm weeks later. Test with a new connection.

From "Going further":

- A provider may take away `CONFIG`, patterns and keyspace events. Read each confirmation, and test for the effect that you need.
- Give the client a credential provider. Only RESP3 lets a subscriber log in again.
- Behind a proxy, send your own pings, and expect their answers.

Four questions, to see what has stuck. The last two draw on "Going further".
"""

# %% [markdown] tags=["question"] name="dialling-the-address"
"""
A client trusts the right authority, and connects to its server by name. Someone puts the same server's IP address in place of the name, which the certificate does not list. What happens?

- [x] The client refuses the certificate
  The client compares what it dialled with what the certificate lists. It does not matter that both lead to one machine.
- [ ] The server refuses the password
  The password is never sent. The attempt ends before any command.
- [ ] It connects, just as before
  A trusted authority is only one of the three tests.
"""

# %% tags=["claim"]
showroom.rotate_certificate(hosts="localhost")
assert "mismatch" in try_to_connect(showroom, ssl=True, ssl_ca_certs=showroom.ca_file)

# %% [markdown] tags=["question"] name="green-monitor"
"""
A server has just begun to show an expired certificate. Which of these tests finds that out?

- [x] A `PING` on a new connection
  The certificate is verified only as a connection opens.
- [ ] A `PING` on the subscriber's connection
  That connection was verified when it opened, and goes on working.
- [ ] Watching the count that `PUBLISH` returns
  The subscribers keep their connections, so the count stays as it was until one of them reconnects.
"""

# %% tags=["claim"]
showroom.rotate_certificate()
with showroom.client() as monitor, monitor.pubsub() as connected:
    connected.subscribe("recap")
    connected.get_message(timeout=5)
    monitor.ping()
    showroom.rotate_certificate(expired=True)
    connected.ping()
    assert connected.get_message(timeout=5)["type"] == "pong" and monitor.publish("recap", "") == 1
    assert "expired" in try_to_connect(showroom, ssl=True, ssl_ca_certs=showroom.ca_file)

# %% [markdown] tags=["question"] name="events-switched-off"
"""
A server has keyspace events turned off, and does not allow `CONFIG`. A service subscribes to `__keyevent@0__:expired`, and then a key expires. What does the service get?

- [x] A confirmation, and then nothing
  Any name can be subscribed to. Whether the server publishes there is another matter.
- [ ] An error, in place of a confirmation
  The server does not connect the subscription with the setting, so it has nothing to object to.
- [ ] A confirmation, and then the event
  Subscribing does not turn the events on. Only the setting does.
"""

# %% tags=["claim"]
with shop.pubsub() as hopeful:
    hopeful.subscribe("__keyevent@0__:expired")
    assert hopeful.get_message(timeout=5)["type"] == "subscribe"
    shop.set("recap", 1, px=1)
    lab.wait_until(lambda: not shop.exists("recap"))
    hopeful.ping()
    assert hopeful.get_message(timeout=5)["type"] == "pong"

# %% [markdown] tags=["question"] name="fetched-at-the-start"
"""
A service fetches a token as it starts, and passes it to redis-py as `password=`. Its connection stays open after the token has expired. Later, it needs a second connection. What happens?

- [x] Only the new connection fails
  Each connection logs in as it opens, and the client still sends the token that it was given.
- [ ] The new one shares the first login
  A login belongs to one connection. It does not extend to the rest of the client.
- [ ] redis-py fetches another token
  It has only a string, and cannot know where that came from. That is what a credential provider is for.
"""

# %% tags=["claim"]
with server.client(username="mailer", password=new_token(), retry=Retry(NoBackoff(), 0)) as stale:
    with stale.pubsub() as first_one:
        first_one.subscribe("receipts")
        first_one.get_message(timeout=5)
        new_token()
        try:
            stale.ping()
        except redis.AuthenticationError:
            first_one.ping()
        assert first_one.get_message(timeout=5)["type"] == "pong"

# %% [markdown]
"""
**Challenge.** Write a `preflight(client)` for the shop to run before each deployment. On a new connection, it tries everything that the shop relies on: the certificate, the login, each subscription, and an expiry's event. It reports every failure in words that say what to do. Try it on this lesson's imitation.
"""
