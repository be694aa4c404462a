"""Starts a course: one lesson with one checked exercise, named so that nothing loaded collides."""

import itertools
import json
import re
from pathlib import Path

from lab.course import catalog, manifest
from lab.errors import LabError

_FIRST_NUMBER = 50
_MANIFEST = """\
format = {format}
title = {title}

[[parts]]
title = "Our own lessons"
lessons = ["{lesson}"]
"""


def write(folder: Path) -> Path:
    """Return the lesson's folder."""
    if folder.exists() and not (
        folder.is_dir() and all(p.name[0] == "." for p in folder.iterdir())
    ):
        raise LabError(f"{folder} is a file, or holds other files. Give a new or empty folder.")
    numbers = {int(lesson.number) for lesson in catalog.lessons()}
    number = next(n for n in itertools.count(_FIRST_NUMBER) if n not in numbers)
    word = "_".join(re.findall(r"[^\W_]+", folder.name.lower())) or "notices"
    lesson = folder / f"{number}_{word}"
    lesson.mkdir(parents=True)
    # The exercise's name is its key in progress, so two new courses must not share one.
    names = {"open_branch": f"open_{word}_branch", f"# {_FIRST_NUMBER}. ": f"# {number}. "}
    for file in Path(__file__).with_name("template").glob("*.py"):
        text = re.sub("|".join(names), lambda old: names[old[0]], file.read_text(encoding="utf-8"))
        (lesson / file.name).write_text(text, encoding="utf-8")
    title = json.dumps(folder.name, ensure_ascii=False)
    text = _MANIFEST.format(format=manifest.FORMAT, title=title, lesson=lesson.name)
    (folder / "course.toml").write_text(text, encoding="utf-8")
    return lesson
