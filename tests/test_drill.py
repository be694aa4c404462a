"""The drill, on real programs: sound ones, faulty ones, and ones that misbehave as processes."""

import os
import shlex
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import psutil
import pytest
from support import ROOT, alive, command, script

import lab
from lab.course import catalog
from lab.grading.drill import FAULTS, Outcome, Report, requirements, run
from lab.grading.verdict import Verdict
from lab.servers.lifetime import PASSWORD_PREFIX
from lab.views.drill import DrillView
from lab.waiting import eventually

KILL = "killed-connection"

# Sound, but for a half-open link. Tests change it a line at a time.
LOOP = """
import os, sys, time, redis
channel = os.environ["CHANNEL"]
def say(line):
    print(line, flush=True)
while True:
    try:
        client = redis.Redis.from_url(os.environ["REDIS_URL"], protocol=2)
        pubsub = client.pubsub()
        pubsub.subscribe(channel)
        for message in pubsub.listen():
            if message["type"].endswith("subscribe"):
                say("resync")
            else:
                say(message["data"].decode(errors="replace"))
    except redis.ConnectionError:
        time.sleep(0.05)
"""
RECIPE = """
import asyncio, os, threading, redis, redis.asyncio
from recipes import resilient_subscriber, resilient_subscriber_async
url, channel = os.environ["REDIS_URL"], os.environ["CHANNEL"]
callbacks = lambda _, data: print(data.decode(), flush=True), lambda: print("resync", flush=True)
"""
RECIPES = {
    "threads": "resilient_subscriber.subscribe_forever("
    "redis.Redis.from_url(url), channel, *callbacks, threading.Event())",
    "asyncio": "asyncio.run(resilient_subscriber_async.subscribe_forever("
    "redis.asyncio.Redis.from_url(url), channel, *callbacks, asyncio.Event()))",
}
SAY_PAYLOAD = 'say(message["data"].decode(errors="replace"))'
SUBSCRIBE = "pubsub.subscribe(channel)"
FORGET = "pubsub.connection.deregister_connect_callback(pubsub.on_connect)"
MORTAL = {"time.sleep(0.05)": "raise"}
SILENT = {'say("resync")': "pass"}

# It leaves a daemon, and neither heeds SIGTERM.
STUBBORN = """
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if not os.fork():
    os.setsid()
    if not os.fork():
        open(f"{os.environ['PIDS']}/{os.getpid()}", "w")
        time.sleep(120)
    os._exit(0)
open(f"{os.environ['PIDS']}/{os.getpid()}", "w")
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux can adopt a daemon.")


def loop(*changes):
    source = LOOP
    for old, new in (pair for change in changes for pair in change.items()):
        assert old in source
        source = source.replace(old, new)
    return source


def python(source):
    return [sys.executable, "-c", source]


def one(program, fault=KILL, **options):
    return lab.drill(program, fault, **options).outcomes[fault]


def side_by_side(programs, **options):
    """Each name with its report. A drill mostly waits, so several take no longer than one."""
    with ThreadPoolExecutor(len(programs)) as pool:
        reports = pool.map(lambda program: lab.drill(program, KILL, **options), programs.values())
        return list(zip(programs, reports, strict=True))


@pytest.fixture
def pids(tmp_path, monkeypatch):
    """Returns those of STUBBORN's processes that are alive, and how many there have been."""
    (folder := tmp_path / "pids").mkdir()
    monkeypatch.setenv("PIDS", str(folder))

    def look():
        noted = [int(file.name) for file in folder.iterdir()]
        return alive(each for each in psutil.process_iter() if each.pid in noted), len(noted)

    return look


@pytest.mark.parametrize("kind", ["threads", pytest.param("asyncio", marks=pytest.mark.long)])
def test_a_recipe_survives_with_every_default(kind, tmp_path, workspace):
    junit = tmp_path / "new folder" / "drill.xml"
    result = command("drill", "--junit", junit, "--", *python(RECIPE + RECIPES[kind]), cwd=ROOT)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    assert "survived 7 of 7 faults" in result.stdout and not workspace.exists()
    cases = ElementTree.parse(junit).findall(".//testcase")
    assert [case.get("name") for case in cases] == list(FAULTS)
    for case in cases:
        facts = dict(line.split(": ") for line in case.findtext("system-out").splitlines())
        gap = case.get("name") != "binary-payload"
        assert [child.tag for child in case] == ["system-out"]
        assert (int(facts["Lost"]) > 0, facts["Duplicated"]) == (gap, "0")
        assert facts["Gap announced"] == ("yes" if gap else "no gap")
        (lesson,) = (it for it in catalog.lessons() if case.get("name") in it.explains)
        assert f"{lesson.number} {lesson.title}".startswith(f"{facts['Lesson']}:")


