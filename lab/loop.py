"""An event loop in a thread of its own, so that it runs while a cell or a check does."""

import asyncio
import contextlib
import functools
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from lab.waiting import PATIENCE, in_background

T = TypeVar("T")
Spawn = Callable[[Callable[[], object]], threading.Thread]
_spawn: Spawn = functools.partial(in_background, "event loop")


class Loop:
    """`on_task_error` hears of a task that fails with nothing awaiting it, which asyncio keeps quiet."""

    def __init__(
        self,
        on_task_error: Callable[[Exception], object] | None = None,
        spawn: Spawn = _spawn,
    ) -> None:
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop, self._closing = self._runner.get_loop(), asyncio.Event()
        if on_task_error:
            self._loop.set_task_factory(functools.partial(_watched_task, on_task_error))
            self._loop.set_exception_handler(
                lambda _, context: "exception" in context and on_task_error(context["exception"])
            )
        self.thread = spawn(self._serve)

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return self.submit(work).result(3 * PATIENCE)

    def turns(self, within: float) -> bool:
        """Whether it gets round to something new in this many seconds."""
        turned = threading.Event()
        with contextlib.suppress(RuntimeError):  # closed already
            self._loop.call_soon_threadsafe(turned.set)
        return turned.wait(within)

    def close(self, wait: float = PATIENCE) -> None:
        with contextlib.suppress(RuntimeError):  # closed already
            self._loop.call_soon_threadsafe(self._closing.set)
        self.thread.join(wait)

    def _serve(self) -> None:
        with self._runner:
            self._runner.run(self._closing.wait())


def _watched_task(
    on_error: Callable[[Exception], object], loop: Any, work: Any, **options: Any
) -> Any:
    def look(task: Any) -> None:
        # It failed, and nothing has asked for its result.
        if task._log_traceback and isinstance(error := task.exception(), Exception):
            on_error(error)

    task = asyncio.Task(work, loop=loop, **options)
    task.add_done_callback(lambda done: done._log_traceback and loop.call_later(0.1, look, done))
    return task
