"""Mutates each solution, and lists the mutants that its check lets pass.

    python -m benchmarks.fairness [EXERCISE or LESSON NUMBER ...]

A survivor is a gap in the check, unless equivalent/LESSON.toml lists it under a reason.
"""

import json
import sys
import tomllib
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.mutants import mutants
from lab.course import catalog
from lab.testing.answers import Answer
from lab.testing.known_verdicts import grade

EQUIVALENT = Path(__file__).with_name("equivalent")
WORKERS = 4  # a mutant mostly waits


def status(name: str, code: str) -> str:
    exercise, lesson = catalog.exercise(name)
    try:
        return grade(lesson, exercise, Answer(source=code)).status
    except Exception as error:
        callers = [frame.name for frame in traceback.extract_tb(error.__traceback__)]
        return "crashed" if "define" in callers else "no verdict"


def main(wanted: list[str]) -> int:
    total = explained = faults = 0
    with ProcessPoolExecutor(WORKERS) as pool:
        for lesson in catalog.lessons():
            file = EQUIVALENT / f"{lesson.name}.toml"
            recorded = tomllib.loads(file.read_text(encoding="utf-8")) if file.exists() else {}
            for exercise in lesson.exercises:
                name, solution = exercise.name, lesson.part_of(exercise.name, "solution")
                if not solution or (wanted and not {name, lesson.number} & set(wanted)):
                    continue
                made = mutants(solution.text)
                results = dict(
                    zip(made, pool.map(status, [name] * len(made), made.values()), strict=True)
                )
                known = {each for listed in recorded.get(name, {}).values() for each in listed}
                alive = {each for each, it in results.items() if it in ("passed", "no verdict")}
                print(f"{name}: {len(made)} mutants, {len(alive)} survive", flush=True)
                for each in sorted(alive ^ known):
                    what = results[each] if each in alive else "recorded, but did not survive"
                    print(f"  {what}: {json.dumps(each, ensure_ascii=False)}", flush=True)
                total, explained = total + len(made), explained + len(alive & known)
                faults += len(alive - known)
    print(f"{total} mutants: {explained} survive with a reason, and {faults} without one")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