def test_every_fault_strikes_and_gets_a_result_of_its_own():
    source = loop(MORTAL, {'errors="replace"': "", "protocol=2": "socket_timeout=None"})
    report = lab.drill(source, patience=4)
    mistakes = {name: each.verdict.mistake for name, each in report.outcomes.items()}
    assert mistakes == dict.fromkeys(FAULTS, "exited") | {"half-open": "stayed deaf"}
    assert report.exit_code == 1 and report.failed == list(FAULTS)
    assert "UnicodeDecodeError" in report.outcomes["binary-payload"].verdict.traceback
    assert all(each.lost for each in report.outcomes.values()) and sys.prefix not in repr(report)
    assert "no new connection" in report.outcomes["half-open"].verdict.happened
    page = report.static()["text/html"]
    assert page.count("✘ exited") == 6 and "data:image/png" in page
    assert len(ElementTree.fromstring(report.junit()).findall(".//failure")) == 7


def test_the_long_outage_outlasts_a_few_retries():
    report = lab.drill(loop({"while True:": "for _ in range(20):"}), [KILL, "long-outage"])
    assert report.failed == ["long-outage"] and report.outcomes[KILL].survived


SOUND = {
    "a pattern": {SUBSCRIBE: 'pubsub.psubscribe(channel[:2] + "*")'},
    "RESP3, CRLF and log lines": {
        "protocol=2": "protocol=3",
        "print(line, flush=True)": r'print(f"got {line}\r\n{line}\r", flush=True)',
    },
    "no resync at the first start": {
        'say("resync")': 'say("resync" * ("again" in globals())); again = True'
    },
    "a second connection, for another channel": {
        SUBSCRIBE: f'other = client.pubsub(); other.subscribe("other"); {SUBSCRIBE}'
    },
    "a slow reload before its resync": {'say("resync")': 'time.sleep(0.6); say("resync")'},
}


def test_a_sound_program_passes_however_it_is_written():
    for name, report in side_by_side({name: loop(change) for name, change in SOUND.items()}):
        outcome = report.outcomes[KILL]
        assert outcome.survived and outcome.verdict.remarks == (), f"{name}: {report}"
        assert outcome.lost > 0 and outcome.announced and outcome.duplicated == 0, name


def test_a_shell_loop_may_restart_the_program():
    wrapper = f"trap 'kill 0' EXIT; while true; do {shlex.join(python(loop(MORTAL)))}; done"
    assert one(["sh", "-c", wrapper]).survived


def test_a_resync_with_every_message_passes_with_a_remark():
    outcome = one(loop({SAY_PAYLOAD: f'{SAY_PAYLOAD}; say("resync")'}))
    assert outcome.survived and "also prints `resync`" in outcome.verdict.remarks[0]


def test_surviving_one_disconnect_is_not_enough():
    once = {'say("resync")': 'say("resync"); lives -= 1', "while True:": "lives = 2\nwhile lives:"}
    verdict = one(loop(once), "restart").verdict
    assert verdict.mistake == "exited" and "the second time" in verdict.situation


@pytest.mark.parametrize(
    "program, advice",
    [
        (loop({SAY_PAYLOAD: 'say(__import__("json").loads(message["data"]))'}), "plain text"),
        (["python3 board.py"], "no quotes"),
    ],
    ids=["parses", "quoted"],
)
def test_a_first_slip_gets_its_advice(program, advice):
    assert advice in one(program).verdict.advice


