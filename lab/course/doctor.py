"""Tries everything that a lesson needs, for a report that can be pasted to a helper."""

import functools
import importlib.metadata
import platform
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab import settings
from lab.course import outline
from lab.errors import LabError
from lab.grading import progress
from lab.probes.recorder import Recorder, subscriptions
from lab.servers import binaries, config, docker_engine, supervised
from lab.servers.postgres import Postgres
from lab.servers.server import Server

_PACKAGES = ("pubsub-lab", "jupyterlab", "ipywidgets", "anywidget", "redis", "hiredis")
_FREE_BYTES = 100_000_000


@dataclass(frozen=True)
class Finding:
    subject: str
    detail: str
    remedy: str = ""

    def __str__(self) -> str:
        line = f"{'FAIL' if self.remedy else 'ok':5}{self.subject}: {self.detail}"
        line += f"\n     Remedy: {self.remedy}" if self.remedy else ""
        return line.replace(f"{Path.home()}/", "~/")


def examine() -> Iterator[Finding]:
    setup = f"Run `{settings.COMMAND} setup`."
    reinstall = "Install the course again. In a clone, delete .venv and run `python3 start.py`."
    yield Finding("System", f"{platform.platform()}, Python {platform.python_version()}")
    yield _try("Packages", _packages, reinstall)
    yield _try("Kernel", _kernel, f"Let your firewall allow 127.0.0.1. Failing that: {reinstall}")
    for package in binaries.SERVERS:
        if binaries.is_fetched(package):
            test = functools.partial(_round_trip, package) if package in config.ENGINES else _query
            yield _try(binaries.title(package), test, f"Delete {binaries.folder(package)}. {setup}")
        else:
            yield Finding(binaries.title(package), "not fetched", setup)
    yield Finding("Docker, for lesson 02 only", docker_engine.trouble() or "running")
    yield _try("Workspace", _workspace, f"Free some disk, or set LAB_WORKSPACE. {setup}")
    yield _try("Progress", _progress, "Do as that says. Checks still work meanwhile.")
    yield _try("Leftovers", _leftovers, f"Run `{settings.COMMAND} clean`.")


def _try(subject: str, test: Callable[[], str], remedy: str) -> Finding:
    try:
        return Finding(subject, test())
    except Exception as error:
        return Finding(subject, str(error) or repr(error), remedy)


def _packages() -> str:
    return ", ".join(f"{name} {importlib.metadata.version(name)}" for name in _PACKAGES)


def _kernel() -> str:
    from jupyter_client.manager import run_kernel

    kernel: Any
    with run_kernel(stderr=subprocess.DEVNULL) as kernel:
        reply = kernel.execute("import lab", reply=True, timeout=60)["content"]
    if reply["status"] != "ok":
        raise LabError(reply["evalue"])
    return "starts, and imports lab"


def _round_trip(engine: str) -> str:
    with Server(engine, "process") as server, server.client() as client:
        pane = Recorder(server, subscriptions("doctor"))
        client.publish("doctor", "olá")
        pane.wait_for(1)
        pane.close()
    return "a message was published and received"


def _query() -> str:
    with Postgres() as database, database.connect() as connection:
        connection.execute("SELECT uuidv7()")
    return "a query was answered"


def _workspace() -> str:
    folder = settings.workspace()
    if missing := [name for name in outline.lessons() if not (folder / f"{name}.ipynb").exists()]:
        raise LabError(f"{len(missing)} lessons are missing from {folder}")
    tempfile.TemporaryFile(dir=folder).close()
    if (free := shutil.disk_usage(folder).free) < _FREE_BYTES:
        raise LabError(f"only {free // 1_000_000} MB free in {folder}")
    return f"{len(outline.lessons())} lessons in {folder}"


def _progress() -> str:
    return f"{sum(bool(standing.passed) for standing in progress.load().values())} passed"


def _leftovers() -> str:
    if count := sum(record.abandoned for record in supervised.records()):
        raise LabError(f"{count} left by kernels that have ended")
    return "none"
