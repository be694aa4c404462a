"""Hints, solutions and the course map."""

import contextlib
import html
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab.course.lesson import Lesson
from lab.errors import LabError
from lab.grading.task import Task
from lab.views.base import LiveView, View
from lab.views.markup import BLUE, GREEN, card, paragraphs, table
from lab.waiting import in_background


@dataclass(frozen=True, repr=False)
class Hints(View):
    task: Task
    shown: Sequence[str]

    def __repr__(self) -> str:
        return "\n".join(f"{label}: {text}" if label else text for label, text in self._lines())

    def static(self) -> dict[str, Any]:
        return {"text/html": card(f"Hints for {self.task.label}", paragraphs(self._lines()), BLUE)}

    def _lines(self) -> list[tuple[str, str]]:
        total = len(self.task.hints)
        last = f"There are no more. `{self.task.giving_up}` shows an answer, and why."
        return [
            *((f"Hint {n} of {total}", hint) for n, hint in enumerate(self.shown, start=1)),
            ("", "Run this again for the next hint." if len(self.shown) < total else last),
        ]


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

    lesson: Lesson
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
        lines = (
            f"{s.lesson.number} {s.lesson.title}\n     {'  '.join(s.marks())}" for s in self.lessons
        )
        return "\n".join([self._heading(), *lines])

    def static(self) -> dict[str, Any]:
        rows = (
            (
                f'<a href="{stop.lesson.name}.ipynb">{stop.lesson.number} {html.escape(stop.lesson.title)}</a>',
                " &nbsp; ".join(mark.replace(" ", "&nbsp;") for mark in stop.marks()),
            )
            for stop in self.lessons
        )
        body = table(("Lesson", "Exercises (✔ passed, ○ not yet)"), rows)
        return {"text/html": card(self._heading(), body, GREEN)}

    def _heading(self) -> str:
        return f"{self.passed} of {self.total} exercises passed"
