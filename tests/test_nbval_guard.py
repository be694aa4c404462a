"""Deliberately broken notebooks: plain nbval passes each one, and the guard must not."""

import re
import sys
import xml.etree.ElementTree as xml

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output
from support import ROOT, run

from lab.course import catalog

pytestmark = pytest.mark.long

IGNORED = ["nbval-ignore-output"]
STUB = "import lab\ndef announce(client, text): raise NotImplementedError\n_ = lab.check(announce)"
UNREPAIRED = """import lab
incident = lab.incident("lapsang")
incident.server.client().config_set("maxclients", 99)
_ = incident.check()"""
ERROR = new_output("error", ename="KeyError", evalue="1", traceback=[])


def cell(source, tags=(), count=1, outputs=()):
    metadata = {"tags": list(tags)}
    return new_code_cell(source, execution_count=count, outputs=list(outputs), metadata=metadata)


BROKEN = {
    "never_run": ([cell("print('anything')", count=None)], "saved without being run"),
    "unsolved": ([cell(STUB)], "should have been 'passed'"),
    "unrepaired": (
        [cell(UNREPAIRED)],
        "incident lapsang: wrong",
    ),
    "raises_nothing": ([cell("pass", ["raises-exception"])], "it raised none"),
    "raises_another": (
        [cell("1 / 0", ["raises-exception", *IGNORED], outputs=[ERROR])],
        "ZeroDivisionError",
    ),
    "thread": (
        [
            cell(
                "from threading import *\nt = Thread(target=lambda: 1 / 0)\nt.start(); t.join()",
                IGNORED,
            )
        ],
        "background thread raised",
    ),
    "task": (
        [
            cell(
                "from asyncio import *\nasync def f(): 1 / 0\nawait wait([create_task(f())])",
                IGNORED,
            )
        ],
        "nothing awaited raised",
    ),
    "shell": ([cell("!false")], "exited with 1"),
    "swallowed_timeout": (
        [cell("import time\ntry: time.sleep(60)\nexcept KeyboardInterrupt: pass"), cell("1 / 0")],
        "timed out",
    ),
}


def pytest_on(folder, notebooks, *options):
    """Runs pytest on notebooks outside this project. Returns it, and each notebook's failures."""
    for name, cells in notebooks.items():
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python"}}
        nbformat.write(new_notebook(cells=cells, metadata=kernel), folder / f"{name}.ipynb")
    arguments = ("--junit-xml=report.xml", "--nbval-cell-timeout=20", *options)
    result = run(
        sys.executable, "-m", "pytest", *arguments, cwd=folder, env={"LAB_ENGINE": "valkey"}
    )
    failures = dict.fromkeys(notebooks, "")
    for case in xml.parse(folder / "report.xml").iter("testcase"):
        for failure in case.iter("failure"):
            failures[case.get("classname").removesuffix(".ipynb")] += failure.text
    return result, failures


def test_plain_nbval_passes_them_all(tmp_path):
    notebooks = {name: cells for name, (cells, _) in BROKEN.items()}
    result, _ = pytest_on(tmp_path, notebooks, "--nbval", "--nbval-current-env")
    assert result.returncode == 0, result.stdout


def test_the_guard_fails_each_for_its_own_reason_and_passes_a_sound_one(tmp_path):
    notebooks = {name: cells for name, (cells, _) in BROKEN.items()}
    printed = [new_output("stream", text="1\n")]
    notebooks["sound"] = [cell("x = 1"), *(cell("print(x)", outputs=printed) for _ in range(6))]
    notebooks["changed"] = [cell("print(2)", outputs=printed)]
    result, failures = pytest_on(tmp_path, notebooks, "--lab-notebooks", "-n2")
    assert result.returncode == 1 and "xfailed" not in result.stdout
    assert failures.pop("sound") == "" and "mismatch" in failures.pop("changed")
    assert [name for name, said in failures.items() if BROKEN[name][1] not in said] == []


def test_a_notebook_with_no_code_is_an_error(tmp_path):
    result, _ = pytest_on(tmp_path, {"empty": []}, "--lab-notebooks")
    assert "no code to run" in result.stdout


@pytest.mark.docker
def test_plain_pytest_collects_every_notebook():
    listing = run(sys.executable, "-m", "pytest", "--collect-only", "-q", cwd=ROOT).stdout
    expected = {f"{d}/{it.name}" for d in ("lessons", "solutions") for it in catalog.lessons()}
    assert set(re.findall(r"^(\S+)\.ipynb::", listing, re.MULTILINE)) == expected
