"""An edition of the course, for a kit or a class: chosen lessons, with or without the solutions."""

import ast
import html
import itertools
import json
import re
import shutil
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab import settings
from lab.course import catalog, manifest, notebook, source
from lab.course.lesson import HINTS_KEPT, Lesson
from lab.course.manifest import Course
from lab.errors import LabError

ALL = "all"
UNWANTED = shutil.ignore_patterns("__pycache__", ".*", "*~")

_COURSES = settings.KIT_COURSES.relative_to(settings.MATERIAL)
_PARTS = ("lessons", "solutions", "recipes", _COURSES)
_ANSWERS = {"solution", "why", "claim"}


@dataclass(frozen=True)
class Edition:
    """With no `lessons` named, it has them all."""

    lessons: Sequence[str] = ()
    solutions: bool = True

    @classmethod
    def of(cls, wanted: Sequence[str], solutions: bool) -> "Edition":
        """From what was typed. The first lesson is always in, since it holds the course map."""
        words = [word for each in wanted for word in re.findall(r"[^,\s]+", each)]
        if wanted and not words:
            raise LabError(f"--lessons takes numbers or names, such as 01,03, or `{ALL}`.")
        if not words or ALL in words:
            return cls([], solutions)
        names = {catalog.lessons()[0].name, *(catalog.lesson(word).name for word in words)}
        return cls([it.name for it in catalog.lessons() if it.name in names], solutions)

    @property
    def chosen(self) -> list[Lesson]:
        return list(map(catalog.lesson, self.lessons)) or catalog.lessons()

    def __str__(self) -> str:
        which = f"lessons {', '.join(name.partition('_')[0] for name in self.lessons)}"
        solutions = "with their solutions" if self.solutions else "without solutions"
        return f"{which if self.lessons else 'every lesson'}, {solutions}"

    def write(self, target: Path) -> None:
        """Lay it out in `target` as a clone is laid out, in place of any earlier edition."""
        _ = catalog.whole_folders(), catalog.tasks(), self.chosen  # each refuses what is unsound
        for part in _PARTS:
            if (target / part).exists():
                shutil.rmtree(target / part)
            (target / part).mkdir(parents=True)
        ours, *further = catalog.courses()
        self._course(ours, settings.MATERIAL, target)
        for number, course in enumerate(further):
            self._course(course, course.folders.source, target / _COURSES / f"{number:02}")
        if self.solutions:
            copy(settings.RECIPES, target / "recipes")
            return
        for part in "solutions", "recipes":  # the package cannot be installed without them
            (target / part / "README.md").write_text(f"This edition has no {part}.\n")
        self._refuse_copies(target)

    def _course(self, course: Course, root: Path, target: Path) -> None:
        """What is at `root / path` goes to `target / path`."""

        def there(path: Path) -> Path:
            return target / path.relative_to(root)

        if not (chosen := [it for it in course.lessons if it in self.chosen]):
            return
        omitted = set(self._omitted(course))
        for folder in course.folders.tested:
            copy(folder, there(folder), omitted)
        there(course.folders.source / "course.toml").write_text(_manifest(course, chosen), "utf-8")
        for lesson, following in itertools.zip_longest(chosen, chosen[1:]):
            script = there(lesson.folder / "lesson.py")
            text = source.text_of(script) if self.solutions else _unsolved_lesson(lesson)
            script.write_text(self._unlinked(text), "utf-8")
            for built in filter(Path.exists, map(there, (lesson.notebook, lesson.solution))):
                self._relink(built, following)
            for name in () if self.solutions else lesson.incident_ids:
                script = there(course.folders.source / "incidents" / name / "incident.py")
                script.write_text(_unsolved_incident(source.text_of(script)), "utf-8")
        try:
            for lesson in manifest.read(there(course.folders.source)).lessons:
                _ = lesson.tasks, lesson.questions
        except LabError as error:
            raise LabError(f"A lesson needs something that this edition omits. {error}") from error
        for cache in list(there(course.folders.source).rglob("__pycache__")):
            shutil.rmtree(cache)

    def _omitted(self, course: Course) -> Iterator[Path]:
        folders = course.folders
        if not self.solutions and folders.solutions != folders.source:
            yield from folders.solutions.glob("*")
        for lesson in course.lessons:
            ids = (*lesson.incident_ids, *lesson.demonstrations)
            incidents = [folders.source / "incidents" / name for name in ids]
            if lesson not in self.chosen:
                yield from (lesson.folder, lesson.notebook, lesson.solution, *incidents)
            if not self.solutions:
                yield from (lesson.solution, lesson.folder / "answers.py")
                yield from (folder / "repairs.py" for folder in incidents)
                for cell, text in _as_written(lesson):
                    included = re.findall(r"(?m)^# include (\S+)$", text)
                    if _ANSWERS.intersection(cell.tags):
                        yield from ((folders.includes / name).resolve() for name in included)

    def _unlinked(self, text: str) -> str:
        """A link to a lesson that is left out becomes its words."""
        for lesson in catalog.lessons():
            if self.lessons and lesson.name not in self.lessons:
                text = re.sub(rf"\[([^][]*)\]\({lesson.name}\.ipynb[^)]*\)", r"\1", text)
        return text

    def _relink(self, built: Path, following: Lesson | None) -> None:
        """Make it what `build` would, where only the chosen lessons exist."""
        if not self.lessons:
            return
        content = json.loads(built.read_bytes())
        cells = [(cell, notebook.text(cell)) for cell in content["cells"]]
        last = content["cells"][-1]
        if re.fullmatch(r"Next: \[.*\]\(.*\.ipynb\)\.", notebook.text(last)):
            if following:
                title = f"{following.number}. {following.title}"
                last["source"] = f"Next: [{title}]({following.notebook.name})."
            else:
                content["cells"].pop()
        else:
            onward = f"# Next: {following.notebook.name}\n" if following else ""
            last["source"] = re.sub(r"(?m)^# Next: \S+\.ipynb\n", onward, notebook.text(last))
        for cell, before in cells:
            cell["source"] = self._unlinked(notebook.text(cell))
            if cell["id"] == notebook.cell_id(before):
                cell["id"] = notebook.cell_id(cell["source"])
        notebook.stamp(content)
        built.write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n", "utf-8")

    def _refuse_copies(self, target: Path) -> None:
        """An author's folder may hold anything, such as a draft or an export of a solution."""
        solutions = {
            _squeezed(cell.text): lesson.name
            for lesson in catalog.lessons()
            for cell in lesson.cells
            if "solution" in cell.tags
        }
        for file in (it for part in _PARTS for it in (target / part).rglob("*") if it.is_file()):
            text = file.read_text("utf-8", errors="replace")
            if file.suffix == ".html":
                text = html.unescape(re.sub(r"<[^>]*>", "", text))
            text = _squeezed(text)
            for name in (name for solution, name in solutions.items() if solution in text):
                for part in _PARTS:
                    shutil.rmtree(target / part)
                raise LabError(
                    f"{Path(*file.parts[-2:])} holds a solution of {name}. Move it out of its "
                    "course's folder, or tag its cell as a solution."
                )


