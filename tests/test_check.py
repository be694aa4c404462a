"""A check ends cleanly, whatever the answer does."""

import threading

import psutil
import pytest
from support import alive

import lab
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


def test_a_bare_except_is_refused():
    verdict = check(["try: client.ping()", "except: pass"])
    assert (verdict.mistake, verdict.failed) == ("bare except", None)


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
