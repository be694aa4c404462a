"""An owner that is killed leaves nothing behind, however early that happens."""

import os

import psutil
import pytest
from support import alive, script

from lab.waiting import eventually

BEGIN = """
from lab.servers.supervised import Supervised
from lab.waiting import eventually
program = Supervised()
"""
MOMENTS = {
    "before the start": "",
    "as it stops a supervisor that is still starting": "program._supervisor.terminate()",
    "after an interrupt meant for the owner": "program._supervisor.send_signal(2)",
    "while the program's own child writes": """
program.start(["/bin/sh", "-c", "(while :; do mkdir -p $PWD/data; done) & wait"])
assert eventually((program.folder / "data").exists)
""",
}


@pytest.mark.parametrize("moment", MOMENTS)
def test_nothing_outlives_a_killed_owner(moment, tmp_path):
    (scratch := tmp_path / "tmp").mkdir()
    source = f"{BEGIN}{MOMENTS[moment]}\nprint('ready'); input()"
    with script(source, env=os.environ | {"TMPDIR": str(scratch)}) as owner:
        assert owner.stdout.readline() == "ready\n"
        family = psutil.Process(owner.pid).children(recursive=True)
        owner.kill()
    eventually(lambda: not alive(family))
    for process in (survivors := alive(family)):
        process.kill()
    assert survivors == [] and list(scratch.iterdir()) == []
