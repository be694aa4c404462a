"""Lesson 02: a server in a container."""

import ipaddress
import secrets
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


def _bindings(host: dict[str, Any]) -> list[dict[str, str]]:
    return [each for port in (host["PortBindings"] or {}).values() for each in port or ()]


def _exposure(host: dict[str, Any]) -> set[str]:
    public = any(not ipaddress.ip_address(b["HostIp"] or "::").is_loopback for b in _bindings(host))
    findings = {
        "reachable": public or host["PublishAllPorts"] or host["NetworkMode"] == "host",
        "writable": not host["ReadonlyRootfs"],
        "comes back": host["RestartPolicy"]["Name"] in ("always", "unless-stopped"),
        "privileged": host["Privileged"],
    }
    return {name for name, found in findings.items() if found}


_HARDENING = {
    "reachable": "A port published with no address listens on every interface. Give 127.0.0.1.",
    "writable": "A server that saves nothing needs to write nothing: `read_only=True`.",
    "comes back": "A practice server should not return after a reboot. Set no restart policy.",
    "privileged": "A privileged container is as good as root on the host. A broker needs none.",
}


run_broker = Exercise("run_broker")


@run_broker.requirement("starts a hardened server")
def _(trial: Trial) -> str:
    engine, image = _docker(trial)
    network, password = f"check-{secrets.token_hex(4)}", secrets.token_hex()
    engine.networks.create(network)
    start = engine.api.start

    def start_if_safe(container: str) -> None:
        host = engine.api.inspect_container(container)["HostConfig"]
        for finding in sorted(_exposure(host)):
            happened = f"It is set up to be {finding!r}, so the check did not let it start."
            trial.protest(finding, "A hardened container.", happened, _HARDENING[finding])
            return
        if any(each["HostPort"] not in ("", "0") for each in _bindings(host)):
            think = "A fixed port collides with a second copy. `None` asks for a free one."
            trial.protest("fixed port", "Any free port.", "You named a port.", think)
            return
        start(container)

    engine.api.start = start_if_safe
    trial.given("", "Without `detach=True`, `run` waits until the server ends.")
    container = trial.call(engine, image, network, password, limit=_SLOW)
    if not hasattr(container, "exec_run"):
        trial.wrong("not returned", "The container.", f"You returned {brief(container)}.", "")
    eventually(lambda: b"Ready to accept" in container.logs() or not _runs(container), _SLOW)
    if not _runs(container):
        happened = f"It is {container.status}. Its log ends: {container.logs(tail=3).decode()}"
        trial.wrong("not running", "A running server.", happened, "Check the server's options.")

    def ask(command: str, secret: str = password) -> list[str]:
        login = f"REDISCLI_AUTH={secret}" if secret else "-i PATH=/usr/local/bin"
        return list(container.exec_run(f"env {login} redis-cli {command}").output.decode().split())

    seen = container.attrs["NetworkSettings"]
    if "PONG" in ask("PING", "") or ask("PING") != ["PONG"]:
        think = "Pass `--requirepass` and the password in the container's command."
        trial.wrong("no password", "`PING` works with the password only.", "It does not.", think)
    if (saving := ask("CONFIG GET save") + ask("CONFIG GET appendonly")) != [
        "save",
        "appendonly",
        "no",
    ]:
        think = 'Snapshots are on by default, and `"--save", ""` turns them off.'
        trial.wrong("persistence on", "No persistence.", f"It has: {' '.join(saving)}.", think)
    if list(seen["Networks"]) != [network]:
        happened = f"It is on {list(seen['Networks'])}."
        trial.wrong("wrong network", f"It is on `{network}` alone.", happened, "Give `network=`.")
    if not seen["Ports"].get("6379/tcp"):
        think = "Give `ports=`, so that programs on this machine can connect."
        trial.wrong("no port", "Port 6379 is published on loopback.", "It is not published.", think)
    return "It runs read-only on its network, saves nothing, and admits only the password's holder."


