"""An exception as a learner needs it: the cause, any remedy that applies, and their own lines."""

import contextlib
import sys
import traceback
from collections.abc import Iterator

from lab.errors import LabError
from lab.grading.own_code import own_frames
from lab.servers.lifetime import CLOSED_PORTS

_MOST_FRAMES = 6
_CLIENTS = ("redis", "psycopg")


def sentence(error: BaseException) -> str:
    """The cause and the remedy, for a widget's status line."""
    return str(error) if isinstance(error, LabError) else _remedy(error) or _cause(error)


def report(error: BaseException, advice: str = "") -> list[str]:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    first, *causes = _chain(error)
    lines = [_cause(first), _remedy(first) or advice, *_frames(first)]
    for cause in () if isinstance(first, LabError | KeyboardInterrupt) else causes[:3]:
        if own := _frames(cause):
            lines += [f"\nIt came from {_cause(cause)}", *own]
    return list(filter(None, lines))


def _cause(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "KeyboardInterrupt: You stopped this cell. Its servers are still running."
    summary = traceback.TracebackException.from_exception(error, limit=0)
    home = f"{type(error).__module__}." * isinstance(error, LabError)
    return "".join(summary.format_exception_only()).strip().removeprefix(home)


def _remedy(error: BaseException) -> str:
    """If a client failed at a port that the lab has closed, why that is closed."""
    for link in _chain(error):
        if type(link).__module__.startswith(_CLIENTS):
            for frame, _ in traceback.walk_tb(link.__traceback__):
                client = frame.f_locals.get("self")
                with contextlib.suppress(Exception):  # most frames are not a connection's
                    return CLOSED_PORTS[int(getattr(client, "pgconn", client).port)]  # type: ignore[union-attr]
    return ""


def _frames(error: BaseException) -> list[str]:
    lines = [
        f"  {_where(frame.filename)}, line {frame.lineno}"
        + ("" if frame.name == "<module>" else f", in {frame.name}")
        + f"\n    {frame.line}"
        for frame in own_frames(traceback.extract_tb(error.__traceback__))
    ]
    if (hidden := len(lines) - _MOST_FRAMES) > 1:
        lines[2 : 2 + hidden] = [f"  ({hidden} more calls)"]
    return lines


def _where(file: str) -> str:
    shell = (ipython := sys.modules.get("IPython")) and ipython.get_ipython()
    return " ".join((shell and shell.compile.format_code_name(file)) or [file])


def _chain(error: BaseException) -> Iterator[BaseException]:
    """The error, and those that led to it or that it groups."""
    waiting, seen = [error], set()
    while waiting:
        if id(link := waiting.pop(0)) not in seen:
            seen.add(id(link))
            yield link
            earlier = link.__cause__ or (None if link.__suppress_context__ else link.__context__)
            waiting += [earlier] if earlier else []
            waiting += link.exceptions if isinstance(link, BaseExceptionGroup) else ()
