"""The learner's copies of the notebooks. Nothing here ever overwrites an edited one."""

import contextlib
import glob
import io
import itertools
import json
import os
import zipfile
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from lab import settings
from lab.course import catalog
from lab.course.lesson import Lesson
from lab.course.notebook import METADATA, fingerprint
from lab.errors import LabError
from lab.files import write_whole

HISTORY = "history"

_UNREADABLE = (OSError, ValueError, KeyError, TypeError, AttributeError)


def update() -> list[str]:
    """Bring the workspace up to date. Return what the learner should be told."""
    news = []
    with lock():
        for lesson in catalog.lessons():
            built = lesson.notebook.exists()
            news.append(
                _deliver(lesson.notebook, settings.workspace()) if built else _unbuilt(lesson)
            )
            if lesson.solution.exists():
                _deliver(lesson.solution, settings.workspace() / "solutions")
    return [line for line in news if line]


def reset(lesson: Lesson) -> Path | None:
    """Restore a lesson. Return the path of the backup, if there was a notebook to keep."""
    if not lesson.notebook.exists():
        raise LabError(_unbuilt(lesson))
    target = settings.workspace() / lesson.notebook.name
    with lock():
        backup = _back_up(lesson.name, target.read_bytes()) if target.exists() else None
        write_whole(target, lesson.notebook.read_bytes())
    return backup


def keep(name: str, notebook: dict[str, Any]) -> Path:
    """Return a backup that holds this notebook's cells, making one if there is none."""
    for backup in (settings.workspace() / "backups").glob(f"{glob.escape(name)}.*.ipynb"):
        with contextlib.suppress(*_UNREADABLE):
            if fingerprint(json.loads(backup.read_bytes())) == fingerprint(notebook):
                return backup
    return _back_up(name, json.dumps(notebook, indent=1).encode())


def last_worked_on() -> str:
    """The file name of the notebook that was run or edited last, or else of the first lesson."""
    notebooks = settings.workspace().glob("[!.]*.ipynb")
    for path in sorted(filter(Path.is_file, notebooks), key=os.path.getmtime, reverse=True):
        with contextlib.suppress(*_UNREADABLE):
            cells = json.loads(path.read_bytes())["cells"]
            if any(cell.get("execution_count") for cell in cells) or _inspect(path)[1]:
                return path.name
    return catalog.lessons()[0].notebook.name


def pack() -> Path:
    """Put the workspace, but for its hidden files and its history, in one file to download."""
    folder, archive = settings.workspace(), io.BytesIO()
    target = folder / "my-work.zip"
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as contents:
        for path in sorted(folder.rglob("*")):
            name = path.relative_to(folder)
            private = name.parts[0] == HISTORY or any(p.startswith(".") for p in name.parts)
            if path.is_file() and path != target and not private:
                contents.write(path, name)
    write_whole(target, archive.getvalue())
    return target


def _deliver(shipped: Path, folder: Path) -> str:
    """Put a notebook in the first of its places that holds none of the learner's work."""
    content = shipped.read_bytes()
    version, _ = _inspect(shipped)
    places = itertools.chain([folder / shipped.name], _numbered(folder, f"{shipped.stem}.new"))
    for place in places:
        existed = place.exists()
        theirs, edited = _inspect(place) if existed else (None, False)
        if theirs == version:
            return ""
        if not edited:
            break
    write_whole(place, content)
    if place.name != shipped.name:
        return f"You have edited {shipped.name}, so its new version is beside it: {place.name}"
    return f"Updated {shipped.name}" if existed else ""


def _inspect(path: Path) -> tuple[str | None, bool]:
    """The version that a notebook began as, and whether it was edited. If in doubt, it was."""
    try:
        notebook = json.loads(path.read_bytes())
        version = notebook["metadata"][METADATA]["cells"]
        return version, fingerprint(notebook) != version
    except _UNREADABLE:
        return None, True


def _unbuilt(lesson: Lesson) -> str:
    return f"{lesson.notebook} is missing. Run `{settings.COMMAND} build`."


def _back_up(name: str, content: bytes) -> Path:
    places = _numbered(settings.workspace() / "backups", f"{name}.{datetime.now():%Y-%m-%d-%H%M%S}")
    write_whole(backup := next(place for place in places if not place.exists()), content)
    return backup


def _numbered(folder: Path, name: str) -> Iterator[Path]:
    yield folder / f"{name}.ipynb"
    for number in itertools.count(2):
        yield folder / f"{name}-{number}.ipynb"


def lock() -> FileLock:
    settings.workspace().mkdir(parents=True, exist_ok=True)
    return FileLock(settings.workspace() / ".notebooks.lock")
