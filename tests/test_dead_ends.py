"""A check may fail before its deadline only on evidence that more time would change nothing."""

import ast
import os
import sys
import textwrap
import time

import pytest

from lab.course import catalog
from lab.incidents import SUBSCRIBERS, duties, idle, silence
from lab.incidents.running import RunningIncident
from lab.incidents.service import Service
from lab.servers.server import Server
from lab.testing import edit
from lab.waiting import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux gives the evidence.")

OPENING = """\
import os, sys, threading, time, redis
client = redis.Redis.from_url(os.environ["URL"]{options})
pubsub = client.pubsub()
pubsub.subscribe(news=print)
pubsub.get_message(timeout=10)
laps, began = [], time.monotonic()
{before}
print("ready")
"""
READ = "message = pubsub.get_message(timeout=600)"


def loop(*lines, test="True"):
    return f"while {test}:\n" + textwrap.indent("\n".join(lines), "    ")


PLAIN = loop(READ, "if message and message['data']:", "    print(message)")
IDLE = {
    "a plain loop": {"code": PLAIN},
    "one that continues": {
        "code": loop(READ, "if message is None:", "    continue", "laps += [1]")
    },
    "one that catches": {
        "code": loop("try:", f"    {READ}", "except OSError:", "    time.sleep(1)")
    },
    "one with no subscription": {"before": "pubsub = client.pubsub()", "code": PLAIN},
    "a worker thread": {"before": "pubsub.run_in_thread(600)", "code": "for x in sys.stdin:\n  x"},
}
MAY_YET_ACT = {
    "asleep": {"code": "time.sleep(600)"},
    "counts its laps": {"code": loop(READ, "laps.append(1)")},
    "counts them first": {"code": loop("laps.append(1)", READ)},
    "has an else": {"code": loop(READ, "if message:", "    pass", "else:", "    pubsub.ping()")},
    "acts on silence": {"code": loop(READ, "if not message:", "    pubsub.ping()")},
    "acts on either": {"code": loop(READ, "if message or time.monotonic() > began:", "    pass")},
    "ends by the clock": {"code": loop(READ, test="time.monotonic() < began + 600")},
    "ends by a count": {"code": f"for _ in range(9):\n    {READ}"},
    "works out its timeout": {"code": loop("message = pubsub.get_message(timeout=int('600'))")},
    "has a finally": {"code": loop("try:", f"    {READ}", "finally:", "    laps.append(1)")},
    "has a health check": {"options": ", health_check_interval=300", "code": PLAIN},
    "has a timer": {"before": "threading.Timer(600, print).start()", "code": PLAIN},
    "has an alarm": {"before": "import signal; signal.alarm(600)", "code": PLAIN},
    "has a child": {"before": "os.fork() or time.sleep(600)", "code": PLAIN},
    "has left a process behind": {"before": "os.system('true &')", "code": PLAIN},
    "has a property": {
        "before": "class Pace:\n  next = property(lambda _: laps.append(1) or 600)\npace = Pace()",
        "code": loop("message = pubsub.get_message(timeout=pace.next)"),
    },
    "has replaced a method": {"before": "pubsub.clean_up = laps.clear", "code": PLAIN},
    "imports by name": {
        "before": "import importlib as i; i.import_module('helper')",
        "code": PLAIN,
    },
    "has a module of its own": {"before": "import helper", "code": PLAIN},
    "is in a handler": {
        "before": "pubsub.subscribe(slow=lambda _: time.sleep(600)); client.publish('slow', '')",
        "code": "pubsub.run_in_thread(600)\nfor x in sys.stdin:\n  x",
    },
    "is busy with a request": {"code": "for x in ['one']: time.sleep(600)"},
}


@pytest.fixture(scope="module")
def broker():
    with Server() as server:
        yield server


@pytest.mark.parametrize("case", [*IDLE, *MAY_YET_ACT])
def test_a_service_is_idle_only_if_time_alone_cannot_move_it(case, broker, tmp_path):
    parts = {"options": "", "before": ""} | (IDLE | MAY_YET_ACT)[case]
    (file := tmp_path / "service.py").write_text(OPENING.format(**parts) + parts["code"])
    (tmp_path / "helper.py").touch()
    (service := Service(file, file, {"URL": broker.url})).start()
    found = []

    def settled():
        before = idle.sleeps(service)
        broker.call("PING")
        found.append(bool(before) and idle.waits_only_for_input(service, before))
        return idle.sleeps(service) == before and bool(before) != (case == "has a child")

    try:
        assert eventually(lambda: "ready" in service.lines(), 30), service.lines()
        assert eventually(settled)
        assert found[-1] == (case in IDLE)
        assert service.running
    finally:
        service.stop()


def incident(name, folder):
    return RunningIncident(catalog.lesson("14_incident_room").incidents[name](0), folder)


@pytest.mark.parametrize("name, evidence", [("bancha", "all idle"), ("keemun", "at every try")])
def test_the_verdict_says_why_waiting_was_of_no_use(name, evidence, tmp_path, monkeypatch):
    monkeypatch.setattr(duties, "START", 60)
    with incident(name, tmp_path) as running:
        verdict = running.judge()
    assert verdict.failed == "every service works"
    assert evidence in verdict.happened


@pytest.mark.parametrize("name", ["bancha", "keemun"])
def test_new_code_in_another_service_is_given_the_whole_wait(name, tmp_path):
    with incident(name, tmp_path) as running:
        (other,) = set(SUBSCRIBERS) - {culprit := running.task.cast.culprit}
        edit(other, "import json", r"\g<0>  # new")(running)
        running.restart(other)
        with running._customers_held:
            silent = silence(running.shop, running.shop.order, "order", [culprit], 2)
    assert silent == ([culprit], "The check waited 2 s.")


def test_a_service_that_sits_idle_and_then_subscribes_is_waited_for(tmp_path):
    later = "__import__('threading').Timer(2, pubsub.subscribe, [f'{ENV}:orders:paid']).start()"
    with incident("bancha", tmp_path) as running:
        edit("{culprit}", "        while True:", rf"        {later}\n\g<0>")(running)
        running.restart(culprit := running.task.cast.culprit)
        assert silence(running.shop, running.shop.order, "order", [culprit], 60) is None


def test_the_services_of_an_incident_that_relies_on_idleness_can_be_found_idle():
    tasks = [kind(seed) for kind in catalog.incidents().values() for seed in range(8)]
    files = {file for it in tasks if "idle" in it.dead_ends for file in it.files().values()}
    assert files and [it for it in files if not idle._is_plain(ast.parse(it.read_bytes()))] == []


CROWDED = """\
import os, subprocess, time
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
subprocess.Popen(["timeout", "--foreground", "120", "sh", "-c", "while :; do :; done"])
os.nice(12)
print("ready")
while True:
    {lap}
"""


@pytest.mark.parametrize("lap, spins", [("pass", True), ("time.sleep(0.01)", False)])
def test_an_endless_loop_is_told_from_a_wait_on_a_crowded_processor(lap, spins, tmp_path):
    (file := tmp_path / "service.py").write_text(CROWDED.format(lap=lap))
    (service := Service(file, file, {"PATH": os.defpath})).start()
    try:
        assert eventually(lambda: "ready" in service.lines(), 30), service.lines()
        began, before = time.monotonic(), service.work()
        time.sleep(3)
        after = service.work()
        assert after.cpu - before.cpu < (time.monotonic() - began) / 8
        assert after.is_spinning(before) == spins
    finally:
        service.stop()
