"""Our own course. tests/test_courses.py has what any author's course must do."""

import json
import re
from dataclasses import replace

import pytest
from support import ROOT

import lab
from lab.authoring import build, notebooks
from lab.course import catalog, estimate, notebook
from lab.course.lesson import Folders, Lesson

OURS = catalog.courses()[0]


def test_the_notebooks_match_their_sources():
    assert list(build.stale(OURS)) == []


def test_building_again_changes_no_byte_and_records_no_progress(tmp_path, workspace):
    first = OURS.lessons[0]
    folders = replace(first.folders, lessons=tmp_path / "a", solutions=tmp_path / "b")
    build.build(again := replace(first, folders=folders))
    assert again.notebook.read_bytes() == first.notebook.read_bytes()
    assert again.solution.read_bytes() == first.solution.read_bytes()
    assert not workspace.exists()


@pytest.mark.parametrize("name", catalog.exercises())
def test_an_exercise_has_three_hints_and_a_reason(name):
    assert len(set(catalog.exercise(name)[0].hints)) == 3
    assert f" {name}" in lab.solution(name).code and lab.solution(name).why


def test_the_engine_names_nothing_of_the_course():
    """Exercises with everyday names, such as `route`, are looked for only as strings."""
    exact = [lesson.name for lesson in OURS.lessons] + [*catalog.incidents_to_solve()]
    exact += [name for name in catalog.exercises() if "_" in name or name[0].isupper()]
    its_own = {"claim", "route", "submit"}  # a tag, a way through the course, and a form's event
    quoted = {*catalog.exercises(), *catalog.incidents()} - its_own
    pattern = rf"\b({'|'.join(exact)})\b|[\"']({'|'.join(quoted)})[\"']|[Ll]esson \d"
    files = [path for kind in ("py", "js") for path in (ROOT / "lab").rglob(f"*.{kind}")]
    found = {path.name: re.search(pattern, path.read_text()) for path in files}
    assert {name: match[0] for name, match in found.items() if match} == {}


@pytest.mark.parametrize("lesson", OURS.lessons, ids=lambda lesson: lesson.name)
def test_a_lesson_has_the_parts_and_links_that_it_should(lesson):
    cells = notebook.cells(lesson.notebook)
    tags = [tag for cell in cells for tag in cell["metadata"].get("tags", ())]
    assert not any(cell.get("outputs") for cell in cells) and "solution" not in tags
    code = "\n".join(notebook.text(cell) for cell in cells if cell["cell_type"] == "code")
    assert not re.search(r"^\s*assert |lab\.claim", code, re.MULTILINE)
    assert "widget-view" not in json.dumps(notebook.cells(lesson.solution))
    if lesson.number not in ("00", "14"):
        assert tags.count("answer") == tags.count("predict") >= 2 and tags.count("stub") >= 3
        assert len(lesson.questions) - tags.count("predict") >= 3
    assert notebook.text(cells[-1]).endswith(f'lab.wrap_up("{lesson.name}")')
    assert not re.search(r"# *(lab|incident)\.(hint|solution|check)", code)
    links = re.findall(r"\]\((\w+)\.ipynb\)", "".join(map(notebook.text, cells)))
    assert set(links) <= {each.name for each in OURS.lessons}


@pytest.mark.parametrize("lesson", OURS.lessons, ids=lambda lesson: lesson.name)
def test_going_further_gives_its_time_and_leads_to_the_recap(lesson):
    prose = "\n".join(cell.source for cell in notebooks.notebook(lesson, solved=False).cells)
    further = prose.count("## Going further\n")
    assert further == prose.count("That was the core") == prose.count("[recap](#Recap)")
    assert bool(further) == (lesson.number not in ("00", "14"))
    assert not further or re.search(r"(?s)an estimated \d+ minutes.*\n## Recap\n", prose)


def test_an_estimate_follows_the_source(tmp_path):
    def prose(heading, minutes):
        return f'# %% [markdown]\n"""\n{heading}\n{"word " * 180 * minutes}\n"""\n'

    (tmp_path / "50_a").mkdir()
    (tmp_path / "50_a/lesson.py").write_text(
        prose("# 50. A", 10)
        + prose("## Going further", 20)
        + "# %%\n"
        + "pass\n" * 60
        + "# %%\nlab.show.explore(f)\n" * 5
        + '# %% tags=["claim"]\n'
        + "assert True\n" * 600
        + prose("## Recap", 5)
    )
    lesson = Lesson("50_a", "", Folders(*[tmp_path] * 4), incident_ids=("one",))
    assert estimate.of(lesson) == estimate.Estimate(core=15, whole=60)
    assert [estimate.in_words(it) for it in (5, 60, 125)] == ["5 min", "1 h", "2 h 5 min"]


def test_a_workshop_plan_allows_each_lesson_its_estimate():
    plans = (ROOT / "docs/teaching.md").read_text()
    slots = re.findall(r"(?m)^\| (\d+):(\d+) \| (.*)\n(?=\| (\d+):(\d+) )", plans)
    timed = 0
    for hour, minute, what, next_hour, next_minute in slots:
        if found := re.search(r"(\d\d), (core|whole)|cores of (\d\d) and (\d\d)", what):
            lessons = map(catalog.lesson, filter(None, found.group(1, 3, 4)))
            allowed = 60 * (int(next_hour) - int(hour)) + int(next_minute) - int(minute)
            assert allowed >= estimate.total(lessons, cores=found[2] != "whole"), what
            timed += 1
    assert timed > 10
