"""Rows for what is waited for in a terminal."""

import contextlib
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import lab
from benchmarks.rows import QUIET, ROOT, compare, report, row
from lab.servers import binaries
from lab.servers.ports import HOST, Port

COMMANDS = ("--help", "progress", "setup", "reset 03", "pack", "clean", "build --check", "doctor")
PYTEST_REDIS = ("pytest-redis==5.0.1", "mirakuru==4.0.0", "port-for==1.1.1")


def seconds_to_run(*command: str | Path, cwd: str | Path = ROOT, **variables: str) -> float:
    began = time.perf_counter()
    subprocess.run(command, cwd=cwd, env=os.environ | variables, check=True, **QUIET)
    return time.perf_counter() - began


def seconds_to_serve(*command: str | Path, cwd: str | Path = ROOT, **variables: str) -> float:
    """From a command that starts JupyterLab to its first answer."""
    with contextlib.closing(Port()) as port:
        began, options = time.perf_counter(), ("--no-browser", f"--port={port.number}")
        with subprocess.Popen(
            [*command, *options], cwd=cwd, env=os.environ | variables, **QUIET
        ) as it:
            try:
                lab.wait_until(lambda: not socket.socket().connect_ex((HOST, port.number)), 600)
                urllib.request.urlopen(f"http://{HOST}:{port.number}/api").close()
                return time.perf_counter() - began
            finally:
                it.terminate()


def install_pytest_redis(folder: str) -> None:
    """Apart from the course, whose tests would otherwise load its plugin."""
    uv = (sys.executable, "-m", "uv", "pip", "install", "--no-deps")
    seconds_to_run(*uv, "--target", folder, *PYTEST_REDIS)


@row
def install() -> None:
    def ours() -> float:
        with tempfile.TemporaryDirectory() as home:
            Path(home).chmod(0o755)
            cold = {
                "HOME": home,
                "XDG_CACHE_HOME": f"{home}/cache",
                "LAB_WORKSPACE": f"{home}/work",
            }
            cloning = seconds_to_run("git", "clone", "-q", ROOT, clone := f"{home}/clone")
            return cloning + seconds_to_serve(
                os.path.realpath(sys.executable), "start.py", cwd=clone, **cold
            )

    def baseline() -> float:
        with tempfile.TemporaryDirectory() as venv:
            seconds_to_run(sys.executable, "-m", "venv", venv)
            return seconds_to_run(
                f"{venv}/bin/pip", "install", "--no-cache-dir", "-c", "requirements.txt", "."
            )

    compare("Fresh clone to JupyterLab, against `pip install`", ours, baseline, 0.3, runs=3)


@row
def commands() -> None:
    with tempfile.TemporaryDirectory() as home:
        start = (sys.executable, "start.py")
        compare(
            "A later start, against a bare `jupyter lab`",
            lambda: seconds_to_serve(*start, LAB_WORKSPACE=home),
            lambda: seconds_to_serve(
                sys.executable, "-m", "jupyterlab", "--allow-root", cwd=home, HOME=home
            ),
            1.5,
            3,
        )
        for line in COMMANDS:
            took = statistics.median(
                seconds_to_run(*start, *line.split(), LAB_WORKSPACE=home) for _ in range(3)
            )
            most = 3 if line == "doctor" else 1
            report(f"`start.py {line}`", f"{took:.2f} s", f"under {most} s", took < most)


@row
def site() -> None:
    with tempfile.TemporaryDirectory() as folder:
        first, again = (seconds_to_run(sys.executable, "start.py", "site", folder) for _ in "12")
    figures = f"{first:.1f} s, then {again:.2f} s with nothing changed"
    report("`start.py site`", figures, "under 10 s; 1 s", first < 10 and again < 1)


@row
def fixture() -> None:
    with tempfile.TemporaryDirectory() as folder:
        install_pytest_redis(peer := f"{folder}/peer")
        Path(folder, "test_ours.py").write_text(
            "def test(lab_server): assert lab_server.client().ping()"
        )
        Path(folder, "test_peer.py").write_text("def test(redisdb): assert redisdb.ping()")
        pytest = (
            sys.executable,
            "-m",
            "pytest",
            "--disable-plugin-autoload",
            f"--basetemp={folder}/t",
        )
        ours = ("-p", "pubsub_lab", "test_ours.py")
        theirs = (
            "-p",
            "pytest_redis",
            f"--redis-exec={binaries.program('valkey', 'valkey-server')}",
            "test_peer.py",
        )
        compare(
            "pytest with one test of `lab_server`, against pytest-redis's `redisdb`",
            lambda: seconds_to_run(*pytest, *ours, cwd=folder),
            lambda: seconds_to_run(*pytest, *theirs, cwd=folder, PYTHONPATH=peer),
            1,
            7,
        )


@row
def tests() -> None:
    began = time.perf_counter()
    result = subprocess.run(
        [sys.executable, "start.py", "test", "-q"], cwd=ROOT, capture_output=True, text=True
    )
    took = time.perf_counter() - began
    summary = re.sub(r" in \d.*", "", result.stdout.splitlines()[-1])
    report(
        "`python3 start.py test`",
        f"{took:.0f} s: {summary}",
        "under 360 s",
        took < 360 and not result.returncode,
    )
