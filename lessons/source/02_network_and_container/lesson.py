# %% [markdown]
"""
# 02. Network and container: where does the broker live?

So far a server has simply appeared. At work, somebody must decide where it runs, and who can reach it. That matters, because a broker that anyone can reach lets anyone read every order.

In this lesson you build the broker's home yourself, with Docker. Docker runs a program in a **container**, which gives the program its own files and its own network address. A container starts from an **image**, a ready-made bundle of a program and its files.

This is the only lesson that needs Docker, and no later lesson depends on it. **Without Docker, go on to [lesson 03](03_subscribe_and_publish.ipynb).**

Each step shows its `docker` command too. If you are taking the course inside a container, this notebook cannot reach Docker, but you can type those commands in a terminal on your own machine.

The first cell gives us two things. `engine` is a client from Docker's Python package, which talks to the Docker Engine on your machine. `plan` holds the image's name, and some names and addresses that nothing on this machine uses yet.
"""

# %%
import lab

engine, plan = lab.docker()
print(plan.image, plan.network, plan.subnet, plan.container, plan.address, sep="\n")

# %% [markdown]
r"""
Your machine may have other containers, so we need a way to recognise our own. This client puts a **label**, a small note of ownership, on everything that it creates. When this notebook's kernel ends, the lab removes whatever carries that label, and touches nothing else. If you type the commands, put your own name in their label.

## A network

The shop's services must be able to reach the broker, so we start with a network for them to share. A **bridge network** is a private network inside your machine, like a switch that containers can be plugged into. We choose three things about it:

- Its **subnet** is the range of addresses for its containers. If that range overlapped your office's or your VPN's, traffic meant for them would go to the bridge instead. So `plan` first checked which ranges this machine already uses.
- Its **gateway** is your machine's own address on the network. (With Docker Desktop, it is the address of Docker's virtual machine.)
- Its **MTU** is the size of the largest packet. A VPN wraps each packet in a bigger one, and 1400 bytes leaves room for that.

Docker groups the subnet and the gateway under the name IPAM, short for IP address management.

```sh
docker network create --label owner=your-name --subnet 172.28.101.0/24 --gateway 172.28.101.1 --opt com.docker.network.driver.mtu=1400 --opt com.docker.network.bridge.name=pubsub-br1 network_public
```
"""

# %%
from docker.types import IPAMConfig, IPAMPool

if not engine.networks.list(names=[plan.network], filters={"label": plan.label}):
    engine.networks.create(
        plan.network,
        driver="bridge",
        ipam=IPAMConfig(pool_configs=[IPAMPool(subnet=plan.subnet, gateway=plan.gateway)]),
        options={
            "com.docker.network.driver.mtu": "1400",
            "com.docker.network.bridge.name": plan.bridge,  # its name among your interfaces
        },
    )
network = engine.networks.get(plan.network)

# %% [markdown]
"""
## A container

No two containers may have the same name. So a set-up script fails the second time that you run it, unless it first removes the container from the first time.

Tutorials do that with `docker rm -f pubsub-server`. But that removes whatever has the name, perhaps a colleague's container. Anyone may have used the name, while only you have used your label. So remove by name **and** label.

A container may also have **volumes**, folders that Docker stores apart from its other files. `v=True` removes the container's own volumes with it.
"""


# %%
def remove_ours(name):
    # docker rm -fv $(docker ps --all --quiet --filter 'name=^NAME$' --filter label=owner=your-name)
    for old in engine.containers.list(all=True, filters={"name": f"^{name}$", "label": plan.label}):
        old.remove(force=True, v=True)


# %% [markdown]
"""
Next, we choose the server's options. A server can save its keys to disk, which is called **persistence**. There are two kinds: snapshots, and an append-only log of every change. Pub/Sub stores nothing, so we turn both off. Cluster mode is off too, because this is one server and not a group.

We also give the container a fixed address on our network, and the alias `pubsub-server`, which is a second name for it there.
"""

# %%
options = ["--save", "", "--appendonly", "no", "--cluster-enabled", "no"]
fixed_address = engine.api.create_endpoint_config(
    ipv4_address=plan.address, aliases=["pubsub-server"]
)

