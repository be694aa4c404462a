"""Turns one lesson source into its two notebooks, without running anything.

docs/writing-a-lesson.md describes the tags.
"""

import ast
import hashlib
import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jupytext
import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from lab import exercises
from lab.course import workspace
from lab.errors import LabError

TAGS = {"predict", "answer", "claim", "varying", "stub", "solution", "why"}

_KERNEL = {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"}
_NO_PROGRESS = "# These are the solutions, so their passes are not yours.\n%env LAB_PROGRESS=off"
_CLAIM = "# Folded: assertions that check the result above.\nwith lab.claim():"


def notebook(source: Path, *, solved: bool) -> NotebookNode:
    written = jupytext.read(source, fmt="py:percent").cells
    for cell in written:
        if included := re.fullmatch(r"# include (recipes/\w+\.py)", cell.source.strip()):
            cell.source = (source.parents[2] / included[1]).read_text(encoding="utf-8")
    _validate(source.stem, written)
    cells = list(_cells(source.stem, written, solved))
    if solved:
        cells.insert(1, new_code_cell(_NO_PROGRESS))
    seen: Counter[str] = Counter()
    for cell in cells:  # ids follow the content, so an edit leaves the other cells' ids alone
        seen[cell.source] += 1
        cell.id = hashlib.sha256(f"{seen[cell.source]}{cell.source}".encode()).hexdigest()[:10]
    built: NotebookNode = new_notebook(cells=cells, metadata={"kernelspec": _KERNEL})
    workspace.stamp(built)
    return built


def serialise(built: NotebookNode) -> bytes:
    return f"{nbformat.writes(built)}\n".encode()


def _cells(lesson: str, written: list[NotebookNode], solved: bool) -> Iterator[NotebookNode]:
    exercise = ""
    for cell in written:
        tags, text = _tags(cell), cell.source.strip()
        metadata: dict[str, Any] = {"tags": tags} if tags else {}
        if "claim" in tags and not solved:
            continue
        if "stub" in tags:
            exercise = _exercise_in(lesson, text)
        if {"stub", "solution", "why"} & set(tags):
            if ("stub" in tags) == solved:
                continue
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
        make = new_code_cell if cell.cell_type == "code" else new_markdown_cell
        yield make(text, metadata=metadata)
        if "stub" in tags:
            yield new_code_cell(
                "# Stuck? Remove the # from one of these lines, and run this cell.\n"
                f"# lab.hint({exercise})\n# lab.solution({exercise})"
            )


def _validate(lesson: str, written: list[NotebookNode]) -> None:
    if not (written and written[0].source.startswith(f"# {lesson[:2]}. ")):
        raise LabError(f"{lesson} must start with a heading such as '# {lesson[:2]}. Title'.")
    code = [cell for cell in written if cell.cell_type == "code"]
    for index, cell in enumerate(written):
        where, tags = f"{lesson}, the cell that starts {cell.source[:40]!r}", _tags(cell)
        if unknown := set(tags) - TAGS:
            raise LabError(f"{where}: unknown tags {sorted(unknown)}. Use {sorted(TAGS)}.")
        if "NBVAL_" in cell.source:
            raise LabError(f"{where}: use the tag 'varying' in place of nbval's comments.")
        following = [_tags(later) for later in written[index + 1 : index + 3]]
        if "stub" in tags and following != [["solution"], ["why"]]:
            raise LabError(f"{where}: a stub is followed by its 'solution', then its 'why'.")
        if "claim" in tags and not _asserts(cell):
            raise LabError(f"{where}: a claim needs an assert.")
    for cell, after in zip(code, [*code[1:], None], strict=True):
        if "varying" in _tags(cell) and not (after and "claim" in _tags(after)):
            raise LabError(
                f"{lesson}: nbval does not compare the output of {cell.source[:40]!r}, so the next "
                "code cell must be a 'claim' about it."
            )
    stubs = [_exercise_in(lesson, cell.source) for cell in code if "stub" in _tags(cell)]
    if stubs != (checks := _exercises_of(lesson)):
        raise LabError(f"{lesson} has stubs for {stubs}, but checks for {checks}.")


def _exercise_in(lesson: str, stub: str) -> str:
    for node in ast.parse(stub).body:
        if (name := getattr(node, "name", "")) in _exercises_of(lesson):
            return name
    raise LabError(f"{lesson}: lab/exercises has no check for the stub {stub[:60]!r}.")


def _exercises_of(lesson: str) -> list[str]:
    return [name for name, exercise in exercises.catalog().items() if exercise.lesson == lesson]


def _asserts(cell: NotebookNode) -> bool:
    return any(isinstance(node, ast.Assert) for node in ast.walk(ast.parse(cell.source)))


def _tags(cell: NotebookNode) -> list[str]:
    return list(cell.metadata.get("tags", ()))
