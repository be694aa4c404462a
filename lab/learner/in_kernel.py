"""What the lab does inside a notebook's kernel: short errors, and a history of the code that ran."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from types import TracebackType
from typing import Any

from lab import settings
from lab.course import catalog, notebook
from lab.learner import statements, workspace
from lab.views import trouble

_shell: Any = None
_failed_at: dict[int, int] = {}  # for a place in IPython's `In`, the line at which the cell failed
_in_history: set[str] = set()


def attach() -> None:
    """Does nothing outside IPython."""
    global _shell
    if _shell or not (
        _shell := sys.modules.get("IPython") and sys.modules["IPython"].get_ipython()
    ):
        return
    _shell.set_custom_exc((Exception, KeyboardInterrupt), _show_error)
    _shell.events.register("pre_run_cell", _add_to_history)
    threading.excepthook = _show_thread_error


def statements_run(values: dict[str, Any]) -> list[statements.Statement] | None:
    """The statements that this kernel has run, if `values` holds its names."""
    if not _shell or values is not _shell.user_ns:
        return None
    return [
        statement
        for place, cell in enumerate(_shell.history_manager.input_hist_parsed)
        for statement in statements.parse(cell)
        if (statement.node.end_lineno or 0) < _failed_at.get(place, sys.maxsize)
    ]


def _show_error(
    shell: Any, kind: type, error: Any, frames: TracebackType, tb_offset: object = None
) -> None:
    history = shell.history_manager
    if frames.tb_next:  # the first frame is IPython's, and the second the cell's
        _failed_at[len(history.input_hist_parsed) - 1] = frames.tb_next.tb_lineno
    advice = ""
    if isinstance(error, NameError) and error.name:
        advice = _about_an_earlier_cell(error.name, history.input_hist_raw[-1])
    error._render_traceback_ = lambda: trouble.report(error, advice)
    shell.showtraceback((kind, error, frames))
    del error._render_traceback_  # so that %tb shows every frame


def _show_thread_error(failure: threading.ExceptHookArgs) -> None:
    if failure.exc_value and failure.exc_type is not SystemExit:
        lines = trouble.report(failure.exc_value, "It ended a background thread.")
        print(*lines, sep="\n", file=sys.stderr)


def _about_an_earlier_cell(name: str, failed: str) -> str:
    for cells in _notebooks():
        if failed.strip() in cells:
            for cell in cells[: cells.index(failed.strip())]:
                if any(
                    name in each.binds for each in statements.parse(_shell.transform_cell(cell))
                ):
                    return (
                        f"An earlier cell makes `{name}`, and has not run to its end in this kernel. "
                        "Choose Run > Run All Above Selected Cell."
                    )
            break
    return ""


def _notebooks() -> Iterator[list[str]]:
    """The code cells of the open notebook. Its file may lag, so those of each lesson follow."""
    for path in (_open_notebook(), *(lesson.notebook for lesson in catalog.lessons())):
        yield _code(path)
    running = _shell.history_manager.input_hist_raw[-1].strip()
    yield [*_code(_open_notebook()), running]


def _add_to_history(info: Any) -> None:
    """The page saves the notebook too. This outlives a closed tab, and a cell that is overwritten."""
    path, code = _open_notebook(), info.raw_cell.strip()
    if not (info.store_history and code and settings.records_progress()):
        return
    if code in _in_history or not path.is_relative_to(settings.workspace()):
        return
    _in_history.add(code)
    shipped = (each.notebook for each in catalog.lessons() if each.name == path.stem)
    if not any(code in _code(each) for each in shipped):
        file = settings.workspace() / workspace.HISTORY / f"{path.stem}.py"
        with contextlib.suppress(OSError):  # on a full disk the page's own save complains
            file.parent.mkdir(exist_ok=True)
            with file.open("a", encoding="utf-8", errors="replace") as history:
                history.write(f"# %% {datetime.now():%Y-%m-%d %H:%M:%S}\n{code}\n\n")


def _open_notebook() -> Path:
    return Path(os.environ.get("JPY_SESSION_NAME", ""))


def _code(path: Path) -> list[str]:
    try:
        return [cell.strip() for cell in notebook.code(path)]
    except (OSError, ValueError, KeyError):
        return []
