"""pytest-xdist's workers, under `--lab-notebooks`."""

import os
import signal
import subprocess
import sys

import psutil
from support import alive

from lab.waiting import eventually

WAITS = """
import subprocess
def test_it(): subprocess.Popen(["sleep", "300"]).wait()
"""


def test_each_has_its_own_session_and_ctrl_c_reaches_all_that_they_started(tmp_path):
    for name in "test_one.py", "test_two.py":
        (tmp_path / name).write_text(WAITS)
    command = [sys.executable, "-m", "pytest", "--lab-notebooks", "-n2"]
    with subprocess.Popen(command, cwd=tmp_path, start_new_session=True) as first:

        def sleepers():
            family = alive(psutil.Process(first.pid).children(recursive=True))
            return [it for it in family if it.name() == "sleep"]

        try:
            assert eventually(lambda: len(sleepers()) == 2, 120)
            started = sleepers()
            sessions = {first.pid, *(os.getsid(it.pid) for it in started)}
        finally:
            os.killpg(first.pid, signal.SIGINT)
    assert len(sessions) == 3
    assert first.returncode == 2 and eventually(lambda: not alive(started))
