"""Incidents as a learner meets them. Each one's repairs.py holds its check."""

import re
import time
from collections import Counter
from dataclasses import replace

import psutil
import pytest
from support import alive, script

import lab
from lab.course import catalog
from lab.grading.verdict import Verdict
from lab.incidents import Incident
from lab.incidents.history import History
from lab.incidents.running import RunningIncident
from lab.incidents.service import Service
from lab.incidents.shop import Cast
from lab.learner import on_call, progress
from lab.testing import edit, send
from lab.views.incident import health


def is_green(incident):
    rows = incident.health()
    return "dashboard: updates" in rows and all(well for _, well in rows.values())


@pytest.fixture(autouse=True)
def stop_the_incident():
    before = set(psutil.Process().children(recursive=True))
    yield
    lab.desk().close()
    assert alive(set(psutil.Process().children(recursive=True)) - before) == []


def test_a_pass_shows_the_post_mortem_and_is_on_the_map():
    edit("mailer", r".*psubscribe.*\n", "")(incident := lab.incident("jasmine"))
    verdict = incident.check()
    assert set(verdict.requirements.values()) == {"met"} and "Alert: " in verdict.message
    assert "✔ jasmine" in repr(lab.progress())


@pytest.mark.parametrize("step", ["prepare", "trigger", "services"])
def test_a_broken_start_leaves_nothing_running(tmp_path, step):
    kind = type("Broken", (Incident,), {"id": "broken", step: lambda *_: 1 / 0})
    with pytest.raises(ZeroDivisionError):
        RunningIncident(kind(1), tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(OSError):
        RunningIncident(catalog.incidents()["healthy"](1), tmp_path / "file")


def test_the_healthy_shop_passes_until_it_is_given_every_right():
    incident = lab.incident("healthy")
    assert incident.check().status == "passed", incident.logs()
    lab.wait_until(lambda: is_green(incident))
    send("ACL SETUSER mailer +@all")(incident)
    assert incident.check().mistake == "too many rights"
    assert progress.load() == {}


def test_starting_again_stops_the_last_and_keeps_the_learners_edits():
    first = lab.incident("jasmine")
    edit("mailer", "import json", "import json  # mine")(first)
    assert "Hint 1 of 3" in repr(first.hint())
    second = lab.incident("jasmine")
    assert first.stopped and not first.server.running
    assert "# mine" in (second.folder / "mailer.py").read_text()
    with pytest.raises(lab.LabError, match="has stopped"):
        first.check()
    with pytest.raises(lab.LabError, match="no incident 'jasmin'"):
        lab.incident("jasmin")
    assert not second.stopped


@pytest.mark.parametrize("name", ["keemun", pytest.param("oolong", marks=pytest.mark.long)])
def test_a_killed_kernel_loses_neither_the_incident_nor_the_repairs_to_its_server(name, workspace):
    first = f"""
        import lab
        incident = lab.incident("{name}")
        client = (incident.cluster["B"] if incident.cluster else incident.server).client()
        cast = incident.task.cast
        if not incident.cluster:
            client.execute_command("ACL", "SETUSER", cast.culprit, f"&{{cast.env}}:orders:*", "(+get ~a)")
        client.acl_setuser("mine", enabled=True, passwords="+tea")
        client.config_set("client-output-buffer-limit", "pubsub 64mb 16mb 30")
        print(incident.seed)
        input()
    """
    with script(first) as kernel:
        saved = workspace / f"incidents/{name}-{int(kernel.stdout.readline())}/server.json"
        lab.wait_until(lambda: saved.exists() and "pubsub 67108864" in saved.read_text())
        kernel.kill()
    lab.incident("healthy")  # as Run All Above does
    incident = lab.incident("surprise me")
    assert incident.folder == saved.parent
    node = incident.cluster["B"] if incident.cluster else incident.server
    assert "pubsub 67108864 16777216 30" in str(node.client().config_get("client-output*"))
    assert not node.console().send("AUTH mine tea").frames[0].is_error
    if name == "keemun":
        assert incident.check().status == "passed"
        assert lab.incident("surprise me").id != name
        assert "mine" not in lab.incident(name, seed=1).server.client().acl_users()


def test_a_damaged_record_of_server_changes_is_named_and_kept():
    file = lab.incident("jasmine").folder / "server.json"
    file.write_text("{")
    with pytest.raises(lab.LabError, match="server.json"):
        lab.incident("jasmine")
    assert file.read_text() == "{"


def test_a_surprise_is_one_that_is_unsolved():
    for name in lab.incidents()[1:]:
        progress.record(Verdict(f"incident {name}", "passed"))
    assert {on_call.choose("surprise me", None).id for _ in range(20)} == {lab.incidents()[0]}


def test_a_surprise_keeps_to_the_first_lessons_incidents_until_they_are_solved(
    monkeypatch, workspace
):
    room = next(lesson for lesson in catalog.lessons() if lesson.incident_ids)
    first, later = room.incident_ids[:2], room.incident_ids[2:5]
    lessons = [
        replace(room, incident_ids=first),
        replace(room, name="99_later", incident_ids=later, demonstrations=()),
    ]
    monkeypatch.setattr(catalog, "lessons", lambda: lessons)

    def surprises():
        return {on_call.choose("surprise me", None).id for _ in range(100)}

    assert surprises() == set(first)
    assert (desk := lab.desk().static()["text/html"]).count("After lesson 99") == len(later)
    assert f"this lesson has {len(first)}, and later ones {len(later)}." in desk
    (opened := workspace / f"incidents/{later[0]}-1").mkdir(parents=True)
    assert surprises() == {later[0]}
    opened.rmdir()
    for name in first:
        assert name in surprises() <= set(first)
        progress.record(Verdict(f"incident {name}", "passed"))
    assert surprises() == set(later)


def test_a_rewritten_configuration_file_is_kept_apart_from_settings_made_at_run_time():
    first = lab.incident("rooibos")
    for line in (
        "CONFIG SET notify-keyspace-events Ex",
        "CONFIG REWRITE",
        "CONFIG SET slowlog-max-len 7",
    ):
        send(line)(first)
    incident = lab.incident("rooibos")

    def settings():
        return incident.server.client().config_get("notify-keyspace-events", "slowlog-max-len")

    assert settings() == {"notify-keyspace-events": "xE", "slowlog-max-len": "7"}
    incident.task.trigger(incident.shop)
    assert settings() == {"notify-keyspace-events": "xE", "slowlog-max-len": "128"}


def test_a_repair_to_a_replica_is_kept_without_the_labs_password():
    first = lab.incident("pu-erh")
    assert "== node B" in first.logs() and "Ready to accept" in first.logs("server", 100)
    first.stop()
    assert not (saved := first.folder / "server.json").exists()  # the fault is not a repair
    second = lab.incident("pu-erh")
    send(f"CONFIG SET masteruser lab masterauth {second.server.password}", to="node B")(second)
    group = lab.incident("pu-erh").shop.broker
    assert second.server.password not in saved.read_text()
    lab.wait_until(lambda: group.role(group["B"]) == "replica of A", 60)


def test_seeds_vary_the_cast_and_no_brief_names_a_cause():
    assert len({(Cast(seed).env, Cast(seed).culprit) for seed in range(60)}) == 8
    spoilers = "buffer|subscri|channel|pattern|ACL|pool|connect|slot|node|staging|maxclients|prefix"
    spoilers += "|replica|primary|certif|TLS|fork|thread|config|event"
    assert len(lab.incidents()) == 18
    for kind in map(catalog.incidents().get, lab.incidents()):
        assert not re.search(spoilers, f"{kind.id} {kind.title} {kind.brief}", re.IGNORECASE)
        assert len(kind.hints) == 3 and kind.post_mortem


@pytest.mark.long
def test_the_flood_stops_at_its_cap_even_with_no_memory_limit():
    incident = lab.incident("hojicha")
    with incident.server.client() as client:
        client.config_set("maxmemory", 0)
        time.sleep(3)
        assert 40e6 < client.info("memory")["used_memory"] < 65e6


def test_lines_that_a_services_threads_print_at_once_stay_whole(tmp_path):
    (tmp_path / "names.py").write_text("KIND = 'basket'")
    (file := tmp_path / "warehouse.py").write_text(
        "from concurrent.futures import ThreadPoolExecutor\n"
        "from names import KIND\n"
        "ThreadPoolExecutor(3).map(lambda n: print('done', KIND, n), range(3000))\n"
    )
    (service := Service(file, file, {})).start()
    lab.wait_until(lambda: not service.running)
    service.stop()
    assert service.done("basket") == Counter(map(str, range(3000)))


@pytest.mark.long
def test_a_setting_that_the_trigger_undoes_is_not_called_no_change():
    incident = lab.incident("rooibos")
    incident.server.client().config_set("notify-keyspace-events", "Ex")
    verdict = str(incident.check())
    assert "restarted the server" in verdict and "has changed yet" not in verdict


def test_the_health_view_has_no_legend_until_it_has_bars():
    history = History("the shop opened")
    assert "first readings" in health(history) and "A bar" not in health(history)
    history.note({"mailer: orders": ("2 done, of 2", True)})
    assert 'role="img"' in health(history) and "A bar" in health(history)
