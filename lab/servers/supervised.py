"""A program run under the supervisor, in a private folder that records who it belongs to."""

import contextlib
import fcntl
import json
import marshal
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from lab.waiting import eventually

_PREFIX = "pubsub-lab-run-"
_RECORD = "record.json"
_LOG_TAIL = 256 * 1024


class Supervised:
    """Makes the folder, for the caller to fill before `start`. It goes when this process does."""

    def __init__(self, parent: Path | None = None) -> None:
        self.folder = (parent or Path(tempfile.gettempdir())) / (_PREFIX + secrets.token_hex(8))
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        fcntl.fcntl(self._log, fcntl.F_SETFL, os.O_APPEND)
        self._last_words, self._read_to = "", 0
        self.processes: list[psutil.Process] = []
        script = Path(__file__).with_name("supervisor.py")
        # It inherits the mask. A signal that came before its handlers would leave the folder behind.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM, signal.SIGINT))
            self._supervisor = subprocess.Popen(
                [sys.executable, "-I", "-S", script, str(os.getpid()), self.folder],
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                start_new_session=True,  # out of reach of the kernel's Interrupt
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        self.folder.mkdir(0o700)
        self._write_record({})

    def start(
        self,
        command: Sequence[str | Path],
        grace: float = 2,
        stop_signal: int = signal.SIGTERM,
        env: dict[str, str] | None = None,
    ) -> None:
        """To end the program, it is sent `stop_signal`, and killed `grace` seconds later."""
        assert self._supervisor.stdin
        order = [str(part) for part in command], os.environ | (env or {}), int(stop_signal), grace
        self._supervisor.stdin.write(marshal.dumps(order))
        self._supervisor.stdin.flush()

    def wait_until_spawned(self) -> None:
        """For a program that gives no sign of being ready: note it as soon as it exists."""
        with contextlib.suppress(OSError, psutil.Error):  # it has ended already
            self.record({})

    def record(self, details: dict[str, Any]) -> None:
        """Note the running program, with `details`, where `cli` and `clean` will find it."""
        note = self.folder / ".pid"  # quicker than a search of every process for the child
        eventually(lambda: note.is_symlink() or not self.running)
        with contextlib.suppress(OSError, psutil.Error):  # it has ended already
            if (program := psutil.Process(int(os.readlink(note)))).ppid() == self._supervisor.pid:
                self.processes = [program]
        self._write_record(details)

    @property
    def running(self) -> bool:
        return self._supervisor.poll() is None or any(map(_is_alive, self.processes))

    def logs(self) -> str:
        if self._log.closed:
            return self._last_words
        start = max(0, os.fstat(self._log.fileno()).st_size - _LOG_TAIL)
        return os.pread(self._log.fileno(), _LOG_TAIL, start).decode(errors="replace")

    def read_on(self) -> str:
        """What the program has written since the last call. A long log is emptied once read."""
        size = os.fstat(self._log.fileno()).st_size
        start = max(self._read_to, size - _LOG_TAIL)
        data, self._read_to = os.pread(self._log.fileno(), size - start, start), size
        if size > 16 * _LOG_TAIL:
            self._read_to = self._log.truncate(0)
        return data.decode(errors="replace")

    def kill(self) -> None:
        """End the program as a crash would, with no time to tidy up."""
        kill(self.processes)

    def freeze(self, frozen: bool) -> None:
        for process in self.processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.suspend() if frozen else process.resume()

    def stop(self) -> None:
        with self._supervisor:  # closes its standard input and waits
            self._supervisor.terminate()
        self.kill()  # needed only if someone killed the supervisor
        self._last_words = self.logs()
        self._log.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _write_record(self, details: dict[str, Any]) -> None:
        record = {
            "owner": identify(psutil.Process()),
            "processes": [identify(process) for process in self.processes],
            "details": details,
        }
        (draft := self.folder / "draft").write_text(json.dumps(record))
        draft.replace(self.folder / _RECORD)


@dataclass(frozen=True)
class Record:
    """What a private folder says about its program."""

    folder: Path
    abandoned: bool
    processes: list[psutil.Process]
    details: dict[str, Any]

    def remove(self) -> None:
        kill(self.processes)
        shutil.rmtree(self.folder, ignore_errors=True)


def records() -> Iterator[Record]:
    """This user's supervised programs, in every kernel and script."""
    for folder in Path(tempfile.gettempdir()).glob(_PREFIX + "*"):
        with contextlib.suppress(FileNotFoundError):  # it may go while we look
            if folder.lstat().st_uid == os.getuid():
                record = json.loads((folder / _RECORD).read_bytes())
                alive = [process for known in record["processes"] if (process := find(*known))]
                yield Record(folder, not find(*record["owner"]), alive, record["details"])


def identify(process: psutil.Process) -> tuple[int, float]:
    """A process id with its age at boot, since ids are used again and clocks are adjusted."""
    since_boot = process.create_time() - (psutil.boot_time() if psutil.LINUX else 0)
    return process.pid, since_boot


def find(pid: int, started: float) -> psutil.Process | None:
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        if abs(identify(process)[1] - started) < 2 and _is_alive(process):
            return process
    return None


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    eventually(lambda: not any(map(_is_alive, processes)))
