"""Turns one lesson's source into its two notebooks, without running anything.

docs/writing-a-lesson.md describes the tags.
"""

import ast
import contextlib
import itertools
import json
import textwrap
from collections import Counter
from collections.abc import Iterator
from typing import Any

import nbformat
from IPython.core.inputtransformer2 import TransformerManager
from nbformat import NotebookNode
from nbformat.v4 import new_notebook

from lab.course import catalog, estimate, needs
from lab.course.lesson import Lesson, defines
from lab.course.notebook import cell_id, stamp
from lab.course.question import Question
from lab.course.source import Cell
from lab.errors import LabError
from lab.views.questions import options_as_text

_CODE_TAGS = {"claim", "varying", "stub", "solution", "observe"}
_MARKDOWN_TAGS = {"predict", "question", "number", "answer", "hints", "why"}
_AFTER_A_STUB = [("hints",), ("solution",), ("why",)]

_PLACES = {"lab.progress()": "map", "lab.review()": "review"}  # ids that links lead to

_KERNEL = {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"}
_NO_PROGRESS = "# These are the solutions, so their passes are not yours.\n%env LAB_PROGRESS=off"
_CLAIM = "# Folded: assertions that check the result above.\nwith lab.claim():"


def notebook(lesson: Lesson, *, solved: bool) -> NotebookNode:
    _validate(lesson)
    cells = list(_cells(lesson, solved))
    if solved:
        cells.insert(1, _code(_NO_PROGRESS))
    seen: Counter[str] = Counter()
    for cell in cells:  # ids follow the content, so an edit leaves the other cells' ids alone
        seen[cell.source] += 1
        if place := _PLACES.get(cell.source.rpartition("\n")[2]):
            cell.id = place + f"-{seen[place]}" * bool(seen[place])
            seen[place] += 1
        elif not cell.id.startswith("ask-"):
            cell.id = cell_id(cell.source, seen[cell.source])
    built: NotebookNode = new_notebook(cells=cells, metadata={"kernelspec": _KERNEL})
    stamp(built)
    return built


def serialise(built: NotebookNode) -> bytes:
    return f"{nbformat.writes(built)}\n".encode()


def _cells(lesson: Lesson, solved: bool) -> Iterator[NotebookNode]:
    left_out = {"hints", "stub"} if solved else {"hints", "claim", "solution", "why"}
    exercise, question = "", None
    for cell in lesson.cells:
        tags, text = list(cell.tags), cell.text
        metadata: dict[str, Any] = {"tags": tags} if tags else {}
        if "stub" in tags:
            exercise = _exercise_in(lesson, cell)
        if left_out.intersection(tags) or "answer" in tags:
            continue
        if {"predict", "question"}.intersection(tags):
            yield from _asking(lesson, question := lesson.questions[cell.name])
            continue
        if question and "observe" in tags:
            yield _revealing(question, solved)
            continue
        if {"stub", "solution", "why"}.intersection(tags):
            metadata["exercise"] = exercise
            text += "" if "why" in tags else f"\n\n\nlab.check({exercise})"
        if "claim" in tags:
            text = f"{_CLAIM}\n{textwrap.indent(text, '    ')}"
            metadata["jupyter"] = {"source_hidden": True}
        if not cell.is_code:
            text = estimate.FURTHER.sub(lambda _: _going_further(lesson), text)
        if "varying" in tags:
            metadata["tags"] = [*tags, "nbval-ignore-output"]
        yield (_code if cell.is_code else _markdown)(text, metadata=metadata)
    if needed := needs.sentence(lesson.needs):
        yield _markdown(f"*{needed}*")
    course = [it for it in catalog.lessons() if it.folders.source == lesson.folders.source]
    onward = [then for it, then in itertools.pairwise(course) if it.name == lesson.name]
    if solved:
        for it in onward:
            yield _markdown(f"Next: [{it.number}. {it.title}]({it.notebook.name}).")
    else:
        about = [
            "Run this cell if your progress is not shown below.",
            *(f"Next: {it.notebook.name}" for it in onward),
        ]
        yield _folded(about, f'import lab\n\nlab.wrap_up("{lesson.name}")')


def _going_further(lesson: Lesson) -> str:
    """The heading, and under it what reading on would cost, and the way past."""
    minutes = estimate.of(lesson)
    rest = max(estimate.STEP, minutes.whole - minutes.core - estimate.for_incidents(lesson))
    has_recap = any(not it.is_code and estimate.RECAP.search(it.text) for it in lesson.cells)
    return (
        "## Going further\n\nThat was the core of the lesson. This part is optional, and takes an "
        f"estimated {rest} minutes.{' Read on, or skip to the [recap](#Recap).' * has_recap}"
    )


def _asking(lesson: Lesson, first: Question) -> Iterator[NotebookNode]:
    """A viewer that runs nothing, such as GitHub, shows a folded cell, and so the options."""
    if first.anchor != f"ask-{first.name}":
        return
    group = [it for it in lesson.questions.values() if it.anchor == first.anchor]
    call = f"import lab\n\nlab.ask({json.dumps([lesson.name, *(it.name for it in group)])[1:-1]})"
    lines = ["Run this cell if the form is not shown below."]
    for number, question in enumerate(group, start=1):
        lines += ["", *f"{number}. {question.stem}".splitlines()] * (not question.observe)
        lines += [f"   {line}" for line in options_as_text(question)]
    cells = [_folded(lines, call)]
    if first.observe:
        quoted = (f"> {line}".rstrip() for line in f"**Predict.** {first.stem}".splitlines())
        cells.insert(0, _markdown("\n".join(quoted), metadata={"tags": ["predict"]}))
    cells[0].id = first.anchor
    yield from cells


def _revealing(question: Question, solved: bool) -> NotebookNode:
    arguments = f'"{question.lesson}",\n"{question.name}",\n{question.observe},'
    call = f"lab.reveal(\n{textwrap.indent(arguments, '    ')}\n)"
    if solved:
        held = "with lab.claim():\n    assert revealed.as_expected, revealed.observed"
        call = f"revealed = {call}\n{held}\nrevealed"
    cell = _folded(["Run this cell to see whether your prediction was right."], call)
    cell.metadata.tags = ["answer", *["nbval-ignore-output"] * question.varies]
    return cell


def _folded(comments: list[str], code: str) -> NotebookNode:
    lines = (part for line in comments for part in _wrapped(line))
    text = "\n".join([*(f"# {line}".rstrip() for line in lines), code])
    return _code(text, metadata={"jupyter": {"source_hidden": True}})


def _markdown(text: str, **fields: object) -> NotebookNode:
    """nbformat's own makers check each cell against the schema, and `new_notebook` does so again."""
    usual = {"cell_type": "markdown", "id": "", "source": text, "metadata": {}}
    cell: NotebookNode = nbformat.from_dict(usual | fields)
    return cell


def _code(text: str, **fields: object) -> NotebookNode:
    return _markdown(text, cell_type="code", outputs=[], execution_count=None, **fields)


def _wrapped(line: str) -> list[str]:
    indent = " " * (len(line) - len(line.lstrip()) + 3)
    return textwrap.wrap(line, 96, subsequent_indent=indent) or [""]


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
    _validate_questions(lesson)
    stubs = [_exercise_in(lesson, cell) for cell in lesson.cells if "stub" in cell.tags]
    if stubs != (checks := [exercise.name for exercise in lesson.exercises]):
        raise LabError(
            f"{lesson.folder}: lesson.py has stubs for {stubs}, but checks.py has {checks}. "
            "They must be the same, in the same order."
        )


def _validate_questions(lesson: Lesson) -> None:
    questions, awaited = lesson.questions, list[str]()
    for cell in lesson.cells:
        for tag in {"observe", "answer"}.intersection(cell.tags):
            if not awaited or awaited.pop() != tag:
                raise cell.mistake(f"an {tag!r} cell belongs after a prediction's experiment.")
        if "predict" in cell.tags:
            awaited = ["answer", "observe"]
        if (question := questions.get(cell.name)) and not question.is_number:
            longest = max(len(option.text) for option in question.options if not option.right)
            if len(question.right.text) > longest * 1.2 + 4:
                raise cell.mistake("its right option stands out by its length. Even them up.")


def _parsed(cell: Cell) -> ast.Module:
    try:
        with contextlib.suppress(SyntaxError):  # only a %magic or a !command needs the slow way
            return ast.parse(cell.text)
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
