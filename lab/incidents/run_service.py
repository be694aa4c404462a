"""Runs a service as `python FILE` would, and reports on it whenever the lab asks.

This is a program of its own, which imports nothing of the lab's.
"""

import contextlib
import gc
import json
import sys
import threading
import time
import traceback
import types
from pathlib import Path
from typing import Any

REPORTER = "lab reporter"  # the name by which Linux knows its thread


def report(home: Path, own: Path) -> None:
    """Answer each line that comes, in a file of that name."""
    with contextlib.suppress(OSError):
        Path("/proc/thread-self/comm").write_text(REPORTER)
    topics: dict[str, Any] = {"state": lambda: state(own), "stacks": stacks, "work": work}
    with (home / "questions").open() as questions:
        for question in questions:
            answer = json.dumps(topics[question.split()[0]]())
            (home / "answer").write_text(answer)
            (home / "answer").rename(home / f"answer {question.strip()}")


def state(own: Path) -> dict[str, Any]:
    """What it holds, and where it is."""
    gc.collect()
    objects = sys.getallocatedblocks()
    places = (own_lines(frame, own) for frame in sys._current_frames().values())
    stack = "and, in another thread, here:\n".join(filter(None, places))
    return {"objects": objects, "stack": stack}


def work() -> dict[str, Any]:
    """Linux counts the nanoseconds for which each thread has queued for a processor."""
    queued = {}
    for file in Path("/proc/self/task").glob("*/schedstat"):
        with contextlib.suppress(OSError):  # the thread has ended
            if int(file.parent.name) != threading.get_native_id():
                queued[file.parent.name] = int(file.read_text().split()[1]) / 1e9
    cpu = time.process_time() - time.thread_time()
    return {"cpu": cpu, "at": time.monotonic(), "queued": queued}


def stacks() -> dict[int | None, list[tuple[str, int, str]]]:
    ids = {thread.ident: thread.native_id for thread in threading.enumerate()}
    return {
        ids.get(ident): [
            (frame.f_code.co_filename, line, frame.f_code.co_qualname)
            for frame, line in traceback.walk_stack(innermost)
        ][::-1]
        for ident, innermost in sys._current_frames().items()
        if ident != threading.get_ident()
    }


def own_lines(frame: types.FrameType, own: Path) -> str:
    """No other file is read, since Python would keep its lines, and the service would seem to grow."""
    calls = [it for it in traceback.walk_stack(frame) if str(own) in it[0].f_code.co_filename]
    return "".join(traceback.StackSummary.extract(iter(calls[::-1])).format())


if __name__ == "__main__":
    file = Path(sys.argv[1])
    threading.Thread(target=report, args=(Path.cwd(), file.parent), daemon=True).start()
    # With `python -u`, each argument of a `print` is written by itself, and threads' lines mingle.
    sys.stdout.reconfigure(line_buffering=True, write_through=False)  # type: ignore[union-attr]
    sys.path.insert(0, str(file.parent))
    # A worker that multiprocessing spawns looks for its function in the module of this name.
    runner, service = sys.modules["__main__"], types.ModuleType("__main__")
    service.__file__, sys.modules["__main__"] = str(file), service
    try:
        exec(compile(file.read_bytes(), file, "exec"), vars(service))
    except Exception as error:
        traceback.print_exception(error.with_traceback(sys.exc_info()[2].tb_next))  # type: ignore[union-attr]
        sys.exit(1)
