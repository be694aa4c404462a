"""`pubsub-lab test`: hands this process over to pytest."""

import os
import sys
from typing import NoReturn

from lab import settings
from lab.authoring import build
from lab.course import catalog
from lab.errors import LabError
from lab.servers import binaries


def run_pytest(arguments: list[str]) -> NoReturn:
    """With no path among the arguments, it tests the courses of LAB_COURSES, or else this clone."""
    _, *further = catalog.courses()
    if settings.INSTALLED and not further:
        raise LabError(
            "Name your course's folder in LAB_COURSES. The course's own tests need a clone, and "
            "other notebooks are tested by `pytest --lab-notebooks`."
        )
    for release in binaries.for_lessons():
        release.fetch()
    built_on = f"lab_outputs_from=valkey {binaries.pinned('valkey').version}"
    workers = min(2 * (os.cpu_count() or 1), 8)  # a test of a fault mostly waits
    options = ["--lab-notebooks", f"--numprocesses={workers}", f"--override-ini={built_on}"]
    if not further:
        os.chdir(settings.MATERIAL)
    elif not any(os.path.exists(argument.partition("::")[0]) for argument in arguments):
        if stale := [line for course in further for line in build.stale(course)]:
            raise LabError("\n".join([*stale, f"Run `{settings.COMMAND} build` first."]))
        options += [str(path) for course in further for path in course.folders.tested]
    os.execv(sys.executable, [sys.executable, "-m", "pytest", *options, *arguments])
