"""Lesson 02: a server in a container."""

import contextlib
import ipaddress
import json
import secrets
import threading
import time
from collections.abc import Callable
from concurrent import futures
from typing import Any

from lab import settings
from lab.grading import Exercise, Trial, as_set, brief
from lab.servers import docker_engine
from lab.servers.janitor import Janitor
from lab.waiting import PATIENCE, eventually

_SLOW = 2 * PATIENCE  # on a busy laptop, an engine can take seconds over one container


def _docker(trial: Trial) -> tuple[Any, str]:
    client, image = trial.own(Janitor()).client, docker_engine.IMAGES[settings.engine()]
    docker_engine.pull(client, image)
    return client, image


def _cli(container: Any, *words: str) -> str:
    """Run `redis-cli` in it, with no password from its environment."""
    command = ["env", "-i", "PATH=/usr/local/bin", "redis-cli", *words]
    return " ".join(container.exec_run(command).output.decode().split())


run_broker = Exercise("run_broker")


class _Refused(BaseException):
    """Ends an answer whose container the check will not create, or will not start."""


class _Launch:
    """One call of the answer. What is unsafe, or could collide with anything, is never started."""

    def __init__(self, trial: Trial) -> None:
        self.engine, self.image = trial.shared(_docker)
        self.network, self.password = f"check-{secrets.token_hex(4)}", f"tea {secrets.token_hex()}"
        self.engine.networks.create(self.network)
        self.configs: list[dict[str, Any]] = []
        self.name = self.address = ""
        self.host: dict[str, Any] = {}
        self.only_look = False
        api = self.engine.api
        self._create, self._start = api.create_container_from_config, api.start
        api.create_container_from_config, api.start = self._create_if_free, self._start_if_safe
        trial.given(
            "The password has a space in it.",
            hangs="Without `detach=True`, `run` waits until the server ends.",
        )
        arguments = (self.engine, self.image, self.network, self.password)
        self.container = trial.call(*arguments, limit=_SLOW, may_raise=_Refused)

    def bindings(self) -> list[dict[str, str]]:
        ports = self.host.get("PortBindings") or {}
        return [each for port in ports.values() for each in port or ()]

    def danger(self) -> tuple[str, str] | None:
        """Its name, and the remedy."""
        if self.host.get("PublishAllPorts") or self.host.get("NetworkMode") == "host":
            return "reachable", "Publish the one port, with `ports=`, and on the given network."
        if any(
            not ipaddress.ip_address(it["HostIp"] or "::").is_loopback for it in self.bindings()
        ):
            return (
                "reachable",
                "Give 127.0.0.1. With no address, a port listens on every interface.",
            )
        if self.host.get("Privileged"):
            return "privileged", "That is as good as root on the host, and a broker needs none."
        return None

    def fixed_ports(self) -> list[str]:
        return [it["HostPort"] for it in self.bindings() if it["HostPort"] not in ("", "0")]

    def runs(self) -> bool:
        with contextlib.suppress(OSError):  # it has been removed
            self.container.reload()
            return bool(self.container.status == "running")
        return False

    def ask(self, *command: str) -> str:
        return _cli(self.container, "--no-auth-warning", "-a", self.password, *command)

    def _create_if_free(self, config: dict[str, Any], name: str | None = None, *more: Any) -> Any:
        self.configs.append(config)
        self.name, self.address = name or "", _fixed_address(config.get("NetworkingConfig"))
        if self.name or self.address or self.only_look:
            raise _Refused
        return self._create(config, name, *more)

    def _start_if_safe(self, container: str) -> None:
        details = self.engine.api.inspect_container(container)
        self.host = details["HostConfig"]
        self.address = _fixed_address(details["NetworkSettings"]["Networks"])
        if self.address or self.danger() or self.fixed_ports():
            raise _Refused
        self._start(container)


