"""Holds the statements of docs/cheat-sheet.md that no lesson's claim does."""

import pytest

import lab


@pytest.mark.parametrize("engine", ["valkey", "redis"])
def test_the_default_backlog_and_the_grant(engine):
    with lab.server(engine) as server, server.client() as r:
        defaults = r.config_get("client-output-buffer-limit")
        r.config_set("client-output-buffer-limit", "pubsub 32mb 8mb 60")
        assert r.config_get("client-output-buffer-limit") == defaults

        console = server.console()
        console.send("ACL SETUSER u reset on >secret &orders:* +subscribe +ping")
        assert "WRONGPASS" in str(console.send("AUTH u wrong"))
        assert r.acl_log(1)[0]["reason"] == "auth"
        console.send("AUTH u secret")
        assert "NOPERM No permissions to access a channel" in str(console.send("SUBSCRIBE a"))
        assert console.send("SUBSCRIBE orders:a").value == [b"subscribe", b"orders:a", 1]


@pytest.mark.parametrize("engine", ["valkey", "redis"])
def test_each_node_counts_its_own_subscribers_and_has_its_own_users(engine):
    with lab.cluster(replicas=1, engine=engine) as cluster:
        pane = lab.watch(cluster["A1"], "a")
        assert cluster["A"].client().publish("a", "hi") == 0
        pane.wait_for(1)
        cluster["A"].call("ACL", "SETUSER", "u")
        assert [node.name for node in cluster.nodes if "u" in node.client().acl_users()] == ["A"]
