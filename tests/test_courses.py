"""Someone else's course: it joins everything, and each of its mistakes names the file and the cause."""

import os
import re
import shutil
import sys

import pytest
from support import ROOT, command, run

import lab
from lab.authoring import build, new
from lab.course import catalog
from lab.testing.answers import define

LESSON, EXERCISE = "50_mine", "open_mine_branch"
INCIDENT = """
from lab.incidents import Incident

class Mine(Incident):
    title, brief, hints = "Braces", 'In {env}, {"id": 1} and {} come twice.', ("Ask the {culprit}.",)
"""


@pytest.fixture
def course(tmp_path, monkeypatch):
    new.write(folder := tmp_path / "é f" / "mine")
    monkeypatch.setenv("LAB_COURSES", str(folder))
    return folder


def change(file, old, new):
    assert old in (text := file.read_text())
    file.write_text(text.replace(old, new, 1) if old else text + new)


def add_incident(course, name, text):
    (course / "incidents" / name).mkdir(parents=True)
    (course / "incidents" / name / "incident.py").write_text(text)


@pytest.mark.long
def test_it_is_built_tested_delivered_mapped_and_on_the_board(course, workspace, tmp_path):
    here = {"cwd": course.parent, "env": {"LAB_COURSES": "mine"}}
    assert f"{LESSON}.ipynb is missing" in command("setup", **here).stdout
    assert command("build", **here).stdout == f"Built {LESSON}\n"
    assert command("build", "--check", **here).returncode == 0
    tested = command("test", "-v", **here)
    assert tested.returncode == 0 and "answer 3 fails 'says whether" in tested.stdout, tested.stdout
    command("setup", **here)
    assert (workspace / f"{LESSON}.ipynb").exists()

    verdict = lab.check(
        define(f"def {EXERCISE}(c, city): c.publish('branch:' + city, 'open')", EXERCISE)
    )
    assert list(verdict.requirements.values()) == ["met", "failed"]
    assert (verdict.expected, verdict.happened) == ("`False`.", "You returned None.")
    assert "Porto" in lab.hint(EXERCISE).shown[0]
    assert lab.check(define(lab.solution(EXERCISE).code, EXERCISE)).status == "passed"
    assert f"✔ {EXERCISE}" in command("progress", **here).stdout
    command("class", "board", workspace / "progress.json", "--csv", tmp_path / "out.csv", **here)
    assert f",50,{EXERCISE},2," in (tmp_path / "out.csv").read_text()

    change(course / LESSON / "checks.py", "is not (listeners > 0)", "is None")
    failed = command("test", "-n0", **here)
    assert (
        failed.returncode == 1
        and "should fail 'says whether anyone listened' first" in failed.stdout
    )
    change(course / LESSON / "lesson.py", "Lisbon", "Faro")
    assert command("build", "--check", **here).stderr.count("differs from its source") == 2


@pytest.mark.long
def test_the_manuals_own_examples_work(course):
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/writing-a-lesson.md").read_text(), re.S
    )
    *additions, incident, repairs = blocks
    files = ("lesson.py", "checks.py", "answers.py", "lesson.py")
    for name, block in zip(files, additions, strict=True):
        change(course / LESSON / name, "", f"\n{block}")
    change(course / "course.toml", "", '[lessons.50_mine]\nincidents = ["sencha"]')
    add_incident(course, "sencha", incident)
    (course / "incidents/sencha/repairs.py").write_text(repairs)
    assert command("build").returncode == 0
    tested = command("test", "-v")
    assert tested.returncode == 0 and "sencha: repair 2" in tested.stdout, tested.stdout


def test_it_is_never_run_unless_it_is_named(course, monkeypatch):
    change(course / LESSON / "checks.py", "", "\nopen(__file__ + '.ran', 'w')")
    monkeypatch.delenv("LAB_COURSES")
    run(sys.executable, "-m", "pytest", "--lab-notebooks", cwd=course)
    assert "Notices" not in command("progress", cwd=course).stdout
    assert list(course.rglob("*.ran")) == []


