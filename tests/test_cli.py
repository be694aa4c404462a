import os
import re

import psutil
import pytest
from support import alive, command, script

from lab.course import catalog

LESSON = "import lab; s = lab.server(); s.client().set('k', 'olá'); print(); input()"


@pytest.fixture(autouse=True)
def own_servers_only(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))


def test_doctor_gives_the_remedy_and_then_a_clean_report():
    before = command("doctor")
    assert before.returncode == 1
    assert "FAIL Workspace" in before.stdout and "setup`" in before.stdout
    assert "not set up yet" in before.stdout and "Free some" not in before.stdout
    assert command("setup").returncode == 0
    after = command("doctor")
    assert after.returncode == 0, after.stdout
    assert after.stdout.count("a message was published and received") >= 2


@pytest.mark.parametrize(
    ("variables", "line", "status"),
    [
        ({"LAB_BACKEND": "process"}, "note Docker", 0),
        ({"LAB_BACKEND": "docker"}, "FAIL Docker", 1),
        ({"LAB_ENGINE": "reddis"}, "FAIL Settings: There is no engine 'reddis'", 1),
    ],
)
def test_doctor_never_says_ok_beside_trouble(tmp_path, variables, line, status):
    command("setup")
    report = command("doctor", env=variables | {"DOCKER_HOST": f"unix://{tmp_path}/none"})
    assert line in report.stdout and report.returncode == status, report.stdout


@pytest.mark.parametrize("variable", ["LANG", "LC_ALL", "LC_COLLATE"])
def test_every_server_and_the_kernel_start_in_a_locale_that_is_not_installed(variable):
    command("setup")
    report = command("doctor", env={"LC_ALL": "", variable: "xx_XX.UTF-8"})
    assert report.returncode == 0, report.stdout


def test_help_lists_test():
    assert re.search(r"(?m)^\W+test  ", command("--help", env={"TERM": "dumb"}).stdout)


def test_reset_restores_a_lesson_and_names_the_backup(workspace):
    command("setup")
    (workspace / "03_subscribe_and_publish.ipynb").write_text("my work")
    result = command("reset", "3")
    (backup,) = (workspace / "backups").iterdir()
    assert backup.read_text() == "my work" and backup.name in result.stdout
    assert "who hears what" in (workspace / "03_subscribe_and_publish.ipynb").read_text()
    assert "There is no lesson '77'" in command("reset", "77").stderr


def test_progress_lists_every_lesson():
    printed = command("progress").stdout
    assert all(lesson.title in printed for lesson in catalog.lessons())


def test_cli_reaches_the_open_lessons_server():
    assert "No lesson's server is running" in command("cli", "PING").stderr
    with script(LESSON, env=os.environ | {"JPY_SESSION_NAME": "01_why_pubsub.ipynb"}) as lesson:
        lesson.stdout.readline()
        assert command("cli", "--lesson", "01", "-3", "GET", "k").stdout == "olá\n"
        assert command("cli", "--lesson", "03", "PING").returncode == 1
        lesson.communicate("\n")


def test_clean_removes_an_orphan_and_spares_an_open_lesson():
    with script(LESSON) as dead, script(LESSON) as open_lesson:
        dead.stdout.readline(), open_lesson.stdout.readline()
        supervisor, orphan = psutil.Process(dead.pid).children(recursive=True)
        spared = psutil.Process(open_lesson.pid).children(recursive=True)
        supervisor.kill()
        dead.kill()
        dead.wait()
        assert alive([orphan])
        assert "Leftovers removed: 1" in command("clean").stdout
        assert alive([orphan, *spared]) == spared
        open_lesson.communicate("\n")


def test_a_fetch_with_no_network_gives_the_remedy(tmp_path, closed_port):
    offline = dict.fromkeys(("HTTPS_PROXY", "https_proxy"), f"http://127.0.0.1:{closed_port}")
    offline |= {"NO_PROXY": "", "no_proxy": "", "LAB_CACHE": str(tmp_path / "cache")}
    result = command("setup", env=offline)
    assert result.returncode == 1
    assert "Check the network connection" in result.stderr and "Traceback" not in result.stderr
