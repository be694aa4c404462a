"""The offline kit: the course, with everything that start.py would otherwise download."""

import json
import shutil
import tomllib
from pathlib import Path

from lab import settings
from lab.authoring import site
from lab.authoring.site.sources import ABOUT_ANSWERS
from lab.classroom import wheels
from lab.classroom.edition import Edition, copy
from lab.classroom.wheels import GLIBC, MACOS, PLATFORMS, Target
from lab.course import catalog
from lab.errors import LabError
from lab.servers import binaries

_PARTS = ("lab", "lessons", "solutions", "recipes", "docs")
_FILES = ("start.py", "pyproject.toml", "requirements.txt", "LICENSE", "CHANGELOG.md")
_README = """\
# Pub/Sub Lab: the offline kit

A hands-on course on Valkey and Redis Pub/Sub, with everything that it needs. This kit has
{edition}. It is for:

{systems}

Copy this folder to your own disk, and run this in it, with no network:

```sh
python3 start.py
```

If `python3` is another version, name the right one, as in `python{python} start.py`.
`python3 start.py doctor` says what is wrong, and [Commands and your workspace](docs/workspace.md)
lists the other commands.
"""
_PAGES = """
To read the lessons, their solutions and the manual with nothing installed, open
[solutions-html/index.html](solutions-html/index.html) in a browser.
"""


def make(folder: Path, edition: Edition, targets: list[Target]) -> None:
    """Making it again in the same folder replaces the lessons, and adds to the systems."""
    root = settings.MATERIAL
    _require_room(folder.resolve(), edition)
    (folder / "kit").mkdir(parents=True, exist_ok=True)
    for part in "lab", "docs", "solutions-html":
        if (folder / part).exists():
            shutil.rmtree(folder / part)
    edition.write(folder)
    about_answers = {root / "docs" / name for name in ABOUT_ANSWERS}
    for part in "lab", "docs":
        copy(root / part, folder / part, set() if edition.solutions else about_answers)
    for name in _FILES:
        shutil.copyfile(root / name, folder / name)
    if edition.solutions:
        site.make(folder / "solutions-html", edition.chosen, solutions=True)
    project = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))
    extras = project["project"]["optional-dependencies"]
    wanted = [*project["project"]["dependencies"], *extras["test"], *extras["dev"]]
    wanted += [*extras["classroom"], *extras["site"]]
    excluded = project["tool"]["uv"]["exclude-dependencies"]
    for target in targets:
        print(f"Gathering the packages and servers for {target}", flush=True)
        kind = PLATFORMS[target.platform]
        system = f"__osx={MACOS}" if kind.system == "Darwin" else f"__glibc=2.{GLIBC}"
        foreign = target.platform != Target.here().platform
        binaries.mirror(folder / "kit" / "servers", *[kind.conda, system] * foreign)
        wheels.gather(
            target, wanted, excluded, root / "requirements.txt", folder / "kit" / "wheels"
        )
        _readme(folder, edition, target)


def _require_room(folder: Path, edition: Edition) -> None:
    root = settings.MATERIAL
    if settings.INSTALLED:
        raise LabError("A kit is made from a clone. Run `python3 start.py kit` there.")
    sources = [*(root / part for part in _PARTS), *catalog.whole_folders()]
    if any(folder.is_relative_to(it) or it.is_relative_to(folder) for it in sources):
        raise LabError("Give a folder outside the course's own.")
    if folder.exists() and any(folder.iterdir()) and not (folder / "kit").is_dir():
        raise LabError(f"{folder} holds other files. Give a new or empty folder.")
    if not edition.solutions and any((folder / it).exists() for it in (".venv", "workspace")):
        raise LabError(f"The kit in {folder} was run, which copies solutions. Give a new folder.")


def _readme(kit: Path, edition: Edition, added: Target) -> None:
    record = kit / "kit" / "systems.json"
    systems = json.loads(record.read_bytes()) if record.exists() else {}
    if added == Target.here():
        systems[str(added)] = "made on such a system"
    else:
        needs = f"macOS {MACOS}" if added.platform.startswith("macos") else f"glibc 2.{GLIBC}"
        needs = f", for {needs} or later" * (added.platform != Target.here().platform)
        systems.setdefault(str(added), f"only resolved{needs}, and not run")
    record.write_text(json.dumps(systems))
    lines = (f"- **{system}**: {how}" for system, how in sorted(systems.items()))
    text = _README.format(edition=edition, systems="\n".join(lines), python=added.python)
    text += _PAGES * edition.solutions
    (kit / "README.md").write_text(text, encoding="utf-8")
