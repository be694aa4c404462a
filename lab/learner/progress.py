"""The learner's progress: one JSON file in the workspace. docs/workspace.md gives its format."""

import contextlib
import json
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock

from lab import settings
from lab.errors import LabError
from lab.files import write_whole
from lab.grading.verdict import Verdict
from lab.waiting import PATIENCE

FORMAT = 2


@dataclass
class Standing:
    """Where the learner stands with one exercise. Times are ISO 8601, and empty if not yet."""

    attempts: int = 0
    first_attempt: str = ""
    last_attempt: str = ""
    passed: str = ""
    mistakes: dict[str, int] = field(default_factory=dict)
    hints: int = 0
    solution_seen: bool = False
    failed_on: str = ""  # the requirement at which the last check stopped


@dataclass
class Guess:
    """The learner's answers to one question. `right` is about the first, given at the time `at`."""

    first: str = ""
    right: bool = False
    at: str = ""
    latest: str = ""
    reviewed: bool = False
    times: int = 1  # that they locked in an answer, by which a room tells its rounds apart

    @property
    def is_missed(self) -> bool:
        return not (self.right or self.reviewed)


@dataclass
class Record:
    exercises: dict[str, Standing] = field(default_factory=dict)
    questions: dict[str, Guess] = field(default_factory=dict)
    route: str = ""


Entry = TypeVar("Entry", Standing, Guess)
_TYPES = {it: {k: type(v) for k, v in vars(it()).items()} for it in (Standing, Guess)}

changed = threading.Event()  # by this process
_unsaved = Record()  # where progress is off, hints and guesses last as long as the process


def path() -> Path:
    return settings.workspace() / "progress.json"


def read() -> Record:
    """A file that cannot be read is reported and never replaced."""
    if not settings.records_progress():
        return _unsaved
    try:
        return parse(path().read_bytes(), path())
    except FileNotFoundError:
        return Record()


def load() -> dict[str, Standing]:
    return read().exercises


def passed() -> set[str]:
    return {name for name, standing in load().items() if standing.passed}


def parse(content: bytes, source: Path) -> Record:
    with _reading(source):
        return from_json(json.loads(content), source)


def from_json(stored: Any, source: Path) -> Record:
    """Format 1 has exercises alone."""
    with _reading(source):
        if stored["format"] > FORMAT:
            raise LabError(
                f"{source} was written by a newer Pub/Sub Lab (format {stored['format']}). "
                "Update the course to go on recording progress."
            )
        return Record(
            {name: _standing(entry) for name, entry in stored["exercises"].items()},
            {key: _typed(Guess, entry) for key, entry in stored.get("questions", {}).items()},
            str(stored.get("route", "")),
        )


def to_json(whole: Record) -> dict[str, Any]:
    """An empty `failed_on` is left out, so that an entry of format 1 stays as it was."""
    return {
        "format": FORMAT,
        "exercises": {
            name: {k: v for k, v in vars(standing).items() if v or k != "failed_on"}
            for name, standing in whole.exercises.items()
        },
        "questions": {key: dict(vars(guess)) for key, guess in whole.questions.items()},
        "route": whole.route,
    }


@contextlib.contextmanager
def _reading(source: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise LabError(
            f"{source} is damaged ({error}), and was left as it is. "
            "Repair it, or rename it to start a new one."
        ) from error


def record(verdict: Verdict) -> None:
    if not (verdict.is_attempt and settings.records_progress()):
        return
    now = _now()
    with changing(verdict.task) as standing:
        standing.attempts += 1
        standing.first_attempt = standing.first_attempt or now
        standing.last_attempt = now
        standing.failed_on = verdict.failed or ""
        if verdict.status == "passed":
            standing.passed = standing.passed or now
        else:
            standing.mistakes[verdict.mistake] = standing.mistakes.get(verdict.mistake, 0) + 1


def guess(question: str, answer: str, right: bool) -> None:
    with changing_all() as whole:
        its = whole.questions.setdefault(question, Guess(answer, right, _now(), times=0))
        its.latest, its.times = answer, its.times + 1


@contextlib.contextmanager
def changing(exercise: str) -> Iterator[Standing]:
    with changing_all() as whole:
        yield whole.exercises.setdefault(exercise, Standing())


@contextlib.contextmanager
def changing_all() -> Iterator[Record]:
    """Under a lock that every kernel shares."""
    if settings.records_progress():
        path().parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path().with_name(".progress.lock"), timeout=3 * PATIENCE):
            yield (whole := read())
            write_whole(path(), json.dumps(to_json(whole), indent=1).encode())
    else:
        yield _unsaved
    changed.set()


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _typed(kind: type[Entry], stored: dict[str, Any]) -> Entry:
    entry, types = kind(**stored), _TYPES[kind]
    for name, value in stored.items():
        if type(value) is not types[name]:
            raise TypeError(f"{name!r} has the wrong type")
    return entry


def _standing(entry: dict[str, Any]) -> Standing:
    standing = _typed(Standing, entry)
    if not all(type(count) is int for count in standing.mistakes.values()):
        raise TypeError("'mistakes' holds something other than counts")
    for moment in filter(None, (standing.first_attempt, standing.last_attempt, standing.passed)):
        if not datetime.fromisoformat(moment).tzinfo:
            raise ValueError("a time has no zone")
    return standing
