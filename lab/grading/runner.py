"""Runs a learner's code in threads that can be stopped, whatever that code does.

The check stays on the calling thread, so it can publish or cut a link while the answer runs. Each
call gets a thread of its own or, if the answer is async, a task on one shared event loop. Threads
that those start in turn are adopted, so that their errors are seen and none is left behind.

Stopping goes by steps: a moment to finish; then the answer's connections are broken, which wakes a
thread that is blocked in a read; then an exception is raised inside each thread that is left.
"""

import ctypes
import inspect
import logging
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from lab.instruments.chat import is_farewell
from lab.loop import Loop
from lab.waiting import eventually

_GRACE = 0.2


class _Stop(KeyboardInterrupt):
    """Passes through `except Exception`, and out of an event loop.

    So would a SystemExit, but C code that reports one begins to shut the interpreter down.
    """


class Runner:
    """Owns the threads that run the answer, and every thread that those start in turn."""

    def __init__(self) -> None:
        self.thread_errors: list[BaseException] = []
        self._threads: list[threading.Thread] = []
        self._own: set[threading.Thread] = set()
        self._loop: Loop | None = None
        self._stopping = False
        # Answers and libraries would log every fault that the check injects.
        self._logging_level = logging.root.manager.disable
        logging.disable()
        # Python does not record which thread started which, so starts are watched until `stop`.
        self._plain_start = plain_start = threading.Thread.start

        def watched_start(thread: threading.Thread) -> None:
            if threading.current_thread() in self._threads:
                self._adopt(thread)
            plain_start(thread)

        threading.Thread.start = watched_start  # type: ignore[method-assign,assignment]

    def start(self, function: Callable[..., Any], *args: Any, on_loop: bool) -> Future[Any]:
        """Begin a call: in a thread of its own, or on the event loop, awaiting its result."""
        result: Future[Any] = Future()

        def call() -> None:
            try:
                result.set_result(function(*args))
            except BaseException as error:
                result.set_exception(error)

        async def call_and_await() -> None:
            try:
                value = function(*args)
                result.set_result(await value if inspect.isawaitable(value) else value)
            except BaseException as error:
                result.set_exception(error)
                if isinstance(error, _Stop):
                    raise

        if on_loop:
            self._event_loop().submit(call_and_await())
        else:
            self._spawn(call)
        return result

    def stop(self, break_connections: Callable[[], object]) -> str:
        """End every thread. Return a remark on any that the answer left behind."""
        self._stopping = True
        try:
            if self._loop:
                self._loop.close(wait=0)
            eventually(lambda: not self._busy(), _GRACE)
            strays = set(self._busy()) - self._own
            break_connections()
            for _ in range(8):
                if eventually(lambda: not self._busy(), _GRACE):
                    return (
                        "Your code left a thread running. The check stopped it." if strays else ""
                    )
                self._interrupt()
            return (
                "A thread of your code is asleep or blocked, and will end when it wakes. "
                "If the notebook turns slow, restart the kernel."
            )
        finally:
            logging.disable(self._logging_level)
            threading.Thread.start = self._plain_start  # type: ignore[method-assign]

    def _spawn(self, target: Callable[[], object]) -> threading.Thread:
        thread = threading.Thread(target=target, name="your answer", daemon=True)
        self._own.add(thread)
        self._adopt(thread)
        thread.start()
        return thread

    def _adopt(self, thread: threading.Thread) -> None:
        run = thread.run

        def reporting_run() -> None:
            try:
                run()
            except (SystemExit, _Stop):
                pass
            except BaseException as error:
                if not self._stopping:
                    self.thread_errors.append(error)

        thread.run = reporting_run  # type: ignore[method-assign]
        self._threads.append(thread)

    def _event_loop(self) -> Loop:
        self._loop = self._loop or Loop(self._note_task_error, self._spawn)
        return self._loop

    def _note_task_error(self, error: Exception) -> None:
        if not (self._stopping or is_farewell(error)):
            self.thread_errors.append(error)

    def _busy(self) -> list[threading.Thread]:
        """The live threads, less the idle workers of a pool, which may be needed again."""
        frames = sys._current_frames()
        return [
            thread
            for thread in self._threads
            if thread.is_alive()
            and (frame := frames.get(thread.ident or 0))
            and (frame.f_globals.get("__name__"), frame.f_code.co_name)
            != ("concurrent.futures.thread", "_worker")
        ]

    def _interrupt(self) -> None:
        for thread in self._busy():
            ident = ctypes.c_ulong(thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(_Stop))
