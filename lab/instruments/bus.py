"""Measures the cluster bus with the nodes' own counters."""

from collections import Counter

from lab.errors import LabError
from lab.servers.cluster import Cluster
from lab.waiting import eventually

MESSAGES = 100
_COUNTERS = {"PUBLISH": "publish", "SPUBLISH": "publishshard"}


def traffic(cluster: Cluster, command: str, channel: str) -> Counter[str]:
    """The bus messages that each node receives as the channel's owner runs `command` 100 times."""

    def read(direction: str) -> Counter[str]:
        name = f"cluster_stats_messages_{_COUNTERS[command]}_{direction}"
        nodes = (node for node in cluster.nodes if node.running)
        return Counter({n.name: int(n.fields("CLUSTER", "INFO").get(name, 0)) for n in nodes})

    def settled() -> Counter[str]:
        if not eventually(lambda: read("received").total() == read("sent").total()):
            raise LabError("Some bus messages never arrived. Start the cluster again.")
        return read("received")

    before, owner = settled(), cluster.owner(channel)
    for _ in range(MESSAGES):
        owner.call(command, channel, "measuring the bus")
    return settled() - before
