"""The row for each open lesson's memory, beside that of the same lesson as first released."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
from jupyter_client.manager import KernelManager

from benchmarks.rows import QUIET, ROOT, report, row
from lab.course import catalog, notebook
from lab.waiting import eventually

FIRST_RELEASE = "d9d901a"


def after_run_all(python: str | Path, lesson: Path) -> float:
    """The kernel and all that it started, in MB, with shared pages counted once."""
    manager: Any = KernelManager()
    manager.kernel_spec.argv[0] = str(python)
    with tempfile.TemporaryDirectory() as folder:
        manager.start_kernel(cwd=folder, stderr=subprocess.DEVNULL)
        (client := manager.client()).start_channels()
        try:
            client.wait_for_ready(60)
            for cell in json.loads(lesson.read_bytes())["cells"]:
                if cell["cell_type"] == "code":
                    reply = client.execute(notebook.text(cell), reply=True)["content"]
                    assert reply["status"] == "ok", (lesson, reply)
            family = psutil.Process().children(recursive=True)
            size = sum(each.memory_full_info().pss for each in family)
        finally:
            client.stop_channels()
            manager.shutdown_kernel()
    eventually(lambda: not any(each.is_running() for each in family))
    return float(size / 1e6)


def install(commit: str, folder: str) -> Callable[[str], float]:
    """A learner's install, with no extras. Returns what measures a lesson in it."""
    for command in (
        ["git", "clone", "-q", str(ROOT), "."],
        ["git", "checkout", "-q", commit],
        [sys.executable, "start.py", "setup"],
    ):
        subprocess.run(command, cwd=folder, check=True, **QUIET)

    def measure(name: str) -> float:
        return after_run_all(Path(folder, ".venv/bin/python"), Path(folder, "lessons", name))

    measure("01_why_pubsub.ipynb")  # compiling the imports takes memory too
    return measure


@row
def memory() -> None:
    with tempfile.TemporaryDirectory() as new, tempfile.TemporaryDirectory() as old:
        today, at_first = install("HEAD", new), install(FIRST_RELEASE, old)
        for lesson in (each for each in catalog.lessons() if "docker" not in each.needs):
            what, name = f"Lesson {lesson.number} after Run All", lesson.notebook.name
            now = today(name)
            if Path(old, "lessons", name).exists():
                then = at_first(name)
                figures = f"{now:.0f} MB against {then:.0f} MB"
                report(what, figures, "no more than at first", round(now) <= round(then))
            else:
                report(what, f"{now:.0f} MB", "under 200 MB", now < 200)
