"""The row for each open lesson's memory, beside that of the same lesson as first released."""

import json
import subprocess
import sys
import tempfile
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


@row
def memory() -> None:
    with tempfile.TemporaryDirectory() as old:
        for command in (
            ["git", "clone", "-q", str(ROOT), "."],
            ["git", "checkout", "-q", FIRST_RELEASE],
            [sys.executable, "start.py", "setup"],
        ):
            subprocess.run(command, cwd=old, check=True, **QUIET)
        for lesson in (each for each in catalog.lessons() if "docker" not in each.needs):
            what, now = (
                f"Lesson {lesson.number} after Run All",
                after_run_all(sys.executable, lesson.notebook),
            )
            if (first := Path(old, "lessons", lesson.notebook.name)).exists():
                then = after_run_all(Path(old, ".venv/bin/python"), first)
                report(
                    what,
                    f"{now:.0f} MB against {then:.0f} MB",
                    "no more than at first",
                    round(now) <= round(then),
                )
            else:
                report(what, f"{now:.0f} MB", "under 200 MB", now < 200)
