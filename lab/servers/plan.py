"""Names and addresses for a learner's own Docker network, clear of everything already here."""

import ipaddress
import re
import subprocess
from dataclasses import dataclass
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any

import psutil
from filelock import BaseFileLock, FileLock, Timeout

from lab import settings
from lab.errors import LabError
from lab.servers import docker_engine
from lab.servers.janitor import Janitor

_SUBNETS = ("172.28.{}.0/24", "10.213.{}.0/24", "192.168.{}.0/24")
_SLOTS = range(1, 100)


@dataclass(frozen=True)
class Plan:
    image: str
    network: str
    container: str
    bridge: str
    subnet: str
    gateway: str
    address: str
    label: str


class Site(Janitor):
    """A Docker client with a `plan` that no other notebook has, until `close`."""

    def __init__(self) -> None:
        super().__init__()
        self._reservation: BaseFileLock | None = None
        try:
            self.plan = self._choose(docker_engine.IMAGES[settings.engine()])
            docker_engine.pull(self.client, self.plan.image)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        super().close()
        if self._reservation:
            self._reservation.release()

    def _choose(self, image: str) -> Plan:
        names, subnets = _in_use(self.client)
        settings.cache().mkdir(parents=True, exist_ok=True)
        for slot in _SLOTS:
            suffix = f"-{slot}" if slot > 1 else ""
            wanted = (f"network_public{suffix}", f"pubsub-server{suffix}", f"pubsub-br{slot}")
            candidates = (IPv4Network(subnet.format(100 + slot)) for subnet in _SUBNETS)
            free = [net for net in candidates if not any(map(net.overlaps, subnets))]
            if free and names.isdisjoint(wanted) and self._reserve(slot):
                subnet = free[0]
                return Plan(
                    image, *wanted, str(subnet), str(subnet[1]), str(subnet[100]), self.label
                )
        raise LabError("Every private subnet that the lab tries is in use. Disconnect your VPN.")

    def _reserve(self, slot: int) -> bool:
        lock = FileLock(settings.cache() / f"docker-{slot}.lock", thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return False
        self._reservation = lock
        return True


def _in_use(client: Any) -> tuple[set[str], list[IPv4Network]]:
    """The names of containers, networks and interfaces; and Docker's subnets and the host's."""
    networks = client.api.networks()
    names = {network["Name"] for network in networks} | set(psutil.net_if_stats())
    names |= {name[1:] for each in client.api.containers(all=True) for name in each["Names"]}
    pools = [pool.get("Subnet", "") for each in networks for pool in each["IPAM"]["Config"] or ()]
    subnets = [ipaddress.ip_network(text, strict=False) for text in [*pools, *_routes()] if text]
    # A default route, whole or in the two halves that a VPN adds, is in nobody's way.
    return names, [net for net in subnets if isinstance(net, IPv4Network) and net.prefixlen > 1]


def _routes() -> list[str]:
    if psutil.LINUX:  # unlike /proc/net/route, this has every routing table
        leaves = Path("/proc/net/fib_trie").read_text().split("|-- ")[1:]
        return [
            f"{leaf.split()[0]}/{length}"
            for leaf in leaves
            for length in re.findall(r"^\s+/(\d+)", leaf, re.MULTILINE)
        ]
    return bsd_routes(subprocess.check_output(["/usr/sbin/netstat", "-rnf", "inet"], text=True))


def bsd_routes(table: str) -> list[str]:
    """The destinations in netstat's table, which leaves out trailing zeros: 10.8/16, 192.168.1."""
    routes = []
    for address, length in re.findall(r"^(\d[\d.]*)(?:/(\d+))?\s", table, re.MULTILINE):
        parts = address.split(".")
        routes.append(f"{'.'.join([*parts, '0', '0', '0'][:4])}/{length or 8 * len(parts)}")
    return routes
