"""Verdicts, hints, solutions and the course map."""

import contextlib
import html
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab.errors import LabError
from lab.grading.verdict import Verdict
from lab.views.base import LiveView, View
from lab.views.markup import AMBER, BLUE, GREEN, GREY, RED, card, code, table
from lab.views.timeline import TimelinePicture
from lab.waiting import in_background

_LOOKS = {
    "passed": ("✔", GREEN),
    "wrong": ("✘", RED),
    "crashed": ("✘", RED),
    "timed out": ("⧖", AMBER),
    "not attempted": ("○", GREY),
}


class VerdictView(Verdict, View):
    def static(self) -> dict[str, Any]:
        mark, colour = _LOOKS[self.status]
        prose, gap, details = self.message.partition("\n\n")
        body = "".join(f"<div>{inline(line)}</div>" for line in prose.splitlines())
        if gap:
            body += f'<div style="margin-top:6px">{code(details)}</div>'
        if self.timeline:
            body += f"<div>{TimelinePicture(self.timeline).page()}</div>"
        return {"text/html": card(f"{mark} {self.exercise}: {self.status}", body, colour)}


@dataclass(frozen=True, repr=False)
class Hints(View):
    exercise: str
    shown: Sequence[str]
    total: int

    def __repr__(self) -> str:
        return "\n".join([*self._lines(), self._next()])

    def static(self) -> dict[str, Any]:
        body = "".join(f"<div>{inline(line)}</div>" for line in [*self._lines(), self._next()])
        return {"text/html": card(f"Hints for {self.exercise}", body, BLUE)}

    def _lines(self) -> list[str]:
        return [f"Hint {n} of {self.total}: {hint}" for n, hint in enumerate(self.shown, start=1)]

    def _next(self) -> str:
        if len(self.shown) < self.total:
            return "Run this again for the next hint."
        return f"That was the last. `lab.solution({self.exercise})` shows an answer, and why."


@dataclass(frozen=True, repr=False)
class Solution(View):
    code: str
    why: str

    def __repr__(self) -> str:
        return f"{self.code}\n\n{self.why}"

    def static(self) -> dict[str, Any]:
        return {"text/markdown": f"```python\n{self.code}\n```\n\n{self.why}"}


@dataclass(frozen=True)
class Stop:
    """One lesson on the course map, with whether each of its exercises has been passed."""

    lesson: str
    title: str
    exercises: dict[str, bool]
    note: str = ""

    def marks(self) -> list[str]:
        marks = [f"{'✔' if done else '○'} {name}" for name, done in self.exercises.items()]
        return [*marks, self.note] if self.note else marks


class Progress(LiveView):
    """The course map. Displayed, it is read again whenever a kernel changes the progress `file`."""

    def __init__(self, read: Callable[[], Sequence[Stop]], file: Path) -> None:
        self._read, self._file = read, file
        self.lessons = read()

    def make_widget(self) -> Any:
        import ipywidgets

        page = ipywidgets.HTML(self.page())

        def version() -> int:
            return self._file.stat().st_mtime_ns if self._file.exists() else 0

        def follow(shown: int) -> None:
            while True:
                time.sleep(0.5)
                if shown != (shown := version()):
                    with contextlib.suppress(LabError):  # a check reports a damaged file
                        self.lessons = self._read()
                        page.value = self.page()

        in_background("course map", follow, version())
        return page

    @property
    def passed(self) -> int:
        return sum(sum(stop.exercises.values()) for stop in self.lessons)

    @property
    def total(self) -> int:
        return sum(len(stop.exercises) for stop in self.lessons)

    def __repr__(self) -> str:
        lines = (f"{s.lesson[:2]} {s.title}\n     {'  '.join(s.marks())}" for s in self.lessons)
        return "\n".join([self._heading(), *lines])

    def static(self) -> dict[str, Any]:
        rows = (
            (
                f'<a href="{stop.lesson}.ipynb">{stop.lesson[:2]} {html.escape(stop.title)}</a>',
                " &nbsp; ".join(mark.replace(" ", "&nbsp;") for mark in stop.marks()),
            )
            for stop in self.lessons
        )
        body = table(("Lesson", "Exercises (✔ passed, ○ not yet)"), rows)
        return {"text/html": card(self._heading(), body, GREEN)}

    def _heading(self) -> str:
        return f"{self.passed} of {self.total} exercises passed"


def inline(line: str) -> str:
    """Escape a line, then set its leading label in bold and its `quoted` spans as code."""
    line = re.sub(r"`([^`]+)`", r"<code>\1</code>", html.escape(line))
    line = re.sub(
        r"^(Cause|Evidence|Repair|Alert|Situation|Fault|Count|Expected|What happened|Think|Hint \d of \d):",
        r"<b>\g<0></b>",
        line,
    )
    return line.replace("$", "<span>$</span>")  # two bare dollars would be typeset as maths
