"""Runs a learner's code in threads that can be stopped, whatever that code does.

The check stays on the calling thread, so it can publish or cut a link while the answer runs. Each
call gets a thread of its own or, if the answer is async, a task on one shared event loop. Threads
that those start in turn are adopted, so that their errors are seen and none is left behind.

Stopping goes by steps: a moment to finish; then the answer's connections are broken, which wakes a
thread that is blocked in a read; then an exception is raised inside each thread that is left. A
thread that catches even that, again and again, is put to sleep for good.
"""

import asyncio
import concurrent.futures.thread
import ctypes
import inspect
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from lab.grading.own_code import is_learners, own_frames
from lab.grading.surroundings import Surroundings
from lab.instruments.chat import is_farewell
from lab.loop import Loop
from lab.waiting import eventually

_GRACE = 0.2


class _Stop(KeyboardInterrupt):
    """Passes through `except Exception`, and out of an event loop.

    So would a SystemExit, but C code that reports one begins to shut the interpreter down.
    """


class _Sleep(_Stop):
    """Made in the thread that it is raised in, which then stops at its next line of the answer's."""

    def __init__(self) -> None:
        for frame, _ in traceback.walk_stack(sys._getframe()):
            if is_learners(frame.f_code.co_filename):
                frame.f_trace = _sleep
        sys.settrace(lambda *_: None)


def _sleep(*_: object) -> None:
    threading.Event().wait()


class Runner:
    """Owns the threads that run the answer, and every thread that those start in turn."""

    def __init__(self) -> None:
        self.thread_errors: list[BaseException] = []
        self._threads: list[threading.Thread] = []
        self._own: set[threading.Thread] = set()
        self._loop: Loop | None = None
        self._stopping = False
        self._tasks: dict[Future[Any], asyncio.Task[Any] | None] = {}
        self._thread_of: dict[Future[Any] | None, threading.Thread] = {}
        self.surroundings = Surroundings(
            lambda: threading.current_thread() in self._threads, self.thread_errors.append
        )
        # Python does not record which thread started which, so starts are watched until `stop`.
        self.surroundings.patch(threading.Thread, "start", lambda start, it: start(self._adopt(it)))

    def start(self, function: Callable[..., Any], *args: Any, on_loop: bool) -> Future[Any]:
        """Begin a call: in a thread of its own, or on the event loop, awaiting its result."""
        result: Future[Any] = Future()

        def call() -> None:
            try:
                result.set_result(function(*args))
            except BaseException as error:
                result.set_exception(error)

        async def call_and_await() -> None:
            self._tasks[result] = asyncio.current_task()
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
            self._thread_of[result] = self._spawn(call)
        return result

    def loop_is_blocked(self) -> bool:
        """Whether the answer's own code is keeping the event loop from turning."""
        if not self._loop or self._loop.turns(within=1):
            return False
        frame = sys._current_frames().get(self._loop.thread.ident or 0)
        return bool(frame and own_frames(traceback.extract_stack(frame)))

    def whereabouts(self, call: Future[Any] | None = None) -> str:
        """The answer's own lines at which `call` is running or awaiting."""
        frames = sys._current_frames()
        threads = [self._thread_of[call]] if call in self._thread_of else self._threads
        running = (frames[thread.ident] for thread in threads if thread.ident in frames)
        stack = next(filter(None, (own_frames(traceback.extract_stack(it)) for it in running)), [])
        task = self._tasks.get(call) if call and not stack else None
        awaited: Any = task and task.get_coro()
        while frame := getattr(awaited, "cr_frame", None):
            stack += own_frames(traceback.extract_stack(frame, limit=1))
            awaited = awaited.cr_await
        return f"It was here:\n{''.join(traceback.format_list(stack))}".rstrip() if stack else ""

    def stop(self, break_connections: Callable[[], object]) -> str:
        """End every thread. Return a remark on any that the answer left behind."""
        self._stopping = True
        with self.surroundings:
            if self._loop:  # one that still turns may have hundreds of tasks to cancel
                self._loop.close(wait=1 if self._loop.turns(_GRACE) else 0)
            eventually(lambda: not self._busy(), _GRACE)
            strays = set(self._busy()) - self._own
            break_connections()
            for exception in [_Stop] * 6 + [_Sleep] * 2:
                if eventually(lambda: not self._busy(), _GRACE):
                    return "Your code left a thread running. The check stopped it." * bool(strays)
                self._interrupt(exception)
            for thread in self._busy():  # Python would wait for a pool's threads as it exits
                concurrent.futures.thread._threads_queues.pop(thread, None)  # type: ignore[attr-defined]
            return (
                "A thread of your code did not stop when told to: it is blocked, or it has a bare "
                "`except:`. It will run no further line of yours."
            )

    def _spawn(self, target: Callable[[], object]) -> threading.Thread:
        thread = threading.Thread(target=target, name="your answer")
        self._own.add(self._adopt(thread))
        thread.start()
        return thread

    def _adopt(self, thread: threading.Thread) -> threading.Thread:
        if thread in self._threads:
            return thread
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
        thread.daemon = True  # so that one that is blocked does not keep Python from exiting
        self._threads.append(thread)
        return thread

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

    def _interrupt(self, exception: type[_Stop]) -> None:
        for thread in self._busy():
            ident = ctypes.c_ulong(thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(exception))
