"""One of the shop's services: the learner's file, running as a process."""

import contextlib
import os
import sys
import threading
from collections import Counter, deque
from pathlib import Path

import psutil

from lab.servers.supervised import Supervised

# Runs a file as `python FILE` does, but writes its output a line at a time. With `python -u`, each
# argument of a `print` is written by itself, and the lines of several threads run into each other.
_RUN = """
import pathlib, sys
sys.stdout.reconfigure(line_buffering=True, write_through=False)
file = pathlib.Path(sys.argv[1])
sys.path[0] = str(file.parent)
exec(compile(file.read_bytes(), file, "exec"), {"__name__": "__main__", "__file__": str(file)})
"""


class Service:
    """Its standard input brings the website's requests, and its "done" lines are its results."""

    def __init__(self, file: Path, environment: dict[str, str]) -> None:
        self.file, self.environment = file, environment
        self._lock = threading.Lock()
        self._lines: deque[str] = deque(maxlen=4000)
        self._process: Supervised | None = None
        self._unfinished_line = ""

    def start(self) -> None:
        self.stop()
        process = Supervised()
        os.mkfifo(requests := process.folder / "requests")
        script = 'exec "$0" -c "$1" "$2" <requests'
        with self._lock:
            self._requests = os.open(requests, os.O_RDWR | os.O_NONBLOCK)
            process.start(
                ["/bin/sh", "-c", script, sys.executable, _RUN, self.file], env=self.environment
            )
            self._process = process
        process.wait_until_spawned()

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.running

    def send(self, line: str) -> bool:
        """Return False if the service is too far behind to take it."""
        with self._lock, contextlib.suppress(BlockingIOError):
            return bool(self._process and os.write(self._requests, f"{line}\n".encode()))
        return False

    def lines(self) -> list[str]:
        """Its latest output."""
        with self._lock:
            if self._process:
                *new, self._unfinished_line = (
                    self._unfinished_line[-500:] + self._process.read_on()
                ).split("\n")
                self._lines.extend(line[:500] for line in new)
            return list(self._lines)

    def done(self, kind: str) -> Counter[str]:
        prefix = f"done {kind} "
        return Counter(
            line.removeprefix(prefix) for line in self.lines() if line.startswith(prefix)
        )

    def freeze(self) -> None:
        for process in self._process.processes if self._process else ():
            with contextlib.suppress(psutil.Error):
                process.suspend()

    def stop(self) -> None:
        self.lines()
        with self._lock:
            process, self._process = self._process, None
            if process:
                os.close(self._requests)
                process.kill()
                process.stop()
