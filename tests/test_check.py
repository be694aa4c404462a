"""A check ends cleanly, whatever the answer does."""

import sys
import threading

import psutil
import pytest
from kernel import kernel
from support import alive, run

import lab
from lab.grading import Exercise
from lab.learner import progress
from lab.testing.answers import define

LISTEN = "p = client.pubsub(); p.subscribe('a')"


def check(body, prefix=""):
    source = f"import threading, time\n{prefix}def announce(client, text):\n"
    return lab.check(define(source + "".join(f"    {line}\n" for line in body), "announce"))


@pytest.fixture(autouse=True)
def nothing_is_left_running():
    threads, children = set(threading.enumerate()), set(psutil.Process().children())
    yield
    lab.wait_until(lambda: set(threading.enumerate()) <= threads)
    assert alive(set(psutil.Process().children()) - children) == []


@pytest.mark.parametrize(
    ("prefix", "body"),
    [
        ("", [LISTEN, "for _ in p.listen(): pass"]),
        ("", ["while True:", "  try: client.ping()", "  except Exception: pass"]),
        ("async ", ["while True: pass"]),
    ],
)
def test_an_answer_that_never_returns_times_out(prefix, body):
    assert check(body, prefix).status == "timed out"


def test_a_thread_left_running_is_stopped_and_mentioned():
    listener = "threading.Thread(target=lambda: list(p.listen())).start()"
    verdict = check([LISTEN, listener, "return client.publish('shop:news', text)"])
    assert verdict.status == "passed"
    assert "left a thread running" in verdict.message


def test_a_crash_shows_the_learners_own_lines_only():
    verdict = check(["client.publish('shop:news', {'a': '<b>'})"])
    assert verdict.status == "crashed"
    assert "client.publish('shop:news', {'a': '<b>'})" in verdict.message
    assert verdict.message.count('File "') == 1
    assert "'<b>" not in verdict.static()["text/html"].replace("&#x27;", "'")


def test_sys_exit_is_a_crash_and_not_the_end_of_the_kernel():
    assert check(["raise SystemExit"]).status == "crashed"


@pytest.mark.parametrize(
    ("prefix", "body", "status", "said"),
    [
        ("", ["try: exit()", "except BaseException: pass"], "crashed", "use `return`"),
        ("", ["import os; os._exit(1)"], "crashed", "use `return`"),
        ("", ["input('name? ')"], "crashed", "nobody can answer"),
        ("", ["while True: print('x' * 99)"], "timed out", "first 10,000 are shown"),
        ("", ["client.shutdown(nosave=True)"], "wrong", "shut the server down"),
        ("", ["sum(range(10**6)); time.sleep(3.5)"], "timed out", "time.sleep(3.5)"),
        ("async ", ["time.sleep(4.5)"], "timed out", "kept the event loop to itself"),
        ("async ", ["import asyncio", "await asyncio.Future()"], "timed out", "asyncio.Future()"),
        ("async ", ["return client.publish('shop:news', text)"], "wrong", "Put `await` before"),
        ("async ", ["client.publish('shop:news', text)", "return 1"], "wrong", "lacks its `await`"),
        ("def todo(): raise NotImplementedError\n", ["todo()"], "not attempted", "uses `todo`"),
        ("", ["try: return client.publish('shop:news', text)", "except: pass"], "passed", ""),
    ],
)
def test_whatever_it_does_the_verdict_names_it(prefix, body, status, said, capsys):
    verdict = check(body, prefix)
    assert verdict.status == status and said in verdict.message, verdict
    assert len(capsys.readouterr().out) <= 10_000


@pytest.mark.parametrize("fault", ["SIGKILL", "SIGSTOP"])
def test_a_server_that_the_lab_lost_is_not_the_learners_fault(fault):
    strike = f"os.kill(client.info()['process_id'], signal.{fault})"
    verdict = check([strike, "return client.publish('shop:news', text)"], "import os, signal\n")
    assert (verdict.status, verdict.failed, progress.load()) == ("not checked", None, {})


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("class GapDetector:\n    def seen(self, publisher, number): ...", "has `see`"),
        ("class GapDetector:\n    def see(publisher, number): ...", "takes 2 arguments"),
    ],
)
def test_a_class_of_the_wrong_shape_is_told_so(source, said):
    assert said in lab.check(define(source, "GapDetector")).message


def test_a_call_that_lets_no_other_thread_run_is_still_timed_out():
    answer = define("def slow(): sum(range(10**8))", "slow")
    (exercise := Exercise("slow")).requirement("ends")(lambda trial: trial.call(limit=0.05))
    assert exercise.grade(answer).status == "timed out"


def test_what_the_learner_logs_is_shown(caplog):
    check(["import logging", "logging.getLogger('mine').warning('here')"])
    assert set(caplog.messages) == {"here"}


def test_a_thread_that_will_not_stop_burns_nothing_and_lets_python_exit():
    source = """
import time, lab
from concurrent.futures import ThreadPoolExecutor
def stubborn():
    while True:
        try:
            while True: sum(range(100))
        except: pass
def announce(client, text):
    ThreadPoolExecutor().submit(time.sleep, 3600)
    stubborn()
print(lab.check(announce).status)
used = time.process_time(); time.sleep(0.5); print(time.process_time() - used < 0.05)
"""
    assert run(sys.executable, "-c", source).stdout.split() == ["timed", "out", "True"]


def test_exit_in_a_notebook_leaves_its_kernel_running(tmp_path):
    with kernel(tmp_path) as running:
        said = running.must("import lab\ndef announce(client, text): exit()\nlab.check(announce)")
        assert "use `return`" in said and running.must("1 + 1") == "2\n"


def test_hints_come_one_at_a_time():
    assert [len(lab.hint("route").shown) for _ in range(4)] == [1, 2, 3, 3]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (define("def anounce(): ...", "anounce"), "Did you mean announce"),
        (None, "no parentheses"),
        ("announce", "without quotes"),
    ],
)
def test_a_wrong_argument_is_explained(answer, cause):
    with pytest.raises(lab.LabError, match=cause):
        lab.check(answer)


def test_a_claim_that_fails_says_what_to_do():
    with pytest.raises(lab.LabError, match="(?s)assert len.*from the top"), lab.claim():
        assert len("tea") == 4
