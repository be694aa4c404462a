"""Turns a solved notebook into one to read: the learner's lesson, with every answer folded.

It works on plain JSON, since importing nbformat takes longer than all the rest.
"""

import base64
import html
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import nh3
from markdown_it import MarkdownIt

from lab import settings
from lab.course.lesson import HINTS_KEPT, Lesson, numbered
from lab.course.notebook import cells, text
from lab.errors import LabError
from lab.views.markup import markdown

Json = dict[str, Any]

_RECORDED = (
    '<p class="recorded">This page is a recording of a real run. Where it asks you to type, press '
    'or run something, that works when you <a href="index.md">take the course in JupyterLab</a>.</p>'
)
_NOT_THE_LESSON = r"(?s)#.*\n%env LAB_PROGRESS=off|Next: \[.*\.ipynb\)\."
_SHOWS_AN_ANSWER = r"\.(solution|hint|post_mortem|recipe)\([^()]*\)(?!\.code)"
_PICTURES = ("image/svg+xml", "image/gif", "image/jpeg", "image/png")
_MARKDOWN = MarkdownIt().disable("inline")
_BALANCED = nh3.Cleaner(
    attributes={**nh3.ALLOWED_ATTRIBUTES, "*": {"style"}, "details": {"open"}},
    url_schemes={"http", "https", "data"},
    link_rel=None,
)


def notebook(lesson: Lesson, solutions: bool, course_map: str) -> bytes:
    """`course_map` is Markdown, to stand in for the map of a learner's progress."""
    try:
        heading, *stored = cells(lesson.solution)
    except (FileNotFoundError, ValueError, KeyError) as error:
        raise _unbuilt(lesson, "is missing or damaged") from error
    title, _, opening = text(heading).partition("\n")
    stored = [
        it
        for it in stored
        if not (_tags(it) & {"claim", "why"} or re.fullmatch(_NOT_THE_LESSON, text(it)))
    ]
    page = [_prose(title), _raw(_RECORDED), _prose(opening)]
    page += _cells(lesson, stored, solutions, course_map)
    about = {"language_info": {"name": "python", "pygments_lexer": "ipython3"}}
    whole = {"cells": page, "metadata": about, "nbformat": 4, "nbformat_minor": 4}
    return json.dumps(whole).encode()


def _cells(lesson: Lesson, stored: list[Json], solutions: bool, course_map: str) -> Iterator[Json]:
    spoiling = [_SHOWS_AN_ANSWER]  # the output of code that matches one of these may be an answer
    experiment: list[Json] | None = None  # the outputs since a prediction was asked for
    in_result = False  # what follows a result builds on it, so it goes in the same fold
    for cell in stored:
        tags, source, outputs = _tags(cell), text(cell), cell.get("outputs", [])
        is_form = cell["metadata"].get("jupyter", {}).get("source_hidden")
        if in_result and cell["cell_type"] != "code" and "predict" not in tags:
            moral, source = _cut_at_heading(source)
            yield _prose(moral)
            if not source:
                continue
        if in_result and (cell["cell_type"] != "code" or "solution" in tags or is_form):
            yield _raw("</details>")
            in_result = False
        if cell["id"] == "map":
            yield _prose(course_map)
        elif cell["cell_type"] != "code":
            experiment = [] if "predict" in tags else experiment
            yield _prose(source)
        elif "solution" in tags:
            spoiling.append(rf"\b{cell['metadata']['exercise']}\b")
            yield from _exercise(lesson, cell, solutions)
        elif "answer" in tags:
            answer = _code("", [*(experiment or ()), *map(_unfolded, outputs)])
            yield from _fold("Show the result, and what follows from it", answer)[:-1]
            experiment, in_result = None, True
        elif is_form:
            yield _code("", outputs)
        elif experiment is not None:
            experiment += outputs
            yield _code(source)
        elif outputs and re.search("|".join(spoiling), source):
            yield _code(source)
            if solutions:
                yield from _fold("Show the output, which uses our solution", _code("", outputs))
        else:
            yield _code(source, outputs)
    if in_result:
        yield _raw("</details>")


