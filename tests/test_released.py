"""What the released course, format 1, gave its users still works. tests/data/released has its files."""

import json
import shutil

import pytest
from kernel import kernel
from support import ROOT, command

import lab
from lab.course import catalog, modules
from lab.testing import FalseRepair, kernel_guard

RELEASED = ROOT / "tests/data/released"
SOLUTIONS = json.loads((RELEASED / "solutions.json").read_bytes())
WORKSPACE = json.loads((RELEASED / "workspace.json").read_bytes())


@pytest.fixture
def released(workspace):
    for name, text in WORKSPACE["files"].items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(text)
    shutil.copy(RELEASED / "progress.json", workspace)
    return workspace


@pytest.mark.long
@pytest.mark.parametrize(
    "lesson",
    [
        pytest.param(name, marks=[pytest.mark.docker] * ("docker" in catalog.lesson(name).needs))
        for name in SOLUTIONS
    ],
)
def test_a_released_lesson_runs_and_its_solutions_pass(lesson, tmp_path):
    with kernel(tmp_path) as running:
        running.must(kernel_guard.install_code("passed"))
        for code in SOLUTIONS[lesson]:
            running.must(code)
        running.must(kernel_guard.report_code(last=True))


def test_a_released_workspace_opens_whole(released):
    assert "00_start_here.new.ipynb" in command("setup").stdout
    assert {name: (released / name).read_text() for name in WORKSPACE["files"]} == WORKSPACE[
        "files"
    ]
    assert (released / "progress.json").read_bytes() == (RELEASED / "progress.json").read_bytes()
    assert lab.progress().passed == 1


@pytest.mark.long
@pytest.mark.parametrize("name", WORKSPACE["casts"])
def test_a_released_incident_resumes_and_a_sound_repair_passes(released, name):
    repairs = ROOT / "lessons/source/incidents" / name / "repairs.py"
    sound, *_ = modules.load(catalog.courses()[0].folders.source, repairs).REPAIRS
    with lab.incident(name) as incident:
        cast = incident.task.cast
        resumed = {"seed": incident.seed, "env": cast.env, "culprit": cast.culprit}
        assert resumed == WORKSPACE["casts"][name] and not isinstance(sound, FalseRepair)
        sound.apply(incident)
        assert (verdict := incident.check()).status == "passed", verdict