def test_two_new_courses_load_together_and_no_folder_is_overwritten(course, tmp_path, monkeypatch):
    new.write(tmp_path / "yours")
    monkeypatch.setenv("LAB_COURSES", f"{course}{os.pathsep}{tmp_path / 'yours'}")
    assert [lesson.name for lesson in catalog.tasks()][-2:] == [LESSON, "51_yours"]
    with pytest.raises(lab.LabError, match="holds other files"):
        new.write(course)


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("course.toml", "format = 1", "format = 2", "needs a newer"),
        ("course.toml", "format = 1", "format = ", "line 1"),
        ("course.toml", "[[parts]]", "[[part]]", "cannot have 'part'"),
        ("course.toml", '"50_mine"', '"50_mine", "50_mine"', "'50_mine' is twice"),
        ("course.toml", '"50_mine"', '"51_other"', "no 51_other/lesson.py"),
        ("course.toml", '["50_mine"]', "[]", "does not list 50_mine"),
        ("course.toml", "", '[routes.a]\nlessons = ["x"]', "in no part"),
        ("course.toml", "", '[lessons.50_mine]\nneeds = ["gpu"]', "can need only"),
        ("checks.py", "", "\ndef f(:", r"line \d+: SyntaxError"),
        ("checks.py", "", "\n1 / 0", r"line \d+: ZeroDivisionError"),
        ("checks.py", "", "\nx = Exercise('more')", "has no requirement"),
        ("checks.py", f'("{EXERCISE}")', '("route")', "'route' is here and in .*03_"),
        (
            "checks.py",
            "",
            f"\n{EXERCISE} = Exercise('{EXERCISE}')\n{EXERCISE}.requirement('a')(print)",
            "is twice",
        ),
        (
            "checks.py",
            "says whether anyone listened",
            "publishes on the branch's channel",
            "its own",
        ),
        ("lesson.py", "raise NotImplementedError", "pass", "a stub raises"),
        ("lesson.py", '["solution"]', '["soluton"]', "unknown tags"),
        ("lesson.py", "", '\n#%% tags=["claim"]\nprint(1)', "needs an assert"),
        ("lesson.py", "# 50. ", "# ", "must start with a heading"),
        ("lesson.py", ' name="who-hears"', "", "name it after its tags"),
        ("lesson.py", "- [x] 0", "- [ ] 0", "one `- .x. `, and some"),
        ("lesson.py", "- [ ] 1", "- [ ] one", "neither a number nor a range"),
        ("lesson.py", "  `PUBLISH` returned 0.\n", "", "needs a reply"),
        ("lesson.py", ' tags=["observe"]', "", "its experiment, an 'observe' cell"),
        ("lesson.py", "- [ ] 1", "- [ ] 6 to 4", "neither a number nor a range"),
        ("lesson.py", "- [x] 0", "- [x] 5", "the line below it says otherwise"),
        ("lesson.py", '"branch:porto"', '"branch:lisbon"', "(?s)does not hold.*` returned 1"),
        ("lesson.py", "1. The cell", "The cell", r"line \d+: hints are a numbered list"),
        ("lesson.py", '["why"]', '["answer"]', "followed by its 'hints'"),
        ("lesson.py", "", '\n# %% tags=["varying"]\nprint(1)', "must be a 'claim'"),
        ("lesson.py", "", '\n# %% tags=["claim"]\nprint(1)', "needs an assert"),
        ("lesson.py", "", '\n# %% tags=["nbval-skip"]\nprint(1)', "unknown tags"),
        ("lesson.py", "", "\n# %% tags=[claim]\nprint(1)", "a cell begins with"),
        ("lesson.py", "", "\n# %% [markdown]\nwords", "a markdown cell is"),
        ("lesson.py", "", "\n# %%\nprint(1", r"line \d+: SyntaxError"),
        ("lesson.py", "", "\n# %%\n# include none.py", "no file"),
        ("lesson.py", "", "\n# %%\nserver.url", r"line \d+: this cell shows the server's password"),
        (
            "lesson.py",
            "",
            '\n# %% tags=["claim"]\nassert heard_by == 1',
            r"(?s)line \d+: the sol.*== 1",
        ),
        ("lesson.py", '"open") > 0', '"open")', "(?s)should have been 'passed'"),
    ],
)
def test_a_mistake_names_its_file_and_its_cause(course, file, old, new, cause):
    change(path := next(course.rglob(file)), old, new)
    with pytest.raises(lab.LabError, match=cause) as refusal:
        build.build(catalog.lesson(LESSON))
    assert str(refusal.value).startswith(str(path))
    assert list(course.rglob("*.ipynb")) == []


def test_an_incident_may_hold_braces_and_build_on_another(course):
    change(course / "course.toml", "", '[lessons.50_mine]\nincidents = ["first", "its-heir"]')
    add_incident(course, "first", INCIDENT)
    add_incident(course, "its-heir", "from ..first.incident import Mine\nclass Heir(Mine): ...")
    assert lab.incidents()[-2:] == ["first", "its-heir"]
    with lab.incident("its-heir") as incident:
        cast = incident.task.cast
        assert f'In {cast.env}, {{"id": 1}} and {{}} come' in repr(incident)
        assert incident.id == "its-heir" and cast.culprit in repr(incident.hint())


def test_a_course_that_is_not_built_is_not_tested(course):
    result = command("test")
    assert result.returncode and "build` first" in result.stderr


def test_an_incident_id_that_is_taken_is_refused(course):
    change(course / "course.toml", "", '[lessons.50_mine]\nincidents = ["assam"]')
    add_incident(course, "assam", INCIDENT)
    with pytest.raises(lab.LabError, match="'assam' is here and in"):
        lab.incident("assam")


def test_checks_and_hints_need_no_solutions_or_answers(tmp_path):
    unwanted = shutil.ignore_patterns("answers.py", "repairs.py", "__pycache__")
    shutil.copytree(ROOT / "lessons", tmp_path / "lessons", ignore=unwanted)
    shutil.copytree(ROOT / "lab", tmp_path / "lab")
    for file in tmp_path.glob("lessons/source/*/lesson.py"):
        cells = file.read_text().split("# %%")
        kept = (cell for cell in cells if not re.match(r'.*tags=\["(solution|why)"', cell))
        file.write_text("# %%".join(kept))
    code = f"""import lab
assert lab.__file__.startswith({str(tmp_path)!r})
def announce(client, text): return client.publish("shop:news", text)
print(lab.check(announce), lab.hint("consume"), lab.progress())
lab.solution(announce)"""
    result = run(sys.executable, "-c", code, cwd=tmp_path)
    assert "announce: passed" in result.stdout and "Hint 1 of 3" in result.stdout, result.stderr
    assert "has no solution to announce" in result.stderr
