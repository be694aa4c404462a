"""Each incident fails untouched, fails after a tempting false repair, and passes after a real one."""

import re
import time
from collections import Counter

import psutil
import pytest
from support import alive, script

import lab
from lab.grading import progress
from lab.outages.outage import SCENARIOS
from lab.outages.service import Service
from lab.outages.shop import Cast, healthy_files

READ = r"            message = pubsub\.get_\w+\(timeout=0\.5\)\n"
LIMIT = "client-output-buffer-limit|pubsub 32mb 8mb 60"
HEARTBEAT = """\
            message = pubsub.get_message(timeout=1)
            if not message:
                pubsub.ping()
                if not (message := pubsub.get_message(timeout=2)):
                    raise redis.TimeoutError
"""
EVERY_PRIMARY = r"""
for node in redis.RedisCluster.from_url(os.environ["BROKER_URL"]).get_primaries():
    baskets = redis.Redis(node.host, node.port, **{
        key: client.get_connection_kwargs()[key] for key in ("username", "password")
    }).pubsub()
    \1
    \2
"""
FOLLOW = r"""\g<0>            if message and message["type"] == "sunsubscribe":
                return client.nodes_manager.initialize()
"""


def edit(names, pattern, replacement):
    def apply(incident):
        for name in names.format_map(vars(incident.scenario.cast)).split():
            path = incident.folder / f"{name}.py"
            text, count = re.subn(pattern, replacement, path.read_text())
            assert count, (name, pattern)
            path.write_text(text)

    return apply


def restore(names):
    def apply(incident):
        for name in incident.text(names).split():
            (incident.folder / f"{name}.py").write_text(healthy_files()[name])

    return apply


def send(line):
    return lambda incident: incident.server.client().execute_command(
        *incident.text(line).split("|")
    )


def kill_and_restart(incident):
    incident.server.client().client_kill_filter(_type="pubsub")
    for service in incident.services:
        incident.restart(service)


def is_green(incident):
    rows = incident.health()
    return "dashboard: updates" in rows and all(well for _, well in rows.values())


def both(*steps):
    return lambda incident: [step(incident) for step in steps]


# For each: the false repair, what its verdict must say, and the real repair.
REPAIRS = {
    "hojicha": (
        send("CONFIG|SET|maxmemory|1gb"),
        "only postpones",
        both(send(f"CONFIG|SET|maxmemory|48mb|{LIMIT}"), restore("dashboard")),
    ),
    "bancha": (
        edit("{culprit}", r"subscribe\(.*\)", 'psubscribe("*:orders:*")'),
        "cancelled",
        restore("{culprit}"),
    ),
    "keemun": (
        send("ACL|SETUSER|{culprit}|allchannels"),
        "card payments",
        send("ACL|SETUSER|{culprit}|resetchannels|&{env}:orders:*"),
    ),
    "ceylon": (
        edit("checkout", r"max_connections=\d+", "max_connections=5000"),
        "only drains later",
        edit("checkout", r"pubsub\.unsubscribe\(\)", "pubsub.close()"),
    ),
    "darjeeling": (
        kill_and_restart,
        "replays the trigger",
        edit("{culprit}", r"client\.ping\(\)", 'pubsub.subscribe(ENV + ":orders:paid")'),
    ),
    "genmaicha": (
        edit("{culprit}", "client_name=", "health_check_interval=1, client_name="),
        "no order reached",
        edit("{culprit}", READ, HEARTBEAT),
    ),
    "matcha": (kill_and_restart, "replays the trigger", restore("dashboard")),
    "assam": (
        send("ACL|SETUSER|staging|resetchannels"),
        "Staging can no longer",
        both(send("ACL|SETUSER|staging|&staging:*"), restore("checkout mailer warehouse")),
    ),
    "lapsang": (
        send("CONFIG|SET|maxclients|1000"),
        "only postpones",
        both(send("CONFIG|SET|maxclients|40"), restore("dashboard")),
    ),
    "jasmine": (kill_and_restart, "replays the trigger", edit("mailer", r".*psubscribe.*\n", "")),
    "earl-grey": (
        edit("warehouse", r"baskets\.subscribe", "baskets.psubscribe"),
        "lost",
        edit("warehouse", r"baskets = .*\n(baskets\..*)\n(baskets\..*)\n", EVERY_PRIMARY),
    ),
    "oolong": (kill_and_restart, "replays the trigger", edit("mailer warehouse", READ, FOLLOW)),
}


@pytest.fixture(autouse=True)
def stop_the_incident():
    before = set(psutil.Process().children(recursive=True))
    yield
    lab.api._named.retire("incident")
    assert alive(set(psutil.Process().children(recursive=True)) - before) == []


@pytest.mark.long
@pytest.mark.parametrize("name", SCENARIOS)
def test_only_the_real_repair_passes(name):
    false_repair, says, real_repair = REPAIRS[name]
    incident = lab.incident(name, seed=len(name))
    lab.wait_until(lambda: not all(well for _, well in incident.health().values()), 30)
    untouched = incident.check()
    assert untouched.status == "wrong" and "Traceback" not in incident.logs(lines=100), untouched
    false_repair(incident)
    verdict = incident.check()
    assert verdict.status == "wrong" and says in verdict.message, verdict
    real_repair(incident)
    verdict = incident.check()
    assert verdict.status == "passed" and "Alert: " in verdict.message, (verdict, incident.logs())
    assert f"✔ {name}" in repr(lab.progress())
    lab.wait_until(lambda: is_green(incident), 30)


@pytest.mark.long
def test_a_dashboard_that_stays_stalled_is_no_repair():
    send(f"CONFIG|SET|{LIMIT}")(incident := lab.incident("hojicha"))
    assert incident.check().mistake == "dashboard stalled"


def test_the_healthy_shop_passes_until_it_is_given_every_right():
    incident = lab.incident("healthy")
    assert incident.check().status == "passed", incident.logs()
    lab.wait_until(lambda: is_green(incident))
    send("ACL|SETUSER|mailer|+@all")(incident)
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
        cast = incident.scenario.cast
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
    from lab.course import on_call
    from lab.grading.verdict import Verdict

    for name in lab.incidents()[1:]:
        progress.record(Verdict(f"incident {name}", "passed", ""))
    assert {on_call.choose("surprise me").id for _ in range(20)} == {lab.incidents()[0]}


def test_seeds_vary_the_cast_and_no_brief_names_a_cause():
    assert len({(Cast(seed).env, Cast(seed).culprit) for seed in range(60)}) == 8
    spoilers = "buffer|subscri|channel|pattern|ACL|pool|connect|slot|node|staging|maxclients|prefix"
    assert len(SCENARIOS) == 12
    for kind in SCENARIOS.values():
        assert not re.search(spoilers, f"{kind.id} {kind.title} {kind.brief}", re.IGNORECASE)
        assert len(kind.hints) == 3 and len(kind.post_mortem) == 4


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
    (service := Service(file, {})).start()
    lab.wait_until(lambda: not service.running)
    service.stop()
    assert service.done("basket") == Counter(map(str, range(3000)))
