"""Measures each target beside its baseline: python benchmarks/speed.py [ROW...].

The rows are the functions marked `@row`, here and in the modules that this imports. Some take
minutes, and those that install a baseline need the network. Run it in a clone, on a quiet machine.
"""

import contextlib
import functools
import importlib
import logging
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import psutil
from jupyter_client.manager import run_kernel

import lab
from benchmarks import commands, memory, views  # noqa: F401
from benchmarks.rows import QUIET, ROWS, compare, report, row
from lab.course import catalog, notebook
from lab.incidents.running import RunningIncident
from lab.servers import binaries
from lab.servers.ports import HOST, Port
from lab.testing.answers import define
from lab.waiting import eventually


def ask(port: int, command: bytes) -> bytes:
    with contextlib.suppress(OSError), socket.create_connection((HOST, port)) as connection:
        connection.sendall(command + b"\r\n")
        return connection.recv(65536)
    return b""


@contextlib.contextmanager
def bare_server(*options: str) -> Iterator[int]:
    with contextlib.closing(Port()) as port, tempfile.TemporaryDirectory() as folder:
        program = binaries.program("valkey", "valkey-server")
        command = [str(program), "--bind", HOST, "--port", str(port.number), *options]
        with subprocess.Popen(command, cwd=folder, **QUIET) as process:
            try:
                eventually(lambda: ask(port.number, b"PING"))
                yield port.number
            finally:
                process.kill()


def seconds_to_enter(make: Callable[[], Any]) -> float:
    began = time.perf_counter()
    with make():
        return time.perf_counter() - began


@row
def server() -> None:
    what = "`lab.server()`, against a bare `valkey-server`"
    compare(
        what, lambda: seconds_to_enter(lab.server), lambda: seconds_to_enter(bare_server), 2.5, 15
    )


@row
def cycle() -> None:
    with tempfile.TemporaryDirectory() as folder:
        commands.install_pytest_redis(folder)
        sys.path.append(folder)
        executor = importlib.import_module("pytest_redis.executor").RedisExecutor
        program = str(binaries.program("valkey", "valkey-server"))

        def start_and_stop(make: Callable[[], Any]) -> float:
            began = time.perf_counter()
            with make():
                pass
            return time.perf_counter() - began

        with contextlib.closing(Port()) as port:
            theirs = functools.partial(
                executor, program, 8, 30, "notice", HOST, port.number, datadir=Path(folder)
            )
            what = "A server's start and stop, against pytest-redis"
            compare(
                what, lambda: start_and_stop(lab.server), lambda: start_and_stop(theirs), 0.33, 25
            )


@row
def kernel() -> None:
    def run(code: str) -> float:
        began = time.perf_counter()
        client: Any
        with run_kernel(stderr=subprocess.DEVNULL) as client:
            assert client.execute(code, reply=True, timeout=60)["content"]["status"] == "ok"
            return time.perf_counter() - began

    cells = notebook.cells(catalog.lesson("00_start_here").notebook)
    first, second = [notebook.text(cell) for cell in cells if cell["cell_type"] == "code"][:2]
    lesson = f"{first}\ndisplay(news)\n{second}\nnews.wait_for(1)"
    compare(
        "Kernel start to a first message, against a bare kernel",
        lambda: run(lesson),
        lambda: run("1"),
        2,
        5,
    )


@row
def cluster() -> None:
    @contextlib.contextmanager
    def by_cli() -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            buses = [stack.enter_context(contextlib.closing(Port())) for _ in range(6)]
            options = (
                ("--cluster-enabled", "yes", "--cluster-port", str(bus.number)) for bus in buses
            )
            ports = [stack.enter_context(bare_server(*each)) for each in options]
            create = [
                "--cluster",
                "create",
                *(f"{HOST}:{port}" for port in ports),
                "--cluster-replicas",
                "1",
            ]
            subprocess.run(
                [binaries.program("valkey", "valkey-cli"), *create, "--cluster-yes"],
                check=True,
                **QUIET,
            )
            lab.wait_until(
                lambda: all(b"state:ok" in ask(port, b"CLUSTER INFO") for port in ports), 60
            )
            lab.wait_until(
                lambda: not any(b"status:down" in ask(p, b"INFO replication") for p in ports), 60
            )
            yield

    what = "`lab.cluster()` of six, against `valkey-cli --cluster create`"
    compare(
        what,
        lambda: seconds_to_enter(lambda: lab.cluster(replicas=1)),
        lambda: seconds_to_enter(by_cli),
        0.6,
        3,
    )


