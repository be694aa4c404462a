"""The Docker backend: the server in a container of the official image."""

import contextlib
from typing import Any

from lab.errors import LabError
from lab.servers import docker_engine
from lab.servers.binaries import Release
from lab.servers.janitor import Janitor
from lab.servers.ports import HOST


class ServerContainer:
    def __init__(self, release: Release, port: int, directives: list[str]) -> None:
        self._engine, self._port, self._directives = release.package, port, directives
        self._container: Any = None
        self._last_words = ""
        self._janitor: Janitor | None = None

    def launch(self) -> None:
        from docker.errors import APIError

        self._janitor = Janitor()
        client, image = self._janitor.client, docker_engine.IMAGES[self._engine]
        docker_engine.pull(client, image)
        script = f'printf "%s\\n" "$CONFIG" >server.conf && exec {self._engine}-server server.conf'
        try:
            self._container = client.containers.run(
                image,
                ["sh", "-c", script],
                environment={"CONFIG": "\n".join(self._directives)},
                ports={"6379/tcp": (HOST, self._port)},
                user="65534:65534",
                read_only=True,
                working_dir="/tmp",
                tmpfs={"/tmp": "mode=1777"},
                cap_drop=["ALL"],
                detach=True,
            )
        except APIError as error:
            raise LabError(f"Docker could not run {image}: {error.explanation}") from error

    @property
    def running(self) -> bool:
        with contextlib.suppress(OSError):  # Docker's errors are of this kind too
            if self._container:
                self._container.reload()
                return bool(self._container.status == "running")
        return False

    def record(self, details: dict[str, Any]) -> None:
        assert self._janitor
        self._janitor.process.record(details)

    def logs(self) -> str:
        with contextlib.suppress(OSError):
            if self._container:
                self._last_words = self._container.logs(tail=2000).decode(errors="replace")
        return self._last_words

    def kill(self) -> None:
        with contextlib.suppress(OSError):  # it has just ended by itself
            if self.running:
                self._container.kill()

    def freeze(self, frozen: bool) -> None:
        self._container.kill("SIGSTOP" if frozen else "SIGCONT")

    def stop(self) -> None:
        self.logs()
        janitor, self._janitor, self._container = self._janitor, None, None
        if janitor:
            janitor.close()
