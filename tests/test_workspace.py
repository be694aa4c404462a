import json
import os

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

from lab.course import catalog
from lab.course.lesson import Folders, Lesson
from lab.course.notebook import stamp
from lab.learner import workspace as notebooks


@pytest.fixture
def release(tmp_path, monkeypatch):
    """Ships a version of a one-cell lesson, and updates the workspace."""
    lesson = Lesson("01_a", "", Folders(tmp_path, tmp_path, tmp_path / "none", tmp_path))
    monkeypatch.setattr(catalog, "lessons", lambda: [lesson])

    def ship(text):
        notebook = new_notebook(cells=[new_code_cell(text)])
        stamp(notebook)
        nbformat.write(notebook, tmp_path / "01_a.ipynb")
        return notebooks.update()

    return ship


def edit(path, change):
    notebook = nbformat.read(path, 4)
    change(notebook.cells)
    nbformat.write(notebook, path)


def write(path, text):
    edit(path, lambda cells: cells[0].update(source=text))


def contents(folder):
    return {path.name: nbformat.read(path, 4).cells[0].source for path in folder.glob("*.ipynb")}


def test_a_notebook_that_was_only_run_is_replaced(release, workspace):
    release("v1")
    edit(workspace / "01_a.ipynb", lambda c: c[0].outputs.append(new_output("stream", text="hi")))
    edit(workspace / "01_a.ipynb", lambda cells: cells.append(new_code_cell("")))
    before = (workspace / "01_a.ipynb").read_bytes()
    assert release("v1") == [] and (workspace / "01_a.ipynb").read_bytes() == before
    assert release("v2") == ["Updated 01_a.ipynb"]
    assert contents(workspace) == {"01_a.ipynb": "v2"}


def test_a_new_version_goes_beside_every_edited_one(release, workspace):
    release("v1")
    write(workspace / "01_a.ipynb", "mine")
    assert release("v1") == []
    assert "01_a.new.ipynb" in release("v2")[0]
    release("v3")
    assert contents(workspace) == {"01_a.ipynb": "mine", "01_a.new.ipynb": "v3"}
    write(workspace / "01_a.new.ipynb", "mine too")
    release("v4")
    assert sorted(contents(workspace).values()) == ["mine", "mine too", "v4"]


@pytest.mark.parametrize("content", [b"", b'{"cells": [', b"\xff\xfe", b"[]", b'{"cells": []}'])
def test_a_file_that_is_not_understood_is_left_alone(release, workspace, content):
    workspace.mkdir()
    (workspace / "01_a.ipynb").write_bytes(content)
    release("v1")
    assert (workspace / "01_a.ipynb").read_bytes() == content
    assert (workspace / "01_a.new.ipynb").exists()


def test_each_reset_keeps_a_backup_of_its_own(release, workspace):
    release("v1")
    for text in ("first", "second"):
        write(workspace / "01_a.ipynb", text)
        notebooks.reset(catalog.lesson("01"))
    assert contents(workspace) == {"01_a.ipynb": "v1"}
    assert sorted(contents(workspace / "backups").values()) == ["first", "second"]


def test_a_notebook_of_format_1_is_still_known_to_be_unedited(release, workspace):
    workspace.mkdir()
    stamp = {
        "format": 1,
        "cells": "22fd1bb901818dea129ad6d96913eebd1e88658592d150d8a5279156638f01a3",
    }
    stored = {"cells": [{"cell_type": "code", "source": ["é\n", "b"]}]}
    (workspace / "01_a.ipynb").write_text(json.dumps(stored | {"metadata": {"pubsub_lab": stamp}}))
    assert release("v2") == ["Updated 01_a.ipynb"]


def test_the_course_opens_at_the_notebook_that_was_worked_on_last(workspace):
    notebooks.update()
    assert notebooks.last_worked_on() == "00_start_here.ipynb"
    third, sixth, ninth = (next(workspace.glob(f"0{n}_*")) for n in (3, 6, 9))
    write(third, "mine")
    edit(sixth, lambda cells: cells[1].update(execution_count=1))
    for age, path in enumerate((ninth, sixth, third)):
        os.utime(path, (0, 10**9 - age))
    assert notebooks.last_worked_on() == sixth.name
