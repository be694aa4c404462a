"""Where a learner stands, lesson by lesson."""

import html
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from lab.course import estimate
from lab.course.lesson import Lesson
from lab.views.card import link
from lab.views.markup import counted, table


@dataclass(frozen=True)
class Stop:
    """One lesson, with whether each exercise and incident is passed, and how its questions went."""

    lesson: Lesson
    exercises: dict[str, bool]
    incidents: dict[str, bool]
    answered: int
    missed: int
    touched: str  # the time of the latest attempt or answer
    note: str = ""

    @property
    def name(self) -> str:
        return f"{self.lesson.number} {self.lesson.title}"

    @property
    def short_name(self) -> str:
        return self.name.partition(":")[0]

    def is_finished(self, core_only: bool) -> bool:
        tasks = [*self.exercises.values(), *self.incidents.values()]
        return all(tasks[:1] if core_only else tasks) and bool(tasks or self.note or self.touched)

    def marks(self) -> list[str]:
        tasks = self.exercises | self.incidents
        marks = [f"{'✔' if done else '○'} {name}" for name, done in tasks.items()]
        return [*marks, self.note] if self.note else marks

    def questions(self) -> str:
        total = len(self.lesson.questions)
        to_review = f", {self.missed} to review" * bool(self.missed)
        return f"{self.answered} of {total}{to_review}" if total else ""


def totals(stops: Sequence[Stop]) -> str:
    exercises = [done for stop in stops for done in stop.exercises.values()]
    incidents = [done for stop in stops for done in stop.incidents.values()]
    questions = sum(len(stop.lesson.questions) for stop in stops)
    counts = (
        (sum(exercises), len(exercises), "exercise", "passed"),
        (sum(stop.answered for stop in stops), questions, "question", "answered"),
        (sum(incidents), len(incidents), "incident", "solved"),
    )
    parts = (f"{done} of {counted(of, noun)} {verb}" for done, of, noun, verb in counts if of)
    return ", ".join(parts)


def marks(stop: Stop) -> str:
    return " ".join(map(_unbroken, stop.marks()))


def lessons(stops: Sequence[Stop], route: Collection[str]) -> str:
    """`route` holds the names of the lessons to mark."""
    rows = (
        (
            f"<b>▸ {name}</b>" if stop.lesson.name in route else name,
            _unbroken(f"{minutes.core} / {minutes.whole}"),
            marks(stop),
            _unbroken(stop.questions()),
        )
        for stop in stops
        for name in [link(stop.short_name, stop.lesson.notebook.name)]
        for minutes in [estimate.of(stop.lesson)]
    )
    first = "Lesson (▸ on your route)" if route else "Lesson"
    tasks = "Exercises and incidents (✔ passed, ○ not yet)"
    return table(
        (first, "Minutes: core\N{NO-BREAK SPACE}/\N{NO-BREAK SPACE}whole", tasks, "Questions"), rows
    )


def _unbroken(text: str) -> str:
    return f'<span style="white-space:nowrap;margin-right:0.8em">{html.escape(text)}</span>'
