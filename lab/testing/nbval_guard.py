"""Closes the ways in which nbval passes a notebook while checking little or nothing."""

from collections.abc import Generator
from pathlib import Path
from typing import Any

import nbval.kernel
import pytest
from jupyter_client.manager import KernelManager
from nbval.plugin import IPyNbCell, IPyNbFile

from lab.course import catalog
from lab.course.lesson import Lesson
from lab.servers import docker_engine
from lab.testing import kernel_guard, kernels
from lab.waiting import PATIENCE

_GUARDED = pytest.StashKey[Any]()


class NbvalGuard:
    def __init__(self) -> None:
        nbval.kernel.KernelManager = lambda **options: KernelManager(
            config=kernels.on_unix_sockets(), **options
        )

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if not (isinstance(collector, IPyNbFile) and report.passed):
            return report
        if not report.result:
            report.outcome, report.longrepr = "failed", "This notebook has no code to run."
        elif _needs_docker(collector) and (trouble := docker_engine.trouble()):
            report.outcome, report.result = "skipped", []
            report.longrepr = (str(collector.path), 1, f"Skipped: {trouble}")
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if not isinstance(item, IPyNbCell):
            return (yield)
        cell: Any = item
        notebook = cell.parent
        if notebook.timed_out:
            cell.raise_cell_error("An earlier cell timed out, so this one was not run.")
        lesson = _lesson_of(notebook.path)
        unsolved = any(map(notebook.path.match, item.config.getini("lab_unsolved")))
        unsolved |= bool(lesson and lesson.notebook == notebook.path.resolve())
        if notebook.stash.get(_GUARDED, None) is not notebook.kernel:
            notebook.stash[_GUARDED] = notebook.kernel
            _run(cell, "__import__('os').environ['LAB_PROGRESS'] = 'off'")
            _run(
                cell,
                kernel_guard.install_code(
                    "not attempted" if unsolved else "passed",
                    lesson.folders.source if lesson else None,
                ),
            )
        yield
        if notebook.timed_out:
            cell.raise_cell_error("The cell timed out, and caught the interrupt.")
        code = [each for each in notebook.nb.cells if each.cell_type == "code"]
        _run(cell, kernel_guard.report_code(last=cell.cell is code[-1]))
        if cell.options["check_exception"]:
            _require_stored_error(cell)
        unrun = cell.cell.execution_count is None and cell.cell.source.strip()
        if unrun and cell.options["check"] and not unsolved:
            cell.raise_cell_error(
                "The cell was saved without being run, so there is no output to compare. "
                "Run the notebook and save it, or pass --nbval-lax."
            )
        return None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, IPyNbCell) and hasattr(report, "wasxfail"):
            del report.wasxfail  # nbval excuses every cell after one that timed out
            report.outcome = "failed"
        return report


def _lesson_of(notebook: Path) -> Lesson | None:
    path = notebook.resolve()
    return next((it for it in catalog.lessons() if path in (it.notebook, it.solution)), None)


def _needs_docker(notebook: Any) -> bool:
    if lesson := _lesson_of(notebook.path):
        return "docker" in lesson.needs
    return any("lab.docker()" in it.source for it in notebook.nb.cells if it.cell_type == "code")


def _require_stored_error(cell: Any) -> None:
    stored, raised = (
        [output["ename"] for output in outputs if output["output_type"] == "error"]
        for outputs in (cell.cell.outputs, cell.test_outputs)
    )
    if not stored or raised != stored:
        cell.raise_cell_error(
            f"The cell is marked as raising an exception. It stores {stored or 'none'}, "
            f"and it raised {raised or 'none'}."
        )


def _run(cell: Any, code: str) -> None:
    """Run code between cells, leaving no trace in the notebook's history."""
    kernel = cell.parent.kernel
    request = kernel.kc.execute(code, silent=True, stop_on_error=False)
    while True:
        reply = kernel.get_message("shell", timeout=6 * PATIENCE)
        if reply["parent_header"].get("msg_id") == request:
            break
    if reply["content"]["status"] != "ok":
        cell.raise_cell_error(reply["content"]["evalue"])
