"""Turns a solved notebook into one to read: the learner's lesson, with every answer folded."""

import html
import re
from collections.abc import Iterator, Sequence
from typing import Any

import nbformat
import nh3
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output, new_raw_cell

from lab import settings
from lab.authoring.notebooks import NO_PROGRESS
from lab.course.lesson import HINTS_KEPT, Lesson, numbered
from lab.errors import LabError
from lab.views.markup import markdown

_RECORDED = (
    '<p class="recorded">This page shows a real run of the lesson. To type in its consoles, press '
    'its buttons and have your answers checked, <a href="index.md">run the course</a>.</p>'
)
_SHOWS_AN_ANSWER = r"\.(solution|hint|post_mortem|recipe)\([^()]*\)(?!\.code)"
_PICTURES = ("image/png", "image/jpeg")
_ALLOWED = nh3.Cleaner(
    attributes={**nh3.ALLOWED_ATTRIBUTES, "*": {"style"}, "details": {"open"}},
    url_schemes={"http", "https", "data"},
    link_rel=None,
)


def notebook(lesson: Lesson, solutions: bool, course_map: str) -> bytes:
    """`course_map` is Markdown, to stand in for the map of a learner's progress."""
    try:
        stored = nbformat.read(lesson.solution, as_version=4)
    except (FileNotFoundError, ValueError) as error:
        raise _unbuilt(lesson, "is missing or damaged") from error
    heading, *cells = _cells(lesson, stored.cells, solutions, course_map)
    title, _, opening = heading.source.partition("\n")
    cells = [new_markdown_cell(title), _raw(_RECORDED), new_markdown_cell(opening), *cells]
    for number, cell in enumerate(cells):
        cell.id = str(number)
    language = {"name": "python", "pygments_lexer": "ipython3"}
    page = new_notebook(cells=cells, metadata={"language_info": language})
    return str(nbformat.writes(page)).encode()


def _cells(
    lesson: Lesson, stored: Sequence[NotebookNode], solutions: bool, course_map: str
) -> Iterator[NotebookNode]:
    spoiling = [_SHOWS_AN_ANSWER]  # the output of code that matches one of these may be an answer
    experiment: list[NotebookNode] | None = None  # the outputs since a prediction was asked for
    for cell, following in zip(stored, [*stored[1:], None], strict=True):
        tags = set(cell.metadata.get("tags", ()))
        if tags & {"claim", "why"} or cell.source == NO_PROGRESS:
            continue
        if cell.id == "map":
            yield new_markdown_cell(course_map)
        elif cell.cell_type != "code":
            experiment = [] if "predict" in tags else experiment
            if following or not cell.source.startswith("Next: ["):  # the theme has its own
                yield new_markdown_cell(cell.source)
        elif "solution" in tags:
            spoiling.append(rf"\b{cell.metadata.exercise}\b")
            yield from _exercise(lesson, cell, solutions)
        elif "answer" in tags:
            answer = _shown([*(experiment or ()), *map(_unfolded, cell.outputs)])
            yield from _fold("Show what happened, and the answer", answer)
            experiment = None
        elif cell.metadata.get("jupyter", {}).get("source_hidden"):  # a form, as its still
            yield _shown(cell.outputs)
        elif experiment is not None:
            experiment += cell.outputs
            yield new_code_cell(cell.source)
        elif cell.outputs and re.search("|".join(spoiling), cell.source):
            yield new_code_cell(cell.source)
            if solutions:
                yield from _fold("Show the output, which uses our solution", _shown(cell.outputs))
        else:
            yield _shown(cell.outputs, cell.source)


def _exercise(lesson: Lesson, solved: NotebookNode, solutions: bool) -> Iterator[NotebookNode]:
    name = solved.metadata.exercise
    stub, hints, why = (lesson.part_of(name, tag) for tag in ("stub", "hints", "why"))
    if not (stub and hints and why):
        raise _unbuilt(lesson, f"solves {name}, which its source does not set")
    yield new_code_cell(f"{stub.text}\n\n\nlab.check({name})")
    for number, hint in enumerate(numbered(hints)[: None if solutions else HINTS_KEPT], start=1):
        yield from _fold(f"Hint {number}", _raw(markdown(hint)))
    if solutions:
        answer = _shown(solved.outputs, solved.source), _raw(markdown(why.text))
        yield from _fold("Show our solution", *answer)


def _fold(label: str, *cells: NotebookNode) -> Iterator[NotebookNode]:
    yield _raw(f'<details class="fold"><summary>{label}</summary>')
    yield from cells
    yield _raw("</details>")


def _raw(page: str) -> NotebookNode:
    cell: NotebookNode = new_raw_cell(page, metadata={"format": "text/html"})
    return cell


def _shown(outputs: Sequence[NotebookNode], code: str = "") -> NotebookNode:
    metadata = {"tags": [] if code else ["remove-input"]}
    cell: NotebookNode = new_code_cell(code, outputs=list(map(_still, outputs)), metadata=metadata)
    return cell


def _unfolded(answer: NotebookNode) -> NotebookNode:
    """It has a fold of its own, and one is enough."""
    if page := answer.get("data", {}).get("text/html"):
        page = re.sub(r"<details>.*?</summary>", "<div>", page, count=1)
        answer.data["text/html"] = page.replace("</details>", "</div>")
    return answer


def _still(output: NotebookNode) -> Any:
    """With no widget, script or control, and with words for each picture."""
    if "data" not in output:
        return output
    data, words = output.data, output.data.get("text/plain", "")
    page = data.get("text/html")
    for kind in (it for it in _PICTURES if it in data):
        about = {"alt": words, **output.metadata.get(kind, {})}
        about = {key: html.escape(str(about[key])) for key in ("alt", "width") if key in about}
        attributes = " ".join(f'{key}="{value}"' for key, value in about.items())
        page = f'<img src="data:{kind};base64,{data[kind]}" {attributes}>'
    still = {"text/html": _ALLOWED.clean(page)} if page else {"text/plain": words}
    return new_output("display_data", still)


def _unbuilt(lesson: Lesson, trouble: str) -> LabError:
    return LabError(
        f"The site shows the outputs in {lesson.solution}, which {trouble}. "
        f"`{settings.COMMAND} build {lesson.name}` writes it, if you have the solutions' source."
    )