# %% [markdown]
"""
Now we can start the server. Four things in the command need a word:

- Whatever follows the image's name goes to the server, as its options. We add `--requirepass`, so that clients need a password.
- The server has nothing to save, so the container's file system can be read-only. That setting does not cover volumes, such as the `/data` that some images declare.
- The image also has the command line, `redis-cli`, which reads its password from the environment variable `REDISCLI_AUTH`.
- `detach` leaves the container running in the background. Without it, the call would wait until the server ended.

```sh
docker run --detach --label owner=your-name --name pubsub-server --hostname pubsub-server --network network_public --ip 172.28.101.100 --read-only --env REDISCLI_AUTH=your-password valkey/valkey:9.1-alpine --requirepass your-password --save "" --appendonly no --cluster-enabled no
```
"""

# %%
import secrets

password = secrets.token_hex()
login = {"REDISCLI_AUTH": password}

remove_ours(plan.container)
broker = engine.containers.run(
    plan.image,
    ["--requirepass", password, *options],
    name=plan.container,
    hostname="pubsub-server",
    network=plan.network,
    networking_config={plan.network: fixed_address},
    environment=login,
    read_only=True,
    detach=True,
)

# %% [markdown]
"""
`run` returns as soon as the container has started, which is before the server is listening. So we send `PING` until the server answers `PONG`.

To send it, we use `docker exec`, which runs a second program inside a running container. In Python, that is `exec_run`.

```sh
docker exec pubsub-server redis-cli PING
```
"""


# %%
def cli(command):
    return broker.exec_run(f"redis-cli {command}").output.decode().strip()


lab.wait_until(lambda: cli("PING") == "PONG")
cli("PING")

# %% [markdown]
"""
The server is up. Is its file system really read-only? Let us try to create a file there.
"""

# %%
print(broker.exec_run("touch /scribble").output.decode())

# %% tags=["claim"]
broker.reload()
assert broker.attrs["NetworkSettings"]["Networks"][plan.network]["IPAddress"] == plan.address
assert broker.exec_run("cat /sys/class/net/eth0/mtu").output == b"1400\n"
assert broker.exec_run("touch /scribble").exit_code != 0

# %% [markdown]
"""
## Two clients

To see the broker at work, we run `redis-cli` twice inside its container: once to subscribe, and once to publish. By hand, this takes two terminals, one for each line.

```sh
docker exec -it pubsub-server redis-cli SUBSCRIBE shop:news
docker exec pubsub-server redis-cli PUBLISH shop:news "Hello from a container"
```

In Python, `stream=True` lets us read the subscriber's output while it runs. A subscriber never ends by itself, so we have the server hang up on it, with `CLIENT KILL`.
"""

# %%
subscriber = broker.exec_run("redis-cli SUBSCRIBE shop:news", stream=True, stderr=False)
printed = next(subscriber.output, b"")  # wait for its confirmation
cli("PUBLISH shop:news 'Hello from a container'")

cli("CLIENT KILL TYPE pubsub")
printed += b"".join(subscriber.output)
print(printed.decode())

# %% tags=["claim"]
assert printed.endswith(b"message\nshop:news\nHello from a container\n")

# %% [markdown]
"""
The first three lines confirm the subscription, and the last three are the message.

## Who can find it?

Those two clients ran inside the broker's own container. The shop's services get containers of their own, and must find the broker from there. They would like to use its name, and turning a name into an address is the job of **DNS**.

We will try two containers. The warehouse joins the broker's network. A stranger runs on the same machine, but on another network. Both know the password.

```sh
docker run --rm --network network_public --env REDISCLI_AUTH=your-password valkey/valkey:9.1-alpine redis-cli -h pubsub-server PING
docker network create --label owner=your-name --internal elsewhere
docker run --rm --network elsewhere --env REDISCLI_AUTH=your-password valkey/valkey:9.1-alpine redis-cli -h pubsub-server PING
```

First, the stranger's network. We make it **internal**, which means that it has no way out to your real network. (Before Docker Engine 26, its DNS queries could still get out.)
"""

# %%
elsewhere = f"{plan.network}_elsewhere"
if not engine.networks.list(names=[elsewhere], filters={"label": plan.label}):
    engine.networks.create(elsewhere, internal=True)

