"""Tells a learner's own lines from those of the lab, of its courses and of libraries."""

import sysconfig
import traceback

from lab import settings

_LIBRARIES = (
    f"{settings.PACKAGE}/",
    *(f"{sysconfig.get_path(part)}/" for part in ("stdlib", "purelib", "platlib")),
    "<frozen ",
)


def is_learners(file: str) -> bool:
    courses = (f"{folder}/" for folder in (settings.COURSE, *settings.courses()))
    return not file.startswith((*_LIBRARIES, *courses))


def own_frames(stack: list[traceback.FrameSummary]) -> list[traceback.FrameSummary]:
    return [frame for frame in stack if is_learners(frame.filename)]


def own_traceback(error: BaseException) -> str:
    """The traceback of an error and of its causes, with only the learner's frames."""
    waiting = [report := traceback.TracebackException.from_exception(error)]
    while waiting:
        link = waiting.pop()
        link.stack[:] = own_frames(link.stack)
        waiting += filter(None, [link.__cause__, link.__context__, *(link.exceptions or ())])
    return "".join(report.format()).rstrip()
