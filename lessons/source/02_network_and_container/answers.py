from lab.testing import Right, Wrong

ANSWERS = {
    "run_broker": [
        Right("""
            def run_broker(engine, image, network, password):
                container = engine.containers.create(
                    image, f"redis-server --save '' --requirepass '{password}'", read_only=True,
                    network=network, ports={6379: ("127.0.0.1",)}, user="999", cap_drop=["ALL"],
                    environment={"REDISCLI_AUTH": password},
                )
                container.start()
                return container
        """),
        Wrong(
            "makes a container from the image",
            change={"        image,": "        engine.images.get(image).tags[0],"},
        ),
        Wrong("gives no name or fixed address", change={"detach": 'name="broker", detach'}),
        Wrong(
            "gives no name or fixed address",
            change={
                "detach": 'networking_config={network: engine.api.create_endpoint_config(ipv4_address="192.0.2.2")}, detach'
            },
        ),
        Wrong(
            "stays out of other machines' reach",
            says="every interface",
            change={'("127.0.0.1", None)': "None"},
        ),
        Wrong("publishes 6379 on any free port", says="collides", change={"None": "6379"}),
        Wrong("publishes 6379 on any free port", change={"6379/tcp": "6380/tcp"}),
        Wrong("returns it running", change={"return ": ""}),
        Wrong("returns it running", says="Its log ends", change={"--appendonly": "--append-only"}),
        Wrong("is on the network", change={"network=network,": ""}),
        Wrong("is read-only", change={"read_only=True,": ""}),
        Wrong(
            "needs the password",
            says="--requirepass",
            change={'"--requirepass", password, ': '"--protected-mode", "no", '},
        ),
        Wrong("saves nothing", says="on by default", change={'"--save", "", ': ""}),
    ],
    "wait_until_ready": [
        Right("""
            import asyncio, docker, time
            async def wait_until_ready(container, timeout):
                end = time.time() + timeout
                try:
                    while b"PONG" not in container.exec_run(["redis-cli", "ping"])[1]:
                        if time.time() > end:
                            return False
                        await asyncio.sleep(0.05)
                except docker.errors.APIError:
                    return False
                return True
        """),
        Wrong(
            "returns True for a server that answers",
            says="stored copy",
            change={"container.reload()": "pass"},
        ),
        Wrong(
            "trusts only PONG",
            says="old 'Ready' line",
            change={
                'container.exec_run("redis-cli PING").output.strip() == b"PONG"': "b'Ready' in container.logs()"
            },
        ),
        Wrong(
            "trusts only PONG",
            says="exits with 0",
            change={'.output.strip() == b"PONG"': ".exit_code == 0"},
        ),
        Wrong("gives up at the timeout", says="Keep asking", change={"time.sleep(0.1)": "break"}),
        Wrong(
            "gives up at the timeout",
            says="clock",
            change={"while time.monotonic() < deadline": "for _ in range(int(timeout / 0.1))"},
        ),
        Wrong("returns as soon as it answers", change={"sleep(0.1)": "sleep(timeout / 40)"}),
        Wrong(
            "gives up at once on a stopped container",
            says="just stopped",
            change={"except APIError": "except KeyError"},
        ),
    ],
    "audit": [
        Right("""
            import ipaddress, json, re
            def audit(container):
                h, found = container.attrs["HostConfig"], []
                ips = re.findall('"HostIp": "(.*?)"', json.dumps(h))
                local = all(ip and ipaddress.ip_address(ip).is_loopback for ip in ips)
                found += ["reachable"] * (not local or h["PublishAllPorts"])
                found += ["reachable"] * (h["NetworkMode"] == "host")
                found += ["comes back"] * (h["RestartPolicy"]["Name"][:1] in ("a", "u"))
                found += ["writable"] * (not h["ReadonlyRootfs"])
                return found + ["privileged"] * h["Privileged"]
        """),
        Wrong(
            "finds nothing on a hardened container",
            says="may be `None`",
            change={'(host["PortBindings"] or {})': 'host["PortBindings"]'},
        ),
        Wrong(
            "trusts only loopback addresses",
            says="empty `HostIp`",
            change={'not (ip.startswith("127.") or ip == "::1")': 'ip == "0.0.0.0"'},
        ),
        Wrong(
            "trusts only loopback addresses", mistake="false alarm", change={' or ip == "::1"': ""}
        ),
        Wrong("looks at every binding", change={"in bindings]": "in bindings[:1]]"}),
        Wrong("knows the other ways to be reachable", change={' or host["PublishAllPorts"]': ""}),
        Wrong("notices a writable container", change={'not host["ReadonlyRootfs"]': "False"}),
        Wrong(
            "notices one that comes back",
            change={'in ("always", "unless-stopped")': 'not in ("", "no")'},
        ),
        Wrong("notices a privileged one", change={'host["Privileged"]': 'host["CapAdd"]'}),
        Wrong(
            "reports every finding",
            change={
                "{name for name, found in findings.items() if found}": "[name for name in findings if findings[name]][:1]"
            },
        ),
        Wrong(
            "knows the other ways to be reachable",
            mistake="false alarm",
            change={'host["NetworkMode"] == "host"': '"host" in host["NetworkMode"]'},
        ),
    ],
}
