import signal
import time

import psutil
import pytest
from support import alive

import lab


@pytest.mark.parametrize("engine", ["valkey", pytest.param("redis", marks=pytest.mark.long)])
def test_forms_moves_a_slot_fails_over_and_goes(engine):
    before = set(psutil.Process().children(recursive=True))
    with lab.cluster(replicas=1, engine=engine) as cluster:
        family = set(psutil.Process().children(recursive=True)) - before
        assert {n.fields("CLUSTER", "INFO")["cluster_state"] for n in cluster.nodes} == {"ok"}
        assert len({port for n in cluster.nodes for port in (n.port, n.bus_port)}) == 12
        assert not any(node.password in node.logs() for node in cluster.nodes)
        with cluster.client() as client:
            assert len(client.get_replicas()) == 3
            client.set("orders", "kept")
            source, target = cluster.owner("orders"), cluster.move_slot("orders")
            assert client.get("orders") == b"kept"
        assert f":{target.port}" in str(source.console().send("GET orders"))
        heir = cluster.kill(target)
        assert heir.name == f"{target.name}1" and cluster.owner("orders") is heir
        assert str(heir.console().send("SPUBLISH orders 1")) == "(integer) 0"
    assert alive(family) == []


@pytest.mark.long
def test_a_node_that_is_frozen_for_seconds_is_not_replaced():
    with lab.cluster(replicas=1) as cluster:
        process = psutil.Process(int(cluster["A"].fields("INFO", "server")["process_id"]))
        process.send_signal(signal.SIGSTOP)
        time.sleep(4)
        process.send_signal(signal.SIGCONT)
        assert [node.name for node in cluster.primaries] == ["A", "B", "C"]
        assert not any(",fail" in node.call("CLUSTER", "NODES") for node in cluster.nodes)


@pytest.mark.parametrize("size", [(2, 0), (3, -1), (30, 0)])
def test_an_impossible_size_is_explained(size):
    with pytest.raises(lab.LabError, match="at least 3 primaries"):
        lab.cluster(*size)
