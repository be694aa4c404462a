"""Labels what the lab makes in Docker, and removes it when its kernel goes."""

import contextlib
import os
import secrets
import socket
import sys
from typing import Any

import psutil

from lab.errors import LabError
from lab.servers import docker_engine, supervised
from lab.waiting import PATIENCE, eventually

LABEL = "pubsub-lab.owner"

# Run under the supervisor, which sends SIGTERM when the kernel has gone.
_WAIT_THEN_SWEEP = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print("on duty", flush=True)
signal.sigwait([signal.SIGTERM])
from lab.servers import docker_engine, janitor
janitor.sweep(docker_engine.connect(), sys.argv[1])
"""


class Janitor:
    """Every container and network made through `client` carries `label`."""

    def __init__(self) -> None:
        self.client = docker_engine.connect()
        pid, started = supervised.identify(psutil.Process())
        self._labels = {LABEL: f"{_this_user()}/{pid}/{started:.0f}/{secrets.token_hex(4)}"}
        self.label = f"{LABEL}={self._labels[LABEL]}"
        self._label_everything(self.client.api)
        self.process = supervised.Supervised()
        self.process.start([sys.executable, "-P", "-c", _WAIT_THEN_SWEEP, self.label], grace=60)
        if not eventually(lambda: "on duty" in self.process.logs(), 3 * PATIENCE):
            self.process.stop()
            raise LabError(f"The lab could not start its clean-up process.\n{self.process.logs()}")
        self.process.record({})

    def close(self) -> None:
        with contextlib.suppress(OSError):  # the engine has gone; `clean` finds what is left
            sweep(self.client, self.label)
        self.process.kill()
        self.process.stop()
        self.client.close()

    def _label_everything(self, api: Any) -> None:
        create_container, create_network = api.create_container_from_config, api.create_network

        def labelled_container(config: dict[str, Any], *args: Any, **options: Any) -> Any:
            labels = {**(config.get("Labels") or {}), **self._labels}
            return create_container({**config, "Labels": labels}, *args, **options)

        def labelled_network(*args: Any, labels: Any = None, **options: Any) -> Any:
            return create_network(*args, labels={**(labels or {}), **self._labels}, **options)

        api.create_container_from_config, api.create_network = labelled_container, labelled_network


def clean() -> int:
    """Remove the processes, containers and networks whose kernel has gone. Return how many went."""
    leftovers = [record for record in supervised.records() if record.abandoned]
    for record in leftovers:
        record.remove()
    if docker_engine.trouble():
        return len(leftovers)
    with contextlib.closing(docker_engine.connect()) as client:
        return len(leftovers) + sum(sweep(client, label) for label in abandoned(client))


def sweep(client: Any, label: str) -> int:
    """Remove the containers and networks that carry `label`. Return how many went."""
    from docker.errors import APIError

    removed = 0
    for container in client.api.containers(all=True, filters={"label": label}):
        with contextlib.suppress(APIError):  # it is being removed already
            client.api.remove_container(container, v=True, force=True)
            removed += 1
    for network in client.api.networks(filters={"label": label}):
        with contextlib.suppress(APIError):  # someone else's container is on it, and stays there
            client.api.remove_network(network["Id"])
            removed += 1
    return removed


def abandoned(client: Any) -> set[str]:
    """The labels of this user's containers and networks whose kernel has gone."""
    ours = {"label": LABEL}
    things = client.api.containers(all=True, filters=ours) + client.api.networks(filters=ours)
    labels = set()
    for owner in (thing["Labels"][LABEL] for thing in things):
        if owner.startswith(f"{_this_user()}/"):
            pid, started, _ = owner.split("/")[-3:]
            if not supervised.find(int(pid), float(started)):
                labels.add(f"{LABEL}={owner}")
    return labels


def _this_user() -> str:
    return f"{socket.gethostname()}/{os.getuid()}"
