"""One of the shop's services: the learner's file, running as a process."""

import contextlib
import json
import os
import secrets
import sys
import threading
import traceback
from collections import Counter, deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab.servers.supervised import Supervised
from lab.waiting import eventually

_RUN = Path(__file__).with_name("run_service.py")
_COMPLAINTS = ("starting over", "could not take order")  # what the sound shop says after an error


@dataclass(frozen=True)
class State:
    """The objects that it holds, and its own lines being run."""

    objects: int
    stack: str


@dataclass(frozen=True)
class Work:
    """The seconds that it had computed `at` a moment, and that each thread had queued to do so."""

    cpu: float
    at: float
    queued: dict[str, float]

    def is_spinning(self, earlier: "Work") -> bool:
        """An endless loop gets little of a busy machine's time, but queues for all the rest."""
        waits = (now - earlier.queued.get(thread, 0) for thread, now in self.queued.items())
        return self.cpu - earlier.cpu > (self.at - earlier.at - max(waits, default=0)) / 8


class Service:
    """Its standard input brings the website's requests, and its "done" lines are its results."""

    def __init__(self, file: Path, delivered: Path, environment: dict[str, str]) -> None:
        self.file, self._delivered, self.environment = file, delivered, environment
        self.source = b""  # as it was started
        self._lock = threading.Lock()
        self._lines: deque[str] = deque(maxlen=4000)
        self._process: Supervised | None = None
        self._pipes: dict[str, int] = {}
        self._unfinished_line = ""
        self._since_start: deque[str] = deque(maxlen=20)

    def start(self) -> None:
        self.stop()
        self.source = self.file.read_bytes() if self.file.is_file() else b""
        process = Supervised()
        script = 'exec "$0" -P "$1" "$2" <requests'
        with self._lock:
            for name in ("requests", "questions"):
                os.mkfifo(process.folder / name)
                self._pipes[name] = os.open(process.folder / name, os.O_RDWR | os.O_NONBLOCK)
            process.start(
                ["/bin/sh", "-c", script, sys.executable, _RUN, self.file], env=self.environment
            )
            self._process = process
            self._since_start.clear()
        process.wait_until_spawned()

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.running

    @property
    def pid(self) -> int | None:
        return next((each.pid for each in self._process.processes), None) if self._process else None

    @property
    def is_as_delivered(self) -> bool:
        return self.source == self._delivered.read_bytes()

    def send(self, line: str, pipe: str = "requests") -> bool:
        """Return False if the service is too far behind to take it."""
        with self._lock, contextlib.suppress(BlockingIOError):
            return bool(self._process and os.write(self._pipes[pipe], f"{line}\n".encode()))
        return False

    def lines(self) -> list[str]:
        """Its latest output."""
        with self._lock:
            if self._process:
                *new, self._unfinished_line = (
                    self._unfinished_line[-500:] + self._process.read_on()
                ).split("\n")
                self._lines.extend(line[:500] for line in new)
                self._since_start.extend(line[:500] for line in new[-20:])
            return list(self._lines)

    def done(self, kind: str) -> Counter[str]:
        prefix = f"done {kind} "
        return Counter(
            line.removeprefix(prefix) for line in self.lines() if line.startswith(prefix)
        )

    def complaints(self) -> int:
        """How many of its latest lines say that a try has failed."""
        return sum(line.startswith(_COMPLAINTS) for line in self.lines())

    def forget_output(self) -> None:
        self.lines()
        with self._lock:
            self._lines.clear()

    def syntax_error(self) -> str:
        """Why its file cannot be run at all, if it cannot."""
        try:
            compile(self.file.read_bytes(), self.file, "exec")
        except (SyntaxError, ValueError, OSError) as error:
            return self._short("".join(traceback.format_exception_only(error)))
        return ""

    def last_words(self) -> str:
        self.lines()
        return self._short("\n".join(it for it in self._since_start if not it.startswith("done ")))

    def state(self) -> State | None:
        """None if it has stopped, or is in a call that lets nothing else in its process run."""
        said = self._ask("state")
        return State(said["objects"], self._short(said["stack"])) if said else None

    def work(self) -> Work | None:
        return Work(**said) if (said := self._ask("work")) else None

    def stacks(self) -> dict[str, list[tuple[str, int, str]]]:
        """For each thread's id, its calls from the outermost, as file, line and function."""
        return self._ask("stacks")

    def freeze(self) -> None:
        if self._process:
            self._process.freeze(True)

    def stop(self) -> None:
        self.lines()
        with self._lock:
            process, self._process = self._process, None
            while self._pipes:
                os.close(self._pipes.popitem()[1])
            if process:
                process.kill()
                process.stop()

    def _ask(self, topic: str) -> dict[str, Any]:
        if not (process := self._process):
            return {}
        self.send(question := f"{topic} {secrets.token_hex(4)}", "questions")
        answer = process.folder / f"answer {question}"
        eventually(lambda: answer.exists() or not self.running, 3)
        try:
            said: dict[str, Any] = json.loads(answer.read_bytes())
            answer.unlink()
        except FileNotFoundError:
            return {}
        return said

    def _short(self, text: str) -> str:
        return text.replace(f"{self.file.parent}/", "").rstrip()
