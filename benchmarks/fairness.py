"""Mutates each solution and sound repair, and lists the mutants that their checks let pass.

    python -m benchmarks.fairness [EXERCISE, LESSON NUMBER, INCIDENT or "incidents" ...]

A survivor is a gap in the check, unless equivalent/LESSON.toml lists it under a reason. An
incident's are in equivalent/incidents.toml.
"""

import contextlib
import functools
import json
import logging
import operator
import sys
import tempfile
import tomllib
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.mutants import mutants
from lab.course import catalog, modules
from lab.course.lesson import Lesson
from lab.incidents.running import RunningIncident
from lab.testing.answers import Answer
from lab.testing.known_verdicts import grade
from lab.testing.repairs import SoundRepair

EQUIVALENT = Path(__file__).with_name("equivalent")
WORKERS = 4  # a mutant mostly waits

# For each mutant, a call that gives the status of its verdict.
Trials = dict[str, Callable[[], str]]


def of_a_solution(name: str, lesson: Lesson) -> Trials:
    solution = lesson.part_of(name, "solution")
    made = mutants(solution.text) if solution else {}
    return {label: functools.partial(_check, name, code) for label, code in made.items()}


def of_a_repair(name: str) -> Trials:
    """The first sound repair without each of its steps, and with each line that it wrote mutated."""
    with _shop(name) as running:
        first = {
            file.name: file.read_text(encoding="utf-8") for file in running.folder.glob("*.py")
        }
        (repair := _repair(name)).apply(running)
        mended = {file: (running.folder / file).read_text(encoding="utf-8") for file in first}
    attempt = functools.partial(functools.partial, _judge, name)
    trials: Trials = {f"no step {at + 1}": attempt(at, {}) for at in range(len(repair.steps))}
    for file in first:
        for label, code in mutants(mended[file], given=first[file]).items():
            trials[f"{file}: {label}"] = attempt(None, {file: code})
    return trials


def main(wanted: set[str]) -> bool:
    total = explained = gaps = 0
    with ProcessPoolExecutor(WORKERS, get_context("spawn")) as pool:
        for name, file, trials in _chosen(wanted):
            recorded = tomllib.loads(file.read_text(encoding="utf-8")) if file.exists() else {}
            known = {each for listed in recorded.get(name, {}).values() for each in listed}
            results = dict(zip(trials, pool.map(operator.call, trials.values()), strict=True))
            alive = {it for it in results if results[it] in ("passed", "not checked", "no verdict")}
            print(f"{name}: {len(trials)} mutants, {len(alive)} survive", flush=True)
            for each in sorted(alive ^ known):
                what = results[each] if each in alive else "recorded, but did not survive"
                print(f"  {what}: {json.dumps(each, ensure_ascii=False)}", flush=True)
            total, explained = total + len(trials), explained + len(alive & known)
            gaps += len(alive - known)
    print(f"{total} mutants: {explained} survive with a reason, and {gaps} without one")
    return bool(gaps)


def _chosen(wanted: set[str]) -> Iterator[tuple[str, Path, Trials]]:
    for name, (_, lesson) in catalog.exercises().items():
        if not wanted or wanted & {name, lesson.number}:
            yield name, EQUIVALENT / f"{lesson.name}.toml", of_a_solution(name, lesson)
    for name in catalog.incidents_to_solve():
        if not wanted or wanted & {name, "incidents"}:
            yield name, EQUIVALENT / "incidents.toml", of_a_repair(name)


def _check(name: str, code: str) -> str:
    logging.disable()
    exercise, lesson = catalog.exercise(name)
    try:
        return grade(lesson, exercise, Answer(source=code)).status
    except Exception as error:
        callers = [frame.name for frame in traceback.extract_tb(error.__traceback__)]
        return "crashed" if "define" in callers else "no verdict"


def _judge(name: str, without: int | None, files: dict[str, str]) -> str:
    with _shop(name) as running:
        for at, step in enumerate(_repair(name).steps):
            if at != without:
                step(running)
        for file, code in files.items():
            (running.folder / file).write_text(code, encoding="utf-8")
        return running.judge().status


@contextlib.contextmanager
def _shop(name: str) -> Iterator[RunningIncident]:
    with (
        tempfile.TemporaryDirectory() as folder,
        RunningIncident(catalog.incidents()[name](seed=1), Path(folder)) as running,
    ):
        yield running


def _repair(name: str) -> SoundRepair:
    source = next(it for it in catalog.lessons() if name in it.incident_ids).folders.source
    repairs: list[SoundRepair] = modules.load(
        source, source / "incidents" / name / "repairs.py"
    ).REPAIRS
    return next(each for each in repairs if type(each) is SoundRepair)


if __name__ == "__main__":
    sys.exit(main(set(sys.argv[1:])))
