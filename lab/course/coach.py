"""Checks, hints and solutions as the learner meets them, noted in their progress."""

import contextlib
from collections import Counter
from collections.abc import Callable
from typing import Any

from lab import exercises, settings
from lab.course import answers, outline
from lab.errors import LabError
from lab.grading import progress
from lab.grading.verdict import Verdict
from lab.outages.outage import SCENARIOS
from lab.servers import docker_engine
from lab.views.feedback import Hints, Progress, Solution, Stop, VerdictView

_hints_shown: Counter[str] = Counter()


def check(answer: Callable[..., Any]) -> VerdictView:
    exercise = exercises.find(answer)
    if not callable(answer):
        raise LabError(f"Pass the function itself, without quotes: lab.check({exercise.name}).")
    verdict = exercise.grade(answer)
    try:
        answers.save(answer, verdict)
    except (LabError, OSError) as error:
        verdict = verdict.adding(f"Your answer was not saved in answers/. {error}")
    return noted(verdict)


def noted(verdict: Verdict) -> VerdictView:
    try:
        progress.record(verdict)
    except (LabError, OSError) as error:
        verdict = verdict.adding(f"This result was not saved. {error}")
    return VerdictView(**vars(verdict))


def hint(answer: object) -> Hints:
    exercise = exercises.find(answer)
    _hints_shown[exercise.name] += 1
    shown = exercise.hints[: _hints_shown[exercise.name]]
    note_help(exercise.name, hints=len(shown))
    return Hints(exercise.name, shown, len(exercise.hints))


def solution(answer: object) -> Solution:
    exercise = exercises.find(answer)
    note_help(exercise.name, solution=True)
    code, why = (
        outline.part(settings.SOLUTIONS, exercise.lesson, tag, exercise.name)
        for tag in ("solution", "why")
    )
    return Solution(code, why)


def note_help(name: str, hints: int = 0, solution: bool = False) -> None:
    """Help is given even when it cannot be noted. The next check reports the trouble."""
    with contextlib.suppress(LabError, OSError), progress.changing(name) as standing:
        standing.hints = max(standing.hints, hints)
        standing.solution_seen |= solution


def tasks(lesson: str) -> list[str]:
    """The names under which progress keeps a lesson's exercises, and its incidents."""
    names = [name for name, each in exercises.catalog().items() if each.lesson == lesson]
    return names + [f"incident {name}" for name in SCENARIOS if lesson == "14_incident_room"]


def course_map() -> Progress:
    return Progress(_stops, progress.path())


def _stops() -> list[Stop]:
    standings = progress.load() if settings.records_progress() else {}
    passed = {name for name, standing in standings.items() if standing.passed}
    stops = []
    for lesson in outline.lessons():
        names, note = tasks(lesson), ""
        needs_docker = outline.needs_docker(outline.cells(settings.LESSONS, lesson))
        if needs_docker and settings.records_progress() and docker_engine.trouble():
            names, note = [name for name in names if name in passed], "(needs Docker)"
        marks = {name.removeprefix("incident "): name in passed for name in names}
        stops.append(Stop(lesson, outline.title(lesson), marks, note))
    return stops
