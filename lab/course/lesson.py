"""One lesson's folder, and the incidents that belong to it. Each file is read when first needed."""

import functools
import inspect
import re
from dataclasses import dataclass
from pathlib import Path

from lab.course import modules, question, source
from lab.course.needs import unmet
from lab.course.source import Cell
from lab.errors import LabError
from lab.grading.exercise import Exercise
from lab.grading.task import Task
from lab.incidents.incident import Incident

HINTS_KEPT = 2  # without solutions: a nudge and a method, and not "nearly the answer"


@dataclass(frozen=True)
class Folders:
    """Where a course's files are. `includes` is where `# include` looks."""

    source: Path
    lessons: Path
    solutions: Path
    includes: Path

    @property
    def tested(self) -> list[Path]:
        """The fewest folders that hold the sources and the notebooks."""
        places = {self.source, self.lessons, self.solutions}
        return sorted(place for place in places if places.isdisjoint(place.parents))


@dataclass(frozen=True)
class Lesson:
    """`demonstrations` are incidents with nothing to solve, which count for no progress.

    `explains` names the faults of the drill whose report points to this lesson.
    """

    name: str
    part: str
    folders: Folders
    needs: tuple[str, ...] = ()
    incident_ids: tuple[str, ...] = ()
    demonstrations: tuple[str, ...] = ()
    explains: tuple[str, ...] = ()

    @property
    def number(self) -> str:
        return self.name.partition("_")[0]

    @property
    def folder(self) -> Path:
        return self.folders.source / self.name

    @property
    def notebook(self) -> Path:
        return self.folders.lessons / f"{self.name}.ipynb"

    @property
    def solution(self) -> Path:
        return self.folders.solutions / f"{self.name}.ipynb"

    @functools.cached_property
    def cells(self) -> list[Cell]:
        return source.read(self.folder / "lesson.py", self.folders.includes)

    @property
    def title(self) -> str:
        start = f"# {self.number}. "
        if not (self.cells and not self.cells[0].is_code and self.cells[0].text.startswith(start)):
            raise LabError(
                f"{self.folder / 'lesson.py'} must start with a heading such as '{start}Title'."
            )
        return self.cells[0].text.splitlines()[0].removeprefix(start).strip()

    @property
    def text_of_checks(self) -> str:
        return source.text_of(file) if (file := self.folder / "checks.py").exists() else ""

    @functools.cached_property
    def exercises(self) -> list[Exercise]:
        if not (file := self.folder / "checks.py").exists():
            return []
        found = Exercise.declared_in(modules.load(self.folders.source, file))
        for exercise in found:
            if not exercise.requirements:
                raise LabError(
                    f"{file}: {exercise.name} has no requirement, so anything would pass."
                )
            hints = self.part_of(exercise.name, "hints")
            exercise.hints = numbered(hints) if hints else ()
        return found

    @functools.cached_property
    def questions(self) -> dict[str, question.Question]:
        return question.read(self.name, self.cells)

    @functools.cached_property
    def incidents(self) -> dict[str, type[Incident]]:
        return {name: self._incident(name) for name in (*self.incident_ids, *self.demonstrations)}

    @property
    def tasks(self) -> list[Task]:
        return [*self.exercises, *(self.incidents[name](seed=0) for name in self.incident_ids)]

    def unmet_need(self) -> str | None:
        """Why this lesson cannot run here, in a sentence or two; or None if it can."""
        return unmet(self.needs)

    def part_of(self, exercise: str, tag: str) -> Cell | None:
        """An exercise's "stub", or the "hints", "solution" or "why" that follows it."""
        within = False
        for cell in self.cells:
            within = defines(cell, exercise) if "stub" in cell.tags else within
            if within and tag in cell.tags:
                return cell
        return None

    def _incident(self, name: str) -> type[Incident]:
        file = self.folders.source / "incidents" / name / "incident.py"
        module = modules.load(self.folders.source, file)
        kinds = [
            kind
            for _, kind in inspect.getmembers(module, inspect.isclass)
            if issubclass(kind, Incident) and kind.__module__ == module.__name__
        ]
        if len(kinds) != 1:
            raise LabError(f"{file} must define one subclass of Incident, not {len(kinds)}.")
        if not (kinds[0].title and kinds[0].brief):
            raise LabError(f"{file}: give {kinds[0].__name__} a `title` and a `brief`.")
        if kinds[0].difficulty not in Incident.DIFFICULTIES:
            raise LabError(f"{file}: `difficulty` is one of {', '.join(Incident.DIFFICULTIES)}.")
        kinds[0].id = name
        return kinds[0]


def defines(cell: Cell, name: str) -> bool:
    return bool(re.search(rf"^(async def|def|class) {name}\b", cell.text, re.MULTILINE))


def numbered(hints: Cell) -> tuple[str, ...]:
    before, *items = re.split(r"^\d+\. ", hints.text, flags=re.MULTILINE)
    if before or not items:
        raise hints.mistake("hints are a numbered list, with a hint after each of `1. `, `2. `...")
    return tuple(re.sub(r"\s*\n\s*", " ", item.strip()) for item in items)
