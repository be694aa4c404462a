import json

import pytest
from support import ROOT, script

import lab
from lab.grading.verdict import Verdict
from lab.learner import progress
from lab.testing.answers import define

RIGHT = define("def announce(c, text): return c.publish('shop:news', text)", "announce")
RECORD = """
    import os
    from lab.grading import verdict
    from lab.learner import progress
    def record(name): progress.record(verdict.Verdict(name, "passed"))
"""


def test_a_pass_outlives_the_stub_and_a_wrong_answer():
    lab.check(RIGHT)
    for body in ("raise NotImplementedError", "return 0"):
        lab.check(define(f"def announce(client, text): {body}", "announce"))
    assert lab.progress().passed == 1
    assert "✔ announce" in repr(lab.progress())
    assert progress.load()["announce"].attempts == 2


def test_two_kernels_lose_nothing():
    work = RECORD + "    input()\n    for _ in range(40): record('announce')"
    kernels = [script(work), script(work)]
    for kernel in kernels:
        print(file=kernel.stdin, flush=True)
    for kernel in kernels:
        kernel.communicate()
    assert progress.load()["announce"].attempts == 80


def test_a_kill_in_mid_write_loses_nothing_and_blocks_nobody():
    progress.record(Verdict("announce", "passed"))
    with script(
        RECORD + "    os.fsync = lambda _: os.kill(os.getpid(), 9)\n    record('x')"
    ) as kernel:
        assert kernel.wait() == -9
    progress.record(Verdict("route", "passed"))
    assert list(progress.load()) == ["announce", "route"]


def test_format_1_opens_whole(workspace):
    workspace.mkdir()
    stored = (ROOT / "tests/data/released/progress.json").read_text()
    progress.path().write_text(stored)
    progress.record(Verdict("route", "passed"))
    now = json.loads(progress.path().read_text())["exercises"]
    assert {name: now[name] for name in now if name != "route"} == json.loads(stored)["exercises"]
    assert lab.progress().passed == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [('{"format": 1, "exer', "is damaged"), ("[]", "is damaged"), ('{"format": 99}', "newer")],
)
def test_a_file_that_cannot_be_read_is_reported_and_kept(workspace, content, cause):
    workspace.mkdir()
    progress.path().write_text(content)
    verdict = lab.check(RIGHT)
    assert verdict.status == "passed" and cause in verdict.message
    assert progress.path().read_text() == content


def test_nothing_is_recorded_when_progress_is_off(monkeypatch, workspace):
    monkeypatch.setenv("LAB_PROGRESS", "off")
    assert lab.check(RIGHT).status == "passed"
    assert not workspace.exists()


def test_a_displayed_map_follows_the_passes():
    page = lab.progress().widget
    lab.check(RIGHT)
    lab.wait_until(lambda: ">1 of " in page.value)
