"""start.py, and the other ways to install the course."""

import os
import re
import shutil
import sys
import tomllib
import urllib.request

import pytest
from browser import jupyterlab
from support import ROOT, run

from lab.course import catalog

UV = (sys.executable, "-m", "uv")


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


@pytest.fixture
def offline(closed_port, tmp_path):
    proxies = ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "PIP_PROXY")
    no_cache = {"PIP_NO_CACHE_DIR": "1", "UV_NO_CACHE": "1", "UV_HTTP_RETRIES": "0"}
    exceptions = {"NO_PROXY": "", "no_proxy": ""}
    return dict.fromkeys(proxies, f"http://127.0.0.1:{closed_port}") | exceptions | no_cache


@pytest.mark.long
@pytest.mark.network
def test_a_set_up_that_was_cut_short_finishes_and_then_needs_no_network(clone, offline):
    start = (sys.executable, clone / "start.py")
    first = run(*start, "setup", env=offline)
    assert first.returncode == 1 and "needs the network" in first.stderr, first.stderr
    second = run(*start, "setup")
    assert second.returncode == 0, second.stderr
    # To Python, a .pth file that iCloud has hidden is one that is not there.
    (link,) = clone.glob(".venv/lib/*/site-packages/*pubsub_lab.pth")
    link.unlink()
    third = run(*start, "doctor", env=offline | {"LC_ALL": "C"}, cwd=clone.parent)
    assert third.returncode == 0, third.stdout + third.stderr
    where = run(clone / ".venv/bin/python", "-Ic", "import lab; print(lab.api.__file__)")
    assert where.stdout.strip() == str(clone / "lab" / "api.py")


@pytest.mark.long
@pytest.mark.network
def test_a_learner_gets_a_small_install_and_extras_come_when_first_used(clone, offline):
    def start(*arguments, env=()):
        return run(sys.executable, clone / "start.py", *arguments, env=env)

    def extras():
        wanted = ("jupyterhub", "playwright", "pytest")
        return [name for name in wanted if any(clone.glob(f".venv/lib/*/site-packages/{name}"))]

    assert start("setup").returncode == start("doctor").returncode == 0
    assert extras() == []
    assert str(clone / ".venv") in run(clone / ".venv/bin/pip", "--version").stdout
    assert int(run("du", "-sk", clone / ".venv").stdout.split()[0]) * 1024 < 550e6
    assert "needs the network" in start("test", env=offline).stderr
    assert start("progress", env=offline).returncode == 0
    direct = run(clone / ".venv/bin/pubsub-lab", "class", "start", "roster.txt")
    assert "`python3 start.py class start`, which fetches" in direct.stderr

    assert start("class", "--help").returncode == 0
    assert extras() == ["jupyterhub"]
    assert " passed" in start("test", "-q", "tests/test_frames.py").stdout
    assert "Installing" not in start("test", "--version", env=offline).stderr

    pins = clone / "requirements.txt"
    pins.write_text(re.sub(r"(?m)^iniconfig==.*", "iniconfig==2.0.0", pins.read_text()))
    assert start("test", "--version").returncode == 0
    assert any(clone.glob(".venv/lib/*/site-packages/iniconfig-2.0.0.dist-info"))


@pytest.mark.long
@pytest.mark.network
@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13", "3.14", "3.15"])
@pytest.mark.parametrize("system", ["apple-darwin", "unknown-linux-gnu"])
@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_every_package_is_pinned_and_has_a_wheel(machine, system, python):
    target = ("--python-platform", f"{machine}-{system}", "--python-version", python)
    wanted = ("pyproject.toml", "--all-extras", "-c", "requirements.txt", "--only-binary", ":all:")
    result = run(*UV, "pip", "compile", *wanted, *target, cwd=ROOT)
    assert result.returncode == 0, result.stderr
    chosen = set(re.findall(r"(?m)^\S+==\S+", result.stdout))
    assert chosen and chosen <= set((ROOT / "requirements.txt").read_text().split())


@pytest.mark.long
@pytest.mark.network
def test_the_commands_work_with_the_oldest_packages_allowed(clone, tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    oldest = ("--resolution", "lowest-direct", "--only-binary", ":all:", *project["dependencies"])
    assert run(*UV, "venv", "--python", sys.executable, tmp_path / "old").returncode == 0
    installed = run(*UV, "pip", "install", "--python", tmp_path / "old", *oldest)
    assert installed.returncode == 0, installed.stderr
    installed = run(*UV, "pip", "install", "--python", tmp_path / "old", "--no-deps", clone)
    assert installed.returncode == 0, installed.stderr
    for line in ("--help", "class start --help", "setup", "reset 03", "progress", "doctor"):
        result = run(tmp_path / "old/bin/pubsub-lab", *line.split())
        assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.long
@pytest.mark.network
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installed_elsewhere_it_opens_the_same_course(clone, tmp_path, workspace, route):
    def must(*command):
        result = run(*command, cwd=clone)
        assert result.returncode == 0, result.stderr

    home = tmp_path / "elsewhere"
    if route == "wheel":
        must(*UV, "build", "--out-dir", tmp_path / "dist", "--python", sys.executable)
        (package,) = (tmp_path / "dist").glob("*.whl")
    else:
        must("git", "init")
        must("git", "add", ".")
        must("git", "-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-m", "t")
        package = f"git+{(clone := clone.rename(tmp_path / 'repository')).as_uri()}"
    must(*UV, "venv", "--python", sys.executable, home)
    must(*UV, "pip", "install", "--python", home, "-c", "requirements.txt", package)
    shutil.rmtree(clone)
    with jupyterlab([home / "bin/pubsub-lab"], cwd=tmp_path, env=os.environ) as (_, link):
        page = link.replace("/lab/tree/", "/api/contents/")
        assert b"00. Start here" in urllib.request.urlopen(page).read()
    assert sorted(path.stem for path in workspace.glob("*.ipynb")) == [
        lesson.name for lesson in catalog.lessons()
    ]
    solution = run(
        home / "bin/python", "-c", "import lab; print(lab.solution('announce'))", cwd=home
    )
    assert "def announce" in solution.stdout
    for line in "new mine", "build":
        done = run(
            home / "bin/pubsub-lab",
            *line.split(),
            cwd=home,
            env={"LAB_COURSES": "mine" * (line == "build")},
        )
        assert done.returncode == 0, done.stderr
    assert ": passed" in (home / "mine/solutions/50_mine.ipynb").read_text()
    extras = {"test": "test", "class start roster.txt": "classroom", "site pages": "site"}
    for line, extra in extras.items():
        refused = run(home / "bin/pubsub-lab", *line.split(), cwd=home)
        assert refused.returncode == 1 and f'pip install ".[{extra}]"' in refused.stderr
