"""The site's folder, in which nothing is replaced but what an earlier build put there."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lab import settings
from lab.course import catalog
from lab.errors import LabError
from lab.files import write_whole

_RECORD = ".pubsub-lab-site"
_DRAFT = f"{_RECORD}.new"
_OURS = ("lab", "lessons", "solutions", "recipes", "docs")


def require_room(folder: Path) -> None:
    own = [settings.PACKAGE, *(settings.MATERIAL / part for part in _OURS)]
    own += [place for course in catalog.courses() for place in course.folders.tested]
    if any(folder.is_relative_to(it) or it.is_relative_to(folder) for it in own):
        raise LabError("Give a folder outside the course's own.")
    for file in (it for it in (folder, *folder.parents) if it.exists() and not it.is_dir()):
        raise LabError(f"{file} is a file. Give a new or empty folder.")
    built = _record(folder)["files"]
    for other in (it for it in _files(folder) if it not in built):
        raise LabError(f"{folder} holds other files, such as {other}. Give a new or empty folder.")


def holds(folder: Path, made_from: str) -> bool:
    return _record(folder) == {"made_from": made_from, "files": _digests(folder)}


def replace(folder: Path, built: Path, made_from: str) -> None:
    """All is copied before any page is touched, so a full disk leaves the earlier site."""
    require_room(folder)
    old, new, draft = _record(folder)["files"], _digests(built), folder / _DRAFT
    try:
        shutil.copytree(built, draft, dirs_exist_ok=True, copy_function=shutil.copyfile)
        _note(folder, "", old | new)  # so that the next build can mend an interrupted one
        for name in new:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).replace(folder / name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    for name in set(_files(folder)) & old.keys() - new.keys():
        (folder / name).unlink()
        if not any((parent := (folder / name).parent).iterdir()):
            parent.rmdir()
    (folder / ".nojekyll").touch()  # or GitHub Pages, from a branch, leaves out _static/
    _note(folder, made_from, new)


def _files(folder: Path, inside: str = "") -> Iterator[str]:
    """Less what belongs to a host or a file manager, such as .git and CNAME, which stays."""
    for it in sorted((folder / inside).glob("[!.]*")):
        if it.is_dir() and not it.is_symlink():
            yield from _files(folder, f"{inside}{it.name}/")
        elif inside + it.name != "CNAME":
            yield inside + it.name


def _digests(folder: Path) -> dict[str, str]:
    return {it: hashlib.sha256((folder / it).read_bytes()).hexdigest() for it in _files(folder)}


def _record(folder: Path) -> dict[str, Any]:
    try:
        stored = json.loads((folder / _RECORD).read_bytes())
        return {"made_from": stored["made_from"], "files": dict(stored["files"])}
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return {"made_from": "", "files": {}}


def _note(folder: Path, made_from: str, files: dict[str, str]) -> None:
    record = json.dumps({"made_from": made_from, "files": files}, sort_keys=True)
    write_whole(folder / _RECORD, record.encode())