# %% [markdown] tags=["predict"] name="finding-the-broker"
"""
A broker's container is on a Docker network that you created. Nobody has set up DNS, or opened a port. A warehouse container joins that network, and a stranger's container joins another on the same machine. Which of them can reach the broker by its name?

- [x] The warehouse, but not the stranger
  These reached the broker by name: warehouse.
- [ ] The warehouse, and the stranger too
  Sharing a machine is not enough. Docker keeps its networks apart.
- [ ] No container, until a port is opened
  Opening a port is for programs outside the network. Its members need no such step.
- [ ] No container, until DNS is set up
  On a network that you create, Docker answers DNS queries by itself.
"""

# %%
services, reached = {}, {}
for role, where in ("warehouse", plan.network), ("stranger", elsewhere):
    remove_ours(name := f"{plan.container}-{role}")
    services[role] = engine.containers.run(
        plan.image, "sleep 1d", name=name, network=where, environment=login, detach=True
    )
    reached[role] = b"PONG" in services[role].exec_run("redis-cli -h pubsub-server PING").output

print(reached)
lab.show.networks(engine, plan.label)

# %% tags=["observe"]
f"These reached the broker by name: {', '.join(each for each in reached if reached[each]) or 'none'}."

# %% [markdown] tags=["answer"]
"""
Docker answers DNS queries on each network that you create, but only for that network's members. So the warehouse can look up the broker's name, and the stranger cannot.

Members of one network can reach every port of one another, with no further set-up.
"""

# %% [markdown]
"""
The warehouse found the broker by name. Give your own services the broker's name too, and not its address. The name will still be right if the address ever changes.

## Letting your own programs in

A program outside Docker, such as this notebook, is not a member of that network. To let it in, you **publish** a port: Docker then forwards a port of your machine to a port of the container. (This has nothing to do with `PUBLISH`.) The server listens on port 6379.

Your machine has several addresses, and it matters on which of them you publish. `127.0.0.1` is the **loopback** address, which only ever leads back to the machine that uses it. A container counts as a machine here, and has a loopback address of its own.

| Command line | Python | Who can connect |
|---|---|---|
| `-p 6379:6379` | `ports={"6379/tcp": 6379}` | anyone who can reach your machine, such as the whole café |
| `-p 127.0.0.1:6379:6379` | `ports={"6379/tcp": ("127.0.0.1", 6379)}` | this machine only |
| `-p 127.0.0.1::6379` | `ports={"6379/tcp": ("127.0.0.1", None)}` | the same, on any free port |

Here is the last form at work, on a container that only sleeps. We publish its port 8000, and ask which port of this machine Docker chose.
"""

# %%
sleeper = engine.containers.run(
    plan.image, "sleep 1d", ports={"8000/tcp": ("127.0.0.1", None)}, detach=True
)
lab.wait_until(lambda: engine.api.port(sleeper.id, 8000))
chosen = engine.api.port(sleeper.id, 8000)[0]  # docker port CONTAINER 8000
print(f"{chosen['HostIp']}:{chosen['HostPort']} leads to the container's port 8000")
sleeper.remove(force=True, v=True)

# %% [markdown]
"""
Keep the password even when you publish on loopback. Docker's documentation warns that before Engine 28, neighbours on your Wi-Fi can reach ports that are published there.

### Exercise 1: `run_broker`

Start a server from `image`, and return its container. *One call.* The server must:

- be on the network whose name is `network`, with no container name or fixed address;
- need `password`;
- save nothing, and have a read-only file system;
- publish port 6379 on any free port of the loopback address.

The check will not start a container that other machines could reach.
"""


# %% tags=["stub"]
def run_broker(engine, image, network, password):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. Start from the cell that runs `pubsub-server`. What must go, and what must be added?
2. Drop the name and the fixed address. `network=` takes the network's name, and `ports=` maps the container's port to a pair of address and port, where `None` means any free port.
3. `return engine.containers.run(image, ["--requirepass", password, "--save", ""], detach=True, network=network, read_only=True, ports={"6379/tcp": (..., None)})`.
"""


# %% tags=["solution"]
def run_broker(engine, image, network, password):
    return engine.containers.run(
        image,
        ["--requirepass", password, "--save", "", "--appendonly", "no"],
        network=network,
        ports={"6379/tcp": ("127.0.0.1", None)},
        read_only=True,
        detach=True,
    )


# %% [markdown] tags=["why"]
"""
The address in `ports` keeps other machines out, and the password covers the cases where it does not.

With persistence off, the server has nothing to write, so a read-only file system costs nothing. With a free port and no name, two copies of the broker never collide.

