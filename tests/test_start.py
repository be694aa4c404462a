"""start.py, and the other ways to install the course."""

import os
import shutil
import sys
import urllib.request

import pytest
from browser import jupyterlab
from support import ROOT, run

from lab.course import outline


@pytest.fixture
def clone(tmp_path):
    """The files that a clone would have, in an awkward place."""
    folder = tmp_path / "meus cursos" / "lição"
    listing = run("git", "ls-files", "-coz", "--exclude-standard", cwd=ROOT).stdout
    for name in filter(lambda name: (ROOT / name).is_file(), listing.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    return folder


@pytest.mark.parametrize(
    ("trouble", "remedy"),
    [
        ("platform.system = lambda: 'Windows'", "wsl --install"),
        ("platform.machine = lambda: 'armv7l'", "64-bit Arm"),
        ("sys.version_info = (3, 9, 0)", "Python 3.11 or newer"),
        ("sys.modules['ensurepip'] = None", "-venv`"),
        ("pathlib.Path.mkdir = lambda *_, **__: fail(28, 'No space left on device')", "is full"),
    ],
)
def test_an_unfit_machine_gets_a_short_remedy(tmp_path, trouble, remedy):
    for name in ("start.py", "requirements.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    code = (
        "import pathlib, platform, sys, start\ndef fail(*why): raise OSError(*why)\n"
        f"{trouble}\nstart.main()"
    )
    result = run(sys.executable, "-c", code, cwd=tmp_path)
    assert result.returncode == 1
    assert remedy in result.stderr and len(result.stderr.splitlines()) <= 2


@pytest.mark.long
@pytest.mark.network
def test_a_set_up_that_was_cut_short_finishes_and_then_needs_no_network(clone, closed_port):
    proxies = ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "PIP_PROXY")
    offline = dict.fromkeys(proxies, f"http://127.0.0.1:{closed_port}")
    offline |= {"NO_PROXY": "", "no_proxy": "", "PIP_NO_CACHE_DIR": "1"}
    start = (sys.executable, clone / "start.py")
    first = run(*start, "setup", env=offline)
    assert first.returncode == 1 and "needs the network" in first.stderr, first.stderr
    second = run(*start, "setup")
    assert second.returncode == 0, second.stderr
    third = run(*start, "doctor", env=offline | {"LC_ALL": "C"})
    assert third.returncode == 0, third.stdout + third.stderr


@pytest.mark.long
@pytest.mark.network
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installed_elsewhere_it_opens_the_same_course(clone, tmp_path, workspace, route):
    def must(*command):
        result = run(*command, cwd=clone)
        assert result.returncode == 0, result.stderr

    uv, home = (sys.executable, "-m", "uv"), tmp_path / "elsewhere"
    if route == "wheel":
        must(*uv, "build", "--out-dir", tmp_path / "dist", "--python", sys.executable)
        (package,) = (tmp_path / "dist").glob("*.whl")
    else:
        must("git", "init")
        must("git", "add", ".")
        must("git", "-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-m", "t")
        package = f"git+{(clone := clone.rename(tmp_path / 'repository')).as_uri()}"
    must(*uv, "venv", "--python", sys.executable, home)
    must(*uv, "pip", "install", "--python", home, "-c", "requirements.txt", package)
    shutil.rmtree(clone)
    with jupyterlab([home / "bin/pubsub-lab"], cwd=tmp_path, env=os.environ) as (_, link):
        page = link.replace("/lab/tree/", "/api/contents/")
        assert b"00. Start here" in urllib.request.urlopen(page).read()
    assert sorted(path.stem for path in workspace.glob("*.ipynb")) == outline.lessons()
    solution = run(
        home / "bin/python", "-c", "import lab; print(lab.solution('announce'))", cwd=home
    )
    assert "def announce" in solution.stdout
