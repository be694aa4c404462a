# %% [markdown]
"""
# 02. Network and container: where does the broker live?

So far a server has simply appeared. At work, somebody decides where it runs and who can reach it, and a broker that anyone can reach lets anyone read every order. In this lesson you build its home yourself, with Docker: a network, and a container on it.

This is the only lesson that needs Docker. Each step shows its `docker` command too. If you are taking the course inside a container, this notebook cannot reach Docker: type those commands in a terminal on your own machine instead.

`engine` is a client from Docker's Python package. `plan` holds names and addresses that nothing on this machine uses yet.
"""

# %%
import lab

engine, plan = lab.docker()
print(plan.image, plan.network, plan.subnet, plan.container, plan.address, sep="\n")

# %% [markdown]
r"""
The client puts a **label** on everything that it creates, and the lab removes whatever carries that label when this kernel ends. It touches nothing else. If you type the commands, put your own name in their label.

## A network

A **bridge network** is a virtual switch inside your machine. It has a **subnet**, the range of addresses for its containers, and a **gateway**, your machine's own address on it (with Docker Desktop, that of its virtual machine). A subnet that overlaps your office's or your VPN's would swallow traffic meant for them, so `plan` checked every route first. Docker calls these two settings IPAM. The **MTU** is the largest packet: 1400 bytes leaves room for a VPN's wrapping.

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

A container's name must be unique, so running a set-up twice fails. Tutorials cure that with `docker rm -f pubsub-server`, which removes whatever has that name, perhaps a colleague's. Remove by name **and** label instead; `v=True` takes the container's own volumes with it.
"""


# %%
def remove_ours(name):
    # docker rm -fv $(docker ps --all --quiet --filter 'name=^NAME$' --filter label=owner=your-name)
    for old in engine.containers.list(all=True, filters={"name": f"^{name}$", "label": plan.label}):
        old.remove(force=True, v=True)


# %% [markdown]
"""
Now the server. Pub/Sub stores nothing, so both kinds of **persistence**, snapshots and the append-only log, are off, and then the file system can be read-only. That leaves out volumes, such as the `/data` that some images declare. What follows the image's name goes to the server as its options. Cluster mode is off because this is one server. The image has `redis-cli` too, which reads its password from `REDISCLI_AUTH`.

```sh
docker run --detach --label owner=your-name --name pubsub-server --hostname pubsub-server --network network_public --ip 172.28.101.100 --read-only --env REDISCLI_AUTH=your-password valkey/valkey:9.1-alpine --requirepass your-password --save "" --appendonly no --cluster-enabled no
```
"""

# %%
import secrets

password = secrets.token_hex()
login = {"REDISCLI_AUTH": password}
fixed_address = engine.api.create_endpoint_config(
    ipv4_address=plan.address, aliases=["pubsub-server"]
)

