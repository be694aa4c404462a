"""What Sphinx reads: the front page, the lessons, the manual and the recipes."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import metadata
from pathlib import Path
from urllib.parse import quote

from lab import settings
from lab.authoring.site import reading
from lab.course import catalog, estimate
from lab.course.lesson import Lesson
from lab.course.source import text_of
from lab.errors import LabError

DOCS = settings.MATERIAL / "docs"  # which an installed package lacks
ABOUT_ANSWERS = ("recipes.md", "fairness.md", "teaching.md", "screenshot.png")

_PICTURES = (".png", ".jpg", ".gif", ".svg", ".webp")
_SPOILS = "---\nspoils: true\n---\n"  # conf.py folds such a page


def files(lessons: Sequence[Lesson], solutions: bool, repository: str) -> dict[str, bytes]:
    """By their paths, which are a clone's, except that the lessons are at the top."""
    if repository and not re.fullmatch(r"https?://\S+", repository):
        raise LabError(f"--repository is an address that starts with https://, not {repository!r}.")
    course_map = "\n".join(_course_map(lessons))
    found = {f"{it.name}.ipynb": reading.notebook(it, solutions, course_map) for it in lessons}
    docs = [it for it in sorted(DOCS.glob("[!.]*[!~]")) if it.is_file()]
    docs = [it for it in docs if solutions or it.name not in ABOUT_ANSWERS]
    found |= {f"docs/{it.name}": it.read_bytes() for it in docs if it.suffix in _PICTURES}
    pages = {
        f"docs/{it.stem}.md": _SPOILS * (it.name in ABOUT_ANSWERS) + _page(it)
        for it in docs
        if it.suffix not in _PICTURES
    }
    readme = _readme()
    manual = [f"docs/{it.stem}" for it in docs if it.suffix == ".md"]
    manual.sort(key=lambda name: readme.rfind(f"{name}.md") % len(readme))  # as its table has them
    if recipes := sorted(settings.RECIPES.glob("*.py")) * solutions:
        pages |= {f"recipes/{it.stem}.md": _SPOILS + _page(it) for it in recipes}
        listed = _contents("", (it.stem for it in recipes), hidden=False)
        pages["recipes/index.md"] = f"# The recipes' source\n\n{listed}"
        manual.append("recipes/index")
    pages["index.md"] = "\n".join(_front(readme, repository, lessons, manual))
    return found | {name: text.encode() for name, text in pages.items()}


def _readme() -> str:
    if settings.INSTALLED:
        return metadata("pubsub-lab")["Description"]
    return text_of(settings.MATERIAL / "README.md")


def _page(file: Path) -> str:
    if file.suffix == ".md":
        return text_of(file)
    return f"# `{file.name}`\n\n``````{file.suffix[1:]}\n{text_of(file)}\n``````\n"


def _front(
    readme: str, repository: str, lessons: Sequence[Lesson], manual: list[str]
) -> Iterator[str]:
    title, pitch, *rest = readme.partition("\n## ")[0].split("\n\n", 2)
    ways = [f"[Read the first lesson]({lessons[0].notebook.name})"]
    ways += ["[Choose a lesson](index.md#lessons)"]
    ways += ["[Cheat sheet](docs/cheat-sheet.md)"] * ("docs/cheat-sheet" in manual)
    ways += [f"[Get the course]({quote(repository, safe=':/%?=&#')})"] * bool(repository)
    opening = "\n\n".join([title, pitch, '<div class="ways">', " ".join(ways), "</div>", *rest])
    yield opening.replace("this repository", "the course's repository")
    yield "\n## Lessons\n"
    yield "Each shows the outputs of a real run. Every answer stays folded until you open it.\n"
    yield from _course_map(lessons)
    for part, members in _parts(lessons):
        yield _contents(
            part, (f"{it.number}. {it.title.partition(':')[0]} <{it.name}>" for it in members)
        )
    yield _contents("Manual", manual)


def _course_map(lessons: Sequence[Lesson]) -> Iterator[str]:
    for part, members in _parts(lessons):
        yield f"**{_plain(part)}**\n"
        yield from (
            f"- [{it.number}. {it.title}]({it.notebook.name}) {_time(it)}" for it in members
        )
        yield ""
    routes = [
        f"| {_plain(name)} | {_plain(route.suits)} | {', '.join(stops)} | {time} |"
        for course in catalog.courses()
        for name, route in course.routes.items()
        for chosen in [[it for it in map(catalog.lesson, route.lessons) if it in lessons]]
        for time in [estimate.in_words(estimate.total(chosen, route.cores))]
        if (stops := [f"[{it.number}]({it.notebook.name})" for it in chosen])
    ]
    if routes:
        yield from ("| A shorter route | Suits | Lessons | Estimate |", "|-|-|-|-|", *routes, "")


def _time(lesson: Lesson) -> str:
    core, whole = (estimate.in_words(estimate.total([lesson], cores)) for cores in (True, False))
    return f"(about {core})" if core == whole else f"(core about {core}, all {whole})"


def _parts(lessons: Sequence[Lesson]) -> Iterator[tuple[str, Iterator[Lesson]]]:
    titles = {course.folders: course.title for course in catalog.courses()}
    return itertools.groupby(lessons, lambda it: it.part or titles[it.folders])


def _contents(caption: str, pages: Iterable[str], hidden: bool = True) -> str:
    options = [":hidden:", f":caption: {json.dumps(caption, ensure_ascii=False)}"] * hidden
    return "\n".join(["```{toctree}", *options, "", *pages, "```", ""])


def _plain(text: str) -> str:
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(text.split()))