The command is a list and not one string, so a password with a space in it stays one argument.
"""

# %% [markdown]
"""
## Going further

### Pull the cable

A real network can fail without warning, and Docker lets us stage that. The dashboard will subscribe from its own container. We take it off the network while three sales are published, as if someone had pulled out its cable.

```sh
docker run --detach --label owner=your-name --name dashboard --network network_public --env REDISCLI_AUTH=your-password valkey/valkey:9.1-alpine redis-cli -h pubsub-server SUBSCRIBE sales
docker network disconnect network_public dashboard
docker exec pubsub-server redis-cli PUBLISH sales sale-2
```

This function starts the dashboard. Whatever a container prints goes to its **log**, so we wait until the log shows the subscription.
"""


# %%
def start_dashboard():
    remove_ours(name := f"{plan.container}-dashboard")
    cli("CLIENT KILL TYPE pubsub")
    command = "redis-cli -h pubsub-server SUBSCRIBE sales"
    dashboard = engine.containers.run(
        plan.image, command, name=name, network=plan.network, environment=login, detach=True
    )
    lab.wait_until(lambda: b"subscribe" in dashboard.logs())
    return dashboard


# %% [markdown]
"""
Afterwards we do what a manager of containers, such as Kubernetes, would do to an unhealthy one: kill it, and start it again. This second function does that, and plugs the cable back in.

```sh
docker kill dashboard
docker network connect network_public dashboard
docker start dashboard
docker logs dashboard
```
"""


# %%
def revive(dashboard):
    dashboard.stop(timeout=0)
    network.connect(dashboard)
    dashboard.start()
    lab.wait_until(lambda: dashboard.logs().count(b"subscribe") >= 2)


# %% [markdown] tags=["predict"] name="pulled-cable"
"""
A channel has one subscriber, in a container of its own. That container is unplugged from the network without warning. Three messages are published straight afterwards. What does `PUBLISH` return for them?

- [x] 1 for each of the three
  While the dashboard was unplugged, `PUBLISH` returned: 1, 1, 1.
- [ ] 0 for each of the three
  That needs the server to know that the subscriber has gone, and nothing has told it.
- [ ] 1 for the first, and then 0
  A message that gets no response does not end the connection at once. The network keeps trying to deliver it.
- [ ] An error for each of the three
  `PUBLISH` does not wait for delivery, so it cannot report that a delivery failed.
"""

# %%
dashboard = start_dashboard()
cli("PUBLISH sales sale-1")
lab.wait_until(lambda: b"sale-1" in dashboard.logs())

network.disconnect(dashboard)
while_away = [cli(f"PUBLISH sales sale-{number}") for number in (2, 3, 4)]
print("While it was unplugged, PUBLISH returned", while_away)

revive(dashboard)
cli("PUBLISH sales sale-5")
lab.wait_until(lambda: b"sale-5" in dashboard.logs())

seen = sorted({word for word in dashboard.logs().decode().split() if word.startswith("sale-")})
print("The dashboard saw", seen)
remove_ours(dashboard.name)

# %% tags=["observe"]
f"While the dashboard was unplugged, `PUBLISH` returned: {', '.join(while_away)}."

# %% [markdown] tags=["answer"]
"""
A client that closes its connection tells the server so. A pulled cable tells the server nothing. So the server still counted the dashboard, and went on writing to a connection that led nowhere.

The dashboard saw only two of the five sales. The other three were counted, and lost.
"""

# %% tags=["claim"]
assert seen == ["sale-1", "sale-5"]

# %% [markdown]
"""
### Started is not ready

A script that starts a server, and uses it on the next line, fails now and then, because the server is not listening yet. Adding `sleep 2` makes that rarer, but it makes every run slower. It is better to ask, and to go on as soon as the answer is good. There are three things to know about asking.