remove_ours(plan.container)
broker = engine.containers.run(
    plan.image,
    ["--requirepass", password, "--save", "", "--appendonly", "no", "--cluster-enabled", "no"],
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
`run` returns when the container has started, which is before the server listens. `exec` runs a second program inside the container, so we can ask from there. Once it answers, we try to write a file.

```sh
docker exec pubsub-server redis-cli PING
```
"""


# %%
def cli(command):
    return broker.exec_run(f"redis-cli {command}").output.decode().strip()


lab.wait_until(lambda: cli("PING") == "PONG")
print(broker.exec_run("touch /scribble").output.decode())

# %% tags=["claim"]
broker.reload()
assert broker.attrs["NetworkSettings"]["Networks"][plan.network]["IPAddress"] == plan.address
assert broker.exec_run("cat /sys/class/net/eth0/mtu").output == b"1400\n"
assert broker.exec_run("touch /scribble").exit_code != 0

# %% [markdown]
"""
## Two clients

By hand, this takes two terminals, one for each line. Here we collect the subscriber's output, which ends when we have the server hang up on it.

```sh
docker exec -it pubsub-server redis-cli SUBSCRIBE shop:news
docker exec pubsub-server redis-cli PUBLISH shop:news "Hello from a container"
```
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
## Who can find it?

The shop's services get containers of their own. The warehouse joins the broker's network. A stranger runs on the same machine, on another network. That one is **internal**, with no way out to your real network. (Before Engine 26, its DNS queries could still get out.) Both know the password.

```sh
docker run --rm --network network_public --env REDISCLI_AUTH=your-password valkey/valkey:9.1-alpine redis-cli -h pubsub-server PING
docker network create --label owner=your-name --internal elsewhere
docker run --rm --network elsewhere --env REDISCLI_AUTH=your-password valkey/valkey:9.1-alpine redis-cli -h pubsub-server PING
```
"""

# %% [markdown] tags=["predict"]
"""
Nobody has set up DNS, or opened a port. Who reaches `pubsub-server` by name: both, one or neither?
"""

# %%
elsewhere = f"{plan.network}_elsewhere"
if not engine.networks.list(names=[elsewhere], filters={"label": plan.label}):
    engine.networks.create(elsewhere, internal=True)

services, reached = {}, {}
for role, where in ("warehouse", plan.network), ("stranger", elsewhere):
    remove_ours(name := f"{plan.container}-{role}")
    services[role] = engine.containers.run(
        plan.image, "sleep 1d", name=name, network=where, environment=login, detach=True
    )
    reached[role] = b"PONG" in services[role].exec_run("redis-cli -h pubsub-server PING").output

print(reached)
lab.show.networks(engine, plan.label)

# %% [markdown] tags=["answer"]
"""
One. Docker answers DNS queries on each network that you create, for that network's members only. They reach every port of one another with no further set-up. So give services the broker's name, not its address: the name survives a change of plan.
"""

# %% tags=["claim"]
assert reached == {"warehouse": True, "stranger": False}
assert b"refused" in services["warehouse"].exec_run("redis-cli -h 127.0.0.1 PING").output

# %% [markdown]
"""
## Letting your own programs in

A program outside Docker needs a **published** port, which forwards a port of your machine to the container. How you publish it matters.

| Command line | Python | Who can connect |
|---|---|---|
| `-p 6379:6379` | `ports={"6379/tcp": 6379}` | anyone who can reach your machine, such as the whole café |
| `-p 127.0.0.1:6379:6379` | `ports={"6379/tcp": ("127.0.0.1", 6379)}` | this machine only |
| `-p 127.0.0.1::6379` | `ports={"6379/tcp": ("127.0.0.1", None)}` | the same, on any free port |

`127.0.0.1` is the **loopback** address, which leads only back to your own machine. Keep the password even so. Docker's documentation warns that before Engine 28, neighbours on your Wi-Fi can reach ports that are published to loopback.

### Exercise 1: `run_broker`

Start a server from `image`, and return its container. It must be on the network named `network`, need `password`, save nothing, have a read-only file system, and publish port 6379 on any free port of the loopback address. Give it no name or fixed address. The check will not start a container that other machines could reach. *One call.*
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
Each setting closes one door. The address in `ports` keeps other machines out, and the password covers the cases where it does not. With persistence off there is nothing to write, so a read-only file system costs nothing. A free port and no name mean that two copies never collide. The command is a list, so a password with a space in it stays one argument.
"""

# %% [markdown]
"""
## Going further

### Pull the cable

The dashboard subscribes from its own container. We take it off the network for three sales. Then we do what Kubernetes would do to an unhealthy container: kill it, and start it again.

```sh
docker run --detach --label owner=your-name --name dashboard --network network_public --env REDISCLI_AUTH=your-password valkey/valkey:9.1-alpine redis-cli -h pubsub-server SUBSCRIBE sales
docker network disconnect network_public dashboard
docker exec pubsub-server redis-cli PUBLISH sales sale-2
docker kill dashboard
docker network connect network_public dashboard
docker start dashboard
docker logs dashboard
```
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


# %% [markdown] tags=["predict"]
"""
What does `PUBLISH` return while the dashboard is unplugged? How many of the five sales does it see?
"""

# %%
dashboard = start_dashboard()
cli("PUBLISH sales sale-1")
lab.wait_until(lambda: b"sale-1" in dashboard.logs())

network.disconnect(dashboard)
while_away = [cli(f"PUBLISH sales sale-{number}") for number in (2, 3, 4)]
print("While it was unplugged, PUBLISH returned", while_away)

dashboard.stop(timeout=0)
network.connect(dashboard)
dashboard.start()
lab.wait_until(lambda: dashboard.logs().count(b"subscribe") >= 2)
cli("PUBLISH sales sale-5")
lab.wait_until(lambda: b"sale-5" in dashboard.logs())
seen = sorted({word for word in dashboard.logs().decode().split() if word.startswith("sale-")})
remove_ours(dashboard.name)
seen

# %% [markdown] tags=["answer"]
"""
It returns 1 each time, and the dashboard sees two of five. A pulled cable sends no goodbye, so the server went on writing to a connection that led nowhere. Three sales were counted as delivered, and lost.
"""

# %% tags=["claim"]
assert while_away == ["1", "1", "1"] and seen == ["sale-1", "sale-5"]

# %% [markdown]
"""
### Started is not ready

Scripts that start a server and use it on the next line fail now and then. `sleep 2` makes that rarer and everything slower. Asking for the status has a catch too: a container object remembers what it last heard, until you reload it.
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
refused = broker.exec_run("redis-cli NO-SUCH-COMMAND")
assert refused.output.startswith(b"ERR") and refused.exit_code == 0

# %% [markdown]
"""
### Exercise 2: `wait_until_ready`

Return `True` as soon as `redis-cli PING`, run inside the container, answers `PONG`. Return `False` when `timeout` seconds have passed, or at once if the container is no longer running. `exec_run` raises `docker.errors.APIError` if it has just stopped. *About ten lines.*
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
It asks the question that a client will ask. The status says only that a process exists, and a log may hold "Ready" from before a restart. It compares the answer, not the exit code, because a server that is still loading answers with an error, and `redis-cli` then still exits with 0. And a server that died of a typo fails in a moment, not after the whole timeout.
"""

# %% [markdown]
"""
### Three options that you will see in tutorials

| Option | What it does | Why not here |
|---|---|---|
| `gateway_mode_ipv4=nat-unprotected`, on a network (Engine 28 and later) | Opens even unpublished ports to anyone who can route to the container. | Members of the network reach the broker already. |
| `--restart always` | Starts the container again after a crash, and after every reboot. | Right for production. A forgotten practice server would return for years. |
| `--replica-read-only no` | Lets clients write keys on a replica, a server that copies another. | This is no replica, and `PUBLISH` works on a read-only one anyway. |

What a container was given is on record, in `docker inspect`.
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
### Exercise 3: `audit`

Return the set of findings about a container, running or not, from `container.attrs["HostConfig"]`. *About twelve lines.*

| Finding | When |
|---|---|
| `"reachable"` | a port is published on an address that is not loopback (`127.…` or `::1`), or `PublishAllPorts` is set, or `NetworkMode` is `"host"` |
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
It lists the addresses that are safe, and treats every other as public. Searching for `0.0.0.0` would miss the commonest case, the empty string, as well as `::` and your Wi-Fi address. It only reads, so you can run it over `engine.containers.list()` on any machine of yours.
"""

# %% [markdown]
"""
### The same, written down

Once a set-up works, keep it in a file. This is the heart of the course's own `docker-compose.yml`. Its network is `internal` and no port is published, so it does without a password.

**Never publish the port of a server that has no password.** You may have read that "protected mode" makes such a server refuse other machines. The official images of both Valkey and Redis are built with it off, so the option below only says what is so already. Whoever can reach the port can read every order and delete every key.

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

After `docker compose up`, run `docker compose exec pubsub-server redis-cli` in two terminals. Type `SUBSCRIBE shop:news` in one and `PUBLISH shop:news hello` in the other.

The lab can do it in one line too: a read-only container with a password, published on loopback, and ready when the call returns. These consoles talk to it. Publish something.
"""

# %%
server = lab.server(backend="docker")
listener, speaker = server.console(name="listener"), server.console(name="speaker")
listener.send("SUBSCRIBE shop:news")
lab.show.side_by_side(listener, speaker)

# %% [markdown]
"""
If you typed this lesson's commands by hand, tidy up by their label.

```sh
docker rm --force --volumes $(docker ps --all --quiet --filter label=owner=your-name)
docker network prune --filter label=owner=your-name
```

## Recap

- Containers on one network find each other by name, and need no published port.
- Publish on `127.0.0.1`, and keep a password as well. The official images have no other guard.
- A Pub/Sub server needs no disk, so run it read-only.
- Wait for `PONG`, not for a status or a number of seconds.
- A subscriber that drops off the network is still counted, and still loses messages.

**Questions**

1. The warehouse's container connects to `127.0.0.1:6379`, and is refused. Why?
2. After you create a network, the company wiki stops loading over the VPN. What do you suspect?
3. Why remove by label, and not by name alone?
"""

# %% [markdown] tags=["answer"]
"""
1. Inside a container, `127.0.0.1` is that container. It should connect to `pubsub-server`.
2. The new subnet overlaps the VPN's, so those packets now go to the bridge.
3. Anyone may have used the name. Only you have used your label.
"""

# %% [markdown]
"""
**Challenge.** Unplug a subscriber, publish, and plug it in again at the same address without restarting it. Wait a while. What arrives, and which layer of the network kept it?

Next: [03. Subscribe and publish](03_subscribe_and_publish.ipynb).
"""
