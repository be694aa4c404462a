"""What the lab does inside a notebook's kernel: short errors, a history, and clean second runs."""

import ast
import contextlib
import os
import sys
import threading
import traceback
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from types import TracebackType
from typing import Any

from lab import settings
from lab.course import catalog, needs, notebook
from lab.errors import LabError
from lab.instruments.console import Console
from lab.instruments.recorder import Recorder
from lab.learner import shell, statements, workspace
from lab.learner.room import membership
from lab.views import trouble

_shell: Any = None
_failed_at: dict[int, int] = {}  # for a place in IPython's `In`, the line at which the cell failed
_cells_run: list[str | None] = []  # by id
_unnumbered: list[str] = []  # cells that IPython keeps out of `In`, as it does all of nbval's
_in_history: set[str] = set()
_opened_by: dict[str, dict[str, Console | Recorder]] = {}  # for a cell's id, by variable


def attach() -> None:
    """Does nothing outside IPython."""
    global _shell
    if _shell or not (
        _shell := sys.modules.get("IPython") and sys.modules["IPython"].get_ipython()
    ):
        return
    _shell.set_custom_exc((Exception, KeyboardInterrupt), _show_error)
    _shell.events.register("pre_run_cell", lambda info: _cells_run.append(info.cell_id))
    _shell.events.register("pre_run_cell", _note_if_unnumbered)
    _shell.events.register("pre_run_cell", _add_to_history)
    _shell.events.register("pre_run_cell", _close_what_it_opens_again)
    _shell.events.register("post_run_cell", _note_what_it_opened)
    threading.excepthook = _show_thread_error
    shell.put_on_path()
    membership.send_if_joined()


def require_versions() -> None:
    """In a lesson's notebook, refuse to begin with a server or a redis-py that is too old for it."""
    if reason := needs.too_old(_needs()):
        raise LabError(reason)


def require_result(report: str) -> None:
    """Refuse to report an experiment that failed part way, and left only its starting values."""
    names = [it for it in ast.walk(ast.parse(report)) if isinstance(it, ast.Name)]
    read = {it.id for it in names} - {it.id for it in names if isinstance(it.ctx, ast.Store)}
    cells = _shell.history_manager.input_hist_parsed if _shell and _failed_at else []
    for place in reversed(range(min(_failed_at, default=0), len(cells))):
        if any(read & each.binds for each in statements.parse(cells[place])):
            if place in _failed_at:
                remedy = needs.unmet(_needs()) or "Run it again, and then this cell."
                raise LabError(f"The experiment did not finish, so there is no result. {remedy}")
            return


def statements_run(values: dict[str, Any]) -> list[statements.Statement] | None:
    """The statements that this kernel has run, if `values` holds its names."""
    if not _shell or values is not _shell.user_ns:
        return None
    cells = _shell.history_manager.input_hist_parsed
    running = (
        line for frame, line in traceback.walk_stack(sys._getframe()) if frame.f_locals is values
    )
    reached = _failed_at | {len(cells) - 1: next(running, sys.maxsize)}
    return [each for cell in _unnumbered for each in statements.parse(cell)] + [
        statement
        for place, cell in enumerate(cells)
        for statement in statements.parse(_without_magic(cell))
        if statement.node.lineno <= reached.get(place, sys.maxsize)
        and (statement.node.end_lineno or 0) < _failed_at.get(place, sys.maxsize)
    ]


def is_carrying_on() -> bool:
    """Whether the running cell is one that Carry on repeats, and so no new attempt."""
    kernel = getattr(_shell, "kernel", None)
    if not kernel or threading.current_thread().name.startswith("lab: "):  # a button's is no cell
        return False
    return bool(kernel.get_parent().get("metadata", {}).get("pubsub_lab_again"))


def is_rerun() -> bool:
    """Whether this cell has run before with others since, as in a second Run All."""
    return not is_repeat() and _cells_run[-1] in _cells_run[:-1]


def is_repeat() -> bool:
    """Whether this cell is also the one that ran last. Code that is in no cell always is."""
    return len(set(_cells_run[-2:])) < 2


def _without_magic(cell: str) -> str:
    """The body of a cell magic that runs its body as the notebook's own code."""
    for statement in statements.parse(cell) if "run_cell_magic" in cell else ():
        match statement.node:
            case ast.Expr(
                ast.Call(args=[ast.Constant("time" | "capture" | "prun"), _, ast.Constant(body)])
            ):
                return str(_shell.transform_cell(body))
    return cell


def _show_error(
    shell: Any, kind: type, error: Any, frames: TracebackType, tb_offset: object = None
) -> None:
    history = shell.history_manager
    if frames.tb_next:  # the first frame is IPython's, and the second the cell's
        _failed_at[len(history.input_hist_parsed) - 1] = frames.tb_next.tb_lineno
    advice = ""
    if isinstance(error, NameError) and error.name:
        advice = _about_an_earlier_cell(error.name, history.input_hist_raw[-1])
        advice = advice and (needs.unmet(_needs()) or advice)  # that cell cannot run here
    shell._get_exc_info((kind, error, frames))  # keeps it for %tb and %debug
    shell._showtraceback(kind, error, trouble.report(error, advice))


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


def _note_if_unnumbered(info: Any) -> None:
    if not info.store_history:
        _unnumbered.append(info.raw_cell)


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


def _close_what_it_opens_again(info: Any) -> None:
    """A cell's console or pane may have been given another name. It must not go on listening unseen."""
    opened = _opened_by.pop(info.cell_id, {})
    for variable in _opens(info.raw_cell) & opened.keys():
        opened[variable].close()


def _note_what_it_opened(result: Any) -> None:
    if result and result.info.cell_id:
        _opened_by[result.info.cell_id] = {
            variable: thing
            for variable in _opens(result.info.raw_cell)
            if isinstance(thing := _shell.user_ns.get(variable), Console | Recorder)
            and not any(thing in others.values() for others in _opened_by.values())
        }


def _opens(cell: str) -> set[str]:
    """The variables that the cell sets to a new console or pane."""
    variables = set()
    for statement in statements.parse(cell) if "console(" in cell or "watch(" in cell else ():
        match statement.node:
            case ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(attr="console" | "watch"))):
                variables.add(name)
    return variables


def _needs() -> tuple[str, ...]:
    """Those of the lesson whose notebook this kernel runs."""
    name = _open_notebook().name.partition(".")[0]
    lessons = catalog.lessons() if _shell and name[:1].isdigit() else []
    return next((it.needs for it in lessons if it.name == name), ())


def _open_notebook() -> Path:
    return Path(os.environ.get("JPY_SESSION_NAME", ""))


def _code(path: Path) -> list[str]:
    try:
        return [cell.strip() for cell in notebook.code(path)]
    except (OSError, ValueError, KeyError):
        return []
