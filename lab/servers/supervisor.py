"""A script that ties a program's life to its owner's.

    supervisor.py OWNER FOLDER SIGNAL GRACE COMMAND...

A killed kernel runs no exit hooks, so this watches from outside. It ends the program and removes
FOLDER when standard input closes, when the process OWNER is no longer its parent (a forked child
can hold the pipe open), or on SIGTERM. The program gets SIGNAL, then GRACE seconds to stop.
This imports little, since every server start waits for it.
"""

import os
import select
import signal
import sys
import time


def supervise(owner: int, stop_signal: int, grace: float, command: list[str]) -> None:
    wake_up, signalled = os.pipe()
    os.set_blocking(signalled, False)
    signal.set_wakeup_fd(signalled)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGCHLD):
        signal.signal(number, lambda *_: None)

    child = os.posix_spawn(command[0], command, os.environ)
    while os.getppid() == owner:
        ready, _, _ = select.select([sys.stdin, wake_up], [], [], 0.1)
        if sys.stdin in ready or (ready and set(os.read(wake_up, 64)) != {signal.SIGCHLD}):
            break
        if has_ended(child):
            return

    os.kill(child, stop_signal)
    deadline = time.monotonic() + grace
    while not has_ended(child):
        if time.monotonic() > deadline:
            os.kill(child, signal.SIGKILL)
        time.sleep(0.005)


def has_ended(child: int) -> bool:
    return os.waitpid(child, os.WNOHANG)[0] == child


if __name__ == "__main__":
    try:
        supervise(int(sys.argv[1]), int(sys.argv[3]), float(sys.argv[4]), sys.argv[5:])
    except OSError as error:
        sys.exit(f"Cannot run {sys.argv[5]}: {error.strerror}")
    finally:
        import shutil

        shutil.rmtree(sys.argv[2], ignore_errors=True)
