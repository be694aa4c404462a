"""What the built notebooks say: the lessons that exist, their titles and their solutions."""

import json
from pathlib import Path
from typing import Any

from lab import settings
from lab.errors import LabError

METADATA = "pubsub_lab"


def lessons() -> list[str]:
    return sorted(path.stem for path in settings.LESSONS.glob("*.ipynb"))


def resolve(wanted: str, among: list[str] | None = None) -> str:
    """The lesson that a number, a name or a file name stands for."""
    among = lessons() if among is None else among
    stem = Path(wanted).stem
    for lesson in among:
        if stem in (lesson, lesson[3:]) or stem.zfill(2) == lesson[:2]:
            return lesson
    raise LabError(f"There is no lesson {wanted!r}. The lessons are: {', '.join(among)}.")


def title(lesson: str) -> str:
    heading = text(cells(settings.LESSONS, lesson)[0]).splitlines()[0]
    return heading.removeprefix(f"# {lesson[:2]}.").strip()


def needs_docker(notebook_cells: list[dict[str, Any]]) -> bool:
    return any(c["cell_type"] == "code" and "lab.docker()" in text(c) for c in notebook_cells)


def part(folder: Path, lesson: str, tag: str, exercise: str) -> str:
    """An exercise's "stub", "solution" or "why", without the check that the build appends."""
    for cell in cells(folder, lesson):
        metadata = cell["metadata"]
        if tag in metadata.get("tags", ()) and metadata.get("exercise") == exercise:
            return text(cell).removesuffix(f"lab.check({exercise})").rstrip()
    raise LabError(f"{lesson} has no {tag} for {exercise}. Run `{settings.COMMAND} build`.")


def cells(folder: Path, lesson: str) -> list[dict[str, Any]]:
    return list(json.loads((folder / f"{lesson}.ipynb").read_bytes())["cells"])


def text(cell: dict[str, Any]) -> str:
    return "".join(cell["source"])
