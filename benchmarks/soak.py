"""Runs the notebooks again and again beside a busy core, and looks for anything left behind.

    python benchmarks/soak.py repeat [ROUNDS]    every notebook under nbval, ten times by default
    python benchmarks/soak.py misuse [SEED]      every lesson, used as learners use it

Misuse runs cells twice and out of order, interrupts them and kills the kernel. No error on the
way may show a library's frames, and running from the top must then work.
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil
from jupyter_client.manager import KernelManager

from lab import settings
from lab.course import catalog, notebook
from lab.learner import launch
from lab.servers import docker_engine, janitor
from lab.testing import kernels
from lab.waiting import eventually


def repeat(rounds: int) -> list[str]:
    pytest, failed = [sys.executable, "-m", "lab", "test", "-q", "--tb=short"], []
    for number in range(1, rounds + 1):
        with tempfile.TemporaryDirectory() as own:  # pytest keeps its own folder on purpose
            command = [
                *pytest,
                f"--basetemp={own}",
                "--ignore=lessons/source",
                "lessons",
                "solutions",
            ]
            result = subprocess.run(command, cwd=settings.MATERIAL, capture_output=True, text=True)
        report = result.stdout if result.returncode else result.stdout.splitlines()[-1]
        print(f"Round {number}: {report}", flush=True)
        if result.returncode:
            failed.append(f"Round {number} failed.")
    return failed


class Kernel:
    """A kernel with the start-up that the course's JupyterLab gives it."""

    def __init__(self) -> None:
        self.manager = KernelManager(config=kernels.on_unix_sockets())
        self.manager.start_kernel(
            env=os.environ | launch.KERNEL_ENVIRONMENT, stderr=subprocess.DEVNULL
        )
        self.client: Any = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(60)

    def run(self, code: str) -> tuple[str, str]:
        """The error that the cell raised, if any, and everything that it showed."""
        shown: list[str] = []
        reply = self.client.execute_interactive(
            code,
            timeout=180,
            stop_on_error=False,
            output_hook=lambda m: shown.append(str(m["content"])),
        )["content"]
        error = f"{reply['ename']}: {reply['evalue']}" if reply["status"] == "error" else ""
        return error, "".join(shown)

    def interrupt(self, code: str, after: float) -> None:
        self.client.execute(code, stop_on_error=False)
        time.sleep(after)
        self.manager.interrupt_kernel()
        time.sleep(0.2)
        self.run("pass")

    def kill(self) -> None:
        os.kill(self.manager.provisioner.pid, signal.SIGKILL)  # type: ignore[union-attr]
        self.client.stop_channels()
        self.manager.cleanup_resources()


def misuse_lesson(lesson: str, seed: int) -> list[str]:
    chance, problems = random.Random(f"{seed} {lesson}"), []
    cells = notebook.cells(catalog.lesson(lesson).solution)
    if "docker" in catalog.lesson(lesson).needs and docker_engine.trouble():
        return []
    code = [notebook.text(cell) for cell in cells if cell["cell_type"] == "code"]
    code = [text for text in code if "%env" not in text]

    def attempt(kernel: Kernel, text: str, what: str, may_fail: bool) -> None:
        error, shown = kernel.run(text)
        if "lab.check" in text and not (error or may_fail or ": passed" in shown):
            problems.append(f"{lesson}, {what}: a right answer did not pass: {shown[:400]}")
        if error and (not may_fail or "site-packages" in shown):
            problems.append(f"{lesson}, {what}: {error[:300]}\n{text[:200]}")

    kernel = Kernel()
    attempt(kernel, chance.choice(code[1:]), "before the first cell", may_fail=True)
    attempt(kernel, code[0], "first cell", may_fail=False)
    kernel.interrupt(chance.choice(code), chance.uniform(0, 0.5))
    kernel.kill()

    kernel = Kernel()
    for text in code:
        for _ in range(1 if "lab.claim" in text or "lab.check" in text else 2):
            attempt(kernel, text, "each cell twice", may_fail="lab.claim" in text)
    for text in chance.sample(code, min(5, len(code))):
        attempt(kernel, text, "out of order", may_fail=True)
    for text in chance.sample(code, 3):
        kernel.interrupt(text, chance.uniform(0, 0.5))
    for text in code:
        attempt(kernel, text, "from the top again", may_fail=False)
    kernel.kill()
    print(f"{lesson}: {len(problems)} problems", flush=True)
    return problems


def misuse(seed: int) -> list[str]:
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda lesson: misuse_lesson(lesson.name, seed), catalog.lessons())
        return [problem for problems in results for problem in problems]


def leftovers(scratch: Path) -> list[str]:
    """Everything that this run starts has `scratch` as its TMPDIR. Ports go with their processes."""
    found = [f"file {path.relative_to(scratch)}" for path in sorted(scratch.rglob("*"))]
    for process in psutil.process_iter(["environ", "cmdline"]):
        if (process.info["environ"] or {}).get("TMPDIR") == str(scratch):
            found.append(f"process {process.info['cmdline']}")
    if not docker_engine.trouble():
        found += janitor.abandoned(docker_engine.connect())
    return found


def main(mode: str, number: str = "") -> None:
    spin = "import os, sys\nwhile os.getppid() == int(sys.argv[1]): pass"
    with (
        subprocess.Popen([sys.executable, "-c", spin, str(os.getpid())]) as busy,
        tempfile.TemporaryDirectory() as scratch,
    ):
        Path(scratch).chmod(0o755)
        os.environ.update(TMPDIR=scratch, LAB_PROGRESS="off")
        try:
            problems = repeat(int(number or 10)) if mode == "repeat" else misuse(int(number or 1))
        finally:
            busy.kill()
        eventually(lambda: not leftovers(Path(scratch)), 30)
        problems += [f"Left behind: {each}" for each in leftovers(Path(scratch))]
    print("\n\n".join(problems) or "No failure, and nothing left behind.")
    sys.exit(bool(problems))


if __name__ == "__main__":
    if sys.argv[1:2] not in (["repeat"], ["misuse"]):
        sys.exit(__doc__)
    main(*sys.argv[1:3])
