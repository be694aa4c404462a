import json
import re
import shutil

import pytest
from support import ROOT

from lab import LabError, settings
from lab.course import build, outline

LESSON = "00_start_here"


@pytest.fixture
def root(tmp_path):
    for name in (
        f"lessons/source/{LESSON}.py",
        f"lessons/{LESSON}.ipynb",
        f"solutions/{LESSON}.ipynb",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    return tmp_path


def add(root, text):
    with build.sources(root)[LESSON].open("a") as source:
        source.write(f"\n{text}\n")


def test_the_notebooks_match_their_sources():
    assert list(build.stale(ROOT)) == []


def test_an_edited_source_makes_both_notebooks_stale(root):
    add(root, "# %%\nprint(1)")
    assert [line.partition("/")[0] for line in build.stale(root)] == ["lessons", "solutions"]


def test_building_again_changes_no_byte_and_records_no_progress(root, workspace):
    build.build(root, LESSON)
    for name in (f"lessons/{LESSON}.ipynb", f"solutions/{LESSON}.ipynb"):
        assert (root / name).read_bytes() == (ROOT / name).read_bytes()
    assert not workspace.exists()


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ('# %% tags=["varying"]\nprint(1)', "must be a 'claim'"),
        ('# %% tags=["claim"]\nprint(1)', "needs an assert"),
        ('# %% tags=["nbval-skip"]\nprint(1)', "unknown tags"),
        ('# %% tags=["stub"]\ndef f(): ...', "followed by its 'solution'"),
        ("# %%\nserver.url", "shows the server's password"),
    ],
)
def test_a_lesson_that_breaks_a_rule_is_refused(root, cells, cause):
    add(root, cells)
    with pytest.raises(LabError, match=cause):
        build.build(root, LESSON)


@pytest.mark.parametrize("lesson", outline.lessons())
def test_a_lesson_has_the_parts_and_links_that_it_should(lesson):
    cells = outline.cells(settings.LESSONS, lesson)
    tags = [tag for cell in cells for tag in cell["metadata"].get("tags", ())]
    assert not any(cell.get("outputs") for cell in cells) and "solution" not in tags
    code = "\n".join(outline.text(cell) for cell in cells if cell["cell_type"] == "code")
    assert not re.search(r"^\s*assert |lab\.claim", code, re.MULTILINE)
    assert "widget-view" not in json.dumps(outline.cells(settings.SOLUTIONS, lesson))
    if 1 <= int(lesson[:2]) <= 13:
        assert tags.count("answer") > tags.count("predict") >= 2 and tags.count("stub") >= 3
    links = re.findall(r"\]\((\w+)\.ipynb\)", "".join(map(outline.text, cells)))
    assert links and set(links) <= set(outline.lessons())
