"""How long a lesson takes, worked out from its source. docs/writing-a-lesson.md gives the rates."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass

from lab.course.lesson import Lesson, defines
from lab.course.source import Cell

FURTHER = re.compile(r"^## Going further$", re.MULTILINE)
RECAP = re.compile(r"^## Recap$", re.MULTILINE)

WORDS_A_MINUTE, LINES_A_MINUTE = 180, 12
QUESTION, REQUIREMENT, FURTHER_REQUIREMENT, INCIDENT = 0.5, 1, 2, 10  # minutes, besides reading
PLAY = 2  # minutes, for a cell that has controls to try or a drill to watch
STEP = 5

_PLAYS = re.compile(
    r"lab\.(chat|drill|show\.(bucket|explore|failover|key_events|pattern_playground|permissions"
    r"|polling|slots))\(|= lab\.web\("
)
_UNREAD = {"claim", "observe", "hints", "solution", "why"}


@dataclass(frozen=True)
class Estimate:
    """Minutes. The core leaves out the incidents, and all from "Going further" to the recap."""

    core: int
    whole: int


@functools.cache
def of(lesson: Lesson) -> Estimate:
    core, whole, is_core = 0.0, float(for_incidents(lesson)), True
    for cell in lesson.cells:
        if not cell.is_code:
            is_core = bool(RECAP.search(cell.text) or (is_core and not FURTHER.search(cell.text)))
        minutes = _minutes(lesson, cell, is_core)
        core, whole = core + minutes * is_core, whole + minutes
    return Estimate(*(STEP * max(1, round(minutes / STEP)) for minutes in (core, whole)))


def for_incidents(lesson: Lesson) -> int:
    return INCIDENT * len(lesson.incident_ids)


def total(lessons: Iterable[Lesson], cores: bool) -> int:
    return sum(it.core if cores else it.whole for it in map(of, lessons))


def in_words(minutes: int) -> str:
    hours, rest = divmod(minutes, 60)
    return " ".join([f"{hours} h"] * bool(hours) + [f"{rest} min"] * bool(rest or not hours))


def _minutes(lesson: Lesson, cell: Cell, is_core: bool) -> float:
    if _UNREAD.intersection(cell.tags):
        return 0
    if "stub" in cell.tags:
        asked = sum(len(it.requirements) for it in lesson.exercises if defines(cell, it.name))
        return asked * (REQUIREMENT if is_core else FURTHER_REQUIREMENT)
    if cell.is_code:
        lines = sum(bool(line.strip()) for line in cell.text.splitlines())
        return lines / LINES_A_MINUTE + PLAY * bool(_PLAYS.search(cell.text))
    return len(cell.text.split()) / WORDS_A_MINUTE + QUESTION * bool(cell.name)