def _fixed_address(networks: object) -> str:
    if not isinstance(networks, dict):
        return ""
    own = networks.get("IPv4Address") or networks.get("IPv6Address")
    return str(own or "".join(map(_fixed_address, networks.values())))


@run_broker.requirement("makes a container from the image")
def _(trial: Trial) -> None:
    launch = trial.shared(_Launch)
    if not launch.configs:
        trial.wrong("no container", "A container, made through `engine`.", "You made none.")
    # The image again by another name, which shows whether the arguments are used.
    launch.only_look, image = True, launch.engine.images.get(launch.image).id
    first = launch.name, launch.address
    trial.call(launch.engine, image, "other", "other", limit=_SLOW, may_raise=(_Refused, Exception))
    launch.name, launch.address = first
    for config, given in zip(launch.configs, (launch.image, image), strict=False):
        if config["Image"] not in (given, image):
            trial.wrong("wrong image", f"The image `{given}`.", f"You chose `{config['Image']}`.")
    if any(old in json.dumps(launch.configs[1:]) for old in (launch.network, launch.password)):
        happened = "A second call used the network or the password of the first."
        trial.wrong("argument ignored", "Each call uses its own arguments.", happened)


@run_broker.requirement("gives no name or fixed address")
def _(trial: Trial) -> None:
    launch = trial.shared(_Launch)
    if fixed := launch.name or launch.address:
        advice = "A second copy would collide with it."
        trial.wrong("name or address", "Docker picks both.", f"You gave `{fixed}`.", advice)


@run_broker.requirement("stays out of other machines' reach")
def _(trial: Trial) -> None:
    if danger := trial.shared(_Launch).danger():
        happened = f"It is set up to be {danger[0]}, so the check did not let it start."
        trial.wrong(danger[0], "A hardened container.", happened, danger[1])


@run_broker.requirement("publishes 6379 on any free port")
def _(trial: Trial) -> None:
    launch = trial.shared(_Launch)
    if ports := launch.fixed_ports():
        advice = "A fixed port collides with a second copy. `None` asks for a free one."
        trial.wrong("fixed port", "Any free port.", f"You named port {ports[0]}.", advice)
    if not (published := launch.configs[0]["HostConfig"].get("PortBindings") or {}).get("6379/tcp"):
        advice = "Give `ports=`, so that programs on this machine can connect."
        trial.wrong(
            "no port", "`6379/tcp` is published.", f"You publish {list(published)}.", advice
        )


@run_broker.requirement("returns it running")
def _(trial: Trial) -> None:
    launch = trial.shared(_Launch)
    if not hasattr(container := launch.container, "exec_run"):
        trial.wrong("not returned", "The container.", f"You returned {brief(container)}.")

    def settled() -> bool:
        with contextlib.suppress(OSError):  # as the engine's errors are: it has just stopped
            if _cli(container, "PING").startswith(("PONG", "NOAUTH")):
                return True
        return not launch.runs()

    eventually(settled)
    if not launch.runs():
        log = ""
        with contextlib.suppress(OSError):
            log = f" Its log ends: {container.logs(tail=3).decode()}"
        trial.wrong("not running", "A running server.", f"It does not run.{log}")


@run_broker.requirement("is on the network")
def _(trial: Trial) -> None:
    launch = trial.shared(_Launch)
    if launch.network not in (networks := launch.container.attrs["NetworkSettings"]["Networks"]):
        expected, happened = f"It is on `{launch.network}`.", f"It is on {list(networks)}."
        trial.wrong("wrong network", expected, happened, "Give `network=`.")
    address = networks[launch.network]["IPAddress"]
    if "Could not connect" in (reply := _cli(launch.container, "-h", address, "PING")):
        trial.wrong("not listening", "It listens there, on port 6379.", f"{reply}.")


@run_broker.requirement("is read-only")
def _(trial: Trial) -> None:
    if not trial.shared(_Launch).container.attrs["HostConfig"]["ReadonlyRootfs"]:
        advice = "A server that saves nothing needs to write nothing: `read_only=True`."
        trial.wrong("writable", "A read-only file system.", "It is writable.", advice)