def _cut_at_heading(prose: str) -> tuple[str, str]:
    lines, tokens = prose.split("\n"), _MARKDOWN.parse(prose)
    starts = (it.map[0] for it in tokens if it.type == "heading_open" and it.map and not it.level)
    at = next(starts, len(lines))
    return "\n".join(lines[:at]), "\n".join(lines[at:])


def _exercise(lesson: Lesson, solved: Json, solutions: bool) -> Iterator[Json]:
    name = solved["metadata"]["exercise"]
    stub, hints, why = (lesson.part_of(name, tag) for tag in ("stub", "hints", "why"))
    if not (stub and hints and why):
        raise _unbuilt(lesson, f"solves {name}, which its source does not set")
    yield _code(f"{stub.text}\n\n\nlab.check({name})")
    # Hints and reasons are rendered as in the lab, so that no heading in them ends their fold.
    for number, hint in enumerate(numbered(hints)[: None if solutions else HINTS_KEPT], start=1):
        yield from _fold(f"Hint {number}", _raw(markdown(hint)))
    if solutions:
        answer = _code(text(solved), solved["outputs"]), _raw(markdown(why.text))
        yield from _fold("Show our solution", *answer)


def _tags(cell: Json) -> set[str]:
    return set(cell["metadata"].get("tags", ()))


def _fold(label: str, *inside: Json) -> list[Json]:
    return [_raw(f'<details class="fold"><summary>{label}</summary>'), *inside, _raw("</details>")]


def _prose(source: str) -> Json:
    """Unlike Jupyter, MyST takes an opening --- for settings, and ```{name} for a directive."""
    source = "\n" + re.sub(r"(?m)^([ >]*(?:```+|~~~+)) *\{.*", r"\1", source)
    return {"cell_type": "markdown", "source": source, "metadata": {}}


def _raw(page: str) -> Json:
    return {"cell_type": "raw", "source": page, "metadata": {"format": "text/html"}}


def _code(source: str, outputs: Sequence[Json] = ()) -> Json:
    return {
        "cell_type": "code",
        "source": source or "...",  # myst-nb leaves out an empty cell, outputs and all
        "metadata": {"tags": [] if source else ["remove-input"]},
        "outputs": list(map(_still, outputs)),
        "execution_count": None,
    }


def _unfolded(answer: Json) -> Json:
    """It has a fold of its own, and one is enough."""
    if page := "".join(answer.get("data", {}).get("text/html", "")):
        page = re.sub(r"<details>.*?</summary>", "<div>", page, count=1)
        answer["data"]["text/html"] = page.replace("</details>", "</div>")
    return answer


def _still(output: Json) -> Json:
    """As HTML that closes all that it opens, with words for each picture, or else as text."""
    if "data" not in output:
        return output
    kinds = ("text/plain", "text/markdown", "text/html", *_PICTURES)
    data = {kind: "".join(output["data"][kind]) for kind in kinds if kind in output["data"]}
    words = data.get("text/plain", "")
    page = data.get("text/html") or markdown(data.get("text/markdown", ""))
    if drawing := data.get("image/svg+xml"):
        data["image/svg+xml"] = base64.b64encode(drawing.encode()).decode()
    for kind in (it for it in _PICTURES if it in data):
        about = {"alt": words, **output["metadata"].get(kind, {})}
        said = (f'{it}="{html.escape(str(about[it]))}"' for it in ("alt", "width") if it in about)
        page = f'<img src="data:{kind};base64,{data[kind]}" {" ".join(said)}>'
    still = {"text/html": _BALANCED.clean(page)} if page else {"text/plain": words}
    return {"output_type": "display_data", "data": still, "metadata": {}}


def _unbuilt(lesson: Lesson, trouble: str) -> LabError:
    return LabError(
        f"The site shows the outputs in {lesson.solution}, which {trouble}. "
        f"`{settings.COMMAND} build {lesson.name}` writes it, if you have the solutions' source."
    )
