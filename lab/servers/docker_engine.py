"""Reaching the Docker engine on this machine, and fetching images into it."""

import contextlib
import os
import shutil
import sys
from typing import Any

from lab.errors import LabError

IMAGES = {"valkey": "valkey/valkey:9.1-alpine", "redis": "redis:8.8-alpine"}


class NoEngine(LabError):
    """Docker is not installed, not running or not allowed."""


def address() -> str:
    """Where the `docker` command would look: DOCKER_HOST, DOCKER_CONTEXT, or the current context."""
    import docker

    if host := os.environ.get("DOCKER_HOST"):
        return host
    try:
        return str(docker.ContextAPI.kwargs_from_context()["base_url"])
    except Exception as error:  # docker-py raises a bare Exception for a damaged context
        raise NoEngine(f"The Docker context in use is missing or damaged. {_choice()}") from error


def connect() -> Any:
    """A `docker.DockerClient` for the engine that the `docker` command would use."""
    import docker

    if not (host := address()).startswith(("unix://", "http+unix://")):
        raise NoEngine(
            f"Docker is set to use {host}, and the lab needs an engine on this machine's own "
            f"socket. {_choice()}"
        )
    try:
        return docker.DockerClient(host)
    except docker.errors.DockerException as error:
        raise NoEngine(_explain(error)) from error


def trouble() -> str:
    """Why there is no engine to use, or "" if there is one."""
    try:
        connect().close()
    except NoEngine as error:
        return str(error)
    return ""


def is_stand_in(image: str) -> bool:
    """Whether the engine's image of this name is the imitation that CI makes."""
    with contextlib.closing(connect()) as client:
        return "pubsub-lab.stand-in" in client.images.get(image).labels


def pull(client: Any, image: str) -> None:
    """Fetch an image that the engine lacks, showing the progress."""
    import docker

    if client.images.list(image):
        return
    layers: dict[str, tuple[int, int]] = {}
    shown = ""
    try:
        for event in client.api.pull(image, stream=True, decode=True):
            if "error" in event:
                raise docker.errors.DockerException(event["error"])
            if event.get("status") == "Downloading":
                detail = event["progressDetail"]
                layers[event["id"]] = detail.get("current", 0), detail.get("total", 0)
            done, total = (sum(sizes[part] for sizes in layers.values()) / 1e6 for part in (0, 1))
            if (line := f"Pulling {image}: {done:.0f} of {total:.0f} MB") != shown:
                print(f"\r{(shown := line)}", end="", file=sys.stderr, flush=True)
    except docker.errors.DockerException as error:
        raise LabError(
            f"Could not pull {image}. Check the network, then run `docker pull {image}`.\n"
            f"Docker said: {error}"
        ) from error
    print(f"\rPulled {image}".ljust(len(shown) + 1), file=sys.stderr)


def _choice() -> str:
    """What points Docker away from its usual socket, and how to undo it; or "" if nothing does."""
    from docker.context.config import get_current_context_name

    for variable in ("DOCKER_HOST", "DOCKER_CONTEXT"):
        if value := os.environ.get(variable):
            return f"{variable} is {value!r}: if that is out of date, unset it."
    if (name := get_current_context_name()) == "default":
        return ""
    return f"The context is {name!r}: if that is out of date, run `docker context use default`."


def _explain(error: Exception) -> str:
    if "Permission denied" in str(error):
        return (
            "You have no permission to use Docker. On Linux, run `sudo usermod -aG docker $USER`, "
            "log in again, and restart the course."
        )
    if shutil.which("docker"):
        start = "Start Docker Desktop, or run `sudo systemctl start docker`."
        return f"Docker is not running. {start} {_choice()}".rstrip()
    return "Docker is not installed here. Install Docker Desktop, or Docker Engine on Linux."