@run_broker.requirement("needs the password")
def _(trial: Trial) -> None:
    launch, expected = trial.shared(_Launch), "`PING` works with the password only."
    if _cli(launch.container, "PING") == "PONG":
        advice = "Pass `--requirepass` and the password in the container's command."
        trial.wrong("no password", expected, "It works with none.", advice)
    if (reply := launch.ask("PING")) != "PONG":
        trial.wrong("wrong password", expected, f"With it, the server says: {reply}")


@run_broker.requirement("saves nothing")
def _(trial: Trial) -> str:
    for setting, off, advice in (
        ("save", "save", 'Snapshots are on by default, and `"--save", ""` turns them off.'),
        ("appendonly", "appendonly no", "The append-only file is a way of saving too."),
    ):
        if (reply := trial.shared(_Launch).ask("CONFIG", "GET", setting)) != off:
            trial.wrong("persistence on", "No persistence.", f"It has: {reply}.", advice)
    return "It runs read-only on its network, saves nothing, and admits only the password's holder."


wait_until_ready = Exercise("wait_until_ready")


class _Wait:
    """A server in a container, and a record of each command that the answer runs in one."""

    def __init__(self, trial: Trial) -> None:
        self.trial, (self.engine, self._image) = trial, trial.shared(_docker)
        self.container = self.run()
        eventually(lambda: _cli(self.container, "PING") == "PONG", _SLOW)
        self.asks: list[float] = []  # when each began
        self.pauses: list[float] = []
        self.delays: list[float] = []  # of every call so far, before it first asked
        self._began = 0.0
        self.before_ask: Callable[[], object] = lambda: None
        check, api, ended = threading.current_thread(), self.engine.api, 0.0
        create, start = api.exec_create, api.exec_start

        def exec_create(*args: Any, **options: Any) -> Any:
            if threading.current_thread() is not check:
                self.pauses += [time.monotonic() - ended] if self.asks else []
                self.delays += [] if self.asks else [time.monotonic() - self._began]
                self.asks.append(time.monotonic())
                self.before_ask()
            return create(*args, **options)

        def exec_start(*args: Any, **options: Any) -> Any:
            nonlocal ended
            output = start(*args, **options)
            if threading.current_thread() is not check:
                ended = time.monotonic()
            return output

        api.exec_create, api.exec_start = exec_create, exec_start

    def run(self) -> Any:
        command = ["--unixsocket", "/tmp/control", "--save", ""]
        return self.engine.containers.run(self._image, command, network_mode="none", detach=True)

    def configure(self, *setting: str) -> None:
        _cli(self.container, "-s", "/tmp/control", "-a", "not-yet", "CONFIG", "SET", *setting)

    def kill(self) -> None:
        self.engine.api.kill(self.container.id)
        self.engine.api.wait(self.container.id)

    def start(self, timeout: float, situation: str, hangs: str) -> futures.Future[Any]:
        from docker.errors import APIError

        stopped = "`exec_run` raises this if the container has just stopped."
        self.trial.given(
            f"{situation} `timeout` is {timeout}.", raises={APIError: stopped}, hangs=hangs
        )
        self.asks, self.pauses, self._began = [], [], time.monotonic()
        return self.trial.start(self.container, timeout)

    def expect(
        self, call: futures.Future[Any], wanted: bool, mistake: str, advice: str = ""
    ) -> None:
        if (result := self.trial.finish(call, PATIENCE)) is not wanted:
            advice = advice if isinstance(result, bool) else ""
            self.trial.wrong(mistake, f"`{wanted}`.", f"You returned {brief(result)}.", advice)


_DEADLINE = "Give up at the deadline."