AGAIN = {"time.sleep(0.05)": "again = 1", "while True:": "again = 0\nwhile True:"}
UNSOUND = {
    "resync only at the start": (
        [AGAIN, {'say("resync")': 'again or say("resync")'}],
        ("announces the gap", "silent gap", "did not print"),
    ),
    "resync inside a log line": (
        [{'say("resync")': 'say("INFO resync")'}],
        ("announces the gap", "silent gap", "`INFO resync`"),
    ),
    "resync on disconnecting": (
        [SILENT, {"time.sleep(0.05)": 'say("resync")'}],
        ("announces the gap", "early resync", "before it was subscribed"),
    ),
    "resync ahead of SUBSCRIBE": (
        [SILENT, {SUBSCRIBE: f'say("resync"); {SUBSCRIBE}'}],
        ("announces the gap", "early resync", "before it was subscribed"),
    ),
    "resync ahead of the confirmation": (
        [SILENT, {SUBSCRIBE: f'{SUBSCRIBE}; say("resync")'}],
        ("announces the gap", "early resync", "before it was subscribed"),
    ),
    "two subscriptions": (
        [AGAIN, {SUBSCRIBE: f'{SUBSCRIBE}; again and pubsub.psubscribe("*")'}],
        ("prints nothing twice", "duplicates", "counts 2 subscriptions"),
    ),
    "drops some once it is back": (
        [AGAIN, {SAY_PAYLOAD: f"again += bool(again); again == 4 or {SAY_PAYLOAD}"}],
        ("loses nothing once back", "lost more", "left out 1"),
    ),
    "connects, and does not subscribe": (
        [
            {
                "time.sleep(0.05)": "client.ping(); time.sleep(120)",
                SUBSCRIBE: f"{SUBSCRIBE}; {FORGET}",
            }
        ],
        ("recovers", "stayed deaf", "did not subscribe"),
    ),
}


def test_a_faulty_program_is_told_what_was_seen(monkeypatch):
    monkeypatch.setattr(run, "HOLD", 1)
    programs = {name: loop(*changes) for name, (changes, _) in UNSOUND.items()}
    for name, report in side_by_side(programs, patience=5):
        (*expected, words), verdict = UNSOUND[name][1], report.outcomes[KILL].verdict
        assert [verdict.failed, verdict.mistake] == expected, f"{name}: {report}"
        assert words in verdict.happened, name


UNFIT = {
    "no such command": (["./no such program"], "will not start", "No such file"),
    "exits at once": (["sh", "-c", "echo no config >&2; exit 3"], "exited", "code 3"),
    "killed": (["sh", "-c", "kill -9 $$"], "exited", "signal 9"),
    "reads its input": (["cat"], "exited", "code 0"),
    "floods stdout": (["yes", "resync"], "floods", "standard output"),
    "floods stderr": (["sh", "-c", "yes >&2"], "floods", "standard error"),
    "one endless line": (["cat", "/dev/zero"], "floods", "standard output"),
    "never connects": (["sleep", "120"], "never subscribed", "did not connect"),
}
UNHEARD = {
    "another channel": ({SUBSCRIBE: 'pubsub.subscribe("news")'}, "`SUBSCRIBE news`"),
    "buffers": ({", flush=True": ""}, "buffers its output"),
    "bytes": ({'.decode(errors="replace")': ""}, "decode them first"),
    "no newline": ({"flush=True": 'flush=True, end=""'}, "no line ends"),
    "stderr": ({"flush=True": "file=sys.stderr"}, "only on its standard error"),
    "daemon": (
        {"while True:": "os.fork() and exit()\nos.close(1)\nsay = str\nwhile True:"},
        "background",
    ),
}


@pytest.mark.parametrize(("program", "mistake", "words"), UNFIT.values(), ids=UNFIT)
def test_a_program_that_never_gets_going_is_not_drilled(program, mistake, words, monkeypatch):
    if mistake == "never subscribed":
        monkeypatch.setattr(requirements, "TO_START", 0.3)
    report = lab.drill(program, KILL, patience=0.3)
    assert (report.exit_code, report.failed, report.survived) == (2, [], False)
    assert report.outcomes[KILL].verdict.mistake == mistake
    assert words in repr(report) and "could not be run" in repr(report) and len(repr(report)) < 4000


