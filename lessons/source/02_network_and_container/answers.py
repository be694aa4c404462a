from lab.testing import Right, Wrong

ANSWERS = {
    "run_broker": [
        Right("""
            def run_broker(engine, image, network, password):
                container = engine.containers.create(
                    image, f"redis-server --save '' --requirepass {password}", read_only=True,
                    network=network, ports={6379: ("127.0.0.1",)}, user="999", cap_drop=["ALL"],
                    environment={"REDISCLI_AUTH": password},
                )
                container.start()
                return container
        """),
        Wrong(
            "starts a hardened server",
            mistake="reachable",
            says="every interface",
            change={'("127.0.0.1", None)': "None"},
        ),
        Wrong(
            "starts a hardened server",
            mistake="persistence on",
            says="on by default",
            change={'"--save", "", ': ""},
        ),
        Wrong(
            "starts a hardened server",
            mistake="no password",
            says="--requirepass",
            change={'"--requirepass", password, ': ""},
        ),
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
            "waits for an answer",
            mistake="ready too soon",
            says="outlives a restart",
            source="def wait_until_ready(container, timeout): return b'Ready' in container.logs()",
        ),
        Wrong(
            "waits for an answer",
            mistake="ready too soon",
            says="exits with 0",
            change={'.output.strip() == b"PONG"': ".exit_code == 0"},
        ),
        Wrong(
            "waits for an answer",
            mistake="gave up early",
            says="Keep asking",
            change={"time.sleep(0.1)": "break"},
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
            "reports each finding",
            mistake="missed a finding",
            says="empty `HostIp`",
            change={'not (ip.startswith("127.") or ip == "::1")': 'ip == "0.0.0.0"'},
        ),
        Wrong(
            "reports each finding",
            mistake="missed a finding",
            says="every binding",
            change={"in bindings]": "in bindings[:1]]"},
        ),
        Wrong(
            "reports each finding",
            mistake="false alarm",
            says="loopback",
            change={' or ip == "::1"': ""},
        ),
    ],
}