The first is about a container's `status`. The Python object only remembers what it last heard from Docker, until you call `reload()`. Here we stop the stranger, and look at its status.
"""

# %%
stranger = services["stranger"]
stranger.start()
stranger.reload()
stranger.stop(timeout=0)

print("Before reload():", stranger.status)
stranger.reload()
print("After reload(): ", stranger.status)

# %% tags=["claim"]
assert stranger.status == "exited"

# %% [markdown]
"""
The second is that you cannot run a program in a container that has stopped. If you try, `exec_run` raises `APIError`.
"""

# %%
from docker.errors import APIError

services["stranger"].stop(timeout=0)
try:
    services["stranger"].exec_run("redis-cli PING")
except APIError:
    print("exec_run raised APIError.")

# %% [markdown]
"""
The third is about the result of `exec_run`. It has the program's `output`, as bytes, and its `exit_code`, where 0 usually means success. Compare a command that works with one that the server refuses.
"""

# %%
answered = broker.exec_run("redis-cli PING")
refused = broker.exec_run("redis-cli NO-SUCH-COMMAND")

print(answered.exit_code, answered.output)
print(refused.exit_code, refused.output[:19])

# %% tags=["claim"]
assert (answered.exit_code, answered.output) == (0, b"PONG\n")
assert refused.output.startswith(b"ERR") and refused.exit_code == 0

# %% [markdown]
"""
`redis-cli` exits with 0 even when the server's reply is an error. So only the output tells you what the server said. Notice that it ends with a newline.

### Exercise 2: `wait_until_ready`

Wait for the server in `container` to be ready. *About ten lines.*

- Return `True` as soon as `redis-cli PING`, run inside the container, answers `PONG`.
- Return `False` when `timeout` seconds have passed, or at once if the container is no longer running.

The container may stop at any moment, even just before you call `exec_run`, which then raises `docker.errors.APIError`.
"""

# %% tags=["stub"]
import time


def wait_until_ready(container, timeout):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. Neither the status nor an old log line proves that a server answers now. Ask it.
2. Loop until a deadline: look at the container's status, then run `redis-cli PING` in it, then sleep briefly. `container.status` is a stored copy until you call `container.reload()`.
3. In the loop: `container.reload()`; return `False` if its status is not `"running"`; return `True` if `b"PONG"` is in `container.exec_run("redis-cli PING").output`; `time.sleep(0.1)`.
"""

# %% tags=["solution"]
import time

from docker.errors import APIError


def wait_until_ready(container, timeout):
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        container.reload()
        if container.status != "running":
            return False
        try:
            if container.exec_run("redis-cli PING").output.strip() == b"PONG":
                return True
        except APIError:
            pass  # it stopped between the two calls, as the next reload will show
        time.sleep(0.1)
    return False


# %% [markdown] tags=["why"]
"""
The function asks the server itself, as a client will. Nothing else is proof. The status says only that a process exists, and the log may hold a "Ready" line from before a restart.

It compares the output, and not the exit code. A server that is still loading its data answers with an error, and `redis-cli` then still exits with 0.

It looks at the status each time round. So if a typo in an option has killed the server, you learn that in a moment, and not after the whole timeout.
"""

# %% [markdown]
"""
### Three options that you will see in tutorials

Commands that you copy from elsewhere often carry options that we left out. Here are three, and why we do without each.

| Option | What it does | Why not here |
|---|---|---|
| `gateway_mode_ipv4=nat-unprotected`, on a network (Engine 28 and later) | Opens even unpublished ports to anyone who can route to the container. | Members of the network can reach the broker already. |
| `--restart always` | Starts the container again after a crash, and after every reboot. | It is right for production, but a forgotten practice server would keep coming back for years. |
| `--replica-read-only no` | Lets clients write keys on a **replica**, a server that copies another. | This server is not a replica, and `PUBLISH` works on a read-only replica anyway. |

How can you tell which options a container was given? Docker keeps a record, which `docker inspect` prints. In Python it is the dict `attrs`, and the part that we want is `attrs["HostConfig"]`. Here are three of the broker's settings.
"""

# %%
host = broker.attrs["HostConfig"]
{key: host[key] for key in ("PublishAllPorts", "ReadonlyRootfs", "Privileged")}

# %% tags=["claim"]
with lab.server(backend="process", name="primary") as primary:
    following = {"replicaof": f"{primary.host} {primary.port}"}
    with lab.server(backend="process", name="replica", config=following) as replica:
        assert "READONLY" in str(replica.console().send("SET price 450"))
        assert replica.console().send("PUBLISH shop:news hello").value == 0

# %% [markdown]
"""
`PublishAllPorts` would publish every port that the image declares. `ReadonlyRootfs` is the read-only file system that we asked for. `Privileged` would give the container powers as good as root's on your machine.

Published ports take more digging. `PortBindings` maps each of the container's ports to a list of **bindings**, because one port can be published in several places. Each binding has an address, `HostIp`, and a port, `HostPort`.

To see some, we create a container without starting it, so that no port is really opened.
"""

