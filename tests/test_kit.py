import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from support import ROOT, command, run

from lab.course import catalog


def test_a_kit_never_goes_on_top_of_other_files(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    assert "holds other files" in command("kit", tmp_path).stderr


def test_a_kit_names_its_python_and_drops_the_environment_of_another(tmp_path):
    for name in ("start.py", "requirements.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    (wheels := tmp_path / "kit" / "wheels").mkdir(parents=True)
    (wheels / "hiredis-1-cp399-cp399-any.whl").touch()
    # What a first try left: a working environment, whose Python is of another version.
    (left := tmp_path / ".venv" / "bin" / "python").parent.mkdir(parents=True)
    other = "import sys; sys.version = 'another'; exec(sys.argv[2])"
    left.write_text(f'#!/bin/sh\nexec "{sys.executable}" -c "{other}" "$@"\n')
    left.chmod(0o755)
    result = run(sys.executable, tmp_path / "start.py")
    assert result.returncode == 1 and "Put python3.99 before start.py" in result.stderr
    assert left.resolve() == Path(sys.executable).resolve()


@pytest.mark.long
@pytest.mark.network
@pytest.mark.skipif(sys.platform != "linux" or os.getuid() != 0, reason="needs root on Linux")
def test_a_kit_runs_lessons_with_no_network_and_an_empty_home(tmp_path, further_course):
    made = command("kit", tmp_path / "stick")
    assert made.returncode == 0, made.stderr
    kit = (tmp_path / "stick").rename(tmp_path / "cópia local")
    (home := tmp_path / "home").mkdir()
    # The mount hides the PostgreSQL that root's own set-up keeps outside its home.
    sealed = 'ip link set lo up && mount -t tmpfs none /var/cache && exec env -i "$@"'
    variables = (f"HOME={home}", "PATH=/usr/bin:/bin", "LANG=C.UTF-8")
    lessons = ("solutions/03_subscribe_and_publish.ipynb", "solutions/07_competing_consumers.ipynb")
    seal = ("unshare", "--net", "--mount", "sh", "-c", sealed, "sh", *variables)
    result = run(
        *seal, os.path.realpath(sys.executable), "start.py", "test", "-q", *lessons, cwd=kit
    )
    assert result.returncode == 0 and " passed" in result.stdout, result.stdout + result.stderr
    assert (
        run(*seal, os.path.realpath(sys.executable), "start.py", "setup", cwd=kit).returncode == 0
    )
    assert (kit / "workspace" / f"{further_course}.ipynb").exists()
    readme = (kit / "README.md").read_text()
    assert "Python {}.{}".format(*sys.version_info) in readme and "compose" not in readme.lower()
    assert all((kit / link).exists() for link in re.findall(r"\]\((.+?)\)", readme))
    for lesson in catalog.lessons():
        page = (kit / "solutions-html" / f"{lesson.name}.html").read_text()
        assert ": passed" in page and not re.search(r'<script|<link|src="(?!data:)|\.ipynb"', page)