def copy(folder: Path, target: Path, omitted: set[Path] | frozenset[Path] = frozenset()) -> None:
    def ignored(parent: str, names: list[str]) -> set[str]:
        return UNWANTED(parent, names) | {name for name in names if Path(parent, name) in omitted}

    shutil.copytree(
        folder, target, ignore=ignored, dirs_exist_ok=True, copy_function=shutil.copyfile
    )


def _squeezed(text: str) -> str:
    """The same for code in a script as for that code in a notebook's JSON."""
    return re.sub(r'\\n|[\s\\",]', "", text)


def _as_written(lesson: Lesson) -> Iterator[tuple[source.Cell, str]]:
    lines = source.text_of(lesson.folder / "lesson.py").split("\n")
    ends = [*(cell.line - 1 for cell in lesson.cells[1:]), None]
    for cell, end in zip(lesson.cells, ends, strict=True):
        yield cell, "\n".join(lines[cell.line - 1 : end])


def _unsolved_lesson(lesson: Lesson) -> str:
    kept = []
    for cell, text in _as_written(lesson):
        if "hints" in cell.tags:
            hints = re.split(r"(?m)^(?=\d+\. )", cell.text)[1 : HINTS_KEPT + 1]
            comments = (f"# {line}" for line in "".join(hints).splitlines())
            text = "\n".join([text.partition("\n")[0], *comments, ""])
        if "claim" in cell.tags:  # a question must still be followed by one
            kept.append(text.partition("\n")[0] + "\n# Left out of this edition.\n")
        elif not _ANSWERS.intersection(cell.tags):
            kept.append(text)
    return "\n".join(kept)


def _unsolved_incident(code: str) -> str:
    """Its post-mortem and its last hint each spell out the repair."""
    for node in ast.walk(tree := ast.parse(code)):
        if isinstance(node, ast.Assign | ast.AnnAssign):
            name = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            if name == "post_mortem":
                node.value = ast.Constant(None)
            elif name == "hints" and isinstance(node.value, ast.Tuple | ast.List):
                del node.value.elts[HINTS_KEPT:]
    return ast.unparse(tree) + "\n"


def _manifest(course: Course, chosen: list[Lesson]) -> str:
    """Its course.toml, which names the chosen lessons alone."""
    stored = tomllib.loads(text := source.text_of(course.folders.source / "course.toml"))
    if chosen == course.lessons:
        return text
    names = {lesson.name for lesson in chosen}
    tables: list[tuple[str, dict[str, Any]]]
    tables = [("", {key: stored[key] for key in ("format", "title") if key in stored})]
    tables += [("[folders]", stored.get("folders", {}))]
    tables += [("[[parts]]", part) for part in stored["parts"]]
    tables += [
        (f"[lessons.{_toml(k)}]", v) for k, v in stored.get("lessons", {}).items() if k in names
    ]
    tables += [(f"[routes.{_toml(k)}]", v) for k, v in stored.get("routes", {}).items()]
    lines = []
    for heading, table in tables:
        if isinstance(listed := table.get("lessons"), list):
            if not (kept := [name for name in listed if name in names]):
                continue
            table = table | {"lessons": kept}
        lines += [heading, *(f"{key} = {_toml(value)}" for key, value in table.items()), ""]
    return "\n".join(lines).lstrip()


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