# %%
two_places = [("127.0.0.1", 8001), ("::1", 8002)]  # ::1 is the loopback address of IPv6
example = engine.containers.create(plan.image, ports={"8000/tcp": two_places})

for port, bindings in example.attrs["HostConfig"]["PortBindings"].items():
    for binding in bindings:
        print(port, binding)
example.remove(v=True)

# %% [markdown]
"""
### Exercise 3: `audit`

Write a function that looks over a container, running or not, for risky settings. Read `container.attrs["HostConfig"]`, and return the set of those findings that apply. *About twelve lines.*

| Finding | When |
|---|---|
| `"reachable"` | a port is published on an address that is not loopback (`127.…` or `::1`), or `PublishAllPorts` is set, or `NetworkMode` is `"host"`, which shares your machine's own network |
| `"writable"` | `ReadonlyRootfs` is not set |
| `"comes back"` | the `Name` of its `RestartPolicy` is `"always"` or `"unless-stopped"` |
| `"privileged"` | `Privileged` is set |

`PortBindings` may be `None`. After `-p 6379:6379` it is `{"6379/tcp": [{"HostIp": "", "HostPort": "6379"}]}`.
"""


# %% tags=["stub"]
def audit(container):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. Everything is in `container.attrs["HostConfig"]`. Print it for a container of your own.
2. `PortBindings` maps each port to a list of bindings, and may be `None`. A binding is public unless its `HostIp` is a loopback address, and `""` means every interface.
3. Collect `b["HostIp"]` from every list in `(host["PortBindings"] or {}).values()`. It is reachable if one is neither `"::1"` nor starts with `"127."`, or by the other two settings.
"""


# %% tags=["solution"]
def audit(container):
    host = container.attrs["HostConfig"]
    ports = (host["PortBindings"] or {}).values()
    addresses = [binding["HostIp"] for bindings in ports for binding in bindings]
    public = any(not (ip.startswith("127.") or ip == "::1") for ip in addresses)
    findings = {
        "reachable": public or host["PublishAllPorts"] or host["NetworkMode"] == "host",
        "writable": not host["ReadonlyRootfs"],
        "comes back": host["RestartPolicy"]["Name"] in ("always", "unless-stopped"),
        "privileged": host["Privileged"],
    }
    return {name for name, found in findings.items() if found}


# %% [markdown] tags=["why"]
"""
The function names the addresses that are safe, and treats every other as public. It is tempting to search for `0.0.0.0`, which means every address. But that would miss the commonest case, the empty string, as well as `::` and your Wi-Fi address.

It only reads, so you can run it over `engine.containers.list()` on any machine of yours.
"""

# %% [markdown]
"""
### The same, written down

Once a set-up works, keep it in a file, so that nobody has to type it again. **Docker Compose** reads such a file, and creates the networks and containers that it describes. This is the heart of the course's own `docker-compose.yml`.

```yaml
services:
  pubsub-server:
    image: valkey/valkey:9.1-alpine
    hostname: pubsub-server
    command: [--save, "", --appendonly, "no", --cluster-enabled, "no", --protected-mode, "no"]
    read_only: true
    networks: [broker]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
networks:
  broker:
    internal: true
```

The `healthcheck` looks for `PONG`, as we did. There is no password, which is acceptable only because the network is `internal` and no port is published.

**Never publish the port of a server that has no password.** Whoever can reach the port can read every order and delete every key.

You may have read that "protected mode" makes such a server refuse other machines. But the official images of both Valkey and Redis are built with it off. The `--protected-mode` option above therefore changes nothing.

To try the file, run `docker compose up`. Then run `docker compose exec pubsub-server redis-cli` in two terminals. Type `SUBSCRIBE shop:news` in one, and `PUBLISH shop:news hello` in the other.

The lab can also start a broker like yours, in one line. It is a read-only container with a password, published on loopback, and it is ready when the call returns. These two consoles talk to it. Type `PUBLISH shop:news hello` into the speaker.
"""

# %%
server = lab.server(backend="docker")
listener, speaker = server.console(name="listener"), server.console(name="speaker")
listener.send("SUBSCRIBE shop:news")
lab.show.side_by_side(listener, speaker)

# %% [markdown]
"""
## Recap

