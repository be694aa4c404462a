"""The instructor's view of everyone's progress. Every file that it reads is untrusted."""

import csv
import io
import itertools
import os
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import Generic, TypeVar

from rich.cells import cell_len, set_cell_size
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from lab.classroom import hand_ins, seats
from lab.classroom.room.records import Laptops
from lab.classroom.text import cell, plain
from lab.course import catalog
from lab.errors import LabError
from lab.files import version
from lab.learner.progress import Guess, Record, Standing

T = TypeVar("T")

_UNTRIED = Standing()
_PASSED, _TRIED, _NOT_YET = ("✔", "green"), ("✘", "red"), ("·", "dim")


class _Files(Generic[T]):
    """What the last board's files held, so that a live one reads only those that have changed."""

    def __init__(self) -> None:
        self._before: dict[object, T] = {}
        self._now: dict[object, T] = {}

    def next_board(self) -> None:
        self._before, self._now = self._now, {}

    def read(self, path: Path, how: Callable[[], T]) -> T:
        key = path, version(path)
        self._now[key] = found = self._before[key] if key in self._before else how()
        return found


_records, _owners = _Files[Record](), _Files[tuple[float, str]]()


@dataclass(frozen=True)
class Learner:
    name: str
    id: str
    on_laptop: bool = False
    standings: dict[str, Standing] = field(default_factory=dict)
    guesses: dict[str, Guess] = field(default_factory=dict)

    def latest(self) -> str:
        """The task of their latest attempt. Within one second, one that is not passed is the later."""
        tried = {
            name: (each.last_attempt, not each.passed)
            for name, each in self.standings.items()
            if each.attempts and each.first_attempt
        }
        return max(tried, key=tried.__getitem__, default="")

    def stuck(self, now: datetime) -> tuple[str, int] | None:
        """The task of their latest attempt, if it is not passed, and the minutes since their first."""
        if not (name := self.latest()) or (latest := self.standings[name]).passed:
            return None
        return name, max(
            0, int((now - datetime.fromisoformat(latest.first_attempt)).total_seconds() // 60)
        )


class Board:
    """The seats and laptops of the class in `folder`, and the progress files and packs in `handed_in`."""

    def __init__(
        self, folder: Path, handed_in: Iterable[Path] = (), anonymous: bool = False
    ) -> None:
        self.now, self.skipped, self.learners = datetime.now(UTC), list[str](), list[Learner]()
        self.lessons = defaultdict[str, list[str]](list)  # two courses may share a number
        self._requirements = set[tuple[str, str]]()
        for lesson, tasks in catalog.tasks().items():
            self._requirements |= {(it.name, each.name) for it in tasks for each in it.requirements}
            self.lessons[lesson.number] += [task.name for task in tasks]
        self.tasks = [task for tasks in self.lessons.values() for task in tasks]
        unknown = set[str]()
        _records.next_board()
        _owners.next_board()
        for number, (who, path, may_be_absent) in enumerate(_sources(folder, handed_in), start=1):
            try:
                absent = may_be_absent and not os.path.lexists(path)
                record = Record() if absent else _records.read(path, partial(hand_ins.read, path))
            except (LabError, OSError) as error:
                self.skipped.append(
                    f"Skipped file {number}."
                    if anonymous
                    else plain(f"Skipped {who.name}: {error}")
                )
            else:
                standings = record.exercises
                known = {task: standings[task] for task in self.tasks if task in standings}
                self.learners.append(
                    replace(who, name=plain(who.name), standings=known, guesses=record.questions)
                )
                unknown |= standings.keys() - known.keys()
        if unknown:
            self.skipped.append(
                f"Left out {len(unknown)} tasks of a course that is not loaded"
                + f", such as {plain(min(unknown))[:40]}" * (not anonymous)
                + ". Name its folder in LAB_COURSES."
            )
        if anonymous:  # in an order that is not the roster's
            ranked = sorted(
                self.learners,
                key=lambda each: (
                    -sum(bool(s.passed) for s in each.standings.values()),
                    hash(each.id),
                ),
            )
            self.learners = [replace(each, name=f"#{n}") for n, each in enumerate(ranked, start=1)]

    def failed_on(self, learner: Learner, task: str) -> str:
        """The requirement at which their last check of it stopped, if the task has such a one."""
        requirement = learner.standings.get(task, _UNTRIED).failed_on
        return requirement if (task, requirement) in self._requirements else ""

    def commonest_mistakes(self) -> dict[str, tuple[str, int]]:
        """For each task, the mistake that the most learners made, and how many did."""
        found = {}
        for task in self.tasks:
            counts = Counter(
                plain(mistake)[:40]
                for each in self.learners
                for mistake in each.standings.get(task, _UNTRIED).mistakes
            )
            if counts:
                found[task] = counts.most_common(1)[0]
        return found

    def as_csv(self) -> str:
        out = io.StringIO()
        writer, safe = csv.writer(out), lru_cache(None, typed=True)(cell)  # most values recur
        writer.writerow(
            (
                "learner",
                "lesson",
                "exercise",
                "attempts",
                "passed",
                "hints",
                "solution seen",
                "commonest mistake",
                "failed on",
            )
        )
        for learner in self.learners:
            for lesson, tasks in self.lessons.items():
                for task in tasks:
                    its = learner.standings.get(task, _UNTRIED)
                    mistake = max(its.mistakes, key=its.mistakes.__getitem__, default="")
                    row = (
                        learner.name,
                        lesson,
                        task,
                        its.attempts,
                        its.passed,
                        its.hints,
                        its.solution_seen,
                        mistake,
                        self.failed_on(learner, task),
                    )
                    writer.writerow(map(safe, row))
        return out.getvalue()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        """The grid is laid out here, since a Table takes a second over a few hundred rows."""
        colours = {sign: console.get_style(colour) for sign, colour in (_PASSED, _TRIED, _NOT_YET)}
        yield Text("✔ passed   ✘ tried   · not yet", style="italic")
        heading = console.get_style("bold")
        for name, marks, words, is_heading in self._grid(options.max_width):
            if is_heading or not console.color_system:
                yield Segment(f"{name}{marks}{words}".rstrip(), heading if is_heading else None)
            else:
                yield Segment(name)
                for run in re.findall("✔[✔ ]*|✘[✘ ]*|·[· ]*", marks):
                    yield Segment(run, colours[run[0]])
                yield Segment(words)
            yield Segment.line()
        mistakes = Table(
            "Exercise", "Commonest mistake", "Learners", box=None, padding=(0, 2, 0, 0)
        )
        for task, (mistake, count) in self.commonest_mistakes().items():
            mistakes.add_row(task, Text(mistake), str(count))
        yield Text()
        yield mistakes
        yield from (Text(line, style="yellow") for line in self.skipped)

    def _grid(self, width: int) -> Iterator[tuple[str, str, str, bool]]:
        """Each line's name, marks and words. In a narrow terminal, every row takes more lines."""
        names = ["Learner", *(short(each.name) for each in self.learners)]
        margin = max(map(cell_len, names)) + 1
        begun = {task for each in self.learners for task in each.standings}
        bands: list[dict[str, int]] = [{}]  # the lessons on each line, with their widths
        for number, tasks in self.lessons.items():
            if begun.intersection(tasks):
                size = max(len(number), len(tasks)) + 1
                if bands[-1] and margin + sum(bands[-1].values()) + size > width:
                    bands.append({})
                bands[-1][number] = size
        room = width - margin - sum(bands[-1].values())
        for name, learner in zip(names, [None, *self.learners], strict=True):
            lines = [
                ["".join(self._marks(learner, n).ljust(size) for n, size in band.items()), ""]
                for band in bands
            ]
            if len(words := self._stuck_on(learner) if learner else "Stuck on") <= room:
                lines[-1][1] = words
            else:
                lines += [["", it] for it in textwrap.wrap(words, max(10, width - margin))]
            for row, (marks, words) in enumerate(lines):
                yield set_cell_size("" if row else name, margin), marks, words, not learner

    def _marks(self, learner: Learner | None, lesson: str) -> str:
        if not learner:
            return lesson
        return "".join([mark(learner.standings.get(task))[0] for task in self.lessons[lesson]])

    def _stuck_on(self, learner: Learner) -> str:
        if not (stuck := learner.stuck(self.now)):
            return ""
        return "{}, {} min: {}".format(*stuck, self.failed_on(learner, stuck[0])).removesuffix(": ")


def _sources(folder: Path, handed_in: Iterable[Path]) -> Iterator[tuple[Learner, Path, bool]]:
    taken, laptops = set[str](), Laptops(folder)

    def free(name: str) -> str:
        """A name is only what its owner typed, so whoever had it first keeps it."""
        names = itertools.chain([name], (f"{name} ({n})" for n in itertools.count(2)))
        taken.add((found := next(it for it in names if it.casefold() not in taken)).casefold())
        return found

    for seat in seats.stored(folder):
        taken.add(seat.name.casefold())
        yield Learner(seat.name, seat.login), folder / "seats" / seat.login / "progress.json", True
    for (_, name), laptop in sorted(
        (_owners.read(laptops.path(it), partial(laptops.owner, it)), it) for it in laptops
    ):
        yield Learner(free(name), laptop, on_laptop=True), laptops.path(laptop), True
    for path in (path for place in handed_in for path in hand_ins.find(place)):
        yield Learner(free(hand_ins.whose(path)), str(path)), path, False


def short(name: str) -> str:
    """Its end stays, since that tells namesakes apart."""
    return name if len(name) <= 24 else f"{name[:18]}…{name[-5:]}"


def mark(standing: Standing | None) -> tuple[str, str]:
    if standing and standing.passed:
        return _PASSED
    return _TRIED if standing and standing.attempts else _NOT_YET
