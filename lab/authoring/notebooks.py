"""Turns one lesson's source into its two notebooks, without running anything.

docs/writing-a-lesson.md describes the tags.
"""

import ast
import hashlib
import textwrap
from collections import Counter
from collections.abc import Iterator
from typing import Any

import nbformat
from IPython.core.inputtransformer2 import TransformerManager
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from lab.course.lesson import Lesson, defines
from lab.course.notebook import stamp
from lab.course.source import Cell
from lab.errors import LabError

_CODE_TAGS = {"claim", "varying", "stub", "solution"}
_MARKDOWN_TAGS = {"predict", "answer", "hints", "why"}
_AFTER_A_STUB = [("hints",), ("solution",), ("why",)]

_KERNEL = {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"}
_NO_PROGRESS = "# These are the solutions, so their passes are not yours.\n%env LAB_PROGRESS=off"
_CLAIM = "# Folded: assertions that check the result above.\nwith lab.claim():"


def notebook(lesson: Lesson, *, solved: bool) -> NotebookNode:
    _validate(lesson)
    cells = list(_cells(lesson, solved))
    if solved:
        cells.insert(1, new_code_cell(_NO_PROGRESS))
    seen: Counter[str] = Counter()
    for cell in cells:  # ids follow the content, so an edit leaves the other cells' ids alone
        seen[cell.source] += 1
        cell.id = hashlib.sha256(f"{seen[cell.source]}{cell.source}".encode()).hexdigest()[:10]
    built: NotebookNode = new_notebook(cells=cells, metadata={"kernelspec": _KERNEL})
    stamp(built)
    return built


def serialise(built: NotebookNode) -> bytes:
    return f"{nbformat.writes(built)}\n".encode()


def _cells(lesson: Lesson, solved: bool) -> Iterator[NotebookNode]:
    left_out = {"hints", "stub"} if solved else {"hints", "claim", "solution", "why"}
    exercise = ""
    for cell in lesson.cells:
        tags, text = list(cell.tags), cell.text
        metadata: dict[str, Any] = {"tags": tags} if tags else {}
        if "stub" in tags:
            exercise = _exercise_in(lesson, cell)
        if left_out.intersection(tags):
            continue
        if {"stub", "solution", "why"}.intersection(tags):
            metadata["exercise"] = exercise
            text += "" if "why" in tags else f"\n\n\nlab.check({exercise})"
        if "predict" in tags:
            text = "\n".join(f"> {line}".rstrip() for line in f"**Predict.** {text}".splitlines())
        if "answer" in tags:
            text = f"<details>\n<summary><b>Show the answer</b></summary>\n\n{text}\n\n</details>"
        if "claim" in tags:
            text = f"{_CLAIM}\n{textwrap.indent(text, '    ')}"
            metadata["jupyter"] = {"source_hidden": True}
        if "varying" in tags:
            metadata["tags"] = [*tags, "nbval-ignore-output"]
        yield (new_code_cell if cell.is_code else new_markdown_cell)(text, metadata=metadata)
        if "stub" in tags:
            yield new_code_cell(
                "# Stuck? Remove the # from one of these lines, and run this cell.\n"
                f"# lab.hint({exercise})\n# lab.solution({exercise})"
            )


def _validate(lesson: Lesson) -> None:
    assert lesson.title
    for cell in lesson.cells:
        allowed, kind = (_CODE_TAGS, "code") if cell.is_code else (_MARKDOWN_TAGS, "markdown")
        if unknown := set(cell.tags) - allowed:
            raise cell.mistake(
                f"unknown tags {sorted(unknown)}. A {kind} cell takes {sorted(allowed)}."
            )
    for index, cell in enumerate(lesson.cells):
        if "NBVAL_" in cell.text:
            raise cell.mistake("use the tag 'varying' in place of nbval's comments.")
        nodes = ast.walk(_parsed(cell)) if cell.is_code else ()
        if "claim" in cell.tags and not any(isinstance(node, ast.Assert) for node in nodes):
            raise cell.mistake("a claim needs an assert.")
        before, after = lesson.cells[max(0, index - 3) : index], lesson.cells[index + 1 :]
        if "stub" in cell.tags:
            if [each.tags for each in after[:3]] != _AFTER_A_STUB:
                raise cell.mistake("a stub is followed by its 'hints', 'solution' and 'why'.")
            if "NotImplementedError" not in cell.text:
                raise cell.mistake("a stub raises NotImplementedError, so that it is no attempt.")
            if not defines(after[1], name := _exercise_in(lesson, cell)):
                raise after[1].mistake(f"this solution must define {name}, as its stub does.")
        elif cell.tags in _AFTER_A_STUB and not any("stub" in each.tags for each in before):
            raise cell.mistake(f"a {cell.tags[0]!r} cell belongs after a stub.")
        following = next((each.tags for each in after if each.is_code), ())
        if "varying" in cell.tags and "claim" not in following:
            raise cell.mistake(
                "its output is not compared, so the next code cell must be a 'claim'."
            )
    stubs = [_exercise_in(lesson, cell) for cell in lesson.cells if "stub" in cell.tags]
    if stubs != (checks := [exercise.name for exercise in lesson.exercises]):
        raise LabError(
            f"{lesson.folder}: lesson.py has stubs for {stubs}, but checks.py has {checks}. "
            "They must be the same, in the same order."
        )


def _parsed(cell: Cell) -> ast.Module:
    try:
        return ast.parse(TransformerManager().transform_cell(cell.text))
    except SyntaxError as error:
        raise cell.mistake(
            f"SyntaxError: {error.msg}, at `{(error.text or '').strip()}`."
        ) from error


def _exercise_in(lesson: Lesson, stub: Cell) -> str:
    names = [exercise.name for exercise in lesson.exercises]
    for name in names:
        if defines(stub, name):
            return name
    if not (file := lesson.folder / "checks.py").exists():
        raise stub.mistake(f"this stub needs a check, and {file} is missing.")
    raise stub.mistake(f"this stub defines none of the exercises in checks.py, which are {names}.")
