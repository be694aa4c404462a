"""A script that ties a folder, and a program that runs in it, to the life of their owner.

    supervisor.py OWNER FOLDER

A killed kernel runs no exit hooks, so this watches from outside. It starts before the folder is
made, and is sent the program on its standard input. It ends the program and removes the folder
when that input closes, when the process OWNER is no longer its parent (a forked child can hold the
pipe open), or on SIGTERM. This imports little, since every server's start and stop wait for it.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` would import enum as well
import marshal
import os
import select
import sys
import time

ENDINGS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)


def supervise(owner: int, folder: str) -> None:
    wake_up, signalled = os.pipe()
    os.set_blocking(signalled, False)
    signal.set_wakeup_fd(signalled)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # drops one that was meant for the owner's group
    for number in (*ENDINGS, signal.SIGCHLD):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def wait() -> str:
        """Wait a moment, and return what happened: "end", "input" or nothing."""
        ready, _, _ = select.select([sys.stdin, wake_up], [], [], 0.1)
        signals = set(os.read(wake_up, 64)) if wake_up in ready else set()
        if signals - {signal.SIGCHLD} or os.getppid() != owner:
            return "end"
        return "input" if sys.stdin in ready else ""

    while not (event := wait()):
        pass
    if event == "end":
        return
    command, environment, stop_signal, grace = marshal.load(sys.stdin.buffer)
    os.chdir(folder)
    child = os.posix_spawn(command[0], command, environment, setpgroup=0)
    try:  # noqa: SIM105
        os.symlink(str(child), ".pid")
    except OSError:
        pass  # a full disk must not leave the program unwatched
    while not has_ended(child):
        if wait():  # the only input now is the end of it
            stop(child, stop_signal, grace)
            break
    end_group(child)


def stop(child: int, stop_signal: int, grace: float) -> None:
    os.kill(child, stop_signal)
    os.kill(child, signal.SIGCONT)  # in case it is frozen
    deadline = time.monotonic() + grace
    while not has_ended(child):
        if time.monotonic() > deadline:
            os.kill(child, signal.SIGKILL)
        time.sleep(0.005)


def has_ended(child: int) -> bool:
    return os.waitpid(child, os.WNOHANG)[0] == child


def end_group(child: int) -> None:
    """End whatever the program started in turn, which could still be writing in the folder."""
    for _ in range(100):  # bounded, since a zombie stays in the group until something reaps it
        try:
            os.killpg(child, signal.SIGKILL)
        except OSError:
            return
        time.sleep(0.005)


if __name__ == "__main__":
    try:
        supervise(int(sys.argv[1]), sys.argv[2])
    except EOFError:
        pass  # the owner went before it sent a program
    except OSError as error:
        print(f"Cannot run {error.filename}: {error.strerror}", file=sys.stderr)
    finally:
        for number in ENDINGS:
            signal.signal(number, signal.SIG_IGN)  # which, unlike a handler, outlasts the exec
        os.execve("/bin/sh", ["sh", "-c", 'command -p rm -rf "$0" 2>/dev/null', sys.argv[2]], {})
