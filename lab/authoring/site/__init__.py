"""The course as static pages: `sources` writes what Sphinx reads, and `folder` takes the result."""

import hashlib
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from lab.authoring.site import folder, sources
from lab.course.lesson import Lesson
from lab.errors import LabError

_HERE = Path(__file__).parent
_TOOLS = ("sphinx", "myst-nb", "myst-parser", "furo", "pygments", "nh3")


def make(target: Path, lessons: Sequence[Lesson], solutions: bool, repository: str = "") -> bool:
    """Returns False if `target` already held this very site."""
    target = target.expanduser().resolve()
    folder.require_room(target)
    files = sources.files(lessons, solutions, repository)
    for file in _HERE / "conf.py", *(_HERE / "theme").glob("*.css"):
        files[file.relative_to(_HERE).as_posix()] = file.read_bytes()
    made_from = hashlib.sha256(repr([sorted(files.items()), *map(version, _TOOLS)]).encode())
    if folder.holds(target, made_from.hexdigest()):
        return False
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in files.items():
            (file := Path(scratch, "source", name)).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        _run_sphinx(Path(scratch))
        folder.replace(target, Path(scratch, "html"), made_from.hexdigest())
    return True


def _run_sphinx(scratch: Path) -> None:
    command = [sys.executable, "-m", "sphinx", "--quiet", "--no-color"]
    command += ["--doctree-dir=doctrees", "source", "html"]
    result = subprocess.run(command, cwd=scratch, capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise LabError(f"Sphinx failed, so nothing was written.\n{result.stderr[-2000:]}")
