"""The learner's progress: one JSON file in the workspace. docs/workspace.md gives its format."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from lab import settings
from lab.errors import LabError
from lab.files import write_whole
from lab.grading.verdict import Verdict
from lab.waiting import PATIENCE

FORMAT = 1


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


def path() -> Path:
    return settings.workspace() / "progress.json"


def load() -> dict[str, Standing]:
    """Each exercise's standing. A file that cannot be read is reported and never replaced."""
    try:
        return parse(path().read_bytes(), path())
    except FileNotFoundError:
        return {}


def parse(content: bytes, source: Path) -> dict[str, Standing]:
    try:
        stored = json.loads(content)
        if stored["format"] > FORMAT:
            raise LabError(
                f"{source} was written by a newer Pub/Sub Lab (format {stored['format']}). "
                "Update the course to go on recording progress."
            )
        return {name: _standing(entry) for name, entry in stored["exercises"].items()}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise LabError(
            f"{source} is damaged ({error}), and was left as it is. "
            "Repair it, or rename it to start a new one."
        ) from error


def record(verdict: Verdict) -> None:
    if not verdict.is_attempt:
        return
    now = datetime.now(UTC).isoformat(timespec="seconds")
    with changing(verdict.task) as standing:
        standing.attempts += 1
        standing.first_attempt = standing.first_attempt or now
        standing.last_attempt = now
        if verdict.status == "passed":
            standing.passed = standing.passed or now
        else:
            standing.mistakes[verdict.mistake] = standing.mistakes.get(verdict.mistake, 0) + 1


@contextlib.contextmanager
def changing(exercise: str) -> Iterator[Standing]:
    """Change one standing, under a lock that every kernel shares."""
    if not settings.records_progress():
        yield Standing()
        return
    path().parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path().with_name(".progress.lock"), timeout=3 * PATIENCE):
        standings = load()
        yield standings.setdefault(exercise, Standing())
        exercises = {name: asdict(standing) for name, standing in standings.items()}
        write_whole(
            path(), json.dumps({"format": FORMAT, "exercises": exercises}, indent=1).encode()
        )


def _standing(entry: dict[str, object]) -> Standing:
    standing, blank = Standing(**entry), Standing()  # type: ignore[arg-type]
    for name in (each.name for each in fields(Standing)):
        if type(getattr(standing, name)) is not type(getattr(blank, name)):
            raise TypeError(f"{name!r} has the wrong type")
    if not all(type(count) is int for count in standing.mistakes.values()):
        raise TypeError("'mistakes' holds something other than counts")
    for moment in filter(None, (standing.first_attempt, standing.last_attempt, standing.passed)):
        if not datetime.fromisoformat(moment).tzinfo:
            raise ValueError("a time has no zone")
    return standing