@wait_until_ready.requirement("returns True for a server that answers")
def _(trial: Trial) -> None:
    wait = trial.shared(_Wait)
    call = wait.start(120, "The server is up.", "Return once the output is `PONG` and a newline.")
    trial.finish(call, PATIENCE)
    advice = "You never asked it. `status` is a stored copy until you `reload()`."
    wait.expect(call, True, "missed the answer", "" if wait.asks else advice)


@wait_until_ready.requirement("trusts only PONG")
def _(trial: Trial) -> None:
    wait = trial.shared(_Wait)
    wait.configure("requirepass", "not-yet")
    situation = "It runs, and its log holds an old 'Ready' line, but `PING` gets an error."
    advice = "A log outlives a restart, and `redis-cli` exits with 0 on an error. Look for `PONG`."
    wait.expect(wait.start(0.3, situation, _DEADLINE), False, "ready too soon", advice)
    wait.configure("port", "6380")
    call = wait.start(0.3, "It runs, but nothing listens on the port yet.", _DEADLINE)
    wait.expect(call, False, "ready too soon", "Look for `PONG`.")


@wait_until_ready.requirement("gives up at the timeout")
def _(trial: Trial) -> None:
    wait = trial.shared(_Wait)
    wait.before_ask = lambda: time.sleep(0.3)
    call = wait.start(1, "It never answers, and each `exec_run` takes a while.", _DEADLINE)
    wait.expect(call, False, "ready too soon")
    wait.before_ask = lambda: None
    if trial.took < 0.9:
        happened = f"You returned after {trial.took:.1f} s."
        trial.wrong(
            "gave up early", "`False` after 1 s.", happened, "Keep asking until the deadline."
        )
    if (late := sum(began > wait.asks[0] + 1 for began in wait.asks)) > 1:
        advice = "Asking takes time too. Go by the clock, and not by a count of attempts."
        trial.wrong(
            "overran", "`False` after 1 s.", f"You asked {late} more times after that.", advice
        )


@wait_until_ready.requirement("returns as soon as it answers")
def _(trial: Trial) -> None:
    wait = trial.shared(_Wait)
    call = wait.start(120, "The server comes up while you wait.", "Return once it answers.")
    for setting in (("port", "6379"), ("requirepass", "")):  # no port, then an error, then PONG
        asks = len(wait.asks)
        eventually(lambda: call.done() or len(wait.asks) > asks + 1, 2)  # noqa: B023
        wait.configure(*setting)
    wait.expect(call, True, "gave up early", "Keep asking until the deadline.")
    if (pause := min(wait.pauses, default=0)) >= 2:
        happened = f"You paused for {pause:.0f} s between attempts."
        trial.wrong("slow to notice", "`True` as soon as it answers.", happened, "Sleep briefly.")
    if (delay := min(wait.delays, default=0)) >= 2:
        happened = f"Each call let {delay:.0f} s pass before it first asked."
        trial.wrong("slow to ask", "`True` as soon as it answers.", happened, "Ask at once.")


@wait_until_ready.requirement("gives up at once on a stopped container")
def _(trial: Trial) -> str:
    wait = trial.shared(_Wait)
    advice = "A container that has exited will never be ready. `reload()` refreshes its status."
    wait.container = wait.run()
    eventually(lambda: _cli(wait.container, "PING") == "PONG", _SLOW)
    wait.configure("requirepass", "not-yet")
    stale = wait.engine.containers.get(wait.container.id)
    wait.before_ask = lambda: wait.kill() if len(wait.asks) == 2 else None
    call = wait.start(120, "The container exits just before your second `exec_run`.", advice)
    wait.expect(call, False, "missed the exit")

    wait.container, wait.before_ask = stale, lambda: None
    call = wait.start(120, "The container has exited since you last looked.", advice)
    wait.expect(call, False, "missed the exit")
    return "You waited for a real answer, kept your deadline, and noticed a container that died."


audit = Exercise("audit")

_LOCAL, _PUBLIC = ("127.0.0.1", 6379), ("192.0.2.1", 6380)


