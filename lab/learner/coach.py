"""Checks, hints and solutions as the learner meets them: one path for every task, noted in progress."""

import contextlib
from collections import Counter
from collections.abc import Callable
from typing import Any

from lab import settings
from lab.course import catalog
from lab.errors import LabError
from lab.grading.task import Task
from lab.grading.verdict import Verdict
from lab.learner import answers, in_kernel, progress
from lab.servers import docker_engine
from lab.views.feedback import Hints, Progress, Solution, Stop
from lab.views.verdict import VerdictView

# Called with every verdict. The notebook tests listen here.
observers: list[Callable[[VerdictView], object]] = []

_hints_shown: Counter[str] = Counter()


def check(answer: Callable[..., Any]) -> VerdictView:
    exercise, _ = catalog.exercise(answer)
    if not callable(answer):
        raise LabError(f"Pass the function itself, without quotes: lab.check({exercise.name}).")
    verdict = exercise.grade(answer)
    try:
        answers.save(answer, verdict)
    except (LabError, OSError) as error:
        verdict = verdict.adding(f"Your answer was not saved in answers/. {error}")
    return report(verdict)


def report(verdict: Verdict, counts: bool = True) -> VerdictView:
    try:
        if counts and not in_kernel.is_carrying_on():
            progress.record(verdict)
    except (LabError, OSError) as error:
        verdict = verdict.adding(f"This result was not saved. {error}")
    view = VerdictView(**vars(verdict))
    for observer in observers:
        observer(view)
    return view


def hint(task: Task) -> Hints:
    _hints_shown[task.name] += 1
    shown = task.hints[: _hints_shown[task.name]]
    note_help(task, hints=len(shown))
    return Hints(task, shown)


def solution(answer: object) -> Solution:
    exercise, lesson = catalog.exercise(answer)
    code, why = (lesson.part_of(exercise.name, tag) for tag in ("solution", "why"))
    if not code:
        raise LabError(f"This copy of the course has no solution to {exercise.name}.")
    note_help(exercise, solution=True)
    return Solution(code.text, why.text if why else "")


def note_help(task: Task, hints: int = 0, solution: bool = False) -> None:
    """Help is given even when it cannot be noted. The next check reports the trouble."""
    with contextlib.suppress(LabError, OSError), progress.changing(task.name) as standing:
        standing.hints = max(standing.hints, hints)
        standing.solution_seen |= solution


def passed() -> set[str]:
    standings = progress.load() if settings.records_progress() else {}
    return {name for name, standing in standings.items() if standing.passed}


def course_map() -> Progress:
    return Progress(_stops, progress.path())


def _stops() -> list[Stop]:
    done, stops = passed(), []
    for lesson, tasks in catalog.tasks().items():
        note = ""
        if "docker" in lesson.needs and settings.records_progress() and docker_engine.trouble():
            tasks, note = [task for task in tasks if task.name in done], "(needs Docker)"
        stops.append(Stop(lesson, {task.label: task.name in done for task in tasks}, note))
    return stops
