"""recipes/diagnose.py, on healthy systems, on broken ones, and on the incidents."""

import runpy
import sys

import pytest
import redis
from support import ROOT, run

import lab

FILE = ROOT / "recipes/diagnose.py"
diagnose = runpy.run_path(FILE, run_name="support")["diagnose"]

TOPOLOGIES = {
    "single": lab.server,
    "tls": lambda: lab.server(tls=True),
    "replicated": lambda: lab.replicated(2),
    "sentinel": lambda: lab.sentinel(tls=True),
    "cluster": lambda: lab.cluster(replicas=1),
}
# genmaicha leaves no mark on the server, and two others show only in a count.
INCIDENTS = {
    "assam": "databases share channels",
    "bancha": "look-alike channel",
    "ceylon": "leaked connections",
    "darjeeling": "back, but not subscribed",
    "earl-grey": "key events unheard",
    "hojicha": "slow subscriber",
    "jasmine": "channel and pattern",
    "keemun": "channel refused",
    "lapsang": "too many connections",
    "matcha": "too many patterns",
    "oolong": "nobody listens",
    "nilgiri": "publisher on a replica",
    "pu-erh": "replica missing",
    "rooibos": "key events off",
    "yunnan": "leaked channels",
}


def found(client, channel="orders"):
    return [finding.name for finding in diagnose(client, channel)]


def script(*arguments, **options):
    return run(sys.executable, FILE, *arguments, **options)


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_it_visits_every_node_and_is_silent_when_all_is_well(topology):
    with TOPOLOGIES[topology]() as broker:
        assert found(broker.client()) == ["nobody listens"]
        lab.watch(broker.nodes[-1], "orders")
        broker.client().publish("orders", 1)
        for client in broker.client(protocol=2, decode_responses=True), broker.nodes[-1].client():
            assert diagnose(client, b"orders") == []
        for node in broker.nodes[:1] + getattr(broker, "sentinels", []):
            result = script(node.url, "orders")
            assert result.returncode == 0 and result.stdout.endswith("No fault found.\n")
            assert all(f":{each.port}: " in result.stdout for each in broker.nodes)


def test_it_only_reads(server, r):
    r.config_resetstat()
    diagnose(r, "orders")
    ran = {name.removeprefix("cmdstat_") for name in r.info("commandstats")}
    harmless = {"hello", "auth", "info", "client|list", "client|setinfo", "config|get", "acl|log"}
    assert {name for name in ran - harmless if not name.startswith("pubsub|")} == {
        "config|resetstat"
    }


def test_shard_channels_count_as_listeners_of_spublish_alone(server, r):
    lab.watch(server, shard_channels="orders")
    assert found(r) == [] == diagnose(r, "orders", expect=1)
    assert "'orders' has 1 of 4" in script(server.url, "--expect=4", "orders").stdout
    r.publish("orders", 1)
    assert found(r) == ["shard and classic mixed"]


def test_other_shops_and_patterns_are_no_fault(server, r):
    names = [f"{shop}:{rest}" for shop in ("prod", "test") for rest in ("orders:paid", "photos")]
    lab.watch(server, *names)
    lab.watch(server, patterns="news:*")
    assert found(r, "prod:orders:paid") == found(r, "news:tea") == []
    lab.watch(server, "Prod.orders.paid")
    assert found(r, "prod:orders:paid") == ["look-alike channel"]


def test_roles_and_links():
    with lab.sentinel() as group:
        a, b = group.nodes
        lab.watch(a, "orders")
        (stray := b.client()).publish("orders", 1)
        assert found(a.client()) == ["publisher on a replica"]
        stray.close()
        group.cut_link(b)
        lab.wait_until(lambda: "replica missing" in found(a.client()))
        assert "replica link down" in found(b.client()) and "replica link down" in found(
            group.client()
        )
        group.rejoin(b)
        group.window = 600
        group.failover(settle=False)
        assert "two primaries" in found(group.client())
        b.freeze()
        assert "unreachable" in found(group.client())


def test_key_events_that_are_off_or_will_be_after_a_failover():
    expired = "__keyevent@0__:expired"
    with lab.replicated() as group:
        lab.watch(group, expired)
        for flags, faults in ("", 2), ("Eg", 2), ("Kx", 2), ("Ex", 1), ("AKE", 1):
            group.client().config_set("notify-keyspace-events", flags)
            assert found(group.client(), expired) == ["key events off"] * faults, flags
        group["B"].client().config_set("notify-keyspace-events", "Ex")
        assert found(group.client(), expired) == []


