import shutil
import socket

import pytest
from support import ROOT, run

import lab
from lab.authoring import build, new
from lab.course import catalog
from lab.learner import following


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """No test touches a learner's own workspace."""
    folder = tmp_path / "my wörk space"
    monkeypatch.setenv("LAB_WORKSPACE", str(folder))
    monkeypatch.setenv("LAB_STATE", str(tmp_path / ".state"))
    monkeypatch.delenv("LAB_PROGRESS", raising=False)
    monkeypatch.delenv("LAB_COURSES", raising=False)
    return folder


@pytest.fixture(autouse=True)
def clear_desk(workspace):
    """The desk and the cards on show belong to the process, which any test may get next."""
    yield
    lab.desk().close()
    following._displayed.clear()


@pytest.fixture
def further_course(tmp_path, monkeypatch):
    """Names a new, built course in LAB_COURSES, and returns its lesson's name."""
    name = new.write(tmp_path / "further").name
    monkeypatch.setenv("LAB_COURSES", str(tmp_path / "further"))
    build.build(catalog.lesson(name))
    return name


@pytest.fixture
def server():
    with lab.server() as started:
        yield started


@pytest.fixture
def r(server):
    with server.client() as client:
        yield client


@pytest.fixture
def closed_port():
    """A loopback port that is ours, and refuses connections."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture
def clone(tmp_path):
    """The files that a clone would have, in an awkward place."""
    folder = tmp_path / "meus cursos" / "lição"
    listing = run("git", "ls-files", "-coz", "--exclude-standard", cwd=ROOT).stdout
    for name in filter(lambda name: (ROOT / name).is_file(), listing.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    return folder
