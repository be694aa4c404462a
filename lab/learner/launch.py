"""Hands this process over to another program: JupyterLab, or a server's own command line."""

import os
import runpy
import subprocess
import sys
from pathlib import Path
from typing import NoReturn
from urllib.parse import quote

from lab import settings
from lab.course import catalog
from lab.errors import LabError
from lab.learner import workspace
from lab.learner.shell import client
from lab.servers import binaries, supervised
from lab.servers.ports import HOST

_JUPYTER = Path(__file__).with_name("jupyter")
_SERVER_EXTENSIONS = ("lab.learner.in_jupyter=True", "jupyterlab_jupytext=False")
KERNEL_ENVIRONMENT = {"PYTHONSTARTUP": str(_JUPYTER / "startup.py")}


def jupyterlab(arguments: list[str], module: str = "jupyterlab") -> None:
    """Open the course where it was left. Jupyter makes a random token, and prints its link."""
    home, page = settings.workspace(), f"/lab/tree/{quote(workspace.last_worked_on())}"
    options = {
        "ServerApp.ip": HOST,
        "ServerApp.root_dir": home,
        "ServerApp.allow_root": True,
        "LabApp.default_url": page,
        "LabApp.app_settings_dir": _JUPYTER,
        "LabApp.extra_labextensions_path": _JUPYTER / "extensions",
        "ServerApp.contents_manager_class": "lab.learner.in_jupyter.Contents",
        "MappingKernelManager.transport_encryption": "auto",
        "LabApp.extension_manager": "readonly",
    }
    given = {argument.lstrip("-").partition("=")[0].rpartition(".")[2] for argument in arguments}
    ours = [f"--{key}={value}" for key, value in options.items() if key.split(".")[1] not in given]
    # Jupytext, where an author has it, would wrap the course's saving in its own.
    ours += [f"--ServerApp.jpserver_extensions={each}" for each in _SERVER_EXTENSIONS]
    os.environ |= {
        **KERNEL_ENVIRONMENT,
        "LAB_WORKSPACE": str(home),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}",
        # The user's own Jupyter settings could turn the token off, or name another Python.
        "JUPYTER_CONFIG_DIR": str(home / ".jupyter"),
        "JUPYTER_PREFER_ENV_PATH": "1",
        "JUPYTERHUB_DEFAULT_URL": page,
    }
    os.environ.pop("JUPYTER_PATH", None)
    sys.stdout.flush()
    sys.argv[1:] = [*ours, *arguments]
    runpy.run_module(module, run_name="__main__")  # a new process would import the lab again


def compile_meanwhile() -> None:
    """A first import takes seconds, as it writes bytecode, so it is done during the downloads."""
    modules = "jupyterlab.labapp, jupyter_server_terminals, ipykernel.ipkernel, anywidget"
    command = ["/bin/sh", "-c", '"$@" >/dev/null 2>&1 &', "sh", sys.executable, "-P", "-c"]
    subprocess.run([*command, f"import {modules}"], check=False)


def seat(arguments: list[str]) -> None:
    """JupyterLab as JupyterHub starts it, in a container that only the hub can reach."""
    jupyterlab(["--ip=0.0.0.0", *arguments], "jupyterhub.singleuser")


def command_line(arguments: list[str], lesson: str | None) -> NoReturn:
    """Run valkey-cli, or redis-cli for Redis, on the server of the lesson that was run last."""
    servers = [
        record.details
        for record in supervised.records()
        if record.details.get("name") in binaries.ENGINES
        and record.processes
        and not record.abandoned
    ]
    if lesson:
        wanted = catalog.lesson(lesson).name
        servers = [server for server in servers if server["notebook"].startswith(wanted)]
    if not servers:
        raise LabError("No lesson's server is running. Open the lesson and run its first cell.")
    server = max(servers, key=lambda each: each["started"])
    print(f"Connecting to the server of {server['notebook']}", file=sys.stderr, flush=True)
    binaries.release(server["engine"], server["version"])  # one in Docker may have come without it
    client.become(server, arguments)