def test_a_subscriber_that_cannot_be_heard_is_told_why(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    monkeypatch.setattr(requirements, "TO_START", 6)
    monkeypatch.setattr(requirements, "TO_PRINT", 2)
    programs = {name: loop(change) for name, (change, _) in UNHEARD.items()}
    if sys.platform != "linux":
        del programs["daemon"]
    for name, report in side_by_side(programs, patience=1):
        assert report.exit_code == 2 and UNHEARD[name][1] in repr(report), name


def test_what_it_printed_stays_clean_text_everywhere(tmp_path):
    noise = r'printf "\033[31m<b>&]]>\033[0m \000\377\357\277\276\a %s\n" "$REDIS_URL" >&2; exit 1'
    report = lab.drill(["sh", "-c", noise], [KILL, "restart"])
    errors = ElementTree.fromstring(report.junit()).findall(".//error")
    page = report.static()["text/html"]
    assert len(errors) == 2 and repr(report).count("What happened") == 1
    for text in repr(report), errors[0].text:
        assert r"<b>&]]> \x00\xff\ufffe\x07 redis://default:***@127.0.0.1:" in text
    assert "&lt;b&gt;&amp;" in page and PASSWORD_PREFIX not in page


@on_linux
def test_a_stubborn_program_and_its_daemon_are_ended(pids):
    outcome = one(STUBBORN + LOOP)
    assert outcome.survived and "after SIGTERM" in outcome.verdict.remarks[0]
    assert pids() == ([], 2)


@on_linux
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=lambda it: it.name)
def test_nothing_outlives_the_command(ending, pids):
    arguments = ["drill", "--fault", "half-open", "--patience", "300", *python(STUBBORN + LOOP)]
    start = "import lab.cli; lab.cli.main()"
    with subprocess.Popen([*python(start), *arguments], stderr=subprocess.PIPE) as drill:
        assert eventually(lambda: pids()[1] == 2, 60)
        family = psutil.Process(drill.pid).children(recursive=True)
        drill.send_signal(ending)
        assert drill.wait(60) not in (0, 1, 2) and b"Traceback" not in drill.stderr.read()
    assert len(family) > 4 and eventually(lambda: not alive(family) and not pids()[0], 30)


def test_an_interrupt_leaves_a_kernel_with_no_process_or_thread(tmp_path):
    source = f"""
        import lab, psutil, threading
        try:
            lab.drill(["sh", "-c", 'touch "$0"; sleep 120', {str(tmp_path / "up")!r}], patience=300)
        except KeyboardInterrupt:
            lab.wait_until(lambda: threading.active_count() == 1)
            print(psutil.Process().children(recursive=True))
    """
    with script(source) as kernel:
        assert eventually((tmp_path / "up").exists, 60)
        kernel.send_signal(signal.SIGINT)
        assert kernel.communicate(timeout=60)[0] == "[]\n"


def test_a_program_that_cannot_run_twice_takes_the_faults_one_at_a_time(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lock = "import fcntl\nfcntl.flock(held := open('lock', 'w'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    (tmp_path / "my program.py").write_text(lock + LOOP)
    together = lab.drill("my program.py", [KILL, "long-outage"], outage=0.1)
    assert together.exit_code == 2 and "--one-at-a-time" in repr(together)
    assert lab.drill("my program.py", [KILL, "overflow"], one_at_a_time=True).survived


async def asynchronous():
    sys.exit(f"{os.environ['CHANNEL']} in {threading.current_thread().name}")


def test_a_function_is_run_with_what_it_needs():
    assert one(asynchronous).verdict.traceback == "drill in MainThread"


@pytest.mark.parametrize(
    ("program", "options", "words"),
    [
        ("true", {"faults": "fire"}, "There is no fault 'fire'. They are: killed-connection"),
        ("true", {"patience": float("nan")}, "The patience is a number of seconds"),
        ("true", {"outage": "1"}, "The outage is a number of seconds"),
        ("sh -c 'true", {}, "No closing quotation"),
        (None, {}, "without calling it"),
        ("", {}, "without calling it"),
        (lambda: None, {}, "`def` function"),
        (one, {}, "cannot use `lab`"),
    ],
)
def test_bad_arguments_are_refused(program, options, words):
    with pytest.raises(lab.LabError, match=words):
        lab.drill(program, **options)


def test_it_waits_for_its_own_port_to_come_free(monkeypatch):
    class StillHeld(run.Port):
        def __init__(self):
            super().__init__()
            threading.Timer(0.5, socket.create_server(("127.0.0.1", self.number)).close).start()

    monkeypatch.setattr(run, "Port", StillHeld)
    assert one(["true"]).verdict.mistake == "exited"


def test_the_command_exits_with_2_when_the_trouble_is_not_the_programs(tmp_path):
    junit = tmp_path / "drill.xml"
    result = command("drill", "--junit", junit, "true", env={"LAB_ENGINE": "memcached"})
    assert result.returncode == 2 and "There is no engine 'memcached'" in result.stdout
    assert len(ElementTree.parse(junit).findall(".//error")) == len(FAULTS)
    result = command("drill", "--junit", tmp_path, "true")
    assert result.returncode == 2 and "Is a directory" in result.stderr


@pytest.mark.parametrize("status, said", [("passed", "survived"), ("wrong", "did not survive")])
def test_a_drill_of_one_fault_gives_no_score(status, said):
    report = Report("Valkey", {"restart": Outcome(Verdict("restart", status))})
    text = repr(DrillView(report, catalog.lessons()))
    assert text.endswith(f"It {said} the fault, on Valkey.") and "09 Reconnects" in text