def _runs(container: Any) -> bool:
    container.reload()
    return bool(container.status == "running")


wait_until_ready = Exercise("wait_until_ready")


@wait_until_ready.requirement("waits for an answer")
def _(trial: Trial) -> str:
    engine, image = _docker(trial)
    script = (
        "echo Ready to accept connections; redis-server --requirepass not-yet & "
        "until [ -e /tmp/go ]; do sleep 0.05; done; kill $!; wait; exec redis-server"
    )
    slow = engine.containers.run(image, ["sh", "-c", script], network_mode="none", detach=True)

    eventually(lambda: b"NOAUTH" in slow.exec_run("redis-cli PING").output, _SLOW)

    def expect(call: futures.Future[Any], wanted: bool, mistake: str, think: str) -> None:
        if (result := trial.finish(call, PATIENCE)) is not wanted:
            trial.wrong(mistake, f"`{wanted}`.", f"You returned {brief(result)}.", think)

    think = "A log outlives a restart, and `redis-cli` exits with 0 on an error. Look for `PONG`."
    trial.given(
        "The container runs, and its log holds an old 'Ready' line, but `PING` gets an error. "
        "`timeout` is 0.3.",
        "Give up at the deadline.",
    )
    expect(trial.start(slow, 0.3), False, "ready too soon", think)

    trial.given("The server comes up while you wait. `timeout` is 120.", "Return once it answers.")
    call = trial.start(slow, 120)
    futures.wait([call], 0.5)
    if not call.done():
        slow.exec_run("touch /tmp/go")
    expect(
        call,
        True,
        "gave up early",
        "Keep asking until the deadline, and `reload()` before you trust the status.",
    )

    think = "A container that has exited will never be ready. `reload()` refreshes its status."
    trial.given("The container has exited since you last looked. `timeout` is 120.", think)
    slow.reload()
    engine.api.kill(slow.id)
    engine.api.wait(slow.id)
    expect(trial.start(slow, 120), False, "missed the exit", think)
    return "You waited for a real answer, kept your deadline, and noticed a container that died."


audit = Exercise("audit")


@audit.requirement("reports each finding")
def _(trial: Trial) -> str:
    engine, image = _docker(trial)
    local = ("127.0.0.1", 6379)
    cases: list[tuple[dict[str, Any], set[str], str]] = [
        ({}, set(), "A container may publish nothing at all."),
        ({"ports": {6379: [("127.0.0.2", 1), ("::1", 1)]}}, set(), "Both of those are loopback."),
        ({"ports": {6379: 6379}}, {"reachable"}, "An empty `HostIp` means every interface."),
        (
            {"ports": {6379: [local, ("192.0.2.1", 6380)]}},
            {"reachable"},
            "Look at every binding, and trust only loopback addresses.",
        ),
        ({"publish_all_ports": True}, {"reachable"}, "`-P` publishes with no `PortBindings`."),
        ({"network_mode": "host"}, {"reachable"}, "On the host's network, every port is open."),
        ({"restart_policy": {"Name": "on-failure"}}, set(), "That one does not survive a reboot."),
        ({"restart_policy": {"Name": "unless-stopped"}}, {"comes back"}, "It survives a reboot."),
        (
            {"read_only": False, "privileged": True, "restart_policy": {"Name": "always"}},
            {"writable", "privileged", "comes back"},
            "Report every finding, not only the first.",
        ),
    ]
    for options, expected, think in cases:
        # Created and never started, so that none of these exposes anything.
        container = engine.containers.create(image, **{"read_only": True, **options})
        trial.given(f"A read-only container, but for these options: {options}", think)
        result = trial.call(container)
        if as_set(result) != expected:
            mistake = "missed a finding" if expected else "false alarm"
            trial.wrong(mistake, f"{sorted(expected)}.", f"You returned {brief(result)}.", think)
    return f"You judged {len(cases)} containers rightly, with no false alarm."