def test_leaked_channels_are_described(server, r):
    lab.watch(server, "orders", *(f"task:{n:x}0:done" for n in range(3000)))
    (finding,) = diagnose(r, "orders")
    assert finding.name == "leaked channels" and "3,001 channels, mostly like 'task:*:done'" in str(
        finding
    )


@pytest.mark.parametrize("rule", ["resetchannels", "-subscribe"])
def test_a_refusal_counts_until_it_is_mended(server, r, rule):
    lab.watch(server, "orders")
    r.execute_command(f"ACL SETUSER mailer on >tea +@all &* {rule}")
    with server.client(username="mailer", password="tea").pubsub() as refused:
        refused.subscribe("orders")
        with pytest.raises(redis.ResponseError):
            refused.get_message(timeout=5)
    assert found(r) == ["channel refused" if rule == "resetchannels" else "command refused"]
    r.execute_command("ACL SETUSER mailer +@all &*")
    assert found(r) == []


def test_without_rights_it_does_the_rest_and_says_what_it_could_not_see(server, r):
    for rights, names in (
        ("+@all -config -acl", ["nobody listens", "could not see"]),
        ("+@all -@dangerous", ["nobody listens", "could not see"]),
        ("-@all", ["could not see"]),
    ):
        r.execute_command(f"ACL SETUSER monitor reset on >tea &* {rights}")
        findings = diagnose(server.client(username="monitor", password="tea"), "orders")
        assert [each.name for each in findings] == names
        assert "CONFIG GET" in findings[-1].evidence and not findings[-1].is_fault


def test_it_names_a_bad_certificate_and_refuses_an_asyncio_client():
    with lab.server(tls=True) as server:
        server.rotate_certificate(expired=True)
        (finding,) = diagnose(server.client(), "orders")
        assert finding.name == "certificate refused" and "expired" in finding.evidence
        with pytest.raises(TypeError, match="redis.Redis"):
            diagnose(server.async_client(), "orders")


def test_a_server_that_cannot_serve_is_a_fault_and_not_a_missing_right():
    with lab.server(config={"busy-reply-threshold": 1}) as server:
        lab.watch(server, b"\xff")
        r, publisher, operator = server.client(), server.console(), server.console(name="operator")
        assert found(r, b"\xff") == []
        operator.send("CLIENT PAUSE 60000 WRITE")
        publisher.send("PUBLISH a b", timeout=0)
        lab.wait_until(lambda: found(r, b"\xff") == ["paused"])
        operator.send("CLIENT UNPAUSE")
        operator.send("CONFIG SET maxclients 1")
        assert found(r) == ["too many connections"]
        operator.send("CONFIG SET maxclients 100")
        operator.send('EVAL "while true do end" 0', timeout=0)
        lab.wait_until(lambda: found(r) == ["script running"])
        server.kill()


def test_trouble_with_sentinel_itself():
    with lab.sentinel(sentinels=3) as group:
        assert set(found(group.manager().master_for("shpo"))) == {"unknown service"}
        for each in group.sentinels:
            each.call("ACL", "SETUSER", each.username, "-info")
        assert "nobody listens" in found(group.client())
        for each in group.sentinels[1:]:
            each.kill()
        lab.wait_until(lambda: "no quorum" in found(group.sentinels[0].client()), 30)


def test_it_prints_no_password(server, closed_port):
    for _ in range(3):
        server.console().send("AUTH s3cret lab")  # the wrong way round
    where = f"{server.host}:{server.port}"
    for arguments, code in (
        ([server.url, "orders"], 1),
        ([server.url], 2),
        (["orders", server.url], 2),
        ([f"redis://lab:s3cret@{where}", "orders"], 1),
        ([f"redis://lab:s3cret@{server.host}:{closed_port}", "orders"], 1),
        ([f"redis://lab:s3cret#1@{where}", "orders"], 2),
        ([f"lab:s3cret@{where}", "orders"], 2),
    ):
        result = script(*arguments)
        said = result.stdout + result.stderr
        assert result.returncode == code, said
        assert not any(word in said for word in ("s3cret", server.password, "Traceback"))


@pytest.mark.long
@pytest.mark.parametrize("name", INCIDENTS)
def test_it_finds_the_cause_of_an_incident(name):
    incident = lab.incident(name)
    lab.wait_until(lambda: INCIDENTS[name] in found(incident.server.client(), incident.channel), 30)


def test_it_finds_nothing_in_the_healthy_shop():
    incident = lab.incident("healthy")
    lab.wait_until(lambda: all(well for _, well in incident.health().values()))
    assert found(incident.server.client(), incident.channel) == []
