"""Everything in the courses that are loaded: ours, and those that LAB_COURSES names."""

import difflib
import functools
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from lab import settings
from lab.course import manifest
from lab.course.lesson import Lesson
from lab.course.manifest import Course
from lab.errors import LabError
from lab.grading.exercise import Exercise
from lab.grading.task import Task
from lab.incidents.incident import Incident

T = TypeVar("T")

_read = functools.cache(manifest.read)


def courses() -> list[Course]:
    return [_read(folder) for folder in dict.fromkeys([settings.COURSE, *settings.courses()])]


def whole_folders() -> list[Path]:
    """The folders of the further courses, each built and complete, to be copied elsewhere."""
    for course in (further := courses()[1:]):
        home = course.folders.source
        if not all(place.is_relative_to(home) for place in vars(course.folders).values()):
            raise LabError(
                f"{home / 'course.toml'}: its [folders] must be inside it, to be copied."
            )
        for built in (path for it in course.lessons for path in (it.notebook, it.solution)):
            if not built.exists():
                raise LabError(f"{built} is missing. Run `{settings.COMMAND} build`.")
    return [course.folders.source for course in further]


def lessons() -> list[Lesson]:
    """In order. No code of a course is run for this."""
    found = [lesson for course in courses() for lesson in course.lessons]
    _by_name("lesson", ((it.name, it, it.folders.source / "course.toml") for it in found))
    return found


def lesson(wanted: str) -> Lesson:
    """The lesson that a number, a name, a file name or a folder stands for."""
    stem = Path(wanted).stem
    exact = [it for it in lessons() if it.name == stem]
    found = exact or [
        it for it in lessons() if {stem, stem.zfill(len(it.number))} & set(it.name.split("_", 1))
    ]
    if len(found) == 1:
        return found[0]
    names = ", ".join(it.name for it in found or lessons())
    trouble = "is more than one lesson" if found else "is no lesson"
    elsewhere = "" if found else " Further courses are named in LAB_COURSES."
    raise LabError(f"There {trouble} {wanted!r}. The lessons are: {names}.{elsewhere}")


def exercises(mentioning: str = "") -> dict[str, tuple[Exercise, Lesson]]:
    """With `mentioning`, only the checks whose text has that word are loaded."""
    return _by_name(
        "exercise",
        (
            (each.name, (each, it), it.folder / "checks.py")
            for it in lessons()
            if mentioning.casefold() in it.text_of_checks.casefold()
            for each in it.exercises
        ),
    )


def exercise(answer: object) -> tuple[Exercise, Lesson]:
    """The exercise that a function, a class or a name stands for, and its lesson."""
    name = answer if isinstance(answer, str) else getattr(answer, "__name__", None)
    if name is None:
        raise LabError(
            f"Pass the function itself, with no parentheses after its name. This is of the "
            f"type {type(answer).__name__}."
        )
    if name not in (known := exercises(name)) and name not in (known := exercises()):
        nearest = difflib.get_close_matches(name, known, n=1, cutoff=0.7)
        guess = (
            f"Did you mean {nearest[0]}?"
            if nearest
            else "If it is from another course, name that course's folder in LAB_COURSES."
        )
        raise LabError(f"No exercise is called {name!r}. Keep the name that the stub has. {guess}")
    return known[name]


def incidents() -> dict[str, type[Incident]]:
    """Every incident by its id, demonstrations included."""
    return _by_name(
        "incident",
        (
            (name, it.incidents[name], it.folders.source / "course.toml")
            for it in lessons()
            for name in (*it.incident_ids, *it.demonstrations)
        ),
    )


def incidents_to_solve() -> list[str]:
    return [name for it in lessons() for name in it.incident_ids]


def tasks() -> dict[Lesson, list[Task]]:
    """What each lesson has that counts for progress."""
    exercises(), incidents()
    return {it: it.tasks for it in lessons()}


def _by_name(kind: str, things: Iterable[tuple[str, T, Path]]) -> dict[str, T]:
    """Progress and the workspace go by name, on file systems that may ignore letter case."""
    found: dict[str, T] = {}
    files: dict[str, Path] = {}
    for name, thing, file in things:
        if other := files.get(name.casefold()):
            place = "twice" if other == file else f"here and in {other}"
            raise LabError(f"{file}: the {kind} {name!r} is {place}. Give each a name of its own.")
        found[name], files[name.casefold()] = thing, file
    return found
