"""Each check saves its answer as a file that runs alone."""

import runpy
import sys
import zipfile

import pytest
from kernel import kernel
from support import command, run

import lab
from lab.course import catalog
from lab.testing.answers import define

RIGHT = "def announce(client, text):\n    return client.publish('shop:news', text)"


def test_the_file_holds_what_the_answer_uses_as_it_last_ran_and_nothing_else(tmp_path, workspace):
    cells = [
        "import lab\nserver = lab.server()\nimport os.path\nimport os, json\nfrom string import *",
        "PREFIX = 'old'\ndef channel(): return 'old'",
        "PREFIX = 'sh'\nPREFIX += 'op'\nNAMES = {}\nfor n in ['news']:\n    NAMES[n] = n\n%time 1",
        "import functools\ndef logged(f):\n    @functools.wraps(f)\n"
        "    def call(*a): return f(*a)\n    return call",
        "class Names:\n    colon = punctuation[15]\n    join = [PREFIX for _ in 'a'][0] + colon",
        "# Where news goes.\ndef channel(): return Names.join + NAMES[os.path.basename('a/news')]",
        "1 / 0\ndef channel(): return 'never defined'",
        "def broken(:",
        "@logged\ndef announce(client, text):\n    return client.publish(channel(), text)\n"
        "lab.check(announce)",
    ]
    with kernel(tmp_path) as running:
        assert "announce: passed" in [running.run(cell) for cell in cells][-1].text
    text = (file := workspace / "answers/announce.py").read_text()
    assert "# Where news goes." in text
    assert [word for word in ("old", "never", "lab.", "%time", "ipython") if word in text] == []
    assert lab.check(runpy.run_path(file)["announce"]).status == "passed"


@pytest.mark.long
def test_an_answer_brings_the_earlier_answers_that_it_builds_on(tmp_path, workspace):
    with kernel(tmp_path) as running:
        for name in ("Rooms", "Outbox", "ChatWorker"):
            running.must(catalog.lesson("13").part_of(name, "solution").text)
        running.must("lab.check(ChatWorker)")
    alone = runpy.run_path(workspace / "answers/ChatWorker.py")
    assert {"Rooms", "Outbox", "asyncio", "redis"} <= alone.keys()


def test_a_script_saves_its_answer_without_the_rest_of_itself(tmp_path, workspace):
    (script := tmp_path / "mine.py").write_text(f"import lab\n{RIGHT}\nprint(lab.check(announce))")
    assert "passed" in run(sys.executable, script).stdout
    assert (workspace / "answers/announce.py").read_text().endswith(f"passed\n\n{RIGHT}\n")


def test_a_pass_is_never_erased_and_is_packed(workspace):
    best, later = workspace / "answers/announce.py", workspace / "answers/later/announce.py"
    for body in ("return 1", "raise NotImplementedError"):
        lab.check(define(f"def announce(client, text): {body}", "announce"))
        assert "return 1" in best.read_text()
    lab.check(define(RIGHT, "announce"))
    lab.check(define("def announce(client, text): return 2", "announce"))
    assert RIGHT in best.read_text() and "return 2" in later.read_text()
    (workspace / "history").mkdir()
    (workspace / "history/00.py").write_text("a password that was typed, and deleted")
    command("pack")
    assert sorted(zipfile.ZipFile(workspace / "my-work.zip").namelist()) == [
        "answers/announce.py",
        "answers/later/announce.py",
        "progress.json",
    ]


@pytest.mark.parametrize("magic", ["", "%%time\n"])
def test_the_file_holds_what_was_checked_and_not_what_came_before_or_after(
    tmp_path, workspace, magic
):
    wrong, right = "def announce(client, text): return 0", RIGHT.replace("'shop:news'", "WHERE")
    with kernel(tmp_path) as running:
        running.must(f"import lab\n{wrong}\nlab.check(announce)")
        running.must(
            f"{magic}WHERE = 'shop:news'\n{right}\nlab.check(announce)\nWHERE = 1\n{wrong}"
        )
    saved = runpy.run_path(workspace / "answers/announce.py")["announce"]
    assert lab.check(saved).status == "passed"