def flood(client: Any, count: int) -> None:
    client.eval(
        "for n = 1, ARGV[1] do redis.call('PUBLISH', 'flood', string.rep('x', 64)) end", 0, count
    )


@row
def pane() -> None:
    count = 300_000
    with (
        lab.server(config={"client-output-buffer-limit": "pubsub 0 0 0"}) as broker,
        broker.client() as client,
    ):

        def ours() -> float:
            view = lab.watch(broker, "flood")
            assert view.widget
            flood(client, count)  # the server sends nothing until the script ends
            began = time.perf_counter()
            view.wait_for(count, 60)
            took = time.perf_counter() - began
            view.close()
            assert (view.received, view.disconnects) == (count, 0)
            return took

        def baseline() -> float:
            with client.pubsub() as pubsub:
                pubsub.subscribe("flood")
                pubsub.get_message(timeout=5)
                flood(client, count)
                began = time.perf_counter()
                for _ in zip(range(count), pubsub.listen(), strict=False):
                    pass
                return time.perf_counter() - began

        compare("A displayed pane draining 300,000, against redis-py", ours, baseline, 0.2, 3)

        view, sizes = lab.watch(broker, "flood"), []
        assert view.widget
        for rounds in (1, 9):
            for _ in range(rounds):
                expected = view.received + count
                flood(client, count)
                view.wait_for(expected, 60)
            sizes.append(psutil.Process().memory_info().rss / 1e6)
        figures = f"{sizes[1]:.0f} MB against {sizes[0]:.0f} MB: {sizes[1] / sizes[0]:.2f}×"
        report(
            "Memory with a pane, after ten times as many",
            figures,
            "at most 1.1×",
            sizes[1] <= 1.1 * sizes[0],
        )


@row
def checks() -> None:
    times, source = {}, dict[str, str]()
    logging.disable()  # the solutions report each fault that a check places
    for name, (_, lesson) in catalog.exercises().items():
        if "docker" in lesson.needs:
            continue
        source[lesson.name] = f"{source.get(lesson.name, '')}\n{lab.solution(name).code}"
        answer = define(source[lesson.name], name)
        began = time.perf_counter()
        assert lab.check(answer).status == "passed", name
        times[name] = time.perf_counter() - began
    exempt = ("follow", "subscribe_everywhere", "ChatWorker")
    slowest = max(times.keys() - exempt, key=times.__getitem__)
    median = statistics.median(times.values())
    figures = f"median {median:.2f} s of {len(times)}; slowest `{slowest}`, {times[slowest]:.1f} s"
    report("A passing check", figures, "under 1 s; 8 s", median < 1 and times[slowest] < 8)


@row
def incidents() -> None:
    """Each is checked as it was delivered, and then again with its evidence set aside."""
    times = dict[str, list[float]]()
    for lesson in catalog.lessons():
        for name in lesson.incident_ids:
            with (
                tempfile.TemporaryDirectory() as folder,
                RunningIncident(lesson.incidents[name](0), Path(folder)) as running,
            ):
                for evidence in running.task.dead_ends, ():
                    running.shop.dead_ends = evidence
                    began = time.perf_counter()
                    assert running.judge().status == "wrong", name
                    times.setdefault(name, []).append(time.perf_counter() - began)
    quick, waiting = (statistics.median(each) for each in zip(*times.values(), strict=True))
    slowest = ", ".join(
        f"`{name}` {times[name][0]:.0f} s" for name in sorted(times, key=times.__getitem__)[-4:]
    )
    figures = f"median {quick:.2f} s of {len(times)}, against {waiting:.1f} s; slowest {slowest}"
    report(
        "A failed incident check, against one that waits out its deadlines",
        figures,
        "at most 2 s",
        quick <= 2,
    )


if __name__ == "__main__":
    os.environ["LAB_PROGRESS"] = "off"
    if unknown := set(sys.argv[1:]) - ROWS.keys():
        sys.exit(f"There is no row {unknown.pop()!r}. They are: {', '.join(ROWS)}.")
    print("| What | Measured | Target | |\n|---|---|---|---|")
    for name in sys.argv[1:] or ROWS:
        ROWS[name]()