def _expect(trial: Trial, container: Any, findings: tuple[str, ...], advice: str = "") -> None:
    result = trial.call(container, limit=PATIENCE)
    happened = f"You returned {brief(result)}."
    if (found := as_set(result)) is None:
        trial.wrong("not a set", "A set, which may be empty.", happened)
    if found != set(findings):
        mistake = "false alarm" if found - set(findings) else "missed a finding"
        trial.wrong(mistake, f"{sorted(findings)}.", happened, advice)


def _audit(trial: Trial, *findings: str, advice: str = "", **options: Any) -> None:
    """The container is created and never started, so it exposes nothing."""
    engine, image = trial.shared(_docker)
    container = engine.containers.create(image, **{"read_only": True, **options})
    trial.given(f"A read-only container, but for these options: {options}")
    _expect(trial, container, findings, advice)


@audit.requirement("finds nothing on a hardened container")
def _(trial: Trial) -> None:
    _audit(trial, ports={6379: _LOCAL})
    engine, image = trial.shared(_docker)
    container = engine.containers.run(image, read_only=True, network_mode="none", detach=True)
    container.reload()
    container.attrs["HostConfig"]["PortBindings"] = None  # some engines say {}
    trial.given(
        "A read-only container runs, and publishes nothing.",
        raises={(AttributeError, TypeError): "`PortBindings` may be `None`."},
    )
    _expect(trial, container, ())


@audit.requirement("trusts only loopback addresses")
def _(trial: Trial) -> None:
    _audit(
        trial, ports={6379: [("127.8.0.2", 1), ("::1", 1)]}, advice="Both of those are loopback."
    )
    _audit(
        trial, "reachable", ports={6379: 6379}, advice="An empty `HostIp` means every interface."
    )
    for address in ("0.0.0.0", "::", "10.127.0.1", "2001:db8::1", "::10"):
        _audit(trial, "reachable", ports={6379: (address, None)}, advice="That is not loopback.")


@audit.requirement("looks at every binding")
def _(trial: Trial) -> None:
    _audit(trial, "reachable", ports={6379: [_LOCAL, _PUBLIC, ("::1", 6379)]})
    _audit(trial, "reachable", ports={6379: _LOCAL, "7000/udp": _PUBLIC, 8000: ("::1", 8000)})


@audit.requirement("knows the other ways to be reachable")
def _(trial: Trial) -> None:
    advice = "`-P` publishes with no `PortBindings`."
    _audit(trial, "reachable", publish_all_ports=True, advice=advice)
    _audit(trial, "reachable", publish_all_ports=True, ports={6379: _LOCAL}, advice=advice)
    _audit(trial, "reachable", network_mode="host", advice="On that network, every port is open.")
    network = trial.shared(_docker)[0].networks.create(f"hosting-{secrets.token_hex(4)}")
    _audit(trial, network=network.name, advice="That is a bridge network, whatever its name.")


@audit.requirement("notices a writable container")
def _(trial: Trial) -> None:
    _audit(trial, "writable", read_only=False)


@audit.requirement("notices one that comes back")
def _(trial: Trial) -> None:
    for name in ("always", "unless-stopped"):
        _audit(trial, "comes back", restart_policy={"Name": name})
    for name in ("no", "on-failure"):
        _audit(trial, restart_policy={"Name": name}, advice="That one does not survive a reboot.")


@audit.requirement("notices a privileged one")
def _(trial: Trial) -> None:
    _audit(trial, "privileged", privileged=True)


@audit.requirement("reports every finding")
def _(trial: Trial) -> str:
    options: dict[str, Any] = {"read_only": False, "privileged": True, "ports": {6379: 6379}}
    findings = ("reachable", "writable", "comes back", "privileged")
    _audit(trial, *findings, restart_policy={"Name": "always"}, **options)
    return "You judged each container rightly, with no false alarm."