- Containers on a network that you create find each other by name, and need no published port.
- Publish ports on `127.0.0.1`, and keep a password as well. The official images have no other guard.
- A Pub/Sub server needs no disk, so run it read-only.

From "Going further":

- To know that a server is ready, wait for `PONG`, not for a status or a number of seconds.
- A subscriber that drops off the network is still counted by `PUBLISH`, while its messages are being lost.

If you typed this lesson's commands by hand, tidy up by their label.

```sh
docker rm --force --volumes $(docker ps --all --quiet --filter label=owner=your-name)
docker network prune --filter label=owner=your-name
```

Four questions, to see what has stuck. The last draws on "Going further".
"""

# %% [markdown] tags=["question"] name="connection-refused"
"""
The warehouse and the broker run in two containers on one Docker network. The warehouse connects to `127.0.0.1:6379`, and the connection is refused. What puts that right?

- [x] Having the warehouse connect to the broker's name
  Inside a container, `127.0.0.1` is that container itself, and no server is listening there.
- [ ] Publishing the broker's port on `127.0.0.1`
  That opens a port on your machine's loopback address. The warehouse's container has its own.
- [ ] Giving the warehouse the broker's password
  A password is checked only after a connection is made, and this one never was.
"""

# %% tags=["claim"]
assert b"refused" in services["warehouse"].exec_run("redis-cli -h 127.0.0.1 PING").output
assert b"PONG" in services["warehouse"].exec_run("redis-cli -h pubsub-server PING").output

# %% [markdown] tags=["question"] name="a-colleagues-container"
"""
Your script removes any container that has both the name `pubsub-server` and your label, and then creates one with that name. A colleague's container on the same machine already has the name, but not your label. What happens?

- [x] Theirs stays, and you get an error
  The label keeps their container safe. The name is still taken, so you must choose another.
- [ ] Theirs is removed, and yours is created
  That is what removing by name alone would do. Their container lacks your label, so it does not match.
- [ ] Theirs stays, and yours is created beside it
  A label does not give you names of your own. No two containers may have the same name.
"""

# %% tags=["claim"]
from docker.errors import APIError

not_its_label = {"name": f"^{plan.container}$", "label": "owner=somebody-else"}
assert engine.containers.list(all=True, filters=not_its_label) == []
conflict = None
try:
    engine.containers.create(plan.image, name=plan.container, labels={"owner": "somebody-else"})
except APIError as error:
    conflict = error.status_code
assert conflict == 409

# %% [markdown] tags=["question"] name="read-only-broker"
"""
A broker runs in a container with a read-only file system, and with persistence off. A client sends it a `SET` and a `PUBLISH`. What happens?

- [x] `SET` works, and so does `PUBLISH`
  Keys live in memory. It is only the container's files that are read-only.
- [ ] `SET` is refused, but `PUBLISH` works
  That is how a read-only replica behaves. A read-only file system does not stop writes to memory.
- [ ] `SET` is refused, and so is `PUBLISH`
  With persistence off, no command writes a file, so the server has no reason to refuse.
"""

# %% tags=["claim"]
assert cli("SET recap:price 450") == "OK" and cli("GETDEL recap:price") == "450"
assert cli("PUBLISH recap:news hello") == "0"

# %% [markdown] tags=["question"] name="trusting-the-exit-code"
"""
A start-up script runs `redis-cli PING` until its exit code is 0, and then starts the shop. The script lacks the password, so the server answers each `PING` with an error. What does the script do?

- [x] It starts the shop at the first error
  `redis-cli` exits with 0 even when the reply is an error. The script should look for `PONG`.
- [ ] It goes on asking, and never starts the shop
  It would if an error gave another exit code, but `redis-cli` still exits with 0.
- [ ] It stops, and waits to be given a password
  `redis-cli` does not ask for one. It prints the server's error, and exits.
"""

# %% tags=["claim"]
no_password = broker.exec_run("env -u REDISCLI_AUTH redis-cli PING")
assert no_password.output.startswith(b"NOAUTH") and no_password.exit_code == 0

# %% [markdown]
"""
**Challenge.** Unplug a subscriber, publish, and plug it in again at the same address without restarting it. Wait a while. What arrives, and which layer of the network kept it?
"""
