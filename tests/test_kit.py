import os
import re
import sys

import pytest
from support import command, run

from lab.course import outline


def test_a_kit_never_goes_on_top_of_other_files(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    assert "holds other files" in command("kit", tmp_path).stderr


@pytest.mark.long
@pytest.mark.network
@pytest.mark.skipif(sys.platform != "linux" or os.getuid() != 0, reason="needs root on Linux")
def test_a_kit_runs_lessons_with_no_network_and_an_empty_home(tmp_path):
    made = command("kit", tmp_path / "stick")
    assert made.returncode == 0, made.stderr
    kit = (tmp_path / "stick").rename(tmp_path / "cópia local")
    (home := tmp_path / "home").mkdir()
    # The mount hides the PostgreSQL that root's own set-up keeps outside its home.
    sealed = 'ip link set lo up && mount -t tmpfs none /var/cache && exec env -i "$@"'
    variables = (f"HOME={home}", "PATH=/usr/bin:/bin", "LANG=C.UTF-8")
    lessons = ("solutions/03_subscribe_and_publish.ipynb", "solutions/07_competing_consumers.ipynb")
    start = (os.path.realpath(sys.executable), "start.py", "test", "-q", *lessons)
    result = run(
        "unshare", "--net", "--mount", "sh", "-c", sealed, "sh", *variables, *start, cwd=kit
    )
    assert result.returncode == 0 and " passed" in result.stdout, result.stdout + result.stderr
    for lesson in outline.lessons():
        page = (kit / "solutions-html" / f"{lesson}.html").read_text()
        assert ": passed" in page and not re.search(r'<script|<link|src="(?!data:)|\.ipynb"', page)
